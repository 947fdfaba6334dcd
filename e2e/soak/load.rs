//! What the cluster's users do: pods come and go, apps roll out, nodes heat up, Workflows run.

use std::collections::VecDeque;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64Mcg;
use reqwest::Method;
use serde_json::{Value, json};

use super::Plan;
use super::rig::{Rig, VETERAN};
use crate::harness::api::{Api, NODES, collection_of, name_of, path_of, pods_in};
use crate::harness::http::try_send;
use crate::harness::objects::{Manifest, budget, namespace, pod, replicated};
use crate::harness::sandbox::memory_of;
use crate::harness::{wait_for, wait_until};

/// The namespace of an app on a hot node, whose budget allows no eviction.
pub const GUARDED: &str = "guarded";
/// The namespace of pods that never move, one a node. Their use sets its heat.
const BALLAST: &str = "ballast";
pub const BATCH: &str = "batch";
pub const WORKFLOWS: &str = "/apis/plimsoll.dev/v1alpha1/namespaces/batch/workflows";
/// A workload that runs only at the start. After that, nothing but stored history knows of it.
pub const RETIRED: &str = "retired";
const REPLICAS: usize = 10;
const APPS_A_NAMESPACE: usize = 10;
const COOL: &str = "500m";
const HOT: &str = "7400m";

pub struct Load {
    stop: mpsc::Sender<()>,
    driver: JoinHandle<Vec<f64>>,
}

impl Load {
    pub fn start(rig: &Rig) -> Self {
        let mut users = Users::move_in(rig);
        let veteran = rig.replicas[VETERAN].plimsoll.process.id();
        let (stop, stopped) = mpsc::channel();
        let driver = thread::spawn(move || {
            let mut memory = Vec::new();
            loop {
                match stopped.recv_timeout(Duration::from_secs(1)) {
                    Err(RecvTimeoutError::Timeout) => users.act(memory.len()),
                    Err(RecvTimeoutError::Disconnected) => return memory,
                    Ok(()) => break,
                }
                memory.push(memory_of(veteran, "VmRSS"));
            }
            users.calm_down();
            memory
        });
        Self { stop, driver }
    }

    /// Returns the resident memory of the veteran at each step, in MiB.
    pub fn stop(self) -> Vec<f64> {
        self.stop.send(()).unwrap();
        self.driver.join().unwrap()
    }
}

struct Users {
    api: Api,
    plan: Plan,
    rng: Pcg64Mcg,
    apps: Vec<Value>,
    guarded_node: String,
    /// Nodes, oldest first.
    hot: VecDeque<String>,
    without_ballast: VecDeque<String>,
    ailing: VecDeque<String>,
}

impl Users {
    fn move_in(rig: &Rig) -> Self {
        let (api, plan) = (rig.cluster.api.clone(), rig.plan);
        let team = |app: usize| format!("team-{}", app / APPS_A_NAMESPACE);
        let count = plan.nodes / 5;
        let teams = (0..count).step_by(APPS_A_NAMESPACE).map(team);
        for name in teams.chain([GUARDED, BALLAST, BATCH].map(String::from)) {
            api.create(&namespace(&name));
        }
        api.create(&json!({
            "apiVersion": "plimsoll.dev/v1alpha1", "kind": "EdgeSupplier", "metadata": {"name": BATCH},
            "spec": {"nodeSelector": {"matchLabels": {"pool": BATCH}}, "price": {"perCoreHour": 1}},
        }));
        let nodes: Vec<_> = (0..plan.main_nodes()).map(node).collect();
        let (spare, laden) = nodes.split_at(2 + plan.nodes / 100);
        api.create_all(&laden.iter().map(|it| ballast(it)).collect::<Vec<_>>());

        let retired = api.create(&pod(RETIRED).on(&laden[0]));
        wait_until("both replicas to learn of a workload", || {
            rig.replicas.iter().all(|it| {
                let pod = it
                    .plimsoll
                    .get(&format!("/explain?namespace=default&pod={RETIRED}"));
                pod.status == 200
                    && pod.json()["expected"]["cpu"]["history_buckets"].as_u64() > Some(0)
            })
        });
        api.delete(&path_of(&retired));

        api.create(&budget(GUARDED, GUARDED, 0));
        let guarded = app(GUARDED, GUARDED).using("1", "256Mi");
        api.create(&replicated("Deployment", &guarded, spare.len() + 1));
        let guarded_node = wait_for("a guarded pod beside ballast", || {
            let pods = api.list(&pods_in(GUARDED));
            let mut nodes = pods.iter().filter_map(|it| it["spec"]["nodeName"].as_str());
            Some(
                nodes
                    .find(|it| laden.iter().any(|node| node == it))?
                    .to_owned(),
            )
        });
        let apps = (0..count).map(|index| {
            let (team, name) = (team(index), format!("app-{index}"));
            api.create(&budget(&team, &name, 1));
            api.create(&replicated("Deployment", &app(&team, &name), REPLICAS))
        });
        let users = Self {
            apps: apps.collect(),
            api,
            plan,
            rng: Pcg64Mcg::seed_from_u64(plan.seed),
            guarded_node,
            hot: VecDeque::new(),
            without_ballast: spare.to_vec().into(),
            ailing: VecDeque::new(),
        };
        wait_until("the apps to run", || are_rolled_out(&users.api));
        users.set_cpu(&users.guarded_node, HOT).unwrap();
        users
    }

    /// What cannot be done, as while the API server is down, is left undone.
    fn act(&mut self, step: usize) {
        for _ in 0..=self.plan.nodes / 500 {
            self.delete_a_pod();
        }
        match step % 20 {
            0 | 4 | 8 | 12 | 16 => self.heat_a_node(),
            1 | 11 => self.edit_an_app(
                json!({"template": {"metadata": {"labels": {"release": step.to_string()}}}}),
            ),
            2 | 7 | 13 | 17 => self.submit_a_workflow(step),
            3 | 14 => {
                let replicas = self.rng.random_range(REPLICAS - 2..=REPLICAS + 2);
                self.edit_an_app(json!({"replicas": replicas}))
            }
            5 => self.shift_ballast(),
            6 => self.show_a_warning_sign(),
            15 => self.delete_finished_workflows(),
            _ => None,
        };
    }

    fn calm_down(&mut self) {
        for node in self.hot.iter().chain([&self.guarded_node]) {
            self.set_cpu(node, COOL);
        }
        for node in &self.ailing {
            self.set_deadlock(node, "False");
        }
        // A move that a budget refuses is tried again and again, as it should be.
        let pause = json!({"metadata": {"labels": {"plimsoll.dev/pause-moves": "true"}}});
        self.api.patch(&path_of(&namespace(GUARDED)), &pause);
    }

    fn call(&self, method: Method, path: &str, body: &Value) -> Option<Value> {
        let kind = match method {
            Method::PATCH if path.starts_with(NODES) => "application/strategic-merge-patch+json",
            Method::PATCH => "application/merge-patch+json",
            _ => "application/json",
        };
        let request = self.api.request(method, path).header("content-type", kind);
        let reply = try_send(request.body(body.to_string())).ok()?;
        (reply.status < 300).then(|| reply.json())
    }

    fn list(&self, path: &str) -> Option<Vec<Value>> {
        serde_json::from_value(self.call(Method::GET, path, &json!({}))?["items"].take()).ok()
    }

    fn any_pod(&mut self) -> Option<Value> {
        let team = self.apps.choose(&mut self.rng)?["metadata"]["namespace"].as_str()?;
        let pod = self.list(&pods_in(team))?.choose(&mut self.rng)?.clone();
        Some(pod.with("apiVersion", "v1").with("kind", "Pod"))
    }

    /// A node with ballast and an app's pod, to which nothing else is being done.
    fn any_node(&mut self) -> Option<String> {
        let node = self.any_pod()?["spec"]["nodeName"].as_str()?.to_owned();
        let mut taken = self
            .hot
            .iter()
            .chain(&self.without_ballast)
            .chain(&self.ailing);
        (node != self.guarded_node && !taken.any(|it| *it == node)).then_some(node)
    }

    fn delete_a_pod(&mut self) -> Option<Value> {
        let path = path_of(&self.any_pod()?);
        self.call(Method::DELETE, &path, &json!({}))
    }

    fn edit_an_app(&mut self, spec: Value) -> Option<Value> {
        let path = path_of(self.apps.choose(&mut self.rng)?);
        self.call(Method::PATCH, &path, &json!({"spec": spec}))
    }

    fn set_cpu(&self, node: &str, cpu: &str) -> Option<Value> {
        let change = json!({}).using(cpu, "256Mi");
        self.call(Method::PATCH, &path_of(&ballast(node)), &change)
    }

    /// Each stays hot for about 32 rounds of usage.
    fn heat_a_node(&mut self) -> Option<Value> {
        if self.hot.len() as f64 >= 8.0 * self.plan.usage_interval().as_secs_f64() {
            self.set_cpu(self.hot.front()?, COOL)?;
            self.hot.pop_front();
        }
        let node = self.any_node()?;
        self.hot.push_back(node);
        self.set_cpu(self.hot.back()?, HOT)
    }

    /// One more node can then be emptied, and one that was is needed again.
    fn shift_ballast(&mut self) -> Option<Value> {
        let node = self.any_node()?;
        self.call(Method::DELETE, &path_of(&ballast(&node)), &json!({}))?;
        self.without_ballast.push_back(node);
        let pod = ballast(&self.without_ballast.pop_front()?);
        self.call(Method::POST, &collection_of(&pod), &pod)
    }

    fn set_deadlock(&self, node: &str, status: &str) -> Option<Value> {
        let change =
            json!({"status": {"conditions": [{"type": "KernelDeadlock", "status": status}]}});
        self.call(Method::PATCH, &format!("{NODES}/{node}/status"), &change)
    }

    fn show_a_warning_sign(&mut self) -> Option<Value> {
        if self.ailing.len() > self.plan.nodes / 400 {
            self.set_deadlock(self.ailing.front()?, "False")?;
            self.ailing.pop_front();
        }
        let node = self.any_node()?;
        self.ailing.push_back(node);
        self.set_deadlock(self.ailing.back()?, "True")
    }

    fn submit_a_workflow(&mut self, step: usize) -> Option<Value> {
        let (scale, shards) = (
            self.plan.time_scale(),
            self.rng.random_range(2..=4 + self.plan.nodes / 200),
        );
        let duration = format!("{:.0}s", 3.0 * scale);
        let task = |name: &str| {
            json!({
                "name": name, "image": "app", "duration": duration,
                "annotations": {"plimsoll.dev/emulated-duration": duration},
            })
        };
        // Ten minutes a shard: more than any outage costs, and less than a step of the clock.
        let cap = (shards + 1) as f64 * scale / 6.0;
        let tasks = [
            task("map").with("shards", shards),
            task("sum").with("dependsOn", json!(["map"])),
        ];
        let workflow = json!({
            "apiVersion": "plimsoll.dev/v1alpha1", "kind": "Workflow",
            "metadata": {"name": format!("flow-{step}")},
            "spec": {"spendingCap": cap, "tasks": tasks},
        });
        self.call(Method::POST, WORKFLOWS, &workflow)
    }

    fn delete_finished_workflows(&mut self) -> Option<Value> {
        let workflows = self.list(WORKFLOWS)?;
        let finished = workflows
            .iter()
            .filter(|it| it["status"]["phase"] == "Succeeded");
        let delete = |it| {
            self.call(
                Method::DELETE,
                &format!("{WORKFLOWS}/{}", name_of(it)),
                &json!({}),
            )
        };
        finished.map(delete).reduce(Option::and)?
    }
}

/// Whether every Deployment has all its replicas, and no others.
pub fn are_rolled_out(api: &Api) -> bool {
    api.list("/apis/apps/v1/deployments").iter().all(|it| {
        let counts = ["replicas", "updatedReplicas", "readyReplicas"];
        it["status"]["observedGeneration"] == it["metadata"]["generation"]
            && counts
                .iter()
                .all(|count| it["status"][count] == it["spec"]["replicas"])
    })
}

fn node(number: usize) -> String {
    format!("main-{number}")
}

fn ballast(node: &str) -> Value {
    let pod = pod(node).with("metadata.namespace", BALLAST).on(node);
    pod.requesting(COOL, "256Mi").using(COOL, "256Mi")
}

/// The emulator gives it a daily pattern.
fn app(namespace: &str, name: &str) -> Value {
    let pod = pod(name).with("metadata.namespace", namespace);
    pod.requesting("500m", "512Mi")
        .with("spec.nodeSelector.pool", "main")
}
