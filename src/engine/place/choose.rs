//! From offered nodes to an answer.

use std::cmp::{Ordering, Reverse};

use serde::{Deserialize, Serialize};

use super::candidate::{Bar, Candidate, Trial};
use super::explain::Explanation;
use super::risk::AT_RISK;
use crate::engine::Engine;
use crate::engine::model::{Pod, Seconds};
use crate::engine::settings::Answer;
use crate::engine::state::NodeId;

/// How many nodes get an exact look for being likely the safest, and how many more for
/// being the most preferred. This bounds the time of a decision in any cluster.
pub(super) const INSPECTED: usize = 24;
/// A shortlist should miss no safe node that the pod's own preferences may favour.
const INSPECTED_FOR_SHORTLIST: usize = 512;

/// Safe nodes score from 8 to 10 and the others up to 4. At extender weight 5 a point is
/// worth 50 of the scheduler's, so a preference (200) outweighs any gap among safe nodes.
const BEST_SCORE: f64 = 10.0;
const SAFE_SCORE_RANGE: f64 = 2.0;
const BEST_UNSAFE_SCORE: f64 = 4.0;
/// A rating this far below the best costs a point: about 20% more load.
const RATING_PER_POINT: f64 = 0.2;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Safe,
    /// The pod puts any offered node at risk. It is placed all the same.
    LeastRisky,
    /// The scheduler has preempted pods for it, so it gets their node.
    Nominated,
}

pub struct Decision {
    pub outcome: Outcome,
    /// Whether the scheduler is left to choose among all safe nodes.
    pub is_shortlist: bool,
    /// The likely winner first.
    pub(super) candidates: Vec<Candidate>,
    pub(in crate::engine) bar: Bar,
}

impl Decision {
    /// The index, among the offered nodes, of the one that the pod is expected on.
    pub fn winner(&self) -> usize {
        self.candidates[0].index
    }

    /// The indexes of the offered nodes that pass the filter. There is at least one.
    pub fn passed(&self) -> impl Iterator<Item = usize> {
        let others = self.candidates[1..].iter().filter(|_| self.is_shortlist);
        let safe = others.filter(|candidate| candidate.is_safe(self.bar));
        [self.winner()].into_iter().chain(safe.map(|it| it.index))
    }

    /// The indexes of the nodes that were looked at closely and refused for their risk.
    pub fn too_risky(&self) -> impl Iterator<Item = usize> {
        let refused = |it: &&Candidate| it.is_inspected && !it.is_safe(self.bar);
        self.candidates[1..]
            .iter()
            .filter(refused)
            .map(|it| it.index)
    }

    /// The index of every offered node, with its score from 0 to 10.
    pub fn scores(&self) -> impl Iterator<Item = (usize, u8)> {
        let is_safe = |candidate: &Candidate| candidate.is_safe(self.bar);
        let safe = self.candidates.iter().filter(move |it| is_safe(it));
        let best = safe.map(|it| it.rating.score()).fold(-1.0, f64::max);
        self.candidates.iter().map(move |candidate| {
            let score = if is_safe(candidate) {
                let behind = (best - candidate.rating.score()) / RATING_PER_POINT;
                let behind = if candidate.is_cramped {
                    behind + 1.0
                } else {
                    behind
                };
                BEST_SCORE - behind.min(SAFE_SCORE_RANGE)
            } else {
                BEST_UNSAFE_SCORE * (self.bar.added / candidate.guess).min(1.0)
            };
            (candidate.index, score.round() as u8)
        })
    }
}

impl Engine {
    /// Chooses among the offered nodes, and counts the pod on the winner at once.
    /// `None` only if none is offered: load never leaves a pod without a node.
    pub fn place(&mut self, pod: &Pod, offered: &[NodeId], now: Seconds) -> Option<Decision> {
        let placed = self.place_with(pod, offered, now, |_, _, _| ());
        placed.map(|(decision, ())| decision)
    }

    /// As `place`, with the numbers behind the choice.
    pub fn place_and_explain(
        &mut self,
        pod: &Pod,
        offered: &[NodeId],
        now: Seconds,
    ) -> Option<(Decision, Explanation)> {
        self.place_with(pod, offered, now, |engine, trial, decision| {
            engine.explain(pod, trial, decision)
        })
    }

    fn place_with<T>(
        &mut self,
        pod: &Pod,
        offered: &[NodeId],
        now: Seconds,
        describe: impl FnOnce(&Self, &Trial, &Decision) -> T,
    ) -> Option<(Decision, T)> {
        self.expire_reservations(now);
        self.release(&pod.uid, now);
        let places = self.steer(pod, offered, now);
        let steered: Vec<_> = places.iter().flatten().map(|&at| offered[at]).collect();
        let offered = if places.is_some() { &steered } else { offered };
        let trial = Trial::new(self, pod, offered);
        let mut decision = self.decide(pod, &trial, offered)?;
        let description = describe(self, &trial, &decision);
        self.reserve(pod, offered[decision.winner()], now);
        if let Some(places) = places {
            let candidates = decision.candidates.iter_mut();
            candidates.for_each(|it| it.index = places[it.index]);
        }
        Some((decision, description))
    }

    /// The least risk that the pod adds to any of these nodes.
    pub(in crate::engine) fn least_added(&self, pod: &Pod, offered: &[NodeId]) -> f64 {
        let decision = self.decide(pod, &Trial::new(self, pod, offered), offered);
        decision.map_or(f64::INFINITY, |decision| decision.bar.added)
    }

    pub(super) fn decide(&self, pod: &Pod, trial: &Trial, offered: &[NodeId]) -> Option<Decision> {
        let is_shortlist = self.settings.placement.answer == Answer::Shortlist
            || pod.constraints.has_preferences
            || self.neighbours.about(pod).any(|term| !term.forbids);
        let screened = offered.iter().enumerate();
        let mut candidates: Vec<_> = screened.map(|(at, &id)| trial.screen(at, id)).collect();
        let bar = inspect_contenders(trial, &mut candidates, is_shortlist);

        let node = |candidate: &Candidate| &self.nodes[candidate.node].node;
        let nominated = pod
            .nominated_node
            .as_ref()
            .and_then(|nominated| candidates.iter().position(|it| node(it).name == *nominated));
        // The scheduler will honour the pod's liking, so the ledger should expect that.
        let liking = |it: &Candidate| Reverse(pod.constraints.liking_for(node(it)));
        let winner = nominated.or_else(|| {
            let safe = (0..candidates.len()).filter(|&at| candidates[at].is_safe(bar));
            safe.min_by(|&a, &b| {
                let (a, b) = (&candidates[a], &candidates[b]);
                let liked = |it: &Candidate| (it.shunning_taints, liking(it));
                liked(a).cmp(&liked(b)).then_with(|| a.by_preference(b))
            })
        })?;
        candidates.swap(0, winner);
        if !candidates[0].is_inspected {
            trial.inspect(&mut candidates[0]);
        }

        let outcome = match nominated {
            Some(_) => Outcome::Nominated,
            None if self.risk_with(&candidates[0]) >= AT_RISK => Outcome::LeastRisky,
            None => Outcome::Safe,
        };
        Some(Decision {
            outcome,
            is_shortlist: is_shortlist && nominated.is_none(),
            candidates,
            bar,
        })
    }

    /// The node's risk once the pod is on it.
    pub(super) fn risk_with(&self, candidate: &Candidate) -> f64 {
        let outlook = &self.nodes[candidate.node].outlook;
        outlook.cpu.risk + outlook.memory.risk + candidate.added_risk()
    }
}

/// Inspects the nodes that could win, and rates all that may be safe.
fn inspect_contenders(trial: &Trial, candidates: &mut [Candidate], is_shortlist: bool) -> Bar {
    let inspect = |candidates: &mut [&mut Candidate]| {
        candidates.iter_mut().for_each(|it| trial.inspect(it));
    };
    let mut bar = Bar::set_by(candidates);
    // Nothing beats a node that the screen has shown to cost nothing.
    if bar.cost > 0.0 || candidates.len() <= INSPECTED {
        let cost = |it: &Candidate| it.guess + it.slack_cost;
        let mut all: Vec<_> = candidates.iter_mut().collect();
        inspect(first(&mut all, INSPECTED, |a, b| {
            cost(a).total_cmp(&cost(b))
        }));
        bar = Bar::set_by(candidates);
    }

    let may_be_safe = |it: &&mut Candidate| !it.is_inspected && it.would_meet(it.added, bar);
    let mut contenders: Vec<_> = candidates.iter_mut().filter(may_be_safe).collect();
    contenders.iter_mut().for_each(|it| trial.rate(it));
    let by_promise = |a: &Candidate, b: &Candidate| {
        let doubts = |it: &Candidate| (it.shunning_taints, !it.would_meet(it.guess, bar));
        doubts(a).cmp(&doubts(b)).then_with(|| a.by_preference(b))
    };
    inspect(first(&mut contenders, INSPECTED, by_promise));
    if is_shortlist {
        contenders.retain(|it| !it.is_known);
        inspect(first(&mut contenders, INSPECTED_FOR_SHORTLIST, by_promise));
    }
    Bar::set_by(candidates)
}

/// The first `count` candidates in this order, unsorted.
pub(super) fn first<T: std::ops::Deref<Target = Candidate>>(
    candidates: &mut [T],
    count: usize,
    order: impl Fn(&Candidate, &Candidate) -> Ordering,
) -> &mut [T] {
    if candidates.len() <= count {
        return candidates;
    }
    candidates
        .select_nth_unstable_by(count, |a, b| order(a, b))
        .0
}
