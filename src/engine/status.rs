//! Each node as the engine sees it.

use serde::{Deserialize, Serialize};

use super::Engine;
use super::failure::Risk;
use super::forecast::NodeForecast;
use super::model::{Node, PerResource, Resources, Seconds};
use super::state::NodeId;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct NodeStatus {
    pub name: String,
    pub pods: usize,
    /// Pods that count by an estimate, as they are chosen, starting or not yet measured.
    pub in_flight: usize,
    pub failed_starts: usize,
    pub failure: Risk,
    /// `None` without fresh usage, or until the models have been scored.
    pub forecast: Option<NodeForecast>,
    #[serde(flatten)]
    pub load: PerResource<Load>,
}

/// In cores or bytes.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Load {
    pub capacity: f64,
    pub allocatable: f64,
    pub requested: f64,
    /// By the whole machine. `None` without a fresh sample.
    pub used: Option<f64>,
    /// To set against allocatable.
    pub expected_peak: f64,
    /// From 0 to 1.
    pub risk: f64,
}

impl NodeStatus {
    pub fn risk(&self) -> f64 {
        self.load.cpu.risk + self.load.memory.risk
    }

    pub fn is_measured(&self) -> bool {
        self.load.cpu.used.is_some() && self.load.memory.used.is_some()
    }
}

impl Engine {
    /// One past the highest index that `node_status` knows.
    pub fn node_index_bound(&self) -> usize {
        self.nodes.index_bound()
    }

    /// By index, so that a caller who shares the engine can let placements run in between.
    pub fn node_status(&self, index: usize, now: Seconds) -> Option<NodeStatus> {
        self.nodes.at(index).map(|id| self.status_of(id, now))
    }

    /// The node at this index, with the room that pods other than those of Workflows leave.
    pub fn room_for_workflows(&self, index: usize) -> Option<(&Node, Resources)> {
        let state = &self.nodes[self.nodes.at(index)?];
        let pods = state.pods.iter().map(|&it| &self.pods[it]);
        let others = pods.filter(|it| {
            !self
                .workloads
                .name(it.workload)
                .owner
                .starts_with("Workflow/")
        });
        Some((
            &state.node,
            state.node.allocatable - others.map(|it| it.request).sum(),
        ))
    }

    pub fn status_of(&self, id: NodeId, now: Seconds) -> NodeStatus {
        let state = &self.nodes[id];
        NodeStatus {
            name: state.node.name.clone(),
            pods: state.pods.len(),
            in_flight: state.outlook.cpu.in_flight,
            failed_starts: state.starts.failures,
            failure: state.health.risk.clone(),
            forecast: state.record.forecast,
            load: PerResource::from_fn(|resource| {
                let outlook = &state.outlook[resource];
                Load {
                    capacity: state.node.capacity[resource],
                    allocatable: state.node.allocatable[resource],
                    requested: outlook.requested,
                    used: state.gauge.fresh(resource, now),
                    expected_peak: outlook.peak(),
                    risk: outlook.risk.min(1.0),
                }
            }),
        }
    }
}
