//! The only place where Kubernetes data becomes engine types, and where state is stored.

mod client;
pub mod clock;
pub mod convert;
mod decisions;
mod events;
pub mod eviction;
pub mod failures;
pub mod forecasts;
pub mod leader;
mod live;
pub mod metrics;
pub mod prometheus;
pub mod replica;
pub mod snapshot;
pub mod state_folder;
pub mod usage;
pub mod watch;

pub use client::connect;
pub use clock::Clock;
pub use events::events;
pub use live::Live;
