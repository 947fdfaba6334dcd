//! Choices that the cluster has not confirmed yet.
//!
//! The next pod can be asked about before the last one's binding is seen, so a chosen
//! pod joins its node at once. It stays until it is bound, deleted or overdue.

use std::collections::VecDeque;
use std::sync::Arc;

use crate::engine::Engine;
use crate::engine::model::{Pod, Seconds};
use crate::engine::state::{NodeId, Stage};

/// Far above what a scheduler has in flight. Past it, the oldest choice is dropped.
const MOST_ENTRIES: usize = 50_000;

/// Deadlines in the order of choosing. One whose pod has been bound since is skipped.
#[derive(Default)]
pub struct Ledger(VecDeque<(Seconds, Arc<str>)>);

impl Engine {
    pub(super) fn reserve(&mut self, pod: &Pod, node: NodeId, now: Seconds) {
        // The watch may have overtaken a repeated call.
        if !self.knows_pod(&pod.uid) {
            let until = now + self.settings.binding_timeout;
            let id = self.put_pod(pod, node, Stage::Reserved { until }, now);
            self.ledger.0.push_back((until, self.pods[id].uid.clone()));
        }
    }

    /// Drops the choice held for the pod, if there is one.
    pub fn release(&mut self, uid: &str, now: Seconds) {
        if self.reserved_until(uid).is_some() {
            self.remove_pod(uid, now);
        }
    }

    pub(in crate::engine) fn expire_reservations(&mut self, now: Seconds) {
        // A deadline further off than the timeout was set before the clock stepped back.
        let pending = now..=now + 2.0 * self.settings.binding_timeout;
        loop {
            let is_full = self.ledger.0.len() >= MOST_ENTRIES;
            let is_over = |(until, _): &mut (Seconds, _)| is_full || !pending.contains(until);
            let Some((until, uid)) = self.ledger.0.pop_front_if(is_over) else {
                return;
            };
            if self.reserved_until(&uid) == Some(until) {
                self.remove_pod(&uid, now);
            }
        }
    }

    fn reserved_until(&self, uid: &str) -> Option<Seconds> {
        match self.pods[self.pods.find(uid)?].stage {
            Stage::Reserved { until } => Some(until),
            Stage::Bound { .. } => None,
        }
    }
}
