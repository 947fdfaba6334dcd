//! The nodes and pods that the engine holds, and their indexes.

use std::ops::{Index, IndexMut};
use std::sync::Arc;

use foldhash::HashMap;
use slab::Slab;

use super::failure::Health;
use super::forecast::NodeRecord;
use super::history::{Gauge, WorkloadId};
use super::model::{Node, PerResource, Progress, Resources, Seconds};
use super::moves::{Portrait, Standing};
use super::place::{Outlook, StartRecord};

/// Good until the node is removed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct NodeId(usize);

/// Good until the pod is removed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct PodId(usize);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ZoneId(usize);

#[derive(Default)]
pub struct NodeState {
    pub node: Node,
    /// False for a node that is known only from pods that name it.
    pub is_listed: bool,
    pub zone: Option<ZoneId>,
    pub pods: Vec<PodId>,
    pub gauge: Gauge,
    /// Whether a sample has come since `background` was worked out.
    pub has_news: bool,
    pub outlook: PerResource<Outlook>,
    pub starts: StartRecord,
    pub standing: Standing,
    pub record: NodeRecord,
    pub health: Health,
}

impl NodeState {
    pub fn requested(&self) -> Resources {
        Resources::from_fn(|resource| self.outlook[resource].requested)
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Stage {
    /// Chosen for this node, and not yet seen bound.
    Reserved {
        until: Seconds,
    },
    Bound {
        at: Seconds,
        progress: Progress,
    },
}

pub struct PodState {
    pub uid: Arc<str>,
    /// `namespace/name`.
    pub path: Arc<str>,
    pub workload: WorkloadId,
    pub request: Resources,
    pub node: NodeId,
    pub zone: Option<ZoneId>,
    pub replica_set: Option<Box<str>>,
    pub portrait: Portrait,
    pub stage: Stage,
    pub setup_time: Seconds,
    pub restarts: u32,
    pub gauge: Gauge,
}

impl PodState {
    pub fn running_since(&self) -> Option<Seconds> {
        match self.stage {
            Stage::Bound {
                progress: Progress::Running { since },
                ..
            } => Some(since),
            _ => None,
        }
    }
}

#[derive(Default)]
pub struct Nodes {
    states: Slab<NodeState>,
    ids: HashMap<String, NodeId>,
    zones: HashMap<String, ZoneId>,
}

impl Nodes {
    pub fn find(&self, name: &str) -> Option<NodeId> {
        self.ids.get(name).copied()
    }

    pub fn find_or_add(&mut self, name: &str) -> NodeId {
        self.find(name).unwrap_or_else(|| {
            let mut state = NodeState::default();
            state.node.name = name.to_owned();
            let id = NodeId(self.states.insert(state));
            self.ids.insert(name.to_owned(), id);
            id
        })
    }

    pub fn zone_id(&mut self, name: &str) -> ZoneId {
        let next = ZoneId(self.zones.len());
        *self.zones.entry(name.to_owned()).or_insert(next)
    }

    /// Forgets the node once neither the cluster nor a pod names it.
    pub fn drop_if_unused(&mut self, id: NodeId) {
        if !self[id].is_listed && self[id].pods.is_empty() {
            self.ids.remove(&self.states.remove(id.0).node.name);
        }
    }

    pub fn count(&self) -> usize {
        self.states.len()
    }

    /// One past the highest index in use.
    pub fn index_bound(&self) -> usize {
        self.states.capacity()
    }

    /// The listed node at this index, for passes that are made in steps.
    pub fn at(&self, index: usize) -> Option<NodeId> {
        self.states.get(index)?.is_listed.then_some(NodeId(index))
    }

    pub fn listed(&self) -> impl Iterator<Item = (NodeId, &NodeState)> + Clone {
        let listed = self.states.iter().filter(|(_, state)| state.is_listed);
        listed.map(|(index, state)| (NodeId(index), state))
    }
}

#[derive(Default)]
pub struct Pods {
    states: Slab<PodState>,
    by_uid: HashMap<Arc<str>, PodId>,
    by_path: HashMap<Arc<str>, PodId>,
}

impl Pods {
    pub fn find(&self, uid: &str) -> Option<PodId> {
        self.by_uid.get(uid).copied()
    }

    /// The bound pod with this `namespace/name`.
    pub fn find_path(&self, path: &str) -> Option<PodId> {
        self.by_path.get(path).copied()
    }

    pub fn insert(&mut self, state: PodState) -> PodId {
        let id = PodId(self.states.vacant_key());
        self.by_uid.insert(state.uid.clone(), id);
        if matches!(state.stage, Stage::Bound { .. }) {
            self.by_path.insert(state.path.clone(), id);
        }
        self.states.insert(state);
        id
    }

    pub fn remove(&mut self, id: PodId) -> PodState {
        let state = self.states.remove(id.0);
        self.by_uid.remove(&state.uid);
        // A newer pod may have taken the name.
        if self.find_path(&state.path) == Some(id) {
            self.by_path.remove(&state.path);
        }
        state
    }

    pub fn len(&self) -> usize {
        self.states.len()
    }

    pub fn iter(&self) -> impl Iterator<Item = &PodState> {
        self.states.iter().map(|(_, state)| state)
    }
}

macro_rules! index_by_id {
    ($collection:ty, $id:ty, $state:ty) => {
        impl Index<$id> for $collection {
            type Output = $state;

            fn index(&self, id: $id) -> &$state {
                &self.states[id.0]
            }
        }

        impl IndexMut<$id> for $collection {
            fn index_mut(&mut self, id: $id) -> &mut $state {
                &mut self.states[id.0]
            }
        }
    };
}

index_by_id!(Nodes, NodeId, NodeState);
index_by_id!(Pods, PodId, PodState);
