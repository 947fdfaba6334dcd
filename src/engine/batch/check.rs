//! Checks a plan against the problem, and works out what it earns.
//!
//! It shares no bookkeeping with the solvers: it reads only which shards start where and when.

use std::collections::{BTreeMap, BTreeSet};

use super::problem::{Booking, HOUR, MOST_PERIODS, Problem, Supplier, Usage};
use super::{Assignment, Plan};
use crate::engine::model::{GIB, Resource, Resources, Seconds};

/// Forgiven in every comparison, as a share or in seconds.
const ROUNDING: f64 = 1e-6;

#[derive(Debug, thiserror::Error)]
#[error("the plan is not valid: {0}")]
pub struct Violation(String);

macro_rules! require {
    ($holds:expr, $($message:tt)+) => {
        let holds: bool = $holds;
        if !holds {
            return Err(Violation(format!($($message)+)));
        }
    };
}

#[derive(Clone, Debug, Default)]
pub struct Outcome {
    pub revenue: f64,
    pub makespan: Seconds,
    /// By supplier.
    pub bills: Vec<Bill>,
    /// By workflow, for those that are admitted.
    pub workflows: Vec<Option<Forecast>>,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Bill {
    pub core_hours: f64,
    /// Those that the plan makes due.
    pub periods: usize,
    pub backlog: f64,
    pub cost: f64,
}

#[derive(Clone, Copy, Debug)]
pub struct Forecast {
    pub end: Seconds,
    pub is_late: bool,
    /// As the spending cap counts it.
    pub cost: f64,
}

impl Outcome {
    pub fn cost(&self) -> f64 {
        self.bills.iter().fold(0.0, |sum, it| sum + it.cost)
    }

    pub fn profit(&self) -> f64 {
        self.revenue - self.cost()
    }
}

pub fn check(problem: &Problem, plan: &Plan) -> Result<Outcome, Violation> {
    let mut by_workflow = vec![Vec::new(); problem.workflows.len()];
    let mut by_supplier = vec![Vec::new(); problem.suppliers.len()];
    for it in &plan.assignments {
        let (workflow, supplier) = (
            &problem.workflows[it.workflow],
            &problem.suppliers[it.supplier],
        );
        let task = &workflow.tasks[it.task];
        let place = || {
            format!(
                "task {} of {} on {}",
                task.name, workflow.name, supplier.name
            )
        };
        let fits = |room| task.request.fits_in(room * (1.0 + ROUNDING));
        require!(
            it.start >= 0.0 && it.shards > 0,
            "{} is empty or in the past",
            place()
        );
        require!(
            (it.start + task.duration / supplier.speed - it.end).abs() < ROUNDING,
            "{} has the wrong length",
            place()
        );
        require!(
            !supplier.is_metered() || supplier.period_at(it.end) < MOST_PERIODS,
            "{} ends after its period {MOST_PERIODS}",
            place()
        );
        require!(
            workflow.trusts(it.supplier, supplier),
            "{} is not allowed there",
            place()
        );
        require!(
            supplier.nodes.is_empty() || supplier.nodes.iter().any(|it| fits(it.0)),
            "{} fits no node",
            place()
        );
        by_workflow[it.workflow].push(it);
        by_supplier[it.supplier].push(Booking {
            start: it.start,
            end: it.end,
            request: task.request * f64::from(it.shards),
            complaint_rate: workflow.complaint_rate,
            is_backlog: it.is_backlog,
        });
    }
    let mut outcome = Outcome::default();
    for (supplier, bookings) in problem.suppliers.iter().zip(&by_supplier) {
        check_capacity(supplier, bookings)?;
        outcome.bills.push(check_periods(supplier, bookings)?);
    }
    let refused: BTreeSet<_> = plan.refused.iter().map(|it| it.0).collect();
    for (index, (workflow, assignments)) in problem.workflows.iter().zip(by_workflow).enumerate() {
        if refused.contains(&index) {
            require!(
                assignments.is_empty(),
                "{} is refused, yet runs",
                workflow.name
            );
            outcome.workflows.push(None);
            continue;
        }
        let forecast = check_workflow(problem, index, &assignments, &mut outcome.bills)?;
        outcome.revenue += workflow
            .payment
            .filter(|_| !forecast.is_late)
            .unwrap_or(0.0);
        outcome.makespan = outcome.makespan.max(forecast.end);
        outcome.workflows.push(Some(forecast));
    }
    Ok(outcome)
}

/// What already runs may be over a capacity that has shrunk, but nothing new may join it.
fn check_capacity(supplier: &Supplier, new: &[Booking]) -> Result<(), Violation> {
    let mut changes = Vec::new();
    for (bookings, is_new) in [(&supplier.running[..], 0), (new, 1)] {
        for it in bookings.iter().filter(|it| it.end - it.start > ROUNDING) {
            changes.push((it.start, it.request, is_new));
            changes.push((it.end - ROUNDING, it.request * -1.0, -is_new));
        }
    }
    changes.sort_by(|a, b| a.0.total_cmp(&b.0));
    let (mut used, mut new_ones) = (Resources::ZERO, 0);
    for (time, change, is_new) in changes {
        used += change;
        new_ones += is_new;
        for resource in Resource::ALL
            .into_iter()
            .filter(|&it| new_ones > 0 && change[it] > 0.0)
        {
            let is_within = used[resource] <= supplier.capacity[resource] * (1.0 + ROUNDING);
            require!(
                is_within,
                "{} lacks {} at {time}s",
                supplier.name,
                resource.name()
            );
        }
    }
    Ok(())
}

/// The periods that a span is in, with its hours in each. None, where periods mean nothing.
fn spread(supplier: &Supplier, start: Seconds, end: Seconds) -> Vec<(usize, f64)> {
    if supplier.per_period == 0.0 && supplier.complaint_budget.is_infinite() {
        return Vec::new();
    }
    let (start, end, length) = (
        start + supplier.elapsed,
        end + supplier.elapsed,
        supplier.period,
    );
    let overlap =
        |period: usize| end.min((period + 1) as f64 * length) - start.max(period as f64 * length);
    let periods = (start / length) as usize..=(end / length) as usize;
    periods
        .filter(|&it| overlap(it) > ROUNDING)
        .map(|it| (it, overlap(it) / HOUR))
        .collect()
}

fn check_periods(supplier: &Supplier, new: &[Booking]) -> Result<Bill, Violation> {
    let add = |periods: &mut BTreeMap<usize, Usage>, booking: &Booking| {
        for (period, hours) in spread(supplier, booking.start, booking.end) {
            let core_hours = booking.request.cpu * hours;
            let own = periods.entry(period).or_default();
            own.bookings += 1;
            own.backlog += core_hours * f64::from(booking.is_backlog);
            let bearer = periods
                .entry(period.saturating_sub(booking.is_backlog.into()))
                .or_default();
            bearer.bookings += 1;
            bearer.complaints += core_hours * booking.complaint_rate;
        }
    };
    let mut before: BTreeMap<_, _> = supplier.past.iter().copied().enumerate().collect();
    supplier.running.iter().for_each(|it| add(&mut before, it));
    let mut after = before.clone();
    new.iter().for_each(|it| add(&mut after, it));

    let mut bill = Bill::default();
    for (period, usage) in after {
        let old = before.get(&period).copied().unwrap_or_default();
        let is_within =
            |amount: f64, old: f64, limit: f64| amount <= limit.max(old) * (1.0 + ROUNDING);
        require!(
            is_within(usage.complaints, old.complaints, supplier.complaint_budget),
            "{} is over its complaint budget in period {period}",
            supplier.name
        );
        require!(
            is_within(usage.backlog, old.backlog, supplier.backlog_limit),
            "{} is over its backlog limit in period {period}",
            supplier.name
        );
        bill.periods += usize::from(usage.bookings > 0 && old.bookings == 0);
        bill.backlog += usage.backlog - old.backlog;
    }
    bill.core_hours = new.iter().fold(0.0, |sum, it| {
        sum + it.request.cpu * (it.end - it.start) / HOUR
    });
    bill.cost =
        bill.core_hours * supplier.per_core_hour + bill.periods as f64 * supplier.per_period;
    Ok(bill)
}

fn check_workflow(
    problem: &Problem,
    index: usize,
    assignments: &[&Assignment],
    bills: &mut [Bill],
) -> Result<Forecast, Violation> {
    let (workflow, suppliers) = (&problem.workflows[index], &problem.suppliers);
    // By task and supplier: when its last shard there ends.
    let mut ends = vec![BTreeMap::new(); workflow.tasks.len()];
    let mut shards = vec![0; workflow.tasks.len()];
    let (mut cost, mut periods) = (0.0, BTreeSet::new());
    let started = (workflow.tasks.iter().enumerate()).flat_map(|(task, it)| {
        it.started
            .iter()
            .map(move |&(supplier, end)| (task, supplier, end))
    });
    for (task, supplier, end) in
        started.chain(assignments.iter().map(|it| (it.task, it.supplier, it.end)))
    {
        let last: &mut Seconds = ends[task].entry(supplier).or_insert(end);
        *last = last.max(end);
    }
    let mut served = BTreeSet::new();
    for it in assignments {
        let (task, supplier) = (&workflow.tasks[it.task], &suppliers[it.supplier]);
        shards[it.task] += it.shards;
        cost += task.request.cpu * f64::from(it.shards) * (it.end - it.start) / HOUR
            * supplier.per_core_hour;
        periods.extend(
            spread(supplier, it.start, it.end)
                .into_iter()
                .map(|(period, _)| (it.supplier, period)),
        );
        let is_first_there = served.insert((it.task, it.supplier))
            && task.started.iter().all(|old| old.0 != it.supplier);
        for input in &task.inputs {
            for (&from, end) in &ends[input.task] {
                let bytes = if from == it.supplier {
                    0.0
                } else {
                    input.bytes
                };
                let arrival = end + bytes / suppliers[from].bandwidth.min(supplier.bandwidth);
                let parent = &workflow.tasks[input.task].name;
                require!(
                    it.start >= arrival - ROUNDING,
                    "task {} of {} does not wait for {parent}",
                    task.name,
                    workflow.name
                );
                let price = f64::from(is_first_there) * bytes / GIB * suppliers[from].per_gib;
                bills[from].cost += price;
                cost += price;
            }
        }
    }
    for (task, shards) in workflow.tasks.iter().zip(shards) {
        require!(
            shards == task.shards,
            "task {} of {} has {shards} shards",
            task.name,
            workflow.name
        );
    }
    let unpaid = periods.iter().filter(|it| !workflow.prepaid.contains(it));
    cost += unpaid.map(|it| suppliers[it.0].per_period).sum::<f64>();
    require!(
        cost <= workflow.spending_cap * (1.0 + ROUNDING),
        "{} is over its spending cap",
        workflow.name
    );
    let end = ends
        .iter()
        .flat_map(BTreeMap::values)
        .fold(0.0, |last, it| it.max(last));
    let is_late = end > workflow.deadline + ROUNDING;
    require!(
        !(is_late && workflow.is_optional()),
        "{} misses its deadline",
        workflow.name
    );
    Ok(Forecast { end, is_late, cost })
}
