//! One policy against each peer at its best settings.

mod curves;
mod tuning;
mod words;

use std::ops::Range;

pub use curves::Curves;
use indicatif::ProgressBar;
use parking_lot::Mutex;
use rayon::prelude::*;
use serde::Serialize;

use super::fleet::Fleet;
use super::incidents::Incident;
use super::moves::Moving;
use super::policy::{Choice, PEERS};
use super::sizing;
use super::trace::Trace;
use super::world::{Outcome, Scenario, Timing};
use crate::engine::model::Resources;

/// The same trace, cut into pods with each seed.
pub type Draws = [(u64, Trace)];

#[derive(Clone)]
pub struct Contest<'a> {
    pub draws: &'a Draws,
    pub fleet: &'a Fleet,
    pub timing: Timing,
    pub incidents: &'a [Incident],
    /// The steps on which peers' settings are judged.
    pub tuned: Range<usize>,
    /// The steps that are reported.
    pub counted: Range<usize>,
    /// How many settings of each peer to try. With 1, peers run as shipped.
    pub budget: usize,
}

#[derive(Serialize)]
pub struct Comparison {
    pub nodes: usize,
    /// The share of the fleet that the p99 of total demand fills.
    pub load: Resources,
    pub seeds: Vec<u64>,
    pub tuned_hours: [f64; 2],
    pub counted_hours: [f64; 2],
    pub policy: Entry,
    /// Best first.
    pub peers: Vec<Entry>,
    pub best_peer: &'static str,
    /// The best peer's overload over the policy's; `None` if the policy has none.
    pub overload_ratio: Option<f64>,
    pub unserved_ratio: Option<f64>,
    /// Only for a policy that consolidates.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub curves: Option<Curves>,
}

#[derive(Serialize)]
pub struct Entry {
    pub name: &'static str,
    pub settings: Choice,
    pub settings_tried: usize,
    /// The mean over seeds.
    #[serde(flatten)]
    pub outcome: Outcome,
    /// The sample standard deviation over seeds; `None` with one seed.
    pub overload_minutes_sd: Option<f64>,
    pub overload_minutes_by_seed: Vec<f64>,
}

impl Comparison {
    pub fn entries(&self) -> impl Iterator<Item = &Entry> {
        [&self.policy].into_iter().chain(&self.peers)
    }
}

impl Contest<'_> {
    /// How far [`Self::run`] advances its progress bar.
    pub fn evaluations(&self) -> u64 {
        (PEERS.len() * self.budget + 1) as u64
    }

    pub fn run(&self, policy: &Choice, progress: &ProgressBar) -> Comparison {
        // A peer that consolidates is tuned for the fewest node-hours at the policy's overload.
        let bar = |steps: &Range<usize>| {
            let is_set = policy.moving == Moving::Consolidate && !steps.is_empty();
            is_set.then(|| curves::overload(&Outcome::mean(&self.outcomes(policy, steps))))
        };
        let (tuning_bar, counted_bar) = rayon::join(|| bar(&self.tuned), || bar(&self.counted));
        let all_tried = Mutex::new(Vec::new());
        let tuned_peer = |kind| {
            let shipped = Choice::shipped_for(kind, policy.moving);
            let (best, tried) = tuning::search(shipped.clone(), self.budget, |choice| {
                let outcome = Outcome::mean(&self.outcomes(choice, &self.tuned));
                all_tried.lock().push((choice.clone(), outcome));
                progress.inc(1);
                self.rank(&outcome, tuning_bar)
            });
            // Tuning can overfit. It must never leave a peer worse off than as it ships.
            let mut finalists = vec![best, shipped];
            finalists.dedup();
            let entries = finalists
                .into_iter()
                .map(|choice| self.entry(choice, tried.max(1)));
            let entry = entries.min_by_key(|entry| self.rank(&entry.outcome, counted_bar));
            progress.inc((self.budget - tried) as u64);
            entry.expect("there is a finalist")
        };
        let (policy, mut peers): (_, Vec<_>) = rayon::join(
            || self.entry(policy.clone(), 1),
            || PEERS.into_par_iter().map(tuned_peer).collect(),
        );
        progress.inc(1);
        peers.sort_by_key(|peer| self.rank(&peer.outcome, counted_bar));
        let ratio = |total: fn(&Outcome) -> f64| {
            Some(total(&peers[0].outcome) / total(&policy.outcome)).filter(|r| r.is_finite())
        };
        let trace = &self.draws[0].1;
        Comparison {
            nodes: self.fleet.nodes.len(),
            load: sizing::load(trace, self.fleet),
            seeds: self.draws.iter().map(|(seed, _)| *seed).collect(),
            tuned_hours: trace.hours(&self.tuned),
            counted_hours: trace.hours(&self.counted),
            best_peer: peers[0].name,
            overload_ratio: ratio(|outcome| outcome.overload_minutes),
            unserved_ratio: ratio(|outcome| outcome.unserved_core_hours),
            curves: tuning_bar.map(|_| self.curves(&policy.settings, all_tried.into_inner())),
            policy,
            peers,
        }
    }

    pub fn scenario(&self, draw: usize, counted: &Range<usize>) -> Scenario<'_> {
        let (seed, trace) = &self.draws[draw];
        Scenario {
            trace,
            fleet: self.fleet,
            timing: self.timing,
            incidents: self.incidents,
            seed: *seed,
            counted: counted.clone(),
        }
    }

    fn outcomes(&self, choice: &Choice, counted: &Range<usize>) -> Vec<Outcome> {
        let run = |draw| self.scenario(draw, counted).run(choice, &mut ());
        (0..self.draws.len()).into_par_iter().map(run).collect()
    }

    fn entry(&self, settings: Choice, settings_tried: usize) -> Entry {
        let runs = self.outcomes(&settings, &self.counted);
        let outcome = Outcome::mean(&runs);
        let minutes: Vec<f64> = runs.iter().map(|run| run.overload_minutes).collect();
        let squares: f64 = minutes
            .iter()
            .map(|m| (m - outcome.overload_minutes).powi(2))
            .sum();
        Entry {
            name: settings.kind.name,
            settings,
            settings_tried,
            outcome,
            overload_minutes_sd: (runs.len() > 1)
                .then(|| (squares / (runs.len() - 1) as f64).sqrt()),
            overload_minutes_by_seed: minutes,
        }
    }

    /// Lower is better. A pod's minute of waiting counts as a node's minute of overload, and so
    /// does a node-minute of unserved CPU, so no policy wins by refusing pods. A restart is waiting.
    /// With a `bar`, overload counts only above it, and then node-hours decide.
    fn rank(&self, outcome: &Outcome, bar: Option<f64>) -> impl Ord + Copy + Send + use<> {
        if let Some(bar) = bar {
            return [curves::overload(outcome).max(bar), outcome.node_hours].map(f64::to_bits);
        }
        let cores: f64 = self.fleet.nodes.iter().map(|node| node.capacity.cpu).sum();
        let unserved = 60.0 * outcome.unserved_core_hours * self.fleet.nodes.len() as f64 / cores;
        let harm = outcome.overload_minutes
            + outcome.pending_pod_minutes
            + unserved
            + outcome.evictions * self.timing.restart / 60.0;
        // Floats that are not negative order as their bits do.
        [harm, outcome.strain].map(f64::to_bits)
    }
}
