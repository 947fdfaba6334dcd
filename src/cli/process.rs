//! What the commands that talk to a cluster share: a runtime, logs, signals and the time scale.

use std::io::{self, IsTerminal};

use anyhow::ensure;
use clap::{Args, ValueEnum};
use tokio::signal::unix::{SignalKind, signal};
use tracing_subscriber::EnvFilter;

use crate::cluster::Clock;

/// Runs the task, and does not wait for stray background work after it.
pub fn block_on<T>(task: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
    let runtime = tokio::runtime::Runtime::new()?;
    let result = runtime.block_on(task);
    runtime.shutdown_background();
    result
}

/// Ends on SIGTERM or Ctrl-C. Both are caught from this call on.
pub fn stop_signal() -> io::Result<impl Future<Output = ()>> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}

#[derive(Clone, Copy, ValueEnum)]
pub enum LogFormat {
    Json,
    Text,
}

/// `RUST_LOG` sets the level.
pub fn log_to_stderr(format: LogFormat) {
    // The client would repeat each failure that its callers report once.
    let filter = EnvFilter::try_from_default_env()
        .unwrap_or_else(|_| "warn,plimsoll=info,kube_client=off,kube_runtime=off".into());
    let logs = tracing_subscriber::fmt()
        .with_env_filter(filter)
        .with_writer(io::stderr)
        // Its report of a line that cannot be written would panic, for the same cause.
        .log_internal_errors(false);
    match format {
        LogFormat::Json => logs.json().flatten_event(true).init(),
        LogFormat::Text => logs.with_ansi(io::stderr().is_terminal()).init(),
    }
}

#[derive(Args)]
pub struct TimeScale {
    /// Run the clock this many times faster, for demos and tests
    #[arg(long, value_name = "N", default_value = "1", value_parser = time_scale)]
    time_scale: f64,
}

impl TimeScale {
    pub fn clock(&self) -> Clock {
        Clock {
            scale: self.time_scale,
        }
    }
}

fn time_scale(text: &str) -> anyhow::Result<f64> {
    let scale = text.parse()?;
    ensure!(
        (0.01..=100_000.0).contains(&scale),
        "it must be from 0.01 to 100000"
    );
    Ok(scale)
}
