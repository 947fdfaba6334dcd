//! A supplier's bill.
//!
//! It is stored together with the time up to which it is complete, and only ever extended from
//! there, so no crash can make it count anything twice.

use std::collections::BTreeMap;

use super::run::Run;
use crate::api::supplier::Bill;
use crate::engine::batch::{Supplier, Usage};
use crate::engine::model::Seconds;

/// The first and last period, numbered from 1970, of a span. One of no length is in a period too.
pub fn periods((start, end): (Seconds, Seconds), length: Seconds) -> (u64, u64) {
    let first = (start / length) as u64;
    (
        first,
        ((end / length).ceil() as u64).saturating_sub(1).max(first),
    )
}

/// `bill`, extended by what these runs did up to `until`.
pub fn extend(mut bill: Bill, supplier: &Supplier, runs: &[&Run], until: Seconds) -> Bill {
    if until <= bill.metered_until {
        return bill;
    }
    // By period: its own complaints, its backlog's complaints, and its backlog.
    let mut used: BTreeMap<u64, [f64; 3]> = BTreeMap::new();
    for run in runs {
        let Some((start, end)) = run.span(f64::INFINITY) else {
            continue;
        };
        if start >= until || (start < bill.metered_until && end <= bill.metered_until) {
            continue;
        }
        let span = (start.max(bill.metered_until), end.min(until));
        bill.core_hours += run.core_hours(span);
        bill.cost += run.core_hours(span) * run.terms.per_core_hour;
        let (first, last) = periods(span, supplier.period);
        for period in first..=last {
            let edge = |period: u64| (period as f64 * supplier.period).max(span.0).min(span.1);
            let core_hours = run.core_hours((edge(period), edge(period + 1)));
            let sums = used.entry(period).or_default();
            sums[usize::from(run.terms.is_backlog)] += core_hours * run.terms.complaint_rate;
            sums[2] += core_hours * f64::from(run.terms.is_backlog);
        }
    }
    for (period, [complaints, earlier, backlog]) in used {
        let start = period as f64 * supplier.period;
        if start >= bill.paid_until {
            bill.cost += supplier.per_period;
            bill.earlier_complaints = (start == bill.paid_until).then_some(bill.complaints);
            (bill.complaints, bill.backlog) = (0.0, 0.0);
            bill.paid_until = (period + 1) as f64 * supplier.period;
        }
        bill.complaints += complaints;
        bill.backlog += backlog;
        bill.earlier_complaints = bill.earlier_complaints.map(|it| it + earlier);
    }
    Bill {
        metered_until: until,
        ..bill
    }
}

/// Tells the planner what the previous period and this one already hold, as periods 0 and 1.
pub fn brief(supplier: &mut Supplier, bill: &Bill, now: Seconds) {
    let start = (now / supplier.period).floor() * supplier.period;
    let paid = |complaints, backlog| Usage {
        bookings: 1,
        complaints,
        backlog,
        ..Usage::default()
    };
    let last = paid(bill.complaints, bill.backlog);
    supplier.elapsed = now - start + supplier.period;
    supplier.past = match bill.paid_until {
        end if end > start => vec![
            bill.earlier_complaints
                .map(|it| paid(it, 0.0))
                .unwrap_or_default(),
            last,
        ],
        end if end == start => vec![last],
        _ => Vec::new(),
    };
}
