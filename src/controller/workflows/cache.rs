//! What the watches have shown of Workflows, EdgeSuppliers, and their Jobs and pods.

use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};
use k8s_openapi::api::batch::v1::Job;
use k8s_openapi::api::core::v1::Pod;
use kube::core::DeserializeGuard;
use kube::runtime::watcher::Event;
use kube::{Resource, ResourceExt};

use super::run::{Ending, PodView, Run};
use crate::api::supplier::EdgeSupplier;
use crate::api::workflow::Workflow;
use crate::cluster::{Clock, convert};
use crate::engine::batch;

/// An object, and the engine's view of its spec or what is wrong with that.
pub struct Entry<K, V> {
    pub object: K,
    pub parsed: Result<V, String>,
}

pub type WorkflowEntry = Entry<Workflow, batch::Workflow>;
pub type SupplierEntry = Entry<EdgeSupplier, batch::Supplier>;

pub enum Change {
    Workflow(Box<Event<DeserializeGuard<Workflow>>>),
    Supplier(Box<Event<DeserializeGuard<EdgeSupplier>>>),
    Job(Box<Event<Job>>),
    Pod(Box<Event<Pod>>),
}

/// Values by UID, with the resource version that each came from.
pub struct Store<V> {
    values: BTreeMap<String, (u64, V)>,
    /// While a list is under way: what it has held so far.
    listed: Option<HashSet<String>>,
}

impl<V> Default for Store<V> {
    fn default() -> Self {
        Self {
            values: BTreeMap::new(),
            listed: Some(HashSet::default()),
        }
    }
}

impl<V> Store<V> {
    pub fn values(&self) -> impl Iterator<Item = &V> {
        self.values.values().map(|it| &it.1)
    }

    pub fn get(&self, object: &impl Resource) -> Option<&V> {
        Some(&self.values.get(object.meta().uid.as_ref()?)?.1)
    }

    pub fn contains(&self, uid: &str) -> bool {
        self.values.contains_key(uid)
    }

    /// Returns the values that have gone.
    fn apply<K: Resource>(&mut self, event: Event<K>, read: impl FnOnce(K) -> Option<V>) -> Vec<V> {
        let (object, is_listed) = match event {
            Event::Init => {
                self.listed = Some(HashSet::default());
                return Vec::new();
            }
            Event::InitDone => {
                let listed = self.listed.take().unwrap_or_default();
                let gone = self.values.extract_if(.., |uid, _| !listed.contains(uid));
                return gone.map(|it| it.1.1).collect();
            }
            Event::Delete(object) => {
                let gone = self.values.remove(&object.uid().unwrap_or_default());
                return gone.map(|it| it.1).into_iter().collect();
            }
            Event::InitApply(object) => (object, true),
            Event::Apply(object) => (object, false),
        };
        let uid = object.uid().unwrap_or_default();
        let version = object
            .resource_version()
            .and_then(|it| it.parse().ok())
            .unwrap_or(0);
        if let Some(listed) = &mut self.listed {
            listed.insert(uid.clone());
        }
        // Replies to writes come here too, ahead of the watch, which must not take them back.
        if is_listed || self.values.get(&uid).is_none_or(|old| old.0 <= version) {
            match read(object) {
                Some(value) => drop(self.values.insert(uid, (version, value))),
                None => drop(self.values.remove(&uid)),
            }
        }
        Vec::new()
    }
}

#[derive(Default)]
pub struct Cache {
    pub workflows: Store<WorkflowEntry>,
    pub suppliers: Store<SupplierEntry>,
    pub runs: Store<Run>,
    /// Runs whose Jobs are gone, until their suppliers have charged for them.
    pub departed: Vec<Run>,
    /// By the UID of their Job: pods that were seen before it.
    early_pods: HashMap<String, PodView>,
    has_pods: bool,
}

fn entry<K: Resource, V>(
    guard: DeserializeGuard<K>,
    parse: impl FnOnce(&K) -> anyhow::Result<V>,
) -> Option<Entry<K, V>> {
    let warn = |it: &kube::core::error_boundary::InvalidObject| {
        tracing::warn!(
            name = it.metadata.name,
            error = it.error,
            "skipping an object that this release cannot read"
        );
    };
    let object = guard.0.inspect_err(|it| warn(it)).ok()?;
    let parsed = parse(&object).map_err(|error| format!("{error:#}"));
    Some(Entry { object, parsed })
}

impl Cache {
    pub fn is_whole(&self) -> bool {
        let lists = [
            &self.workflows.listed,
            &self.suppliers.listed,
            &self.runs.listed,
        ];
        self.has_pods && lists.iter().all(|it| it.is_none())
    }

    pub fn apply(&mut self, change: Change, clock: Clock) {
        match change {
            Change::Workflow(event) => {
                let parse = |it: &Workflow| convert::batch::workflow(&it.name_any(), &it.spec);
                self.workflows.apply(*event, |it| entry(it, parse));
            }
            Change::Supplier(event) => {
                let parse = |it: &EdgeSupplier| convert::batch::supplier(&it.name_any(), &it.spec);
                self.suppliers.apply(*event, |it| entry(it, parse));
            }
            Change::Job(event) => self.apply_job(*event, clock),
            Change::Pod(event) => self.apply_pod(*event, clock),
        }
    }

    fn apply_job(&mut self, event: Event<Job>, clock: Clock) {
        let mut pod = None;
        if let Event::Apply(job) | Event::InitApply(job) = &event {
            let uid = job.uid().unwrap_or_default();
            let known = self.runs.values.get(&uid).map(|it| it.1.pod.clone());
            pod = self.early_pods.remove(&uid).or(known);
        }
        let read = |job| {
            Some(Run {
                pod: pod.unwrap_or_default(),
                ..Run::of(&job, clock)?
            })
        };
        for mut run in self.runs.apply(event, read) {
            run.is_withdrawn = run.is_active();
            run.ending.get_or_insert((Ending::Disrupted, clock.now()));
            self.departed.push(run);
        }
    }

    /// A run keeps the last view of its pod, which may go before the Job has ended.
    fn apply_pod(&mut self, event: Event<Pod>, clock: Clock) {
        let job_of = |pod: &Pod| Some(pod.owner_references().first()?.uid.clone());
        match event {
            Event::Init => (self.early_pods, self.has_pods) = Default::default(),
            Event::InitDone => self.has_pods = true,
            Event::Delete(pod) => drop(job_of(&pod).and_then(|it| self.early_pods.remove(&it))),
            Event::Apply(pod) | Event::InitApply(pod) => {
                let (Some(job), view) = (job_of(&pod), PodView::of(&pod, clock)) else {
                    return;
                };
                match self.runs.values.get_mut(&job) {
                    Some((_, run)) => run.pod = view,
                    None => drop(self.early_pods.insert(job, view)),
                }
            }
        }
    }
}
