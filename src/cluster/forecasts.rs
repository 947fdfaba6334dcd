//! Keeps the nodes' forecasts fresh and the models trained, on one thread of its own.

use std::ops::Range;
use std::sync::Arc;
use std::thread::sleep;
use std::time::{Duration, Instant};

use tokio::sync::oneshot;

use super::state_folder::StateFolder;
use super::{Live, metrics, snapshot};
use crate::api::config::Forecasts;
use crate::engine::forecast::{Effort, FleetForecaster, HOUR, Usage};
use crate::engine::model::PerResource;
use crate::engine::moves::Turns;

const MODELS: &str = "models.bin";
const MAGIC: &[u8; 8] = b"PLIMMODL";
const VERSION: u32 = 1;
/// Forecasts are made anew after this many usage intervals.
const INTERVALS_A_ROUND: u32 = 4;
/// Training rests after working this long.
const WORK_SLICE: Duration = Duration::from_millis(5);

/// Runs for ever.
pub async fn keep(
    live: Arc<Live>,
    settings: Forecasts,
    folder: Option<StateFolder>,
    interval: Duration,
) -> anyhow::Result<()> {
    live.await_ready().await;
    let (alive, ended) = oneshot::channel::<()>();
    std::thread::Builder::new()
        .name("forecasts".into())
        .spawn(move || {
            let _alive = alive;
            let stored = folder
                .as_ref()
                .and_then(|it| it.read(MODELS, "model file", decode));
            let mut worker = Worker::new(&live, settings, interval * INTERVALS_A_ROUND);
            worker.models = stored.unwrap_or_default();
            loop {
                worker.round();
                if worker.train_if_due() {
                    let save =
                        |folder: &StateFolder| folder.write(MODELS, &encode(&worker.models)?);
                    if let Some(Err(error)) = folder.as_ref().map(save) {
                        tracing::error!(error = format!("{error:#}"), "cannot save models");
                    }
                } else {
                    sleep(worker.next_round.saturating_duration_since(Instant::now()));
                }
            }
        })?;
    // Placement does not need forecasts, so it goes on.
    let _ = ended.await;
    tracing::error!("forecasting has stopped");
    std::future::pending().await
}

pub struct Worker<'a> {
    live: &'a Live,
    settings: Forecasts,
    period: Duration,
    next_round: Instant,
    models: FleetForecaster,
    /// How many backfills had ended when training last began.
    backfills: u64,
    /// After a failure, training waits until this bucket.
    rests_until: usize,
}

impl<'a> Worker<'a> {
    pub fn new(live: &'a Live, settings: Forecasts, period: Duration) -> Self {
        Self {
            live,
            settings,
            period,
            next_round: Instant::now(),
            models: FleetForecaster::default(),
            backfills: 0,
            rests_until: 0,
        }
    }

    /// Scores the buckets that have closed, and forecasts every node.
    pub fn round(&mut self) {
        let (live, pinned, start) = (self.live, self.settings.model, Instant::now());
        if !self.models.is_scored(&live.engine.lock().closed_buckets()) {
            let (series, history) = self.sample();
            if !series.is_empty() {
                let peaks = self.models.score(&series, &history, pinned);
                live.metrics.forecasts.show_peaks(peaks);
            }
        }
        let bound = live.engine.lock().node_index_bound();
        for first in (0..bound).step_by(FleetForecaster::BATCH) {
            let (mut nodes, now) = (Vec::new(), live.clock.now());
            live.in_turns(|engine, index| {
                nodes.push(engine.node_usage(first + index, now));
                nodes.len() < FleetForecaster::BATCH
            });
            let forecasts = self.models.forecast(&nodes, pinned);
            live.in_turns(|engine, index| {
                engine.set_forecast(first + index, forecasts[index]);
                index + 1 < forecasts.len()
            });
        }
        let standings = PerResource::from_fn(|it| self.models.standing(it, pinned));
        live.metrics.forecasts.show_standings(&standings);
        *live.standings.lock() = Some(standings);
        // Under a fast clock, rounds still leave most of the core free.
        self.next_round = start + self.period.max(10 * start.elapsed());
    }

    /// Says whether new models are in use. Rounds go on meanwhile, with the old ones.
    pub fn train_if_due(&mut self) -> bool {
        let metrics = &self.live.metrics;
        let backfills = metrics.backfills.with_label_values(&["ok"]).get();
        let history = self.live.engine.lock().closed_buckets();
        let is_due = self.models.is_due(&history, backfills != self.backfills);
        if !is_due || history.end < self.rests_until || self.settings.training_cpu.0 == 0.0 {
            return false;
        }
        let (series, history) = self.sample();
        if series.is_empty() {
            return false;
        }
        let (mut awake_since, end) = (Instant::now(), history.end);
        let mut pause = || {
            let worked = awake_since.elapsed();
            if worked >= WORK_SLICE {
                metrics
                    .forecasts
                    .training_seconds
                    .inc_by(worked.as_secs_f64());
                sleep(worked.mul_f64(1.0 / self.settings.training_cpu.0 - 1.0));
                if Instant::now() >= self.next_round {
                    self.round();
                }
                awake_since = Instant::now();
            }
        };
        let trained = FleetForecaster::train(&series, history, Effort::default(), &mut pause);
        metrics::count(&metrics.forecasts.trainings, &trained);
        self.backfills = backfills;
        match trained {
            Ok(models) => {
                tracing::info!(nodes = series.len(), "trained the forecast models");
                self.models = models;
                true
            }
            Err(error) => {
                tracing::warn!(
                    error = format!("{error:#}"),
                    "cannot train the forecast models"
                );
                self.rests_until = end + HOUR;
                false
            }
        }
    }

    fn sample(&self) -> (Vec<Usage>, Range<usize>) {
        let (mut series, now) = (Vec::new(), self.live.clock.now());
        let mut engine = self.live.engine.lock();
        let history = engine.closed_buckets();
        for index in engine.forecast_sample() {
            series.extend(engine.measured_usage(index, now));
            // One node takes as long as a placement.
            engine.pause();
        }
        (series, history)
    }
}

fn encode(models: &FleetForecaster) -> anyhow::Result<Vec<u8>> {
    snapshot::to_sealed(models, MAGIC, VERSION)
}

fn decode(bytes: &[u8]) -> anyhow::Result<FleetForecaster> {
    snapshot::from_sealed(bytes, MAGIC, VERSION)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::engine::forecast::Model;

    /// Written by format 1, after training on the first day of `sawtooth`.
    const FORMAT_1: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/data/models-v1.bin");

    fn sawtooth() -> Vec<Usage> {
        let values: Vec<_> = (0..400).map(|bucket| 5.0 + (bucket % 20) as f32).collect();
        let load = PerResource::new(values.clone(), values);
        vec![Usage {
            load,
            ..Usage::default()
        }]
    }

    #[test]
    fn stored_models_still_forecast() {
        let bytes = std::fs::read(FORMAT_1).unwrap();
        assert_eq!(encode(&decode(&bytes).unwrap()).unwrap(), bytes);
        assert!(decode(&bytes[..bytes.len() - 1]).is_err());
        for model in [Model::Granular, Model::CnnLstm] {
            // Five buckets into a tooth, the hour's peak is twelve higher, at 21.
            let peaks = decode(&bytes).unwrap().score(&sawtooth(), &(0..377), model);
            let [predicted, observed] = peaks.cpu;
            assert!(
                observed == 21.0 && (predicted - observed).abs() < 2.0,
                "{predicted}"
            );
        }
    }
}
