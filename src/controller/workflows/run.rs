//! One try at one shard: a Job and its pod.

use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use serde::{Deserialize, Serialize};

use crate::cluster::Clock;
use crate::engine::batch::HOUR;
use crate::engine::model::{Resources, Seconds};

pub const TERMS: &str = "plimsoll.dev/terms-v1";

/// What was agreed when the Job was made. It is kept in the Job's annotation, so a later change
/// of price or spec does not reach back.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Terms {
    pub task: String,
    pub shard: u32,
    pub attempt: u32,
    pub supplier: String,
    pub request: Resources,
    /// At speed 1, with the time to fetch its inputs.
    pub duration: Seconds,
    pub complaint_rate: f64,
    pub is_backlog: bool,
    pub per_core_hour: f64,
    pub per_period: f64,
    pub period: Seconds,
    pub transfer_cost: f64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Ending {
    Succeeded,
    Failed,
    /// Evicted, preempted or deleted, which is no fault of the task.
    Disrupted,
}

#[derive(Clone, Debug)]
pub struct Run {
    pub namespace: String,
    pub name: String,
    pub uid: String,
    /// The UID of its Workflow.
    pub owner: String,
    pub terms: Terms,
    pub created: Seconds,
    pub ending: Option<(Ending, Seconds)>,
    /// Whether its Job was deleted before it ended.
    pub is_withdrawn: bool,
    pub pod: PodView,
}

#[derive(Clone, Debug, Default)]
pub struct PodView {
    pub node: Option<String>,
    pub started: Option<Seconds>,
    pub finished: Option<Seconds>,
    /// Why it has not started, or how it ended.
    pub note: String,
}

impl Run {
    /// `None` for a Job that is not a Workflow's.
    pub fn of(job: &Job, clock: Clock) -> Option<Self> {
        let terms: Terms = serde_json::from_str(job.annotations().get(TERMS)?).ok()?;
        let amounts = [
            terms.request.cpu,
            terms.request.memory,
            terms.duration,
            terms.complaint_rate,
        ];
        let prices = [
            terms.per_core_hour,
            terms.per_period,
            terms.transfer_cost,
            terms.period - 1.0,
        ];
        if !amounts
            .iter()
            .chain(&prices)
            .all(|it| (0.0..1e18).contains(it))
        {
            return None;
        }
        let created = clock.at(job.creation_timestamp()?.0);
        let conditions = job
            .status
            .iter()
            .flat_map(|it| it.conditions.iter().flatten());
        let ending = conditions.filter(|it| it.status == "True").find_map(|it| {
            let ending = match (it.type_.as_str(), it.reason.as_deref()) {
                ("Complete", _) => Ending::Succeeded,
                ("Failed", Some("PodFailurePolicy")) => Ending::Disrupted,
                ("Failed", _) => Ending::Failed,
                _ => return None,
            };
            Some((
                ending,
                it.last_transition_time
                    .as_ref()
                    .map_or(created, |it| clock.at(it.0)),
            ))
        });
        let owner = job
            .owner_references()
            .iter()
            .find(|it| it.kind == "Workflow")?;
        Some(Self {
            namespace: job.namespace()?,
            name: job.name_any(),
            uid: job.uid()?,
            owner: owner.uid.clone(),
            terms,
            created,
            ending,
            is_withdrawn: false,
            pod: PodView::default(),
        })
    }

    pub fn is_active(&self) -> bool {
        self.ending.is_none()
    }

    pub fn has_succeeded(&self) -> bool {
        matches!(self.ending, Some((Ending::Succeeded, _)))
    }

    /// When its container ran, up to now. Waiting is not charged.
    pub fn span(&self, now: Seconds) -> Option<(Seconds, Seconds)> {
        let start = self
            .pod
            .started
            .or(self.has_succeeded().then_some(self.created))?;
        let end = self
            .pod
            .finished
            .or(self.ending.map(|it| it.1))
            .unwrap_or(now);
        Some((start, end.min(now).max(start)))
    }

    pub fn core_hours(&self, (start, end): (Seconds, Seconds)) -> f64 {
        self.terms.request.cpu * (end - start) / HOUR
    }
}

impl PodView {
    pub fn of(pod: &Pod, clock: Clock) -> Self {
        let status = pod.status.clone().unwrap_or_default();
        let container = status.container_statuses.iter().flatten().next();
        let state = container
            .and_then(|it| it.state.clone())
            .unwrap_or_default();
        let ended = state.terminated.as_ref();
        let has_run = matches!(status.phase.as_deref(), Some("Running" | "Succeeded"));
        let started = (state.running.and_then(|it| it.started_at))
            .or(ended.and_then(|it| it.started_at.clone()))
            .or(status.start_time.filter(|_| has_run))
            .or(pod.creation_timestamp().filter(|_| has_run));
        let conditions = status.conditions.iter().flatten();
        let unscheduled = conditions
            .filter(|it| it.type_ == "PodScheduled")
            .find_map(|it| it.message.clone());
        let exit = ended.map(|it| {
            format!(
                "{}, exit code {}",
                it.reason.as_deref().unwrap_or("ended"),
                it.exit_code
            )
        });
        let note = exit
            .or(state.waiting.and_then(|it| it.reason))
            .or(status.reason)
            .or(unscheduled);
        // A container that could not be started has the year 1970 for a start.
        let since = pod.creation_timestamp().map_or(0.0, |it| clock.at(it.0));
        Self {
            node: pod.spec.as_ref().and_then(|it| it.node_name.clone()),
            started: started.map(|it| clock.at(it.0).max(since)),
            finished: ended
                .and_then(|it| it.finished_at.as_ref())
                .map(|it| clock.at(it.0)),
            note: note.unwrap_or_default().chars().take(200).collect(),
        }
    }
}
