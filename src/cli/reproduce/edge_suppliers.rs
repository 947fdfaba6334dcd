//! The edge suppliers paper: its DQN against the greedy rule, random placement and the MILP.

use std::time::{Duration, Instant};

use clap::Args;
use serde::Serialize;

use crate::cli::output::{Output, table};
use crate::engine::batch::instances::Shape;
use crate::engine::batch::{Outcome, Planner, Problem, Solver, profit_bound};
use crate::engine::duration;

const SIZES: [(usize, usize); 2] = [(30, 100), (60, 220)];
/// The weights of profit and backlog.
const WEIGHTINGS: [(f64, f64); 3] = [(100.0, 1.0), (0.9, 0.1), (0.8, 0.2)];
/// How far the paper's DQN fell short of its MILP, by size and weighting.
const PAPER: [[f64; 3]; 2] = [[13.26, 12.35, 10.68], [30.34, 29.18, 25.19]];
const SOLVERS: [(Solver, &str); 4] = [
    (Solver::Auto, "auto"),
    (Solver::Dqn, "dqn"),
    (Solver::PtGscrsa, "pt-gscrsa"),
    (Solver::Random, "random"),
];

#[derive(Args)]
pub struct EdgeSuppliers {
    /// Instances of each size and demand
    #[arg(long, value_name = "N", default_value_t = 3, value_parser = clap::value_parser!(u64).range(1..=1000))]
    instances: u64,
    #[arg(long, value_name = "N", default_value_t = 1)]
    seed: u32,
    /// Each supplier's backlog limit, in core-hours; the paper has 50
    #[arg(long, value_name = "N", default_value_t = 0)]
    backlog: u32,
    /// Also run HiGHS for this long on each instance, and use its bound; needs the milp feature
    #[arg(long, value_name = "DURATION", value_parser = duration::parse, conflicts_with = "backlog")]
    highs: Option<Duration>,
    #[command(flatten)]
    output: Output,
}

#[derive(Serialize)]
struct Row {
    suppliers: usize,
    workflows: usize,
    demand: f64,
    solver: &'static str,
    profit: f64,
    cost: f64,
    backlog: f64,
    /// Percent below the bound, at each weighting.
    short_of_bound: [f64; 3],
    /// The same shortfall, as a percentage of the cost of `auto`'s plan.
    short_in_cost: f64,
}

#[derive(Serialize)]
struct Comparison {
    bound: &'static str,
    weightings: [(f64, f64); 3],
    rows: Vec<Row>,
}

impl EdgeSuppliers {
    pub fn run(self) -> anyhow::Result<()> {
        if self.highs.is_some() {
            Planner::new(Solver::Milp, 0)?;
        }
        let planners = SOLVERS
            .iter()
            .map(|it| Planner::new(it.0, self.seed.into()));
        let planners = planners.collect::<anyhow::Result<Vec<_>>>()?;
        let mut rows = Vec::new();
        for (suppliers, workflows) in SIZES {
            for demand in [0.5, 1.0, 2.0] {
                rows.extend(self.compare(
                    Shape {
                        suppliers,
                        workflows,
                        demand,
                    },
                    &planners,
                )?);
            }
        }
        let bound = if self.highs.is_some() {
            "the tighter of HiGHS's bound and the bound for divisible work"
        } else {
            "the bound for divisible work and no backlog"
        };
        self.output.print(
            &Comparison {
                bound,
                weightings: WEIGHTINGS,
                rows,
            },
            describe,
        )
    }

    fn compare(&self, shape: Shape, planners: &[Planner]) -> anyhow::Result<Vec<Row>> {
        let Shape {
            suppliers,
            workflows,
            demand,
        } = shape;
        let names = SOLVERS
            .iter()
            .map(|it| it.1)
            .chain(self.highs.map(|_| "milp"));
        let row = |solver| Row {
            suppliers,
            workflows,
            demand,
            solver,
            profit: 0.0,
            cost: 0.0,
            backlog: 0.0,
            short_of_bound: [0.0; 3],
            short_in_cost: 0.0,
        };
        let mut rows: Vec<_> = names.map(row).collect();
        let share = 1.0 / self.instances as f64;
        for seed in (u64::from(self.seed)..).take(self.instances as usize) {
            let mut problem = shape.generate(seed)?;
            problem
                .suppliers
                .iter_mut()
                .for_each(|it| it.backlog_limit = self.backlog.into());
            let started = Instant::now();
            let mut outcomes = vec![planners[0].plan(&problem)?.1];
            eprintln!(
                "{suppliers} x {workflows}, demand {demand}, seed {seed}: auto took {:.1?}",
                started.elapsed()
            );
            for planner in &planners[1..] {
                outcomes.push(planner.plan(&problem)?.1);
            }
            let bound = self.bound(&problem, &mut outcomes)?;
            let auto_cost = outcomes[0].cost();
            for (row, outcome) in rows.iter_mut().zip(outcomes) {
                let backlog: f64 = outcome.bills.iter().map(|it| it.backlog).sum();
                row.profit += share * outcome.profit();
                row.cost += share * outcome.cost();
                row.backlog += share * backlog;
                row.short_in_cost += share * 100.0 * (bound - outcome.profit()) / auto_cost;
                for (short, (alpha, beta)) in row.short_of_bound.iter_mut().zip(WEIGHTINGS) {
                    *short += share
                        * 100.0
                        * (1.0 - (alpha * outcome.profit() - beta * backlog) / (alpha * bound));
                }
            }
        }
        Ok(rows)
    }

    /// With HiGHS, its own plan joins the outcomes.
    fn bound(&self, problem: &Problem, outcomes: &mut Vec<Outcome>) -> anyhow::Result<f64> {
        let Some(limit) = self.highs else {
            return Ok(profit_bound(problem));
        };
        let solved = crate::engine::batch::solve_exactly(problem, limit.as_secs_f64())?;
        let outcome = solved
            .plan
            .map(|it| crate::engine::batch::check(problem, &it))
            .transpose()?;
        outcomes.push(outcome.unwrap_or_default());
        // Cut short, HiGHS may have proved little or nothing.
        Ok(solved.bound.min(profit_bound(problem)))
    }
}

fn describe(comparison: &Comparison) -> String {
    let rows = comparison.rows.iter().map(|row| {
        let mut cells = vec![
            format!("{} x {}", row.suppliers, row.workflows),
            row.demand.to_string(),
            row.solver.into(),
        ];
        cells.extend([row.profit, row.cost, row.backlog].map(|it| format!("{it:.0}")));
        cells.extend(
            row.short_of_bound
                .iter()
                .chain([&row.short_in_cost])
                .map(|it| format!("{it:.2}%")),
        );
        cells
    });
    let header = [
        "SIZE", "DEMAND", "SOLVER", "PROFIT", "COST", "BACKLOG", "100:1", "0.9:0.1", "0.8:0.2",
        "OF COST",
    ];
    format!(
        "{}\n\nPercentages are below {}, at the paper's weightings of profit to backlog,\n\
         which differ only with --backlog. The last is the lost profit as a share of auto's cost.\n\
         The paper's DQN is {:?}% short with 30 sites and {:?}% with 60, on instances that it does not publish.",
        table(&header, rows),
        comparison.bound,
        PAPER[0],
        PAPER[1]
    )
}
