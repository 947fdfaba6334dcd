//! Failing nodes, as stories.

use super::moves::{Moving, replica};
use super::*;
use crate::engine::failure::{self, Monitor, Readings};
use crate::engine::model::Stay;
use crate::engine::moves::{Mode, Phase, Reason};

struct Watched {
    cluster: Moving,
    monitor: Monitor,
    readings: Readings,
}

impl Watched {
    /// Nodes `n0` and up, each with two pods.
    fn new(nodes: usize, mode: Mode) -> Self {
        let names: Vec<_> = (0..nodes).map(|it| format!("n{it}")).collect();
        let names: Vec<_> = names.iter().map(String::as_str).collect();
        let mut cluster = Moving::new(&names, |it| it.rebalance = mode);
        for node in names {
            for name in [0, 1].map(|it| format!("{node}-{it}")) {
                cluster.run(replica(&name, &name), node, cores(1.0));
            }
        }
        let mut watched = Self {
            cluster,
            monitor: Monitor::default(),
            readings: Readings::default(),
        };
        watched.pass(1);
        watched
    }

    fn pass(&mut self, minutes: usize) {
        for _ in 0..minutes {
            self.cluster.story.pass(1);
            self.judge();
            self.cluster.act(|_, _| ());
        }
    }

    fn judge(&mut self) {
        let story = &mut self.cluster.story;
        (self.monitor).round(&mut &mut story.engine, &self.readings, story.now);
    }

    fn set(&mut self, nodes: impl IntoIterator<Item = usize>, adjust: fn(&mut Node)) {
        for node in nodes {
            self.cluster.story.node(&format!("n{node}"), adjust);
        }
    }

    fn report(&mut self, node: usize, signal: &str, value: f32) {
        let values = self.readings.entry(format!("n{node}")).or_default();
        values.insert(signal.into(), value);
    }

    fn pods_on(&self, node: &str) -> usize {
        self.cluster.story.status(node).pods
    }

    fn risk(&self, node: &str) -> failure::Risk {
        self.cluster.story.status(node).failure
    }

    fn failures(&self) -> usize {
        self.monitor.log().failures()
    }
}

const FAULTY: fn(&mut Node) = |it| it.traits.faults = 1;
const DOWN: fn(&mut Node) = |it| it.is_down = true;
const SOUND: fn(&mut Node) = |_| ();

#[test]
fn a_faulty_node_is_shunned_then_emptied_and_used_again_once_it_recovers() {
    let mut watched = Watched::new(3, Mode::On);
    watched.set([0], FAULTY);
    watched.pass(7);
    assert_eq!(watched.cluster.asked, 0);
    watched.pass(3);
    assert_eq!(watched.pods_on("n0"), 0);
    assert!((watched.cluster.evicted.iter()).all(|it| it.reason == Reason::Evacuation));
    assert_eq!(watched.risk("n0").signals, ["faults"]);
    assert_eq!(
        watched.cluster.story.burst(4, &pod("new", "new", 0.2))[0],
        0
    );

    watched.set([0], SOUND);
    watched.pass(20);
    assert_ne!(watched.cluster.story.place(&pod("soon", "soon", 0.2)), "n0");
    watched.pass(12);
    assert_eq!(watched.cluster.story.place(&pod("late", "late", 0.2)), "n0");
    assert_eq!(watched.cluster.asked, 2);
}

#[test]
fn a_failing_node_takes_a_pod_that_would_overload_the_others() {
    let mut watched = Watched::new(2, Mode::Off);
    watched.cluster.story.uses("n1-0", cores(6.9));
    watched.set([0], FAULTY);
    watched.pass(10);
    assert_eq!(watched.cluster.story.place(&pod("new", "new", 1.0)), "n0");
}

#[test]
fn in_a_storm_the_sound_nodes_are_preferred_only_while_they_are_safe() {
    let mut watched = Watched::new(3, Mode::Off);
    watched.set([0, 1], FAULTY);
    watched.pass(10);
    assert_eq!(
        watched.cluster.story.place(&pod("small", "small", 0.5)),
        "n2"
    );
    watched.cluster.story.uses("n2-0", cores(5.0));
    watched.pass(60);
    assert_ne!(watched.cluster.story.place(&pod("next", "next", 1.0)), "n2");
}

#[test]
fn replicas_leave_one_at_a_time_and_a_pod_that_must_stay_is_named() {
    let mut watched = Watched::new(4, Mode::On);
    for name in ["x", "y", "z"] {
        watched.cluster.run(replica(name, "web"), "n0", cores(0.5));
    }
    watched.cluster.story.load("n0", 0.5, 0.5);
    watched.set([0], FAULTY);
    for _ in 0..20 {
        let replicas = |it: &Watched| {
            it.cluster
                .evicted
                .iter()
                .filter(|it| it.pod.len() == 1)
                .count()
        };
        let before = replicas(&watched);
        watched.pass(1);
        assert!(replicas(&watched) <= before + 1);
    }
    assert_eq!(watched.pods_on("n0"), 1);
    assert_eq!(watched.cluster.stuck.last(), Some(&Stay::NoReplacement));
    let homes: std::collections::BTreeSet<_> = ["x+", "y+", "z+"]
        .map(|it| &watched.cluster.running(it).1)
        .into();
    assert_eq!(homes.len(), 3);
}

#[test]
fn shadow_mode_and_stale_usage_evict_nothing() {
    let mut watched = Watched::new(3, Mode::Shadow);
    watched.set([0], FAULTY);
    watched.pass(60);
    assert_eq!(watched.cluster.outcomes(), [Phase::Shadow; 2]);

    let mut blind = Watched::new(3, Mode::On);
    blind.cluster.story.pass_stamped(11, |_, _| None);
    blind.set([0], FAULTY);
    for _ in 0..30 {
        blind.cluster.story.pass_stamped(1, |_, _| None);
        blind.judge();
        blind.cluster.act(|_, _| ());
    }
    assert_eq!((watched.cluster.asked, blind.cluster.asked), (0, 0));
}

#[test]
fn a_fault_storm_halts_evacuation_until_a_quiet_period_has_passed() {
    let mut watched = Watched::new(20, Mode::On);
    let is_halted = |it: &Watched| it.cluster.story.engine.is_evacuation_halted();
    watched.set(0..12, FAULTY);
    for node in 1..12 {
        watched.pass(5);
        assert!(is_halted(&watched));
        watched.set([node], SOUND);
    }
    // The last but one counts for a cool-down more, and then another must pass in quiet.
    watched.pass(50);
    assert_eq!((is_halted(&watched), watched.cluster.asked), (true, 0));
    watched.pass(10);
    assert_eq!((is_halted(&watched), watched.cluster.asked), (false, 2));
    assert_eq!(watched.pods_on("n0"), 0);
}

#[test]
fn only_an_unplanned_lasting_outage_of_few_nodes_is_a_failure() {
    let drained: fn(&mut Node) = |it| it.cordoned = true;
    let drained_and_down: fn(&mut Node) = |it| (it.cordoned, it.is_down) = (true, true);
    let reclaimed: fn(&mut Node) = |it| (it.may_be_stopped, it.is_down) = (true, true);
    for (nodes, steps, failures) in [
        (1, &[DOWN, DOWN, DOWN][..], 1),
        (2, &[DOWN, DOWN, DOWN], 2),
        (1, &[DOWN, drained_and_down, drained_and_down], 1),
        (1, &[DOWN, SOUND, SOUND], 0),
        (
            1,
            &[
                drained,
                drained_and_down,
                drained_and_down,
                drained_and_down,
            ],
            0,
        ),
        (1, &[drained, DOWN, DOWN, DOWN], 0),
        (1, &[DOWN, reclaimed, reclaimed], 0),
        (10, &[DOWN, DOWN, DOWN, DOWN], 0),
    ] {
        let mut watched = Watched::new(10, Mode::Off);
        for &step in steps {
            watched.set(0..nodes, step);
            watched.pass(3);
        }
        assert_eq!(
            watched.failures(),
            failures,
            "{nodes} nodes, {} steps",
            steps.len()
        );
    }

    let mut watched = Watched::new(3, Mode::Off);
    watched.set([0], DOWN);
    watched.pass(2);
    watched.cluster.story.engine.remove_node("n0");
    watched.cluster.story.now += HOUR;
    watched.judge();
    assert_eq!(watched.failures(), 0);
}

#[test]
fn three_short_outages_in_a_day_are_a_fault() {
    let mut watched = Watched::new(10, Mode::Off);
    for _ in 0..3 {
        assert!(!watched.risk("n0").is_failing);
        for step in [DOWN, SOUND] {
            watched.set([0], step);
            watched.pass(2);
        }
    }
    assert_eq!(watched.risk("n0").signals, ["flaps"]);
}

#[test]
fn rising_errors_count_as_failing_only_while_they_have_been_coming_true() {
    let mut watched = Watched::new(10, Mode::Off);
    (0..10).for_each(|node| watched.report(node, "disk_errors", 5.0));
    for _ in 0..2 {
        watched.cluster.story.now += 24.0 * HOUR;
        watched.pass(1);
    }
    assert_eq!(watched.risk("n0"), failure::Risk::default());
    let warn = |watched: &mut Watched, node| {
        watched.report(node, "disk_errors", 6.0);
        watched.pass(1);
        watched.risk(&format!("n{node}")).is_failing
    };
    assert!(!warn(&mut watched, 9));
    watched.set([9], DOWN);
    watched.pass(7);
    let nodes = [0, 1, 2, 3, 4, 5, 6, 7];
    assert_eq!(nodes.map(|it| warn(&mut watched, it)), [true; 8]);
    assert!(watched.cluster.story.engine.is_evacuation_halted());
    for _ in 0..8 {
        watched.cluster.story.now += 24.0 * HOUR;
        watched.pass(1);
    }
    assert!(!warn(&mut watched, 8));
}

#[test]
fn a_node_whose_errors_always_rise_is_not_shunned_for_good() {
    let mut watched = Watched::new(10, Mode::Off);
    let mut verdicts = Vec::new();
    for day in 0..60u8 {
        watched.report(0, "disk_errors", day.into());
        watched.cluster.story.now += 24.0 * HOUR;
        watched.pass(1);
        verdicts.push(watched.risk("n0").probability);
    }
    assert!(
        verdicts[2] > Some(0.04) && verdicts[59].unwrap() < 0.025,
        "{verdicts:?}"
    );
}

#[test]
fn a_replica_with_no_legal_node_does_not_hold_up_its_fellows() {
    let mut watched = Watched::new(3, Mode::On);
    let mut bound = replica("db-0", "db");
    bound.constraints.node_selector = super::moves::is("disk", "local");
    watched.cluster.run(bound, "n0", cores(0.5));
    watched.cluster.run(replica("db-1", "db"), "n0", cores(0.5));
    watched.set([0], FAULTY);
    watched.pass(15);
    assert_eq!(watched.pods_on("n0"), 1);
    assert_eq!(watched.cluster.stuck.last(), Some(&Stay::NoLegalNode));
}

/// Nodes fail in turn, each after four days of restarting pods, which the plain rule does not read.
#[test]
fn a_model_learns_from_the_clusters_own_failures_and_then_acts() {
    let mut watched = Watched::new(40, Mode::Off);
    let (horizon, mut restarts) = (failure::Settings::default().horizon, [0; 40]);
    let mut restart = |watched: &mut Watched, node: usize| {
        restarts[node] += 5;
        let pod = Pod {
            restarts: restarts[node],
            ..watched.cluster.pod(&format!("n{node}-0")).clone()
        };
        let story = &mut watched.cluster.story;
        (story.engine).set_pod(
            &pod,
            &format!("n{node}"),
            Progress::Running { since: 0.0 },
            story.now,
        );
    };
    let doomed = |day: usize| day / 2 * 7 % 40;
    for day in 0..120 {
        watched.cluster.story.now += 24.0 * HOUR;
        [day + 2, day + 4]
            .into_iter()
            .for_each(|it| restart(&mut watched, doomed(it)));
        watched.pass(1);
        if day % 2 == 1 {
            watched.set([doomed(day)], DOWN);
            watched.pass(6);
            watched.set([doomed(day)], SOUND);
        }
        assert!(!watched.risk(&format!("n{}", doomed(day + 2))).is_failing);
    }
    assert!(watched.monitor.review(horizon, watched.cluster.story.now));
    let trained = failure::train(watched.monitor.log(), horizon, 1).unwrap();
    watched.monitor.adopt(trained);
    watched.pass(2);
    let risk = watched.risk(&format!("n{}", doomed(121)));
    assert!(
        risk.is_failing && risk.signals.contains(&"restarts".into()),
        "{risk:?}"
    );
    assert!(!watched.risk(&format!("n{}", doomed(100))).is_failing);

    // Setting the clock far back loses none of that.
    let rows = watched.monitor.log().rows();
    watched.cluster.story.now -= 1000.0 * HOUR;
    watched.judge();
    assert_eq!(watched.monitor.log().rows(), rows);
}
