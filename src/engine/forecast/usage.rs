//! The series that are forecast.

use std::ops::Range;

use super::{HOUR, Prediction};
use crate::engine::model::{PerResource, Resource};

/// What a node or a workload used in an unbroken run of buckets.
#[derive(Clone, Debug, Default)]
pub struct Usage {
    /// The number of its first bucket, on a clock that all series share.
    pub start: usize,
    pub load: PerResource<Vec<f32>>,
    /// Only ever inputs. Each is empty if it is not measured.
    pub network: Vec<f32>,
    pub disk: Vec<f32>,
}

impl Usage {
    /// The first bucket after it.
    pub fn end(&self) -> usize {
        self.start + self.load.cpu.len().max(self.load.memory.len())
    }

    /// The moments with a bucket before them, and an hour after them that lies within `time`.
    pub fn origins(&self, time: &Range<usize>) -> Range<usize> {
        let end = (self.end().min(time.end) + 1).saturating_sub(HOUR);
        time.start.max(self.start + 1)..end
    }

    /// The hour that begins with bucket `origin`.
    pub fn hour_from(&self, resource: Resource, origin: usize) -> &[f32] {
        &self.load[resource][origin - self.start..][..HOUR]
    }

    /// What a forecast that is made at the start of bucket `origin` should have said.
    pub fn outcome(&self, resource: Resource, origin: usize) -> Prediction {
        let hour = self.hour_from(resource, origin);
        Prediction {
            next: hour[0],
            peak: highest(hour),
        }
    }

    /// The buckets of one channel before `origin`: all that a forecast may see.
    pub(super) fn past<'a>(&self, channel: &'a [f32], origin: usize) -> &'a [f32] {
        &channel[..channel.len().min(origin - self.start)]
    }
}

/// The last `count` values, or all of them.
pub(super) fn last(values: &[f32], count: usize) -> &[f32] {
    &values[values.len().saturating_sub(count)..]
}

pub(super) fn highest(values: &[f32]) -> f32 {
    values.iter().copied().fold(f32::MIN, f32::max)
}

pub(super) fn lowest(values: &[f32]) -> f32 {
    values.iter().copied().fold(f32::MAX, f32::min)
}

pub(super) fn mean(values: &[f32]) -> f32 {
    values.iter().sum::<f32>() / values.len().max(1) as f32
}

/// Interpolated, and zero for no values.
pub(super) fn quantile(values: &[f32], share: f32) -> f32 {
    let mut sorted = values.to_vec();
    sorted.sort_unstable_by(f32::total_cmp);
    let rank = share * sorted.len().saturating_sub(1) as f32;
    let at = |rank: f32| sorted.get(rank as usize).copied().unwrap_or(0.0);
    at(rank) + rank.fract() * (at(rank.ceil()) - at(rank))
}
