//! The PodMove resource.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use kube::CustomResource;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::engine::moves::{Phase, Reason, Replacement};

/// The record of one move, written by Plimsoll before it evicts. Delete it to cancel the move.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema, CustomResource)]
#[kube(
    group = "plimsoll.dev",
    version = "v1alpha1",
    kind = "PodMove",
    namespaced
)]
#[kube(status = "PodMoveStatus", category = "plimsoll")]
#[kube(
    doc = "The record of one move, written by Plimsoll before it evicts. Delete it to cancel the move."
)]
#[kube(
    printcolumn = r#"{"name": "Pod", "type": "string", "jsonPath": ".spec.pod"}"#,
    printcolumn = r#"{"name": "Reason", "type": "string", "jsonPath": ".spec.reason"}"#,
    printcolumn = r#"{"name": "From", "type": "string", "jsonPath": ".spec.source"}"#,
    printcolumn = r#"{"name": "To", "type": "string", "jsonPath": ".spec.destination"}"#,
    printcolumn = r#"{"name": "Phase", "type": "string", "jsonPath": ".status.phase"}"#,
    printcolumn = r#"{"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"}"#,
    printcolumn = r#"{"name": "Message", "type": "string", "jsonPath": ".status.message", "priority": 1}"#
)]
#[serde(rename_all = "camelCase")]
pub struct PodMoveSpec {
    pub pod: String,
    /// The eviction names it, so a newer pod of the same name is safe.
    pub pod_uid: String,
    /// The pod's controller, as `Kind/name`.
    pub controller: String,
    /// What its history is kept under: the top owner, and a StatefulSet's pod.
    pub workload: String,
    pub member: Option<String>,
    pub scheduler_name: String,
    pub reason: Reason,
    pub source: String,
    /// Where room is held for the replacement.
    pub destination: String,
    /// Overload risk, where 1 is a node that is always full.
    pub risk_saved: f64,
    pub risk_added: f64,
}

#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct PodMoveStatus {
    /// Planned, Evicting and Evicted are under way. The others are outcomes.
    pub phase: Phase,
    pub message: String,
    pub changed_at: MicroTime,
    pub evicted_at: Option<MicroTime>,
    /// How often in a row the eviction has been refused.
    pub refusals: u16,
    pub replacement: Option<Replacement>,
}
