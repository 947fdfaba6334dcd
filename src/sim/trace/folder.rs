//! The PlanetLab, Bitbrains and Google 2011 traces, in the folders that their authors publish.

use std::collections::{BTreeMap, BTreeSet};
use std::io::BufRead;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use rayon::prelude::*;
use walkdir::WalkDir;

use super::grid::Grid;
use super::series::Series;
use super::table::{self, Columns};
use super::{FIVE_MINUTES, cell};
use crate::engine::model::{GIB, Resources, Seconds};

const STEPS_PER_DAY: usize = 288;
const MAX_LINES_A_DAY: usize = 10_000;
/// The whole PlanetLab trace has 12,000.
const MAX_FILES: usize = 100_000;

/// With these, the largest pod's demand fits a node, a fleet has ten nodes or more, and requests
/// fill about three quarters of it at a load of 90%.
pub struct Defaults {
    pub node_size: Resources,
    pub request_share: Resources,
}

const GOOGLE: Defaults = Defaults {
    node_size: Resources::new(8.0, 32.0 * GIB),
    request_share: Resources::new(0.2, 0.1),
};
const BITBRAINS: Defaults = Defaults {
    node_size: Resources::new(16.0, 64.0 * GIB),
    ..GOOGLE
};
const PLANETLAB: Defaults = Defaults {
    request_share: Resources::new(0.1, 0.1),
    ..GOOGLE
};

/// CloudSim's four VM types, at 1,000 MIPS a core.
const PLANETLAB_CORES: [f64; 4] = [2.5, 2.0, 1.0, 0.5];
/// The Google files give percentages of no stated size.
const GOOGLE_JOB: Resources = Resources::new(4.0, 8.0 * GIB);
/// The commonest clock speed in the Bitbrains trace.
const BITBRAINS_MHZ_PER_CORE: f64 = 2600.0;
const BITBRAINS_COLUMNS: Columns = Columns {
    names: &[
        "Timestamp [ms]",
        "CPU usage [MHZ]",
        "Memory usage [KB]",
        "CPU capacity provisioned [MHZ]",
        "Memory capacity provisioned [KB]",
    ],
    required: 5,
};

pub fn read(folder: &Path) -> anyhow::Result<(Vec<Series>, Defaults)> {
    let files = data_files(folder)?;
    let jobs: Vec<_> = files.iter().filter_map(|f| google_file(f)).collect();
    let tables: Vec<_> = files.iter().filter(|f| is_table(f)).collect();
    let (series, defaults) = if !jobs.is_empty() {
        (google(jobs)?, GOOGLE)
    } else if !tables.is_empty() {
        let series = bitbrains(&tables).context("reading the folder as a Bitbrains trace")?;
        (series, BITBRAINS)
    } else {
        let series = planetlab(&files).context("reading the folder as a PlanetLab trace")?;
        (series, PLANETLAB)
    };
    ensure!(!series.is_empty(), "{} holds no samples", folder.display());
    Ok((series, defaults))
}

/// In order of name, without notes or what file managers leave behind.
pub fn data_files(folder: &Path) -> anyhow::Result<Vec<PathBuf>> {
    let is_clutter = |path: &Path| {
        let name = file_name(path).to_lowercase();
        let starts = [
            ".",
            "__macosx",
            "readme",
            "license",
            "thumbs.db",
            "desktop.ini",
        ];
        starts.iter().any(|start| name.starts_with(start))
    };
    let walk = WalkDir::new(folder)
        .follow_links(true)
        .sort_by_file_name()
        .into_iter();
    let mut files = Vec::new();
    let entries = walk.filter_entry(|entry| entry.depth() == 0 || !is_clutter(entry.path()));
    for (count, entry) in entries.enumerate() {
        ensure!(
            count <= MAX_FILES,
            "{} holds over {MAX_FILES} files and folders",
            folder.display()
        );
        let entry = entry?;
        if entry.file_type().is_file() {
            files.push(entry.into_path());
        }
    }
    Ok(files)
}

fn file_name(path: &Path) -> String {
    path.file_name()
        .unwrap_or_default()
        .to_string_lossy()
        .into()
}

pub fn is_table(path: &Path) -> bool {
    file_name(path)
        .to_lowercase()
        .trim_end_matches(".gz")
        .ends_with(".csv")
}

/// A day of one machine: on each line, `N` percentages.
fn day_of_shares<const N: usize>(path: &Path) -> anyhow::Result<Vec<[f64; N]>> {
    let mut day = Vec::with_capacity(STEPS_PER_DAY);
    for (line, number) in table::open(path)?.lines().zip(1..) {
        let place = || format!("{}: line {number}", path.display());
        let line = line.with_context(place)?;
        ensure!(
            number <= MAX_LINES_A_DAY,
            "{}: over the limit of {MAX_LINES_A_DAY} lines",
            place()
        );
        let cells: Vec<&str> = line.split_whitespace().collect();
        if cells.is_empty() {
            continue;
        }
        ensure!(
            cells.len() == N,
            "{}: {} values, expected {N}",
            place(),
            cells.len()
        );
        ensure!(
            day.len() < STEPS_PER_DAY,
            "{}: a day has only {STEPS_PER_DAY} samples",
            place()
        );
        let mut shares = [0.0; N];
        for (index, text) in cells.into_iter().enumerate() {
            let percent = cell::amount(text, true);
            shares[index] =
                percent.with_context(|| format!("{}, column {}", place(), index + 1))? / 100.0;
        }
        day.push(shares);
    }
    Ok(day)
}

/// Each machine's days, joined end to end. A missing day breaks its series.
#[derive(Default)]
struct Days(BTreeMap<String, Vec<Series>>);

impl Days {
    /// A machine keeps the size that it had on its first day.
    fn add(&mut self, name: &str, day: usize, size: Resources, shares: Vec<Resources>) {
        if shares.is_empty() {
            return;
        }
        let runs = self.0.entry(name.into()).or_default();
        let size = runs.first().map_or(size, |first| first.sizes[0].1);
        let start = day * STEPS_PER_DAY;
        let demand = shares
            .iter()
            .map(|share| Resources::from_fn(|r| share[r] * size[r]));
        match runs.last_mut() {
            Some(run) if run.end() == start => run.demand.extend(demand),
            _ => runs.push(Series {
                name: name.into(),
                start,
                demand: demand.collect(),
                sizes: vec![(start, size)],
            }),
        }
    }

    fn series(self) -> Vec<Series> {
        self.0.into_values().flatten().collect()
    }
}

fn planetlab(files: &[PathBuf]) -> anyhow::Result<Vec<Series>> {
    let mut days = Days::default();
    for (day, files) in files.chunk_by(|a, b| a.parent() == b.parent()).enumerate() {
        for (index, file) in files.iter().enumerate() {
            let cores = PLANETLAB_CORES[index / files.len().div_ceil(4)];
            let shares = day_of_shares(file)?
                .into_iter()
                .map(|[cpu]| Resources::new(cpu, 0.0));
            days.add(
                &file_name(file),
                day,
                Resources::new(cores, 0.0),
                shares.collect(),
            );
        }
    }
    Ok(days.series())
}

/// The day and job of a file named `vm_JOB_DAY`.
fn google_file(path: &Path) -> Option<(u8, u64, &Path)> {
    let name = file_name(path);
    let (job, day) = name.strip_prefix("vm_")?.split_once('_')?;
    Some((day.parse().ok()?, job.parse().ok()?, path))
}

fn google(mut files: Vec<(u8, u64, &Path)>) -> anyhow::Result<Vec<Series>> {
    files.sort();
    for [a, b] in files.array_windows() {
        let (first, second) = (a.2.display(), b.2.display());
        ensure!(
            (a.0, a.1) != (b.0, b.1),
            "{first} and {second} hold the same job and day"
        );
    }
    let mut days = Days::default();
    for &(day, job, file) in &files {
        let shares = day_of_shares(file)?
            .into_iter()
            .map(|[cpu, memory]| Resources::new(cpu, memory));
        let day = usize::from(day - files[0].0);
        days.add(&format!("job-{job}"), day, GOOGLE_JOB, shares.collect());
    }
    Ok(days.series())
}

struct VmSample {
    time: Seconds,
    demand: Resources,
    size: Resources,
}

fn bitbrains_file(path: &Path) -> anyhow::Result<Vec<VmSample>> {
    let mut samples = Vec::new();
    table::read(path, &BITBRAINS_COLUMNS, |row| {
        let amounts = |cpu, memory| {
            let cores = row.amount(cpu)? / BITBRAINS_MHZ_PER_CORE;
            anyhow::Ok(Resources::new(cores, row.amount(memory)? * 1024.0))
        };
        samples.push(VmSample {
            // Seconds, whatever the header says.
            time: row.time(0)?,
            demand: amounts(1, 2)?,
            size: amounts(3, 4)?,
        });
        Ok(())
    })?;
    Ok(samples)
}

/// Files lie at `SET/MONTH/VM.csv`, and each set numbers its VMs from 1.
fn bitbrains(files: &[&PathBuf]) -> anyhow::Result<Vec<Series>> {
    let set_of = |file: &Path| file.ancestors().nth(2).map(file_name).unwrap_or_default();
    let sets: BTreeSet<String> = files.iter().map(|file| set_of(file)).collect();
    let contents: Vec<_> = files.par_iter().map(|file| bitbrains_file(file)).collect();
    let mut machines = BTreeMap::<String, Vec<VmSample>>::new();
    for (file, samples) in files.iter().zip(contents) {
        let set = if sets.len() > 1 {
            set_of(file)
        } else {
            "vm".into()
        };
        let number = file.file_prefix().unwrap_or_default().to_string_lossy();
        machines
            .entry(format!("{set}-{number}"))
            .or_default()
            .extend(samples?);
    }
    machines.retain(|_, samples| !samples.is_empty());
    for samples in machines.values_mut() {
        // Repeated times are ordered by value, so that the order of rows cannot matter.
        let key = |s: &VmSample| {
            [
                s.time,
                s.size.cpu,
                s.size.memory,
                s.demand.cpu,
                s.demand.memory,
            ]
        };
        samples.sort_by(|a, b| key(a).partial_cmp(&key(b)).expect("cells are finite"));
    }
    let spans: Vec<_> = machines
        .values()
        .map(|s| s[0].time..=s[s.len() - 1].time)
        .collect();
    let grid = Grid::covering(&spans, machines.values().map(Vec::len).sum(), FIVE_MINUTES)?;
    let series = machines.into_iter().map(|(name, samples)| {
        // A VM that is switched off reports a size of zero.
        let sized = samples
            .iter()
            .filter(|s| s.size.cpu > 0.0 && s.size.memory > 0.0);
        let mut sizes: Vec<_> = sized.map(|s| (grid.step_of(s.time), s.size)).collect();
        sizes.dedup_by_key(|&mut (_, size)| size);
        sizes.shrink_to_fit();
        Series {
            name: name.into(),
            start: grid.step_of(samples[0].time),
            demand: grid.resample(&samples, |s| (s.time, s.demand)),
            sizes,
        }
    });
    Ok(series.collect())
}
