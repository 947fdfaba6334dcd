//! The histories of all workloads, kept within a cap.

use foldhash::HashMap;
use serde::{Deserialize, Serialize};
use slab::Slab;

use super::calendar::{BUCKET, Calendar, DAY, WEEK};
use super::series::{Learned, Series};
use super::similar::Similar;
use crate::engine::model::{PerResource, Resource, Resources, Seconds, Workload};

/// A little over a week, so that a weekly job is still known when it returns.
const EXPIRY_BUCKETS: u64 = (WEEK + DAY) as u64;
/// The part of the cap that workloads with no pods may take: one in this many.
const IDLE_SHARE: usize = 5;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct WorkloadId(usize);

/// A workload as the state folder stores it. Changing this changes the format.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SavedWorkload {
    pub workload: Workload,
    request: Resources,
    series: PerResource<Series>,
}

impl SavedWorkload {
    fn has_history(&self) -> bool {
        !(self.series.cpu.is_empty() && self.series.memory.is_empty())
    }

    fn last_bucket(&self) -> u64 {
        let series = &self.series;
        series.cpu.last_bucket().max(series.memory.last_bucket())
    }
}

struct Entry {
    saved: SavedWorkload,
    pods: usize,
}

#[derive(Default)]
pub struct Workloads {
    pub calendar: Calendar,
    entries: Slab<Entry>,
    ids: HashMap<Workload, WorkloadId>,
    with_history: usize,
    cap: usize,
    /// How many buckets may lie between one round of samples and the next.
    buckets_between_rounds: u64,
    similar: Similar,
    survey: Survey,
}

/// What a pass over all workloads has gathered so far.
#[derive(Default)]
struct Survey {
    similar: Similar,
    idle: Vec<(u64, usize)>,
}

impl Workloads {
    pub fn new(cap: usize, usage_interval: Seconds) -> Self {
        Self {
            cap,
            buckets_between_rounds: ((1.5 * usage_interval / BUCKET) as u64).min(DAY as u64),
            ..Self::default()
        }
    }

    /// How many have a history.
    pub fn count(&self) -> usize {
        self.with_history
    }

    /// One past the highest index in use.
    pub fn index_bound(&self) -> usize {
        self.entries.capacity()
    }

    pub fn find(&self, workload: &Workload) -> Option<WorkloadId> {
        self.ids.get(workload).copied()
    }

    pub fn name(&self, id: WorkloadId) -> &Workload {
        &self.entries[id.0].saved.workload
    }

    pub fn series(&self, id: WorkloadId, resource: Resource) -> &Series {
        &self.entries[id.0].saved.series[resource]
    }

    pub fn learned(&self, id: WorkloadId, resource: Resource) -> Option<Learned> {
        let series = self.series(id, resource);
        series.learned(resource, self.calendar.bucket())
    }

    pub fn guess(&self, workload: &Workload, resource: Resource, request: f64) -> f64 {
        self.similar.guess(workload, resource, request)
    }

    /// Notes one more pod of the workload. The id is good until that pod is released.
    pub fn hold(&mut self, workload: &Workload, request: Resources) -> WorkloadId {
        let id = self.find_or_add(workload);
        let entry = &mut self.entries[id.0];
        entry.pods += 1;
        entry.saved.request = request;
        id
    }

    pub fn release(&mut self, id: WorkloadId) {
        let entry = &mut self.entries[id.0];
        entry.pods -= 1;
        if entry.pods == 0 && !entry.saved.has_history() {
            self.remove(id.0);
        }
    }

    pub fn record(&mut self, id: WorkloadId, resource: Resource, value: f64, is_warm: bool) {
        let saved = &mut self.entries[id.0].saved;
        if !saved.has_history() {
            // DaemonSets have a history for each node, and must not crowd out all others.
            let kept_for_others = saved
                .workload
                .member
                .as_ref()
                .map_or(0, |_| self.cap / IDLE_SHARE);
            if self.with_history + kept_for_others >= self.cap {
                return;
            }
            self.with_history += 1;
        }
        let (series, bucket) = (&mut saved.series[resource], self.calendar.bucket());
        series.bridge(bucket, self.buckets_between_rounds);
        series.record(resource, bucket, value, is_warm);
    }

    /// One step of a pass that expires unused histories and pools the others.
    pub fn survey(&mut self, index: usize) {
        let Some(Entry { saved, pods }) = self.entries.get(index) else {
            return;
        };
        if *pods == 0 {
            if saved.last_bucket() + EXPIRY_BUCKETS < self.calendar.bucket() {
                return self.remove(index);
            }
            self.survey.idle.push((saved.last_bucket(), index));
        }
        for resource in Resource::ALL {
            if let Some(learned) = self.learned(WorkloadId(index), resource) {
                let request = saved.request[resource];
                let similar = &mut self.survey.similar;
                similar.add(&saved.workload, resource, learned.fill, request);
            }
        }
    }

    pub fn finish_survey(&mut self) {
        let Survey { similar, mut idle } = std::mem::take(&mut self.survey);
        self.similar = similar;
        let excess = idle.len().saturating_sub(self.cap.div_ceil(IDLE_SHARE));
        if excess > 0 {
            idle.select_nth_unstable(excess - 1);
        }
        for &(_, index) in &idle[..excess] {
            if self.entries.get(index).is_some_and(|entry| entry.pods == 0) {
                self.remove(index);
            }
        }
    }

    pub fn saved(&self, index: usize) -> Option<&SavedWorkload> {
        let saved = &self.entries.get(index)?.saved;
        saved.has_history().then_some(saved)
    }

    /// Takes a stored history, unless the workload has one or the cap is reached.
    pub fn restore(&mut self, saved: SavedWorkload) {
        if self.with_history < self.cap && saved.has_history() {
            let id = self.find_or_add(&saved.workload);
            let entry = &mut self.entries[id.0];
            if !entry.saved.has_history() {
                entry.saved = saved;
                self.with_history += 1;
            }
        }
    }

    pub fn cap(&self) -> usize {
        self.cap
    }

    pub(super) fn all_series(&mut self) -> impl Iterator<Item = &mut Series> {
        let series = self.entries.iter_mut().map(|(_, it)| &mut it.saved.series);
        series.flat_map(|it| [&mut it.cpu, &mut it.memory])
    }

    pub(super) fn absorb(&mut self, workload: &Workload, series: PerResource<Series>) {
        let is_new = !self
            .find(workload)
            .is_some_and(|id| self.entries[id.0].saved.has_history());
        if (series.cpu.is_empty() && series.memory.is_empty())
            || (is_new && self.with_history >= self.cap)
        {
            return;
        }
        self.with_history += usize::from(is_new);
        let id = self.find_or_add(workload);
        let own = &mut self.entries[id.0].saved.series;
        own.cpu.absorb(series.cpu);
        own.memory.absorb(series.memory);
    }

    fn find_or_add(&mut self, workload: &Workload) -> WorkloadId {
        self.find(workload).unwrap_or_else(|| {
            let saved = SavedWorkload {
                workload: workload.clone(),
                request: Resources::ZERO,
                series: PerResource::default(),
            };
            let id = WorkloadId(self.entries.insert(Entry { saved, pods: 0 }));
            self.ids.insert(workload.clone(), id);
            id
        })
    }

    fn remove(&mut self, index: usize) {
        let saved = self.entries.remove(index).saved;
        self.with_history -= usize::from(saved.has_history());
        self.ids.remove(&saved.workload);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn run_once(workloads: &mut Workloads, name: &str, bucket: u64) -> WorkloadId {
        workloads.calendar.advance(bucket as f64 * BUCKET);
        let id = workloads.hold(&Workload::new("ns", name), Resources::ZERO);
        workloads.record(id, Resource::Cpu, 1.0, true);
        id
    }

    fn survey(workloads: &mut Workloads) -> Vec<String> {
        (0..workloads.index_bound()).for_each(|index| workloads.survey(index));
        workloads.finish_survey();
        let saved = (0..workloads.index_bound()).filter_map(|index| workloads.saved(index));
        saved.map(|saved| saved.workload.owner.clone()).collect()
    }

    #[test]
    fn unused_histories_expire_and_used_ones_stay() {
        let mut workloads = Workloads::new(100, 15.0);
        run_once(&mut workloads, "running", 0);
        let ended = run_once(&mut workloads, "ended", 0);
        workloads.release(ended);
        workloads.calendar.advance(WEEK as f64 * BUCKET);
        assert_eq!(survey(&mut workloads), ["running", "ended"]);
        let after_expiry = (EXPIRY_BUCKETS + 1) as f64 * BUCKET;
        workloads.calendar.advance(after_expiry);
        assert_eq!(survey(&mut workloads), ["running"]);
    }

    #[test]
    fn slow_rounds_leave_no_holes() {
        for (interval, expected) in [(15.0, 0.0), (3600.0, 1.0)] {
            let mut workloads = Workloads::new(1, interval);
            run_once(&mut workloads, "hourly", 0);
            let id = run_once(&mut workloads, "hourly", 12);
            let mut between = [0.0; 11];
            workloads
                .series(id, Resource::Cpu)
                .add_to(&mut between, 1, 0.0);
            assert_eq!(between, [expected; 11]);
        }
    }

    #[test]
    fn per_node_histories_leave_room_for_others() {
        let mut workloads = Workloads::new(10, 15.0);
        for node in 0..10 {
            let member = Some(node.to_string());
            let id = workloads.hold(
                &Workload {
                    member,
                    ..Workload::new("ns", "logs")
                },
                Resources::ZERO,
            );
            workloads.record(id, Resource::Cpu, 1.0, true);
        }
        let web = run_once(&mut workloads, "web", 0);
        assert!(workloads.learned(web, Resource::Cpu).is_some());
    }

    #[test]
    fn the_cap_holds_and_the_oldest_idle_histories_make_room() {
        let mut workloads = Workloads::new(5, 15.0);
        for job in 0..8 {
            let id = run_once(&mut workloads, &job.to_string(), job);
            workloads.release(id);
        }
        assert_eq!(workloads.count(), 5);
        assert_eq!(survey(&mut workloads), ["4"]);
    }
}
