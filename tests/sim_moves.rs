//! Moves in the simulated world: their accounting, and that they help.

use std::collections::BTreeMap;

use plimsoll::engine::model::Resources;
use plimsoll::sim::fleet::Fleet;
use plimsoll::sim::moves::{Moving, reproduce};
use plimsoll::sim::policy::{self, Choice};
use plimsoll::sim::sizing;
use plimsoll::sim::trace::builtin::{Size, generate_with};
use plimsoll::sim::trace::{Options, Pod, Trace};
use plimsoll::sim::world::{Event, EventKind, Outcome, Scenario, Timing};

const DAY: usize = 288;

/// With no restarts, so that only moves can mend a bad placement.
fn trace() -> Trace {
    let options = Options {
        pod_lifetime: 0.0,
        ..Options::default()
    };
    generate_with(1, Size::default(), &options)
}

fn run(
    trace: &Trace,
    load: f64,
    policy: &str,
    moving: Moving,
    steps: usize,
) -> (Outcome, Vec<Event>, Fleet) {
    let nodes = sizing::nodes_for_load(trace, trace.node_size, load);
    let (fleet, mut events) = (Fleet::equal(nodes, trace.node_size).unwrap(), Vec::new());
    let scenario = Scenario {
        trace,
        fleet: &fleet,
        timing: Timing::default(),
        incidents: &[],
        seed: 1,
        counted: 0..steps,
    };
    let outcome = scenario.run(
        &Choice::parse_for(policy, moving, &[""; 0]).unwrap(),
        &mut events,
    );
    (outcome, events, fleet)
}

#[test]
fn every_policys_events_account_for_its_evictions_and_keep_within_requests() {
    let (trace, mut movers) = (trace(), 0);
    for kind in policy::all() {
        let (outcome, events, fleet) = run(&trace, 0.6, kind.name, Moving::Consolidate, DAY / 3);
        let (mut hosts, mut evictions, mut lost) = (BTreeMap::new(), 0.0, 0.0);
        for Event {
            time,
            kind,
            pod,
            node,
        } in events
        {
            if kind == EventKind::Place {
                assert_eq!(hosts.insert(pod, node), None);
                let there = hosts.iter().filter(|(_, host)| **host == node);
                let requested: Resources = there.map(|(&it, _)| trace.pods[it].requests).sum();
                assert!(requested.fits_in(fleet.nodes[node].capacity));
            } else {
                assert_eq!(hosts.remove(&pod), Some(node));
            }
            if kind == EventKind::Evict {
                evictions += 1.0;
                lost += trace.pods[pod]
                    .demand_at((time / trace.step) as usize)
                    .unwrap()
                    .cpu
                    / 60.0;
            }
        }
        assert_eq!(outcome.evictions, evictions, "{}", kind.name);
        assert!(
            (outcome.restart_core_hours - lost).abs() < 1e-6,
            "{}",
            kind.name
        );
        movers += usize::from(evictions > 0.0);
    }
    assert!(movers > policy::all().count() / 2);
}

#[test]
fn rebalancing_cuts_overload_and_consolidating_cuts_node_hours() {
    let trace = trace();
    let outcome = |load, moving| run(&trace, load, "plimsoll", moving, 2 * DAY).0;
    let [still, moved] = [Moving::Never, Moving::Rebalance].map(|it| outcome(0.8, it));
    assert_eq!(still.evictions, 0.0);
    assert!(
        moved.overload_minutes < still.overload_minutes / 2.0,
        "{still:?} {moved:?}"
    );
    let [spread, packed] = [Moving::Rebalance, Moving::Consolidate].map(|it| outcome(0.4, it));
    assert!(
        packed.node_hours < 0.8 * spread.node_hours,
        "{spread:?} {packed:?}"
    );
}

#[test]
fn first_fit_keeps_a_vm_off_hosts_with_slower_cores_and_meters_the_rest() {
    let vm = |cores: f64| Pod {
        name: cores.to_string().into(),
        workload: cores.to_string().into(),
        requests: Resources::new(cores, 0.0),
        start: 0,
        demand: [Resources::ZERO; 12].into(),
    };
    let trace = Trace {
        step: 300.0,
        steps: 12,
        workloads: Vec::new(),
        pods: [2.5, 2.0, 1.0].map(vm).into(),
        node_size: Resources::ZERO,
    };
    let fleet = &Fleet::load("planetlab-800").unwrap();
    let scenario = Scenario {
        trace: &trace,
        fleet,
        timing: Timing::default(),
        incidents: &[],
        seed: 1,
        counted: 0..12,
    };
    // The two large VMs share a G5 and the small one has a G4, both idle for an hour.
    let outcome = reproduce::first_fit(&scenario).unwrap();
    assert!((outcome.energy_kwh - (93.7 + 86.0) / 1e3).abs() < 1e-9);
}
