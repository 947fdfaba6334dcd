//! Empties a node if all its pods fit on others that are in use, and otherwise moves none.

use std::sync::Arc;

use super::{Mode, Reason, Turns};
use crate::engine::Engine;
use crate::engine::model::{Resource, Seconds, Stay};

/// The share of the hourly cap that is left for relief.
const KEPT_FOR_RELIEF: f64 = 0.25;

/// The UID of the pod that keeps the node in use, and why.
pub type Obstacle = (Arc<str>, Stay);

pub fn drain(engine: &mut impl Turns, node: &str, now: Seconds) -> Result<(), Obstacle> {
    let pods = engine.pods_to_drain(node, now)?;
    let budget = engine.settings.moves.risk_per_node;
    let mut spent = 0.0;
    for (done, uid) in pods.iter().enumerate() {
        engine.pause();
        let added = engine.rehouse(uid, budget - spent, now);
        match engine.noting_volumes(uid, added) {
            Ok(added) => spent += added,
            Err(stay) => {
                for uid in &pods[..done] {
                    engine.pause();
                    engine.withdraw(uid, now);
                }
                return Err((uid.clone(), stay));
            }
        }
    }
    let is_on = engine.settings.moves.rebalance == Mode::On;
    if let Some(id) = engine.node_id(node) {
        engine.nodes[id].standing.is_set_aside = Some(is_on);
    }
    engine.moves.last_drain = Some(now);
    for uid in &pods {
        engine.pause();
        engine.announce(uid, now);
    }
    Ok(())
}

impl Engine {
    /// The node's pods, largest first, if every one of them may move.
    fn pods_to_drain(&self, node: &str, now: Seconds) -> Result<Vec<Arc<str>>, Obstacle> {
        let Some(state) = self.node_id(node).map(|id| &self.nodes[id]) else {
            return Ok(Vec::new());
        };
        let tenants = self
            .pods_on(state)
            .filter(|it| it.is_tenant() && !it.is_leaving());
        let allowed = self.moves_left(KEPT_FOR_RELIEF);
        for (count, pod) in tenants.clone().enumerate() {
            let is_known = self.workloads.learned(pod.workload, Resource::Cpu);
            let verdict = match self.may_plan(pod, Reason::Consolidation, now) {
                Ok(()) if is_known.is_none() => Err(Stay::Unmeasured),
                Ok(()) if count >= allowed => Err(Stay::Capped),
                verdict => verdict,
            };
            verdict.map_err(|stay| (pod.uid.clone(), stay))?;
        }
        let sized = tenants.map(|pod| {
            let requested = pod.request.cpu / state.outlook.cpu.allocatable;
            let size = self.share_of(pod, now).size_on(state).max(requested);
            (pod.uid.clone(), size)
        });
        let mut pods: Vec<_> = sized.collect();
        pods.sort_by(|a, b| b.1.total_cmp(&a.1));
        Ok(pods.into_iter().map(|(uid, _)| uid).collect())
    }

    /// Holds room for the pod, and returns the risk that it adds there.
    fn rehouse(&mut self, uid: &str, most: f64, now: Seconds) -> Result<f64, Stay> {
        let pod = &self.pods[self.pods.find(uid).ok_or(Stay::Leaving)?];
        self.may_plan(pod, Reason::Consolidation, now)?;
        let target = self.leanest_target(pod, &self.share_of(pod, now), now)?;
        if target.added > most {
            return Err(Stay::NoSaferNode);
        }
        let entry = self.draft(pod, Reason::Consolidation, 0.0, target, now);
        self.open_move(entry, now);
        Ok(target.added)
    }
}
