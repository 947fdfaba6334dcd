//! Maps the clock to the 5-minute buckets that all histories share.

use serde::{Deserialize, Serialize};

use crate::engine::model::Seconds;

pub const BUCKET: Seconds = 300.0;
/// Buckets in a day.
pub const DAY: usize = 288;
/// Buckets in a week, which is the length of every history.
pub const WEEK: usize = 7 * DAY;

/// Counts buckets from the first sample, so a young history fills its ring from the front.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Calendar {
    bucket: u64,
    /// The open bucket's number on the clock.
    on_clock: Option<i64>,
}

impl Calendar {
    /// Opens the bucket that holds `now`. A clock that steps back or leaps ahead loses nothing.
    pub fn advance(&mut self, now: Seconds) {
        let on_clock = (now / BUCKET).floor() as i64;
        let passed = on_clock.saturating_sub(self.on_clock.unwrap_or(on_clock));
        let (passed, week) = (passed.max(0) as u64, WEEK as u64);
        self.bucket += passed.min(week + passed % week);
        self.on_clock = Some(on_clock);
    }

    /// Renumbers the buckets so that the first holds `since`, or lies a week back. Returns
    /// how much every number has grown.
    pub(super) fn reach_back(&mut self, since: Seconds) -> u64 {
        let passed = self.on_clock.map_or(0, |open| {
            open.saturating_sub((since / BUCKET).floor() as i64)
        });
        let shift = (passed.clamp(0, WEEK as i64 - 1) as u64).saturating_sub(self.bucket);
        self.bucket += shift;
        shift
    }

    /// The open bucket's number on the clock.
    pub fn on_clock(&self) -> Option<i64> {
        self.on_clock
    }

    /// The bucket with that number on the clock, unless it lies before the first.
    pub fn bucket_at(&self, on_clock: i64) -> Option<u64> {
        self.bucket.checked_add_signed(on_clock - self.on_clock?)
    }

    pub fn is_started(&self) -> bool {
        self.on_clock.is_some()
    }

    /// The open bucket.
    pub fn bucket(&self) -> u64 {
        self.bucket
    }

    /// The open bucket's place in a ring.
    pub fn slot(&self) -> usize {
        slot_of(self.bucket)
    }

    /// How many buckets of the week before `now` a history on this calendar covers.
    pub fn recent_span(&self, now: Seconds) -> usize {
        let mut today = *self;
        today.advance(now);
        let missed = (today.bucket - self.bucket) as usize;
        self.span().min(WEEK.saturating_sub(missed))
    }

    /// How many slots have been reached so far.
    pub fn span(&self) -> usize {
        (self.bucket + 1).min(WEEK as u64) as usize
    }
}

pub fn slot_of(bucket: u64) -> usize {
    (bucket % WEEK as u64) as usize
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_clock_that_steps_back_keeps_counting() {
        let mut calendar = Calendar::default();
        let buckets = [1e9, 1e9 + 600.0, 5e8, 5e8 + 300.0].map(|now| {
            calendar.advance(now);
            calendar.bucket()
        });
        assert_eq!(buckets, [0, 2, 2, 3]);
    }

    #[test]
    fn an_old_history_covers_less_of_the_past_week() {
        let mut calendar = Calendar::default();
        calendar.advance(0.0);
        calendar.advance(WEEK as f64 * BUCKET);
        let covered = [7, 9, 40].map(|day| calendar.recent_span((day * DAY) as f64 * BUCKET));
        assert_eq!(covered, [WEEK, 5 * DAY, 0]);
    }

    #[test]
    fn a_leap_keeps_the_time_of_week() {
        let mut calendar = Calendar::default();
        calendar.advance(0.0);
        calendar.advance((500 * WEEK + 7) as f64 * BUCKET);
        assert_eq!((calendar.bucket(), calendar.slot()), (WEEK as u64 + 7, 7));
    }
}
