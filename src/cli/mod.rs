//! The command line: one file a command.

mod compare;
mod emulate;
mod explain;
mod failures;
mod forecast;
mod incidents;
pub mod output;
mod plan;
mod process;
mod record;
mod replay;
mod report;
mod reproduce;
mod serve;
mod simulate;
mod status;
mod target;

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
    /// Watch a cluster and answer kube-scheduler's filter and prioritize calls
    Serve(serve::Serve),
    /// Show why a pod went to its node, and why not to the others
    Explain(explain::Explain),
    /// Show each node's requests, usage, expected peak and overload risk
    Status(status::Status),
    /// Add emulated nodes to a cluster, run their pods and serve their usage
    Emulate(emulate::Emulate),
    /// Replay a usage trace under one policy
    Simulate(simulate::Simulate),
    /// Replay a usage trace under a policy and under each peer at its best settings
    Compare(compare::Compare),
    /// Plan Workflows over EdgeSuppliers, without a cluster
    Plan(plan::Plan),
    /// Write the usage that Prometheus holds to a trace
    Record(record::Record),
    /// Test each forecast model on the end of a usage trace
    Forecast(forecast::Forecast),
    /// Train or evaluate a model of node failures, on files
    #[command(subcommand)]
    Failures(failures::Failures),
    /// Rerun the experiment of a paper that Plimsoll draws on
    #[command(subcommand)]
    Reproduce(reproduce::Paper),
}

impl Cli {
    pub fn run(self) -> anyhow::Result<()> {
        match self.command {
            Command::Serve(command) => command.run(),
            Command::Explain(command) => command.run(),
            Command::Status(command) => command.run(),
            Command::Emulate(command) => command.run(),
            Command::Simulate(command) => command.run(),
            Command::Compare(command) => command.run(),
            Command::Plan(command) => command.run(),
            Command::Record(command) => command.run(),
            Command::Forecast(command) => command.run(),
            Command::Failures(command) => command.run(),
            Command::Reproduce(paper) => paper.run(),
        }
    }
}
