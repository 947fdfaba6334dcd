//! The engine, as the tasks of `serve` share it.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use parking_lot::{Mutex, MutexGuard};

use super::Clock;
use super::decisions::Decisions;
use super::metrics::Metrics;
use crate::api::reports::{MovesReport, Status};
use crate::engine::Engine;
use crate::engine::failure::{Monitor, Summary};
use crate::engine::forecast::Standing;
use crate::engine::history::BUCKET;
use crate::engine::model::PerResource;
use crate::engine::moves::Turns;

/// How many steps of a long job are made before a waiting request gets the engine.
const STEPS_A_TURN: usize = 8;

pub struct Live {
    pub engine: Mutex<Engine>,
    pub clock: Clock,
    pub metrics: Metrics,
    pub decisions: Mutex<Decisions>,
    pub moves: Mutex<MovesReport>,
    /// Locked before the engine, where both are.
    pub failures: Mutex<Monitor>,
    pub(super) failure_summary: Mutex<Summary>,
    pub(super) standings: Mutex<Option<PerResource<Standing>>>,
    pub(super) nodes: Sight,
    pub(super) pods: Sight,
    /// A deadline and not a flag, so that a process that was frozen does not wake as the leader.
    pub(super) leads_until: Mutex<Instant>,
}

/// How well one kind of object is known.
#[derive(Default)]
pub(super) struct Sight {
    was_listed: AtomicBool,
    is_current: AtomicBool,
}

impl Sight {
    pub fn lose(&self) {
        self.is_current.store(false, Ordering::SeqCst);
    }
}

impl Turns for MutexGuard<'_, Engine> {
    fn pause(&mut self) {
        MutexGuard::bump(self);
    }

    fn aside<T>(&mut self, work: impl FnOnce() -> T) -> T {
        MutexGuard::unlocked(self, work)
    }
}

impl Live {
    pub fn new(engine: Engine, clock: Clock) -> anyhow::Result<Self> {
        Ok(Self {
            engine: Mutex::new(engine),
            clock,
            metrics: Metrics::new()?,
            decisions: Mutex::default(),
            moves: Mutex::default(),
            failures: Mutex::default(),
            failure_summary: Mutex::default(),
            standings: Mutex::default(),
            nodes: Sight::default(),
            pods: Sight::default(),
            leads_until: Mutex::new(Instant::now()),
        })
    }

    /// For an engine that was filled by other means than the watches.
    pub fn listed(self) -> Self {
        self.note_listed(&self.nodes);
        self.note_listed(&self.pods);
        self
    }

    /// Whether the first lists of nodes and pods have arrived.
    pub fn is_ready(&self) -> bool {
        [&self.nodes, &self.pods]
            .iter()
            .all(|it| it.was_listed.load(Ordering::SeqCst))
    }

    /// Whether both watches are up. Placement makes do without, but nothing else may act.
    pub fn is_current(&self) -> bool {
        [&self.nodes, &self.pods]
            .iter()
            .all(|it| it.is_current.load(Ordering::SeqCst))
    }

    pub async fn await_ready(&self) {
        while !self.is_ready() {
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    }

    pub(super) fn note_listed(&self, sight: &Sight) {
        sight.is_current.store(true, Ordering::SeqCst);
        if !sight.was_listed.swap(true, Ordering::SeqCst) && self.is_ready() {
            self.metrics.ready.set(1);
            tracing::info!("ready");
        }
    }

    pub fn is_leader(&self) -> bool {
        Instant::now() < *self.leads_until.lock()
    }

    /// Calls `step` with 0, 1, … until it returns false, letting requests in between.
    pub fn in_turns(&self, mut step: impl FnMut(&mut Engine, usize) -> bool) {
        let mut engine = self.engine.lock();
        for index in 0.. {
            if !step(&mut engine, index) {
                break;
            }
            if index % STEPS_A_TURN == 0 {
                MutexGuard::bump(&mut engine);
            }
        }
    }

    pub fn status(&self) -> Status {
        let (now, mut nodes) = (self.clock.now(), Vec::new());
        self.in_turns(|engine, index| {
            nodes.extend(engine.node_status(index, now));
            index < engine.node_index_bound()
        });
        // So that node-2 comes before node-10.
        nodes.sort_by_cached_key(|node| {
            let stem = node.name.trim_end_matches(|it: char| it.is_ascii_digit());
            (stem.to_owned(), node.name.len(), node.name.clone())
        });
        let engine = self.engine.lock();
        let workloads = engine.workloads();
        let buckets = if workloads.count() == 0 {
            0
        } else {
            workloads.calendar.span()
        };
        Status {
            leader: self.is_leader(),
            ready: self.is_ready(),
            workloads: workloads.count(),
            history_seconds: buckets as f64 * BUCKET,
            shadow: self.metrics.shadow_totals(),
            moves: self.moves.lock().clone(),
            failures: self.failure_summary.lock().clone(),
            is_evacuation_halted: engine.is_evacuation_halted(),
            models: self.standings.lock().clone(),
            nodes,
        }
    }
}
