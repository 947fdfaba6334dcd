//! Which workloads keep nodes in use by what they request, and not by what they use.

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use super::Turns;
use crate::engine::Engine;
use crate::engine::history::DAY;
use crate::engine::model::{Resource, Resources, Workload};
use crate::engine::state::NodeId;

/// A suggested request is the past week's peak and this much more.
const MARGIN: f64 = 1.15;
/// Nodes are not filled beyond this share by what their pods use together.
const FILL: f64 = 0.8;
const NAMED: usize = 10;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Advice {
    /// How many nodes of average size the named workloads' suggested requests would free.
    pub nodes_freed: usize,
    /// Those that request most beyond their use, first.
    pub workloads: Vec<Oversized>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Oversized {
    pub workload: String,
    pub pods: usize,
    /// For each pod, in cores and bytes.
    pub request: Resources,
    pub suggested: Resources,
}

#[derive(Default)]
struct Tally {
    nodes: usize,
    allocatable: Resources,
    requested: Resources,
    peaks: Resources,
    workloads: HashMap<Workload, Oversized>,
}

impl Advice {
    /// Empty unless smaller requests would free a node. A workload needs a day of history.
    pub fn new(engine: &mut impl Turns) -> Self {
        let (mut tally, mut index) = (Tally::default(), 0);
        while index < engine.nodes.index_bound() {
            if let Some(id) = engine.nodes.at(index) {
                engine.tally(id, &mut tally);
            }
            index += 1;
            engine.pause();
        }
        let nodes_for = |amount: Resources| {
            let [cpu, memory] = Resource::ALL.map(|it| amount[it] / tally.allocatable[it]);
            cpu.max(memory) * tally.nodes as f64
        };
        let excess = |it: &Oversized| (it.request - it.suggested) * it.pods as f64;
        let needed = |requested| {
            nodes_for(requested)
                .max(nodes_for(tally.peaks) / FILL)
                .ceil()
        };
        let relief = |it: &Oversized| nodes_for(tally.requested - excess(it)).max(0.0).to_bits();
        let mut workloads: Vec<_> = tally.workloads.values().collect();
        if workloads.len() > NAMED {
            workloads.select_nth_unstable_by_key(NAMED, |it| (relief(it), &it.workload));
            workloads.truncate(NAMED);
        }
        workloads.sort_by_key(|it| (relief(it), &it.workload));
        let freed: Resources = workloads.iter().map(|it| excess(it)).sum();
        match (needed(tally.requested) - needed(tally.requested - freed)) as usize {
            0 => Self::default(),
            nodes_freed => Self {
                nodes_freed,
                workloads: workloads.into_iter().cloned().collect(),
            },
        }
    }
}

impl Engine {
    fn tally(&self, id: NodeId, tally: &mut Tally) {
        let state = &self.nodes[id];
        if state.standing.tenants == 0 || !self.is_in_pool(state) {
            return;
        }
        tally.nodes += 1;
        tally.allocatable += state.node.allocatable;
        tally.requested += state.requested();
        tally.peaks += Resources::from_fn(|resource| state.outlook[resource].peak());
        for pod in self
            .pods_on(state)
            .filter(|it| it.is_tenant() && !it.is_hold())
        {
            let suggested = Resources::from_fn(|resource| {
                let learned = self.workloads.learned(pod.workload, resource);
                let known = learned.filter(|it| it.buckets_seen as usize >= DAY);
                pod.request[resource].min(known.map_or(f64::INFINITY, |it| MARGIN * it.peak))
            });
            if suggested != pod.request {
                let name = self.workloads.name(pod.workload);
                let entry = tally.workloads.entry(name.clone());
                let new = || Oversized {
                    workload: name.to_string(),
                    pods: 0,
                    request: pod.request,
                    suggested,
                };
                entry.or_insert_with(new).pods += 1;
            }
        }
    }
}
