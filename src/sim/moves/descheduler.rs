//! descheduler's LowNodeUtilization and HighNodeUtilization, re-implemented.

use super::paired::{Classes, Usage, has_room};
use crate::engine::model::Resources;
use crate::sim::world::{Cluster, Destination, Eviction, NodeId};

/// Empties hot nodes down to the high threshold, whatever their pods' sizes.
pub fn low_pass(
    cluster: &Cluster,
    usage: &Usage,
    mut classes: Classes,
    node_fit: bool,
) -> Vec<Eviction> {
    let mut evictions = Vec::new();
    (classes.hot).sort_by(|&a, &b| raw_sum(usage.nodes[b]).total_cmp(&raw_sum(usage.nodes[a])));
    for &node in &classes.hot {
        let (mut load, limit) = (usage.nodes[node], classes.limit(cluster, node));
        for eviction in evictable(cluster, node, node_fit) {
            if load.fits_in(limit) || !has_room(classes.room) {
                break;
            }
            if let Some(used) = usage.of_pod(eviction.pod) {
                (load, classes.room) = (load - used, classes.room - used);
                evictions.push(eviction);
            }
        }
    }
    evictions
}

/// Evicts from the nodes whose requests are under a share, without asking if one can be emptied.
pub fn high_pass(cluster: &Cluster, below: f64, node_fit: bool) -> Vec<Eviction> {
    let capacity = |node: NodeId| cluster.nodes[node].capacity;
    let is_source = |&node: &NodeId| cluster.requested(node).fits_in(capacity(node) * below);
    let (mut sources, mut others): (Vec<_>, Vec<_>) = (0..cluster.nodes.len()).partition(is_source);
    others.retain(|&node| cluster.nodes[node].is_schedulable());
    let unrequested = others
        .iter()
        .map(|&it| capacity(it) - cluster.requested(it));
    let mut room: Resources = unrequested.sum();
    sources.sort_by_key(|&node| raw_sum(cluster.requested(node)).to_bits());
    let pods = (sources.into_iter()).flat_map(|node| evictable(cluster, node, node_fit));
    let take = |eviction: &Eviction| {
        let had_room = has_room(room);
        room -= cluster.pod(eviction.pod).requests;
        had_room
    };
    pods.take_while(take).collect()
}

fn evictable(cluster: &Cluster, from: NodeId, node_fit: bool) -> impl Iterator<Item = Eviction> {
    let fits_elsewhere = move |pod| {
        (0..cluster.nodes.len()).any(|node| node != from && cluster.fits(cluster.pod(pod), node))
    };
    let pods = cluster.bindings(from).iter().map(|binding| binding.pod);
    let to = Destination::Anywhere;
    (pods.filter(move |&pod| !node_fit || fits_elsewhere(pod))).map(move |pod| Eviction {
        pod,
        from,
        to,
    })
}

/// Millicores plus bytes, as descheduler adds them.
fn raw_sum(amount: Resources) -> f64 {
    1000.0 * amount.cpu + amount.memory
}
