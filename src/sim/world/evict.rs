//! Evictions. The pod keeps its name and its demand, and is placed again at once.

use super::{EventKind, NodeId, Observer, PodId, World};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Eviction {
    pub pod: PodId,
    pub from: NodeId,
    pub to: Destination,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Destination {
    /// Wherever the scheduler puts it, among a sample of nodes that may hold its source.
    Anywhere,
    /// The scheduler first reserves a place on another node. Without one, the pod stays.
    Elsewhere,
    /// A migration, with no scheduler involved.
    Node(NodeId),
}

impl<O: Observer> World<'_, O> {
    /// A policy that waits for one restart before the next gets as many turns as fit in the step.
    pub(super) fn move_pods(&mut self, step: usize) {
        let (trace, restart) = (self.scenario.trace, self.scenario.timing.restart);
        for wave in 0..(trace.step / restart).ceil().clamp(1.0, 30.0) as usize {
            let evictions = self.policy.evictions(&self.cluster, wave);
            if evictions.is_empty() {
                return;
            }
            evictions.into_iter().for_each(|it| self.evict(it, step));
        }
    }

    fn evict(&mut self, Eviction { pod, from, to }: Eviction, step: usize) {
        let mut bindings = self.cluster.bindings(from).iter();
        assert!(
            bindings.any(|it| it.pod == pod),
            "the policy evicted a pod that is not there"
        );
        let reserved = match to {
            Destination::Anywhere => None,
            Destination::Node(node) => Some(vec![node]),
            Destination::Elsewhere => Some(self.feasible_sample(pod)),
        };
        let reserved = reserved.map(|mut nodes| {
            nodes.retain(|&it| it != from && self.cluster.fits(self.cluster.pod(pod), it));
            nodes
        });
        if reserved.as_ref().is_some_and(Vec::is_empty) {
            return;
        }

        let life = &self.scenario.trace.pods[pod];
        let is_evacuation = self.policy.is_evacuating(self.cluster.pod(pod));
        self.unplace(pod, from, EventKind::Evict);
        if self.scenario.counted.contains(&step) {
            let demand = life.demand[step - life.start];
            (self.outcome).count_eviction(demand, self.scenario.timing.restart);
            self.outcome.evacuations += f64::from(is_evacuation);
            self.outcome.needless_evacuations += f64::from(is_evacuation && !self.will_fail(from));
        }
        let offered = reserved.unwrap_or_else(|| self.feasible_sample(pod));
        self.place(pod, &offered);
    }

    /// Takes a pod off its node before its end.
    pub(super) fn unplace(&mut self, pod: PodId, from: NodeId, event: EventKind) {
        let ending = self
            .ending
            .entry(self.scenario.trace.pods[pod].end())
            .or_default();
        ending.retain(|&(other, _)| other != pod);
        self.cluster.unbind(pod, from);
        (self.policy).removed(&self.cluster, self.cluster.pod(pod), from);
        self.log(event, pod, from);
    }
}
