//! Decisions. Synchronous, with no Kubernetes client, files or clock: time is an argument.

pub mod model;
