//! One node whose pods really run, in unprivileged Docker containers.
//!
//! It stands in for a kubelet where kind's privileged nodes are not allowed. It honours commands,
//! environment, security contexts, HTTP probes and volumes other than claims, but not resources.

use std::collections::HashSet;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread::{self, sleep};
use std::time::Duration;

use reqwest::Method;
use serde_json::{Value, json};

use super::container::Container;
use super::docker::{Docker, docker};
use super::{port_forward, volumes};
use crate::harness::api::{name_of, path_of};
use crate::harness::chart::output_of;
use crate::harness::cluster::Cluster;
use crate::harness::http::send;
use crate::harness::objects::Manifest;

pub const NODE: &str = "docker";
pub const TICK: Duration = Duration::from_millis(250);

pub struct Kubelet<'a> {
    pub cluster: &'a Cluster,
    pub docker: Docker,
    /// Cleared to keep dead containers dead.
    pub restarts: AtomicBool,
    stopping: AtomicBool,
}

/// The container that holds a pod's network. The others add `-NAME` to its name.
pub fn pause_container(network: &str, pod: &str) -> String {
    format!("{network}-{pod}")
}

impl Kubelet<'_> {
    /// Registers the node and runs its pods until `test` ends.
    pub fn during(cluster: &Cluster, test: impl FnOnce(&Kubelet)) {
        struct Stop<'a>(&'a AtomicBool);
        impl Drop for Stop<'_> {
            fn drop(&mut self) {
                self.0.store(true, Relaxed);
            }
        }
        let kubelet = &Kubelet {
            cluster,
            docker: Docker::start(cluster),
            restarts: true.into(),
            stopping: false.into(),
        };
        kubelet.register();
        thread::scope(|scope| {
            let _stop = Stop(&kubelet.stopping);
            scope.spawn(move || {
                let ours = format!("/api/v1/pods?fieldSelector=spec.nodeName={NODE}");
                let mut seen = HashSet::new();
                while !kubelet.stopping.load(Relaxed) {
                    for pod in cluster.api.list(&ours) {
                        if seen.insert(pod["metadata"]["uid"].to_string()) {
                            scope.spawn(|| {
                                kubelet.run(pod.with("apiVersion", "v1").with("kind", "Pod"))
                            });
                        }
                    }
                    sleep(TICK);
                }
            });
            test(kubelet);
        });
    }

    pub fn container_of(&self, pod: &str, container: &str) -> String {
        format!("{}-{container}", pause_container(&self.docker.name, pod))
    }

    fn register(&self) {
        let room = json!({"cpu": "4", "memory": "8Gi", "pods": "110"});
        self.cluster.api.create(&json!({
            "apiVersion": "v1",
            "kind": "Node",
            "metadata": {"name": NODE, "labels": {
                "kubernetes.io/hostname": NODE,
                "kubernetes.io/os": "linux",
                "node-role.kubernetes.io/control-plane": "",
            }},
            "status": {
                "capacity": room,
                "conditions": [{"type": "Ready", "status": "True"}],
                "addresses": [{"type": "InternalIP", "address": "127.0.0.1"}],
                "daemonEndpoints": {"kubeletEndpoint": {"Port": port_forward::serve(&self.docker.name)}},
            },
        }));
    }

    fn run(&self, pod: Value) {
        let (api, path) = (&self.cluster.api, path_of(&pod));
        let pause = pause_container(&self.docker.name, name_of(&pod));
        let address = self.start_network(&pod, &pause);
        let volumes = volumes::write(self.cluster, &pod);
        let mut containers: Vec<Container> = (pod["spec"]["containers"].as_array().unwrap().iter())
            .map(|spec| Container::start(self, &pod, spec, &address, &volumes))
            .collect();

        let started = jiff::Timestamp::now().to_string();
        let mut reported = Vec::new();
        let is_live = |pod: Value| pod["metadata"]["deletionTimestamp"].is_null();
        while api.find(&path).is_some_and(is_live) {
            if self.stopping.load(Relaxed) {
                return;
            }
            let statuses: Vec<Value> = containers.iter_mut().map(|c| c.tend(self)).collect();
            if statuses != reported {
                let ready = statuses.iter().all(|status| status["ready"] == true);
                let status = json!({"status": {
                    "phase": "Running",
                    "startTime": started,
                    "podIP": address,
                    "containerStatuses": statuses,
                    "conditions": [{
                        "type": "Ready",
                        "status": if ready { "True" } else { "False" },
                        "lastTransitionTime": jiff::Timestamp::now().to_string(),
                    }],
                }});
                let request = api.request(Method::PATCH, &format!("{path}/status"));
                let request = request.header("content-type", "application/merge-patch+json");
                let reply = send(request.body(status.to_string()));
                assert!(matches!(reply.status, 200 | 404), "{reply:?}");
                reported = statuses;
            }
            sleep(TICK);
        }

        let grace = &pod["spec"]["terminationGracePeriodSeconds"];
        thread::scope(|scope| {
            for container in &mut containers {
                scope.spawn(|| container.stop(grace));
            }
        });
        output_of(&mut docker(["rm", "--force", &pause]));
        api.delete(&format!("{path}?gracePeriodSeconds=0"));
    }

    /// Returns the pod's address.
    fn start_network(&self, pod: &Value, pause: &str) -> String {
        let network = &self.docker.name;
        let mut run = docker(["run", "--detach", "--name", pause, "--label", network]);
        let on_host = pod["spec"]["hostNetwork"] == true;
        if on_host {
            run.arg("--network=host");
        } else {
            run.args(["--network", network, "--hostname", name_of(pod)]);
        }
        let api_server = self.docker.api_server.ip();
        run.arg(format!("--add-host=kubernetes.default.svc:{api_server}"));
        run.arg(self.docker.image_for("pause"));
        output_of(run.args(["busybox", "sleep", "3600"]));
        if on_host {
            return "127.0.0.1".to_owned();
        }
        let format = "{{range .NetworkSettings.Networks}}{{.IPAddress}}{{end}}";
        output_of(&mut docker(["inspect", "-f", format, pause]))
    }
}
