//! Nodes and pods with all that a real API server sends, managed fields included.
//!
//! They are rendered once, with words in capitals for the parts that differ.

use serde_json::{Map, Value, json};

use crate::common::{Cluster, HOST, PODS_A_NODE, REPLICAS, ZONE, namespace, pod_name};
use crate::harness::objects::Manifest;

const DAEMON_SETS: usize = 3;
const THEN: &str = "2026-01-01T00:00:00Z";

pub struct Objects {
    node: String,
    /// With anti-affinity, with a spread over zones, and with neither.
    running: [String; 3],
    pending: [String; 3],
}

/// The last pods of each node belong to DaemonSets.
pub fn daemon_set(cluster: &Cluster, index: usize) -> Option<String> {
    let number = (index / cluster.nodes.len()).checked_sub(PODS_A_NODE - DAEMON_SETS)?;
    Some(format!("agent-{number}"))
}

impl Objects {
    pub fn new() -> Self {
        let running = |rules| pod(rules).on("NODE").with("status", pod_status());
        Self {
            node: managed(node()),
            running: [0, 1, 2].map(|rules| managed(running(rules))),
            pending: [0, 1, 2].map(|rules| managed(pod(rules))),
        }
    }

    pub fn node(&self, cluster: &Cluster, index: usize) -> String {
        let text = self.node.replace("NODE", &cluster.nodes[index]);
        text.replace("ZONE", &format!("zone-{}", index % 3))
    }

    pub fn running_pod(&self, cluster: &Cluster, index: usize) -> String {
        let text = fill(&self.running, cluster, index, &pod_name(index));
        text.replace("NODE", &cluster.nodes[cluster.hosts[index]])
    }

    /// One more like the pod at `index`.
    pub fn pending_pod(&self, cluster: &Cluster, index: usize, name: &str) -> String {
        fill(&self.pending, cluster, index, name)
    }
}

fn fill(templates: &[String; 3], cluster: &Cluster, index: usize, name: &str) -> String {
    let workload = index / REPLICAS;
    let (template, kind, owner) = match daemon_set(cluster, index) {
        Some(name) => (&templates[2], "DaemonSet", name),
        None => (
            &templates[workload % 3],
            "ReplicaSet",
            format!("app-{workload}-5d9f"),
        ),
    };
    let request = cluster.patterns[workload].mean;
    let parts = [
        ("POD", name),
        ("UID", &format!("{name:0>36}")),
        ("TEAM", &namespace(workload)),
        ("APP", &format!("app-{workload}")),
        ("KIND", kind),
        ("OWNER", &owner),
        ("CORES", &format!("{:.0}m", request.cpu * 1e3)),
        ("BYTES", &format!("{:.0}Ki", request.memory / 1024.0)),
    ];
    (parts.iter()).fold(template.clone(), |text, (word, part)| {
        text.replace(word, part)
    })
}

fn pod(rules: usize) -> Value {
    let probe = |path| json!({"httpGet": {"path": path, "port": 8080, "scheme": "HTTP"}, "timeoutSeconds": 1, "periodSeconds": 10, "successThreshold": 1, "failureThreshold": 3});
    let tolerate = |key| json!({"key": key, "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 300});
    let env = (0..8).map(|it| json!({"name": format!("SERVICE_SETTING_{it}"), "value": "https://backend.production.svc.cluster.local"}));
    let token = json!([
        {"serviceAccountToken": {"expirationSeconds": 3607, "path": "token"}},
        {"configMap": {"name": "kube-root-ca.crt", "items": [{"key": "ca.crt", "path": "ca.crt"}]}},
        {"downwardAPI": {"items": [{"path": "namespace", "fieldRef": {"apiVersion": "v1", "fieldPath": "metadata.namespace"}}]}},
    ]);
    let pod = json!({
        "metadata": {
            "name": "POD", "generateName": "OWNER-", "namespace": "TEAM", "uid": "UID", "resourceVersion": "1", "creationTimestamp": THEN,
            "labels": {"app": "APP", "pod-template-hash": "5d9f", "app.kubernetes.io/name": "APP", "app.kubernetes.io/instance": "APP-production", "app.kubernetes.io/version": "2.14.1"},
            "annotations": {"checksum/config": "7f".repeat(32), "prometheus.io/scrape": "true", "kubectl.kubernetes.io/restartedAt": THEN},
            "ownerReferences": [{"apiVersion": "apps/v1", "kind": "KIND", "name": "OWNER", "uid": "0".repeat(36), "controller": true, "blockOwnerDeletion": true}],
        },
        "spec": {
            "containers": [{
                "name": "app", "image": "registry.example.com/TEAM/APP:2.14.1", "imagePullPolicy": "IfNotPresent",
                "ports": [{"name": "http", "containerPort": 8080, "protocol": "TCP"}],
                "env": env.collect::<Vec<_>>(), "resources": resources(),
                "volumeMounts": [{"name": "kube-api-access", "readOnly": true, "mountPath": "/var/run/secrets/kubernetes.io/serviceaccount"}],
                "livenessProbe": probe("/healthz"), "readinessProbe": probe("/readyz"),
                "terminationMessagePath": "/dev/termination-log", "terminationMessagePolicy": "File",
                "securityContext": {"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}},
            }],
            "volumes": [{"name": "kube-api-access", "projected": {"sources": token, "defaultMode": 420}}],
            "tolerations": [tolerate("node.kubernetes.io/not-ready"), tolerate("node.kubernetes.io/unreachable")],
            "restartPolicy": "Always", "terminationGracePeriodSeconds": 30, "dnsPolicy": "ClusterFirst", "serviceAccountName": "APP",
            "schedulerName": "plimsoll", "priority": 0, "enableServiceLinks": true, "preemptionPolicy": "PreemptLowerPriority",
        },
    });
    let fellows = json!({"matchLabels": {"app": "APP"}});
    match rules {
        0 => pod.with("spec.affinity.podAntiAffinity.requiredDuringSchedulingIgnoredDuringExecution", json!([{"topologyKey": HOST, "labelSelector": fellows}])),
        1 => pod.with("spec.topologySpreadConstraints", json!([{"maxSkew": 2, "topologyKey": ZONE, "whenUnsatisfiable": "DoNotSchedule", "labelSelector": fellows}])),
        _ => pod,
    }
}

fn resources() -> Value {
    json!({"requests": {"cpu": "CORES", "memory": "BYTES"}, "limits": {"memory": "8Gi"}})
}

fn pod_status() -> Value {
    let conditions = [
        "PodReadyToStartContainers",
        "Initialized",
        "Ready",
        "ContainersReady",
        "PodScheduled",
    ];
    json!({
        "phase": "Running", "qosClass": "Burstable", "startTime": THEN,
        "hostIP": "10.0.0.1", "hostIPs": [{"ip": "10.0.0.1"}], "podIP": "10.128.0.1", "podIPs": [{"ip": "10.128.0.1"}],
        "conditions": conditions.map(|kind| json!({"type": kind, "status": "True", "lastProbeTime": null, "lastTransitionTime": THEN})),
        "containerStatuses": [{
            "name": "app", "state": {"running": {"startedAt": THEN}}, "lastState": {}, "ready": true, "restartCount": 0, "started": true,
            "image": "registry.example.com/TEAM/APP:2.14.1", "imageID": format!("registry.example.com/TEAM/APP@sha256:{}", "3c".repeat(32)),
            "containerID": format!("containerd://{}", "9e".repeat(32)),
            "resources": resources(), "allocatedResources": resources()["requests"],
        }],
    })
}

fn node() -> Value {
    let room = json!({"cpu": "32", "memory": "128Gi", "pods": "110", "ephemeral-storage": "100Gi", "hugepages-1Gi": "0", "hugepages-2Mi": "0"});
    let conditions = [
        ("MemoryPressure", "False"),
        ("DiskPressure", "False"),
        ("PIDPressure", "False"),
        ("Ready", "True"),
    ];
    let condition = |(kind, status)| json!({"type": kind, "status": status, "lastHeartbeatTime": THEN, "lastTransitionTime": THEN, "reason": "KubeletReady", "message": "kubelet is posting ready status"});
    let image = |it| json!({"names": [format!("registry.example.com/team/app-{it}@sha256:{}", "3c".repeat(32)), format!("registry.example.com/team/app-{it}:2.14.1")], "sizeBytes": 123_456_789});
    json!({
        "metadata": {
            "name": "NODE", "uid": "0".repeat(36), "resourceVersion": "1", "creationTimestamp": THEN,
            "labels": {
                HOST: "NODE", ZONE: "ZONE", "topology.kubernetes.io/region": "eu-west-1", "kubernetes.io/os": "linux", "kubernetes.io/arch": "amd64",
                "beta.kubernetes.io/os": "linux", "beta.kubernetes.io/arch": "amd64", "beta.kubernetes.io/instance-type": "m7i.8xlarge",
                "node.kubernetes.io/instance-type": "m7i.8xlarge", "failure-domain.beta.kubernetes.io/zone": "ZONE",
                "failure-domain.beta.kubernetes.io/region": "eu-west-1", "example.com/pool": "general", "example.com/capacity-type": "on-demand",
            },
            "annotations": {"node.alpha.kubernetes.io/ttl": "0", "volumes.kubernetes.io/controller-managed-attach-detach": "true"},
        },
        "spec": {"podCIDR": "10.128.0.0/24", "podCIDRs": ["10.128.0.0/24"], "providerID": "cloud:///ZONE/NODE"},
        "status": {
            "capacity": room, "allocatable": room, "conditions": conditions.map(condition),
            "addresses": [{"type": "InternalIP", "address": "10.0.0.1"}, {"type": "Hostname", "address": "NODE"}],
            "nodeInfo": {"machineID": "ab".repeat(16), "systemUUID": "0".repeat(36), "bootID": "0".repeat(36), "kernelVersion": "6.12.40", "osImage": "Linux", "containerRuntimeVersion": "containerd://2.1.4", "kubeletVersion": "v1.34.3", "operatingSystem": "linux", "architecture": "amd64"},
            "images": (0..50).map(image).collect::<Vec<_>>(),
        },
    })
}

fn managed(object: Value) -> String {
    let entry = json!({"manager": "kubelet", "operation": "Update", "apiVersion": "v1", "time": THEN, "fieldsType": "FieldsV1", "fieldsV1": fields(&object)});
    object
        .with("metadata.managedFields", json!([entry]))
        .to_string()
}

/// Lists whose items have no key, such as a node's images, are owned whole.
fn fields(value: &Value) -> Value {
    let mut owned = Map::new();
    for (key, inner) in value.as_object().into_iter().flatten() {
        owned.insert(format!("f:{key}"), fields(inner));
    }
    for item in value.as_array().into_iter().flatten() {
        if let Some(key) = item.get("name").or(item.get("type")) {
            owned.insert(format!("k:{{\"name\":{key}}}"), fields(item));
        }
    }
    owned.into()
}
