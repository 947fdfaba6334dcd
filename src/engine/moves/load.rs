//! The overload risk that moves go by.
//!
//! It uses placement's penalty and the same summed histories, but leans more on the present and
//! the coming hour: a move has a cost, and trouble that is days away may pass without one.

use crate::engine::Engine;
use crate::engine::history::{Calendar, DAY, slot_of};
use crate::engine::model::{PerResource, Resource, Resources, Seconds};
use crate::engine::place::{Outlook, SlotWeights};
use crate::engine::state::{NodeState, PodState};

const NOW_WEIGHT: f64 = 0.3;
const RECENT_WEIGHT: f64 = 0.2;
const AHEAD_WEIGHT: f64 = 0.15;
const WEEK_WEIGHT: f64 = 0.35;
/// The recent weight falls by this factor each bucket: by half in about half an hour.
const RECENT_DECAY: f64 = 0.9;
/// The guessed share of time that a node and a pod spend at their peaks together.
const PEAKS_MEET: f64 = 0.02;
/// The buckets that count as the coming hour.
const AHEAD: u64 = 12;
/// From this share of its capacity, a machine shows what it serves and not what is wanted.
const SATURATED: f64 = 0.98;
const WANTED_WHEN_SATURATED: f64 = 1.1;

pub struct Weights {
    past: SlotWeights,
    /// The slots of the coming hour, on each earlier day.
    ahead: Vec<Vec<usize>>,
}

impl Weights {
    fn new(calendar: &Calendar, slots: usize) -> Self {
        let (bucket, span) = (calendar.bucket(), calendar.span());
        let days = (1..=7).filter_map(|day| bucket.checked_sub(day * DAY as u64));
        let hour = |start: u64| (start + 1..=start + AHEAD).map(slot_of).collect();
        let ahead: Vec<Vec<_>> = days.map(hour).collect();

        let mut weights = vec![0.0; slots];
        let mut spread = |total: f64, shares: Vec<(usize, f64)>| {
            let sum: f64 = shares.iter().map(|(_, share)| share).sum();
            for (slot, share) in shares.into_iter().filter(|(slot, _)| *slot < slots) {
                weights[slot] += (total * share / sum) as f32;
            }
        };
        let week = WEEK_WEIGHT + if ahead.is_empty() { AHEAD_WEIGHT } else { 0.0 };
        spread(week, (0..span).map(|slot| (slot, 1.0)).collect());
        let recent = (0..span.min(DAY))
            .map(|age| (slot_of(bucket - age as u64), RECENT_DECAY.powi(age as i32)));
        spread(RECENT_WEIGHT, recent.collect());
        spread(
            AHEAD_WEIGHT,
            ahead.iter().flatten().map(|&slot| (slot, 1.0)).collect(),
        );
        Self {
            past: SlotWeights::of(calendar, weights),
            ahead,
        }
    }
}

/// What a pod, or several, add to a node. It is negative for pods that leave.
#[derive(Clone)]
pub struct Share(PerResource<Part>);

#[derive(Clone)]
struct Part {
    series: Vec<f32>,
    now: f64,
    mean: f64,
    peak: f64,
}

impl Share {
    /// This change, and then the other's pods leaving.
    pub fn without(mut self, other: &Self) -> Self {
        for resource in Resource::ALL {
            let (ours, theirs) = (&mut self.0[resource], &other.0[resource]);
            let slots = ours.series.iter_mut().zip(&theirs.series);
            slots.for_each(|(ours, theirs)| *ours -= theirs);
            ours.now -= theirs.now;
        }
        self
    }

    /// About how much of the node it takes.
    pub fn size_on(&self, state: &NodeState) -> f64 {
        let [cpu, memory] = Resource::ALL.map(|resource| {
            let part = &self.0[resource];
            part.now.max(part.mean) / state.outlook[resource].allocatable
        });
        cpu.max(memory)
    }
}

impl Engine {
    pub(super) fn renew_weights(&mut self) {
        let (calendar, weights) = (&self.workloads.calendar, &mut self.moves.weights);
        if !weights.as_ref().is_some_and(|it| it.past.are_for(calendar)) {
            *weights = Some(Weights::new(calendar, self.slot_weights.slots()));
        }
    }

    pub(super) fn no_change(&self) -> Share {
        Share(PerResource::from_fn(|_| Part {
            series: vec![0.0; self.slot_weights.slots()],
            now: 0.0,
            mean: 0.0,
            peak: 0.0,
        }))
    }

    pub(super) fn share_of(&self, pod: &PodState, now: Seconds) -> Share {
        Share(PerResource::from_fn(|resource| {
            let expected = self.expect(pod, resource, true, now);
            let mut series = vec![expected.flat as f32; self.slot_weights.slots()];
            if let Some(learned) = expected.learned {
                let history = self.workloads.series(pod.workload, resource);
                history.add_to(&mut series, 0, learned.fill);
            }
            Part {
                series,
                now: expected.now * unserved_factor(&self.nodes[pod.node], resource, now),
                mean: expected.mean(),
                peak: expected.peak(),
            }
        }))
    }

    /// The node's risk after the change.
    pub(super) fn risk_after(&self, state: &NodeState, change: &Share, now: Seconds) -> f64 {
        let risk = |resource| {
            let (outlook, part) = (&state.outlook[resource], &change.0[resource]);
            let factor = unserved_factor(state, resource, now);
            let load = outlook.now * factor + part.now;
            // An overload that is happening is no mere risk.
            let weight = if factor > 1.0 { 1.0 } else { NOW_WEIGHT };
            let past = self.weights_for(outlook, part).map(|weights| {
                let before = outlook
                    .ramp
                    .over_past(outlook.series(), outlook.offset, weights);
                before.0 + rise_over_past(outlook, part, weights)
            });
            weight * outlook.ramp.penalty(load) + past.unwrap_or(0.0)
        };
        risk(Resource::Cpu) + risk(Resource::Memory)
    }

    /// The risk that the pod adds. `None` if the node cannot hold what it uses now, or its
    /// memory at any time in the past day.
    pub(super) fn risk_added(&self, state: &NodeState, share: &Share) -> Option<f64> {
        let (memory, part) = (&state.outlook.memory, &share.0.memory);
        let bucket = self.workloads.calendar.bucket();
        let day = (bucket.saturating_sub(DAY as u64)..=bucket).map(slot_of);
        let together = day.filter_map(|slot| Some(memory.series()[slot] + part.series.get(slot)?));
        let peak = || memory.offset + f64::from(together.fold(0.0, f32::max));
        let limit = self.limit(state).memory;
        let has_memory = memory.past_peak + part.peak <= limit || peak() <= limit;
        let added = |resource| {
            let (outlook, part) = (&state.outlook[resource], &share.0[resource]);
            let past = self.weights_for(outlook, part);
            NOW_WEIGHT * outlook.ramp.rise(outlook.now, part.now)
                + past.map_or(0.0, |weights| rise_over_past(outlook, part, weights))
        };
        (has_memory && self.load_with(state, share) <= 1.0)
            .then(|| added(Resource::Cpu) + added(Resource::Memory))
    }

    /// Orders nodes for an exact look, without reading their series.
    pub(super) fn guess_added(state: &NodeState, share: &Share) -> f64 {
        let guess = |resource| {
            let (outlook, part) = (&state.outlook[resource], &share.0[resource]);
            NOW_WEIGHT * outlook.ramp.rise(outlook.now, part.now)
                + outlook.slope * part.mean
                + PEAKS_MEET * outlook.ramp.rise(outlook.past_peak, part.peak)
        };
        guess(Resource::Cpu) + guess(Resource::Memory)
    }

    /// The node's present load with the pod, as a share of its limit, in the fuller resource.
    pub(super) fn load_with(&self, state: &NodeState, share: &Share) -> f64 {
        let limit = self.limit(state);
        let [cpu, memory] =
            Resource::ALL.map(|it| (state.outlook[it].now + share.0[it].now) / limit[it]);
        cpu.max(memory)
    }

    /// The load at which the node counts as overloaded.
    pub(super) fn limit(&self, state: &NodeState) -> Resources {
        let share = self.settings.placement.overload_at.0;
        Resources::from_fn(|resource| state.outlook[resource].allocatable * share)
    }

    /// The median, over earlier days, of the coming hour's peak with today's pods.
    pub(super) fn coming_peak(&self, state: &NodeState) -> Resources {
        let days = self.moves.weights.iter().flat_map(|it| &it.ahead);
        Resources::from_fn(|resource| {
            let outlook = &state.outlook[resource];
            let load = |&slot: &usize| f64::from(outlook.series()[slot]) + outlook.offset;
            let peak = |hour: &Vec<usize>| hour.iter().map(load).fold(0.0, f64::max);
            let mut peaks: Vec<_> = days.clone().map(peak).collect();
            peaks.sort_unstable_by(f64::total_cmp);
            // One day alone is no pattern.
            let middle = peaks.len().checked_sub(2).map(|_| (peaks.len() - 1) / 2);
            middle.map_or(0.0, |middle| peaks[middle])
        })
    }

    /// `None` if the past stays under the onset of risk, with the part or without.
    fn weights_for(&self, outlook: &Outlook, part: &Part) -> Option<&SlotWeights> {
        let is_spared = outlook.ramp.spares(outlook.past_peak + part.peak);
        let weights = self.moves.weights.as_ref().filter(|_| !is_spared)?;
        Some(&weights.past)
    }
}

fn rise_over_past(outlook: &Outlook, part: &Part, weights: &SlotWeights) -> f64 {
    (outlook.ramp).rise_over_past(outlook.series(), outlook.offset, &part.series, weights)
}

fn unserved_factor(state: &NodeState, resource: Resource, now: Seconds) -> f64 {
    let full = SATURATED * state.node.capacity[resource];
    match state.gauge.fresh(resource, now) {
        Some(used) if used >= full && resource == Resource::Cpu => WANTED_WHEN_SATURATED,
        _ => 1.0,
    }
}
