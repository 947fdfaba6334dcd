//! Reconcilers of the custom resources. Every replica watches, and only the leader acts.

mod watch;
pub mod workflows;

pub use watch::watch;
