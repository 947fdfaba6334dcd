//! Trains on earlier time, then walks through later time as `serve` would.

use anyhow::{Result, ensure};
use serde::Serialize;

use super::cnn_lstm::Shape;
use super::granular::Rule;
use super::network::Pause;
use super::{Effort, Forecaster, HOUR, LEAST_HISTORY, Model, Usage};
use crate::engine::model::Resource;

#[derive(Debug, Serialize)]
pub struct Backtest {
    pub models: Vec<Score>,
    /// How many forecasts each model made.
    pub forecasts: usize,
    pub mean_load: f64,
    pub cnn_lstm: Option<Shape>,
    pub rules: Vec<Rule>,
    /// The champion on the busiest series.
    #[serde(skip)]
    pub example: Vec<Point>,
}

#[derive(Clone, Copy, Debug, Serialize)]
pub struct Score {
    pub name: Model,
    pub next_step_mae: f64,
    pub hour_peak_mae: f64,
    /// The share of the hours' peaks that stayed under the 90% bound.
    pub coverage_90: f64,
}

#[derive(Clone, Copy, Debug)]
pub struct Point {
    pub bucket: usize,
    pub load: f32,
    pub peak: f32,
    pub bound: f32,
}

impl Backtest {
    /// Holds out the buckets from `split` on.
    pub fn run(
        series: &[Usage],
        resource: Resource,
        split: usize,
        effort: Effort,
        pause: Pause,
    ) -> Result<Self> {
        let held_out = split..series.iter().map(Usage::end).max().unwrap_or(0);
        let tested = || series.iter().filter(|it| !it.origins(&held_out).is_empty());
        ensure!(
            split >= LEAST_HISTORY && tested().next().is_some(),
            "a backtest needs {} hours to learn from, and then a workload that runs for an hour",
            LEAST_HISTORY / HOUR
        );
        let total = |usage: &Usage| usage.load[resource].iter().sum::<f32>();
        let busiest = tested().max_by(|a, b| total(a).total_cmp(&total(b)));

        let mut forecaster = Forecaster::train(series, resource, 0..split, effort, pause)?;
        let mut sums = [[0.0; 3]; Model::ALL.len()];
        let (mut forecasts, mut load, mut example) = (0, 0.0, Vec::new());
        for now in held_out.clone() {
            let live: Vec<_> = tested()
                .filter(|it| it.origins(&held_out).contains(&now))
                .collect();
            let margins = Model::ALL.map(|it| forecaster.scoreboard.margin(it));
            for (&usage, made) in live.iter().zip(forecaster.forecast(&live, resource, now)) {
                let outcome = usage.outcome(resource, now);
                let bound = |model: usize| made.by_model[model].peak + margins[model] * made.spread;
                for (model, [next, peak, covered]) in sums.iter_mut().enumerate() {
                    *next += f64::from((outcome.next - made.by_model[model].next).abs());
                    *peak += f64::from((outcome.peak - made.by_model[model].peak).abs());
                    *covered += f64::from(outcome.peak <= bound(model));
                }
                if busiest.is_some_and(|it| std::ptr::eq(it, usage)) {
                    example.push(Point {
                        bucket: now,
                        load: outcome.next,
                        peak: made.by_model[Model::Champion as usize].peak,
                        bound: bound(Model::Champion as usize),
                    });
                }
                forecasts += 1;
                load += f64::from(outcome.next);
            }
            forecaster.score(series, resource, now + 1);
        }
        let score = |name: Model| {
            let [next_step_mae, hour_peak_mae, coverage_90] =
                sums[name as usize].map(|sum| sum / forecasts as f64);
            Score {
                name,
                next_step_mae,
                hour_peak_mae,
                coverage_90,
            }
        };
        Ok(Self {
            models: Model::ALL.map(score).to_vec(),
            forecasts,
            mean_load: load / forecasts as f64,
            cnn_lstm: forecaster.shape(),
            rules: forecaster.rules().to_vec(),
            example,
        })
    }

    pub fn score(&self, model: Model) -> Score {
        self.models[model as usize]
    }
}
