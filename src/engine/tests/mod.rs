//! The engine's behaviour, told as stories of a small cluster.

mod failures;
mod field_cases;
mod forecasts;
mod invariants;
mod move_invariants;
mod moves;
mod placement;

use proptest::test_runner::{Config, RngSeed};

use super::history::Sample;
use super::model::{GIB, Node, Pod, Progress, Resources, Seconds, Workload};
use super::place::{Decision, Explanation};
use super::status::NodeStatus;
use super::{Engine, NodeId, Settings};

pub fn seeded(cases: u32) -> Config {
    Config {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    }
}

const MINUTE: Seconds = 60.0;
const HOUR: Seconds = 3600.0;
const SIZE: Resources = Resources::new(8.0, 32.0 * GIB);

fn cores(cpu: f64) -> Resources {
    Resources::new(cpu, 0.25 * GIB)
}

fn pod(name: &str, workload: &str, request: f64) -> Pod {
    Pod::new(name, Workload::new("test", workload), cores(request))
}

/// Nodes of 8 CPU and 32Gi, sampled every minute.
struct Story {
    engine: Engine,
    now: Seconds,
    nodes: Vec<String>,
    /// Each running pod's name, node and true usage.
    running: Vec<(String, String, Resources)>,
}

impl Story {
    fn new(nodes: &[&str]) -> Self {
        Self::with(Settings::default(), nodes)
    }

    fn with(settings: Settings, nodes: &[&str]) -> Self {
        let mut story = Self {
            engine: Engine::new(Settings {
                usage_interval: MINUTE,
                ..settings
            }),
            now: 1.8e9,
            nodes: Vec::new(),
            running: Vec::new(),
        };
        nodes.iter().for_each(|name| story.node(name, |_| ()));
        story
    }

    fn node(&mut self, name: &str, adjust: impl FnOnce(&mut Node)) {
        let mut node = Node::new(name, SIZE);
        adjust(&mut node);
        self.engine.set_node(node, self.now);
        if !self.nodes.iter().any(|known| known == name) {
            self.nodes.push(name.to_owned());
        }
    }

    fn id(&self, node: &str) -> NodeId {
        self.engine.node_id(node).unwrap()
    }

    fn status(&self, node: &str) -> NodeStatus {
        self.engine.status_of(self.id(node), self.now)
    }

    fn start(&mut self, pod: &Pod, node: &str, age: Seconds, usage: Resources) {
        let since = self.now - age;
        let progress = Progress::Running { since };
        self.engine.set_pod(pod, node, progress, self.now);
        self.running.push((pod.name.clone(), node.into(), usage));
    }

    /// Gives the node a long-running pod of its own, named after it.
    fn load(&mut self, node: &str, request: f64, used: f64) {
        self.start(&pod(node, node, request), node, HOUR, cores(used));
    }

    fn uses(&mut self, pod: &str, usage: Resources) {
        let running = self.running.iter_mut().find(|(name, ..)| name == pod);
        running.unwrap().2 = usage;
    }

    fn end(&mut self, pod: &str) {
        self.engine.remove_pod(pod, self.now);
        self.running.retain(|(name, ..)| name != pod);
    }

    /// Lets minutes pass, with true samples of every node and pod.
    fn pass(&mut self, minutes: usize) {
        self.pass_stamped(minutes, |_, now| Some(now));
    }

    /// As `pass`, with each node's stamp from `stamp`, and no samples where that is `None`.
    fn pass_stamped(&mut self, minutes: usize, stamp: impl Fn(&str, Seconds) -> Option<Seconds>) {
        for _ in 0..minutes {
            self.now += MINUTE;
            for node in &self.nodes {
                let Some(stamp) = stamp(node, self.now) else {
                    continue;
                };
                let mut total = Resources::ZERO;
                for (name, _, usage) in self.running.iter().filter(|(_, on, _)| on == node) {
                    let id = self.engine.pod_id("test", name).unwrap();
                    self.engine
                        .observe_pod(id, Sample::new(stamp, *usage), self.now);
                    total += *usage;
                }
                let id = self.id(node);
                self.engine
                    .observe_node(id, Sample::new(stamp, total), self.now);
            }
            self.engine.refresh(self.now);
        }
    }

    fn decide(&mut self, pod: &Pod) -> (Decision, Explanation) {
        let offered: Vec<_> = self.nodes.iter().map(|name| self.id(name)).collect();
        let decided = self.engine.place_and_explain(pod, &offered, self.now);
        decided.unwrap()
    }

    fn place(&mut self, pod: &Pod) -> String {
        let (decision, _) = self.decide(pod);
        self.nodes[decision.winner()].clone()
    }

    /// Places this many pods of one workload at once, and counts them by node.
    fn burst(&mut self, count: usize, template: &Pod) -> Vec<usize> {
        let mut counts = vec![0; self.nodes.len()];
        for replica in 0..count {
            let name = format!("{}-{replica}", template.name);
            let pod = Pod {
                uid: name.clone(),
                name,
                ..template.clone()
            };
            counts[self.decide(&pod).0.winner()] += 1;
        }
        counts
    }
}
