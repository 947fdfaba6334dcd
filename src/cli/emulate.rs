//! `plimsoll emulate`

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, ensure};
use clap::Args;
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Client, Config};
use tokio::signal::unix::{SignalKind, signal};

use super::output::{Output, table};
use crate::emulator::{self, Report, ServicePort};
use crate::sim::fleet::Fleet;
use crate::sim::trace::{self, Trace, builtin};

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
    /// Seeds the built-in trace
    #[arg(long, value_name = "N", default_value_t = 1)]
    seed: u64,
    /// Emulated seconds in a real one
    #[arg(long, value_name = "N", default_value_t = 1.0)]
    time_scale: f64,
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
    #[arg(long, value_name = "DURATION", default_value = "10s", value_parser = humantime::parse_duration)]
    heartbeat: Duration,
    #[command(flatten)]
    output: Output,
}

impl Emulate {
    pub fn run(self) -> anyhow::Result<()> {
        ensure!(
            (0.001..=100_000.0).contains(&self.time_scale),
            "--time-scale must be between 0.001 and 100000"
        );
        ensure!(
            (1..=86_400).contains(&self.heartbeat.as_secs()),
            "--heartbeat must be between 1s and 1d"
        );
        let options = emulator::Options {
            fleet: Fleet::load(&self.fleet)?,
            trace: match &self.trace {
                Some(path) => Trace::read(path, &trace::Options::default())?,
                None => builtin::generate(self.seed, builtin::Size::default()),
            },
            time_scale: self.time_scale,
            taint: self.taint,
            heartbeat: self.heartbeat,
            listen: self.listen,
            service: self.service.clone(),
        };
        tracing_subscriber::fmt()
            .with_writer(std::io::stderr)
            .with_ansi(false)
            .init();
        let report = tokio::runtime::Runtime::new()?.block_on(async {
            let mut interrupt = signal(SignalKind::interrupt())?;
            let mut terminate = signal(SignalKind::terminate())?;
            let stop = async {
                tokio::select! { _ = interrupt.recv() => {}, _ = terminate.recv() => {} }
            };
            emulator::run(self.client().await?, options, stop).await
        })?;
        self.output.print(&report, describe)
    }

    async fn client(&self) -> anyhow::Result<Client> {
        let config = match &self.kubeconfig {
            Some(path) => {
                let file = Kubeconfig::read_from(path)?;
                Config::from_custom_kubeconfig(file, &KubeConfigOptions::default()).await?
            }
            None => Config::incluster().context("--in-cluster works only in a pod")?,
        };
        Ok(Client::try_from(config)?)
    }
}

fn describe(report: &Report) -> String {
    let rows = report.nodes.iter().map(|node| {
        vec![
            node.name.clone(),
            format!("{:.0}%", 100.0 * node.peak_demand.cpu / node.capacity.cpu),
            format!(
                "{:.0}%",
                100.0 * node.peak_demand.memory / node.capacity.memory
            ),
            format!("{:.0}", node.overload_minutes),
        ]
    });
    table(
        &["NODE", "PEAK CPU", "PEAK MEMORY", "OVERLOAD MINUTES"],
        rows,
    )
}
