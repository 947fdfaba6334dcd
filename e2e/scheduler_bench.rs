//! Pods bound per second by a real kube-scheduler: stock, with Plimsoll, and with an extender that does nothing.

mod harness;

use std::time::{Duration, Instant};

use axum::body::Bytes;
use axum::routing::post;
use axum::{Json, Router};
use clap::Parser;
use clap::builder::RangedU64ValueParser;
use plimsoll::cli::output::table;
use reqwest::Method;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use harness::api::{in_parallel, path_of, pods_in};
use harness::cluster::Cluster;
use harness::emulator::{METRICS, pool};
use harness::http::{self, RUNTIME};
use harness::objects::{Manifest, namespace, pod, replica_of, replicated};
use harness::scheduler::{PLIMSOLL, plimsoll_config, stock_config};
use harness::serve::ServeOptions;
use harness::wait_until;

const REPLICAS: usize = 10;
const TIMED: &str = "timed";

#[derive(Parser)]
struct Size {
    #[arg(long, default_value_t = 5000, value_parser = RangedU64ValueParser::<usize>::new().range(100..))]
    nodes: usize,
    /// Rounds for each scheduler
    #[arg(long, default_value_t = 3)]
    rounds: usize,
    /// Cargo passes this
    #[arg(long, hide = true)]
    bench: bool,
}

impl Size {
    /// Pods that run throughout, and give the nodes their usage.
    fn running(&self) -> usize {
        2 * self.nodes
    }

    /// Pods to bind in each round.
    fn timed(&self) -> usize {
        (3 * self.nodes).min(4000)
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Arm {
    Stock,
    Plimsoll,
    IdleExtender,
}

const ARMS: [Arm; 3] = [Arm::Stock, Arm::Plimsoll, Arm::IdleExtender];

fn main() {
    let size = Size::parse();
    eprintln!("Starting {} nodes and {} pods", size.nodes, size.running());
    let cluster = Cluster::start();
    let fleet = pool("node", size.nodes).with("zones", json!(["a", "b", "c"]));
    // No node controller runs here, so nothing needs the heartbeats.
    let _emulator = cluster.emulate(&[fleet], &["--heartbeat=1d"]);
    run_background_pods(&cluster, &size);
    cluster.api.create(&namespace(TIMED));
    // They stay Pending: starting them is the nodes' work, which would compete for this machine.
    let template = pod("")
        .with("metadata.namespace", TIMED)
        .starting_after("1d");
    let pods = replicas(&cluster, &template, size.timed());

    let mut rates = ARMS.map(|_| Vec::new());
    for round in 0..size.rounds {
        // Each arm takes its turn at going first.
        for index in (round..round + ARMS.len()).map(|turn| turn % ARMS.len()) {
            let rate = bind_rate(&cluster, ARMS[index], &pods, &size);
            eprintln!("round {}: {:?} {rate:.0} pods/s", round + 1, ARMS[index]);
            rates[index].push(rate);
        }
    }

    let mean = |rates: &[f64]| rates.iter().sum::<f64>() / rates.len() as f64;
    let names = [
        "stock",
        "with Plimsoll",
        "with an extender that does nothing",
    ];
    let rows = names.iter().zip(&rates).map(|(name, rounds)| {
        let each: Vec<_> = rounds.iter().map(|rate| format!("{rate:.0}")).collect();
        vec![
            name.to_string(),
            format!("{:.0}", mean(rounds)),
            format!("{:.2}", mean(rounds) / mean(&rates[0])),
            each.join(", "),
        ]
    });
    let header = ["KUBE-SCHEDULER", "PODS/S", "AGAINST STOCK", "ROUNDS"];
    println!("{}", table(&header, rows));
}

/// Creates ReplicaSets of assorted sizes, and returns the pods that they would make.
fn replicas(cluster: &Cluster, template: &Value, count: usize) -> Vec<Value> {
    let sets = (0..count.div_ceil(REPLICAS)).map(|index| {
        let cpu = format!("{}m", 100 + index % 10 * 100);
        let pod = template.clone().requesting(&cpu, "512Mi");
        let pod = pod.with("metadata.name", format!("app{index}"));
        (cluster.api).create(&replicated("ReplicaSet", &pod, REPLICAS))
    });
    let pods = sets.flat_map(|set| (0..REPLICAS).map(move |number| replica_of(&set, number)));
    pods.take(count).collect()
}

fn run_background_pods(cluster: &Cluster, size: &Size) {
    let pods = replicas(cluster, &pod(""), size.running())
        .into_iter()
        .zip(0..);
    let bound =
        pods.map(|(pod, index): (_, usize)| pod.on(&format!("node-{}", index % size.nodes)));
    cluster.api.create_all(&bound.collect::<Vec<_>>());
    wait_until("the background pods to run", || {
        cluster.api.list(&format!("{METRICS}/pods")).len() == size.running()
    });
}

/// One round. The pods are already waiting, so that the scheduler alone sets the pace.
fn bind_rate(cluster: &Cluster, arm: Arm, pods: &[Value], size: &Size) -> f64 {
    let api = &cluster.api;
    api.create_all(pods);
    let serve = (arm == Arm::Plimsoll).then(|| {
        let serve = cluster.serve(&ServeOptions {
            usage_interval: Duration::from_secs(15),
            ..ServeOptions::default()
        });
        wait_until("Plimsoll to have every node's usage", || {
            serve.metric("nodes", &["fresh"]) == size.nodes as f64
        });
        serve
    });
    let config = match &serve {
        Some(serve) => plimsoll_config(&serve.url),
        None if arm == Arm::Stock => stock_config(PLIMSOLL),
        None => plimsoll_config(&http::serve(idle_extender())),
    };
    let (rate, scheduler) = std::thread::scope(|scope| {
        let bindings = watch_bindings(cluster);
        let scheduler = scope.spawn(|| cluster.scheduler(config));
        (time_bindings(bindings, pods.len()), scheduler.join())
    });
    if let Some(serve) = serve {
        // Its scheduler would carry on just as fast if it ignored a failing Plimsoll.
        let chosen = serve.metric("placements_total", &["safe"]);
        assert!(chosen >= pods.len() as f64, "Plimsoll placed only {chosen}");
    }
    drop(scheduler);
    in_parallel(pods, |pod| {
        api.delete(&format!("{}?gracePeriodSeconds=0", path_of(pod)));
    });
    rate
}

/// A stream with one line for each pod that gets a node.
fn watch_bindings(cluster: &Cluster) -> reqwest::Response {
    let pods = pods_in(TIMED);
    let list = cluster.api.get(&format!("{pods}?limit=1"));
    let version = list["metadata"]["resourceVersion"].as_str().unwrap();
    let path = format!("{pods}?watch&resourceVersion={version}&fieldSelector=spec.nodeName!%3D");
    let request = cluster.api.request(Method::GET, &path);
    let request = request.timeout(Duration::from_secs(1800));
    let response = RUNTIME.block_on(async { request.send().await });
    response.unwrap().error_for_status().unwrap()
}

/// Pods per second, leaving out the first tenth, in which the scheduler is still starting.
fn time_bindings(mut watch: reqwest::Response, count: usize) -> f64 {
    let (mut bound, mut warm) = (0, None);
    while bound < count {
        let chunk = RUNTIME.block_on(watch.chunk()).unwrap();
        let chunk = chunk.expect("the watch ended early");
        bound += chunk.iter().filter(|&&byte| byte == b'\n').count();
        if bound >= count / 10 {
            warm.get_or_insert((bound, Instant::now()));
        }
    }
    let (bound_before, since) = warm.unwrap();
    (bound - bound_before) as f64 / since.elapsed().as_secs_f64()
}

/// Passes every node and scores none: the least that an extender of the usual kind can cost.
fn idle_extender() -> Router {
    #[derive(Deserialize, Serialize)]
    #[serde(rename_all = "PascalCase")]
    struct Offer {
        node_names: Vec<String>,
    }
    Router::new()
        .route("/filter", post(async |offer: Json<Offer>| offer))
        .route("/prioritize", post(async |_: Bytes| Json(json!([]))))
}
