//! Whether pods start on a node. One that starts none looks idle, and must not keep winning.

use crate::engine::Engine;
use crate::engine::model::{Progress, Seconds};
use crate::engine::state::{NodeState, Stage};

/// A pod that has waited this long for its node has failed to start.
const PATIENCE: Seconds = 180.0;
/// A failure is held against the node this long, unless a later pod starts there.
const MEMORY: Seconds = 1800.0;
const MOST_FAILURES: usize = 3;
/// Each failure costs as much as a load of about 90% would. The cost is finite, so that
/// pods that fail everywhere do not drive all others onto the few nodes that they missed.
const FAILURE_SLOPE: f64 = 3.0;

#[derive(Default)]
pub struct StartRecord {
    last_success: Option<Seconds>,
    refusals: Vec<Seconds>,
    /// Recent failures to start a pod, as of the last update of the node's outlook.
    pub failures: usize,
}

impl StartRecord {
    pub fn note_success(&mut self, now: Seconds) {
        self.last_success = Some(now);
    }

    pub fn note_refusal(&mut self, now: Seconds) {
        self.refusals.insert(0, now);
        self.refusals.truncate(MOST_FAILURES);
    }

    /// The risk to charge a pod that takes this share of the node.
    pub fn surcharge(&self, share: f64) -> f64 {
        FAILURE_SLOPE * self.failures as f64 * share
    }
}

impl Engine {
    pub(super) fn count_failed_starts(&self, state: &NodeState, now: Seconds) -> usize {
        let patience = PATIENCE.max(4.0 * self.settings.usage_interval);
        let stuck = state
            .pods
            .iter()
            .filter_map(|&id| match self.pods[id].stage {
                Stage::Bound {
                    at,
                    progress: Progress::Starting,
                } => (now - at > patience).then_some(at),
                _ => None,
            });
        let starts = &state.starts;
        let counts = |&at: &Seconds| {
            now - at < patience + MEMORY && starts.last_success.is_none_or(|last| last < at)
        };
        let failures = stuck.chain(starts.refusals.iter().copied()).filter(counts);
        failures.take(MOST_FAILURES).count()
    }
}
