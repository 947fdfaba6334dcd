//! Whether kube-scheduler would let a pod's replacement onto a node.
//!
//! Moves under way may end in any order, so each doubt counts against the move: a hold
//! repels and crowds like a pod, but only a pod that is staying attracts or evens a spread.

use foldhash::{HashMap, HashSet};

use crate::engine::Engine;
use crate::engine::model::{Node, PeerRule, Selector, SpreadRule, Stay};
use crate::engine::state::{NodeState, PodState, Stage};

/// A volume's node affinity: a node must match one of these.
pub type VolumeRule = Vec<Selector>;

/// Everything that bounds where one pod may go.
pub struct Fence<'a> {
    engine: &'a Engine,
    pod: &'a PodState,
    volumes: &'a [VolumeRule],
    domains: Vec<Domains<'a>>,
}

/// Values of one node label that the pod must be in, or out of.
struct Domains<'a> {
    key: &'a str,
    values: HashSet<&'a str>,
    are_barred: bool,
}

impl Fence<'_> {
    /// The quick checks: room by requests, and all that depends on the node's labels and taints.
    pub fn admits(&self, state: &NodeState) -> bool {
        let (pod, node) = (self.pod, &state.node);
        let within = |domains: &Domains| {
            let value = node.labels.get(domains.key);
            value.is_some_and(|it| domains.values.contains(&**it)) != domains.are_barred
        };
        let reaches = |rule: &VolumeRule| rule.iter().any(|term| term.matches(&node.labels));
        (state.requested() + pod.request).fits_in(node.allocatable)
            && state.pods.len() < node.max_pods
            && pod.portrait.constraints.allow(node)
            && self.volumes.iter().all(reaches)
            && self.domains.iter().all(within)
    }

    /// The checks that read the node's pods: host ports and other resources.
    pub fn has_room_on(&self, state: &NodeState) -> bool {
        let rules = &self.pod.portrait.rules;
        let others = || (state.pods.iter()).map(|&id| &self.engine.pods[id].portrait.rules);
        let is_free = |port| others().all(|other| !other.host_ports.contains(port));
        let fits = |(name, &wanted): (&String, &u64)| {
            let taken = others().filter_map(|other| other.other_requests.get(name));
            let total = taken.fold(wanted, |sum, &it| sum.saturating_add(it));
            (state.node.rules.other_allocatable.get(name)).is_some_and(|&room| total <= room)
        };
        rules.host_ports.iter().all(is_free) && rules.other_requests.iter().all(fits)
    }
}

fn covers(rule: &PeerRule, pod: &PodState) -> bool {
    let namespace = pod.namespace_and_name().0;
    rule.pods.iter().any(|matcher| {
        matcher.namespace.as_ref().is_none_or(|it| it == namespace)
            && matcher.selector.matches(&pod.portrait.labels)
    })
}

impl Engine {
    /// Tells the engine where the volumes of a pod in [`Round::unknown_volumes`] can be reached.
    ///
    /// [`Round::unknown_volumes`]: super::Round::unknown_volumes
    pub fn set_volumes(&mut self, uid: &str, rules: Vec<VolumeRule>) {
        self.moves.volumes.insert(uid.into(), Some(rules));
    }

    pub(super) fn fence<'a>(&'a self, pod: &'a PodState) -> Result<Fence<'a>, Stay> {
        let rules = &*pod.portrait.rules;
        let mut domains = self.bounds_from_others(pod);
        for rule in &rules.peers {
            let mut peers = Vec::new();
            for matcher in &rule.pods {
                peers.extend(self.matching(&matcher.selector)?);
            }
            // The scheduler wants one pod to match all the affinity terms at once.
            let attractions = rules.peers.iter().filter(|it| !it.repels);
            let attracts = |peer| attractions.clone().all(|it| covers(it, peer));
            peers.retain(|&peer| match rule.repels {
                true => covers(rule, peer) && peer.uid != pod.uid,
                false => attracts(peer) && peer.uid != pod.uid && self.is_staying(peer),
            });
            domains.push(self.domains_of(&rule.topology_key, peers, rule.repels));
        }
        for rule in &rules.spreads {
            domains.push(self.even_domains(pod, rule)?);
        }
        Ok(Fence {
            engine: self,
            pod,
            volumes: self.volumes_of(pod)?,
            domains,
        })
    }

    fn volumes_of(&self, pod: &PodState) -> Result<&[VolumeRule], Stay> {
        let claims = &pod.portrait.rules.claims;
        if claims.is_empty() {
            return Ok(&[]);
        }
        // Most volumes attach to one node at a time, so the replacement could not start.
        let shares = |other: &PodState| {
            other.uid != pod.uid
                && other.namespace_and_name().0 == pod.namespace_and_name().0
                && (other.portrait.rules.claims.iter()).any(|it| claims.contains(it))
        };
        if self.pods_on(&self.nodes[pod.node]).any(shares) {
            return Err(Stay::SharedVolume);
        }
        let known = self.moves.volumes.get(&pod.uid);
        known.and_then(Option::as_deref).ok_or(Stay::UnknownVolumes)
    }

    /// Other pods' terms: it may not join one that shuns it, nor desert one that needs it.
    fn bounds_from_others<'a>(&'a self, pod: &'a PodState) -> Vec<Domains<'a>> {
        let about_pod = |(rule, _): &(&PeerRule, _)| covers(rule, pod);
        let rules = self.moves.census.peer_rules().filter(about_pod);
        let bound = |(rule, holders): (&'a PeerRule, &'a HashSet<_>)| {
            let holders = holders.iter().map(|&id| &self.pods[id]);
            let others = holders.filter(|other| other.uid != pod.uid);
            let theirs = self.domains_of(&rule.topology_key, others, true);
            if rule.repels {
                return Some(theirs);
            }
            let own = self.domains_of(&rule.topology_key, [pod], false);
            (!own.values.is_disjoint(&theirs.values)).then_some(own)
        };
        rules.filter_map(bound).collect()
    }

    fn domains_of<'a>(
        &'a self,
        key: &'a str,
        pods: impl IntoIterator<Item = &'a PodState>,
        are_barred: bool,
    ) -> Domains<'a> {
        let value = |pod: &PodState| Some(&**self.nodes[pod.node].node.labels.get(key)?);
        Domains {
            key,
            values: pods.into_iter().filter_map(value).collect(),
            are_barred,
        }
    }

    /// The domains in which one more pod stays within the allowed skew.
    fn even_domains<'a>(
        &'a self,
        pod: &PodState,
        rule: &'a SpreadRule,
    ) -> Result<Domains<'a>, Stay> {
        let (constraints, spreads) = (&pod.portrait.constraints, &pod.portrait.rules.spreads);
        let domain = |node: &'a Node| {
            let has_key = |it: &SpreadRule| node.labels.contains_key(&it.topology_key);
            let counts = (spreads.len() == 1 || spreads.iter().all(has_key))
                && (!rule.honours_selectors || constraints.select(node))
                && (!rule.honours_taints || constraints.tolerate(node));
            Some(&**node.labels.get(&rule.topology_key).filter(|_| counts)?)
        };
        let domains = self.nodes.listed().filter_map(|(_, it)| domain(&it.node));
        // How many each may come to hold, at least and at most.
        let mut counts: HashMap<_, _> = domains.map(|value| (value, (0, 0))).collect();
        for other in self.matching(&rule.selector)? {
            let is_counted = other.uid != pod.uid
                && !other.is_leaving()
                && other.namespace_and_name().0 == pod.namespace_and_name().0;
            let value = domain(&self.nodes[other.node].node).filter(|_| is_counted);
            if let Some((least, most)) = value.and_then(|it| counts.get_mut(it)) {
                *least += usize::from(self.is_staying(other));
                *most += 1;
            }
        }
        let fewest = counts.values().map(|(least, _)| *least).min();
        let fewest = fewest.filter(|_| counts.len() >= rule.min_domains);
        let own = usize::from(rule.selector.matches(&pod.portrait.labels));
        counts.retain(|_, (_, most)| *most + own <= fewest.unwrap_or(0) + rule.max_skew);
        Ok(Domains {
            key: &rule.topology_key,
            values: counts.into_keys().collect(),
            are_barred: false,
        })
    }

    pub(super) fn is_staying(&self, pod: &PodState) -> bool {
        matches!(pod.stage, Stage::Bound { .. })
            && !pod.is_leaving()
            && !self.moves.book.open.contains_key(&*pod.uid)
    }

    pub(super) fn pods_on<'a>(
        &'a self,
        state: &'a NodeState,
    ) -> impl Iterator<Item = &'a PodState> + Clone {
        state.pods.iter().map(|&id| &self.pods[id])
    }
}
