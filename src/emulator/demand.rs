//! What a pod would use if its node had room.

use std::collections::HashMap;
use std::f64::consts::TAU;
use std::sync::Arc;

use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64Mcg;

use super::pod::Behaviour;
use crate::engine::model::{MIB, PerResource, Resources, Seconds};
use crate::sim::trace::{self, DAY, Trace};

/// What a pod without requests is scaled to.
const SMALL_POD: Resources = Resources::new(0.1, 128.0 * MIB);

/// The trace pods that one replica of a workload plays in turn. Never empty.
type Lane = Arc<[trace::Pod]>;

/// A trace, arranged for replicas to play.
pub struct Script {
    pub step: Seconds,
    steps: usize,
    lanes: HashMap<Arc<str>, Vec<Lane>>,
}

pub struct Demand {
    fixed: PerResource<Option<f64>>,
    source: Source,
}

enum Source {
    Recorded(Lane),
    Daily {
        size: Resources,
        peak_at: f64,
        noise_seed: u64,
    },
}

impl Script {
    pub fn new(trace: Trace) -> Self {
        let lanes = trace.workloads.iter().map(|workload| {
            let mut lanes: Vec<Vec<trace::Pod>> = Vec::new();
            for pod in workload.pods.iter().map(|&index| &trace.pods[index]) {
                let is_free = |lane: &&mut Vec<trace::Pod>| {
                    lane.last().is_some_and(|last| last.end() <= pod.start)
                };
                match lanes.iter_mut().find(is_free) {
                    Some(lane) => lane.push(pod.clone()),
                    None => lanes.push(vec![pod.clone()]),
                }
            }
            let lanes = lanes.into_iter().map(Lane::from);
            (workload.name.clone(), lanes.collect())
        });
        Self {
            lanes: lanes.collect(),
            step: trace.step,
            steps: trace.steps.max(1),
        }
    }

    /// The demand of the workload's replica of that number.
    pub fn cast(&self, behaviour: &Behaviour, replica: usize) -> Demand {
        let source = match self.lanes.get(behaviour.workload.as_str()) {
            Some(lanes) => Source::Recorded(lanes[replica % lanes.len()].clone()),
            None => {
                let seed = u64::from(crc32fast::hash(behaviour.workload.as_bytes()));
                Source::Daily {
                    size: Resources::from_fn(|resource| match behaviour.requests[resource] {
                        0.0 => SMALL_POD[resource],
                        requested => requested,
                    }),
                    peak_at: Pcg64Mcg::seed_from_u64(seed).random(),
                    noise_seed: (seed + replica as u64) << 32,
                }
            }
        };
        Demand {
            fixed: behaviour.fixed_use,
            source,
        }
    }

    /// The trace repeats when it runs out.
    pub fn demand_at(&self, demand: &Demand, step: usize) -> Resources {
        let scripted = match &demand.source {
            Source::Recorded(lane) => nearest_recorded(lane, step % self.steps),
            &Source::Daily {
                size,
                peak_at,
                noise_seed,
            } => {
                let phase = step as f64 * self.step / DAY - peak_at;
                let height = (0.5 + 0.5 * (TAU * phase).cos()).powi(2);
                let mut noise = Pcg64Mcg::seed_from_u64(noise_seed ^ step as u64);
                Resources::new(
                    size.cpu * (0.2 + 1.3 * height) * noise.random_range(0.9..1.1),
                    size.memory * (0.6 + 0.2 * height),
                )
            }
        };
        Resources::from_fn(|resource| demand.fixed[resource].unwrap_or(scripted[resource]))
    }
}

/// A replica that runs where the trace has none holds the last value before, or else the first.
fn nearest_recorded(lane: &[trace::Pod], step: usize) -> Resources {
    let begun = lane.partition_point(|pod| pod.start <= step);
    let pod = &lane[begun.saturating_sub(1)];
    pod.demand[step.clamp(pod.start, pod.end() - 1) - pod.start]
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sim::trace::builtin::{Size, generate};

    #[test]
    fn a_workloads_replicas_together_play_what_the_trace_holds() {
        let size = Size {
            workloads: 8,
            days: 3,
        };
        let trace = generate(3, size);
        let script = Script::new(trace.clone());
        for workload in &trace.workloads {
            let behaviour = Behaviour {
                workload: workload.name.to_string(),
                ..Behaviour::default()
            };
            for step in 0..trace.steps {
                let recorded: Vec<_> = trace.replicas_at(workload, step).collect();
                let played = (0..recorded.len()).map(|replica| {
                    let demand = script.cast(&behaviour, replica);
                    script.demand_at(&demand, step + trace.steps).cpu
                });
                let recorded = recorded.iter().map(|(_, demand)| demand.cpu);
                assert!((played.sum::<f64>() - recorded.sum::<f64>()).abs() < 1e-9);
            }
        }
    }

    #[test]
    fn a_pod_outside_the_trace_swings_daily_about_its_request() {
        let script = Script::new(Trace::new(300.0, Vec::new(), Resources::ZERO));
        let behaviour = Behaviour {
            workload: "shop".to_owned(),
            requests: Resources::new(2.0, 0.0),
            fixed_use: PerResource::new(None, Some(7.0)),
            ..Behaviour::default()
        };
        let demand = script.cast(&behaviour, 0);
        let day: Vec<_> = (0..288).map(|s| script.demand_at(&demand, s)).collect();
        assert!(day.iter().all(|d| d.memory == 7.0 && d.cpu < 3.3));
        assert!(day.iter().any(|d| d.cpu < 0.5) && day.iter().any(|d| d.cpu > 2.7));
    }
}
