//! The future, cut into the pieces among which solvers choose.

use std::ops::Range;

use super::problem::{HOUR, INSTANT, Problem, Supplier};
use crate::engine::model::Seconds;

const MOST_SLOTS: usize = 6000;

/// One period of one supplier or, where periods are many, a few in a row.
#[derive(Clone, Debug)]
pub struct Slot {
    pub supplier: usize,
    pub periods: Range<usize>,
    pub start: Seconds,
    pub end: Seconds,
    /// A start up to here belongs to it. A supplier's last slot takes all later ones.
    pub last_start: Seconds,
    /// For a core-hour at speed 1, when the period is full.
    pub unit_price: f64,
}

pub fn unit_price(supplier: &Supplier) -> f64 {
    let fee = supplier.per_period / (supplier.capacity.cpu * supplier.period / HOUR);
    (supplier.per_core_hour + fee) / supplier.speed
}

/// Cheapest first, then by supplier and time.
pub fn cut(problem: &Problem) -> Vec<Slot> {
    let horizon = horizon(problem);
    let most_each = (MOST_SLOTS / problem.suppliers.len().max(1)).clamp(4, 48);
    let mut slots = Vec::new();
    for (index, supplier) in problem.suppliers.iter().enumerate() {
        if supplier.capacity.cpu <= 0.0 {
            continue;
        }
        let first = supplier.period_at(0.0);
        let count = supplier
            .period_at(horizon - 4.0 * INSTANT)
            .saturating_sub(first)
            + 1;
        let width = count.div_ceil(most_each);
        for period in (first..first + count).step_by(width) {
            let end = supplier.start_of(period + width);
            let is_last = period + width >= first + count;
            slots.push(Slot {
                supplier: index,
                periods: period..period + width,
                start: supplier.start_of(period).max(0.0),
                end,
                last_start: if is_last {
                    f64::INFINITY
                } else {
                    end - 2.0 * INSTANT
                },
                unit_price: unit_price(supplier),
            });
        }
    }
    slots.sort_by(|a, b| a.unit_price.total_cmp(&b.unit_price));
    slots
}

/// The last deadline or, for work without one, ample time.
fn horizon(problem: &Problem) -> Seconds {
    let work: f64 = problem.workflows.iter().map(|it| it.work()).sum();
    let rate: f64 = problem
        .suppliers
        .iter()
        .map(|it| it.capacity.cpu * it.speed)
        .sum();
    let ample = 4.0 * work * HOUR / rate.max(1e-9);
    let ends = problem
        .workflows
        .iter()
        .map(|it| match it.deadline.is_finite() {
            true => it.deadline,
            false => ample + it.tasks.critical_path(),
        });
    ends.fold(1.0, f64::max).min(1e10)
}
