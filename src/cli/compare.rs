//! `plimsoll compare`

use anyhow::ensure;
use clap::{Args, value_parser};

use super::output::{Output, table};
use super::replay::Replay;
use super::report::{ReportFiles, progress};
use crate::engine::duration;
use crate::engine::model::Seconds;
use crate::sim::compare::{Comparison, Contest, Entry};
use crate::sim::trace::DAY;

#[derive(Args)]
pub struct Compare {
    /// Run everything with this many seeds, from --seed on, and report means
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = value_parser!(u64).range(1..=100))]
    seeds: u64,

    /// How many settings to try for each peer; 1 runs them as shipped
    #[arg(long, value_name = "N", default_value_t = 150, value_parser = value_parser!(u16).range(1..=5000))]
    budget: u16,

    /// Replay this much before judging settings [default: 1d, or a sixth of a shorter trace]
    #[arg(long, value_name = "DURATION", value_parser = duration::seconds)]
    warm_up: Option<Seconds>,

    /// Count everything after the warm-up, and let the peers tune on that same period
    #[arg(long)]
    hindsight: bool,

    #[command(flatten)]
    files: ReportFiles,

    #[command(flatten)]
    output: Output,

    #[command(flatten)]
    replay: Replay,
}

impl Compare {
    pub fn run(self) -> anyhow::Result<()> {
        let inputs = self.replay.load(self.seeds)?;
        let steps = inputs.steps;
        let warm = match self.warm_up {
            Some(warm_up) => inputs.steps_in(warm_up),
            None => inputs.steps_in(DAY).min(steps / 6),
        };
        let (tuned, counted) = match self.hindsight {
            true => (warm..steps, warm..steps),
            false => (warm..steps / 2, steps / 2..steps),
        };
        ensure!(
            !tuned.is_empty(),
            "of the trace's {steps} steps, none is left to tune on after {warm} of warm-up"
        );
        let contest = Contest {
            tuned,
            budget: self.budget.into(),
            ..inputs.contest(counted)
        };
        if let Some(report) = self.files.write(&contest, &inputs.policy)? {
            return self.output.print(report.comparison(), describe);
        }
        let comparison = contest.run(&inputs.policy, &progress(&contest));
        self.output.print(&comparison, describe)
    }
}

fn describe(comparison: &Comparison) -> String {
    let header = Entry::COLUMNS.map(str::to_uppercase);
    let header: Vec<&str> = header
        .iter()
        .map(String::as_str)
        .chain(["SETTINGS"])
        .collect();
    let row = |entry: &Entry| [entry.cells(), vec![entry.settings.to_string()]].concat();
    let mut tables = table(&header, comparison.entries().map(row));
    if let Some(curves) = &comparison.curves {
        tables += "\n\nOverload against node-hours:\n\n";
        tables += &table(&header, curves.points().map(row));
    }
    format!(
        "{}\n\n{tables}\n\n{}",
        comparison.method(),
        comparison.verdict()
    )
}
