//! A schedule as the order of units on each lane, and local search on that.
//!
//! With each unit's longest path to the start and to the end at hand, a move or a swap is judged
//! without being made, as in tabu search for flexible job shops.

use rand::seq::IndexedRandom;
use rand::{Rng, RngExt};

use super::shop::{CHILDREN, PARENTS, Schedule, Shop};
use crate::engine::model::Seconds;

const NONE: usize = usize::MAX;

pub struct Sequence<'a> {
    shop: &'a Shop<'a>,
    lanes: Vec<usize>,
    /// By unit: the one before it and the one after it on its lane.
    links: [Vec<usize>; 2],
    firsts: Vec<usize>,
    /// By unit, itself included: the longest path from the start, and to the end.
    paths: [Vec<Seconds>; 2],
    /// By unit: the same, without itself, through its parents or children alone.
    reaches: [Vec<Seconds>; 2],
    order: Vec<usize>,
    makespan: Seconds,
}

/// A lane, and the unit on it that goes before.
type Place = (usize, usize);

#[derive(Clone, Copy)]
enum Move {
    To(Place),
    Swap(usize),
}

impl<'a> Sequence<'a> {
    pub fn new(shop: &'a Shop, schedule: &Schedule) -> Self {
        let count = shop.units.len();
        let mut sequence = Self {
            shop,
            lanes: schedule.lanes.clone(),
            links: [vec![NONE; count], vec![NONE; count]],
            firsts: vec![NONE; shop.lanes.len()],
            paths: [vec![0.0; count], vec![0.0; count]],
            reaches: [vec![0.0; count], vec![0.0; count]],
            order: Vec::new(),
            makespan: 0.0,
        };
        // By middles, and never before a parent, whatever the rounding.
        let mut middles: Vec<_> = (0..count)
            .map(|it| schedule.starts[it] + shop.runtime(it, schedule.lanes[it]) / 2.0)
            .collect();
        for unit in 0..count {
            middles[unit] = shop.units[unit].edges[PARENTS]
                .iter()
                .fold(middles[unit], |last, it| middles[it.0].max(last));
        }
        let mut order: Vec<_> = (0..count).collect();
        order.sort_by(|&a, &b| middles[a].total_cmp(&middles[b]));
        order
            .into_iter()
            .rev()
            .for_each(|unit| sequence.attach(unit, (schedule.lanes[unit], NONE)));
        sequence.measure();
        sequence
    }

    pub fn schedule(&self) -> Schedule {
        let start = |unit: usize| {
            self.reaches[PARENTS][unit].max(self.path(PARENTS, self.links[PARENTS][unit]))
        };
        Schedule {
            lanes: self.lanes.clone(),
            starts: (0..self.lanes.len()).map(start).collect(),
            makespan: self.makespan,
        }
    }

    fn path(&self, side: usize, unit: usize) -> Seconds {
        self.paths[side].get(unit).copied().unwrap_or(0.0)
    }

    fn after(&self, (lane, before): Place) -> usize {
        self.links[CHILDREN]
            .get(before)
            .copied()
            .unwrap_or(self.firsts[lane])
    }

    fn join(&mut self, (lane, before): Place, after: usize) {
        *self.links[CHILDREN]
            .get_mut(before)
            .unwrap_or(&mut self.firsts[lane]) = after;
        if let Some(link) = self.links[PARENTS].get_mut(after) {
            *link = before;
        }
    }

    fn attach(&mut self, unit: usize, place: Place) {
        let after = self.after(place);
        self.lanes[unit] = place.0;
        self.join(place, unit);
        self.join((place.0, unit), after);
    }

    fn detach(&mut self, unit: usize) -> Place {
        let place = (self.lanes[unit], self.links[PARENTS][unit]);
        self.join(place, self.links[CHILDREN][unit]);
        place
    }

    /// Works out the paths. False if units now wait for each other in a circle.
    fn measure(&mut self) -> bool {
        let (shop, count) = (self.shop, self.lanes.len());
        let waits = |unit: usize| {
            shop.units[unit].edges[PARENTS].len() as u32
                + u32::from(self.links[PARENTS][unit] != NONE)
        };
        let mut waiting_for: Vec<_> = (0..count).map(waits).collect();
        self.order.clear();
        self.order.extend(
            self.firsts
                .iter()
                .filter(|&&it| waiting_for.get(it) == Some(&0)),
        );
        let mut done = 0;
        while let Some(&unit) = self.order.get(done) {
            done += 1;
            let children = shop.units[unit].edges[CHILDREN].iter().map(|it| it.0);
            for next in children.chain(Some(self.links[CHILDREN][unit]).filter(|&it| it != NONE)) {
                waiting_for[next] -= 1;
                if waiting_for[next] == 0 {
                    self.order.push(next);
                }
            }
        }
        if done < count {
            return false;
        }
        for side in [PARENTS, CHILDREN] {
            for step in 0..count {
                let unit = self.order[if side == PARENTS {
                    step
                } else {
                    count - 1 - step
                }];
                let reach =
                    shop.reach(unit, side, self.lanes[unit], &self.lanes, &self.paths[side]);
                self.reaches[side][unit] = reach;
                self.paths[side][unit] = reach.max(self.path(side, self.links[side][unit]))
                    + shop.runtime(unit, self.lanes[unit]);
            }
        }
        self.makespan = self.paths[PARENTS]
            .iter()
            .fold(0.0, |last, it| it.max(last));
        true
    }

    /// Returns the move that takes it back.
    fn make(&mut self, unit: usize, change: Move) -> Move {
        let place = self.detach(unit);
        match change {
            Move::To(to) => {
                self.attach(unit, to);
                Move::To(place)
            }
            Move::Swap(other) => {
                let to = self.detach(other);
                self.attach(unit, to);
                self.attach(other, place);
                change
            }
        }
    }

    /// Makes the move, unless it closes a circle or ends later than `limit`.
    fn try_move(&mut self, unit: usize, change: Move, limit: Seconds) {
        let undo = self.make(unit, change);
        if !self.measure() || self.makespan > limit {
            self.make(unit, undo);
            self.measure();
        }
    }

    fn reaches_at(&self, unit: usize, lane: usize) -> [Seconds; 2] {
        [PARENTS, CHILDREN].map(|side| match self.shop.has_transfers {
            true => self
                .shop
                .reach(unit, side, lane, &self.lanes, &self.paths[side]),
            false => self.reaches[side][unit],
        })
    }

    /// The longest path through the unit if it ran on this lane between these two.
    fn through(
        &self,
        unit: usize,
        lane: usize,
        reaches: [Seconds; 2],
        before: usize,
        after: usize,
    ) -> Seconds {
        reaches[PARENTS].max(self.path(PARENTS, before))
            + self.shop.runtime(unit, lane)
            + reaches[CHILDREN].max(self.path(CHILDREN, after))
    }

    /// Shows `judge` every move of the unit to another lane whose paths stay within what `judge`
    /// last returned, with that lane and the longest of those paths.
    fn survey(
        &self,
        unit: usize,
        mut limit: Seconds,
        mut judge: impl FnMut(Move, usize, Seconds) -> Seconds,
    ) {
        let (own, [before, after]) = (self.lanes[unit], [0, 1].map(|side| self.links[side][unit]));
        for lane in (0..self.firsts.len()).filter(|&it| it != own) {
            let reaches = self.reaches_at(unit, lane);
            if self.through(unit, lane, reaches, NONE, NONE) > limit {
                continue;
            }
            let (mut previous, mut other) = (NONE, self.firsts[lane]);
            loop {
                let length = self.through(unit, lane, reaches, previous, other);
                if length <= limit {
                    limit = judge(Move::To((lane, previous)), lane, length);
                }
                if other == NONE {
                    break;
                }
                let next = self.links[CHILDREN][other];
                let length = self.through(unit, lane, reaches, previous, next);
                if length <= limit {
                    let length = length.max(self.through(
                        other,
                        own,
                        self.reaches_at(other, own),
                        before,
                        after,
                    ));
                    if length <= limit {
                        limit = judge(Move::Swap(other), lane, length);
                    }
                }
                (previous, other) = (other, next);
            }
        }
    }

    /// Moves units off the critical path for this many steps, or until `goal` is met.
    pub fn shorten(&mut self, steps: usize, goal: Seconds, rng: &mut impl Rng) -> Schedule {
        let mut best = self.schedule();
        let (mut free_at, mut critical) = (vec![0; self.lanes.len()], Vec::new());
        let mut slack = 0.0;
        for step in 0..steps {
            if best.makespan <= goal {
                break;
            }
            let length = |it: usize| {
                self.paths[PARENTS][it] + self.paths[CHILDREN][it]
                    - self.shop.runtime(it, self.lanes[it])
            };
            critical.clear();
            critical.extend(
                (0..self.lanes.len()).filter(|&it| length(it) >= self.makespan * (1.0 - 1e-9)),
            );
            // The longer nothing has helped, the more a move may hurt.
            let allowed = self
                .makespan
                .max(best.makespan + slack * (best.makespan - goal));
            let mut chosen: Option<(Seconds, usize, Move)> = None;
            for &unit in critical.sample(rng, 3).filter(|&&it| free_at[it] <= step) {
                self.survey(
                    unit,
                    chosen.map_or(allowed, |it| it.0),
                    |change, _, length| {
                        let is_taboo = matches!(change, Move::Swap(other) if free_at[other] > step);
                        if !is_taboo && chosen.is_none_or(|it| length < it.0) {
                            chosen = Some((length, unit, change));
                        }
                        chosen.map_or(allowed, |it| it.0)
                    },
                );
            }
            slack = if chosen.is_some() {
                slack * 0.7
            } else {
                (slack * 1.5).clamp(0.02, 100.0)
            };
            if let Some((_, unit, change)) = chosen {
                self.try_move(unit, change, allowed);
                free_at[unit] = step + rng.random_range(2..8);
                if let Move::Swap(other) = change {
                    free_at[other] = step + rng.random_range(2..8);
                }
            }
            if self.makespan < best.makespan {
                best = self.schedule();
            }
        }
        best
    }

    /// Moves units to where their core-hours cost less, while all still ends by the deadline.
    pub fn cheapen(&mut self, steps: usize, deadline: Seconds, rng: &mut impl Rng) -> Schedule {
        let shop = self.shop;
        let mut cost: f64 = (0..self.lanes.len())
            .map(|it| shop.cost(it, self.lanes[it]))
            .sum();
        let (mut best, heat) = (
            (cost, self.schedule()),
            0.2 * cost / self.lanes.len() as f64,
        );
        for step in 0..steps {
            let unit = rng.random_range(0..self.lanes.len());
            let own = self.lanes[unit];
            // Early on a dearer move is allowed, which makes room for cheaper ones.
            let mut chosen = (
                -heat * (1.0 - step as f64 / steps as f64).powi(2) * rng.random::<f64>().ln(),
                None,
            );
            let mut seen = 0;
            let allowed = chosen.0;
            self.survey(unit, deadline, |change, lane, _| {
                let mut added = shop.cost(unit, lane) - shop.cost(unit, own);
                if let Move::Swap(other) = change {
                    added += shop.cost(other, own) - shop.cost(other, lane);
                }
                seen += u32::from(added <= allowed);
                if added <= allowed
                    && (added < chosen.0.min(0.0) || (chosen.0 >= 0.0 && rng.random_ratio(1, seen)))
                {
                    chosen = (added, Some(change));
                }
                deadline
            });
            if let (added, Some(change)) = chosen {
                self.try_move(unit, change, deadline);
                cost += if self.lanes[unit] == own { 0.0 } else { added };
            }
            if cost < best.0 - 1e-12 {
                best = (cost, self.schedule());
            }
        }
        best.1
    }
}
