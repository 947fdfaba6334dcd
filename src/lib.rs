//! Plimsoll places Kubernetes pods by what they will use.
//!
//! [`engine`] makes every decision. The other modules feed it from a cluster or
//! from a trace, and import toward it, never out of it.

pub mod api;
pub mod cli;
pub mod cluster;
pub mod controller;
pub mod emulator;
pub mod engine;
pub mod extender;
pub mod sim;
