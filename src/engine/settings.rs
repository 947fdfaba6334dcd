//! What an operator can set.

use serde::Deserialize;

use super::model::Seconds;

#[derive(Clone, Debug)]
pub struct Settings {
    pub placement: Placement,
    pub moves: super::moves::Settings,
    pub failures: super::failure::Settings,
    /// Whether placement counts the forecast peak in place of the present load.
    pub places_by_forecast: bool,
    pub max_workloads: usize,
    /// How often usage arrives. Waits that guard against noise are multiples of it.
    pub usage_interval: Seconds,
    /// How long a choice is held for a pod that is not seen bound.
    pub binding_timeout: Seconds,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            placement: Placement::default(),
            moves: Default::default(),
            failures: Default::default(),
            places_by_forecast: false,
            max_workloads: 50_000,
            usage_interval: 15.0,
            binding_timeout: 30.0,
        }
    }
}

impl Settings {
    /// How long a sample is believed. metrics-server may refresh only every fourth interval.
    pub(super) fn shelf_life(&self) -> Seconds {
        10.0 * self.usage_interval
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Placement {
    pub profile: Profile,
    pub weights: Weights,
    pub answer: Answer,
    pub overload_at: OverloadAt,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Profile {
    /// Among safe nodes, prefer the emptiest.
    #[default]
    Balanced,
    /// Among safe nodes, prefer the fullest.
    Pack,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Answer {
    /// Name one node wherever the scheduler's own scores would add nothing.
    #[default]
    Single,
    /// Always pass all safe nodes, for other scoring plugins or extenders to choose from.
    Shortlist,
}

/// The weights of the ranking criteria. One that is left out is the profile's.
#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Weights {
    pub workload: Option<Weight>,
    pub traffic: Option<Weight>,
    pub availability: Option<Weight>,
    pub security: Option<Weight>,
    pub price: Option<Weight>,
    pub energy: Option<Weight>,
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(try_from = "f64")]
pub struct Weight(pub(super) f64);

impl TryFrom<f64> for Weight {
    type Error = String;

    fn try_from(weight: f64) -> Result<Self, String> {
        within(weight, 0.0, 1000.0).map(Self)
    }
}

/// The share of a node's allocatable at which it counts as overloaded.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(try_from = "f64")]
pub struct OverloadAt(pub(super) f64);

impl Default for OverloadAt {
    fn default() -> Self {
        Self(1.0)
    }
}

impl TryFrom<f64> for OverloadAt {
    type Error = String;

    fn try_from(share: f64) -> Result<Self, String> {
        within(share, 0.1, 1.0).map(Self)
    }
}

pub fn within(value: f64, low: f64, high: f64) -> Result<f64, String> {
    match (low..=high).contains(&value) {
        true => Ok(value),
        false => Err(format!("must be from {low} to {high}, not {value}")),
    }
}
