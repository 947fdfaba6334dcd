//! What a plan is made for. Time zero is now.

use super::Assignment;
use super::graph::Graph;
use crate::engine::model::{GIB, Resources, Seconds};

pub const HOUR: Seconds = 3600.0;
/// Times this close are equal, so that three thirds of a period end in that period.
pub const INSTANT: Seconds = 1e-7;
/// Nothing is planned further ahead at a supplier with a fee or a budget.
pub const MOST_PERIODS: usize = 100_000;

#[derive(Clone, Debug, Default)]
pub struct Problem {
    pub suppliers: Vec<Supplier>,
    pub workflows: Vec<Workflow>,
}

#[derive(Clone, Debug)]
pub struct Supplier {
    pub name: String,
    pub capacity: Resources,
    /// The room on its nodes, with how many have just that. Without any, a shard may be of any size.
    pub nodes: Vec<(Resources, u32)>,
    pub speed: f64,
    pub per_core_hour: f64,
    pub per_period: f64,
    pub period: Seconds,
    pub complaint_budget: f64,
    /// The core-hours of a period that the period before may take on.
    pub backlog_limit: f64,
    pub security: f64,
    /// Bytes a second, to or from another supplier.
    pub bandwidth: f64,
    /// For data that leaves it.
    pub per_gib: f64,
    /// How long ago its period 0 began.
    pub elapsed: Seconds,
    /// What its periods, from 0 on, held before time zero.
    pub past: Vec<Usage>,
    pub running: Vec<Booking>,
}

/// What one period holds.
#[derive(Clone, Copy, Debug, Default)]
pub struct Usage {
    /// The fee is due while there are any.
    pub bookings: u32,
    pub core_hours: f64,
    pub byte_hours: f64,
    pub complaints: f64,
    /// The core-hours whose complaints the period before bears.
    pub backlog: f64,
}

#[derive(Clone, Copy, Debug)]
pub struct Booking {
    pub start: Seconds,
    pub end: Seconds,
    /// Of all its shards together.
    pub request: Resources,
    pub complaint_rate: f64,
    pub is_backlog: bool,
}

impl Supplier {
    /// One that is free of charge, at speed 1.
    pub fn new(name: impl Into<String>, capacity: Resources) -> Self {
        Self {
            name: name.into(),
            capacity,
            nodes: Vec::new(),
            speed: 1.0,
            per_core_hour: 0.0,
            per_period: 0.0,
            period: HOUR,
            complaint_budget: f64::INFINITY,
            backlog_limit: 0.0,
            security: 0.0,
            bandwidth: f64::INFINITY,
            per_gib: 0.0,
            elapsed: 0.0,
            past: Vec::new(),
            running: Vec::new(),
        }
    }

    pub fn runtime(&self, task: &Task) -> Seconds {
        task.duration / self.speed
    }

    /// The part of its capacity that shards of this size can fill, given that each needs one node.
    pub fn capacity_for(&self, request: Resources) -> Resources {
        if self.nodes.is_empty() {
            return self.capacity;
        }
        let on = |&(room, count): &(Resources, u32)| copies(request, room) * f64::from(count);
        let on_nodes: f64 = self.nodes.iter().map(on).sum();
        self.capacity * (on_nodes / copies(request, self.capacity)).min(1.0)
    }

    pub fn has_room_for(&self, request: Resources) -> bool {
        copies(request, self.capacity_for(request)) >= 1.0
    }

    /// Whether its periods matter.
    pub fn is_metered(&self) -> bool {
        self.per_period > 0.0 || self.complaint_budget.is_finite()
    }

    pub fn period_at(&self, time: Seconds) -> usize {
        ((time + self.elapsed + INSTANT) / self.period) as usize
    }

    pub fn start_of(&self, period: usize) -> Seconds {
        period as f64 * self.period - self.elapsed
    }

    /// The periods that a span touches, with its hours in each.
    pub fn periods(&self, start: Seconds, end: Seconds) -> impl Iterator<Item = (usize, f64)> {
        let overlap = move |period| {
            let seconds = end.min(self.start_of(period + 1)) - start.max(self.start_of(period));
            (seconds > 2.0 * INSTANT).then_some((period, seconds / HOUR))
        };
        (self.period_at(start)..).map_while(overlap)
    }

    /// What a pass over the periods of a span adds to a search's effort. They may be thousands.
    pub fn period_effort(&self, span: Seconds) -> usize {
        ((span / self.period) as usize).min(MOST_PERIODS) / 16
    }

    /// The time and the price of sending data from here.
    pub fn transfer(&self, bytes: f64, to: &Self) -> (Seconds, f64) {
        (
            bytes / self.bandwidth.min(to.bandwidth),
            bytes / GIB * self.per_gib,
        )
    }
}

/// How many of `request` fit in `room`, forgiving the rounding of long sums.
pub fn copies(request: Resources, room: Resources) -> f64 {
    // `min` passes over the NaN of nothing in nothing.
    let by_memory = room.memory.max(0.0) / request.memory;
    ((room.cpu / request.cpu).min(by_memory) + 1e-9).floor()
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Objective {
    /// The least cost by the deadline.
    #[default]
    Cheapest,
    /// The earliest end, whatever the cost.
    Makespan,
    /// The cheapest of the suppliers at which a shard can start soonest.
    NoWait,
}

#[derive(Clone, Debug)]
pub struct Workflow {
    pub name: String,
    pub tasks: Graph,
    pub payment: Option<f64>,
    pub deadline: Seconds,
    pub complaint_rate: f64,
    /// It counts the whole fee of each period in which the workflow runs, so that no other's
    /// coming or going can break it.
    pub spending_cap: f64,
    pub security: f64,
    pub objective: Objective,
    /// Whether it must run, whatever it pays.
    pub is_committed: bool,
    /// Suppliers that it must not use.
    pub avoids: Vec<usize>,
    /// The suppliers and periods whose fee has already been taken off the cap.
    pub prepaid: Vec<(usize, usize)>,
    /// Its part of the last plan, as a hint.
    pub previous: Vec<Assignment>,
}

impl Workflow {
    pub fn new(name: impl Into<String>, tasks: Graph) -> Self {
        Self {
            name: name.into(),
            tasks,
            payment: None,
            deadline: f64::INFINITY,
            complaint_rate: 0.0,
            spending_cap: f64::INFINITY,
            security: 0.0,
            objective: Objective::Cheapest,
            is_committed: false,
            avoids: Vec::new(),
            prepaid: Vec::new(),
            previous: Vec::new(),
        }
    }

    /// Whether it may be refused for not paying its way.
    pub fn is_optional(&self) -> bool {
        self.payment.is_some() && !self.is_committed
    }

    /// Whether it must run, and its end matters more than its cost.
    pub fn is_urgent(&self) -> bool {
        self.objective != Objective::Cheapest && !self.is_optional()
    }

    pub fn trusts(&self, index: usize, supplier: &Supplier) -> bool {
        supplier.security >= self.security && !self.avoids.contains(&index)
    }

    /// Core-hours at speed 1.
    pub fn work(&self) -> f64 {
        let work = |task: &Task| task.shard_work() * f64::from(task.shards);
        self.tasks.iter().map(work).sum()
    }

    pub fn payment_per_core_hour(&self) -> f64 {
        self.payment.map_or(f64::INFINITY, |it| it / self.work())
    }
}

#[derive(Clone, Debug)]
pub struct Task {
    pub name: String,
    pub inputs: Vec<Input>,
    /// Those that are still to start.
    pub shards: u32,
    /// Of one shard at speed 1.
    pub duration: Seconds,
    pub request: Resources,
    /// Where its other shards run or ran, and when they end there.
    pub started: Vec<(usize, Seconds)>,
}

/// A task that must end first, and the data that it hands over.
#[derive(Clone, Copy, Debug)]
pub struct Input {
    pub task: usize,
    pub bytes: f64,
}

impl Task {
    /// One shard on one core.
    pub fn new(name: impl Into<String>, duration: Seconds) -> Self {
        Self {
            name: name.into(),
            inputs: Vec::new(),
            shards: 1,
            duration,
            request: Resources::new(1.0, 0.0),
            started: Vec::new(),
        }
    }

    /// Core-hours at speed 1.
    pub fn shard_work(&self) -> f64 {
        self.request.cpu * self.duration / HOUR
    }
}
