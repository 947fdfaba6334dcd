//! A stream of tasks over suppliers whose speeds change half way, without notice.
//!
//! Each supplier runs one task at a time, in order. A dispatcher sees the queues and the declared
//! speeds, and learns of a true speed only when a task ends.

use std::collections::VecDeque;

use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64Mcg;

use super::Record;
use super::dyna::{Criteria, Learner, MOST_DELAY, Offer, Rules, fitness};
use crate::engine::model::Seconds;

#[derive(Clone, Copy)]
pub enum Dispatcher {
    /// To the earliest finish, by declared speeds and its own record of what it has sent.
    Blind,
    /// The same, but it sees which tasks are still queued.
    Declared,
    /// To the earliest finish, by the speeds that finished tasks have shown.
    Observed,
    Learning(Rules),
}

impl Dispatcher {
    pub const ALL: [(&str, Self); 6] = [
        ("declared speeds", Self::Blind),
        ("declared speeds and queues", Self::Declared),
        ("observed speeds", Self::Observed),
        ("q-learning", Self::Learning(Rules::Q_LEARNING)),
        ("dyna-q", Self::Learning(Rules::DYNA_Q)),
        ("dyna-q+", Self::Learning(Rules::DYNA_Q_PLUS)),
    ];
}

pub struct Trial<'a> {
    pub speeds: &'a [f64],
    /// In the order of their arrival.
    pub lengths: &'a [f64],
    /// The share of the capacity after the change that the tasks need.
    pub load: f64,
    /// A third of the suppliers fall to this share of their speed.
    pub slowdown: f64,
}

struct Queued {
    length: f64,
    arrival: Seconds,
    start: Seconds,
    end: Seconds,
    taken: Offer,
    next: Option<Vec<Offer>>,
}

impl Trial<'_> {
    /// The mean time from a task's arrival to its end.
    pub fn mean_completion(&self, dispatcher: Dispatcher, seed: u64) -> Seconds {
        let (world, rng) = (
            &mut Pcg64Mcg::seed_from_u64(seed),
            &mut Pcg64Mcg::seed_from_u64(!seed),
        );
        let count = self.speeds.len();
        let mut changed = self.speeds.to_vec();
        let mut order: Vec<_> = (0..count).collect();
        order.shuffle(world);
        order
            .iter()
            .take(count / 3)
            .for_each(|&it| changed[it] *= self.slowdown);
        let usual = self.lengths.iter().sum::<f64>() / self.lengths.len() as f64;
        let gap = usual / (self.load * changed.iter().sum::<f64>());
        let (change_at, memory) = (
            gap * self.lengths.len() as f64 / 2.0,
            gap * 100.0 * count as f64,
        );
        let fastest = self.speeds.iter().fold(0.0, |most, it| it.max(most));

        let mut records: Vec<_> = self.speeds.iter().map(|&it| Record::new(it)).collect();
        let mut learner = match dispatcher {
            Dispatcher::Learning(rules) => Some(Learner::new(rules, count)),
            _ => None,
        };
        let mut queues: Vec<VecDeque<Queued>> = (0..count).map(|_| VecDeque::new()).collect();
        let mut promised = vec![0.0_f64; count];
        let (mut now, mut total, mut last) = (0.0, 0.0, 0);
        for &length in self.lengths {
            now -= gap * (1.0 - world.random::<f64>()).ln();
            let has_ended = |it: &mut Queued| it.end <= now;
            let mut ended = Vec::new();
            for (supplier, queue) in queues.iter_mut().enumerate() {
                ended.extend(
                    std::iter::from_fn(|| queue.pop_front_if(has_ended)).map(|it| (supplier, it)),
                );
            }
            for (supplier, task) in &ended {
                records[*supplier].note(
                    Some(task.length / (task.end - task.start)),
                    self.speeds[*supplier],
                    task.end,
                    memory,
                );
            }
            let speed = |it: usize| match dispatcher {
                Dispatcher::Blind | Dispatcher::Declared => self.speeds[it],
                _ => records[it].expected_speed(self.speeds[it], now, memory),
            };
            let wait = |it: usize, speed: f64| {
                let left = |task: &Queued| {
                    (task.length / speed - (now - task.start).max(0.0))
                        .max(0.1 * task.length / speed)
                };
                queues[it].iter().map(left).sum::<f64>()
            };
            let finish = |it: usize, speed: f64| match dispatcher {
                Dispatcher::Blind => (promised[it] - now).max(0.0) + length / speed,
                _ => wait(it, speed) + length / speed,
            };
            let finishes: Vec<_> = (0..count).map(|it| finish(it, speed(it))).collect();
            let soonest = (0..count).fold(0, |best, it| {
                if finishes[it] < finishes[best] {
                    it
                } else {
                    best
                }
            });
            let (mut taken, mut offers) = (
                Offer {
                    supplier: soonest,
                    state: 0,
                },
                Vec::new(),
            );
            if let Some(learner) = &mut learner {
                for it in (0..count).filter(|&it| finishes[it] <= MOST_DELAY * finishes[soonest]) {
                    let [seen, declared] = [finishes[it], finish(it, self.speeds[it])]
                        .map(|it| (finishes[soonest] / it).min(1.0));
                    let criteria = Criteria {
                        workload: [seen.min(declared), seen.max(declared)],
                        traffic: [1.0 / (1.0 + queues[it].len() as f64); 2],
                        availability: [(speed(it) / self.speeds[it]).min(1.0), 1.0],
                        // All are trusted alike, and charge the same for an hour.
                        security: [0.5; 2],
                        price: [self.speeds[it] / fastest; 2],
                    };
                    offers.push(Offer {
                        supplier: it,
                        state: criteria.state(length / usual),
                    });
                }
                let free = queues.iter().filter(|it| it.is_empty()).count() as f64 / count as f64;
                for (_, task) in ended {
                    let least = task.length / fastest;
                    let execution = least / (task.end - task.start);
                    let reward = fitness(
                        least / (task.end - task.arrival),
                        execution,
                        execution,
                        free,
                    );
                    learner.learn(task.taken, reward, task.next.unwrap_or(offers.clone()), rng);
                }
                taken = learner.choose(&offers, rng).unwrap_or(taken);
            }
            let chosen = taken.supplier;
            promised[chosen] = promised[chosen].max(now) + length / self.speeds[chosen];
            if let Some(previous) = queues[last].back_mut() {
                previous.next = Some(offers);
            }
            let start = queues[chosen].back().map_or(now, |it| it.end);
            let before = ((change_at - start).max(0.0) * self.speeds[chosen]).min(length);
            let end = start + before / self.speeds[chosen] + (length - before) / changed[chosen];
            queues[chosen].push_back(Queued {
                length,
                arrival: now,
                start,
                end,
                taken,
                next: None,
            });
            (total, last) = (total + end - now, chosen);
        }
        total / self.lengths.len() as f64
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_steady_supplier_is_the_textbook_queue() {
        // With Poisson arrivals and one length, the mean is 1 + load / (2 (1 - load)) lengths.
        let trial = Trial {
            speeds: &[1.0],
            lengths: &[1.0; 20_000],
            load: 0.5,
            slowdown: 1.0,
        };
        assert!((trial.mean_completion(Dispatcher::Declared, 1) - 1.5).abs() < 0.03);
    }

    #[test]
    fn whatever_learns_beats_declared_speeds_after_a_slowdown() {
        let trial = Trial {
            speeds: &[1.0; 6],
            lengths: &[1.0; 2000],
            load: 0.6,
            slowdown: 0.1,
        };
        let declared = trial.mean_completion(Dispatcher::Declared, 1);
        for (name, dispatcher) in &Dispatcher::ALL[2..] {
            assert!(
                trial.mean_completion(*dispatcher, 1) < 0.9 * declared,
                "{name}"
            );
        }
    }
}
