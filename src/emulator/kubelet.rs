//! Starts, ends and removes the pods that are bound to emulated nodes.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use k8s_openapi::api::core::v1::{Container, Pod};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::api::{Patch, PatchParams};
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, Client, ResourceExt};
use serde_json::{Value, json};
use tokio::sync::Semaphore;
use tokio::task::JoinHandle;
use tokio::time::sleep;

use super::pod::{Behaviour, is_sidecar};
use super::{CONCURRENT_WRITES, SharedWorld, delete_now, now, unless_gone};

/// The exit code of a container that SIGTERM ended.
const TERMINATED: u8 = 143;

/// What a pod's kubelet must do next.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Duty {
    Start { after: Duration },
    End { after: Duration, exit_code: u8 },
    Remove,
}

/// A duty under way, which is called off when dropped.
struct Task(Duty, JoinHandle<()>);

impl Drop for Task {
    fn drop(&mut self) {
        self.1.abort();
    }
}

struct Kubelet<'a> {
    client: Client,
    world: &'a SharedWorld,
    time_scale: f64,
    writes: Arc<Semaphore>,
    /// Every pod on our nodes, by UID.
    pods: HashMap<String, Option<Task>>,
}

pub async fn run(client: Client, world: &SharedWorld, time_scale: f64) {
    let bound = watcher::Config::default().fields("spec.nodeName!=");
    let events = watcher(Api::<Pod>::all(client.clone()), bound);
    let mut events = events.default_backoff().boxed();
    let mut kubelet = Kubelet {
        client,
        world,
        time_scale,
        writes: Arc::new(Semaphore::new(CONCURRENT_WRITES)),
        pods: HashMap::new(),
    };
    let mut not_relisted = HashSet::new();
    while let Some(event) = events.next().await {
        match event {
            Ok(watcher::Event::Init) => not_relisted = kubelet.pods.keys().cloned().collect(),
            Ok(watcher::Event::InitApply(pod) | watcher::Event::Apply(pod)) => {
                not_relisted.remove(&uid_of(&pod));
                kubelet.apply(pod);
            }
            Ok(watcher::Event::InitDone) => not_relisted.drain().for_each(|id| kubelet.forget(&id)),
            Ok(watcher::Event::Delete(pod)) => kubelet.forget(&uid_of(&pod)),
            Err(error) => tracing::warn!(%error, "cannot watch pods"),
        }
    }
}

impl Kubelet<'_> {
    fn apply(&mut self, pod: Pod) {
        let node = pod.spec.as_ref().and_then(|spec| spec.node_name.as_ref());
        let Some(node) = node.and_then(|name| self.world.lock().node_index(name)) else {
            return;
        };
        let (uid, behaviour) = (uid_of(&pod), Behaviour::of(&pod));
        let duty = duty(&pod, &behaviour);
        if phase(&pod) == "Running" && duty != Some(Duty::Remove) {
            let namespace = pod.namespace().unwrap_or_default();
            let mut world = self.world.lock();
            world.run_pod(node, &uid, namespace, pod.name_any(), behaviour);
        } else {
            self.world.lock().stop_pod(&uid);
        }

        let under_way = self.pods.get(&uid).and_then(Option::as_ref);
        if duty.is_none() || under_way.map(|task| task.0) != duty {
            let task = duty.map(|duty| self.begin(duty, pod));
            self.pods.insert(uid, task);
        }
    }

    fn forget(&mut self, uid: &str) {
        self.pods.remove(uid);
        self.world.lock().stop_pod(uid);
    }

    fn begin(&self, duty: Duty, pod: Pod) -> Task {
        let on_wall_clock = |span: Duration| {
            Duration::try_from_secs_f64(span.as_secs_f64() / self.time_scale)
                .unwrap_or(Duration::MAX)
        };
        let delay = match duty {
            Duty::Start { after } => on_wall_clock(after),
            Duty::End { after, .. } => on_wall_clock(after).saturating_sub(least_age(&pod)),
            Duty::Remove => Duration::ZERO,
        };
        let api = Api::namespaced(self.client.clone(), &pod.namespace().unwrap_or_default());
        let writes = self.writes.clone();
        let work = async move {
            sleep(delay).await;
            let _turn = writes.acquire().await;
            while let Err(error) = perform(&api, duty, &pod).await {
                tracing::warn!(pod = pod.name_any(), ?duty, %error, "cannot update the pod");
                // The API server refuses a patch whose UID is no longer the pod's as invalid.
                if matches!(&error, kube::Error::Api(status) if status.is_invalid()) {
                    break;
                }
                sleep(Duration::from_secs(1)).await;
            }
        };
        Task(duty, tokio::spawn(work))
    }
}

fn uid_of(pod: &Pod) -> String {
    pod.uid().unwrap_or_default()
}

fn phase(pod: &Pod) -> &str {
    let phase = pod.status.as_ref().and_then(|s| s.phase.as_deref());
    phase.unwrap_or("Pending")
}

fn start_time(pod: &Pod) -> Option<&Time> {
    pod.status.as_ref()?.start_time.as_ref()
}

/// How long the pod has surely run, given that its start time is cut to the second.
fn least_age(pod: &Pod) -> Duration {
    let seconds = start_time(pod).map_or(0, |start| now().as_second() - start.0.as_second() - 1);
    Duration::from_secs(seconds.try_into().unwrap_or(0))
}

fn duty(pod: &Pod, behaviour: &Behaviour) -> Option<Duty> {
    match phase(pod) {
        _ if pod.metadata.deletion_timestamp.is_some() => Some(Duty::Remove),
        "Pending" => Some(Duty::Start {
            after: behaviour.startup,
        }),
        "Running" => behaviour.duration.map(|after| Duty::End {
            after,
            exit_code: behaviour.exit_code,
        }),
        _ => None,
    }
}

async fn perform(api: &Api<Pod>, duty: Duty, pod: &Pod) -> kube::Result<()> {
    let name = pod.name_any();
    let report = async |exit_code| {
        let patch = json!({"metadata": {"uid": pod.uid()}, "status": status(pod, exit_code)});
        let (params, patch) = (PatchParams::default(), Patch::Strategic(patch));
        unless_gone(api.patch_status(&name, &params, &patch).await)
    };
    match duty {
        Duty::Start { .. } => report(None).await,
        Duty::End { exit_code, .. } => report(Some(exit_code)).await,
        Duty::Remove => {
            // The Job controller keeps its finalizer on a pod until the pod has ended.
            if !pod.finalizers().is_empty() && matches!(phase(pod), "Pending" | "Running") {
                report(Some(TERMINATED)).await?;
            }
            delete_now(api, &name, pod.uid()).await
        }
    }
}

/// The status of a running pod or, given an exit code, of one that has ended.
fn status(pod: &Pod, exit_code: Option<u8>) -> Value {
    let time = Time(now());
    let started = start_time(pod).unwrap_or(&time);
    let container = |container: &Container, exit_code: Option<u8>| {
        let state = match exit_code {
            None => json!({"running": {"startedAt": started}}),
            Some(code) => json!({"terminated": {
                "exitCode": code,
                "reason": if code == 0 { "Completed" } else { "Error" },
                "startedAt": started,
                "finishedAt": time,
            }}),
        };
        json!({
            "name": container.name,
            "image": container.image,
            "imageID": "",
            "restartCount": 0,
            "ready": exit_code.is_none(),
            "started": exit_code.is_none(),
            "state": state,
        })
    };
    let specs = pod.spec.iter();
    let main = specs.clone().flat_map(|spec| &spec.containers);
    let init = specs.flat_map(|spec| &spec.init_containers).flatten();
    let init = init.map(|c| container(c, if is_sidecar(c) { exit_code } else { Some(0) }));
    let (phase, ready) = match exit_code {
        None => ("Running", "True"),
        Some(0) => ("Succeeded", "False"),
        Some(_) => ("Failed", "False"),
    };
    json!({
        "phase": phase,
        "startTime": started,
        "conditions": [
            {"type": "Initialized", "status": "True", "lastTransitionTime": started},
            {"type": "ContainersReady", "status": ready, "lastTransitionTime": time},
            {"type": "Ready", "status": ready, "lastTransitionTime": time},
        ],
        "containerStatuses": main.map(|c| container(c, exit_code)).collect::<Vec<_>>(),
        "initContainerStatuses": init.collect::<Vec<_>>(),
    })
}
