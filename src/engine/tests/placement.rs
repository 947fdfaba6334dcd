//! Risk, the ledger, and what the scheduler's skipped scoring would have done.

use super::*;
use crate::engine::model::{
    NodeTraits, PodMatcher, PowerModel, Requirement, Selector, Taint, TaintEffect, Toleration,
};
use crate::engine::place::{Outcome, Verdict};
use crate::engine::settings::Profile;

fn packing() -> Settings {
    let mut settings = Settings::default();
    settings.placement.profile = Profile::Pack;
    settings
}

fn replica(request: f64) -> Pod {
    Pod {
        replica_set: Some("web-1".into()),
        ..pod("web", "web", request)
    }
}

#[test]
fn workloads_that_peak_together_part_ways() {
    for size in [2.5, 4.0] {
        let mut story = Story::new(&["day", "night"]);
        story.load("day", 1.0, 0.0);
        story.load("night", 1.0, 0.0);
        story.start(&pod("shop", "shop", 1.0), "day", HOUR, cores(0.0));
        for (day, night) in [(size, 0.5), (0.5, size)] {
            story.uses("day", cores(day));
            story.uses("shop", cores(day));
            story.uses("night", cores(night));
            story.pass(12 * 60);
        }
        story.end("shop");
        // The day node is the idle one at this moment.
        assert_eq!(story.place(&pod("shop-2", "shop", 1.0)), "night");
    }
}

#[test]
fn a_quiet_pod_leaves_the_cool_nodes_last_room_to_a_busy_one() {
    let mut story = Story::new(&["cool", "warm"]);
    story.load("cool", 6.5, 1.0);
    story.load("warm", 1.0, 6.6);
    story.start(
        &pod("seen", "quiet", 1.0),
        "warm",
        HOUR,
        Resources::new(0.01, 0.0),
    );
    story.pass(120);
    let (_, quiet) = story.decide(&pod("quiet", "quiet", 1.0));
    assert_eq!(
        (&*quiet.nodes[0].name, quiet.nodes[1].verdict),
        ("warm", Verdict::LessSlack)
    );
    assert_eq!(story.place(&pod("busy", "busy", 1.0)), "cool");
}

#[test]
fn a_large_node_is_not_run_out_of_memory_to_spare_a_small_one() {
    let memory = |gib: f64| Resources::new(0.1, gib * GIB);
    let sized = |name, gib| Pod::new(name, Workload::new("test", name), memory(gib));
    let mut story = Story::new(&["small"]);
    story.node("large", |node| {
        *node = Node::new("large", Resources::new(64.0, 256.0 * GIB))
    });
    for (node, gib) in [("small", 23.0), ("large", 250.0)] {
        story.start(&sized(node, gib), node, HOUR, memory(gib));
    }
    story.pass(600);
    assert_eq!(story.place(&sized("new", 7.0)), "small");
}

#[test]
fn a_hair_of_risk_does_not_put_all_replicas_on_one_node() {
    let mut story = Story::new(&["a", "b", "c"]);
    for (node, used) in [("a", 3.0), ("b", 6.45), ("c", 6.45)] {
        story.load(node, used, used);
    }
    story.pass(600);
    assert_eq!(story.burst(6, &replica(0.05)), [2; 3]);
}

#[test]
fn one_memory_peak_is_remembered() {
    let mut story = Story::new(&["spiky", "flat"]);
    let memory = |gib: f64| Resources::new(0.1, gib * GIB);
    let sized = |name, gib| Pod::new(name, Workload::new("test", name), memory(gib));
    story.start(&sized("spiky", 24.0), "spiky", HOUR, memory(28.0));
    story.start(&sized("flat", 24.0), "flat", HOUR, memory(16.0));
    story.pass(1);
    story.uses("spiky", memory(2.0));
    story.pass(600);
    assert_eq!(story.place(&sized("cache", 4.0)), "flat");
}

#[test]
fn a_repeated_call_replaces_its_entry_and_an_unbound_one_expires() {
    let mut story = Story::new(&["a", "b"]);
    let pod = pod("web", "web", 1.0);
    assert_eq!([story.place(&pod), story.place(&pod)], ["a", "a"]);
    assert_eq!(story.status("a").in_flight, 1);
    story.pass(1);
    assert_eq!(story.status("a").pods, 0);
}

#[test]
fn a_binding_elsewhere_moves_the_entry_and_outlives_the_timeout() {
    let mut story = Story::new(&["a", "b"]);
    let pod = pod("web", "web", 1.0);
    assert_eq!(story.place(&pod), "a");
    story
        .engine
        .set_pod(&pod, "b", Progress::Starting, story.now);
    story.pass(2);
    story.place(&pod);
    assert_eq!([story.status("a").pods, story.status("b").pods], [0, 1]);
}

#[test]
fn replicas_spread_over_hosts_and_zones_whatever_the_safe_load() {
    for settings in [Settings::default(), packing()] {
        let mut story = Story::with(settings, &[]);
        for (index, name) in ["a1", "a2", "b1", "b2", "c1", "c2"].into_iter().enumerate() {
            story.node(name, |node| node.zone = Some(name[..1].into()));
            story.load(name, 1.0, index as f64);
        }
        story.pass(5);
        let counts = story.burst(3, &replica(0.1));
        assert!(counts.chunks(2).all(|zone| zone[0] + zone[1] == 1));
        assert_eq!(story.burst(12, &replica(0.1)), [2; 6]);
    }
}

#[test]
fn prefer_no_schedule_holds_until_the_other_node_is_unsafe() {
    let mut story = Story::new(&["plain"]);
    story.node("tainted", |node| {
        node.taints.push(Taint {
            key: "spare".into(),
            value: String::new(),
            effect: TaintEffect::PreferNoSchedule,
        });
    });
    story.load("plain", 1.0, 5.0);
    story.pass(5);
    let mut pod = pod("new", "new", 0.1);
    let (_, explanation) = story.decide(&pod);
    assert_eq!(explanation.nodes[1].verdict, Verdict::Tainted);

    pod.constraints.tolerations.push(Toleration::default());
    assert_eq!(story.place(&pod), "tainted");

    pod.constraints.tolerations.clear();
    story.uses("plain", cores(7.8));
    story.pass(1);
    assert_eq!(story.place(&pod), "tainted");
}

#[test]
fn soft_preferences_get_every_safe_node_and_the_ledger_follows_them() {
    let mut story = Story::new(&["cool", "hot"]);
    story.node("liked", |node| {
        drop(node.labels.insert("disk".into(), "ssd".into()))
    });
    story.load("hot", 1.0, 7.5);
    story.load("liked", 1.0, 4.0);
    story.pass(5);
    let mut pod = pod("new", "new", 0.1);
    pod.constraints.has_preferences = true;
    let ssd = Selector(vec![Requirement::equals("disk", "ssd")]);
    pod.constraints.preferred_nodes.push((50, ssd));
    assert_eq!(story.decide(&pod).0.passed().collect::<Vec<_>>(), [2, 0]);
    assert_eq!(story.status("liked").in_flight, 1);
}

#[test]
fn a_placed_pods_anti_affinity_is_left_to_the_scheduler() {
    let mut story = Story::new(&["a", "b"]);
    let mut shy = pod("shy", "shy", 0.1);
    shy.constraints.neighbours.push(PodMatcher {
        namespace: Some("test".into()),
        selector: Selector(vec![Requirement::equals("app", "noisy")]),
        forbids: false,
    });
    story.start(&shy, "a", HOUR, cores(0.1));
    let mut noisy = pod("noisy", "noisy", 0.1);
    assert!(!story.decide(&noisy).0.is_shortlist);
    noisy.labels.insert("app".into(), "noisy".into());
    assert_eq!(story.decide(&noisy).0.passed().count(), 2);
    story.end("shy");
    assert!(!story.decide(&noisy).0.is_shortlist);
}

#[test]
fn a_nominated_node_is_passed_however_hot() {
    let mut story = Story::new(&["cool", "hot"]);
    story.load("hot", 1.0, 8.0);
    story.pass(5);
    let mut pod = pod("urgent", "urgent", 1.0);
    pod.nominated_node = Some("hot".into());
    let (decision, _) = story.decide(&pod);
    assert_eq!(decision.outcome, Outcome::Nominated);
    assert_eq!(decision.passed().collect::<Vec<_>>(), [1]);
}

#[test]
fn a_node_that_starts_no_pods_stops_winning_until_one_starts() {
    for (progress, expected) in [(Progress::Starting, "busy"), (Progress::Blocked, "idle")] {
        let mut story = Story::new(&["idle", "busy"]);
        story.load("busy", 1.0, 5.0);
        let stuck = pod("stuck", "stuck", 0.1);
        story.engine.set_pod(&stuck, "idle", progress, story.now);
        story.pass(5);
        assert_eq!(story.place(&pod("new", "new", 0.1)), expected);
        story.start(&stuck, "idle", 0.0, cores(0.1));
        assert_eq!(story.place(&pod("new", "new", 0.1)), "idle");
    }
}

#[test]
fn a_node_that_refuses_pods_is_avoided_for_a_while() {
    let mut story = Story::new(&["idle", "busy"]);
    story.load("busy", 1.0, 5.0);
    story.pass(1);
    let new = pod("new", "new", 0.1);
    assert_eq!(story.place(&new), "idle");
    story.engine.note_refusal("new", story.now);
    story.end("new");
    assert_eq!(
        story.decide(&new).1.nodes[1].verdict,
        Verdict::FailsToStartPods
    );
    story.pass(40);
    assert_eq!(story.place(&new), "idle");
}

#[test]
fn pack_fills_a_node_as_far_as_is_safe() {
    let mut story = Story::with(packing(), &["a", "b", "c"]);
    story.start(&pod("seen", "job", 0.5), "b", HOUR, cores(0.5));
    story.pass(120);
    assert_eq!(story.burst(15, &pod("job", "job", 0.5)), [4, 11, 0]);
}

#[test]
fn each_criterion_decides_between_otherwise_equal_nodes() {
    let watts = |max| Some(PowerModel::Cubic { idle: 50.0, max });
    type Set = Box<dyn Fn(&mut NodeTraits, bool)>;
    let criteria: [Set; 6] = [
        Box::new(|it, good| it.traffic = (!good).then_some(0.9)),
        Box::new(|it, good| it.availability = Some(if good { 0.999 } else { 0.9 })),
        Box::new(|it, good| it.ailing = !good),
        Box::new(|it, good| it.security = good.then_some(0.9)),
        Box::new(|it, good| it.price_per_hour = Some(if good { 0.1 } else { 0.3 })),
        Box::new(move |it, good| it.power = watts(if good { 120.0 } else { 200.0 })),
    ];
    for (index, set) in criteria.iter().enumerate() {
        let mut story = Story::new(&[]);
        story.node("poor", |node| set(&mut node.traits, false));
        story.node("good", |node| set(&mut node.traits, true));
        story.pass(1);
        assert_eq!(story.place(&pod("new", "new", 0.1)), "good", "{index}");

        story.load("good", 1.0, 7.5);
        story.pass(1);
        assert_eq!(story.place(&pod("new", "new", 0.1)), "poor", "{index}");
    }
}

#[test]
fn shadow_names_a_safer_node_only_if_the_pod_could_go_there() {
    let mut story = Story::new(&["hot", "cool"]);
    story.load("hot", 1.0, 7.0);
    story.load("cool", 6.0, 1.0);
    story.pass(5);
    let shadow = |pod: &Pod| story.engine.shadow(pod, "hot");

    let mut small = pod("small", "small", 0.5);
    let judged = shadow(&small).unwrap();
    assert!(judged.had_safer_node && judged.actual_risk > 0.1);
    assert_eq!(judged.explanation.nodes[0].name, "cool");

    assert!(!shadow(&pod("large", "large", 3.0)).unwrap().had_safer_node);
    small.constraints.has_opaque_rules = true;
    assert!(shadow(&small).is_none());
}

#[test]
fn a_preview_counts_a_running_pod_once_and_changes_nothing() {
    let mut story = Story::new(&["a"]);
    story.load("a", 1.0, 4.0);
    story.pass(30);
    let before = format!("{:?}", story.status("a"));
    let explanation = story
        .engine
        .preview(&pod("a", "a", 1.0), story.now)
        .unwrap();
    assert!((0.5..0.55).contains(&explanation.nodes[0].peak.cpu));
    assert_eq!(format!("{:?}", story.status("a")), before);
}
