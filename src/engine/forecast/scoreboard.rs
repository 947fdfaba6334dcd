//! Each model's recent errors on time that it was not trained on, and the champion they make.

use serde::{Deserialize, Serialize};

use super::calibration::Calibration;
use super::forecaster::Forecasts;
use super::{Model, Prediction, Predictions};

/// The share of peaks that should stay under the upper bound.
const BOUND: f64 = 0.9;
/// Errors count half after twelve hours.
const FADE: f32 = 0.9952;
/// A model joins the champion only if it is this much better than the last value.
const MARGIN: f64 = 0.98;
/// A model that is this much worse than the best has 1/e of its weight.
const TEMPERATURE: f64 = 0.06;
/// A network whose error is this many times the last value's has drifted.
const DRIFTED: f64 = 1.25;
/// How far one bucket's coverage moves the bound, as in adaptive conformal inference.
const CORRECTION_RATE: f64 = 0.005;
const MOST_CORRECTION: f64 = 0.08;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Scoreboard {
    records: [Record; Model::ALL.len()],
    /// The sum of the peaks that came.
    peaks: f64,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
struct Record {
    next_error: f64,
    peak_error: f64,
    /// How many peaks stayed under the bound as it then stood.
    covered: f64,
    /// Added to the share that the bound is read at, so that 90% hold also while misses grow.
    correction: f64,
    /// It has given no number, or one that is not finite. Only training clears this.
    is_broken: bool,
    calibration: Calibration,
}

impl Record {
    fn margin(&self) -> f32 {
        self.calibration.tail().quantile(BOUND + self.correction)
    }
}

/// Each model's share in the champion.
pub struct Blend {
    next: [f32; Model::ALL.len()],
    pub peak: [f32; Model::ALL.len()],
}

impl Blend {
    /// The last value stands in for a member that has just broken.
    pub fn of(&self, predictions: &Predictions) -> Prediction {
        let mix = |shares: &[f32], of: fn(&Prediction) -> f32| {
            let last = of(&predictions[Model::LastValue as usize]);
            let changes = predictions.iter().map(|it| of(it) - last).zip(shares);
            let changes = changes.filter(|(change, _)| change.is_finite());
            last + changes.map(|(change, share)| change * share).sum::<f32>()
        };
        Prediction {
            next: mix(&self.next, |it| it.next),
            peak: mix(&self.peak, |it| it.peak),
        }
    }
}

impl Scoreboard {
    /// Takes one bucket's forecasts, with what came of them.
    pub fn add(&mut self, scored: &[(Forecasts, Prediction)]) {
        let fade = f64::from(FADE);
        let peaks = scored.iter().map(|(_, outcome)| f64::from(outcome.peak));
        self.peaks = fade * self.peaks + peaks.sum::<f64>();
        for (model, record) in self.records.iter_mut().enumerate() {
            let margin = record.margin();
            record.calibration.fade(FADE);
            for sum in [
                &mut record.next_error,
                &mut record.peak_error,
                &mut record.covered,
            ] {
                *sum *= fade;
            }
            for (made, outcome) in scored {
                let predicted = made.by_model[model];
                record.is_broken |= !predicted.is_finite();
                if !record.is_broken {
                    let miss = outcome.peak - predicted.peak;
                    record.next_error += f64::from((outcome.next - predicted.next).abs());
                    record.peak_error += f64::from(miss.abs());
                    let is_covered = f64::from(miss <= margin * made.spread);
                    record.covered += is_covered;
                    let step = CORRECTION_RATE * (BOUND - is_covered) / scored.len() as f64;
                    record.correction =
                        (record.correction + step).clamp(-MOST_CORRECTION, MOST_CORRECTION);
                    record.calibration.add(miss / made.spread);
                }
            }
        }
    }

    /// How many spreads the 90% bound lies above the model's peak.
    pub fn margin(&self, model: Model) -> f32 {
        self.records[model as usize].margin()
    }

    pub fn coverage(&self, model: Model) -> Option<f64> {
        let record = &self.records[model as usize];
        let outcomes = record.calibration.tail().outcomes();
        (outcomes > 0.0).then(|| (record.covered / outcomes).min(1.0))
    }

    pub fn calibration(&self, model: Model) -> &Calibration {
        &self.records[model as usize].calibration
    }

    /// The error of the hour's peak, as a share of the peaks.
    pub fn error(&self, model: Model) -> Option<f64> {
        let record = &self.records[model as usize];
        (!record.is_broken && self.peaks > 0.0).then(|| record.peak_error / self.peaks)
    }

    /// Whether the model is a network that has not been trained, has diverged or has drifted.
    pub fn is_dropped(&self, model: Model) -> bool {
        let [record, last_value] = [model, Model::LastValue].map(|it| &self.records[it as usize]);
        model.is_network()
            && (record.is_broken || record.peak_error > DRIFTED * last_value.peak_error)
    }

    pub fn blend(&self) -> Blend {
        Blend {
            next: self.shares(|record| record.next_error),
            peak: self.shares(|record| record.peak_error),
        }
    }

    fn shares(&self, error: fn(&Record) -> f64) -> [f32; Model::ALL.len()] {
        let bar = MARGIN * error(&self.records[Model::LastValue as usize]);
        let errors = Model::ALL.map(|model| {
            let record = &self.records[model as usize];
            // Once its hour has passed, a week of history no longer holds what last week
            // said of it. So in a cluster that rule's record is really yesterday's.
            let competes = !matches!(model, Model::Champion | Model::LastWeek) && !record.is_broken;
            Some(error(record)).filter(|&error| competes && error < bar)
        });
        let Some(best) = errors.into_iter().flatten().reduce(f64::min) else {
            return Model::ALL.map(|model| f32::from(model == Model::LastValue));
        };
        let weight = |error: f64| ((best - error) / (TEMPERATURE * best).max(1e-30)).exp();
        let weights = errors.map(|error| error.map_or(0.0, weight));
        weights.map(|weight| (weight / weights.iter().sum::<f64>()) as f32)
    }
}
