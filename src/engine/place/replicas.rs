//! How crowded a host and its zone are with a pod's fellow replicas.

use std::hash::Hash;

use foldhash::{HashMap, HashSet};

use crate::engine::model::Pod;
use crate::engine::state::{NodeId, Nodes, PodState, ZoneId};

#[derive(Default)]
pub struct Replicas(HashMap<Box<str>, Counts>);

#[derive(Default)]
struct Counts {
    by_host: HashMap<NodeId, usize>,
    by_zone: HashMap<ZoneId, usize>,
}

impl Replicas {
    pub fn add(&mut self, pod: &PodState) {
        let Some(set) = &pod.replica_set else { return };
        let counts = self.0.entry(set.clone()).or_default();
        *counts.by_host.entry(pod.node).or_default() += 1;
        if let Some(zone) = pod.zone {
            *counts.by_zone.entry(zone).or_default() += 1;
        }
    }

    pub fn remove(&mut self, pod: &PodState) {
        let Some(set) = &pod.replica_set else { return };
        let Some(counts) = self.0.get_mut(set) else {
            return;
        };
        count_down(&mut counts.by_host, &pod.node);
        if let Some(zone) = &pod.zone {
            count_down(&mut counts.by_zone, zone);
        }
        if counts.by_host.is_empty() {
            self.0.remove(set);
        }
    }

    pub fn around(&self, pod: &Pod, offered: &[NodeId], nodes: &Nodes) -> Option<Crowd<'_>> {
        let counts = self.0.get(pod.replica_set.as_deref()?)?;
        let zones: HashSet<_> = offered.iter().filter_map(|&id| nodes[id].zone).collect();
        // kube-scheduler's weights for its default spread, so that the two agree.
        let weight = |domains: usize| (domains as f64 + 2.0).ln();
        Some(Crowd {
            counts,
            host_weight: weight(offered.len()),
            zone_weight: weight(zones.len()),
        })
    }
}

/// Lowers a count, and forgets it at zero.
pub(super) fn count_down<K: Hash + Eq>(counts: &mut HashMap<K, usize>, key: &K) {
    match counts.get_mut(key) {
        Some(count) if *count > 1 => *count -= 1,
        _ => drop(counts.remove(key)),
    }
}

pub struct Crowd<'a> {
    counts: &'a Counts,
    host_weight: f64,
    zone_weight: f64,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Crowding {
    pub on_host: usize,
    pub in_zone: usize,
    /// Lower is better.
    pub cost: f64,
}

impl Crowd<'_> {
    pub fn at(&self, host: NodeId, zone: Option<ZoneId>) -> Crowding {
        let on_host = self.counts.by_host.get(&host).copied().unwrap_or(0);
        let in_zone = zone.and_then(|zone| self.counts.by_zone.get(&zone));
        let in_zone = in_zone.copied().unwrap_or(0);
        Crowding {
            on_host,
            in_zone,
            cost: on_host as f64 * self.host_weight + in_zone as f64 * self.zone_weight,
        }
    }
}
