//! What `serve` tells `status` and `explain`. CPU is in cores and memory in bytes.

use serde::{Deserialize, Serialize};

use crate::engine::failure::Summary;
use crate::engine::forecast::Standing;
use crate::engine::model::{PerResource, Pod};
use crate::engine::moves::{Advice, Mode, Pause, Savings, Stuck};
use crate::engine::place::Explanation;
use crate::engine::status::NodeStatus;

#[derive(Debug, Serialize, Deserialize)]
pub struct Status {
    pub leader: bool,
    pub ready: bool,
    /// How many have a history.
    pub workloads: usize,
    pub history_seconds: f64,
    pub shadow: ShadowTotals,
    pub moves: MovesReport,
    pub failures: Summary,
    pub is_evacuation_halted: bool,
    pub models: Option<PerResource<Standing>>,
    pub nodes: Vec<NodeStatus>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct MovesReport {
    pub mode: Mode,
    pub pause: Pause,
    /// What keeps the controller from its work, if anything does.
    pub problem: Option<String>,
    pub under_way: usize,
    pub stuck: Vec<Stuck>,
    pub emptied_nodes: usize,
    /// Since this process started.
    pub savings: Savings,
    pub advice: Advice,
}

/// Other schedulers' placements since this process started.
#[derive(Debug, Serialize, Deserialize)]
pub struct ShadowTotals {
    pub as_safe: u64,
    pub safer_node: u64,
    /// Pods with rules that only a scheduler can check.
    pub skipped: u64,
    pub actual_risk: f64,
    pub plimsoll_risk: f64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct PodReport {
    pub namespace: String,
    pub pod: String,
    pub uid: String,
    /// Where the pod is bound, if it is.
    pub node: Option<String>,
    pub source: Source,
    #[serde(flatten)]
    pub explanation: Explanation,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Source {
    /// The answer that the scheduler was given.
    Placement,
    /// What Plimsoll would have chosen when another scheduler placed the pod.
    Shadow,
    /// What it would choose now, as it has no record of the pod's placement.
    Preview,
}

impl PodReport {
    pub fn new(pod: &Pod, source: Source, explanation: Explanation) -> Self {
        Self {
            namespace: pod.workload.namespace.clone(),
            pod: pod.name.clone(),
            uid: pod.uid.clone(),
            node: None,
            source,
            explanation,
        }
    }
}
