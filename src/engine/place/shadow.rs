//! What Plimsoll would choose for a pod that it was not asked about.

use super::candidate::Trial;
use super::explain::Explanation;
use crate::engine::Engine;
use crate::engine::model::{Pod, Seconds};
use crate::engine::state::{NodeId, NodeState};

/// As many nodes as kube-scheduler offers in the largest cluster.
const SAMPLE: usize = 500;

/// Another scheduler's choice beside Plimsoll's.
#[derive(Clone, Debug)]
pub struct Shadow {
    /// The risk that the pod adds where it went.
    pub actual_risk: f64,
    /// Whether Plimsoll would have refused that node for a safer one.
    pub had_safer_node: bool,
    /// Plimsoll's choice.
    pub explanation: Explanation,
}

impl Engine {
    /// Judges the binding of a pod that the engine does not hold yet. `None` if the pod
    /// has rules that only a scheduler can check, as a safer node might break them.
    pub fn shadow(&self, pod: &Pod, actual: &str) -> Option<Shadow> {
        if pod.constraints.has_opaque_rules || self.neighbours.about(pod).any(|it| it.forbids) {
            return None;
        }
        let offered = self.sample_feasible(pod, Some(self.node_id(actual)?));
        let trial = Trial::new(self, pod, &offered);
        let decision = self.decide(pod, &trial, &offered)?;
        let mut actual = trial.screen(0, offered[0]);
        trial.inspect(&mut actual);
        Some(Shadow {
            actual_risk: actual.added_risk(),
            had_safer_node: !actual.is_safe(decision.bar),
            explanation: self.explain(pod, &trial, &decision),
        })
    }

    /// Where the pod would go if it were placed now, by requests, selectors and taints alone.
    pub fn preview(&mut self, pod: &Pod, now: Seconds) -> Option<Explanation> {
        // A pod that is held already is lifted off its node, or it would count twice there.
        let lifted = self.pods.find(&pod.uid).map(|id| {
            let held = &self.pods[id];
            (
                self.nodes[held.node].node.name.clone(),
                held.stage,
                held.gauge,
            )
        });
        self.remove_pod(&pod.uid, now);
        let current = lifted.as_ref().and_then(|(node, ..)| self.node_id(node));
        let offered = self.sample_feasible(pod, current);
        let trial = Trial::new(self, pod, &offered);
        let decision = self.decide(pod, &trial, &offered);
        let explanation = decision.map(|decision| self.explain(pod, &trial, &decision));

        if let Some((node, stage, gauge)) = lifted {
            let node = self.nodes.find_or_add(&node);
            let id = self.put_pod(pod, node, stage, now);
            self.pods[id].gauge = gauge;
            self.update_outlook(node, super::Change::Details, now);
        }
        explanation
    }

    /// `first`, then the nodes after it that can take the pod, as a scheduler would sample them.
    fn sample_feasible(&self, pod: &Pod, first: Option<NodeId>) -> Vec<NodeId> {
        let fits = |state: &NodeState| {
            (state.requested() + pod.request).fits_in(state.node.allocatable)
                && state.pods.len() < state.node.max_pods
                && pod.constraints.allow(&state.node)
        };
        let after = self.nodes.listed().filter(|(id, _)| Some(*id) > first);
        let before = self.nodes.listed().take_while(|(id, _)| Some(*id) < first);
        let feasible = after.chain(before).filter(|(_, state)| fits(state));
        let ids = first.into_iter().chain(feasible.map(|(id, _)| id));
        ids.take(SAMPLE).collect()
    }
}
