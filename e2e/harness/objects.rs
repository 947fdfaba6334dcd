//! Manifests.

use serde_json::{Value, json};

use super::scheduler::PLIMSOLL;

pub fn namespace(name: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})
}

/// A pod for Plimsoll's scheduler in the default namespace, with one container and no requests.
pub fn pod(name: &str) -> Value {
    json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": name, "namespace": "default"},
        "spec": {"schedulerName": PLIMSOLL, "containers": [{"name": "app", "image": "app"}]},
    })
}

/// An `apps/v1` Deployment or ReplicaSet that is named after `pod` and makes copies of it.
pub fn replicated(kind: &str, pod: &Value, replicas: usize) -> Value {
    let metadata = &pod["metadata"];
    let labels = json!({"app": metadata["name"]});
    json!({
        "apiVersion": "apps/v1",
        "kind": kind,
        "metadata": {"name": metadata["name"], "namespace": metadata["namespace"]},
        "spec": {
            "replicas": replicas,
            "selector": {"matchLabels": labels},
            "template": {
                "metadata": {"labels": labels, "annotations": metadata["annotations"]},
                "spec": pod["spec"],
            },
        },
    })
}

/// A PodDisruptionBudget for the pods that `replicated` makes under this name.
pub fn budget(namespace: &str, app: &str, most_unavailable: usize) -> Value {
    json!({
        "apiVersion": "policy/v1",
        "kind": "PodDisruptionBudget",
        "metadata": {"name": app, "namespace": namespace},
        "spec": {"maxUnavailable": most_unavailable, "selector": {"matchLabels": {"app": app}}},
    })
}

/// The pod that a created ReplicaSet would make, for clusters without controllers.
pub fn replica_of(owner: &Value, suffix: impl std::fmt::Display) -> Value {
    let (metadata, template) = (&owner["metadata"], &owner["spec"]["template"]);
    let name = format!("{}-{suffix}", metadata["name"].as_str().unwrap());
    let reference = json!({
        "apiVersion": owner["apiVersion"],
        "kind": owner["kind"],
        "name": metadata["name"],
        "uid": metadata["uid"],
        "controller": true,
    });
    pod(&name)
        .with("metadata.namespace", metadata["namespace"].clone())
        .with("metadata.ownerReferences", json!([reference]))
        .merged(template)
}

/// Chained edits of a manifest.
pub trait Manifest: Sized {
    /// Sets the field at a dotted path, such as `spec.priority`.
    fn with(self, path: &str, value: impl Into<Value>) -> Self;
    fn merged(self, other: &Value) -> Self;
    fn requesting(self, cpu: &str, memory: &str) -> Self;

    /// Tells the emulator what the pod uses.
    fn using(self, cpu: &str, memory: &str) -> Self {
        self.merged(&json!({"metadata": {"annotations": {
            "plimsoll.dev/emulated-cpu": cpu,
            "plimsoll.dev/emulated-memory": memory,
        }}}))
    }

    /// Tells the emulator how long the pod stays Pending on its node.
    fn starting_after(self, delay: &str) -> Self {
        self.merged(&json!({"metadata": {"annotations": {"plimsoll.dev/emulated-startup": delay}}}))
    }

    /// Binds the pod, with no scheduler involved.
    fn on(self, node: &str) -> Self {
        self.with("spec.nodeName", node)
    }
}

impl Manifest for Value {
    fn with(mut self, path: &str, value: impl Into<Value>) -> Self {
        *path.split('.').fold(&mut self, |at, key| &mut at[key]) = value.into();
        self
    }

    fn merged(mut self, other: &Value) -> Self {
        let Some(fields) = other.as_object() else {
            return other.clone();
        };
        if !self.is_object() {
            self = json!({});
        }
        for (key, value) in fields {
            self[key] = self[key].take().merged(value);
        }
        self
    }

    fn requesting(mut self, cpu: &str, memory: &str) -> Self {
        self["spec"]["containers"][0]["resources"] =
            json!({"requests": {"cpu": cpu, "memory": memory}});
        self
    }
}
