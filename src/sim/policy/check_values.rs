//! The peers' rules against values from their own unit tests, or worked by hand from their source.

use super::crane::{Annotations, Dynamic};
use super::koordinator::LoadAware;
use super::scheduler::{Balanced, Plugin, Stock, round, used_score};
use super::trimaran::{Packing, Risk};
use super::window::{Rolling, Statistic};
use super::{Choice, Setup};
use crate::engine::model::{GIB, Resources};
use crate::sim::fleet::Fleet;
use crate::sim::trace::Pod;
use crate::sim::world::{Cluster, PodSample, PodSpec, UsageRound};

fn one_node(cpu: f64, memory: f64) -> Fleet {
    Fleet::equal(1, Resources::new(cpu, memory)).unwrap()
}

fn setup(fleet: &Fleet) -> Setup<'_> {
    Setup {
        fleet,
        step: 60.0,
        seed: 1,
    }
}

fn plugin<P>(new: fn(&Setup, &Choice) -> P, fleet: &Fleet, name: &str, settings: &[&str]) -> P {
    new(&setup(fleet), &Choice::parse(name, settings).unwrap())
}

fn pod(cluster: &mut Cluster, cpu: f64, memory: f64) -> PodSpec {
    let requests = Resources::new(cpu, memory);
    let pod = Pod {
        name: "pod".into(),
        workload: "pod".into(),
        requests,
        start: 0,
        demand: [requests].into(),
    };
    let id = cluster.create(&pod, requests);
    cluster.pod(id).clone()
}

fn usage(time: f64, cpu: f64, memory: f64) -> UsageRound {
    UsageRound {
        time,
        nodes: vec![Resources::new(cpu, memory)],
        pods: Vec::new(),
    }
}

#[test]
fn kube_scheduler_scores() {
    for (cores, expected) in [
        (4.0, [37.0, 62.0, 87.0, 68.0]),
        (6.0, [50.0, 50.0, 100.0, 75.0]),
    ] {
        let fleet = one_node(cores, 10_000.0);
        let mut cluster = Cluster::new(&fleet);
        let pod = pod(&mut cluster, 3.0, 5000.0);
        let least = Stock {
            balanced: None,
            ..Stock::SHIPPED
        };
        let most = Stock {
            strategy: used_score,
            ..least
        };
        let scores = [
            least.score(&cluster, &pod, 0),
            most.score(&cluster, &pod, 0),
            Balanced::Old.score(&cluster, &pod, 0),
            Balanced::New.score(&cluster, &pod, 0),
        ];
        assert_eq!(scores, expected);
    }
}

#[test]
fn kube_scheduler_counts_unset_requests_and_skips_balancing_them() {
    let fleet = one_node(1.0, 1000.0 * 1024.0 * 1024.0);
    let mut cluster = Cluster::new(&fleet);
    let pod = pod(&mut cluster, 0.0, 0.0);
    assert_eq!(Stock::SHIPPED.score(&cluster, &pod, 0), 85.0);
}

#[test]
fn target_load_packing_peaks_at_its_target() {
    let fleet = one_node(100.0, GIB);
    for (used, expected) in [
        (0.0, 40.0),
        (40.0 - 1e-6, 100.0),
        (50.0, 33.0),
        (130.0, 0.0),
    ] {
        let mut cluster = Cluster::new(&fleet);
        let pod = pod(&mut cluster, 1e-9, 0.0);
        let mut packing = plugin(Packing::new, &fleet, "trimaran-packing", &[]);
        packing.observe(&cluster, &usage(0.0, used, 0.0));
        assert_eq!(packing.score(&cluster, &pod, 0), expected, "{used}%");
    }
}

#[test]
fn target_load_packing_counts_pods_in_flight_for_a_minute() {
    let fleet = one_node(8.0, GIB);
    let mut cluster = Cluster::new(&fleet);
    let in_flight = pod(&mut cluster, 0.5 / 1.5, 0.0);
    cluster.bind(in_flight.id, 0);
    let pod = pod(&mut cluster, 0.5, 0.0);
    let mut packing = plugin(Packing::new, &fleet, "trimaran-packing", &[]);
    packing.observe(&cluster, &usage(59.0, 1.0, 0.0));
    assert_eq!(packing.score(&cluster, &pod, 0), 82.0);
    packing.observe(&cluster, &usage(61.0, 1.0, 0.0));
    assert_eq!(packing.score(&cluster, &pod, 0), 73.0);
}

#[test]
fn load_variation_risk_balancing() {
    let fleet = one_node(100.0, GIB);
    let mut cluster = Cluster::new(&fleet);
    let pod = pod(&mut cluster, 10.0, 0.0);
    let mut risk = plugin(Risk::new, &fleet, "trimaran-risk", &[]);
    // A mean of 40 and a deviation of 36.
    risk.observe(&cluster, &usage(0.0, 4.0, 0.0));
    risk.observe(&cluster, &usage(60.0, 76.0, 0.0));
    assert_eq!(risk.score(&cluster, &pod, 0), 57.0);
    let sensitive = plugin(Risk::new, &fleet, "trimaran-risk", &["sensitivity=2"]);
    assert_eq!(round(sensitive.resource_score(0.1, 0.36)), 65.0);
}

#[test]
fn koordinator_estimates_scores_and_filters() {
    let fleet = one_node(96.0, 512.0 * GIB);
    let mut cluster = Cluster::new(&fleet);
    let load_aware = plugin(LoadAware::new, &fleet, "koordinator", &[]);
    let estimate = load_aware.estimate(&pod(&mut cluster, 4.0, 8.0 * GIB));
    assert_eq!(
        (estimate.cpu, estimate.memory.round()),
        (3.4, 6_012_954_214.0)
    );

    let pod = pod(&mut cluster, 16.0, 32.0 * GIB);
    for (cpu, memory, score, admitted) in [
        (0.0, 0.0, 90.0, true),
        (32.0, 10.0, 72.0, true),
        (50.0, 10.0, 63.0, false),
    ] {
        let mut load_aware = plugin(LoadAware::new, &fleet, "koordinator", &[]);
        load_aware.observe(&cluster, &usage(0.0, cpu, memory * GIB));
        assert_eq!(load_aware.score(&cluster, &pod, 0), score);
        assert_eq!(load_aware.admits(&cluster, &pod, 0), admitted);
    }
}

#[test]
fn koordinator_tops_a_new_pod_up_to_its_estimate() {
    let fleet = one_node(100.0, 1e6 * GIB);
    let mut cluster = Cluster::new(&fleet);
    let placed = pod(&mut cluster, 40.0, 0.0);
    cluster.bind(placed.id, 0);
    let next = pod(&mut cluster, 20.0, 0.0);
    cluster.now = 300.0;
    let sample = PodSample {
        pod: placed.id,
        node: 0,
        usage: Resources::new(10.0, 0.0),
    };
    let measured = UsageRound {
        pods: vec![sample],
        ..usage(240.0, 10.0, 0.0)
    };
    // CPU in use is 10 + 17, and 24 more while the estimate lasts. Memory scores 99.
    for (setting, score) in [("estimate-minutes=0", 86.0), ("estimate-minutes=10", 74.0)] {
        let mut load_aware = plugin(LoadAware::new, &fleet, "koordinator", &[setting]);
        load_aware.observe(&cluster, &measured);
        assert_eq!(load_aware.score(&cluster, &next, 0), score);
    }
}

#[test]
fn crane_scores_three_windows_less_heat() {
    let fleet = one_node(1.0, 1.0);
    let mut cluster = Cluster::new(&fleet);
    let pod = pod(&mut cluster, 0.1, 0.1);
    let mut dynamic = plugin(Dynamic::new, &fleet, "crane", &[]);
    let loads = [(0.4, 0.3), (0.5, 0.35), (0.6, 0.4)].map(|(c, m)| Resources::new(c, m));
    for (binds, score) in [([0, 0], 55.0), ([7, 3], 35.0)] {
        dynamic.annotations[0] = Annotations { loads, binds };
        assert_eq!(dynamic.score(&cluster, &pod, 0), score);
    }
}

#[test]
fn crane_learns_of_load_and_binds_only_at_a_refresh() {
    let fleet = one_node(1.0, 1.0);
    let mut cluster = Cluster::new(&fleet);
    let pod = pod(&mut cluster, 0.1, 0.1);
    let mut dynamic = plugin(Dynamic::new, &fleet, "crane", &[]);
    dynamic.observe(&cluster, &usage(0.0, 0.0, 0.0));
    for time in [10.0, 130.0, 170.0] {
        dynamic.placed(time, 0);
    }
    for time in [60.0, 120.0] {
        dynamic.observe(&cluster, &usage(time, 1.0, 0.0));
        assert!(dynamic.admits(&cluster, &pod, 0));
    }
    dynamic.observe(&cluster, &usage(180.0, 1.0, 0.0));
    assert!(!dynamic.admits(&cluster, &pod, 0));
    assert_eq!(dynamic.annotations[0].binds, [3, 2]);
}

#[test]
fn rolling_statistics_match_a_recomputation() {
    let fleet = one_node(1.0, 1.0);
    let samples: Vec<f64> = (0..200).map(|i| f64::from(i * 37 % 23)).collect();
    let statistics = [
        Statistic::Mean,
        Statistic::Deviation,
        Statistic::Percentile(90.0),
    ];
    let mut rolling = statistics.map(|s| Rolling::new(&setup(&fleet), 10.0, s));
    for (index, &sample) in samples.iter().enumerate() {
        let mut window = samples[index.saturating_sub(9)..=index].to_vec();
        window.sort_by(f64::total_cmp);
        let count = window.len() as f64;
        let mean = window.iter().sum::<f64>() / count;
        let variance = window.iter().map(|x| (x - mean).powi(2)).sum::<f64>() / count;
        let p90 = window[(window.len() * 9).div_ceil(10) - 1];
        for (rolling, expected) in rolling.iter_mut().zip([mean, variance.sqrt(), p90]) {
            rolling.push(&[Resources::new(sample, 0.0)]);
            assert!((rolling.of(0).cpu - expected).abs() < 1e-9);
        }
    }
}
