//! A Pod, and how far it has come.

use kube::ResourceExt;

use super::constraints::constraints;
use super::requests::requests;
use super::rules::rules;
use super::workload::{controller, workload};
use crate::api::objects;
use crate::cluster::Clock;
use crate::engine::model::{Pod, Progress, Seconds};

/// The owners whose pods kube-scheduler spreads by default.
const SPREAD_KINDS: [&str; 3] = ["ReplicaSet", "StatefulSet", "ReplicationController"];
/// Why a container waits while its node is still setting the pod up.
const WAITS_FOR_NODE: [&str; 4] = [
    "",
    "ContainerCreating",
    "PodInitializing",
    "CreateContainerError",
];

pub fn pod(object: &objects::Pod) -> anyhow::Result<Pod> {
    let (workload, name) = (workload(object), object.name_any());
    let is_leaving = object.metadata.deletion_timestamp.is_some();
    let replica_set = controller(object)
        .filter(|owner| !is_leaving && SPREAD_KINDS.contains(&owner.kind.as_str()))
        .map(|owner| [&*workload.namespace, &owner.kind, &owner.name].join("/"));
    let uid = object.uid().filter(|uid| !uid.is_empty());
    let (restarts, was_oom_killed) = super::health::restarts(object);
    Ok(Pod {
        uid: uid.unwrap_or_else(|| [&*workload.namespace, &name].join("/")),
        request: requests(object)?,
        labels: object.labels().clone(),
        constraints: constraints(object, &workload.namespace),
        rules: rules(object, &workload.namespace),
        setup_time: 0.0,
        restarts,
        was_oom_killed,
        nominated_node: object.status.nominated_node_name.clone(),
        name,
        workload,
        replica_set,
    })
}

#[derive(Debug, PartialEq)]
pub enum Phase<'a> {
    Unbound,
    Bound(&'a str, Progress),
    /// Its node would not admit it.
    Refused,
    Ended,
}

pub fn phase(object: &objects::Pod, clock: Clock) -> Phase<'_> {
    let status = &object.status;
    let containers = status
        .init_container_statuses
        .iter()
        .chain(&status.container_statuses);
    let mut states = containers.map(|container| &container.state);
    let has_begun = (states.clone()).any(|it| it.running.is_some() || it.terminated.is_some());
    let is_blocked = states.any(|state| {
        let waiting = state.waiting.as_ref();
        waiting.is_some_and(|it| !WAITS_FOR_NODE.contains(&it.reason.as_str()))
    });
    let progress = match status.phase.as_str() {
        // The kubelet gives the pod a reason when it fails it at admission.
        "Failed" if !has_begun && !["", "DeadlineExceeded"].contains(&&*status.reason) => {
            return Phase::Refused;
        }
        "Failed" | "Succeeded" => return Phase::Ended,
        "Running" | "Unknown" => {
            let since = status
                .start_time
                .as_ref()
                .or(object.metadata.creation_timestamp.as_ref());
            Progress::Running {
                since: since.map_or(0.0, |time| clock.at(time.0)),
            }
        }
        _ if has_begun || is_blocked => Progress::Blocked,
        _ => Progress::Starting,
    };
    match object.spec.node_name.as_deref() {
        None | Some("") => Phase::Unbound,
        Some(node) => Phase::Bound(node, progress),
    }
}

/// How long after its start time the pod's first running container began.
pub fn setup_time(object: &objects::Pod, clock: Clock) -> Option<Seconds> {
    let containers = object.status.container_statuses.iter();
    let starts = containers.filter_map(|it| it.state.running.as_ref()?.started_at.as_ref());
    let began = clock.at(starts.min()?.0);
    Some((began - clock.at(object.status.start_time.as_ref()?.0)).max(0.0))
}

#[cfg(test)]
mod tests {
    use super::super::parsed;
    use super::*;

    #[test]
    fn setup_lasts_until_the_first_container_runs() {
        let pod = parsed(
            "status:
      startTime: '2026-01-01T00:00:00Z'
      containerStatuses:
      - state: {running: {startedAt: '2026-01-01T00:30:00Z'}}
      - state: {running: {startedAt: '2026-01-01T00:09:00Z'}}",
        );
        assert_eq!(setup_time(&pod, Clock { scale: 1.0 }), Some(540.0));
    }

    #[test]
    fn only_waiting_for_the_node_counts_as_starting() {
        let waiting = |reason| {
            format!(
                "{{phase: Pending, containerStatuses: [{{state: {{waiting: {{reason: {reason}}}}}}}]}}"
            )
        };
        let on_a = |progress| Phase::Bound("a", progress);
        for (status, expected) in [
            ("{phase: Pending}".to_owned(), on_a(Progress::Starting)),
            (waiting("ContainerCreating"), on_a(Progress::Starting)),
            (waiting("ImagePullBackOff"), on_a(Progress::Blocked)),
            (
                "{phase: Pending, initContainerStatuses: [{state: {running: {}}}]}".into(),
                on_a(Progress::Blocked),
            ),
            (
                "{phase: Running, startTime: '1970-01-01T00:01:00Z'}".into(),
                on_a(Progress::Running { since: 120.0 }),
            ),
            ("{phase: Failed, reason: OutOfcpu}".into(), Phase::Refused),
            (
                "{phase: Failed, reason: NodeAffinity}".into(),
                Phase::Refused,
            ),
            (
                "{phase: Failed, reason: Evicted, containerStatuses: [{state: {terminated: {}}}]}"
                    .into(),
                Phase::Ended,
            ),
            ("{phase: Failed}".into(), Phase::Ended),
            ("{phase: Succeeded}".into(), Phase::Ended),
        ] {
            let object = parsed(&format!("spec: {{nodeName: a}}\nstatus: {status}"));
            assert_eq!(phase(&object, Clock { scale: 2.0 }), expected, "{status}");
        }
    }
}
