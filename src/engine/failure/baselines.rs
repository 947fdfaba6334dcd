//! Naive Bayes and nearest neighbours, on the features that the trees get.

use ndarray::{Array1, Array2, ArrayView1, Axis};
use rayon::prelude::*;

use super::cases::Case;
use crate::engine::model::Seconds;

const NEIGHBOURS: usize = 25;
const CASES_A_BLOCK: usize = 256;
/// Added to each variance, as a feature may be constant in one class.
const SMOOTHING: f32 = 0.01;

/// Training cases with their features compressed and standardised, as both methods need.
pub struct Baselines<'a> {
    signals: &'a [usize],
    horizon: Seconds,
    mean: Array1<f32>,
    deviation: Array1<f32>,
    known: Array2<f32>,
    fails: Vec<bool>,
}

impl<'a> Baselines<'a> {
    pub fn fit(cases: &[Case], signals: &'a [usize], horizon: Seconds) -> Self {
        let raw = compressed(cases, signals, horizon);
        let mean = raw.sum_axis(Axis(0)) / cases.len() as f32;
        let deviation = raw.std_axis(Axis(0), 0.0).mapv(|it| it.max(1e-3));
        Self {
            known: (raw - &mean) / &deviation,
            fails: cases.iter().map(Case::fails).collect(),
            signals,
            horizon,
            mean,
            deviation,
        }
    }

    /// The log-likelihood ratio, with each feature normal within each class.
    pub fn naive_bayes(&self, cases: &[Case]) -> Vec<f64> {
        let [sound, failing] = [false, true].map(|class| {
            let rows = (0..self.fails.len()).filter(|&row| self.fails[row] == class);
            let rows = self.known.select(Axis(0), &rows.collect::<Vec<_>>());
            let mean = rows.sum_axis(Axis(0)) / rows.nrows() as f32;
            (mean, rows.var_axis(Axis(0), 0.0) + SMOOTHING)
        });
        self.in_blocks(cases, |block| {
            let surprise = |(mean, variance): &(Array1<f32>, Array1<f32>)| {
                ((&block - mean).pow2() / variance).sum_axis(Axis(1))
            };
            (surprise(&sound) - surprise(&failing)).to_vec()
        })
    }

    /// The share of failing cases among the nearest, with closer ones counting more.
    pub fn nearest_neighbours(&self, cases: &[Case]) -> Vec<f64> {
        let norms = self.known.pow2().sum_axis(Axis(1));
        let vote = |(products, case): (ArrayView1<f32>, ArrayView1<f32>)| {
            let own = case.dot(&case);
            let mut nearest = Vec::<(f32, bool)>::with_capacity(NEIGHBOURS + 1);
            for ((product, norm), &fails) in products.iter().zip(&norms).zip(&self.fails) {
                let square = own + norm - 2.0 * product;
                if nearest.get(NEIGHBOURS - 1).is_none_or(|it| square < it.0) {
                    nearest.insert(
                        nearest.partition_point(|it| it.0 <= square),
                        (square, fails),
                    );
                    nearest.truncate(NEIGHBOURS);
                }
            }
            let weight = |it: &(f32, bool)| 1.0 / (it.0.max(0.0).sqrt() + 0.1);
            let failing: f32 = nearest.iter().filter(|it| it.1).map(weight).sum();
            failing / nearest.iter().map(weight).sum::<f32>()
        };
        self.in_blocks(cases, |block| {
            let products = block.dot(&self.known.t());
            products
                .rows()
                .into_iter()
                .zip(block.rows())
                .map(vote)
                .collect()
        })
    }

    fn in_blocks(
        &self,
        cases: &[Case],
        score: impl Fn(Array2<f32>) -> Vec<f32> + Sync,
    ) -> Vec<f64> {
        let blocks = cases.par_chunks(CASES_A_BLOCK).flat_map_iter(|cases| {
            score((compressed(cases, self.signals, self.horizon) - &self.mean) / &self.deviation)
        });
        // Adding zero turns −0 into 0, which ranks as its equal.
        blocks.map(|score| f64::from(score) + 0.0).collect()
    }
}

/// Signed logarithms, as counters span many orders of magnitude. What is unknown is 0.
fn compressed(cases: &[Case], signals: &[usize], horizon: Seconds) -> Array2<f32> {
    let rows = cases.iter().map(|it| it.features(signals, horizon));
    let rows: Vec<_> = rows.collect();
    Array2::from_shape_fn((rows.len(), rows[0].len()), |(row, column)| {
        let value = rows[row][column];
        match value.is_finite() {
            true => value.abs().ln_1p().copysign(value),
            false => 0.0,
        }
    })
}
