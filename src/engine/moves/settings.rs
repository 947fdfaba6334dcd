//! What an operator can set about moves.

use std::num::NonZeroUsize;
use std::time::Duration;

use serde::{Deserialize, Deserializer, Serialize};

use super::Selection;
use super::book::MEMORY_COOL_DOWN;
use crate::engine::duration;
use crate::engine::model::{Labels, Seconds};
use crate::engine::settings::within;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Mode {
    /// Plan nothing
    Off,
    /// Record what would be moved, and evict nothing
    #[default]
    Shadow,
    /// Evict
    On,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Settings {
    pub rebalance: Mode,
    pub consolidate: bool,
    pub selection: Selection,
    /// The share of its overload limit from which a node is hot.
    #[serde(deserialize_with = "share")]
    pub hot_at: f64,
    /// For how many usage intervals it must be hot.
    pub hot_for: NonZeroUsize,
    /// The risk that a move must save to be worth its disruption.
    #[serde(deserialize_with = "risk")]
    pub risk_per_move: f64,
    /// The risk that may be added to other nodes to empty one.
    #[serde(deserialize_with = "risk")]
    pub risk_per_node: f64,
    /// How many pods of one node, and of one workload, may be between eviction and readiness.
    pub per_node: NonZeroUsize,
    pub per_workload: NonZeroUsize,
    /// Evictions in any hour. Without it, the cap follows the cluster's size.
    pub per_hour: Option<NonZeroUsize>,
    #[serde(deserialize_with = "span")]
    pub min_age: Seconds,
    #[serde(deserialize_with = "span")]
    pub cool_down: Seconds,
    /// If there are any, only their pods move.
    pub namespaces: Vec<String>,
    pub excluded_namespaces: Vec<String>,
    /// Pods move only from and to nodes with these labels.
    pub node_selector: Labels,
    /// The schedulers that ask Plimsoll. With none, any pod's does.
    #[serde(skip)]
    pub schedulers: Vec<String>,
}

impl Default for Settings {
    fn default() -> Self {
        let count = |count| NonZeroUsize::new(count).unwrap_or(NonZeroUsize::MIN);
        let system = ["kube-system", "kube-public", "kube-node-lease"];
        Self {
            rebalance: Mode::default(),
            consolidate: false,
            selection: Selection::default(),
            hot_at: 0.89,
            hot_for: count(8),
            risk_per_move: 0.1,
            risk_per_node: 0.04,
            per_node: count(2),
            per_workload: count(1),
            per_hour: None,
            min_age: 300.0,
            cool_down: 1800.0,
            namespaces: Vec::new(),
            excluded_namespaces: system.map(String::from).into(),
            node_selector: Labels::new(),
            schedulers: Vec::new(),
        }
    }
}

impl Settings {
    pub(super) fn hourly_cap(&self, pods: usize) -> usize {
        self.per_hour.map_or((pods / 5).clamp(20, 600), usize::from)
    }

    /// For so long, a record can still bear on a decision.
    pub fn longest_cool_down(&self) -> Seconds {
        MEMORY_COOL_DOWN.max(4.0 * self.cool_down)
    }

    pub fn is_ours(&self, scheduler: &str) -> bool {
        self.schedulers.is_empty() || self.schedulers.iter().any(|it| it == scheduler)
    }
}

fn share<'de, D: Deserializer<'de>>(input: D) -> Result<f64, D::Error> {
    within(f64::deserialize(input)?, 0.8, 1.0).map_err(serde::de::Error::custom)
}

fn risk<'de, D: Deserializer<'de>>(input: D) -> Result<f64, D::Error> {
    within(f64::deserialize(input)?, 0.001, 10.0).map_err(serde::de::Error::custom)
}

fn span<'de, D: Deserializer<'de>>(input: D) -> Result<Seconds, D::Error> {
    duration::deserialize(input).map(|span: Duration| span.as_secs_f64())
}
