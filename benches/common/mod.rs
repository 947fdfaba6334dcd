//! A made-up cluster: 30 pods a node, and 10 replicas and a full week of history a workload.

use std::f64::consts::TAU;
use std::sync::Arc;

use plimsoll::cluster::{Clock, Live};
use plimsoll::engine::history::{BUCKET, Sample, WEEK};
use plimsoll::engine::model::{
    GIB, Node, PeerRule, Pod, PodMatcher, Progress, Requirement, Resources, Seconds, Selector,
    SpreadRule, Workload,
};
use plimsoll::engine::{Engine, Settings};
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64Mcg;
use serde_json::json;

pub const HOST: &str = "kubernetes.io/hostname";
pub const ZONE: &str = "topology.kubernetes.io/zone";
pub const PODS_A_NODE: usize = 30;
pub const REPLICAS: usize = 10;
const NODE: Resources = Resources::new(32.0, 128.0 * GIB);
const LONG_AGO: Progress = Progress::Running { since: 0.0 };

/// A daily wave with noise and rare bursts.
pub struct Pattern {
    pub mean: Resources,
    swing: f64,
    phase: f64,
}

impl Pattern {
    fn at(&self, time: Seconds, rng: &mut Pcg64Mcg) -> Resources {
        let wave = 1.0 + self.swing * (TAU * time / 86_400.0 + self.phase).sin();
        let burst = if rng.random_bool(0.002) { 4.0 } else { 1.0 };
        let cpu = self.mean.cpu * wave * burst * rng.random_range(0.8..1.2);
        Resources::new(cpu, self.mean.memory * rng.random_range(0.9..1.1))
    }
}

pub struct Cluster {
    pub live: Arc<Live>,
    pub nodes: Vec<String>,
    pub patterns: Vec<Pattern>,
    /// Each pod's node. Pod `i` belongs to workload `i / REPLICAS`.
    pub hosts: Vec<usize>,
    pub rng: Pcg64Mcg,
}

impl Cluster {
    pub fn new(count: usize, load: f64, settings: Settings) -> anyhow::Result<Self> {
        let (clock, mut rng) = (Clock { scale: 1.0 }, Pcg64Mcg::seed_from_u64(1));
        let start = clock.now() - WEEK as f64 * BUCKET;
        let mut engine = Engine::new(settings);
        let nodes: Vec<_> = (0..count)
            .map(|it| format!("ip-10-0-{it}.eu-west-1.compute.internal"))
            .collect();
        for (index, name) in nodes.iter().enumerate() {
            let zone = Some(format!("zone-{}", index % 3));
            let labels = [
                (HOST.into(), name.clone()),
                (ZONE.into(), format!("zone-{}", index % 3)),
            ];
            engine.set_node(
                Node {
                    labels: labels.into(),
                    zone,
                    ..Node::new(name, NODE)
                },
                start,
            );
        }
        let pattern = |_| Pattern {
            mean: NODE.map(|size| size * load / PODS_A_NODE as f64 * rng.random_range(0.1..1.9)),
            swing: rng.random_range(0.0..0.9),
            phase: rng.random_range(0.0..TAU),
        };
        let patterns: Vec<_> = (0..count * PODS_A_NODE / REPLICAS).map(pattern).collect();
        // A stride that keeps a workload's replicas apart and the nodes evenly filled.
        let hosts: Vec<_> = (0..count * PODS_A_NODE)
            .map(|pod| (pod + pod / count * 137) % count)
            .collect();

        let bind = |engine: &mut Engine, index: usize, now| {
            let workload = index / REPLICAS;
            let pod = Pod {
                replica_set: Some(format!(
                    "{}/ReplicaSet/app-{workload}-5d9f",
                    namespace(workload)
                )),
                ..Pod::new(
                    pod_name(index),
                    Workload::new(namespace(workload), format!("Deployment/app-{workload}")),
                    patterns[workload].mean,
                )
            };
            engine.set_pod(
                &with_rules(pod, workload),
                &nodes[hosts[index]],
                LONG_AGO,
                now,
            )
        };
        let firsts: Vec<_> = (0..hosts.len())
            .step_by(REPLICAS)
            .map(|it| bind(&mut engine, it, start))
            .collect();
        for time in (0..WEEK).map(|bucket| start + bucket as f64 * BUCKET) {
            for (&id, pattern) in firsts.iter().zip(&patterns) {
                engine.observe_pod(id, Sample::new(time, pattern.at(time, &mut rng)), time);
            }
        }
        let now = clock.now();
        engine.refresh(now);
        (0..hosts.len()).for_each(|index| _ = bind(&mut engine, index, now));
        let live = Arc::new(Live::new(engine, clock)?.listed());
        Ok(Self {
            live,
            nodes,
            patterns,
            hosts,
            rng,
        })
    }

    /// The lists of node and pod metrics, with `STAMP` for their time.
    pub fn usage_lists(&mut self) -> [String; 2] {
        let now = self.live.clock.now();
        let usage = |it: Resources| json!({"cpu": format!("{:.0}n", it.cpu * 1e9), "memory": format!("{:.0}Ki", it.memory / 1024.0)});
        let labels = json!({"app": "app", "pod-template-hash": "5d9f", "app.kubernetes.io/name": "storefront", "app.kubernetes.io/instance": "storefront-production", "app.kubernetes.io/version": "2.14.1"});
        let mut totals = vec![Resources::ZERO; self.nodes.len()];
        let pods = self.hosts.iter().enumerate().map(|(index, &host)| {
            let used = self.patterns[index / REPLICAS].at(now, &mut self.rng);
            totals[host] += used;
            let metadata = json!({"name": pod_name(index), "namespace": namespace(index / REPLICAS), "creationTimestamp": "STAMP", "labels": labels});
            json!({"metadata": metadata, "timestamp": "STAMP", "window": "15s", "containers": [{"name": "app", "usage": usage(used)}]}).to_string()
        });
        let pods: Vec<_> = pods.collect();
        let nodes = self.nodes.iter().zip(totals).map(|(name, used)| {
            json!({"metadata": {"name": name}, "timestamp": "STAMP", "window": "15s", "usage": usage(used)}).to_string()
        });
        [nodes.collect(), pods].map(|items: Vec<_>| format!(r#"{{"items":[{}]}}"#, items.join(",")))
    }
}

pub fn namespace(workload: usize) -> String {
    format!("team-{}", workload % 200)
}

pub fn pod_name(index: usize) -> String {
    format!("app-{}-5d9f-{index:05x}", index / REPLICAS)
}

/// A third of the workloads keep their replicas on separate hosts, and a third spread over zones.
fn with_rules(mut pod: Pod, workload: usize) -> Pod {
    let app = format!("app-{workload}");
    let selector = Selector(vec![Requirement::equals("app", &app)]);
    pod.labels = [
        ("app".into(), app),
        ("pod-template-hash".into(), "5d9f".into()),
    ]
    .into();
    match workload % 3 {
        0 => pod.rules.peers.push(PeerRule {
            pods: vec![PodMatcher {
                namespace: Some(pod.workload.namespace.clone()),
                selector,
                forbids: true,
            }],
            topology_key: HOST.into(),
            repels: true,
        }),
        1 => pod.rules.spreads.push(SpreadRule {
            selector,
            topology_key: ZONE.into(),
            max_skew: 2,
            min_domains: 0,
            honours_selectors: true,
            honours_taints: false,
        }),
        _ => {}
    }
    pod
}
