//! The command line: one file a command.

mod compare;
mod emulate;
mod output;
mod replay;
mod report;
mod simulate;

use clap::{Parser, Subcommand};

/// Places Kubernetes pods by what they will use.
#[derive(Parser)]
#[command(name = "plimsoll", version)]
pub struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Add emulated nodes to a cluster, run their pods and serve their usage
    Emulate(emulate::Emulate),
    /// Replay a usage trace under one policy
    Simulate(simulate::Simulate),
    /// Replay a usage trace under a policy and under each peer at its best settings
    Compare(compare::Compare),
}

impl Cli {
    pub fn run(self) -> anyhow::Result<()> {
        match self.command {
            Command::Emulate(command) => command.run(),
            Command::Simulate(command) => command.run(),
            Command::Compare(command) => command.run(),
        }
    }
}
