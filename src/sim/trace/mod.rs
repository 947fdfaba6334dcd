//! What each pod asks for and uses, step by step.

pub mod builtin;
mod cell;
mod folder;
mod grid;
mod marks;
mod project;
mod series;
mod table;
pub mod telemetry;
pub mod usage;

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, ensure};

use crate::engine::model::{GIB, PerResource, Resources, Seconds};
use series::Series;

pub const DAY: Seconds = 86_400.0;

/// The step of the published traces and of the built-in one.
const FIVE_MINUTES: Seconds = 300.0;

#[derive(Clone, Debug, PartialEq)]
pub struct Trace {
    pub step: Seconds,
    /// The trace covers steps `0..steps`.
    pub steps: usize,
    /// In order of name.
    pub workloads: Vec<Workload>,
    /// In order of start, then name.
    pub pods: Vec<Pod>,
    /// A node that suits these pods, for when the user names none.
    pub node_size: Resources,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Workload {
    pub name: Arc<str>,
    /// Indexes into [`Trace::pods`], ascending.
    pub pods: Vec<usize>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Pod {
    pub name: Arc<str>,
    pub workload: Arc<str>,
    pub requests: Resources,
    /// The first step of its life.
    pub start: usize,
    /// One value for each step of its life; never empty.
    pub demand: Arc<[Resources]>,
}

impl Pod {
    /// The first step after its life.
    pub fn end(&self) -> usize {
        self.start + self.demand.len()
    }

    /// `None` outside its life.
    pub fn demand_at(&self, step: usize) -> Option<Resources> {
        self.demand.get(step.checked_sub(self.start)?).copied()
    }
}

/// How to fill in what a trace leaves out.
#[derive(Clone, Debug)]
pub struct Options {
    pub seed: u64,
    /// The mean life of a pod cut from a VM's series. Zero means no restarts.
    pub pod_lifetime: Seconds,
    /// The share of a VM's provisioned size that its pod requests, if not the trace's default.
    pub request_share: PerResource<Option<f64>>,
    /// No derived request is larger.
    pub max_request: Resources,
    /// The step of a CSV trace, if not the spacing of its first rows.
    pub step: Option<Seconds>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            seed: 1,
            pod_lifetime: DAY,
            request_share: PerResource::default(),
            max_request: Resources::new(2.0, 4.0 * GIB),
            step: None,
        }
    }
}

/// A trace as read, from which each seed derives its own restarts.
pub struct Recording {
    content: Content,
    /// What the reader had to assume, for the user to check.
    pub notes: Vec<String>,
}

enum Content {
    Pods(Trace),
    Machines(Vec<Series>, folder::Defaults),
}

impl Recording {
    /// Reads a CSV file, plain or gzipped, or a PlanetLab, Bitbrains or Google 2011 folder.
    pub fn read(path: &Path, step: Option<Seconds>) -> anyhow::Result<Self> {
        let metadata = path
            .metadata()
            .with_context(|| format!("cannot read {}", path.display()))?;
        if !metadata.is_dir() {
            let (trace, notes) = project::read(path, step, |_| Ok(()))?;
            return Ok(Self {
                content: Content::Pods(trace),
                notes,
            });
        }
        ensure!(
            step.is_none(),
            "--step applies to CSV traces; published folders have 5-minute steps"
        );
        let (series, defaults) = folder::read(path)?;
        Ok(Self {
            content: Content::Machines(series, defaults),
            notes: Vec::new(),
        })
    }

    pub fn trace(&self, options: &Options) -> Trace {
        match &self.content {
            Content::Pods(trace) => trace.clone(),
            Content::Machines(series, defaults) => {
                let share = Resources::from_fn(|r| {
                    options.request_share[r].unwrap_or(defaults.request_share[r])
                });
                let pods = series.iter().flat_map(|series| series.pods(options, share));
                Trace::new(FIVE_MINUTES, pods.collect(), defaults.node_size)
            }
        }
    }
}

impl Trace {
    pub fn new(step: Seconds, mut pods: Vec<Pod>, node_size: Resources) -> Self {
        pods.sort_by(|a, b| (a.start, &a.name).cmp(&(b.start, &b.name)));
        let mut workloads = BTreeMap::<Arc<str>, Vec<usize>>::new();
        for (index, pod) in pods.iter().enumerate() {
            let replicas = workloads.entry(pod.workload.clone()).or_default();
            replicas.push(index);
        }
        Self {
            step,
            steps: pods.iter().map(Pod::end).max().unwrap_or(0),
            workloads: workloads
                .into_iter()
                .map(|(name, pods)| Workload { name, pods })
                .collect(),
            pods,
            node_size,
        }
    }

    /// See [`Recording::read`].
    pub fn read(path: &Path, options: &Options) -> anyhow::Result<Self> {
        Ok(Recording::read(path, options.step)?.trace(options))
    }

    pub fn duration(&self) -> Seconds {
        self.steps as f64 * self.step
    }

    /// Where `steps` begin and end, in hours from the trace's start.
    pub fn hours(&self, steps: &Range<usize>) -> [f64; 2] {
        [steps.start, steps.end].map(|step| step as f64 * self.step / 3600.0)
    }

    /// The step that holds `time`, counted from the trace's start.
    pub fn step_at(&self, time: Seconds) -> usize {
        (time / self.step) as usize
    }

    pub fn workload(&self, name: &str) -> Option<&Workload> {
        let found = self.workloads.binary_search_by(|w| (*w.name).cmp(name));
        Some(&self.workloads[found.ok()?])
    }

    /// The workload's pods that live in `step`, each with its demand then.
    pub fn replicas_at<'a>(
        &'a self,
        workload: &'a Workload,
        step: usize,
    ) -> impl Iterator<Item = (&'a Pod, Resources)> {
        let pods = workload.pods.iter().map(|&index| &self.pods[index]);
        pods.filter_map(move |pod| Some((pod, pod.demand_at(step)?)))
    }

    /// For each step, the sum of `amount(pod, its demand)` over the pods then alive.
    pub fn totals(&self, amount: impl Fn(&Pod, Resources) -> Resources) -> Vec<Resources> {
        let mut totals = vec![Resources::ZERO; self.steps];
        for pod in &self.pods {
            for (total, &demand) in totals[pod.start..].iter_mut().zip(&*pod.demand) {
                *total += amount(pod, demand);
            }
        }
        totals
    }
}
