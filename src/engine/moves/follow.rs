//! Follows moves to their end, and takes over those of an earlier leader.

use super::book::HOUR;
use super::{Answer, Mode, Move, Phase, Reason, Replacement, Turns};
use crate::engine::Engine;
use crate::engine::model::{Seconds, Stay};
use crate::engine::state::{PodState, Stage};

/// How long a replacement may take to be ready, once the evicted pod has gone.
const READY_WITHIN: Seconds = 900.0;

/// Brings every open move up to date with the pods. Call it often.
pub fn follow(engine: &mut impl Turns, now: Seconds) {
    for uid in engine.moves.book.open.keys().cloned().collect::<Vec<_>>() {
        engine.follow_move(&uid, now);
        engine.pause();
    }
}

impl Engine {
    fn follow_move(&mut self, uid: &str, now: Seconds) {
        let Some(entry) = self.moves.book.open.get(uid) else {
            return;
        };
        let pod = self.pods.find(uid).map(|id| &self.pods[id]);
        let is_going = pod.is_none_or(PodState::is_leaving);
        let is_overdue = |span| now > entry.changed_at + span;
        match entry.phase {
            Phase::Planned => {
                let verdict = pod.map_or(Err(Stay::Leaving), |pod| self.may_evict(pod, now));
                if let Err(stay) = verdict {
                    self.cancel_move(uid, &format!("the pod stays: {stay}"), now);
                } else if now > entry.planned_at + 2.0 * HOUR {
                    self.cancel_move(uid, "its turn did not come", now);
                }
            }
            Phase::Evicting if is_going => self.finish_eviction(uid, Answer::Accepted, now),
            Phase::Evicting if is_overdue(self.settings.binding_timeout) => {
                let answer = Answer::Refused("the eviction did not happen".into());
                self.finish_eviction(uid, answer, now);
            }
            Phase::Evicted => self.follow_replacement(entry.clone(), pod.is_none(), now),
            _ => {}
        }
    }

    fn follow_replacement(&mut self, entry: Move, is_gone: bool, now: Seconds) {
        let found = self.replacement_of(&entry).map(|pod| {
            let node = self.nodes[pod.node].node.name.clone();
            let uid = pod.uid.to_string();
            (Replacement { uid, node }, pod.is_ready())
        });
        if let Some((replacement, _)) = &found
            && entry.replacement.as_ref() != Some(replacement)
        {
            self.remove_pod(&entry.hold_uid(), now);
            let note = |it: &mut Move| it.replacement = Some(replacement.clone());
            self.moves.book.update(&entry.uid, now, note);
        }
        let patience = READY_WITHIN.max(4.0 * self.settings.binding_timeout);
        let deadline = entry.changed_at + patience + if is_gone { 0.0 } else { HOUR };
        let (phase, note) = match found {
            Some((it, true)) if is_gone && it.node == entry.source => (
                Phase::Returned,
                "the replacement went back to the source".into(),
            ),
            Some((it, true)) if is_gone => (Phase::Succeeded, format!("ready on {}", it.node)),
            _ if now <= deadline => return,
            Some((_, true)) => (Phase::Failed, "the evicted pod has not stopped".into()),
            Some(_) => (Phase::Failed, "the replacement did not become ready".into()),
            None => (Phase::Failed, "no replacement was placed".into()),
        };
        self.end_move(&entry.uid, phase, &note, now);
        if phase != Phase::Succeeded {
            self.stop_drain(&entry, now);
        }
        // Its last samples still hold the pod.
        if let Some(id) = self.node_id(&entry.source) {
            self.nodes[id].standing.heat = Default::default();
        }
    }

    /// The moves whose pods have gone, and for which no replacement is in sight.
    pub fn unreplaced_moves(&self) -> impl Iterator<Item = &Move> {
        self.open_moves().filter(|it| {
            it.phase == Phase::Evicted
                && !self.knows_pod(&it.uid)
                && self.replacement_of(it).is_none()
        })
    }

    /// Ends such a move if its controller has all the replicas that it wants, as when a rollout
    /// or a scale-down has overtaken the eviction.
    pub fn note_replicas_wanted(&mut self, uid: &str, wanted: usize, now: Seconds) {
        let ready = |entry: &Move| {
            self.replicas_of(&entry.replica_set)
                .filter(|it| it.is_ready())
                .count()
        };
        if self
            .unreplaced_moves()
            .any(|it| it.uid == uid && ready(it) >= wanted)
        {
            self.end_move(
                uid,
                Phase::Succeeded,
                "its controller needs no replacement",
                now,
            );
        }
    }

    /// The bound pod that was steered or, if the scheduler did not ask, the first born since.
    fn replacement_of<'a>(&'a self, entry: &'a Move) -> Option<&'a PodState> {
        let is_bound = |pod: &&PodState| matches!(pod.stage, Stage::Bound { .. });
        let steered = entry
            .replacement
            .as_ref()
            .and_then(|it| self.pods.find(&it.uid));
        if let Some(id) = steered {
            return Some(&self.pods[id]).filter(is_bound);
        }
        // Start times are whole seconds, on another machine's clock.
        let earliest = entry.evicted_at? - self.settings.binding_timeout / 10.0;
        let is_new = |pod: &&PodState| {
            pod.running_since().is_some_and(|since| since >= earliest)
                && *pod.uid != entry.uid
                && *self.workloads.name(pod.workload) == entry.workload
                && self.move_replaced_by(&pod.uid).is_none()
        };
        let new = self.replicas_of(&entry.replica_set).filter(is_new);
        new.min_by_key(|pod| (pod.running_since().map(f64::to_bits), &pod.uid))
    }

    pub(super) fn move_replaced_by(&self, uid: &str) -> Option<&Move> {
        let is_it = |entry: &&Move| entry.replacement.as_ref().is_some_and(|it| it.uid == uid);
        self.open_moves().find(is_it)
    }

    /// Takes over a recorded move: one that has ended still counts against caps and cool-downs.
    pub fn adopt_move(&mut self, entry: Move, now: Seconds) {
        let is_on = self.settings.moves.rebalance == Mode::On;
        if entry.phase.is_open() {
            let (uid, hold) = (entry.uid.clone(), entry.hold_uid());
            let is_placed = entry.replacement.is_some();
            let source = self.node_id(&entry.source);
            if let Some(id) = source.filter(|_| entry.reason == Reason::Consolidation) {
                self.nodes[id].standing.is_set_aside = Some(true);
            }
            self.open_move(entry, now);
            if is_placed {
                self.remove_pod(&hold, now);
            }
            if !is_on {
                self.cancel_move(&uid, "moves are no longer on", now);
            }
        } else if !(is_on && entry.phase == Phase::Shadow) {
            self.remember(&entry);
        }
    }

    /// Forgets every move, for a replica that no longer leads. The records stand.
    pub fn drop_moves(&mut self, now: Seconds) {
        for uid in self.moves.book.open.keys().cloned().collect::<Vec<_>>() {
            self.withdraw(&uid, now);
        }
        (self.moves.book, self.moves.savings) = Default::default();
        for index in 0..self.nodes.index_bound() {
            if let Some(id) = self.nodes.at(index) {
                let standing = &mut self.nodes[id].standing;
                (standing.heat, standing.is_set_aside) = Default::default();
            }
        }
    }
}
