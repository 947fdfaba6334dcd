//! Plays one trace on two equal node pools at once: one under the stock scheduler, one under Plimsoll.

use std::thread::{self, sleep};
use std::time::{Duration, Instant};

use plimsoll::emulator::{NodeReport, Report};
use plimsoll::engine::model::Seconds;
use plimsoll::sim::fleet::Fleet;
use plimsoll::sim::policy::Choice;
use plimsoll::sim::trace::{DAY, Trace, Workload, builtin};
use plimsoll::sim::{sizing, world};
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64Mcg;
use serde_json::{Value, json};

use super::api::{Api, in_parallel, name_of, path_of, pods_in};
use super::cluster::Cluster;
use super::emulator::pool;
use super::objects::{Manifest, namespace, pod, replicated};
use super::scheduler::{PLIMSOLL, STOCK, plimsoll_config, stock_config};
use super::serve::ServeOptions;
use super::wait_until;

/// Each names a scheduler and its node pool.
pub const ARMS: [&str; 2] = [STOCK, PLIMSOLL];

pub struct Scenario {
    pub trace: Trace,
    /// The `emulate` option that gives it the same trace.
    pub trace_option: String,
    /// How much of the trace to play.
    pub steps: usize,
    /// In each pool.
    pub nodes: usize,
    pub time_scale: f64,
}

pub struct Outcome {
    pub report: Report,
    /// For each arm, the pods still without a node a while after the trace has ended.
    pub unbound: [usize; 2],
    /// Pods that Plimsoll placed, and pods that it left to its scheduler.
    pub placed: f64,
    pub passed_through: f64,
    /// How late, in emulated time, a step's restarts were made on average.
    pub mean_lag: Seconds,
}

fn namespace_of(arm: &str) -> String {
    format!("under-{arm}")
}

pub fn nodes_of<'a>(report: &'a Report, arm: &'a str) -> impl Iterator<Item = &'a NodeReport> {
    report.nodes.iter().filter(move |n| n.name.starts_with(arm))
}

pub fn total(report: &Report, arm: &str, figure: impl Fn(&NodeReport) -> f64) -> f64 {
    nodes_of(report, arm).map(figure).sum()
}

impl Scenario {
    pub fn new(trace: Trace, trace_option: String) -> Self {
        // The control plane's work in a step grows with the pods that are alive.
        let lives: usize = trace.pods.iter().map(|pod| pod.demand.len()).sum();
        let wall_step = (0.0005 * lives as f64 / trace.steps as f64).max(0.075);
        Self {
            trace_option,
            steps: trace.steps,
            nodes: sizing::default_nodes(&trace, trace.node_size),
            time_scale: (trace.step / wall_step).ceil().min(100_000.0),
            trace,
        }
    }

    pub fn built_in() -> Self {
        let trace = builtin::generate(1, builtin::Size::default());
        Self::new(trace, "--seed=1".to_owned())
    }

    pub fn keep_days(&mut self, days: f64) {
        self.steps = self
            .steps
            .min((days * DAY / self.trace.step).ceil() as usize);
    }

    pub fn fleet(&self) -> Fleet {
        Fleet::equal(self.nodes, self.trace.node_size).unwrap()
    }

    /// The simulator's overloaded node-minutes for one arm, ascending.
    ///
    /// A control plane takes pods that arrive together in no set order, so each run shuffles them.
    pub fn simulate(&self, arm: &str, runs: u64) -> Vec<f64> {
        let policy = if arm == STOCK {
            "least-allocated"
        } else {
            "plimsoll"
        };
        let policy = Choice::parse(policy, &[] as &[&str]).unwrap();
        let run = |seed| {
            let mut rng = Pcg64Mcg::seed_from_u64(seed);
            let mut pods = self.trace.pods.clone();
            for pod in &mut pods {
                // A trace orders such pods by name.
                pod.name = format!("{}-{}", rng.random::<u32>(), pod.name).into();
            }
            let scenario = world::Scenario {
                trace: &Trace::new(self.trace.step, pods, self.trace.node_size),
                fleet: &self.fleet(),
                timing: world::Timing::default(),
                incidents: &[],
                seed,
                counted: 0..self.steps,
            };
            scenario.run(&policy, &mut ()).overload_minutes
        };
        let mut minutes: Vec<f64> = (0..runs).map(run).collect();
        minutes.sort_by(f64::total_cmp);
        minutes
    }

    pub fn wall_time(&self, steps: usize) -> Duration {
        Duration::from_secs_f64(steps as f64 * self.trace.step / self.time_scale)
    }

    /// Calls `each_day` with the report so far.
    pub fn play(&self, cluster: &Cluster, mut each_day: impl FnMut(&Report)) -> Outcome {
        let api = &cluster.api;
        let _controllers = cluster.controllers("deployment,replicaset");
        let serve = cluster.serve(&ServeOptions {
            usage_interval: self.wall_time(1),
            time_scale: self.time_scale,
            ..ServeOptions::default()
        });
        self.create_deployments(api);

        let size = self.trace.node_size;
        let pools = ARMS.map(|arm| pool(arm, self.nodes).merged(&json!(size)));
        let time_scale = format!("--time-scale={}", self.time_scale);
        let emulator = cluster.emulate(&pools, &[&self.trace_option, &time_scale]);
        let elapsed = emulator.report().elapsed_seconds / self.time_scale;
        let start = Instant::now() - Duration::from_secs_f64(elapsed);
        let configs = [stock_config(STOCK), plimsoll_config(&serve.url)];
        let mut schedulers = thread::scope(|scope| {
            let starting = configs.map(|config| scope.spawn(|| cluster.scheduler(config)));
            starting.map(|scheduler| scheduler.join().unwrap())
        });

        let mut changes = vec![Vec::new(); self.trace.steps + 1];
        for (index, workload) in self.trace.workloads.iter().enumerate() {
            let pods = workload.pods.iter().map(|&pod| &self.trace.pods[pod]);
            for step in pods.flat_map(|pod| [pod.start, pod.end()]) {
                if changes[step].last() != Some(&index) {
                    changes[step].push(index);
                }
            }
        }
        let mut lag = Duration::ZERO;
        for (step, workloads) in changes.iter().enumerate().skip(1) {
            let due = start + self.wall_time(step);
            sleep(due.saturating_duration_since(Instant::now()));
            if step == self.steps {
                break;
            }
            let changes: Vec<_> = (workloads.iter())
                .flat_map(|&index| ARMS.map(|arm| (arm, index)))
                .collect();
            in_parallel(&changes, |&(arm, index)| self.follow(api, arm, index, step));
            lag += due.elapsed();
            if (step as f64 * self.trace.step) % DAY < self.trace.step {
                each_day(&emulator.report());
            }
        }
        let report = emulator.report();
        each_day(&report);
        schedulers.iter_mut().for_each(|s| s.assert_running());
        Outcome {
            report,
            mean_lag: lag.as_secs_f64() * self.time_scale / self.steps as f64,
            unbound: ARMS.map(|arm| lasting_unbound(api, arm)),
            placed: serve.metric("placements_total", &[]),
            passed_through: serve.metric("placements_total", &["passed_through"]),
        }
    }

    /// Leaves the pods of the first step waiting, so that neither scheduler has a head start.
    fn create_deployments(&self, api: &Api) {
        for arm in ARMS {
            api.create(&namespace(&namespace_of(arm)));
            let indexes = 0..self.trace.workloads.len();
            let deployments: Vec<_> = indexes.map(|i| self.deployment(arm, i, 0)).collect();
            api.create_all(&deployments);
        }
        let first = self.trace.pods.iter().filter(|p| p.start == 0).count();
        for arm in ARMS {
            wait_until("the first pods", || {
                api.list(&pods_in(&namespace_of(arm))).len() == first
            });
        }
    }

    /// The workload as it stands in `step`: as many replicas as the trace has, with the newest one's requests.
    fn deployment(&self, arm: &str, index: usize, step: usize) -> Value {
        let workload = &self.trace.workloads[index];
        let mut pods = workload.pods.iter().map(|&pod| &self.trace.pods[pod]);
        let newest = pods.rfind(|pod| pod.start <= step);
        let requests = newest
            .unwrap_or(&self.trace.pods[workload.pods[0]])
            .requests;
        let cpu = format!("{:.0}m", requests.cpu * 1e3);
        let series = json!({"plimsoll.dev/emulated-workload": *workload.name});
        let template = pod(&format!("w{index}"))
            .requesting(&cpu, &format!("{:.0}", requests.memory))
            .with("metadata.namespace", namespace_of(arm))
            .with("metadata.annotations", series)
            .with("spec.schedulerName", arm)
            .with("spec.nodeSelector.pool", arm);
        let replicas = self.trace.replicas_at(workload, step).count();
        // An old pod goes before its replacement comes, as in the trace.
        let strategy = json!({"rollingUpdate": {"maxSurge": 0, "maxUnavailable": "100%"}});
        replicated("Deployment", &template, replicas).with("spec.strategy", strategy)
    }

    /// Scales, rolls out or restarts pods, to do what the trace does at the start of `step`.
    fn follow(&self, api: &Api, arm: &str, index: usize, step: usize) {
        let [before, after] = [step - 1, step].map(|step| self.deployment(arm, index, step));
        if before != after {
            api.patch(&path_of(&after), &after);
        }
        if before["spec"]["template"] != after["spec"]["template"] {
            return;
        }
        let pods = pods_in(&namespace_of(arm));
        // Version 0 reads from the API server's cache.
        let query = format!("resourceVersion=0&labelSelector=app%3D{}", name_of(&after));
        let mut replicas = api.list(&format!("{pods}?{query}"));
        replicas.retain(|pod| pod["metadata"]["deletionTimestamp"].is_null());
        replicas.sort_by_cached_key(|pod| pod["metadata"]["creationTimestamp"].to_string());
        let restarts = self.restarts(&self.trace.workloads[index], step);
        for oldest in replicas.iter().take(restarts) {
            api.delete(&format!("{pods}/{}", name_of(oldest)));
        }
    }

    fn restarts(&self, workload: &Workload, step: usize) -> usize {
        let pods = || workload.pods.iter().map(|&pod| &self.trace.pods[pod]);
        let ended = pods().filter(|pod| pod.end() == step).count();
        ended.min(pods().filter(|pod| pod.start == step).count())
    }
}

/// Allows for the scheduler's longest back-off.
fn lasting_unbound(api: &Api, arm: &str) -> usize {
    let unbound = format!(
        "{}?fieldSelector=spec.nodeName%3D",
        pods_in(&namespace_of(arm))
    );
    let deadline = Instant::now() + Duration::from_secs(15);
    loop {
        let count = api.list(&unbound).len();
        if count == 0 || Instant::now() > deadline {
            return count;
        }
        sleep(Duration::from_millis(250));
    }
}
