//! Kubernetes objects as engine types.

pub mod batch;
mod constraints;
mod node;
mod pod;
mod requests;
mod workload;

pub use node::node;
pub use pod::{Phase, phase, pod};
pub use requests::requests;

#[cfg(test)]
fn parsed<T: serde::de::DeserializeOwned>(yaml: &str) -> T {
    crate::api::yaml::parse(yaml).unwrap()
}
