//! Reads the past in steps, a stretch at a time, oldest first.

use std::collections::BTreeMap;
use std::ops::Range;

use anyhow::Context;

use super::client::{Point, Prometheus, Series, TooMuch};
use super::names::{Owners, Path, pod_of};
use crate::engine::model::{PerResource, Resource, Seconds};

/// A stretch is sized to answer with about this many points.
const POINTS_AN_ANSWER: usize = 500_000;
/// Well under Prometheus' limit of 11,000 points a series.
const MOST_STEPS: i64 = 288;
/// How often a query is evaluated within a step.
const SAMPLES_A_STEP: f64 = 10.0;
const MILLISECOND: Seconds = 0.001;

/// Step `n` is the Unix time from `n * step` up to `(n + 1) * step`.
pub struct Past<'a> {
    prometheus: &'a Prometheus,
    step: Seconds,
    /// The steps that are still to be read.
    pub left: Range<i64>,
    length: i64,
}

/// A run of steps.
pub struct Stretch<'a> {
    prometheus: &'a Prometheus,
    step: Seconds,
    pub steps: Range<i64>,
}

/// One value for each step of a stretch; NaN where there is none.
pub type Values = Vec<f64>;

pub struct PodUsage {
    pub node: String,
    pub usage: PerResource<Values>,
}

/// How a step's samples become one value.
#[derive(Clone, Copy)]
pub enum Summary {
    Mean,
    Peak,
}

impl<'a> Past<'a> {
    /// The whole steps within `span` before `now`.
    pub async fn new(
        prometheus: &'a Prometheus,
        step: Seconds,
        span: Seconds,
        now: Seconds,
    ) -> anyhow::Result<Self> {
        let count = format!("count({})", prometheus.settings.queries.pod_cpu);
        let pods = prometheus.at(&count, now).await.context("podCpu")?;
        let pods = pods
            .iter()
            .flat_map(Series::points)
            .next()
            .map_or(1, |it| it.1 as usize);
        let end = (now / step).floor() as i64;
        Ok(Self {
            prometheus,
            step,
            left: end - (span / step).round() as i64..end,
            length: ((POINTS_AN_ANSWER / pods.max(1)) as i64).clamp(1, MOST_STEPS),
        })
    }

    /// The next stretch to read, which `settle` must then be told about.
    pub fn stretch(&self) -> Option<Stretch<'a>> {
        let steps = self.left.start..self.left.end.min(self.left.start + self.length);
        let (prometheus, step) = (self.prometheus, self.step);
        (!steps.is_empty()).then_some(Stretch {
            prometheus,
            step,
            steps,
        })
    }

    /// Moves past a stretch that was read. After one that was too much for Prometheus it
    /// gives `None`, and shorter stretches from then on.
    pub fn settle<T>(
        &mut self,
        stretch: &Stretch,
        read: anyhow::Result<T>,
    ) -> anyhow::Result<Option<T>> {
        let length = stretch.steps.end - stretch.steps.start;
        match read {
            Err(error) if error.is::<TooMuch>() && length > 1 => {
                self.length = length / 2;
                Ok(None)
            }
            read => read
                .map(Some)
                .inspect(|_| self.left.start = stretch.steps.end),
        }
    }
}

impl Stretch<'_> {
    pub fn len(&self) -> usize {
        (self.steps.end - self.steps.start) as usize
    }

    /// The Unix time at which the step at `index` begins.
    pub fn time(&self, index: usize) -> Seconds {
        (self.steps.start + index as i64) as f64 * self.step
    }

    /// `key` names the query in errors.
    pub async fn read(
        &self,
        key: &'static str,
        query: &str,
        summary: Summary,
    ) -> anyhow::Result<Vec<Series>> {
        let query = self.summarised(query, summary, self.step);
        let [start, end] = [1, self.len()].map(|index| self.time(index) - MILLISECOND);
        // Rounding the step down to a millisecond keeps each evaluation within its step.
        let step = (self.step / MILLISECOND + 1e-6).floor().max(1.0) * MILLISECOND;
        self.prometheus
            .over(&query, start, end, step)
            .await
            .context(key)
    }

    fn summarised(&self, query: &str, summary: Summary, span: Seconds) -> String {
        let [span, every] =
            [span, self.step / SAMPLES_A_STEP].map(|it| (it / MILLISECOND).round().max(1.0));
        match summary {
            _ if query.is_empty() => String::new(),
            Summary::Mean => format!("avg_over_time(({query})[{span}ms:{every}ms])"),
            Summary::Peak => format!("max_over_time(({query})[{span}ms:{every}ms])"),
        }
    }

    pub fn blank(&self) -> Values {
        vec![f64::NAN; self.len()]
    }

    /// Writes the series' amounts into `values`. Of two series for one thing, the higher counts.
    pub fn put(&self, series: &Series, values: &mut Values) {
        for Point(time, amount) in series.points() {
            let index = (time / self.step).floor() as i64 - self.steps.start;
            if let Some(value) = values.get_mut(index as usize) {
                *value = value.max(amount);
            }
        }
    }

    /// As history keeps it: the mean of CPU and the peak of memory.
    pub async fn pods(&self) -> anyhow::Result<BTreeMap<Path, PodUsage>> {
        let queries = &self.prometheus.settings.queries;
        let answers = PerResource::new(
            self.read("podCpu", &queries.pod_cpu, Summary::Mean).await?,
            self.read("podMemory", &queries.pod_memory, Summary::Peak)
                .await?,
        );
        let mut pods = BTreeMap::new();
        for resource in Resource::ALL {
            for (path, series) in answers[resource]
                .iter()
                .filter_map(|it| Some((pod_of(it)?, it)))
            {
                let pod = pods.entry(path).or_insert_with(|| PodUsage {
                    node: series.label("node").into(),
                    usage: PerResource::from_fn(|_| self.blank()),
                });
                self.put(series, &mut pod.usage[resource]);
            }
        }
        Ok(pods)
    }

    /// The series that existed at any time in the stretch, for their labels.
    pub async fn seen(&self, key: &'static str, query: &str) -> anyhow::Result<Vec<Series>> {
        let query = self.summarised(query, Summary::Peak, self.len() as f64 * self.step);
        self.prometheus
            .at(&query, self.time(self.len()))
            .await
            .context(key)
    }

    pub async fn owners(&self) -> anyhow::Result<Owners> {
        let queries = &self.prometheus.settings.queries;
        Ok(Owners::new(
            &self.seen("podOwners", &queries.pod_owners).await?,
            &self
                .seen("replicaSetOwners", &queries.replica_set_owners)
                .await?,
        ))
    }
}
