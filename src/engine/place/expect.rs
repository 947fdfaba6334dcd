//! What one pod is expected to use of one resource.

use crate::engine::Engine;
use crate::engine::history::{Learned, WorkloadId};
use crate::engine::model::{MIB, Pod, Resource, Resources, Seconds, Workload};
use crate::engine::state::PodState;

/// Until a pod is this old, its samples can only raise its estimate: it may still be loading.
pub const WARM_UP: Seconds = 480.0;

/// The doubt about an estimate, as a share of it. It shrinks as buckets are seen.
const DOUBT: f64 = 0.1;
/// Even a pod that has never used anything should avoid a hot node.
pub const LEAST: Resources = Resources::new(0.002, 2.0 * MIB);

#[derive(Clone, Copy, Debug, Default)]
pub struct Expectation {
    /// The history that it adds to its node's past, if it has one.
    pub learned: Option<Learned>,
    /// What it adds to every moment of that past: a margin, or its whole estimate.
    pub flat: f64,
    pub now: f64,
    /// The low end of its usual use.
    pub low: f64,
    pub basis: Basis,
}

/// How `Expectation::now` relates to the node's own sample.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Basis {
    /// The pod is not running yet, so the sample does not hold it.
    #[default]
    InFlight,
    /// The sample holds this much of it.
    Measured(f64),
    /// It is new and unmeasured, so the sample may hold any part of it.
    Warming,
    /// It is unmeasured, but has run long enough for the sample to hold it.
    Settled,
}

impl Expectation {
    pub fn mean(&self) -> f64 {
        self.flat + self.learned.map_or(0.0, |learned| learned.mean)
    }

    pub fn peak(&self) -> f64 {
        self.flat + self.learned.map_or(0.0, |learned| learned.peak)
    }
}

impl Engine {
    /// For a pod that is still to be placed.
    pub(super) fn expect_new(&self, pod: &Pod, resource: Resource) -> Expectation {
        let id = self.workloads.find(&pod.workload);
        let mut expected =
            self.expect_unmeasured(&pod.workload, id, resource, pod.request[resource]);
        expected.flat = expected.flat.max(LEAST[resource]);
        expected.now = expected.now.max(LEAST[resource]);
        expected
    }

    pub(in crate::engine) fn expect(
        &self,
        pod: &PodState,
        resource: Resource,
        node_is_measured: bool,
        now: Seconds,
    ) -> Expectation {
        let (workload, request) = (self.workloads.name(pod.workload), pod.request[resource]);
        let expected = self.expect_unmeasured(workload, Some(pod.workload), resource, request);
        let Some(since) = pod.running_since() else {
            return expected;
        };
        let measured = pod.gauge.fresh(resource, now);
        // Stamps and start times come from the same clock, which may not be ours.
        let clock = measured.and(pod.gauge.stamp()).unwrap_or(now);
        let is_warm = clock - since >= pod.setup_time + WARM_UP;

        let (basis, now) = match (measured, is_warm) {
            (Some(used), true) => (Basis::Measured(used), used),
            (Some(used), false) => (Basis::Measured(used), used.max(expected.now)),
            (None, false) => (Basis::Warming, expected.now),
            (None, true) if !node_is_measured => (Basis::Settled, expected.now.max(request)),
            (None, true) if expected.learned.is_some() => (Basis::Settled, expected.now),
            // The node's sample says more than a guess could.
            (None, true) => (Basis::Settled, 0.0),
        };
        let (flat, low) = match expected.learned {
            Some(_) => (expected.flat, expected.low),
            None => (now, measured.unwrap_or(expected.low.min(now))),
        };
        Expectation {
            flat,
            now,
            low,
            basis,
            ..expected
        }
    }

    fn expect_unmeasured(
        &self,
        workload: &Workload,
        id: Option<WorkloadId>,
        resource: Resource,
        request: f64,
    ) -> Expectation {
        let learned = id.and_then(|id| self.workloads.learned(id, resource));
        let (flat, now, low) = match learned {
            Some(learned) => {
                let scale = learned.mean.max(learned.recent);
                let margin = DOUBT * scale / f64::from(learned.buckets_seen).sqrt();
                (margin, learned.recent + margin, learned.mean)
            }
            None => {
                let likely = self.workloads.guess(workload, resource, request);
                let seen = id.map_or(0.0, |id| self.workloads.series(id, resource).peak());
                let high = likely.max(request).max(seen) * (1.0 + DOUBT);
                (high, high, likely)
            }
        };
        Expectation {
            learned,
            flat,
            now,
            low,
            basis: Basis::InFlight,
        }
    }
}
