//! Policies that move pods: the peers' rebalancers, and the consolidators of the literature.
//! Plimsoll's own moves are the engine's.

pub mod consolidator;
mod descheduler;
mod detector;
mod low_node_load;
mod paired;
pub mod reproduce;

pub use paired::{knobs, pair};

/// What a policy may move pods for.
#[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd)]
pub enum Moving {
    #[default]
    Never,
    Rebalance,
    /// And rebalance.
    Consolidate,
}

#[cfg(test)]
mod check_values;
