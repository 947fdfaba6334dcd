//! The fleet's Node objects and their heartbeats.

use std::collections::{HashMap, HashSet};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::Context;
use futures::{StreamExt, TryStreamExt, stream};
use k8s_openapi::api::coordination::v1::Lease;
use k8s_openapi::api::core::v1::Node;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{MicroTime, Time};
use kube::api::{ListParams, Patch, PatchParams, PostParams};
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, Client, ResourceExt};
use serde_json::{Value, json};
use tokio::time::{MissedTickBehavior, interval};

use super::{
    CONCURRENT_WRITES, EMULATED, Options, SharedWorld, delete_now, now, refuse_foreign, unless_gone,
};
use crate::sim::fleet;
use crate::sim::incidents::{self, Incident};

/// What a node allows when its fleet sets no limit.
const UNLIMITED_PODS: usize = 10_000;

pub struct Nodes {
    api: Api<Node>,
    leases: Api<Lease>,
    /// By name.
    manifests: HashMap<String, Value>,
    /// The fleet's order, which becomes the scheduler's.
    names: Vec<String>,
    written: AtomicBool,
}

impl Nodes {
    pub fn new(client: Client, options: &Options) -> Self {
        let nodes = &options.fleet.nodes;
        let entry = |node: &fleet::Node| (node.name.clone(), manifest(node, options.taint));
        Self {
            api: Api::all(client.clone()),
            leases: Api::namespaced(client, "kube-node-lease"),
            manifests: nodes.iter().map(entry).collect(),
            names: nodes.iter().map(|node| node.name.clone()).collect(),
            written: AtomicBool::new(false),
        }
    }

    /// Fails if another node has one of the fleet's names. Returns those that an earlier run left.
    pub async fn check(&self) -> anyhow::Result<HashSet<String>> {
        let nodes = self.list(&ListParams::default()).await?;
        nodes.iter().try_for_each(refuse_foreign)?;
        Ok(nodes.iter().map(Node::name_any).collect())
    }

    async fn list(&self, params: &ListParams) -> anyhow::Result<Vec<Node>> {
        let listed = self.api.list(params).await;
        let mut nodes = listed.context("cannot list nodes")?.items;
        nodes.retain(|node| self.manifests.contains_key(&node.name_any()));
        Ok(nodes)
    }

    pub async fn create(&self, earlier: &HashSet<String>) -> anyhow::Result<()> {
        self.written.store(true, Ordering::Relaxed);
        let write = async |name: &String| {
            let manifest = &self.manifests[name];
            if earlier.contains(name) {
                let (params, patch) = (PatchParams::default(), Patch::Merge(manifest));
                self.api.patch(name, &params, &patch).await?;
                self.api.patch_status(name, &params, &patch).await?;
            } else {
                let node = serde_json::from_value(manifest.clone())?;
                self.api.create(&PostParams::default(), &node).await?;
            }
            anyhow::Ok(())
        };
        stream::iter(self.names.iter().map(Ok))
            .try_for_each_concurrent(CONCURRENT_WRITES, async |name| {
                let written = write(name).await;
                written.with_context(|| format!("cannot create node {name}"))
            })
            .await
    }

    /// Follows which nodes exist, and revives any that the node controller has given up on.
    pub async fn keep_ready(&self, world: &SharedWorld) {
        let config = watcher::Config::default().labels(&format!("{EMULATED}=true"));
        let mut events = watcher(self.api.clone(), config).default_backoff().boxed();
        while let Some(event) = events.next().await {
            match event {
                Ok(watcher::Event::Apply(node) | watcher::Event::InitApply(node)) => {
                    let name = node.name_any();
                    world.lock().set_node_uid(&name, node.uid());
                    let is_up = self.manifests.contains_key(&name) && !world.lock().is_down(&name);
                    if is_up && !is_ready(&node) {
                        self.report(&name, healthy_conditions()).await;
                    }
                }
                Ok(watcher::Event::Delete(node)) => {
                    world.lock().set_node_uid(&node.name_any(), None);
                }
                Ok(_) => {}
                Err(error) => tracing::warn!(%error, "cannot watch nodes"),
            }
        }
    }

    /// Shows each warning as a condition, and takes failed nodes down until they are repaired.
    pub async fn play(&self, incidents: &[Incident], world: &SharedWorld) {
        let mut shown = vec![(false, false); self.names.len()];
        while !incidents.is_empty() {
            let health = incidents::health(incidents, shown.len(), world.lock().now());
            for (index, health) in health.into_iter().enumerate() {
                let state = (health.is_down, health.is_warning);
                if std::mem::replace(&mut shown[index], state) != state {
                    world.lock().set_down(index, health.is_down);
                    let ready = if health.is_down { "Unknown" } else { "True" };
                    let problem = if health.is_warning { "True" } else { "False" };
                    self.report(
                        &self.names[index],
                        conditions(&[("Ready", ready), ("DiskProblem", problem)]),
                    )
                    .await;
                }
            }
            tokio::time::sleep(Duration::from_millis(200)).await;
        }
    }

    async fn report(&self, name: &str, conditions: Value) {
        let patch = Patch::Strategic(json!({"status": {"conditions": conditions}}));
        let params = PatchParams::default();
        while let Err(error) = unless_gone(self.api.patch_status(name, &params, &patch).await) {
            tracing::warn!(node = name, %error, "cannot set the node's conditions");
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
    }

    pub async fn renew_leases(&self, world: &SharedWorld, period: Duration) {
        let mut ticks = interval(period);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let params = PatchParams::apply("plimsoll-emulator").force();
        // A new node's own status counts as its first heartbeat.
        ticks.tick().await;
        loop {
            ticks.tick().await;
            let nodes = world.lock().node_uids();
            let renewals = stream::iter(nodes).map(async |(name, uid)| {
                let lease = Patch::Apply(lease(&name, &uid));
                self.leases.patch(&name, &params, &lease).await.err()
            });
            let failures = renewals.buffer_unordered(CONCURRENT_WRITES);
            let failures: Vec<_> = failures.filter_map(std::future::ready).collect().await;
            if let Some(error) = failures.first() {
                tracing::warn!(nodes = failures.len(), %error, "cannot renew leases");
            }
        }
    }

    /// The garbage collector then removes their leases and pods.
    pub async fn remove(&self) -> anyhow::Result<()> {
        if !self.written.load(Ordering::Relaxed) {
            return Ok(());
        }
        let ours = ListParams::default().labels(&format!("{EMULATED}=true"));
        stream::iter(self.list(&ours).await?.into_iter().map(Ok))
            .try_for_each_concurrent(CONCURRENT_WRITES, async |node| {
                delete_now(&self.api, &node.name_any(), node.uid()).await
            })
            .await
            .context("cannot delete nodes")
    }
}

/// It has no address: a network plugin would try to route to one.
fn manifest(node: &fleet::Node, tainted: bool) -> Value {
    let mut labels = json!({
        "kubernetes.io/hostname": node.name,
        "kubernetes.io/os": "linux",
    });
    if let Some(zone) = &node.zone {
        labels["topology.kubernetes.io/zone"] = json!(zone);
    }
    let watts = |load| json!(node.power.watts(load).to_string());
    labels["plimsoll.dev/idle-watts"] = watts(0.0);
    labels["plimsoll.dev/max-watts"] = watts(1.0);
    for (key, value) in &node.labels {
        labels[key] = json!(value);
    }
    labels[EMULATED] = json!("true");

    let own_taint = json!({"key": EMULATED, "value": "true", "effect": "NoSchedule"});
    let taints = node.taints.iter().map(
        |taint| json!({"key": taint.key, "value": taint.value, "effect": format!("{:?}", taint.effect)}),
    );
    let room = json!({
        "cpu": format!("{:.0}m", node.capacity.cpu * 1e3),
        "memory": format!("{:.0}Ki", node.capacity.memory / 1024.0),
        "pods": node.max_pods.unwrap_or(UNLIMITED_PODS).to_string(),
    });
    json!({
        "metadata": {"name": node.name, "labels": labels},
        "spec": {"taints": taints.chain(tainted.then_some(own_taint)).collect::<Vec<_>>()},
        "status": {"capacity": room, "allocatable": room, "conditions": healthy_conditions()},
    })
}

fn healthy_conditions() -> Value {
    conditions(&[
        ("Ready", "True"),
        ("MemoryPressure", "False"),
        ("DiskPressure", "False"),
        ("PIDPressure", "False"),
    ])
}

fn conditions(conditions: &[(&str, &str)]) -> Value {
    let time = Time(now());
    conditions
        .iter()
        .map(|(kind, status)| {
            json!({
                "type": kind,
                "status": status,
                "reason": "Emulated",
                "message": "",
                "lastHeartbeatTime": time,
                "lastTransitionTime": time,
            })
        })
        .collect()
}

fn is_ready(node: &Node) -> bool {
    let conditions = node.status.iter().flat_map(|status| &status.conditions);
    conditions
        .flatten()
        .any(|condition| condition.type_ == "Ready" && condition.status == "True")
}

fn lease(node: &str, uid: &str) -> Value {
    json!({
        "apiVersion": "coordination.k8s.io/v1",
        "kind": "Lease",
        "metadata": {
            "name": node,
            "labels": {EMULATED: "true"},
            "ownerReferences": [{"apiVersion": "v1", "kind": "Node", "name": node, "uid": uid}],
        },
        "spec": {"holderIdentity": node, "leaseDurationSeconds": 40, "renewTime": MicroTime(now())},
    })
}
