//! Placement policies: Plimsoll's engine, and re-implementations of its peers' rules.

mod crane;
mod koordinator;
mod plimsoll;
mod scheduler;
mod settings;
mod trimaran;
mod window;

pub use settings::{Choice, Knob};

use super::fleet::Fleet;
use super::moves::consolidator;
use super::world::{Cluster, Eviction, NodeId, PodSpec, UsageRound};
use crate::engine::model::Seconds;

/// Within a step the calls come in this order: `observe`, every `removed`, then for each waiting
/// pod `admits`, `choose` and `placed`. `cluster` already shows the change that a call reports.
pub trait Policy {
    /// A round of usage arrived. There is one in every step.
    fn observe(&mut self, _cluster: &Cluster, _round: &UsageRound) {}

    /// The pod left its node.
    fn removed(&mut self, _cluster: &Cluster, _pod: &PodSpec, _node: NodeId) {}

    /// A filter plugin, which runs while the scheduler samples nodes. An extender has no such say.
    fn admits(&self, _cluster: &Cluster, _pod: &PodSpec, _node: NodeId) -> bool {
        true
    }

    /// One of `offered`: the scheduler's sample of feasible nodes, which is never empty.
    fn choose(&mut self, cluster: &Cluster, pod: &PodSpec, offered: &[NodeId]) -> NodeId;

    fn placed(&mut self, _cluster: &Cluster, _pod: &PodSpec, _node: NodeId) {}

    /// Asked after the step's placements, with a rising `wave`, until it names none.
    fn evictions(&mut self, _cluster: &Cluster, _wave: usize) -> Vec<Eviction> {
        Vec::new()
    }

    /// Whether the pod is evicted because its node is expected to fail.
    fn is_evacuating(&self, _pod: &PodSpec) -> bool {
        false
    }
}

/// What a policy is told before a run.
pub struct Setup<'a> {
    pub fleet: &'a Fleet,
    /// The time between usage rounds.
    pub step: Seconds,
    pub seed: u64,
}

/// A policy by name, with the settings that it has.
pub struct Kind {
    pub name: &'static str,
    pub knobs: &'static [Knob],
    pub build: fn(&Setup, &Choice) -> Box<dyn Policy>,
}

pub const PEERS: [&Kind; 6] = [
    &scheduler::LEAST_ALLOCATED,
    &scheduler::MOST_ALLOCATED,
    &trimaran::PACKING,
    &trimaran::RISK,
    &koordinator::LOAD_AWARE,
    &crane::DYNAMIC,
];

pub fn all() -> impl Iterator<Item = &'static Kind> {
    let others = PEERS.into_iter().chain(consolidator::KINDS);
    [&plimsoll::PLIMSOLL].into_iter().chain(others)
}

#[cfg(test)]
mod check_values;
