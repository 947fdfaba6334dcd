//! Keeps a PodMove for each move, and reads them back for a new leader.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime;
use kube::api::{DeleteParams, ListParams, Patch, PatchParams, PostParams};
use kube::{Api, Client, ResourceExt};
use serde_json::json;

use crate::api::pod_move::{PodMove, PodMoveSpec, PodMoveStatus};
use crate::cluster::Clock;
use crate::cluster::eviction::{refusal, timely};
use crate::engine::model::{Seconds, Workload};
use crate::engine::moves::{Move, Settings};

const PAGE: u32 = 500;

pub struct Records {
    client: Client,
    clock: Clock,
    /// The name of each open move's record, by its pod's UID.
    names: BTreeMap<String, String>,
}

#[derive(PartialEq)]
pub enum Written {
    Yes,
    /// Someone has deleted the record.
    Deleted,
}

impl Records {
    pub fn new(client: Client, clock: Clock) -> Self {
        let names = BTreeMap::new();
        Self {
            client,
            clock,
            names,
        }
    }

    /// The recorded moves of this installation.
    pub async fn load(&mut self, settings: &Settings) -> anyhow::Result<Vec<Move>> {
        let mut moves = Vec::new();
        for record in self.list(settings).await? {
            let name = record.name_any();
            let Some(entry) = entry(self.clock, record) else {
                continue;
            };
            if entry.phase.is_open() {
                self.names.insert(entry.uid.clone(), name);
            }
            moves.push(entry);
        }
        Ok(moves)
    }

    pub async fn write(&mut self, entry: &Move) -> anyhow::Result<Written> {
        let records = self.in_namespace(&entry.workload.namespace);
        let name = match self.names.get(&entry.uid) {
            Some(name) => name.clone(),
            None => {
                let record = PodMove::new(&name_for(entry), spec(entry));
                let created = timely(records.create(&PostParams::default(), &record)).await;
                // A conflict is an earlier try whose answer was lost.
                unless_status(409, created)?;
                self.names.insert(entry.uid.clone(), record.name_any());
                record.name_any()
            }
        };
        let patch = Patch::Merge(json!({"status": status(self.clock, entry)}));
        let patched = timely(records.patch_status(&name, &PatchParams::default(), &patch)).await;
        let written = unless_status(404, patched)?.map_or(Written::Deleted, |_| Written::Yes);
        if !entry.phase.is_open() {
            self.forget(entry);
        }
        Ok(written)
    }

    pub fn forget(&mut self, entry: &Move) {
        self.names.remove(&entry.uid);
    }

    /// Deletes the records that have not changed since `before`, other than open ones.
    pub async fn clean_up(&self, settings: &Settings, before: Seconds) -> anyhow::Result<()> {
        for record in self.list(settings).await? {
            let (name, status) = (record.name_any(), record.status.as_ref());
            let changed = status.map(|it| it.changed_at.0);
            let changed = changed.or(record.creation_timestamp().map(|it| it.0));
            let is_open = self.names.get(&record.spec.pod_uid) == Some(&name);
            if !is_open && changed.is_some_and(|time| self.clock.at(time) < before) {
                let records = self.in_namespace(&record.namespace().unwrap_or_default());
                unless_status(
                    404,
                    timely(records.delete(&name, &DeleteParams::default())).await,
                )?;
            }
        }
        Ok(())
    }

    async fn list(&self, settings: &Settings) -> anyhow::Result<Vec<PodMove>> {
        let everywhere = Api::<PodMove>::all(self.client.clone());
        let (mut records, mut params) = (Vec::new(), ListParams::default().limit(PAGE));
        loop {
            let mut page = timely(everywhere.list(&params)).await?;
            page.items
                .retain(|it| settings.is_ours(&it.spec.scheduler_name));
            page.items
                .iter_mut()
                .for_each(|it| it.metadata.managed_fields = None);
            records.extend(page.items);
            params.continue_token = page.metadata.continue_.filter(|it| !it.is_empty());
            if params.continue_token.is_none() {
                return Ok(records);
            }
        }
    }

    fn in_namespace(&self, namespace: &str) -> Api<PodMove> {
        Api::namespaced(self.client.clone(), namespace)
    }
}

/// `None` if the call was refused with this code.
fn unless_status<T>(code: u16, result: anyhow::Result<T>) -> anyhow::Result<Option<T>> {
    match result {
        Err(error) if refusal(&error).is_some_and(|it| it.0 == code) => Ok(None),
        result => result.map(Some),
    }
}

fn name_for(entry: &Move) -> String {
    let stem: String = entry.pod.chars().take(200).collect();
    let hash = crc32fast::hash(format!("{}{}", entry.uid, entry.planned_at).as_bytes());
    format!("{}-{hash:08x}", stem.trim_end_matches(['-', '.']))
}

fn spec(entry: &Move) -> PodMoveSpec {
    let rounded = |risk: f64| (risk * 1e3).round() / 1e3;
    PodMoveSpec {
        pod: entry.pod.clone(),
        pod_uid: entry.uid.clone(),
        controller: entry.controller().to_owned(),
        workload: entry.workload.owner.clone(),
        member: entry.workload.member.clone(),
        scheduler_name: entry.scheduler.clone(),
        reason: entry.reason,
        source: entry.source.clone(),
        destination: entry.destination.clone(),
        risk_saved: rounded(entry.risk_saved),
        risk_added: rounded(entry.risk_added),
    }
}

fn status(clock: Clock, entry: &Move) -> PodMoveStatus {
    let time = |at| MicroTime(clock.timestamp(at));
    PodMoveStatus {
        phase: entry.phase,
        message: entry.note.clone(),
        changed_at: time(entry.changed_at),
        evicted_at: entry.evicted_at.map(time),
        refusals: entry.refusals,
        replacement: entry.replacement.clone(),
    }
}

/// `None` for a record without a status, which Plimsoll did not write or never acted on.
fn entry(clock: Clock, record: PodMove) -> Option<Move> {
    let (namespace, created) = (record.namespace()?, record.creation_timestamp()?);
    let (spec, status) = (record.spec, record.status?);
    Some(Move {
        pod: spec.pod,
        uid: spec.pod_uid,
        replica_set: format!("{namespace}/{}", spec.controller),
        workload: Workload {
            member: spec.member,
            ..Workload::new(namespace, spec.workload)
        },
        scheduler: spec.scheduler_name,
        reason: spec.reason,
        source: spec.source,
        destination: spec.destination,
        risk_saved: spec.risk_saved,
        risk_added: spec.risk_added,
        planned_at: clock.at(created.0),
        phase: status.phase,
        note: status.message,
        changed_at: clock.at(status.changed_at.0),
        evicted_at: status.evicted_at.map(|time| clock.at(time.0)),
        refusals: status.refusals,
        replacement: status.replacement,
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::yaml;

    #[test]
    fn a_stored_record_is_read_and_written_back_the_same() {
        let text = include_str!("../../../tests/data/podmove-v1alpha1.yaml");
        let (stored, clock) = (
            yaml::parse::<serde_json::Value>(text).unwrap(),
            Clock { scale: 1.0 },
        );
        let read = entry(clock, yaml::parse(text).unwrap()).unwrap();
        assert_eq!(read.replica_set, "shop/StatefulSet/db");
        assert_eq!(read.evicted_at, Some(read.planned_at + 30.25));
        assert_eq!(json!(spec(&read)), stored["spec"]);
        assert_eq!(json!(status(clock, &read)), stored["status"]);
    }
}
