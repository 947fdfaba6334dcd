//! kube-scheduler, stock or with an extender.

use serde_json::{Value, json};

use super::chart::{Accounts, config_file, shipped};
use super::cluster::{Cluster, flag};
use super::http::{CLIENT, succeeds};
use super::sandbox::{Process, free_port};
use super::tools::tool;

pub const STOCK: &str = "default-scheduler";
pub const PLIMSOLL: &str = "plimsoll";

/// A KubeSchedulerConfiguration with stock plugins and no extender.
pub fn stock_config(scheduler_name: &str) -> Value {
    json!({
        "apiVersion": "kubescheduler.config.k8s.io/v1",
        "kind": "KubeSchedulerConfiguration",
        "profiles": [{"schedulerName": scheduler_name}],
    })
}

/// The configuration that Plimsoll ships, with its extender at `url`.
pub fn plimsoll_config(url: &str) -> Value {
    let mut config = config_file(&shipped(), "scheduler.yaml");
    config["extenders"][0]["urlPrefix"] = url.into();
    config
}

impl Cluster {
    /// Starts a kube-scheduler and waits until it has read the cluster.
    pub fn scheduler(&self, mut config: Value) -> Process {
        config["leaderElection"] = json!({"leaderElect": false});
        self.electing_scheduler(config)
    }

    /// The same, but it keeps the configuration's leader election.
    pub fn electing_scheduler(&self, mut config: Value) -> Process {
        // Without the chart's accounts, this is the cluster's own scheduler.
        let kubeconfig = match self.accounts.get() {
            Some(Accounts { scheduler, .. }) => scheduler,
            None => &self.kubeconfig,
        };
        // The default of 50 requests a second would be the only thing that we measured.
        config["clientConnection"] = json!({"kubeconfig": kubeconfig, "qps": 5000, "burst": 5000});
        let file = self.sandbox.write("scheduler.json", config.to_string());
        let port = free_port();
        let mut command = tool("kube-scheduler");
        command
            .arg(flag("config", &file))
            .args(["--bind-address=127.0.0.1", "--secure-port"])
            .arg(port.to_string());
        let mut process = self.sandbox.spawn("kube-scheduler", &mut command);
        process.wait_ready(|_| succeeds(CLIENT.get(format!("https://127.0.0.1:{port}/readyz"))));
        process
    }
}
