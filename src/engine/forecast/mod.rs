//! Forecasts of the next bucket and of the next hour's peak.
//!
//! Five plain rules and two networks forecast every series. An hour later each is scored,
//! and those scores give the champion's blend and every model's bounds.

mod backtest;
mod calibration;
mod cnn_lstm;
mod fleet;
mod forecaster;
mod granular;
mod inputs;
mod network;
mod next_step;
mod nodes;
mod scoreboard;
#[cfg(test)]
mod tests;
mod usage;

use serde::{Deserialize, Serialize};

pub use backtest::{Backtest, Point, Score};
pub use cnn_lstm::Shape;
pub use fleet::{Accuracy, FleetForecaster, Standing};
pub use forecaster::{Effort, Forecaster};
pub use granular::Rule;
pub use next_step::NextStep;
pub(super) use nodes::NodeRecord;
pub use nodes::{Forecast, HostClass, Io, NodeForecast, NodeUsage};
pub use usage::Usage;

/// Buckets in an hour, which is how far forecasts reach.
pub const HOUR: usize = 12;
/// The networks are not trained on fewer buckets.
pub const LEAST_HISTORY: usize = 6 * HOUR;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Model {
    LastValue,
    /// Of the last hour.
    RecentMean,
    RecentMax,
    /// The same hour a day ago, or the recent maximum until there is one.
    Yesterday,
    /// The same hour a week ago, or yesterday until there is one.
    LastWeek,
    Granular,
    CnnLstm,
    /// A blend of the models that have lately done best.
    #[default]
    Champion,
}

impl Model {
    pub const ALL: [Self; 8] = [
        Self::LastValue,
        Self::RecentMean,
        Self::RecentMax,
        Self::Yesterday,
        Self::LastWeek,
        Self::Granular,
        Self::CnnLstm,
        Self::Champion,
    ];
    pub const NAMES: [&str; Self::ALL.len()] = [
        "last-value",
        "recent-mean",
        "recent-max",
        "yesterday",
        "last-week",
        "granular",
        "cnn-lstm",
        "champion",
    ];

    pub fn name(self) -> &'static str {
        Self::NAMES[self as usize]
    }

    pub fn is_network(self) -> bool {
        matches!(self, Self::Granular | Self::CnnLstm)
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Prediction {
    /// The next bucket.
    pub next: f32,
    /// The highest bucket of the next hour.
    pub peak: f32,
}

impl Prediction {
    const NONE: Self = Self {
        next: f32::NAN,
        peak: f32::NAN,
    };

    fn is_finite(&self) -> bool {
        self.next.is_finite() && self.peak.is_finite()
    }
}

/// In the order of `Model::ALL`.
type Predictions = [Prediction; Model::ALL.len()];
