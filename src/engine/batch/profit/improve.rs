//! Improves a draft by taking a few workflows out and putting them, and others, back.

use rand::seq::{IndexedRandom, SliceRandom};
use rand::{Rng, RngExt};

use crate::engine::batch::Refusal;
use crate::engine::batch::choose::Cheapest;
use crate::engine::batch::draft::Draft;
use crate::engine::batch::need::Chooser;

const MOST_TAKEN_OUT: usize = 12;

impl Draft<'_> {
    /// Inserts the workflow, unless it may be refused and would not pay its expected cost.
    pub fn insert_if_it_pays(&mut self, index: usize, thrifty: &mut dyn Chooser) {
        let workflow = &self.problem.workflows[index];
        if let Some(cost) = self.insert(index, thrifty)
            && workflow.is_optional()
            && workflow.payment < Some(cost)
        {
            self.refuse::<()>(index, Refusal::Unprofitable { cost });
        }
    }

    /// Drops each workflow that loses money, and adds each that now makes some.
    pub(super) fn settle(&mut self, workflows: &[usize]) {
        let optional = |it: &&usize| self.problem.workflows[**it].is_optional();
        for &index in workflows.iter().rev().filter(optional) {
            if self.is_admitted(index) {
                let before = self.score().profit;
                let assignments = self.remove(index);
                if self.score().profit <= before + 1e-9 {
                    self.restore(index, assignments);
                }
            }
        }
        for &index in workflows {
            let (workflow, before) = (&self.problem.workflows[index], self.score().profit);
            if !self.is_admitted(index) && self.insert(index, &mut Cheapest::default()).is_some() {
                let loss = before - self.score().profit;
                if workflow.is_optional() && loss > 1e-9 {
                    let cost = loss + workflow.payment.unwrap_or(0.0);
                    self.refuse::<()>(index, Refusal::Unprofitable { cost });
                }
            }
        }
    }

    /// One try, among `workflows`. It is undone if it makes the draft worse.
    pub(super) fn rearrange(&mut self, workflows: &[usize], rng: &mut impl Rng) {
        let problem = self.problem;
        let (before, mut thrifty) = (self.score(), Cheapest::default());
        let mut moved: Vec<_> = (0..rng.random_range(1..4))
            .filter_map(|_| workflows.choose(rng).copied())
            .collect();
        let Some(&first) = moved.first() else { return };

        // All that share a period with the first, since only together can they save its fee.
        if let Some(&seed) = self.assignments[first]
            .choose(rng)
            .filter(|_| rng.random_bool(0.7))
        {
            let holds = |it: &crate::engine::batch::slots::Slot| {
                it.supplier == seed.supplier && (it.start..=it.last_start).contains(&seed.start)
            };
            if let Some(index) = self.slots.iter().position(holds) {
                let slot = &self.slots[index];
                let shares = |it: &usize| {
                    (self.assignments[*it].iter()).any(|it| {
                        it.supplier == slot.supplier && it.start < slot.end && it.end > slot.start
                    })
                };
                let sharing: Vec<_> = workflows.iter().copied().filter(shares).collect();
                moved.extend(sharing.sample(rng, MOST_TAKEN_OUT));
                thrifty.taboo = rng.random_bool(0.4).then_some(index);
            }
        }
        let refused: Vec<_> = workflows
            .iter()
            .copied()
            .filter(|&it| !self.is_admitted(it))
            .collect();
        let count = rng.random_range(0..5);
        moved.extend((0..count).filter_map(|_| {
            // They are in order of merit, and the best have the best chance.
            refused.get((rng.random::<f64>().powi(2) * refused.len() as f64) as usize)
        }));
        self.spend(workflows.len() / 2 + self.slots.len() / 8);
        moved.sort_unstable();
        moved.dedup();

        let take_out = |&it: &usize| (it, self.is_admitted(it), self.remove(it));
        let saved: Vec<_> = moved.iter().map(take_out).collect();
        moved.shuffle(rng);
        let workflow = |index: &usize| &problem.workflows[*index];
        match rng.random_range(0..4) {
            0 => moved.sort_by(|a, b| workflow(a).deadline.total_cmp(&workflow(b).deadline)),
            1 => moved.sort_by(|a, b| {
                workflow(b)
                    .complaint_rate
                    .total_cmp(&workflow(a).complaint_rate)
            }),
            2 => moved.sort_by(|a, b| {
                workflow(b)
                    .payment_per_core_hour()
                    .total_cmp(&workflow(a).payment_per_core_hour())
            }),
            _ => {}
        }
        thrifty.crowd = [0.0, 1.0, rng.random()][rng.random_range(0..3)];
        self.forget_misses();
        for &index in &moved {
            self.insert_if_it_pays(index, &mut thrifty);
        }
        if before.beats(&self.score()) {
            moved.iter().for_each(|&it| drop(self.remove(it)));
            for (index, _, assignments) in saved.into_iter().filter(|it| it.1) {
                self.restore(index, assignments);
            }
        }
    }
}
