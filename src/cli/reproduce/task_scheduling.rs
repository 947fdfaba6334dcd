//! The two papers that assign independent tasks to machines: IVPFS with Dyna-Q+, and PSO-GA.

use std::ops::Range;

use anyhow::Context;
use clap::Args;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64Mcg;
use serde::Serialize;

use crate::cli::output::{Output, table};
use crate::engine::batch::dispatch::{Dispatcher, Trial};
use crate::engine::batch::schedule::Shop;
use crate::engine::batch::{
    Graph, Objective, Planner, Problem, Solver, Supplier, Task, Workflow, check,
};
use crate::engine::model::Resources;
use crate::engine::search::Method;

/// Size classes in millions of instructions, with their shares. Only GoCJ's are not equal.
type Classes = &'static [(Range<f64>, f64)];
const RANDOM: Classes = &[
    (3e3..10e3, 1.0),
    (20e3..40e3, 1.0),
    (50e3..60e3, 1.0),
    (70e3..79e3, 1.0),
];
const GOCJ: Classes = &[
    (15e3..55e3, 20.0),
    (59e3..99e3, 40.0),
    (101e3..135e3, 30.0),
    (150e3..337e3, 4.0),
    (525e3..900e3, 6.0),
];
const SYNTHETIC: Classes = &[
    (1.0..250.0, 1.0),
    (800.0..1200.0, 1.0),
    (1800.0..2500.0, 1.0),
    (7e3..10e3, 1.0),
    (30e3..45e3, 1.0),
];
const UNIFORM: Classes = &[(1e3..20e3, 1.0)];
/// The first paper's machines. The second gives no speeds.
const MIPS: Range<f64> = 4500.0..100_000.0;
const SWARM_EFFORT: usize = 2_000_000;

/// The task sizes and the machines' speeds.
fn draw(
    classes: Classes,
    tasks: usize,
    machines: usize,
    rng: &mut Pcg64Mcg,
) -> anyhow::Result<(Vec<f64>, Vec<f64>)> {
    let size = |_| {
        let class = classes.choose_weighted(rng, |it| it.1)?.0.clone();
        Ok(rng.random_range(class))
    };
    let sizes = (0..tasks).map(size).collect::<anyhow::Result<_>>()?;
    Ok((
        sizes,
        (0..machines).map(|_| rng.random_range(MIPS)).collect(),
    ))
}

#[derive(Serialize)]
struct Makespans {
    set: &'static str,
    tasks: usize,
    machines: usize,
    lower_bound: f64,
    makespans: Vec<(String, f64)>,
}

/// With `swarms`, also the population searches, from random starts as in their paper.
fn makespans(
    set: &'static str,
    classes: Classes,
    (tasks, machines): (usize, usize),
    swarms: &[Method],
    seed: u64,
) -> anyhow::Result<Makespans> {
    let rng = &mut Pcg64Mcg::seed_from_u64(seed);
    let (sizes, speeds) = draw(classes, tasks, machines, rng)?;
    let graph = Graph::new(sizes.into_iter().map(|it| Task::new("task", it)).collect())?;
    let machine = |speed| Supplier {
        speed,
        ..Supplier::new("machine", Resources::new(1.0, f64::INFINITY))
    };
    let problem = Problem {
        suppliers: speeds.into_iter().map(machine).collect(),
        workflows: vec![Workflow {
            objective: Objective::Makespan,
            ..Workflow::new(set, graph)
        }],
    };
    let shop = Shop::new(&problem).context("there are no machines")?;
    let mut makespans = Vec::new();
    for (name, solver) in [
        ("auto", Solver::Auto),
        ("heft", Solver::Heft),
        ("min-min", Solver::MinMin),
        ("round-robin", Solver::RoundRobin),
    ] {
        makespans.push((
            name.into(),
            Planner::new(solver, seed)?.plan(&problem)?.1.makespan,
        ));
    }
    for &method in swarms {
        let plan = shop.plan(&shop.swarm(method, &[], SWARM_EFFORT, rng));
        makespans.push((method.name().into(), check(&problem, &plan)?.makespan));
    }
    Ok(Makespans {
        set,
        tasks,
        machines,
        lower_bound: shop.lower_bound(),
        makespans,
    })
}

/// The second paper's comparison of PSO-GA with its two parents.
fn swarms(seed: u64) -> anyhow::Result<Vec<Makespans>> {
    let compare = |size| {
        makespans(
            "uniform",
            UNIFORM,
            size,
            &[Method::PsoGa, Method::Pso, Method::Ga],
            seed,
        )
    };
    [(50, 10), (500, 10), (500, 50), (1500, 100)]
        .into_iter()
        .map(compare)
        .collect()
}

fn describe_makespans(rows: &[Makespans]) -> String {
    let names: Vec<_> = rows
        .iter()
        .take(1)
        .flat_map(|it| &it.makespans)
        .map(|it| it.0.to_uppercase())
        .collect();
    let header: Vec<_> = ["SET", "TASKS", "MACHINES", "LOWER BOUND"]
        .into_iter()
        .chain(names.iter().map(String::as_str))
        .collect();
    let cells = |row: &Makespans| {
        let start = [
            row.set.into(),
            row.tasks.to_string(),
            row.machines.to_string(),
            format!("{:.2}s", row.lower_bound),
        ];
        start
            .into_iter()
            .chain(
                row.makespans
                    .iter()
                    .map(|it| format!("{:.4}", it.1 / row.lower_bound)),
            )
            .collect()
    };
    format!(
        "Makespan, as a multiple of its lower bound\n{}",
        table(&header, rows.iter().map(cells))
    )
}

#[derive(Args)]
pub struct TaskScheduling {
    #[arg(long, value_name = "N", default_value_t = 1)]
    seed: u32,
    #[command(flatten)]
    output: Output,
}

#[derive(Serialize)]
struct Recovery {
    load: f64,
    slowdown: f64,
    mean_completion: Vec<(&'static str, f64)>,
}

#[derive(Serialize)]
struct Comparison {
    makespans: Vec<Makespans>,
    recoveries: Vec<Recovery>,
}

impl TaskScheduling {
    pub fn run_swarms(self) -> anyhow::Result<()> {
        self.output
            .print(&swarms(self.seed.into())?, |rows| describe_makespans(rows))
    }

    pub fn run_dyna_q(self) -> anyhow::Result<()> {
        let mut comparison = Comparison {
            makespans: Vec::new(),
            recoveries: Vec::new(),
        };
        for (set, classes) in [("random", RANDOM), ("gocj", GOCJ), ("synthetic", SYNTHETIC)] {
            for size in [(300, 10), (300, 100), (1000, 50), (1000, 100)] {
                comparison
                    .makespans
                    .push(makespans(set, classes, size, &[], self.seed.into())?);
            }
        }
        for (load, slowdown) in [
            (0.5, 0.5),
            (0.5, 0.2),
            (0.5, 0.1),
            (0.8, 0.5),
            (0.8, 0.2),
            (0.8, 0.1),
        ] {
            let mut mean_completion = Dispatcher::ALL.map(|it| (it.0, 0.0));
            for seed in (u64::from(self.seed)..).take(10) {
                let (lengths, speeds) = draw(GOCJ, 4000, 10, &mut Pcg64Mcg::seed_from_u64(seed))?;
                let trial = Trial {
                    speeds: &speeds,
                    lengths: &lengths,
                    load,
                    slowdown,
                };
                for (mean, (_, dispatcher)) in mean_completion.iter_mut().zip(Dispatcher::ALL) {
                    mean.1 += trial.mean_completion(dispatcher, seed) / 10.0;
                }
            }
            comparison.recoveries.push(Recovery {
                load,
                slowdown,
                mean_completion: mean_completion.into(),
            });
        }
        self.output.print(&comparison, describe)
    }
}

fn describe(comparison: &Comparison) -> String {
    let names = Dispatcher::ALL.map(|it| it.0.to_uppercase());
    let header: Vec<_> = ["LOAD", "SLOWED TO"]
        .into_iter()
        .chain(names.iter().map(String::as_str))
        .collect();
    let cells = |row: &Recovery| {
        let times = row.mean_completion.iter().map(|it| format!("{:.2}s", it.1));
        [row.load.to_string(), row.slowdown.to_string()]
            .into_iter()
            .chain(times)
            .collect()
    };
    format!(
        "{}\nThe paper claims 90% less than a baseline that it does not name, which must then be ten times the bound.\n\n\
         Mean completion time of 4,000 tasks on 10 machines, of which 3 slow down half way (10 runs)\n{}",
        describe_makespans(&comparison.makespans),
        table(&header, comparison.recoveries.iter().map(cells))
    )
}
