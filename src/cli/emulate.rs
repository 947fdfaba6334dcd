//! `plimsoll emulate`

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, ensure};
use clap::Args;
use kube::{Client, Config};

use super::incidents::IncidentArgs;
use super::output::{Output, percent, table};
use super::process::{self, LogFormat, TimeScale};
use crate::cluster;
use crate::emulator::{self, Report, ServicePort};
use crate::engine::duration;
use crate::sim::fleet::Fleet;
use crate::sim::trace::{self, Trace, builtin};

/// Nodes fail for this long, on the emulated clock.
const FAILING_FOR: f64 = 90.0 * trace::DAY;

#[derive(Args)]
pub struct Emulate {
    /// The cluster to add nodes to. There is no default, so that it is never your real one by accident
    #[arg(long, value_name = "FILE", required_unless_present = "in_cluster")]
    kubeconfig: Option<PathBuf>,
    /// Add them to the cluster that this pod runs in
    #[arg(long, conflicts_with = "kubeconfig")]
    in_cluster: bool,
    /// A named fleet, such as demo, or a fleet file
    #[arg(long, value_name = "NAME|FILE")]
    fleet: String,
    /// The usage to play [default: the built-in trace]
    #[arg(long, value_name = "PATH")]
    trace: Option<PathBuf>,
    /// Seeds the built-in trace, and failures
    #[arg(long, value_name = "N", default_value_t = 1)]
    seed: u64,
    #[command(flatten)]
    time_scale: TimeScale,
    /// Taint the nodes with plimsoll.dev/emulated=true:NoSchedule, to keep real pods off
    #[arg(long)]
    taint: bool,
    /// Where to serve metrics.k8s.io
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:0")]
    listen: SocketAddr,
    /// A Service that leads to --listen [default: the API server's own loopback]
    #[arg(long, value_name = "NAMESPACE/NAME:PORT", requires = "listen")]
    service: Option<ServicePort>,
    /// How often each node renews its lease
    #[arg(long, value_name = "DURATION", default_value = "10s", value_parser = duration::parse)]
    heartbeat: Duration,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    incidents: IncidentArgs,
}

impl Emulate {
    pub fn run(self) -> anyhow::Result<()> {
        process::log_to_stderr(LogFormat::Text);
        ensure!(
            (1..=86_400).contains(&self.heartbeat.as_secs()),
            "--heartbeat must be between 1s and 1d"
        );
        let fleet = Fleet::load(&self.fleet)?;
        let options = emulator::Options {
            incidents: self
                .incidents
                .draw(fleet.nodes.len(), FAILING_FOR, self.seed)?,
            fleet,
            trace: match &self.trace {
                Some(path) => Trace::read(path, &trace::Options::default())?,
                None => builtin::generate(self.seed, builtin::Size::default()),
            },
            time_scale: self.time_scale.clock().scale,
            taint: self.taint,
            heartbeat: self.heartbeat,
            listen: self.listen,
            service: self.service.clone(),
        };
        let report = process::block_on(async {
            let stop = process::stop_signal()?;
            emulator::run(self.client().await?, options, stop).await
        })?;
        self.output.print(&report, describe)
    }

    async fn client(&self) -> anyhow::Result<Client> {
        match &self.kubeconfig {
            Some(path) => cluster::connect(Some(path)).await,
            None => {
                let config = Config::incluster().context("--in-cluster works only in a pod")?;
                Ok(config.try_into()?)
            }
        }
    }
}

fn describe(report: &Report) -> String {
    let rows = report.nodes.iter().map(|node| {
        vec![
            node.name.clone(),
            percent(node.peak_demand.cpu / node.capacity.cpu),
            percent(node.peak_demand.memory / node.capacity.memory),
            format!("{:.0}", node.overload_minutes),
        ]
    });
    table(
        &["NODE", "PEAK CPU", "PEAK MEMORY", "OVERLOAD MINUTES"],
        rows,
    )
}
