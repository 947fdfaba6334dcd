//! Puts timed samples on a grid of steps.

use std::ops::RangeInclusive;

use anyhow::ensure;

use crate::engine::model::{Resources, Seconds};

const MAX_STEPS: f64 = 2e6;
pub const MAX_SAMPLES: usize = 250_000_000;
/// Gaps are filled with so many samples at most, and `FILLED_A_ROW` more for each row.
const MAX_FILLED: usize = 20_000_000;
const FILLED_A_ROW: usize = 20;

#[derive(Clone, Copy)]
pub struct Grid {
    origin: Seconds,
    step: Seconds,
}

impl Grid {
    /// A grid for series that each span the given times, unless they would not fit in memory.
    pub fn covering(
        spans: &[RangeInclusive<Seconds>],
        rows: usize,
        step: Seconds,
    ) -> anyhow::Result<Self> {
        ensure!(!spans.is_empty(), "the trace has no rows");
        let origin = spans.iter().map(|s| *s.start()).fold(f64::MAX, f64::min);
        let last = spans.iter().map(|s| *s.end()).fold(f64::MIN, f64::max);
        ensure!(
            (last - origin) / step < MAX_STEPS,
            "times run from {origin} to {last}, over the limit of {MAX_STEPS} steps of {step} s"
        );
        let samples: f64 = spans.iter().map(|s| (s.end() - s.start()) / step).sum();
        ensure!(
            samples < MAX_SAMPLES as f64,
            "at steps of {step} s the trace is over the limit of {MAX_SAMPLES} samples"
        );
        ensure!(
            samples < (rows + MAX_FILLED + FILLED_A_ROW * rows) as f64,
            "at steps of {step} s, the gaps between {rows} rows would fill {samples:.0} samples; is a time mistyped, or the step too short?"
        );
        Ok(Self { origin, step })
    }

    /// The nearest step, which absorbs jitter.
    pub fn step_of(self, time: Seconds) -> usize {
        ((time - self.origin) / self.step).round() as usize
    }

    /// One value a step from the first sample to the last: the mean of several, and in a gap the
    /// value before it. `rows` are in order of time.
    pub fn resample<T>(
        self,
        rows: &[T],
        sample: impl Fn(&T) -> (Seconds, Resources),
    ) -> Vec<Resources> {
        let step_of = |row: &T| self.step_of(sample(row).0);
        let mut values: Vec<Resources> = Vec::with_capacity(rows.len());
        for together in rows.chunk_by(|a, b| step_of(a) == step_of(b)) {
            if let Some(&held) = values.last() {
                values.resize(step_of(&together[0]) - step_of(&rows[0]), held);
            }
            let sum: Resources = together.iter().map(|row| sample(row).1).sum();
            values.push(sum.map(|amount| amount / together.len() as f64));
        }
        values
    }
}
