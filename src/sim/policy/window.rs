//! Statistics of each node's latest samples.

use std::collections::VecDeque;

use super::Setup;
use crate::engine::model::{PerResource, Resource, Resources};
use crate::sim::world::NodeId;

#[derive(Clone, Copy)]
pub enum Statistic {
    Mean,
    Deviation,
    /// By nearest rank, so 100 is the maximum.
    Percentile(f64),
}

#[derive(Clone, Default)]
struct Window {
    samples: VecDeque<f64>,
    sum: f64,
    squares: f64,
    /// Kept only for a percentile.
    sorted: Vec<f64>,
}

impl Window {
    fn push(&mut self, sample: f64, length: usize, statistic: Statistic) -> f64 {
        let full = self.samples.len() == length;
        let dropped = self.samples.pop_front_if(|_| full);
        self.samples.push_back(sample);
        let count = self.samples.len() as f64;
        let old = dropped.unwrap_or(0.0);
        self.sum += sample - old;
        self.squares += sample * sample - old * old;
        let mean = (self.sum / count).max(0.0);
        match statistic {
            Statistic::Mean => mean,
            Statistic::Deviation => (self.squares / count - mean * mean).max(0.0).sqrt(),
            Statistic::Percentile(percent) => {
                if full {
                    self.sorted
                        .remove(self.sorted.partition_point(|&x| x <= old) - 1);
                }
                self.sorted
                    .insert(self.sorted.partition_point(|&x| x <= sample), sample);
                self.sorted[((count * percent / 100.0).ceil() as usize).max(1) - 1]
            }
        }
    }
}

/// One statistic over a rolling window, for every node and resource.
pub struct Rolling {
    length: usize,
    statistic: Statistic,
    windows: Vec<PerResource<Window>>,
    pub values: Vec<Resources>,
}

impl Rolling {
    /// A window holds at least the latest sample.
    pub fn new(setup: &Setup, minutes: f64, statistic: Statistic) -> Self {
        let nodes = setup.fleet.nodes.len();
        Self {
            length: ((minutes * 60.0 / setup.step).round() as usize).max(1),
            statistic,
            windows: vec![PerResource::default(); nodes],
            values: vec![Resources::ZERO; nodes],
        }
    }

    pub fn push(&mut self, samples: &[Resources]) {
        for ((windows, value), sample) in self.windows.iter_mut().zip(&mut self.values).zip(samples)
        {
            for r in Resource::ALL {
                value[r] = windows[r].push(sample[r], self.length, self.statistic);
            }
        }
    }

    pub fn of(&self, node: NodeId) -> Resources {
        self.values[node]
    }
}
