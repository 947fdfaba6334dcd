//! A peer's scheduler with a rebalancer beside it. `compare` tries each scheduler with both.

use super::{Moving, descheduler, low_node_load};
use crate::engine::model::{Resource, Resources, Seconds};
use crate::sim::policy::{Choice, Knob, Policy};
use crate::sim::world::{Cluster, Eviction, NodeId, PodId, PodSpec, UsageRound};

/// Koordinator's sample settings.
const LOW_NODE_LOAD: [Knob; 3] = [
    Knob::new(
        "rebalancer",
        &["low-node-load", "descheduler", "descheduler-requests"],
    ),
    Knob::new("low", &["45", "20", "30", "60", "70", "80", "88"]),
    Knob::new("high", &["75", "50", "60", "85", "90", "95", "99"]),
];
/// descheduler's documented example, with real usage.
const DESCHEDULER: [Knob; 3] = [
    Knob::new(
        "rebalancer",
        &["descheduler", "low-node-load", "descheduler-requests"],
    ),
    Knob::new("low", &["20", "30", "45", "60", "70", "80", "88"]),
    Knob::new("high", &["50", "60", "75", "85", "90", "95", "99"]),
];
const EITHER: [Knob; 3] = [
    Knob::new("deviation", &["off", "10", "20", "30"]),
    Knob::new("hot-samples", &["1", "2", "4"]),
    Knob::new("node-fit", &["off", "on"]),
];
const HIGH_NODE_UTILIZATION: [Knob; 2] = [
    Knob::new(
        "empty-below",
        &["20", "0", "10", "30", "40", "50", "60", "70"],
    ),
    Knob::new("empty-minutes", &["5", "60", "360"]),
];

/// The settings that moving adds to the named scheduler's.
pub fn knobs(scheduler: &str, moving: Moving) -> Vec<&'static Knob> {
    let own = match scheduler {
        "koordinator" => &LOW_NODE_LOAD,
        _ => &DESCHEDULER,
    };
    let rebalancing = own.iter().chain(&EITHER);
    match moving {
        Moving::Never => Vec::new(),
        Moving::Rebalance => rebalancing.collect(),
        Moving::Consolidate => rebalancing.chain(&HIGH_NODE_UTILIZATION).collect(),
    }
}

pub fn pair(scheduler: Box<dyn Policy>, choice: &Choice) -> Box<dyn Policy> {
    Box::new(Pair {
        scheduler,
        choice: choice.clone(),
        usage: Usage::default(),
        hot_samples: Vec::new(),
        emptied_at: f64::NEG_INFINITY,
    })
}

/// What a rebalancer goes by: the latest samples, or requests.
#[derive(Default)]
pub struct Usage {
    pub nodes: Vec<Resources>,
    pub pods: Vec<Option<Resources>>,
}

impl Usage {
    pub fn requested(cluster: &Cluster) -> Self {
        let pods = (0..cluster.pods_seen()).map(|pod| Some(cluster.pod(pod).requests));
        Self {
            nodes: (0..cluster.nodes.len())
                .map(|it| cluster.requested(it))
                .collect(),
            pods: pods.collect(),
        }
    }

    pub fn of_pod(&self, pod: PodId) -> Option<Resources> {
        self.pods.get(pod).copied().flatten()
    }

    pub fn share(&self, cluster: &Cluster, node: NodeId) -> Resources {
        Resources::from_fn(|it| self.nodes[node][it] / cluster.nodes[node].capacity[it])
    }
}

/// The nodes that a rebalancer takes pods from, and those that it counts on to take them.
pub struct Classes {
    pub hot: Vec<NodeId>,
    pub cold: Vec<NodeId>,
    /// As a share of each node.
    pub high: Resources,
    /// What the cold nodes can take before they reach `high`.
    pub room: Resources,
}

impl Classes {
    pub fn new(cluster: &Cluster, usage: &Usage, low: Resources, high: Resources) -> Self {
        let nodes = 0..cluster.nodes.len();
        let is_within = |node, limit| usage.share(cluster, node).fits_in(limit);
        let is_cold = |&node: &NodeId| cluster.nodes[node].is_schedulable() && is_within(node, low);
        let mut classes = Self {
            hot: nodes
                .clone()
                .filter(|it| !is_cold(it) && !is_within(*it, high))
                .collect(),
            cold: nodes.filter(is_cold).collect(),
            high,
            room: Resources::ZERO,
        };
        let room = |&node: &NodeId| classes.limit(cluster, node) - usage.nodes[node];
        classes.room = classes.cold.iter().map(room).sum();
        classes
    }

    pub fn limit(&self, cluster: &Cluster, node: NodeId) -> Resources {
        Resources::from_fn(|it| self.high[it] * cluster.nodes[node].capacity[it])
    }
}

pub fn has_room(room: Resources) -> bool {
    Resource::ALL.into_iter().all(|it| room[it] > 0.0)
}

struct Pair {
    scheduler: Box<dyn Policy>,
    choice: Choice,
    usage: Usage,
    /// By node: in how many rounds in a row it has been hot.
    hot_samples: Vec<usize>,
    emptied_at: Seconds,
}

impl Pair {
    fn rebalance(&mut self, cluster: &Cluster) -> Vec<Eviction> {
        let (choice, count) = (&self.choice, cluster.nodes.len());
        let rebalancer = choice.word("rebalancer");
        let requested = (rebalancer == "descheduler-requests").then(|| Usage::requested(cluster));
        let usage = requested.as_ref().unwrap_or(&self.usage);
        let both = |percent: f64| Resources::new(percent, percent) * 0.01;
        let (low, high) = match choice.optional("deviation").map(both) {
            Some(deviation) => {
                let sum: Resources = (0..count).map(|it| usage.share(cluster, it)).sum();
                let mean = sum * (count as f64).recip();
                // Memory is left out of the band, or few nodes would be cold in both.
                let band = |cpu: f64| Resources::new(cpu.clamp(0.0, 1.0), 0.95);
                (band((mean - deviation).cpu), band((mean + deviation).cpu))
            }
            None => (both(choice.number("low")), both(choice.number("high"))),
        };
        let mut classes = Classes::new(cluster, usage, low, high);
        self.hot_samples.resize(count, 0);
        for (node, samples) in self.hot_samples.iter_mut().enumerate() {
            *samples = classes.hot.binary_search(&node).map_or(0, |_| *samples + 1);
        }
        let wanted = choice.number("hot-samples");
        classes
            .hot
            .retain(|&node| self.hot_samples[node] as f64 >= wanted);
        match rebalancer {
            "low-node-load" => low_node_load::pass(cluster, usage, classes),
            _ => descheduler::low_pass(cluster, usage, classes, choice.word("node-fit") == "on"),
        }
    }
}

impl Policy for Pair {
    fn observe(&mut self, cluster: &Cluster, round: &UsageRound) {
        self.scheduler.observe(cluster, round);
        self.usage.nodes.clone_from(&round.nodes);
        self.usage.pods.resize(cluster.pods_seen(), None);
        for sample in &round.pods {
            self.usage.pods[sample.pod] = Some(sample.usage);
        }
    }

    fn removed(&mut self, cluster: &Cluster, pod: &PodSpec, node: NodeId) {
        self.scheduler.removed(cluster, pod, node);
    }

    fn admits(&self, cluster: &Cluster, pod: &PodSpec, node: NodeId) -> bool {
        self.scheduler.admits(cluster, pod, node)
    }

    fn choose(&mut self, cluster: &Cluster, pod: &PodSpec, offered: &[NodeId]) -> NodeId {
        self.scheduler.choose(cluster, pod, offered)
    }

    fn placed(&mut self, cluster: &Cluster, pod: &PodSpec, node: NodeId) {
        self.scheduler.placed(cluster, pod, node);
    }

    fn evictions(&mut self, cluster: &Cluster, wave: usize) -> Vec<Eviction> {
        if wave > 0 {
            return Vec::new();
        }
        let (mut evictions, choice) = (self.rebalance(cluster), &self.choice);
        if choice.moving == Moving::Consolidate
            && cluster.now >= self.emptied_at + 60.0 * choice.number("empty-minutes")
        {
            self.emptied_at = cluster.now;
            let below = choice.number("empty-below") / 100.0;
            let mut more = descheduler::high_pass(cluster, below, choice.word("node-fit") == "on");
            more.retain(|it| evictions.iter().all(|other| other.pod != it.pod));
            evictions.extend(more);
        }
        evictions
    }
}
