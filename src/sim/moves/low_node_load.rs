//! Koordinator's LowNodeLoad, re-implemented.

use super::paired::{Classes, Usage, has_room};
use crate::engine::model::{Resource, Resources};
use crate::sim::world::{Cluster, Destination, Eviction, NodeId};

pub fn pass(cluster: &Cluster, usage: &Usage, mut classes: Classes) -> Vec<Eviction> {
    let mean_share = |node| usage.share(cluster, node).cpu + usage.share(cluster, node).memory;
    (classes.hot).sort_by(|&a, &b| mean_share(b).total_cmp(&mean_share(a)));
    let (mut charged, mut evictions) = (usage.nodes.clone(), Vec::new());
    for &from in &classes.hot {
        let mut candidates = Vec::new();
        for binding in cluster.bindings(from) {
            let Some(used) = usage.of_pod(binding.pod) else {
                continue;
            };
            let takes = |&&node: &&NodeId| {
                cluster.fits(cluster.pod(binding.pod), node)
                    && (charged[node] + used).fits_in(classes.limit(cluster, node))
            };
            if let Some(&node) = classes.cold.iter().find(takes) {
                charged[node] += used;
                candidates.push((binding.pod, used));
            }
        }
        let (mut load, limit) = (usage.nodes[from], classes.limit(cluster, from));
        // Newest first among equals.
        candidates.reverse();
        candidates
            .sort_by(|a, b| aptness(b.1, load - limit).total_cmp(&aptness(a.1, load - limit)));
        for (pod, used) in candidates {
            if load.fits_in(limit) || !has_room(classes.room) {
                break;
            }
            (load, classes.room) = (load - used, classes.room - used);
            let to = Destination::Elsewhere;
            evictions.push(Eviction { pod, from, to });
        }
    }
    evictions
}

/// Highest for the smallest pod that removes the whole excess.
fn aptness(used: Resources, excess: Resources) -> f64 {
    let exceeded = Resource::ALL.into_iter().filter(|&it| excess[it] > 0.0);
    let score = |resource| match used[resource] / excess[resource] {
        share @ ..1.0 => share,
        share => 1.0 + share.recip(),
    };
    exceeded.clone().map(score).sum::<f64>() / exceeded.count() as f64
}
