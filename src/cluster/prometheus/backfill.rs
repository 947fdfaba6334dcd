//! Reads up to a week of usage at start, and merges it into the history.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use foldhash::HashMap;
use tokio::sync::oneshot;

use super::client::Prometheus;
use super::names::{Addresses, Owners, Path};
use super::past::{Past, PodUsage, Stretch, Summary, Values};
use crate::cluster::{Live, metrics};
use crate::engine::forecast::Io;
use crate::engine::history::{BUCKET, Calendar, Sample, Series, WEEK};
use crate::engine::model::{PerResource, Resource, Resources, Workload};
use crate::engine::place::WARM_UP;

/// Waits between tries double from the first to the last.
const FIRST_WAIT: Duration = Duration::from_secs(1);
const LAST_WAIT: Duration = Duration::from_secs(300);

/// Tries until it has read everything, going on from where it failed. `has_room` is
/// dropped once history reaches far enough back, or at the first failure.
pub async fn run(
    prometheus: &Prometheus,
    live: &Arc<Live>,
    has_room: oneshot::Sender<()>,
) -> anyhow::Result<()> {
    if prometheus.settings.backfill.is_zero() {
        return Ok(());
    }
    let mut backfill = Backfill {
        prometheus,
        live,
        has_room: Some(has_room),
        past: None,
        read: Read::default(),
    };
    let mut wait = FIRST_WAIT;
    while let Err(error) = backfill.read_all().await {
        backfill.has_room = None;
        metrics::count(&live.metrics.backfills, &Err::<(), _>(&error));
        tracing::warn!(
            error = format!("{error:#}"),
            "cannot read the past from Prometheus; will try again"
        );
        tokio::time::sleep(wait).await;
        wait = LAST_WAIT.min(2 * wait);
    }
    let (read, engine) = (backfill.read, live.clone());
    let workloads = read.workloads.len();
    tokio::task::spawn_blocking(move || read.merge(&engine)).await?;
    metrics::count(&live.metrics.backfills, &anyhow::Ok(()));
    tracing::info!(workloads, "read the past from Prometheus");
    Ok(())
}

struct Backfill<'a> {
    prometheus: &'a Prometheus,
    live: &'a Arc<Live>,
    has_room: Option<oneshot::Sender<()>>,
    past: Option<Past<'a>>,
    read: Read,
}

/// The answers for one stretch.
struct Answers {
    /// The number of its first bucket on the clock.
    first: i64,
    pods: BTreeMap<Path, PodUsage>,
    owners: Owners,
    io: HashMap<String, Io<Values>>,
}

impl Backfill<'_> {
    async fn read_all(&mut self) -> anyhow::Result<()> {
        let (clock, prometheus) = (self.live.clock, self.prometheus);
        let past = match &mut self.past {
            Some(past) => past,
            None => {
                let span = clock
                    .span(prometheus.settings.backfill)
                    .min((WEEK - 1) as f64 * BUCKET);
                let [step, span, now] = [BUCKET, span, clock.now()].map(|it| it / clock.scale);
                self.past
                    .insert(Past::new(prometheus, step, span, now).await?)
            }
        };
        while let Some(stretch) = past.stretch() {
            let answers = Answers::ask(prometheus, &stretch).await;
            if let Some(answers) = past.settle(&stretch, answers)?.flatten() {
                let (mut read, live) = (std::mem::take(&mut self.read), self.live.clone());
                let add = move || {
                    read.add(answers, &live);
                    read
                };
                self.read = tokio::task::spawn_blocking(add).await?;
                self.has_room = None;
            }
        }
        Ok(())
    }
}

impl Answers {
    /// `None` for a stretch from before Prometheus' data begins.
    async fn ask(prometheus: &Prometheus, stretch: &Stretch<'_>) -> anyhow::Result<Option<Self>> {
        let (pods, settings) = (stretch.pods().await?, &prometheus.settings);
        if pods.is_empty() {
            return Ok(None);
        }
        let queries = &settings.queries;
        let addresses = Addresses::new(
            &stretch
                .seen("nodeAddresses", &queries.node_addresses)
                .await?,
        );
        let mut io = HashMap::<String, Io<Values>>::default();
        let kinds = [
            ("nodeNetwork", &queries.node_network),
            ("nodeDisk", &queries.node_disk),
        ];
        for (kind, (key, query)) in kinds.into_iter().enumerate() {
            for series in stretch.read(key, query, Summary::Mean).await? {
                let node = io.entry(addresses.node(series.label(&settings.node_label)).into());
                stretch.put(
                    &series,
                    &mut node.or_insert_with(|| [(); 2].map(|()| stretch.blank()))[kind],
                );
            }
        }
        let (first, owners) = (stretch.steps.start, stretch.owners().await?);
        Ok(Some(Self {
            first,
            pods,
            owners,
            io,
        }))
    }
}

/// The past as read so far, apart from the engine's history.
#[derive(Default)]
struct Read {
    /// The engine's, and the first bucket on the clock that has data.
    origin: Option<(Calendar, i64)>,
    pods: HashMap<Path, KnownPod>,
    /// Where a pod that still runs shows that its owner's pods go by another name.
    aliases: HashMap<Workload, Workload>,
    workloads: HashMap<Workload, PerResource<Series>>,
    io: HashMap<String, Io<Series>>,
}

struct KnownPod {
    workload: Option<Workload>,
    /// The bucket on the clock from which it has warmed up.
    warm_from: i64,
}

impl Read {
    fn add(&mut self, answers: Answers, live: &Live) {
        let first_of = |pod: &PodUsage| {
            let has_value = |index: &usize| {
                Resource::ALL
                    .iter()
                    .any(|&it| !pod.usage[it][*index].is_nan())
            };
            Some(answers.first + (0..pod.usage.cpu.len()).find(has_value)? as i64)
        };
        let Some(earliest) = answers.pods.values().filter_map(first_of).min() else {
            return;
        };
        let reach_back = || {
            live.engine
                .lock()
                .reach_back(earliest as f64 * BUCKET, live.clock.now())
        };
        let (calendar, earliest) = *self.origin.get_or_insert_with(|| (reach_back(), earliest));
        let nodes = live.status().nodes;
        let capacities = nodes.iter().map(|node| node.load.map(|it| it.capacity));
        let largest = capacities
            .reduce(Resources::max)
            .unwrap_or(Resources::new(f64::MAX, f64::MAX));

        let mut replicas = HashMap::<Workload, Vec<(i64, &PodUsage)>>::default();
        for (path, pod) in &answers.pods {
            let warm_from = match first_of(pod) {
                Some(first) if first > earliest => first + (WARM_UP / BUCKET).ceil() as i64,
                _ => earliest,
            };
            let known = self.pods.entry(path.clone()).or_insert(KnownPod {
                workload: None,
                warm_from,
            });
            if known.workload.is_none() {
                let by_owner = answers.owners.workload(path, &pod.node);
                let running = live.engine.lock().workload_of(&path.0, &path.1).cloned();
                self.aliases.extend(
                    by_owner
                        .clone()
                        .zip(running.clone())
                        .filter(|(a, b)| a != b),
                );
                known.workload = by_owner.or(running);
            }
            if let Some(workload) = &known.workload {
                replicas
                    .entry(workload.clone())
                    .or_default()
                    .push((known.warm_from, pod));
            }
        }
        let buckets = |length| {
            let on_clock = (0..length).zip(answers.first..);
            on_clock.filter_map(|(index, on_clock)| {
                Some((index, on_clock, calendar.bucket_at(on_clock)?))
            })
        };
        for (workload, pods) in replicas {
            let series = self.workloads.entry(workload).or_default();
            for (index, on_clock, bucket) in buckets(pods[0].1.usage.cpu.len()) {
                for (warm_from, pod) in &pods {
                    let mut sample =
                        Sample::new(0.0, Resources::from_fn(|it| pod.usage[it][index]));
                    sample.discard_absurd(largest);
                    for resource in Resource::ALL {
                        if let Some(value) = sample.usage[resource] {
                            series[resource].record(
                                resource,
                                bucket,
                                value,
                                on_clock >= *warm_from,
                            );
                        }
                    }
                }
            }
        }
        for (node, io) in &answers.io {
            for (series, values) in self.io.entry(node.clone()).or_default().iter_mut().zip(io) {
                for (index, _, bucket) in buckets(values.len()).filter(|it| !values[it.0].is_nan())
                {
                    series.record(Resource::Cpu, bucket, values[index], true);
                }
            }
        }
        // Keeps memory to what the engine could take, however many pods came and went.
        self.pods.retain(|path, _| answers.pods.contains_key(path));
        let cap = live.engine.lock().workloads().cap();
        if self.workloads.len() > cap {
            self.workloads = self.newest_first().into_iter().take(cap).collect();
        }
    }

    fn newest_first(&mut self) -> Vec<(Workload, PerResource<Series>)> {
        let mut workloads: Vec<_> = self.workloads.drain().collect();
        workloads.sort_by_key(|(_, series)| std::cmp::Reverse(series.cpu.last_bucket()));
        workloads
    }

    fn merge(mut self, live: &Live) {
        for (workload, series) in self.newest_first() {
            let workload = self.aliases.get(&workload).unwrap_or(&workload);
            let mut engine = live.engine.lock();
            engine.absorb(workload, series);
            parking_lot::MutexGuard::unlock_fair(engine);
        }
        let mut io = self.io.into_iter();
        live.in_turns(|engine, _| {
            io.next()
                .map(|(node, io)| engine.absorb_io(&node, io))
                .is_some()
        });
        live.in_turns(|engine, index| {
            engine.resum(index, live.clock.now());
            index < engine.node_index_bound()
        });
    }
}
