//! The chart, through helm and a real API server.

use std::process::Command;

use reqwest::Method;
use serde_json::{Value, json};

use crate::harness::api::{path_of, pods_in};
use crate::harness::chart::{
    CHART, RELEASE, config_file, documents, helm, of_kind, output_of, shipped,
};
use crate::harness::cluster::Cluster;
use crate::harness::http::send;
use crate::harness::objects::{Manifest, namespace};
use crate::harness::wait_until;

const EVERY_SHAPE: [&str; 4] = [
    "mode=scheduler",
    "mode=extender",
    "mode=scheduler,persistence.enabled=true,monitoring.dashboard.enabled=true",
    "mode=extender,persistence.enabled=true,extender.tlsSecret=mine,prometheusSecret=reader",
];

fn template(version: &str, values: &str) -> Command {
    let mut command = helm();
    command.args(["template", RELEASE, CHART, "--namespace", RELEASE]);
    command.args(["--kube-version", version, "--set", values]);
    command
}

fn render(version: &str, values: &str) -> Vec<Value> {
    documents(&output_of(&mut template(version, values)))
}

fn containers(objects: &[Value]) -> &Value {
    &of_kind(objects, "Deployment")["spec"]["template"]["spec"]["containers"]
}

#[test]
fn the_manifests_are_the_rendered_chart() {
    let mut shipped = shipped();
    let image = containers(&shipped)[1]["image"].as_str().unwrap();
    let mut rendered = render(image.rsplit_once(':').unwrap().1, "crds.install=false");
    for objects in [&mut shipped, &mut rendered] {
        objects.sort_by_key(path_of);
    }
    assert!(shipped == rendered, "run `make manifests`");
}

#[test]
fn the_image_has_the_version_of_the_crate() {
    let image = concat!("plimsoll:", env!("CARGO_PKG_VERSION"));
    assert_eq!(containers(&shipped())[0]["image"], image);
}

#[test]
fn lints_clean() {
    for values in EVERY_SHAPE {
        output_of(helm().args(["lint", "--strict", CHART, "--set", values]));
    }
}

#[test]
fn the_scheduler_follows_the_version_of_a_managed_cluster() {
    for (version, tag) in [
        ("v1.33.4-eks-3025e55", "v1.33.4"),
        ("v1.34.1-gke.1829001", "v1.34.1"),
        ("v1.32.9+k3s1", "v1.32.9"),
        ("v1.31.0", "v1.31.0"),
    ] {
        let image = format!("registry.k8s.io/kube-scheduler:{tag}");
        let objects = render(version, "mode=scheduler");
        assert_eq!(containers(&objects)[1]["image"], image);
    }
}

#[test]
fn refuses_values_that_would_do_harm() {
    for (version, values, cause) in [
        ("v1.30.5", "mode=scheduler", "kubeVersion"),
        ("v1.33.4-eks-1", "scheduler.image.tag=v1.34.0", "newer than"),
        ("v1.34.3", "scheduler.name=default-scheduler", "would race"),
        ("v1.34.3", "scheduler.replicas=0", "replicas"),
        ("v1.34.3", "config.placement.profil=pack", "profil"),
        ("v1.34.3", "timeout=5", "timeout"),
        ("v1.34.3", "replicaCount=3", "replicaCount"),
    ] {
        let output = template(version, values).output().unwrap();
        let message = String::from_utf8_lossy(&output.stderr);
        assert!(!output.status.success(), "{values} was accepted");
        assert!(message.contains(cause), "{values}: {message}");
    }
}

#[test]
fn a_change_of_configuration_restarts_the_pods() {
    let pod = |objects: &[Value]| of_kind(objects, "Deployment")["spec"]["template"].clone();
    for values in ["config.placement.profile=pack", "scheduler.qps=200"] {
        assert_ne!(pod(&render("v1.34.3", values)), pod(&shipped()), "{values}");
    }
}

#[test]
fn the_operator_gets_the_rules_and_a_monitor_for_the_metrics_port() {
    let values = "monitoring.serviceMonitor.enabled=true,monitoring.prometheusRule.enabled=true";
    let objects = render("v1.34.3", values);
    let rules = documents(include_str!("../charts/plimsoll/files/alerts.yaml"));
    assert_eq!(of_kind(&objects, "PrometheusRule")["spec"], rules[0]);

    let monitor = &of_kind(&objects, "ServiceMonitor")["spec"];
    let service = of_kind(&objects, "Service");
    let port = &service["spec"]["ports"][0]["name"];
    assert_eq!(&monitor["endpoints"][0]["port"], port);
    for (key, value) in monitor["selector"]["matchLabels"].as_object().unwrap() {
        assert_eq!(&service["metadata"]["labels"][key], value);
    }
}

#[test]
fn every_shape_installs_under_restricted_pod_security_and_uninstalls_whole() {
    let cluster = Cluster::start_empty();
    let api = &cluster.api;
    let restricted = json!({"pod-security.kubernetes.io/enforce": "restricted"});
    api.create(&namespace(RELEASE).with("metadata.labels", restricted));

    for values in EVERY_SHAPE {
        let upgrade = ["upgrade", "--install", RELEASE, CHART, "--set", values];
        output_of(cluster.helm().args(upgrade));
        let installed = || {
            documents(&output_of(
                cluster.helm().args(["get", "manifest", RELEASE]),
            ))
        };
        let objects = installed();

        let mut templates = objects.iter().map(|object| &object["spec"]["template"]);
        let mut pod = templates.find(|t| !t.is_null()).unwrap().clone();
        if values.contains("persistence") {
            let claim = json!({"name": "state", "persistentVolumeClaim": {"claimName": "state"}});
            pod["spec"]["volumes"].as_array_mut().unwrap().push(claim);
        }
        let trial = format!("{}?dryRun=All", pods_in(RELEASE));
        api.post(&trial, &pod.with("metadata.name", "trial"));

        output_of(cluster.helm().args(upgrade));
        assert!(installed() == objects, "an upgrade changed {values}");

        output_of(cluster.helm().args(["uninstall", RELEASE]));
        for object in &objects {
            let is_kept = object["metadata"]["annotations"]["helm.sh/resource-policy"] == "keep";
            let path = path_of(object);
            assert_eq!(api.find(&path).is_some(), is_kept, "{path}");
        }
    }
}

#[test]
fn alone_plimsoll_can_read_no_secret_and_change_no_workload() {
    let cluster = Cluster::start_empty();
    let install = ["install", RELEASE, CHART, "--create-namespace"];
    output_of(cluster.helm().args(install).arg("--set=mode=extender"));
    let mut plimsoll = cluster.api.clone();
    plimsoll.token = cluster.token_for(RELEASE, RELEASE);
    let status = |method, path: &str| send(plimsoll.request(method, path)).status;

    wait_until("the roles", || status(Method::GET, "/api/v1/pods") == 200);
    for (method, path) in [
        (Method::GET, "/api/v1/namespaces/plimsoll/secrets"),
        (Method::DELETE, "/api/v1/namespaces/default/pods/web"),
        (Method::POST, "/api/v1/namespaces/default/pods/web/binding"),
        (
            Method::GET,
            "/api/v1/namespaces/default/pods/web/portforward",
        ),
        (Method::PATCH, "/api/v1/nodes/a"),
    ] {
        assert_eq!(status(method, path), 403, "{path}");
    }
}

#[test]
fn the_extender_url_takes_either_address_family() {
    for (address, url) in [
        ("10.96.0.50", "https://10.96.0.50:8443"),
        ("fd00::50", "https://[fd00::50]:8443"),
    ] {
        let values = format!("mode=extender,extender.clusterIP={address}");
        let config = config_file(&render("v1.34.3", &values), "scheduler.yaml");
        assert_eq!(config["extenders"][0]["urlPrefix"], url);
    }
}
