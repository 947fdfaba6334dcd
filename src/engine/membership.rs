//! Nodes and pods coming, changing and going.

use std::sync::Arc;

use super::Engine;
use super::history::Gauge;
use super::model::{Node, Pod, Progress, Seconds};
use super::place::Change;
use super::state::{NodeId, PodId, PodState, Stage};

impl Engine {
    /// Adds the node, or updates the one of that name.
    pub fn set_node(&mut self, node: Node, now: Seconds) -> NodeId {
        let id = self.nodes.find_or_add(&node.name);
        let zone = node.zone.as_ref().map(|zone| self.nodes.zone_id(zone));
        let state = &mut self.nodes[id];
        (state.node, state.zone, state.is_listed) = (node, zone, true);
        for &pod in &state.pods {
            let pod = &mut self.pods[pod];
            if pod.zone != zone {
                self.replicas.remove(pod);
                pod.zone = zone;
                self.replicas.add(pod);
            }
        }
        self.update_outlook(id, Change::Details, now);
        id
    }

    pub fn remove_node(&mut self, name: &str) {
        if let Some(id) = self.nodes.find(name) {
            self.nodes[id].is_listed = false;
            self.nodes.drop_if_unused(id);
        }
    }

    pub fn node_id(&self, name: &str) -> Option<NodeId> {
        self.nodes.find(name).filter(|&id| self.nodes[id].is_listed)
    }

    pub fn node_names(&self) -> impl Iterator<Item = &str> {
        self.nodes.listed().map(|(_, state)| &*state.node.name)
    }

    /// Adds a bound pod, or updates the one with that UID. This settles its ledger entry.
    pub fn set_pod(&mut self, pod: &Pod, node: &str, progress: Progress, now: Seconds) -> PodId {
        let before = self.pods.find(&pod.uid).map(|id| &self.pods[id]);
        let restarts = before.map_or(0, |it| pod.restarts.saturating_sub(it.restarts));
        let (at, was) = match before.map(|it| it.stage) {
            Some(Stage::Bound { at, progress }) => (at, progress),
            _ => (now, Progress::Starting),
        };
        let node = self.nodes.find_or_add(node);
        self.nodes[node]
            .health
            .count_restarts(restarts, pod.was_oom_killed);
        let is_running = |progress| matches!(progress, Progress::Running { .. });
        if is_running(progress) && !is_running(was) {
            self.nodes[node].starts.note_success(now);
        }
        self.put_pod(pod, node, Stage::Bound { at, progress }, now)
    }

    /// Forgets a pod that has ended, or the choice that is held for it.
    pub fn remove_pod(&mut self, uid: &str, now: Seconds) {
        if let Some(id) = self.pods.find(uid) {
            let pod = self.unlink(id);
            self.after_departure(&pod, now);
        }
    }

    /// Notes that the pod's node has refused to run it. Call this before removing it.
    pub fn note_refusal(&mut self, uid: &str, now: Seconds) {
        if let Some(id) = self.pods.find(uid) {
            self.nodes[self.pods[id].node].starts.note_refusal(now);
        }
    }

    /// Whether the pod is bound, or has a choice held for it.
    pub fn knows_pod(&self, uid: &str) -> bool {
        self.pods.find(uid).is_some()
    }

    /// The bound pod of that name.
    pub fn pod_id(&self, namespace: &str, name: &str) -> Option<PodId> {
        self.pods.find_path(&path(namespace, name))
    }

    /// The UID and the node of the bound pod of that name.
    pub fn binding(&self, namespace: &str, name: &str) -> Option<(&str, &str)> {
        let pod = &self.pods[self.pod_id(namespace, name)?];
        Some((&pod.uid, &self.nodes[pod.node].node.name))
    }

    pub fn bound_pod_uids(&self) -> impl Iterator<Item = &Arc<str>> {
        let bound = |pod: &&PodState| matches!(pod.stage, Stage::Bound { .. });
        self.pods.iter().filter(bound).map(|pod| &pod.uid)
    }

    pub(super) fn put_pod(&mut self, pod: &Pod, node: NodeId, stage: Stage, now: Seconds) -> PodId {
        let old = self.pods.find(&pod.uid).map(|id| self.unlink(id));
        let workload = self.workloads.hold(&pod.workload, pod.request);
        let state = PodState {
            uid: pod.uid.as_str().into(),
            path: path(&pod.workload.namespace, &pod.name).into(),
            workload,
            request: pod.request,
            node,
            zone: self.nodes[node].zone,
            replica_set: pod.replica_set.as_deref().map(Box::from),
            portrait: self.portrait(pod),
            stage,
            setup_time: pod.setup_time,
            restarts: pod.restarts,
            gauge: old.as_ref().map_or(Gauge::default(), |old| old.gauge),
        };
        self.replicas.add(&state);
        self.neighbours.add(&pod.constraints.neighbours);
        let id = self.pods.insert(state);
        self.nodes[node].pods.push(id);
        self.enrol(id, old.as_ref().is_none_or(|old| old.node != node), now);

        match old {
            Some(old) if (old.node, old.workload) == (node, workload) => {
                self.workloads.release(old.workload);
                self.update_outlook(node, Change::Details, now);
            }
            Some(old) => {
                self.after_departure(&old, now);
                self.update_outlook(node, Change::Departure, now);
            }
            None => self.update_outlook(node, Change::Arrival(workload), now),
        }
        id
    }

    /// Takes the pod out of every index. Its slot is the next to be used, so a pod that
    /// is put straight back keeps its id.
    fn unlink(&mut self, id: PodId) -> PodState {
        let pod = self.pods.remove(id);
        self.replicas.remove(&pod);
        self.neighbours.remove(&pod.portrait.constraints.neighbours);
        self.strike_off(id, &pod);
        self.nodes[pod.node].pods.retain(|&other| other != id);
        pod
    }

    fn after_departure(&mut self, pod: &PodState, now: Seconds) {
        self.workloads.release(pod.workload);
        self.update_outlook(pod.node, Change::Departure, now);
        self.nodes.drop_if_unused(pod.node);
    }
}

fn path(namespace: &str, name: &str) -> String {
    [namespace, name].join("/")
}
