//! The forecaster of Simaiya et al. (Scientific Reports 14:1337, 2024): a convolution over
//! all channels feeds an LSTM, and PSO-GA picks their sizes and the learning rate.
//!
//! Unlike the paper's, its last layers also see summaries of the same time on earlier days,
//! which two hours of lags cannot show.

use anyhow::{Result, bail};
use candle_core::Tensor;
use candle_nn::ops::sigmoid;
use rand::{Rng, SeedableRng};
use rand_pcg::Pcg64Mcg;
use serde::{Deserialize, Serialize};

use super::inputs::{CHANNELS, CONTEXT};
use super::network::{Batch, Descent, Lesson, Matrix, OUTPUTS, Pause, Weights};
use crate::engine::search::{self, Budget, Method, Point, Problem};

const FILTERS: [usize; 4] = [4, 8, 16, 24];
/// Each divides the lags. Shorter ones would make the LSTM too slow for 5,000 nodes.
const KERNELS: [usize; 4] = [4, 6, 8, 12];
const HIDDEN: [usize; 4] = [4, 8, 16, 24];
const RATES: [f64; 6] = [0.0003, 0.001, 0.002, 0.005, 0.01, 0.02];
const DENSE: usize = 48;
const POPULATION: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Shape {
    pub filters: usize,
    pub kernel: usize,
    pub hidden: usize,
    pub learning_rate: f64,
}

/// The middle of each range.
const UNTUNED: [f64; 4] = [0.5; 4];

impl Shape {
    pub fn untuned() -> Self {
        Self::at(&UNTUNED)
    }

    fn at(point: &[f64]) -> Self {
        fn pick<T: Copy>(options: &[T], coordinate: f64) -> T {
            options[search::choice(coordinate, options.len())]
        }
        Self {
            filters: pick(&FILTERS, point[0]),
            kernel: pick(&KERNELS, point[1]),
            hidden: pick(&HIDDEN, point[2]),
            learning_rate: pick(&RATES, point[3]),
        }
    }

    /// The output layers start at zero, so an untrained network repeats the last value.
    pub fn start(self, rng: &mut impl Rng) -> Weights {
        let (filters, hidden) = (self.filters, self.hidden);
        Weights(vec![
            Matrix::random(self.kernel * CHANNELS, filters, rng),
            Matrix::zeros(1, filters),
            Matrix::random(filters + hidden, 4 * hidden, rng),
            Matrix::zeros(1, 4 * hidden),
            Matrix::random(hidden, DENSE, rng),
            Matrix::random(CONTEXT, DENSE, rng),
            Matrix::zeros(DENSE, OUTPUTS),
            Matrix::zeros(CONTEXT, OUTPUTS),
        ])
    }

    pub fn fit(self, lessons: &[Lesson], steps: usize, seed: u64, pause: Pause) -> Result<Weights> {
        let rng = &mut Pcg64Mcg::seed_from_u64(seed);
        let descent = Descent {
            steps,
            rate: self.learning_rate,
            positions: 0,
        };
        self.start(rng).fit(forward, lessons, descent, rng, pause)
    }
}

impl std::fmt::Display for Shape {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        let Self {
            filters,
            kernel,
            hidden,
            learning_rate,
        } = self;
        write!(
            out,
            "{filters} filters of {kernel} buckets, {hidden} LSTM units, learning rate {learning_rate}"
        )
    }
}

pub fn forward(weights: &[Tensor], batch: &Batch) -> Result<Tensor> {
    let [
        filters,
        filter_bias,
        gates,
        gate_bias,
        from_state,
        from_context,
        out,
        skip,
    ] = weights
    else {
        bail!("these are not the weights of a CNN-LSTM");
    };
    let (rows, width) = (batch.lags.dim(0)?, filters.dim(0)?);
    let zeros = Tensor::zeros((rows, from_state.dim(0)?), gates.dtype(), gates.device())?;
    let (mut hidden, mut cell) = (zeros.clone(), zeros);
    // The stride is the kernel's length. candle's own conv1d gives wrong gradients.
    for patch in batch.lags.chunk(batch.lags.dim(1)? / width, 1)? {
        let features = patch
            .contiguous()?
            .matmul(filters)?
            .broadcast_add(filter_bias)?
            .elu(1.0)?;
        let sums = Tensor::cat(&[features, hidden], 1)?.matmul(gates)?;
        (hidden, cell) = lstm_step(&sums.broadcast_add(gate_bias)?, &cell)?;
    }
    let dense = (hidden.matmul(from_state)? + batch.context.matmul(from_context)?)?.relu()?;
    Ok((dense.matmul(out)? + batch.context.matmul(skip)?)?)
}

/// The new hidden state and cell. `sums` holds the forget, input and output gates and the candidate.
pub fn lstm_step(sums: &Tensor, cell: &Tensor) -> Result<(Tensor, Tensor)> {
    let size = cell.dim(1)?;
    let gates = sigmoid(&sums.narrow(1, 0, 3 * size)?)?.chunk(3, 1)?;
    let candidate = sums.narrow(1, 3 * size, size)?.tanh()?;
    let cell = ((&gates[0] * cell)? + (&gates[1] * candidate)?)?;
    Ok(((&gates[2] * cell.tanh()?)?, cell))
}

/// The choice of a shape: each is trained briefly, and judged on later time.
pub struct Tuning<'a> {
    pub earlier: &'a [Lesson],
    pub later: &'a [Lesson],
    pub steps: usize,
    pub seed: u64,
    pub pause: Pause<'a>,
}

impl Tuning<'_> {
    pub fn search(mut self, method: Method, evaluations: usize, rng: &mut impl Rng) -> Shape {
        let budget = Budget {
            evaluations,
            population: POPULATION,
        };
        Shape::at(&method.minimise(&mut self, budget, rng).point)
    }
}

impl Problem for Tuning<'_> {
    fn dimensions(&self) -> usize {
        UNTUNED.len()
    }

    fn cost(&mut self, point: &[f64]) -> f64 {
        let weights = Shape::at(point).fit(self.earlier, self.steps, self.seed, self.pause);
        let loss = weights.and_then(|it| it.mean_loss(forward, self.later));
        loss.unwrap_or(f64::INFINITY)
    }

    fn starting_points(&self) -> Vec<Point> {
        vec![UNTUNED.to_vec()]
    }
}
