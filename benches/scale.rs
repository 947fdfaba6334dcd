//! The real `plimsoll serve`, with default settings, at 500 and 5,000 nodes: `make bench-scale`.
//!
//! The API server is a stand-in on loopback. It serves full-size objects over TLS as fast as they
//! are asked for, so a real one's time to list them comes on top of the time to ready.

mod common;
#[path = "../e2e/harness/mod.rs"]
mod harness;
#[path = "scale/objects.rs"]
mod objects;
#[path = "scale/stand_in.rs"]
mod stand_in;

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use std::{fs, thread};

use common::{Cluster, REPLICAS, namespace, pod_name};
use harness::cluster::write_kubeconfig;
use harness::http::{CLIENT, RUNTIME, serve_tls};
use harness::sandbox::{Sandbox, memory_of};
use harness::serve::{Plimsoll, ServeOptions};
use harness::wait_until;
use objects::Objects;
use plimsoll::cli::output::table;
use plimsoll::cluster::{Live, snapshot};
use plimsoll::engine::{Engine, Settings};
use rand::RngExt;
use serde_json::json;

const USAGE_INTERVAL: Duration = Duration::from_secs(15);
/// Four rounds of usage and one of forecasts.
const IDLE: Duration = Duration::from_secs(60);
/// A scheduler that places 200 pods a second.
const PACE: Duration = Duration::from_millis(5);

type Rows = Vec<(String, String)>;

fn main() -> anyhow::Result<()> {
    let sandbox = Sandbox::new();
    let small = Site::new(&sandbox, 500)?;
    // Training is the same at any size, and its models fit any cluster.
    let (large, models) = thread::scope(|scope| {
        let models = scope.spawn(|| small.train());
        (Site::new(&sandbox, 5000), models.join().unwrap())
    });
    let (mut sites, models) = ([small, large?], models?);
    for site in &mut sites {
        site.measure_during_training();
        fs::copy(&models, site.state.join("models.bin"))?;
    }
    // The two rest side by side, as each one's CPU is counted alone.
    let mut servers = sites.each_mut().map(Site::start_measured);
    let idle = servers
        .each_ref()
        .map(|it| (cpu_seconds(it), Instant::now()));
    thread::sleep(IDLE);
    for ((site, server), (before, since)) in sites.iter_mut().zip(&servers).zip(idle) {
        let cores = (cpu_seconds(server) - before) / since.elapsed().as_secs_f64();
        site.note("Idle: cores", format!("{cores:.3}"));
        site.note(
            "Idle: resident",
            format!("{:.0} MiB", memory_of(server.process.id(), "VmRSS")),
        );
    }
    for (site, server) in sites.iter_mut().zip(&mut servers) {
        site.measure_endpoints(server);
    }
    let [small, large] = sites.map(|it| it.rows);
    let rows = small
        .into_iter()
        .zip(large)
        .map(|(a, b)| vec![a.0, a.1, b.1]);
    println!("{}", table(&["", "500 NODES", "5,000 NODES"], rows));
    Ok(())
}

struct Site<'a> {
    sandbox: &'a Sandbox,
    cluster: Cluster,
    objects: Objects,
    kubeconfig: PathBuf,
    state: PathBuf,
    rows: Rows,
}

impl<'a> Site<'a> {
    fn new(sandbox: &'a Sandbox, nodes: usize) -> anyhow::Result<Self> {
        eprintln!("Making {nodes} nodes and a week of their history");
        let mut cluster = Cluster::new(nodes, 0.5, Settings::default())?;
        let objects = Objects::new();
        let (routes, bytes) = stand_in::routes(&mut cluster, &objects);
        let (port, certificate) = serve_tls(routes);
        let (url, certificate) = (
            format!("https://127.0.0.1:{port}"),
            sandbox.write("server.crt", certificate),
        );
        let mut site = Self {
            kubeconfig: write_kubeconfig(sandbox, &url, &certificate, "token", "default"),
            state: sandbox.path("state"),
            rows: Rows::new(),
            sandbox,
            cluster,
            objects,
        };
        site.note("Pods", site.cluster.hosts.len().to_string());
        for (list, bytes) in ["Nodes", "Pods", "Usage"].into_iter().zip(bytes) {
            site.note(&format!("{list} as JSON"), format!("{} MiB", bytes >> 20));
        }
        site.store_history()?;
        Ok(site)
    }

    fn note(&mut self, what: &str, figure: String) {
        eprintln!("{} nodes: {what}: {figure}", self.cluster.nodes.len());
        self.rows.push((what.into(), figure));
    }

    /// Each DaemonSet's pod gets a history of its own.
    fn store_history(&mut self) -> anyhow::Result<()> {
        let cluster = &self.cluster;
        let mut history = snapshot::decode(&snapshot::encode(&cluster.live)?)?;
        for (index, &host) in cluster.hosts.iter().enumerate() {
            if let Some(name) = objects::daemon_set(cluster, index) {
                let mut saved = history.workloads[index / REPLICAS].clone();
                saved.workload.owner = format!("DaemonSet/{name}");
                saved.workload.member = Some(cluster.nodes[host].clone());
                history.workloads.push(saved);
            }
        }
        let count = history.workloads.len();
        let engine = Engine::resume(Settings::default(), history.calendar, history.workloads);
        let bytes = snapshot::encode(&Live::new(engine, cluster.live.clock)?)?;
        self.note(
            "History",
            format!("{count} workloads, {} MiB", bytes.len() >> 20),
        );
        fs::create_dir(&self.state)?;
        Ok(fs::write(self.state.join("history.bin"), bytes)?)
    }

    /// Also returns the times until it was ready, and until it had every node's usage.
    fn start(&self, state: &Path, config: serde_json::Value) -> (Plimsoll, [Duration; 2]) {
        let options = ServeOptions {
            config,
            state_dir: Some(state.to_owned()),
            usage_interval: USAGE_INTERVAL,
            ..ServeOptions::default()
        };
        let (start, mut server) = (
            Instant::now(),
            Plimsoll::spawn(self.sandbox, &self.kubeconfig, &options),
        );
        server.await_ready();
        let ready = start.elapsed();
        wait_until("usage", || {
            server.metric("nodes", &["fresh"]) == self.cluster.nodes.len() as f64
        });
        (server, [ready, start.elapsed()])
    }

    /// Returns the file of the models.
    fn train(&self) -> anyhow::Result<PathBuf> {
        let state = self.sandbox.path("state");
        fs::create_dir(&state)?;
        fs::copy(self.state.join("history.bin"), state.join("history.bin"))?;
        let (server, _) = self.start(&state, json!({"forecasts": {"trainingCpu": 1}}));
        wait_until("training", || state.join("models.bin").exists());
        eprintln!(
            "Training took {:.1} s of CPU",
            server.metric("forecast_training_seconds_total", &[])
        );
        Ok(state.join("models.bin"))
    }

    fn measure_during_training(&mut self) {
        let (server, _) = self.start(&self.state, json!({}));
        wait_until("training", || {
            server.metric("forecast_training_seconds_total", &[]) > 0.0
        });
        for verb in ["filter", "prioritize"] {
            self.time_calls(&server, verb, 10, 600, ", in training");
        }
        assert_eq!(
            server.metric("forecast_trainings_total", &[]),
            0.0,
            "training has ended"
        );
        self.note("Peak resident, in training", peak_memory(&server));
    }

    fn start_measured(&mut self) -> Plimsoll {
        let (server, [ready, measured]) = self.start(&self.state, json!({}));
        self.note("Start to ready", format!("{ready:.1?}"));
        self.note("Start to all usage", format!("{measured:.1?}"));
        server
    }

    fn measure_endpoints(&mut self, server: &mut Plimsoll) {
        wait_until("forecasts", || {
            server.metric("forecast_nodes", &[]) == self.cluster.nodes.len() as f64
        });
        // Together these span a round of usage.
        for (verb, one_in, calls) in [
            ("filter", 10, 1500),
            ("prioritize", 10, 1000),
            ("filter", 1, 300),
        ] {
            self.time_calls(server, verb, one_in, calls, "");
        }
        let explain = format!("/explain?namespace={}&pod={}", namespace(0), pod_name(0));
        for (path, calls) in [
            ("/metrics", 200),
            ("/status", 20),
            (&explain, 20),
            ("/history", 3),
        ] {
            let times = (0..calls).map(|_| time(CLIENT.get(format!("{}{path}", server.url))));
            self.note(
                &format!("GET {}", path.split('?').next().unwrap()),
                spread(times),
            );
        }
        for command in [
            &["status"][..],
            &["explain", &pod_name(0), "-n", &namespace(0)],
        ] {
            let times = (0..5).map(|_| (Instant::now(), server.command(command)).0.elapsed());
            self.note(&format!("plimsoll {}", command[0]), spread(times));
        }
        self.note("Peak resident", peak_memory(server));
        let (start, exit) = (Instant::now(), server.process.terminate());
        self.note("Checkpoint and stop", format!("{:.2?}", start.elapsed()));
        assert!(
            exit.success() && !server.process.log().contains("ERROR"),
            "{}",
            server.process.log()
        );
    }

    /// Calls for new replicas of random workloads, each with one in so many nodes on offer.
    fn time_calls(
        &mut self,
        server: &Plimsoll,
        verb: &str,
        one_in: usize,
        calls: usize,
        note: &str,
    ) {
        let Self {
            cluster, objects, ..
        } = self;
        let (nodes, before) = (
            cluster.nodes.len(),
            server.metric("placements_total", &["safe"]),
        );
        let times = (0..calls).map(|call| {
            let index = cluster.rng.random_range(0..cluster.hosts.len() / 2);
            let names = cluster
                .nodes
                .iter()
                .cycle()
                .skip(call * nodes / one_in % nodes);
            let names = json!(names.take(nodes / one_in).collect::<Vec<_>>());
            let pod =
                objects.pending_pod(cluster, index, &format!("{verb}-{one_in}-{}", call % 100));
            thread::sleep(PACE);
            let request = CLIENT.post(format!("{}/{verb}", server.url));
            time(request.body(format!(
                r#"{{"Pod":{pod},"Nodes":null,"NodeNames":{names}}}"#
            )))
        });
        let figure = spread(times);
        let placed = server.metric("placements_total", &["safe"]) - before;
        assert!(
            verb != "filter" || placed == calls as f64,
            "only {placed} were placed"
        );
        self.note(&format!("{verb}, {}% offered{note}", 100 / one_in), figure);
    }
}

/// Until the last byte of the answer.
fn time(request: reqwest::RequestBuilder) -> Duration {
    let call = async {
        let start = Instant::now();
        let mut answer = request.send().await?.error_for_status()?;
        while answer.chunk().await?.is_some() {}
        reqwest::Result::Ok(start.elapsed())
    };
    RUNTIME.block_on(call).unwrap()
}

fn spread(times: impl Iterator<Item = Duration>) -> String {
    let mut times: Vec<_> = times.collect();
    times.sort_unstable();
    let [median, p99] = [50, 99].map(|rank| times[times.len() * rank / 100].as_secs_f64() * 1e3);
    let tail = if times.len() > 100 { "p99" } else { "max" };
    format!("median {median:.2} ms, {tail} {p99:.2} ms")
}

fn peak_memory(server: &Plimsoll) -> String {
    format!("{:.0} MiB", memory_of(server.process.id(), "VmHWM"))
}

/// User and system time, which Linux gives in hundredths of a second.
fn cpu_seconds(server: &Plimsoll) -> f64 {
    let stat = fs::read_to_string(format!("/proc/{}/stat", server.process.id())).unwrap();
    let ticks = stat.split(' ').skip(13).take(2);
    ticks.map(|it| it.parse::<f64>().unwrap() / 100.0).sum()
}
