//! Which nodes are about to fail.
//!
//! A [`Monitor`] reads each node's signals, tells failures from planned outages, and keeps both
//! in a [`Log`]. The plain `rule` judges nodes until boosted trees, trained on such a log,
//! have beaten it on held-out time. `moves` empties the nodes that are judged to be failing.

mod baselines;
mod calibration;
mod cases;
mod company;
mod evaluate;
mod features;
mod health;
mod log;
mod model;
mod monitor;
mod outage;
mod rule;
mod settings;
#[cfg(test)]
mod tests;
mod track_record;
mod trees;

pub use evaluate::{Alarms, Evaluation, Score, Trial, evaluate, train};
pub(super) use health::Health;
pub use health::Risk;
pub use log::{Log, Machine};
pub use model::Model;
pub use monitor::{BUILT_IN, Monitor, Readings, Summary};
pub use settings::{MOST_SIGNALS, Settings};
