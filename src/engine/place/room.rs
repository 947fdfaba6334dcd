//! The worth of unrequested room.
//!
//! A pod can only go where its requests fit. If quiet pods take all that room on the cool
//! nodes, the next busy pod is left with the hot ones. So where there is risk to avoid,
//! the last of a node's room has a price.

use crate::engine::model::{Resource, Resources};
use crate::engine::settings::Profile;
use crate::engine::state::NodeState;

/// Room is free until this share of a node is requested. Its price then rises as a cube.
const FREE_UNTIL: f64 = 0.4;
/// The most that the last room costs, in risk per whole node: as much as load does at 84%.
const HIGHEST_PRICE: f64 = 0.5;

#[derive(Clone, Copy)]
pub struct RoomPrice(f64);

impl RoomPrice {
    /// What a busy pod would pay for being sent to one of these nodes at random.
    pub fn among<'a>(
        nodes: impl ExactSizeIterator<Item = &'a NodeState>,
        profile: Profile,
    ) -> Self {
        if profile == Profile::Pack {
            return Self(0.0);
        }
        let count = nodes.len().max(1) as f64;
        let outlooks = nodes.flat_map(|node| Resource::ALL.map(|it| &node.outlook[it]));
        let slopes: f64 = outlooks.map(|it| it.slope * it.allocatable).sum();
        Self((slopes / count).min(HIGHEST_PRICE))
    }

    /// The cost of the room that `request` takes on the node, in units of risk.
    pub fn of(self, request: Resources, node: &NodeState) -> f64 {
        let taken = Resource::ALL.map(|resource| {
            let outlook = &node.outlook[resource];
            let cost_up_to = |requested: f64| {
                let share = (requested / outlook.allocatable).clamp(FREE_UNTIL, 1.0);
                ((share - FREE_UNTIL) / (1.0 - FREE_UNTIL)).powi(4) * (1.0 - FREE_UNTIL) / 4.0
            };
            cost_up_to(outlook.requested + request[resource]) - cost_up_to(outlook.requested)
        });
        self.0 * (taken[0] + taken[1])
    }
}
