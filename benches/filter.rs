//! Filter latency and memory in process, from request bytes to answer bytes.
//!
//! `cargo bench --bench filter [-- NODES]`. Each node has 30 pods, each workload 10
//! replicas and a full week of history. The cluster is measured twice: at a usual load,
//! and so hot that the quick screen can clear almost no node. Then moves are planned.

mod common;
#[path = "filter/planning.rs"]
mod planning;

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use common::{Cluster, PODS_A_NODE, REPLICAS, namespace};
use k8s_openapi::jiff::Timestamp;
use plimsoll::api::config::Forecasts;
use plimsoll::cluster::forecasts::Worker;
use plimsoll::cluster::{Live, snapshot, usage};
use plimsoll::engine::Settings;
use plimsoll::extender::verbs;
use rand::RngExt;
use serde_json::json;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const CALLS: usize = 3000;

fn main() -> anyhow::Result<()> {
    let nodes = std::env::args().find_map(|it| it.parse().ok());
    let nodes: usize = nodes.unwrap_or(5000);
    let pods = nodes * PODS_A_NODE;
    println!("{nodes} nodes, {pods} pods, {} workloads", pods / REPLICAS);
    for load in [0.5, 0.8] {
        let mut cluster = Cluster::new(nodes, load, Settings::default())?;
        println!("\nmean load {:.0}%", 100.0 * load);
        let lists = cluster.usage_lists();
        let round = |live: &Live| {
            let stamped = |list: &str| Ok(list.replace("STAMP", &Timestamp::now().to_string()));
            usage::take_round(live, stamped(&lists[0]), stamped(&lists[1]))
        };
        println!("  usage round  {:.2?}", timed(|| round(&cluster.live))?);
        println!(
            "  checkpoint   {:.2?}",
            timed(|| snapshot::encode(&cluster.live))?
        );
        cluster.measure_forecasts(round)?;
        for offered in [nodes / 10, nodes] {
            cluster.measure(offered, "alone", rest)?;
            cluster.measure(offered, "during usage rounds", round)?;
        }
    }
    for load in [0.3, 0.8] {
        let moves = planning::settings();
        let mut cluster = Cluster::new(
            nodes,
            load,
            Settings {
                moves,
                ..Settings::default()
            },
        )?;
        println!("\nmean load {:.0}%, with moves on", 100.0 * load);
        let [nodes, pods] = cluster
            .usage_lists()
            .map(|it| it.replace("STAMP", &Timestamp::now().to_string()));
        usage::take_round(&cluster.live, Ok(nodes), Ok(pods))?;
        planning::measure(&mut cluster.live.engine.lock(), cluster.live.clock.now());
    }
    // Only Linux has this file.
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    if let Some(peak) = status.lines().find_map(|line| line.strip_prefix("VmHWM:")) {
        println!("\npeak resident memory, with the inputs: {}", peak.trim());
    }
    Ok(())
}

/// Zero except on Linux.
fn thread_cpu() -> Duration {
    let counts = std::fs::read_to_string("/proc/thread-self/schedstat").unwrap_or_default();
    let nanoseconds = counts.split(' ').next().and_then(|it| it.parse().ok());
    Duration::from_nanos(nanoseconds.unwrap_or(0))
}

fn rest(_: &Live) -> anyhow::Result<()> {
    std::thread::sleep(Duration::from_millis(50));
    Ok(())
}

fn timed<T>(work: impl FnOnce() -> anyhow::Result<T>) -> anyhow::Result<Duration> {
    let start = Instant::now();
    work().map(|_| start.elapsed())
}

impl Cluster {
    /// Trains as `serve` does while calls come in, then times a round of forecasts.
    fn measure_forecasts(
        &mut self,
        round: impl Fn(&Live) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        let (live, offered) = (self.live.clone(), self.nodes.len() / 10);
        let mut worker = Worker::new(&live, Forecasts::default(), Duration::from_secs(60));
        let start = Instant::now();
        std::thread::scope(|scope| {
            let training = scope.spawn(|| worker.train_if_due());
            self.measure(offered, "during training", rest)?;
            anyhow::ensure!(
                training.join().is_ok_and(|is_trained| is_trained),
                "no training"
            );
            anyhow::Ok(())
        })?;
        let worked = live.metrics.forecasts.training_seconds.get();
        println!(
            "  training     {worked:.1}s of work in {:.1?}",
            start.elapsed()
        );
        round(&live)?;
        let (start, cpu) = (Instant::now(), thread_cpu());
        worker.round();
        let cpu = thread_cpu() - cpu;
        let (time, nodes) = (start.elapsed(), live.status().nodes);
        let count = nodes.iter().filter(|it| it.forecast.is_some()).count();
        println!("  forecasts    {time:.2?} ({cpu:.2?} of CPU) for {count} nodes");
        Ok(())
    }

    /// Times calls for new replicas of random workloads, while `background` runs again and again.
    fn measure(
        &mut self,
        offered: usize,
        label: &str,
        background: impl Fn(&Live) -> anyhow::Result<()> + Sync,
    ) -> anyhow::Result<()> {
        let (live, is_done) = (&self.live, AtomicBool::new(false));
        let mut call = |call: usize| {
            let workload = self.rng.random_range(0..self.patterns.len());
            let names = self
                .nodes
                .iter()
                .cycle()
                .skip(call * offered % self.nodes.len());
            let body = request(workload, names.take(offered).collect());
            let time = timed(|| verbs::filter(live, body.as_bytes()));
            live.engine.lock().remove_pod("new", live.clock.now());
            time
        };
        let mut times = std::thread::scope(|scope| {
            let worker = scope.spawn(|| {
                while !is_done.load(Ordering::Relaxed) {
                    background(live)?;
                }
                anyhow::Ok(())
            });
            let times: anyhow::Result<Vec<_>> = (0..CALLS).map(&mut call).collect();
            is_done.store(true, Ordering::Relaxed);
            worker
                .join()
                .expect("the background work panicked")
                .and(times)
        })?;
        times.sort_unstable();
        let [median, p99, most] = [CALLS / 2, CALLS * 99 / 100, CALLS - 1].map(|rank| times[rank]);
        println!(
            "  filter, {offered} offered, {label}: median {median:.2?}, p99 {p99:.2?}, max {most:.2?}"
        );
        Ok(())
    }
}

fn request(workload: usize, names: Vec<&String>) -> String {
    let owner = json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": format!("app-{workload}-5d9f"), "uid": "set", "controller": true});
    let metadata = json!({"name": "new", "uid": "new", "namespace": namespace(workload), "labels": {"pod-template-hash": "5d9f"}, "ownerReferences": [owner]});
    let spec = json!({"containers": [{"name": "app", "resources": {"requests": {"cpu": "500m", "memory": "2Gi"}}}]});
    json!({"Pod": {"metadata": metadata, "spec": spec}, "Nodes": null, "NodeNames": names})
        .to_string()
}
