//! A trained model: the probability that a machine fails within the horizon, and why.

use anyhow::ensure;
use rand::Rng;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::calibration::{Calibration, Judged};
use super::cases::{self, Case};
use super::features::{FEATURES_A_SIGNAL, Moment};
use super::log::Log;
use super::trees::{self, Trees};
use crate::engine::model::Seconds;

/// Training looks at this many cases of each class at most, and at fewer if they are wide.
const MOST_CASES: usize = 80_000;
const MOST_VALUES: usize = 8_000_000;
const OFTEN_MISSING: f64 = 0.01;
const FOLDS: u32 = 3;
/// A signal is named as a cause if it adds this much to the log-odds.
const NOTABLE: f32 = 0.5;
const MOST_CAUSES: usize = 3;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Model {
    pub horizon_seconds: Seconds,
    pub signals: Vec<String>,
    /// For each signal, whether it has learned what to make of a machine without it.
    are_optional: Vec<bool>,
    /// The times of the first and last row that it learned from.
    pub trained_on: [Seconds; 2],
    calibration: Calibration,
    trees: Trees,
}

impl Model {
    pub(super) fn fit(
        log: &Log,
        cases: &[Case],
        horizon: Seconds,
        rng: &mut impl Rng,
    ) -> anyhow::Result<Self> {
        let signals = cases::varying_signals(log, cases);
        ensure!(!signals.is_empty(), "no signal ever changes");
        let width = signals.len() * FEATURES_A_SIGNAL;
        let sample = cases::thin(cases, MOST_CASES.min(MOST_VALUES / width), rng);
        let features = |case: &Case| case.features(&signals, horizon);
        let table: Vec<_> = sample.par_iter().map(features).collect();

        // Each of the first sets of trees leaves out some machines, whose scores then calibrate.
        let fold_of = folds(&sample);
        let grow = |fold: u32| {
            let rows = (table.iter().zip(&sample)).filter(|(_, case)| fold_of(case) != fold);
            let rows: Vec<_> = rows.map(|(row, case)| (&row[..], case.fails())).collect();
            ensure!(
                [true, false]
                    .iter()
                    .all(|class| rows.iter().any(|it| it.1 == *class)),
                "too few machines fail, or too few do not"
            );
            Trees::fit(trees::booster(width), &rows)
        };
        let grown = (0..=FOLDS).into_par_iter().map(grow);
        let mut grown = grown.collect::<anyhow::Result<Vec<_>>>()?;
        let judge = |(row, case): (&Vec<f32>, &Case)| {
            case.judged(grown[fold_of(case) as usize].score(row, |_, _| ()))
        };
        let held_out: Vec<Judged> = table.par_iter().zip(&sample).map(judge).collect();

        let is_optional = |signal: usize| {
            let missing = table
                .iter()
                .filter(|row| row[signal * FEATURES_A_SIGNAL].is_nan());
            missing.count() as f64 >= OFTEN_MISSING * table.len() as f64
        };
        Ok(Self {
            horizon_seconds: horizon,
            signals: signals.iter().map(|&it| log.signals[it].clone()).collect(),
            are_optional: (0..signals.len()).map(is_optional).collect(),
            trained_on: cases::span(cases),
            calibration: Calibration::fit(&held_out),
            trees: grown.swap_remove(FOLDS as usize),
        })
    }

    /// For a model that comes from a file.
    pub fn check(&self) -> anyhow::Result<()> {
        let features = self.signals.len() * FEATURES_A_SIGNAL;
        ensure!(
            self.trees.are_sound(features) && self.are_optional.len() == self.signals.len(),
            "its trees are damaged"
        );
        ensure!(self.horizon_seconds > 0.0, "its horizon is not above zero");
        Ok(())
    }

    /// The places of its signals among `signals`.
    pub(super) fn find_signals(&self, signals: &[String]) -> anyhow::Result<Vec<usize>> {
        let place = |name: &String| signals.iter().position(|it| it == name);
        let missing = self.signals.iter().filter(|it| place(it).is_none());
        let missing: Vec<_> = missing.map(String::as_str).collect();
        ensure!(
            missing.is_empty(),
            "the model needs the signals {}",
            missing.join(", ")
        );
        Ok(self.signals.iter().filter_map(place).collect())
    }

    /// To a model, a signal that has gone silent looks like one that has frozen.
    pub(super) fn can_judge(&self, moment: &Moment, signals: &[usize]) -> bool {
        let is_there = |&signal: &usize| moment.value(signal).is_some();
        let mut all = signals.iter().zip(&self.are_optional);
        signals.iter().any(is_there)
            && all.all(|(it, &is_optional)| is_there(it) || (is_optional && !moment.has_lost(*it)))
    }

    pub(super) fn probability(&self, features: &[f32]) -> f64 {
        let score = self.trees.score(features, |_, _| ());
        self.calibration.probability(score)
    }

    /// The signals that raise the probability most.
    pub(super) fn causes(&self, features: &[f32]) -> Vec<String> {
        let mut credits: Vec<_> = self.signals.iter().map(|name| (0.0, name)).collect();
        let credit = |feature: usize, part| credits[feature / FEATURES_A_SIGNAL].0 += part;
        self.trees.score(features, credit);
        credits.sort_by(|a, b| b.0.total_cmp(&a.0));
        let notable = credits
            .iter()
            .take(MOST_CAUSES)
            .filter(|it| it.0 >= NOTABLE);
        notable.map(|it| it.1.clone()).collect()
    }
}

/// Deals machines into folds, the failing ones evenly.
fn folds(cases: &[Case]) -> impl Fn(&Case) -> u32 + use<> {
    let mut failing: Vec<_> = (cases.iter().filter(|it| it.fails()).map(|it| it.number)).collect();
    failing.dedup();
    move |case| (failing.binary_search(&case.number)).map_or(case.number, |at| at as u32) % FOLDS
}
