//! Judges the nodes' risk of failure each usage interval, and trains on their history.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use futures::StreamExt;
use k8s_openapi::api::core::v1::Event;
use kube::Client;
use kube::runtime::watcher;
use tokio::task::{JoinHandle, block_in_place, spawn_blocking};
use tokio::time::{self, Instant, MissedTickBehavior};

use super::prometheus::{self, Prometheus};
use super::state_folder::StateFolder;
use super::{Live, events, snapshot};
use crate::api::failure_model;
use crate::engine::failure::{self, Model, Monitor, Readings, Settings, Trial};
use crate::engine::model::Seconds;

const FILE: &str = "failures.bin";
const MAGIC: &[u8; 8] = b"PLIMFAIL";
const VERSION: u32 = 1;
/// A log that has grown is saved after this many usage intervals at most.
const INTERVALS_A_SAVE: u32 = 20;
/// While queries fail, the last readings stand for this long, so that one lost answer ends no alarm.
const INTERVALS_TRUSTED: u32 = 10;

pub fn encode(monitor: &Monitor) -> anyhow::Result<Vec<u8>> {
    snapshot::to_sealed(monitor, MAGIC, VERSION)
}

pub fn decode(bytes: &[u8]) -> anyhow::Result<Monitor> {
    snapshot::from_sealed(bytes, MAGIC, VERSION)
}

/// The one with the most recent history, of the stored monitor and those of other replicas.
pub fn resume(
    folder: Option<&StateFolder>,
    copies: Vec<Monitor>,
    horizon: Seconds,
    now: Seconds,
) -> Monitor {
    let stored = folder.and_then(|it| it.read(FILE, "failure history", decode));
    let monitors = copies.into_iter().chain(stored);
    let best = monitors.max_by(|a, b| a.worth(horizon, now).total_cmp(&b.worth(horizon, now)));
    best.unwrap_or_default()
}

/// A model that cannot be used is an error in the log, as placement must go on.
pub fn load_model(monitor: &mut Monitor, settings: &Settings) {
    let Some(path) = &settings.model else { return };
    let configured: Vec<_> = settings.signals.keys().cloned().collect();
    let loaded = failure_model::read(Path::new(path)).and_then(|model| {
        let given = monitor.give_model(model, &configured);
        given.context("failures.signals lacks what it was trained on")
    });
    match loaded {
        Ok(()) => tracing::info!(path, "loaded the failure model"),
        Err(error) => tracing::error!(
            path,
            error = format!("{error:#}"),
            "cannot use failures.model"
        ),
    }
}

/// Says whether it could.
pub fn save(live: &Live, folder: &StateFolder) -> bool {
    let bytes = encode(&live.failures.lock());
    let written = bytes.and_then(|bytes| folder.write(FILE, &bytes));
    if let Err(error) = &written {
        tracing::error!(
            error = format!("{error:#}"),
            "cannot save the failure history"
        );
    }
    written.is_ok()
}

/// Runs for ever.
pub async fn keep(
    live: Arc<Live>,
    settings: Settings,
    source: Option<Prometheus>,
    folder: Option<StateFolder>,
    interval: Duration,
) -> anyhow::Result<()> {
    live.await_ready().await;
    let mut ticks = time::interval(interval);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let (mut training, mut save_at, mut last_problem) = (None, None, None);
    let (mut readings, mut read_at) = (Readings::default(), Instant::now());
    loop {
        ticks.tick().await;
        // In a frozen view, a node that came back would seem to have failed.
        if !live.is_current() {
            continue;
        }
        let (answers, problem) = match &source {
            Some(source) => prometheus::read_signals(source, &settings.signals, interval).await,
            None => (Readings::default(), None),
        };
        if let Some(error) = problem.as_ref().filter(|_| problem != last_problem) {
            tracing::warn!(error, "cannot read a failure signal");
        }
        if problem.is_none() || read_at.elapsed() > interval * INTERVALS_TRUSTED {
            (readings, read_at) = (
                answers,
                if problem.is_none() {
                    Instant::now()
                } else {
                    read_at
                },
            );
        }
        last_problem = problem;
        let ended = training.take_if(|it: &mut JoinHandle<_>| it.is_finished());
        let trained = futures::future::OptionFuture::from(ended)
            .await
            .map(|it| it.unwrap_or_else(|panic| Err(panic.into())));
        let has_news = block_in_place(|| {
            let (mut monitor, now) = (live.failures.lock(), live.clock.now());
            let has_trained = trained.is_some_and(|it| adopt(&mut monitor, it));
            let has_grown = monitor.round(&mut live.engine.lock(), &readings, now);
            if monitor.review(settings.horizon, now) && training.is_none() {
                let (log, horizon) = (monitor.log().clone(), settings.horizon);
                training = Some(spawn_blocking(move || {
                    let one_thread = rayon::ThreadPoolBuilder::new().num_threads(1).build()?;
                    one_thread.install(|| failure::train(&log, horizon, 1))
                }));
            }
            *live.failure_summary.lock() = monitor.summary();
            has_grown || has_trained
        });
        let is_due = save_at.take_if(|at| *at <= Instant::now()).is_some();
        let has_failed =
            is_due && (folder.as_ref()).is_some_and(|it| !block_in_place(|| save(&live, it)));
        if has_news || has_failed {
            save_at.get_or_insert(Instant::now() + interval * INTERVALS_A_SAVE);
        }
    }
}

fn adopt(monitor: &mut Monitor, trained: anyhow::Result<(Model, Trial)>) -> bool {
    match &trained {
        Ok((_, trial)) => {
            tracing::info!(%trial, is_in_use = trial.is_won(), "trained a failure model")
        }
        Err(error) => tracing::info!(cause = format!("{error:#}"), "no new failure model"),
    }
    trained.map(|it| monitor.adopt(it)).is_ok()
}

/// Counts Warning events about nodes, such as those of node-problem-detector. Runs for ever.
pub async fn count_warnings(client: Client, live: Arc<Live>) -> anyhow::Result<()> {
    let config = watcher::Config::default().fields("involvedObject.kind=Node,type=Warning");
    let mut events = events::<Event>(client, config, None);
    while let Some(event) = events.next().await {
        // A repeat comes as a change to the same event.
        if let watcher::Event::Apply(event) = event {
            let node = event.involved_object.name.unwrap_or_default();
            live.engine.lock().note_warning(&node);
        }
    }
    anyhow::bail!("the watch of events has ended")
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Written by format 1: 40 nodes over 120 days, and the model that was trained on them.
    const FORMAT_1: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/data/failures-v1.bin");

    #[test]
    fn stored_failure_history_opens_whole() {
        let bytes = std::fs::read(FORMAT_1).unwrap();
        let monitor = decode(&bytes).unwrap();
        assert!(monitor.summary().has_model);
        assert_eq!(
            (monitor.log().machines.len(), monitor.log().failures()),
            (40, 60)
        );
        assert_eq!(encode(&monitor).unwrap(), bytes);
        assert!(decode(&bytes[..bytes.len() - 1]).is_err());
    }
}
