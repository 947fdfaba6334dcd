//! Which pods and nodes moves may touch at all.

use super::book::Resting;
use super::{EMPTIED_TAINT, Mode, Reason};
use crate::engine::Engine;
use crate::engine::history::Gauge;
use crate::engine::model::{Resource, Seconds, Stay};
use crate::engine::state::{NodeState, PodState};

/// An autoscaler is removing the node.
pub const REMOVAL_TAINTS: [&str; 2] = ["ToBeDeletedByClusterAutoscaler", "karpenter.sh/disrupted"];
const CANDIDATE_TAINT: &str = "DeletionCandidateOfClusterAutoscaler";

/// Where an operator has stopped moves for now.
#[derive(Clone, Debug, Default, PartialEq, serde::Serialize, serde::Deserialize)]
pub struct Pause {
    pub everywhere: bool,
    pub namespaces: Vec<String>,
}

pub fn is_fresh(gauge: &Gauge, now: Seconds) -> bool {
    (Resource::ALL.into_iter()).all(|resource| gauge.fresh(resource, now).is_some())
}

impl NodeState {
    pub(super) fn has_emptied_taint(&self) -> bool {
        self.node.taints.iter().any(|it| it.key == EMPTIED_TAINT)
    }
}

impl Engine {
    pub fn pause_moves(&mut self, pause: Pause) {
        self.moves.pause = pause;
    }

    /// The emptied nodes that have the taint.
    pub fn tainted_nodes(&self) -> Vec<String> {
        let states = self.nodes.listed().map(|(_, state)| state);
        let ours =
            states.filter(|it| it.standing.is_set_aside == Some(true) && it.has_emptied_taint());
        ours.map(|state| state.node.name.clone()).collect()
    }

    pub(super) fn is_in_pool(&self, state: &NodeState) -> bool {
        let mut wanted = self.settings.moves.node_selector.iter();
        wanted.all(|(key, value)| state.node.labels.get(key) == Some(value))
    }

    /// Whether the node is sound and measured, so that pods may be sent to it.
    pub(super) fn takes_moves(&self, state: &NodeState, now: Seconds) -> bool {
        let node = &state.node;
        let is_leaving = (node.taints.iter())
            .any(|it| it.key == CANDIDATE_TAINT || REMOVAL_TAINTS.contains(&&*it.key));
        let is_sound =
            !(node.cordoned || node.is_down || node.traits.ailing || state.health.risk.is_failing);
        let is_being_emptied = !state.standing.is_in_use() && state.standing.tenants > 0;
        state.is_listed
            && is_sound
            && !(is_leaving || is_being_emptied)
            && state.starts.failures == 0
            && is_fresh(&state.gauge, now)
            && self.is_in_pool(state)
    }

    /// The checks that hold from planning until the eviction.
    pub(super) fn may_evict(&self, pod: &PodState, now: Seconds) -> Result<(), Stay> {
        let (settings, pause) = (&self.settings.moves, &self.moves.pause);
        let (rules, source) = (&pod.portrait.rules, &self.nodes[pod.node]);
        let lists = |list: &[String]| list.iter().any(|it| it == pod.namespace_and_name().0);
        let is_in_scope = settings.rebalance != Mode::Off
            && (settings.namespaces.is_empty() || lists(&settings.namespaces))
            && !(lists(&settings.excluded_namespaces) || lists(&pause.namespaces))
            && !pause.everywhere
            && self.is_in_pool(source);
        let is_measured = is_fresh(&pod.gauge, now) && is_fresh(&source.gauge, now);
        rules.anchor.map_or(Ok(()), Err)?;
        let since = pod.running_since().ok_or(Stay::Unready)?;
        first_failure([
            (pod.replica_set.is_some(), Stay::NoReplacement),
            (settings.is_ours(&rules.scheduler), Stay::OtherScheduler),
            (is_in_scope, Stay::OutOfScope),
            (
                !(source.node.rules.is_undisruptable || source.node.cordoned),
                Stay::OptedOut,
            ),
            (now - since >= settings.min_age, Stay::Young),
            (is_measured && source.is_listed, Stay::Unmeasured),
        ])
    }

    /// Whether a new move of the pod may be planned.
    pub(super) fn may_plan(&self, pod: &PodState, why: Reason, now: Seconds) -> Result<(), Stay> {
        self.may_evict(pod, now)?;
        let (book, uid) = (&self.moves.book, || pod.uid.to_string());
        let workload = self.workloads.name(pod.workload);
        let is_resting = book.is_resting(&Resting::Pod(uid()), now)
            || book.is_resting(&Resting::workload(workload), now)
            || why == Reason::MemoryOverload && book.is_resting(&Resting::PodForMemory(uid()), now);
        first_failure([
            (!book.open.contains_key(&*pod.uid), Stay::Moving),
            (!is_resting, Stay::CoolingDown),
        ])?;
        // Such a move would only wait, and keep a pod that can go from being chosen.
        let set = pod.replica_set.as_deref().unwrap_or_default();
        first_failure([(!self.has_unready_fellows(set, &pod.uid), Stay::Unready)])
    }
}

fn first_failure<const N: usize>(checks: [(bool, Stay); N]) -> Result<(), Stay> {
    let failure = checks.into_iter().find(|(holds, _)| !holds);
    failure.map_or(Ok(()), |(_, stay)| Err(stay))
}
