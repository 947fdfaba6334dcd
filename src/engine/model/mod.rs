//! What the engine knows of nodes and pods, in its own units.

mod node;
mod pod;
mod power;
mod resources;
mod rules;
mod selector;

pub use node::{Node, NodeTraits, Taint, TaintEffect};
pub use pod::{Constraints, Pod, Progress, Toleration, Workload};
pub use power::PowerModel;
pub use resources::{GIB, MIB, PerResource, Resource, Resources};
pub use rules::{NodeRules, PeerRule, Rules, SpreadRule, Stay};
pub use selector::{Labels, Operator, PodMatcher, Requirement, Selector};

/// A span of the engine's clock or, as an instant, the span since its epoch.
pub type Seconds = f64;
