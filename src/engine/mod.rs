//! Decisions. Synchronous, with no Kubernetes client, files or clock: time is an argument.
//!
//! A caller reports nodes and pods (`membership`), then usage in rounds (`observe`),
//! and asks where a pod should go (`place`). The cluster and the simulator use the
//! same entry points.

pub mod batch;
pub mod duration;
pub mod failure;
pub mod forecast;
pub mod fuzzy;
pub mod history;
mod membership;
pub mod model;
pub mod moves;
mod observe;
pub mod place;
pub mod rehouse;
pub mod search;
pub mod settings;
mod state;
pub mod status;
#[cfg(test)]
pub(crate) mod tests;

use history::Workloads;
pub use observe::Refresh;
use place::{Ledger, Neighbours, Replicas, SlotWeights};
pub use settings::Settings;
pub use state::{NodeId, PodId};
use state::{Nodes, Pods};

pub struct Engine {
    settings: Settings,
    nodes: Nodes,
    pods: Pods,
    workloads: Workloads,
    ledger: Ledger,
    replicas: Replicas,
    neighbours: Neighbours,
    slot_weights: SlotWeights,
    moves: moves::Moves,
}

impl Engine {
    pub fn new(settings: Settings) -> Self {
        Self::resume(settings, history::Calendar::default(), [])
    }

    /// An engine that starts from stored history.
    pub fn resume(
        settings: Settings,
        calendar: history::Calendar,
        saved: impl IntoIterator<Item = history::SavedWorkload>,
    ) -> Self {
        let mut workloads = Workloads::new(settings.max_workloads, settings.usage_interval);
        workloads.calendar = calendar;
        saved.into_iter().for_each(|saved| workloads.restore(saved));
        Self {
            settings,
            nodes: Nodes::default(),
            pods: Pods::default(),
            workloads,
            ledger: Ledger::default(),
            replicas: Replicas::default(),
            neighbours: Neighbours::default(),
            slot_weights: SlotWeights::new(&calendar),
            moves: moves::Moves::default(),
        }
    }

    pub fn workloads(&self) -> &Workloads {
        &self.workloads
    }
}
