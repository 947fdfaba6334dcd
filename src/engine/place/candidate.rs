//! One pod on one node: a quick screen from sums, and an exact look at the whole week.

use std::cmp::Ordering;

use super::criteria::Criteria;
use super::expect::Expectation;
use super::replicas::{Crowd, Crowding};
use super::risk::{self, ALL_PEAKS_WEIGHT, NOW_WEIGHT};
use super::room::RoomPrice;
use crate::engine::Engine;
use crate::engine::fuzzy::Ivpfs;
use crate::engine::model::{PerResource, Pod, Resource, Resources, TaintEffect};
use crate::engine::settings::Profile;
use crate::engine::state::{NodeId, NodeState};

/// Nodes are equally safe if their added risks differ by less than this share of the
/// least, plus this much for each whole node that the pod would use.
const RELATIVE_TOLERANCE: f64 = 0.02;
const TOLERANCE_PER_NODE: f64 = 0.02;
/// A node that stays under this risk, about 83% load, is safe whatever the others offer, so
/// that a hair of risk does not put all replicas on one host.
const NEGLIGIBLE_RISK: f64 = 0.005;
/// Charged where the pod would not fit in the memory that is free now. On a large node that
/// is a small rise in risk, but a pod is killed all the same.
const OUT_OF_MEMORY: f64 = 1.0;
/// The screen's guess at the share of time that a node and a pod spend at their peaks together.
const PEAKS_MEET: f64 = 0.02;
/// Peaks that have never met still may. The pod is taken to be at its peak at any moment of
/// the node's past with this chance, plus this much of its mean over its peak.
const UNTIMELY_PEAK: f64 = 0.05;
const UNTIMELY_PEAK_BY_DUTY: f64 = 0.3;
/// How far the high end of a node's load leans toward all peaks at once, and toward its
/// requests. Even requests leave room for large pods.
const ALL_PEAKS_LEAN: f64 = 0.25;
const REQUEST_LEAN: f64 = 0.1;

/// A pod that is being placed.
pub struct Trial<'a> {
    engine: &'a Engine,
    pod: &'a Pod,
    pub demand: PerResource<Demand>,
    pub criteria: Criteria,
    crowd: Option<Crowd<'a>>,
    room_price: RoomPrice,
}

pub struct Demand {
    pub expected: Expectation,
    /// Its load in each slot of the past.
    series: Vec<f32>,
    least: f64,
}

#[derive(Clone, Debug)]
pub struct Candidate {
    pub node: NodeId,
    /// Its place among the offered nodes.
    pub index: usize,
    /// The risk that the pod adds, with the surcharge: exact once known, else a lower bound.
    pub added: f64,
    /// A guess at it, for the order of inspection.
    pub guess: f64,
    /// For a node that is failing, fails to start pods, or has no memory left.
    surcharge: f64,
    risk_before: f64,
    /// The worth of the slack that the pod takes: unrequested room and, once inspected,
    /// headroom for peaks at unusual times. It ranks safe nodes and makes none unsafe.
    pub slack_cost: f64,
    /// Whether another node does better once slack is counted.
    pub is_cramped: bool,
    pub is_known: bool,
    pub is_inspected: bool,
    tolerance: f64,
    /// The node's highest load with the pod: exact once inspected, else an upper bound.
    pub peak: Resources,
    pub shunning_taints: usize,
    pub crowding: Crowding,
    /// Set by `Trial::rate`.
    pub rating: Ivpfs,
}

/// What the best node known achieves: the one whose added risk and slack cost least together.
#[derive(Clone, Copy, Debug)]
pub struct Bar {
    pub added: f64,
    pub cost: f64,
}

impl Bar {
    /// Also marks the candidates that would cost more.
    pub fn set_by(candidates: &mut [Candidate]) -> Self {
        let mut bar = Self {
            added: f64::INFINITY,
            cost: f64::INFINITY,
        };
        for candidate in candidates.iter().filter(|it| it.is_known) {
            let (added, cost) = (candidate.added, candidate.added + candidate.slack_cost);
            if cost < bar.cost {
                bar = Self { added, cost };
            }
        }
        for it in candidates {
            it.is_cramped = !it.is_near(it.added + it.slack_cost, bar.cost);
        }
        bar
    }
}

impl Candidate {
    /// Whether `value` is below `best`, or about the same.
    pub fn is_near(&self, value: f64, best: f64) -> bool {
        value <= best * (1.0 + RELATIVE_TOLERANCE) + self.tolerance
    }

    /// Whether a node that adds this risk would meet the bar, by its risk or with its slack.
    pub fn would_meet(&self, added: f64, bar: Bar) -> bool {
        self.risk_before + added < NEGLIGIBLE_RISK && self.surcharge == 0.0
            || self.is_near(added, bar.added)
            || self.is_near(added + self.slack_cost, bar.cost)
    }

    pub fn is_safe(&self, bar: Bar) -> bool {
        self.is_known && self.would_meet(self.added, bar)
    }

    /// The added risk alone.
    pub fn added_risk(&self) -> f64 {
        (self.added - self.surcharge).max(0.0)
    }

    /// The order among equally safe nodes, best first.
    pub fn by_preference(&self, other: &Self) -> Ordering {
        let (ours, theirs) = (&self.rating, &other.rating);
        (self.shunning_taints.cmp(&other.shunning_taints))
            .then_with(|| self.crowding.cost.total_cmp(&other.crowding.cost))
            .then_with(|| self.is_cramped.cmp(&other.is_cramped))
            .then_with(|| theirs.score().total_cmp(&ours.score()))
            .then_with(|| theirs.accuracy().total_cmp(&ours.accuracy()))
            .then_with(|| self.node.cmp(&other.node))
    }
}

impl<'a> Trial<'a> {
    pub fn new(engine: &'a Engine, pod: &'a Pod, offered: &[NodeId]) -> Self {
        let demand = PerResource::from_fn(|resource| {
            let expected = engine.expect_new(pod, resource);
            let mut series = vec![expected.flat as f32; engine.slot_weights.slots()];
            let workload = engine.workloads.find(&pod.workload);
            if let (Some(learned), Some(workload)) = (expected.learned, workload) {
                let history = engine.workloads.series(workload, resource);
                history.add_to(&mut series, 0, learned.fill);
            }
            let least = risk::trough(&series);
            Demand {
                expected,
                series,
                least,
            }
        });
        let states = offered.iter().map(|&id| &engine.nodes[id]);
        Self {
            engine,
            pod,
            demand,
            room_price: RoomPrice::among(states.clone(), engine.settings.placement.profile),
            criteria: Criteria::among(states, &engine.settings.placement),
            crowd: engine.replicas.around(pod, offered, &engine.nodes),
        }
    }

    /// Bounds the added risk without reading the node's series.
    pub fn screen(&self, index: usize, node: NodeId) -> Candidate {
        let state = &self.engine.nodes[node];
        let (rise, share) = self.certain_rise(state);
        let memory = &state.outlook.memory;
        let runs_out = memory.now + self.demand.memory.expected.now > memory.allocatable;
        // In a storm, the few sound nodes could not take every new pod.
        let is_calm = !self.engine.is_evacuation_halted();
        let surcharge = state.starts.surcharge(share)
            + f64::from(is_calm) * state.health.surcharge(share)
            + if runs_out { OUT_OF_MEMORY } else { 0.0 };
        let constraints = &self.pod.constraints;
        let crowding = self.crowd.as_ref().map(|crowd| crowd.at(node, state.zone));
        let mut candidate = Candidate {
            node,
            index,
            added: rise + surcharge,
            guess: rise + surcharge,
            risk_before: state.outlook.cpu.risk + memory.risk,
            surcharge,
            slack_cost: self.room_price.of(self.pod.request, state),
            is_cramped: false,
            is_known: true,
            is_inspected: false,
            tolerance: TOLERANCE_PER_NODE * share,
            peak: Resources::ZERO,
            shunning_taints: constraints.untolerated(&state.node, TaintEffect::PreferNoSchedule),
            crowding: crowding.unwrap_or_default(),
            rating: Ivpfs::NEUTRAL,
        };
        for resource in Resource::ALL {
            let (outlook, demand) = (&state.outlook[resource], &self.demand[resource]);
            let past_peak = outlook.past_peak + demand.expected.peak();
            candidate.peak[resource] = past_peak.max(outlook.now + demand.expected.now);
            if !outlook.ramp.spares(past_peak) {
                candidate.is_known = false;
                // The penalty is convex, so it rises at least as fast as its slope.
                candidate.added += outlook.slope * demand.least;
                candidate.guess += outlook.slope * demand.expected.mean()
                    + PEAKS_MEET * outlook.ramp.rise(outlook.past_peak, demand.expected.peak());
            }
        }
        candidate
    }

    /// Works out the exact added risk and peak, and rates the node by them.
    pub fn inspect(&self, candidate: &mut Candidate) {
        let state = &self.engine.nodes[candidate.node];
        candidate.added = self.certain_rise(state).0 + candidate.surcharge;
        for resource in Resource::ALL {
            let (outlook, demand) = (&state.outlook[resource], &self.demand[resource]);
            let past_peak = outlook.offset + risk::joint_peak(outlook.series(), &demand.series);
            candidate.peak[resource] = past_peak.max(outlook.now + demand.expected.now);
            if !outlook.ramp.spares(past_peak) {
                let (series, weights) = (outlook.series(), &self.engine.slot_weights);
                let ramp = outlook.ramp;
                candidate.added +=
                    ramp.rise_over_past(series, outlook.offset, &demand.series, weights);
            }
        }
        if self.engine.settings.placement.profile == Profile::Balanced {
            candidate.slack_cost += self.untimely_peak_cost(state);
        }
        (candidate.is_known, candidate.is_inspected) = (true, true);
        candidate.guess = candidate.added;
        self.rate(candidate);
    }

    pub fn rate(&self, candidate: &mut Candidate) {
        let state = &self.engine.nodes[candidate.node];
        candidate.rating = self.criteria.rate(state, self.load(candidate));
    }

    /// The low and high ends of the node's utilisation with the pod, over both resources.
    pub fn load(&self, candidate: &Candidate) -> [f64; 2] {
        let state = &self.engine.nodes[candidate.node];
        let [cpu, memory] = Resource::ALL.map(|resource| {
            let (outlook, expected) = (&state.outlook[resource], &self.demand[resource].expected);
            let peak = candidate.peak[resource];
            let high = peak
                + ALL_PEAKS_LEAN * (outlook.all_peaks + expected.peak() - peak).max(0.0)
                + REQUEST_LEAN * (outlook.requested + self.pod.request[resource]);
            let low = (outlook.low + expected.low).min(peak);
            [low, high].map(|load| load / outlook.allocatable)
        });
        [0, 1].map(|end| (cpu[end] * cpu[end] + memory[end] * memory[end]).sqrt())
    }

    fn untimely_peak_cost(&self, state: &NodeState) -> f64 {
        let cost = |resource| {
            let (outlook, expected) = (&state.outlook[resource], &self.demand[resource].expected);
            let (ramp, peak) = (outlook.ramp, expected.peak());
            if ramp.spares(outlook.past_peak + peak) {
                return 0.0;
            }
            let weights = &self.engine.slot_weights;
            let (risk, _) = ramp.over_past(outlook.series(), outlook.offset + peak, weights);
            let chance = UNTIMELY_PEAK + UNTIMELY_PEAK_BY_DUTY * expected.mean() / peak;
            chance * (risk - outlook.past_risk).max(0.0)
        };
        Resource::ALL.into_iter().map(cost).sum()
    }

    /// The added risk of all but the past, and the share of the node that the pod would use.
    fn certain_rise(&self, state: &NodeState) -> (f64, f64) {
        let (mut rise, mut share) = (0.0, 0.0f64);
        for resource in Resource::ALL {
            let (outlook, expected) = (&state.outlook[resource], &self.demand[resource].expected);
            let ramp = outlook.ramp;
            rise += NOW_WEIGHT * ramp.rise(outlook.soon, expected.now)
                + ALL_PEAKS_WEIGHT[resource] * ramp.rise(outlook.all_peaks, expected.peak());
            share = share.max(expected.mean() / outlook.allocatable);
        }
        (rise, share)
    }
}
