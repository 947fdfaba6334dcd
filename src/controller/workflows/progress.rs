//! How far a Workflow has come: its stored status, brought up to date from its Jobs.
//!
//! A shard's outcome and its cost enter the status in one write. Until that write succeeds the Job
//! is there to be read again, and afterwards the status says that it has been counted.

use foldhash::{HashMap, HashSet};

use super::meter;
use super::ranges::Ranges;
use super::run::{Ending, Run};
use crate::api::conditions;
use crate::api::workflow::{Phase, Rerun, Workflow, WorkflowStatus};
use crate::engine::model::Seconds;

pub struct Progress<'a> {
    pub object: &'a Workflow,
    pub status: WorkflowStatus,
    /// By task.
    pub tasks: Vec<TaskProgress<'a>>,
    /// Jobs that the stored status has given up.
    pub unwanted: Vec<&'a Run>,
    /// For events: a reason and a message.
    pub warnings: Vec<(&'static str, String)>,
    /// Suppliers at which a shard could not start.
    pub stuck_at: Vec<&'a str>,
}

#[derive(Default)]
pub struct TaskProgress<'a> {
    pub shards: u32,
    pub done: Ranges,
    /// The shards that have a Job which has not ended.
    pub busy: HashSet<u32>,
    /// Those Jobs, and those that have succeeded.
    pub runs: Vec<&'a Run>,
}

impl TaskProgress<'_> {
    pub fn finished(&self) -> u32 {
        self.done.count_below(self.shards.into()) as u32
    }

    pub fn is_done(&self) -> bool {
        self.finished() == self.shards
    }

    pub fn unstarted(&self) -> u32 {
        (self.shards - self.finished()).saturating_sub(self.busy.len() as u32)
    }
}

/// Why a Job that has not ended is given up.
pub struct Stall {
    pub reason: &'static str,
    pub message: String,
    pub is_fault_of_task: bool,
}

pub fn rerun(status: &WorkflowStatus, task: &str, shard: u32) -> Rerun {
    let rerun = status
        .tasks
        .get(task)
        .and_then(|it| it.reruns.get(&shard.to_string()));
    rerun.copied().unwrap_or_default()
}

impl<'a> Progress<'a> {
    /// The status as it is stored.
    pub fn stored(object: &'a Workflow) -> Self {
        Self {
            object,
            status: object.status.clone().unwrap_or_default(),
            tasks: Vec::new(),
            unwanted: Vec::new(),
            warnings: Vec::new(),
            stuck_at: Vec::new(),
        }
    }

    pub fn count(
        &mut self,
        runs: &[&'a Run],
        now: Seconds,
        mut stall: impl FnMut(&Run) -> Option<Stall>,
    ) {
        let (object, stored) = (self.object, self.status.clone());
        let mut indexes = HashMap::default();
        for (index, task) in object.spec.tasks.iter().enumerate() {
            let done = stored
                .tasks
                .get(&task.name)
                .map(|it| Ranges::parse(&it.done))
                .unwrap_or_default();
            self.tasks.push(TaskProgress {
                shards: task.shards.unwrap_or(1),
                done,
                ..TaskProgress::default()
            });
            indexes.insert(task.name.as_str(), index);
        }
        let mut runs = runs.to_vec();
        runs.sort_by_key(|it| it.terms.attempt);
        for run in runs {
            let (name, shard) = (&run.terms.task, run.terms.shard);
            let index = indexes.get(name.as_str()).copied();
            let Some(index) = index.filter(|&it| shard < self.tasks[it].shards) else {
                self.unwanted.extend(run.is_active().then_some(run));
                continue;
            };
            let task = &mut self.tasks[index];
            let is_counted = task.done.contains(shard.into())
                || run.terms.attempt < rerun(&self.status, name, shard).attempts;
            if run.is_active() || run.has_succeeded() {
                task.runs.push(run);
            }
            match run.ending {
                Some((Ending::Succeeded, _)) => {
                    task.done.insert(shard.into(), shard.into());
                    self.status
                        .tasks
                        .entry(name.clone())
                        .or_default()
                        .reruns
                        .remove(&shard.to_string());
                    if !is_counted {
                        self.charge(run, now);
                    }
                }
                Some(_) if is_counted => {}
                Some((Ending::Failed, _)) => {
                    let message = format!(
                        "failed ({})",
                        if run.pod.note.is_empty() {
                            "its pod is gone"
                        } else {
                            &run.pod.note
                        }
                    );
                    self.give_up(
                        index,
                        run,
                        now,
                        Stall {
                            reason: "ShardFailed",
                            message,
                            is_fault_of_task: true,
                        },
                    );
                }
                Some((Ending::Disrupted, _)) => {
                    self.give_up(
                        index,
                        run,
                        now,
                        Stall {
                            reason: "ShardDisrupted",
                            message: "was evicted".into(),
                            is_fault_of_task: false,
                        },
                    );
                }
                None => {
                    task.busy.insert(shard);
                    if is_counted {
                        self.unwanted.push(run);
                    } else if let Some(stall) = stall(run) {
                        self.stuck_at.push(&run.terms.supplier);
                        self.give_up(index, run, now, stall);
                    }
                }
            }
        }
        for (spec, task) in object
            .spec
            .tasks
            .iter()
            .zip(&self.tasks)
            .filter(|it| it.1.finished() > 0)
        {
            self.status.tasks.entry(spec.name.clone()).or_default().done = task.done.to_string();
        }
        let total = |count: fn(&TaskProgress) -> u32| {
            self.tasks.iter().map(count).map(u64::from).sum::<u64>()
        };
        self.status.progress = format!("{}/{}", total(|it| it.finished()), total(|it| it.shards));
    }

    fn give_up(&mut self, task: usize, run: &Run, now: Seconds, stall: Stall) {
        self.charge(run, now);
        let terms = &run.terms;
        let failures = rerun(&self.status, &terms.task, terms.shard).failures
            + u32::from(stall.is_fault_of_task);
        let reruns = &mut self
            .status
            .tasks
            .entry(terms.task.clone())
            .or_default()
            .reruns;
        reruns.insert(
            terms.shard.to_string(),
            Rerun {
                attempts: terms.attempt.saturating_add(1),
                failures,
            },
        );
        let message = format!(
            "shard {} of task {} {} on {}, in Job {}",
            terms.shard, terms.task, stall.message, terms.supplier, run.name
        );
        if failures > self.object.spec.tasks[task].retries.unwrap_or(2) {
            self.end(
                Phase::Failed,
                "TaskFailed",
                &format!("{message}; it has no retries left"),
            );
        } else {
            self.warnings.push((stall.reason, message));
        }
    }

    fn charge(&mut self, run: &Run, now: Seconds) {
        let Some(span) = run.span(now) else { return };
        let terms = &run.terms;
        let charges = self
            .status
            .suppliers
            .entry(terms.supplier.clone())
            .or_default();
        let mut cost = run.core_hours(span) * terms.per_core_hour + terms.transfer_cost;
        if terms.per_period > 0.0 {
            let (mut periods, (first, last)) = (
                Ranges::parse(&charges.periods),
                meter::periods(span, terms.period),
            );
            cost += periods.insert(first, last) as f64 * terms.per_period;
            charges.periods = periods.to_string();
        }
        charges.core_hours += run.core_hours(span);
        charges.cost += cost;
        self.status.cost = (self
            .status
            .suppliers
            .values()
            .map(|it| it.cost)
            .sum::<f64>()
            * 1e6)
            .round()
            / 1e6;
    }

    /// The status if the Jobs that still run ended at `end(run)`.
    pub fn with_running_charged(
        &self,
        end: impl Fn(&Run) -> Seconds,
        now: Seconds,
    ) -> WorkflowStatus {
        let mut future = Self {
            status: self.status.clone(),
            ..Self::stored(self.object)
        };
        for run in self
            .tasks
            .iter()
            .flat_map(|it| &it.runs)
            .filter(|it| it.is_active())
        {
            if run.terms.attempt >= rerun(&self.status, &run.terms.task, run.terms.shard).attempts {
                let mut run = (*run).clone();
                let end = end(&run);
                run.pod.started = run.pod.started.or((end > now).then_some(now));
                future.charge(&run, end);
            }
        }
        future.status
    }

    pub fn set(&mut self, phase: Phase, message: &str) {
        (self.status.phase, self.status.message) = (phase, message.into());
    }

    pub fn set_condition(&mut self, kind: &str, holds: bool, reason: (&str, &str)) {
        conditions::set(
            &mut self.status.conditions,
            kind,
            holds,
            reason,
            self.object.metadata.generation,
        );
    }

    /// The first ending stands.
    pub fn end(&mut self, phase: Phase, reason: &str, message: &str) {
        if !self.status.phase.is_final() {
            self.set(phase, message);
            let kind = if phase == Phase::Succeeded {
                "Complete"
            } else {
                "Failed"
            };
            self.set_condition(kind, true, (reason, message));
        }
    }

    pub fn is_admitted(&self) -> bool {
        let mut conditions = self.status.conditions.iter();
        conditions.any(|it| it.type_ == "Admitted" && it.status == "True")
            || !self.status.tasks.is_empty()
            || self.tasks.iter().any(|it| !it.runs.is_empty())
    }
}
