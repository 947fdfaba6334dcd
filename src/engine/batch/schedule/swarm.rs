//! The schedule as a point for a population search: each unit has a lane and a priority.

use rand::Rng;

use super::shop::{PARENTS, Schedule, Shop};
use crate::engine::search::{self, Budget, Method, Point, choice, coordinate};

struct Encoding<'a> {
    shop: &'a Shop<'a>,
    starts: &'a [Schedule],
}

impl Encoding<'_> {
    fn decode(&self, point: &[f64]) -> Schedule {
        let (lanes, priorities) = point.split_at(self.shop.units.len());
        let lanes: Vec<_> = lanes
            .iter()
            .map(|&it| choice(it, self.shop.lanes.len()))
            .collect();
        let priorities: Vec<_> = priorities.iter().map(|it| it.abs()).collect();
        self.shop.list(PARENTS, &priorities, Some(&lanes))
    }
}

impl search::Problem for Encoding<'_> {
    fn dimensions(&self) -> usize {
        2 * self.shop.units.len()
    }

    fn cost(&mut self, point: &[f64]) -> f64 {
        self.decode(point).makespan
    }

    fn starting_points(&self) -> Vec<Point> {
        let encode = |schedule: &Schedule| {
            let lanes = schedule
                .lanes
                .iter()
                .map(|&it| coordinate(it, self.shop.lanes.len()));
            let priorities = self.shop.priorities_from(schedule, PARENTS).into_iter();
            lanes
                .chain(priorities.map(|it| it / schedule.makespan.max(1e-9)))
                .collect()
        };
        self.starts.iter().map(encode).collect()
    }
}

impl Shop<'_> {
    /// It never ends worse than the best of `starts`.
    pub fn swarm(
        &self,
        method: Method,
        starts: &[Schedule],
        effort: usize,
        rng: &mut impl Rng,
    ) -> Schedule {
        let mut encoding = Encoding { shop: self, starts };
        let budget = Budget {
            evaluations: (effort / self.size()).clamp(60, 10_000),
            population: 30,
        };
        let best = method.minimise(&mut encoding, budget, rng);
        encoding.decode(&best.point)
    }
}
