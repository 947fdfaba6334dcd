//! Node failures and the warnings before them, for the simulator and the emulator.

use std::collections::HashMap;
use std::ops::Range;
use std::path::Path;

use anyhow::{Context, ensure};
use rand::RngExt;
use rand_distr::Exp1;
use serde::Deserialize;

use super::stream;
use super::trace::DAY;
use crate::api::yaml;
use crate::engine::failure::Log;
use crate::engine::model::Seconds;

/// The signal under which a node's errors are counted.
pub const ERRORS: &str = "disk_errors";
const LONGEST_WARNING: Seconds = 7.0 * DAY;
const MEAN_REPAIR: Seconds = 4.0 * 3600.0;
const SECONDS_AN_ERROR: Seconds = 3600.0;
const MOST_INCIDENTS: usize = 100_000;

/// A warning with no outage is a false one. Either range may be empty.
#[derive(Clone, Debug, PartialEq)]
pub struct Incident {
    pub node: usize,
    pub warning: Range<Seconds>,
    pub outage: Range<Seconds>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Health {
    pub is_down: bool,
    pub is_warning: bool,
    /// So far.
    pub errors: f64,
}

#[derive(Clone, Copy, Debug)]
pub struct Warnings {
    /// The share of failures that give one.
    pub share: f64,
    /// How many false ones there are for each failure.
    pub false_ones: f64,
}

impl Warnings {
    /// As rare and as noisy as the alarms that the trees raise for Backblaze's disks.
    pub const LIKE_DISKS: Self = Self {
        share: 0.3,
        false_ones: 1.8,
    };
}

/// Which nodes fail when, before any warnings are drawn.
pub struct Outages {
    nodes: usize,
    span: Seconds,
    seed: u64,
    outages: Vec<(usize, Range<Seconds>)>,
}

impl Outages {
    /// Each node fails at random, once in `mean_life` on average.
    pub fn random(
        nodes: usize,
        span: Seconds,
        mean_life: Seconds,
        seed: u64,
    ) -> anyhow::Result<Self> {
        ensure!(
            nodes as f64 * span / mean_life <= MOST_INCIDENTS as f64,
            "that would be over {MOST_INCIDENTS} failures"
        );
        let mut outages = Vec::new();
        for node in 0..nodes {
            let mut rng = stream(seed, &format!("outages of {node}"));
            let mut draw = |mean: Seconds| mean * rng.sample::<f64, _>(Exp1);
            let mut start = draw(mean_life);
            while start < span {
                let end = start + draw(MEAN_REPAIR);
                outages.push((node, start..end));
                start = end + draw(mean_life);
            }
        }
        Ok(Self {
            nodes,
            span,
            seed,
            outages,
        })
    }

    /// From a fault trace in InfiniteHBD's form. The seed picks the stretch of it that is played,
    /// and its servers are dealt out to the nodes in turn.
    pub fn read(path: &Path, nodes: usize, span: Seconds, seed: u64) -> anyhow::Result<Self> {
        let text = yaml::read_text(path, 16)?;
        let faults = faults(&text).with_context(|| path.display().to_string())?;
        let times = faults.iter().map(|it| it.1.start);
        let (first, last) = (
            times.clone().fold(f64::MAX, f64::min),
            times.fold(f64::MIN, f64::max),
        );
        let from = first + stream(seed, "faults").random::<f64>() * (last - first - span).max(0.0);
        let played = faults
            .into_iter()
            .filter(|it| (from..from + span).contains(&it.1.start));
        let outages = played.map(|(server, it)| (server % nodes, it.start - from..it.end - from));
        Ok(Self {
            nodes,
            span,
            seed,
            outages: outages.collect(),
        })
    }

    /// True and false warnings last equally long, so that their length gives nothing away.
    pub fn with(self, warnings: Warnings) -> Vec<Incident> {
        let mut rng = stream(self.seed, "warnings");
        let false_ones = (warnings.false_ones * self.outages.len() as f64).round() as usize;
        let mut incidents = Vec::new();
        for (node, outage) in self.outages {
            let lead = LONGEST_WARNING * rng.random::<f64>();
            let lead = if rng.random::<f64>() < warnings.share {
                lead
            } else {
                0.0
            };
            let warning = outage.start - lead..outage.start;
            incidents.push(Incident {
                node,
                warning,
                outage,
            });
        }
        for _ in 0..false_ones {
            let end = self.span * rng.random::<f64>();
            incidents.push(Incident {
                node: rng.random_range(0..self.nodes),
                warning: end - LONGEST_WARNING * rng.random::<f64>()..end,
                outage: end..end,
            });
        }
        incidents
    }
}

/// Each fault's server, numbered as they first appear, and its span.
fn faults(text: &str) -> anyhow::Result<Vec<(usize, Range<Seconds>)>> {
    #[derive(Deserialize)]
    struct Event {
        node_id: String,
        /// In days.
        event_time: f64,
        event_type: Kind,
    }
    #[derive(Deserialize)]
    #[serde(rename_all = "snake_case")]
    enum Kind {
        FaultStart,
        FaultEnd,
    }
    let mut events: Vec<Event> = serde_json::from_str(text)?;
    events.sort_by(|a, b| a.event_time.total_cmp(&b.event_time));
    let (mut faults, mut servers) = (Vec::new(), HashMap::new());
    for event in events {
        let (time, next) = (event.event_time * DAY, servers.len());
        ensure!(
            time.abs() < 1e11,
            "{} is too large for a number of days",
            event.event_time
        );
        let (server, open) = servers.entry(event.node_id).or_insert((next, Vec::new()));
        match event.event_type {
            Kind::FaultStart => {
                open.push(faults.len());
                faults.push((*server, time..f64::INFINITY));
            }
            Kind::FaultEnd => open
                .pop()
                .into_iter()
                .for_each(|at: usize| faults[at].1.end = time),
        }
    }
    ensure!(!faults.is_empty(), "it has no fault_start event");
    ensure!(
        faults.len() <= MOST_INCIDENTS,
        "it has over {MOST_INCIDENTS} faults"
    );
    Ok(faults)
}

/// Each node's health at one moment.
pub fn health(incidents: &[Incident], nodes: usize, now: Seconds) -> Vec<Health> {
    let mut health = vec![Health::default(); nodes];
    for Incident {
        node,
        warning,
        outage,
    } in incidents
    {
        if let Some(health) = health.get_mut(*node) {
            health.is_down |= outage.contains(&now);
            health.is_warning |= warning.contains(&now);
            health.errors +=
                ((now.min(warning.end) - warning.start).max(0.0) / SECONDS_AN_ERROR).ceil();
        }
    }
    health
}

/// A row a day for each node, with its errors and a temperature that means nothing.
pub fn daily_log(incidents: &[Incident], nodes: usize, days: usize, seed: u64) -> Log {
    let (mut log, mut rng) = (Log::default(), stream(seed, "temperature"));
    let signals = [ERRORS, "temperature"].map(|it| log.signal(it));
    let name = |node| format!("node-{node}");
    for now in (0..days).map(|day| day as f64 * DAY) {
        for (node, health) in health(incidents, nodes, now).into_iter().enumerate() {
            let values = [health.errors as f32, rng.random_range(25..35) as f32];
            let machine = log.machines.entry(name(node)).or_default();
            machine.push(now, signals.into_iter().zip(values));
        }
    }
    for incident in incidents.iter().filter(|it| !it.outage.is_empty()) {
        let machine = log.machines.entry(name(incident.node)).or_default();
        machine.failures.push(incident.outage.start);
        machine.sort();
    }
    log
}
