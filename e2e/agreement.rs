//! The simulator against the real thing.

use crate::harness::cluster::Cluster;
use crate::harness::replay::{ARMS, Scenario, total};

const SIMULATED_RUNS: u64 = 24;

/// One run on a control plane is one draw of the order of arrivals and of the scheduler's ties.
/// If the simulator is right, it lies among the simulator's own draws of those. With 24 of them,
/// a normal draw is over 4.5 of their deviations from their mean about once in 5,000 runs.
const TOLERATED_DEVIATIONS: f64 = 4.5;

#[test]
#[ignore = "its clock needs two free cores: make test-agreement"]
fn a_real_control_plane_and_the_simulator_agree_on_overload() {
    let mut scenario = Scenario::built_in();
    scenario.keep_days(3.0);
    scenario.nodes = 10;
    let outcome = scenario.play(&Cluster::start(), |_| ());
    assert_eq!(outcome.unbound, [0, 0]);

    for arm in ARMS {
        let real = total(&outcome.report, arm, |node| node.overload_minutes);
        let runs = scenario.simulate(arm, SIMULATED_RUNS);
        let mean = runs.iter().sum::<f64>() / runs.len() as f64;
        let squares: f64 = runs.iter().map(|run| (run - mean).powi(2)).sum();
        let deviation = (squares / (runs.len() - 1) as f64).sqrt();
        println!("{arm}: {real:.0} real, {mean:.0} ± {deviation:.0} simulated");
        assert!((real - mean).abs() <= TOLERATED_DEVIATIONS * deviation);
    }
}
