//! Deep Q-learning, after the edge suppliers paper, which leaves its actions undefined.
//!
//! Here an action picks one of the greedy rule's first few offers, all of which are within every
//! limit, and the greedy rule sets the amount. The paper's reward is the profit. Revenue does not
//! depend on the action, so here it is the cost beyond the cheapest offer's: a dearer price, a
//! newly opened period, and capacity that a spent budget strands.

mod network;

use std::collections::VecDeque;

use candle_core::{Device, Tensor};
use candle_nn::{AdamW, Optimizer, ParamsAdamW};
use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64Mcg;

pub use network::Network;
use network::{CHANNELS, OFFERS, State};

use super::draft::Draft;
use super::instances::Shape;
use super::need::{Need, Offer};
use super::problem::{HOUR, Problem};
use super::{Plan, greedy};

pub const ITERATIONS: usize = 3000;
const LEARNING_RATE: f64 = 0.01;
const DISCOUNT: f32 = 0.9;
const REPLAY: usize = 5000;
const BATCH: usize = 32;
const EXPLOITS: f64 = 0.9;
/// Iterations between episodes. The target network is renewed as often.
const EPISODE_EVERY: usize = 50;
/// For a workflow that finds no room.
const FAILURE: f32 = -0.1;

struct Shortlist {
    offers: Vec<Offer>,
    state: State,
    rewards: [f32; OFFERS],
}

impl Shortlist {
    /// `arrange` puts the offers in the order in which the network sees them.
    fn new(
        draft: &Draft,
        need: &Need,
        arrange: impl FnOnce(&mut [(usize, Offer)]),
    ) -> Option<Self> {
        // A supplier's unused periods are all alike, so only the first is offered.
        let mut unused_at = None;
        let is_distinct = |(slot, offer): &(usize, Offer)| {
            draft.usage(&draft.slots[*slot]).bookings > 0
                || unused_at.replace(offer.supplier) != Some(offer.supplier)
        };
        let mut offers: Vec<_> = greedy::offers(draft, need)
            .filter(is_distinct)
            .take(OFFERS)
            .collect();
        let cheapest = draft.slots[offers.first()?.0].unit_price;
        arrange(&mut offers);
        let paying = need.workflow.payment_per_core_hour();
        let unit = if paying.is_finite() {
            paying
        } else {
            2.0 * cheapest
        }
        .max(1e-9);
        let (mut state, mut rewards) = ([[0.0; CHANNELS]; OFFERS], [0.0; OFFERS]);
        for (place, (slot, offer)) in offers.iter().enumerate() {
            let (slot, supplier) = (
                &draft.slots[*slot],
                &draft.problem.suppliers[offer.supplier],
            );
            let usage = draft.usage(slot);
            let size = supplier.capacity.cpu * (slot.end - slot.start) / HOUR;
            let free = (1.0 - usage.core_hours / size).max(0.0);
            let budget = supplier.complaint_budget * slot.periods.len() as f64 - usage.complaints;
            // How much of the free capacity the budget would let work of this kind use.
            let usable = (budget / (need.workflow.complaint_rate * free * size)).min(2.0);
            let is_new = offer.new_fees(draft) > 0.0;
            let dearer = ((slot.unit_price - cheapest) / unit).min(1.0);
            let share = f64::from(offer.room.shards) / f64::from(need.shards);
            let features = [
                1.0,
                10.0 * dearer,
                f64::from(is_new),
                free,
                usable - 1.0,
                share,
                (cheapest / unit).min(2.0),
            ];
            state[place] = features.map(|it| it as f32);

            // Capacity that a spent budget strands is paid for and earns nothing.
            let taken =
                need.task.shard_work() / supplier.speed * f64::from(offer.room.shards) / size;
            let stranded = if usable < 1.0 {
                taken * (1.0 / usable.max(0.2) - 1.0)
            } else {
                0.0
            };
            let opening = if is_new { 0.1 } else { 0.0 };
            rewards[place] =
                -(dearer * taken + (stranded + opening) * slot.unit_price / unit).min(1.0) as f32;
        }
        let offers = offers.into_iter().map(|it| it.1).collect();
        Some(Self {
            offers,
            state,
            rewards,
        })
    }

    fn best(&self, network: &Network) -> candle_core::Result<usize> {
        let values = network
            .values([&self.state])?
            .flatten_all()?
            .to_vec1::<f32>()?;
        Ok((0..self.offers.len()).fold(
            0,
            |best, it| if values[it] > values[best] { it } else { best },
        ))
    }
}

pub fn solve(problem: &Problem, network: &Network) -> anyhow::Result<Plan> {
    let mut failure = None;
    let draft = greedy::by_payment(problem, &mut |draft: &Draft, need: &Need| {
        let shortlist = Shortlist::new(draft, need, |_| ())?;
        let best = shortlist
            .best(network)
            .map_err(|error| failure = Some(error));
        Some(shortlist.offers[best.ok()?])
    });
    failure.map_or(Ok(draft.finish()), |error| Err(error.into()))
}

struct Step {
    state: State,
    action: u32,
    reward: f32,
    /// All zeros where the episode ends.
    next: State,
}

/// Trains on generated problems, whose seeds come from `seed` and lie above 2^32.
pub fn train(iterations: usize, seed: u64) -> anyhow::Result<Network> {
    let rng = &mut Pcg64Mcg::seed_from_u64(seed);
    let weights = network::random_weights(rng)?;
    let learner = Network::learning(&weights);
    let mut optimiser = AdamW::new(weights, ParamsAdamW::default())?;
    let (mut replay, mut target) = (VecDeque::new(), learner.frozen()?);
    for iteration in 0..iterations {
        if iteration % EPISODE_EVERY == 0 {
            target = learner.frozen()?;
            replay.extend(episode(&target, rng)?);
            replay.drain(..replay.len().saturating_sub(REPLAY));
        }
        let batch: Vec<&Step> = (0..BATCH)
            .map(|_| &replay[rng.random_range(0..replay.len())])
            .collect();
        let later = target
            .values(batch.iter().map(|it| &it.next))?
            .to_vec2::<f32>()?;
        let goals = batch.iter().zip(later).map(|(step, values)| {
            let offered = values.into_iter().zip(step.next).filter(|it| it.1[0] > 0.0);
            step.reward + DISCOUNT * offered.map(|it| it.0).reduce(f32::max).unwrap_or(0.0)
        });
        let goals = Tensor::from_vec(goals.collect(), (BATCH, 1), &Device::Cpu)?;
        let actions = Tensor::from_vec(
            batch.iter().map(|it| it.action).collect(),
            (BATCH, 1),
            &Device::Cpu,
        )?;
        let values = learner
            .values(batch.iter().map(|it| &it.state))?
            .gather(&actions, 1)?;
        optimiser.set_learning_rate(LEARNING_RATE * (1.0 - iteration as f64 / iterations as f64));
        optimiser.backward_step(&candle_nn::loss::mse(&values, &goals)?)?;
    }
    Ok(learner.frozen()?)
}

fn episode(network: &Network, rng: &mut Pcg64Mcg) -> anyhow::Result<Vec<Step>> {
    let shape = Shape {
        suppliers: 20,
        workflows: 70,
        demand: rng.random_range(0.4..2.0),
    };
    let problem = shape.generate(rng.random_range(1 << 32..u64::MAX))?;
    let mut steps: Vec<Step> = Vec::new();
    greedy::by_payment(&problem, &mut |draft: &Draft, need: &Need| {
        let Some(shortlist) = Shortlist::new(draft, need, |offers| offers.shuffle(rng)) else {
            steps.last_mut()?.reward += FAILURE;
            return None;
        };
        let action = match rng.random_bool(EXPLOITS) {
            true => shortlist.best(network).ok()?,
            false => rng.random_range(0..shortlist.offers.len()),
        };
        if let Some(last) = steps.last_mut() {
            last.next = shortlist.state;
        }
        let (state, reward) = (shortlist.state, shortlist.rewards[action]);
        steps.push(Step {
            state,
            action: action as u32,
            reward,
            next: State::default(),
        });
        Some(shortlist.offers[action])
    });
    anyhow::ensure!(!steps.is_empty(), "the network made no choice in training");
    Ok(steps)
}
