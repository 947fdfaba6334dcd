//! Whether a Workflow has ended, and whether any of its Jobs should be given up.

use kube::ResourceExt;

use super::cache::WorkflowEntry;
use super::progress::{Progress, Stall};
use super::round::{Memory, Retry, Round, admit};
use super::run::Run;
use super::sites::Sites;
use crate::api::workflow::{Phase, Workflow};
use crate::engine::batch;
use crate::engine::model::Seconds;

/// After this many attempts, staying Pending counts against a shard's retries. A pod that can
/// never be made or placed would otherwise hold a supplier's room for ever.
const FREE_ATTEMPTS_PENDING: u32 = 8;

impl<'a> Round<'a> {
    /// Brings the status up to date. Returns the workflow if it has shards to plan.
    pub fn review(
        &self,
        entry: &'a WorkflowEntry,
        progress: &mut Progress<'a>,
        runs: &[&'a Run],
        sites: &Sites,
        memory: &mut Memory,
    ) -> Option<&'a batch::Workflow> {
        let (spec, uid) = (&entry.object.spec, entry.object.uid().unwrap_or_default());
        // Also after a bad edit, so that costs and the cap still count. A typo stops no Job, though.
        progress.count(runs, self.now, |run| self.stall(run, sites, memory));
        if entry.parsed.is_err() {
            progress.unwanted.clear();
        }
        for supplier in &progress.stuck_at {
            memory.avoided.insert(
                (uid.clone(), supplier.to_string()),
                self.now + 2.0 * self.waits.to_bind,
            );
        }
        let spent = |progress: &Progress| progress.with_running_charged(|_| self.now, self.now);
        if entry.parsed.is_ok() && progress.tasks.iter().all(|it| it.is_done()) {
            let end = runs
                .iter()
                .filter_map(|it| it.span(self.now))
                .fold(0.0, |last, it| it.1.max(last));
            let is_late = entry
                .parsed
                .as_ref()
                .is_ok_and(|it| end > self.created(&entry.object) + it.deadline);
            let (reason, message) = if is_late {
                ("Late", "it finished after its deadline")
            } else {
                ("InTime", "")
            };
            progress.status.earned = spec.payment.filter(|_| !is_late).unwrap_or(0.0);
            progress.end(Phase::Succeeded, reason, message);
        } else if spec.cancel == Some(true) {
            progress.end(Phase::Cancelled, "Cancelled", "");
        } else if spec
            .spending_cap
            .is_some_and(|cap| spent(progress).cost > cap + 1e-6)
        {
            progress.end(
                Phase::Failed,
                "OverSpendingCap",
                "its shards ran for longer than its spending cap allows",
            );
        }
        if progress.status.phase.is_final() {
            progress.status = spent(progress);
            return None;
        }
        let parsed = match &entry.parsed {
            Ok(parsed) => parsed,
            Err(error) => {
                progress.set(Phase::Invalid, error);
                progress.set_condition("Admitted", false, ("Invalid", error));
                return None;
            }
        };
        if spec.suspend == Some(true) {
            progress.set(Phase::Suspended, "");
            return None;
        }
        match memory.rebuffs.get(&uid) {
            Some((message, Retry::AfterEditOf(generation)))
                if *generation == entry.object.metadata.generation =>
            {
                progress.set(Phase::Invalid, message)
            }
            Some((message, Retry::At(time))) if *time > self.now => {
                progress.status.message.clone_from(message)
            }
            _ if progress.tasks.iter().any(|it| it.unstarted() > 0) => return Some(parsed),
            _ => admit(progress, false),
        }
        None
    }

    pub fn created(&self, workflow: &Workflow) -> Seconds {
        workflow
            .creation_timestamp()
            .map_or(self.now, |it| self.live.clock.at(it.0))
    }

    fn stall(&self, run: &Run, sites: &Sites, memory: &mut Memory) -> Option<Stall> {
        let (age, note) = (
            self.now - run.created.max(memory.watched.start),
            &run.pod.note,
        );
        let (reason, message, is_fault_of_task) = match &run.pod.node {
            _ if run.pod.finished.is_some() => return None,
            Some(node) if !sites.is_up(node) => {
                let since = *memory.down_since.entry(node.clone()).or_insert(self.now);
                (self.now - since >= self.waits.node_down)
                    .then(|| ("NodeLost", format!("lost its node {node}"), false))?
            }
            Some(_) if run.pod.started.is_none() && age > self.waits.to_start => {
                ("ShardFailed", format!("did not start ({note})"), true)
            }
            None => {
                let has_room = |site: usize| sites.suppliers[site].has_room_for(run.terms.request);
                let patience = match sites.find(&run.terms.supplier).is_some_and(has_room) {
                    // Without the scheduler's verdict, the control plane may only be busy.
                    true if note.is_empty() => 5.0 * self.waits.to_bind,
                    true => self.waits.to_bind,
                    false => self.waits.node_down,
                };
                let note = if note.is_empty() {
                    "see the Job's events"
                } else {
                    note
                };
                let is_hopeless = run.terms.attempt >= FREE_ATTEMPTS_PENDING;
                (age > patience).then(|| {
                    (
                        "ShardPending",
                        format!("stayed Pending ({note})"),
                        is_hopeless,
                    )
                })?
            }
            Some(_) => return None,
        };
        Some(Stall {
            reason,
            message,
            is_fault_of_task,
        })
    }
}
