//! What the engine gives to forecasting, and what it keeps of the answers.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::forecaster::SCORED_SERIES;
use super::{Model, Usage};
use crate::engine::Engine;
use crate::engine::history::{Series, WEEK};
use crate::engine::model::{PerResource, Resource, Resources, Seconds};
use crate::engine::state::{NodeId, NodeState};

/// A node's network and disk traffic.
pub type Io<T> = [T; 2];

#[derive(Default)]
pub struct NodeRecord {
    pub forecast: Option<NodeForecast>,
    /// In bytes a second. Empty unless the usage source measures them.
    pub io: Io<Series>,
}

/// The next hour of the pods that are on a node now.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct NodeForecast {
    pub class: HostClass,
    #[serde(flatten)]
    pub load: PerResource<Forecast>,
}

/// In cores or bytes, to set against allocatable.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Forecast {
    pub model: Model,
    pub peak: f64,
    /// The peak stays under this nine times in ten.
    pub bound: f64,
    pub overload_probability: f64,
    /// How far the peak lies above the present, which stays useful as pods come and go.
    #[serde(skip)]
    pub rise: f64,
}

impl NodeForecast {
    /// Of either resource, if they are independent.
    pub fn overload_probability(&self) -> f64 {
        let spared = self.load.map(|it| 1.0 - it.overload_probability);
        1.0 - spared.cpu * spared.memory
    }
}

/// The classes of Simaiya et al. They add up the resources, which hides a single full one;
/// here the fuller resource counts.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum HostClass {
    Free,
    Idle,
    Underloaded,
    Normal,
    Overloaded,
}

impl HostClass {
    pub const NAMES: [&str; 5] = ["free", "idle", "underloaded", "normal", "overloaded"];

    pub fn name(self) -> &'static str {
        Self::NAMES[self as usize]
    }

    /// `peak` is in shares of the node.
    pub(super) fn of(pods: usize, peak: Resources) -> Self {
        match peak.cpu.max(peak.memory) {
            _ if pods == 0 => Self::Free,
            0.8.. => Self::Overloaded,
            0.3.. => Self::Normal,
            _ if peak.cpu < 0.02 => Self::Idle,
            _ => Self::Underloaded,
        }
    }
}

/// A copy of what a forecast needs, so that it can be made without the engine.
pub struct NodeUsage {
    pub usage: Usage,
    pub(super) pods: usize,
    pub(super) now: Resources,
    pub(super) allocatable: Resources,
    /// The load at which it is overloaded.
    pub(super) limit: Resources,
}

impl Engine {
    /// The closed buckets of history, as the clock numbers them.
    pub fn closed_buckets(&self) -> Range<usize> {
        let calendar = &self.workloads.calendar;
        let open = calendar.on_clock().unwrap_or(0).max(0) as usize;
        open.saturating_sub(calendar.span() - 1)..open
    }

    /// The summed past of the pods on the node at `index`. `None` for a node without
    /// fresh usage, whose last buckets are guesses.
    pub fn node_usage(&self, index: usize, now: Seconds) -> Option<NodeUsage> {
        let (state, time) = (self.freshly_measured(index, now)?, self.closed_buckets());
        let calendar = &self.workloads.calendar;
        let unroll = |ring: &[f32], offset: f32| {
            let (newer, older) = ring.split_at(calendar.slot());
            let older = &older[older.len() - time.len().saturating_sub(newer.len())..];
            let newer = &newer[newer.len() - (time.len() - older.len())..];
            let values = older.iter().chain(newer).map(|value| value + offset);
            values.collect::<Vec<_>>()
        };
        let [network, disk] = state.record.io.each_ref().map(|series| {
            let Some(learned) = series.learned(Resource::Cpu, calendar.bucket()) else {
                return Vec::new();
            };
            let mut ring = [0.0; WEEK];
            series.add_to(&mut ring, 0, learned.fill);
            unroll(&ring, 0.0)
        });
        let outlook = &state.outlook;
        let allocatable = Resources::from_fn(|it| outlook[it].allocatable);
        Some(NodeUsage {
            usage: Usage {
                start: time.start,
                load: PerResource::from_fn(|it| {
                    unroll(outlook[it].series(), outlook[it].offset as f32)
                }),
                network,
                disk,
            },
            pods: state.pods.len(),
            now: Resources::from_fn(|it| outlook[it].now),
            allocatable,
            limit: allocatable * self.settings.placement.overload_at.0,
        })
    }

    /// As `node_usage`, to train and score on, and so from measured buckets alone. History fills
    /// a workload's holes from later days, which would show a model the hour that it is asked about.
    /// `None` also for a node whose pods have no history, as it would flatter every bound.
    pub fn measured_usage(&self, index: usize, now: Seconds) -> Option<Usage> {
        let (state, time) = (self.freshly_measured(index, now)?, self.closed_buckets());
        let open = self.workloads.calendar.bucket();
        let buckets = open - time.len() as u64..open;
        let mut skipped = time.len();
        let mut load = PerResource::from_fn(|resource| {
            let mut sums = vec![state.outlook[resource].offset as f32; time.len()];
            let workloads = state.pods.iter().map(|&pod| self.pods[pod].workload);
            for id in workloads.filter(|&id| self.workloads.learned(id, resource).is_some()) {
                let series = self.workloads.series(id, resource);
                let first = add_held(&mut sums, series, buckets.clone());
                skipped = skipped.min(first.unwrap_or(skipped));
            }
            sums
        });
        let [network, disk] = state.record.io.each_ref().map(|series| {
            let mut rates = vec![0.0; time.len() - skipped];
            add_held(&mut rates, series, buckets.start + skipped as u64..open)
                .map_or(Vec::new(), |_| rates)
        });
        for resource in Resource::ALL {
            load[resource].drain(..skipped);
        }
        (skipped < time.len()).then_some(Usage {
            start: time.start + skipped,
            load,
            network,
            disk,
        })
    }

    fn freshly_measured(&self, index: usize, now: Seconds) -> Option<&NodeState> {
        let state = &self.nodes[self.nodes.at(index)?];
        let is_fresh = |resource| state.gauge.fresh(resource, now).is_some();
        (!self.closed_buckets().is_empty() && Resource::ALL.into_iter().all(is_fresh))
            .then_some(state)
    }

    /// `None` withdraws the last forecast of the node at `index`.
    pub fn set_forecast(&mut self, index: usize, forecast: Option<NodeForecast>) {
        if let Some(id) = self.nodes.at(index) {
            self.nodes[id].record.forecast = forecast;
        }
    }

    /// The indexes of the nodes to train and score on: a few hundred, spread over the cluster.
    pub fn forecast_sample(&self) -> Vec<usize> {
        let bound = self.nodes.index_bound();
        let stride = self.nodes.count().div_ceil(SCORED_SERIES).max(1);
        (self.closed_buckets().end % stride..bound)
            .step_by(stride)
            .collect()
    }

    /// Takes a sample of network and disk traffic, in bytes a second.
    pub fn observe_io(&mut self, id: NodeId, io: Io<Option<f64>>) {
        let bucket = self.workloads.calendar.bucket();
        for (series, rate) in self.nodes[id].record.io.iter_mut().zip(io) {
            if let Some(rate) = rate {
                series.record(Resource::Cpu, bucket, rate, true);
            }
        }
    }
}

/// A gap holds the value before it, and the first value stands for all earlier ones.
/// Returns the place of that first value, if there is one.
fn add_held(sums: &mut [f32], series: &Series, buckets: Range<u64>) -> Option<usize> {
    let mut values = series.measured(buckets.clone()).enumerate();
    let (first, mut held) = values.find_map(|(place, value)| Some((place, value?)))?;
    for (sum, value) in sums.iter_mut().zip(series.measured(buckets)) {
        held = value.unwrap_or(held);
        *sum += held;
    }
    Some(first)
}
