//! The rebalancers and detectors against values from the peers' own tests, or worked by hand.

use super::detector::{self, Detector};
use super::paired::{Classes, Usage};
use super::{descheduler, low_node_load};
use crate::engine::model::Resources;
use crate::sim::fleet::Fleet;
use crate::sim::trace::Pod;
use crate::sim::world::{Cluster, Eviction};

fn fleet(nodes: usize, cores: f64) -> Fleet {
    Fleet::equal(nodes, Resources::new(cores, cores)).unwrap()
}

/// Each node's pods, by their requests in cores, with memory in proportion.
fn cluster<'a>(fleet: &'a Fleet, nodes: &[&[f64]]) -> Cluster<'a> {
    let mut cluster = Cluster::new(fleet);
    for (node, pods) in nodes.iter().enumerate() {
        for &cores in *pods {
            let requests = Resources::new(cores, cores);
            let (name, workload, demand) = ("pod".into(), "pod".into(), [requests].into());
            let pod = cluster.create(
                &Pod {
                    name,
                    workload,
                    requests,
                    start: 0,
                    demand,
                },
                requests,
            );
            cluster.bind(pod, node);
        }
    }
    cluster
}

fn classes(cluster: &Cluster, usage: &Usage, low: f64, high: f64) -> Classes {
    Classes::new(
        cluster,
        usage,
        Resources::new(low, low),
        Resources::new(high, high),
    )
}

fn pods(evictions: Vec<Eviction>) -> Vec<usize> {
    evictions.iter().map(|it| it.pod).collect()
}

#[test]
fn low_node_load_takes_the_smallest_pod_that_is_enough() {
    let fleet = fleet(2, 10.0);
    let cluster = cluster(&fleet, &[&[3.0, 2.0, 1.0, 3.0], &[1.0]]);
    let usage = Usage::requested(&cluster);
    let classes = classes(&cluster, &usage, 0.45, 0.75);
    assert_eq!(pods(low_node_load::pass(&cluster, &usage, classes)), [1]);
}

#[test]
fn descheduler_evicts_until_the_node_is_cool_or_the_room_is_gone() {
    let fleet = fleet(3, 4.0);
    let hot = cluster(&fleet, &[&[0.4; 8], &[0.4], &[1.6]]);
    let usage = Usage::requested(&hot);
    let classes = classes(&hot, &usage, 0.3, 0.5);
    assert_eq!(
        pods(descheduler::low_pass(&hot, &usage, classes, false)),
        [0, 1, 2]
    );

    let idle = cluster(&fleet, &[&[0.4], &[0.3, 0.3], &[3.5]]);
    assert_eq!(pods(descheduler::high_pass(&idle, 0.2, false)), [0, 1]);
}

#[test]
fn the_spreads_and_the_line_match_worked_examples() {
    assert_eq!(detector::mad(&[1.0, 1.0, 2.0, 2.0, 4.0, 6.0, 9.0]), 1.0);
    assert_eq!(detector::iqr(&[7.0, 1.0, 3.0, 5.0, 9.0, 11.0, 13.0]), 8.0);
    let line = std::array::from_fn(|at| 0.1 + 0.05 * at as f64);
    assert!((detector::extrapolate(&line) - 0.6).abs() < 1e-12);
    let clumps = [0.0, 1.0, 2.0, 10.0, 20.0, 22.0, 30.0, 32.0, 40.0, 42.0];
    assert_eq!(detector::centres(&clumps), [1.0, 10.0, 21.0, 31.0, 41.0]);
}

#[test]
fn an_adaptive_threshold_falls_as_the_load_varies() {
    let ending_at = |swing: f64| -> Vec<f64> {
        let past = (0..29).map(|at| 0.5 + swing * f64::from(at % 5 - 2));
        past.chain([0.85]).collect()
    };
    for detector in [Detector::Mad(2.5), Detector::Iqr(1.5), Detector::Atea(2.5)] {
        assert!(!detector.judge(&ending_at(0.01)).is_overloaded);
        assert!(detector.judge(&ending_at(0.1)).is_overloaded);
    }
}
