//! Which pods run where, what they are given, and the overload that they suffer.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::time::Instant;

use serde::{Deserialize, Serialize};

use super::demand::{Demand, Script};
use super::pod::Behaviour;
use crate::engine::model::{Resources, Seconds};
use crate::sim::fleet::Fleet;
use crate::sim::trace::Trace;

/// The truth about a run so far, on the emulated clock.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Report {
    pub elapsed_seconds: Seconds,
    pub nodes: Vec<NodeReport>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct NodeReport {
    pub name: String,
    pub capacity: Resources,
    /// Minutes in which demand for CPU or memory was above capacity.
    pub overload_minutes: f64,
    pub demanded_core_hours: f64,
    pub unserved_core_hours: f64,
    pub peak_demand: Resources,
}

/// What a node and its pods use at one moment.
pub struct NodeUse {
    pub name: String,
    pub used: Resources,
    pub pods: Vec<PodUse>,
}

pub struct PodUse {
    pub namespace: String,
    pub name: String,
    pub containers: Vec<String>,
    pub used: Resources,
}

pub struct World {
    script: Script,
    time_scale: f64,
    started: Instant,
    nodes: Vec<Node>,
    node_indexes: HashMap<String, usize>,
    /// The node of each running pod, by UID.
    homes: HashMap<String, usize>,
    /// By namespace and workload.
    replica_numbers: HashMap<(String, String), Numbers>,
}

struct Node {
    /// `None` while the Node object does not exist.
    uid: Option<String>,
    /// It sends no heartbeat and no usage.
    is_down: bool,
    /// By UID.
    pods: BTreeMap<String, RunningPod>,
    accounted_until: Seconds,
    account: NodeReport,
}

struct RunningPod {
    namespace: String,
    name: String,
    behaviour: Behaviour,
    replica: usize,
    demand: Demand,
}

/// Hands out the lowest free number, so that a replacement carries on its predecessor's series.
#[derive(Default)]
struct Numbers {
    issued: usize,
    returned: BTreeSet<usize>,
}

impl World {
    pub fn new(fleet: &Fleet, trace: Trace, time_scale: f64) -> Self {
        let nodes = fleet.nodes.iter().map(|node| Node {
            uid: None,
            is_down: false,
            pods: BTreeMap::new(),
            accounted_until: 0.0,
            account: NodeReport {
                name: node.name.clone(),
                capacity: node.capacity,
                ..NodeReport::default()
            },
        });
        let names = fleet.nodes.iter().map(|node| node.name.clone());
        Self {
            script: Script::new(trace),
            time_scale,
            started: Instant::now(),
            nodes: nodes.collect(),
            node_indexes: names.zip(0..).collect(),
            homes: HashMap::new(),
            replica_numbers: HashMap::new(),
        }
    }

    /// Makes this moment the start of the trace.
    pub fn start_clock(&mut self) {
        self.started = Instant::now();
    }

    pub fn now(&self) -> Seconds {
        self.started.elapsed().as_secs_f64() * self.time_scale
    }

    pub fn node_index(&self, name: &str) -> Option<usize> {
        self.node_indexes.get(name).copied()
    }

    pub fn set_node_uid(&mut self, name: &str, uid: Option<String>) {
        if let Some(index) = self.node_index(name) {
            self.nodes[index].uid = uid;
        }
    }

    pub fn set_down(&mut self, node: usize, is_down: bool) {
        self.nodes[node].is_down = is_down;
    }

    pub fn is_down(&self, name: &str) -> bool {
        self.node_index(name)
            .is_some_and(|it| self.nodes[it].is_down)
    }

    /// The name and UID of each node that exists and is up.
    pub fn node_uids(&self) -> Vec<(String, String)> {
        let entry = |node: &Node| Some((node.account.name.clone(), node.uid.clone()?));
        self.nodes
            .iter()
            .filter(|it| !it.is_down)
            .filter_map(entry)
            .collect()
    }

    /// Adds a pod, or changes how it behaves.
    pub fn run_pod(
        &mut self,
        node: usize,
        uid: &str,
        namespace: String,
        name: String,
        behaviour: Behaviour,
    ) {
        let known = self.nodes[node].pods.get(uid);
        if known.is_some_and(|pod| pod.behaviour == behaviour) {
            return;
        }
        self.stop_pod(uid);
        let workload = (namespace.clone(), behaviour.workload.clone());
        let numbers = self.replica_numbers.entry(workload).or_default();
        let replica = numbers.returned.pop_first().unwrap_or(numbers.issued);
        numbers.issued = numbers.issued.max(replica + 1);
        let pod = RunningPod {
            demand: self.script.cast(&behaviour, replica),
            namespace,
            name,
            behaviour,
            replica,
        };
        self.homes.insert(uid.to_owned(), node);
        self.settled(node).pods.insert(uid.to_owned(), pod);
    }

    pub fn stop_pod(&mut self, uid: &str) {
        let home = self.homes.remove(uid);
        let Some(pod) = home.and_then(|node| self.settled(node).pods.remove(uid)) else {
            return;
        };
        let workload = (pod.namespace, pod.behaviour.workload);
        let numbers = self.replica_numbers.entry(workload.clone()).or_default();
        numbers.returned.insert(pod.replica);
        if numbers.returned.len() == numbers.issued {
            self.replica_numbers.remove(&workload);
        }
    }

    fn settled(&mut self, node: usize) -> &mut Node {
        let now = self.now();
        self.nodes[node].account_until(now, &self.script);
        &mut self.nodes[node]
    }

    /// Brings every node's account up to now.
    pub fn settle(&mut self) -> Seconds {
        let now = self.now();
        for node in &mut self.nodes {
            node.account_until(now, &self.script);
        }
        now
    }

    pub fn report(&mut self) -> Report {
        Report {
            elapsed_seconds: self.settle(),
            nodes: self.nodes.iter().map(|n| n.account.clone()).collect(),
        }
    }

    pub fn usage(&self) -> Vec<NodeUse> {
        let step = (self.now() / self.script.step) as usize;
        let existing = self
            .nodes
            .iter()
            .filter(|node| node.uid.is_some() && !node.is_down);
        existing.map(|n| n.usage(step, &self.script)).collect()
    }
}

impl Node {
    fn demand_at(&self, step: usize, script: &Script) -> Resources {
        let pods = self.pods.values();
        pods.map(|pod| script.demand_at(&pod.demand, step)).sum()
    }

    /// Exact, because it runs before every change of pods, and demand is constant within a step.
    fn account_until(&mut self, now: Seconds, script: &Script) {
        let from = std::mem::replace(&mut self.accounted_until, now);
        for step in (from / script.step) as usize..=(now / script.step) as usize {
            let start = step as f64 * script.step;
            let hours = (now.min(start + script.step) - from.max(start)).max(0.0) / 3600.0;
            let demand = self.demand_at(step, script);
            let account = &mut self.account;
            if !demand.fits_in(account.capacity) {
                account.overload_minutes += hours * 60.0;
            }
            account.demanded_core_hours += demand.cpu * hours;
            account.unserved_core_hours += (demand.cpu - account.capacity.cpu).max(0.0) * hours;
            account.peak_demand = account.peak_demand.max(demand);
        }
    }

    /// An overloaded node gives each pod the same share of its demand.
    fn usage(&self, step: usize, script: &Script) -> NodeUse {
        let (total, capacity) = (self.demand_at(step, script), self.account.capacity);
        let given = |demand: Resources| {
            Resources::from_fn(|r| demand[r] * (capacity[r] / total[r]).min(1.0))
        };
        let pods = self.pods.values().map(|pod| PodUse {
            namespace: pod.namespace.clone(),
            name: pod.name.clone(),
            containers: pod.behaviour.containers.clone(),
            used: given(script.demand_at(&pod.demand, step)),
        });
        NodeUse {
            name: self.account.name.clone(),
            used: given(total),
            pods: pods.collect(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sim::trace::Pod;

    /// A node of 4 cores with one pod that wants 2, 6 and 3 cores in turn, 5 minutes each.
    fn world() -> World {
        let pod = Pod {
            name: "web-0".into(),
            workload: "web".into(),
            requests: Resources::ZERO,
            start: 0,
            demand: [2.0, 6.0, 3.0].map(|cpu| Resources::new(cpu, 1.0)).into(),
        };
        let size = Resources::new(4.0, 8.0);
        let trace = Trace::new(300.0, vec![pod], size);
        let mut world = World::new(&Fleet::equal(1, size).unwrap(), trace, 0.0);
        let behaviour = Behaviour {
            workload: "web".to_owned(),
            ..Behaviour::default()
        };
        world.run_pod(0, "uid", "default".into(), "web-a".into(), behaviour);
        world
    }

    #[test]
    fn overload_is_exact_however_often_it_is_accounted() {
        for times in [&[840.0][..], &[10.0, 300.0, 301.0, 650.0, 840.0]] {
            let mut world = world();
            for &time in times {
                world.nodes[0].account_until(time, &world.script);
            }
            let account = &world.nodes[0].account;
            assert!((account.overload_minutes - 5.0).abs() < 1e-9);
            assert!((account.unserved_core_hours - 10.0 / 60.0).abs() < 1e-9);
            assert!((account.demanded_core_hours - 52.0 / 60.0).abs() < 1e-9);
            assert_eq!(account.peak_demand.cpu, 6.0);
        }
    }

    #[test]
    fn an_overloaded_resource_is_served_up_to_capacity_and_the_other_in_full() {
        let world = world();
        let usage = world.nodes[0].usage(1, &world.script);
        assert_eq!(usage.used, Resources::new(4.0, 1.0));
        assert_eq!(usage.pods[0].used, usage.used);
    }
}
