//! Node failures. The pods of a failed node are lost, and placed again.

use super::{EventKind, NodeId, Observer, World};
use crate::engine::model::Seconds;
use crate::sim::incidents;

/// Kubernetes takes 50 s to give up on a node, and then waits five minutes for it to come back.
const TOLERATED: Seconds = 350.0;
/// A move off a node that does not fail within this time was needless.
const HORIZON: Seconds = 7.0 * 86_400.0;

impl<O: Observer> World<'_, O> {
    pub(super) fn fail_nodes(&mut self, step: usize) {
        let (incidents, now) = (self.scenario.incidents, self.cluster.now);
        if incidents.is_empty() {
            return;
        }
        let mut health = incidents::health(incidents, self.cluster.nodes.len(), now);
        // An outage that is shorter than a step lasts one.
        let since = now - self.scenario.trace.step;
        let is_new = |start: Seconds| since < start && start <= now;
        for incident in incidents
            .iter()
            .filter(|it| !it.outage.is_empty() && is_new(it.outage.start))
        {
            health
                .get_mut(incident.node)
                .into_iter()
                .for_each(|it| it.is_down = true);
        }
        let failed =
            (0..health.len()).filter(|&it| health[it].is_down && !self.cluster.is_down(it));
        let failed: Vec<_> = failed.collect();
        self.cluster.health = health;
        failed.into_iter().for_each(|node| self.fail(node, step));
    }

    fn fail(&mut self, node: NodeId, step: usize) {
        let counts = self.scenario.counted.contains(&step);
        self.outcome.node_failures += f64::from(counts);
        for pod in self
            .cluster
            .bindings(node)
            .iter()
            .map(|it| it.pod)
            .collect::<Vec<_>>()
        {
            let Some(demand) = self.scenario.trace.pods[pod].demand_at(step) else {
                continue;
            };
            self.unplace(pod, node, EventKind::Lose);
            self.pending.push(pod);
            if counts {
                (self.outcome).count_loss(demand, TOLERATED + self.scenario.timing.restart);
            }
        }
    }

    pub(super) fn will_fail(&self, node: NodeId) -> bool {
        let soon = self.cluster.now..self.cluster.now + HORIZON;
        let mut incidents = self.scenario.incidents.iter().filter(|it| it.node == node);
        incidents.any(|it| !it.outage.is_empty() && soon.contains(&it.outage.start))
    }
}
