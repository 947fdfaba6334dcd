//! What is in use at one supplier over time.

use super::problem::copies;
use crate::engine::model::{Resources, Seconds};

/// Steps: from each time on, this much is in use. The last is nothing.
#[derive(Clone, Debug)]
pub struct Timeline(Vec<(Seconds, Resources)>);

impl Default for Timeline {
    fn default() -> Self {
        Self(vec![(f64::NEG_INFINITY, Resources::ZERO)])
    }
}

impl Timeline {
    fn step_at(&self, time: Seconds) -> usize {
        self.0.partition_point(|step| step.0 <= time) - 1
    }

    /// The first start, from `from` to `latest`, with room for `request` all through `runtime`,
    /// and how many such would fit.
    pub fn earliest(
        &self,
        (from, latest): (Seconds, Seconds),
        runtime: Seconds,
        request: Resources,
        capacity: Resources,
    ) -> Option<(Seconds, f64)> {
        let allowed = capacity - request * (1.0 - 1e-9);
        let (mut start, mut peak) = (from, Resources::ZERO);
        let steps = &self.0[self.step_at(from)..];
        for (index, &(time, used)) in steps.iter().enumerate() {
            if start > latest || time.max(start) >= start + runtime {
                break;
            }
            if used.cpu <= allowed.cpu && (used.memory <= allowed.memory || request.memory == 0.0) {
                peak = peak.max(used);
            } else {
                (start, peak) = (steps.get(index + 1)?.0, Resources::ZERO);
            }
        }
        let count = copies(request, capacity - peak);
        (start <= latest && count >= 1.0).then_some((start, count))
    }

    /// A negative amount gives room back.
    pub fn add(&mut self, start: Seconds, end: Seconds, amount: Resources) {
        if end <= start {
            return;
        }
        let (first, last) = (self.split(start), self.split(end));
        self.0[first..last]
            .iter_mut()
            .for_each(|step| step.1 += amount);
        for index in [last, first] {
            let change = self.0[index].1 - self.0[index - 1].1;
            if change.cpu.abs() < 1e-11 && change.memory.abs() < 1e-3 {
                self.0.remove(index);
            }
        }
    }

    fn split(&mut self, time: Seconds) -> usize {
        let index = self.step_at(time);
        if self.0[index].0 == time {
            return index;
        }
        self.0.insert(index + 1, (time, self.0[index].1));
        index + 1
    }
}
