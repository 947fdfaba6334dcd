//! kube-scheduler's resource scores, re-implemented, and the way it combines plugins.

use rand::RngExt;
use rand_pcg::Pcg64Mcg;

use super::{Choice, Kind, Knob, Policy, Setup};
use crate::engine::model::{Resources, Seconds};
use crate::sim::stream;
use crate::sim::world::{Cluster, NodeId, PodSpec, UsageRound};

const KNOBS: &[Knob] = &[
    Knob::new("cpu-weight", &["1", "2", "5", "20", "100"]),
    Knob::new("memory-weight", &["1", "2", "5", "20", "100"]),
    Knob::new("balanced", &["old", "new", "off"]),
];

pub const LEAST_ALLOCATED: Kind = Kind {
    name: "least-allocated",
    knobs: KNOBS,
    build: |setup, choice| Stock::configured(setup, choice, free_score),
};

pub const MOST_ALLOCATED: Kind = Kind {
    name: "most-allocated",
    knobs: KNOBS,
    build: |setup, choice| Stock::configured(setup, choice, used_score),
};

/// Integer division, as the peers do it, of values that carry rounding error.
pub fn floor(score: f64) -> f64 {
    // A cast is exact here, as scores are never negative, and far quicker than a call to libm.
    (score + 1e-9) as u32 as f64
}

/// Takes halves up.
pub fn round(score: f64) -> f64 {
    floor(score + 0.5)
}

pub fn shares(amount: Resources, cluster: &Cluster, node: NodeId) -> Resources {
    Resources::from_fn(|r| amount[r] / cluster.nodes[node].capacity[r])
}

pub fn free_score(share: f64) -> f64 {
    floor(100.0 * (1.0 - share).max(0.0))
}

pub fn used_score(share: f64) -> f64 {
    floor(100.0 * share.min(1.0))
}

#[derive(Clone, Copy)]
pub enum Balanced {
    /// Scores how even the node would be.
    Old,
    /// Scores how much more even the pod would make it.
    New,
}

impl Balanced {
    pub fn score(self, cluster: &Cluster, pod: &PodSpec, node: NodeId) -> f64 {
        if pod.requests == Resources::ZERO {
            return 0.0;
        }
        let evenness = |requested| {
            let share = shares(requested, cluster, node).map(|share| share.min(1.0));
            floor(100.0 * (1.0 - (share.cpu - share.memory).abs() / 2.0))
        };
        let with = evenness(cluster.requested(node) + pod.requests);
        match self {
            Self::Old => with,
            Self::New => 50.0 + floor((50.0 + with - evenness(cluster.requested(node))) / 2.0),
        }
    }
}

/// A scheduler plugin.
pub trait Plugin {
    fn observe(&mut self, _cluster: &Cluster, _round: &UsageRound) {}

    fn placed(&mut self, _now: Seconds, _node: NodeId) {}

    fn admits(&self, _cluster: &Cluster, _pod: &PodSpec, _node: NodeId) -> bool {
        true
    }

    fn score(&self, cluster: &Cluster, pod: &PodSpec, node: NodeId) -> f64;
}

/// NodeResourcesFit and NodeResourcesBalancedAllocation.
pub struct Stock {
    pub strategy: fn(f64) -> f64,
    pub weights: Resources,
    pub balanced: Option<Balanced>,
}

impl Stock {
    pub const SHIPPED: Self = Self {
        strategy: free_score,
        weights: Resources::new(1.0, 1.0),
        balanced: Some(Balanced::Old),
    };

    fn configured(setup: &Setup, choice: &Choice, strategy: fn(f64) -> f64) -> Box<dyn Policy> {
        let plugin = Self {
            strategy,
            weights: Resources::new(choice.number("cpu-weight"), choice.number("memory-weight")),
            balanced: match choice.word("balanced") {
                "old" => Some(Balanced::Old),
                "new" => Some(Balanced::New),
                _ => None,
            },
        };
        profile(setup, plugin, None)
    }
}

impl Plugin for Stock {
    fn score(&self, cluster: &Cluster, pod: &PodSpec, node: NodeId) -> f64 {
        let requested = cluster.scored_requests(node) + pod.scored_requests();
        let scores = shares(requested, cluster, node).map(self.strategy);
        let Resources { cpu, memory } = self.weights;
        floor((cpu * scores.cpu + memory * scores.memory) / (cpu + memory))
            + self
                .balanced
                .map_or(0.0, |form| form.score(cluster, pod, node))
    }
}

/// A scheduler that runs `plugin` at `weight` beside the stock scores or, with none, alone.
pub fn profile(
    setup: &Setup,
    plugin: impl Plugin + 'static,
    weight: Option<f64>,
) -> Box<dyn Policy> {
    Box::new(Profile {
        plugin,
        weight,
        ties: stream(setup.seed, "ties"),
    })
}

struct Profile<P> {
    plugin: P,
    weight: Option<f64>,
    ties: Pcg64Mcg,
}

impl<P: Plugin> Policy for Profile<P> {
    fn observe(&mut self, cluster: &Cluster, round: &UsageRound) {
        self.plugin.observe(cluster, round);
    }

    fn admits(&self, cluster: &Cluster, pod: &PodSpec, node: NodeId) -> bool {
        self.plugin.admits(cluster, pod, node)
    }

    fn choose(&mut self, cluster: &Cluster, pod: &PodSpec, offered: &[NodeId]) -> NodeId {
        let mut top = f64::MIN;
        let mut best = Vec::new();
        for &node in offered {
            let own = self.plugin.score(cluster, pod, node);
            let beside_stock = |weight| weight * own + Stock::SHIPPED.score(cluster, pod, node);
            let score = self.weight.map_or(own, beside_stock);
            if score > top {
                top = score;
                best.clear();
            }
            if score == top {
                best.push(node);
            }
        }
        best[self.ties.random_range(0..best.len())]
    }

    fn placed(&mut self, cluster: &Cluster, _pod: &PodSpec, node: NodeId) {
        self.plugin.placed(cluster.now, node);
    }
}
