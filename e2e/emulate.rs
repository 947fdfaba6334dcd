//! `plimsoll emulate`.

use std::process::Command;

use plimsoll::api::quantity;
use serde_json::{Value, json};

use crate::harness::api::{Api, NODES, name_of, path_of, pods_in};
use crate::harness::cluster::{Cluster, flag};
use crate::harness::emulator::{METRICS, pool};
use crate::harness::objects::{Manifest, namespace, pod, replicated};
use crate::harness::tools::{plimsoll, tool};
use crate::harness::{wait_for, wait_until};

const API_SERVICE: &str = "/apis/apiregistration.k8s.io/v1/apiservices/v1beta1.metrics.k8s.io";

fn cores(usage: &Value) -> f64 {
    quantity::parse(usage["usage"]["cpu"].as_str().unwrap()).unwrap()
}

fn await_pod_cores(api: &Api, namespace: &str, prefix: &str, expected: &[f64]) {
    wait_until(&format!("{prefix} to use {expected:?} cores"), || {
        let pods = api.list(&format!("{METRICS}/namespaces/{namespace}/pods"));
        let pods = pods.iter().filter(|pod| name_of(pod).starts_with(prefix));
        let mut used: Vec<f64> = pods.map(|pod| cores(&pod["containers"][0])).collect();
        used.sort_by(f64::total_cmp);
        used == expected
    });
}

fn real_node(name: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "Node", "metadata": {"name": name}})
}

#[track_caller]
fn assert_refused(command: &mut Command, cause: &str) {
    let output = command.output().unwrap();
    let errors = String::from_utf8_lossy(&output.stderr);
    assert!(matches!(output.status.code(), Some(1 | 2)), "{errors}");
    assert!(errors.contains(cause), "{errors}");
}

#[test]
fn plays_a_trace_and_serves_what_pods_are_given() {
    let cluster = Cluster::start();
    let api = &cluster.api;
    let _controllers = cluster.controllers("deployment,replicaset");
    let rows = "time,pod,workload,cpu,memory,cpu_request,memory_request\n\
        0,web-1,web,1,1Gi,1,1Gi\n0,web-2,web,2,1Gi,1,1Gi\n\
        300,web-1,web,1,1Gi,1,1Gi\n300,web-2,web,2,1Gi,1,1Gi\n";
    let trace = flag("trace", &cluster.sandbox.write("trace.csv", rows));
    let emulator = cluster.emulate(&[pool("n", 2)], &[&trace, "--time-scale=600"]);

    // Replicas find their series by their Deployment's name, and a replacement carries one on.
    api.create(&replicated("Deployment", &pod("web").on("n-0"), 2));
    await_pod_cores(api, "default", "web", &[1.0, 2.0]);
    let old = format!(
        "{}/{}",
        pods_in("default"),
        name_of(&api.list(&pods_in("default"))[0])
    );
    api.delete(&old);
    wait_until("the pod to go", || api.find(&old).is_none());
    await_pod_cores(api, "default", "web", &[1.0, 2.0]);

    api.create(&namespace("other"));
    for (name, cpu) in [("hog-a", "12"), ("hog-b", "4")] {
        let hog = pod(name).using(cpu, "1Gi").on("n-1");
        api.create(&hog.with("metadata.namespace", "other"));
    }
    await_pod_cores(api, "other", "", &[2.0, 6.0]);
    assert_eq!(cores(&api.get(&format!("{METRICS}/nodes/n-1"))), 8.0);
    assert_eq!(api.list(&format!("{METRICS}/pods")).len(), 4);
    let selected = api.list(&format!("{METRICS}/pods?labelSelector=app%3Dweb"));
    assert_eq!(selected.len(), 2);
    let hog = api.get(&format!("{METRICS}/namespaces/other/pods/hog-a"));
    assert_eq!(hog["kind"], "PodMetrics");
    assert!(hog["timestamp"].as_str().unwrap().contains('.'));
    let elsewhere = format!("{METRICS}/namespaces/default/pods/hog-a");
    assert_eq!(api.find(&elsewhere), None);

    // All the time between two reports is overload on one node, and none on the other.
    let (before, after) = (emulator.report(), emulator.report());
    let minutes = (after.elapsed_seconds - before.elapsed_seconds) / 60.0;
    let overload = after.nodes[1].overload_minutes - before.nodes[1].overload_minutes;
    assert!(minutes > 0.0 && (overload - minutes).abs() < 1e-6);
    assert_eq!(after.nodes[0].overload_minutes, 0.0);

    let mut top = tool("kubectl");
    top.args([
        "top",
        "node",
        "n-1",
        &flag("kubeconfig", &cluster.kubeconfig),
    ]);
    top.arg(flag("cache-dir", &cluster.sandbox.path("cache")));
    wait_until("kubectl top to show the node", || {
        String::from_utf8_lossy(&top.output().unwrap().stdout).contains("8000m")
    });
}

#[test]
fn runs_jobs_and_keeps_nodes_ready() {
    let cluster = Cluster::start();
    let api = &cluster.api;
    let _controllers = cluster.controllers("job");
    let _emulator = cluster.emulate(&[pool("n", 1)], &["--time-scale=600", "--heartbeat=1s"]);
    let job = |name: &str, annotations: Value| {
        let spec = pod(name).on("n-0").with("spec.restartPolicy", "Never")["spec"].take();
        api.create(&json!({
            "apiVersion": "batch/v1",
            "kind": "Job",
            "metadata": {"name": name, "namespace": "default"},
            "spec": {
                "backoffLimit": 0,
                "template": {"metadata": {"annotations": annotations}, "spec": spec},
            },
        }))
    };
    let good = job("good", json!({}));
    let bad = job("bad", json!({"plimsoll.dev/emulated-exit-code": "3"}));
    let long = job("long", json!({"plimsoll.dev/emulated-duration": "30d"}));
    for (job, count) in [(&good, "succeeded"), (&bad, "failed"), (&long, "ready")] {
        wait_until(&format!("a {count} pod"), || {
            api.get(&path_of(job))["status"][count] == 1
        });
    }
    let its_pods = format!("{}?labelSelector=job-name%3Dlong", pods_in("default"));
    api.delete(&its_pods);
    wait_until("the Job's pod to go", || api.list(&its_pods).is_empty());

    let lease = "/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases/n-0";
    let first = wait_for("a lease", || api.find(lease));
    wait_until("its renewal", || api.get(lease)["spec"] != first["spec"]);
    let lost = json!({"status": {"conditions": [{"type": "Ready", "status": "Unknown"}]}});
    api.patch(&format!("{NODES}/n-0/status"), &lost);
    wait_until("the node to be Ready again", || {
        let status = api.get(&format!("{NODES}/n-0"))["status"].take();
        let mut conditions = status["conditions"].as_array().unwrap().iter();
        conditions.any(|c| c["type"] == "Ready" && c["status"] == "True")
    });
}

#[test]
fn touches_only_what_it_made() {
    let cluster = Cluster::start();
    let api = &cluster.api;
    let real = api.create(&real_node("real-1"));
    let real_pod = api.create(&pod("real").on("real-1"));
    let clashing = &mut cluster.emulate_command(&[pool("real", 2)]);
    assert_refused(clashing, "Node real-1 exists");

    let fleet = [pool("n", 2)];
    api.create(&json!({
        "apiVersion": "apiregistration.k8s.io/v1",
        "kind": "APIService",
        "metadata": {"name": "v1beta1.metrics.k8s.io"},
        "spec": {
            "group": "metrics.k8s.io",
            "version": "v1beta1",
            "groupPriorityMinimum": 100,
            "versionPriority": 100,
        },
    }));
    let beside_metrics_server = &mut cluster.emulate_command(&fleet);
    assert_refused(beside_metrics_server, "v1beta1.metrics.k8s.io exists");
    assert!(api.find(API_SERVICE).is_some());
    assert_eq!(api.list(NODES).len(), 1);
    api.delete(API_SERVICE);

    // A second run takes over what a killed one left, running pods included.
    let mut first = cluster.emulate(&fleet, &[]);
    api.create(&pod("web").using("1", "1Gi").on("n-0"));
    await_pod_cores(api, "default", "", &[1.0]);
    first.process.kill();
    let mut second = cluster.emulate(&fleet, &["--taint"]);
    await_pod_cores(api, "default", "", &[1.0]);
    let node = api.get(&format!("{NODES}/n-0"));
    assert_eq!(node["spec"]["taints"][0]["key"], "plimsoll.dev/emulated");
    assert_eq!(node["status"]["addresses"], Value::Null);

    assert!(second.process.terminate().success());
    assert_eq!(api.list(NODES).len(), 1);
    assert_eq!(api.find(API_SERVICE), None);
    assert!(
        api.list("/api/v1/namespaces/kube-system/services")
            .is_empty()
    );
    for object in [real, real_pod] {
        assert_eq!(api.get(&path_of(&object)), object);
    }
}

#[test]
fn refuses_bad_arguments_before_it_connects() {
    let emulate = |args: &str| {
        let mut command = plimsoll();
        command.arg("emulate").args(args.split(' '));
        command
    };
    assert_refused(&mut emulate("--fleet=demo"), "--kubeconfig");
    for (args, cause) in [
        ("--fleet=demo", "/missing/kubeconfig"),
        ("--fleet=armada", "armada is neither a named fleet"),
        ("--fleet=demo --trace=/missing/trace", "/missing/trace"),
        ("--fleet=demo --time-scale=NaN", "--time-scale"),
        ("--fleet=demo --heartbeat=0s", "--heartbeat"),
        ("--fleet=demo --service=metrics", "NAMESPACE/NAME:PORT"),
    ] {
        let args = format!("--kubeconfig=/missing/kubeconfig {args}");
        assert_refused(&mut emulate(&args), cause);
    }
}
