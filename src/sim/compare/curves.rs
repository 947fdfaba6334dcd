//! Overload against node-hours, for policies that consolidate.

use rayon::prelude::*;
use serde::Serialize;

use super::{Contest, Entry};
use crate::sim::policy::Choice;
use crate::sim::world::Outcome;

/// The setting that trades Plimsoll's node-hours for overload.
const TRADED: &str = "risk-per-node";

/// Each from the least overload to the fewest node-hours.
#[derive(Serialize)]
pub struct Curves {
    pub policy: Vec<Entry>,
    /// Of all the settings of all peers, those that none beat on both counts while tuning.
    pub peers: Vec<Entry>,
}

/// A pod's minute of waiting counts too, or refusing pods would save nodes for nothing.
pub fn overload(outcome: &Outcome) -> f64 {
    outcome.overload_minutes + outcome.pending_pod_minutes
}

fn frontier<T>(mut points: Vec<T>, outcome: impl Fn(&T) -> &Outcome) -> Vec<T> {
    points.sort_by_key(|it| [overload(outcome(it)), outcome(it).node_hours].map(f64::to_bits));
    let mut fewest = f64::INFINITY;
    // A step of under 1% is not worth a point of its own.
    points.retain(|it| {
        let is_better = outcome(it).node_hours < 0.99 * fewest;
        if is_better {
            fewest = outcome(it).node_hours;
        }
        is_better
    });
    points
}

impl Contest<'_> {
    pub(super) fn curves(&self, policy: &Choice, mut tried: Vec<(Choice, Outcome)>) -> Curves {
        let knobs = policy.knobs();
        let traded = knobs.iter().position(|knob| knob.name == TRADED);
        let with = |knob: usize| {
            knobs[knob]
                .values
                .iter()
                .map(move |it| policy.clone().with(knob, it))
        };
        let settings = traded.map_or(vec![policy.clone()], |knob| with(knob).collect());
        // They were tried in parallel, and ties must fall the same way each time.
        tried.sort_by_cached_key(|(choice, _)| (choice.kind.name, choice.to_string()));
        let finalists = frontier(tried, |(_, outcome)| outcome).into_iter();
        let run = |settings: Vec<Choice>| {
            let entries = settings.into_par_iter().map(|it| self.entry(it, 1));
            let mut entries: Vec<_> = entries.collect();
            entries.sort_by(|a, b| b.outcome.node_hours.total_cmp(&a.outcome.node_hours));
            entries
        };
        Curves {
            policy: run(settings),
            peers: run(finalists.map(|(choice, _)| choice).collect()),
        }
    }
}

impl Curves {
    pub fn points(&self) -> impl Iterator<Item = &Entry> {
        self.policy.iter().chain(&self.peers)
    }

    /// Sets the policy's node-hours against the peers' on either side of its overload.
    pub fn verdict(&self, ours: &Entry, best_peers: &[Entry]) -> String {
        let peers = || self.peers.iter().chain(best_peers);
        let is_as_safe = |it: &&Entry| overload(&it.outcome) <= overload(&ours.outcome);
        let as_safe = peers()
            .filter(is_as_safe)
            .min_by_key(|it| it.outcome.node_hours.to_bits());
        let less_safe = peers().filter(|it| !is_as_safe(it));
        let leaner = less_safe.filter(|it| it.outcome.node_hours <= ours.outcome.node_hours);
        let leaner = leaner.min_by_key(|it| overload(&it.outcome).to_bits());
        let figures = |it: &Entry| {
            let (hours, minutes) = (it.outcome.node_hours, overload(&it.outcome));
            format!(
                "{} used {hours:.0} node-hours with {minutes:.0} minutes of overload or waiting",
                it.name
            )
        };
        let against = as_safe.map_or("No peer had as little overload.".into(), |peer| {
            let change = 100.0 * (ours.outcome.node_hours / peer.outcome.node_hours - 1.0);
            format!(
                "At no more overload, {} ({change:+.1}% node-hours for the first).",
                figures(peer)
            )
        });
        let leaner = leaner.map(|peer| format!(" With no more node-hours, {}.", figures(peer)));
        format!("{}. {against}{}", figures(ours), leaner.unwrap_or_default())
    }
}
