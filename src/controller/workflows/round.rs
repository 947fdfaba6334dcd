//! One round of decisions: from what is known to the writes that should follow.

use std::ops::Range;

use foldhash::HashMap;
use k8s_openapi::api::batch::v1::Job;
use kube::ResourceExt;

use super::cache::Cache;
use super::progress::Progress;
use super::run::Run;
use super::sites::Sites;
use super::steering::Steering;
use super::{Waits, dispatch};
use crate::api::supplier::{EdgeSupplier, SupplierStatus};
use crate::api::workflow::{Phase, Workflow};
use crate::cluster::Live;
use crate::engine::batch::dispatch::{Choices, steer};
use crate::engine::batch::{Assignment, Planner, Problem, check};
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
    pub plans: HashMap<String, Vec<(String, String, Assignment)>>,
    /// By Workflow UID and supplier: until when to keep away.
    pub avoided: HashMap<(String, String), Seconds>,
    /// By node: since when it has been down under a shard.
    pub down_since: HashMap<String, Seconds>,
    /// By Workflow UID: why the API server refused a Job, and when to try again.
    pub rebuffs: HashMap<String, (String, Retry)>,
    /// The latest unbroken run of rounds. A break is an outage, in which no pod could start either.
    pub watched: Range<Seconds>,
    /// Only with the dyna-q-plus solver.
    pub steering: Option<Steering>,
}

pub enum Retry {
    At(Seconds),
    /// The Job that this generation of the Workflow makes is invalid.
    AfterEditOf(Option<i64>),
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
        if self.now - memory.watched.end > self.waits.to_bind {
            memory.watched.start = self.now;
        }
        memory.watched.end = self.now;
        memory.avoided.retain(|_, until| *until > self.now);
        memory
            .rebuffs
            .retain(|uid, _| self.cache.workflows.contains(uid));
        memory
            .down_since
            .retain(|node, since| !sites.is_up(node) && self.now - *since < self.waits.memory);
        let mut runs: HashMap<&str, Vec<&Run>> = HashMap::default();
        // A Job may be cleaned up before its outcome is stored.
        let cleaned_up = self.cache.departed.iter().filter(|it| !it.is_withdrawn);
        for run in self.cache.runs.values().chain(cleaned_up) {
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
        let known = memory
            .steering
            .as_mut()
            .map(|it| it.learn(self.cache, &mut sites, self.now));
        let mut choices = Choices::default();
        let outcome = (!planned.is_empty()).then(|| match memory.steering.as_ref().zip(known) {
            Some((steering, known)) => {
                let plan;
                (plan, choices) = steer(&problem, &steering.learner, &known, &mut rand::rng());
                Ok(check(&problem, &plan).map(|outcome| (plan, outcome))?)
            }
            None => self.planner.plan(&problem),
        });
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
                let jobs = dispatch::start(it, workflow, progress, &mut sites, self.scheduler);
                if let Some((steering, choice)) =
                    memory
                        .steering
                        .as_mut()
                        .zip(choices.get(&(it.workflow, it.task, it.supplier)))
                {
                    jobs.iter()
                        .for_each(|job| steering.note(job.name_any(), choice));
                }
                writes.jobs.extend(jobs);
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
}

fn has_begun(progress: &Progress) -> bool {
    progress
        .tasks
        .iter()
        .any(|it| !it.busy.is_empty() || it.finished() > 0)
}

pub fn admit(progress: &mut Progress, is_late: bool) {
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
