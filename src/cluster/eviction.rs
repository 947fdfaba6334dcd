//! What moves ask of the API server, other than their records. Every call has a time limit.

use std::time::Duration;

use anyhow::{Context, ensure};
use k8s_openapi::api::core::v1::{
    Namespace, Node, PersistentVolume, PersistentVolumeClaim, Pod, Taint,
};
use kube::api::{
    ApiResource, DeleteParams, DynamicObject, EvictParams, GroupVersionKind, ListParams, Patch,
    PatchParams, Preconditions,
};
use kube::{Api, Client, ResourceExt};
use serde_json::{Value, json};

use super::convert;
use crate::engine::moves::{
    Answer, EMPTIED_TAINT, Move, Pause, Settings, UNREADY_SHARE, VolumeRule,
};

/// On a namespace, it pauses the moves of its pods. With the value `all`, those of every pod.
const PAUSE_LABEL: &str = "plimsoll.dev/pause-moves";
const PATIENCE: Duration = Duration::from_secs(10);

pub async fn timely<T>(call: impl Future<Output = kube::Result<T>>) -> anyhow::Result<T> {
    let answer = tokio::time::timeout(PATIENCE, call).await;
    Ok(answer.context("the API server did not answer")??)
}

/// The status with which the API server refused a call, if it did.
pub fn refusal(error: &anyhow::Error) -> Option<(u16, &str)> {
    match error.downcast_ref()? {
        kube::Error::Api(status) => Some((status.code, &status.message)),
        _ => None,
    }
}

/// Evicts the pod with this UID and no other, if its disruption budget allows.
pub async fn evict(
    client: &Client,
    namespace: &str,
    name: &str,
    uid: &str,
    dry_run: bool,
) -> Answer {
    let options = DeleteParams {
        dry_run,
        preconditions: Some(Preconditions {
            uid: Some(uid.to_owned()),
            resource_version: None,
        }),
        ..DeleteParams::default()
    };
    let mut params = EvictParams {
        delete_options: Some(options),
        ..EvictParams::default()
    };
    params.post_options.dry_run = dry_run;
    let pods = Api::<Pod>::namespaced(client.clone(), namespace);
    let Err(error) = timely(pods.evict(name, &params)).await else {
        return Answer::Accepted;
    };
    match refusal(&error) {
        Some((429, message)) => Answer::Refused(message.to_owned()),
        Some((404 | 409, _)) => Answer::Hopeless("the pod had gone already".into()),
        Some((400..500, message)) => Answer::Hopeless(message.to_owned()),
        Some((500, message)) if message.contains("more than one PodDisruptionBudget") => {
            Answer::Hopeless(message.to_owned())
        }
        _ => Answer::Lost,
    }
}

/// Unlike the other reasons not to evict, this one passes.
#[derive(Debug, thiserror::Error, PartialEq)]
#[error("only {ready} of its {wanted} replicas are ready")]
pub struct ShortOfReplicas {
    ready: u64,
    wanted: u64,
}

/// Only the controller knows of the replicas that have no node, or do not exist.
fn check_replicas(owner: &Value) -> Result<(), ShortOfReplicas> {
    let ready = owner["status"]["readyReplicas"].as_u64().unwrap_or(0);
    let wanted = wanted_by(owner);
    match wanted.saturating_sub(ready) as f64 > UNREADY_SHARE * wanted as f64 {
        true => Err(ShortOfReplicas { ready, wanted }),
        false => Ok(()),
    }
}

/// The pod's controller, unless it is gone or going.
async fn read_owner(client: &Client, entry: &Move) -> anyhow::Result<Option<Value>> {
    let controller = entry.controller();
    let (kind, name) = controller.split_once('/').context("it has no controller")?;
    let group = if kind == "ReplicationController" {
        ""
    } else {
        "apps"
    };
    let resource = ApiResource::from_gvk(&GroupVersionKind::gvk(group, "v1", kind));
    let namespace = &entry.workload.namespace;
    let owners = Api::<DynamicObject>::namespaced_with(client.clone(), namespace, &resource);
    let owner = timely(owners.get_opt(name)).await?;
    let owner = owner.filter(|it| it.metadata.deletion_timestamp.is_none());
    Ok(owner.map(|it| it.data))
}

fn wanted_by(owner: &Value) -> u64 {
    owner["spec"]["replicas"].as_u64().unwrap_or(1)
}

pub async fn replicas_wanted(client: &Client, entry: &Move) -> anyhow::Result<usize> {
    let owner = read_owner(client, entry).await?;
    Ok(owner.as_ref().map_or(0, wanted_by) as usize)
}

/// Reads the pod's controller, to be sure that it would make a like pod for Plimsoll to place.
pub async fn check_owner(client: &Client, entry: &Move, settings: &Settings) -> anyhow::Result<()> {
    let (controller, owner) = (entry.controller(), read_owner(client, entry).await?);
    let owner = owner.with_context(|| format!("{controller} is gone"))?;
    let (template, status) = (&owner["spec"]["template"]["spec"], &owner["status"]);
    let is_ours = template["schedulerName"]
        .as_str()
        .is_some_and(|it| settings.is_ours(it));
    ensure!(
        is_ours && template["nodeName"].is_null(),
        "Plimsoll would not place the next pod of {controller}"
    );
    // Under OnDelete or a partition, the eviction would upgrade the pod ahead of its turn.
    ensure!(
        status["currentRevision"] == status["updateRevision"],
        "{controller} is being updated"
    );
    Ok(check_replicas(&owner)?)
}

pub async fn volume_rules(
    client: &Client,
    namespace: &str,
    claims: &[String],
) -> anyhow::Result<Vec<VolumeRule>> {
    let in_namespace = Api::<PersistentVolumeClaim>::namespaced(client.clone(), namespace);
    let volumes = Api::<PersistentVolume>::all(client.clone());
    let mut rules = Vec::new();
    for claim in claims {
        let volume = timely(in_namespace.get(claim))
            .await?
            .spec
            .and_then(|it| it.volume_name);
        let volume = volume.with_context(|| format!("claim {namespace}/{claim} is not bound"))?;
        rules.extend(convert::volume_rules(&timely(volumes.get(&volume)).await?));
    }
    Ok(rules)
}

pub async fn read_pause(client: &Client) -> anyhow::Result<Pause> {
    let labelled = ListParams::default().labels(&format!("{PAUSE_LABEL},{PAUSE_LABEL}!=false"));
    let paused = timely(Api::<Namespace>::all(client.clone()).list_metadata(&labelled)).await?;
    let mut values = paused.iter().filter_map(|it| it.labels().get(PAUSE_LABEL));
    Ok(Pause {
        everywhere: values.any(|value| value.eq_ignore_ascii_case("all")),
        namespaces: paused.iter().map(ResourceExt::name_any).collect(),
    })
}

/// Adds or removes the taint of an emptied node. It is soft, so no pod ever waits for it.
pub async fn set_emptied_taint(client: &Client, name: &str, is_wanted: bool) -> anyhow::Result<()> {
    let nodes = Api::<Node>::all(client.clone());
    let Some(node) = timely(nodes.get_opt(name)).await? else {
        return Ok(());
    };
    let mut taints = node.spec.and_then(|it| it.taints).unwrap_or_default();
    taints.retain(|taint| taint.key != EMPTIED_TAINT);
    taints.extend(is_wanted.then(|| Taint {
        key: EMPTIED_TAINT.into(),
        effect: "PreferNoSchedule".into(),
        ..Taint::default()
    }));
    // The list is replaced whole, so the version guards other writers' taints.
    let version = json!({"resourceVersion": node.metadata.resource_version});
    let patch = Patch::Merge(json!({"metadata": version, "spec": {"taints": taints}}));
    timely(nodes.patch_metadata(name, &PatchParams::default(), &patch)).await?;
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pending_replica_keeps_the_last_running_one_in_place() {
        for (wanted, ready, may_go) in [(1, 1, true), (2, 1, false), (10, 9, true), (10, 8, false)]
        {
            let owner = json!({"spec": {"replicas": wanted}, "status": {"readyReplicas": ready}});
            assert_eq!(
                check_replicas(&owner).is_ok(),
                may_go,
                "{ready} of {wanted}"
            );
        }
    }
}
