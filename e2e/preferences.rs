//! What users get from kube-scheduler's scoring and preemption, and must not lose to Plimsoll.

use serde_json::{Value, json};

use crate::harness::api::path_of;
use crate::harness::emulator::pool;
use crate::harness::objects::{Manifest, pod};
use crate::harness::scheduler::{PLIMSOLL, STOCK, stock_config};
use crate::stage::{Stage, newcomer};

/// The pairs of replicas that share a place.
fn pairs_together<T: PartialEq>(places: &[T]) -> usize {
    let earlier_there = |(at, place)| places[..at].iter().filter(|p| *p == place).count();
    places.iter().enumerate().map(earlier_there).sum()
}

#[test]
fn replicas_spread_over_hosts_and_zones_no_worse_than_under_the_stock_scheduler() {
    let zone = |name, count| pool(name, count).with("zones", json!([name]));
    let stage = Stage::with_pools(&[zone("a", 3), zone("b", 3), zone("c", 3)]);
    // By usage alone, all would go to zone c.
    let busy = ["a-0", "a-1", "a-2", "b-0", "b-1"].map(|node| (node, "1", "3"));
    stage.load(&busy);
    let _stock = stage.cluster.scheduler(stock_config(STOCK));

    for count in [2, 3, 6, 9, 20] {
        let [stock, plimsoll] = [STOCK, PLIMSOLL].map(|scheduler| {
            let template = newcomer(&format!("{scheduler}-{count}"));
            let pods = stage.replicas(&template.with("spec.schedulerName", scheduler), count);
            let hosts = match scheduler {
                STOCK => stage.cluster.api.place_all(&pods),
                _ => stage.place_all(&pods),
            };
            stage.remove(&pods);
            let zones: Vec<_> = hosts.iter().map(|host| &host[..1]).collect();
            (pairs_together(&hosts), pairs_together(&zones))
        });
        println!(
            "{count} replicas, pairs on one (host, zone): stock {stock:?}, Plimsoll {plimsoll:?}"
        );
        assert!(plimsoll.0 <= stock.0 && plimsoll.1 <= stock.1);
    }
}

fn in_pools(pools: &[&str]) -> Value {
    json!({"matchExpressions": [{"key": "pool", "operator": "In", "values": pools}]})
}

#[test]
fn soft_preferences_hold_among_safe_nodes_only() {
    let taint = json!([{"key": "spare", "effect": "PreferNoSchedule"}]);
    let spare = pool("spare", 1).with("taints", taint);
    let stage = Stage::with_pools(&[pool("calm", 1), pool("busy", 1), pool("hot", 1), spare]);
    stage.load(&[
        ("calm-0", "1", "1"),
        ("busy-0", "3", "4"),
        ("hot-0", "1", "7.6"),
    ]);
    let place = |name, affinity: Value| {
        let pod = newcomer(name).with("spec.affinity", affinity);
        let node = stage.place(&pod);
        stage.remove(&[pod]);
        node
    };
    let preferred = "preferredDuringSchedulingIgnoredDuringExecution";
    let preferring = |pool| json!({"nodeAffinity": {preferred: [{"weight": 100, "preference": in_pools(&[pool])}]}});
    let within = |pools| {
        let required = "requiredDuringSchedulingIgnoredDuringExecution";
        json!({"nodeAffinity": {required: {"nodeSelectorTerms": [in_pools(pools)]}}})
    };

    assert_eq!(place("plain", json!({})), "calm-0");
    assert_eq!(place("likes-busy", preferring("busy")), "busy-0");
    assert_eq!(place("likes-hot", preferring("hot")), "calm-0");
    assert_eq!(place("busy-or-spare", within(&["busy", "spare"])), "busy-0");
    assert_eq!(place("hot-or-spare", within(&["hot", "spare"])), "spare-0");

    let about = |app| {
        let selector = json!({"matchLabels": {"app": app}});
        let term = json!({"topologyKey": "kubernetes.io/hostname", "labelSelector": selector});
        json!({preferred: [{"weight": 100, "podAffinityTerm": term}]})
    };
    let cache = newcomer("cache").with("metadata.labels.app", "cache");
    let loner = newcomer("loner").with("spec.affinity.podAntiAffinity", about("noisy"));
    stage.run(&[cache.on("busy-0"), loner.on("calm-0")]);
    assert_eq!(
        place("client", json!({"podAffinity": about("cache")})),
        "busy-0"
    );
    let noisy = newcomer("noisy").with("metadata.labels.app", "noisy");
    assert_eq!(stage.place(&noisy), "busy-0");
}

#[test]
fn a_preemptor_gets_its_nominated_node_however_hot() {
    let stage = Stage::new(2);
    let api = &stage.cluster.api;
    api.create(&json!({
        "apiVersion": "scheduling.k8s.io/v1",
        "kind": "PriorityClass",
        "metadata": {"name": "high"},
        "value": 1000,
    }));
    let high = |pod: Value| pod.with("spec.priorityClassName", "high");
    let victim = pod("victim").requesting("6", "1Gi").using("0", "1Gi");
    stage.run(&[
        victim.clone().on("n-0"),
        high(pod("hog").requesting("1", "1Gi").using("7.6", "1Gi")).on("n-0"),
        high(pod("idle").requesting("8", "1Gi").using("0", "1Gi")).on("n-1"),
    ]);
    assert_eq!(
        stage.place(&high(pod("urgent").requesting("4", "1Gi"))),
        "n-0"
    );
    assert_eq!(api.find(&path_of(&victim)), None);
    assert!(stage.plimsoll.metric("placements_total", &["nominated"]) >= 1.0);

    // Also when a cooler node is offered beside it.
    let nominated = newcomer("next").with("status.nominatedNodeName", "n-0");
    assert_eq!(stage.plimsoll.filter(&nominated, &["n-0", "n-1"]), ["n-0"]);
}
