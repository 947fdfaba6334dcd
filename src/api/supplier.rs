//! The EdgeSupplier resource.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::Toleration;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::conditions::Condition;
use super::units::{Amount, Span};

/// A set of this cluster's nodes that runs Workflows at a price.
#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema, CustomResource)]
#[kube(group = "plimsoll.dev", version = "v1alpha1", kind = "EdgeSupplier")]
#[kube(status = "SupplierStatus", category = "plimsoll")]
#[kube(doc = "A set of this cluster's nodes that runs Workflows at a price.")]
#[kube(
    printcolumn = r#"{"name": "Ready", "type": "string", "jsonPath": ".status.conditions[?(@.type=='Ready')].status"}"#,
    printcolumn = r#"{"name": "Nodes", "type": "integer", "jsonPath": ".status.nodes"}"#,
    printcolumn = r#"{"name": "Cores", "type": "number", "jsonPath": ".status.cores"}"#,
    printcolumn = r#"{"name": "Running", "type": "integer", "jsonPath": ".status.runningShards"}"#,
    printcolumn = r#"{"name": "Speed", "type": "number", "jsonPath": ".status.learned.speed"}"#,
    printcolumn = r#"{"name": "Cost", "type": "number", "jsonPath": ".status.bill.cost"}"#,
    printcolumn = r#"{"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"}"#
)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
#[schemars(!deny_unknown_fields)]
pub struct EdgeSupplierSpec {
    /// Its nodes. Default: all.
    pub node_selector: Option<NodeSelector>,
    /// Given to its pods, for nodes that are tainted.
    pub tolerations: Option<Vec<Toleration>>,
    /// The most that may run there at once. Default: the room on its nodes.
    pub capacity: Option<Amounts>,
    /// A shard takes its duration divided by this. Default: 1.
    #[schemars(range(min = 0.000_001, max = 1e9))]
    pub speed: Option<f64>,
    pub price: Option<Price>,
    /// The complaints that it bears in one period. Default: unlimited.
    #[schemars(range(min = 0))]
    pub complaint_budget: Option<f64>,
    /// Core-hours that a period may take on, against its own complaint budget, and leave to run in the next. Default: 0.
    #[schemars(range(min = 0))]
    pub backlog_limit: Option<f64>,
    /// How far it is trusted, from 0 to 1. Default: 0.
    #[schemars(range(min = 0, max = 1))]
    pub security: Option<f64>,
    /// Bytes a second, to or from another supplier. Default: unlimited.
    pub bandwidth: Option<Amount>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
#[schemars(!deny_unknown_fields)]
pub struct NodeSelector {
    pub match_labels: Option<BTreeMap<String, String>>,
    pub match_expressions: Option<Vec<Expression>>,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(!deny_unknown_fields)]
pub struct Expression {
    pub key: String,
    pub operator: Operator,
    pub values: Option<Vec<String>>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize, JsonSchema)]
pub enum Operator {
    In,
    NotIn,
    Exists,
    DoesNotExist,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(!deny_unknown_fields)]
pub struct Amounts {
    pub cpu: Option<Amount>,
    pub memory: Option<Amount>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
#[schemars(!deny_unknown_fields)]
pub struct Price {
    /// For each requested core, while a shard runs.
    #[schemars(range(min = 0))]
    pub per_core_hour: Option<f64>,
    /// Due for each period in which anything runs there.
    #[schemars(range(min = 0))]
    pub per_period: Option<f64>,
    /// For data that leaves it for another supplier.
    #[serde(rename = "perGiB")]
    #[schemars(range(min = 0))]
    pub per_gib: Option<f64>,
    /// Default: 1h.
    pub period: Option<Span>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct SupplierStatus {
    pub conditions: Vec<Condition>,
    /// The nodes that can take shards.
    pub nodes: u32,
    /// The lesser of its declared capacity and what other pods leave free.
    pub cores: f64,
    pub running_shards: u32,
    pub bill: Bill,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub learned: Option<Learned>,
    /// What the dyna-q-plus solver expects of it, by state.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub action_values: Vec<f64>,
}

/// What finished Jobs have shown of it.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Learned {
    pub speed: f64,
    /// The share of recent runs that it did not lose.
    pub reliability: f64,
    pub runs: u32,
    /// When the last one ended, in seconds since 1970.
    pub at: f64,
}

/// What has run there so far. Times are seconds since 1970.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Bill {
    /// Core-hours at their price, and period fees.
    pub cost: f64,
    pub core_hours: f64,
    /// Everything before this time is counted.
    pub metered_until: f64,
    /// The end of the last period in which anything ran.
    pub paid_until: f64,
    /// Charged to that period's budget.
    pub complaints: f64,
    /// The core-hours of that period that were the backlog of the one before.
    pub backlog: f64,
    /// Charged to the period before that one, if anything ran in it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub earlier_complaints: Option<f64>,
}
