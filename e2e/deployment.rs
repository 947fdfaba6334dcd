//! The chart's two modes and an installed binary, as processes beside a real kube-scheduler.

use std::fs;
use std::ops::Range;
use std::path::Path;

use serde_json::{Value, json};

use crate::harness::chart::{
    CHART, RELEASE, config_file, documents, helm, output_of, secret_files,
};
use crate::harness::cluster::{Cluster, flag};
use crate::harness::emulator::{Emulator, pool};
use crate::harness::http::{CLIENT, try_send};
use crate::harness::objects::{Manifest, pod};
use crate::harness::sandbox::free_port;
use crate::harness::scheduler::{STOCK, plimsoll_config};
use crate::harness::serve::{Plimsoll, ServeOptions};
use crate::harness::tools::plimsoll;
use crate::harness::wait_until;

/// Overloaded, but the emptiest by requests: the stock scheduler's first choice.
const HOT: &str = "n-0";

fn with_a_hot_node() -> (Cluster, Emulator) {
    let cluster = Cluster::start();
    let emulator = cluster.emulate(&[pool("n", 4)], &[]);
    cluster.api.create(&pod("hog").using("8", "1Gi").on(HOT));
    for n in 1..4 {
        let idle = pod(&format!("idle-{n}")).using("10m", "8Mi");
        (cluster.api).create(&idle.requesting("4", "16Gi").on(&format!("n-{n}")));
    }
    (cluster, emulator)
}

fn serve_warm(cluster: &Cluster, options: &ServeOptions) -> Plimsoll {
    let plimsoll = cluster.serve(options);
    wait_until("the hot node to show", || {
        plimsoll.metric("nodes_overloaded", &["cpu"]) == 1.0
    });
    plimsoll
}

fn small_pods(numbers: Range<usize>) -> Vec<Value> {
    let small = |n| pod(&format!("pod-{n}")).requesting("10m", "8Mi");
    numbers.map(|n| small(n).using("10m", "8Mi")).collect()
}

#[test]
fn a_warm_standby_finishes_the_burst_of_a_killed_leader() {
    let (cluster, _emulator) = with_a_hot_node();
    let replica = || {
        let plimsoll = serve_warm(&cluster, &ServeOptions::default());
        let scheduler = cluster.electing_scheduler(plimsoll_config(&plimsoll.url));
        (plimsoll, scheduler)
    };
    let pods = small_pods(0..120);
    let leader = replica();
    let mut nodes = cluster.api.place_all(&pods[..20]);
    let (standby, _scheduler) = replica();
    assert_eq!(standby.metric("placements_total", &[]), 0.0);

    cluster.api.create_all(&pods[20..70]);
    let (sidecar, scheduler) = leader;
    drop((scheduler, sidecar));
    cluster.api.create_all(&pods[70..]);
    nodes.extend(pods[20..].iter().map(|pod| cluster.api.node_of(pod)));

    assert!(standby.metric("placements_total", &["safe"]) >= 50.0);
    assert!(!nodes.iter().any(|node| node == HOT), "{nodes:?}");
}

#[test]
fn extender_mode_answers_only_a_scheduler_with_the_charts_certificate() {
    let (cluster, _emulator) = with_a_hot_node();
    let render = || {
        let template = ["template", RELEASE, CHART, "--namespace", RELEASE];
        documents(&output_of(helm().args(template).arg("--set=mode=extender")))
    };
    let unpack = |objects: &[Value], role: &str| {
        let name = format!("{RELEASE}-{role}");
        let secret = objects.iter().find(|o| o["metadata"]["name"] == name);
        let folder = cluster.sandbox.path(role);
        fs::create_dir(&folder).unwrap();
        for (file, contents) in secret_files(secret.unwrap()) {
            fs::write(folder.join(file), contents).unwrap();
        }
        folder
    };
    let release = render();
    let (server, client) = (unpack(&release, "server"), unpack(&release, "client"));
    let stranger = unpack(&render(), "client");

    let address = format!("127.0.0.1:{}", free_port());
    let options = ServeOptions {
        config: config_file(&release, "plimsoll.yaml"),
        arguments: vec![
            "--pod-name=plimsoll-0".to_owned(),
            format!("--tls-listen={address}"),
            flag("tls-cert", &server.join("tls.crt")),
            flag("tls-key", &server.join("tls.key")),
            flag("tls-client-ca", &server.join("ca.crt")),
        ],
        ..ServeOptions::default()
    };
    let plimsoll = serve_warm(&cluster, &options);

    let place_as = |identity: &Path, pod: &Value| {
        let mut config = config_file(&release, "scheduler.yaml");
        config["extenders"][0] = config["extenders"][0].take().merged(&json!({
            "urlPrefix": format!("https://{address}"),
            "tlsConfig": {
                "caFile": client.join("ca.crt"),
                "certFile": identity.join("tls.crt"),
                "keyFile": identity.join("tls.key"),
            },
        }));
        let _scheduler = cluster.scheduler(config);
        (cluster.api).place(&pod.clone().with("spec.schedulerName", STOCK))
    };
    let pods = small_pods(0..2);
    assert_eq!(place_as(&stranger, &pods[0]), HOT);
    assert_eq!(plimsoll.metric("extender_requests_total", &[]), 0.0);
    assert_ne!(place_as(&client, &pods[1]), HOT);
    assert!(try_send(CLIENT.get(format!("https://{address}/status"))).is_err());
}

#[test]
#[ignore = "needs PLIMSOLL_BINARY: make test-package"]
fn an_installed_binary_serves_and_simulates() {
    let (cluster, _emulator) = with_a_hot_node();
    let served = serve_warm(&cluster, &ServeOptions::default());
    let _scheduler = cluster.scheduler(plimsoll_config(&served.url));
    assert_ne!(cluster.api.place(&small_pods(0..1)[0]), HOT);

    let rows = "time,pod,workload,cpu,memory,cpu_request,memory_request\n\
        0,web-1,web,9,1Gi,1,1Gi\n300,web-1,web,1,1Gi,1,1Gi\n";
    let trace = flag("trace", &cluster.sandbox.write("trace.csv", rows));
    let simulate = ["simulate", &trace, "--fleet=demo", "-o=json"];
    let report: Value = serde_json::from_str(&output_of(plimsoll().args(simulate))).unwrap();
    assert!(report["node_hours"].as_f64().unwrap() > 0.0, "{report}");
}
