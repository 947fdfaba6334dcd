//! End-to-end tests: the `plimsoll` binary against a real control plane on loopback.

mod harness;

mod agreement;
mod chart;
mod deployment;
mod emulate;
mod field_cases;
mod install;
mod leader;
mod monitoring;
mod moves;
mod operation;
mod outages;
mod preferences;
mod prometheus;
mod requests;
#[cfg(target_os = "linux")]
mod soak;
mod stage;
mod tooling;
mod workflows;
