//! `plimsoll failures`, and how other commands word the risk of failure.

use std::path::PathBuf;

use anyhow::{Context, ensure};
use clap::{Args, Subcommand};

use super::output::{Output, percent, table};
use crate::api::failure_model;
use crate::api::reports::Status;
use crate::engine::duration;
use crate::engine::failure::{self, Evaluation, Risk, Settings};
use crate::engine::model::Seconds;
use crate::sim::trace::telemetry;

#[derive(Subcommand)]
pub enum Failures {
    /// Train boosted trees, and write them if they beat the plain rule on the last part of the data
    Train {
        #[command(flatten)]
        data: Data,
        /// Where to write the model, for failures.model in the configuration
        #[arg(long, value_name = "FILE", default_value = "failure-model.json")]
        out: PathBuf,
    },
    /// Train on the earlier part of the data and test on the rest, beside plainer methods
    Evaluate {
        #[command(flatten)]
        data: Data,
        /// Test this model, on the time that it was not trained on
        #[arg(long, value_name = "FILE", conflicts_with = "horizon")]
        model: Option<PathBuf>,
        /// Deal the labels out at random: every method must then fall to the base rate
        #[arg(long)]
        shuffle_labels: bool,
    },
}

#[derive(Args)]
pub struct Data {
    /// A Backblaze folder, or a CSV with the columns time, node and failure, and one for each signal
    #[arg(long, value_name = "PATH")]
    data: PathBuf,
    /// How far ahead a failure is predicted
    #[arg(long, value_name = "DURATION", default_value = "7d", value_parser = horizon)]
    horizon: Seconds,
    #[arg(long, value_name = "N", default_value_t = 1)]
    seed: u64,
    #[command(flatten)]
    output: Output,
}

fn horizon(text: &str) -> anyhow::Result<Seconds> {
    Settings::check_horizon(duration::parse(text)?).map_err(anyhow::Error::msg)
}

impl Failures {
    pub fn run(self) -> anyhow::Result<()> {
        match self {
            Self::Train { data, out } => {
                let log = telemetry::read(&data.data)?;
                let trained = failure::train(&log, data.horizon, data.seed);
                let (model, trial) = trained.with_context(|| data.data.display().to_string())?;
                ensure!(
                    trial.is_won(),
                    "no model is written, as it is no clear gain: {trial}"
                );
                failure_model::write(&out, &model)?;
                data.output.print(&trial, |trial| {
                    let signals = model.signals.join(", ");
                    format!(
                        "{trial}.\nWrote {}. It needs the signals {signals}.",
                        out.display()
                    )
                })
            }
            Self::Evaluate {
                data,
                model,
                shuffle_labels,
            } => {
                let model = model.as_deref().map(failure_model::read).transpose()?;
                let log = telemetry::read(&data.data)?;
                let result =
                    failure::evaluate(&log, model, data.horizon, shuffle_labels, data.seed);
                let evaluation = result.with_context(|| data.data.display().to_string())?;
                data.output.print(&evaluation, describe)
            }
        }
    }
}

fn fine_percent(share: f64) -> String {
    format!("{:.2}%", 100.0 * share)
}

pub fn describe(evaluation: &Evaluation) -> String {
    let header = [
        "MODEL",
        "PR-AUC",
        "ALARMS",
        "PRECISION",
        "RECALL",
        "SPECIFICITY",
        "ACCURACY",
    ];
    let rows = evaluation.models.iter().flat_map(|model| {
        let mut lead = [model.name.to_owned(), format!("{:.3}", model.pr_auc)];
        let distinct = model.alarms.chunk_by(|a, b| a.share == b.share);
        distinct.map(|it| it[0]).map(move |it| {
            let shares = [
                it.share,
                it.precision,
                it.recall,
                it.specificity,
                it.accuracy,
            ];
            [&std::mem::take(&mut lead)[..], &shares.map(fine_percent)].concat()
        })
    });
    let bands = evaluation.calibration.iter().map(|band| {
        let [from, predicted, observed] =
            [band.from, band.predicted, band.observed].map(fine_percent);
        vec![from, band.rows.to_string(), predicted, observed]
    });
    let days = |[first, last]: [Seconds; 2]| (last - first) / 86_400.0;
    format!(
        "Trained on {:.0} days and tested on {:.0}: {} rows, of which {:.3}% come before one of {} failures.\n\n{}\n\n\
         ALARMS is the share of rows with the highest scores. The trees' probabilities, against what came:\n\n{}",
        days(evaluation.trained_on),
        days(evaluation.tested_on),
        evaluation.rows,
        100.0 * evaluation.base_rate,
        evaluation.failures,
        table(&header, rows),
        table(&["FROM", "ROWS", "PREDICTED", "OBSERVED"], bands),
    )
}

/// For a node's row, if there is anything to say.
pub fn note(risk: &Risk) -> Option<String> {
    let chance = risk.probability.filter(|&it| it >= 0.01);
    let chance = chance.map(|it| format!("{} chance of failure", percent(it)));
    let verdict = match (risk.is_failing, chance) {
        (true, Some(chance)) => format!("failing, {chance}"),
        (true, None) if risk.signals.is_empty() => "was failing of late".into(),
        (true, None) => "failing".into(),
        (false, chance) => chance?,
    };
    Some(match risk.signals.is_empty() {
        true => verdict,
        false => format!("{verdict} ({})", risk.signals.join(", ")),
    })
}

/// The lines of `status`.
pub fn standing(status: &Status) -> Vec<String> {
    let failing = status
        .nodes
        .iter()
        .filter(|it| it.failure.is_failing)
        .count();
    let summary = &status.failures;
    let judge = if summary.has_model {
        "a trained model"
    } else {
        "warning signs"
    };
    let lines = [
        (failing + summary.failures > 0 || summary.has_model).then(|| {
            format!("Failing nodes, by {judge}: {failing}. Failures on record: {}.", summary.failures)
        }),
        (summary.trial).map(|trial| format!("The last model trained here had {trial}.")),
        (status.is_evacuation_halted).then(|| {
            "Evacuation is halted: more nodes than failures.maxNodes are failing, or were within a cool-down.".into()
        }),
    ];
    lines.into_iter().flatten().collect()
}
