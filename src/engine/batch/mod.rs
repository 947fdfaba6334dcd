//! Plans batch work: which workflows to admit, and where and when their shards run.
//!
//! Every solver builds a [`Plan`] for a [`Problem`], and `check` validates it before it is used.

mod check;
mod choose;
pub mod dispatch;
pub mod dqn;
mod draft;
mod graph;
mod greedy;
pub mod instances;
mod ledger;
#[cfg(feature = "milp")]
mod milp;
mod need;
mod problem;
mod profit;
mod refusal;
pub mod schedule;
mod slots;
#[cfg(test)]
mod tests;
mod timeline;

use anyhow::Context;
use rand::SeedableRng;
use rand_pcg::Pcg64Mcg;
use serde::Deserialize;

pub use check::{Bill, Forecast, Outcome, check};
pub use graph::{Graph, GraphError};
pub use problem::{
    Booking, HOUR, Input, Objective, Problem, Supplier, Task, Usage, Workflow, copies,
};
pub use profit::bound as profit_bound;
pub use refusal::Refusal;

use super::model::Seconds;
use super::search::Method;
use dispatch::{Known, Learner, Rules};
use schedule::{Schedule, Shop};

/// Some shards of one task that start together.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Assignment {
    pub workflow: usize,
    pub task: usize,
    pub supplier: usize,
    pub start: Seconds,
    pub end: Seconds,
    pub shards: u32,
    /// Whether the period before takes them on, and bears their complaints.
    pub is_backlog: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Plan {
    pub assignments: Vec<Assignment>,
    pub refused: Vec<(usize, Refusal)>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Solver {
    /// The best plan that can be had in milliseconds
    #[default]
    Auto,
    /// Best payers first, into the cheapest suppliers
    PtGscrsa,
    /// A convolutional Q-network, trained at the start, picks among the greedy rule's offers
    Dqn,
    /// Anything that fits, anywhere
    Random,
    /// HiGHS, in a build with the milp feature
    Milp,
    /// For makespan: longest path to the end first, each to where it ends first
    Heft,
    /// For makespan: whatever can end first goes next
    MinMin,
    /// For makespan: each task to the next core
    RoundRobin,
    /// For makespan: a particle swarm with breeding, started from list schedules
    PsoGa,
    /// For makespan: a particle swarm, likewise
    Pso,
    /// For makespan: a genetic algorithm, likewise
    Ga,
    /// For makespan: learns from finished Jobs, so it has learned nothing outside a cluster
    DynaQPlus,
}

const NO_MILP: &str = "this build has no milp solver: build it with `--features milp`";

pub struct Solved {
    /// `None` if time ran out first.
    pub plan: Option<Plan>,
    /// No plan on the solver's grid of times makes more profit.
    pub bound: f64,
}

#[cfg(feature = "milp")]
pub use milp::solve as solve_exactly;

#[cfg(not(feature = "milp"))]
pub fn solve_exactly(_: &Problem, _: Seconds) -> anyhow::Result<Solved> {
    anyhow::bail!(NO_MILP)
}

pub struct Planner {
    solver: Solver,
    seed: u64,
    network: Option<dqn::Network>,
    /// How hard `auto` searches, in looks for room.
    pub effort: usize,
    /// How long HiGHS may take.
    pub milp_seconds: Seconds,
    /// Whether `auto` takes over when the solver has no valid plan.
    pub gives_way: bool,
}

impl Planner {
    pub fn new(solver: Solver, seed: u64) -> anyhow::Result<Self> {
        anyhow::ensure!(solver != Solver::Milp || cfg!(feature = "milp"), NO_MILP);
        let train = || dqn::train(dqn::ITERATIONS, seed);
        Ok(Self {
            solver,
            seed,
            network: (solver == Solver::Dqn).then(train).transpose()?,
            effort: 2_000_000,
            milp_seconds: 60.0,
            gives_way: false,
        })
    }

    /// A plan that has passed the checker, and what it comes to.
    pub fn plan(&self, problem: &Problem) -> anyhow::Result<(Plan, Outcome)> {
        let rng = &mut Pcg64Mcg::seed_from_u64(self.seed);
        let planned = self
            .propose(problem, rng)
            .and_then(|plan| Ok((check(problem, &plan)?, plan)));
        let (mut outcome, mut plan) = match planned {
            Err(_) if self.gives_way => {
                let plan = profit::solve(problem, self.effort, rng).finish();
                (check(problem, &plan)?, plan)
            }
            planned => planned?,
        };
        if self.solver == Solver::Auto
            && let Some(better) = schedule::improve(problem, &outcome, self.effort, rng)
        {
            (plan, outcome) = better;
        }
        Ok((plan, outcome))
    }

    fn propose(&self, problem: &Problem, rng: &mut Pcg64Mcg) -> anyhow::Result<Plan> {
        if problem.workflows.is_empty() {
            return Ok(Plan::default());
        }
        let mut scheduled = |rule: &dyn Fn(&Shop, &mut Pcg64Mcg) -> Schedule| {
            let shop = Shop::new(problem).context(
                "no supplier suits every task, or there are too many shards for this solver",
            )?;
            Ok(shop.plan(&rule(&shop, rng)))
        };
        let swarm = |method| {
            move |shop: &Shop, rng: &mut Pcg64Mcg| {
                shop.swarm(method, &shop.list_schedules(), self.effort, rng)
            }
        };
        match self.solver {
            Solver::Heft => scheduled(&|shop, _| shop.heft()),
            Solver::MinMin => scheduled(&|shop, _| shop.min_min()),
            Solver::RoundRobin => scheduled(&|shop, _| shop.round_robin()),
            Solver::PsoGa => scheduled(&swarm(Method::PsoGa)),
            Solver::Pso => scheduled(&swarm(Method::Pso)),
            Solver::Ga => scheduled(&swarm(Method::Ga)),
            Solver::DynaQPlus => {
                let learner = Learner::new(Rules::DYNA_Q_PLUS, problem.suppliers.len());
                let known: Vec<_> = (0..problem.suppliers.len())
                    .map(|id| Known {
                        id,
                        reliability: 1.0,
                    })
                    .collect();
                Ok(dispatch::steer(problem, &learner, &known, rng).0)
            }
            Solver::Auto => Ok(profit::solve(problem, self.effort, rng).finish()),
            Solver::PtGscrsa => Ok(greedy::pt_gscrsa(problem).finish()),
            Solver::Dqn => dqn::solve(problem, self.network.as_ref().context("it is not trained")?),
            Solver::Random => Ok(greedy::random(problem, rng).finish()),
            Solver::Milp => (solve_exactly(problem, self.milp_seconds)?.plan)
                .context("HiGHS found no plan: there is none, or time ran out"),
        }
    }
}
