//! End-to-end tests: the `plimsoll` binary against a real control plane on loopback.

mod harness;

mod chart;
mod emulate;
mod tooling;
