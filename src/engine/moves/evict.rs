//! The last checks before an eviction, and what its answer means.

use super::book::HOUR;
use super::{Mode, Move, Phase, Reason};
use crate::engine::Engine;
use crate::engine::model::{Seconds, Stay};
use crate::engine::state::PodState;

/// The longest wait between tries, in usage intervals.
const MOST_BACK_OFF: u32 = 16;
/// A workload is not disturbed while more than this share of its pods are not ready.
pub const UNREADY_SHARE: f64 = 0.1;

/// What the cluster said to an eviction.
#[derive(Clone, Debug, PartialEq)]
pub enum Answer {
    Accepted,
    /// Not now. It is tried again later.
    Refused(String),
    /// The pod is gone, or trying again cannot help.
    Hopeless(String),
    /// None came, so the pod may have been evicted. The watch will tell.
    Lost,
}

impl Engine {
    /// The UIDs of the pods whose evictions are waiting and not backing off, urgent ones first.
    pub fn due_evictions(&self, now: Seconds) -> Vec<String> {
        let is_due = |entry: &&Move| {
            let intervals = 2u32
                .saturating_pow(entry.refusals.into())
                .min(MOST_BACK_OFF);
            let retry_at = entry.changed_at + f64::from(intervals) * self.settings.usage_interval;
            entry.phase == Phase::Planned && (entry.refusals == 0 || now >= retry_at)
        };
        let mut due: Vec<_> = self.open_moves().filter(is_due).collect();
        due.sort_by_key(|it| (it.reason == Reason::Consolidation, it.planned_at.to_bits()));
        due.into_iter().map(|it| it.uid.clone()).collect()
    }

    /// Whether the move is waiting, and the caps on its node and its workload let it through.
    pub fn is_its_turn(&self, uid: &str) -> bool {
        let is_next = |entry: &Move| entry.phase == Phase::Planned && !self.must_wait(entry);
        self.settings.moves.rebalance == Mode::On
            && self.moves.book.open.get(uid).is_some_and(is_next)
    }

    /// Checks the move against the cluster as it is now, and cancels it if it no longer holds.
    /// If one is returned, record it, evict its pod, and call [`Self::finish_eviction`].
    pub fn begin_eviction(&mut self, uid: &str, now: Seconds) -> Option<Move> {
        if !self.is_its_turn(uid) {
            return None;
        }
        self.renew_weights();
        // Lifted, or the pod would be checked against its own hold.
        let entry = self.withdraw(uid, now)?;
        let verdict = self.still_holds(&entry, now);
        self.open_move(entry, now);
        if let Err(stay) = verdict {
            self.cancel_move(uid, &format!("the pod stays: {stay}"), now);
            return None;
        }
        // From here on a new pod may be the replacement, which can come before the answer does.
        self.moves.book.update(uid, now, |entry| {
            (entry.phase, entry.evicted_at) = (Phase::Evicting, Some(now));
            entry.note = "asking for the eviction".into();
        });
        self.moves.book.open.get(uid).cloned()
    }

    pub fn finish_eviction(&mut self, uid: &str, answer: Answer, now: Seconds) {
        let open = self.moves.book.open.get(uid);
        let Some(entry) = open.filter(|it| it.phase == Phase::Evicting) else {
            return;
        };
        let has_waited_long = now > entry.planned_at + HOUR;
        let (note, is_hopeless) = match answer {
            Answer::Lost => return,
            Answer::Accepted => {
                return self.moves.book.update(uid, now, |entry| {
                    (entry.phase, entry.refusals) = (Phase::Evicted, 0);
                    entry.note = "waiting for the replacement".into();
                });
            }
            Answer::Refused(note) => (note, has_waited_long),
            Answer::Hopeless(note) => (note, true),
        };
        let back_to_planned = |entry: &mut Move| {
            (entry.phase, entry.evicted_at, entry.replacement) = (Phase::Planned, None, None);
            (entry.refusals, entry.note) = (entry.refusals.saturating_add(1), note.clone());
        };
        self.moves.book.update(uid, now, back_to_planned);
        match is_hopeless {
            true => self.cancel_move(uid, &note, now),
            false => self.hold_room(uid, now),
        }
    }

    /// Cancels a move that has evicted nothing. A node is emptied whole or not at all, so the
    /// other moves that were to empty its source go with it.
    pub fn cancel_move(&mut self, uid: &str, note: &str, now: Seconds) {
        let open = self.moves.book.open.get(uid);
        if let Some(entry) = open.filter(|it| it.phase == Phase::Planned).cloned() {
            self.end_move(uid, Phase::Cancelled, note, now);
            self.stop_drain(&entry, now);
        }
    }

    pub(super) fn stop_drain(&mut self, ended: &Move, now: Seconds) {
        let is_part = |it: &Move| it.reason == Reason::Consolidation && it.source == ended.source;
        if !is_part(ended) {
            return;
        }
        let rest = self
            .open_moves()
            .filter(|it| is_part(it) && it.phase == Phase::Planned);
        let note = format!("the node cannot be emptied of {}", ended.pod);
        for uid in rest.map(|it| it.uid.clone()).collect::<Vec<_>>() {
            self.end_move(&uid, Phase::Cancelled, &note, now);
        }
        if let Some(id) = self.node_id(&ended.source) {
            let standing = &mut self.nodes[id].standing;
            standing.is_set_aside = Some(false);
            standing.drain_rests_until = now + 4.0 * self.settings.moves.cool_down;
        }
    }

    /// Whether its node or its workload has as many pods down as it may.
    fn must_wait(&self, entry: &Move) -> bool {
        let settings = &self.settings.moves;
        let disrupting = || self.open_moves().filter(|it| it.is_disrupting());

        disrupting().filter(|it| it.source == entry.source).count() >= settings.per_node.get()
            || disrupting().filter(|it| it.is_of(&entry.workload)).count()
                >= settings.per_workload.get()
            || self.has_unready_fellows(&entry.replica_set, &entry.uid)
    }

    pub(super) fn has_unready_fellows(&self, replica_set: &str, uid: &str) -> bool {
        let is_unready = |pod: &&PodState| !pod.is_ready() && *pod.uid != *uid;
        let fellows = || self.replicas_of(replica_set).filter(|it| !it.is_hold());
        fellows().filter(is_unready).count() as f64 > UNREADY_SHARE * fellows().count() as f64
    }

    fn still_holds(&self, entry: &Move, now: Seconds) -> Result<(), Stay> {
        let pod = &self.pods[self.pods.find(&entry.uid).ok_or(Stay::Leaving)?];
        self.may_evict(pod, now)?;
        let target = self.named_target(pod, &entry.destination, now)?;
        let (source, settings) = (&self.nodes[pod.node], &self.settings.moves);
        match entry.reason {
            Reason::CpuOverload | Reason::MemoryOverload => {
                let gain = self.risk_saved_by(pod, now) - target.added;
                let is_hot = self.cause_of_heat(source, now).is_some();
                // Half, so that a move is not cancelled for a wobble.
                let is_worth_it = is_hot && gain >= settings.risk_per_move / 2.0;
                is_worth_it.then_some(()).ok_or(Stay::TooLittleGain)
            }
            Reason::Consolidation if !settings.consolidate => Err(Stay::OutOfScope),
            // The node has been taken back into use.
            Reason::Consolidation if source.standing.is_set_aside != Some(true) => {
                Err(Stay::TooLittleGain)
            }
            Reason::Consolidation if source.node.rules.is_kept => Err(Stay::OptedOut),
            Reason::Consolidation if target.added > 2.0 * settings.risk_per_node => {
                Err(Stay::NoSaferNode)
            }
            Reason::Evacuation if self.is_evacuation_halted() => Err(Stay::Capped),
            Reason::Evacuation if source.health.alarms == 0 => Err(Stay::TooLittleGain),
            Reason::Consolidation | Reason::Evacuation => Ok(()),
        }
    }
}
