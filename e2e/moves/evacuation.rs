//! Nodes that show warning signs, and nodes that fail.

use plimsoll::cluster::failures;

use super::*;
use crate::harness::emulator::METRICS;
use crate::harness::http::CLIENT;
use crate::harness::prometheus::{Prometheus, Samples};

impl Stage {
    fn set_deadlock(&self, node: &str, status: &str) {
        let conditions = json!([{"type": "Ready", "status": "True"}, {"type": "KernelDeadlock", "status": status}]);
        let change = json!({"status": {"conditions": conditions}});
        (self.cluster.api).patch(&format!("{NODES}/{node}/status"), &change);
    }

    #[track_caller]
    fn await_gauge(&self, name: &str, value: f64) {
        wait_until(&format!("{name} to be {value}"), || {
            self.plimsoll.metric(name, &[]) == value
        });
    }

    fn place_in(&self, pool: &str, name: &str) -> String {
        let pod = using(name, "100m").with("spec.nodeSelector.pool", pool);
        self.cluster.api.place(&pod)
    }
}

#[test]
fn a_faulty_node_is_emptied_within_budgets_unless_many_are_faulty() {
    let stage = Stage::new(&[("sick", 3), ("storm", 17)], on());
    stage.ballast("sick-1", "2");
    stage.ballast("sick-2", "2");
    stage.replicas("web", "500m", &["sick-0", "sick-0", "sick-0"]);
    stage.replicas("guarded", "500m", &["sick-0"]);
    stage.replicas("patient", "500m", &["storm-0"]);
    let guard = stage.budget("guarded", 0);
    stage.set_deadlock("sick-0", "True");
    stage.await_gauge("nodes_failing", 1.0);
    assert_ne!(stage.place_in("sick", "first"), "sick-0");
    let explanation = stage.plimsoll.command(&["explain", "first"]);
    assert!(explanation.contains("failing (faults)"), "{explanation}");

    stage.pause(None);
    let moves = stage.await_moves("sick", "Succeeded", 3);
    assert!(moves.iter().all(|it| it["spec"]["reason"] == "Evacuation"));
    assert!(!stage.nodes_of("web").contains(&"sick-0".into()));
    assert_eq!(
        (stage.evictions(), stage.nodes_of("guarded")),
        (3.0, vec!["sick-0".into()])
    );
    stage.cluster.api.delete(&path_of(&guard));
    stage.await_moves("sick", "Succeeded", 4);

    // Paused, as a slow machine may take longer to mark twelve nodes than an alarm must last.
    stage.pause(Some("all"));
    stage.set_deadlock("sick-0", "False");
    let storm: Vec<_> = (0..12).map(|it| format!("storm-{it}")).collect();
    storm
        .iter()
        .for_each(|node| stage.set_deadlock(node, "True"));
    stage.await_gauge("evacuation_halted", 1.0);
    stage.pause(None);
    stage.let_rounds_pass();
    storm[1..]
        .iter()
        .for_each(|node| stage.set_deadlock(node, "False"));
    stage.await_gauge("nodes_failing", 1.0);
    assert_eq!(stage.place_in("sick", "second"), "sick-0");
    assert!(
        stage
            .plimsoll
            .command(&["status"])
            .contains("Evacuation is halted")
    );
    assert_eq!(stage.moves("storm"), Vec::<Value>::new());
    stage.await_moves("storm", "Succeeded", 1);
}

#[test]
fn serve_logs_an_emulated_failure_and_judges_by_a_given_model() {
    let cluster = Cluster::start();
    let mut samples = Samples::default();
    samples.gauge("unused", &[0], |_| 0.0);
    let prometheus = Prometheus::start(&cluster.sandbox, samples, &[]);
    let heat =
        |node, value| format!(r#"label_replace(vector({value}), "instance", "{node}", "", "")"#);
    let options = ServeOptions {
        config: json!({
            "prometheus": {"url": prometheus.url},
            "failures": {
                "horizon": "1h",
                "model": concat!(env!("CARGO_MANIFEST_DIR"), "/tests/data/failure-model-v1.json"),
                "signals": {"heat": format!("{} or {}", heat("n-0", 31), heat("n-2", 42))},
            },
        }),
        state_dir: Some(cluster.sandbox.path("state")),
        time_scale: 100.0,
        ..ServeOptions::default()
    };
    let mut plimsoll = cluster.serve(&options);
    // The second server is down from 17 s to 26 s of our time.
    let event =
        |server, day, kind| json!({"node_id": server, "event_time": day, "event_type": kind});
    let faults = json!([
        event("a", 0.0, "fault_start"),
        event("a", 0.0, "fault_end"),
        event("b", 0.02, "fault_start"),
        event("b", 0.03, "fault_end"),
    ]);
    let faults = cluster.sandbox.write("faults.json", faults.to_string());
    let args = [
        "--time-scale=100",
        "--warned=1",
        "--false-warnings=0",
        "--faults",
        faults.to_str().unwrap(),
    ];
    let _emulator = cluster.emulate(&[pool("n", 3)], &args);

    let risk = |plimsoll: &Plimsoll, node: usize| {
        plimsoll.get("/status").json()["nodes"][node]["failure"].take()
    };
    wait_until("the warnings", || {
        [1, 2].map(|it| risk(&plimsoll, it)["signals"].take())
            == [json!(["faults"]), json!(["heat"])]
    });
    assert_eq!(
        [0, 2].map(|it| risk(&plimsoll, it)["is_failing"].take()),
        [false, true]
    );
    cluster.api.create(&json!({
        "apiVersion": "v1", "kind": "Event", "metadata": {"name": "oops", "namespace": "default"},
        "type": "Warning", "reason": "KernelOops", "involvedObject": {"kind": "Node", "name": "n-0"},
    }));
    let measured = || cluster.api.list(&format!("{METRICS}/nodes")).len();
    wait_until("n-1 to fail", || measured() == 2);
    wait_until("n-1 to be repaired", || measured() == 3);

    assert!(plimsoll.process.terminate().success());
    let plimsoll = cluster.serve(&options);
    let request = CLIENT.get(format!("{}/failures", plimsoll.url));
    let bytes = RUNTIME.block_on(async { request.send().await?.bytes().await });
    let monitor = failures::decode(&bytes.unwrap()).unwrap();
    let log = monitor.log();
    assert_eq!((log.failures(), log.machines["n-1"].failures.len()), (1, 1));
    let (quiet, events) = (&log.machines["n-0"], log.find("warning_events").unwrap());
    assert_eq!(quiet.value(events, quiet.times.len() - 1), Some(1.0));
}
