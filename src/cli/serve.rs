//! `plimsoll serve`

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, ensure};
use clap::Args;
use kube::Client;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use super::process::{self, LogFormat, TimeScale};
use crate::api::config::Config;
use crate::api::yaml;
use crate::cluster::leader::Election;
use crate::cluster::prometheus::{self, Prometheus};
use crate::cluster::snapshot::{self, Snapshot};
use crate::cluster::state_folder::StateFolder;
use crate::cluster::{self, Clock, Live, clock, failures, forecasts, replica, usage, watch};
use crate::controller::{self, workflows};
use crate::engine::duration;
use crate::engine::{Engine, Settings, moves};
use crate::extender::{self, Address, TlsFiles};

/// How long a chosen pod may take to be seen bound. A scheduler chooses far faster than it may bind.
const BINDING_INTERVALS: u32 = 8;
const LEAST_BINDING_TIMEOUT: Duration = Duration::from_secs(30);
/// How long calls under way may take to finish at shutdown.
const DRAIN: Duration = Duration::from_secs(2);

#[derive(Args)]
pub struct Serve {
    /// The configuration file
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// The cluster [default: as kubectl finds it, or the pod's own]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// Where to serve everything, without authentication; `:PORT` is every interface
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:8888")]
    listen: Address,
    /// Also serve metrics and probes, and nothing else, here
    #[arg(long, value_name = "ADDR")]
    metrics_listen: Option<Address>,
    /// Also serve the scheduler's calls over HTTPS here
    #[arg(long, value_name = "ADDR", requires_all = ["tls_cert", "tls_key"])]
    tls_listen: Option<Address>,
    /// The certificate chain for --tls-listen, as PEM
    #[arg(long, value_name = "FILE", requires = "tls_listen")]
    tls_cert: Option<PathBuf>,
    /// Its private key, as PEM
    #[arg(long, value_name = "FILE", requires = "tls_listen")]
    tls_key: Option<PathBuf>,
    /// Serve only clients with a certificate from this authority
    #[arg(long, value_name = "FILE", requires = "tls_listen")]
    tls_client_ca: Option<PathBuf>,
    /// Keep history and models here over restarts [default: in memory only]
    #[arg(long, value_name = "DIR")]
    state_dir: Option<PathBuf>,
    /// How often to read usage
    #[arg(long, value_name = "DURATION", default_value = "15s", value_parser = usage_interval)]
    usage_interval: Duration,
    /// Whether to move running pods [default: the configuration's, or shadow]
    #[arg(long, value_enum)]
    rebalance: Option<moves::Mode>,
    /// Read usage, and at start the past week, from this server [default: metrics.k8s.io]
    #[arg(long, value_name = "URL")]
    prometheus: Option<String>,
    #[command(flatten)]
    time_scale: TimeScale,
    /// The name of this replica's pod, needed with `replicas` in the configuration
    #[arg(long, value_name = "NAME", env = "POD_NAME")]
    pod_name: Option<String>,
    #[arg(long, value_enum, default_value = "json")]
    log_format: LogFormat,
}

fn usage_interval(text: &str) -> anyhow::Result<Duration> {
    let interval = duration::parse(text)?;
    let allowed = Duration::from_millis(10)..=Duration::from_secs(3600);
    ensure!(allowed.contains(&interval), "it must be from 10ms to 1h");
    Ok(interval)
}

type Tasks = JoinSet<anyhow::Result<()>>;

impl Serve {
    pub fn run(self) -> anyhow::Result<()> {
        process::log_to_stderr(self.log_format);
        let config: Config = self
            .config
            .as_deref()
            .map(yaml::read)
            .transpose()?
            .unwrap_or_default();
        ensure!(
            config.replicas.is_none() || self.pod_name.is_some(),
            "replicas is configured, so --pod-name or POD_NAME must name this replica's pod"
        );
        ensure!(
            config.failures.signals.is_empty()
                || self.prometheus.is_some()
                || config.prometheus.url.is_some(),
            "failures.signals are Prometheus queries, so --prometheus or prometheus.url must name a server"
        );
        process::block_on(self.serve(config))
    }

    async fn serve(self, config: Config) -> anyhow::Result<()> {
        let stop_signal = process::stop_signal()?;
        let client = cluster::connect(self.kubeconfig.as_deref()).await?;
        let folder = self
            .state_dir
            .as_deref()
            .map(StateFolder::open)
            .transpose()?;
        let clock = self.time_scale.clock();
        let live = Arc::new(Live::new(
            Engine::new(self.settings(&config, clock)),
            clock,
        )?);

        // Listening comes first: until all is known, every node passes.
        let stop = CancellationToken::new();
        let (mut servers, listening) = self.listen(&live, &client, &stop).await?;
        tokio::select! {
            () = stop_signal => tracing::info!("shutting down"),
            Some(ended) = servers.join_next() => return ended?,
            ended = self.follow_cluster(config, &live, &client, folder.as_ref(), listening) => return ended,
        }
        stop.cancel();
        let _ = tokio::time::timeout(DRAIN, controller::moves::hand_back(&client, &live)).await;
        // Before that, the engine may not hold the stored history yet.
        if let Some(folder) = folder.filter(|_| live.is_ready()) {
            folder.checkpoint(&live).await?;
            failures::save(&live, &folder);
        }
        let _ = tokio::time::timeout(DRAIN, servers.join_all()).await;
        Ok(())
    }

    fn settings(&self, config: &Config, clock: Clock) -> Settings {
        let max_workloads = config.history.max_workloads;
        Settings {
            placement: config.placement.clone(),
            moves: moves::Settings {
                rebalance: self.rebalance.unwrap_or(config.moves.rebalance),
                schedulers: config.scheduler_names.clone(),
                ..config.moves.clone()
            },
            failures: config.failures.clone(),
            places_by_forecast: config.forecasts.placement,
            max_workloads: max_workloads.map_or(Settings::default().max_workloads, usize::from),
            usage_interval: clock.span(self.usage_interval),
            binding_timeout: clock
                .span(LEAST_BINDING_TIMEOUT.max(self.usage_interval * BINDING_INTERVALS)),
        }
    }

    async fn listen(
        &self,
        live: &Arc<Live>,
        client: &Client,
        stop: &CancellationToken,
    ) -> anyhow::Result<(Tasks, SocketAddr)> {
        let mut servers = Tasks::new();
        let routes = extender::all_routes(live, client.clone());
        let listener = self.listen.bind("--listen").await?;
        let listening = listener.local_addr()?;
        servers.spawn(extender::serve(listener, routes, stop.clone()));
        if let Some(address) = &self.metrics_listen {
            let (listener, routes) = (
                address.bind("--metrics-listen").await?,
                extender::monitoring_routes(live),
            );
            servers.spawn(extender::serve(listener, routes, stop.clone()));
        }
        if let (Some(address), Some(cert), Some(key)) = (
            &self.tls_listen,
            self.tls_cert.clone(),
            self.tls_key.clone(),
        ) {
            let client_ca = self.tls_client_ca.clone();
            let (listener, routes) = (
                address.bind("--tls-listen").await?,
                extender::scheduler_routes(live),
            );
            servers.spawn(
                TlsFiles {
                    cert,
                    key,
                    client_ca,
                }
                .serve(listener, routes, stop.clone()),
            );
        }
        Ok((servers, listening))
    }

    /// Restores history, then feeds the engine for ever. It returns only if a task has died.
    async fn follow_cluster(
        &self,
        config: Config,
        live: &Arc<Live>,
        client: &Client,
        folder: Option<&StateFolder>,
        listening: SocketAddr,
    ) -> anyhow::Result<()> {
        let source = Prometheus::new(self.prometheus.as_deref(), &config.prometheus)?;
        let own_pod = self.pod_name.clone().unwrap_or_default();
        let mut tasks = Tasks::new();
        clock::set(client).await;
        tasks.spawn(clock::keep_set(client.clone()));
        let replicas = config.replicas.as_ref();
        let mut election = Election::new(client, replicas, own_pod.clone(), listening)?;
        election.round(live).await;
        tasks.spawn(election.run(live.clone()));

        let stored = folder.and_then(StateFolder::load);
        let (copied, monitors) = tokio::join!(
            replica::copy(client, replicas, &own_pod, "/history", snapshot::decode),
            replica::copy(client, replicas, &own_pod, "/failures", failures::decode),
        );
        *live.failures.lock() =
            failures::resume(folder, monitors, config.failures.horizon, live.clock.now());
        failures::load_model(&mut live.failures.lock(), &config.failures);
        let now = live.clock.now();
        let longest = (stored.into_iter().chain(copied))
            .max_by_key(|it| (it.calendar.recent_span(now), it.workloads.len()));
        let Snapshot {
            calendar,
            workloads,
        } = longest.unwrap_or_default();
        tracing::info!(
            workloads = workloads.len(),
            is_saved = folder.is_some(),
            "starting from this history"
        );
        *live.engine.lock() =
            Engine::resume(self.settings(&config, live.clock), calendar, workloads);

        if let Some(scheduler) = config
            .scheduler_names
            .first()
            .filter(|_| config.workflows.enabled)
        {
            tasks.spawn(workflows::run(
                client.clone(),
                live.clone(),
                config.workflows,
                scheduler.clone(),
                self.usage_interval,
            ));
        }
        tasks.spawn(watch::nodes(client.clone(), live.clone()));
        tasks.spawn(watch::pods(
            client.clone(),
            live.clone(),
            config.scheduler_names,
        ));
        let interval = self.usage_interval;
        if config.failures.enabled {
            let source = source
                .clone()
                .filter(|_| !config.failures.signals.is_empty());
            tasks.spawn(failures::keep(
                live.clone(),
                config.failures,
                source,
                folder.cloned(),
                interval,
            ));
            tasks.spawn(failures::count_warnings(client.clone(), live.clone()));
        }
        match source {
            Some(source) => tasks.spawn(prometheus::follow(source, live.clone(), interval)),
            None => tasks.spawn(usage::poll(client.clone(), live.clone(), interval)),
        };
        tasks.spawn(forecasts::keep(
            live.clone(),
            config.forecasts,
            folder.cloned(),
            interval,
        ));
        tasks.spawn(controller::moves::run(
            client.clone(),
            live.clone(),
            self.usage_interval,
        ));
        if let Some(folder) = folder {
            tasks.spawn(
                folder
                    .clone()
                    .keep_saving(live.clone(), self.usage_interval),
            );
        }
        tasks.join_next().await.context("no task was started")??
    }
}
