//! Situations that have hurt users of load-aware schedulers.

use super::*;
use crate::engine::model::PerResource;
use crate::engine::place::Outcome;

#[test]
fn a_burst_between_samples_counts_at_once_and_only_once() {
    let mut story = Story::new(&["a", "b", "c", "d"]);
    story.start(&pod("seen", "web", 0.2), "a", HOUR, cores(1.0));
    for node in ["b", "c", "d"] {
        story.load(node, 1.0, 3.0);
    }
    story.pass(60);

    let mut nodes = Vec::new();
    for replica in 0..12 {
        let pod = pod(&format!("web-{replica}"), "web", 0.2);
        nodes.push((story.place(&pod), pod));
    }
    let planned =
        |story: &Story| ["a", "b", "c", "d"].map(|it| story.status(it).load.cpu.expected_peak);
    assert!(planned(&story).iter().all(|&peak| peak <= 6.4));
    assert!(planned(&story).iter().sum::<f64>() >= 22.0);

    for (node, pod) in &nodes {
        story.start(pod, node, 0.0, cores(1.0));
    }
    story.pass(2);
    let total: f64 = planned(&story).iter().sum();
    assert!((22.0..23.0).contains(&total), "{total}");
}

#[test]
fn pods_that_request_nothing_are_spread() {
    let mut story = Story::new(&["a", "b", "c"]);
    story.pass(1);
    let template = Pod::new("free", Workload::new("test", "free"), Resources::ZERO);
    assert_eq!(story.burst(30, &template), [10, 10, 10]);
    assert!(story.status("a").load.cpu.expected_peak >= 2.5);
}

#[test]
fn a_slow_starter_keeps_its_estimate() {
    let mut story = Story::new(&["a", "b"]);
    story.load("b", 1.0, 2.0);
    story.start(&pod("slow", "slow", 3.0), "a", 0.0, cores(0.05));
    story.pass(4);
    assert!(story.status("a").load.cpu.expected_peak >= 3.0);
    assert_eq!(story.place(&pod("next", "next", 0.5)), "b");
}

#[test]
fn a_slow_image_pull_does_not_use_up_the_warm_up() {
    let mut story = Story::new(&["a"]);
    let pod = Pod {
        setup_time: 500.0,
        ..pod("slow", "slow", 3.0)
    };
    story.start(&pod, "a", 500.0, cores(0.05));
    story.pass(4);
    assert!(story.status("a").load.cpu.expected_peak >= 3.0);
}

#[test]
fn a_known_slow_starter_keeps_its_history_through_a_restart() {
    let mut story = Story::new(&["a"]);
    story.start(&pod("old", "slow", 0.1), "a", HOUR, cores(3.0));
    story.pass(10);
    story.end("old");
    story.start(&pod("new", "slow", 0.1), "a", 0.0, cores(0.05));
    story.pass(6);
    let (_, explanation) = story.decide(&pod("second", "slow", 0.1));
    assert!(explanation.expected.cpu.mean >= 3.0);
    assert!(story.status("a").load.cpu.expected_peak >= 6.0);
}

#[test]
fn when_all_are_hot_the_least_risky_takes_the_pod() {
    let mut story = Story::new(&["a", "b", "c"]);
    for (node, used) in [("a", 7.4), ("b", 7.0), ("c", 7.3)] {
        story.load(node, 1.0, used);
    }
    story.pass(5);
    let (decision, explanation) = story.decide(&pod("new", "new", 0.5));
    assert_eq!(decision.passed().collect::<Vec<_>>(), [1]);
    assert_eq!(explanation.outcome, Outcome::LeastRisky);
}

#[test]
fn usage_outvotes_requests() {
    let mut story = Story::new(&["a", "b"]);
    story.load("a", 0.8, 5.6);
    story.load("b", 4.8, 1.6);
    story.pass(1);
    let (decision, _) = story.decide(&pod("new", "new", 0.1));
    assert_eq!(decision.scores().collect::<Vec<_>>(), [(1, 10), (0, 8)]);
}

#[test]
fn at_equal_usage_the_less_requested_node_wins() {
    let mut story = Story::new(&["a", "b"]);
    story.load("a", 7.2, 2.0);
    story.load("b", 0.8, 2.0);
    story.pass(1);
    assert_eq!(story.place(&pod("new", "new", 0.1)), "b");
}

#[test]
fn frozen_readings_are_unknown() {
    let mut story = Story::new(&["a", "b"]);
    story.load("a", 1.0, 7.6);
    story.load("b", 5.0, 0.4);
    let frozen = story.now - 20.0 * MINUTE;
    story.pass_stamped(3, |_, _| Some(frozen));
    assert!(!story.status("a").is_measured() && !story.status("b").is_measured());
    assert_eq!(story.engine.workloads().count(), 0);
    assert_eq!(story.place(&pod("new", "new", 0.5)), "a");
}

#[test]
fn a_node_that_goes_silent_is_not_taken_for_idle() {
    let mut story = Story::new(&["silent", "measured"]);
    story.load("silent", 5.0, 0.4);
    story.load("measured", 5.0, 2.0);
    story.pass(5);
    story.pass_stamped(11, |node, now| (node == "measured").then_some(now));
    assert_eq!(story.place(&pod("new", "new", 0.5)), "measured");
}

#[test]
fn a_new_node_fills_only_as_far_as_estimates_allow() {
    let mut story = Story::new(&["a", "b", "c"]);
    for node in ["a", "b", "c"] {
        story.load(node, 1.0, 3.0);
    }
    story.pass(30);
    story.node("new", |_| ());
    let counts = story.burst(40, &pod("web", "web", 0.1));
    assert!(counts[3] > 10 && counts[3] < 40, "{counts:?}");
    assert!(story.status("new").load.cpu.expected_peak <= 6.4);
}

#[test]
fn skewed_clocks_stay_usable_and_go_stale_on_time() {
    let mut story = Story::new(&["behind", "ahead"]);
    let skewed = |node: &str, now| now + if node == "ahead" { 12.0 } else { -12.0 } * MINUTE;
    story.pass_stamped(2, |node, now| Some(skewed(node, now)));
    assert!(story.status("behind").is_measured() && story.status("ahead").is_measured());

    let stopped = story.now;
    let stamp = |node: &str, now| Some(skewed(node, if node == "ahead" { stopped } else { now }));
    story.pass_stamped(10, stamp);
    assert!(story.status("ahead").is_measured());
    story.pass_stamped(1, stamp);
    assert!(story.status("behind").is_measured() && !story.status("ahead").is_measured());
}

#[test]
fn a_node_whose_clock_is_set_back_recovers() {
    let mut story = Story::new(&["a"]);
    story.pass_stamped(3, |_, now| Some(now + HOUR));
    story.pass(12);
    assert!(story.status("a").is_measured());
}

#[test]
fn bad_values_are_dropped_for_their_resource_alone() {
    let mut story = Story::new(&["a"]);
    story.load("a", 1.0, 0.0);
    let id = story.engine.pod_id("test", "a").unwrap();
    for (second, cpu) in [-1.0, 1e6, f64::NAN, f64::INFINITY].into_iter().enumerate() {
        let sample = Sample {
            stamp: story.now + second as f64,
            usage: PerResource::new(Some(cpu), Some(GIB)),
        };
        assert_eq!(story.engine.observe_pod(id, sample, story.now), 1);
    }
    let expected = story.decide(&pod("new", "a", 1.0)).1.expected;
    assert_eq!(
        (
            expected.cpu.history_buckets,
            expected.memory.history_buckets
        ),
        (0, 1)
    );
    assert!((1.0..1.2).contains(&expected.cpu.peak));
}

#[test]
fn a_sample_from_before_the_pod_started_is_another_pods() {
    let mut story = Story::new(&["a"]);
    story.start(&pod("db-0", "db", 1.0), "a", 0.0, cores(7.0));
    let before = story.now - 1.0;
    story.pass_stamped(1, |_, _| Some(before));
    assert_eq!(story.engine.workloads().count(), 0);
}

#[test]
fn node_samples_alone_hold_the_unmeasured_pods() {
    let mut story = Story::new(&["a", "b"]);
    story.load("a", 0.8, 0.0);
    story.load("b", 4.8, 0.0);
    for (node, used) in [("a", 5.6), ("b", 1.6)] {
        let sample = Sample::new(story.now, cores(used));
        story.engine.observe_node(story.id(node), sample, story.now);
    }
    story.engine.refresh(story.now);
    assert_eq!(story.status("a").load.cpu.expected_peak, 5.6);
    assert_eq!(story.status("b").load.cpu.expected_peak, 1.6);
}

#[test]
fn the_system_takes_from_pods_only_beyond_its_reserve() {
    let mut story = Story::new(&[]);
    story.node("a", |node| node.allocatable.cpu = 7.0);
    for (machine, expected) in [(0.9, 0.0), (3.0, 2.0)] {
        story.now += MINUTE;
        let sample = Sample::new(story.now, cores(machine));
        story.engine.observe_node(story.id("a"), sample, story.now);
        story.engine.refresh(story.now);
        assert_eq!(story.status("a").load.cpu.expected_peak, expected);
    }
}
