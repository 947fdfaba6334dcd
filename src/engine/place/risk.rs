//! Overload risk: a penalty on utilisation, averaged over what a node may go through.
//!
//! The scenarios are each bucket of the past week with today's pods, the present, and
//! every pod at its own peak at once. The penalty is 0 up to 80% and 1 at 100%, so
//! risk reads roughly as the share of time overloaded.

use crate::engine::history::Calendar;
use crate::engine::model::Resources;

/// From this risk on, a node is reported as at risk.
pub const AT_RISK: f64 = 0.05;

/// The utilisation at which the penalty starts.
const ONSET: f64 = 0.8;
/// Past 100% the penalty still bends a little, so the least overloaded node is the least bad.
const BEND: f32 = 0.1;

pub const NOW_WEIGHT: f64 = 0.2;
/// Memory is bounded by its peaks, as running out kills. CPU peaks that have never met
/// only count among nodes that are otherwise equally safe.
pub const ALL_PEAKS_WEIGHT: Resources = Resources::new(0.0, 0.01);
const WEEK_WEIGHT: f32 = 0.55;
const RECENT_WEIGHT: f32 = 0.25;
/// The recent weight falls by this factor each bucket: by half in an hour and a half.
const RECENT_DECAY: f32 = 0.96;

/// Lanes that the sums are split into, so that they vectorise.
const LANES: usize = 16;

/// The weight of each slot of the past.
pub struct SlotWeights {
    bucket: u64,
    weights: Vec<f32>,
}

impl SlotWeights {
    pub fn new(calendar: &Calendar) -> Self {
        let span = calendar.span();
        // Padded to whole lanes with slots that weigh nothing.
        let mut weights = vec![0.0; span.next_multiple_of(LANES)];
        let newest_first = (0..=calendar.slot()).rev();
        let mut recent =
            RECENT_WEIGHT * (1.0 - RECENT_DECAY) / (1.0 - RECENT_DECAY.powi(span as i32));
        for slot in newest_first.chain((calendar.slot() + 1..span).rev()) {
            weights[slot] = WEEK_WEIGHT / span as f32 + recent;
            // Stops short of subnormal numbers, which are slow.
            recent = (recent * RECENT_DECAY).max(1e-12);
        }
        Self::of(calendar, weights)
    }

    pub fn of(calendar: &Calendar, weights: Vec<f32>) -> Self {
        Self {
            bucket: calendar.bucket(),
            weights,
        }
    }

    pub fn are_for(&self, calendar: &Calendar) -> bool {
        self.bucket == calendar.bucket()
    }

    /// How many slots a series needs.
    pub fn slots(&self) -> usize {
        self.weights.len()
    }
}

/// Turns a load into its penalty on one node.
#[derive(Clone, Copy, Debug, Default)]
pub struct Ramp {
    onset: f64,
    per_unit: f64,
}

impl Ramp {
    /// For a node that is overloaded at `limit`.
    pub fn new(limit: f64) -> Self {
        Self {
            onset: ONSET * limit,
            per_unit: 1.0 / ((1.0 - ONSET) * limit),
        }
    }

    pub fn spares(&self, load: f64) -> bool {
        load <= self.onset
    }

    pub fn penalty(&self, load: f64) -> f64 {
        penalty(((load - self.onset) * self.per_unit) as f32).into()
    }

    /// How much the penalty rises when `extra` comes on top of `load`.
    pub fn rise(&self, load: f64, extra: f64) -> f64 {
        self.penalty(load + extra) - self.penalty(load)
    }

    /// The weighted penalty of `offset + series`, and how fast it grows with added load.
    pub fn over_past(&self, series: &[f32], offset: f64, weights: &SlotWeights) -> (f64, f64) {
        let position = self.position(offset);
        let (mut risk, mut slope) = ([0.0; LANES], [0.0; LANES]);
        for (loads, weights) in lanes(series).zip(lanes(&weights.weights)) {
            for lane in 0..LANES {
                let position = position(loads[lane]);
                risk[lane] += weights[lane] * penalty(position);
                slope[lane] += weights[lane] * penalty_slope(position);
            }
        }
        (total(risk), total(slope) * self.per_unit)
    }

    /// How much the weighted penalty of `offset + series` rises when `extra` is added.
    pub fn rise_over_past(
        &self,
        series: &[f32],
        offset: f64,
        extra: &[f32],
        weights: &SlotWeights,
    ) -> f64 {
        let position = self.position(offset);
        let mut rise = [0.0; LANES];
        let slots = lanes(series).zip(lanes(extra));
        for ((loads, extras), weights) in slots.zip(lanes(&weights.weights)) {
            for lane in 0..LANES {
                let after = penalty(position(loads[lane] + extras[lane]));
                rise[lane] += weights[lane] * (after - penalty(position(loads[lane])));
            }
        }
        total(rise)
    }

    fn position(&self, offset: f64) -> impl Fn(f32) -> f32 {
        let (shift, per_unit) = ((offset - self.onset) as f32, self.per_unit as f32);
        move |load| (load + shift) * per_unit
    }
}

/// `position` is 0 at the onset and 1 at the limit. The penalty is convex in it.
#[inline]
fn penalty(position: f32) -> f32 {
    let (within, beyond) = split(position);
    within * within * within + beyond * (3.0 + BEND * beyond)
}

#[inline]
fn penalty_slope(position: f32) -> f32 {
    let (within, beyond) = split(position);
    3.0 * within * within + 2.0 * BEND * beyond
}

#[inline]
fn split(position: f32) -> (f32, f32) {
    let past_onset = larger(position, 0.0);
    let beyond = larger(past_onset - 1.0, 0.0);
    (past_onset - beyond, beyond)
}

/// One instruction, where `f32::max` needs several to handle NaN.
#[inline]
fn larger(a: f32, b: f32) -> f32 {
    if a > b { a } else { b }
}

fn lanes(values: &[f32]) -> impl Iterator<Item = &[f32; LANES]> {
    values.as_chunks().0.iter()
}

fn total(lanes: [f32; LANES]) -> f64 {
    lanes.into_iter().map(f64::from).sum()
}

pub fn peak(series: &[f32]) -> f64 {
    highest(lanes(series).copied())
}

pub fn trough(series: &[f32]) -> f64 {
    -highest(lanes(series).map(|row| row.map(|load| -load)))
}

/// The peak of the two series' sum.
pub fn joint_peak(first: &[f32], second: &[f32]) -> f64 {
    let pairs = lanes(first).zip(lanes(second));
    highest(pairs.map(|(a, b)| std::array::from_fn(|lane| a[lane] + b[lane])))
}

fn highest(rows: impl Iterator<Item = [f32; LANES]>) -> f64 {
    let peaks = rows.fold([f32::MIN; LANES], |peaks, row| {
        std::array::from_fn(|lane| larger(peaks[lane], row[lane]))
    });
    peaks.into_iter().fold(f32::MIN, larger).into()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::engine::history::BUCKET;
    use crate::engine::tests::seeded;

    fn weights_after(buckets: usize) -> SlotWeights {
        let mut calendar = Calendar::default();
        calendar.advance(0.0);
        calendar.advance(buckets as f64 * BUCKET);
        SlotWeights::new(&calendar)
    }

    #[test]
    fn the_penalty_runs_from_80_to_100_percent() {
        let ramp = Ramp::new(10.0);
        for (load, expected) in [(0.0, 0.0), (8.0, 0.0), (9.0, 0.125), (10.0, 1.0)] {
            assert!((ramp.penalty(load) - expected).abs() < 1e-6, "{load}");
        }
    }

    #[test]
    fn the_past_and_the_present_weigh_one_at_any_age() {
        for buckets in [0, 5, 300, 2015, 3000] {
            let past: f32 = weights_after(buckets).weights.iter().sum();
            assert!(
                (f64::from(past) + NOW_WEIGHT - 1.0).abs() < 1e-4,
                "{buckets}"
            );
        }
    }

    proptest! {
        #![proptest_config(seeded(64))]

        #[test]
        fn vector_sums_match_a_plain_loop_and_the_slope_bounds_them(
            slots in prop::collection::vec((0.0..12.0f32, 0.5..3.0f32), 32),
            offset in 0.0..2.0f64,
        ) {
            let (series, extra): (Vec<_>, Vec<_>) = slots.iter().copied().unzip();
            let (ramp, weights) = (Ramp::new(10.0), weights_after(29));
            let plain: f64 = slots.iter().zip(&weights.weights).map(|(&(load, extra), &weight)| {
                f64::from(weight) * ramp.rise(f64::from(load) + offset, extra.into())
            }).sum();
            let rise = ramp.rise_over_past(&series, offset, &extra, &weights);
            prop_assert!((rise - plain).abs() < 1e-4);
            prop_assert!(ramp.over_past(&series, offset, &weights).1 * 0.5 <= rise + 1e-4);
        }
    }
}
