//! The control plane, the nodes and two replicas, each wired so that it can be broken.

use std::path::PathBuf;
use std::process::Command;
use std::time::{Duration, Instant};

use reqwest::Method;
use serde_json::{Value, json};
use tokio::task::JoinSet;

use super::Plan;
use super::audit::Audit;
use crate::harness::api::Api;
use crate::harness::chart::{RELEASE, SIDECAR};
use crate::harness::cluster::{Cluster, write_kubeconfig};
use crate::harness::emulator::{Emulator, MetricsScript, pool};
use crate::harness::http::RUNTIME;
use crate::harness::objects::Manifest;
use crate::harness::relay::Relay;
use crate::harness::sandbox::{Process, Sandbox};
use crate::harness::scheduler::plimsoll_config;
use crate::harness::serve::{Plimsoll, ServeOptions};
use crate::harness::wait_for;

/// The replica that is never killed, so that its memory can be followed through the run.
pub const VETERAN: usize = 0;
pub const LEASE: &str = "/apis/coordination.k8s.io/v1/namespaces/plimsoll/leases/plimsoll-leader";

pub struct Rig {
    pub plan: Plan,
    pub started: Instant,
    pub replicas: [Replica; 2],
    /// The logs of the processes that have been killed.
    pub old_logs: Vec<String>,
    /// Between the replicas and the API server.
    pub uplink: Relay,
    pub metrics: MetricsScript,
    pub audit: Audit,
    /// The replicas' clocks are off by what this file says. `None` without faketime.
    pub clock_file: Option<PathBuf>,
    _follower: JoinSet<()>,
    helpers: [Process; 2],
    emulator: Emulator,
    pub cluster: Cluster,
}

pub struct Replica {
    pub plimsoll: Plimsoll,
    pub options: ServeOptions,
}

impl Rig {
    pub fn start(plan: Plan) -> Self {
        let sandbox = Sandbox::new();
        let (audit, mut flags) = Audit::new(&sandbox);
        // Only watches that etcd itself serves expire when it is compacted.
        flags.push("--watch-cache-sizes=pods#0,nodes#0".into());
        let cluster = Cluster::start_in(sandbox, &flags);
        cluster.accounts();
        cluster.allow_moves();
        let controllers =
            cluster.controllers("deployment,replicaset,disruption,job,garbagecollector");
        let pools = [
            ("main", plan.main_nodes()),
            ("batch", plan.nodes - plan.main_nodes()),
        ];
        let pools =
            pools.map(|(name, count)| pool(name, count).with("zones", json!(["a", "b", "c"])));
        // No node controller runs here, so nothing needs the heartbeats.
        let arguments = [
            "--heartbeat=1d",
            &format!("--time-scale={}", plan.time_scale()),
        ];
        let (emulator, metrics) = cluster.emulate_scripted_with(&pools, &arguments);

        let uplink = Relay::to(Some(port_of(&cluster.api)));
        let faketime = faketime_library();
        let clock_file = faketime
            .as_ref()
            .map(|_| cluster.sandbox.write("clock", "+0\n"));
        let replicas = [(); 2].map(|()| {
            let (url, sandbox) = (format!("https://127.0.0.1:{}", uplink.port), &cluster.sandbox);
            // A token of its own tells each replica apart in the audit log.
            let token = cluster.token_for(RELEASE, SIDECAR);
            let options = ServeOptions {
                config: json!({"moves": {"consolidate": true, "perHour": plan.evictions_an_hour()}}),
                arguments: vec!["--rebalance=on".into()],
                state_dir: Some(sandbox.path("state")),
                usage_interval: plan.usage_interval(),
                time_scale: plan.time_scale(),
                kubeconfig: Some(write_kubeconfig(sandbox, &url, &cluster.certificate, &token, RELEASE)),
                wrapper: Some(wrapper(faketime.as_ref().zip(clock_file.as_ref()))),
                ..ServeOptions::default()
            };
            let plimsoll = cluster.serve(&options);
            Replica { plimsoll, options }
        });
        let (extender, follower) = follow_leader(cluster.api.clone());
        let scheduler = cluster.scheduler(plimsoll_config(&format!("http://127.0.0.1:{extender}")));
        Self {
            plan,
            started: Instant::now(),
            replicas,
            old_logs: Vec::new(),
            uplink,
            metrics,
            audit,
            clock_file,
            _follower: follower,
            helpers: [controllers, scheduler],
            emulator,
            cluster,
        }
    }

    pub fn assert_running(&mut self) {
        let replicas = self.replicas.iter_mut().map(|it| &mut it.plimsoll.process);
        let others = self.helpers.iter_mut().chain([&mut self.emulator.process]);
        replicas.chain(others).for_each(Process::assert_running);
    }

    /// The replica that the Lease names.
    pub fn leader(&self) -> usize {
        wait_for("a leader", || {
            let port = RUNTIME.block_on(leading_port(&self.cluster.api))?;
            self.replicas.iter().position(|it| it.options.port == port)
        })
    }
}

impl Plan {
    /// The rest run Workflows.
    pub fn main_nodes(self) -> usize {
        self.nodes - self.nodes / 10
    }
}

pub fn port_of(api: &Api) -> u16 {
    api.url.rsplit_once(':').unwrap().1.parse().unwrap()
}

/// The holder is named `HOST_ADDRESS_RANDOM`.
async fn leading_port(api: &Api) -> Option<u16> {
    let reply = api.request(Method::GET, LEASE).send().await.ok()?;
    let lease: Value = reply.json().await.ok()?;
    let (_, rest) = lease["spec"]["holderIdentity"].as_str()?.rsplit_once(':')?;
    rest.split_once('_')?.0.parse().ok()
}

/// Returns a port that leads to the leader, so that one scheduler can stand for two with sidecars.
fn follow_leader(api: Api) -> (u16, JoinSet<()>) {
    let relay = Relay::to(RUNTIME.block_on(leading_port(&api)));
    let (port, mut task) = (relay.port, JoinSet::new());
    let follow = async move {
        loop {
            tokio::time::sleep(Duration::from_millis(500)).await;
            if let Some(leader) = leading_port(&api).await {
                relay.lead_to(Some(leader));
            }
        }
    };
    task.spawn_on(follow, RUNTIME.handle());
    (port, task)
}

fn faketime_library() -> Option<String> {
    let mut command = Command::new("faketime");
    let output = command
        .args(["-m", "-f", "+0", "printenv", "LD_PRELOAD"])
        .output();
    let library = String::from_utf8(output.ok()?.stdout).ok()?;
    Some(library.trim().to_owned())
}

/// A limit on file sizes then fails writes as a full disk does, and spares the log, which is a pipe.
fn wrapper(clock: Option<(&String, &PathBuf)>) -> String {
    let variables = clock.map_or(String::new(), |(library, file)| {
        format!(
            "LD_PRELOAD='{library}' FAKETIME_TIMESTAMP_FILE='{}' FAKETIME_CACHE_DURATION=1 \
             FAKETIME_DONT_FAKE_MONOTONIC=1 FAKETIME_DISABLE_SHM=1",
            file.display()
        )
    });
    format!(r#"trap '' XFSZ; exec env {variables} "$@" 2> >(cat)"#)
}
