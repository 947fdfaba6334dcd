//! The simulated world: its totals, and what it lets a policy know.

use std::collections::BTreeMap;

use plimsoll::engine::model::{GIB, Resources};
use plimsoll::sim::fleet::Fleet;
use plimsoll::sim::policy::{self, Choice, Policy};
use plimsoll::sim::sizing;
use plimsoll::sim::trace::builtin::{Size, generate, generate_with};
use plimsoll::sim::trace::{Options, Pod, Trace};
use plimsoll::sim::world::{
    Cluster, Event, EventKind, NodeId, Outcome, PodSpec, Scenario, Timing, UsageRound,
};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

const NODE: Resources = Resources::new(4.0, 8.0 * GIB);

/// Amounts are in cores and GiB.
fn pod(name: &str, start: usize, cpu_request: f64, demand: &[(f64, f64)]) -> Pod {
    Pod {
        name: name.into(),
        workload: name.into(),
        requests: Resources::new(cpu_request, 0.0),
        start,
        demand: demand
            .iter()
            .map(|&(cpu, memory)| Resources::new(cpu, memory * GIB))
            .collect(),
    }
}

fn scenario<'a>(trace: &'a Trace, fleet: &'a Fleet) -> Scenario<'a> {
    Scenario {
        trace,
        fleet,
        timing: Timing::default(),
        incidents: &[],
        seed: 7,
        counted: 0..trace.steps,
    }
}

/// Takes the first node offered, and keeps all that it is shown.
#[derive(Default)]
struct Witness {
    rounds: Vec<(f64, UsageRound)>,
    offers: Vec<Vec<NodeId>>,
}

impl Policy for Witness {
    fn observe(&mut self, cluster: &Cluster, round: &UsageRound) {
        self.rounds.push((cluster.now, round.clone()));
    }

    fn choose(&mut self, _: &Cluster, _: &PodSpec, offered: &[NodeId]) -> NodeId {
        self.offers.push(offered.to_vec());
        offered[0]
    }
}

fn witness(scenario: &Scenario) -> (Witness, Outcome) {
    let mut witness = Witness::default();
    let outcome = scenario.run_policy(&mut witness, &mut ());
    (witness, outcome)
}

#[test]
fn totals_match_a_worked_example() {
    let pods = vec![
        pod("a", 0, 3.0, &[(1.0, 1.0), (3.0, 1.0), (3.0, 7.0)]),
        pod(
            "b",
            0,
            1.0,
            &[(1.0, 1.0), (2.0, 1.0), (3.0, 2.0), (1.0, 9.0)],
        ),
        // Waits for two steps, until a ends.
        pod("c", 1, 2.0, &[(0.5, 0.0); 3]),
    ];
    let trace = Trace::new(3600.0, pods, NODE);
    let fleet = Fleet::equal(1, NODE).unwrap();
    let (_, outcome) = witness(&scenario(&trace, &fleet));
    assert_eq!(outcome.cpu_overload_minutes, 120.0);
    assert_eq!(outcome.memory_overload_minutes, 120.0);
    assert_eq!(outcome.overload_minutes, 180.0);
    assert_eq!(outcome.pending_pod_minutes, 120.0);
    assert_eq!(outcome.unserved_core_hours, 1.0 + 2.0 + 2.0 * 0.5);
    assert_eq!(outcome.node_hours, 4.0);
    let watts = [0.5, 1.0, 1.0, 0.375].map(|load: f64| 20.0 + 28.0 * load.powi(3));
    assert!((outcome.energy_kwh - watts.iter().sum::<f64>() / 1e3).abs() < 1e-12);

    let (_, late) = witness(&Scenario {
        counted: 3..4,
        ..scenario(&trace, &fleet)
    });
    assert_eq!(
        (late.overload_minutes, late.pending_pod_minutes),
        (60.0, 0.0)
    );
}

#[test]
fn a_node_that_is_exactly_full_is_not_overloaded() {
    let pods = (0..40)
        .map(|n| pod(&format!("p{n}"), 0, 0.1, &[(0.1, 0.2)]))
        .collect();
    let (trace, fleet) = (Trace::new(60.0, pods, NODE), Fleet::equal(1, NODE).unwrap());
    let (_, outcome) = witness(&scenario(&trace, &fleet));
    assert_eq!(
        (outcome.overload_minutes, outcome.pending_pod_minutes),
        (0.0, 0.0)
    );
}

#[test]
fn samples_arrive_late_and_only_from_started_pods() {
    let rising: Vec<_> = (1..=8).map(|step| (f64::from(step) / 4.0, 0.0)).collect();
    let trace = Trace::new(60.0, vec![pod("a", 0, 1.0, &rising)], NODE);
    let fleet = Fleet::equal(1, NODE).unwrap();
    for (metric_delay, startup, expected) in [
        (1.0, 0.0, [0, 1, 2, 3, 4, 5, 6, 7]),
        (60.0, 0.0, [0, 1, 2, 3, 4, 5, 6, 7]),
        (150.0, 0.0, [0, 0, 0, 1, 2, 3, 4, 5]),
        (60.0, 100.0, [0, 0, 0, 3, 4, 5, 6, 7]),
    ] {
        let timing = Timing {
            metric_delay,
            startup,
            ..Timing::default()
        };
        let (witness, _) = witness(&Scenario {
            timing,
            ..scenario(&trace, &fleet)
        });
        let seen: Vec<f64> = witness
            .rounds
            .iter()
            .map(|(_, round)| round.nodes[0].cpu * 4.0)
            .collect();
        assert_eq!(seen, expected.map(f64::from), "{timing:?}");
        assert!(
            witness
                .rounds
                .iter()
                .all(|(now, round)| now - round.time == metric_delay)
        );
    }
}

#[test]
fn an_overloaded_node_hides_its_excess_demand() {
    let pods = vec![
        pod("a", 0, 1.0, &[(6.0, 1.0); 2]),
        pod("b", 0, 1.0, &[(2.0, 3.0); 2]),
    ];
    let (trace, fleet) = (
        Trace::new(300.0, pods, NODE),
        Fleet::equal(1, NODE).unwrap(),
    );
    let (witness, _) = witness(&scenario(&trace, &fleet));
    let round = &witness.rounds[1].1;
    assert_eq!(round.nodes[0], Resources::new(4.0, 4.0 * GIB));
    assert_eq!(round.pods[0].usage, Resources::new(3.0, GIB));
    assert_eq!(round.pods[1].usage, Resources::new(1.0, 3.0 * GIB));
}

#[test]
fn large_fleets_are_sampled_in_turn_as_kube_scheduler_does() {
    let pods = ["a", "b"].map(|name| pod(name, 0, 1.0, &[(1.0, 1.0)]));
    let trace = Trace::new(300.0, pods.into(), NODE);
    for (nodes, sample) in [(99, 99), (150, 100), (800, 352), (5000, 500), (10_000, 500)] {
        let (witness, _) = witness(&scenario(&trace, &Fleet::equal(nodes, NODE).unwrap()));
        let expected = (0..2 * sample).map(|node| node % nodes);
        assert_eq!(witness.offers.concat(), expected.collect::<Vec<_>>());
    }
}

#[test]
fn taints_and_pod_limits_keep_pods_off() {
    let mut fleet = Fleet::load("examples/fleet.yaml").unwrap();
    for node in &mut fleet.nodes {
        node.max_pods = Some(2);
    }
    let pods = (0..25)
        .map(|n| pod(&format!("p{n}"), 0, 0.1, &[(0.1, 0.1)]))
        .collect();
    let (_, outcome) = witness(&scenario(&Trace::new(60.0, pods, NODE), &fleet));
    assert_eq!(outcome.pending_pod_minutes, 25.0 - 11.0 * 2.0);
}

#[test]
fn only_use_binds_on_the_cloudsim_fleet() {
    let fleet = Fleet::load("planetlab-800").unwrap();
    let cores: Vec<f64> = fleet.nodes.iter().map(|node| node.capacity.cpu).collect();
    assert_eq!(cores, [3.72, 5.32].repeat(400));
    let trace = Trace::new(3600.0, vec![pod("huge", 0, 64.0, &[(1.86, 0.0)])], NODE);
    let (_, outcome) = witness(&scenario(&trace, &fleet));
    // One G4 at half load; the other 799 draw nothing.
    assert_eq!(
        (outcome.pending_pod_minutes, outcome.energy_kwh),
        (0.0, 0.102)
    );
}

#[test]
fn the_scarcer_resource_sizes_the_fleet_at_the_p99() {
    let mut demand = vec![(29.0, 10.0); 200];
    demand[..2].fill((500.0, 500.0));
    let trace = Trace::new(60.0, vec![pod("a", 0, 100.0, &demand)], NODE);
    assert_eq!(sizing::nodes_for_load(&trace, NODE, 0.75), 10);
    assert_eq!(
        sizing::nodes_for_load(&trace, Resources::new(64.0, GIB), 0.5),
        20
    );
    assert_eq!(sizing::default_nodes(&trace, NODE), 32);
}

#[test]
fn the_built_in_trace_grows_without_changing() {
    let small = generate(
        3,
        Size {
            workloads: 8,
            days: 2,
        },
    );
    let large = generate(
        3,
        Size {
            workloads: 12,
            days: 3,
        },
    );
    for pod in &small.pods {
        let same = large
            .pods
            .iter()
            .find(|other| other.name == pod.name)
            .unwrap();
        assert_eq!(same.requests, pod.requests);
        assert!(same.demand.starts_with(&pod.demand));
    }
    assert_ne!(
        small,
        generate(
            4,
            Size {
                workloads: 8,
                days: 2
            }
        )
    );
}

/// A day of short-lived pods on a fleet that is too small, so that they wait and overload nodes.
fn crowded(seed: u64, load: f64) -> (Trace, Fleet) {
    let options = Options {
        seed,
        pod_lifetime: 7200.0,
        ..Options::default()
    };
    let trace = generate_with(
        seed,
        Size {
            workloads: 16,
            days: 1,
        },
        &options,
    );
    let node = Resources::new(6.0, 12.0 * GIB);
    let fleet = Fleet::equal(sizing::nodes_for_load(&trace, node, load), node).unwrap();
    (trace, fleet)
}

fn replay(trace: &Trace, fleet: &Fleet, choice: &Choice) -> (Vec<Event>, Outcome) {
    let mut events = Vec::new();
    let outcome = scenario(trace, fleet).run(choice, &mut events);
    (events, outcome)
}

/// Overload minutes, pending minutes, unserved core-hours and node-hours, from the events alone.
fn recount(trace: &Trace, fleet: &Fleet, events: &[Event]) -> [f64; 4] {
    let [mut overload, mut pending, mut unserved, mut node_hours] = [0.0; 4];
    let mut events = events.iter().peekable();
    let mut placed = BTreeMap::new();
    for step in 0..trace.steps {
        while let Some(event) = events.next_if(|event| event.time <= step as f64 * 300.0) {
            match event.kind {
                EventKind::Place => assert_eq!(placed.insert(event.pod, event.node), None),
                EventKind::End | EventKind::Evict | EventKind::Lose => {
                    assert_eq!(placed.remove(&event.pod), Some(event.node))
                }
            }
        }
        let mut nodes = BTreeMap::<NodeId, [Resources; 2]>::new();
        for (id, pod) in trace.pods.iter().enumerate() {
            match (pod.demand_at(step), placed.get(&id)) {
                (Some(demand), Some(&node)) => {
                    let [used, requested] = nodes.entry(node).or_default();
                    *used += demand;
                    *requested += pod.requests;
                }
                (Some(demand), None) => {
                    pending += 5.0;
                    unserved += demand.cpu / 12.0;
                }
                (None, node) => assert_eq!(node, None, "{} is placed outside its life", pod.name),
            }
        }
        for (node, [used, requested]) in nodes {
            let capacity = fleet.nodes[node].capacity;
            assert!(requested.fits_in(capacity));
            overload += if used.fits_in(capacity) { 0.0 } else { 5.0 };
            unserved += (used.cpu - capacity.cpu).max(0.0) / 12.0;
            node_hours += 1.0 / 12.0;
        }
    }
    assert_eq!(
        events.count(),
        placed.len(),
        "every pod ends with the trace"
    );
    [overload, pending, unserved, node_hours]
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 8, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn totals_agree_with_a_recount_from_the_events(seed in 0..1000u64, load in 0.7..1.6) {
        let (trace, fleet) = crowded(seed, load);
        for kind in policy::all() {
            let (events, outcome) = replay(&trace, &fleet, &Choice::shipped(kind));
            let totals = [outcome.overload_minutes, outcome.pending_pod_minutes, outcome.unserved_core_hours, outcome.node_hours];
            for (total, recounted) in totals.into_iter().zip(recount(&trace, &fleet, &events)) {
                prop_assert!((total - recounted).abs() < 1e-6, "{}: {total} and {recounted}", kind.name);
            }
        }
    }

    /// Changing the step of the decision itself also catches a policy that sees the present.
    #[test]
    fn no_decision_depends_on_demand_from_its_own_step_on(seed in 0..1000u64, from in 20..280usize) {
        let (trace, fleet) = crowded(seed, 0.9);
        let mut other = trace.clone();
        for pod in &mut other.pods {
            let changed = |(step, &demand)| if step < from { demand } else { Resources::new(5.0, GIB) };
            pod.demand = (pod.start..).zip(&*pod.demand).map(changed).collect();
        }
        for kind in policy::all() {
            let [ours, theirs] = [&trace, &other].map(|trace| {
                let (mut events, _) = replay(trace, &fleet, &Choice::shipped(kind));
                events.retain(|event| event.time <= from as f64 * 300.0);
                events
            });
            prop_assert!(ours == theirs, "{}", kind.name);
        }
    }
}
