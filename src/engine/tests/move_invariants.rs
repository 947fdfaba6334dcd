//! No move breaks a cap, a hard constraint or a capacity, as judged by plain loops over all pods.

use std::cell::Cell;

use proptest::prelude::*;
use proptest::test_runner::TestRunner;

use super::moves::{Moving, is, labels, peers, replica, spread};
use super::*;
use crate::engine::moves::Move;

const NODES: [&str; 6] = ["a", "b", "c", "d", "e", "f"];
const APPS: usize = 8;

fn zone_of(node: &str) -> &'static str {
    ["x", "y", "z"][usize::from(node.as_bytes()[0]) % 3]
}

/// Each app has one kind of rule.
fn pod_of(app: usize, index: usize, request: f64) -> Pod {
    let mut pod = replica(&format!("p{index}"), &app.to_string());
    pod.request.cpu = request;
    match app {
        0 => pod.rules.peers.push(peers("0", "host", true)),
        1 => pod.rules.peers.push(peers("7", "zone", true)),
        2 => pod.rules.peers.push(peers("6", "zone", false)),
        3 => pod.rules.spreads.push(spread("3", "zone")),
        4 => pod.constraints.node_selector = is("zone", "x"),
        5 => pod.rules.host_ports.push(80),
        _ => {}
    }
    pod
}

fn check_destination(cluster: &Moving, entry: &Move) {
    let (pod, to) = (cluster.pod(&entry.uid), &*entry.destination);
    let others = || cluster.story.running.iter().filter(|it| it.0 != entry.uid);
    let count = |app: &str, near: &dyn Fn(&str) -> bool| {
        let of_app = others().filter(|it| cluster.pod(&it.0).workload.owner == app);
        of_app.filter(|it| near(&it.1)).count()
    };
    let on_host = |app| count(app, &|node| node == to);
    let in_zone = |app, zone| count(app, &|node| zone_of(node) == zone);
    let zone = zone_of(to);
    let is_legal = match &*pod.workload.owner {
        app @ ("0" | "5") => on_host(app) == 0,
        "1" => in_zone("7", zone) == 0,
        "7" => in_zone("1", zone) == 0,
        "2" => in_zone("6", zone) > 0,
        "6" => in_zone("2", zone_of(&entry.source)) == 0 || zone == zone_of(&entry.source),
        "3" => ["x", "y", "z"]
            .iter()
            .all(|other| in_zone("3", zone) <= in_zone("3", other)),
        _ => zone == "x",
    };
    assert!(is_legal && to != entry.source, "{entry:?}");
    let there = || others().filter(|it| it.1 == to);
    let requested: Resources = there().map(|it| cluster.pod(&it.0).request).sum();
    let used: Resources = there().map(|it| it.2).sum();
    assert!((requested + pod.request).fits_in(SIZE), "{entry:?}");
    assert!(
        (used + cluster.running(&entry.uid).2).fits_in(SIZE),
        "{entry:?}"
    );
}

#[test]
fn no_move_breaks_a_cap_a_rule_or_a_capacity() {
    let pod = (
        0..APPS,
        0..NODES.len(),
        0.1..1.5f64,
        0.1..3.0f64,
        0.1..8.0f64,
    );
    let caps = (1..3usize, 1..3usize, 2..12usize);
    let inputs = (prop::collection::vec(pod, 6..26), caps, any::<bool>());
    let evictions = Cell::new(0);
    let story = |(pods, (per_node, per_workload, per_hour), consolidate): (
        Vec<_>,
        (usize, usize, usize),
        _,
    )| {
        let mut cluster = Moving::new(&[], |it| {
            it.per_node = per_node.try_into().unwrap();
            it.per_workload = per_workload.try_into().unwrap();
            it.per_hour = per_hour.try_into().ok();
            it.consolidate = consolidate;
        });
        for name in NODES {
            let all = labels("host", name)
                .into_iter()
                .chain(labels("zone", zone_of(name)));
            cluster.story.node(name, |node| node.labels = all.collect());
        }
        for (index, (app, node, request, cpu, gib)) in pods.into_iter().enumerate() {
            cluster.run(
                pod_of(app, index, request),
                NODES[node],
                Resources::new(cpu, gib * GIB),
            );
        }
        for _ in 0..100 {
            cluster.story.pass(1);
            cluster.act(check_destination);
        }
        let evicted = &cluster.evicted;
        for entry in evicted {
            let at = entry.evicted_at.unwrap();
            let since = |span| {
                evicted
                    .iter()
                    .filter(move |it| (at - span..=at).contains(&it.evicted_at.unwrap()))
            };
            prop_assert!(since(0.0).filter(|it| it.source == entry.source).count() <= per_node);
            prop_assert!(
                since(0.0)
                    .filter(|it| it.workload == entry.workload)
                    .count()
                    <= per_workload
            );
            prop_assert!(since(HOUR - 1.0).count() <= per_hour);
            prop_assert!(since(29.0 * MINUTE).all(|it| it.uid.clone() + "+" != entry.uid));
        }
        evictions.set(evictions.get() + evicted.len());
        Ok(())
    };
    TestRunner::new(seeded(300)).run(&inputs, story).unwrap();
    assert!(
        evictions.get() > 300,
        "only {} evictions were checked",
        evictions.get()
    );
}
