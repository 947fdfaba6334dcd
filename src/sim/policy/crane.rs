//! Crane-scheduler's Dynamic plugin, re-implemented.

use std::collections::VecDeque;

use super::scheduler::{Plugin, floor, profile, shares};
use super::window::{Rolling, Statistic};
use super::{Choice, Kind, Knob, Setup};
use crate::engine::model::{Resources, Seconds};
use crate::sim::world::{Cluster, NodeId, PodSpec, UsageRound};

pub const DYNAMIC: Kind = Kind {
    name: "crane",
    knobs: &[
        Knob::new("mean-limit", &["0.65", "0.5", "0.8", "0.9", "0.95", "off"]),
        Knob::new("hour-limit", &["0.75", "0.5", "0.85", "0.95", "off"]),
        Knob::new("mean-weight", &["0.2", "0.01", "0.5", "1"]),
        Knob::new("hour-weight", &["0.3", "0", "0.1", "1"]),
        Knob::new("day-weight", &["0.5", "0", "0.2", "1"]),
        Knob::new("cpu-share", &["0.5", "0", "0.2", "0.8", "1"]),
        Knob::new("binds-in-5m", &["5", "1", "2", "off"]),
        Knob::new("binds-in-1m", &["2", "1", "off"]),
        Knob::new("weight", &["3", "1", "10", "alone"]),
    ],
    build: |setup, choice| {
        profile(
            setup,
            Dynamic::new(setup, choice),
            choice.optional("weight"),
        )
    },
};

/// Of the 5-minute mean, its peak in an hour, and its peak in a day.
const REFRESH: [Seconds; 3] = [180.0, 900.0, 10_800.0];
const HEAT_WINDOWS: [Seconds; 2] = [300.0, 60.0];

/// What Crane's controller last wrote on a node.
#[derive(Clone, Copy, Default)]
pub struct Annotations {
    /// Shares of the node, in the order of `REFRESH`.
    pub loads: [Resources; 3],
    /// In each of `HEAT_WINDOWS`.
    pub binds: [usize; 2],
}

pub struct Dynamic {
    limits: [Option<f64>; 2],
    weights: [f64; 3],
    cpu_share: f64,
    heat_divisors: [Option<f64>; 2],
    windows: [Rolling; 3],
    refreshed: [Seconds; 3],
    binds: Vec<VecDeque<Seconds>>,
    pub annotations: Vec<Annotations>,
}

impl Dynamic {
    pub fn new(setup: &Setup, choice: &Choice) -> Self {
        let nodes = setup.fleet.nodes.len();
        let peak = |minutes| Rolling::new(setup, minutes, Statistic::Percentile(100.0));
        Self {
            limits: ["mean-limit", "hour-limit"].map(|knob| choice.optional(knob)),
            weights: ["mean-weight", "hour-weight", "day-weight"].map(|knob| choice.number(knob)),
            cpu_share: choice.number("cpu-share"),
            heat_divisors: ["binds-in-5m", "binds-in-1m"].map(|knob| choice.optional(knob)),
            windows: [
                Rolling::new(setup, 5.0, Statistic::Mean),
                peak(60.0),
                peak(1440.0),
            ],
            refreshed: [f64::NEG_INFINITY; 3],
            binds: vec![VecDeque::new(); nodes],
            annotations: vec![Annotations::default(); nodes],
        }
    }
}

impl Plugin for Dynamic {
    fn observe(&mut self, cluster: &Cluster, round: &UsageRound) {
        let [mean, hour, day] = &mut self.windows;
        mean.push(&round.nodes);
        hour.push(&mean.values);
        day.push(&mean.values);
        for (metric, period) in REFRESH.into_iter().enumerate() {
            if round.time - self.refreshed[metric] < period {
                continue;
            }
            self.refreshed[metric] = round.time;
            for (node, annotations) in self.annotations.iter_mut().enumerate() {
                annotations.loads[metric] = shares(self.windows[metric].of(node), cluster, node);
                let binds = &mut self.binds[node];
                let older = |window| binds.partition_point(|&time| time <= round.time - window);
                let older = HEAT_WINDOWS.map(older);
                annotations.binds = older.map(|older| binds.len() - older);
                binds.drain(..older[0]);
            }
        }
    }

    fn placed(&mut self, now: Seconds, node: NodeId) {
        self.binds[node].push_back(now);
    }

    fn admits(&self, _cluster: &Cluster, _pod: &PodSpec, node: NodeId) -> bool {
        let mut checks = self.limits.iter().zip(self.annotations[node].loads);
        checks.all(|(limit, load)| limit.is_none_or(|limit| load.cpu.max(load.memory) <= limit))
    }

    fn score(&self, _cluster: &Cluster, _pod: &PodSpec, node: NodeId) -> f64 {
        let Annotations { loads, binds } = self.annotations[node];
        let free = |load: Resources| {
            1.0 - self.cpu_share * load.cpu - (1.0 - self.cpu_share) * load.memory
        };
        let weighted: f64 = self
            .weights
            .iter()
            .zip(loads)
            .map(|(weight, load)| weight * free(load))
            .sum();
        let base = floor(100.0 * weighted / self.weights.iter().sum::<f64>());
        let heats = self.heat_divisors.iter().zip(binds);
        let heat: f64 = heats
            .filter_map(|(divisor, binds)| Some(floor(binds as f64 / (*divisor)?)))
            .sum();
        (base - 10.0 * heat).clamp(0.0, 100.0)
    }
}
