//! A pod, as placement sees it.

use super::{Labels, Node, PodMatcher, Resources, Rules, Seconds, Selector, Taint, TaintEffect};

#[derive(Clone, Debug, Default)]
pub struct Pod {
    pub uid: String,
    pub name: String,
    pub workload: Workload,
    /// Pods that share this value are replicas, to be spread over hosts and zones.
    pub replica_set: Option<String>,
    pub request: Resources,
    pub labels: Labels,
    pub constraints: Constraints,
    pub rules: Rules,
    /// What image pulls and init containers took of its age. Its warm-up begins after that.
    pub setup_time: Seconds,
    /// Of all its containers.
    pub restarts: u32,
    /// Whether the latest of those was for want of memory.
    pub was_oom_killed: bool,
    /// The node on which the scheduler has preempted pods for this one.
    pub nominated_node: Option<String>,
}

impl Pod {
    /// An unconstrained pod whose name is also its UID.
    pub fn new(name: impl Into<String>, workload: Workload, request: Resources) -> Self {
        let name = name.into();
        Self {
            uid: name.clone(),
            name,
            workload,
            request,
            ..Self::default()
        }
    }
}

/// What history is kept under: pods that are expected to use the same.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
pub struct Workload {
    pub namespace: String,
    /// The top owner, such as `Deployment/web`.
    pub owner: String,
    /// Sets apart one owner's unlike pods: a StatefulSet's ordinals, a DaemonSet's nodes.
    pub member: Option<String>,
}

impl Workload {
    pub fn new(namespace: impl Into<String>, owner: impl Into<String>) -> Self {
        Self {
            namespace: namespace.into(),
            owner: owner.into(),
            member: None,
        }
    }
}

impl std::fmt::Display for Workload {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(out, "{}/{}", self.namespace, self.owner)?;
        self.member.iter().try_for_each(|it| write!(out, "/{it}"))
    }
}

/// How far a bound pod has come.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Progress {
    /// Waiting for its node.
    Starting,
    /// Waiting for something that is no fault of its node, such as a missing image.
    Blocked,
    Running {
        since: Seconds,
    },
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Constraints {
    pub tolerations: Vec<Toleration>,
    pub node_selector: Selector,
    /// If there are any, a node must match one.
    pub required_nodes: Vec<Selector>,
    /// Preferred node affinity, with its weights.
    pub preferred_nodes: Vec<(i32, Selector)>,
    /// Whether it has soft preferences, which the scheduler's own plugins must score.
    pub has_preferences: bool,
    /// Whether it has hard rules that only the scheduler can check, such as volumes or host ports.
    pub has_opaque_rules: bool,
    /// The pods that it wants near, or away, once it is placed.
    pub neighbours: Vec<PodMatcher>,
}

impl Constraints {
    /// The node's taints with this effect that the pod does not tolerate.
    pub fn untolerated(&self, node: &Node, effect: TaintEffect) -> usize {
        node.taints
            .iter()
            .filter(|taint| taint.effect == effect && !self.tolerates(taint))
            .count()
    }

    pub fn tolerates(&self, taint: &Taint) -> bool {
        self.tolerations.iter().any(|it| it.covers(taint))
    }

    /// Whether the node's labels and taints let the pod in.
    pub fn allow(&self, node: &Node) -> bool {
        !node.cordoned && self.tolerate(node) && self.select(node)
    }

    pub fn tolerate(&self, node: &Node) -> bool {
        self.untolerated(node, TaintEffect::NoSchedule) == 0
            && self.untolerated(node, TaintEffect::NoExecute) == 0
    }

    pub fn select(&self, node: &Node) -> bool {
        let matches = |selector: &Selector| selector.matches(&node.labels);
        matches(&self.node_selector)
            && (self.required_nodes.is_empty() || self.required_nodes.iter().any(matches))
    }

    /// The summed weight of the preferred node affinities that the node meets.
    pub fn liking_for(&self, node: &Node) -> i64 {
        self.preferred_nodes
            .iter()
            .filter(|(_, selector)| selector.matches(&node.labels))
            .map(|(weight, _)| i64::from(*weight))
            .sum()
    }
}

/// A field that is `None` matches anything.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Toleration {
    pub key: Option<String>,
    pub value: Option<String>,
    pub effect: Option<TaintEffect>,
}

impl Toleration {
    fn covers(&self, taint: &Taint) -> bool {
        self.key.as_ref().is_none_or(|key| *key == taint.key)
            && self.value.as_ref().is_none_or(|it| *it == taint.value)
            && self.effect.is_none_or(|effect| effect == taint.effect)
    }
}
