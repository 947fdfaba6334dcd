//! A node, as placement sees it.

use std::ops::RangeInclusive;

use super::{Labels, NodeRules, PowerModel, Resources};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Node {
    pub name: String,
    /// The whole machine.
    pub capacity: Resources,
    /// The part of the machine that is meant for pods.
    pub allocatable: Resources,
    pub max_pods: usize,
    pub cordoned: bool,
    /// Whether it reports that it is not ready, or has stopped reporting.
    pub is_down: bool,
    /// Whether it is being removed or shut down, or its provider may take it back at any time.
    pub may_be_stopped: bool,
    pub zone: Option<String>,
    pub labels: Labels,
    pub taints: Vec<Taint>,
    pub traits: NodeTraits,
    pub rules: NodeRules,
}

impl Node {
    /// A plain node that reserves nothing for the system.
    pub fn new(name: impl Into<String>, capacity: Resources) -> Self {
        Self {
            name: name.into(),
            capacity,
            allocatable: capacity,
            max_pods: usize::MAX,
            ..Self::default()
        }
    }
}

/// What the ranking criteria read, other than load. `None` is neutral.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct NodeTraits {
    /// How congested its network is, from 0 to 1.
    pub traffic: Option<f64>,
    /// The declared share of time that it is up.
    pub availability: Option<f64>,
    /// Whether a condition reports a fault or pressure.
    pub ailing: bool,
    /// How many conditions report a fault, and not mere pressure.
    pub faults: usize,
    /// How far it is trusted, from 0 to 1.
    pub security: Option<f64>,
    pub price_per_hour: Option<f64>,
    pub power: Option<PowerModel>,
}

impl NodeTraits {
    /// Reads Plimsoll's node labels. One that is not a number in its range is neutral, and
    /// its name goes to `on_bad_label`.
    pub fn from_labels(labels: &Labels, mut on_bad_label: impl FnMut(&str)) -> Self {
        let mut number = |label: &str, range: RangeInclusive<f64>| {
            let value = labels
                .get(label)?
                .parse()
                .ok()
                .filter(|value| range.contains(value));
            if value.is_none() {
                on_bad_label(label);
            }
            value
        };
        let idle = number("plimsoll.dev/idle-watts", 0.0..=1e6).unwrap_or(0.0);
        let max = number("plimsoll.dev/max-watts", idle..=1e6);
        Self {
            traffic: number("plimsoll.dev/traffic", 0.0..=1.0),
            availability: number("plimsoll.dev/availability", 0.0..=1.0),
            ailing: false,
            faults: 0,
            security: number("plimsoll.dev/security", 0.0..=1.0),
            price_per_hour: number("plimsoll.dev/price", 0.0..=1e9),
            power: max.map(|max| PowerModel::Cubic { idle, max }),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, serde::Deserialize)]
pub enum TaintEffect {
    PreferNoSchedule,
    NoSchedule,
    NoExecute,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Taint {
    pub key: String,
    pub value: String,
    pub effect: TaintEffect,
}
