//! Seeded random input for each parser. `PROPTEST_CASES=100000` tries more.

use std::fs;

use plimsoll::api::config::Config;
use plimsoll::api::manifests::{self, Spec};
use plimsoll::api::{graphs, quantity, yaml};
use plimsoll::cluster::{Clock, Live, convert, usage};
use plimsoll::engine::batch::{Graph, Planner, Problem, Solver};
use plimsoll::engine::model::{GIB, Node, Resources};
use plimsoll::engine::{Engine, Settings, duration};
use plimsoll::extender::verbs;
use plimsoll::sim::fleet::Fleet;
use plimsoll::sim::trace::{Options, Trace};
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};
use tempfile::TempDir;

/// What parsers stumble over.
const PIECES: [&str; 36] = [
    "",
    "0",
    "-1",
    "-0",
    "0.001",
    "1e-320",
    "1e18",
    "1e308",
    "1e999",
    "NaN",
    "4294967295",
    "18446744073709551615",
    "1.200",
    "1,5",
    "1Ei",
    "1ns",
    "9y",
    "2025-02-30",
    "9999-12-31T23:59:60Z",
    "null",
    "true",
    "[]",
    "{}",
    "*a",
    "\"",
    ",",
    ";",
    ":",
    " ",
    "\n",
    "\r",
    "\0",
    "é",
    "\u{202f}",
    "<",
    "&",
];

fn pieces() -> impl Strategy<Value = String> {
    prop::collection::vec(select(&PIECES[..]), 1..4).prop_map(|it| it.concat())
}

/// The sample with a few of its words or signs replaced, by pieces or by others of its own.
fn garbled(sample: &'static str) -> impl Strategy<Value = String> {
    let is_word = |it: &u8| it.is_ascii_alphanumeric() || *it == b'.';
    let words = sample.as_bytes().chunk_by(|a, b| is_word(a) && is_word(b));
    let words: Vec<_> = words.map(|it| str::from_utf8(it).unwrap()).collect();
    let replacement = prop_oneof![select(&PIECES[..]), select(words.clone())];
    let edits = prop::collection::vec((any::<Index>(), replacement), 0..4);
    edits.prop_map(move |edits| {
        let mut words = words.clone();
        for (place, replacement) in edits {
            *place.get_mut(&mut words) = replacement;
        }
        words.concat()
    })
}

fn with_file<T>(text: &str, read: impl FnOnce(&std::path::Path) -> T) -> T {
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("file");
    fs::write(&path, text).unwrap();
    read(&path)
}

fn check_trace(text: &str) {
    let Ok(trace) = with_file(text, |path| Trace::read(path, &Options::default())) else {
        return;
    };
    assert!(trace.step >= 1.0 && trace.duration().is_finite());
    for pod in &trace.pods {
        assert!(pod.start < pod.end() && pod.end() <= trace.steps);
        let mut amounts = pod.demand.iter().chain([&pod.requests]);
        assert!(amounts.all(|it| {
            [it.cpu, it.memory]
                .iter()
                .all(|it| (0.0..=1e18).contains(it))
        }));
    }
}

fn check_graph(graph: anyhow::Result<Graph>) {
    let Ok(graph) = graph else { return };
    assert!(graph.critical_path().is_finite());
    let mut is_done = vec![false; graph.len()];
    for &task in graph.order() {
        assert!(
            graph[task]
                .inputs
                .iter()
                .all(|it| is_done[it.task] && it.bytes >= 0.0)
        );
        is_done[task] = true;
    }
    assert!(is_done.into_iter().all(|it| it));
}

fn problem(text: &str) -> anyhow::Result<Problem> {
    let mut problem = Problem::default();
    for manifest in manifests::read(yaml::documents(text)?)? {
        match manifest.spec {
            Spec::Supplier(spec) => problem
                .suppliers
                .push(convert::batch::supplier(&manifest.name, &spec?)?),
            Spec::Workflow(spec) => problem
                .workflows
                .push(convert::batch::workflow(&manifest.name, &spec?)?),
        }
    }
    let is_sized = problem
        .suppliers
        .iter()
        .all(|it| it.capacity.cpu.is_finite());
    anyhow::ensure!(is_sized && !problem.suppliers.is_empty());
    Ok(problem)
}

/// Manifests in which every number is valid, and most are at an end of their range.
fn extreme_manifests() -> impl Strategy<Value = String> {
    let money = || select(&[0.0, 1e-300, 1.0, 1e15][..]);
    let amount = || select(&["1m", "1", "64", "1E"][..]);
    let span = || select(&["0s", "1ns", "1s", "1h", "3650d"][..]);
    let price = (
        money(),
        money(),
        money(),
        select(&["1s", "1h", "3650d"][..]),
    );
    let supplier = (
        amount(),
        select(&[1e-6, 1.0, 1e9][..]),
        price,
        prop::option::of(money()),
        money(),
    );
    let supplier = supplier.prop_map(|(cpu, speed, (core, fee, gib, period), budget, backlog)| {
        let price = json!({"perCoreHour": core, "perPeriod": fee, "perGiB": gib, "period": period});
        let spec = json!({"capacity": {"cpu": cpu}, "speed": speed, "price": price, "complaintBudget": budget, "backlogLimit": backlog, "bandwidth": 1000});
        json!({"kind": "EdgeSupplier", "metadata": {"name": "s"}, "spec": spec})
    });
    let task = || (span(), amount(), 1..6u32);
    let terms = (
        prop::option::of(money()),
        prop::option::of(span()),
        money(),
        prop::option::of(money()),
    );
    let workflow = (
        terms,
        select(&["profit", "cost", "makespan"][..]),
        [task(), task()],
        amount(),
    );
    let workflow = workflow.prop_map(|((payment, deadline, rate, cap), objective, tasks, bytes)| {
        let mut tasks = tasks.map(|(duration, cpu, shards)| json!({"name": "a", "duration": duration, "resources": {"cpu": cpu}, "shards": shards}));
        (tasks[1]["name"], tasks[1]["inputs"]) = (json!("b"), json!({"a": bytes}));
        let spec = json!({"payment": payment, "deadline": deadline, "complaintRate": rate, "spendingCap": cap, "objective": objective, "tasks": tasks});
        json!({"kind": "Workflow", "metadata": {"name": "w"}, "spec": spec})
    });
    (
        prop::collection::vec(supplier, 1..3),
        prop::collection::vec(workflow, 1..3),
    )
        .prop_map(|lists| json!(lists).to_string())
}

fn check_plan(text: &str) {
    if let Ok(problem) = problem(text) {
        let mut planner = Planner::new(Solver::Auto, 1).unwrap();
        planner.effort = 1000;
        let (_, outcome) = planner.plan(&problem).unwrap();
        assert!(outcome.profit().is_finite() && outcome.makespan.is_finite());
    }
}

fn two_nodes() -> Live {
    let (mut engine, clock) = (Engine::new(Settings::default()), Clock { scale: 1.0 });
    for name in ["a", "b"] {
        let mut node = Node::new(name, Resources::new(8.0, 32.0 * GIB));
        node.labels.insert("gen".into(), "5".into());
        engine.set_node(node, clock.now());
    }
    Live::new(engine, clock).unwrap().listed()
}

const DAX: &str = r#"<adag><job id="a" runtime="10"><uses file="f" link="output" size="20"/></job>
<job id="b" runtime="4.5"><uses file="f" link="input"/></job><job id="c" runtime="0"/>
<child ref="b"><parent ref="a"/></child><child ref="c"><parent ref="a"/><parent ref="b"/></child></adag>"#;
const WFCOMMONS: &str = r#"{"specification":{"tasks":[{"id":"a","outputFiles":["f"]},
{"id":"b","parents":["a"],"inputFiles":["f"]}],"files":[{"id":"f","sizeInBytes":20}]},
"execution":{"tasks":[{"id":"a","runtimeInSeconds":1.5},{"id":"b","runtimeInSeconds":2}]}}"#;
const CONFIG: &str = "placement: {weights: {price: 0.3}, overloadAt: 1.0}
moves: {hotAt: 0.9, coolDown: 30m, perHour: 5}
forecasts: {model: champion, trainingCpu: 0.2}
history: {maxWorkloads: 100}
prometheus: {timeout: 60s, backfill: 7d}";
const REQUEST: &str = r#"{"NodeNames":["a","b"],"Pod":{"metadata":{"name":"p","labels":{"app":"x"}},
"spec":{"containers":[{"resources":{"requests":{"cpu":"1","memory":"1Gi"}}}],"affinity":{"nodeAffinity":{
"preferredDuringSchedulingIgnoredDuringExecution":[
{"weight":1,"preference":{"matchExpressions":[{"key":"gen","operator":"Gt","values":["4"]}]}},
{"weight":2147483647,"preference":{"matchExpressions":[{"key":"gen","operator":"NotIn","values":["4"]}]}}]},
"podAntiAffinity":{"requiredDuringSchedulingIgnoredDuringExecution":[{"topologyKey":"gen",
"labelSelector":{"matchLabels":{"app":"x"},"matchExpressions":[{"key":"a","operator":"Exists"}]}}]}}}}}"#;
const METRICS: &str = r#"{"items":[{"metadata":{"name":"a"},"timestamp":"2026-01-01T00:00:00Z",
"usage":{"cpu":"1500m","memory":"2Gi"}}]}"#;

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 256,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn quantities(text in prop_oneof![pieces(), "[-+]?[0-9.]{0,24}([a-zA-Zµ]i?|[eE][-+]?[0-9]{0,4})?"], number: u32) {
        prop_assert!(quantity::parse(&text).map_or(true, f64::is_finite));
        let number = f64::from(number);
        prop_assert_eq!(quantity::parse(&format!("{number}000m")), Ok(number));
        prop_assert_eq!(quantity::parse(&format!("{number}Ki")), Ok(1024.0 * number));
    }

    #[test]
    fn durations(
        text in prop_oneof![pieces(), "((18446744073709551615|1000000000|[0-9.]{1,12}) ?(ns|ms|µs|s|m|h|d|y)){1,3}"],
        [hours, minutes]: [u8; 2],
    ) {
        prop_assert!(duration::seconds(&text).map_or(true, |it| (0.0..3.2e8).contains(&it)));
        let seconds = 3600.0 * f64::from(hours) + 60.0 * f64::from(minutes);
        prop_assert_eq!(duration::seconds(&format!("{hours}h{minutes}m")).unwrap(), seconds);
    }

    #[test]
    fn cells(
        time in prop_oneof![pieces(), "-?[0-9]{1,6}[-/. ]([0-9]{1,2}|Mar)[-/. ][0-9]{1,4}[T ][0-9]{1,2}:[0-9]{2}(:[0-9.]{2,5})?(Z| PM| UTC|\\+99:00)?"],
        amount in prop_oneof![pieces(), "[0-9,. '’\u{a0}]{1,12}(m|Mi|e3|é)?"],
    ) {
        check_trace(&format!("time;pod;cpu;memory\n{time};a;1;1"));
        check_trace(&format!("time;pod;cpu;memory\n0;a;{amount};1"));
    }

    #[test]
    fn traces(
        dated in garbled(include_str!("../data/trace-v1.csv")),
        timed in garbled("time,pod,cpu,memory\n0,a,1,1Mi\n60,a,2,1Mi\n120,a,3,1Mi\n60,b,0.5,1"),
    ) {
        check_trace(&dated);
        check_trace(&timed);
    }

    #[test]
    fn task_graphs(dax in garbled(DAX), wfcommons in garbled(WFCOMMONS), gocj in garbled("15000\n900000\n")) {
        check_graph(graphs::dax(&dax));
        check_graph(graphs::gocj(&gocj));
        if let Ok(workflow) = serde_json::from_str(&wfcommons) {
            check_graph(graphs::wfcommons(workflow));
        }
    }

    #[test]
    fn configurations_and_fleets(config in garbled(CONFIG), fleet in garbled(include_str!("../../examples/fleet.yaml"))) {
        if let Ok(config) = yaml::parse::<Config>(&config) {
            prop_assert!((0.8..=1.0).contains(&config.moves.hot_at));
            prop_assert!((0.0..=1.0).contains(&config.forecasts.training_cpu.0));
        }
        if let Ok(fleet) = with_file(&fleet, |path| Fleet::load(path.to_str().unwrap())) {
            let is_sound = |it: Resources| it.cpu.is_normal() && it.memory.is_normal();
            prop_assert!(fleet.nodes.iter().all(|node| is_sound(node.capacity)));
        }
    }

    #[test]
    fn garbled_manifests_are_refused_or_planned(text in garbled(concat!(
        include_str!("../../examples/suppliers.yaml"), "---\n", include_str!("../../examples/workflows.yaml")
    ))) {
        check_plan(&text);
    }

    #[test]
    fn extreme_manifests_get_a_plan_that_passes_the_checker(text in extreme_manifests()) {
        prop_assert!(problem(&text).is_ok());
        check_plan(&text);
    }

    #[test]
    fn a_request_is_refused_or_gets_a_node(request in garbled(REQUEST), metrics in garbled(METRICS)) {
        let live = two_nodes();
        let _ = usage::take_round(&live, Ok(metrics.clone()), Ok(metrics));
        if let Ok(answer) = verbs::filter(&live, request.as_bytes()) {
            let answer: Value = serde_json::from_slice(&answer).unwrap();
            let offered = &serde_json::from_str::<Value>(&request).unwrap_or_default()["NodeNames"];
            prop_assert!(answer["NodeNames"][0].is_string() || !offered[0].is_string());
            verbs::prioritize(&live, request.as_bytes()).unwrap();
        }
    }
}
