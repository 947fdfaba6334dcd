//! What the engine keeps of a node's health, for placement and moves to read.

use serde::{Deserialize, Serialize};

use crate::engine::Engine;
use crate::engine::model::Seconds;

/// A pod is charged for a faulty node as for a load of about 95%, and for a predicted failure by
/// its probability, so that false alarms do not overload the other nodes.
const FAILING_SLOPE: f64 = 9.0;
/// A smaller share of the threshold does not bear on placement.
const NEGLIGIBLE_DOUBT: f64 = 0.1;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Risk {
    /// Of failing within the horizon. `None` with no model and no rising errors.
    pub probability: Option<f64>,
    /// The signals that raised it, and any faults.
    pub signals: Vec<String>,
    /// It is at the threshold or has a fault, or did so within a cool-down.
    pub is_failing: bool,
}

#[derive(Default)]
pub struct Health {
    pub risk: Risk,
    /// From 0 for a sound node to 1 for a failing one.
    pub doubt: f64,
    /// While it is failing: 1 for a fault, or else the probability at its last alarm.
    pub certainty: f64,
    /// For how many rounds on end it has raised the alarm.
    pub alarms: usize,
    last_alarm: Option<Seconds>,
    /// Since the monitor last looked.
    pub(super) tally: Tally,
}

#[derive(Default)]
pub(super) struct Tally {
    pub warnings: u32,
    pub restarts: u32,
    pub oom_kills: u32,
}

impl Health {
    /// The risk to charge a pod that takes this share of the node.
    pub fn surcharge(&self, share: f64) -> f64 {
        FAILING_SLOPE * self.certainty * share
    }

    pub fn count_restarts(&mut self, restarts: u32, is_oom_kill: bool) {
        let tally = &mut self.tally;
        tally.restarts = tally.restarts.saturating_add(restarts);
        tally.oom_kills += u32::from(is_oom_kill && restarts > 0);
    }

    pub(super) fn judge(
        &mut self,
        risk: Risk,
        has_fault: bool,
        [threshold, cool_down]: [f64; 2],
        now: Seconds,
    ) {
        let certainty = risk.probability.unwrap_or(0.0).max(has_fault.into());
        let nearness = certainty / threshold;
        let is_alarm = nearness >= 1.0;
        self.alarms = if is_alarm { self.alarms + 1 } else { 0 };
        self.last_alarm = is_alarm.then_some(now).or(self.last_alarm);
        let is_failing = (self.last_alarm).is_some_and(|at| (at..=at + cool_down).contains(&now));
        self.certainty = match () {
            () if is_alarm => certainty,
            () if is_failing => self.certainty,
            () => 0.0,
        };
        self.doubt = match () {
            () if is_failing => 1.0,
            () if nearness >= NEGLIGIBLE_DOUBT => nearness,
            () => 0.0,
        };
        self.risk = Risk { is_failing, ..risk };
    }
}

impl Engine {
    /// Counts a Warning event about the node.
    pub fn note_warning(&mut self, node: &str) {
        if let Some(id) = self.node_id(node) {
            let tally = &mut self.nodes[id].health.tally;
            tally.warnings = tally.warnings.saturating_add(1);
        }
    }
}
