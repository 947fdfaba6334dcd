//! Whether a node is hot, and for how long it has been.

use super::Reason;
use super::eligible::is_fresh;
use crate::engine::Engine;
use crate::engine::model::{Resource, Seconds};
use crate::engine::state::{NodeId, NodeState};

/// Most of a working set can be file cache, which the kernel takes back when it must. So memory
/// is hot only this close to the limit, or on a node that reports pressure.
const MEMORY_HOT_AT: f64 = 0.95;

/// How long a node has been hot, by samples that were news.
#[derive(Default)]
pub struct Heat {
    stamp: Option<Seconds>,
    pub rounds: usize,
    samples: usize,
}

impl Engine {
    /// Whether the node is hot, by its own sample or by the same hour of earlier days.
    pub(super) fn cause_of_heat(&self, state: &NodeState, now: Seconds) -> Option<Reason> {
        if !is_fresh(&state.gauge, now) || state.node.cordoned {
            return None;
        }
        let (limit, hot_at) = (self.limit(state), self.settings.moves.hot_at);
        let could_be_hot = |it: Resource| state.outlook[it].peak() >= hot_at * limit[it];
        let mut causes = Resource::ALL.into_iter().filter(|&it| could_be_hot(it));
        let cause = causes.rfind(|&resource| {
            // Estimates for new pods are in the outlook, and are no reason to evict.
            let measured = state.gauge.fresh(resource, now).unwrap_or(0.0);
            let present = measured.min(state.outlook[resource].now);
            let hot_at = match resource {
                Resource::Memory if !state.node.traits.ailing => hot_at.max(MEMORY_HOT_AT),
                _ => hot_at,
            };
            let expected = self.coming_peak(state)[resource] - state.outlook[resource].offset;
            present.max(expected) >= hot_at * limit[resource]
        });
        cause.map(Reason::overload_of)
    }

    /// Says whether a new sample has just confirmed that the node has been hot for long enough.
    pub(super) fn take_temperature(&mut self, id: NodeId, is_hot: bool) -> bool {
        let state = &mut self.nodes[id];
        let (heat, stamp) = (&mut state.standing.heat, state.gauge.stamp());
        let is_news = std::mem::replace(&mut heat.stamp, stamp) != stamp;
        (heat.rounds, heat.samples) = match is_hot {
            true => (heat.rounds + 1, heat.samples + usize::from(is_news)),
            false => (0, 0),
        };
        let hot_for = self.settings.moves.hot_for.get();
        is_news && heat.rounds >= hot_for && heat.samples >= hot_for.min(3)
    }
}
