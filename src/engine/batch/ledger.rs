//! One supplier's bookings, and what more it can take.

use super::problem::{Booking, HOUR, INSTANT, MOST_PERIODS, Supplier, Task, Usage};
use super::timeline::Timeline;
use crate::engine::model::Seconds;

#[derive(Clone)]
pub struct Ledger<'a> {
    supplier: &'a Supplier,
    timeline: Timeline,
    periods: Vec<Usage>,
}

/// Room for some shards of a task.
#[derive(Clone, Copy, Debug)]
pub struct Room {
    pub start: Seconds,
    pub end: Seconds,
    pub shards: u32,
    pub is_backlog: bool,
}

impl<'a> Ledger<'a> {
    pub fn new(supplier: &'a Supplier) -> Self {
        let mut ledger = Self {
            supplier,
            timeline: Timeline::default(),
            periods: supplier.past.clone(),
        };
        for booking in &supplier.running {
            ledger.enter(booking, 1);
        }
        ledger
    }

    pub fn usage(&self, period: usize) -> Usage {
        self.periods.get(period).copied().unwrap_or_default()
    }

    pub fn is_paid(&self, period: usize) -> bool {
        self.usage(period).bookings > 0
    }

    /// The first room, with a start in this range, that capacity and complaint budgets allow.
    pub fn room(
        &self,
        task: &Task,
        rate: f64,
        (mut from, latest): (Seconds, Seconds),
    ) -> Option<Room> {
        let supplier = self.supplier;
        let (runtime, capacity) = (supplier.runtime(task), supplier.capacity_for(task.request));
        loop {
            let (start, fit) =
                self.timeline
                    .earliest((from, latest), runtime, task.request, capacity)?;
            let end = start + runtime;
            let room = |most: f64, is_backlog| {
                let shards = fit.min(most + 1e-9) as u32;
                (shards > 0).then_some(Room {
                    start,
                    end,
                    shards,
                    is_backlog,
                })
            };
            if supplier.is_metered() && supplier.period_at(end) >= MOST_PERIODS {
                return None;
            }
            if rate == 0.0 || supplier.complaint_budget.is_infinite() {
                return room(fit, false);
            }
            let cores = task.request.cpu;
            let bearable = |(period, hours)| self.budget_left(period) / (rate * cores * hours);
            let within_budget = supplier
                .periods(start, end)
                .map(bearable)
                .fold(fit, f64::min);
            let period = supplier.period_at(start);
            let found = room(within_budget, false).or_else(|| {
                room(
                    self.backlog_left(period, end, rate) / (cores * runtime / HOUR),
                    true,
                )
            });
            // Past the last booking every period is the same.
            if found.is_some() || period > self.periods.len() {
                return found;
            }
            from = supplier.start_of(period + 1);
        }
    }

    fn budget_left(&self, period: usize) -> f64 {
        self.supplier.complaint_budget - self.usage(period).complaints
    }

    /// The core-hours of `period` that the one before can still take on.
    fn backlog_left(&self, period: usize, end: Seconds, rate: f64) -> f64 {
        if period == 0
            || !self.is_paid(period - 1)
            || end > self.supplier.start_of(period + 1) + INSTANT
        {
            return 0.0;
        }
        let allowed = self.supplier.backlog_limit - self.usage(period).backlog;
        allowed.min(self.budget_left(period - 1) / rate)
    }

    /// Adds a booking or, with a `sign` of -1, takes it back. Returns the change in cost.
    pub fn enter(&mut self, booking: &Booking, sign: i32) -> f64 {
        let supplier = self.supplier;
        let request = booking.request * f64::from(sign);
        self.timeline.add(booking.start, booking.end, request);
        let mut cost = request.cpu * (booking.end - booking.start) / HOUR * supplier.per_core_hour;
        // Without a fee or a budget, periods only tell the search how full the near future is.
        let kept = if supplier.is_metered() {
            MOST_PERIODS
        } else {
            1000
        };
        let periods = supplier.periods(booking.start, booking.end);
        for (period, hours) in periods.take_while(|it| it.0 < kept) {
            let core_hours = request.cpu * hours;
            let bearer = period.saturating_sub(booking.is_backlog.into());
            if self.periods.len() <= period {
                self.periods.resize(period + 1, Usage::default());
            }
            self.periods[period].core_hours += core_hours;
            self.periods[period].byte_hours += request.memory * hours;
            self.periods[bearer].complaints += core_hours * booking.complaint_rate;
            if booking.is_backlog {
                self.periods[period].backlog += core_hours;
            }
            for usage in &mut self.periods[bearer..=period] {
                let was_paid = usage.bookings > 0;
                usage.bookings = usage.bookings.saturating_add_signed(sign);
                if was_paid != (usage.bookings > 0) {
                    cost += supplier.per_period * f64::from(sign);
                }
            }
        }
        cost
    }
}
