//! Usage arriving in rounds: samples first, then one refresh.

use super::Engine;
use super::history::Sample;
use super::model::{Resource, Seconds};
use super::place::{Change, SlotWeights, WARM_UP};
use super::state::{NodeId, PodId};

const WORKLOADS_A_STEP: usize = 64;

/// A refresh under way. It is made in short steps, so that a caller who shares the
/// engine can let placements run between them.
#[derive(Default)]
pub struct Refresh {
    next_workload: usize,
    is_surveyed: bool,
    next_node: usize,
}

impl Engine {
    /// Takes a pod's sample into its workload's history. Returns how many values were absurd.
    pub fn observe_pod(&mut self, id: PodId, mut sample: Sample, now: Seconds) -> usize {
        let pod = &mut self.pods[id];
        let node = &self.nodes[pod.node];
        // Samples carry no UID, so an earlier one belongs to an earlier pod of this name.
        let age = pod.running_since().map(|since| sample.stamp - since);
        let Some(age) = age.filter(|&age| age >= 0.0 && node.is_listed) else {
            return 0;
        };
        let discarded = sample.discard_absurd(node.node.capacity);
        if pod.gauge.update(&sample, now, self.settings.shelf_life()) {
            self.workloads.calendar.advance(now);
            for resource in Resource::ALL {
                if let Some(value) = sample.usage[resource] {
                    let is_warm = age >= pod.setup_time + WARM_UP;
                    self.workloads
                        .record(pod.workload, resource, value, is_warm);
                }
            }
        }
        discarded
    }

    /// Takes a sample of the whole machine. Returns how many values were absurd.
    pub fn observe_node(&mut self, id: NodeId, mut sample: Sample, now: Seconds) -> usize {
        let state = &mut self.nodes[id];
        let discarded = sample.discard_absurd(state.node.capacity);
        state.has_news |= state.gauge.update(&sample, now, self.settings.shelf_life());
        discarded
    }

    /// Brings every estimate up to date. Call it each round, also when no sample came.
    pub fn refresh(&mut self, now: Seconds) {
        let mut refresh = Refresh::default();
        while self.refresh_step(&mut refresh, now) {}
    }

    /// Does a few microseconds of a refresh, and says whether any is left.
    pub fn refresh_step(&mut self, refresh: &mut Refresh, now: Seconds) -> bool {
        if refresh.next_workload < self.workloads.index_bound() {
            let first = refresh.next_workload;
            refresh.next_workload += WORKLOADS_A_STEP;
            (first..refresh.next_workload).for_each(|index| self.workloads.survey(index));
        } else if !refresh.is_surveyed {
            refresh.is_surveyed = true;
            self.workloads.finish_survey();
            self.expire_reservations(now);
            if self.workloads.calendar.is_started() {
                self.workloads.calendar.advance(now);
            }
            if !self.slot_weights.are_for(&self.workloads.calendar) {
                self.slot_weights = SlotWeights::new(&self.workloads.calendar);
            }
        } else if refresh.next_node < self.nodes.index_bound() {
            if let Some(id) = self.nodes.at(refresh.next_node) {
                self.update_outlook(id, Change::Round, now);
            }
            refresh.next_node += 1;
        } else {
            return false;
        }
        true
    }
}
