//! `plimsoll forecast`

use std::fs::{self, File};
use std::num::NonZeroUsize;
use std::path::PathBuf;

use anyhow::{Context, ensure};
use clap::Args;
use clap::builder::{PossibleValuesParser, TypedValueParser};

use super::output::{Output, percent, table};
use crate::engine::forecast::{Backtest, Effort, Model, Rule, Score, Standing, Usage};
use crate::engine::model::{GIB, PerResource, Resource};
use crate::engine::search::Method;
use crate::sim::report::forecast::draw;
use crate::sim::trace::usage;

#[derive(Args)]
pub struct Forecast {
    #[command(flatten)]
    trial: Trial,
    /// What to forecast
    #[arg(long, default_value = "cpu", value_parser = named(Resource::ALL, Resource::name))]
    resource: Resource,
    /// How to search for the CNN-LSTM's sizes and learning rate
    #[arg(long, default_value = "pso-ga", value_parser = named(Method::ALL, Method::name))]
    search: Method,
    /// Plot the champion on the busiest series
    #[arg(long, value_name = "FILE.svg")]
    plot: Option<PathBuf>,
    #[command(flatten)]
    output: Output,
}

/// The arguments that `reproduce dpso-ga` shares.
#[derive(Args)]
pub struct Trial {
    /// A CSV trace, plain or gzipped, or a PlanetLab, Bitbrains or Google 2011 folder [default: a built-in trace]
    #[arg(long, value_name = "PATH")]
    trace: Option<PathBuf>,
    /// Forecast 40 sums of this many random workloads, as nodes would hold them [default: each workload]
    #[arg(long, value_name = "N")]
    sum: Option<NonZeroUsize>,
    /// The share of the time, at its end, to test on
    #[arg(long, value_name = "SHARE", default_value = "0.3", value_parser = held_out)]
    held_out: f64,
    /// How many CNN-LSTMs the search tries; 1 takes the untuned one
    #[arg(long, value_name = "N", default_value_t = Effort::default().evaluations as u16, value_parser = clap::value_parser!(u16).range(1..=1000))]
    evaluations: u16,
    /// Decides the sums, the first weights and the search
    #[arg(long, value_name = "N", default_value_t = Effort::default().seed)]
    seed: u64,
}

fn named<T: Copy + Send + Sync + 'static, const N: usize>(
    all: [T; N],
    name: fn(T) -> &'static str,
) -> impl TypedValueParser<Value = T> {
    let find = move |text: String| {
        all.into_iter()
            .find(|&it| name(it) == text)
            .ok_or("unknown name")
    };
    PossibleValuesParser::new(all.map(name)).try_map(find)
}

fn held_out(text: &str) -> anyhow::Result<f64> {
    let share = text.parse()?;
    ensure!((0.05..=0.9).contains(&share), "must be from 0.05 to 0.9");
    Ok(share)
}

impl Trial {
    pub fn series(&self) -> anyhow::Result<Vec<Usage>> {
        let (series, notes) = usage::read(self.trace.as_deref())?;
        notes.iter().for_each(|note| eprintln!("note: {note}"));
        match self.sum {
            Some(size) => usage::sums(&series, size.get(), self.seed),
            None => Ok(series),
        }
    }

    /// With no `search`, the CNN-LSTM is the untuned one.
    pub fn run(
        &self,
        series: &[Usage],
        resource: Resource,
        search: Option<Method>,
    ) -> anyhow::Result<Backtest> {
        let end = series.iter().map(Usage::end).max().unwrap_or(0);
        let effort = Effort {
            search: search.unwrap_or(Method::PsoGa),
            evaluations: search.map_or(1, |_| self.evaluations.into()),
            seed: self.seed,
            ..Effort::default()
        };
        let split = ((1.0 - self.held_out) * end as f64).round() as usize;
        Backtest::run(series, resource, split, effort, &mut || ())
    }
}

impl Forecast {
    pub fn run(self) -> anyhow::Result<()> {
        let series = self.trial.series()?;
        let cannot_write = |path: &PathBuf| format!("cannot write {}", path.display());
        // A bad path should fail before the training, and a failed run should leave an earlier plot.
        if let Some(path) = &self.plot {
            let opened = File::options().append(true).create(true).open(path);
            opened.with_context(|| cannot_write(path))?;
        }
        eprintln!("Training on {} series", series.len());
        let backtest = self.trial.run(&series, self.resource, Some(self.search))?;
        let (unit, size) = match self.resource {
            Resource::Cpu => ("cores", 1.0),
            Resource::Memory => ("GiB", GIB),
        };
        if let Some(path) = &self.plot {
            let svg = draw(&backtest.example, unit, size as f32);
            fs::write(path, svg).with_context(|| cannot_write(path))?;
        }
        self.output.print(&backtest, |it| describe(it, unit, size))
    }
}

fn describe(backtest: &Backtest, unit: &str, size: f64) -> String {
    let last = backtest.score(Model::LastValue);
    let row = |score: &Score| {
        vec![
            score.name.name().into(),
            format!("{:.4}", score.next_step_mae / size),
            change(score.next_step_mae, last.next_step_mae),
            format!("{:.4}", score.hour_peak_mae / size),
            change(score.hour_peak_mae, last.hour_peak_mae),
            percent(score.coverage_90),
        ]
    };
    let header = [
        "MODEL",
        "NEXT STEP",
        "VS LAST",
        "HOUR PEAK",
        "VS LAST",
        "UNDER 90% BOUND",
    ];
    let mut lines = vec![
        table(&header, backtest.models.iter().map(row)),
        format!(
            "\nMean absolute errors in {unit}, over {} forecasts on held-out time. The mean load is {:.4}.",
            backtest.forecasts,
            backtest.mean_load / size
        ),
    ];
    lines.extend(backtest.cnn_lstm.map(|shape| format!("CNN-LSTM: {shape}.")));
    if !backtest.rules.is_empty() {
        lines.push(format!("\n{}", rules(&backtest.rules)));
    }
    lines.join("\n")
}

pub fn change(error: f64, baseline: f64) -> String {
    match baseline > 0.0 {
        true => format!("{:+.1}%", 100.0 * (error / baseline - 1.0)),
        false => "-".into(),
    }
}

/// For `status`: how the models of a running `serve` are doing. `None` until they are scored.
pub fn standings(standings: &PerResource<Standing>) -> Option<String> {
    let mut lines = Vec::new();
    for resource in Resource::ALL {
        let Standing { in_use, models, .. } = &standings[resource];
        let (own, last) = (models.get(*in_use as usize)?, models.first()?);
        let dropped = models.iter().filter(|it| it.is_dropped);
        let dropped: String = dropped
            .map(|it| format!(" {} is dropped.", it.name.name()))
            .collect();
        lines.push(format!(
            "Forecast of {}: {} is off by {:.1}% of the hour's peak (last value: {:.1}%), and its 90% bound held {}.{dropped}",
            resource.name(),
            in_use.name(),
            100.0 * own.error?,
            100.0 * last.error?,
            percent(own.coverage_90?),
        ));
    }
    Some(lines.join("\n"))
}

fn rules(rules: &[Rule]) -> String {
    let row = |rule: &Rule| {
        let shares = [rule.generality, rule.support, rule.coverage].map(percent);
        [rule.words.clone()].into_iter().chain(shares).collect()
    };
    table(
        &["GRANULAR RULE", "APPLIES", "SUPPORT", "COVERAGE"],
        rules.iter().map(row),
    )
}
