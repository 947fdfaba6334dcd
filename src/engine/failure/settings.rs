//! What an operator can set about failure prediction.

use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::time::Duration;

use serde::de::Error;
use serde::{Deserialize, Deserializer};

use super::BUILT_IN;
use crate::engine::duration;
use crate::engine::model::Seconds;
use crate::engine::rehouse::Planner;
use crate::engine::settings::within;

pub const MOST_SIGNALS: usize = 256;

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Settings {
    pub enabled: bool,
    /// How far ahead a failure is predicted.
    #[serde(deserialize_with = "horizon")]
    pub horizon: Seconds,
    /// From this probability, a node counts as failing.
    #[serde(deserialize_with = "probability")]
    pub evacuate_at: f64,
    /// With more nodes than this failing at once, none is emptied. Without it, a tenth of all.
    pub max_nodes: Option<NonZeroUsize>,
    pub planner: Planner,
    /// The file of a trained model.
    pub model: Option<String>,
    /// Prometheus queries, by the name of their signal.
    #[serde(deserialize_with = "signals")]
    pub signals: BTreeMap<String, String>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            enabled: true,
            horizon: 7.0 * 86_400.0,
            evacuate_at: 0.1,
            max_nodes: None,
            planner: Planner::default(),
            model: None,
            signals: BTreeMap::new(),
        }
    }
}

impl Settings {
    pub fn most_failing(&self, nodes: usize) -> usize {
        self.max_nodes.map_or((nodes / 10).max(1), usize::from)
    }

    pub fn check_horizon(horizon: Duration) -> Result<Seconds, &'static str> {
        let is_in_range = (3600..=90 * 86_400).contains(&horizon.as_secs());
        (is_in_range.then_some(horizon.as_secs_f64())).ok_or("must be from 1h to 90d")
    }
}

fn horizon<'de, D: Deserializer<'de>>(input: D) -> Result<Seconds, D::Error> {
    Settings::check_horizon(duration::deserialize(input)?).map_err(Error::custom)
}

fn probability<'de, D: Deserializer<'de>>(input: D) -> Result<f64, D::Error> {
    within(f64::deserialize(input)?, 0.001, 1.0).map_err(Error::custom)
}

fn signals<'de, D: Deserializer<'de>>(input: D) -> Result<BTreeMap<String, String>, D::Error> {
    let signals = BTreeMap::<String, String>::deserialize(input)?;
    match BUILT_IN.iter().find(|name| signals.contains_key(**name)) {
        Some(name) => Err(Error::custom(format!("{name} is a built-in signal"))),
        None if signals.len() > MOST_SIGNALS => {
            Err(Error::custom(format!("at most {MOST_SIGNALS} are read")))
        }
        None => Ok(signals),
    }
}
