//! How far real peaks have lately been from a model's, as a source of bounds and probabilities.

use serde::{Deserialize, Serialize};

const BINS: usize = 512;
/// Bins are even in the inverse hyperbolic sine of the miss: fine near zero, and wide in
/// the tails. They reach misses of 1,000 spreads.
const FINEST: f64 = 0.05;
const BINS_A_UNIT: f64 = 24.0;

/// A fading histogram of misses: outcome less forecast, in spreads.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Calibration {
    counts: Vec<f32>,
}

impl Default for Calibration {
    fn default() -> Self {
        let counts = vec![0.0; BINS];
        Self { counts }
    }
}

impl Calibration {
    pub fn add(&mut self, miss: f32) {
        let bin = (position(miss) as usize).min(BINS - 1);
        self.counts[bin] += 1.0;
    }

    pub fn fade(&mut self, factor: f32) {
        // Stops short of subnormal numbers, which are slow.
        let fade = |count: &mut f32| *count = if *count < 1e-9 { 0.0 } else { *count * factor };
        self.counts.iter_mut().for_each(fade);
    }

    pub fn tail(&self) -> Tail {
        let mut below = vec![0.0];
        for count in &self.counts {
            below.push(below[below.len() - 1] + f64::from(*count));
        }
        Tail { below }
    }
}

/// The histogram, added up once for many questions.
pub struct Tail {
    /// The count under each bin's lower edge, and last the total.
    below: Vec<f64>,
}

impl Tail {
    pub fn outcomes(&self) -> f64 {
        self.below[BINS]
    }

    /// The miss that `share` of outcomes stay under.
    pub fn quantile(&self, share: f64) -> f32 {
        let wanted = share * self.outcomes();
        let Some(bin) = self.below.partition_point(|&it| it < wanted).checked_sub(1) else {
            return 0.0;
        };
        let within = (wanted - self.below[bin]) / (self.below[bin + 1] - self.below[bin]);
        (((bin as f64 + within - (BINS / 2) as f64) / BINS_A_UNIT).sinh() * FINEST) as f32
    }

    /// The share of outcomes with a larger miss.
    pub fn beyond(&self, miss: f32) -> f64 {
        let position = position(miss);
        let bin = (position as usize).min(BINS - 1);
        let (low, high) = (self.below[bin], self.below[bin + 1]);
        (1.0 - (low + (position - bin as f64) * (high - low)) / self.outcomes()).max(0.0)
    }
}

fn position(miss: f32) -> f64 {
    let from_middle = (f64::from(miss) / FINEST).asinh() * BINS_A_UNIT;
    (from_middle + (BINS / 2) as f64).clamp(0.0, BINS as f64)
}
