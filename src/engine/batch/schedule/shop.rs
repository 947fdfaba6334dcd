//! A problem seen as single shards on lanes, each of which runs one shard at a time.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use crate::engine::batch::problem::{HOUR, Problem, copies};
use crate::engine::batch::{Assignment, Plan};
use crate::engine::model::{Resources, Seconds};

const MOST_UNITS: usize = 100_000;
const MOST_EDGES: usize = 5_000_000;
/// Of shards times lanes.
const MOST_PAIRS: usize = 50_000_000;

pub struct Shop<'a> {
    pub problem: &'a Problem,
    /// Parents come before their children.
    pub units: Vec<Unit>,
    /// Fastest first.
    pub lanes: Vec<Lane>,
    pub has_transfers: bool,
}

/// One shard.
pub struct Unit {
    workflow: usize,
    task: usize,
    pub duration: Seconds,
    cores: f64,
    /// Its parents and its children, with the bytes between.
    pub edges: [Vec<(usize, f64)>; 2],
}

pub const PARENTS: usize = 0;
pub const CHILDREN: usize = 1;

#[derive(Clone, Copy)]
pub struct Lane {
    pub supplier: usize,
    pub speed: f64,
    bandwidth: f64,
}

/// By unit.
#[derive(Clone, Default)]
pub struct Schedule {
    pub lanes: Vec<usize>,
    pub starts: Vec<Seconds>,
    pub makespan: Seconds,
}

impl<'a> Shop<'a> {
    /// Lanes are as wide as the largest shard. `None` if there are none, or too many of anything.
    pub fn new(problem: &'a Problem) -> Option<Self> {
        let (mut units, mut edges, mut widest) = (Vec::<Unit>::new(), 0, Resources::ZERO);
        for (index, workflow) in problem.workflows.iter().enumerate() {
            let mut shards_of = vec![0..0; workflow.tasks.len()];
            for &at in workflow.tasks.order() {
                let task = &workflow.tasks[at];
                let parents = task
                    .inputs
                    .iter()
                    .flat_map(|input| shards_of[input.task].clone().map(|it| (it, input.bytes)));
                let parents: Vec<_> = parents.collect();
                edges += (1 + parents.len()) * task.shards as usize;
                (edges <= MOST_EDGES && units.len() + task.shards as usize <= MOST_UNITS)
                    .then_some(())?;
                widest = widest.max(task.request);
                shards_of[at] = units.len()..units.len() + task.shards as usize;
                for unit in shards_of[at].clone() {
                    parents.iter().for_each(|&(parent, bytes)| {
                        units[parent].edges[CHILDREN].push((unit, bytes))
                    });
                    units.push(Unit {
                        workflow: index,
                        task: at,
                        duration: task.duration,
                        cores: task.request.cpu,
                        edges: [parents.clone(), Vec::new()],
                    });
                }
            }
        }
        let mut lanes = Vec::new();
        for (index, it) in problem.suppliers.iter().enumerate() {
            if problem
                .workflows
                .iter()
                .all(|workflow| workflow.trusts(index, it))
            {
                let count = (copies(widest, it.capacity_for(widest)) as usize).min(units.len());
                ((lanes.len() + count) * units.len() <= MOST_PAIRS).then_some(())?;
                lanes.extend(std::iter::repeat_n(
                    Lane {
                        supplier: index,
                        speed: it.speed,
                        bandwidth: it.bandwidth,
                    },
                    count,
                ));
            }
        }
        lanes.sort_by(|a, b| b.speed.total_cmp(&a.speed));
        let has_data = units
            .iter()
            .flat_map(|it| &it.edges[PARENTS])
            .any(|it| it.1 > 0.0);
        let has_transfers = has_data && lanes.iter().any(|it| it.bandwidth.is_finite());
        (!lanes.is_empty()).then_some(Self {
            problem,
            units,
            lanes,
            has_transfers,
        })
    }

    /// The indexes of its workflow and task.
    pub fn origin(&self, unit: usize) -> (usize, usize) {
        (self.units[unit].workflow, self.units[unit].task)
    }

    pub fn runtime(&self, unit: usize, lane: usize) -> Seconds {
        self.units[unit].duration / self.lanes[lane].speed
    }

    /// Of its core-hours.
    pub fn cost(&self, unit: usize, lane: usize) -> f64 {
        let price = self.problem.suppliers[self.lanes[lane].supplier].per_core_hour;
        self.units[unit].cores * self.runtime(unit, lane) / HOUR * price
    }

    /// The latest of `times` among the unit's parents or children, with the transfer to `lane`.
    pub fn reach(
        &self,
        unit: usize,
        side: usize,
        lane: usize,
        lanes: &[usize],
        times: &[Seconds],
    ) -> Seconds {
        let here = self.lanes[lane];
        self.units[unit].edges[side]
            .iter()
            .fold(0.0, |latest, &(other, bytes)| {
                let there = self.lanes[lanes[other]];
                let is_local = bytes == 0.0 || there.supplier == here.supplier;
                let time = times[other]
                    + if is_local {
                        0.0
                    } else {
                        bytes / here.bandwidth.min(there.bandwidth)
                    };
                if time > latest { time } else { latest }
            })
    }

    /// The work of one pass over the graph.
    pub fn size(&self) -> usize {
        self.units
            .iter()
            .map(|it| 1 + it.edges[PARENTS].len())
            .sum()
    }

    /// For each unit, the longest path from it through its parents or children, itself included.
    pub fn paths(&self, side: usize, pace: f64, seconds_a_byte: f64) -> Vec<Seconds> {
        let count = self.units.len();
        let mut paths = vec![0.0; count];
        for step in 0..count {
            let unit = if side == PARENTS {
                step
            } else {
                count - 1 - step
            };
            let beyond = self.units[unit].edges[side]
                .iter()
                .map(|it| paths[it.0] + it.1 * seconds_a_byte);
            paths[unit] = beyond.fold(0.0, f64::max) + self.units[unit].duration * pace;
        }
        paths
    }

    /// HEFT's priorities: paths to the end at the mean pace of the lanes and of their links.
    pub fn upward_ranks(&self) -> Vec<f64> {
        let mean = |value: fn(&Lane) -> f64| {
            self.lanes.iter().map(value).sum::<f64>() / self.lanes.len() as f64
        };
        self.paths(
            CHILDREN,
            mean(|it| 1.0 / it.speed),
            mean(|it| 1.0 / it.bandwidth),
        )
    }

    /// Work that can neither start before one time nor end after another must fit between them.
    pub fn lower_bound(&self) -> Seconds {
        let pace = 1.0 / self.lanes[0].speed;
        let [heads, tails] = [PARENTS, CHILDREN].map(|side| {
            let paths = self.paths(side, pace, 0.0).into_iter().zip(&self.units);
            paths
                .map(|(path, it)| (path - it.duration * pace).max(0.0))
                .collect::<Vec<_>>()
        });
        let mut by_tail: Vec<_> = (0..self.units.len()).collect();
        by_tail.sort_by(|&a, &b| tails[b].total_cmp(&tails[a]));
        let mut bound = self
            .paths(PARENTS, pace, 0.0)
            .into_iter()
            .fold(0.0, f64::max);
        let mut thresholds = heads.clone();
        thresholds.sort_by(f64::total_cmp);
        thresholds.dedup();
        for &head in thresholds
            .iter()
            .step_by(thresholds.len().div_ceil(2000).max(1))
        {
            // So many shards can use no more lanes than that.
            let (mut work, mut speed, mut lanes) = (0.0, 0.0, self.lanes.iter());
            for &unit in by_tail.iter().filter(|&&it| heads[it] >= head) {
                work += self.units[unit].duration;
                speed += lanes.next().map_or(0.0, |it| it.speed);
                bound = bound.max(head + work / speed + tails[unit]);
            }
        }
        let mut longest: Vec<_> = self.units.iter().map(|it| it.duration).collect();
        longest.sort_by(|a, b| b.total_cmp(a));
        let (mut work, mut speed) = (0.0, 0.0);
        for (duration, lane) in longest.iter().zip(&self.lanes) {
            (work, speed) = (work + duration, speed + lane.speed);
            bound = bound.max(work / speed);
        }
        // The k longest take at least as long as k copies of the shortest of them, best spread.
        let turn = |count: u32, lane: usize| {
            Reverse((
                (f64::from(count) / self.lanes[lane].speed).to_bits(),
                count,
                lane,
            ))
        };
        let mut turns: BinaryHeap<_> = (0..self.lanes.len()).map(|lane| turn(1, lane)).collect();
        for duration in longest {
            if let Some(Reverse((pace, count, lane))) = turns.pop() {
                bound = bound.max(duration * f64::from_bits(pace));
                turns.push(turn(count + 1, lane));
            }
        }
        bound
    }

    pub fn plan(&self, schedule: &Schedule) -> Plan {
        let assign = |(index, unit): (usize, &Unit)| {
            let (lane, start) = (schedule.lanes[index], schedule.starts[index]);
            let (supplier, end) = (self.lanes[lane].supplier, start + self.runtime(index, lane));
            Assignment {
                workflow: unit.workflow,
                task: unit.task,
                supplier,
                start,
                end,
                shards: 1,
                is_backlog: false,
            }
        };
        Plan {
            assignments: self.units.iter().enumerate().map(assign).collect(),
            refused: Vec::new(),
        }
    }
}
