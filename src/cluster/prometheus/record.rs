//! The past as a trace in the project's CSV format.

use std::collections::BTreeMap;
use std::io::Write;

use anyhow::ensure;
use foldhash::HashMap;
use indicatif::ProgressBar;
use k8s_openapi::jiff::Timestamp;
use serde::Serialize;

use super::client::Prometheus;
use super::names::{Owners, Path, pod_of};
use super::past::{Past, PodUsage, Stretch, Summary, Values};
use crate::engine::model::Seconds;

const HEADER: [&str; 9] = [
    "time",
    "pod",
    "workload",
    "cpu",
    "memory",
    "cpu_request",
    "memory_request",
    "network",
    "disk",
];

#[derive(Debug, Default, Serialize)]
pub struct Recorded {
    pub rows: usize,
    pub pods: usize,
    /// Each of these stands as a workload of its own.
    pub pods_without_owner: usize,
    pub pods_without_requests: usize,
    /// From the first row to the end of the last.
    pub seconds: Seconds,
}

/// A pod's values for the optional columns, in their order.
type Extras = HashMap<Path, [Values; 4]>;

/// Writes the whole steps within the `last` seconds.
pub async fn record(
    prometheus: &Prometheus,
    (last, step): (Seconds, Seconds),
    file: impl Write,
    progress: &ProgressBar,
) -> anyhow::Result<Recorded> {
    let now = Timestamp::now().as_duration().as_secs_f64();
    let mut past = Past::new(prometheus, step, last, now).await?;
    progress.set_length(past.left.clone().count() as u64);
    let mut file = csv::Writer::from_writer(file);
    file.write_record(HEADER)?;
    let (mut recorded, mut first_time) = (Recorded::default(), None);
    // A trace gives a pod one workload for life.
    let mut workloads = HashMap::<Path, String>::default();
    while let Some(stretch) = past.stretch() {
        let answers = ask(prometheus, &stretch).await;
        let Some((pods, owners, extras)) = past.settle(&stretch, answers)? else {
            continue;
        };
        for index in 0..stretch.len() {
            let time = stretch.time(index);
            let stamp = Timestamp::from_second(time as i64)?.to_string();
            for (path, pod) in &pods {
                let (cpu, memory) = (pod.usage.cpu[index], pod.usage.memory[index]);
                if cpu.is_nan() || memory.is_nan() {
                    continue;
                }
                let extra =
                    |column: usize| extras.get(path).map_or(f64::NAN, |it| it[column][index]);
                if !workloads.contains_key(path) {
                    let owned = owners.workload(path, &pod.node).map(|it| it.to_string());
                    recorded.pods_without_owner += usize::from(owned.is_none());
                    recorded.pods_without_requests +=
                        usize::from(extra(0).is_nan() && extra(1).is_nan());
                    workloads.insert(
                        path.clone(),
                        owned.unwrap_or_else(|| format!("{}/Pod/{}", path.0, path.1)),
                    );
                }
                let names = [
                    stamp.clone(),
                    format!("{}/{}", path.0, path.1),
                    workloads[path].clone(),
                ];
                let amounts = [
                    (cpu, 6),
                    (memory, 0),
                    (extra(0), 6),
                    (extra(1), 0),
                    (extra(2), 0),
                    (extra(3), 0),
                ];
                file.write_record(names.into_iter().chain(amounts.map(cell)))?;
                recorded.rows += 1;
                recorded.seconds = time + step - *first_time.get_or_insert(time);
            }
        }
        progress.inc(stretch.len() as u64);
    }
    ensure!(
        recorded.rows > 0,
        "podCpu and podMemory find no pod in that time; does this Prometheus scrape cAdvisor?"
    );
    file.flush()?;
    Ok(Recorded {
        pods: workloads.len(),
        ..recorded
    })
}

fn cell((amount, decimals): (f64, usize)) -> String {
    match amount.is_nan() {
        true => String::new(),
        false => format!("{amount:.decimals$}"),
    }
}

async fn ask(
    prometheus: &Prometheus,
    stretch: &Stretch<'_>,
) -> anyhow::Result<(BTreeMap<Path, PodUsage>, Owners, Extras)> {
    let (queries, pods, mut extras) = (
        &prometheus.settings.queries,
        stretch.pods().await?,
        Extras::default(),
    );
    for (column, key, query, summary) in [
        (0, "podRequests", &queries.pod_requests, Summary::Peak),
        (2, "podNetwork", &queries.pod_network, Summary::Mean),
        (3, "podDisk", &queries.pod_disk, Summary::Mean),
    ] {
        for series in stretch.read(key, query, summary).await? {
            if let Some(path) = pod_of(&series) {
                let values = extras
                    .entry(path)
                    .or_insert_with(|| [(); 4].map(|()| stretch.blank()));
                let is_memory_request = column == 0 && series.label("resource") == "memory";
                stretch.put(
                    &series,
                    &mut values[column + usize::from(is_memory_request)],
                );
            }
        }
    }
    Ok((pods, stretch.owners().await?, extras))
}
