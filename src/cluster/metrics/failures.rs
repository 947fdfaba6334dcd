//! The metrics of failure prediction.

use prometheus::Gauge;

use super::Builder;
use crate::api::reports::Status;

pub struct FailureMetrics {
    failing: Gauge,
    highest: Gauge,
    halted: Gauge,
    has_model: Gauge,
    logged: Gauge,
}

impl FailureMetrics {
    #[rustfmt::skip]
    pub(super) fn new(builder: &Builder) -> prometheus::Result<Self> {
        Ok(Self {
            failing: builder.one(Gauge::new("nodes_failing", "Nodes that have a fault or are predicted to fail."))?,
            highest: builder.one(Gauge::new("node_failure_probability_max", "The highest chance of any node to fail within the horizon."))?,
            halted: builder.one(Gauge::new("evacuation_halted", "1 while too many nodes are failing for any to be emptied."))?,
            has_model: builder.one(Gauge::new("failure_model_active", "1 if a trained model judges nodes, and 0 if the plain rule does."))?,
            logged: builder.one(Gauge::new("node_failures_logged", "Unplanned node failures in the stored history."))?,
        })
    }

    pub(super) fn show(&self, status: &Status) {
        let risks = || status.nodes.iter().map(|node| &node.failure);
        let probabilities = risks().filter_map(|it| it.probability);
        self.failing
            .set(risks().filter(|it| it.is_failing).count() as f64);
        self.highest.set(probabilities.fold(0.0, f64::max));
        self.halted.set(status.is_evacuation_halted.into());
        self.has_model.set(status.failures.has_model.into());
        self.logged.set(status.failures.failures as f64);
    }
}
