//! What one replica of a workload used of one resource, over a week.

use std::ops::Range;

use half::bf16;
use serde::{Deserialize, Serialize};

use super::calendar::{DAY, WEEK, slot_of};
use crate::engine::model::Resource;

/// A slot holds a bfloat16, whose 0.4% precision halves the memory and the checkpoint.
/// Its sign bit marks a value that is borrowed from another day, or over a week old.
const BORROWED: u16 = 0x8000;
const MISSING: u16 = 0xFFFF;

/// A workload whose pods never outlive their warm-up is believed after this many buckets.
const BUCKETS_TO_TRUST: u32 = 4;
/// A warm pod's level is a floor in its own bucket and the next two, which outlasts a restart.
const WARM_MEMORY: u8 = 3;
/// For this many buckets, the last one stands for what a new replica would use now.
const RECENT_BUCKETS: u64 = 3;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "SavedSeries", into = "SavedSeries")]
pub struct Series {
    /// Empty until the first sample, then a ring of one week.
    slots: Vec<u16>,
    progress: Progress,
    totals: Totals,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
struct Progress {
    open_bucket: u64,
    buckets_seen: u32,
    /// Counts down the buckets since a warm pod was last seen.
    warm_memory: u8,
    /// The value of the bucket before the open one.
    previous: f64,
    warm: Tally,
    warming: Tally,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
struct Totals {
    sum: f64,
    count: u32,
    peak: u16,
    open: u16,
}

impl Totals {
    fn of(slots: &[u16], open_bucket: u64) -> Self {
        Self {
            sum: slots
                .iter()
                .map(|&bits| f64::from(decode(magnitude(bits))))
                .sum(),
            count: slots.iter().filter(|&&bits| bits != MISSING).count() as u32,
            peak: peak_of(slots),
            open: magnitude(slots[slot_of(open_bucket)]),
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
struct Tally {
    sum: f64,
    count: u32,
    peak: f64,
}

impl Tally {
    fn value(&self, resource: Resource) -> f64 {
        match resource {
            Resource::Cpu => self.sum / f64::from(self.count),
            // Memory does not throttle, it kills.
            Resource::Memory => self.peak,
        }
    }
}

/// A summary of a history that is good enough to plan by.
#[derive(Clone, Copy, Debug)]
pub struct Learned {
    pub mean: f64,
    pub peak: f64,
    /// What a replica that started now would use.
    pub recent: f64,
    /// What stands in for times at which the workload was never seen.
    pub fill: f64,
    pub buckets_seen: u32,
}

impl Series {
    pub fn is_empty(&self) -> bool {
        self.slots.is_empty()
    }

    /// Adds a sample to the open bucket. One from a pod that is still warming up may raise
    /// the history but not lower it.
    pub fn record(&mut self, resource: Resource, bucket: u64, value: f64, is_warm: bool) {
        if self.is_empty() || bucket != self.progress.open_bucket {
            self.open(bucket);
        }
        let progress = &mut self.progress;
        if is_warm {
            progress.warm_memory = WARM_MEMORY;
        }
        let tally = match is_warm {
            true => &mut progress.warm,
            false => &mut progress.warming,
        };
        tally.sum += value;
        tally.count = tally.count.saturating_add(1);
        tally.peak = tally.peak.max(value);

        let value = match progress.warm.count {
            0 if progress.warm_memory > 0 => {
                progress.warming.value(resource).max(progress.previous)
            }
            0 => progress.warming.value(resource),
            _ if resource == Resource::Memory => progress.warm.peak.max(progress.warming.peak),
            _ => progress.warm.value(resource),
        };
        self.totals.open = bf16::from_f64(value).to_bits() & !BORROWED;
        self.set(slot_of(bucket), self.totals.open);
    }

    /// Where samples come less often than buckets, lets the last one stand for those
    /// between it and `bucket`, if they are at most `most`.
    pub fn bridge(&mut self, bucket: u64, most: u64) {
        let between = self.progress.open_bucket + 1..bucket;
        if !self.is_empty() && between.end <= between.start + most {
            for bucket in between {
                self.open(bucket);
                self.set(slot_of(bucket), self.totals.open);
            }
        }
    }

    /// Follows a calendar whose numbers have grown by `buckets`, fewer than a week.
    pub(super) fn shift(&mut self, buckets: u64) {
        if !self.is_empty() {
            self.slots.rotate_right(buckets as usize);
            self.progress.open_bucket += buckets;
        }
    }

    /// Takes each slot that `other` knows better. Where both have measured, this one counts.
    pub(super) fn absorb(&mut self, mut other: Self) {
        // The one that was recorded to last has the open bucket.
        let is_swapped = self.is_empty() || other.progress.open_bucket > self.progress.open_bucket;
        if is_swapped {
            std::mem::swap(self, &mut other);
        }
        if other.is_empty() {
            return;
        }
        // The slots that have been passed since then hold the week before.
        let passed = other.progress.open_bucket + 1..=self.progress.open_bucket;
        for slot in passed.take(WEEK).map(slot_of) {
            other.slots[slot] |= BORROWED;
        }
        let worth = |bits: u16| u8::from(bits != MISSING) + u8::from(bits & BORROWED == 0);
        for (own, &theirs) in self.slots.iter_mut().zip(&other.slots) {
            if worth(theirs) + u8::from(is_swapped) > worth(*own) {
                *own = theirs;
            }
        }
        let measured = self.slots.iter().filter(|&&bits| bits & BORROWED == 0);
        self.progress.buckets_seen = self.progress.buckets_seen.max(measured.count() as u32);
        self.progress.warm_memory = self.progress.warm_memory.max(other.progress.warm_memory);
        self.totals = Totals::of(&self.slots, self.progress.open_bucket);
    }

    fn open(&mut self, bucket: u64) {
        if self.is_empty() {
            self.slots = vec![MISSING; WEEK];
        } else {
            self.lend_to_other_days();
            let skipped = self.progress.open_bucket + 1..bucket;
            for slot in skipped.take(WEEK).map(slot_of) {
                let aged = match self.slots[slot] & BORROWED {
                    0 => self.slots[slot] | BORROWED,
                    _ => MISSING,
                };
                self.set(slot, aged);
            }
        }
        self.progress = Progress {
            open_bucket: bucket,
            buckets_seen: (self.progress.buckets_seen + 1).min(WEEK as u32),
            warm_memory: self.progress.warm_memory.saturating_sub(1),
            previous: decode(self.totals.open).into(),
            ..Progress::default()
        };
    }

    /// Lets a workload that is one day old show its daily peak on every day of the week.
    fn lend_to_other_days(&mut self) {
        if self.progress.buckets_seen == WEEK as u32 {
            return;
        }
        let open = self.progress.open_bucket;
        let earlier_days = (DAY..WEEK)
            .step_by(DAY)
            .map_while(|back| open.checked_sub(back as u64));
        for slot in earlier_days.map(slot_of) {
            if self.slots[slot] & BORROWED != 0 {
                self.set(slot, self.totals.open | BORROWED);
            }
        }
    }

    fn set(&mut self, slot: usize, new: u16) {
        let old = std::mem::replace(&mut self.slots[slot], new);
        let totals = &mut self.totals;
        totals.sum += f64::from(decode(magnitude(new))) - f64::from(decode(magnitude(old)));
        totals.count = totals.count + u32::from(new != MISSING) - u32::from(old != MISSING);
        if magnitude(new) >= totals.peak {
            totals.peak = magnitude(new);
        } else if magnitude(old) == totals.peak {
            totals.peak = peak_of(&self.slots);
        }
    }

    /// `None` until the samples say more than a pod's start-up does.
    pub fn learned(&self, resource: Resource, bucket: u64) -> Option<Learned> {
        let progress = &self.progress;
        if progress.warm_memory == 0 && progress.buckets_seen < BUCKETS_TO_TRUST {
            return None;
        }
        let mean = (self.totals.sum / f64::from(self.totals.count.max(1))).max(0.0);
        let fill = match resource {
            Resource::Cpu => mean,
            Resource::Memory => self.peak(),
        };
        let is_recent = bucket <= progress.open_bucket + RECENT_BUCKETS;
        Some(Learned {
            mean,
            peak: self.peak(),
            recent: if is_recent {
                decode(self.totals.open).into()
            } else {
                fill
            },
            fill,
            buckets_seen: progress.buckets_seen,
        })
    }

    pub fn peak(&self) -> f64 {
        decode(self.totals.peak).into()
    }

    pub fn last_bucket(&self) -> u64 {
        self.progress.open_bucket
    }

    /// What was measured in each of these buckets of the last week, if anything was.
    pub fn measured(&self, buckets: Range<u64>) -> impl Iterator<Item = Option<f32>> {
        buckets.map(|bucket| {
            let bits = *self.slots.get(slot_of(bucket))?;
            (bits & BORROWED == 0 && bucket <= self.progress.open_bucket).then(|| decode(bits))
        })
    }

    /// Adds the slots from `first` on to `sums`, with `fill` for the missing ones.
    pub fn add_to(&self, sums: &mut [f32], first: usize, fill: f64) {
        let fill = fill as f32;
        for (sum, &bits) in sums.iter_mut().zip(&self.slots[first..]) {
            *sum += if bits == MISSING {
                fill
            } else {
                decode(bits & !BORROWED)
            };
        }
    }
}

/// Unlike `bf16::to_f32` this has no branch, so loops over it vectorise.
fn decode(bits: u16) -> f32 {
    f32::from_bits(u32::from(bits) << 16)
}

/// Non-negative floats order as their bits do.
fn magnitude(bits: u16) -> u16 {
    if bits == MISSING { 0 } else { bits & !BORROWED }
}

fn peak_of(slots: &[u16]) -> u16 {
    slots
        .iter()
        .fold(0, |peak, &bits| peak.max(magnitude(bits)))
}

/// A series as the state folder stores it. Changing this changes the format.
#[derive(Serialize, Deserialize)]
struct SavedSeries {
    #[serde(with = "serde_bytes")]
    little_endian_slots: Vec<u8>,
    progress: Progress,
}

impl From<Series> for SavedSeries {
    fn from(series: Series) -> Self {
        let bytes = series.slots.iter().flat_map(|bits| bits.to_le_bytes());
        Self {
            little_endian_slots: bytes.collect(),
            progress: series.progress,
        }
    }
}

impl TryFrom<SavedSeries> for Series {
    type Error = &'static str;

    fn try_from(saved: SavedSeries) -> Result<Self, Self::Error> {
        let (pairs, _) = saved.little_endian_slots.as_chunks();
        let slots: Vec<u16> = pairs.iter().copied().map(u16::from_le_bytes).collect();
        if slots.is_empty() {
            return Ok(Self::default());
        }
        let totals = (slots.len() == WEEK).then(|| Totals::of(&slots, saved.progress.open_bucket));
        let totals = totals.filter(|it| it.sum.is_finite());
        let totals = totals.ok_or("a history is not one week of finite values")?;
        Ok(Self {
            slots,
            progress: saved.progress,
            totals,
        })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::engine::tests::seeded;

    fn values(series: &Series, fill: f64) -> Vec<f32> {
        let mut values = vec![0.0; WEEK];
        series.add_to(&mut values, 0, fill);
        values
    }

    #[test]
    fn a_bucket_holds_mean_cpu_and_peak_memory() {
        for (resource, expected) in [(Resource::Cpu, 2.0), (Resource::Memory, 3.0)] {
            let mut series = Series::default();
            series.record(resource, 0, 3.0, true);
            series.record(resource, 0, 1.0, true);
            assert_eq!(series.learned(resource, 0).unwrap().recent, expected);
        }
    }

    #[test]
    fn a_first_day_repeats_until_other_days_are_seen() {
        let (mut series, week_two) = (Series::default(), WEEK as u64);
        series.record(Resource::Cpu, week_two + 10, 4.0, true);
        series.record(Resource::Cpu, week_two + 11, 1.0, true);
        let week = values(&series, 0.5);
        assert_eq!([week[10], week[10 + 3 * DAY], week[12]], [4.0, 4.0, 0.5]);

        series.record(Resource::Cpu, week_two + 10 + DAY as u64, 2.0, true);
        series.record(Resource::Cpu, week_two + 11 + DAY as u64, 1.0, true);
        let week = values(&series, 0.5);
        assert_eq!([week[10], week[10 + 3 * DAY]], [4.0, 2.0]);
    }

    #[test]
    fn a_peak_is_forgotten_after_a_week() {
        let mut series = Series::default();
        series.record(Resource::Cpu, 0, 8.0, true);
        for bucket in 1..WEEK as u64 {
            series.record(Resource::Cpu, bucket, 1.0, true);
        }
        assert_eq!(series.peak(), 8.0);
        series.record(Resource::Cpu, WEEK as u64, 1.0, true);
        assert_eq!(series.peak(), 1.0);
    }

    #[test]
    fn one_long_run_does_not_set_a_short_jobs_level_for_good() {
        let mut series = Series::default();
        series.record(Resource::Cpu, 0, 4.0, true);
        for run in 1..=20 {
            series.record(Resource::Cpu, run * 12, 0.125, false);
        }
        let learned = series.learned(Resource::Cpu, 240).unwrap();
        assert!(learned.recent == 0.125 && learned.mean < 0.7);
    }

    #[test]
    fn short_jobs_are_learned_though_they_never_warm_up() {
        let mut series = Series::default();
        for run in 0..u64::from(BUCKETS_TO_TRUST) {
            assert!(series.learned(Resource::Cpu, run * 12).is_none());
            series.record(Resource::Cpu, run * 12, 0.25, false);
        }
        assert_eq!(series.learned(Resource::Cpu, 100).unwrap().recent, 0.25);
    }

    #[test]
    fn absorbing_fills_holes_from_an_older_or_a_newer_series() {
        let recorded = |buckets: &[u64], value| {
            let mut series = Series::default();
            for &bucket in buckets {
                series.record(Resource::Cpu, bucket, value, true);
            }
            series
        };
        for (other, expected) in [
            ([0, 1, 2], [2.0, 1.0, 2.0, 1.0, 0.0]),
            ([1, 2, 4], [0.0, 1.0, 2.0, 1.0, 2.0]),
        ] {
            let mut own = recorded(&[1, 3], 1.0);
            own.absorb(recorded(&other, 2.0));
            assert_eq!(values(&own, 0.0)[..5], expected);
            assert_eq!((own.peak(), own.progress.buckets_seen), (2.0, 4));
        }
    }

    proptest! {
        #![proptest_config(seeded(64))]

        #[test]
        fn running_totals_equal_a_recount(
            samples in prop::collection::vec((0..400u64, 0.0..64.0, any::<bool>()), 1..80),
        ) {
            let (mut series, mut bucket) = (Series::default(), 0);
            for (gap, value, is_warm) in samples {
                bucket += gap;
                series.record(Resource::Cpu, bucket, value, is_warm);
            }
            let recount = Series::try_from(SavedSeries::from(series.clone())).unwrap().totals;
            prop_assert!((recount.sum - series.totals.sum).abs() < 1e-6);
            prop_assert_eq!(Totals { sum: series.totals.sum, ..recount }, series.totals);
        }
    }
}
