//! Dyna-Q+ over fuzzy states, after the IVPFS paper, which defines neither states nor actions.
//!
//! An action is a supplier. The state, as that supplier sees it, is the task's size class and a
//! bin of the supplier's IVPFS score. The paper's listing has no planning steps and no bonus for
//! exploring, which makes it plain Q-learning; both are here, as Sutton describes them.

use rand::seq::IndexedRandom;
use rand::{Rng, RngExt};

use crate::engine::fuzzy::Ivpfs;

const SIZE_CLASSES: usize = 3;
const SCORE_BINS: usize = 5;
const STATES: usize = SIZE_CLASSES * SCORE_BINS;
const LEARNING_RATE: f64 = 0.1;
const DISCOUNT: f64 = 0.9;
const EXPLORES: f64 = 0.02;
/// A learner is offered the suppliers that, by observed speeds, take at most this many times as
/// long as the best. Rewards come late, and without a limit it floods one before it learns.
pub const MOST_DELAY: f64 = 1.25;

/// For each of the paper's uncertain criteria, how suitable a supplier is at least and at most.
pub struct Criteria {
    pub workload: [f64; 2],
    pub traffic: [f64; 2],
    pub availability: [f64; 2],
    pub security: [f64; 2],
    pub price: [f64; 2],
}

impl Criteria {
    /// `size` is the task's length as a multiple of the usual.
    pub fn state(&self, size: f64) -> usize {
        // Only the workload moves from one task to the next, so it weighs most.
        let weighted = [
            (6.0, self.workload),
            (1.0, self.traffic),
            (1.0, self.availability),
            (1.0, self.security),
            (1.0, self.price),
        ];
        let number = |(weight, [low, high]): (f64, [f64; 2])| {
            (weight, Ivpfs::between(0.05 + 0.9 * low, 0.05 + 0.9 * high))
        };
        let score = (Ivpfs::average(weighted.map(number)).score() + 0.5) / 1.3;
        let class = usize::from(size > 0.6) + usize::from(size > 1.5);
        class * SCORE_BINS + ((score * SCORE_BINS as f64) as usize).min(SCORE_BINS - 1)
    }
}

/// The paper's four-part fitness, equally weighted. The first three are the least possible over
/// the actual, and the last is the share of the suppliers that is free.
pub fn fitness(completion: f64, execution: f64, cost: f64, free: f64) -> f64 {
    [completion, execution, cost, free]
        .iter()
        .map(|it| it.min(1.0))
        .sum::<f64>()
        / 4.0
}

#[derive(Clone, Copy)]
pub struct Rules {
    /// Updates from the model after each real one.
    pub planning_steps: usize,
    /// Times the root of the steps since a pair was tried, this is added to its reward in planning.
    pub bonus: f64,
}

impl Rules {
    pub const Q_LEARNING: Self = Self {
        planning_steps: 0,
        bonus: 0.0,
    };
    pub const DYNA_Q: Self = Self {
        planning_steps: 20,
        bonus: 0.0,
    };
    pub const DYNA_Q_PLUS: Self = Self {
        planning_steps: 20,
        bonus: 0.001,
    };
}

#[derive(Clone, Default)]
struct Pair {
    value: f64,
    tried_at: usize,
    /// The model: its recent reward, and the offers that followed.
    outcome: Option<(f64, Vec<Offer>)>,
}

/// A supplier that may be chosen, and its state.
#[derive(Clone, Copy, Default)]
pub struct Offer {
    pub supplier: usize,
    pub state: usize,
}

impl Offer {
    fn index(self) -> usize {
        self.supplier * STATES + self.state
    }
}

pub struct Learner {
    rules: Rules,
    /// By supplier, then state.
    pairs: Vec<Pair>,
    known: Vec<usize>,
    steps: usize,
}

impl Learner {
    pub fn new(rules: Rules, suppliers: usize) -> Self {
        let mut learner = Self {
            rules,
            pairs: Vec::new(),
            known: Vec::new(),
            steps: 0,
        };
        for _ in 0..suppliers {
            learner.add_supplier(&[]);
        }
        learner
    }

    /// With the values that were stored for it, if any. Returns its id.
    pub fn add_supplier(&mut self, values: &[f64]) -> usize {
        // Hope makes it try each pair.
        let value = |state| values.get(state).copied().unwrap_or(0.8 / (1.0 - DISCOUNT));
        self.pairs.extend((0..STATES).map(|state| Pair {
            value: value(state),
            ..Pair::default()
        }));
        self.pairs.len() / STATES - 1
    }

    /// By state, rounded for storing.
    pub fn values(&self, supplier: usize) -> Vec<f64> {
        let pairs = &self.pairs[supplier * STATES..][..STATES];
        pairs
            .iter()
            .map(|it| (it.value * 1e4).round() / 1e4)
            .collect()
    }

    fn best(&self, offers: &[Offer]) -> Option<(Offer, f64)> {
        let values = offers.iter().map(|&it| (it, self.pairs[it.index()].value));
        values.reduce(|best, it| if it.1 > best.1 { it } else { best })
    }

    pub fn choose(&self, offers: &[Offer], rng: &mut impl Rng) -> Option<Offer> {
        match rng.random_bool(EXPLORES) {
            true => offers.choose(rng).copied(),
            false => Some(self.best(offers)?.0),
        }
    }

    fn update(&mut self, pair: usize, reward: f64, later: f64) {
        let value = &mut self.pairs[pair].value;
        *value += LEARNING_RATE * (reward + DISCOUNT * later - *value);
    }

    /// The task that took this offer has ended. `next` is what the next task then met.
    pub fn learn(&mut self, taken: Offer, reward: f64, next: Vec<Offer>, rng: &mut impl Rng) {
        let index = taken.index();
        self.steps += 1;
        self.update(index, reward, self.best(&next).map_or(0.0, |it| it.1));
        let pair = &mut self.pairs[index];
        if pair.outcome.is_none() {
            self.known.push(index);
        }
        let recent = pair
            .outcome
            .as_ref()
            .map_or(reward, |it| it.0 + LEARNING_RATE * (reward - it.0));
        (pair.outcome, pair.tried_at) = (Some((recent, next)), self.steps);
        for _ in 0..self.rules.planning_steps {
            let index = self.known[rng.random_range(0..self.known.len())];
            if let Pair {
                outcome: Some((reward, next)),
                tried_at,
                ..
            } = &self.pairs[index]
            {
                let bonus = self.rules.bonus * ((self.steps - tried_at) as f64).sqrt();
                self.update(
                    index,
                    reward + bonus,
                    self.best(next).map_or(0.0, |it| it.1),
                );
            }
        }
    }
}
