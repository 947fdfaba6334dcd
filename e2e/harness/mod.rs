//! A real control plane on loopback, shared by the tests, the demo and the benchmarks.
//!
//! Calls block, and panic with the cause when they fail.

// Each target uses its own part.
#![allow(dead_code)]

pub mod api;
pub mod chart;
pub mod cluster;
pub mod emulator;
pub mod http;
pub mod objects;
pub mod prometheus;
pub mod relay;
pub mod replay;
pub mod sandbox;
pub mod scheduler;
pub mod serve;
pub mod tools;

use std::thread::sleep;
use std::time::{Duration, Instant};

/// Long enough for a busy machine: only a failure waits this long.
const PATIENCE: Duration = Duration::from_secs(120);

/// Polls until `probe` gives a value.
#[track_caller]
pub fn wait_for<T>(what: &str, mut probe: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(value) = probe() {
            return value;
        }
        assert!(start.elapsed() < PATIENCE, "gave up waiting for {what}");
        sleep((start.elapsed() / 4).clamp(Duration::from_millis(20), Duration::from_millis(250)));
    }
}

#[track_caller]
pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    wait_for(what, || holds().then_some(()));
}
