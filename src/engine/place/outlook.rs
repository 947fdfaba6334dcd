//! A node's expected load of one resource: the sum over the pods that are on it now.

use super::expect::{Basis, Expectation, LEAST};
use super::risk::{self, ALL_PEAKS_WEIGHT, NOW_WEIGHT, Ramp};
use crate::engine::Engine;
use crate::engine::history::{WEEK, WorkloadId};
use crate::engine::model::{Resource, Seconds};
use crate::engine::state::{NodeId, NodeState};

/// What a node with no fresh sample is taken to use beyond its pods, as a share of it.
const BLIND_MARGIN: f64 = 0.1;
/// Each round renews only the open bucket of the summed series. All of it is summed
/// again after this many buckets, or once its pods' fills drift by this share of the node.
const REBUILD_AFTER: u64 = 12;
const REBUILD_DRIFT: f64 = 0.02;

/// Why an outlook is being updated.
#[derive(Clone, Copy)]
pub enum Change {
    Arrival(WorkloadId),
    Departure,
    /// The same pods, but other sizes or stages.
    Details,
    /// New samples.
    Round,
}

/// All amounts are what the pods' share of the node must hold.
#[derive(Default)]
pub struct Outlook {
    pub requested: f64,
    pub allocatable: f64,
    pub ramp: Ramp,
    /// Added to every slot of the series.
    pub offset: f64,
    pub now: f64,
    /// As `now`, with the rise that is forecast if placement goes by forecasts.
    pub soon: f64,
    /// The low end of the usual load, with no margins.
    pub low: f64,
    /// The highest slot of the past, with the offset.
    pub past_peak: f64,
    /// The load if every pod were at its own peak.
    pub all_peaks: f64,
    pub risk: f64,
    /// The part of the risk that comes from the past.
    pub past_risk: f64,
    /// How fast that part grows with added load.
    pub slope: f64,
    pub in_flight: usize,
    /// What the machine uses beyond its pods.
    background: f64,
    sum: SummedSeries,
}

#[derive(Default)]
struct SummedSeries {
    /// Empty while no pod has a history.
    slots: Vec<f32>,
    peak: f64,
    /// What the slots were summed from, to notice when that has changed.
    histories: usize,
    fills: f64,
    summed_in: u64,
    renewed_in: u64,
}

static NO_HISTORY: [f32; WEEK] = [0.0; WEEK];

impl Outlook {
    /// The summed histories, without the offset.
    pub fn series(&self) -> &[f32] {
        match self.sum.slots.as_slice() {
            [] => &NO_HISTORY,
            slots => slots,
        }
    }

    /// The highest load to expect, over the past and now.
    pub fn peak(&self) -> f64 {
        self.past_peak.max(self.now)
    }
}

/// The expectations of a node's pods, added up.
#[derive(Default)]
struct Totals {
    requested: f64,
    flat: f64,
    now: f64,
    low: f64,
    peaks: f64,
    histories: usize,
    fills: f64,
    open_slot: [f32; 1],
    measured: f64,
    warming: f64,
    settled: f64,
    in_flight: usize,
}

impl Totals {
    fn add(&mut self, expected: &Expectation) {
        self.flat += expected.flat;
        self.now += expected.now;
        self.low += expected.low;
        self.peaks += expected.peak();
        match expected.basis {
            Basis::Measured(used) => self.measured += used,
            Basis::Settled => self.settled += expected.now,
            Basis::Warming => self.warming += expected.now,
            Basis::InFlight => {}
        }
        self.in_flight += usize::from(matches!(expected.basis, Basis::InFlight | Basis::Warming));
    }

    /// What a sample of the whole machine leaves unexplained. It is negative where
    /// the unmeasured pods use less than they were expected to.
    fn background(&self, machine: f64, before: f64) -> f64 {
        let rest = (machine - self.measured).max(0.0) - self.settled;
        // A rise is put down to new pods, as far as their estimates go.
        (rest - self.warming).max(rest.min(before.max(0.0)))
    }
}

impl Engine {
    pub(in crate::engine) fn update_outlook(&mut self, id: NodeId, change: Change, now: Seconds) {
        let state = &mut self.nodes[id];
        let has_news = matches!(change, Change::Round) && std::mem::take(&mut state.has_news);
        let mut outlooks = std::mem::take(&mut state.outlook);
        let state = &self.nodes[id];
        for resource in Resource::ALL {
            let outlook = &mut outlooks[resource];
            let machine = state.gauge.fresh(resource, now);
            let totals = self.add_up(state, resource, machine.is_some(), now);
            if let Some(machine) = machine.filter(|_| has_news) {
                outlook.background = totals.background(machine, outlook.background);
            }
            self.update_sum(&mut outlook.sum, state, resource, &totals, change);

            let allocatable = state.node.allocatable[resource].max(LEAST[resource]);
            let reserved = (state.node.capacity[resource] - allocatable).max(0.0);
            // What the system uses beyond its reserve is taken from the pods' share.
            let (intrusion, blind_margin) = match machine {
                Some(_) => ((outlook.background - reserved).max(0.0), 0.0),
                None => (0.0, BLIND_MARGIN * allocatable),
            };
            let overestimate = machine.map_or(0.0, |_| -outlook.background.min(0.0));
            let beyond_pods = intrusion + blind_margin;
            outlook.requested = totals.requested;
            outlook.allocatable = allocatable;
            outlook.ramp = Ramp::new(allocatable * self.settings.placement.overload_at.0);
            outlook.offset = totals.flat + beyond_pods;
            outlook.now = totals.now - overestimate.min(totals.settled) + beyond_pods;
            let forecast = state
                .record
                .forecast
                .filter(|_| self.settings.places_by_forecast);
            outlook.soon = outlook.now + forecast.map_or(0.0, |it| it.load[resource].rise);
            outlook.low = totals.low + intrusion;
            outlook.past_peak = outlook.sum.peak + outlook.offset;
            outlook.all_peaks = totals.peaks + beyond_pods;
            outlook.in_flight = totals.in_flight;
            self.update_risk(outlook, resource);
        }
        let failures = self.count_failed_starts(state, now);
        let state = &mut self.nodes[id];
        (state.outlook, state.starts.failures) = (outlooks, failures);
    }

    fn add_up(
        &self,
        state: &NodeState,
        resource: Resource,
        is_measured: bool,
        now: Seconds,
    ) -> Totals {
        let mut totals = Totals::default();
        let slot = self.workloads.calendar.slot();
        for pod in state.pods.iter().map(|&id| &self.pods[id]) {
            let expected = self.expect(pod, resource, is_measured, now);
            totals.requested += pod.request[resource];
            totals.add(&expected);
            if let Some(learned) = expected.learned {
                totals.histories += 1;
                totals.fills += learned.fill;
                let series = self.workloads.series(pod.workload, resource);
                series.add_to(&mut totals.open_slot, slot, learned.fill);
            }
        }
        totals
    }

    fn update_sum(
        &self,
        sum: &mut SummedSeries,
        state: &NodeState,
        resource: Resource,
        totals: &Totals,
        change: Change,
    ) {
        let calendar = &self.workloads.calendar;
        // Sums a little past the open bucket, which is as far as it gets before the next rebuild.
        let reach = (calendar.span() + 4 * REBUILD_AFTER as usize).min(WEEK);
        let add = |sum: &mut SummedSeries, workload| {
            if let Some(learned) = self.workloads.learned(workload, resource) {
                sum.slots.resize(WEEK, 0.0);
                let series = self.workloads.series(workload, resource);
                series.add_to(&mut sum.slots[..reach], 0, learned.fill);
                sum.histories += 1;
                sum.fills += learned.fill;
            }
        };
        if let Change::Arrival(workload) = change {
            add(sum, workload);
        }
        let allowed_drift = REBUILD_DRIFT * state.node.allocatable[resource];
        let is_outdated = matches!(change, Change::Departure)
            || sum.histories != totals.histories
            || (sum.fills - totals.fills).abs() > allowed_drift
            || calendar.bucket() > sum.renewed_in + 1
            || calendar.bucket() >= sum.summed_in + REBUILD_AFTER;
        if is_outdated {
            sum.slots
                .iter_mut()
                .take(reach)
                .for_each(|slot| *slot = 0.0);
            (sum.histories, sum.fills, sum.summed_in) = (0, 0.0, calendar.bucket());
            for &pod in &state.pods {
                add(sum, self.pods[pod].workload);
            }
        }
        sum.renewed_in = calendar.bucket();
        if let Some(open) = sum.slots.get_mut(calendar.slot()) {
            let [renewed] = totals.open_slot;
            let lowers_peak = f64::from(*open) >= sum.peak && renewed < *open;
            *open = renewed;
            sum.peak = match is_outdated || lowers_peak || matches!(change, Change::Arrival(_)) {
                true => risk::peak(&sum.slots[..self.slot_weights.slots()]),
                false => sum.peak,
            }
            .max(renewed.into());
        }
    }

    fn update_risk(&self, outlook: &mut Outlook, resource: Resource) {
        let ramp = outlook.ramp;
        let (past, slope) = match ramp.spares(outlook.past_peak) {
            true => (0.0, 0.0),
            false => ramp.over_past(outlook.series(), outlook.offset, &self.slot_weights),
        };
        (outlook.past_risk, outlook.slope) = (past, slope);
        outlook.risk = past
            + NOW_WEIGHT * ramp.penalty(outlook.soon)
            + ALL_PEAKS_WEIGHT[resource] * ramp.penalty(outlook.all_peaks);
    }
}
