//! One round of decisions: from what is known to the writes that should follow.

use foldhash::HashMap;
use k8s_openapi::api::batch::v1::Job;
use kube::ResourceExt;

use super::cache::{Cache, WorkflowEntry};
use super::progress::{Progress, Stall};
use super::run::Run;
use super::sites::{self, Sites};
use super::{Waits, dispatch};
use crate::api::supplier::{EdgeSupplier, SupplierStatus};
use crate::api::workflow::{Phase, Workflow};
use crate::cluster::Live;
use crate::engine::batch::{self, Assignment, Objective, Planner, Problem};
use crate::engine::model::Seconds;

#[derive(Default)]
pub struct Writes {
    pub jobs: Vec<Job>,
    pub unwanted: Vec<Run>,
    /// With their new status, and the warnings to publish once that is stored.
    pub workflows: Vec<(Workflow, Vec<(&'static str, String)>)>,
    pub suppliers: Vec<EdgeSupplier>,
}

/// What is carried from round to round. Losing it costs time, never correctness.
#[derive(Default)]
pub struct Memory {
    /// By Workflow UID: its last plan in absolute times, for suppliers of these names.
    plans: HashMap<String, Vec<(String, String, Assignment)>>,
    /// By Workflow UID and supplier: until when to keep away.
    avoided: HashMap<(String, String), Seconds>,
    /// By node: since when it has been down under a shard.
    down_since: HashMap<String, Seconds>,
    /// By Workflow UID: why the API server refused a Job, and when to try again.
    pub rebuffs: HashMap<String, (String, Seconds)>,
}

pub struct Round<'a> {
    pub cache: &'a Cache,
    pub live: &'a Live,
    pub planner: &'a Planner,
    pub scheduler: &'a str,
    pub waits: &'a Waits,
    pub now: Seconds,
}

impl<'a> Round<'a> {
    pub fn decide(&self, memory: &mut Memory) -> Writes {
        let mut sites = Sites::survey(self.cache, self.live, self.waits, self.now);
        memory.avoided.retain(|_, until| *until > self.now);
        memory
            .rebuffs
            .retain(|uid, _| self.cache.workflows.contains(uid));
        memory
            .down_since
            .retain(|node, since| !sites.is_up(node) && self.now - *since < self.waits.memory);
        let mut runs: HashMap<&str, Vec<&Run>> = HashMap::default();
        for run in self.cache.runs.values() {
            runs.entry(&run.owner).or_default().push(run);
        }

        let mut entries: Vec<_> = self
            .cache
            .workflows
            .values()
            .filter(|it| it.object.metadata.deletion_timestamp.is_none())
            .collect();
        entries.sort_by_key(|it| {
            (
                it.object.metadata.creation_timestamp.as_ref(),
                it.object.metadata.name.as_ref(),
            )
        });
        let (mut writes, mut all, mut planned) = (Writes::default(), Vec::new(), Vec::new());
        let mut problem = Problem {
            suppliers: sites.suppliers.clone(),
            workflows: Vec::new(),
        };
        for entry in entries {
            let runs = entry
                .object
                .metadata
                .uid
                .as_deref()
                .and_then(|it| runs.remove(it))
                .unwrap_or_default();
            if entry
                .object
                .status
                .as_ref()
                .is_some_and(|it| it.phase.is_final())
            {
                writes
                    .unwanted
                    .extend(runs.into_iter().filter(|it| it.is_active()).cloned());
                continue;
            }
            let mut progress = Progress::stored(&entry.object);
            if let Some(parsed) = self.review(entry, &mut progress, &runs, &sites, memory) {
                problem
                    .workflows
                    .push(self.remainder(parsed, &progress, &sites, memory));
                planned.push(all.len());
            }
            all.push(progress);
        }

        memory.plans.clear();
        let outcome = (!planned.is_empty()).then(|| self.planner.plan(&problem));
        if let Some(Err(error)) = &outcome {
            self.live.metrics.plans.with_label_values(&["failed"]).inc();
            tracing::error!(
                error = format!("{error:#}"),
                "no plan; nothing new is started"
            );
        }
        if let Some(Ok((mut plan, outcome))) = outcome {
            self.live.metrics.plans.with_label_values(&["ok"]).inc();
            for (index, refusal) in plan.refused {
                refuse(
                    &mut all[planned[index]],
                    refusal.reason(),
                    &refusal.describe(&problem, index),
                );
            }
            for (&at, forecast) in planned.iter().zip(outcome.workflows) {
                forecast.inspect(|it| admit(&mut all[at], it.is_late));
            }
            plan.assignments.sort_by(|a, b| a.start.total_cmp(&b.start));
            for it in &plan.assignments {
                let (progress, workflow) = (
                    &mut all[planned[it.workflow]],
                    &problem.workflows[it.workflow],
                );
                writes.jobs.extend(dispatch::start(
                    it,
                    workflow,
                    progress,
                    &mut sites,
                    self.scheduler,
                ));
                let (task, supplier) = (
                    workflow.tasks[it.task].name.clone(),
                    problem.suppliers[it.supplier].name.clone(),
                );
                let kept = Assignment {
                    start: it.start + self.now,
                    ..*it
                };
                memory
                    .plans
                    .entry(progress.object.uid().unwrap_or_default())
                    .or_default()
                    .push((task, supplier, kept));
            }
        }

        for mut progress in all {
            writes
                .unwanted
                .extend(progress.unwanted.iter().map(|&it| it.clone()));
            if progress.status.phase == Phase::Admitted && has_begun(&progress) {
                progress.status.phase = Phase::Running;
            }
            if progress.object.status.as_ref() != Some(&progress.status) {
                let object = Workflow {
                    status: Some(progress.status),
                    ..progress.object.clone()
                };
                writes.workflows.push((object, progress.warnings));
            }
        }
        for site in sites
            .sites
            .into_iter()
            .filter(|it| self.is_news(it.object.status.as_ref(), &it.status))
        {
            writes.suppliers.push(EdgeSupplier {
                status: Some(site.status),
                ..site.object.clone()
            });
        }
        writes
    }

    /// Counts change often, so they are stored once a second, and a growing bill once an interval.
    fn is_news(&self, old: Option<&SupplierStatus>, new: &SupplierStatus) -> bool {
        let Some(old) = old else { return true };
        let passed = new.bill.metered_until - old.bill.metered_until;
        let has_grown =
            (new.bill.cost, new.bill.core_hours) != (old.bill.cost, old.bill.core_hours);
        old.conditions != new.conditions
            || (passed > 0.0
                && *old
                    != SupplierStatus {
                        bill: old.bill,
                        ..new.clone()
                    })
            || (has_grown && passed >= self.waits.interval)
    }

    /// Brings the status up to date. Returns the workflow if it has shards to plan.
    fn review(
        &self,
        entry: &'a WorkflowEntry,
        progress: &mut Progress<'a>,
        runs: &[&'a Run],
        sites: &Sites,
        memory: &mut Memory,
    ) -> Option<&'a batch::Workflow> {
        let (spec, uid) = (&entry.object.spec, entry.object.uid().unwrap_or_default());
        if entry.parsed.is_ok() {
            progress.count(runs, self.now, |run| self.stall(run, sites, memory));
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
            Some((message, until)) if *until > self.now => {
                progress.status.message.clone_from(message)
            }
            _ if progress.tasks.iter().any(|it| it.unstarted() > 0) => return Some(parsed),
            _ => admit(progress, false),
        }
        None
    }

    fn created(&self, workflow: &Workflow) -> Seconds {
        workflow
            .creation_timestamp()
            .map_or(self.now, |it| self.live.clock.at(it.0))
    }

    fn stall(&self, run: &Run, sites: &Sites, memory: &mut Memory) -> Option<Stall> {
        let (age, note) = (self.now - run.created, &run.pod.note);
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
                    true => self.waits.to_bind,
                    false => self.waits.node_down,
                };
                let note = if note.is_empty() {
                    "see the Job's events"
                } else {
                    note
                };
                (age > patience)
                    .then(|| ("ShardPending", format!("stayed Pending ({note})"), false))?
            }
            Some(_) => return None,
        };
        Some(Stall {
            reason,
            message,
            is_fault_of_task,
        })
    }

    /// What is left of the workflow, with time counted from now.
    fn remainder(
        &self,
        parsed: &batch::Workflow,
        progress: &Progress,
        sites: &Sites,
        memory: &Memory,
    ) -> batch::Workflow {
        let (mut workflow, uid) = (parsed.clone(), progress.object.uid().unwrap_or_default());
        let left = |run: &Run| {
            let speed = sites
                .find(&run.terms.supplier)
                .map_or(1.0, |it| sites.suppliers[it].speed);
            if run.is_active() {
                sites::booking(run, speed, self.waits, self.now).end
            } else {
                0.0
            }
        };
        workflow
            .tasks
            .set_started(progress.tasks.iter().map(|task| {
                let started = task
                    .runs
                    .iter()
                    .filter_map(|run| Some((sites.find(&run.terms.supplier)?, left(run))));
                let mut started: Vec<_> = started.collect();
                started.sort_by(|a, b| a.0.cmp(&b.0).then(b.1.total_cmp(&a.1)));
                started.dedup_by_key(|it| it.0);
                (task.unstarted(), started)
            }));

        workflow.is_committed |= progress.is_admitted();
        let margin = (2.0 * self.waits.interval).min(0.05 * parsed.deadline);
        workflow.deadline += self.created(progress.object) - self.now - margin;
        let is_overdue = workflow.deadline < 0.0 && !workflow.is_optional();
        if is_overdue || (parsed.deadline.is_infinite() && progress.object.spec.objective.is_none())
        {
            (workflow.objective, workflow.deadline) = (Objective::NoWait, f64::INFINITY);
        }
        if parsed.spending_cap.is_finite() {
            let status = progress.with_running_charged(|run| self.now + left(run), self.now);
            workflow.spending_cap = (parsed.spending_cap - status.cost).max(0.0);
            for (site, charges) in status
                .suppliers
                .iter()
                .filter_map(|(name, it)| Some((sites.find(name)?, it)))
            {
                let (paid, current) = (
                    super::ranges::Ranges::parse(&charges.periods),
                    (self.now / sites.suppliers[site].period) as u64,
                );
                let ahead = (0..).take_while(|it| paid.contains(current + it));
                workflow
                    .prepaid
                    .extend(ahead.map(|it| (site, 1 + it as usize)));
            }
        }

        let avoided = memory.avoided.keys().filter(|it| it.0 == uid);
        workflow.avoids = avoided.filter_map(|it| sites.find(&it.1)).collect();
        let can_serve = |(site, it): (usize, &batch::Supplier)| {
            workflow.trusts(site, it)
                && workflow
                    .tasks
                    .iter()
                    .all(|task| task.shards == 0 || it.has_room_for(task.request))
        };
        if !workflow.avoids.is_empty() && !sites.suppliers.iter().enumerate().any(can_serve) {
            workflow.avoids.clear();
        }
        let hints =
            memory
                .plans
                .get(&uid)
                .into_iter()
                .flatten()
                .filter_map(|(task, supplier, it)| {
                    (parsed.tasks.get(it.task)?.name == *task).then_some(())?;
                    Some(Assignment {
                        supplier: sites.find(supplier)?,
                        start: it.start - self.now,
                        ..*it
                    })
                });
        workflow.previous = hints.collect();
        workflow
    }
}

fn has_begun(progress: &Progress) -> bool {
    progress
        .tasks
        .iter()
        .any(|it| !it.busy.is_empty() || it.finished() > 0)
}

fn admit(progress: &mut Progress, is_late: bool) {
    progress.set(
        Phase::Admitted,
        if is_late {
            "it is not expected to meet its deadline"
        } else {
            ""
        },
    );
    progress.set_condition("Admitted", true, ("Planned", ""));
}

/// One that was admitted waits for room instead.
fn refuse(progress: &mut Progress, reason: &str, message: &str) {
    let mut conditions = progress.status.conditions.iter();
    let generation = progress.object.metadata.generation;
    // The figures in a message drift with the clock, which is no news.
    let is_known = conditions.any(|it| it.reason == reason && it.observed_generation == generation);
    if progress.is_admitted() {
        progress.set(Phase::Admitted, &format!("waiting: {message}"));
    } else if !is_known || progress.status.phase != Phase::Refused {
        progress.set(Phase::Refused, message);
        progress.set_condition("Admitted", false, (reason, message));
    }
}
