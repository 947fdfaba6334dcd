//! From a score to a probability, by Platt scaling.

use serde::{Deserialize, Serialize};

const NEWTON_STEPS: usize = 50;
/// Pulls the slope toward 0, so that a score with no skill gives the base rate.
const RIDGE: f64 = 3.0;
/// Above 0, so that probabilities keep the order of the scores.
const LEAST_SLOPE: f64 = 1e-3;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Calibration {
    slope: f64,
    intercept: f64,
}

/// A case as a model scored it.
#[derive(Clone, Copy)]
pub struct Judged {
    pub score: f64,
    pub fails: bool,
    pub weight: f64,
}

impl Calibration {
    /// The scores must come from a model that was not trained on these cases.
    pub fn fit(cases: &[Judged]) -> Self {
        let weight_of = |fails| {
            let class = cases.iter().filter(|it| it.fails == fails);
            class.map(|it| it.weight).sum::<f64>()
        };
        let mut fit = Self {
            slope: 0.0,
            intercept: (weight_of(true) / weight_of(false)).ln(),
        };
        for _ in 0..NEWTON_STEPS {
            let (mut by_slope, mut by_intercept) = (RIDGE * fit.slope, 0.0);
            let [mut xx, mut x, mut one] = [RIDGE, 0.0, 1e-9];
            for case in cases {
                let p = fit.probability(case.score);
                let error = case.weight * (p - f64::from(case.fails));
                let curvature = case.weight * p * (1.0 - p);
                (by_slope, by_intercept) = (by_slope + error * case.score, by_intercept + error);
                xx += curvature * case.score * case.score;
                (x, one) = (x + curvature * case.score, one + curvature);
            }
            // A whole step overshoots from so far off, and the intercept follows the step taken.
            let step = (one * by_slope - x * by_intercept) / (xx * one - x * x);
            let slope = (fit.slope - step.clamp(-0.1, 0.1)).max(LEAST_SLOPE);
            fit.intercept -= ((by_intercept + x * (slope - fit.slope)) / one).clamp(-1.0, 1.0);
            fit.slope = slope;
        }
        fit
    }

    pub fn probability(&self, score: f64) -> f64 {
        1.0 / (1.0 + (-self.slope * score - self.intercept).exp())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_finds_the_law_that_made_the_cases() {
        for (slope, intercept) in [(0.8, -7.0), (LEAST_SLOPE, -3.0), (1.5, 1.0)] {
            let law = Calibration { slope, intercept };
            let both = |score: f64| {
                let (p, count) = (law.probability(score), 1e7 * (-score.abs()).exp());
                [(true, p), (false, 1.0 - p)].map(|(fails, share)| Judged {
                    score,
                    fails,
                    weight: count * share,
                })
            };
            let cases: Vec<_> = (-2..9).map(f64::from).flat_map(both).collect();
            let fit = Calibration::fit(&cases);
            assert!((fit.slope - slope).abs() < 0.01, "{fit:?}");
            assert!((fit.intercept - intercept).abs() < 0.01, "{fit:?}");
        }
    }
}
