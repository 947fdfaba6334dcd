//! What both networks share: examples as tensors, weights as plain data, and gradient descent.

use std::ops::Range;

use anyhow::{Result, ensure};
use candle_core::{Device, Tensor, Var};
use candle_nn::{AdamW, Optimizer, ParamsAdamW};
use rand::{Rng, RngExt};
use serde::{Deserialize, Serialize};

use super::inputs::{CHANNELS, CONTEXT, Inputs, LAGS, LEVELS};
use super::usage::{Usage, highest, mean};
use super::{HOUR, Prediction};
use crate::engine::model::Resource;

/// A network answers with the hour's peak, then with as many of its buckets as it likes.
pub const OUTPUTS: usize = 1 + HOUR;
/// Later buckets only help the network to learn the shape of the hour.
const LATER_WEIGHT: f32 = 0.05;
const BATCH: usize = 128;
/// Strong, because nodes share workloads, so many moments say the same.
const WEIGHT_DECAY: f64 = 1.5;

/// Called between steps of training, so that the caller can keep it within a budget.
pub type Pause<'a> = &'a mut dyn FnMut();

/// From weights and a batch to one row of outputs for each of its rows.
pub type Forward = fn(&[Tensor], &Batch) -> Result<Tensor>;

pub struct Batch {
    pub lags: Tensor,
    pub context: Tensor,
    pub levels: Tensor,
}

impl Batch {
    pub fn new(rows: &[Inputs]) -> Result<Self> {
        let stack = |width, of: fn(&Inputs) -> &[f32]| {
            let values = rows.iter().map(of).collect::<Vec<_>>().concat();
            Tensor::from_vec(values, (rows.len(), width), &Device::Cpu)
        };
        Ok(Self {
            lags: stack(LAGS * CHANNELS, |row| row.lags.as_flattened())?,
            context: stack(CONTEXT, |row| &row.context)?,
            levels: stack(LEVELS.len(), |row| &row.levels)?,
        })
    }
}

/// A batch, with what followed each row.
pub struct Lesson {
    pub batch: Batch,
    targets: Tensor,
    /// What an error in each output counts for.
    importance: Tensor,
}

/// A series, and the bucket at whose start it is forecast.
pub type Moment<'a> = (&'a Usage, usize);

/// Up to `count` moments whose next hour lies within `time`, drawn at random.
pub fn draw_moments<'a>(
    series: &'a [Usage],
    time: &Range<usize>,
    count: usize,
    rng: &mut impl Rng,
) -> Vec<Moment<'a>> {
    let mut ends = Vec::with_capacity(series.len());
    let total = series.iter().fold(0, |before, usage| {
        ends.push(before + usage.origins(time).len());
        ends[ends.len() - 1]
    });
    let moment = |index: usize| {
        let which = ends.partition_point(|&end| end <= index);
        let usage = &series[which];
        (usage, usage.origins(time).end - (ends[which] - index))
    };
    let drawn = rand::seq::index::sample(rng, total, count.min(total));
    drawn.into_iter().map(moment).collect()
}

impl Lesson {
    pub fn all(moments: &[Moment], resource: Resource, pause: Pause) -> Result<Vec<Self>> {
        ensure!(
            moments.len() >= HOUR,
            "there is too little history to learn from"
        );
        let lesson = |moments| {
            pause();
            Self::new(moments, resource)
        };
        moments.chunks(BATCH).map(lesson).collect()
    }

    fn new(moments: &[Moment], resource: Resource) -> Result<Self> {
        let inputs = |&(usage, origin): &Moment| Inputs::new(usage, resource, origin);
        let rows: Vec<_> = moments.iter().map(inputs).collect();
        // Weighing by the spread itself would give errors in cores, but let a few rows drown the rest.
        let sizes: Vec<_> = rows.iter().map(|row| row.spread.sqrt()).collect();
        let (mut targets, mut importance, usual) = (Vec::new(), Vec::new(), mean(&sizes));
        for ((&(usage, origin), row), size) in moments.iter().zip(&rows).zip(sizes) {
            let hour = usage.hour_from(resource, origin);
            for (output, value) in [highest(hour)].iter().chain(hour).enumerate() {
                targets.push((value - row.last) / row.spread);
                importance.push(size / usual * if output < 2 { 1.0 } else { LATER_WEIGHT });
            }
        }
        let matrix = |values| Tensor::from_vec(values, (rows.len(), OUTPUTS), &Device::Cpu);
        Ok(Self {
            batch: Batch::new(&rows)?,
            targets: matrix(targets)?,
            importance: matrix(importance)?,
        })
    }

    /// The absolute error: on bursty load, the squared error would chase the bursts.
    pub fn loss(&self, outputs: &Tensor) -> Result<Tensor> {
        let fit = |it: &Tensor| it.narrow(1, 0, outputs.dim(1)?)?.to_dtype(outputs.dtype());
        let errors = (outputs - fit(&self.targets)?)?.abs()?;
        Ok((errors * fit(&self.importance)?)?.mean_all()?)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Matrix {
    pub rows: usize,
    pub values: Vec<f32>,
}

impl Matrix {
    pub fn zeros(rows: usize, columns: usize) -> Self {
        let values = vec![0.0; rows * columns];
        Self { rows, values }
    }

    /// Glorot's uniform start. candle's own generator cannot be seeded.
    pub fn random(rows: usize, columns: usize, rng: &mut impl Rng) -> Self {
        let limit = (6.0 / (rows + columns) as f32).sqrt();
        let values = (0..rows * columns).map(|_| rng.random_range(-limit..limit));
        let values = values.collect();
        Self { rows, values }
    }

    pub fn tensor(&self) -> Result<Tensor> {
        let flat = Tensor::new(&*self.values, &Device::Cpu)?;
        Ok(flat.reshape((self.rows, ()))?)
    }
}

pub struct Descent {
    pub steps: usize,
    pub rate: f64,
    /// So many of the first matrices hold positions, not factors: they move slowly and do not decay.
    pub positions: usize,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Weights(pub Vec<Matrix>);

impl Weights {
    pub fn tensors(&self) -> Result<Vec<Tensor>> {
        self.0.iter().map(Matrix::tensor).collect()
    }

    /// AdamW, with a rate that falls to zero.
    pub fn fit(
        mut self,
        forward: Forward,
        lessons: &[Lesson],
        descent: Descent,
        rng: &mut impl Rng,
        pause: Pause,
    ) -> Result<Self> {
        let variables = self.tensors()?;
        let variables: Vec<_> =
            (variables.iter().map(Var::from_tensor)).collect::<Result<_, _>>()?;
        let tensors: Vec<_> = variables.iter().map(|it| it.as_tensor().clone()).collect();
        let optimiser = |variables: &[Var], weight_decay| {
            let defaults = ParamsAdamW::default();
            AdamW::new(
                variables.to_vec(),
                ParamsAdamW {
                    weight_decay,
                    ..defaults
                },
            )
        };
        let (positions, factors) = variables.split_at(descent.positions);
        let mut optimisers = [
            (optimiser(positions, 0.0)?, 0.1 * descent.rate),
            (optimiser(factors, WEIGHT_DECAY)?, descent.rate),
        ];
        for step in 0..descent.steps {
            let lesson = &lessons[rng.random_range(0..lessons.len())];
            let gradients = lesson
                .loss(&forward(&tensors, &lesson.batch)?)?
                .backward()?;
            for (optimiser, rate) in &mut optimisers {
                optimiser.set_learning_rate(*rate * (1.0 - step as f64 / descent.steps as f64));
                optimiser.step(&gradients)?;
            }
            pause();
        }
        for (matrix, tensor) in self.0.iter_mut().zip(tensors) {
            matrix.values = tensor.flatten_all()?.to_vec1()?;
        }
        Ok(self)
    }

    pub fn mean_loss(&self, forward: Forward, lessons: &[Lesson]) -> Result<f64> {
        let (tensors, mut sum) = (self.tensors()?, 0.0);
        for lesson in lessons {
            let loss = lesson.loss(&forward(&tensors, &lesson.batch)?)?;
            sum += f64::from(loss.to_scalar::<f32>()?);
        }
        Ok(sum / lessons.len() as f64)
    }

    /// `batch` holds `rows`.
    pub fn predict(
        &self,
        forward: Forward,
        batch: &Batch,
        rows: &[Inputs],
    ) -> Result<Vec<Prediction>> {
        let outputs = forward(&self.tensors()?, batch)?.narrow(1, 0, 2)?;
        let prediction = |(row, outputs): (&Inputs, Vec<f32>)| {
            // Unlike `max`, `clamp` keeps a NaN, by which a diverged network is found out.
            let amount = |output: f32| (row.last + output * row.spread).clamp(0.0, f32::INFINITY);
            Prediction {
                next: amount(outputs[1]),
                peak: amount(outputs[0]),
            }
        };
        Ok(rows
            .iter()
            .zip(outputs.to_vec2()?)
            .map(prediction)
            .collect())
    }
}
