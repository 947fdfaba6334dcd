//! The legal nodes for a pod that is to move, and the choice among them.

use std::cmp::Reverse;

use super::legal::Fence;
use super::load::Share;
use super::{EMPTIED_TAINT, Move, Phase, Reason};
use crate::engine::Engine;
use crate::engine::model::{Seconds, Stay, TaintEffect};
use crate::engine::state::{NodeId, NodeState, PodState};

/// How many legal nodes are found, and how many of them get an exact look. This bounds the
/// time that one pod takes in any cluster.
const SAMPLE: usize = 500;
const INSPECTED: usize = 24;
/// Added risks this close are as good as equal. A drain adds up many, and so is stricter.
const TOLERANCE: f64 = 0.002;

#[derive(Clone, Copy)]
pub struct Target {
    pub node: NodeId,
    pub added: f64,
}

impl Engine {
    /// The node to which the pod adds least risk. While consolidating, it wakes an empty one
    /// only if that saves more risk than the node is worth.
    pub(super) fn safest_target(
        &self,
        pod: &PodState,
        share: &Share,
        now: Seconds,
    ) -> Result<Target, Stay> {
        let toll = |state: &NodeState| match state.standing.is_in_use() {
            true => 0.0,
            false => self.price_of_waking(),
        };
        let targets = self.targets(pod, share, now, |state| Some(toll(state)))?;
        let cost = |target: &Target| target.added + toll(&self.nodes[target.node]);
        let least = targets.iter().map(cost).fold(f64::INFINITY, f64::min);
        let safe = targets.iter().filter(|it| cost(it) <= least + TOLERANCE);
        let order = |target: &&Target| {
            let state = &self.nodes[target.node];
            let watts = match self.settings.moves.consolidate {
                true => watts_per_core(state),
                false => 0.0,
            };
            let load = self.load_with(state, share);
            (self.dislike(pod, state), watts.to_bits(), load.to_bits())
        };
        safe.min_by_key(order).copied().ok_or(Stay::NoSaferNode)
    }

    /// Power-aware best fit: of the nodes in use to which the pod adds least risk, the one
    /// whose draw rises least, and then the fullest.
    pub(super) fn leanest_target(
        &self,
        pod: &PodState,
        share: &Share,
        now: Seconds,
    ) -> Result<Target, Stay> {
        let stays_cool = |state: &NodeState| {
            let is_welcome = state.standing.is_in_use() && self.dislike(pod, state).0 == 0;
            (is_welcome && self.load_with(state, share) < self.settings.moves.hot_at).then_some(0.0)
        };
        let targets = self.targets(pod, share, now, stays_cool)?;
        let least = (targets.iter().map(|it| it.added)).fold(f64::INFINITY, f64::min);
        let safe = targets
            .iter()
            .filter(|it| it.added <= least + TOLERANCE / 20.0);
        let order = |target: &&Target| {
            let state = &self.nodes[target.node];
            let fullness = Reverse(self.load_with(state, share).to_bits());
            let watts = watts_per_core(state).to_bits();
            (self.dislike(pod, state), watts, fullness)
        };
        safe.min_by_key(order).copied().ok_or(Stay::NoSaferNode)
    }

    /// The named node, if the pod may go there and it can bear the pod.
    pub(super) fn named_target(
        &self,
        pod: &PodState,
        name: &str,
        now: Seconds,
    ) -> Result<Target, Stay> {
        let fence = self.fence(pod)?;
        let is_legal = |&id: &NodeId| {
            self.is_open_to(pod, &fence, id, now) && fence.has_room_on(&self.nodes[id])
        };
        let node = self.node_id(name).filter(is_legal);
        let node = node.ok_or(Stay::NoLegalNode)?;
        let added = self.risk_added(&self.nodes[node], &self.share_of(pod, now));
        let added = added.ok_or(Stay::NoSaferNode)?;
        Ok(Target { node, added })
    }

    /// The likeliest nodes, with their exact added risks. `toll` rules a node out, or says what
    /// it costs beyond its risk.
    fn targets(
        &self,
        pod: &PodState,
        share: &Share,
        now: Seconds,
        toll: impl Fn(&NodeState) -> Option<f64>,
    ) -> Result<Vec<Target>, Stay> {
        let fence = self.fence(pod)?;
        let after = self.nodes.listed().filter(|(id, _)| *id > pod.node);
        let before = self.nodes.listed().take_while(|(id, _)| *id < pod.node);
        let mut has_legal_node = false;
        let screen = |(id, state): (NodeId, &NodeState)| {
            self.is_open_to(pod, &fence, id, now).then_some(())?;
            has_legal_node = true;
            let load = Some(self.load_with(state, share)).filter(|load| *load <= 1.0)?;
            let guess = toll(state)? + Self::guess_added(state, share);
            Some((
                guess.max(0.0).to_bits(),
                watts_per_core(state).to_bits(),
                load.to_bits(),
                id,
            ))
        };
        let mut found: Vec<_> = after
            .chain(before)
            .filter_map(screen)
            .take(SAMPLE)
            .collect();
        found.sort_unstable();
        let likeliest = found.iter().map(|&(.., id)| id);
        let mut roomy = (likeliest.filter(|&id| fence.has_room_on(&self.nodes[id]))).peekable();
        if !has_legal_node || (roomy.peek().is_none() && !found.is_empty()) {
            return Err(Stay::NoLegalNode);
        }
        let inspect = |node| {
            let added = self.risk_added(&self.nodes[node], share)?;
            Some(Target { node, added })
        };
        Ok(roomy.take(INSPECTED).filter_map(inspect).collect())
    }

    fn is_open_to(&self, pod: &PodState, fence: &Fence, id: NodeId, now: Seconds) -> bool {
        let state = &self.nodes[id];
        id != pod.node && fence.admits(state) && self.takes_moves(state, now)
    }

    /// The pod's soft wishes: taints to avoid, preferred nodes, and distance from its fellows.
    pub(super) fn dislike(
        &self,
        pod: &PodState,
        state: &NodeState,
    ) -> (usize, Reverse<i64>, usize) {
        let (constraints, node) = (&pod.portrait.constraints, &state.node);
        let shunning = node.taints.iter().filter(|taint| {
            taint.effect == TaintEffect::PreferNoSchedule
                && taint.key != EMPTIED_TAINT
                && !constraints.tolerates(taint)
        });
        let fellows = self.pods_on(state).filter(|it| it.workload == pod.workload);
        let liking = Reverse(constraints.liking_for(node));
        (shunning.count(), liking, fellows.count())
    }

    /// The risk that must be saved to bring an empty node into use.
    pub(super) fn price_of_waking(&self) -> f64 {
        match self.settings.moves.consolidate {
            true => self.settings.moves.risk_per_node,
            false => 0.0,
        }
    }

    pub(super) fn draft(
        &self,
        pod: &PodState,
        reason: Reason,
        risk_saved: f64,
        target: Target,
        now: Seconds,
    ) -> Move {
        Move {
            pod: pod.namespace_and_name().1.to_owned(),
            uid: pod.uid.to_string(),
            workload: self.workloads.name(pod.workload).clone(),
            replica_set: pod.replica_set.as_deref().unwrap_or_default().to_owned(),
            scheduler: pod.portrait.rules.scheduler.clone(),
            reason,
            source: self.nodes[pod.node].node.name.clone(),
            destination: self.nodes[target.node].node.name.clone(),
            risk_saved,
            risk_added: target.added,
            planned_at: now,
            phase: Phase::Planned,
            note: "room is held".into(),
            changed_at: now,
            evicted_at: None,
            refusals: 0,
            replacement: None,
        }
    }

    /// Asks for the pod's volumes to be looked up, if that is what stands in the way.
    pub(super) fn noting_volumes<T>(&mut self, uid: &str, it: Result<T, Stay>) -> Result<T, Stay> {
        if matches!(it, Err(Stay::UnknownVolumes)) {
            self.moves.volumes.insert(uid.into(), None);
        }
        it
    }
}

/// What a core of load costs there.
pub fn watts_per_core(state: &NodeState) -> f64 {
    let watts =
        (state.node.traits.power).map_or(0.0, |it| it.watts_to_fill(state.standing.is_in_use()));
    watts.max(0.0) / state.outlook.cpu.allocatable
}
