//! Moves against the real scheduler, controllers and Eviction API, with the chart's rights.

mod evacuation;

use std::collections::BTreeSet;
use std::time::Duration;

use plimsoll::cluster::{connect, eviction};
use plimsoll::engine::moves::{Answer, EMPTIED_TAINT};
use serde_json::{Value, json};

use crate::harness::api::{NODES, name_of, path_of, pods_in};
use crate::harness::chart::RELEASE;
use crate::harness::cluster::Cluster;
use crate::harness::emulator::{Emulator, MetricsScript, pool};
use crate::harness::http::RUNTIME;
use crate::harness::objects::{Manifest, budget, pod, replicated};
use crate::harness::sandbox::Process;
use crate::harness::scheduler::plimsoll_config;
use crate::harness::serve::{Plimsoll, ServeOptions};
use crate::harness::{wait_for, wait_until};

const MOVES: &str = "/apis/plimsoll.dev/v1alpha1/podmoves";
const CONTROLLERS: &str = "replicaset,statefulset,disruption";

/// Each case has a pool of nodes, `CASE-0` and up, that its pods keep to.
struct Stage {
    plimsoll: Plimsoll,
    options: ServeOptions,
    script: MetricsScript,
    _processes: (Process, Process, Emulator),
    cluster: Cluster,
}

impl Stage {
    /// A round of usage is 30 s on the engine's clock, and a cool-down lasts 18 s of ours.
    fn new(pools: &[(&str, usize)], moves: Value) -> Self {
        let cluster = Cluster::start();
        // Rights to evict and to taint, so that only Plimsoll's own restraint is tested.
        cluster.allow_moves();

        let controllers = cluster.controllers(CONTROLLERS);
        let groups: Vec<_> = pools
            .iter()
            .map(|&(name, count)| pool(name, count))
            .collect();
        let (emulator, script) = cluster.emulate_scripted(&groups);
        let options = ServeOptions {
            config: json!({"moves": moves}),
            usage_interval: Duration::from_millis(300),
            time_scale: 100.0,
            ..ServeOptions::default()
        };
        let plimsoll = cluster.serve(&options);
        let scheduler = cluster.scheduler(plimsoll_config(&plimsoll.url));
        let stage = Self {
            plimsoll,
            options,
            script,
            _processes: (controllers, scheduler, emulator),
            cluster,
        };
        stage.pause(Some("all"));
        stage
    }

    fn pause(&self, value: Option<&str>) {
        let labels = json!({"metadata": {"labels": {"plimsoll.dev/pause-moves": value}}});
        self.cluster
            .api
            .patch("/api/v1/namespaces/kube-system", &labels);
    }

    /// Starts the pods of a ReplicaSet or StatefulSet on these nodes. It then adopts them.
    fn own(&self, kind: &str, template: &Value, nodes: &[&str]) -> Value {
        let (api, app) = (&self.cluster.api, name_of(template));
        let pool = nodes[0].rsplit_once('-').unwrap().0;
        let template = template.clone().with("spec.nodeSelector.pool", pool);
        for (index, node) in nodes.iter().enumerate() {
            let pod = template.clone().on(node).with("metadata.labels.app", app);
            api.create(&pod.with("metadata.name", format!("{app}-{index}")));
        }
        wait_until("the pods to run", || {
            self.pods(app)
                .iter()
                .all(|it| it["status"]["phase"] == "Running")
        });
        let owner = replicated(kind, &template, nodes.len());
        match kind {
            "StatefulSet" => api.create(&owner.with("spec.updateStrategy.type", "OnDelete")),
            _ => api.create(&owner),
        }
    }

    fn replicas(&self, app: &str, cpu: &str, nodes: &[&str]) -> Value {
        self.own("ReplicaSet", &using(app, cpu), nodes)
    }

    /// A pod with no owner, which never moves.
    fn ballast(&self, node: &str, cpu: &str) -> Value {
        self.cluster
            .api
            .create(&using(&format!("ballast-{node}"), cpu).on(node))
    }

    fn budget(&self, app: &str, most_unavailable: usize) -> Value {
        (self.cluster.api).create(&budget("default", app, most_unavailable))
    }

    fn set_cpu(&self, pod: &Value, cpu: &str) {
        let change = json!({"metadata": {"annotations": {"plimsoll.dev/emulated-cpu": cpu}}});
        self.cluster.api.patch(&path_of(pod), &change);
    }

    fn pods(&self, app: &str) -> Vec<Value> {
        (self.cluster.api).list(&format!("{}?labelSelector=app%3D{app}", pods_in("default")))
    }

    fn nodes_of(&self, app: &str) -> Vec<String> {
        let node = |pod: Value| {
            pod["spec"]["nodeName"]
                .as_str()
                .unwrap_or("none")
                .to_owned()
        };
        let mut nodes: Vec<_> = self.pods(app).into_iter().map(node).collect();
        nodes.sort();
        nodes
    }

    /// The PodMoves out of the pool.
    fn moves(&self, pool: &str) -> Vec<Value> {
        let mut moves = self.cluster.api.list(MOVES);
        moves.retain(|it| it["spec"]["source"].as_str().unwrap().starts_with(pool));
        moves
    }

    #[track_caller]
    fn await_moves(&self, pool: &str, phase: &str, count: usize) -> Vec<Value> {
        wait_for(&format!("{count} moves in {pool} to be {phase}"), || {
            let mut moves = self.moves(pool);
            moves.retain(|it| it["status"]["phase"] == phase);
            (moves.len() >= count).then_some(moves)
        })
    }

    #[track_caller]
    fn await_stuck(&self, node: &str, cause: &str) {
        wait_until(&format!("{node} to be stuck for {cause}"), || {
            let status = self.plimsoll.get("/status").json();
            let mut stuck = status["moves"]["stuck"].as_array().unwrap().iter();
            stuck.any(|it| it["node"] == node && it["cause"] == cause)
        });
    }

    fn evictions(&self) -> f64 {
        self.plimsoll.metric("evictions_total", &["accepted"])
    }

    /// Long enough for a hot node to be noticed, and for new pods to be old enough to move.
    fn let_rounds_pass(&self) {
        self.plimsoll.await_more(16, "usage_polls_total", &[]);
    }

    fn is_tainted(&self, node: &str) -> bool {
        let node = self.cluster.api.get(&format!("{NODES}/{node}"));
        node["spec"]["taints"].to_string().contains(EMPTIED_TAINT)
    }
}

fn using(name: &str, cpu: &str) -> Value {
    pod(name).requesting("400m", "128Mi").using(cpu, "256Mi")
}

fn on() -> Value {
    json!({"rebalance": "on", "perHour": 100})
}

#[test]
fn hot_nodes_are_relieved_only_where_that_is_legal_and_helps() {
    let pools = [
        ("silent", 3),
        ("spike", 2),
        ("cache", 2),
        ("steer", 2),
        ("big", 2),
        ("anti", 2),
        ("rules", 3),
        ("budget", 5),
    ];
    let stage = Stage::new(&pools, on());
    let api = &stage.cluster.api;

    stage.script.edit(|item| {
        if item["metadata"]["name"] == "silent-1" {
            *item = Value::Null;
        }
    });
    stage.ballast("silent-0", "4600m");
    stage.ballast("silent-2", "1");
    stage.replicas("loud", "3", &["silent-0"]);

    let spiky = stage.ballast("spike-0", "200m");
    stage.replicas("steady", "3", &["spike-0"]);

    api.create(&using("rest", "100m").using("100m", "7373Mi").on("cache-0"));
    stage.own(
        "ReplicaSet",
        &using("cache", "100m").using("100m", "20Gi"),
        &["cache-0"],
    );

    // By requests, the scheduler would send it straight back.
    stage.ballast("steer-0", "5200m");
    api.create(
        &using("greedy", "1600m")
            .requesting("4800m", "16Gi")
            .on("steer-1"),
    );
    stage.replicas("boomerang", "2", &["steer-0"]);

    stage.replicas("giant", "7500m", &["big-0"]);

    let apart = json!([{"topologyKey": "kubernetes.io/hostname", "labelSelector": {"matchLabels": {"app": "twin"}}}]);
    let twin = using("twin", "2500m").with(
        "spec.affinity.podAntiAffinity.requiredDuringSchedulingIgnoredDuringExecution",
        apart,
    );
    stage.own("ReplicaSet", &twin, &["anti-0", "anti-1"]);
    stage.replicas("free", "1500m", &["anti-0"]);
    stage.ballast("anti-0", "3800m");

    // One idle node is tainted, and the volume cannot be reached from the other.
    api.patch(
        &format!("{NODES}/rules-1"),
        &json!({"spec": {"taints": [{"key": "team", "effect": "NoSchedule"}]}}),
    );
    let size = json!({"storage": "1Gi"});
    let reach = json!({"key": "kubernetes.io/hostname", "operator": "In", "values": ["rules-0", "rules-1"]});
    api.create(&json!({
        "apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": "disk"},
        "spec": {
            "capacity": size, "accessModes": ["ReadWriteOnce"], "local": {"path": "/disk"},
            "nodeAffinity": {"required": {"nodeSelectorTerms": [{"matchExpressions": [reach]}]}},
        },
    }));
    api.create(&json!({
        "apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": "disk", "namespace": "default"},
        "spec": {"volumeName": "disk", "accessModes": ["ReadWriteOnce"], "resources": {"requests": size}},
    }));
    let disk = json!([{"name": "disk", "persistentVolumeClaim": {"claimName": "disk"}}]);
    stage.own(
        "ReplicaSet",
        &using("stored", "3").with("spec.volumes", disk),
        &["rules-0"],
    );
    let marked = json!({"metadata": {"annotations": {"karpenter.sh/do-not-disrupt": "true"}}});
    stage.own(
        "ReplicaSet",
        &using("marked", "2500m").merged(&marked),
        &["rules-0"],
    );
    stage.own(
        "ReplicaSet",
        &using("foreign", "2400m").with("spec.schedulerName", "other"),
        &["rules-0"],
    );

    let budget = stage.budget("guarded", 0);
    stage.ballast("budget-0", "7");
    stage.replicas("guarded", "1", &["budget-0"; 4]);

    stage.let_rounds_pass();
    assert_eq!(api.list(MOVES).len(), 0, "moves are paused");
    stage.pause(None);
    for pool in ["silent", "steer", "anti"] {
        stage.await_moves(pool, "Succeeded", 1);
    }
    assert_eq!(stage.nodes_of("loud"), ["silent-2"]);
    assert_eq!(stage.plimsoll.metric("nodes", &["unknown"]), 1.0);
    assert_eq!(stage.nodes_of("boomerang"), ["steer-1"]);
    assert_eq!(stage.nodes_of("free"), ["anti-1"]);
    stage.await_stuck("big-0", "no_safer_node");
    stage.await_stuck("rules-0", "no_legal_node");

    stage.set_cpu(&spiky, "4840m");
    wait_until("the spike to be seen", || {
        let status = stage.plimsoll.get("/status").json();
        let mut nodes = status["nodes"].as_array().unwrap().iter();
        nodes.any(|it| it["name"] == "spike-0" && it["cpu"]["used"].as_f64() > Some(7.0))
    });
    stage.set_cpu(&spiky, "360m");
    stage.let_rounds_pass();
    assert_eq!(stage.moves("spike").len(), 0);
    stage.set_cpu(&spiky, "4840m");

    assert!(stage.moves("budget")[0]["status"]["refusals"].as_u64() > Some(1));
    assert_eq!(stage.nodes_of("guarded"), ["budget-0"; 4]);
    api.patch(&path_of(&budget), &json!({"spec": {"maxUnavailable": 1}}));
    stage.await_moves("budget", "Succeeded", 4);
    assert!(!stage.nodes_of("guarded").contains(&"budget-0".into()));
    stage.await_moves("spike", "Succeeded", 1);

    for pool in ["cache", "big", "rules"] {
        assert_eq!(stage.moves(pool), [] as [Value; 0]);
    }
    assert_eq!(stage.evictions(), 8.0);
}

#[test]
fn shadow_mode_only_records_and_blindness_stops_evictions() {
    let mut stage = Stage::new(
        &[("hot", 2), ("idle", 2)],
        json!({"consolidate": true, "coolDown": "10m"}),
    );
    let api = stage.cluster.api.clone();
    stage.ballast("hot-0", "4800m");
    stage.ballast("hot-1", "1");
    stage.replicas("web", "3", &["hot-0"]);
    stage.ballast("idle-0", "1");
    stage.replicas("small", "1", &["idle-1"]);
    stage.let_rounds_pass();
    let versions = || {
        let objects = [api.list(&pods_in("default")), api.list(NODES)].concat();
        let version = |it: &Value| {
            [
                &it["metadata"]["uid"],
                &it["metadata"]["labels"],
                &it["metadata"]["annotations"],
                &it["spec"],
            ]
            .map(Value::to_string)
        };
        objects.iter().map(version).collect::<BTreeSet<_>>()
    };
    let before = versions();
    stage.pause(None);
    assert_eq!(
        stage.await_moves("hot", "Shadow", 1)[0]["spec"]["destination"],
        "hot-1"
    );
    assert_eq!(
        stage.await_moves("idle", "Shadow", 1)[0]["spec"]["reason"],
        "Consolidation"
    );
    wait_until("an event", || {
        let events = api.list("/api/v1/namespaces/default/events");
        events.iter().any(|it| it["reason"] == "WouldMove")
    });
    assert_eq!(versions(), before);
    assert_eq!(stage.plimsoll.metric("evictions_total", &[]), 0.0);

    stage.plimsoll.process.kill();
    let mut frozen = None;
    stage.script.edit(move |item| {
        item["timestamp"] = frozen.get_or_insert(item["timestamp"].clone()).clone()
    });
    stage.options.config = json!({"moves": on()});
    stage.plimsoll = stage.cluster.serve(&stage.options);
    stage.let_rounds_pass();
    stage.script.set_down(true);
    stage.let_rounds_pass();
    assert_eq!((versions(), stage.evictions()), (before, 0.0));
    stage.script.set_down(false);
    stage.script.edit(|_| ());
    stage.await_moves("hot", "Succeeded", 1);
}

#[test]
fn a_node_is_emptied_only_if_all_its_pods_can_leave_and_is_given_back() {
    let settings = on().merged(&json!({"consolidate": true, "coolDown": "5m"}));
    let mut stage = Stage::new(
        &[("fold", 2), ("stay", 3), ("held", 2), ("rest", 2)],
        settings,
    );
    let api = stage.cluster.api.clone();
    let host = stage.ballast("fold-0", "2");
    stage.replicas("folded", "1", &["fold-1"; 2]);

    for node in ["stay-0", "stay-1"] {
        api.create(&using(node, "2").using("2", "14Gi").on(node));
    }
    stage.own(
        "ReplicaSet",
        &using("large", "500m").using("500m", "20Gi"),
        &["stay-2"],
    );
    stage.replicas("little", "600m", &["stay-2"]);

    stage.ballast("rest-0", "2");
    stage.replicas("resting", "1", &["rest-1"]);

    stage.ballast("held-0", "2");
    stage.budget("guarded", 0);
    stage.replicas("unguarded", "1", &["held-1"]);
    stage.replicas("guarded", "500m", &["held-1"]);
    stage.let_rounds_pass();
    stage.pause(None);

    stage.await_moves("fold", "Succeeded", 2);
    stage.await_moves("rest", "Succeeded", 1);
    stage.await_moves("held", "Cancelled", 2);
    assert_eq!(stage.nodes_of("folded"), ["fold-0"; 2]);
    wait_until("the taint", || stage.is_tainted("fold-1"));
    let newcomer = using("newcomer", "100m").with("spec.nodeSelector.pool", "fold");
    assert_eq!(api.place(&newcomer), "fold-0");
    stage.let_rounds_pass();
    assert_eq!((stage.moves("stay").len(), stage.evictions()), (0, 3.0));
    assert!(stage.plimsoll.metric("saved_node_hours_total", &[]) > 0.0);

    stage.set_cpu(&host, "5800m");
    wait_until("the node to be given back", || !stage.is_tainted("fold-1"));
    wait_until("a pod to move back", || {
        stage.nodes_of("folded").contains(&"fold-1".into())
    });
    assert!(stage.is_tainted("rest-1"));
    stage.plimsoll.process.terminate();
    assert!(
        !stage.is_tainted("rest-1"),
        "a Plimsoll that stops leaves no taint"
    );
}

#[test]
fn a_move_outlives_its_leader_and_never_takes_a_newer_pod_of_its_name() {
    let mut stage = Stage::new(&[("lead", 2), ("name", 2)], on());
    let api = stage.cluster.api.clone();
    let lease = json!({
        "apiVersion": "coordination.k8s.io/v1", "kind": "Lease",
        "metadata": {"name": RELEASE, "namespace": RELEASE},
        "spec": {"holderIdentity": "one_1", "leaseDurationSeconds": 3600},
    });
    api.create(&lease);
    stage.plimsoll.process.kill();
    stage.options.config["replicas"] =
        json!({"namespace": RELEASE, "selector": "none=none", "schedulerLease": RELEASE});
    let replica = |name: &str, port| {
        let arguments = vec![format!("--pod-name={name}")];
        stage.cluster.serve(&ServeOptions {
            arguments,
            port,
            ..stage.options.clone()
        })
    };
    let two = replica("two", ServeOptions::default().port);
    stage.plimsoll = replica("one", stage.options.port);
    let hand_over = |to: &str, from: &Plimsoll, next: &Plimsoll| {
        api.patch(
            &path_of(&lease),
            &json!({"spec": {"holderIdentity": format!("{to}_1")}}),
        );
        wait_until("the lease to pass", || {
            from.metric("moves_open", &[]) == 0.0 && next.metric("leader", &[]) == 1.0
        });
        next.await_more(1, "evictions_total", &["refused"]);
    };

    let small = |index: usize| {
        let pod = using(&format!("small-{index}"), "100m").on("lead-1");
        pod.merged(&json!({"metadata": {"labels": {"plimsoll.dev/workload": "small"}}}))
    };
    api.create(&small(0));
    let budget = stage.budget("web", 0);
    stage.ballast("lead-0", "4800m");
    stage.replicas("web", "3", &["lead-0"]);
    stage.let_rounds_pass();
    stage.pause(None);
    stage
        .plimsoll
        .await_more(1, "evictions_total", &["refused"]);
    assert_eq!(two.metric("evictions_total", &[]), 0.0);
    api.create_all(&[1, 2, 3, 4, 5].map(small));
    hand_over("two", &stage.plimsoll, &two);
    // The five that have just been bound, the one before them, and the room that is held.
    assert_eq!(two.get("/status").json()["nodes"][1]["pods"], 7);
    hand_over("one", &two, &stage.plimsoll);
    api.patch(&path_of(&budget), &json!({"spec": {"maxUnavailable": 1}}));
    stage.await_moves("lead", "Succeeded", 1);
    assert_eq!((stage.moves("lead").len(), stage.evictions()), (1, 1.0));
    assert_eq!(two.metric("evictions_total", &["accepted"]), 0.0);

    let budget = stage.budget("db", 0);
    stage.ballast("name-0", "4800m");
    stage.own("StatefulSet", &using("db", "3"), &["name-0"]);
    let chosen = stage.await_moves("name", "Planned", 1).remove(0);
    api.delete(&format!("{}/db-0", pods_in("default")));
    stage.await_moves("name", "Cancelled", 1);
    api.delete(&path_of(&budget));
    wait_until("db-0 to be made again", || {
        stage.nodes_of("db") == ["name-1"]
    });
    // As if the request had been on its way all along.
    let late = RUNTIME.block_on(async {
        let client = connect(Some(&stage.cluster.accounts().plimsoll))
            .await
            .unwrap();
        eviction::evict(
            &client,
            "default",
            "db-0",
            chosen["spec"]["podUid"].as_str().unwrap(),
            false,
        )
        .await
    });
    assert!(matches!(late, Answer::Hopeless(_)), "{late:?}");
    assert!(stage.pods("db")[0]["metadata"]["deletionTimestamp"].is_null());
}
