//! Reconcilers of the custom resources. Every replica watches, and only the leader acts.

pub mod moves;
mod watch;
pub mod workflows;

pub use watch::watch;
