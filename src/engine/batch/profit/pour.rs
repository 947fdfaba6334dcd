//! Pours tasks into the slots that were bought.
//!
//! Each slot gets the mix, of the complaint rates nearest above and below what it can bear, that
//! uses up its capacity and its budget together. That leaves the easiest work for the other
//! slots, and splits few tasks.

use super::select::left_in;
use crate::engine::batch::draft::Draft;
use crate::engine::batch::need::Need;
use crate::engine::batch::problem::{HOUR, INSTANT, Problem, Task};
use crate::engine::model::Seconds;

/// A slot is left once this many tasks have found no room in it.
const MOST_MISFITS: usize = 12;

/// What a slot runs out of, beside cores.
#[derive(Clone, Copy, PartialEq)]
pub enum Limit {
    Complaints,
    Memory,
}

impl Limit {
    /// What one core-hour takes of it.
    fn rate(self, need: &Need) -> f64 {
        match self {
            Self::Complaints => need.workflow.complaint_rate,
            Self::Memory => need.task.request.memory / need.task.request.cpu,
        }
    }
}

/// Books what fits, and returns the core-hours that did not. It admits nothing.
pub fn pour(draft: &mut Draft, workflows: &[usize], levels: &[f64], limit: Limit) -> f64 {
    let problem = draft.problem;
    let mut periods: Vec<_> = problem
        .suppliers
        .iter()
        .map(|it| (it.period * it.speed, it.period, it.speed))
        .collect();
    periods.sort_by(|a, b| a.0.total_cmp(&b.0));
    let Some(&(_, period, speed)) = periods.get(periods.len() / 2) else {
        return 0.0;
    };
    let mut needs: Vec<_> = workflows
        .iter()
        .flat_map(|&it| stages(problem, it, period, speed))
        .collect();
    // Tasks that span periods go first, while whole runs of periods are free.
    let span = |need: &Need| (need.task.duration / speed / period - 1e-9).ceil().min(4.0) as u8;
    needs.sort_by(|a, b| {
        span(b)
            .cmp(&span(a))
            .then(limit.rate(a).total_cmp(&limit.rate(b)))
    });
    let groups = needs.chunk_by_mut(|a, b| span(a) == span(b));
    groups
        .map(|needs| pour_group(draft, needs, levels, limit))
        .sum()
}

/// Makes a workflow's tasks independent, by giving each a stretch of the time to its deadline
/// that begins where its parents' end. Where it can, a stretch ends with a period.
fn stages(problem: &Problem, index: usize, period: Seconds, speed: f64) -> Vec<Need<'_>> {
    let workflow = &problem.workflows[index];
    let tasks = &workflow.tasks;
    let runtime = |task: &Task| task.duration / speed * f64::from(task.shards > 0);
    let tails = tasks.longest_paths(|_, it| runtime(it), |_| 0.0);
    let mut ends: Vec<_> = tasks.iter().map(|it| it.started.clone()).collect();
    let mut needs = Vec::new();
    for &at in tasks.order() {
        let mut need = Need::new(
            problem,
            (index, at),
            tasks[at].shards,
            workflow.deadline,
            &ends,
        );
        if tails[at] > runtime(need.task) {
            let fair = need.ready + (need.due - need.ready) * runtime(need.task) / tails[at];
            let even = ((fair + INSTANT) / period).floor() * period;
            need.due = need.due.min(even.max(need.ready + runtime(need.task)));
        }
        ends[at].push((0, need.due.max(need.ready)));
        needs.extend((need.shards > 0 && need.task.shard_work() > 0.0).then_some(need));
    }
    needs
}

/// `needs` rise in rate.
fn pour_group<'a>(
    draft: &mut Draft<'a>,
    needs: &mut [Need<'a>],
    levels: &[f64],
    limit: Limit,
) -> f64 {
    let problem = draft.problem;
    let mut deadlines: Vec<_> = needs.iter().map(|it| it.due).collect();
    deadlines.sort_by(f64::total_cmp);

    // The slots that the fewest tasks can use come first, and the dearest core-hours last.
    let rank = |index: usize| {
        let slot = &draft.slots[index];
        let supplier = &problem.suppliers[slot.supplier];
        let too_soon = deadlines.partition_point(|&it| it < slot.end - INSTANT);
        [
            -(too_soon as f64),
            supplier.security,
            supplier.per_core_hour / supplier.speed,
            slot.start,
        ]
    };
    let mut slots: Vec<_> = (0..levels.len())
        .filter(|&it| levels[it] > 0.0)
        .map(|it| (rank(it), it))
        .collect();
    slots.sort_by(|a, b| a.partial_cmp(b).unwrap_or(std::cmp::Ordering::Equal));

    let mut waiting: Vec<_> = (0..needs.len())
        .map(|it| Waiting::new(it, &needs[it], limit))
        .collect();
    for (_, slot) in slots {
        let mut filling = Filling {
            draft,
            needs,
            limit,
            waiting: &mut waiting,
            slot,
            level: levels[slot],
            misfits: 0,
        };
        filling.fill();
        waiting.retain(|it| it.work > 0.0);
        draft.spend(waiting.len() / 32);
    }
    waiting.iter().map(|it| it.work).sum()
}

/// What the search of a slot reads of each task, kept close together.
#[derive(Clone, Copy)]
struct Waiting {
    need: usize,
    rate: f64,
    work: f64,
    ready: Seconds,
    due: Seconds,
}

impl Waiting {
    fn new(index: usize, need: &Need, limit: Limit) -> Self {
        let work = need.task.shard_work() * f64::from(need.shards);
        Self {
            need: index,
            rate: limit.rate(need),
            work,
            ready: need.ready,
            due: need.due,
        }
    }
}

struct Filling<'a, 'b> {
    draft: &'a mut Draft<'b>,
    needs: &'a mut [Need<'b>],
    /// By rising rate.
    waiting: &'a mut [Waiting],
    slot: usize,
    level: f64,
    limit: Limit,
    misfits: usize,
}

impl Filling<'_, '_> {
    /// The work and the other limit, at speed 1, that the slot can still take.
    fn left(&self) -> (f64, f64) {
        let slot = &self.draft.slots[self.slot];
        let (core_hours, budget) = left_in(self.draft, slot, self.level);
        let supplier = &self.draft.problem.suppliers[slot.supplier];
        let budget = match self.limit {
            Limit::Complaints => budget,
            Limit::Memory => {
                supplier.capacity.memory * (slot.end - slot.start) / HOUR
                    - self.draft.usage(slot).byte_hours
            }
        };
        (core_hours * supplier.speed, budget * supplier.speed)
    }

    fn shard_work(&self, at: usize) -> f64 {
        self.needs[self.waiting[at].need].task.shard_work()
    }

    fn first_usable(&self, mut among: impl Iterator<Item = usize>) -> Option<usize> {
        let slot = &self.draft.slots[self.slot];
        let supplier = &self.draft.problem.suppliers[slot.supplier];
        among.find(|&at| {
            let (it, need) = (self.waiting[at], &self.needs[self.waiting[at].need]);
            it.due > slot.start
                && it.work > 0.0
                && it.ready < slot.end
                && (it.ready <= slot.start + INSTANT
                    || it.ready + supplier.runtime(need.task) <= slot.end)
                && slot.start + supplier.runtime(need.task) <= it.due + INSTANT
                && need.workflow.trusts(slot.supplier, supplier)
        })
    }

    fn fill(&mut self) {
        let count = self.waiting.len();
        let (work, budget) = self.left();
        let middle = self.waiting.partition_point(|it| it.rate * work <= budget);
        let (mut low, mut high) = (
            self.first_usable((0..middle).rev()),
            self.first_usable(middle..count),
        );
        while self.misfits < MOST_MISFITS {
            let (mut work, budget) = self.left();
            let above = |filling: &Self, at: usize| filling.first_usable(at + 1..count);
            // With nothing mild left the budget binds: fill it with the mildest, topped up by the next.
            let (mild, harsh) = match (low, high) {
                (Some(low), high) => (low, high),
                (None, Some(high)) => {
                    let each = self.shard_work(high);
                    work = work.min((budget / self.waiting[high].rate / each).floor() * each);
                    (high, above(self, high))
                }
                (None, None) => return,
            };
            if work <= 0.0 {
                return;
            }
            let mut mild_work = work;
            if let Some(harsh) = harsh {
                let (a, b) = (self.waiting[mild], self.waiting[harsh]);
                let harsh_work = ((budget - a.rate * work) / (b.rate - a.rate))
                    .max(0.0)
                    .min(work);
                mild_work -= harsh_work;
                // The one that runs out first goes in first.
                if a.work >= mild_work || b.work * mild_work < a.work * harsh_work {
                    self.put(harsh, harsh_work);
                    if self.waiting[harsh].work == 0.0 {
                        high = if low.is_some() {
                            above(self, harsh)
                        } else {
                            high
                        };
                        continue;
                    }
                }
            }
            self.put(mild, self.left().0);
            match low {
                Some(_) => low = self.first_usable((0..mild).rev()),
                None => high = above(self, mild),
            }
        }
    }

    /// Books whole shards, up to this much work.
    fn put(&mut self, at: usize, work: f64) {
        let need = &mut self.needs[self.waiting[at].need];
        let slot = self.draft.slots[self.slot].clone();
        let mut wanted = (work / need.task.shard_work() + 1e-9) as u32;
        while wanted > 0 && need.shards > 0 {
            let Some(mut offer) = need.offer(
                self.draft,
                slot.supplier,
                (slot.start, slot.end - 2.0 * INSTANT),
            ) else {
                break;
            };
            offer.room.shards = offer.room.shards.min(wanted);
            wanted -= offer.room.shards;
            self.draft
                .book(need.indexes.0, need.indexes.1, slot.supplier, offer.room);
            need.note(&offer);
        }
        self.misfits += usize::from(need.shards > 0);
        self.waiting[at] = Waiting::new(self.waiting[at].need, need, self.limit);
    }
}
