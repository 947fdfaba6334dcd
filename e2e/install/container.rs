//! One container of a pod: its `docker run`, probes and restarts.

use std::process::Command;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::docker::docker;
use super::kubelet::{Kubelet, pause_container};
use super::volumes::{TOKEN, Volumes};
use crate::harness::api::name_of;
use crate::harness::http::{CLIENT, succeeds};
use crate::harness::objects::Manifest;
use crate::harness::sandbox::Process;
use crate::harness::wait_until;

pub struct Container<'a> {
    spec: &'a Value,
    address: &'a str,
    name: String,
    command: Command,
    process: Process,
    probes: Probes<'a>,
    restarts: u32,
}

impl<'a> Container<'a> {
    pub fn start(
        kubelet: &Kubelet,
        pod: &Value,
        spec: &'a Value,
        address: &'a str,
        volumes: &Volumes,
    ) -> Self {
        let name = kubelet.container_of(name_of(pod), text(&spec["name"]));
        let mut command = docker(["run", "--rm", "--name", &name]);
        configure(&mut command, kubelet, pod, spec, volumes);
        Self {
            process: kubelet.cluster.sandbox.spawn(&name, &mut command),
            probes: Probes::new(spec, address),
            restarts: 0,
            spec,
            address,
            name,
            command,
        }
    }

    /// Runs the probes that are due, restarts the container if it died, and returns its status.
    pub fn tend(&mut self, kubelet: &Kubelet) -> Value {
        let Probes {
            startup,
            liveness,
            readiness,
        } = &mut self.probes;
        let mut ready = false;
        if self.process.has_ended() {
            if kubelet.restarts.load(Relaxed) && self.probes.startup.created.elapsed() > BACK_OFF {
                self.process = (kubelet.cluster.sandbox).spawn(&self.name, &mut self.command);
                self.probes = Probes::new(self.spec, self.address);
                self.restarts += 1;
            }
        } else {
            let started = startup.has_passed;
            let guard = if started { liveness } else { startup };
            let alive = guard.run();
            ready = started && readiness.run() && readiness.has_passed;
            if !alive {
                let grace = &guard.spec["terminationGracePeriodSeconds"];
                self.stop(grace);
            }
        }
        json!({
            "name": self.spec["name"],
            "image": self.spec["image"],
            "imageID": "",
            "ready": ready,
            "restartCount": self.restarts,
        })
    }

    pub fn stop(&mut self, grace_seconds: &Value) {
        let grace = grace_seconds.as_u64().unwrap_or(30).to_string();
        // It fails only if the container is gone already, or is not there yet.
        wait_until("a container to stop", || {
            docker(["stop", "-t", &grace, &self.name]).output().unwrap();
            self.process.has_ended()
        });
    }
}

const BACK_OFF: Duration = Duration::from_secs(10);

fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}

fn items(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

fn configure(run: &mut Command, kubelet: &Kubelet, pod: &Value, spec: &Value, volumes: &Volumes) {
    let network = &kubelet.docker.name;
    let pause = pause_container(network, name_of(pod));
    run.args(["--label", network, &format!("--network=container:{pause}")]);

    let security = (pod["spec"]["securityContext"].clone())
        .merged(spec.get("securityContext").unwrap_or(&json!({})));
    if let Some(user) = security["runAsUser"].as_u64() {
        run.arg(format!("--user={user}"));
    }
    if security["readOnlyRootFilesystem"] == true {
        run.arg("--read-only");
    }
    if security["allowPrivilegeEscalation"] == false {
        run.arg("--security-opt=no-new-privileges");
    }
    for capability in items(&security["capabilities"]["drop"]) {
        run.args(["--cap-drop", text(capability)]);
    }

    let mut mount = |volume: &str, path: &str, read_only: bool| {
        let mode = if read_only { "ro" } else { "rw" };
        let folder = volumes[volume].display();
        run.arg(format!("--volume={folder}:{path}:{mode}"));
    };
    for at in items(&spec["volumeMounts"]) {
        let read_only = at["readOnly"] == true;
        mount(text(&at["name"]), text(&at["mountPath"]), read_only);
    }
    if volumes.contains_key(TOKEN) {
        mount(TOKEN, "/var/run/secrets/kubernetes.io/serviceaccount", true);
    }

    let port = kubelet.docker.api_server.port();
    run.arg("--env=KUBERNETES_SERVICE_HOST=kubernetes.default.svc");
    run.arg(format!("--env=KUBERNETES_SERVICE_PORT={port}"));
    for variable in items(&spec["env"]) {
        let value = match variable["valueFrom"]["fieldRef"]["fieldPath"].as_str() {
            Some(path) => path.split('.').fold(pod, |at, key| &at[key]),
            None => &variable["value"],
        };
        run.arg(format!("--env={}={}", text(&variable["name"]), text(value)));
    }

    let mut words = items(&spec["command"]).map(text);
    run.args(words.next().map(|first| format!("--entrypoint={first}")));
    run.arg(kubelet.docker.image_for(text(&spec["image"])));
    run.args(words).args(items(&spec["args"]).map(text));
}

struct Probes<'a> {
    startup: Probe<'a>,
    liveness: Probe<'a>,
    readiness: Probe<'a>,
}

impl<'a> Probes<'a> {
    fn new(container: &'a Value, address: &str) -> Self {
        let probe = |kind| Probe::new(container, &container[kind], address);
        Self {
            startup: probe("startupProbe"),
            liveness: probe("livenessProbe"),
            readiness: probe("readinessProbe"),
        }
    }
}

struct Probe<'a> {
    spec: &'a Value,
    url: Option<String>,
    created: Instant,
    due: Instant,
    failures: u64,
    has_passed: bool,
}

fn seconds(value: &Value) -> Duration {
    Duration::from_secs(value.as_u64().unwrap_or(0))
}

impl<'a> Probe<'a> {
    fn new(container: &Value, spec: &'a Value, address: &str) -> Self {
        let url = spec.get("httpGet").map(|get| {
            let named = items(&container["ports"]).find(|port| port["name"] == get["port"]);
            let port = named.map_or(&get["port"], |port| &port["containerPort"]);
            let (scheme, path) = (text(&get["scheme"]), text(&get["path"]));
            format!("{scheme}://{address}:{port}{path}")
        });
        Self {
            spec,
            created: Instant::now(),
            due: Instant::now() + seconds(&spec["initialDelaySeconds"]),
            failures: 0,
            has_passed: url.is_none(),
            url,
        }
    }

    /// Probes if it is time, and tells whether the failures are still under the threshold.
    fn run(&mut self) -> bool {
        let Some(url) = &self.url else { return true };
        if self.due <= Instant::now() {
            self.due = Instant::now() + seconds(&self.spec["periodSeconds"]);
            let timeout = seconds(&self.spec["timeoutSeconds"]);
            let passed = succeeds(CLIENT.get(url).timeout(timeout));
            self.has_passed |= passed;
            self.failures = if passed { 0 } else { self.failures + 1 };
        }
        self.failures < self.spec["failureThreshold"].as_u64().unwrap()
    }
}
