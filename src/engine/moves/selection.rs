//! Which of a hot node's pods is tried first.

use std::hash::BuildHasher;

use foldhash::fast::FixedState;
use serde::Deserialize;

use crate::engine::Engine;
use crate::engine::history::slot_of;
use crate::engine::model::{Resource, Seconds};
use crate::engine::state::PodState;

/// How many buckets a correlation looks back over.
const CORRELATED_OVER: u64 = 30;

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Selection {
    /// The pod whose move saves most risk.
    #[default]
    Risk,
    /// Minimum migration time: the pod with least memory in use.
    Mmt,
    /// Maximum correlation: the pod whose CPU use most follows that of the others.
    Mc,
    /// Random selection.
    Rs,
}

impl Engine {
    /// Lower goes first.
    pub(super) fn turn_of(&self, pod: &PodState, risk_saved: f64, now: Seconds) -> f64 {
        match self.settings.moves.selection {
            Selection::Risk => -risk_saved,
            Selection::Mmt => pod.gauge.fresh(Resource::Memory, now).unwrap_or(f64::MAX),
            Selection::Mc => -self.correlation_of(pod),
            Selection::Rs => FixedState::default().hash_one((&pod.uid, now.to_bits())) as f64,
        }
    }

    fn correlation_of(&self, pod: &PodState) -> f64 {
        let Some(learned) = self.workloads.learned(pod.workload, Resource::Cpu) else {
            return 0.0;
        };
        let history = self.workloads.series(pod.workload, Resource::Cpu);
        let all = self.nodes[pod.node].outlook.cpu.series();
        let bucket = self.workloads.calendar.bucket();
        let slots = (bucket.saturating_sub(CORRELATED_OVER - 1)..=bucket).map(slot_of);
        correlation_with_rest(slots.map(|slot| {
            let mut own = [0.0];
            history.add_to(&mut own, slot, learned.fill);
            (own[0].into(), all[slot].into())
        }))
    }
}

/// Pearson's correlation between a part and the rest, from pairs of the part and the whole.
///
/// The original MC regresses each VM on all the others, which fits any series exactly once a
/// host has as many VMs as samples. Their sum is what overloads the host.
pub fn correlation_with_rest(samples: impl Iterator<Item = (f64, f64)>) -> f64 {
    let pairs: Vec<_> = samples.map(|(part, whole)| [part, whole - part]).collect();
    let means = [0, 1].map(|at| pairs.iter().map(|it| it[at]).sum::<f64>() / pairs.len() as f64);
    let product = |a: usize, b: usize| -> f64 {
        let products = pairs
            .iter()
            .map(|it| (it[a] - means[a]) * (it[b] - means[b]));
        products.sum()
    };
    let correlation = product(0, 1) / (product(0, 0) * product(1, 1)).sqrt();
    if correlation.is_finite() {
        correlation
    } else {
        0.0
    }
}

#[cfg(test)]
mod tests {
    use super::correlation_with_rest;

    #[test]
    fn correlation_matches_a_worked_example() {
        let of = |part: [f64; 4], rest: [f64; 4]| {
            correlation_with_rest(part.into_iter().zip(rest).map(|(a, b)| (a, a + b)))
        };
        // Products of the deviations sum to 4, and the squares to 5 and 5.
        assert!((of([1.0, 2.0, 3.0, 4.0], [1.0, 3.0, 2.0, 4.0]) - 0.8).abs() < 1e-12);
        assert_eq!(of([1.0; 4], [1.0, 3.0, 2.0, 4.0]), 0.0);
    }
}
