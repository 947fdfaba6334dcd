//! Reconcilers of the custom resources. Every replica watches, and only the leader acts.

pub mod moves;
pub mod workflows;
