//! The plain rules for where shards go, and how a whole workflow is put into a draft with them.

use super::draft::Draft;
use super::need::{Chooser, Need, Offer};
use super::problem::{INSTANT, Objective, copies};
use super::{Assignment, Refusal};
use crate::engine::model::Seconds;

const ANY_TIME: (Seconds, Seconds) = (0.0, f64::INFINITY);

/// The offer that ends first.
pub fn earliest(draft: &Draft, need: &Need) -> Option<Offer> {
    let mut best: Option<Offer> = None;
    for (index, supplier) in draft.problem.suppliers.iter().enumerate() {
        let latest = best.map_or(f64::INFINITY, |it| {
            it.room.end - supplier.runtime(need.task)
        });
        if let Some(mut offer) = need.offer(draft, index, (0.0, latest + INSTANT)) {
            offer.price += offer.new_fees(draft);
            let is_cheaper = |best: Offer| offer.price_per_shard() < best.price_per_shard();
            if best.is_none_or(|best| offer.room.end < best.room.end - INSTANT || is_cheaper(best))
            {
                best = Some(offer);
            }
        }
    }
    draft.spend(draft.problem.suppliers.len() / 8);
    best
}

/// The cheapest of the offers that start first.
fn without_waiting(draft: &Draft, need: &Need) -> Option<Offer> {
    let offers = (0..draft.ledgers.len()).filter_map(|it| need.offer(draft, it, ANY_TIME));
    let offers = offers.map(|it| Offer {
        price: it.price + it.new_fees(draft),
        ..it
    });
    let rank = |it: &Offer| [it.room.start, it.price_per_shard(), it.room.end];
    offers.reduce(|best, it| if rank(&it) < rank(&best) { it } else { best })
}

/// The offer with the least price a shard.
#[derive(Clone, Copy, Default)]
pub struct Cheapest<'a> {
    /// How much of a new period other work is expected to fill, and so share the fee: 0 to 1.
    pub crowd: f64,
    /// By slot: whether its fees are taken as paid.
    pub bought: &'a [bool],
    /// A slot to keep out of.
    pub taboo: Option<usize>,
    /// Price periods as a spending cap does: others' use of them earns no discount.
    pub is_alone: bool,
}

impl Chooser for Cheapest<'_> {
    fn choose(&mut self, draft: &Draft, need: &Need) -> Option<Offer> {
        let own = self.is_alone.then(|| draft.periods_of(need.indexes.0));
        let work = need.task.shard_work();
        let mut best: Option<(f64, Offer)> = None;
        for (index, slot) in draft.slots.iter().enumerate() {
            if !draft.may_serve(index, need) || self.taboo == Some(index) {
                continue;
            }
            let supplier = &draft.problem.suppliers[slot.supplier];
            let is_bought = self.bought.get(index) == Some(&true);
            let is_paid = |period| match &own {
                Some(own) => {
                    let key = (slot.supplier, period);
                    own.binary_search(&key).is_ok() || need.workflow.prepaid.contains(&key)
                }
                None => {
                    draft.ledgers[slot.supplier].is_paid(period)
                        || (is_bought && slot.periods.contains(&period))
                }
            };
            if let Some((price, best)) = best {
                let usage = supplier.per_core_hour / supplier.speed * work;
                let is_plain = slot.periods.len() == 1 && slot.start.max(need.ready) < slot.end;
                let least = match is_plain && !is_paid(slot.periods.start) {
                    true => usage.max(slot.unit_price * work * self.crowd.min(1.0)),
                    false => usage,
                };
                let soonest = slot.start.max(need.ready) + supplier.runtime(need.task);
                if least > price * (1.0 + 1e-9)
                    || (least >= price * (1.0 - 1e-9) && soonest >= best.room.end)
                {
                    continue;
                }
            }
            let Some(mut offer) = draft.offer_in(index, need) else {
                continue;
            };
            // The shards that would share the fees: these, or those of a crowd.
            let shards = f64::from(offer.room.shards);
            let waves = (supplier.period / supplier.runtime(need.task)).max(1.0);
            let full = copies(need.task.request, supplier.capacity) * waves;
            let sharing = (shards * waves.floor())
                .min(need.shards.into())
                .max(self.crowd * full);
            offer.price += offer.fees(draft, is_paid) * shards / sharing;
            let price = offer.price_per_shard();
            let is_better = |(least, best): (f64, Offer)| {
                price < least * (1.0 - 1e-9)
                    || (price <= least * (1.0 + 1e-9) && offer.room.end < best.room.end)
            };
            if best.is_none_or(is_better) {
                best = Some((price, offer));
            }
        }
        draft.spend(draft.slots.len() / 8);
        best.map(|it| it.1)
    }
}

impl Draft<'_> {
    /// Admits the workflow as its objective asks, with `thrifty` as the rule for saving money.
    /// Returns its expected cost. One that may not be refused is admitted late rather than not.
    pub fn insert(&mut self, index: usize, thrifty: &mut dyn Chooser) -> Option<f64> {
        let workflow = &self.problem.workflows[index];
        let due = workflow.deadline;
        let mut price = match workflow.objective {
            Objective::Makespan => self.place(index, due, &mut earliest),
            Objective::NoWait => self.place(index, due, &mut without_waiting),
            Objective::Cheapest => self.place_thriftily(index, thrifty),
        };
        let frugal = &mut Cheapest {
            is_alone: true,
            ..Cheapest::default()
        };
        if price.is_none() && matches!(self.refusals[index], Refusal::OverCap { .. }) {
            price = self.place_thriftily(index, frugal);
        }
        if price.is_some() || workflow.is_optional() {
            return price;
        }
        (self.place(index, f64::INFINITY, &mut earliest))
            .or_else(|| self.place(index, f64::INFINITY, frugal))
    }

    /// A task that others wait for must not take all the time there is. So the earliest schedule
    /// is stretched to the deadline, and each task gets the time that it has there.
    fn place_thriftily(&mut self, index: usize, thrifty: &mut dyn Chooser) -> Option<f64> {
        let workflow = &self.problem.workflows[index];
        let due = workflow.deadline;
        if due.is_infinite() || !workflow.tasks.has_edges() {
            return self.place(index, due, thrifty);
        }
        let hasty = self.place(index, due, &mut earliest);
        if hasty.is_none() && self.refusals[index] == Refusal::NoRoom {
            return None;
        }
        let fastest = self.remove(index);
        let mut ends = workflow.tasks.longest_paths(|_, it| it.duration, |_| 0.0);
        let length = ends.iter().fold(INSTANT, |most, it| it.max(most));
        for (end, task) in ends.iter_mut().zip(workflow.tasks.iter()) {
            *end = if hasty.is_some() {
                0.0
            } else {
                length - *end + task.duration
            };
        }
        fastest
            .iter()
            .for_each(|it| ends[it.task] = it.end.max(ends[it.task]));
        let stretch = due / ends.iter().fold(INSTANT, |most, it| it.max(most));
        let targets = latest_ends(workflow, &ends, stretch);
        let mut paced = |draft: &Draft, need: &Need| {
            let mut sooner = need.clone();
            sooner.due = targets[need.indexes.1];
            thrifty
                .choose(draft, &sooner)
                .or_else(|| earliest(draft, need))
        };
        self.place(index, due, &mut paced)
            .or_else(|| hasty.inspect(|_| self.restore(index, fastest)))
    }

    /// Puts the workflow where the last plan had it, as early as those periods now allow.
    pub fn insert_as_before(&mut self, index: usize) -> Option<f64> {
        let workflow = &self.problem.workflows[index];
        let mut hints: Vec<Vec<&Assignment>> = vec![Vec::new(); workflow.tasks.len()];
        workflow
            .previous
            .iter()
            .rev()
            .for_each(|it| hints[it.task].push(it));
        let mut recall = |draft: &Draft, need: &Need| {
            let offer = std::iter::from_fn(|| hints[need.indexes.1].pop()).find_map(|hint| {
                let supplier = &draft.problem.suppliers[hint.supplier];
                let period = supplier.start_of(supplier.period_at(hint.start.max(0.0)));
                let from = if supplier.is_metered() { period } else { 0.0 };
                let mut offer = need.offer(draft, hint.supplier, (from, f64::INFINITY))?;
                offer.room.shards = offer.room.shards.min(hint.shards);
                Some(offer)
            });
            offer.or_else(|| earliest(draft, need))
        };
        self.place(index, workflow.deadline, &mut recall)
    }
}

/// A task that none waits for has until the deadline.
fn latest_ends(workflow: &super::Workflow, ends: &[Seconds], stretch: f64) -> Vec<Seconds> {
    let mut is_needed = vec![false; ends.len()];
    let inputs = workflow.tasks.iter().flat_map(|task| &task.inputs);
    inputs.for_each(|input| is_needed[input.task] = true);
    let target = |(end, is_needed): (&Seconds, bool)| match is_needed {
        true => end * stretch,
        false => workflow.deadline,
    };
    ends.iter().zip(is_needed).map(target).collect()
}
