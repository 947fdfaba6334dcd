//! Workflows, from the resource to pods on emulated nodes.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use plimsoll::api::crds;
use reqwest::Method;
use serde_json::{Value, json};

use crate::harness::api::{name_of, path_of, pods_in};
use crate::harness::cluster::Cluster;
use crate::harness::emulator::pool;
use crate::harness::http::send;
use crate::harness::objects::{Manifest, pod};
use crate::harness::sandbox::Process;
use crate::harness::serve::ServeOptions;
use crate::harness::{wait_for, wait_until};
use crate::stage::Stage;

const JOBS: &str = "/apis/batch/v1/namespaces/default/jobs";
const WORKFLOWS: &str = "/apis/plimsoll.dev/v1alpha1/namespaces/default/workflows";
const SUPPLIERS: &str = "/apis/plimsoll.dev/v1alpha1/edgesuppliers";

/// The nodes of the pool with that name, at this price for a core-second.
fn supplier(name: &str, price: f64) -> Value {
    json!({
        "apiVersion": "plimsoll.dev/v1alpha1",
        "kind": "EdgeSupplier",
        "metadata": {"name": name},
        "spec": {"nodeSelector": {"matchLabels": {"pool": name}}, "price": {"perCoreHour": price * 3600.0}},
    })
}

fn task(name: &str, seconds: u32) -> Value {
    let duration = format!("{seconds}s");
    json!({"name": name, "image": "app", "duration": duration, "annotations": {"plimsoll.dev/emulated-duration": duration}})
}

fn workflow(name: &str, tasks: &[Value]) -> Value {
    json!({
        "apiVersion": "plimsoll.dev/v1alpha1",
        "kind": "Workflow",
        "metadata": {"name": name, "namespace": "default"},
        "spec": {"tasks": tasks},
    })
}

fn label<'a>(object: &'a Value, name: &str) -> &'a str {
    object["metadata"]["labels"][format!("plimsoll.dev/{name}")]
        .as_str()
        .unwrap()
}

fn container_time<'a>(pod: &'a Value, which: &str) -> &'a str {
    pod["status"]["containerStatuses"][0]["state"]["terminated"][which]
        .as_str()
        .unwrap()
}

struct Farm {
    _controllers: Process,
    stage: Stage,
}

impl Farm {
    fn new(pools: &[Value], suppliers: &[Value]) -> Self {
        let stage = Stage::with_pools(pools);
        stage.cluster.api.create_all(suppliers);
        Self {
            _controllers: stage.cluster.controllers("job,garbagecollector"),
            stage,
        }
    }

    fn submit(&self, workflow: Value) {
        self.stage.cluster.api.create(&workflow);
    }

    fn edit(&self, collection: &str, name: &str, spec: Value) {
        self.stage
            .cluster
            .api
            .patch(&format!("{collection}/{name}"), &json!({"spec": spec}));
    }

    fn status(&self, collection: &str, name: &str) -> Value {
        self.stage.cluster.api.get(&format!("{collection}/{name}"))["status"].take()
    }

    #[track_caller]
    fn await_phase(&self, name: &str, phase: &str) -> Value {
        wait_for(&format!("{name} to be {phase}"), || {
            Some(self.status(WORKFLOWS, name)).filter(|it| it["phase"] == phase)
        })
    }

    fn owned(&self, collection: &str, workflow: &str) -> Vec<Value> {
        self.stage.cluster.api.list(&format!(
            "{collection}?labelSelector=plimsoll.dev/workflow={workflow}"
        ))
    }

    fn pods(&self, workflow: &str) -> Vec<Value> {
        self.owned(&pods_in("default"), workflow)
    }

    fn await_running(&self, workflow: &str, supplier: &str, count: usize) {
        wait_until(
            &format!("{count} pods of {workflow} to run on {supplier}"),
            || {
                let is_there = |it: &&Value| {
                    it["status"]["phase"] == "Running" && label(it, "supplier") == supplier
                };
                self.pods(workflow).iter().filter(is_there).count() == count
            },
        );
    }

    #[track_caller]
    fn assert_says(&self, name: &str, phase: &str, words: &str) {
        let status = self.await_phase(name, phase);
        assert!(
            status["message"].as_str().unwrap().contains(words),
            "{status}"
        );
    }
}

#[test]
fn a_diamond_runs_in_order_on_the_right_nodes_whatever_is_wrong_with_its_neighbours() {
    let dear = supplier("dear", 2.0).with("spec.security", 0.9);
    let pools = [pool("cheap", 1), pool("dear", 2), pool("other", 2)];
    let farm = Farm::new(&pools, &[supplier("cheap", 1.0), dear]);
    let api = &farm.stage.cluster.api;
    let after = |name, parents: &[&str]| task(name, 1).with("dependsOn", parents);
    for bad in [
        workflow("cycle", &[after("a", &["b"]), after("b", &["a"])]),
        workflow("unknown", &[after("a", &["nope"])]),
        workflow("huge", &[task("a", 1).with("resources.cpu", "9")]),
        workflow("stingy", &[task("a", 10)]).with("spec.payment", 1),
        workflow("capped", &[task("a", 10)]).with("spec.spendingCap", 1),
    ] {
        farm.submit(bad);
    }
    let misspelt = workflow("misspelt", &[task("a", 1).with("shard", 2)]);
    let reply = send(
        api.request(Method::POST, &format!("{WORKFLOWS}?fieldValidation=Strict"))
            .json(&misspelt),
    );
    assert!(
        reply.status == 400 && reply.body.contains("spec.tasks[0].shard"),
        "{reply:?}"
    );

    let failing = task("a", 1)
        .with("retries", 1)
        .merged(&json!({"annotations": {"plimsoll.dev/emulated-exit-code": "3"}}));
    farm.submit(workflow("failing", &[failing, after("b", &["a"])]).with("spec.security", 0.5));
    let wide = after("left", &["top"]).with("shards", 12);
    farm.submit(workflow(
        "diamond",
        &[
            after("bottom", &["left", "right"]),
            wide,
            after("right", &["top"]),
            task("top", 1),
        ],
    ));

    let status = farm.await_phase("diamond", "Succeeded");
    assert_eq!(status["progress"], "15/15");
    let pods = farm.pods("diamond");
    let of = |task| pods.iter().filter(move |it| label(it, "task") == task);
    for (first, then) in [
        ("top", "left"),
        ("top", "right"),
        ("left", "bottom"),
        ("right", "bottom"),
    ] {
        let ended = of(first).map(|it| container_time(it, "finishedAt")).max();
        assert!(
            ended
                <= of(then)
                    .map(|it| it["metadata"]["creationTimestamp"].as_str().unwrap())
                    .min()
        );
    }
    for pod in &pods {
        assert!(
            pod["spec"]["nodeName"]
                .as_str()
                .unwrap()
                .starts_with(label(pod, "supplier"))
        );
        assert_eq!(pod["spec"]["schedulerName"], "plimsoll");
    }
    assert!(of("top").all(|it| label(it, "supplier") == "cheap"));
    assert_eq!(
        of("left")
            .map(|it| label(it, "supplier"))
            .collect::<BTreeSet<_>>()
            .len(),
        2
    );
    let index = |pod: &Value| {
        pod["spec"]["containers"][0]["env"][0]["value"]
            .as_str()
            .unwrap()
            .parse()
            .unwrap()
    };
    let mut indexes: Vec<u32> = of("left").map(index).collect();
    indexes.sort_unstable();
    assert_eq!(indexes, (0..12).collect::<Vec<_>>());
    assert!(farm.stage.plimsoll.metric("placements_total", &["safe"]) > 0.0);

    farm.assert_says("cycle", "Invalid", "cycle: a -> b -> a");
    farm.assert_says("unknown", "Invalid", "task a depends on nope");
    farm.assert_says("huge", "Refused", "needs 9 cpu");
    farm.assert_says("stingy", "Refused", "its payment is 1.00");
    farm.assert_says("capped", "Refused", "spending cap");
    farm.assert_says(
        "failing",
        "Failed",
        "shard 0 of task a failed (Error, exit code 3) on dear",
    );
    assert_eq!(
        (farm.owned(JOBS, "failing").len(), api.list(JOBS).len()),
        (2, 17)
    );
    wait_until("the events", || {
        let events = api.list("/api/v1/namespaces/default/events");
        ["Refused", "ShardFailed", "Succeeded"]
            .iter()
            .all(|reason| events.iter().any(|it| it["reason"] == *reason))
    });
}

#[test]
fn work_goes_round_a_lost_supplier_and_stops_when_told() {
    let farm = Farm::new(
        &[pool("a", 1), pool("b", 1), pool("c", 1)],
        &[supplier("a", 1.0), supplier("b", 2.0), supplier("c", 3.0)],
    );
    let api = &farm.stage.cluster.api;
    farm.submit(
        workflow("long", &[task("run", 3600).with("shards", 2)]).with("spec.suspend", true),
    );
    farm.await_phase("long", "Suspended");
    assert!(farm.owned(JOBS, "long").is_empty());
    farm.edit(WORKFLOWS, "long", json!({"suspend": false}));
    farm.await_running("long", "a", 2);

    farm.edit(SUPPLIERS, "b", json!({"price": {"perCoreHour": 1e6}}));
    api.delete("/api/v1/nodes/a-0");
    farm.await_running("long", "c", 2);
    wait_until("a to say why", || {
        farm.status(SUPPLIERS, "a")["conditions"][0]["reason"] == "NoNodes"
    });

    // Plimsoll cannot see that the one node of c has no place for another pod.
    api.patch(
        "/api/v1/nodes/c-0/status",
        &json!({"status": {"allocatable": {"pods": "2"}}}),
    );
    farm.submit(workflow("pending", &[task("run", 3600)]));
    farm.await_running("pending", "b", 1);

    farm.edit(WORKFLOWS, "pending", json!({"cancel": true}));
    farm.await_phase("pending", "Cancelled");
    api.delete(&format!("{WORKFLOWS}/long"));
    wait_until("the pods to go", || {
        api.list(&pods_in("default")).is_empty()
    });
}

#[test]
fn field_case_24_crashes_run_and_charge_nothing_twice() {
    let site = supplier("a", 1.0)
        .with("spec.capacity.cpu", "4")
        .with("spec.price.perPeriod", 1000)
        .with("spec.price.period", "3000d");
    let mut farm = Farm::new(&[pool("a", 1)], &[site]);
    let failing = task("a", 1)
        .with("retries", 0)
        .merged(&json!({"annotations": {"plimsoll.dev/emulated-exit-code": "1"}}));
    farm.submit(workflow("won", &[task("a", 1).with("shards", 2)]));
    farm.submit(workflow("lost", &[failing]));
    let before = [
        farm.await_phase("won", "Succeeded"),
        farm.await_phase("lost", "Failed"),
    ];

    // The second task needs all the capacity, so it runs only if the finished two hold none.
    let whole = task("whole", 1)
        .with("resources.cpu", "4")
        .with("dependsOn", ["many"].as_slice());
    farm.submit(workflow(
        "busy",
        &[task("many", 1).with("shards", 12), whole],
    ));
    for pause in [0, 30, 60, 90, 150, 300, 45, 700, 75, 400] {
        std::thread::sleep(Duration::from_millis(pause));
        farm.stage.plimsoll.process.kill();
        farm.stage.plimsoll = farm.stage.cluster.serve(&farm.stage.options);
    }
    let status = farm.await_phase("busy", "Succeeded");
    assert_eq!(
        [
            farm.status(WORKFLOWS, "won"),
            farm.status(WORKFLOWS, "lost")
        ],
        before
    );
    assert_eq!(
        ["won", "lost", "busy"].map(|it| farm.pods(it).len()),
        [2, 1, 13]
    );

    let core_seconds = |pod: &Value| {
        let [start, end] = ["startedAt", "finishedAt"].map(|it| {
            container_time(pod, it)
                .parse::<k8s_openapi::jiff::Timestamp>()
                .unwrap()
                .as_second()
        });
        (end - start) as f64
            * if label(pod, "task") == "whole" {
                4.0
            } else {
                1.0
            }
    };
    let owed = |workflows: &[&str]| {
        1000.0
            + workflows
                .iter()
                .flat_map(|it| farm.pods(it))
                .map(|it| core_seconds(&it))
                .sum::<f64>()
    };
    assert_eq!(status["cost"].as_f64(), Some(owed(&["busy"])));
    let total = owed(&["won", "lost", "busy"]);
    let billed = wait_for("the supplier's bill", || {
        farm.status(SUPPLIERS, "a")["bill"]["cost"]
            .as_f64()
            .filter(|&it| it > total - 1e-6)
    });
    assert!(billed < total + 1e-6, "{billed} > {total}");
}

#[test]
fn it_waits_for_its_definitions_and_lends_no_rights() {
    let cluster = Cluster::start();
    let api = &cluster.api;
    let definitions: Vec<_> = crds::all().iter().map(|it| json!(it)).collect();
    for path in definitions.iter().map(path_of) {
        api.delete(&path);
        wait_until("the definition to go", || api.find(&path).is_none());
    }
    let _emulator = cluster.emulate(&[pool("a", 1)], &[]);
    let plimsoll = cluster.serve(&ServeOptions::default());
    let request = json!({"Pod": pod("web").with("metadata.uid", "u"), "NodeNames": ["a-0"]});
    assert_eq!(
        plimsoll.post("/filter", request.to_string()).json()["NodeNames"],
        json!(["a-0"])
    );

    let rules =
        json!([{"apiGroups": ["plimsoll.dev"], "resources": ["workflows"], "verbs": ["create"]}]);
    let object = |version: &str, kind: &str| json!({"apiVersion": version, "kind": kind, "metadata": {"name": "guest", "namespace": "default"}});
    let rbac = |kind| object("rbac.authorization.k8s.io/v1", kind);
    api.create_all(&[
        object("v1", "ServiceAccount"),
        rbac("Role").with("rules", rules),
        rbac("RoleBinding")
            .with(
                "roleRef",
                json!({"apiGroup": "rbac.authorization.k8s.io", "kind": "Role", "name": "guest"}),
            )
            .with(
                "subjects",
                json!([{"kind": "ServiceAccount", "name": "guest"}]),
            ),
    ]);
    plimsoll.await_polls(10);
    api.create_all(&definitions);
    wait_until("the definitions", || {
        api.find(WORKFLOWS).is_some() && api.find(SUPPLIERS).is_some()
    });
    api.create_all(&[supplier("a", 1.0), workflow("late", &[task("a", 1)])]);
    let job = wait_for("its Job", || api.list(JOBS).pop());
    let log = plimsoll.process.log();
    assert_eq!(
        log.lines()
            .filter(|it| it.contains("cannot watch") && it.contains("\"workflows\""))
            .count(),
        1,
        "{log}"
    );
    assert_eq!(
        job["spec"]["template"]["spec"]["automountServiceAccountToken"],
        false
    );

    let mut guest = api.clone();
    guest.token = cluster.token_for("default", "guest");
    let trial = workflow("mine", &[task("a", 1)]);
    let reply = send(
        guest
            .request(Method::POST, &format!("{WORKFLOWS}?dryRun=All"))
            .json(&trial),
    );
    assert!(
        reply.status == 403 && reply.body.contains("allowed to create Jobs"),
        "{reply:?}"
    );

    // As the chart's account, Plimsoll's own Job passes and one that is no Workflow's does not.
    let mut own = api.clone();
    own.token = cluster.token_for("plimsoll", "plimsoll");
    let mut copy = json!({"metadata": {"name": "copy"}, "spec": {"template": {"spec": job["spec"]["template"]["spec"]}}});
    let create = |job: &Value| {
        send(
            own.request(Method::POST, &format!("{JOBS}?dryRun=All"))
                .json(job),
        )
    };
    assert!(create(&copy).body.contains("only the Jobs of Workflows"));
    copy["metadata"]["ownerReferences"] = job["metadata"]["ownerReferences"].clone();
    assert_eq!(create(&copy).status, 201);
    let deletion = format!("{JOBS}/{}?dryRun=All", name_of(&job));
    assert_eq!(send(own.request(Method::DELETE, &deletion)).status, 200);
}

#[test]
fn a_supplier_that_turns_slow_loses_work_and_wins_it_back() {
    let fast = supplier("fast", 0.0).with("spec.speed", 2);
    let mut farm = Farm::new(
        &[pool("fast", 1), pool("steady", 1)],
        &[fast, supplier("steady", 0.0)],
    );
    let mut count = 0;
    // Runs a task of 4 s, which takes that long on steady, and returns where it went.
    let mut run = |farm: &Farm, seconds_on_fast: u32| {
        count += 1;
        let name = format!("w{count}");
        farm.submit(workflow(&name, &[task("a", 3600).with("duration", "4s")]));
        let pod = wait_for("its pod", || farm.pods(&name).pop());
        let site = label(&pod, "supplier").to_owned();
        let seconds = if site == "fast" { seconds_on_fast } else { 4 };
        let patch = json!({"metadata": {"annotations": {"plimsoll.dev/emulated-duration": format!("{seconds}s")}}});
        farm.stage
            .cluster
            .api
            .patch(&format!("{}/{}", pods_in("default"), name_of(&pod)), &patch);
        farm.await_phase(&name, "Succeeded");
        site
    };
    let learned = |farm: &Farm| farm.status(SUPPLIERS, "fast")["learned"]["speed"].as_f64();

    wait_until("both suppliers", || {
        ["fast", "steady"]
            .iter()
            .all(|it| farm.status(SUPPLIERS, it)["nodes"] == 1)
    });
    assert_eq!(run(&farm, 12), "fast");
    assert!(wait_for("its true speed", || learned(&farm)) < 0.4);
    // The learning dispatcher takes over, and starts from what was stored.
    farm.stage.options.config = json!({"workflows": {"solver": "dyna-q-plus"}});
    farm.stage.restart_plimsoll();
    assert_eq!(run(&farm, 2), "steady");
    wait_until("fast to win work back", || {
        run(&farm, 2) == "fast" && learned(&farm) > Some(1.0)
    });
    let values = farm.status(SUPPLIERS, "steady")["actionValues"].take();
    let values: BTreeSet<_> = values
        .as_array()
        .unwrap()
        .iter()
        .map(Value::to_string)
        .collect();
    assert!(values.len() > 1, "no reward has moved a value");
}

/// `cargo test --release --test e2e five_hundred -- --ignored --nocapture`
#[test]
#[ignore = "a measurement"]
fn five_hundred_workflows_at_once() {
    let mut farm = Farm::new(
        &[pool("a", 40), pool("b", 40)],
        &[supplier("a", 1.0), supplier("b", 2.0)],
    );
    farm.stage.plimsoll.process.kill();
    farm.stage.options.usage_interval = Duration::from_secs(15);
    farm.stage.plimsoll = farm.stage.cluster.serve(&farm.stage.options);
    farm.submit(workflow("first", &[task("a", 1)]));
    farm.await_phase("first", "Succeeded");
    let api = &farm.stage.cluster.api;
    let tasks = [
        task("a", 5),
        task("b", 5).with("dependsOn", ["a"].as_slice()),
    ];
    let workflows: Vec<_> = (0..500)
        .map(|it| workflow(&format!("w{it}"), &tasks))
        .collect();

    // When each Workflow and Job was first seen, and each Job was seen complete.
    let seen = parking_lot::Mutex::new(BTreeMap::new());
    let started = Instant::now();
    std::thread::scope(|scope| {
        for (collection, count) in [(WORKFLOWS, 501), (JOBS, 2001)] {
            let seen = &seen;
            scope.spawn(move || {
                let mut noted = 0;
                api.watch(collection, |object| {
                    let key = match object["kind"].as_str() {
                        Some("Job") => (
                            label(object, "workflow"),
                            label(object, "task"),
                            object["status"]["completionTime"].is_string(),
                        ),
                        _ => (name_of(object), "", true),
                    };
                    seen.lock()
                        .entry((key.0.to_owned(), key.1.to_owned(), key.2))
                        .or_insert_with(|| {
                            noted += 1;
                            Instant::now()
                        });
                    noted < count
                });
            });
        }
        api.create_all(&workflows);
    });
    wait_until("all to succeed", || {
        api.list(WORKFLOWS)
            .iter()
            .all(|it| it["status"]["phase"] == "Succeeded")
    });
    println!("all succeeded after {:.1?}", started.elapsed());
    assert_eq!(api.list(JOBS).len(), 1001);
    let seen = seen.into_inner();
    for (ready, task) in [("", "a"), ("a", "b")] {
        let wait = |it: &Value| {
            let at =
                |task: &str, is_done| seen[&(name_of(it).to_owned(), task.to_owned(), is_done)];
            at(task, false).saturating_duration_since(at(ready, true))
        };
        let mut waits: Vec<_> = workflows.iter().map(wait).collect();
        waits.sort_unstable();
        println!(
            "task {task}, ready to Job: median {:.2?}, p99 {:.2?}, longest {:.2?}",
            waits[250], waits[494], waits[499]
        );
    }
}
