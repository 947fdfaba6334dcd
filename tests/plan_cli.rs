//! `plan`, as a user runs it.

use std::fs;
use std::process::Command;

use serde_json::{Value, json};
use tempfile::TempDir;

const SITES: &str = "
kind: List
items:
  - {kind: EdgeSupplier, metadata: {name: slow}, spec: {capacity: {cpu: 1}, bandwidth: 10, price: {perCoreHour: 1}}}
  - {kind: EdgeSupplier, metadata: {name: fast}, spec: {capacity: {cpu: 1}, speed: 2, price: {perCoreHour: 36}}}
";

struct Planned {
    plan: Value,
    /// What it printed there, if it failed.
    error: Option<String>,
    folder: TempDir,
}

/// Plans one file over the two sites.
fn plan(name: &str, text: &str, arguments: &str) -> Planned {
    let folder = TempDir::new().unwrap();
    fs::write(folder.path().join("sites.yaml"), SITES).unwrap();
    fs::write(folder.path().join(name), text).unwrap();
    let mut command = Command::new(env!("CARGO_BIN_EXE_plimsoll"));
    command
        .current_dir(&folder)
        .args(["plan", "-o", "json", "-f", "sites.yaml", name]);
    let output = command.args(arguments.split_whitespace()).output().unwrap();
    assert!(matches!(output.status.code(), Some(0 | 1)), "{output:?}");
    Planned {
        plan: serde_json::from_slice(&output.stdout).unwrap_or_default(),
        error: (!output.status.success()).then(|| String::from_utf8_lossy(&output.stderr).into()),
        folder,
    }
}

fn workflow(name: &str, spec: &str) -> String {
    format!(
        "---\napiVersion: plimsoll.dev/v1alpha1\nkind: Workflow\nmetadata: {{name: {name}}}\nspec: {spec}\n"
    )
}

#[test]
fn the_examples_come_to_what_they_do_by_hand() {
    let mut command = Command::new(env!("CARGO_BIN_EXE_plimsoll"));
    command.args([
        "plan",
        "-o",
        "json",
        "-f",
        "examples/suppliers.yaml",
        "-f",
        "examples/workflows.yaml",
    ]);
    let [first, second] = [(); 2].map(|()| command.output().unwrap().stdout);
    assert_eq!(first, second);
    let plan: Value = serde_json::from_slice(&first).unwrap();
    // hill has time for only 48 of the 80 shards. So one period of harbour is due, and takes 64.
    let (harbour, hill, vault) = (4.2 + 64.0 / 1.5 * 0.01, 16.0 * 0.03, 4.0 / 3.0 * 0.4);
    let profit = plan["profit"].as_f64().unwrap();
    assert!(
        (profit - (310.0 - harbour - hill - vault)).abs() < 0.01,
        "{profit}"
    );
    assert_eq!(plan["rejected"][0]["workflow"], "long-shot");
}

#[test]
fn a_faulty_workflow_gets_a_reason_and_holds_up_no_other() {
    let good = workflow(
        "good",
        "{payment: 5, deadline: 1h, tasks: [{name: a, duration: 1h}]}",
    );
    for (tasks, reason, is_error) in [
        (
            "{name: a, duration: 1s, dependsOn: [b]}, {name: b, duration: 1s, dependsOn: [a]}",
            "cycle: a -> b -> a",
            true,
        ),
        (
            "{name: a, duration: 1s, dependsOn: [z]}",
            "task a depends on z",
            true,
        ),
        (
            "{name: a, duration: 1s, dependOn: [z]}",
            "tasks[0].dependOn: unknown field",
            true,
        ),
        (
            "{name: a, duration: 90}",
            "task a: duration: \"90\" is not a duration",
            true,
        ),
        (
            "{name: a, duration: 1s, resources: {memory: 1GB}}",
            "task a: resources.memory",
            true,
        ),
        (
            "{name: a, duration: 1s}, {name: a, duration: 1s}",
            "two tasks are named a",
            true,
        ),
        (
            "{name: a, duration: 1s, resources: {cpu: 2}}",
            "task a needs 2 cpu",
            false,
        ),
    ] {
        let Planned { plan, error, .. } = plan(
            "all.yaml",
            &(workflow("bad", &format!("{{tasks: [{tasks}]}}")) + &good),
            "",
        );
        assert!(
            plan["rejected"][0]["reason"]
                .as_str()
                .unwrap()
                .contains(reason),
            "{plan}"
        );
        assert_eq!(
            error.is_some_and(|it| it.contains("all.yaml: Workflow bad") && it.contains(reason)),
            is_error
        );
        let expected = json!([{"workflow": "good", "task": "a", "supplier": "slow", "start": 0.0, "end": 3600.0, "shards": 1}]);
        assert_eq!(
            (&plan["assignments"], &plan["profit"]),
            (&expected, &json!(4.0))
        );
    }
}

#[test]
fn a_faulty_supplier_stops_the_plan() {
    let error = plan(
        "more.yaml",
        "{kind: EdgeSupplier, metadata: {name: x}, spec: {}}",
        "",
    )
    .error
    .unwrap();
    assert!(
        error.contains("more.yaml") && error.contains("EdgeSupplier x: capacity.cpu"),
        "{error}"
    );
}

const DAX: &str = r#"<adag xmlns="http://pegasus.isi.edu/schema/DAX">
  <job id="a" runtime="10"><uses file="f" link="output" size="20"/></job>
  <job id="b" runtime="40"><uses file="f" link="input" size="20"/></job>
  <job id="&lt;c&gt;" runtime="20"><uses file="f" link="input" size="20"/></job>
  <child ref="b"><parent ref="a"/></child><child ref="&lt;c&gt;"><parent ref="a"/></child>
</adag>"#;

#[test]
fn one_graph_in_three_formats_has_one_makespan() {
    let child = |id| json!({"id": id, "parents": ["a"], "inputFiles": ["f"]});
    let runtimes =
        [("a", 10), ("b", 40), ("c", 20)].map(|it| json!({"id": it.0, "runtimeInSeconds": it.1}));
    let wfcommons = json!({"workflow": {
        "specification": {"tasks": [{"id": "a", "outputFiles": ["f"]}, child("b"), child("c")], "files": [{"id": "f", "sizeInBytes": 20}]},
        "execution": {"tasks": runtimes},
    }});
    let own = workflow(
        "own",
        "{tasks: [{name: a, duration: 10s}, {name: b, duration: 40s, inputs: {a: 20}}, {name: c, duration: 20s, inputs: {a: 20}}]}",
    );
    for (name, text) in [
        ("g.xml", DAX.into()),
        ("g.json", wfcommons.to_string()),
        ("g.yaml", own),
    ] {
        // a takes 5 s on fast; its file takes 2 s to reach slow, where c takes 20 s.
        assert_eq!(
            plan(name, &text, "--objective makespan").plan["makespan"],
            27.0,
            "{name}"
        );
    }
    let cheap = plan(
        "g.xml",
        DAX,
        "--objective cost --deadline 70s --report plan.html",
    );
    assert_eq!(cheap.plan["suppliers"][1]["cost"], 0.0);
    let page = fs::read_to_string(cheap.folder.path().join("plan.html")).unwrap();
    assert!(
        page.matches("<rect").count() == 3 && page.contains("&lt;c&gt;") && !page.contains("<c>")
    );
    assert_eq!(
        plan("jobs.txt", "4000\r\n\r2000", "--objective makespan").plan["makespan"],
        2.0
    );
}

#[test]
fn a_malformed_graph_names_the_task() {
    for (name, text, expected) in [
        (
            "g.xml",
            DAX.replace("\"40\"", "\"-4\""),
            "task b: its runtime",
        ),
        (
            "g.xml",
            DAX.replace("\"40\"", "\"soon\""),
            "task b: its runtime is \"soon\"",
        ),
        (
            "g.xml",
            DAX.replace(
                "<parent ref=\"a\"/></child><",
                "<parent ref=\"z\"/></child><",
            ),
            "task b depends on z",
        ),
        ("g.json", String::new(), "g.json: it is empty"),
        ("jobs.txt", "15000\n1,5".into(), "line 2"),
    ] {
        let error = plan(name, &text, "").error.unwrap();
        assert!(error.contains(expected), "{error}");
    }
}
