//! `plimsoll failures`, and failures in `simulate`.

use std::fmt::Write;
use std::fs;
use std::path::Path;
use std::process::{Command, Output};

use serde_json::Value;

fn plimsoll(folder: &Path, args: &str) -> Output {
    let mut command = Command::new(env!("CARGO_BIN_EXE_plimsoll"));
    command
        .current_dir(folder)
        .args(args.split(' '))
        .output()
        .unwrap()
}

#[track_caller]
fn json(folder: &Path, args: &str) -> Value {
    let output = plimsoll(folder, &format!("{args} -o json"));
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    serde_json::from_slice(&output.stdout).unwrap()
}

#[track_caller]
fn error(folder: &Path, args: &str) -> String {
    let output = plimsoll(folder, args);
    assert_eq!(output.status.code(), Some(1));
    String::from_utf8(output.stderr).unwrap()
}

/// Of 100 nodes, one fails each day, having run hot for its last five.
fn rows() -> String {
    let mut text = String::from("time,node,failure,kind,heat\n");
    for day in 0..80 {
        for node in day..100 {
            let heat = (node * 7 + day * 3) % 5 + if node - day <= 5 { 40 } else { 30 };
            writeln!(
                text,
                "{},n{node},{},m5,{heat}",
                day * 86_400,
                u8::from(node == day)
            )
            .unwrap();
        }
    }
    text
}

/// Written by format 1, from those rows.
fn stored_model() -> String {
    fs::read_to_string(concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/tests/data/failure-model-v1.json"
    ))
    .unwrap()
}

#[test]
fn a_trained_model_is_tested_only_on_time_that_it_has_not_seen() {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    fs::write(folder.join("log.csv"), rows()).unwrap();
    let trial = json(folder, "failures train --data log.csv");
    let tested = json(
        folder,
        "failures evaluate --data log.csv --model failure-model.json",
    );
    assert_eq!(tested["models"][0]["pr_auc"], trial["pr_auc"]);
    assert!(trial["pr_auc"].as_f64().unwrap() > 0.7, "{trial}");

    fs::write(folder.join("v1.json"), stored_model()).unwrap();
    let stored = json(folder, "failures evaluate --data log.csv --model v1.json");
    assert!(stored["models"][0]["pr_auc"].as_f64().unwrap() > 0.7);
}

#[test]
fn order_spelling_and_separator_change_nothing() {
    let folder = tempfile::tempdir().unwrap();
    let (folder, clean) = (folder.path(), rows());
    let body: Vec<_> = clean.lines().skip(1).collect();
    let reversed: Vec<_> = body
        .iter()
        .rev()
        .map(|it| it.replace(',', ";").replace(";1;m5", ";TRUE;m5"))
        .collect();
    let saved = format!(
        "Fleet health\r\n\r\nDate;Serial Number;Failure;Kind;HEAT\r\n{}",
        reversed.join("\r\n")
    );
    fs::write(folder.join("clean.csv"), &clean).unwrap();
    fs::write(folder.join("saved.csv"), saved).unwrap();
    let [clean, saved] =
        ["clean", "saved"].map(|it| json(folder, &format!("failures evaluate --data {it}.csv")));
    assert_eq!(clean, saved);
}

#[test]
fn a_date_may_be_spelled_in_any_clear_way() {
    let folder = tempfile::tempdir().unwrap();
    let results = ["%F", "%Y/%m/%d", "%d.%m.%Y", "%-d %b %Y"].map(|format| {
        let dated = |line: &str| {
            let (time, rest) = line.split_once(',').unwrap();
            let time = time.parse().map_or(time.into(), |it: i64| {
                jiff::Timestamp::from_second(it + 1_699_920_000)
                    .unwrap()
                    .strftime(format)
                    .to_string()
            });
            format!("{time},{rest}\n")
        };
        fs::write(
            folder.path().join("log.csv"),
            rows().lines().map(dated).collect::<String>(),
        )
        .unwrap();
        json(folder.path(), "failures train --data log.csv")
    });
    assert!(results.iter().all(|it| *it == results[0]));
}

#[test]
fn bad_data_gets_a_clear_error_and_the_model_stays() {
    let folder = tempfile::tempdir().unwrap();
    let (folder, good) = (folder.path(), rows());
    fs::write(folder.join("failure-model.json"), "the model in use").unwrap();
    let few_days: Vec<_> = good.lines().take(1200).collect();
    for (text, expected) in [
        (String::new(), "found no header"),
        ("time,node,failure,heat\n".into(), "has no rows"),
        (
            good.replace(",1,m5", ",0,m5"),
            "has 0 failures and needs at least",
        ),
        (good.replace(",0,m5", ",1,m5"), "every row is of a failure"),
        (
            good.replace("failure", "broken"),
            "line 1: the header has no column \"failure\"",
        ),
        (
            good.replacen(",0,m5", ",2,m5", 1),
            "line 3, column 3 (failure): \"2\" is neither 0 nor 1",
        ),
        (
            good.replacen(",m5,42", ",m5,hot", 1),
            "line 3, column 5 (heat)",
        ),
        (
            good.replacen(",m5,40", ",m5,hot", 1),
            "line 2 has text in this column",
        ),
        (good.replace("m5,4", "m5,3"), "no model is written"),
        (few_days.join("\n"), "are needed to test on a later part"),
    ] {
        fs::write(folder.join("log.csv"), text).unwrap();
        let message = error(folder, "failures train --data log.csv");
        assert!(message.contains(expected), "{expected}: {message}");
    }
    assert_eq!(
        fs::read(folder.join("failure-model.json")).unwrap(),
        b"the model in use"
    );

    let looping = stored_model().replacen("\"next\":[1,", "\"next\":[0,", 1);
    fs::write(folder.join("loop.json"), looping).unwrap();
    let message = error(folder, "failures evaluate --data log.csv --model loop.json");
    assert!(message.contains("its trees are damaged"), "{message}");
}

#[test]
fn warnings_save_pods_and_their_absence_moves_none() {
    let run = |args: &str| {
        let common =
            "simulate --nodes 40 --rebalance --pod-lifetime 0s --fail-every 30d --false-warnings 0";
        json(Path::new("."), &format!("{common} {args}"))
    };
    let lost = |run: &Value| run["lost_pod_minutes"].as_f64().unwrap();
    let warned = run("--warned 1 --seed 2");
    let unheeded = run("--warned 1 --seed 2 --set predict-failures=off");
    let unwarned = run("--warned 0 --seed 2");
    assert!(
        lost(&warned) < 0.75 * lost(&unheeded),
        "{warned} {unheeded}"
    );
    assert_eq!(warned["needless_evacuations"], 0.0);
    assert_eq!(
        (lost(&unwarned), &unwarned["evacuations"]),
        (lost(&unheeded), &0.0.into())
    );
}

#[test]
fn a_fault_trace_takes_its_nodes_down_and_their_pods_are_placed_again() {
    let folder = tempfile::tempdir().unwrap();
    let event =
        |time, kind| serde_json::json!({"node_id": "a", "event_time": time, "event_type": kind});
    let other =
        serde_json::json!({"node_id": "b", "event_time": 11.0, "event_type": "fault_start"});
    let faults = Value::from([event(10.0, "fault_start"), event(10.5, "fault_end"), other]);
    fs::write(folder.path().join("faults.json"), faults.to_string()).unwrap();
    let args =
        "simulate --nodes 30 --policy least-allocated --faults faults.json --events events.csv";
    let summary = json(folder.path(), args);
    assert_eq!(summary["node_failures"], 2.0);
    let events = fs::read_to_string(folder.path().join("events.csv")).unwrap();
    let lost: Vec<_> = events.lines().filter(|it| it.contains(",lose,")).collect();
    assert!(
        !lost.is_empty()
            && lost
                .iter()
                .all(|it| it.starts_with("86400,") && it.ends_with(",node-1"))
    );
    let minutes = summary["lost_pod_minutes"].as_f64().unwrap();
    assert!((minutes - lost.len() as f64 * 410.0 / 60.0).abs() < 1e-6);
    let mut later = events.lines().skip_while(|it| !it.contains(",lose,"));
    assert!(!later.any(|it| it.contains(",place,") && it.ends_with(",node-1")));
}
