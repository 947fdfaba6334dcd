//! Every pod's labels and rules, shared among replicas and indexed for the checks of `legal`.

use std::hash::{BuildHasher, Hash};
use std::sync::Arc;

use foldhash::fast::RandomState;
use foldhash::{HashMap, HashSet};

use crate::engine::Engine;
use crate::engine::model::{
    Constraints, Labels, Operator, PeerRule, Pod, Rules, Seconds, Selector, Stay,
};
use crate::engine::state::{PodId, PodState};

/// A selector that leaves more pods than this to look at is not worked out.
const MOST_MATCHED: usize = 10_000;

#[derive(Clone)]
pub struct Portrait {
    pub(super) labels: Arc<Labels>,
    pub constraints: Arc<Constraints>,
    pub(super) rules: Arc<Rules>,
}

#[derive(Default)]
pub struct Census {
    labels: Shared<Labels>,
    constraints: Shared<Constraints>,
    rules: Shared<Rules>,
    /// By the hash of a label or of a replica set's name. A collision only adds pods to look at.
    by_tag: HashMap<u64, HashSet<PodId>>,
    by_peer_rule: HashMap<PeerRule, HashSet<PodId>>,
    hasher: RandomState,
}

/// One copy of each distinct value.
#[derive(Default)]
struct Shared<T>(HashSet<Arc<T>>);

impl<T: Clone + Hash + Eq> Shared<T> {
    fn get(&mut self, value: &T) -> Arc<T> {
        self.0.get(value).cloned().unwrap_or_else(|| {
            let shared = Arc::new(value.clone());
            self.0.insert(shared.clone());
            shared
        })
    }

    fn release(&mut self, value: &Arc<T>) {
        // Ours and the caller's.
        if Arc::strong_count(value) <= 2 {
            self.0.remove(value);
        }
    }
}

impl Census {
    fn tags(&self, pod: &PodState) -> Vec<u64> {
        let labels = pod.portrait.labels.iter();
        let labels = labels.map(|(key, value)| self.tag(key, value));
        let set = pod.replica_set.iter().map(|set| self.tag("", set));
        labels.chain(set).collect()
    }

    fn tag(&self, key: &str, value: &str) -> u64 {
        self.hasher.hash_one((key, value))
    }

    fn tagged(&self, key: &str, value: &str) -> impl ExactSizeIterator<Item = &PodId> + use<'_> {
        let pods = self.by_tag.get(&self.tag(key, value));
        pods.map(HashSet::iter).unwrap_or_default()
    }

    /// Each distinct required affinity or anti-affinity term, with the pods that have it.
    pub fn peer_rules(&self) -> impl Iterator<Item = (&PeerRule, &HashSet<PodId>)> {
        self.by_peer_rule.iter()
    }
}

fn strike<K: Hash + Eq>(index: &mut HashMap<K, HashSet<PodId>>, key: &K, pod: PodId) {
    if let Some(pods) = index.get_mut(key) {
        pods.remove(&pod);
        if pods.is_empty() {
            index.remove(key);
        }
    }
}

impl PodState {
    pub(super) fn is_tenant(&self) -> bool {
        self.portrait.rules.anchor != Some(Stay::Resident)
    }

    pub(super) fn is_leaving(&self) -> bool {
        self.portrait.rules.anchor == Some(Stay::Leaving)
    }

    pub(super) fn is_ready(&self) -> bool {
        self.running_since().is_some() && self.portrait.rules.anchor != Some(Stay::Unready)
    }

    pub(super) fn namespace_and_name(&self) -> (&str, &str) {
        self.path.split_once('/').unwrap_or(("", &self.path))
    }
}

impl Engine {
    pub(in crate::engine) fn portrait(&mut self, pod: &Pod) -> Portrait {
        let census = &mut self.moves.census;
        Portrait {
            labels: census.labels.get(&pod.labels),
            constraints: census.constraints.get(&pod.constraints),
            rules: census.rules.get(&pod.rules),
        }
    }

    /// Call it once the pod is on its node. `is_new` is false if it was there already.
    pub(in crate::engine) fn enrol(&mut self, id: PodId, is_new: bool, now: Seconds) {
        let (census, pod) = (&mut self.moves.census, &self.pods[id]);
        for tag in census.tags(pod) {
            census.by_tag.entry(tag).or_default().insert(id);
        }
        for rule in &pod.portrait.rules.peers {
            let pods = census.by_peer_rule.entry(rule.clone()).or_default();
            pods.insert(id);
        }
        let standing = &mut self.nodes[pod.node].standing;
        if is_new && standing.tenants == 0 {
            standing.in_use_since = now;
        }
        standing.tenants += usize::from(pod.is_tenant());
        standing.holds += usize::from(pod.is_hold());
    }

    pub(in crate::engine) fn strike_off(&mut self, id: PodId, pod: &PodState) {
        let (census, portrait) = (&mut self.moves.census, &pod.portrait);
        for tag in census.tags(pod) {
            strike(&mut census.by_tag, &tag, id);
        }
        for rule in &portrait.rules.peers {
            strike(&mut census.by_peer_rule, rule, id);
        }
        census.labels.release(&portrait.labels);
        census.constraints.release(&portrait.constraints);
        census.rules.release(&portrait.rules);
        let standing = &mut self.nodes[pod.node].standing;
        standing.tenants -= usize::from(pod.is_tenant());
        standing.holds -= usize::from(pod.is_hold());
    }

    /// The pods of any namespace that the selector matches.
    pub(super) fn matching(&self, selector: &Selector) -> Result<Vec<&PodState>, Stay> {
        let census = &self.moves.census;
        let lists = selector.0.iter().filter(|it| it.operator == Operator::In);
        let tagged = lists.map(|rule| {
            let values = rule.values.iter();
            values.map(|value| census.tagged(&rule.key, value))
        });
        let sized = tagged.map(|lists| (lists.clone().map(|it| it.len()).sum::<usize>(), lists));
        let matches = |pod: &&PodState| selector.matches(&pod.portrait.labels);
        match sized.min_by_key(|(size, _)| *size) {
            Some((..=MOST_MATCHED, lists)) => {
                let ids: HashSet<_> = lists.flatten().collect();
                let pods = ids.into_iter().map(|&id| &self.pods[id]);
                Ok(pods.filter(matches).collect())
            }
            None if self.pods.len() <= MOST_MATCHED => {
                Ok(self.pods.iter().filter(matches).collect())
            }
            _ => Err(Stay::Unverifiable),
        }
    }

    /// The pods and holds of a replica set, other than terminating ones.
    pub(super) fn replicas_of<'a>(&'a self, set: &'a str) -> impl Iterator<Item = &'a PodState> {
        let pods = self.moves.census.tagged("", set).map(|&id| &self.pods[id]);
        pods.filter(move |pod| pod.replica_set.as_deref() == Some(set))
    }

    /// The pod as it was reported.
    pub(super) fn likeness(&self, pod: &PodState) -> Pod {
        Pod {
            uid: pod.uid.to_string(),
            name: pod.namespace_and_name().1.to_owned(),
            workload: self.workloads.name(pod.workload).clone(),
            replica_set: pod.replica_set.as_deref().map(String::from),
            request: pod.request,
            labels: Labels::clone(&pod.portrait.labels),
            constraints: Constraints::clone(&pod.portrait.constraints),
            rules: Rules::clone(&pod.portrait.rules),
            ..Pod::default()
        }
    }
}
