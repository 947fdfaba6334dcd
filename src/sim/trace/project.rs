//! The project's own CSV format.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, ensure};
use foldhash::HashMap;

use super::grid::Grid;
use super::table::{self, Columns, Row};
use super::{FIVE_MINUTES, Pod, Trace};
use crate::engine::model::{GIB, Resources, Seconds};

const COLUMNS: Columns = Columns {
    names: &[
        "time",
        "pod",
        "cpu",
        "memory",
        "workload",
        "cpu_request",
        "memory_request",
        "network",
        "disk",
    ],
    required: 4,
};
pub const TIME: usize = 0;
pub const POD: usize = 1;
const CPU: usize = 2;
const MEMORY: usize = 3;
const WORKLOAD: usize = 4;
const CPU_REQUEST: usize = 5;
const MEMORY_REQUEST: usize = 6;
pub const TRAFFIC: [usize; 2] = [7, 8];

/// The step is judged from so many of the earliest gaps, so that later rows cannot change it.
const GAPS_FOR_STEP: usize = 15;

struct Sample {
    time: Seconds,
    demand: Resources,
    requests: Resources,
    line: u64,
}

struct Rows {
    workload: Arc<str>,
    samples: Vec<Sample>,
}

/// The trace, and notes on what had to be assumed. `visit` also sees each row.
pub fn read(
    path: &Path,
    step: Option<Seconds>,
    mut visit: impl FnMut(&Row) -> anyhow::Result<()>,
) -> anyhow::Result<(Trace, Vec<String>)> {
    let mut pods = HashMap::<Arc<str>, Rows>::default();
    let mut absent = table::read(path, &COLUMNS, |row| {
        add(&mut pods, row).and_then(|()| visit(row))
    })?;
    absent.retain(|column| !TRAFFIC.contains(column));
    let note = |column| {
        let assumed = match column {
            WORKLOAD => "each pod is a workload of its own",
            _ => "each pod requests what it uses in its first row",
        };
        format!(
            "the trace has no {} column, so {assumed}",
            COLUMNS.names[column]
        )
    };
    let mut notes = absent.into_iter().map(note).collect();
    let mut pods: Vec<_> = pods.into_iter().collect();
    pods.sort_by(|a, b| a.0.cmp(&b.0));
    let trace = assemble(pods, step, &mut notes).with_context(|| path.display().to_string())?;
    Ok((trace, notes))
}

fn add(pods: &mut HashMap<Arc<str>, Rows>, row: &Row) -> anyhow::Result<()> {
    let time = row.time(TIME)?;
    let name = row.text(POD);
    ensure!(!name.is_empty(), row.fault(POD, "the cell is empty"));
    let demand = Resources::new(row.amount(CPU)?, row.amount(MEMORY)?);
    let request = |column, used| match row.has(column) {
        false => Ok(used),
        true if row.text(column).is_empty() => Ok(0.0),
        true => row.amount(column),
    };
    let sample = Sample {
        time,
        demand,
        requests: Resources::new(
            request(CPU_REQUEST, demand.cpu)?,
            request(MEMORY_REQUEST, demand.memory)?,
        ),
        line: row.line,
    };
    let workload = row.text(WORKLOAD);
    let workload = if workload.is_empty() {
        &name
    } else {
        &workload
    };
    let Some(rows) = pods.get_mut(&*name) else {
        // Such a character would split one pod into two that look the same.
        ensure!(
            !name.contains(char::is_control),
            row.fault(POD, format!("{name:?} holds a control character"))
        );
        let rows = Rows {
            workload: (**workload).into(),
            samples: vec![sample],
        };
        pods.insert((*name).into(), rows);
        return Ok(());
    };
    if *rows.workload != **workload {
        let (earlier, line) = (&rows.workload, rows.samples[0].line);
        let cause = format!("pod {name:?} belongs to {earlier:?} on line {line}");
        return Err(row.fault(WORKLOAD, cause));
    }
    // Copies of one row compress to next to nothing, so a small file could fill the memory.
    let values = |it: &Sample| (it.time, it.demand, it.requests);
    if rows.samples.last().map(values) != Some(values(&sample)) {
        rows.samples.push(sample);
    }
    Ok(())
}

fn assemble(
    mut pods: Vec<(Arc<str>, Rows)>,
    step: Option<Seconds>,
    notes: &mut Vec<String>,
) -> anyhow::Result<Trace> {
    for (name, Rows { samples, .. }) in &mut pods {
        samples.sort_by(|a, b| a.time.total_cmp(&b.time));
        for [a, b] in samples.array_windows() {
            ensure!(
                a.time != b.time || (a.demand, a.requests) == (b.demand, b.requests),
                "lines {} and {} give pod {name:?} different values at the same time",
                a.line,
                b.line
            );
        }
        samples.dedup_by_key(|sample| sample.time);
    }
    let series: Vec<&[Sample]> = pods.iter().map(|(_, rows)| &*rows.samples).collect();
    let step = step.unwrap_or_else(|| first_spacing(&series));
    ensure!(
        step >= 1.0,
        "the step is {step} s, under the limit of 1 s; is time in seconds?"
    );
    let spans: Vec<_> = series
        .iter()
        .map(|s| s[0].time..=s[s.len() - 1].time)
        .collect();
    let grid = Grid::covering(&spans, series.iter().map(|it| it.len()).sum(), step)?;
    let neighbours = series.iter().flat_map(|samples| samples.array_windows());
    let merged = neighbours
        .filter(|[a, b]| grid.step_of(a.time) == grid.step_of(b.time))
        .count();
    if merged > 0 {
        notes.push(format!("{merged} rows share a step of {step} s with another of their pod, and are averaged; --step sets the step"));
    }
    let pods = pods
        .into_iter()
        .map(|(name, Rows { workload, samples })| Pod {
            name,
            workload,
            requests: samples[0].requests,
            start: grid.step_of(samples[0].time),
            demand: grid.resample(&samples, |s| (s.time, s.demand)).into(),
        });
    let pods: Vec<Pod> = pods.collect();
    let node_size = roomy_node(&pods);
    Ok(Trace::new(step, pods, node_size))
}

/// The usual gap between a pod's rows at the start of the trace.
fn first_spacing(series: &[&[Sample]]) -> Seconds {
    let early = series
        .iter()
        .flat_map(|s| s.array_windows().take(GAPS_FOR_STEP));
    let mut pairs: Vec<[Seconds; 2]> = early.map(|[a, b]| [a.time, b.time]).collect();
    if pairs.is_empty() {
        let mut times: Vec<Seconds> = series.iter().map(|s| s[0].time).collect();
        times.sort_by(f64::total_cmp);
        times.dedup();
        pairs.extend(times.array_windows());
    }
    pairs.sort_by(|a, b| a[1].total_cmp(&b[1]).then(a[0].total_cmp(&b[0])));
    pairs.truncate(GAPS_FOR_STEP);
    let mut gaps: Vec<Seconds> = pairs.iter().map(|[a, b]| b - a).collect();
    gaps.sort_by(f64::total_cmp);
    let Some(&median) = gaps.get(gaps.len().saturating_sub(1) / 2) else {
        return FIVE_MINUTES;
    };
    // Scrapes jitter around a round interval.
    let jitter = gaps
        .iter()
        .any(|&gap| gap != median && (gap / median - 1.0).abs() < 0.1);
    let round = [60.0, 5.0, 1.0].map(|unit| (median / unit).round() * unit);
    let round = round
        .into_iter()
        .find(|round| (round / median - 1.0).abs() < 0.05);
    round.filter(|_| jitter).unwrap_or(median)
}

/// The smallest usual machine (2ⁿ cores, at least 4 GiB a core) that the largest pod fills to
/// two thirds at most.
fn roomy_node(pods: &[Pod]) -> Resources {
    let amounts = pods
        .iter()
        .flat_map(|pod| pod.demand.iter().chain([&pod.requests]));
    let needed = amounts.copied().fold(Resources::ZERO, Resources::max) * 1.5;
    let power_of_two = |amount: f64| amount.log2().ceil().exp2();
    let cores = power_of_two(needed.cpu.max(2.0));
    Resources::new(cores, power_of_two(needed.memory.max(cores * 4.0 * GIB)))
}
