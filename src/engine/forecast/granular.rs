//! The granular network of Mahan, Rozehkhani and Pedrycz (Complexity, 2021).
//!
//! k-means finds three granules among the levels of CPU, memory and network. Each becomes
//! a rule of a five-layer ANFIS: trapezoids, their product, normalising, a linear answer
//! for each rule, and the sum. Gradient descent then moves both the corners and the answers.
//! Levels are relative to the series' recent range, not to a host's size as in the paper.

use anyhow::{Result, bail};
use candle_core::Tensor;
use candle_nn::ops::softmax;
use linfa::DatasetBase;
use linfa::traits::{Fit, Predict};
use linfa_clustering::KMeans;
use ndarray::Array2;
use rand::Rng;
use serde::{Deserialize, Serialize};

use super::inputs::{CONTEXT, Inputs, LEVELS, level};
use super::network::{Batch, Descent, Lesson, Matrix, Moment, Pause, Weights};
use super::usage::quantile;
use crate::engine::model::Resource;

const GRANULES: usize = 3;
const RATE: f64 = 0.01;
/// The moments that the granules are found in, and the rules judged on.
const SAMPLE: usize = 4000;
/// Keeps a trapezoid's sides from standing upright.
const LEAST_SIDE: f64 = 0.01;
/// Where no rule fires, this much strength goes to the nearest.
const FALLBACK: f64 = 1e-4;
const WORDS: [&str; 3] = ["low", "normal", "high"];

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Granular {
    pub weights: Weights,
    pub rules: Vec<Rule>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Rule {
    pub words: String,
    /// The share of all moments at which it is the strongest rule.
    pub generality: f64,
    /// The share of those at which its conclusion came true.
    pub support: f64,
    /// The share of all moments with that outcome at which it was the strongest.
    pub coverage: f64,
}

impl Granular {
    pub fn fit(
        (moments, lessons): (&[Moment], &[Lesson]),
        resource: Resource,
        steps: usize,
        rng: &mut impl Rng,
        pause: Pause,
    ) -> Result<Self> {
        let moments = &moments[..moments.len().min(SAMPLE)];
        let inputs = |&(usage, origin): &Moment| Inputs::new(usage, resource, origin);
        let rows: Vec<_> = moments.iter().map(inputs).collect();
        let descent = Descent {
            steps,
            rate: RATE,
            positions: 4,
        };
        let weights = start(&rows)?.fit(forward, lessons, descent, rng, pause)?;
        let outcome = |&(usage, origin): &Moment| {
            let past = usage.past(&usage.load[resource], origin);
            word(level(past, usage.outcome(resource, origin).next))
        };
        let outcomes: Vec<_> = moments.iter().map(outcome).collect();
        let strengths = strengths(&weights.tensors()?, &Batch::new(&rows)?.levels)?;
        let strongest = strengths.argmax(1)?.to_vec1()?;
        let rules = (0..GRANULES as u32).filter_map(|rule| {
            let fired: Vec<_> = strongest.iter().map(|it: &u32| *it == rule).collect();
            Rule::judge(&fired, &rows, &outcomes, resource)
        });
        let rules = rules.collect();
        Ok(Self { weights, rules })
    }
}

/// Trapezoids whose tops hold the middle half of each granule, and answers of zero.
/// Their sides and tops are kept as lengths, so the corners cannot cross.
pub fn start(rows: &[Inputs]) -> Result<Weights> {
    let points = Array2::from_shape_fn((rows.len(), LEVELS.len()), |(row, input)| {
        f64::from(rows[row].levels[input])
    });
    let granules = KMeans::params(GRANULES)
        .n_runs(2)
        .fit(&DatasetBase::from(points.clone()))?;
    let labels = granules.predict(&points);
    let mut corners = [(); 4].map(|()| Matrix::zeros(GRANULES, LEVELS.len()));
    for index in 0..GRANULES * LEVELS.len() {
        let members = rows.iter().zip(&labels);
        let members = members.filter(|(_, label)| **label == index / LEVELS.len());
        let levels: Vec<_> = members
            .map(|(row, _)| row.levels[index % LEVELS.len()])
            .collect();
        let [a, b, c, d] = [0.0, 0.25, 0.75, 1.0].map(|share| quantile(&levels, share));
        for (matrix, value) in corners.iter_mut().zip([b, b - a + 0.1, c - b, d - c + 0.1]) {
            matrix.values[index] = value;
        }
    }
    let answers = Matrix::zeros(CONTEXT, GRANULES * 2);
    Ok(Weights(corners.into_iter().chain([answers]).collect()))
}

pub fn forward(weights: &[Tensor], batch: &Batch) -> Result<Tensor> {
    let strengths = strengths(weights, &batch.levels)?;
    let answers = batch.context.matmul(&weights[4])?;
    weighted_mean(&strengths, &answers.reshape(((), GRANULES, 2))?)
}

/// For each row, how strongly each rule fires.
fn strengths(weights: &[Tensor], levels: &Tensor) -> Result<Tensor> {
    let [b, rise, top, fall, _] = weights else {
        bail!("these are not the weights of a granular network");
    };
    let c = (b + top.abs()?)?;
    let a = ((b - rise.abs()?)? - LEAST_SIDE)?;
    let d = ((&c + fall.abs()?)? + LEAST_SIDE)?;
    let levels = levels.unsqueeze(1)?;
    let memberships = trapezoid(&levels, [&a, b, &c, &d])?.chunk(LEVELS.len(), 2)?;
    let product = ((&memberships[0] * &memberships[1])? * &memberships[2])?.squeeze(2)?;
    let distances = levels.broadcast_sub(&((b + &c)? / 2.0)?)?.sqr()?.sum(2)?;
    Ok((product + (softmax(&(distances * -50.0)?, 1)? * FALLBACK)?)?)
}

pub fn trapezoid(x: &Tensor, [a, b, c, d]: [&Tensor; 4]) -> Result<Tensor> {
    let rising = x.broadcast_sub(a)?.broadcast_div(&(b - a)?)?;
    let falling = d.broadcast_sub(x)?.broadcast_div(&(d - c)?)?;
    Ok(rising.minimum(&falling)?.clamp(0.0, 1.0)?)
}

/// The last three layers. `answers` has a row of outputs for each rule.
pub fn weighted_mean(strengths: &Tensor, answers: &Tensor) -> Result<Tensor> {
    let shares = strengths.broadcast_div(&strengths.sum_keepdim(1)?)?;
    Ok(answers.broadcast_mul(&shares.unsqueeze(2)?)?.sum(1)?)
}

fn word(level: f32) -> &'static str {
    WORDS[((level * WORDS.len() as f32) as usize).min(WORDS.len() - 1)]
}

impl Rule {
    /// Names the usual levels and the usual outcome of the rows at which a rule `fired`.
    fn judge(
        fired: &[bool],
        rows: &[Inputs],
        outcomes: &[&str],
        resource: Resource,
    ) -> Option<Self> {
        let members = || (0..rows.len()).filter(|&row| fired[row]);
        let hits = |word: &&str| members().filter(|&row| outcomes[row] == *word).count();
        let outcome = WORDS.into_iter().max_by_key(hits)?;
        let varies = |&input: &usize| {
            rows.iter()
                .any(|it| it.levels[input] != rows[0].levels[input])
        };
        let condition = |input: usize| {
            let levels: Vec<_> = members().map(|row| rows[row].levels[input]).collect();
            format!("{} is {}", LEVELS[input], word(quantile(&levels, 0.5)))
        };
        let conditions: Vec<_> = (0..LEVELS.len()).filter(varies).map(condition).collect();
        let (count, hits) = (members().count() as f64, hits(&outcome) as f64);
        (count > 0.0 && !conditions.is_empty()).then(|| Self {
            words: format!(
                "if {}, then {} will be {outcome}",
                conditions.join(" and "),
                LEVELS[resource as usize]
            ),
            generality: count / rows.len() as f64,
            support: hits / count,
            coverage: hits / outcomes.iter().filter(|&&it| it == outcome).count() as f64,
        })
    }
}
