//! The numbers behind a choice: why this node, and why not the others.

use serde::{Deserialize, Serialize};

use super::candidate::{Candidate, Trial};
use super::choose::{Decision, INSPECTED, Outcome, first};
use super::criteria::Criterion;
use crate::engine::Engine;
use crate::engine::failure::Risk;
use crate::engine::model::{PerResource, Pod, Resources};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Explanation {
    pub workload: String,
    pub request: Resources,
    pub expected: PerResource<Expected>,
    pub outcome: Outcome,
    /// Whether the scheduler was left to choose among all safe nodes.
    pub is_shortlist: bool,
    pub offered: usize,
    /// How many of those were found to be about as safe as the safest.
    pub safe: usize,
    /// The chosen node, then those that came closest.
    pub nodes: Vec<NodeVerdict>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Expected {
    pub mean: f64,
    pub peak: f64,
    /// Zero for an estimate from requests and similar workloads.
    pub history_buckets: u32,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct NodeVerdict {
    pub name: String,
    pub verdict: Verdict,
    /// The expected peak with the pod, as a share of allocatable.
    pub peak: Resources,
    /// The node's risk with the pod.
    pub risk: f64,
    pub added_risk: f64,
    /// The forecast chance of overload within an hour, without the pod.
    pub overload_probability: Option<f64>,
    pub failure: Risk,
    pub replicas_on_host: usize,
    pub replicas_in_zone: usize,
    /// The IVPFS score over the criteria, from −1 to 1.
    pub score: f64,
    /// How well it suits by each criterion that had data.
    pub criteria: Vec<Rating>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Rating {
    pub criterion: Criterion,
    pub low: f64,
    pub high: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Chosen,
    /// Passed to the scheduler, as the chosen one was.
    Shortlisted,
    NotNominated,
    Failing,
    FailsToStartPods,
    Riskier,
    Tainted,
    MoreReplicas,
    /// It would be left with less slack, in unrequested room or for peaks at unusual times.
    LessSlack,
    LowerScore,
}

impl Engine {
    pub(super) fn explain(&self, pod: &Pod, trial: &Trial, decision: &Decision) -> Explanation {
        let is_safe = |candidate: &Candidate| candidate.is_safe(decision.bar);
        let by_closeness = |a: &Candidate, b: &Candidate| match (is_safe(a), is_safe(b)) {
            (true, true) => a.by_preference(b),
            (false, false) => a.guess.total_cmp(&b.guess),
            (a, b) => b.cmp(&a),
        };
        let (chosen, others) = decision.candidates.split_at(1);
        let mut others: Vec<_> = others.iter().filter(|it| it.is_inspected).collect();
        let closest = first(&mut others, INSPECTED - 1, by_closeness);
        closest.sort_by(|a, b| by_closeness(a, b));
        let listed = chosen.iter().chain(closest.iter().copied());

        Explanation {
            workload: pod.workload.to_string(),
            request: pod.request,
            expected: PerResource::from_fn(|resource| {
                let expected = &trial.demand[resource].expected;
                Expected {
                    mean: expected.mean(),
                    peak: expected.peak(),
                    history_buckets: expected.learned.map_or(0, |it| it.buckets_seen),
                }
            }),
            outcome: decision.outcome,
            is_shortlist: decision.is_shortlist,
            offered: decision.candidates.len(),
            safe: decision.candidates.iter().filter(|it| is_safe(it)).count(),
            nodes: listed
                .map(|it| self.describe(it, trial, decision))
                .collect(),
        }
    }

    fn describe(&self, candidate: &Candidate, trial: &Trial, decision: &Decision) -> NodeVerdict {
        let (state, chosen) = (&self.nodes[candidate.node], &decision.candidates[0]);
        let is_safe = candidate.is_safe(decision.bar);
        let verdict = match () {
            () if candidate.index == chosen.index => Verdict::Chosen,
            () if decision.outcome == Outcome::Nominated => Verdict::NotNominated,
            () if !is_safe && state.health.risk.is_failing => Verdict::Failing,
            () if !is_safe && state.starts.failures > 0 => Verdict::FailsToStartPods,
            () if !is_safe => Verdict::Riskier,
            () if decision.is_shortlist => Verdict::Shortlisted,
            () if candidate.shunning_taints > chosen.shunning_taints => Verdict::Tainted,
            () if candidate.crowding.cost > chosen.crowding.cost => Verdict::MoreReplicas,
            () if candidate.is_cramped && !chosen.is_cramped => Verdict::LessSlack,
            () => Verdict::LowerScore,
        };
        let load = trial.load(candidate);
        let criteria = trial.criteria.active().map(|criterion| {
            let [low, high] = trial.criteria.suitability(criterion, state, load);
            Rating {
                criterion,
                low,
                high,
            }
        });
        NodeVerdict {
            name: state.node.name.clone(),
            verdict,
            peak: Resources::from_fn(|it| candidate.peak[it] / state.outlook[it].allocatable),
            risk: self.risk_with(candidate),
            added_risk: candidate.added_risk(),
            overload_probability: state.record.forecast.map(|it| it.overload_probability()),
            failure: state.health.risk.clone(),
            replicas_on_host: candidate.crowding.on_host,
            replicas_in_zone: candidate.crowding.in_zone,
            score: candidate.rating.score(),
            criteria: criteria.collect(),
        }
    }
}
