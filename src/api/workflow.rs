//! The Workflow resource.
//!
//! A task is not a pod template: it cannot name a service account, a host path or a privilege.

use std::collections::BTreeMap;

use k8s_openapi::api::core::v1::EnvVar;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::conditions::Condition;
use super::supplier::Amounts;
use super::units::{Amount, Span};

/// The labels of a shard's Job and pod.
pub const WORKFLOW_LABEL: &str = "plimsoll.dev/workflow";
pub const TASK_LABEL: &str = "plimsoll.dev/task";
pub const SUPPLIER_LABEL: &str = "plimsoll.dev/supplier";

#[derive(Clone, Debug, Default, Serialize, Deserialize, JsonSchema, CustomResource)]
#[kube(group = "plimsoll.dev", version = "v1alpha1", kind = "Workflow")]
#[kube(namespaced, status = "WorkflowStatus", category = "plimsoll")]
#[kube(doc = "Tasks that Plimsoll runs as Jobs on EdgeSuppliers, if they are worth their cost.")]
#[kube(
    printcolumn = r#"{"name": "Phase", "type": "string", "jsonPath": ".status.phase"}"#,
    printcolumn = r#"{"name": "Shards", "type": "string", "jsonPath": ".status.progress"}"#,
    printcolumn = r#"{"name": "Cost", "type": "number", "jsonPath": ".status.cost"}"#,
    printcolumn = r#"{"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"}"#,
    printcolumn = r#"{"name": "Message", "type": "string", "jsonPath": ".status.message"}"#
)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
#[schemars(!deny_unknown_fields)]
pub struct WorkflowSpec {
    /// Earned if all finishes by the deadline. Without it, the Workflow is always admitted.
    #[schemars(range(min = 0))]
    pub payment: Option<f64>,
    /// Counted from its creation.
    pub deadline: Option<Span>,
    /// profit: the least cost by the deadline, if the payment covers it. cost: the same, whatever the payment. makespan: the earliest end.
    pub objective: Option<Objective>,
    /// Per core-hour, charged to the supplier's complaint budget.
    #[schemars(range(min = 0))]
    pub complaint_rate: Option<f64>,
    /// The most that it may cost, with the whole fee of each period in which it runs.
    #[schemars(range(min = 0))]
    pub spending_cap: Option<f64>,
    /// The least `security` that a supplier must have.
    #[schemars(range(min = 0, max = 1))]
    pub security: Option<f64>,
    /// Start no more shards. Those that run may finish.
    pub suspend: Option<bool>,
    /// Stop all shards, for good.
    pub cancel: Option<bool>,
    #[schemars(length(min = 1, max = 10_000))]
    #[schemars(extend("x-kubernetes-list-type" = "map", "x-kubernetes-list-map-keys" = ["name"]))]
    pub tasks: Vec<Task>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Objective {
    Profit,
    Makespan,
    Cost,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
#[schemars(!deny_unknown_fields)]
pub struct Task {
    #[schemars(length(min = 1, max = 253))]
    pub name: String,
    /// It starts when every shard of these tasks has finished.
    pub depends_on: Option<Vec<String>>,
    /// The data that it takes from other tasks, by their names. It waits for those too.
    pub inputs: Option<BTreeMap<String, Amount>>,
    /// Copies, which may run on different suppliers. Each finds its index in PLIMSOLL_SHARD. Default: 1.
    #[schemars(range(min = 1, max = 1_000_000))]
    pub shards: Option<u32>,
    /// Of one shard, at speed 1.
    pub duration: Span,
    /// The requests of one shard. Default: one core.
    pub resources: Option<Amounts>,
    /// How often a shard that fails is run again. Default: 2.
    #[schemars(range(max = 100))]
    pub retries: Option<u32>,
    #[schemars(required)]
    pub image: Option<String>,
    pub command: Option<Vec<String>>,
    pub args: Option<Vec<String>>,
    pub env: Option<Vec<EnvVar>>,
    pub volumes: Option<Vec<Volume>>,
    /// Run as this user with no capabilities, as the restricted Pod Security level demands.
    #[schemars(range(min = 1))]
    pub run_as_user: Option<u32>,
    /// Given to its pods.
    pub annotations: Option<BTreeMap<String, String>>,
}

/// One of claim, configMap and secret or, with none, an empty scratch folder.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
#[schemars(!deny_unknown_fields)]
pub struct Volume {
    pub mount_path: String,
    /// The name of a PersistentVolumeClaim.
    pub claim: Option<String>,
    pub config_map: Option<String>,
    pub secret: Option<String>,
    pub read_only: Option<bool>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Phase {
    #[default]
    Pending,
    Invalid,
    Refused,
    Admitted,
    Running,
    Suspended,
    Succeeded,
    Failed,
    Cancelled,
}

impl Phase {
    pub const ALL: [Self; 9] = [
        Self::Pending,
        Self::Invalid,
        Self::Refused,
        Self::Admitted,
        Self::Running,
        Self::Suspended,
        Self::Succeeded,
        Self::Failed,
        Self::Cancelled,
    ];

    pub fn is_final(self) -> bool {
        matches!(self, Self::Succeeded | Self::Failed | Self::Cancelled)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct WorkflowStatus {
    pub phase: Phase,
    pub message: String,
    pub conditions: Vec<Condition>,
    /// Finished shards, of all.
    pub progress: String,
    /// What its ended shards cost, with the whole fee of each period in which they ran.
    pub cost: f64,
    /// The payment, once it has finished in time.
    pub earned: f64,
    /// By the name of the task.
    pub tasks: BTreeMap<String, TaskStatus>,
    /// By the name of the supplier.
    pub suppliers: BTreeMap<String, Charges>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct TaskStatus {
    /// The shards that have succeeded, such as `0-39,42`.
    pub done: String,
    /// By shard, for those that are being run again.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub reruns: BTreeMap<String, Rerun>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Rerun {
    /// The runs that are over.
    pub attempts: u32,
    /// Those among them that count against `retries`.
    pub failures: u32,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Charges {
    pub core_hours: f64,
    pub cost: f64,
    /// The periods whose fee is in the cost, numbered from 1970.
    pub periods: String,
}
