//! Which workflows to take and which slots to buy, as if work could be divided at will.
//!
//! Divisible work fits slots with a capacity and a complaint budget exactly when, for every rate
//! `r`, the sum of `work × min(its rate, r)` is at most the sum of `min(budget, r × capacity)`.
//! A few such rates, for a few deadlines and security levels, are the rows of a knapsack.

use super::knapsack::Knapsack;
use crate::engine::batch::draft::Draft;
use crate::engine::batch::problem::{HOUR, Problem, Supplier, Workflow};
use crate::engine::batch::slots::Slot;
use crate::engine::model::Seconds;

/// How full a slot may be bought, where core-hours have a price and its budget could bind.
const LEVELS: [f64; 7] = [1.0, 0.88, 0.76, 0.64, 0.52, 0.4, 0.25];
/// The most numbers in the knapsack.
const MOST_CELLS: usize = 600_000;

pub struct Selection {
    pub workflows: Vec<usize>,
    /// By slot: the share of its capacity to fill.
    pub levels: Vec<f64>,
    /// About the most profit that these workflows can add.
    pub bound: f64,
}

#[derive(Clone, Copy)]
enum Measure {
    Cores,
    Memory,
    ComplaintsUpTo(f64),
}

/// A limit on the workflows that are due by then and need at least that security.
struct Row {
    deadline: Seconds,
    security: f64,
    measure: Measure,
}

impl Row {
    fn demand(&self, workflow: &Workflow) -> f64 {
        if workflow.deadline > self.deadline || workflow.security < self.security {
            return 0.0;
        }
        match self.measure {
            Measure::Cores => workflow.work(),
            Measure::ComplaintsUpTo(rate) => workflow.work() * workflow.complaint_rate.min(rate),
            Measure::Memory => (workflow.tasks.iter())
                .map(|it| it.request.memory * f64::from(it.shards) * it.duration / HOUR)
                .sum(),
        }
    }

    /// In work at speed 1, of a slot with these core-hours and this budget to give.
    fn supply(&self, supplier: &Supplier, slot: &Slot, core_hours: f64, budget: f64) -> f64 {
        let share = (self.deadline - slot.start) / (slot.end - slot.start);
        if share <= 0.0 || supplier.security < self.security {
            return 0.0;
        }
        let core_hours = core_hours * share.min(1.0);
        supplier.speed
            * match self.measure {
                Measure::Cores => core_hours,
                Measure::ComplaintsUpTo(rate) => budget.min(rate * core_hours),
                Measure::Memory => {
                    supplier.capacity.memory * (slot.end.min(self.deadline) - slot.start) / HOUR
                }
            }
    }
}

/// Up to `most` of the distinct values, evenly spread, and always the largest.
fn some_of(values: impl Iterator<Item = f64>, most: usize) -> Vec<f64> {
    let mut values: Vec<_> = values.collect();
    values.sort_by(f64::total_cmp);
    values.dedup();
    let count = most.min(values.len());
    (1..=count)
        .map(|it| values[it * values.len() / count - 1])
        .collect()
}

/// Whether any task could fill a supplier's memory before its cores.
pub fn is_memory_scarce(problem: &Problem) -> bool {
    let tasks = problem.workflows.iter().flat_map(|it| it.tasks.iter());
    let hunger = tasks.fold(0.0, |most, it| {
        (it.request.memory / it.request.cpu).max(most)
    });
    problem
        .suppliers
        .iter()
        .any(|it| it.capacity.memory < hunger * it.capacity.cpu)
}

fn rows(draft: &Draft, workflows: &[&Workflow]) -> Vec<Row> {
    let suppliers = &draft.problem.suppliers;
    let deadlines = some_of(workflows.iter().map(|it| it.deadline), 6);
    let securities = some_of(workflows.iter().map(|it| -it.security), 3);
    let mut measures = vec![Measure::Cores];
    if is_memory_scarce(draft.problem) {
        measures.push(Measure::Memory);
    }
    if suppliers.iter().any(|it| it.complaint_budget.is_finite()) {
        let columns = 2 * (workflows.len() + draft.slots.len());
        let most = MOST_CELLS / (columns * deadlines.len() * securities.len()).max(1);
        let rates = workflows
            .iter()
            .map(|it| it.complaint_rate)
            .filter(|&it| it > 0.0);
        measures.extend(
            some_of(rates, most.clamp(3, 10))
                .into_iter()
                .map(Measure::ComplaintsUpTo),
        );
    }
    let mut rows = Vec::new();
    for &deadline in &deadlines {
        for security in securities.iter().map(|it| -it) {
            rows.extend(measures.iter().map(|&measure| Row {
                deadline,
                security,
                measure,
            }));
        }
    }
    rows
}

/// The core-hours that the slot can still take, up to this share of its capacity, and its budget.
pub fn left_in(draft: &Draft, slot: &Slot, level: f64) -> (f64, f64) {
    let (supplier, usage) = (&draft.problem.suppliers[slot.supplier], draft.usage(slot));
    let core_hours = level * supplier.capacity.cpu * (slot.end - slot.start) / HOUR;
    let budget = supplier.complaint_budget * slot.periods.len() as f64;
    (
        (core_hours - usage.core_hours).max(0.0),
        (budget - usage.complaints).max(0.0),
    )
}

/// Chooses among `candidates`, allowing for a `waste` of that share of their work.
pub fn select(draft: &Draft, candidates: &[usize], waste: f64) -> Selection {
    let workflows: Vec<_> = candidates
        .iter()
        .map(|&it| &draft.problem.workflows[it])
        .collect();
    let scale = |row: Row| {
        Some((workflows.iter().map(|it| row.demand(it)).sum::<f64>(), row)).filter(|it| it.0 > 0.0)
    };
    let rows: Vec<_> = rows(draft, &workflows)
        .into_iter()
        .filter_map(scale)
        .collect();
    let mut knapsack = Knapsack::new(rows.len());
    for workflow in &workflows {
        knapsack.begin_group();
        let demand = rows
            .iter()
            .map(|(total, row)| -row.demand(workflow) * (1.0 + waste) / total);
        knapsack.add_option(-workflow.payment.unwrap_or(0.0), demand);
        if workflow.is_optional() {
            knapsack.add_option(0.0, []);
        }
    }

    let top_rate = workflows
        .iter()
        .fold(0.0, |most, it| it.complaint_rate.max(most));
    let horizon = draft.slots.iter().fold(0.0, |last, it| it.end.max(last));
    for slot in &draft.slots {
        let supplier = &draft.problem.suppliers[slot.supplier];
        let fees =
            supplier.per_period * (slot.periods.len() - draft.usage(slot).bookings as usize) as f64;
        knapsack.begin_group();
        knapsack.add_option(0.0, []);
        for level in LEVELS {
            let (core_hours, budget) = left_in(draft, slot, level);
            // Of two slots at one price, the earlier is better.
            let cost =
                (fees + core_hours * supplier.per_core_hour) * (1.0 + 1e-7 * slot.start / horizon);
            let supply = |(total, row): &(f64, Row)| {
                (row.supply(supplier, slot, core_hours, budget) / total).min(2.0)
            };
            knapsack.add_option(cost, rows.iter().map(supply));
            if supplier.per_core_hour == 0.0 || core_hours * top_rate <= budget {
                break;
            }
        }
    }

    let packing = knapsack.solve();
    draft.spend(knapsack.size());
    let (taken, bought) = packing.choices.split_at(candidates.len());
    let level = |(&choice, slot): (&usize, &Slot)| match choice {
        0 if slot.unit_price > 0.0 => 0.0,
        choice => LEVELS[choice.saturating_sub(1)],
    };
    Selection {
        workflows: candidates
            .iter()
            .zip(taken)
            .filter(|it| *it.1 == 0)
            .map(|it| *it.0)
            .collect(),
        levels: bought.iter().zip(&draft.slots).map(level).collect(),
        bound: -packing.bound,
    }
}
