//! Trimaran's TargetLoadPacking and LoadVariationRiskBalancing, re-implemented.

use super::scheduler::{Plugin, profile, round, shares};
use super::window::{Rolling, Statistic};
use super::{Choice, Kind, Knob, Setup};
use crate::engine::model::{Resources, Seconds};
use crate::sim::world::{Cluster, NodeId, PodSpec, UsageRound};

/// With `latest`, the source is metrics-server; otherwise Prometheus.
const WINDOW: Knob = Knob::new("window-minutes", &["15", "10", "5", "latest"]);

pub const PACKING: Kind = Kind {
    name: "trimaran-packing",
    knobs: &[
        Knob::new(
            "target",
            &[
                "40", "1", "5", "10", "20", "30", "50", "60", "70", "80", "90",
            ],
        ),
        Knob::new("multiplier", &["1.5", "0.5", "1", "2", "3", "5"]),
        Knob::new("default-cores", &["1", "0.1", "0.5", "2"]),
        WINDOW,
        Knob::new("weight", &["alone", "1", "2", "5", "20"]),
    ],
    build: |setup, choice| {
        profile(
            setup,
            Packing::new(setup, choice),
            choice.optional("weight"),
        )
    },
};

pub const RISK: Kind = Kind {
    name: "trimaran-risk",
    knobs: &[
        Knob::new("margin", &["1", "0", "0.5", "2", "3"]),
        Knob::new("sensitivity", &["1", "1.5", "2", "3"]),
        WINDOW,
        Knob::new("weight", &["1", "2", "5", "20", "alone"]),
    ],
    build: |setup, choice| profile(setup, Risk::new(setup, choice), choice.optional("weight")),
};

fn rolling(setup: &Setup, choice: &Choice, statistic: Statistic) -> Rolling {
    Rolling::new(
        setup,
        choice.optional(WINDOW.name).unwrap_or(0.0),
        statistic,
    )
}

pub struct Packing {
    target: f64,
    multiplier: f64,
    default_cores: f64,
    mean: Rolling,
    window_end: Seconds,
}

impl Packing {
    pub fn new(setup: &Setup, choice: &Choice) -> Self {
        Self {
            target: choice.number("target"),
            multiplier: choice.number("multiplier"),
            default_cores: choice.number("default-cores"),
            mean: rolling(setup, choice, Statistic::Mean),
            window_end: 0.0,
        }
    }

    fn estimate(&self, pod: &PodSpec) -> f64 {
        let cpu = |value| Resources::new(value, 0.0);
        pod.requests_or(cpu(self.default_cores), cpu(self.multiplier))
            .cpu
    }
}

impl Plugin for Packing {
    fn observe(&mut self, _cluster: &Cluster, round: &UsageRound) {
        self.mean.push(&round.nodes);
        self.window_end = round.time;
    }

    fn score(&self, cluster: &Cluster, pod: &PodSpec, node: NodeId) -> f64 {
        let newest_first = cluster.bindings(node).iter().rev();
        let in_flight = newest_first.take_while(|binding| binding.time > self.window_end - 60.0);
        let in_flight: f64 = in_flight.map(|b| self.estimate(cluster.pod(b.pod))).sum();
        let cores = self.mean.of(node).cpu + in_flight + self.estimate(pod);
        let (percent, target) = (
            100.0 * cores / cluster.nodes[node].capacity.cpu,
            self.target,
        );
        if percent <= target {
            round(target + (100.0 - target) * percent / target)
        } else {
            round(target * (100.0 - percent).max(0.0) / (100.0 - target))
        }
    }
}

pub struct Risk {
    margin: f64,
    sensitivity: f64,
    mean: Rolling,
    deviation: Rolling,
}

impl Risk {
    pub fn new(setup: &Setup, choice: &Choice) -> Self {
        Self {
            margin: choice.number("margin"),
            sensitivity: choice.number("sensitivity"),
            mean: rolling(setup, choice, Statistic::Mean),
            deviation: rolling(setup, choice, Statistic::Deviation),
        }
    }

    /// Both are shares of the node; `mean` includes the new pod's request.
    pub fn resource_score(&self, mean: f64, deviation: f64) -> f64 {
        let spread = self.margin * deviation.min(1.0).powf(self.sensitivity.recip());
        100.0 * (1.0 - (mean.min(1.0) + spread.min(1.0)) / 2.0)
    }
}

impl Plugin for Risk {
    fn observe(&mut self, _cluster: &Cluster, round: &UsageRound) {
        self.mean.push(&round.nodes);
        self.deviation.push(&round.nodes);
    }

    fn score(&self, cluster: &Cluster, pod: &PodSpec, node: NodeId) -> f64 {
        let mean = shares(self.mean.of(node) + pod.requests, cluster, node);
        let deviation = shares(self.deviation.of(node), cluster, node);
        let scores = Resources::from_fn(|r| self.resource_score(mean[r], deviation[r]));
        round(scores.cpu.min(scores.memory))
    }
}
