//! A trace as the series that forecasts are tested on.

use std::path::Path;

use anyhow::ensure;
use foldhash::HashMap;
use rand::seq::IndexedRandom;

use super::table::{self, Columns};
use super::{DAY, Options, Trace, builtin, project};
use crate::engine::forecast::{HOUR, Io, Usage};
use crate::engine::history::BUCKET;
use crate::engine::model::{PerResource, Resource, Seconds};
use crate::sim::stream;

const MAX_DAYS: f64 = 400.0;
/// How many sums `sums` draws.
const SUMS: usize = 40;
/// A series takes part in sums if it covers this share of the trace.
const NEARLY_WHOLE: f64 = 0.9;

/// What one replica of each workload used, as history would hold it, and the reader's notes.
/// A gap of over an hour parts a workload's series in two.
pub fn read(path: Option<&Path>) -> anyhow::Result<(Vec<Usage>, Vec<String>)> {
    let Some(path) = path else {
        let trace = builtin::generate(Options::default().seed, Default::default());
        return Ok((series(&trace, &HashMap::default()), Vec::new()));
    };
    let (trace, notes, traffic) = match path.is_dir() {
        true => (
            Trace::read(path, &Options::default())?,
            Vec::new(),
            Traffic::default(),
        ),
        false => read_with_traffic(path)?,
    };
    ensure!(
        trace.step <= BUCKET,
        "{}: its step is {} s; forecasts need 5 minutes or less",
        path.display(),
        trace.step
    );
    ensure!(
        trace.duration() <= MAX_DAYS * DAY,
        "{}: it spans {:.0} days, over the limit of {MAX_DAYS} for forecasts",
        path.display(),
        trace.duration() / DAY
    );
    Ok((series(&trace, &traffic), notes))
}

/// Each pod's rows of network and disk traffic, timed from the trace's start.
type Traffic = HashMap<String, Vec<(Seconds, Io<Option<f64>>)>>;

fn read_with_traffic(path: &Path) -> anyhow::Result<(Trace, Vec<String>, Traffic)> {
    let (mut pods, mut start) = (Traffic::default(), f64::MAX);
    let (trace, notes) = project::read(path, None, |row| {
        let [network, disk] = project::TRAFFIC.map(|column| {
            (!row.text(column).is_empty())
                .then(|| row.amount(column))
                .transpose()
        });
        let (time, rates) = (row.time(project::TIME)?, [network?, disk?]);
        start = start.min(time);
        if rates != [None, None] {
            let rows = pods.entry(row.text(project::POD).into()).or_default();
            if rows.last() != Some(&(time, rates)) {
                rows.push((time, rates));
            }
        }
        Ok(())
    })?;
    for rows in pods.values_mut() {
        rows.sort_by(|a, b| a.0.total_cmp(&b.0));
        rows.iter_mut().for_each(|row| row.0 -= start);
    }
    Ok((trace, notes, pods))
}

/// The samples of one channel in one bucket.
#[derive(Clone, Copy, Default)]
struct Tally {
    sum: f64,
    peak: f64,
    count: u32,
}

fn series(trace: &Trace, traffic: &Traffic) -> Vec<Usage> {
    let bucket_of = |step: usize| (step as f64 * trace.step / BUCKET) as usize;
    let mut all = Vec::new();
    for workload in &trace.workloads {
        let pods = || workload.pods.iter().map(|&index| &trace.pods[index]);
        let first = pods().map(|pod| bucket_of(pod.start)).min().unwrap_or(0);
        let last = pods()
            .map(|pod| bucket_of(pod.end() - 1))
            .max()
            .unwrap_or(0);
        let mut tallies = vec![[Tally::default(); 4]; last + 1 - first];
        let mut add = |step, channel: usize, value: f64| {
            let tally = &mut tallies[bucket_of(step).clamp(first, last) - first][channel];
            *tally = Tally {
                sum: tally.sum + value,
                peak: tally.peak.max(value),
                count: tally.count + 1,
            };
        };
        for pod in pods() {
            for (step, demand) in (pod.start..).zip(&*pod.demand) {
                Resource::ALL
                    .into_iter()
                    .for_each(|it| add(step, it as usize, demand[it]));
            }
            for (time, rates) in traffic.get(&*pod.name).into_iter().flatten() {
                for (channel, rate) in (2..).zip(rates) {
                    rate.inspect(|&rate| add((time / trace.step).round() as usize, channel, rate));
                }
            }
        }
        let measured: Vec<_> = (0..tallies.len())
            .filter(|&it| tallies[it][0].count > 0)
            .collect();
        for run in measured.chunk_by(|a, b| b - a <= HOUR) {
            let tallies = &tallies[run[0]..=run[run.len() - 1]];
            let [cpu, memory, network, disk] = [0, 1, 2, 3].map(|channel| {
                let value = |tally: Tally| match channel == Resource::Memory as usize {
                    true => tally.peak,
                    false => tally.sum / f64::from(tally.count),
                };
                let known = tallies
                    .iter()
                    .map(|it| (it[channel].count > 0).then(|| value(it[channel]) as f32));
                let held = known.clone().scan(0.0, |held, value| {
                    *held = value.unwrap_or(*held);
                    Some(*held)
                });
                known
                    .flatten()
                    .next()
                    .map_or(Vec::new(), |_| held.collect())
            });
            all.push(Usage {
                start: first + run[0],
                load: PerResource::new(cpu, memory),
                network,
                disk,
            });
        }
    }
    all
}

/// Sums of `size` series drawn at random, which stand for nodes.
pub fn sums(series: &[Usage], size: usize, seed: u64) -> anyhow::Result<Vec<Usage>> {
    let end = series.iter().map(Usage::end).max().unwrap_or(0);
    let is_whole = |usage: &&Usage| (usage.end() - usage.start) as f64 >= NEARLY_WHOLE * end as f64;
    let whole: Vec<_> = series.iter().filter(is_whole).collect();
    ensure!(
        whole.len() >= size,
        "cannot sum {size} workloads: only {} run for nine tenths of the trace",
        whole.len()
    );
    let rng = &mut stream(seed, "sums");
    let sum = |_| {
        let members: Vec<_> = whole.sample(rng, size).collect();
        let add = |channel: fn(&Usage) -> &Vec<f32>| {
            let members = members.iter().filter(|it| !channel(it).is_empty());
            let at = |bucket: usize| {
                let value =
                    |it: &&&&Usage| channel(it)[bucket.clamp(it.start, it.end() - 1) - it.start];
                members
                    .clone()
                    .map(|it| value(&it))
                    .reduce(|sum, it| sum + it)
            };
            (0..end).filter_map(at).collect()
        };
        Usage {
            start: 0,
            load: PerResource::new(add(|it| &it.load.cpu), add(|it| &it.load.memory)),
            network: add(|it| &it.network),
            disk: add(|it| &it.disk),
        }
    };
    Ok((0..SUMS).map(sum).collect())
}

/// The whole-cluster load of the Google 2019 trace, as A. Fernández averaged it.
pub fn google_2019(path: &Path) -> anyhow::Result<Vec<Usage>> {
    const COLUMNS: Columns = Columns {
        names: &["avg_cpu", "avg_mem"],
        required: 2,
    };
    let mut usage = Usage::default();
    table::read(path, &COLUMNS, |row| {
        for resource in Resource::ALL {
            usage.load[resource].push(row.amount(resource as usize)? as f32);
        }
        Ok(())
    })?;
    Ok(vec![usage])
}
