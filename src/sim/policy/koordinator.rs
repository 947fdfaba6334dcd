//! Koordinator's LoadAwareScheduling, re-implemented.

use super::scheduler::{Plugin, floor, free_score, profile, round, shares};
use super::window::{Rolling, Statistic};
use super::{Choice, Kind, Knob, Setup};
use crate::engine::model::{MIB, PerResource, Resource, Resources, Seconds};
use crate::sim::world::{Binding, Cluster, NodeId, PodSpec, UsageRound};

pub const LOAD_AWARE: Kind = Kind {
    name: "koordinator",
    knobs: &[
        Knob::new("cpu-threshold", &["65", "50", "80", "90", "95", "off"]),
        Knob::new("memory-threshold", &["95", "80", "off"]),
        Knob::new("cpu-factor", &["0.85", "0.3", "0.5", "1"]),
        Knob::new("memory-factor", &["0.7", "0.3", "1"]),
        Knob::new("percentile", &["mean", "50", "90", "95", "99"]),
        Knob::new("window-minutes", &["5", "30", "120", "720", "1440"]),
        Knob::new("estimate-minutes", &["0", "10", "60", "360", "1440"]),
        Knob::new("cpu-weight", &["1", "3", "20"]),
        Knob::new("memory-weight", &["1", "3", "20"]),
        Knob::new("dominant-weight", &["0", "2", "100"]),
        Knob::new("weight", &["1", "2", "5", "20", "alone"]),
    ],
    build: |setup, choice| {
        profile(
            setup,
            LoadAware::new(setup, choice),
            choice.optional("weight"),
        )
    },
};

const UNSET_ESTIMATE: Resources = Resources::new(0.25, 200.0 * MIB);
const REPORT_INTERVAL: Seconds = 60.0;

pub struct LoadAware {
    thresholds: PerResource<Option<f64>>,
    factors: Resources,
    estimate_for: Seconds,
    weights: Resources,
    dominant_weight: f64,
    usage: Rolling,
    reported: Seconds,
    /// By pod.
    measured: Vec<Option<Resources>>,
}

impl LoadAware {
    pub fn new(setup: &Setup, choice: &Choice) -> Self {
        let each = |knob: &str| PerResource::from_fn(|r| format!("{}-{knob}", r.name()));
        let statistic = choice
            .optional("percentile")
            .map_or(Statistic::Mean, Statistic::Percentile);
        Self {
            thresholds: each("threshold").map(|knob| choice.optional(&knob)),
            factors: each("factor").map(|knob| choice.number(&knob)),
            estimate_for: 60.0 * choice.number("estimate-minutes"),
            weights: each("weight").map(|knob| choice.number(&knob)),
            dominant_weight: choice.number("dominant-weight"),
            usage: Rolling::new(setup, choice.number("window-minutes"), statistic),
            reported: 0.0,
            measured: Vec::new(),
        }
    }

    pub fn estimate(&self, pod: &PodSpec) -> Resources {
        pod.requests_or(UNSET_ESTIMATE, self.factors)
    }

    /// The share of the node that would be in use with `pod` on it.
    fn load(&self, cluster: &Cluster, pod: &PodSpec, node: NodeId) -> Resources {
        let measured = |binding: &Binding| self.measured.get(binding.pod).copied().flatten();
        let is_estimated = |binding: &&Binding| {
            measured(binding).is_none()
                || binding.time > self.reported - REPORT_INTERVAL
                || binding.time > cluster.now - self.estimate_for
        };
        let shortfall = |binding: &Binding| {
            let seen = measured(binding).unwrap_or_default();
            (self.estimate(cluster.pod(binding.pod)) - seen).max(Resources::ZERO)
        };
        let newest_first = cluster.bindings(node).iter().rev();
        let in_flight: Resources = newest_first.take_while(is_estimated).map(shortfall).sum();
        shares(
            self.usage.of(node) + in_flight + self.estimate(pod),
            cluster,
            node,
        )
    }
}

impl Plugin for LoadAware {
    fn observe(&mut self, cluster: &Cluster, round: &UsageRound) {
        self.usage.push(&round.nodes);
        self.reported = round.time;
        self.measured.resize(cluster.pods_seen(), None);
        for sample in &round.pods {
            self.measured[sample.pod] = Some(sample.usage);
        }
    }

    fn admits(&self, cluster: &Cluster, pod: &PodSpec, node: NodeId) -> bool {
        let load = self.load(cluster, pod, node);
        let within = |r| self.thresholds[r].is_none_or(|limit| round(100.0 * load[r]) <= limit);
        Resource::ALL.into_iter().all(within)
    }

    fn score(&self, cluster: &Cluster, pod: &PodSpec, node: NodeId) -> f64 {
        let scores = self.load(cluster, pod, node).map(free_score);
        let Resources { cpu, memory } = self.weights;
        let dominant = self.dominant_weight * scores.cpu.min(scores.memory);
        floor(
            (cpu * scores.cpu + memory * scores.memory + dominant)
                / (cpu + memory + self.dominant_weight),
        )
    }
}
