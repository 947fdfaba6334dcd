//! Simaiya et al., "A hybrid cloud load balancing and host utilization prediction method using
//! deep learning and optimization techniques", Scientific Reports 14:1337, 2024.

use std::path::PathBuf;

use clap::Args;
use serde::Serialize;

use crate::cli::forecast::{Trial, change};
use crate::cli::output::{Output, table};
use crate::engine::forecast::{Model, Score, Shape, Usage};
use crate::engine::model::Resource;
use crate::engine::search::Method;
use crate::sim::trace::usage;

#[derive(Args)]
pub struct DpsoGa {
    #[command(flatten)]
    trial: Trial,
    /// In place of a trace: the whole-cluster load of the Google 2019 trace (doi:10.5281/zenodo.14564847)
    #[arg(long, value_name = "FILE.csv", conflicts_with_all = ["trace", "sum"])]
    google_2019: Option<PathBuf>,
    #[command(flatten)]
    output: Output,
}

#[derive(Serialize)]
struct Report {
    cases: Vec<Case>,
}

#[derive(Serialize)]
struct Case {
    resource: &'static str,
    inputs: &'static str,
    /// The paper's mean absolute errors, untuned and tuned, on its own data and scale.
    paper: [f64; 2],
    last_value: Score,
    untuned: Tuned,
    random_search: Tuned,
    pso_ga: Tuned,
}

#[derive(Serialize)]
struct Tuned {
    #[serde(flatten)]
    score: Score,
    shape: Option<Shape>,
}

impl DpsoGa {
    pub fn run(self) -> anyhow::Result<()> {
        let all = match &self.google_2019 {
            Some(path) => usage::google_2019(path)?,
            None => self.trial.series()?,
        };
        let mut cases = Vec::new();
        for (resource, inputs, paper) in [
            (Resource::Cpu, "univariate", [0.25, 0.21]),
            (Resource::Cpu, "multivariate", [0.37, 0.29]),
            (Resource::Memory, "univariate", [0.029, 0.017]),
            (Resource::Memory, "multivariate", [0.036, 0.024]),
        ] {
            eprintln!("Training on {}, {inputs}", resource.name());
            let series = match inputs {
                "univariate" => all.iter().map(|it| alone(it, resource)).collect(),
                _ => all.clone(),
            };
            let run = |search| {
                let backtest = self.trial.run(&series, resource, search)?;
                let (score, shape) = (backtest.score(Model::CnnLstm), backtest.cnn_lstm);
                anyhow::Ok((Tuned { score, shape }, backtest.score(Model::LastValue)))
            };
            let (untuned, last_value) = run(None)?;
            cases.push(Case {
                resource: resource.name(),
                inputs,
                paper,
                last_value,
                untuned,
                random_search: run(Some(Method::Random))?.0,
                pso_ga: run(Some(Method::PsoGa))?.0,
            });
        }
        self.output.print(&Report { cases }, describe)
    }
}

fn alone(usage: &Usage, resource: Resource) -> Usage {
    let mut alone = Usage {
        start: usage.start,
        ..Usage::default()
    };
    alone.load[resource] = usage.load[resource].clone();
    alone
}

fn describe(report: &Report) -> String {
    let header = [
        "RESOURCE",
        "INPUTS",
        "LAST VALUE",
        "UNTUNED",
        "RANDOM SEARCH",
        "PSO-GA",
        "PSO-GA VS UNTUNED",
        "IN THE PAPER",
    ];
    let errors = |of: fn(&Score) -> f64| {
        let row = |case: &Case| {
            let scores = [
                &case.last_value,
                &case.untuned.score,
                &case.random_search.score,
                &case.pso_ga.score,
            ];
            let errors = scores.map(of);
            let changes = [
                change(errors[3], errors[1]),
                change(case.paper[1], case.paper[0]),
            ];
            let names = [case.resource, case.inputs].map(String::from);
            names
                .into_iter()
                .chain(errors.map(|it| format!("{it:.3e}")))
                .chain(changes)
                .collect()
        };
        table(&header, report.cases.iter().map(row))
    };
    format!(
        "Mean absolute error of the next step, on held-out time\n{}\n\nOf the next hour's peak\n{}\n\n\
         The paper gives no scale, split or untuned network, so only the changes can be compared.\n\
         Its task scheduling is in `reproduce dpso-ga-tasks`.",
        errors(|it| it.next_step_mae),
        errors(|it| it.hour_peak_mae),
    )
}
