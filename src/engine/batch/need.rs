//! Shards that want a place, and the offers that suppliers make them.

use super::draft::Draft;
use super::ledger::Room;
use super::problem::{INSTANT, Problem, Task, Workflow};
use crate::engine::model::Seconds;

/// A solver's rule for where the next shards go.
pub trait Chooser {
    fn choose(&mut self, draft: &Draft, need: &Need) -> Option<Offer>;
}

impl<F: FnMut(&Draft, &Need) -> Option<Offer>> Chooser for F {
    fn choose(&mut self, draft: &Draft, need: &Need) -> Option<Offer> {
        self(draft, need)
    }
}

#[derive(Clone)]
pub struct Need<'a> {
    pub workflow: &'a Workflow,
    pub task: &'a Task,
    /// Those of the workflow and the task.
    pub indexes: (usize, usize),
    pub shards: u32,
    /// When the tasks before it have ended.
    pub ready: Seconds,
    pub due: Seconds,
    /// By supplier: when its inputs would be there, and what that costs. Empty if it has none.
    arrivals: Vec<(Seconds, f64)>,
}

#[derive(Clone, Copy, Debug)]
pub struct Offer {
    pub supplier: usize,
    pub room: Room,
    /// Core-hours and transfers, and whatever part of the fees the chooser has added.
    pub price: f64,
}

impl<'a> Need<'a> {
    /// `ends` holds, by task, where its shards run and when they end.
    pub fn new(
        problem: &'a Problem,
        indexes: (usize, usize),
        shards: u32,
        due: Seconds,
        ends: &[Vec<(usize, Seconds)>],
    ) -> Self {
        let workflow = &problem.workflows[indexes.0];
        let task = &workflow.tasks[indexes.1];
        let (mut ready, mut arrivals) = (0.0_f64, Vec::new());
        for input in &task.inputs {
            for &(from, end) in &ends[input.task] {
                ready = ready.max(end);
                if input.bytes == 0.0 {
                    continue;
                }
                arrivals.resize(problem.suppliers.len(), (0.0_f64, 0.0));
                for (to, arrival) in arrivals.iter_mut().enumerate().filter(|it| it.0 != from) {
                    let (time, price) =
                        problem.suppliers[from].transfer(input.bytes, &problem.suppliers[to]);
                    *arrival = (arrival.0.max(end + time), arrival.1 + price);
                }
            }
        }
        Self {
            workflow,
            task,
            indexes,
            shards,
            ready,
            due,
            arrivals,
        }
    }

    pub fn ready_at(&self, supplier: usize) -> Seconds {
        self.arrivals
            .get(supplier)
            .map_or(self.ready, |it| it.0.max(self.ready))
    }

    /// The supplier's first room with a start in this range.
    pub fn offer(
        &self,
        draft: &Draft,
        index: usize,
        (from, to): (Seconds, Seconds),
    ) -> Option<Offer> {
        let supplier = &draft.problem.suppliers[index];
        let starts = (
            from.max(self.ready_at(index)),
            to.min(self.due + INSTANT - supplier.runtime(self.task)),
        );
        if starts.0 > starts.1 || !self.workflow.trusts(index, supplier) {
            return None;
        }
        draft.spend(1);
        let mut room =
            draft.ledgers[index].room(self.task, self.workflow.complaint_rate, starts)?;
        draft.spend(supplier.period_effort(room.end - room.start));
        room.shards = room.shards.min(self.shards);
        let work = self.task.shard_work() * f64::from(room.shards);
        let transfers = self.arrivals.get(index).map_or(0.0, |it| it.1);
        Some(Offer {
            supplier: index,
            room,
            price: work / supplier.speed * supplier.per_core_hour + transfers,
        })
    }

    /// Takes account of an offer that was booked.
    pub fn note(&mut self, offer: &Offer) {
        self.shards -= offer.room.shards;
        if let Some(arrival) = self.arrivals.get_mut(offer.supplier) {
            arrival.1 = 0.0;
        }
    }
}

impl Offer {
    /// The fees of the periods that it touches and that `is_paid` denies.
    pub fn fees(&self, draft: &Draft, is_paid: impl Fn(usize) -> bool) -> f64 {
        let supplier = &draft.problem.suppliers[self.supplier];
        if supplier.per_period == 0.0 {
            return 0.0;
        }
        let periods = supplier.periods(self.room.start, self.room.end);
        periods.filter(|it| !is_paid(it.0)).count() as f64 * supplier.per_period
    }

    /// The fees that booking it would bring on.
    pub fn new_fees(&self, draft: &Draft) -> f64 {
        self.fees(draft, |period| draft.ledgers[self.supplier].is_paid(period))
    }

    pub fn price_per_shard(&self) -> f64 {
        self.price / f64::from(self.room.shards)
    }
}
