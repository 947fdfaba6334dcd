//! Taking in history that was recorded elsewhere.

use super::{Calendar, Series};
use crate::engine::Engine;
use crate::engine::forecast::Io;
use crate::engine::model::{PerResource, Seconds, Workload};
use crate::engine::place::{Change, SlotWeights};

impl Engine {
    /// Makes history reach back to `since`, or as near as a week allows. Returns the
    /// calendar by which to number the buckets of `absorb`.
    pub fn reach_back(&mut self, since: Seconds, now: Seconds) -> Calendar {
        self.workloads.calendar.advance(now);
        let shift = self.workloads.calendar.reach_back(since);
        if shift > 0 {
            self.workloads.all_series().for_each(|it| it.shift(shift));
            for index in 0..self.nodes.index_bound() {
                if let Some(id) = self.nodes.at(index) {
                    let io = &mut self.nodes[id].record.io;
                    io.iter_mut().for_each(|it| it.shift(shift));
                }
            }
            self.slot_weights = SlotWeights::new(&self.workloads.calendar);
        }
        self.workloads.calendar
    }

    /// Fills the holes of a workload's history. What was measured here stays as it is.
    pub fn absorb(&mut self, workload: &Workload, series: PerResource<Series>) {
        self.workloads.absorb(workload, series);
    }

    pub fn absorb_io(&mut self, node: &str, io: Io<Series>) {
        if let Some(id) = self.node_id(node) {
            let own = self.nodes[id].record.io.iter_mut();
            own.zip(io).for_each(|(own, other)| own.absorb(other));
        }
    }

    /// Sums the histories on the node at `index` anew, as is due after `absorb`.
    pub fn resum(&mut self, index: usize, now: Seconds) {
        if let Some(id) = self.nodes.at(index) {
            self.update_outlook(id, Change::Departure, now);
        }
    }

    /// The workload of the bound pod of that name.
    pub fn workload_of(&self, namespace: &str, name: &str) -> Option<&Workload> {
        let pod = &self.pods[self.pod_id(namespace, name)?];
        Some(self.workloads.name(pod.workload))
    }
}
