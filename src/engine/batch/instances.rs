//! Seeded problems in the shape of the edge suppliers paper, which publishes none of its own.

use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64Mcg;

use super::problem::{HOUR, Problem, Supplier, Task, Workflow};
use super::{Graph, GraphError};
use crate::engine::model::Resources;

const PERIODS: f64 = 4.0;

#[derive(Clone, Copy, Debug)]
pub struct Shape {
    pub suppliers: usize,
    pub workflows: usize,
    /// All the work, as a share of the capacity in four periods.
    pub demand: f64,
}

impl Shape {
    /// Suppliers of 100 to 200 cores charge 1 to 3 a core for each hour in which they are used.
    /// Workflows of one-hour shards pay 3 to 6 a shard.
    pub fn generate(self, seed: u64) -> Result<Problem, GraphError> {
        let mut rng = Pcg64Mcg::seed_from_u64(seed);
        let mut problem = Problem::default();
        for index in 0..self.suppliers {
            let cores = f64::from(rng.random_range(100..=200));
            problem.suppliers.push(Supplier {
                per_period: cores * rng.random_range(1.0..3.0),
                complaint_budget: cores * rng.random_range(0.04..0.10),
                ..Supplier::new(
                    format!("site-{index}"),
                    Resources::new(cores, f64::INFINITY),
                )
            });
        }
        let capacity: f64 = problem
            .suppliers
            .iter()
            .map(|it| it.capacity.cpu * PERIODS)
            .sum();
        let sizes: Vec<f64> = (0..self.workflows)
            .map(|_| rng.random_range(40.0..140.0))
            .collect();
        let scale = self.demand * capacity / sizes.iter().sum::<f64>();
        for (index, size) in sizes.into_iter().enumerate() {
            let shards = (size * scale).round().max(1.0);
            let task = Task {
                shards: shards as u32,
                ..Task::new("train", HOUR)
            };
            problem.workflows.push(Workflow {
                payment: Some(shards * rng.random_range(3.0..6.0)),
                deadline: PERIODS * HOUR,
                complaint_rate: rng.random_range(0.0..0.1),
                ..Workflow::new(format!("service-{index}"), Graph::new(vec![task])?)
            });
        }
        Ok(problem)
    }
}
