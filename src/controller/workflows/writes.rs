//! Carries out a round's writes. Each is safe to repeat, and to lose.

use std::fmt::Debug;

use futures::{StreamExt, stream};
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::ObjectReference;
use kube::api::{DeleteParams, PostParams, Preconditions};
use kube::core::DeserializeGuard;
use kube::runtime::events::{self, EventType, Recorder};
use kube::runtime::watcher::Event;
use kube::{Api, Client, Resource, ResourceExt};
use rand::seq::SliceRandom;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::sync::mpsc;

use super::Controller;
use super::cache::Change;
use super::round::{Retry, Writes};
use crate::api::workflow::{Phase, Workflow};

const AT_ONCE: usize = 16;
/// A round is kept short, so that the next ready task does not wait for it.
const MOST_JOBS: usize = 256;
const MOST_STATUSES: usize = 16;

pub type Notice = (ObjectReference, events::Event);

pub async fn publish(client: Client, mut notices: mpsc::Receiver<Notice>) {
    let recorder = Recorder::new(client, "plimsoll".into());
    while let Some((object, event)) = notices.recv().await {
        if let Err(error) = recorder.publish(&event, &object).await {
            tracing::debug!(%error, "cannot publish an event");
        }
    }
}

fn has_code(error: &kube::Error, codes: &[u16]) -> bool {
    matches!(error, kube::Error::Api(status) if codes.contains(&status.code))
}

/// The object carries the version that it was read at, so a status never overwrites a newer one.
async fn store_status<K>(api: Api<K>, object: &K) -> Option<K>
where
    K: Resource + Clone + Debug + Serialize + DeserializeOwned,
{
    let name = object.name_any();
    let warn = |error: &kube::Error| {
        if !has_code(error, &[404, 409]) {
            tracing::warn!(name, %error, "cannot store a status");
        }
    };
    api.replace_status(&name, &PostParams::default(), object)
        .await
        .inspect_err(warn)
        .ok()
}

pub fn applied<K>(object: K) -> Box<Event<DeserializeGuard<K>>> {
    Box::new(Event::Apply(DeserializeGuard(Ok(object))))
}

impl Controller {
    pub(super) async fn carry_out(&mut self, mut writes: Writes) {
        let (client, live) = (self.client.clone(), self.live.clone());
        let jobs_in = |namespace: &str| Api::<Job>::namespaced(client.clone(), namespace);
        writes.jobs.truncate(MOST_JOBS);
        let creations = stream::iter(writes.jobs)
            .take_while(|_| std::future::ready(live.is_leader()))
            .map(|job| {
                let api = jobs_in(&job.namespace().unwrap_or_default());
                async move { (api.create(&PostParams::default(), &job).await, job) }
            });
        for (result, job) in creations
            .buffer_unordered(AT_ONCE)
            .collect::<Vec<_>>()
            .await
        {
            let owner = &job.owner_references()[0].uid;
            crate::cluster::metrics::count(&live.metrics.workflow_jobs, &result);
            match result {
                Ok(job) => self
                    .cache
                    .apply(Change::Job(Box::new(Event::Apply(job))), live.clock),
                // It was made before a crash or a lost reply, and the watch will bring it.
                Err(error) if has_code(&error, &[409]) => {}
                Err(error) => {
                    let retry = if has_code(&error, &[422]) {
                        let mut workflows =
                            self.cache.workflows.values().map(|it| &it.object.metadata);
                        let own = workflows.find(|it| it.uid.as_ref() == Some(owner));
                        Retry::AfterEditOf(own.and_then(|it| it.generation))
                    } else if has_code(&error, &[400, 403]) {
                        Retry::At(live.clock.now() + self.waits.to_bind)
                    } else {
                        Retry::At(live.clock.now() + self.waits.second)
                    };
                    let cause = match error {
                        kube::Error::Api(status) => status.message.chars().take(600).collect(),
                        other => other.to_string(),
                    };
                    let rebuff = (format!("cannot create a Job: {cause}"), retry);
                    self.memory.rebuffs.insert(owner.clone(), rebuff);
                }
            }
        }

        writes.unwanted.truncate(MOST_JOBS);
        let deletions = stream::iter(writes.unwanted).map(|run| {
            let api = jobs_in(&run.namespace);
            let preconditions = Some(Preconditions {
                uid: Some(run.uid),
                resource_version: None,
            });
            async move {
                let result = api
                    .delete(
                        &run.name,
                        &DeleteParams {
                            preconditions,
                            ..DeleteParams::background()
                        },
                    )
                    .await;
                if let Some(error) = result.err().filter(|it| !has_code(it, &[404, 409])) {
                    tracing::warn!(job = run.name, %error, "cannot delete a Job");
                }
            }
        });
        deletions.buffer_unordered(AT_ONCE).count().await;

        // At random, so that one that keeps failing holds up no other.
        writes.workflows.shuffle(&mut rand::rng());
        writes.workflows.truncate(MOST_STATUSES);
        let stores = writes.workflows.into_iter().map(|(object, warnings)| {
            let api = Api::namespaced(client.clone(), &object.namespace().unwrap_or_default());
            async move { Some((store_status(api, &object).await?, warnings)) }
        });
        for (object, warnings) in futures::future::join_all(stores)
            .await
            .into_iter()
            .flatten()
        {
            self.announce(&object, warnings);
            self.cache
                .apply(Change::Workflow(applied(object)), live.clock);
        }

        writes.suppliers.shuffle(&mut rand::rng());
        let stores = writes
            .suppliers
            .iter()
            .take(MOST_STATUSES)
            .map(|it| store_status(Api::all(client.clone()), it));
        for object in futures::future::join_all(stores)
            .await
            .into_iter()
            .flatten()
        {
            let old = self
                .cache
                .suppliers
                .get(&object)
                .and_then(|it| it.object.status.as_ref()?.conditions.first());
            let new = object.status.as_ref().and_then(|it| it.conditions.first());
            if let Some(ready) = new.filter(|new| old.is_none_or(|old| old.reason != new.reason)) {
                self.notify(
                    object.object_ref(&()),
                    ready.status == "True",
                    &ready.reason,
                    &ready.message,
                );
            }
            self.cache
                .apply(Change::Supplier(applied(object)), live.clock);
        }
    }

    fn announce(&self, workflow: &Workflow, warnings: Vec<(&str, String)>) {
        for (reason, message) in warnings.iter().take(10) {
            self.notify(workflow.object_ref(&()), false, reason, message);
        }
        let old = self
            .cache
            .workflows
            .get(workflow)
            .and_then(|it| Some(it.object.status.as_ref()?.phase));
        if let Some(new) = workflow.status.as_ref().filter(|it| Some(it.phase) != old) {
            let is_normal = !matches!(new.phase, Phase::Invalid | Phase::Refused | Phase::Failed);
            self.notify(
                workflow.object_ref(&()),
                is_normal,
                &format!("{:?}", new.phase),
                &new.message,
            );
        }
    }

    /// Events are a courtesy: in a flood, some are dropped.
    fn notify(&self, object: ObjectReference, is_normal: bool, reason: &str, message: &str) {
        let event = events::Event {
            type_: if is_normal {
                EventType::Normal
            } else {
                EventType::Warning
            },
            reason: reason.into(),
            note: Some(message[..message.floor_char_boundary(1000)].into()),
            action: "Reconcile".into(),
            secondary: None,
        };
        let _ = self.notices.try_send((object, event));
    }
}
