//! All models of one resource: training, scoring and forecasting.

use std::ops::Range;

use anyhow::Result;
use rand::SeedableRng;
use rand_pcg::Pcg64Mcg;
use serde::{Deserialize, Serialize};

use super::cnn_lstm::{self, Shape, Tuning};
use super::granular::{self, Granular, Rule};
use super::inputs::Inputs;
use super::network::{Batch, Forward, Lesson, Pause, Weights, draw_moments};
use super::scoreboard::Scoreboard;
use super::{HOUR, Model, Prediction, Predictions, Usage};
use crate::engine::history::DAY;
use crate::engine::model::Resource;
use crate::engine::search::Method;

/// The most moments that a network learns from, so training costs the same in any cluster.
const MOMENTS: usize = 64_000;
/// The most series that are scored in a bucket.
pub const SCORED_SERIES: usize = 256;
/// Rows go through the networks in batches that stay in the cache, and on one thread.
pub const ROWS_A_BATCH: usize = 128;
/// Tuning trains each shape for one in this many steps, and judges it on one in this many buckets.
const TUNING_SHARE: usize = 5;

/// How much work goes into training.
#[derive(Clone, Copy, Debug)]
pub struct Effort {
    /// Steps of gradient descent for each network.
    pub steps: usize,
    pub search: Method,
    /// How many shapes of CNN-LSTM to try. The first is the untuned one.
    pub evaluations: usize,
    pub seed: u64,
}

impl Default for Effort {
    fn default() -> Self {
        Self {
            steps: 2000,
            search: Method::PsoGa,
            evaluations: 12,
            seed: 1,
        }
    }
}

/// Stored in the state folder. Changing this, or the networks' inputs, changes the format.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Forecaster {
    pub(super) granular: Option<Granular>,
    pub(super) cnn_lstm: Option<(Shape, Weights)>,
    pub scoreboard: Scoreboard,
}

/// What all models say of one series.
pub struct Forecasts {
    pub by_model: Predictions,
    /// The unit of the calibrations.
    pub spread: f32,
}

impl Forecaster {
    /// Learns from most of `time`, and keeps its end, up to a day, to score the models on.
    pub fn train(
        series: &[Usage],
        resource: Resource,
        time: Range<usize>,
        effort: Effort,
        pause: Pause,
    ) -> Result<Self> {
        let learned = time.start..time.end - (time.len() / 5).clamp(2 * HOUR, DAY).min(time.len());
        let rng = &mut Pcg64Mcg::seed_from_u64(effort.seed);
        let moments = draw_moments(series, &learned, MOMENTS, rng);
        // A network that saw each moment many more than 16 times would learn it by heart.
        let steps = effort.steps.min(moments.len() / 8 + 50);
        let lessons = Lesson::all(&moments, resource, pause)?;
        let shape = tune(
            series,
            resource,
            &learned,
            Effort { steps, ..effort },
            pause,
        )?;
        let mut forecaster = Self {
            granular: Some(Granular::fit(
                (&moments, &lessons),
                resource,
                steps,
                rng,
                pause,
            )?),
            cnn_lstm: Some((shape, shape.fit(&lessons, steps, effort.seed, pause)?)),
            scoreboard: Scoreboard::default(),
        };
        for now in learned.end + HOUR..=time.end {
            forecaster.score(series, resource, now);
            pause();
        }
        Ok(forecaster)
    }

    /// At the start of bucket `now`, holds the forecasts of an hour ago against what came.
    /// Call it once a bucket. Returns the forecasts and their outcomes.
    pub fn score(
        &mut self,
        series: &[Usage],
        resource: Resource,
        now: usize,
    ) -> Vec<(Forecasts, Prediction)> {
        let origin = now.saturating_sub(HOUR);
        let ripe = series
            .iter()
            .filter(|it| it.origins(&(0..now)).contains(&origin));
        let stride = ripe.clone().count().div_ceil(SCORED_SERIES).max(1);
        let ripe: Vec<_> = ripe.skip(now % stride).step_by(stride).collect();
        let outcomes = ripe.iter().map(|usage| usage.outcome(resource, origin));
        let scored: Vec<_> = self
            .forecast(&ripe, resource, origin)
            .into_iter()
            .zip(outcomes)
            .collect();
        self.scoreboard.add(&scored);
        scored
    }

    /// From the buckets before `origin`, of which each series must have one.
    pub fn forecast(&self, series: &[&Usage], resource: Resource, origin: usize) -> Vec<Forecasts> {
        let (blend, mut all) = (self.scoreboard.blend(), Vec::with_capacity(series.len()));
        for series in series.chunks(ROWS_A_BATCH) {
            let inputs = |usage: &&Usage| Inputs::new(usage, resource, origin);
            let rows: Vec<_> = series.iter().map(inputs).collect();
            let batch = Batch::new(&rows).ok();
            let run = |weights: Option<&Weights>, forward: Forward| {
                weights?.predict(forward, batch.as_ref()?, &rows).ok()
            };
            let networks = [
                run(
                    self.granular.as_ref().map(|it| &it.weights),
                    granular::forward,
                ),
                run(self.cnn_lstm.as_ref().map(|it| &it.1), cnn_lstm::forward),
            ];
            for (index, row) in rows.iter().enumerate() {
                let mut by_model = [Prediction::NONE; Model::ALL.len()];
                let learned = networks
                    .iter()
                    .map(|it| it.as_ref().map_or(Prediction::NONE, |it| it[index]));
                for (slot, prediction) in by_model
                    .iter_mut()
                    .zip(row.rules.into_iter().chain(learned))
                {
                    *slot = prediction;
                }
                by_model[Model::Champion as usize] = blend.of(&by_model);
                let spread = row.spread;
                all.push(Forecasts { by_model, spread });
            }
        }
        all
    }

    pub fn rules(&self) -> &[Rule] {
        self.granular.as_ref().map_or(&[], |it| &it.rules)
    }

    pub fn shape(&self) -> Option<Shape> {
        self.cnn_lstm.as_ref().map(|it| it.0)
    }
}

fn tune(
    series: &[Usage],
    resource: Resource,
    time: &Range<usize>,
    effort: Effort,
    pause: Pause,
) -> Result<Shape> {
    if effort.evaluations < 2 {
        return Ok(Shape::untuned());
    }
    let rng = &mut Pcg64Mcg::seed_from_u64(effort.seed);
    let split = time.end - time.len() / TUNING_SHARE;
    let earlier = draw_moments(series, &(time.start..split), MOMENTS / 2, rng);
    let later = draw_moments(series, &(split..time.end), MOMENTS / 8, rng);
    if earlier.len().min(later.len()) < HOUR {
        return Ok(Shape::untuned());
    }
    let tuning = Tuning {
        earlier: &Lesson::all(&earlier, resource, pause)?,
        later: &Lesson::all(&later, resource, pause)?,
        steps: effort.steps / TUNING_SHARE,
        seed: effort.seed,
        pause,
    };
    Ok(tuning.search(effort.search, effort.evaluations, rng))
}
