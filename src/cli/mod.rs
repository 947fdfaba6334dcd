//! The command line: one file a command.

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
enum Command {}

impl Cli {
    pub fn run(self) -> anyhow::Result<()> {
        match self.command {}
    }
}
