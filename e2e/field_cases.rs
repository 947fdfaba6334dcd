//! Situations that have hurt users of load-aware schedulers, on a real control plane.

use std::time::Duration;

use nix::sys::signal::Signal;
use plimsoll::engine::model::GIB;
use serde_json::{Value, json};

use crate::harness::api::{NODES, path_of};
use crate::harness::objects::{Manifest, pod};
use crate::harness::scheduler::{STOCK, plimsoll_config, stock_config};
use crate::harness::wait_until;
use crate::stage::{Stage, count_on, minutes_from_now, newcomer};

/// 80% of a node, where risk begins.
const SAFE_CORES: f64 = 6.4;

#[test]
fn a_burst_between_samples_counts_at_once_and_only_once() {
    let mut stage = Stage::new(4);
    let web = pod("web").requesting("200m", "64Mi").using("1", "64Mi");
    let mut burst = stage.replicas(&web.starting_after("1d"), 13);
    stage.run(&[burst.remove(0).starting_after("0s").on("n-0")]);
    stage.load(&[("n-1", "1", "3"), ("n-2", "1", "3"), ("n-3", "1", "3")]);
    // A use counts as known after a few buckets of history: here, one a poll.
    stage.options.usage_interval = Duration::from_secs(1);
    stage.options.time_scale = 600.0;
    stage.restart_plimsoll();
    stage.plimsoll.await_polls(3);

    stage.place_all(&burst);
    let planned = stage.planned();
    assert!(
        planned.iter().all(|&cores| cores <= SAFE_CORES),
        "{planned:?}"
    );
    let unmeasured: f64 = planned.iter().sum();
    assert!(unmeasured >= 22.0, "{planned:?}");

    for pod in &burst {
        let start = json!({}).starting_after("0s");
        stage.cluster.api.patch(&path_of(pod), &start);
    }
    stage.await_measured(16);
    let measured: f64 = stage.planned().iter().sum();
    assert!((22.0..unmeasured + 0.5).contains(&measured), "{measured}");
}

#[test]
fn pods_that_request_nothing_carry_an_estimate() {
    let stage = Stage::new(3);
    let free = (0..30).map(|number| pod(&format!("free-{number}")).starting_after("1d"));
    let nodes = stage.place_all(&free.collect::<Vec<_>>());
    for node in ["n-0", "n-1", "n-2"] {
        assert!((8..=12).contains(&count_on(node, &nodes)), "{nodes:?}");
    }
    assert!(stage.planned().iter().all(|&cores| cores > 0.1));

    let known = stage.replicas(&pod("known").using("2", "64Mi"), 2);
    stage.run(&[known[0].clone().on("n-0")]);
    let estimate = stage.estimate(&known[1]);
    assert!((2.0..2.5).contains(&estimate), "{estimate}");
}

#[test]
fn a_sidecar_counts_in_requests_and_in_usage() {
    let stage = Stage::new(1);
    stage.cluster.api.create(&json!({
        "apiVersion": "node.k8s.io/v1",
        "kind": "RuntimeClass",
        "metadata": {"name": "sandboxed"},
        "handler": "sandboxed",
        "overhead": {"podFixed": {"cpu": "100m"}},
    }));
    let init =
        |name, cpu| json!({"name": name, "image": name, "resources": {"requests": {"cpu": cpu}}});
    let sidecar = init("proxy", "500m").with("restartPolicy", "Always");
    // The emulator reports half of the 3 cores for the sidecar.
    let meshed = (pod("meshed").requesting("1", "1Gi").using("3", "1Gi"))
        .with("spec.runtimeClassName", "sandboxed")
        .with(
            "spec.initContainers",
            json!([sidecar, init("setup", "1200m")]),
        );
    let replicas = stage.replicas(&meshed, 2);
    stage.run(&[replicas[0].clone().on("n-0")]);

    let requested = stage.statuses()[0]["cpu"]["requested"].as_f64().unwrap();
    assert!((requested - 1.8).abs() < 1e-9, "{requested}");
    let estimate = stage.estimate(&replicas[1]);
    assert!((3.0..3.6).contains(&estimate), "{estimate}");
}

#[test]
fn a_slow_starter_keeps_its_estimate() {
    let stage = Stage::new(2);
    let slow = pod("slow").requesting("100m", "1Gi").using("3", "1Gi");
    let slow = stage.replicas(&slow, 2);
    stage.run(&[slow[0].clone().on("n-0")]);
    stage.remove(&slow[..1]);
    stage.load(&[("n-1", "2", "1")]);

    assert_eq!(stage.place(&slow[1].clone().using("50m", "1Gi")), "n-0");
    stage.await_measured(2);
    assert_eq!(stage.used("cpu"), [Some(0.05), Some(1.0)]);
    assert!(stage.planned()[0] >= 3.0, "{:?}", stage.planned());
    assert_eq!(stage.place(&pod("big").requesting("4", "1Gi")), "n-1");
}

#[test]
fn when_every_node_is_hot_the_least_risky_takes_the_pod() {
    let stage = Stage::new(3);
    stage.load(&[("n-0", "1", "7.4"), ("n-1", "3", "7"), ("n-2", "1", "7.3")]);
    assert_eq!(stage.place(&pod("new").requesting("500m", "1Gi")), "n-1");
    assert!(stage.plimsoll.metric("placements_total", &["least_risky"]) >= 1.0);
    let explanation = stage.plimsoll.command(&["explain", "new", "-o", "json"]);
    assert!(explanation.contains("least_risky"), "{explanation}");
}

#[test]
fn usage_outvotes_the_stock_scores() {
    let mut stage = Stage::new(2);
    stage.load(&[("n-0", "800m", "5.6"), ("n-1", "4800m", "1.6")]);
    let _stock = stage.cluster.scheduler(stock_config(STOCK));
    let arrival = |name| pod(name).requesting("1", "64Mi").using("1", "64Mi");
    let control = arrival("stock").with("spec.schedulerName", STOCK);
    assert_eq!(stage.cluster.api.place(&control), "n-0");
    stage.remove(&[control]);

    for answer in ["single", "shortlist"] {
        stage.options.config = json!({"placement": {"answer": answer}});
        stage.restart_plimsoll();
        assert_eq!(stage.place(&arrival(answer)), "n-1", "{answer}");
        stage.remove(&[arrival(answer)]);
    }
}

#[test]
fn at_equal_usage_the_less_requested_node_wins_in_both_request_forms() {
    let mut stage = Stage::new(2);
    stage.load(&[("n-0", "7200m", "2"), ("n-1", "800m", "2")]);
    let mut config = plimsoll_config(&stage.plimsoll.url);
    assert_eq!(config["extenders"][0]["nodeCacheCapable"], true);
    assert_eq!(stage.place(&newcomer("by-name")), "n-1");
    stage.remove(&[newcomer("by-name")]);

    config["extenders"][0]["nodeCacheCapable"] = json!(false);
    // Now an answer that the scheduler cannot read leaves the pod waiting.
    config["extenders"][0]["ignorable"] = json!(false);
    stage.scheduler = stage.cluster.scheduler(config);
    assert_eq!(stage.place(&newcomer("whole-nodes")), "n-1");
}

#[test]
fn pods_are_scheduled_while_the_extender_is_hung_or_down() {
    let mut stage = Stage::new(2);
    stage.load(&[("n-0", "100m", "7.5"), ("n-1", "2", "0.5")]);
    let batch = |name: &str, count| -> Vec<Value> {
        let small = |number| pod(&format!("{name}-{number}")).using("0", "0");
        (0..count).map(small).collect()
    };
    // A hung extender costs each pod this much for each of two calls.
    let extender = &plimsoll_config("")["extenders"][0];
    let timeout = humantime::parse_duration(extender["httpTimeout"].as_str().unwrap());
    assert!(timeout.unwrap().as_secs_f64() <= 1.0);

    stage.plimsoll.process.signal(Signal::SIGSTOP);
    stage.cluster.api.place_all(&batch("hung", 3));
    stage.plimsoll.process.kill();
    stage.cluster.api.place_all(&batch("down", 20));

    stage.restart_plimsoll();
    assert_eq!(stage.place(&newcomer("back")), "n-1");
}

#[test]
fn frozen_readings_are_unknown() {
    let mut stage = Stage::new(2);
    stage.load(&[("n-0", "1", "7.6"), ("n-1", "5", "0.4")]);
    let then = minutes_from_now(-20);
    (stage.metrics).edit(move |item| item["timestamp"] = then.clone());
    stage.restart_plimsoll();

    assert_eq!(stage.used("cpu"), [None, None]);
    assert_eq!(stage.plimsoll.metric("nodes", &["unknown"]), 2.0);
    assert!(stage.planned()[1] >= 5.0, "{:?}", stage.planned());
    assert_eq!(stage.place(&newcomer("new")), "n-0");
}

#[test]
fn a_new_node_fills_only_as_far_as_estimates_allow() {
    let stage = Stage::new(3);
    let web = pod("web").requesting("50m", "64Mi").using("300m", "64Mi");
    let mut waiting = stage.replicas(&web, 41);
    stage.run(&[waiting.remove(0).on("n-0")]);
    stage.load(&[("n-0", "3", "3"), ("n-1", "3", "3"), ("n-2", "3", "3")]);

    // The emulator does not know this node, so it is never sampled.
    let api = &stage.cluster.api;
    let labels = json!({"kubernetes.io/hostname": "new"});
    let like_the_others = api.get(&format!("{NODES}/n-0"));
    api.create(&like_the_others.with("metadata", json!({"name": "new", "labels": labels})));
    wait_until("Plimsoll to see it", || stage.statuses().len() == 4);

    let on_new = count_on("new", &stage.place_all(&waiting));
    assert!(on_new >= 5 && on_new as f64 * 0.3 <= SAFE_CORES, "{on_new}");
    assert_eq!(stage.used("cpu")[3], None);
    assert!(stage.planned()[3] >= on_new as f64 * 0.3);
}

#[test]
fn every_spelling_of_an_amount_is_one_value() {
    let stage = Stage::new(4);
    stage.edit_node_metrics(|node, item| {
        let (cpu, memory) = match node {
            "n-0" => ("1500000000n", "2097152Ki"),
            "n-1" => ("1500000u", "2Gi"),
            "n-2" => ("1500m", "2147483648"),
            _ => ("1.5", "2G"),
        };
        item["usage"] = json!({"cpu": cpu, "memory": memory});
    });
    stage.settle();
    assert_eq!(stage.used("cpu"), [Some(1.5); 4]);
    let two = 2.0 * GIB;
    assert_eq!(stage.used("memory"), [two, two, two, 2e9].map(Some));
}

#[test]
fn skewed_clocks_stay_usable_and_go_stale_on_time() {
    let mut stage = Stage::new(2);
    let skewed = |node: &str| minutes_from_now(if node == "n-0" { -10 } else { 10 });
    stage.edit_node_metrics(move |node, item| item["timestamp"] = skewed(node));
    stage.restart_plimsoll();
    // A sample is stale after 10 intervals.
    stage.plimsoll.await_polls(12);
    assert_eq!(stage.used("cpu"), [Some(0.0), Some(0.0)]);

    let last = skewed("n-1");
    stage.edit_node_metrics(move |node, item| {
        item["timestamp"] = if node == "n-1" {
            last.clone()
        } else {
            skewed(node)
        };
    });
    stage.plimsoll.await_polls(14);
    assert_eq!(stage.used("cpu"), [Some(0.0), None]);
}
