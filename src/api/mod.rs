//! Formats that others write or read: quantities, configuration and wire types.

pub mod conditions;
pub mod config;
pub mod crds;
pub mod extender;
pub mod failure_model;
pub mod graphs;
pub mod manifests;
pub mod objects;
pub mod pod_move;
pub mod prometheus;
pub mod quantity;
pub mod reports;
pub mod supplier;
pub mod text;
pub mod units;
pub mod workflow;
pub mod yaml;
