//! Mahan, Rozehkhani and Pedrycz, "A Novel Resource Productivity Based on Granular Neural
//! Network in Cloud Computing", Complexity, 2021.

use std::path::PathBuf;

use clap::Args;
use rayon::prelude::*;
use serde::Serialize;

use crate::cli::output::{Output, table};
use crate::engine::model::{PerResource, Resources};
use crate::sim::fleet::Fleet;
use crate::sim::moves::{Moving, consolidator, reproduce};
use crate::sim::policy::Choice;
use crate::sim::trace::{Options, Trace, builtin};
use crate::sim::world::{Outcome, Scenario, Sla, Timing};

const SELECTIONS: [&str; 3] = ["mmt", "mc", "rs"];
const BASELINES: [&str; 3] = ["mad", "iqr", "atea"];

#[derive(Args)]
pub struct GranularConsolidation {
    /// One day's folder of the PlanetLab trace [default: a day of the built-in trace]
    #[arg(long, value_name = "PATH")]
    trace: Option<PathBuf>,
    /// Decides random selection
    #[arg(long, value_name = "N", default_value_t = 1)]
    seed: u64,
    #[command(flatten)]
    output: Output,
}

#[derive(Serialize)]
struct Report {
    vms: usize,
    rows: Vec<Row>,
    /// Of the granular detector over each of the paper's baselines, all with MC.
    gains: Vec<Gain>,
}

#[derive(Serialize)]
struct Row {
    policy: &'static str,
    selection: &'static str,
    #[serde(flatten)]
    outcome: Outcome,
    #[serde(flatten)]
    sla: Sla,
}

/// Each as (baseline − granular) / baseline.
#[derive(Serialize)]
struct Gain {
    over: &'static str,
    energy: f64,
    slav: f64,
    esv: f64,
}

impl GranularConsolidation {
    pub fn run(self) -> anyhow::Result<()> {
        // VMs never restart, and each requests its full size.
        let options = Options {
            pod_lifetime: 0.0,
            request_share: PerResource::new(Some(1.0), None),
            max_request: Resources::new(f64::MAX, f64::MAX),
            ..Options::default()
        };
        let trace = match &self.trace {
            Some(path) => Trace::read(path, &options)?,
            None => builtin::generate_with(options.seed, Default::default(), &options),
        };
        let scenario = Scenario {
            trace: &trace,
            fleet: &Fleet::load("planetlab-800")?,
            timing: Timing::default(),
            incidents: &[],
            seed: self.seed,
            counted: 0..trace.steps.min(crate::engine::history::DAY),
        };
        let row = |policy, selection, outcome: Outcome| Row {
            policy,
            selection,
            outcome,
            sla: outcome.sla(),
        };
        let first_fit = self.trace.as_ref().map(|_| reproduce::first_fit(&scenario));
        let mut rows = Vec::from_iter(
            first_fit
                .transpose()?
                .map(|it| row("first-fit", "none", it)),
        );

        let detectors = consolidator::KINDS
            .iter()
            .flat_map(|kind| SELECTIONS.map(|it| (kind.name, it)));
        let runs: Vec<_> = detectors.chain([("plimsoll", "risk")]).collect();
        let run = |(policy, selection)| {
            let choice = Choice::parse_for(
                policy,
                Moving::Consolidate,
                &[format!("selection={selection}")],
            )?;
            Ok(row(policy, selection, scenario.run(&choice, &mut ())))
        };
        rows.extend(
            runs.into_par_iter()
                .map(run)
                .collect::<anyhow::Result<Vec<_>>>()?,
        );
        let report = Report {
            vms: trace.pods.len(),
            gains: BASELINES
                .into_iter()
                .filter_map(|it| gain(&rows, it))
                .collect(),
            rows,
        };
        self.output.print(&report, describe)
    }
}

fn gain(rows: &[Row], over: &'static str) -> Option<Gain> {
    let with_mc = |policy| {
        rows.iter()
            .find(|it| it.policy == policy && it.selection == "mc")
    };
    let (ours, theirs) = (with_mc("granular")?, with_mc(over)?);
    let gain = |of: fn(&Row) -> f64| {
        if of(theirs) > 0.0 {
            1.0 - of(ours) / of(theirs)
        } else {
            0.0
        }
    };
    Some(Gain {
        over,
        energy: gain(|it| it.outcome.energy_kwh),
        slav: gain(|it| it.sla.slav),
        esv: gain(|it| it.sla.esv),
    })
}

fn describe(report: &Report) -> String {
    let header = [
        "DETECTOR",
        "SELECTION",
        "KWH",
        "MOVES",
        "SLATAH %",
        "PDM %",
        "SLAV E-5",
        "ESV E-3",
    ];
    let row = |Row {
                   policy,
                   selection,
                   outcome,
                   sla,
               }: &Row| {
        let figures = [
            (outcome.energy_kwh, 1),
            (outcome.evictions, 0),
            (sla.slatah * 1e2, 2),
            (sla.pdm * 1e2, 3),
            (sla.slav * 1e5, 2),
            (sla.esv * 1e3, 2),
        ];
        let figures = figures.map(|(value, decimals)| format!("{value:.decimals$}"));
        [policy, selection]
            .map(|it| it.to_string())
            .into_iter()
            .chain(figures)
            .collect()
    };
    let gain = |it: &Gain| {
        let gains = [it.energy, it.slav, it.esv].map(|gain| format!("{:+.0}%", 100.0 * gain));
        [it.over.to_owned()].into_iter().chain(gains).collect()
    };
    let claimed = ["the paper claims", "+10 to 12%", "+13 to 30%", "+17 to 30%"].map(String::from);
    let gains = report.gains.iter().map(gain).chain([claimed.to_vec()]);
    format!(
        "{} VMs for a day on 800 hosts. A move costs a minute of the VM's CPU.\n\n{}\n\n{}",
        report.vms,
        table(&header, report.rows.iter().map(row)),
        table(&["GRANULAR'S GAIN OVER", "ENERGY", "SLAV", "ESV"], gains),
    )
}
