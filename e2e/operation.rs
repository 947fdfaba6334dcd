//! Restarts, and the commands and metrics that an operator looks at.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::harness::objects::{Manifest, pod};
use crate::harness::scheduler::{STOCK, stock_config};
use crate::harness::tools::plimsoll;
use crate::harness::wait_until;
use crate::stage::{Stage, newcomer};

fn files_in(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).unwrap();
    entries.map(|entry| entry.unwrap().path()).collect()
}

/// Shows Plimsoll a workload that uses 3 cores, and returns a replica of it. None is left running.
fn teach(stage: &Stage, name: &str) -> Value {
    let template = pod(name).requesting("100m", "1Gi").using("3", "1Gi");
    let mut replicas = stage.replicas(&template, 2);
    stage.run(&[replicas[0].clone().on("n-0")]);
    stage.remove(&replicas[..1]);
    replicas.remove(1)
}

/// The buckets of history that Plimsoll places this pod by.
fn history_of(stage: &Stage, pod: &Value) -> u64 {
    stage.place(&pod.clone().starting_after("1d"));
    let name = pod["metadata"]["name"].as_str().unwrap();
    let answer = stage.plimsoll.command(&["explain", name, "-o", "json"]);
    let answer: Value = serde_json::from_str(&answer).unwrap();
    stage.remove(std::slice::from_ref(pod));
    answer["expected"]["cpu"]["history_buckets"]
        .as_u64()
        .unwrap()
}

#[test]
fn history_survives_restarts_and_a_damaged_file_is_set_aside() {
    let mut stage = Stage::new(1);
    let folder = stage.cluster.sandbox.path("state");
    stage.options.state_dir = Some(folder.clone());
    stage.restart_plimsoll();

    let first = teach(&stage, "first");
    assert!(stage.plimsoll.process.terminate().success());
    stage.restart_plimsoll();
    assert!(history_of(&stage, &first) > 0);
    assert!((3.0..3.5).contains(&stage.estimate(&first)));

    // Only a periodic checkpoint can save this one from `kill -9`.
    let second = teach(&stage, "second");
    (stage.plimsoll).await_more(1, "checkpoints_total", &["ok"]);
    stage.restart_plimsoll();
    assert!(history_of(&stage, &second) > 0);

    assert!(stage.plimsoll.process.terminate().success());
    let size = |file: &PathBuf| file.metadata().unwrap().len();
    let file = files_in(&folder).into_iter().max_by_key(size).unwrap();
    let mut damaged = fs::read(&file).unwrap();
    damaged.truncate(damaged.len() / 2);
    fs::write(&file, &damaged).unwrap();
    stage.restart_plimsoll();
    assert_eq!(history_of(&stage, &first), 0);
    let is_the_copy =
        |other: &PathBuf| *other != file && fs::read(other).is_ok_and(|b| b == damaged);
    let aside = files_in(&folder).into_iter().find(is_the_copy).unwrap();
    let log = stage.plimsoll.process.log();
    assert!(log.contains(aside.to_str().unwrap()), "{log}");
}

#[test]
fn explain_and_status_show_the_numbers() {
    let stage = Stage::new(2);
    stage.load(&[("n-0", "1", "7.6"), ("n-1", "2", "1.5")]);
    let json = |args: &[&str]| -> Value {
        let args = [args, &["-o", "json"]].concat();
        serde_json::from_str(&stage.plimsoll.command(&args)).unwrap()
    };

    let status = json(&["status"]);
    let nodes = status["nodes"].as_array().unwrap();
    let hot = &nodes.iter().find(|node| node["name"] == "n-0").unwrap()["cpu"];
    assert_eq!([&hot["requested"], &hot["used"]], [1.0, 7.6]);
    assert!(hot["risk"].as_f64().unwrap() > 0.0);
    let table = stage.plimsoll.command(&["status"]);
    let row = table.lines().find(|line| line.starts_with("n-0"));
    assert!(row.unwrap().contains("95%"), "{table}");

    assert_eq!(stage.place(&newcomer("web")), "n-1");
    let verdicts = json(&["explain", "web", "-n", "default"])["nodes"].take();
    let verdict = |at: usize| [&verdicts[at]["name"], &verdicts[at]["verdict"]];
    assert_eq!(verdict(0), ["n-1", "chosen"]);
    assert_eq!(verdict(1), ["n-0", "riskier"]);
    let words = stage.plimsoll.command(&["explain", "web"]);
    assert!(words.contains("n-0") && words.contains("n-1"), "{words}");

    let unknown = ["explain", "nobody", "--url", &stage.plimsoll.url];
    let output = plimsoll().args(unknown).output().unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert!(String::from_utf8_lossy(&output.stderr).contains("nobody"));
}

#[test]
fn another_schedulers_choices_are_judged_in_shadow() {
    let stage = Stage::new(2);
    stage.load(&[("n-0", "100m", "7.5"), ("n-1", "4", "1")]);
    let _stock = stage.cluster.scheduler(stock_config(STOCK));
    let count = |verdict| stage.plimsoll.metric("shadow_placements_total", &[verdict]);
    let before = [count("safer_node"), count("as_safe")];

    let stock_pod = |name| newcomer(name).with("spec.schedulerName", STOCK);
    let pinned = stock_pod("pinned").merged(&serde_json::json!({
        "spec": {"nodeSelector": {"kubernetes.io/hostname": "n-1"}},
    }));
    let nodes = stage.cluster.api.place_all(&[stock_pod("misled"), pinned]);
    assert_eq!(nodes, ["n-0", "n-1"]);
    wait_until("both verdicts", || {
        [count("safer_node"), count("as_safe")] == before.map(|count| count + 1.0)
    });
    let risk = |choice| stage.plimsoll.metric("shadow_risk_total", &[choice]);
    assert!(risk("actual") > risk("plimsoll"));
    assert_eq!(stage.plimsoll.metric("placements_total", &[]), 0.0);
}
