//! Moves under way, and what is remembered of those that have ended.

use std::collections::{BTreeMap, VecDeque};

use foldhash::HashMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Mode;
use crate::engine::Engine;
use crate::engine::model::{Resource, Seconds, Workload};
use crate::engine::state::{PodState, Stage};

pub const HOUR: Seconds = 3600.0;
/// A pod that fills a second node's memory has a cache or a leak, and would fill any.
pub const MEMORY_COOL_DOWN: Seconds = 24.0 * HOUR;
/// Begins the UID of the stand-in that holds room for a replacement.
const HOLD: &str = "hold/";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Reason {
    CpuOverload,
    MemoryOverload,
    Consolidation,
    Evacuation,
}

impl Reason {
    pub const ALL: [Self; 4] = [
        Self::CpuOverload,
        Self::MemoryOverload,
        Self::Consolidation,
        Self::Evacuation,
    ];

    pub fn name(self) -> &'static str {
        [
            "cpu_overload",
            "memory_overload",
            "consolidation",
            "evacuation",
        ][self as usize]
    }

    pub(super) fn overload_of(resource: Resource) -> Self {
        match resource {
            Resource::Cpu => Self::CpuOverload,
            Resource::Memory => Self::MemoryOverload,
        }
    }

    pub(super) fn resource(self) -> Resource {
        match self {
            Self::MemoryOverload => Resource::Memory,
            _ => Resource::Cpu,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Phase {
    Planned,
    Evicting,
    Evicted,
    Shadow,
    Succeeded,
    Returned,
    Cancelled,
    Failed,
}

impl Phase {
    pub const ENDS: [Self; 5] = [
        Self::Shadow,
        Self::Succeeded,
        Self::Returned,
        Self::Cancelled,
        Self::Failed,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Planned | Self::Evicting | Self::Evicted => "open",
            Self::Shadow => "shadow",
            Self::Succeeded => "succeeded",
            Self::Returned => "returned",
            Self::Cancelled => "cancelled",
            Self::Failed => "failed",
        }
    }

    pub fn is_open(self) -> bool {
        !Self::ENDS.contains(&self)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Move {
    pub pod: String,
    /// The pod's UID, by which an open move is known.
    pub uid: String,
    pub workload: Workload,
    pub replica_set: String,
    pub scheduler: String,
    pub reason: Reason,
    pub source: String,
    pub destination: String,
    pub risk_saved: f64,
    pub risk_added: f64,
    pub planned_at: Seconds,
    pub phase: Phase,
    /// Why it is in that phase.
    pub note: String,
    pub changed_at: Seconds,
    pub evicted_at: Option<Seconds>,
    pub refusals: u16,
    pub replacement: Option<Replacement>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Replacement {
    pub uid: String,
    pub node: String,
}

impl Move {
    /// As `Kind/name`.
    pub fn controller(&self) -> &str {
        self.replica_set.split_once('/').map_or("", |it| it.1)
    }

    pub(super) fn hold_uid(&self) -> String {
        [HOLD, &self.uid].concat()
    }

    /// Whether its pod may be down on its account.
    pub(super) fn is_disrupting(&self) -> bool {
        matches!(self.phase, Phase::Evicting | Phase::Evicted)
    }

    pub(super) fn is_of(&self, workload: &Workload) -> bool {
        (&self.workload.namespace, &self.workload.owner) == (&workload.namespace, &workload.owner)
    }
}

impl PodState {
    pub(super) fn is_hold(&self) -> bool {
        self.uid.starts_with(HOLD)
    }
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Resting {
    /// By UID.
    Pod(String),
    PodForMemory(String),
    /// By namespace and owner.
    Workload(String, String),
}

impl Resting {
    pub fn workload(workload: &Workload) -> Self {
        Self::Workload(workload.namespace.clone(), workload.owner.clone())
    }
}

#[derive(Default)]
pub struct Book {
    pub open: BTreeMap<String, Move>,
    /// When each move of the past hour that has ended evicted its pod, or would have.
    evictions: VecDeque<Seconds>,
    cool_downs: HashMap<Resting, Seconds>,
    changes: Vec<Move>,
}

impl Book {
    pub fn is_resting(&self, what: &Resting, now: Seconds) -> bool {
        self.cool_downs.get(what).is_some_and(|&until| now < until)
    }

    pub fn forget_old(&mut self, now: Seconds) {
        self.evictions.retain(|&at| at > now - HOUR);
        self.cool_downs.retain(|_, until| now < *until);
    }

    /// Changes an open move, and reports the change.
    pub fn update(&mut self, uid: &str, now: Seconds, change: impl FnOnce(&mut Move)) {
        if let Some(entry) = self.open.get_mut(uid) {
            change(entry);
            entry.changed_at = now;
            self.changes.push(entry.clone());
        }
    }
}

impl Engine {
    pub fn move_settings(&self) -> &super::Settings {
        &self.settings.moves
    }

    pub fn open_moves(&self) -> impl Iterator<Item = &Move> {
        self.moves.book.open.values()
    }

    /// Each move as it stood after each change since the last call, in order.
    pub fn take_move_changes(&mut self) -> Vec<Move> {
        std::mem::take(&mut self.moves.book.changes)
    }

    /// How many more moves may be planned before the hourly cap, with `kept` of it left over.
    pub(super) fn moves_left(&self, kept: f64) -> usize {
        let cap = self.settings.moves.hourly_cap(self.pods.len());
        let book = &self.moves.book;
        (cap - (kept * cap as f64) as usize).saturating_sub(book.evictions.len() + book.open.len())
    }

    /// Enters a move and holds room for it. It is not reported until it is `announce`d.
    pub(super) fn open_move(&mut self, entry: Move, now: Seconds) {
        let uid = entry.uid.clone();
        self.moves.book.open.entry(uid.clone()).or_insert(entry);
        self.hold_room(&uid, now);
    }

    /// Reports a move as planned or, in shadow mode, ends it there.
    pub(super) fn announce(&mut self, uid: &str, now: Seconds) {
        match self.settings.moves.rebalance {
            Mode::On => self.moves.book.update(uid, now, |_| ()),
            _ => self.end_move(uid, Phase::Shadow, "nothing is evicted in shadow mode", now),
        }
    }

    pub(super) fn hold_room(&mut self, uid: &str, now: Seconds) {
        let entry = &self.moves.book.open[uid];
        let (Some(pod), Some(node)) = (self.pods.find(uid), self.node_id(&entry.destination))
        else {
            return;
        };
        let mut hold = self.likeness(&self.pods[pod]);
        hold.uid = entry.hold_uid();
        let until = f64::INFINITY;
        self.put_pod(&hold, node, Stage::Reserved { until }, now);
    }

    /// Drops a move without a trace.
    pub(super) fn withdraw(&mut self, uid: &str, now: Seconds) -> Option<Move> {
        let entry = self.moves.book.open.remove(uid)?;
        self.remove_pod(&entry.hold_uid(), now);
        Some(entry)
    }

    pub(super) fn end_move(&mut self, uid: &str, phase: Phase, note: &str, now: Seconds) {
        if let Some(mut entry) = self.withdraw(uid, now) {
            (entry.phase, entry.note, entry.changed_at) = (phase, note.into(), now);
            self.remember(&entry);
            self.moves.book.changes.push(entry);
        }
    }

    /// Counts a move that has ended against the caps, and starts its cool-downs.
    pub(super) fn remember(&mut self, entry: &Move) {
        let (book, at) = (&mut self.moves.book, entry.changed_at);
        let is_shadow = entry.phase == Phase::Shadow;
        book.evictions
            .extend(entry.evicted_at.or(is_shadow.then_some(at)));
        let mut rest = |what, span: Seconds| {
            let until = book.cool_downs.entry(what).or_insert(at);
            *until = until.max(at + span);
        };
        let cool_down = self.settings.moves.cool_down;
        if let Some(Replacement { uid, .. }) = &entry.replacement {
            rest(Resting::Pod(uid.clone()), cool_down);
            if entry.reason == Reason::MemoryOverload {
                rest(Resting::PodForMemory(uid.clone()), MEMORY_COOL_DOWN);
            }
        }
        match entry.phase {
            Phase::Returned | Phase::Failed => {
                rest(Resting::workload(&entry.workload), 4.0 * cool_down);
            }
            Phase::Cancelled | Phase::Shadow => rest(Resting::Pod(entry.uid.clone()), cool_down),
            _ => {}
        }
        // Nothing changes in shadow mode, so the next round would pick the node's next pod.
        if let Some(source) = self.node_id(&entry.source).filter(|_| is_shadow) {
            let standing = &mut self.nodes[source].standing;
            match entry.reason {
                Reason::Consolidation => standing.drain_rests_until = at + 4.0 * cool_down,
                Reason::Evacuation => standing.evacuation_rests_until = at + 4.0 * cool_down,
                _ => standing.relief_rests_until = at + 2.0 * cool_down,
            }
        }
    }
}
