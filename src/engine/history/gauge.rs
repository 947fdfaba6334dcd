//! The latest usage of one node or pod, and whether it can be believed.

use crate::engine::model::{PerResource, Resource, Resources, Seconds};

/// More than this multiple of the machine is a fault of the source, not load.
const ABSURD: f64 = 2.0;

#[derive(Clone, Copy, Debug)]
pub struct Sample {
    /// When it was taken, by the clock of the node, which may be wrong.
    pub stamp: Seconds,
    pub usage: PerResource<Option<f64>>,
}

impl Sample {
    pub fn new(stamp: Seconds, usage: Resources) -> Self {
        Self {
            stamp,
            usage: usage.map(Some),
        }
    }

    /// Drops the values that a machine of this size cannot give, and counts them.
    pub fn discard_absurd(&mut self, capacity: Resources) -> usize {
        let absurd = |resource: &Resource| {
            let possible = 0.0..=ABSURD * capacity[*resource];
            let dropped = self.usage[*resource].take_if(|value| !possible.contains(value));
            dropped.is_some()
        };
        Resource::ALL.into_iter().filter(absurd).count()
    }
}

/// A sample is judged by whether its stamp moves, not by what the stamp says, so a
/// skewed clock does no harm and a frozen source goes stale.
#[derive(Clone, Copy, Debug, Default)]
pub struct Gauge {
    stamp: Option<Seconds>,
    readings: PerResource<Option<Reading>>,
}

#[derive(Clone, Copy, Debug)]
struct Reading {
    value: f64,
    taken: Seconds,
    shelf_life: Seconds,
}

impl Gauge {
    /// Takes the sample if it is news, and says whether it was.
    pub fn update(&mut self, sample: &Sample, now: Seconds, shelf_life: Seconds) -> bool {
        let is_news = match self.stamp {
            // A first stamp far from now is frozen or skewed; the next one tells which.
            None => (sample.stamp - now).abs() <= shelf_life,
            Some(last) if sample.stamp > last => true,
            // The node's clock was set back: wait for it to move again.
            Some(last) if sample.stamp < last - shelf_life => false,
            Some(_) => return false,
        };
        self.stamp = Some(sample.stamp);
        for resource in Resource::ALL {
            if let Some(value) = sample.usage[resource].filter(|_| is_news) {
                self.readings[resource] = Some(Reading {
                    value,
                    taken: now,
                    shelf_life,
                });
            }
        }
        is_news
    }

    /// The usage, unless it is missing or stale.
    pub fn fresh(&self, resource: Resource, now: Seconds) -> Option<f64> {
        let reading = self.readings[resource]?;
        // Either way, as the clock may have been set back.
        ((now - reading.taken).abs() <= reading.shelf_life).then_some(reading.value)
    }

    pub fn stamp(&self) -> Option<Seconds> {
        self.stamp
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_clock_that_is_set_back_keeps_no_sample_fresh() {
        let mut gauge = Gauge::default();
        gauge.update(&Sample::new(5000.0, Resources::ZERO), 5000.0, 150.0);
        let is_fresh =
            [1400.0, 4999.0, 5150.0, 5151.0].map(|now| gauge.fresh(Resource::Cpu, now).is_some());
        assert_eq!(is_fresh, [false, true, true, false]);
    }
}
