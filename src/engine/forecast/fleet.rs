//! The models that all nodes share, and when they are scored and trained.

use std::ops::Range;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::forecaster::ROWS_A_BATCH;
use super::network::Pause;
use super::{
    Effort, Forecast, Forecaster, HOUR, HostClass, LEAST_HISTORY, Model, NodeForecast, NodeUsage,
    Rule, Usage,
};
use crate::engine::Engine;
use crate::engine::model::{PerResource, Resource, Seconds};

/// No forecast is given until the model has been scored on this many outcomes.
const LEAST_OUTCOMES: f64 = 20.0;
const TRAIN_EVERY: usize = 12 * HOUR;

/// Stored in the state folder.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct FleetForecaster {
    models: PerResource<Forecaster>,
    trained_on: Range<usize>,
    scored_until: usize,
}

/// How the models of one resource are doing.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Standing {
    /// The pinned model, or the champion while that one is dropped.
    pub in_use: Model,
    pub models: Vec<Accuracy>,
    pub rules: Vec<Rule>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Accuracy {
    pub name: Model,
    /// The recent error of the hour's peak, as a share of the peaks. `None` until it is scored.
    pub error: Option<f64>,
    /// The recent share of peaks that stayed under the 90% bound.
    pub coverage_90: Option<f64>,
    /// Its share in the champion.
    pub weight: f64,
    pub is_dropped: bool,
}

impl FleetForecaster {
    /// How many nodes to forecast at once.
    pub const BATCH: usize = ROWS_A_BATCH;

    /// Whether half a day has passed since the last training, or `history` has doubled or been filled.
    pub fn is_due(&self, history: &Range<usize>, was_filled: bool) -> bool {
        let is_outdated = history.end.abs_diff(self.trained_on.end) >= TRAIN_EVERY
            || history.len() >= 2 * self.trained_on.len();
        history.len() >= LEAST_HISTORY && (is_outdated || was_filled)
    }

    pub fn train(
        series: &[Usage],
        history: Range<usize>,
        effort: Effort,
        pause: Pause,
    ) -> Result<Self> {
        let mut train =
            |resource| Forecaster::train(series, resource, history.clone(), effort, pause);
        Ok(Self {
            models: PerResource::new(train(Resource::Cpu)?, train(Resource::Memory)?),
            scored_until: history.end,
            trained_on: history,
        })
    }

    pub fn is_scored(&self, history: &Range<usize>) -> bool {
        self.scored_until == history.end
    }

    /// Scores the buckets that have closed since the last call, up to two hours of them.
    /// Returns the mean peak that was predicted for the last hour, and the one observed.
    pub fn score(
        &mut self,
        series: &[Usage],
        history: &Range<usize>,
        pinned: Model,
    ) -> PerResource<[f64; 2]> {
        let first =
            (self.scored_until + 1).clamp(history.end.saturating_sub(2 * HOUR), history.end);
        self.scored_until = history.end;
        PerResource::from_fn(|resource| {
            let (model, mut scored) = (self.in_use(resource, pinned), Vec::new());
            for now in first..=history.end {
                scored = self.models[resource].score(series, resource, now);
            }
            let peaks = scored
                .iter()
                .map(|(made, outcome)| [made.by_model[model as usize].peak, outcome.peak]);
            [0, 1].map(|side| {
                peaks.clone().map(|it| f64::from(it[side])).sum::<f64>() / scored.len() as f64
            })
        })
    }

    /// One bucket's work for a caller that has the engine to itself. Training takes `effort`.
    pub fn keep_up(&mut self, engine: &mut Engine, pinned: Model, effort: Effort, now: Seconds) {
        let history = engine.closed_buckets();
        if self.is_scored(&history) {
            return;
        }
        let sample = engine.forecast_sample().into_iter();
        let series: Vec<_> = sample
            .filter_map(|it| engine.measured_usage(it, now))
            .collect();
        self.score(&series, &history, pinned);
        let needs_networks = pinned.is_network() || pinned == Model::Champion;
        if needs_networks
            && self.is_due(&history, false)
            && let Ok(trained) = Self::train(&series, history, effort, &mut || ())
        {
            *self = trained;
        }
        for first in (0..engine.node_index_bound()).step_by(Self::BATCH) {
            let nodes: Vec<_> = (first..first + Self::BATCH)
                .map(|it| engine.node_usage(it, now))
                .collect();
            for (index, forecast) in (first..).zip(self.forecast(&nodes, pinned)) {
                engine.set_forecast(index, forecast);
            }
        }
    }

    fn in_use(&self, resource: Resource, pinned: Model) -> Model {
        let forecaster = &self.models[resource];
        let is_untrained = pinned.is_network() && forecaster.shape().is_none();
        match is_untrained || forecaster.scoreboard.is_dropped(pinned) {
            true => Model::Champion,
            false => pinned,
        }
    }

    /// One answer for each of `all`.
    pub fn forecast(&self, all: &[Option<NodeUsage>], pinned: Model) -> Vec<Option<NodeForecast>> {
        // A bucket may have closed while they were being copied.
        let origin = all
            .iter()
            .flatten()
            .map(|it| it.usage.end())
            .min()
            .unwrap_or(0);
        let has_past = |node: &&NodeUsage| node.usage.start < origin;
        let nodes = &all.iter().flatten().filter(has_past).collect::<Vec<_>>();
        let series: Vec<_> = nodes.iter().map(|node| &node.usage).collect();
        let [cpu, memory] = Resource::ALL.map(|resource| {
            let (forecaster, model) = (&self.models[resource], self.in_use(resource, pinned));
            let tail = forecaster.scoreboard.calibration(model).tail();
            let margin = f64::from(forecaster.scoreboard.margin(model)).max(0.0);
            let made = forecaster.forecast(&series, resource, origin);
            made.into_iter().zip(nodes).map(move |(made, node)| {
                let (now, spread) = (node.now[resource], f64::from(made.spread));
                let peak = Some(made.by_model[model as usize].peak)
                    .filter(|peak| peak.is_finite() && tail.outcomes() >= LEAST_OUTCOMES)?;
                // The pods here may use more than the average replicas that history holds.
                let peak = f64::from(peak).max(now);
                Some(Forecast {
                    model,
                    peak,
                    bound: peak + spread * margin,
                    overload_probability: tail
                        .beyond(((node.limit[resource] - peak) / spread) as f32),
                    rise: peak - now,
                })
            })
        });
        let combine = |((cpu, memory), node): ((Option<_>, Option<_>), &&NodeUsage)| {
            let load = PerResource::<Forecast>::new(cpu?, memory?);
            let shares = PerResource::from_fn(|it| load[it].peak / node.allocatable[it]);
            let class = HostClass::of(node.pods, shares);
            Some(NodeForecast { class, load })
        };
        let mut made = cpu.zip(memory).zip(nodes).map(combine);
        let answer = |node: &Option<_>| node.as_ref().filter(has_past).and_then(|_| made.next()?);
        all.iter().map(answer).collect()
    }

    pub fn standing(&self, resource: Resource, pinned: Model) -> Standing {
        let forecaster = &self.models[resource];
        let (scoreboard, blend) = (&forecaster.scoreboard, forecaster.scoreboard.blend());
        let accuracy = |name: Model| Accuracy {
            name,
            error: scoreboard.error(name),
            coverage_90: scoreboard.coverage(name),
            weight: blend.peak[name as usize].into(),
            is_dropped: forecaster.shape().is_some() && scoreboard.is_dropped(name),
        };
        Standing {
            in_use: self.in_use(resource, pinned),
            models: Model::ALL.map(accuracy).to_vec(),
            rules: forecaster.rules().to_vec(),
        }
    }
}
