//! Users' names stay text wherever they are shown.

use std::sync::Arc;

use axum::extract::Query;
use axum::{Json, Router};
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::run;

/// Markup, a terminal's escape sequences, a reversal of the line, and a line of its own.
const NAME: &str = "<script>\"\u{1b}[2J\u{9b}1m\u{202e}\r\nforged";

#[track_caller]
fn assert_inert(text: &str) {
    assert!(text.contains(r"\u{1b}[2J\u{9b}1m\u{202e}\r"), "{text}");
    assert!(!text.contains(['\u{1b}', '\u{9b}', '\u{202e}', '\r']));
}

#[test]
fn a_plan_shows_names_as_text() {
    let object = |kind, spec| json!({"kind": kind, "metadata": {"name": NAME}, "spec": spec});
    let supplier = object("EdgeSupplier", json!({"capacity": {"cpu": 1}}));
    let workflow = object(
        "Workflow",
        json!({"tasks": [{"name": NAME, "duration": "1s"}]}),
    );
    let file = json!([supplier, workflow])
        .to_string()
        .replace('\u{9b}', "\\u009b");

    let planned = run("plan -f f --report r.html", &[("f", file.as_bytes())]);
    assert_inert(&planned.text);
    assert!(
        planned.is_success
            && !planned
                .text
                .lines()
                .any(|it| it.trim().starts_with("forged"))
    );
    let page = planned.file("r.html");
    assert_eq!(page.matches("&lt;script&gt;&quot;").count(), 3);
    assert!(!page.contains("<script"));

    let twice = run("plan -f f f", &[("f", file.as_bytes())]);
    assert!(!twice.is_success);
    assert_inert(&twice.text);
}

#[test]
fn a_replay_writes_no_formula_and_no_markup() {
    let trace = "time,pod,workload,cpu,memory\n0,\"=SUM(1,2)\",<script>,1,1\n0,<script>,w,1,1\n";
    let fleet = "groups: [{name: ' @<script>', count: 1, cpu: 4, memory: 9, zones: [<script>]}]";
    let run = run(
        "simulate --trace t --fleet f --events e --report r.html",
        &[("t", trace.as_bytes()), ("f", fleet.as_bytes())],
    );
    let events = run.file("e");
    assert!(
        events.contains("\n0,place,\"'=SUM(1,2)\",' @<script>-0\n"),
        "{events}"
    );
    assert!(!run.file("r.html").contains("<script"));
}

#[test]
fn labels_from_prometheus_reach_no_query_and_no_formula() {
    let queries = Arc::new(Mutex::new(Vec::new()));
    let asked = queries.clone();
    let answer = move |Query(query): Query<Value>| async move {
        asked.lock().push(query["query"].to_string());
        let time: f64 = query["start"]
            .as_str()
            .map_or(0.0, |it| it.parse().unwrap());
        let series = |namespace| {
            let owner = "=marker\"}) or vector(1),\n=1";
            let labels = json!({"namespace": namespace, "pod": "marker", "owner_kind": "Custom", "owner_name": owner});
            json!({"metric": labels, "values": [[time, "1"]]})
        };
        Json(json!({"data": {"result": [series("shop"), series("=cmd|marker")]}}))
    };
    let runtime = tokio::runtime::Runtime::new().unwrap();
    let listener = runtime
        .block_on(tokio::net::TcpListener::bind("127.0.0.1:0"))
        .unwrap();
    let address = listener.local_addr().unwrap();
    runtime.spawn(async { axum::serve(listener, Router::new().fallback(answer)).await });

    let run = run(
        &format!("record --prometheus http://{address} --last 3d --out t"),
        &[],
    );
    assert!(run.is_success, "{}", run.text);
    let trace = run.file("t");
    let rows: Vec<_> = csv::Reader::from_reader(trace.as_bytes())
        .records()
        .flatten()
        .collect();
    // One row for each day, which is asked for after the names of the day before have come.
    assert_eq!(rows.len(), 3, "{trace}");
    for row in rows {
        assert!(
            &row[1] == "shop/marker" && row[2].starts_with("shop/Custom/=marker"),
            "{row:?}"
        );
    }
    assert!(queries.lock().iter().all(|query| !query.contains("marker")));
}
