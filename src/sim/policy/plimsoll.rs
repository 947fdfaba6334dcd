//! Plimsoll's engine, fed as `serve` feeds it.

use std::num::NonZeroUsize;

use super::{Choice, Kind, Knob, Policy, Setup};
use crate::engine::failure::{self, Monitor};
use crate::engine::forecast::{Effort, FleetForecaster, Model};
use crate::engine::history::{BUCKET, Sample};
use crate::engine::model::{self, NodeTraits, Pod, Progress, Seconds, Workload};
use crate::engine::moves::{self, Answer, Mode, Reason, Selection};
use crate::engine::settings::Profile;
use crate::engine::{self, Engine, Settings};
use crate::sim::moves::Moving;
use crate::sim::world::{Cluster, Destination, Eviction, NodeId, PodSpec, UsageRound};
use crate::sim::{fleet, incidents};

pub const PLIMSOLL: Kind = Kind {
    name: "plimsoll",
    knobs: &[
        Knob::new("profile", &["balanced", "pack"]),
        Knob::new("forecast", &FORECASTS),
        Knob::new("predict-failures", &["on", "off"]),
    ],
    build: |setup, choice| Box::new(Plimsoll::new(setup, choice)),
};

const REBALANCING: [Knob; 3] = [
    Knob::new("selection", &["risk", "mmt", "mc", "rs"]),
    Knob::new("hot-at", &["0.89", "0.8", "1"]),
    Knob::new("risk-per-move", &["0.1", "0.001", "10"]),
];
const CONSOLIDATING: Knob = Knob::new("risk-per-node", &["0.04", "0.003", "0.015", "0.15", "0.5"]);

pub fn move_knobs(moving: Moving) -> Vec<&'static Knob> {
    match moving {
        Moving::Never => Vec::new(),
        Moving::Rebalance => REBALANCING.iter().collect(),
        Moving::Consolidate => REBALANCING.iter().chain([&CONSOLIDATING]).collect(),
    }
}

fn move_settings(setup: &Setup, choice: &Choice) -> moves::Settings {
    let mut settings = moves::Settings::default();
    if choice.moving == Moving::Never {
        return settings;
    }
    settings.rebalance = Mode::On;
    settings.selection = match choice.word("selection") {
        "mmt" => Selection::Mmt,
        "mc" => Selection::Mc,
        "rs" => Selection::Rs,
        _ => Selection::Risk,
    };
    settings.hot_at = choice.number("hot-at");
    settings.risk_per_move = choice.number("risk-per-move");
    // A row of a trace is the mean of its step, so one of five minutes is no passing spike.
    let rows = NonZeroUsize::new((BUCKET / setup.step).ceil() as usize);
    settings.hot_for = settings.hot_for.min(rows.unwrap_or(NonZeroUsize::MIN));
    if choice.moving == Moving::Consolidate {
        (settings.consolidate, settings.risk_per_node) = (true, choice.number("risk-per-node"));
    }
    settings
}

/// `off`, then the name of each model.
const FORECASTS: [&str; 1 + Model::NAMES.len()] = {
    let mut values = ["off"; _];
    values.split_at_mut(1).1.copy_from_slice(&Model::NAMES);
    values
};

struct Plimsoll {
    forecasts: Option<(FleetForecaster, Model, Effort)>,
    monitor: Option<Monitor>,
    engine: Engine,
    /// The engine's ids, by the world's.
    nodes: Vec<engine::NodeId>,
    pods: Vec<Option<engine::PodId>>,
    /// How often each pod has left a node. Its replacement has its name, and a new UID.
    lives: Vec<usize>,
    are_down: Vec<bool>,
}

impl Plimsoll {
    fn new(setup: &Setup, choice: &Choice) -> Self {
        let model = Model::ALL
            .into_iter()
            .find(|it| it.name() == choice.word("forecast"));
        // Tuning at each training would triple the time of a run.
        let effort = Effort {
            evaluations: 1,
            seed: setup.seed,
            ..Effort::default()
        };
        let mut settings = Settings {
            places_by_forecast: model.is_some(),
            usage_interval: setup.step,
            moves: move_settings(setup, choice),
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
            lives: Vec::new(),
            monitor: (choice.word("predict-failures") == "on").then(Monitor::default),
            are_down: vec![false; setup.fleet.nodes.len()],
            forecasts: model.map(|model| (FleetForecaster::default(), model, effort)),
            engine,
        }
    }

    fn watch_health(&mut self, cluster: &Cluster) {
        let (mut engine, now) = (&mut self.engine, cluster.now);
        let nodes = || cluster.nodes.iter().zip(&cluster.health);
        for ((spec, health), was_down) in nodes().zip(&mut self.are_down) {
            let is_down = health.is_down;
            if std::mem::replace(was_down, is_down) != is_down {
                engine.set_node(
                    model::Node {
                        is_down,
                        ..node(spec)
                    },
                    now,
                );
            }
        }
        let Some(monitor) = self.monitor.as_mut().filter(|_| !cluster.health.is_empty()) else {
            return;
        };
        let readings = nodes().map(|(spec, health)| {
            (
                spec.name.clone(),
                [(incidents::ERRORS.into(), health.errors as f32)].into(),
            )
        });
        monitor.round(&mut engine, &readings.collect(), now);
        let horizon = failure::Settings::default().horizon;
        if monitor.review(horizon, now)
            && let Ok(trained) = failure::train(monitor.log(), horizon, 1)
        {
            monitor.adopt(trained);
        }
    }

    fn uid(&self, spec: &PodSpec) -> String {
        format!("{}.{}", spec.id, self.lives.get(spec.id).unwrap_or(&0))
    }

    /// A workload's pods count as replicas, so they are spread as they would be in a cluster.
    fn pod(&self, spec: &PodSpec) -> Pod {
        let workload = Workload::new("trace", &*spec.workload);
        Pod {
            uid: self.uid(spec),
            replica_set: Some(spec.workload.to_string()),
            ..Pod::new(spec.id.to_string(), workload, spec.requests)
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
        self.watch_health(cluster);
        if let Some((forecaster, model, effort)) = &mut self.forecasts {
            forecaster.keep_up(&mut self.engine, *model, *effort, now);
            self.engine.refresh(now);
        }
    }

    fn removed(&mut self, cluster: &Cluster, spec: &PodSpec, _node: NodeId) {
        self.pods[spec.id] = None;
        self.engine.remove_pod(&self.uid(spec), cluster.now);
        self.lives[spec.id] += 1;
    }

    fn choose(&mut self, cluster: &Cluster, spec: &PodSpec, offered: &[NodeId]) -> NodeId {
        let ids: Vec<_> = offered.iter().map(|&node| self.nodes[node]).collect();
        let decision = self.engine.place(&self.pod(spec), &ids, cluster.now);
        offered[decision.map_or(0, |decision| decision.winner())]
    }

    fn placed(&mut self, cluster: &Cluster, spec: &PodSpec, node: NodeId) {
        let (node, since) = (&cluster.nodes[node].name, cluster.now);
        let pod = self.pod(spec);
        let id = (self.engine).set_pod(&pod, node, Progress::Running { since }, since);
        self.pods.resize(cluster.pods_seen(), None);
        self.lives.resize(cluster.pods_seen(), 0);
        self.pods[spec.id] = Some(id);
    }

    fn is_evacuating(&self, spec: &PodSpec) -> bool {
        let uid = self.uid(spec);
        (self.engine.open_moves()).any(|it| it.uid == uid && it.reason == Reason::Evacuation)
    }

    fn evictions(&mut self, cluster: &Cluster, wave: usize) -> Vec<Eviction> {
        let (mut engine, now) = (&mut self.engine, cluster.now);
        if engine.move_settings().rebalance != Mode::On {
            return Vec::new();
        }
        moves::follow(&mut engine, now);
        if wave == 0 {
            moves::plan(&mut engine, now);
        }
        engine.take_move_changes();
        let due = engine.due_evictions(now);
        let evict = |uid: String| {
            let entry = engine.begin_eviction(&uid, now)?;
            engine.finish_eviction(&uid, Answer::Accepted, now);
            let source = engine.node_id(&entry.source);
            Some(Eviction {
                pod: entry.pod.parse().ok()?,
                from: self.nodes.binary_search(&source?).ok()?,
                to: Destination::Anywhere,
            })
        };
        due.into_iter().filter_map(evict).collect()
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
