//! Keeps the engine's nodes and pods in step with the API server.

use std::fmt::Debug;
use std::sync::Arc;

use foldhash::HashSet;
use futures::StreamExt;
use kube::runtime::watcher::{self, Event};
use kube::{Client, Resource, ResourceExt};
use serde::de::DeserializeOwned;

use super::convert::{self, Phase};
use super::live::Sight;
use super::{Live, events};
use crate::api::objects::{Node, Pod};
use crate::api::reports::Source;
use crate::engine::model::Progress;

/// What the engine does with one kind of object.
trait Mirror {
    type Object: Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned + Send + 'static;

    fn key(object: &Self::Object) -> String;
    /// `is_news` is false for an object that comes from a list.
    fn apply(&self, object: &Self::Object, is_news: bool);
    fn remove(&self, key: &str);
    /// Removes what a new list lacks, as it went while the watch was down.
    fn keep_only(&self, listed: &HashSet<String>);
}

pub async fn nodes(client: Client, live: Arc<Live>) -> anyhow::Result<()> {
    follow(client, &live, &live.nodes, Nodes(&live)).await
}

/// Pods of schedulers other than `scheduler_names` get shadow placement.
pub async fn pods(
    client: Client,
    live: Arc<Live>,
    scheduler_names: Vec<String>,
) -> anyhow::Result<()> {
    follow(
        client,
        &live,
        &live.pods,
        Pods {
            live: &live,
            scheduler_names,
        },
    )
    .await
}

async fn follow<M: Mirror>(
    client: Client,
    live: &Live,
    sight: &Sight,
    mirror: M,
) -> anyhow::Result<()> {
    let failures = Some(live.metrics.watch_errors.clone());
    let mut events = events(client, watcher::Config::default(), failures);
    let mut listed = HashSet::default();
    while let Some(event) = events.next().await {
        match event {
            Event::Init => {
                sight.lose();
                listed.clear();
            }
            Event::InitApply(object) => {
                listed.insert(M::key(&object));
                mirror.apply(&object, false);
            }
            Event::InitDone => {
                mirror.keep_only(&std::mem::take(&mut listed));
                live.note_listed(sight);
            }
            Event::Apply(object) => mirror.apply(&object, true),
            Event::Delete(object) => mirror.remove(&M::key(&object)),
        }
    }
    anyhow::bail!("the watch of {} has ended", M::Object::plural(&()))
}

struct Nodes<'a>(&'a Live);

impl Mirror for Nodes<'_> {
    type Object = Node;

    fn key(node: &Node) -> String {
        node.name_any()
    }

    fn apply(&self, node: &Node, _is_news: bool) {
        let node = convert::node(node);
        self.0.engine.lock().set_node(node, self.0.clock.now());
    }

    fn remove(&self, name: &str) {
        self.0.engine.lock().remove_node(name);
    }

    fn keep_only(&self, listed: &HashSet<String>) {
        let known: Vec<_> = self
            .0
            .engine
            .lock()
            .node_names()
            .map(String::from)
            .collect();
        known
            .iter()
            .filter(|it| !listed.contains(*it))
            .for_each(|it| self.remove(it));
    }
}

struct Pods<'a> {
    live: &'a Live,
    scheduler_names: Vec<String>,
}

impl Pods<'_> {
    fn bind(&self, object: &Pod, node: &str, progress: Progress, is_news: bool) {
        let mut pod = match convert::pod(object) {
            Ok(pod) => pod,
            Err(error) => {
                let (namespace, pod) = (object.namespace(), object.name_any());
                return tracing::warn!(namespace, pod, error = format!("{error:#}"), "pod skipped");
            }
        };
        let live = self.live;
        pod.setup_time = convert::setup_time(object, live.clock).unwrap_or(0.0);
        let mut engine = live.engine.lock();
        if is_news && live.is_leader() && !engine.knows_pod(&pod.uid) && self.is_foreign(object) {
            let shadow = engine.shadow(&pod, node);
            live.metrics.count_shadow(shadow.as_ref());
            if let Some(shadow) = shadow {
                live.decisions
                    .lock()
                    .record(&pod, Source::Shadow, shadow.explanation);
            }
        }
        engine.set_pod(&pod, node, progress, live.clock.now());
    }

    /// Whether another scheduler chose the pod's node.
    fn is_foreign(&self, pod: &Pod) -> bool {
        let was_scheduled = pod
            .status
            .conditions
            .iter()
            .any(|it| it.kind == "PodScheduled");
        let had_no_choice = |kind: &str| kind == "DaemonSet" || kind == "Node";
        was_scheduled
            && !self.scheduler_names.contains(&pod.spec.scheduler_name)
            && !pod
                .owner_references()
                .iter()
                .any(|it| had_no_choice(&it.kind))
    }
}

impl Mirror for Pods<'_> {
    type Object = Pod;

    fn key(pod: &Pod) -> String {
        pod.uid().unwrap_or_default()
    }

    fn apply(&self, pod: &Pod, is_news: bool) {
        match convert::phase(pod, self.live.clock) {
            Phase::Unbound => {}
            Phase::Bound(node, progress) => self.bind(pod, node, progress, is_news),
            Phase::Refused => {
                let uid = Self::key(pod);
                self.live
                    .engine
                    .lock()
                    .note_refusal(&uid, self.live.clock.now());
                self.remove(&uid);
            }
            Phase::Ended => self.remove(&Self::key(pod)),
        }
    }

    fn remove(&self, uid: &str) {
        self.live
            .engine
            .lock()
            .remove_pod(uid, self.live.clock.now());
    }

    fn keep_only(&self, listed: &HashSet<String>) {
        let known: Vec<_> = self.live.engine.lock().bound_pod_uids().cloned().collect();
        known
            .iter()
            .filter(|it| !listed.contains(&***it))
            .for_each(|it| self.remove(it));
    }
}
