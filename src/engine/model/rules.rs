//! What decides whether a running pod may be moved, and where its replacement may go.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{PodMatcher, Selector};

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Rules {
    /// What keeps the pod where it is, whatever the load.
    pub anchor: Option<Stay>,
    pub scheduler: String,
    /// Required affinity and anti-affinity.
    pub peers: Vec<PeerRule>,
    pub spreads: Vec<SpreadRule>,
    pub host_ports: Vec<i32>,
    /// Requests other than CPU and memory, in whole units.
    pub other_requests: BTreeMap<String, u64>,
    /// The names of its PersistentVolumeClaims.
    pub claims: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct PeerRule {
    /// A pod is a peer if any of these matches it.
    pub pods: Vec<PodMatcher>,
    pub topology_key: String,
    pub repels: bool,
}

/// A topology spread constraint that the scheduler will not break.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct SpreadRule {
    pub selector: Selector,
    pub topology_key: String,
    pub max_skew: usize,
    pub min_domains: usize,
    /// Whether nodes that the pod's selectors, or its tolerations, rule out are left uncounted.
    pub honours_selectors: bool,
    pub honours_taints: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct NodeRules {
    /// Allocatable amounts other than CPU and memory, in whole units.
    pub other_allocatable: BTreeMap<String, u64>,
    /// Marked so that no pod is moved off it.
    pub is_undisruptable: bool,
    /// Marked so that it is never emptied.
    pub is_kept: bool,
}

/// Why a pod is not moved.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, thiserror::Error)]
#[serde(rename_all = "snake_case")]
pub enum Stay {
    #[error("it belongs to its node")]
    Resident,
    #[error("no ReplicaSet or StatefulSet would replace it")]
    NoReplacement,
    #[error("it is marked not to be evicted")]
    OptedOut,
    #[error("it is system-critical")]
    Critical,
    #[error("it has local storage")]
    LocalStorage,
    #[error("it has rules that only the scheduler can check")]
    Unverifiable,
    #[error("its volumes have not been looked up yet")]
    UnknownVolumes,
    #[error("it shares a volume with a pod beside it")]
    SharedVolume,
    #[error("it is terminating")]
    Leaving,
    #[error("it is not ready")]
    Unready,
    #[error("Plimsoll would not place its replacement")]
    OtherScheduler,
    #[error("its namespace or node is out of scope, or paused")]
    OutOfScope,
    #[error("it started too recently")]
    Young,
    #[error("it or its workload was moved too recently")]
    CoolingDown,
    #[error("its usage or its node's is unknown")]
    Unmeasured,
    #[error("it is being moved already")]
    Moving,
    #[error("a cap on moves has been reached")]
    Capped,
    #[error("no other node meets its requests and rules")]
    NoLegalNode,
    #[error("it would put any other node at about as much risk")]
    NoSaferNode,
    #[error("moving it would save too little risk")]
    TooLittleGain,
}
