//! How often rising errors have been followed by a failure in this cluster.

use serde::{Deserialize, Serialize};

/// It starts at one in twenty, which is about how often a rising SMART count is right.
const PRIOR: [f64; 2] = [0.2, 4.0];
/// So that one storm of false warnings, or a distant past, does not settle it for good.
const MOST_WARNINGS: f64 = 30.0;
const HALF_LIFE_IN_HORIZONS: f64 = 8.0;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct TrackRecord {
    warnings: f64,
    came_true: f64,
}

impl TrackRecord {
    pub fn probability(&self) -> f64 {
        (self.came_true + PRIOR[0]) / (self.warnings + PRIOR[1])
    }

    /// Lets a share of a horizon pass. Each open warning counts by that share, and so wholly once it has run out.
    pub fn wait(&mut self, horizons: f64, open_warnings: usize) {
        self.warnings += horizons * open_warnings as f64;
        let kept = 0.5f64
            .powf(horizons / HALF_LIFE_IN_HORIZONS)
            .min(MOST_WARNINGS / self.warnings);
        (self.warnings, self.came_true) = (kept * self.warnings, kept * self.came_true);
    }

    /// For a warning that has been open for this share of a horizon.
    pub fn note_failure(&mut self, horizons: f64) {
        self.came_true += 1.0;
        self.warnings = (self.warnings + 1.0 - horizons.clamp(0.0, 1.0)).max(self.came_true);
    }
}
