//! The workload that a pod's history is kept under.
//!
//! Top owners are read from the names that Kubernetes' controllers give, so no
//! ReplicaSet or Job needs watching and the answer never waits on a cache.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::OwnerReference;
use kube::ResourceExt;

use crate::api::objects::Pod;
use crate::api::workflow::{TASK_LABEL, WORKFLOW_LABEL};
use crate::engine::model::Workload;

/// Pods of one namespace that share this label's value share a history.
const WORKLOAD_LABEL: &str = "plimsoll.dev/workload";
/// A CronJob's Jobs end in the minutes since 1970.
const CRON_SUFFIX_DIGITS: usize = 8;

pub fn controller(pod: &Pod) -> Option<&OwnerReference> {
    let owners = pod.owner_references();
    owners.iter().find(|it| it.controller == Some(true))
}

pub fn workload(pod: &Pod) -> Workload {
    let (owner, member) = match (pod.labels().get(WORKLOAD_LABEL), controller(pod)) {
        (Some(label), _) => (label.clone(), None),
        (None, Some(controller)) => top_owner(pod, controller),
        (None, None) => {
            let name = pod.metadata.generate_name.as_ref();
            let name = name.or(pod.metadata.name.as_ref()).map_or("", |it| it);
            (format!("Pod/{}", name.trim_end_matches('-')), None)
        }
    };
    Workload {
        namespace: pod.namespace().unwrap_or_else(|| "default".into()),
        owner,
        member,
    }
}

fn top_owner(pod: &Pod, controller: &OwnerReference) -> (String, Option<String>) {
    let (kind, name) = (controller.kind.as_str(), controller.name.as_str());
    let (stem, suffix) = name.rsplit_once('-').unwrap_or((name, ""));
    let suffix_is = |label| pod.labels().get(label).is_some_and(|hash| hash == suffix);
    let is_timestamp =
        suffix.len() >= CRON_SUFFIX_DIGITS && suffix.bytes().all(|it| it.is_ascii_digit());
    let (kind, name, member) = match kind {
        "ReplicaSet" if suffix_is("pod-template-hash") => ("Deployment", stem, None),
        "ReplicaSet" if suffix_is("rollouts-pod-template-hash") => ("Rollout", stem, None),
        "Job" if let Some(workflow) = pod.labels().get(WORKFLOW_LABEL) => (
            "Workflow",
            workflow.as_str(),
            pod.labels().get(TASK_LABEL).cloned(),
        ),
        "Job" if is_timestamp => ("CronJob", stem, None),
        "DaemonSet" => (kind, name, pod.spec.node_name.clone()),
        // A static pod's owner is its node, which may have several.
        "StatefulSet" | "Node" => (kind, name, pod.metadata.name.clone()),
        _ => (kind, name, None),
    };
    (format!("{kind}/{name}"), member)
}

#[cfg(test)]
mod tests {
    use super::super::parsed;
    use super::workload;

    #[test]
    fn history_follows_the_top_owner() {
        let cases = [
            (
                "ReplicaSet",
                "web-5d9f",
                "pod-template-hash: 5d9f",
                "Deployment/web",
            ),
            ("ReplicaSet", "web-5d9f", "", "ReplicaSet/web-5d9f"),
            (
                "ReplicaSet",
                "web-5d9f",
                "plimsoll.dev/workload: shop",
                "shop",
            ),
            ("Job", "backup-29981520", "", "CronJob/backup"),
            (
                "Job",
                "nightly-fit-0a-3-0",
                "plimsoll.dev/workflow: nightly, plimsoll.dev/task: fit",
                "Workflow/nightly/fit",
            ),
            ("Job", "migrate-2", "", "Job/migrate-2"),
            ("StatefulSet", "db", "", "StatefulSet/db/db-1"),
            ("DaemonSet", "logs", "", "DaemonSet/logs/node-a"),
        ];
        for (kind, name, labels, expected) in cases {
            let pod = format!(
                "spec: {{nodeName: node-a}}\n\
                 metadata:
                   name: db-1
                   namespace: ns
                   labels: {{{labels}}}
                   ownerReferences:
                   - {{apiVersion: v1, uid: u, controller: true, kind: {kind}, name: {name}}}"
            );
            assert_eq!(
                workload(&parsed(&pod)).to_string(),
                format!("ns/{expected}")
            );
        }
    }

    #[test]
    fn bare_pods_share_a_history_by_their_generated_name() {
        let pod = parsed("metadata: {name: run-x7k2p, generateName: run-, namespace: ci}");
        assert_eq!(workload(&pod).to_string(), "ci/Pod/run");
    }
}
