//! List scheduling: units are taken one by one, and each goes into the first gap that holds it.

use std::collections::BinaryHeap;

use super::shop::{CHILDREN, PARENTS, Schedule, Shop};
use crate::engine::batch::timeline::Timeline;
use crate::engine::model::{Resources, Seconds};

const WHOLE: Resources = Resources::new(1.0, 0.0);

struct Lister<'a> {
    shop: &'a Shop<'a>,
    /// Which neighbours must come first. With the children, time runs backward.
    side: usize,
    timelines: Vec<Timeline>,
    schedule: Schedule,
    ends: Vec<Seconds>,
    waiting_for: Vec<usize>,
}

impl<'a> Lister<'a> {
    /// With the units that can be placed first.
    fn new(shop: &'a Shop, side: usize) -> (Self, Vec<usize>) {
        let count = shop.units.len();
        let waiting_for: Vec<_> = shop.units.iter().map(|it| it.edges[side].len()).collect();
        let ready = (0..count).filter(|&it| waiting_for[it] == 0).collect();
        let schedule = Schedule {
            lanes: vec![0; count],
            starts: vec![0.0; count],
            makespan: 0.0,
        };
        (
            Self {
                shop,
                side,
                timelines: vec![Timeline::default(); shop.lanes.len()],
                schedule,
                ends: vec![0.0; count],
                waiting_for,
            },
            ready,
        )
    }

    /// The lane among these, which must not rise in speed, on which it ends first, with that end and its start.
    fn earliest(&self, unit: usize, lanes: std::ops::Range<usize>) -> (Seconds, Seconds, usize) {
        let edges = &self.shop.units[unit].edges[self.side];
        let ready = edges.iter().fold(0.0, |last, it| self.ends[it.0].max(last));
        let mut best = (f64::INFINITY, 0.0, 0);
        for lane in lanes {
            let runtime = self.shop.runtime(unit, lane);
            if ready + runtime >= best.0 {
                break;
            }
            let from = if self.shop.has_transfers {
                self.shop
                    .reach(unit, self.side, lane, &self.schedule.lanes, &self.ends)
            } else {
                ready
            };
            let found =
                self.timelines[lane].earliest((from, best.0 - runtime), runtime, WHOLE, WHOLE);
            if let Some((start, _)) = found.filter(|it| it.0 + runtime < best.0) {
                best = (start + runtime, start, lane);
            }
        }
        best
    }

    fn place(
        &mut self,
        unit: usize,
        (end, start, lane): (Seconds, Seconds, usize),
        mut on_ready: impl FnMut(usize),
    ) {
        self.timelines[lane].add(start, end, WHOLE);
        (
            self.schedule.lanes[unit],
            self.schedule.starts[unit],
            self.ends[unit],
        ) = (lane, start, end);
        self.schedule.makespan = self.schedule.makespan.max(end);
        for &(next, _) in &self.shop.units[unit].edges[1 - self.side] {
            self.waiting_for[next] -= 1;
            if self.waiting_for[next] == 0 {
                on_ready(next);
            }
        }
    }
}

impl Shop<'_> {
    /// Of the units that are ready, the highest priority goes next: to its lane in `fixed`, or
    /// else to the one on which it ends first. Priorities must not be negative.
    pub fn list(&self, side: usize, priorities: &[f64], fixed: Option<&[usize]>) -> Schedule {
        let (mut lister, ready) = Lister::new(self, side);
        // The bits of numbers that are not negative sort as the numbers do.
        let entry = |unit: usize| (priorities[unit].to_bits(), std::cmp::Reverse(unit));
        let mut ready: BinaryHeap<_> = ready.into_iter().map(entry).collect();
        while let Some((_, std::cmp::Reverse(unit))) = ready.pop() {
            let lanes = fixed.map_or(0..self.lanes.len(), |it| it[unit]..it[unit] + 1);
            lister.place(unit, lister.earliest(unit, lanes), |next| {
                ready.push(entry(next))
            });
        }
        let Lister {
            mut schedule, ends, ..
        } = lister;
        if side == CHILDREN {
            schedule.starts = ends.iter().map(|end| schedule.makespan - end).collect();
        }
        schedule
    }

    pub fn heft(&self) -> Schedule {
        self.list(PARENTS, &self.upward_ranks(), None)
    }

    /// In the order given, each to the next lane.
    pub fn round_robin(&self) -> Schedule {
        let mut order: Vec<_> = (0..self.units.len()).collect();
        order.sort_by_key(|&it| self.origin(it));
        let (mut lanes, mut priorities) = (vec![0; order.len()], vec![0.0; order.len()]);
        for (turn, &unit) in order.iter().enumerate() {
            (lanes[unit], priorities[unit]) =
                (turn % self.lanes.len(), (order.len() - turn) as f64);
        }
        self.list(PARENTS, &priorities, Some(&lanes))
    }

    /// Of the units that are ready, the one that can end first goes next.
    pub fn min_min(&self) -> Schedule {
        let (mut lister, ready) = Lister::new(self, PARENTS);
        let all = 0..self.lanes.len();
        let entry = |end: Seconds, unit| std::cmp::Reverse((end.to_bits(), unit));
        let mut ready: BinaryHeap<_> = ready.into_iter().map(|unit| entry(0.0, unit)).collect();
        // Ends only get later, so one that has not moved since it was queued is the first.
        while let Some(std::cmp::Reverse((end, unit))) = ready.pop() {
            match lister.earliest(unit, all.clone()) {
                place if place.0.to_bits() == end => {
                    lister.place(unit, place, |next| ready.push(entry(0.0, next)))
                }
                place => ready.push(entry(place.0, unit)),
            }
        }
        lister.schedule
    }

    /// Priorities that take the units in the order of their starts or, backward, of their ends.
    pub fn priorities_from(&self, schedule: &Schedule, side: usize) -> Vec<f64> {
        let priority = |(unit, start): (usize, &Seconds)| match side {
            PARENTS => (schedule.makespan - start).max(0.0),
            _ => start.max(0.0) + self.runtime(unit, schedule.lanes[unit]),
        };
        schedule.starts.iter().enumerate().map(priority).collect()
    }
}
