//! What the engine knows of nodes and pods, in its own units.

mod power;
mod resources;

pub use power::PowerModel;
pub use resources::{GIB, MIB, PerResource, Resource, Resources};

/// A span of the engine's clock or, as an instant, the span since its epoch.
pub type Seconds = f64;
