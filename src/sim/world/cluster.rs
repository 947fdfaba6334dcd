//! What a policy may know: the API server's view, and delayed metrics. Never a pod's future.

use std::sync::Arc;

use crate::engine::model::{MIB, Resources, Seconds};
use crate::sim::fleet::{Fleet, Node};
use crate::sim::incidents::Health;
use crate::sim::trace;

/// An index into [`Cluster::nodes`].
pub type NodeId = usize;
/// Pods are numbered from 0 as they are created, which is their order in the trace.
pub type PodId = usize;

#[derive(Clone, Debug)]
pub struct PodSpec {
    pub id: PodId,
    pub name: Arc<str>,
    pub workload: Arc<str>,
    pub requests: Resources,
}

impl PodSpec {
    /// Requests as kube-scheduler scores them: an unset one counts as 100m or 200Mi.
    pub fn scored_requests(&self) -> Resources {
        self.requests_or(Resources::new(0.1, 200.0 * MIB), Resources::new(1.0, 1.0))
    }

    /// Each request times its factor, or `unset` where there is none.
    pub fn requests_or(&self, unset: Resources, factor: Resources) -> Resources {
        Resources::from_fn(|r| match self.requests[r] {
            0.0 => unset[r],
            request => request * factor[r],
        })
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Binding {
    pub pod: PodId,
    pub time: Seconds,
}

/// One scrape. It shows served usage, which cannot exceed a node's capacity.
#[derive(Clone, Debug)]
pub struct UsageRound {
    /// When it was taken: the metric delay before it arrives, so at first negative.
    pub time: Seconds,
    /// By node: the sum of its entries in `pods`.
    pub nodes: Vec<Resources>,
    /// The pods that had started by `time`, node by node. Some may have ended since.
    pub pods: Vec<PodSample>,
}

#[derive(Clone, Copy, Debug)]
pub struct PodSample {
    pub pod: PodId,
    pub node: NodeId,
    pub usage: Resources,
}

pub struct Cluster<'a> {
    /// Seconds since the trace's start.
    pub now: Seconds,
    pub nodes: &'a [Node],
    /// By node, or empty if no node ever fails.
    pub health: Vec<Health>,
    pods: Vec<PodSpec>,
    held: Vec<Held>,
}

#[derive(Clone, Default)]
struct Held {
    bindings: Vec<Binding>,
    requested: Resources,
    scored_requests: Resources,
}

impl<'a> Cluster<'a> {
    pub(in crate::sim) fn new(fleet: &'a Fleet) -> Self {
        Self {
            now: 0.0,
            nodes: &fleet.nodes,
            health: Vec::new(),
            pods: Vec::new(),
            held: vec![Held::default(); fleet.nodes.len()],
        }
    }

    /// Any pod created so far, ended or not.
    pub fn pod(&self, pod: PodId) -> &PodSpec {
        &self.pods[pod]
    }

    pub fn pods_seen(&self) -> usize {
        self.pods.len()
    }

    /// The pods on the node now, oldest first.
    pub fn bindings(&self, node: NodeId) -> &[Binding] {
        &self.held[node].bindings
    }

    pub fn requested(&self, node: NodeId) -> Resources {
        self.held[node].requested
    }

    /// The sum of [`PodSpec::scored_requests`].
    pub fn scored_requests(&self, node: NodeId) -> Resources {
        self.held[node].scored_requests
    }

    pub fn is_down(&self, node: NodeId) -> bool {
        self.health.get(node).is_some_and(|it| it.is_down)
    }

    /// kube-scheduler's own filters: requests, pod count and taints.
    pub fn fits(&self, pod: &PodSpec, node: NodeId) -> bool {
        let (is_down, held, node) = (self.is_down(node), &self.held[node], &self.nodes[node]);
        !is_down
            && (held.requested + pod.requests).fits_in(node.capacity)
            && node.max_pods.is_none_or(|max| held.bindings.len() < max)
            && node.is_schedulable()
    }

    pub(in crate::sim) fn create(&mut self, pod: &trace::Pod, requests: Resources) -> PodId {
        let id = self.pods.len();
        self.pods.push(PodSpec {
            id,
            name: pod.name.clone(),
            workload: pod.workload.clone(),
            requests,
        });
        id
    }

    pub(in crate::sim) fn bind(&mut self, pod: PodId, node: NodeId) {
        let time = self.now;
        self.held[node].bindings.push(Binding { pod, time });
        self.add_up(node);
    }

    pub(super) fn unbind(&mut self, pod: PodId, node: NodeId) {
        self.held[node]
            .bindings
            .retain(|binding| binding.pod != pod);
        self.add_up(node);
    }

    /// From scratch, so that rounding does not build up.
    fn add_up(&mut self, node: NodeId) {
        let held = &mut self.held[node];
        let pods = held.bindings.iter().map(|binding| &self.pods[binding.pod]);
        held.requested = pods.clone().map(|pod| pod.requests).sum();
        held.scored_requests = pods.map(PodSpec::scored_requests).sum();
    }
}
