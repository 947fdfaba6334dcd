//! Cuts the unbroken record of a VM or job into the lives of pods.

use std::ops::Range;
use std::sync::Arc;

use rand::RngExt;

use super::{FIVE_MINUTES, Options, Pod};
use crate::engine::model::Resources;
use crate::sim::stream;

pub struct Series {
    pub name: Arc<str>,
    pub start: usize,
    pub demand: Vec<Resources>,
    /// The provisioned size from each listed step on, ascending.
    pub sizes: Vec<(usize, Resources)>,
}

impl Series {
    pub fn end(&self) -> usize {
        self.start + self.demand.len()
    }

    /// Pods that request a share of the size provisioned when each starts.
    pub fn pods(&self, options: &Options, share: Resources) -> Vec<Pod> {
        self.restarting(&self.name, options, |step| {
            let known = self.sizes.partition_point(|&(from, _)| from <= step);
            let size = self.sizes[..known].last();
            let size = size.map_or(Resources::ZERO, |&(_, size)| size);
            Resources::from_fn(|r| (size[r] * share[r]).min(options.max_request[r]))
        })
    }

    /// Pods named for the series and for the step in which each starts.
    pub fn restarting(
        &self,
        workload: &Arc<str>,
        options: &Options,
        requests_at: impl Fn(usize) -> Resources,
    ) -> Vec<Pod> {
        let pods = self.lives(options).into_iter().map(|life| {
            let start = self.start + life.start;
            Pod {
                name: format!("{}-{start}", self.name).into(),
                workload: workload.clone(),
                requests: requests_at(start),
                start,
                demand: self.demand[life].into(),
            }
        });
        pods.collect()
    }

    fn lives(&self, options: &Options) -> Vec<Range<usize>> {
        let mean = match options.pod_lifetime {
            0.0 => f64::INFINITY,
            lifetime => lifetime / FIVE_MINUTES,
        };
        let mut rng = stream(
            options.seed,
            &format!("restarts {} {}", self.name, self.start),
        );
        let mut lives = Vec::new();
        let mut start = 0;
        // The first pod is already part of the way through its life.
        let mut share = 1.0 - rng.random::<f64>();
        while start < self.demand.len() {
            let length = ((mean * share).ceil() as usize).min(self.demand.len() - start);
            lives.push(start..start + length);
            start += length;
            share = rng.random_range(0.5..1.5);
        }
        lives
    }
}
