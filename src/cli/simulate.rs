//! `plimsoll simulate`

use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use clap::Args;
use serde::Serialize;

use super::output::{Output, table};
use super::replay::{Inputs, Replay};
use super::report::ReportFiles;
use crate::api::text::for_spreadsheet;
use crate::engine::duration;
use crate::engine::model::{Resources, Seconds};
use crate::sim::policy::Choice;
use crate::sim::sizing;
use crate::sim::world::{Event, Outcome, Sla};

#[derive(Args)]
pub struct Simulate {
    /// Replay this much of the trace before counting
    #[arg(long, value_name = "DURATION", default_value = "0s", value_parser = duration::seconds)]
    warm_up: Seconds,

    /// Write every placement, eviction and end, as CSV
    #[arg(long, value_name = "FILE")]
    events: Option<PathBuf>,

    #[command(flatten)]
    files: ReportFiles,

    #[command(flatten)]
    output: Output,

    #[command(flatten)]
    replay: Replay,
}

#[derive(Serialize)]
struct Summary<'a> {
    policy: &'static str,
    settings: &'a Choice,
    seed: u64,
    nodes: usize,
    pods: usize,
    step_seconds: Seconds,
    counted_hours: [f64; 2],
    load: Resources,
    #[serde(flatten)]
    outcome: Outcome,
    #[serde(flatten)]
    sla: Sla,
}

impl Simulate {
    pub fn run(self) -> anyhow::Result<()> {
        let inputs = self.replay.load(1)?;
        let trace = inputs.trace();
        let contest = inputs.contest(inputs.steps_in(self.warm_up)..inputs.steps);
        let scenario = contest.scenario(0, &contest.counted);
        ensure!(
            !scenario.counted.is_empty(),
            "--warm-up leaves none of the trace to count"
        );
        let mut events = Vec::new();
        let outcome = scenario.run(&inputs.policy, &mut events);
        if let Some(path) = &self.events {
            write_events(path, &events, &inputs)
                .with_context(|| format!("cannot write {}", path.display()))?;
        }
        self.files.write(&contest, &inputs.policy)?;
        let summary = Summary {
            policy: inputs.policy.kind.name,
            settings: &inputs.policy,
            seed: scenario.seed,
            nodes: inputs.fleet.nodes.len(),
            pods: trace.pods.partition_point(|pod| pod.start < inputs.steps),
            step_seconds: trace.step,
            counted_hours: trace.hours(&scenario.counted),
            load: sizing::load(trace, &inputs.fleet),
            outcome,
            sla: outcome.sla(),
        };
        self.output.print(&summary, describe)
    }
}

fn write_events(path: &Path, events: &[Event], inputs: &Inputs) -> anyhow::Result<()> {
    let mut file = csv::Writer::from_path(path)?;
    file.write_record(["time", "event", "pod", "node"])?;
    for event in events {
        file.write_record([
            &event.time.to_string(),
            event.kind.name(),
            &for_spreadsheet(&inputs.trace().pods[event.pod].name),
            &for_spreadsheet(&inputs.fleet.nodes[event.node].name),
        ])?;
    }
    Ok(file.flush()?)
}

fn describe(summary: &Summary) -> String {
    let Summary {
        outcome,
        counted_hours: [from, to],
        ..
    } = summary;
    let rows = [
        ("Overloaded node-minutes", outcome.overload_minutes, 0),
        ("  in CPU", outcome.cpu_overload_minutes, 0),
        ("  in memory", outcome.memory_overload_minutes, 0),
        ("Unserved core-hours", outcome.unserved_core_hours, 1),
        ("Pending pod-minutes", outcome.pending_pod_minutes, 0),
        ("Evictions", outcome.evictions, 0),
        ("Node-hours in use", outcome.node_hours, 0),
        ("Energy, modelled (kWh)", outcome.energy_kwh, 1),
    ];
    let failures = [
        ("Node failures", outcome.node_failures, 0),
        ("Pod-minutes lost to them", outcome.lost_pod_minutes, 0),
        ("Evictions off failing nodes", outcome.evacuations, 0),
        ("  needless", outcome.needless_evacuations, 0),
    ];
    let has_failures = outcome.node_failures + outcome.evacuations > 0.0;
    let rows = rows
        .into_iter()
        .chain(failures.into_iter().filter(|_| has_failures));
    let rows = rows.map(|(name, value, decimals)| vec![name.into(), format!("{value:.decimals$}")]);
    format!(
        "{} pods on {}, hours {from:.1} to {to:.1} in steps of {} s.\n\n{}",
        summary.pods,
        sizing::describe(summary.nodes, summary.load),
        summary.step_seconds,
        table(&["POLICY", summary.policy], rows)
    )
}
