//! Moves pods off a hot node, as long as each move saves more risk than it costs.

use std::sync::Arc;

use super::load::Share;
use super::{Move, Phase, Reason, Selection, Stuck, Turns};
use crate::engine::Engine;
use crate::engine::model::{Seconds, Stay};
use crate::engine::state::{NodeState, PodState};

/// How many pods are tried for one move, and how many workable moves are compared.
const TRIED: usize = 24;
const COMPARED: usize = 6;

/// Returns why the node stays hot, if no pod of it is on its way.
pub fn relieve(engine: &mut impl Turns, node: &str, reason: Reason, now: Seconds) -> Option<Stuck> {
    loop {
        let from_node = engine.open_moves().filter(|it| it.source == node);
        // A refused eviction is no relief.
        let under_way = from_node.filter(|it| it.refusals == 0).count();
        if under_way >= engine.settings.moves.per_node.get() {
            return None;
        }
        match best_move(engine, node, reason, now) {
            Ok(entry) => {
                let uid = entry.uid.clone();
                let is_shadow = engine.settings.moves.rebalance != super::Mode::On;
                engine.open_move(entry, now);
                engine.announce(&uid, now);
                if is_shadow {
                    return None;
                }
            }
            Err(stuck) => return stuck.filter(|_| under_way == 0),
        }
    }
}

/// Or else the pod that weighs most on the node, and why it stays.
fn best_move(
    engine: &mut impl Turns,
    node: &str,
    reason: Reason,
    now: Seconds,
) -> Result<Move, Option<Stuck>> {
    let (queue, mut stuck) = engine.queue_for_relief(node, reason, now).ok_or(None)?;
    let compared = match engine.settings.moves.selection {
        Selection::Risk => COMPARED,
        _ => 1,
    };
    let mut workable = Vec::new();
    for (uid, saved) in queue.iter().take(TRIED) {
        engine.pause();
        let entry = engine.relief_by(uid, reason, *saved, now);
        match (engine.noting_volumes(uid, entry), &mut stuck) {
            (Ok(entry), _) => workable.push(entry),
            (Err(stay), Some(stuck)) if *stuck.uid == **uid => stuck.cause = stay,
            _ => {}
        }
        if workable.len() == compared {
            break;
        }
    }
    let gain = |entry: &Move| entry.risk_saved - entry.risk_added;
    let best = workable
        .into_iter()
        .max_by(|a, b| gain(a).total_cmp(&gain(b)));
    best.ok_or(stuck)
}

type Queue = Vec<(Arc<str>, f64)>;

impl Engine {
    /// The pods worth moving, in turn, with the risk that each would save; and the heaviest pod.
    fn queue_for_relief(
        &self,
        node: &str,
        reason: Reason,
        now: Seconds,
    ) -> Option<(Queue, Option<Stuck>)> {
        let state = &self.nodes[self.node_id(node)?];
        let is_going = |entry: &Move| entry.refusals == 0 || entry.is_disrupting();
        let gone = self.departures(state, is_going, now);
        let risk = self.risk_after(state, &gone, now);
        let mut queue = Vec::new();
        let mut heaviest: Option<(f64, _, _)> = None;
        for pod in self.pods_on(state).filter(|pod| self.is_staying(pod)) {
            let saved = risk - self.risk_without(pod, &gone, now);
            let verdict = self.may_relieve_by(pod, reason, saved, now);
            if verdict.is_ok() {
                queue.push((self.turn_of(pod, saved, now), pod.uid.clone(), saved));
            }
            let used = pod.gauge.fresh(reason.resource(), now).unwrap_or(0.0);
            if heaviest.as_ref().is_none_or(|(most, ..)| used > *most) {
                heaviest = Some((used, pod, verdict.err().unwrap_or(Stay::NoSaferNode)));
            }
        }
        queue.sort_by(|a, b| a.0.total_cmp(&b.0));
        let stuck = heaviest.map(|(_, pod, cause)| self.stuck(pod, cause));
        let queue = queue.into_iter().map(|(_, uid, saved)| (uid, saved));
        Some((queue.collect(), stuck))
    }

    fn may_relieve_by(
        &self,
        pod: &PodState,
        reason: Reason,
        saved: f64,
        now: Seconds,
    ) -> Result<(), Stay> {
        self.may_plan(pod, reason, now)?;
        let settings = &self.settings.moves;
        if saved < settings.risk_per_move {
            return Err(Stay::TooLittleGain);
        }
        let workload = self.workloads.name(pod.workload);
        let fellows = self.open_moves().filter(|it| it.is_of(workload)).count();
        match fellows < settings.per_workload.get() && self.moves_left(0.0) > 0 {
            true => Ok(()),
            false => Err(Stay::Capped),
        }
    }

    fn relief_by(&self, uid: &str, reason: Reason, saved: f64, now: Seconds) -> Result<Move, Stay> {
        let pod = &self.pods[self.pods.find(uid).ok_or(Stay::Leaving)?];
        let target = self.safest_target(pod, &self.share_of(pod, now), now)?;
        match saved - target.added >= self.settings.moves.risk_per_move {
            true => Ok(self.draft(pod, reason, saved, target, now)),
            false => Err(Stay::NoSaferNode),
        }
    }

    /// The risk that the pod's eviction would save now, beyond the pods that are evicted already.
    pub(super) fn risk_saved_by(&self, pod: &PodState, now: Seconds) -> f64 {
        let state = &self.nodes[pod.node];
        let gone = self.departures(state, |entry| entry.phase != Phase::Planned, now);
        self.risk_after(state, &gone, now) - self.risk_without(pod, &gone, now)
    }

    fn risk_without(&self, pod: &PodState, gone: &Share, now: Seconds) -> f64 {
        let change = gone.clone().without(&self.share_of(pod, now));
        self.risk_after(&self.nodes[pod.node], &change, now)
    }

    /// What the node loses with its terminating pods, and those whose moves are `going`.
    fn departures(&self, state: &NodeState, going: impl Fn(&Move) -> bool, now: Seconds) -> Share {
        let open = &self.moves.book.open;
        let leaves = |pod: &&PodState| pod.is_leaving() || open.get(&*pod.uid).is_some_and(&going);
        let leaving = self.pods_on(state).filter(leaves);
        leaving.fold(self.no_change(), |change, pod| {
            change.without(&self.share_of(pod, now))
        })
    }
}
