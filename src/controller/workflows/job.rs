//! The Job that runs one shard.

use k8s_openapi::api::batch::v1::Job;
use kube::ResourceExt;
use serde_json::{Value, json};

use super::run::{TERMS, Terms};
use crate::api::supplier::EdgeSupplierSpec;
use crate::api::workflow::{SUPPLIER_LABEL, TASK_LABEL, Task, Volume, WORKFLOW_LABEL, Workflow};

/// A name that is the same each time, so that the API server refuses a second Job for one try.
/// It leaves out the supplier, which a new plan may choose differently.
fn name(workflow: &Workflow, terms: &Terms) -> String {
    let identity = format!("{}/{}", workflow.uid().unwrap_or_default(), terms.task);
    let suffix = format!(
        "{:08x}-{}-{}",
        crc32fast::hash(identity.as_bytes()),
        terms.shard,
        terms.attempt
    );
    let stem = label(
        &format!("{}-{}", workflow.name_any(), terms.task),
        62 - suffix.len(),
    );
    format!("{}-{suffix}", stem.to_lowercase().replace(['.', '_'], "-"))
}

/// As much of the text as a label may hold.
fn label(text: &str, most: usize) -> String {
    let allowed = |it: char| it.is_ascii_alphanumeric() || "-_.".contains(it);
    let text: String = text
        .chars()
        .map(|it| if allowed(it) { it } else { '-' })
        .take(most)
        .collect();
    text.trim_matches(['-', '_', '.']).into()
}

fn volume(index: usize, volume: &Volume) -> Value {
    let name = format!("volume-{index}");
    match (&volume.claim, &volume.config_map, &volume.secret) {
        (Some(claim), ..) => json!({"name": name, "persistentVolumeClaim": {"claimName": claim}}),
        (_, Some(map), _) => json!({"name": name, "configMap": {"name": map}}),
        (.., Some(secret)) => json!({"name": name, "secret": {"secretName": secret}}),
        _ => json!({"name": name, "emptyDir": {}}),
    }
}

fn container(task: &Task, terms: &Terms) -> Value {
    let own = [
        ("PLIMSOLL_SHARD", terms.shard.to_string()),
        ("PLIMSOLL_SHARDS", task.shards.unwrap_or(1).to_string()),
        ("PLIMSOLL_ATTEMPT", terms.attempt.to_string()),
        ("PLIMSOLL_SUPPLIER", terms.supplier.clone()),
    ];
    // These come first, so that the task's own values can refer to them.
    let own = own
        .into_iter()
        .map(|(name, value)| json!({"name": name, "value": value}));
    let env: Vec<_> = own
        .chain(task.env.iter().flatten().map(|it| json!(it)))
        .collect();
    let mounts = task.volumes.iter().flatten().enumerate().map(|(index, it)| {
        json!({"name": format!("volume-{index}"), "mountPath": it.mount_path, "readOnly": it.read_only})
    });
    let amounts = task.resources.clone().unwrap_or_default();
    let mut requests = json!({"cpu": amounts.cpu.map_or("1".into(), |it| it.0)});
    if let Some(memory) = amounts.memory {
        requests["memory"] = memory.0.into();
    }
    let mut security =
        json!({"allowPrivilegeEscalation": false, "seccompProfile": {"type": "RuntimeDefault"}});
    if let Some(user) = task.run_as_user {
        security["runAsUser"] = user.into();
        security["runAsNonRoot"] = true.into();
        security["capabilities"] = json!({"drop": ["ALL"]});
    }
    json!({
        "name": "task",
        "image": task.image,
        "command": task.command,
        "args": task.args,
        "env": env,
        "volumeMounts": mounts.collect::<Vec<_>>(),
        "resources": {"requests": requests},
        "securityContext": security,
    })
}

pub fn job(
    workflow: &Workflow,
    task: &Task,
    supplier: &EdgeSupplierSpec,
    terms: &Terms,
    scheduler: &str,
) -> serde_json::Result<Job> {
    let labels = json!({
        WORKFLOW_LABEL: label(&workflow.name_any(), 63),
        TASK_LABEL: label(&task.name, 63),
        SUPPLIER_LABEL: label(&terms.supplier, 63),
    });
    let mut annotations = json!({
        // Moving a shard would throw its work away.
        "descheduler.alpha.kubernetes.io/prefer-no-eviction": "true",
        "cluster-autoscaler.kubernetes.io/safe-to-evict": "false",
        "karpenter.sh/do-not-disrupt": "true",
    });
    for (key, value) in task.annotations.iter().flatten() {
        annotations[key] = value.as_str().into();
    }
    let selector = supplier.node_selector.clone().unwrap_or_default();
    let affinity = selector
        .match_expressions
        .filter(|it| !it.is_empty())
        .map(|rules| {
            let terms = json!({"nodeSelectorTerms": [{"matchExpressions": rules}]});
            json!({"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": terms}})
        });
    let volumes = task
        .volumes
        .iter()
        .flatten()
        .enumerate()
        .map(|(index, it)| volume(index, it));
    serde_json::from_value(json!({
        "metadata": {
            "name": name(workflow, terms),
            "namespace": workflow.namespace(),
            "labels": labels,
            "annotations": {TERMS: serde_json::to_string(terms)?},
            "ownerReferences": [{
                "apiVersion": "plimsoll.dev/v1alpha1",
                "kind": "Workflow",
                "name": workflow.name_any(),
                "uid": workflow.uid(),
                "controller": true,
            }],
        },
        "spec": {
            // Each new try is planned anew, so the Job makes none itself.
            "backoffLimit": 0,
            "podFailurePolicy": {"rules": [
                {"action": "FailJob", "onPodConditions": [{"type": "DisruptionTarget", "status": "True"}]},
            ]},
            "template": {
                "metadata": {"labels": labels, "annotations": annotations},
                "spec": {
                    "schedulerName": scheduler,
                    "restartPolicy": "Never",
                    "automountServiceAccountToken": false,
                    "nodeSelector": selector.match_labels,
                    "affinity": affinity,
                    "tolerations": supplier.tolerations,
                    "volumes": volumes.collect::<Vec<_>>(),
                    "containers": [container(task, terms)],
                },
            },
        },
    }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_task_name_reaches_nothing_that_kubernetes_expands_or_refuses() {
        let name = "$(TOKEN) \"; É/../`x`\n";
        let task =
            json!({"name": name, "duration": "1s", "image": "i", "args": ["$(PLIMSOLL_SHARD)"]});
        let workflow = json!({"metadata": {"name": "fit.v2"}, "spec": {"tasks": [task]}});
        let workflow: Workflow = serde_json::from_value(workflow).unwrap();
        let terms = Terms {
            task: name.into(),
            supplier: "harbour".into(),
            ..Terms::default()
        };
        let (task, supplier) = (&workflow.spec.tasks[0], EdgeSupplierSpec::default());
        let job = job(&workflow, task, &supplier, &terms, "plimsoll").unwrap();

        assert!(
            job.name_any().starts_with("fit-v2---token-----------x-"),
            "{job:?}"
        );
        assert_eq!(job.labels()[TASK_LABEL], "TOKEN-------..--x");
        let stored: Terms = serde_json::from_str(&job.annotations()[TERMS]).unwrap();
        assert_eq!(stored.task, name);
        // The task's own arguments are expanded, as in any pod.
        let pod = json!(job.spec.unwrap().template.spec);
        assert_eq!(pod["containers"][0]["args"], json!(["$(PLIMSOLL_SHARD)"]));
        assert!(!pod.to_string().contains("TOKEN"), "{pod}");
    }
}
