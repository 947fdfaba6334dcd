//! Plimsoll's engine, fed as `serve` feeds it.

use super::{Choice, Kind, Knob, Policy, Setup};
use crate::engine::history::Sample;
use crate::engine::model::{self, NodeTraits, Pod, Progress, Seconds, Workload};
use crate::engine::settings::Profile;
use crate::engine::{self, Engine, Settings};
use crate::sim::fleet;
use crate::sim::world::{Cluster, NodeId, PodSpec, UsageRound};

pub const PLIMSOLL: Kind = Kind {
    name: "plimsoll",
    knobs: &[Knob::new("profile", &["balanced", "pack"])],
    build: |setup, choice| Box::new(Plimsoll::new(setup, choice)),
};

struct Plimsoll {
    engine: Engine,
    /// The engine's ids, by the world's.
    nodes: Vec<engine::NodeId>,
    pods: Vec<Option<engine::PodId>>,
}

impl Plimsoll {
    fn new(setup: &Setup, choice: &Choice) -> Self {
        let mut settings = Settings {
            usage_interval: setup.step,
            ..Settings::default()
        };
        if choice.word("profile") == "pack" {
            settings.placement.profile = Profile::Pack;
        }
        let mut engine = Engine::new(settings);
        let nodes = setup.fleet.nodes.iter().map(node);
        Self {
            nodes: nodes.map(|node| engine.set_node(node, 0.0)).collect(),
            pods: Vec::new(),
            engine,
        }
    }
}

impl Policy for Plimsoll {
    fn observe(&mut self, cluster: &Cluster, round: &UsageRound) {
        let (now, stamp): (Seconds, _) = (cluster.now, round.time);
        for sample in &round.pods {
            if let Some(id) = self.pods[sample.pod] {
                self.engine
                    .observe_pod(id, Sample::new(stamp, sample.usage), now);
            }
        }
        for (&id, &usage) in self.nodes.iter().zip(&round.nodes) {
            self.engine.observe_node(id, Sample::new(stamp, usage), now);
        }
        self.engine.refresh(now);
    }

    fn removed(&mut self, cluster: &Cluster, spec: &PodSpec, _node: NodeId) {
        self.pods[spec.id] = None;
        self.engine.remove_pod(&spec.id.to_string(), cluster.now);
    }

    fn choose(&mut self, cluster: &Cluster, spec: &PodSpec, offered: &[NodeId]) -> NodeId {
        let ids: Vec<_> = offered.iter().map(|&node| self.nodes[node]).collect();
        let decision = self.engine.place(&pod(spec), &ids, cluster.now);
        offered[decision.map_or(0, |decision| decision.winner())]
    }

    fn placed(&mut self, cluster: &Cluster, spec: &PodSpec, node: NodeId) {
        let (node, since) = (&cluster.nodes[node].name, cluster.now);
        let id = (self.engine).set_pod(&pod(spec), node, Progress::Running { since }, since);
        self.pods.resize(cluster.pods_seen(), None);
        self.pods[spec.id] = Some(id);
    }
}

/// A workload's pods count as replicas, so they are spread as they would be in a cluster.
fn pod(spec: &PodSpec) -> Pod {
    let workload = Workload::new("trace", &*spec.workload);
    Pod {
        replica_set: Some(spec.workload.to_string()),
        ..Pod::new(spec.id.to_string(), workload, spec.requests)
    }
}

fn node(node: &fleet::Node) -> model::Node {
    let taints = node.taints.iter().map(|taint| model::Taint {
        key: taint.key.clone(),
        value: taint.value.clone().unwrap_or_default(),
        effect: taint.effect,
    });
    model::Node {
        zone: node.zone.clone(),
        taints: taints.collect(),
        traits: NodeTraits {
            power: Some(node.power),
            ..NodeTraits::from_labels(&node.labels, |_| ())
        },
        ..model::Node::new(&node.name, node.capacity)
    }
}
