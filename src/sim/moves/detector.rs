//! The rules by which the literature calls a host overloaded, from its CPU utilisation.

use rand::Rng;

use crate::engine::forecast::{NextStep, Usage};

/// With too short a history, the adaptive rules fall back to this threshold.
const FALLBACK: f64 = 0.7;
const LEAST_SAMPLES: usize = 12;
const REGRESSED_OVER: usize = 10;
const ATEA_GROUPS: usize = 5;
/// The granular network's paper calls a host low under this utilisation.
const LOW: f64 = 0.3;

/// Each holds its safety parameter.
pub enum Detector {
    Threshold(f64),
    /// Median absolute deviation.
    Mad(f64),
    /// Interquartile range.
    Iqr(f64),
    /// A line through the last ten samples, read one step ahead.
    Regression(f64),
    /// Three thresholds that adapt to the spread of five k-means centres of the history.
    Atea(f64),
    /// A threshold on the network's forecast of the next step, or on the present until it has learned.
    Granular(f64, Learner),
}

#[derive(Default)]
pub struct Learner {
    lessons: usize,
    logged: Vec<Usage>,
    network: Option<NextStep>,
}

fn usage(history: &[f64]) -> Usage {
    let mut usage = Usage::default();
    usage.load.cpu = history.iter().map(|&load| load as f32).collect();
    usage
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Verdict {
    pub is_overloaded: bool,
    /// Whether it is worth trying to empty.
    pub is_underloaded: bool,
}

impl Detector {
    pub fn granular(high: f64) -> Self {
        Self::Granular(high, Learner::default())
    }

    /// Shows it the histories of the hosts that are on. It trains on the 1st, 2nd, 4th, … showing.
    pub fn learn(&mut self, histories: &[Vec<f64>], rng: &mut impl Rng) {
        if let Self::Granular(_, learner) = self {
            learner.logged.extend(histories.iter().map(|it| usage(it)));
            learner.lessons += 1;
            if learner.lessons.is_power_of_two() {
                // It fails on too few distinct samples, which leaves the plain threshold.
                learner.network = NextStep::fit(&learner.logged, rng).ok();
            }
        }
    }

    /// Whether a host may take a VM that would give it this history.
    pub fn accepts(&self, history: &[f64]) -> bool {
        let now = history.last().copied().unwrap_or(0.0);
        match *self {
            Self::Atea(safety) => now < 0.9 * atea_high(history, safety),
            // The paper forecasts each host once a step, and not each trial placement.
            Self::Granular(high, _) => now <= high,
            _ => !self.judge(history).is_overloaded,
        }
    }

    /// `history` ends with the present utilisation.
    pub fn judge(&self, history: &[f64]) -> Verdict {
        let now = history.last().copied().unwrap_or(0.0);
        let is_overloaded = match *self {
            Self::Threshold(threshold) => now > threshold,
            Self::Mad(safety) => now > adapted(history, mad, safety),
            Self::Iqr(safety) => now > adapted(history, iqr, safety),
            Self::Regression(safety) => match history.last_chunk() {
                Some(recent) => safety * extrapolate(recent) >= 1.0,
                None => now > FALLBACK,
            },
            Self::Granular(high, ref learner) => {
                let next = learner
                    .network
                    .as_ref()
                    .and_then(|it| it.predict(&usage(history)).ok());
                let next = next.map_or(now, f64::from);
                return Verdict {
                    is_overloaded: next > high,
                    is_underloaded: next < LOW,
                };
            }
            Self::Atea(safety) => {
                let high = atea_high(history, safety);
                return Verdict {
                    is_overloaded: now >= high,
                    is_underloaded: now < 0.5 * high,
                };
            }
        };
        Verdict {
            is_overloaded,
            is_underloaded: !is_overloaded,
        }
    }
}

fn adapted(history: &[f64], spread: fn(&[f64]) -> f64, safety: f64) -> f64 {
    match history.len() {
        ..LEAST_SAMPLES => FALLBACK,
        _ => 1.0 - safety * spread(history),
    }
}

fn atea_high(history: &[f64], safety: f64) -> f64 {
    adapted(history, |history| mad(&centres(history)), safety)
}

fn sorted(values: impl IntoIterator<Item = f64>) -> Vec<f64> {
    let mut values = Vec::from_iter(values);
    values.sort_unstable_by(f64::total_cmp);
    values
}

fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    let values = sorted(values);
    values[(values.len() - 1) / 2].midpoint(values[values.len() / 2])
}

pub fn mad(values: &[f64]) -> f64 {
    let middle = median(values.iter().copied());
    median(values.iter().map(|value| (value - middle).abs()))
}

pub fn iqr(values: &[f64]) -> f64 {
    let values = sorted(values.iter().copied());
    let at = |share: f64| values[(share * (values.len() + 1) as f64).round() as usize - 1];
    at(0.75) - at(0.25)
}

/// By least squares.
pub fn extrapolate(values: &[f64; REGRESSED_OVER]) -> f64 {
    let count = REGRESSED_OVER as f64;
    let offsets = (0..REGRESSED_OVER).map(|at| at as f64 - (count - 1.0) / 2.0);
    let rise: f64 = offsets.clone().zip(values).map(|(x, y)| x * y).sum();
    let slope = rise / offsets.map(|x| x * x).sum::<f64>();
    values.iter().sum::<f64>() / count + slope * (count + 1.0) / 2.0
}

/// Lloyd's k-means on a line, where each group is a run of the sorted values.
pub fn centres(values: &[f64]) -> Vec<f64> {
    let values = sorted(values.iter().copied());
    let mean = |group: &[f64]| group.iter().sum::<f64>() / group.len() as f64;
    let mut centres: Vec<_> =
        (values.chunks(values.len().div_ceil(ATEA_GROUPS)).map(mean)).collect();
    for _ in 0..values.len() {
        let group = |value: f64| {
            centres
                .windows(2)
                .filter(|it| value > it[0].midpoint(it[1]))
                .count()
        };
        let moved: Vec<_> = values
            .chunk_by(|&a, &b| group(a) == group(b))
            .map(mean)
            .collect();
        if std::mem::replace(&mut centres, moved) == centres {
            break;
        }
    }
    centres
}
