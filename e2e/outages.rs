//! Bad usage data, and no data at all.

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use crate::harness::api::name_of;
use crate::harness::http::{CLIENT, succeeds};
use crate::harness::objects::{Manifest, pod};
use crate::harness::serve::ServeOptions;
use crate::harness::wait_until;
use crate::stage::{Stage, newcomer};

#[test]
fn bad_usage_is_unknown_and_never_enters_history() {
    let mut stage = Stage::new(4);
    let web = pod("web").requesting("100m", "1Gi").using("2", "1Gi");
    let web = stage.replicas(&web, 5);
    let on_each_node = (0..4).map(|number| web[number].clone().on(&format!("n-{number}")));
    stage.run(&on_each_node.collect::<Vec<_>>());

    // Both n-N and web-N report the bad value of their number.
    let spoil = |item: &mut Value| {
        let number = name_of(item).chars().last();
        let usage = match item.get_mut("containers") {
            Some(containers) => &mut containers[0]["usage"],
            None => &mut item["usage"],
        };
        match number {
            Some('0') => usage["cpu"] = json!("-1"),
            Some('1') => usage["cpu"] = json!("1000000"),
            Some('2') => usage["cpu"] = json!("lots"),
            _ => drop(usage.as_object_mut().unwrap().remove("cpu")),
        }
    };
    stage.metrics.edit(spoil);
    stage.plimsoll.await_polls(14);
    assert_eq!(stage.used("cpu"), [None; 4]);
    assert!(stage.used("memory").iter().all(Option::is_some));
    assert!(stage.plimsoll.metric("usage_samples_discarded_total", &[]) >= 4.0);
    // A zero would have pulled the estimate down, and a million up.
    let estimate = stage.estimate(&web[4]);
    assert!((2.0..2.5).contains(&estimate), "{estimate}");

    // With no good sample at all, the estimate rests on requests.
    stage.restart_plimsoll();
    let planned = stage.planned();
    assert!(
        planned.iter().all(|c| (0.1..2.0).contains(c)),
        "{planned:?}"
    );
}

#[test]
fn pods_are_placed_while_the_metrics_api_is_down_or_hung() {
    let mut stage = Stage::new(2);
    stage.load(&[("n-0", "100m", "7.5"), ("n-1", "2", "1")]);
    let await_nodes = |stage: &Stage, usage| {
        wait_until(&format!("usage to be {usage}"), || {
            stage.plimsoll.metric("nodes", &[usage]) == 2.0
        });
    };

    stage.metrics.set_down(true);
    await_nodes(&stage, "unknown");
    assert!(stage.plimsoll.metric("usage_polls_total", &["failed"]) > 0.0);
    // History still tells which node is hot.
    assert_eq!(stage.place(&newcomer("down")), "n-1");
    stage.metrics.set_down(false);
    await_nodes(&stage, "fresh");

    stage.emulator.process.signal(Signal::SIGSTOP);
    await_nodes(&stage, "unknown");
    assert_eq!(stage.place(&newcomer("hung")), "n-1");

    // Readiness does not wait for usage.
    stage.plimsoll.process.kill();
    stage.plimsoll = stage.cluster.serve(&stage.options);
    stage.place(&newcomer("blind"));
    stage.emulator.process.signal(Signal::SIGCONT);
    await_nodes(&stage, "fresh");
}

#[test]
fn filter_answers_while_the_api_server_is_down_and_readiness_waits_for_it() {
    let mut stage = Stage::new(2);
    stage.load(&[("n-0", "100m", "7.5"), ("n-1", "2", "1")]);
    let both = ["n-0", "n-1"];

    stage.cluster.kill_api_server();
    (stage.plimsoll).await_more(2, "usage_polls_total", &["failed"]);
    assert_eq!(stage.plimsoll.filter(&newcomer("web"), &both), ["n-1"]);
    assert_eq!(stage.plimsoll.get("/healthz").status, 200);

    // One that starts now knows nothing: it is alive, not ready, and bars no node.
    // Nor can it write its log.
    let mut late = stage.cluster.spawn_serve(&ServeOptions {
        wrapper: Some(r#"exec "$@" 2> >(true)"#.into()),
        ..ServeOptions::default()
    });
    let healthz = format!("{}/healthz", late.url);
    late.process.wait_ready(|_| succeeds(CLIENT.get(&healthz)));
    late.await_more(1, "watch_errors_total", &[]);
    assert_eq!(late.get("/readyz").status, 503);
    assert_eq!(late.filter(&newcomer("web"), &both), both);

    stage.cluster.restart_api_server();
    wait_until("readiness", || late.get("/readyz").status == 200);
    let nodes = late.get("/status").json()["nodes"].take();
    assert_eq!([&nodes[0]["pods"], &nodes[1]["pods"]], [1, 1]);

    assert_eq!(stage.place(&newcomer("after")), "n-1");
    let unannounced = pod("unannounced").requesting("3", "1Gi").on("n-0");
    stage.cluster.api.create(&unannounced);
    wait_until("the watch to resume", || stage.statuses()[0]["pods"] == 2);
}
