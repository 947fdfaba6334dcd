//! The failure migration paper: its classifiers, and its planners of evacuation.

use std::path::PathBuf;
use std::time::Instant;

use clap::Args;
use rand::SeedableRng;
use rand_pcg::Pcg64Mcg;
use rayon::prelude::*;
use serde::Serialize;

use crate::cli::failures;
use crate::cli::output::{Output, table};
use crate::engine::failure::{self, Evaluation, Settings};
use crate::engine::rehouse::{Planner, Rehousing};
use crate::engine::search::Method;
use crate::sim::incidents::{self, Outages, Warnings};
use crate::sim::trace::{DAY, telemetry};

/// Displaced pods and hosts.
const SIZES: [(usize, usize); 7] = [
    (5, 6),
    (10, 6),
    (15, 10),
    (30, 20),
    (40, 25),
    (50, 30),
    (1000, 500),
];
const SOLVED_UP_TO: usize = 10;
const PLANNERS: [(Planner, &str); 3] = [
    (Planner::Auto, "auto"),
    (Planner::BestFit, "best-fit"),
    (Planner::QoAfsa, "qo-afsa from best fit"),
];
const METHODS: [Method; 6] = [
    Method::QoAfsa,
    Method::Afsa,
    Method::Pso,
    Method::BeeColony,
    Method::Bat,
    Method::BeeBat,
];
const GENERATED_NODES: usize = 1000;
const GENERATED_DAYS: usize = 150;

#[derive(Args)]
pub struct FailureMigration {
    /// A Backblaze folder or a labelled CSV, for the classifiers [default: generated failures]
    #[arg(long, value_name = "PATH")]
    data: Option<PathBuf>,
    /// Instances of each size, for the planners
    #[arg(long, value_name = "N", default_value_t = 10, value_parser = clap::value_parser!(u64).range(1..=1000))]
    instances: u64,
    #[arg(long, value_name = "N", default_value_t = 1)]
    seed: u32,
    #[command(flatten)]
    output: Output,
}

#[derive(Serialize)]
struct Comparison {
    is_generated: bool,
    classifiers: Evaluation,
    planners: Vec<Size>,
}

#[derive(Serialize)]
struct Size {
    pods: usize,
    hosts: usize,
    evaluations: usize,
    /// Whether costs are set against the optimum, or else the best plan that any planner found.
    is_solved: bool,
    results: Vec<Mean>,
}

/// Over the instances.
#[derive(Serialize)]
struct Mean {
    name: &'static str,
    percent_over: f64,
    worst_percent_over: f64,
    added_watts: f64,
    pods_left: usize,
    #[serde(skip)]
    slowest_seconds: f64,
}

struct Run {
    cost: f64,
    watts: f64,
    left: usize,
    seconds: f64,
}

impl FailureMigration {
    pub fn run(self) -> anyhow::Result<()> {
        let seed = self.seed.into();
        let log = match &self.data {
            Some(path) => telemetry::read(path)?,
            None => {
                let span = GENERATED_DAYS as f64 * DAY;
                let outages = Outages::random(GENERATED_NODES, span, 240.0 * DAY, seed)?;
                let incidents = outages.with(Warnings::LIKE_DISKS);
                incidents::daily_log(&incidents, GENERATED_NODES, GENERATED_DAYS, seed)
            }
        };
        let comparison = Comparison {
            is_generated: self.data.is_none(),
            classifiers: failure::evaluate(&log, None, Settings::default().horizon, false, seed)?,
            planners: SIZES.map(|(pods, hosts)| self.size(pods, hosts)).into(),
        };
        self.output.print(&comparison, describe)
    }

    fn size(&self, pods: usize, hosts: usize) -> Size {
        let is_solved = pods <= SOLVED_UP_TO;
        let instance = |number: u64| {
            let mut rng = Pcg64Mcg::seed_from_u64(u64::from(self.seed) << 32 | number);
            let problem = Rehousing::random(pods, hosts, &mut rng);
            let runs = runs(&problem, &mut rng);
            let least = match is_solved {
                true => problem.optimum(),
                false => runs.iter().map(|it| it.cost).fold(f64::MAX, f64::min),
            };
            (runs, least, problem.evaluations())
        };
        let instances: Vec<_> = (0..self.instances).into_par_iter().map(instance).collect();
        let names = PLANNERS
            .map(|it| it.1)
            .into_iter()
            .chain(METHODS.map(Method::name));
        let mean = |(at, name)| {
            let runs = || instances.iter().map(|(runs, ..)| -> &Run { &runs[at] });
            let overs = (runs().zip(&instances))
                .map(|(run, it)| (100.0 * (run.cost / it.1 - 1.0)).max(0.0));
            Mean {
                name,
                percent_over: overs.clone().sum::<f64>() / self.instances as f64,
                worst_percent_over: overs.fold(0.0, f64::max),
                added_watts: runs().map(|it| it.watts).sum::<f64>() / self.instances as f64,
                pods_left: runs().map(|it| it.left).sum(),
                slowest_seconds: runs().map(|it| it.seconds).fold(0.0, f64::max),
            }
        };
        Size {
            pods,
            hosts,
            evaluations: instances[0].2,
            is_solved,
            results: names.enumerate().map(mean).collect(),
        }
    }
}

/// Of the planners, and then of the methods from random starts.
fn runs(problem: &Rehousing, rng: &mut Pcg64Mcg) -> Vec<Run> {
    let run = |at: usize| {
        let start = Instant::now();
        let plan = match PLANNERS.get(at) {
            Some(&(planner, _)) => problem.plan(planner, rng),
            None => problem.search(METHODS[at - PLANNERS.len()], None, rng),
        };
        Run {
            seconds: start.elapsed().as_secs_f64(),
            cost: plan.cost,
            watts: problem.watts(&plan),
            left: plan.hosts.iter().filter(|it| it.is_none()).count(),
        }
    };
    (0..PLANNERS.len() + METHODS.len()).map(run).collect()
}

fn describe(comparison: &Comparison) -> String {
    let data = match comparison.is_generated {
        true => "These failures are generated; give --data for real ones.\n",
        false => "",
    };
    let mut parts = vec![
        format!("{data}{}", failures::describe(&comparison.classifiers)),
        "The paper claims 98.78% accuracy for its trees, 97.41% for naive Bayes and 90.47% for KNN, on data that it\n\
         does not name. With failures this rare, never raising an alarm scores about as well."
            .into(),
    ];
    for size in &comparison.planners {
        let header = [
            "PLANNER",
            "MEAN OVER",
            "WORST OVER",
            "ADDED WATTS",
            "PODS LEFT",
            "SLOWEST",
        ];
        let row = |it: &Mean| {
            vec![
                it.name.into(),
                format!("{:.2}%", it.percent_over),
                format!("{:.2}%", it.worst_percent_over),
                format!("{:.0}", it.added_watts),
                it.pods_left.to_string(),
                format!("{:.3} s", it.slowest_seconds),
            ]
        };
        parts.push(format!(
            "{} pods on {} hosts, {} evaluations for each swarm. The cost in energy and risk, over {}:\n\n{}",
            size.pods,
            size.hosts,
            size.evaluations,
            if size.is_solved { "the optimum" } else { "the best plan found" },
            table(&header, size.results.iter().map(row))
        ));
    }
    parts.push("The paper claims 12 to 21% less energy for QO-AFSA than for the bee and bat hybrid, and 37 to 66% less than for PSO.".into());
    parts.join("\n\n")
}
