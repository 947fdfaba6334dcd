//! Schedules task graphs for the earliest end, or the least cost by a deadline.
//!
//! It knows nothing of period fees, budgets or caps, so its plans are only proposals: the checker
//! says whether they hold and what they cost.

mod list;
mod sequence;
mod shop;
mod swarm;
#[cfg(test)]
mod tests;

use rand::{Rng, RngExt};

use super::{Objective, Outcome, Plan, Problem, Workflow, check};
use crate::engine::model::Seconds;
use sequence::Sequence;
use shop::{CHILDREN, PARENTS};
pub use shop::{Schedule, Shop};

/// This close to the lower bound, the search stops.
const NEAR: f64 = 1.000_01;

/// A plan that beats `known`, where all the work must run and wants the same thing.
pub fn improve(
    problem: &Problem,
    known: &Outcome,
    effort: usize,
    rng: &mut impl Rng,
) -> Option<(Plan, Outcome)> {
    let first = problem.workflows.first()?;
    let is_alike = |it: &Workflow| {
        let is_new = it.tasks.iter().all(|task| task.started.is_empty());
        is_new
            && !it.is_optional()
            && it.objective == first.objective
            && (it.is_urgent() || it.deadline == first.deadline)
    };
    if !problem.workflows.iter().all(is_alike)
        || problem.suppliers.iter().any(|it| !it.running.is_empty())
    {
        return None;
    }
    let is_plain =
        || first.deadline.is_finite() && problem.suppliers.iter().all(|it| !it.is_metered());
    let shop =
        (first.objective == Objective::Makespan || is_plain()).then(|| Shop::new(problem))??;
    let plan = shop.plan(&match first.objective {
        Objective::Makespan => shop.shortest(effort, rng),
        _ => shop.cheapest(first.deadline, effort, rng)?,
    });
    let outcome = check(problem, &plan).ok()?;
    let rank = |it: &Outcome| {
        let failed = it
            .workflows
            .iter()
            .filter(|it| it.is_none_or(|it| it.is_late))
            .count();
        (
            failed,
            if first.is_urgent() {
                it.makespan
            } else {
                it.cost()
            },
        )
    };
    (rank(&outcome) < rank(known)).then_some((plan, outcome))
}

impl Shop<'_> {
    /// What population searches start from.
    pub fn list_schedules(&self) -> Vec<Schedule> {
        let ranks = self.upward_ranks();
        let backward = self.list(
            CHILDREN,
            &self.priorities_from(&self.heft(), CHILDREN),
            None,
        );
        let again = self.list(PARENTS, &self.priorities_from(&backward, PARENTS), None);
        vec![self.list(PARENTS, &ranks, None), backward, again]
    }

    /// HEFT, then HEFT with shaken priorities run forward and backward, then local search.
    pub fn shortest(&self, effort: usize, rng: &mut impl Rng) -> Schedule {
        let (ranks, goal) = (self.upward_ranks(), NEAR * self.lower_bound());
        let mut best = self.heft();
        let has_edges = self.size() > self.units.len();
        let pass = self.units.len() * (8 + self.lanes.len())
            + if self.has_transfers {
                self.size() * self.lanes.len() / 4
            } else {
                0
            };
        let rounds = if has_edges {
            (4 * effort / pass).clamp(3, 600)
        } else {
            0
        };
        let mut latest = best.clone();
        for round in 0..rounds {
            if best.makespan <= goal {
                break;
            }
            // A backward pass, in the order of the last one's ends, pulls slack out of the middle.
            let side = if round % 3 == 1 { CHILDREN } else { PARENTS };
            let mut priorities = match round % 6 {
                0 => ranks.clone(),
                3 => self.priorities_from(&best, side),
                _ => self.priorities_from(&latest, side),
            };
            if round % 3 == 0 && round > 0 {
                let shake = 0.3 * rng.random::<f64>().powi(2);
                priorities
                    .iter_mut()
                    .for_each(|it| *it *= 1.0 + shake * rng.random::<f64>());
            }
            latest = self.list(side, &priorities, None);
            if latest.makespan < best.makespan {
                best = latest.clone();
            }
        }
        let steps = self.steps(if has_edges { effort } else { effort / 4 });
        for _ in 0..4 {
            best = Sequence::new(self, &best).shorten(steps / 4, goal, rng);
        }
        best
    }

    /// The steps of local search that this effort buys.
    fn steps(&self, effort: usize) -> usize {
        let transfers = if self.has_transfers {
            self.size() / self.units.len()
        } else {
            0
        };
        let step = self.size() + (2 + transfers) * (self.units.len() + self.lanes.len());
        (24 * effort / step).clamp(200, 1000 * self.units.len().max(1))
    }

    /// `None` if no schedule that it finds ends by the deadline.
    pub fn cheapest(
        &self,
        deadline: Seconds,
        effort: usize,
        rng: &mut impl Rng,
    ) -> Option<Schedule> {
        let fast = self.shortest(effort / 4, rng);
        (fast.makespan <= deadline)
            .then(|| Sequence::new(self, &fast).cheapen(self.steps(effort), deadline, rng))
    }
}
