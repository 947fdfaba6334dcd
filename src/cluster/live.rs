//! The engine, as the tasks of `serve` share it.

use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::{Mutex, MutexGuard};

use super::Clock;
use super::decisions::Decisions;
use super::metrics::Metrics;
use crate::api::reports::{MovesReport, Status};
use crate::engine::Engine;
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
    pub(super) standings: Mutex<Option<PerResource<Standing>>>,
    pub(super) has_nodes: AtomicBool,
    pub(super) has_pods: AtomicBool,
}

impl Turns for MutexGuard<'_, Engine> {
    fn pause(&mut self) {
        MutexGuard::bump(self);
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
            standings: Mutex::default(),
            has_nodes: AtomicBool::new(false),
            has_pods: AtomicBool::new(false),
        })
    }

    /// For an engine that was filled by other means than the watches.
    pub fn listed(self) -> Self {
        self.note_listed(&self.has_nodes);
        self.note_listed(&self.has_pods);
        self
    }

    /// Whether the first lists of nodes and pods have arrived.
    pub fn is_ready(&self) -> bool {
        self.has_nodes.load(Ordering::SeqCst) && self.has_pods.load(Ordering::SeqCst)
    }

    pub async fn await_ready(&self) {
        while !self.is_ready() {
            tokio::time::sleep(std::time::Duration::from_millis(20)).await;
        }
    }

    /// Notes that a first list has arrived.
    pub(super) fn note_listed(&self, list: &AtomicBool) {
        if !list.swap(true, Ordering::SeqCst) && self.is_ready() {
            self.metrics.ready.set(1);
            tracing::info!("ready");
        }
    }

    pub fn is_leader(&self) -> bool {
        self.metrics.leader.get() == 1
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
            models: self.standings.lock().clone(),
            nodes,
        }
    }
}
