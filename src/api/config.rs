//! The configuration file of `plimsoll serve`.

use std::num::NonZeroUsize;

use serde::{Deserialize, Deserializer, de};

use super::prometheus::Prometheus;
use crate::engine::batch::Solver;
use crate::engine::forecast::Model;
use crate::engine::settings::{Placement, within};
use crate::engine::{failure, moves};

#[derive(Debug, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Config {
    pub placement: Placement,
    pub moves: moves::Settings,
    pub failures: failure::Settings,
    pub history: History,
    pub forecasts: Forecasts,
    pub prometheus: Prometheus,
    /// The schedulers that ask Plimsoll. The pods of all others get shadow placement.
    pub scheduler_names: Vec<String>,
    pub replicas: Option<Replicas>,
    pub workflows: Workflows,
}

impl Default for Config {
    fn default() -> Self {
        Self {
            placement: Placement::default(),
            moves: moves::Settings::default(),
            failures: failure::Settings::default(),
            history: History::default(),
            forecasts: Forecasts::default(),
            prometheus: Prometheus::default(),
            scheduler_names: vec!["plimsoll".into()],
            replicas: None,
            workflows: Workflows::default(),
        }
    }
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct History {
    #[serde(deserialize_with = "workload_cap")]
    pub max_workloads: Option<NonZeroUsize>,
}

/// The history of more would not fit the 2 GiB that is read from a file or from a replica.
fn workload_cap<'de, D: Deserializer<'de>>(input: D) -> Result<Option<NonZeroUsize>, D::Error> {
    let cap = Option::<NonZeroUsize>::deserialize(input)?;
    within(cap.map_or(1, usize::from) as f64, 1.0, 200_000.0).map_err(de::Error::custom)?;
    Ok(cap)
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Workflows {
    pub enabled: bool,
    pub solver: Solver,
}

impl Default for Workflows {
    fn default() -> Self {
        Self {
            enabled: true,
            solver: Solver::Auto,
        }
    }
}

#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "camelCase")]
pub struct Forecasts {
    pub model: Model,
    /// Whether placement counts the forecast peak in place of the present load.
    pub placement: bool,
    pub training_cpu: TrainingCpu,
}

/// The share of one core that training may use while it runs. Zero leaves only the plain rules.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(try_from = "f64")]
pub struct TrainingCpu(pub f64);

impl Default for TrainingCpu {
    fn default() -> Self {
        Self(0.2)
    }
}

impl TryFrom<f64> for TrainingCpu {
    type Error = String;

    fn try_from(share: f64) -> Result<Self, String> {
        within(share, if share > 0.0 { 0.01 } else { 0.0 }, 1.0).map(Self)
    }
}

/// Where the other replicas of this installation are.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Replicas {
    pub namespace: String,
    /// A label selector for their pods.
    pub selector: String,
    /// The replica whose scheduler holds this Lease leads. Without it, Plimsoll takes its own.
    pub scheduler_lease: Option<String>,
}

#[cfg(test)]
mod tests {
    use super::Config;
    use crate::api::yaml::parse;
    use crate::engine::settings::Profile;

    #[test]
    fn every_key_is_optional() {
        for text in ["", "# nothing yet\n", "{}", "placement: {}"] {
            let config: Config = parse(text).unwrap();
            assert_eq!(config.placement.profile, Profile::Balanced);
            assert_eq!(config.scheduler_names, ["plimsoll"]);
        }
        let config: Config = parse("placement:\r\n  profile: pack\r\n").unwrap();
        assert_eq!(config.placement.profile, Profile::Pack);
    }

    #[test]
    fn errors_name_the_key_and_the_cause() {
        for (text, expected) in [
            ("placment: {}", "placment: unknown field"),
            (
                "placement: {profile: tight}",
                "placement.profile: unknown variant `tight`",
            ),
            (
                "placement: {overloadAt: 80}",
                "placement.overloadAt: must be from 0.1 to 1, not 80",
            ),
            (
                "placement: {weights: {price: -1}}",
                "placement.weights.price: must be from 0",
            ),
            (
                "history: {maxWorkloads: 0}",
                "history.maxWorkloads: invalid value",
            ),
            (
                "replicas: {namespace: a}",
                "replicas: missing field `selector`",
            ),
            (
                "history: {maxWorkloads: 200001}",
                "history.maxWorkloads: must be from 1 to 200000",
            ),
            (
                "prometheus: {timeout: 0s}",
                "prometheus.timeout: must be from 1s to 1h",
            ),
            ("moves: {hotAt: 90}", "moves.hotAt: must be from 0.8 to 1"),
            (
                "failures: {horizon: 5m}",
                "failures.horizon: must be from 1h",
            ),
            (
                "failures: {signals: {cpu: up}}",
                "failures.signals: cpu is a built-in",
            ),
            ("moves: {perNode: 0}", "moves.perNode: invalid value"),
            ("placement: {}\nplacement: {}", "line 2"),
        ] {
            let error = parse::<Config>(text).unwrap_err().to_string();
            assert!(error.contains(expected), "{text}: {error}");
        }
    }
}
