//! Kubernetes objects as engine types.

pub mod batch;
mod constraints;
mod health;
mod node;
mod pod;
mod requests;
mod rules;
mod workload;

pub use node::node;
pub use pod::{Phase, phase, pod, setup_time};
pub use requests::requests;
pub use rules::volume_rules;
pub use workload::workload;

#[cfg(test)]
fn parsed<T: serde::de::DeserializeOwned>(yaml: &str) -> T {
    crate::api::yaml::parse(yaml).unwrap()
}
