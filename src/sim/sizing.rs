//! How many nodes a trace needs.

use super::fleet::Fleet;
use super::trace::Trace;
use crate::engine::model::Resources;

pub const DEFAULT_LOAD: f64 = 0.75;

/// Requests never pack perfectly, so a default fleet leaves them this share of it.
const REQUEST_FILL: f64 = 0.8;

/// The 99th percentile of total demand over the steps, by nearest rank.
pub fn p99_demand(trace: &Trace) -> Resources {
    let totals = trace.totals(|_, demand| demand);
    Resources::from_fn(|resource| {
        let mut amounts: Vec<f64> = totals.iter().map(|total| total[resource]).collect();
        let rank = (amounts.len() * 99).div_ceil(100) - 1;
        *amounts.select_nth_unstable_by(rank, f64::total_cmp).1
    })
}

/// The share of the fleet that the p99 of demand fills.
pub fn load(trace: &Trace, fleet: &Fleet) -> Resources {
    let (demand, capacity) = (p99_demand(trace), fleet.capacity());
    Resources::from_fn(|resource| demand[resource] / capacity[resource])
}

/// The fewest nodes of which the p99 of demand fills at most `load`, in both resources.
pub fn nodes_for_load(trace: &Trace, node: Resources, load: f64) -> usize {
    nodes_to_hold(p99_demand(trace), node * load)
}

/// The default load, or more nodes if the pods' requests need them.
pub fn default_nodes(trace: &Trace, node: Resources) -> usize {
    let requested = trace.totals(|pod, _| pod.requests);
    let peak = requested.into_iter().fold(Resources::ZERO, Resources::max);
    nodes_for_load(trace, node, DEFAULT_LOAD).max(nodes_to_hold(peak, node * REQUEST_FILL))
}

fn nodes_to_hold(total: Resources, each: Resources) -> usize {
    let nodes = (total.cpu / each.cpu).max(total.memory / each.memory);
    (nodes.ceil() as usize).max(1)
}

/// For example, "25 nodes (p99 demand fills 73% of CPU and 24% of memory)".
pub fn describe(nodes: usize, load: Resources) -> String {
    let Resources { cpu, memory } = load * 100.0;
    let noun = if nodes == 1 { "node" } else { "nodes" };
    format!("{nodes} {noun} (p99 demand fills {cpu:.0}% of CPU and {memory:.0}% of memory)")
}
