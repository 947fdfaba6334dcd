//! What a supplier's finished runs have shown of it.

use crate::engine::model::Seconds;

/// The weight of the latest run.
const NEWS: f64 = 0.3;
/// One run moves the estimate by no more than this factor from what is declared.
const MOST_SURPRISE: f64 = 20.0;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Record {
    pub speed: f64,
    /// The share of runs that it does not lose.
    pub reliability: f64,
    pub runs: u32,
    /// When the last one ended.
    pub at: Seconds,
}

impl Record {
    pub fn new(declared: f64) -> Self {
        Self {
            speed: declared,
            reliability: 1.0,
            runs: 0,
            at: 0.0,
        }
    }

    /// How much of the record still holds. It fades, so that a supplier that was shunned for being
    /// slow is tried again.
    fn trust(&self, now: Seconds, half_life: Seconds) -> f64 {
        0.5_f64.powf((now - self.at).max(0.0) / half_life) * f64::from(self.runs > 0)
    }

    /// A run that showed this speed or, with none, that the supplier lost.
    pub fn note(&mut self, speed: Option<f64>, declared: f64, now: Seconds, half_life: Seconds) {
        let kept = (1.0 - NEWS) * self.trust(now, half_life);
        if let Some(speed) = speed {
            let speed = speed.clamp(declared / MOST_SURPRISE, declared * MOST_SURPRISE);
            self.speed = self.speed.powf(kept) * speed.powf(1.0 - kept);
        }
        self.reliability += NEWS / 3.0 * (f64::from(speed.is_some()) - self.reliability);
        (self.runs, self.at) = (self.runs.saturating_add(1), now);
    }

    /// The speed at which work gets done there, counting what must be done again.
    pub fn expected_speed(&self, declared: f64, now: Seconds, half_life: Seconds) -> f64 {
        // A lost run is lost half way, on average.
        let seen = self.speed * (1.0 + self.reliability) / 2.0;
        declared
            * (seen / declared)
                .max(1.0 / MOST_SURPRISE)
                .powf(self.trust(now, half_life))
    }
}
