//! What the emulator reads from a pod.

use std::fmt::Display;
use std::time::Duration;

use k8s_openapi::api::core::v1::{Container, Pod};
use kube::ResourceExt;

use crate::api::quantity;
use crate::engine::duration;
use crate::engine::model::{PerResource, Resources};

const DEFAULT_JOB_DURATION: Duration = Duration::from_secs(60);

/// How a pod behaves, from its spec and its `plimsoll.dev/emulated-*` annotations.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Behaviour {
    /// The name of its series in the trace.
    pub workload: String,
    pub requests: Resources,
    pub fixed_use: PerResource<Option<f64>>,
    /// The containers that keep running.
    pub containers: Vec<String>,
    /// From binding to Running, on the emulated clock.
    pub startup: Duration,
    /// From Running to its end, on the emulated clock, if it ends by itself.
    pub duration: Option<Duration>,
    pub exit_code: u8,
}

impl Behaviour {
    pub fn of(pod: &Pod) -> Self {
        let restart_policy = pod.spec.as_ref().and_then(|s| s.restart_policy.as_deref());
        let in_job = pod.owner_references().iter().any(|o| o.kind == "Job");
        let duration =
            annotation(pod, "duration", duration::parse).or(in_job.then_some(DEFAULT_JOB_DURATION));
        Self {
            workload: annotation(pod, "workload", str::parse).unwrap_or_else(|| owner_name(pod)),
            requests: steady_containers(pod).map(requests).sum(),
            fixed_use: PerResource::from_fn(|resource| annotation(pod, resource.name(), amount)),
            containers: steady_containers(pod).map(|c| c.name.clone()).collect(),
            startup: annotation(pod, "startup", duration::parse).unwrap_or_default(),
            duration: duration.filter(|_| restart_policy != Some("Always")),
            exit_code: annotation(pod, "exit-code", str::parse).unwrap_or(0),
        }
    }
}

/// A bad value costs only that annotation.
fn annotation<T, E: Display>(
    pod: &Pod,
    suffix: &str,
    parse: impl Fn(&str) -> Result<T, E>,
) -> Option<T> {
    let key = format!("plimsoll.dev/emulated-{suffix}");
    parse(pod.annotations().get(&key)?)
        .inspect_err(|error| tracing::warn!(pod = pod.name_any(), %error, "ignoring {key}"))
        .ok()
}

fn amount(text: &str) -> anyhow::Result<f64> {
    let amount = quantity::parse(text)?;
    anyhow::ensure!((0.0..1e18).contains(&amount), "{text} is out of range");
    Ok(amount)
}

/// The name of its Deployment or other controller, or else its own.
fn owner_name(pod: &Pod) -> String {
    let mut owners = pod.owner_references().iter();
    let Some(owner) = owners.find(|owner| owner.controller == Some(true)) else {
        return pod.name_any();
    };
    let hash = pod.labels().get("pod-template-hash");
    let deployment = hash.and_then(|hash| owner.name.strip_suffix(hash)?.strip_suffix('-'));
    deployment.unwrap_or(&owner.name).to_owned()
}

pub fn is_sidecar(init_container: &Container) -> bool {
    init_container.restart_policy.as_deref() == Some("Always")
}

fn steady_containers(pod: &Pod) -> impl Iterator<Item = &Container> {
    pod.spec.iter().flat_map(|spec| {
        let init = spec.init_containers.iter().flatten();
        spec.containers.iter().chain(init.filter(|c| is_sidecar(c)))
    })
}

fn requests(container: &Container) -> Resources {
    let stated = (container.resources.as_ref()).and_then(|r| r.requests.as_ref());
    Resources::from_fn(|resource| {
        let stated = stated.and_then(|requests| requests.get(resource.name()));
        stated.and_then(|q| amount(&q.0).ok()).unwrap_or(0.0)
    })
}
