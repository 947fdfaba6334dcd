//! How moves bear on placement. It only ever narrows the offered nodes, and never to none.

use super::{Mode, Move, Replacement};
use crate::engine::Engine;
use crate::engine::model::{Pod, Resource, Seconds};
use crate::engine::state::{NodeId, NodeState};

/// Packing takes on trust at most this many unmeasured pods a node, of workloads with no history.
const MOST_UNTRIED: usize = 15;

impl Engine {
    /// The places, among the offered nodes, of those to choose from. `None` stands for all.
    pub(in crate::engine) fn steer(
        &mut self,
        pod: &Pod,
        offered: &[NodeId],
        now: Seconds,
    ) -> Option<Vec<usize>> {
        let settings = &self.settings.moves;
        let packs = settings.consolidate && settings.rebalance == Mode::On;
        if pod.nominated_node.is_some() || (self.moves.book.open.is_empty() && !packs) {
            return None;
        }
        let route = self.claim_move(pod, offered, now);
        let mut places: Vec<_> = (0..offered.len()).collect();
        let prefer = |places: &mut Vec<usize>, test: &dyn Fn(&NodeState) -> bool| {
            let passes = |&at: &usize| test(&self.nodes[offered[at]]);
            if places.iter().any(passes) {
                places.retain(passes);
            }
        };
        if let Some((source, destination)) = route {
            prefer(&mut places, &|it| it.node.name != source);
            prefer(&mut places, &|it| it.node.name == destination);
        }
        // The scheduler knows nothing of holds.
        prefer(&mut places, &|it| {
            let fits = || (it.requested() + pod.request).fits_in(it.node.allocatable);
            it.standing.holds == 0 || (fits() && it.pods.len() < it.node.max_pods)
        });
        if packs && places.len() > 1 && !pod.constraints.has_preferences {
            let workload = self.workloads.find(&pod.workload);
            if workload
                .and_then(|id| self.workloads.learned(id, Resource::Cpu))
                .is_none()
            {
                prefer(&mut places, &|it| it.outlook.cpu.in_flight < MOST_UNTRIED);
            }
            let mut in_use = places.clone();
            prefer(&mut in_use, &|it| {
                it.standing.is_in_use() || !self.is_in_pool(it)
            });
            let nodes: Vec<_> = in_use.iter().map(|&at| offered[at]).collect();
            if in_use.len() < places.len()
                && self.least_added(pod, &nodes) <= self.price_of_waking()
            {
                places = in_use;
            }
        }
        (places.len() < offered.len()).then_some(places)
    }

    /// If the pod replaces an evicted one, hands it the held room, and returns the move's ends.
    fn claim_move(
        &mut self,
        pod: &Pod,
        offered: &[NodeId],
        now: Seconds,
    ) -> Option<(String, String)> {
        let is_waiting = |entry: &&Move| {
            entry.is_disrupting()
                && entry.replacement.is_none()
                && entry.workload == pod.workload
                && pod.replica_set.as_ref() == Some(&entry.replica_set)
        };
        let is_offered = |entry: &&Move| {
            (self.node_id(&entry.destination)).is_some_and(|id| offered.contains(&id))
        };
        let waiting = || self.open_moves().filter(is_waiting).max_by_key(is_offered);
        let entry = self.move_replaced_by(&pod.uid).or_else(waiting)?.clone();
        self.remove_pod(&entry.hold_uid(), now);
        if entry.replacement.is_none() {
            let (uid, node) = (pod.uid.clone(), entry.destination.clone());
            let claim = |it: &mut Move| it.replacement = Some(Replacement { uid, node });
            self.moves.book.update(&entry.uid, now, claim);
        }
        Some((entry.source, entry.destination))
    }
}
