//! What most tests start from: emulated nodes, Plimsoll, and the scheduler that it ships with.

use k8s_openapi::jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use crate::harness::api::{name_of, path_of};
use crate::harness::cluster::Cluster;
use crate::harness::emulator::{Emulator, METRICS, MetricsScript, pool};
use crate::harness::objects::{Manifest, pod, replica_of, replicated};
use crate::harness::sandbox::Process;
use crate::harness::scheduler::plimsoll_config;
use crate::harness::serve::{Plimsoll, ServeOptions};
use crate::harness::wait_until;

pub struct Stage {
    pub scheduler: Process,
    pub plimsoll: Plimsoll,
    pub options: ServeOptions,
    pub emulator: Emulator,
    pub metrics: MetricsScript,
    pub cluster: Cluster,
}

pub fn minutes_from_now(minutes: i64) -> Value {
    json!(Timestamp::now() + SignedDuration::from_mins(minutes))
}

impl Stage {
    /// Nodes `n-0` and up, each with 8 CPU and 32Gi.
    pub fn new(nodes: usize) -> Self {
        Self::with_pools(&[pool("n", nodes)])
    }

    pub fn with_pools(pools: &[Value]) -> Self {
        let cluster = Cluster::start();
        let (emulator, metrics) = cluster.emulate_scripted(pools);
        let options = ServeOptions::default();
        let plimsoll = cluster.serve(&options);
        Self {
            scheduler: cluster.scheduler(plimsoll_config(&plimsoll.url)),
            plimsoll,
            options,
            emulator,
            metrics,
            cluster,
        }
    }

    /// Kills Plimsoll if it still runs, and starts it again with `self.options`.
    pub fn restart_plimsoll(&mut self) {
        self.plimsoll.process.kill();
        self.plimsoll = self.cluster.serve(&self.options);
        self.settle();
    }

    /// Waits until Plimsoll has acted on a sample that was taken after this call.
    pub fn settle(&self) {
        self.plimsoll.await_polls(3);
    }

    /// Adds bound pods that have run for an hour.
    pub fn run(&self, pods: &[Value]) {
        let api = &self.cluster.api;
        api.create_all(pods);
        for path in pods.iter().map(path_of) {
            wait_until(&format!("{path} to run"), || {
                api.get(&path)["status"]["phase"] == "Running"
            });
            let mut status = api.get(&path)["status"].take();
            status["startTime"] = minutes_from_now(-60);
            for container in status["containerStatuses"].as_array_mut().unwrap() {
                container["state"]["running"]["startedAt"] = minutes_from_now(-60);
            }
            api.patch(&format!("{path}/status"), &json!({"status": status}));
        }
        self.settle();
    }

    /// Gives each node a pod that requests and uses that much CPU.
    pub fn load(&self, loads: &[(&str, &str, &str)]) {
        let pods = loads.iter().map(|(node, request, used)| {
            let pod = pod(&format!("load-{node}")).requesting(request, "1Gi");
            pod.using(used, "1Gi").on(node)
        });
        self.run(&pods.collect::<Vec<_>>());
    }

    /// Creates a ReplicaSet, and returns `count` pods of it that are still to be created.
    pub fn replicas(&self, template: &Value, count: usize) -> Vec<Value> {
        let set = replicated("ReplicaSet", template, count);
        let set = self.cluster.api.create(&set);
        (0..count).map(|number| replica_of(&set, number)).collect()
    }

    /// Places the pods, and checks that Plimsoll chose for each: its scheduler would not tell.
    #[track_caller]
    pub fn place_all(&self, pods: &[Value]) -> Vec<String> {
        let chosen = || {
            self.plimsoll.metric("placements_total", &[])
                - self
                    .plimsoll
                    .metric("placements_total", &["passed_through"])
        };
        let before = chosen();
        let nodes = self.cluster.api.place_all(pods);
        assert!(chosen() - before >= pods.len() as f64);
        nodes
    }

    #[track_caller]
    pub fn place(&self, pod: &Value) -> String {
        self.place_all(std::slice::from_ref(pod)).remove(0)
    }

    pub fn remove(&self, pods: &[Value]) {
        for path in pods.iter().map(path_of) {
            (self.cluster.api).delete(&format!("{path}?gracePeriodSeconds=0"));
        }
        self.settle();
    }

    /// Each node as Plimsoll sees it, in order of name.
    pub fn statuses(&self) -> Vec<Value> {
        let mut status = self.plimsoll.get("/status").json();
        let mut nodes: Vec<Value> = serde_json::from_value(status["nodes"].take()).unwrap();
        nodes.sort_by_key(|node| node["name"].to_string());
        nodes
    }

    /// What Plimsoll takes each node to use now, where it knows.
    pub fn used(&self, resource: &str) -> Vec<Option<f64>> {
        let nodes = self.statuses().into_iter();
        nodes.map(|node| node[resource]["used"].as_f64()).collect()
    }

    /// The cores that Plimsoll expects each node to use at its peak.
    pub fn planned(&self) -> Vec<f64> {
        let peak = |node: &Value| node["cpu"]["expected_peak"].as_f64().unwrap();
        self.statuses().iter().map(peak).collect()
    }

    /// The cores that Plimsoll plans for this pod, found by placing it and never starting it.
    pub fn estimate(&self, pod: &Value) -> f64 {
        let before: f64 = self.planned().iter().sum();
        self.place(&pod.clone().starting_after("1d"));
        let after: f64 = self.planned().iter().sum();
        self.remove(std::slice::from_ref(pod));
        after - before
    }

    /// Edits what the metrics API says of nodes, given each one's name.
    pub fn edit_node_metrics(&self, mut edit: impl FnMut(&str, &mut Value) + Send + 'static) {
        self.metrics.edit(move |item| {
            if item.get("usage").is_some() {
                let name = name_of(item).to_owned();
                edit(&name, item);
            }
        });
    }

    pub fn await_measured(&self, pods: usize) {
        wait_until(&format!("{pods} pods to be measured"), || {
            self.cluster.api.list(&format!("{METRICS}/pods")).len() == pods
        });
        self.settle();
    }
}

/// A small pod that nothing is known of.
pub fn newcomer(name: &str) -> Value {
    pod(name).requesting("200m", "64Mi").using("200m", "64Mi")
}

pub fn count_on(node: &str, nodes: &[String]) -> usize {
    nodes.iter().filter(|name| *name == node).count()
}
