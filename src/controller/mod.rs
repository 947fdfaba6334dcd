//! Reconcilers of the custom resources. Every replica watches, and only the leader acts.

mod watch;

pub use watch::watch;
