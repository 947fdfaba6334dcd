//! The command line: one file a command.

mod emulate;
mod output;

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
}

impl Cli {
    pub fn run(self) -> anyhow::Result<()> {
        match self.command {
            Command::Emulate(command) => command.run(),
        }
    }
}
