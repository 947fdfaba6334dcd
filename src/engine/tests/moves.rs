//! Moves, as stories. A stand-in for the cluster evicts and replaces what the engine asks for.

use super::*;
use crate::engine::model::{
    NodeRules, PeerRule, PodMatcher, Requirement, Selector, SpreadRule, Stay, Taint, TaintEffect,
};
use crate::engine::moves::{
    self, Advice, Answer, Mode, Move, Pause, Phase, Reason, Round, Selection,
};

pub(super) struct Moving {
    pub story: Story,
    pods: Vec<Pod>,
    /// What the cluster says to each eviction.
    pub answer: Answer,
    /// Where replacements go, whatever the engine says.
    forced: Option<String>,
    pub evicted: Vec<Move>,
    pub asked: usize,
    ended: Vec<Move>,
    round: Round,
    pub stuck: Vec<Stay>,
}

impl Moving {
    pub fn new(nodes: &[&str], adjust: impl FnOnce(&mut moves::Settings)) -> Self {
        let mut settings = Settings::default();
        settings.moves.rebalance = Mode::On;
        adjust(&mut settings.moves);
        let mut story = Story::with(settings, &[]);
        for name in nodes {
            story.node(name, |node| node.labels = labels("host", name));
        }
        Self {
            story,
            pods: Vec::new(),
            answer: Answer::Accepted,
            forced: None,
            evicted: Vec::new(),
            asked: 0,
            ended: Vec::new(),
            round: Round::default(),
            stuck: Vec::new(),
        }
    }

    pub fn run(&mut self, pod: Pod, node: &str, usage: Resources) {
        self.story.start(&pod, node, HOUR, usage);
        self.pods.push(pod);
    }

    /// Pods named `NODE0`, `NODE1`, …, each a workload of its own.
    fn fill(&mut self, node: &str, used: &[f64]) {
        for (index, &used) in used.iter().enumerate() {
            let name = format!("{node}{index}");
            self.run(replica(&name, &name), node, cores(used));
        }
    }

    pub fn pass(&mut self, minutes: usize) {
        for _ in 0..minutes {
            self.story.pass(1);
            self.act(|_, _| ());
        }
    }

    /// One turn of the controller. `check` sees each replacement and its node before it is bound.
    pub fn act(&mut self, mut check: impl FnMut(&Self, &Move)) {
        let now = self.story.now;
        moves::follow(&mut &mut self.story.engine, now);
        self.round = moves::plan(&mut &mut self.story.engine, now);
        self.stuck
            .extend(self.round.stuck.iter().map(|it| it.cause));
        for uid in self.story.engine.due_evictions(now) {
            let Some(entry) = self.story.engine.begin_eviction(&uid, now) else {
                continue;
            };
            check(self, &entry);
            self.asked += 1;
            self.story
                .engine
                .finish_eviction(&uid, self.answer.clone(), now);
            if self.answer == Answer::Accepted {
                self.replace(&uid);
                self.evicted.push(entry);
            }
        }
        let changes = self.story.engine.take_move_changes().into_iter();
        self.ended.extend(changes.filter(|it| !it.phase.is_open()));
    }

    fn replace(&mut self, uid: &str) {
        let usage = self.running(uid).2;
        let name = format!("{uid}+");
        let pod = Pod {
            uid: name.clone(),
            name,
            ..self.pod(uid).clone()
        };
        self.story.end(uid);
        let chosen = self.story.place(&pod);
        self.story
            .start(&pod, self.forced.as_ref().unwrap_or(&chosen), 0.0, usage);
        self.pods.push(pod);
    }

    pub fn pod(&self, uid: &str) -> &Pod {
        self.pods.iter().find(|pod| pod.uid == uid).unwrap()
    }

    pub fn running(&self, uid: &str) -> &(String, String, Resources) {
        self.story.running.iter().find(|it| it.0 == uid).unwrap()
    }

    fn routes(&self) -> Vec<String> {
        let route =
            |it: &Move| format!("{} to {}", it.pod, self.running(&format!("{}+", it.uid)).1);
        self.evicted.iter().map(route).collect()
    }

    pub fn outcomes(&self) -> Vec<Phase> {
        self.ended.iter().map(|it| it.phase).collect()
    }
}

pub(super) fn labels(key: &str, value: &str) -> crate::engine::model::Labels {
    [(key.to_owned(), value.to_owned())].into()
}

pub(super) fn replica(name: &str, workload: &str) -> Pod {
    Pod {
        replica_set: Some(format!("test/ReplicaSet/{workload}")),
        labels: labels("app", workload),
        ..pod(name, workload, 0.5)
    }
}

pub(super) fn is(key: &str, value: &str) -> Selector {
    Selector(vec![Requirement::equals(key, value)])
}

pub(super) fn peers(app: &str, topology_key: &str, repels: bool) -> PeerRule {
    let pods = PodMatcher {
        namespace: Some("test".into()),
        selector: is("app", app),
        forbids: repels,
    };
    PeerRule {
        pods: vec![pods],
        topology_key: topology_key.into(),
        repels,
    }
}

pub(super) fn spread(app: &str, topology_key: &str) -> SpreadRule {
    SpreadRule {
        selector: is("app", app),
        topology_key: topology_key.into(),
        max_skew: 1,
        min_domains: 0,
        honours_selectors: true,
        honours_taints: false,
    }
}

/// Node a is at 98%, and only `web`, of 3 CPU, can leave it.
fn one_hot_node(adjust: impl FnOnce(&mut moves::Settings), web: impl FnOnce(&mut Pod)) -> Moving {
    let mut cluster = Moving::new(&["a", "b"], adjust);
    let mut pod = replica("web", "web");
    web(&mut pod);
    cluster.run(pod, "a", cores(3.0));
    cluster.story.load("a", 0.5, 4.84);
    cluster
}

#[test]
fn a_short_spike_moves_nothing_and_ten_minutes_move_one_pod() {
    let mut cluster = Moving::new(&["a", "b"], |_| ());
    cluster.fill("a", &[1.6, 1.6]);
    for _ in 0..4 {
        cluster.story.uses("a0", cores(6.24));
        cluster.pass(1);
        cluster.story.uses("a0", cores(1.76));
        cluster.pass(59);
    }
    assert_eq!(cluster.asked, 0);
    cluster.story.uses("a0", cores(6.24));
    cluster.pass(10);
    assert_eq!(cluster.asked, 1);
    cluster.pass(120);
    assert_eq!(cluster.outcomes(), [Phase::Succeeded]);
}

#[test]
fn stale_or_missing_usage_stops_every_eviction() {
    let frozen: fn(&str, Seconds, Seconds) -> _ = |_, _, then| Some(then);
    let source_silent = |node: &str, now, _| (node != "a").then_some(now);
    for stamp in [frozen, source_silent, |_, _, _| None] {
        let mut cluster = one_hot_node(|_| (), |_| ());
        cluster.pass(6);
        let then = cluster.story.now;
        for _ in 0..60 {
            (cluster.story).pass_stamped(1, |node, now| stamp(node, now, then));
            cluster.act(|_, _| ());
        }
        assert_eq!(cluster.asked, 0);
        cluster.pass(10);
        assert_eq!(cluster.routes(), ["web to b"]);
    }
}

#[test]
fn a_silent_node_takes_no_pod_and_holds_up_no_relief() {
    let mut cluster = one_hot_node(|_| (), |_| ());
    cluster.story.node("silent", |_| ());
    cluster.fill("b", &[2.0]);
    for _ in 0..10 {
        (cluster.story).pass_stamped(1, |node, now| (node != "silent").then_some(now));
        cluster.act(|_, _| ());
    }
    assert_eq!(cluster.routes(), ["web to b"]);
}

#[test]
fn a_file_cache_is_not_chased() {
    let memory = |gib| Resources::new(0.1, gib * GIB);
    let with_cache = |gib| {
        let mut cluster = Moving::new(&["a", "b", "c"], |_| ());
        cluster.run(replica("cache", "cache"), "a", memory(20.0));
        cluster
            .story
            .start(&pod("rest", "rest", 0.5), "a", HOUR, memory(gib));
        cluster.pass(30);
        cluster
    };
    assert_eq!(with_cache(7.2).asked, 0);

    let mut cluster = with_cache(11.5);
    assert_eq!(cluster.evicted[0].reason, Reason::MemoryOverload);
    let node = cluster.running("cache+").1.clone();
    cluster
        .story
        .start(&pod("more", "more", 0.5), &node, HOUR, memory(11.5));
    cluster.pass(300);
    assert_eq!(cluster.asked, 1);
}

#[test]
fn a_workload_whose_replacement_comes_back_is_left_alone_for_a_while() {
    let mut cluster = one_hot_node(|_| (), |_| ());
    cluster.forced = Some("a".into());
    cluster.pass(120);
    assert_eq!(cluster.outcomes(), [Phase::Returned]);
    assert_eq!(cluster.stuck.last(), Some(&Stay::NoReplacement));
    cluster.pass(20);
    assert_eq!(cluster.asked, 2);
}

#[test]
fn a_pod_that_is_too_big_anywhere_stays_and_the_reason_is_given() {
    let mut cluster = Moving::new(&["a", "b", "c"], |_| ());
    cluster.fill("a", &[7.6]);
    cluster.pass(60);
    assert_eq!((cluster.asked, cluster.stuck[0]), (0, Stay::NoSaferNode));
}

#[test]
fn a_pod_stays_when_no_node_is_legal() {
    type Case = (fn(&mut Pod), fn(&mut Node), fn(&mut Pod));
    let tainted: fn(&mut Node) = |node| {
        let (key, value, effect) = ("team".into(), String::new(), TaintEffect::NoSchedule);
        node.taints.push(Taint { key, value, effect });
    };
    let gpu: fn(&mut Pod) = |pod| pod.rules.other_requests = [("gpu".into(), 1)].into();
    let one_gpu: fn(&mut Node) = |node| {
        node.rules = NodeRules {
            other_allocatable: [("gpu".into(), 1)].into(),
            ..NodeRules::default()
        };
    };
    let port: fn(&mut Pod) = |pod| pod.rules.host_ports.push(80);
    // What to do to web, to node b and to the pod on it.
    let cases: [Case; 10] = [
        (
            |pod| pod.rules.peers.push(peers("db", "host", true)),
            |_| (),
            |_| (),
        ),
        (
            |_| (),
            |_| (),
            |db| db.rules.peers.push(peers("web", "host", true)),
        ),
        (
            |pod| pod.rules.peers.push(peers("cache", "host", false)),
            |_| (),
            |_| (),
        ),
        (
            |pod| pod.rules.spreads.push(spread("web", "host")),
            |_| (),
            |db| db.labels = labels("app", "web"),
        ),
        (
            |pod| pod.constraints.node_selector = is("host", "a"),
            |_| (),
            |_| (),
        ),
        (|_| (), tainted, |_| ()),
        (|_| (), |node| node.max_pods = 1, |_| ()),
        (|_| (), |_| (), |db| db.request.cpu = 7.6),
        (gpu, one_gpu, gpu),
        (port, |_| (), port),
    ];
    let unchanged: Case = (|_| (), |_| (), |_| ());
    let gpu_is_free: Case = (gpu, one_gpu, |_| ());
    let is_drawn: Case = (
        |pod| pod.rules.peers.push(peers("db", "host", false)),
        |_| (),
        |_| (),
    );
    for (index, (web, node, db)) in [unchanged, gpu_is_free, is_drawn]
        .into_iter()
        .chain(cases)
        .enumerate()
    {
        let mut cluster = one_hot_node(|_| (), web);
        cluster.story.node("b", |it| {
            it.labels = labels("host", "b");
            node(it);
        });
        let mut pod = replica("db", "db");
        db(&mut pod);
        cluster.run(pod, "b", cores(1.0));
        cluster.pass(20);
        assert_eq!(cluster.asked, usize::from(index < 3), "case {index}");
    }
}

#[test]
fn a_pod_does_not_desert_one_that_needs_it_nor_leave_its_volume() {
    let mut cluster = one_hot_node(|_| (), |_| ());
    let mut follower = pod("follower", "follower", 0.1);
    follower.rules.peers.push(peers("web", "host", false));
    cluster.run(follower, "a", cores(0.0));
    cluster.pass(20);
    assert_eq!(cluster.asked, 0);

    for (host, evictions) in [("a", 0), ("b", 1)] {
        let mut cluster = one_hot_node(|_| (), |pod| pod.rules.claims.push("data".into()));
        cluster.pass(8);
        assert_eq!((cluster.asked, cluster.round.unknown_volumes.len()), (0, 1));
        cluster
            .story
            .engine
            .set_volumes("web", vec![vec![is("host", host)]]);
        cluster.pass(10);
        assert_eq!(cluster.asked, evictions);
    }
}

#[test]
fn scope_and_pause_keep_a_pod_where_it_is() {
    let scopes: [fn(&mut moves::Settings); 5] = [
        |it| it.namespaces = vec!["other".into()],
        |it| it.excluded_namespaces = vec!["test".into()],
        |it| it.node_selector = labels("host", "a"),
        |it| it.schedulers = vec!["plimsoll".into()],
        |it| it.min_age = 2.0 * HOUR,
    ];
    for scope in scopes {
        let mut cluster = one_hot_node(scope, |_| ());
        cluster.pass(20);
        assert_eq!(cluster.asked, 0);
    }
    let mut cluster = one_hot_node(|_| (), |_| ());
    (cluster.story.engine).pause_moves(Pause {
        everywhere: true,
        namespaces: Vec::new(),
    });
    cluster.pass(20);
    assert_eq!(cluster.asked, 0);
    cluster.story.engine.pause_moves(Pause::default());
    cluster.pass(3);
    assert_eq!(cluster.asked, 1);
}

#[test]
fn a_refusal_is_retried_with_back_off_and_another_pod_goes_meanwhile() {
    let mut cluster = one_hot_node(|_| (), |_| ());
    cluster.answer = Answer::Refused("budget".into());
    cluster.pass(8 + 2 + 4 + 8 + 15);
    assert_eq!(cluster.asked, 4);
    assert_eq!(cluster.story.status("b").pods, 1, "room is still held");
    cluster.answer = Answer::Accepted;
    cluster.pass(2);
    assert_eq!(cluster.routes(), ["web to b"]);

    let mut cluster = Moving::new(&["a", "b", "c"], |_| ());
    cluster.fill("a", &[4.0, 3.9]);
    cluster.answer = Answer::Refused("budget".into());
    cluster.pass(8);
    cluster.answer = Answer::Accepted;
    cluster.pass(30);
    assert_eq!((cluster.asked, cluster.evicted.len()), (2, 1));
    assert!(cluster.outcomes().contains(&Phase::Cancelled));
}

#[test]
fn shadow_mode_records_a_move_once_and_holds_nothing() {
    let mut cluster = one_hot_node(|it| it.rebalance = Mode::Shadow, |_| ());
    cluster.pass(60);
    assert_eq!(
        (cluster.asked, cluster.outcomes()),
        (0, vec![Phase::Shadow])
    );
    assert_eq!(cluster.story.status("b").pods, 0);
}

#[test]
fn each_selection_picks_its_own_pod() {
    for (selection, expected) in [(Selection::Mmt, "small"), (Selection::Mc, "tidal")] {
        let mut cluster = Moving::new(&["a", "b"], |it| it.selection = selection);
        cluster.run(
            replica("small", "small"),
            "a",
            Resources::new(2.0, 0.1 * GIB),
        );
        cluster.run(replica("tidal", "tidal"), "a", cores(1.0));
        cluster.story.load("a", 0.5, 1.0);
        for used in [1.0, 1.5, 2.0, 2.95] {
            ["tidal", "a"]
                .into_iter()
                .for_each(|pod| cluster.story.uses(pod, cores(used)));
            cluster.pass(10);
        }
        assert_eq!(cluster.routes(), [format!("{expected} to b")]);
    }
}

#[test]
fn a_daily_peak_is_relieved_before_it_comes() {
    let mut cluster = Moving::new(&["a", "b"], |_| ());
    cluster.fill("a", &[1.0, 1.0]);
    let set = |story: &mut Story, used| ["a0", "a1"].map(|pod| story.uses(pod, cores(used)));
    for _ in 0..2 {
        cluster.story.pass(22 * 60);
        set(&mut cluster.story, 3.95);
        cluster.story.pass(2 * 60);
        set(&mut cluster.story, 1.0);
    }
    cluster.story.pass(20 * 60);
    cluster.pass(50);
    assert_eq!(cluster.asked, 0);
    cluster.pass(65);
    assert_eq!(cluster.asked, 1);
}

fn three_idle_nodes(memory: f64) -> Moving {
    let mut cluster = Moving::new(&["a", "b", "c"], |it| it.consolidate = true);
    for node in ["a", "b"] {
        cluster.story.start(
            &pod(node, node, 0.5),
            node,
            HOUR,
            Resources::new(3.0, 14.0 * GIB),
        );
    }
    cluster.run(
        replica("large", "large"),
        "c",
        Resources::new(0.5, memory * GIB),
    );
    cluster.fill("c", &[0.6]);
    cluster
}

#[test]
fn a_node_is_emptied_whole_or_not_at_all() {
    let mut cluster = three_idle_nodes(20.0);
    cluster.pass(180);
    assert_eq!((cluster.asked, cluster.story.status("a").pods), (0, 1));

    let mut cluster = three_idle_nodes(4.0);
    cluster.pass(14);
    assert_eq!(cluster.asked, 0, "a new node is not emptied at once");
    cluster.pass(300);
    assert_eq!((cluster.asked, cluster.story.status("c").pods), (2, 0));
    assert_eq!(cluster.round.taints, [("c".to_owned(), true)]);
    assert!((cluster.round.savings.node_hours - 1.0 / 60.0).abs() < 1e-9);
    assert_ne!(cluster.story.place(&replica("new", "c0")), "c");
}

#[test]
fn an_emptied_node_is_given_back_when_the_others_fill() {
    let mut cluster = three_idle_nodes(4.0);
    cluster.pass(60);
    for node in ["a", "b"] {
        cluster.story.uses(node, Resources::new(6.8, 14.0 * GIB));
    }
    cluster.pass(1);
    assert_eq!(cluster.round.taints, [("c".to_owned(), false)]);
    assert_eq!(cluster.story.place(&pod("new", "new", 1.0)), "c");
}

#[test]
fn a_drain_stops_when_one_of_its_evictions_cannot_happen() {
    let mut cluster = three_idle_nodes(4.0);
    cluster.answer = Answer::Hopeless("two budgets match".into());
    cluster.pass(120);
    assert_eq!(
        (cluster.asked, cluster.outcomes()),
        (1, vec![Phase::Cancelled; 2])
    );
    assert!(cluster.round.taints.is_empty());
}

#[test]
fn workloads_that_keep_nodes_alive_by_their_requests_are_named() {
    let mut cluster = Moving::new(&["a", "b", "c"], |it| it.consolidate = true);
    for node in ["a", "b", "c"] {
        let pod = Pod {
            request: cores(7.0),
            ..replica(node, "idle")
        };
        cluster.run(pod, node, cores(1.0));
    }
    cluster.pass(25 * 60);
    let advice = Advice::new(&mut &mut cluster.story.engine);
    let named = &advice.workloads[0];
    assert_eq!((cluster.asked, advice.nodes_freed), (0, 2));
    assert_eq!(
        (&*named.workload, named.pods, named.suggested.cpu),
        ("test/idle", 3, 1.15)
    );
}

#[test]
fn a_new_leader_neither_repeats_a_move_nor_forgets_its_cool_down() {
    let mut cluster = one_hot_node(|_| (), |_| ());
    cluster.pass(8);
    let (recorded, now) = (cluster.evicted[0].clone(), cluster.story.now);
    cluster.story.engine.drop_moves(now);
    cluster.story.engine.adopt_move(recorded, now);
    cluster.pass(3);
    assert_eq!(
        (cluster.asked, cluster.outcomes()),
        (1, vec![Phase::Succeeded])
    );

    let (engine, now) = (&mut cluster.story.engine, cluster.story.now + 3.0 * MINUTE);
    engine.drop_moves(now);
    engine.adopt_move(cluster.ended[0].clone(), now);
    cluster.story.uses("a", cores(0.1));
    cluster.story.load("b", 0.5, 4.84);
    cluster.pass(15);
    assert_eq!((cluster.asked, cluster.stuck.is_empty()), (1, false));
    cluster.pass(20);
    assert_eq!(cluster.asked, 2);
}

#[test]
fn a_pod_whose_fellows_are_unready_does_not_keep_another_from_moving() {
    let mut cluster = one_hot_node(|_| (), |_| ());
    cluster.story.uses("a", cores(2.84));
    cluster.fill("a", &[2.0]);
    let mut unready = replica("web-2", "web");
    unready.rules.anchor = Some(Stay::Unready);
    cluster.run(unready, "b", cores(0.1));
    cluster.pass(10);
    assert_eq!(cluster.routes(), ["a0 to b"]);
}

#[test]
fn a_planned_move_is_left_to_whoever_cordons_its_node() {
    let mut cluster = one_hot_node(|_| (), |_| ());
    cluster.answer = Answer::Refused("a budget".into());
    cluster.pass(8);
    cluster.answer = Answer::Accepted;
    cluster.story.node("a", |it| it.cordoned = true);
    cluster.pass(10);
    assert_eq!(
        (cluster.asked, cluster.outcomes()),
        (1, vec![Phase::Cancelled])
    );
}

#[test]
fn replicas_that_are_slow_to_stop_leave_one_at_a_time() {
    let mut cluster = Moving::new(&["a", "b"], |_| ());
    cluster.story.load("a", 0.5, 7.0);
    for name in ["w", "x", "y", "z"] {
        cluster.run(replica(name, "web"), "a", cores(1.0));
    }
    for gone in 0..4 {
        cluster.pass(8);
        assert_eq!(cluster.evicted.len(), gone + 1);
        // The stand-in has replaced it, and it lingers as a terminating pod does.
        let mut old = cluster.pod(&cluster.evicted[gone].uid).clone();
        (old.rules.anchor, old.replica_set) = (Some(Stay::Leaving), None);
        cluster.story.start(&old, "a", HOUR, cores(1.0));
        cluster.pass(3);
        assert_eq!(cluster.evicted.len(), gone + 1);
        cluster.story.end(&old.uid);
    }
}

#[test]
fn a_move_that_a_scale_down_overtakes_does_not_wait_for_a_replacement() {
    let mut moving = Moving::new(&["a", "b"], |_| ());
    moving.run(pod("ballast", "ballast", 0.5), "a", cores(4.8));
    moving.run(replica("web-0", "web"), "a", cores(3.0));
    moving.run(replica("web-1", "web"), "b", cores(1.0));
    moving.answer = Answer::Lost;
    let is_asked = (0..30).any(|_| {
        moving.pass(1);
        moving.asked > 0
    });
    assert!(is_asked);
    moving.story.end("web-0");
    moving.pass(1);
    for (wanted, outcomes) in [(2, &[][..]), (1, &[Phase::Succeeded])] {
        let now = moving.story.now;
        moving
            .story
            .engine
            .note_replicas_wanted("web-0", wanted, now);
        moving.pass(1);
        assert_eq!(moving.outcomes(), outcomes);
    }
}
