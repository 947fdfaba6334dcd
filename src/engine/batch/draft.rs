//! A plan in the making: workflows are put in and taken out, and it is always within every limit.

use std::cell::Cell;

use super::ledger::{Ledger, Room};
use super::need::{Chooser, Need, Offer};
use super::problem::{Booking, HOUR, INSTANT, Problem, Usage};
use super::slots::{self, Slot};
use super::{Assignment, Plan, Refusal};
use crate::engine::model::Seconds;

/// How many fruitless looks into nearly full slots one plan may take.
const MOST_MISSES: usize = 1_000_000;

#[derive(Clone)]
pub struct Draft<'a> {
    pub problem: &'a Problem,
    pub ledgers: Vec<Ledger<'a>>,
    pub slots: Vec<Slot>,
    /// By workflow.
    pub assignments: Vec<Vec<Assignment>>,
    admitted: Vec<Option<Admitted>>,
    /// Why each was last left out.
    pub refusals: Vec<Refusal>,
    cost: f64,
    score: Score,
    misses: Vec<Cell<u32>>,
    /// The work done so far, in looks for room. Searches count their budget in it.
    pub effort: Cell<usize>,
}

#[derive(Clone, Copy)]
struct Admitted {
    end: Seconds,
    transfer_cost: f64,
}

/// What makes one plan better than another, in order.
#[derive(Clone, Copy, Debug, Default)]
pub struct Score {
    /// Of the workflows that may not be refused.
    pub admitted: i32,
    pub late: i32,
    urgent_ends: Seconds,
    pub profit: f64,
    ends: Seconds,
}

impl Score {
    pub fn beats(&self, other: &Self) -> bool {
        let tiers = |it: &Self| {
            let counts = [it.admitted, -it.late].map(f64::from);
            [counts[0], counts[1], -it.urgent_ends, it.profit, -it.ends]
        };
        let mut pairs = tiers(self).into_iter().zip(tiers(other));
        let differing = pairs.find(|(a, b)| (a - b).abs() > 1e-9 * a.abs().max(1.0));
        differing.is_some_and(|(own, other)| own > other)
    }
}

impl<'a> Draft<'a> {
    pub fn new(problem: &'a Problem) -> Self {
        let (slots, count) = (slots::cut(problem), problem.workflows.len());
        Self {
            problem,
            ledgers: problem.suppliers.iter().map(Ledger::new).collect(),
            misses: vec![Cell::new(0); slots.len()],
            slots,
            assignments: vec![Vec::new(); count],
            admitted: vec![None; count],
            refusals: vec![Refusal::NoRoom; count],
            cost: 0.0,
            score: Score::default(),
            effort: Cell::new(0),
        }
    }

    pub fn score(&self) -> Score {
        Score {
            profit: self.score.profit - self.cost,
            ..self.score
        }
    }

    pub fn is_admitted(&self, workflow: usize) -> bool {
        self.admitted[workflow].is_some()
    }

    pub fn spend(&self, effort: usize) {
        self.effort.set(self.effort.get() + effort);
    }

    /// The sum over the slot's periods.
    pub fn usage(&self, slot: &Slot) -> Usage {
        let ledger = &self.ledgers[slot.supplier];
        let periods = slot
            .periods
            .clone()
            .take(1000)
            .map(|period| ledger.usage(period));
        periods.fold(Usage::default(), |sum, it| Usage {
            bookings: sum.bookings + it.bookings.min(1),
            core_hours: sum.core_hours + it.core_hours,
            byte_hours: sum.byte_hours + it.byte_hours,
            complaints: sum.complaints + it.complaints,
            backlog: sum.backlog + it.backlog,
        })
    }

    /// Whether the slot is worth a look for this need.
    pub fn may_serve(&self, index: usize, need: &Need) -> bool {
        let slot = &self.slots[index];
        (self.misses[index].get() as usize * self.slots.len()) < MOST_MISSES
            && slot.start <= need.due
            && slot.last_start >= need.ready
    }

    /// The first room that starts in the slot.
    pub fn offer_in(&self, index: usize, need: &Need) -> Option<Offer> {
        let slot = &self.slots[index];
        let offer = need.offer(self, slot.supplier, (slot.start, slot.last_start));
        if offer.is_none() && slot.last_start.min(need.due).is_finite() {
            let (supplier, usage) = (&self.problem.suppliers[slot.supplier], self.usage(slot));
            let size = supplier.capacity.cpu * (slot.end - slot.start) / HOUR;
            let budget = supplier.complaint_budget * slot.periods.len() as f64;
            if usage.core_hours > 0.6 * size || usage.complaints > 0.9 * budget {
                self.misses[index].update(|count| count + 1);
            }
        }
        offer
    }

    pub fn forget_misses(&mut self) {
        self.misses.fill(Cell::new(0));
    }

    /// Books shards of a workflow that is not yet admitted.
    pub fn book(&mut self, workflow: usize, task: usize, supplier: usize, room: Room) {
        let assignment = Assignment {
            workflow,
            task,
            supplier,
            start: room.start,
            end: room.end,
            shards: room.shards,
            is_backlog: room.is_backlog,
        };
        self.enter(&assignment, 1);
        self.assignments[workflow].push(assignment);
    }

    fn enter(&mut self, assignment: &Assignment, sign: i32) {
        let workflow = &self.problem.workflows[assignment.workflow];
        let booking = Booking {
            start: assignment.start,
            end: assignment.end,
            request: workflow.tasks[assignment.task].request * f64::from(assignment.shards),
            complaint_rate: workflow.complaint_rate,
            is_backlog: assignment.is_backlog,
        };
        self.cost += self.ledgers[assignment.supplier].enter(&booking, sign);
        let supplier = &self.problem.suppliers[assignment.supplier];
        self.spend(2 + supplier.period_effort(booking.end - booking.start));
    }

    /// Books the shards that the workflow still lacks, all to end by `due`, and admits it.
    /// Returns what the chooser expects them to cost. On failure the workflow is out.
    pub fn place(&mut self, index: usize, due: Seconds, chooser: &mut dyn Chooser) -> Option<f64> {
        let workflow = &self.problem.workflows[index];
        let mut ends: Vec<_> = workflow.tasks.iter().map(|it| it.started.clone()).collect();
        let mut left: Vec<_> = workflow.tasks.iter().map(|it| it.shards).collect();
        let mut dues = vec![due; left.len()];
        for booked in &self.assignments[index] {
            for input in &workflow.tasks[booked.task].inputs {
                dues[input.task] = dues[input.task].min(booked.start);
            }
            left[booked.task] -= booked.shards;
            ends[booked.task].push((booked.supplier, booked.end));
        }
        let mut price = 0.0;
        for &task in workflow.tasks.order().iter().filter(|&&it| left[it] > 0) {
            let mut need = Need::new(self.problem, (index, task), left[task], dues[task], &ends);
            while need.shards > 0 {
                let Some(offer) = chooser.choose(self, &need) else {
                    return self.refuse(index, Refusal::NoRoom);
                };
                self.book(index, task, offer.supplier, offer.room);
                need.note(&offer);
                ends[task].push((offer.supplier, offer.room.end));
                price += offer.price;
            }
        }
        let transfer_cost = self.admit(index);
        if workflow.spending_cap.is_finite() {
            let cost = self.cost_alone(index) + transfer_cost;
            if cost > workflow.spending_cap * (1.0 + 1e-12) {
                return self.refuse(index, Refusal::OverCap { cost });
            }
        }
        Some(price)
    }

    pub fn refuse<T>(&mut self, workflow: usize, refusal: Refusal) -> Option<T> {
        self.remove(workflow);
        self.refusals[workflow] = refusal;
        None
    }

    /// Counts a workflow whose shards are all booked. Returns what its transfers cost.
    fn admit(&mut self, index: usize) -> f64 {
        let (workflow, suppliers) = (&self.problem.workflows[index], &self.problem.suppliers);
        let mut transfer_cost = 0.0;
        let inputs = || workflow.tasks.iter().flat_map(|task| &task.inputs);
        if inputs().any(|it| it.bytes > 0.0) {
            let started = workflow
                .tasks
                .iter()
                .map(|task| task.started.iter().map(|it| it.0));
            let mut hosts: Vec<Vec<_>> = started.map(Iterator::collect).collect();
            let mut arrivals = Vec::new();
            for it in &self.assignments[index] {
                if !hosts[it.task].contains(&it.supplier) {
                    hosts[it.task].push(it.supplier);
                    arrivals.push((it.task, it.supplier));
                }
            }
            for (task, to) in arrivals {
                for input in &workflow.tasks[task].inputs {
                    let sources = hosts[input.task].iter().filter(|&&from| from != to);
                    let price =
                        |&from: &usize| suppliers[from].transfer(input.bytes, &suppliers[to]).1;
                    transfer_cost += sources.map(price).sum::<f64>();
                }
            }
        }
        let end = self.assignments[index]
            .iter()
            .fold(0.0, |end, it| it.end.max(end));
        let admitted = Admitted { end, transfer_cost };
        self.admitted[index] = Some(admitted);
        self.count(index, admitted, 1);
        transfer_cost
    }

    fn count(&mut self, index: usize, Admitted { end, transfer_cost }: Admitted, sign: i32) {
        let workflow = &self.problem.workflows[index];
        let (score, weight) = (&mut self.score, f64::from(sign));
        let is_late = end > workflow.deadline + INSTANT;
        let payment = workflow.payment.filter(|_| !is_late).unwrap_or(0.0);
        score.admitted += sign * i32::from(!workflow.is_optional());
        score.late += sign * i32::from(is_late);
        score.urgent_ends += weight * end * f64::from(workflow.is_urgent());
        score.profit += weight * (payment - transfer_cost);
        score.ends += weight * end;
    }

    /// The suppliers and periods in which the workflow runs, in order, but for those that it has paid.
    pub fn periods_of(&self, workflow: usize) -> Vec<(usize, usize)> {
        let mut periods = Vec::new();
        for it in &self.assignments[workflow] {
            let supplier = &self.problem.suppliers[it.supplier];
            if supplier.per_period > 0.0 {
                let touched = supplier.periods(it.start, it.end);
                periods.extend(touched.map(|(period, _)| (it.supplier, period)));
            }
        }
        periods.sort_unstable();
        periods.dedup();
        periods.retain(|it| !self.problem.workflows[workflow].prepaid.contains(it));
        periods
    }

    fn cost_alone(&self, workflow: usize) -> f64 {
        let (tasks, suppliers) = (
            &self.problem.workflows[workflow].tasks,
            &self.problem.suppliers,
        );
        let usage = self.assignments[workflow].iter().map(|it| {
            let cores = tasks[it.task].request.cpu * f64::from(it.shards);
            cores * (it.end - it.start) / HOUR * suppliers[it.supplier].per_core_hour
        });
        let fees = self
            .periods_of(workflow)
            .into_iter()
            .map(|it| suppliers[it.0].per_period);
        usage.chain(fees).sum()
    }

    /// Takes out whatever the workflow has booked, and returns that.
    pub fn remove(&mut self, workflow: usize) -> Vec<Assignment> {
        if let Some(admitted) = self.admitted[workflow].take() {
            self.count(workflow, admitted, -1);
        }
        let assignments = std::mem::take(&mut self.assignments[workflow]);
        assignments.iter().for_each(|it| self.enter(it, -1));
        assignments
    }

    /// Admits a workflow with assignments that are known to fit.
    pub fn restore(&mut self, workflow: usize, assignments: Vec<Assignment>) {
        assignments.iter().for_each(|it| self.enter(it, 1));
        self.assignments[workflow] = assignments;
        self.admit(workflow);
    }

    pub fn finish(self) -> Plan {
        let left_out = (0..self.admitted.len()).filter(|&it| !self.is_admitted(it));
        let explain = |it| {
            (
                it,
                Refusal::foreseen(self.problem, it).unwrap_or(self.refusals[it]),
            )
        };
        Plan {
            refused: left_out.map(explain).collect(),
            assignments: self.assignments.concat(),
        }
    }
}
