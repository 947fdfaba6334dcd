//! `plimsoll status`

use std::time::Duration;

use clap::Args;

use super::output::{Output, percent, table};
use super::process;
use super::target::Target;
use crate::api::reports;
use crate::engine::model::{MIB, Resources};
use crate::engine::moves::{Mode, Oversized};
use crate::engine::place::AT_RISK;
use crate::engine::status::{Load, NodeStatus};

#[derive(Args)]
pub struct Status {
    #[command(flatten)]
    target: Target,
    #[command(flatten)]
    output: Output,
}

impl Status {
    pub fn run(self) -> anyhow::Result<()> {
        let status =
            process::block_on(async { self.target.find().await?.0.get("status", &[]).await })?;
        self.output.print(&status, describe)
    }
}

fn describe(status: &reports::Status) -> String {
    let header = [
        "NODE",
        "PODS",
        "CPU REQUESTED",
        "USED",
        "PEAK",
        "RISK",
        "MEMORY REQUESTED",
        "USED",
        "PEAK",
        "RISK",
        "NEXT HOUR",
        "OVERLOAD",
        "NOTE",
    ];
    let nodes = &status.nodes;
    let mut lines = vec![
        table(&header, nodes.iter().map(row)),
        String::new(),
        "Shares are of allocatable. PEAK is the highest load to expect from the pods there now."
            .into(),
        format!(
            "{} nodes: {} at risk, {} without fresh usage. History: {} workloads, {}.",
            nodes.len(),
            nodes.iter().filter(|node| node.risk() >= AT_RISK).count(),
            nodes.iter().filter(|node| !node.is_measured()).count(),
            status.workloads,
            humantime::format_duration(Duration::from_secs(status.history_seconds as u64)),
        ),
    ];
    lines.extend(status.models.as_ref().and_then(super::forecast::standings));
    lines.extend(super::failures::standing(status));
    let shadow = &status.shadow;
    let judged = shadow.as_safe + shadow.safer_node;
    if judged + shadow.skipped > 0 {
        lines.push(format!(
            "Shadow: of {judged} pods placed by other schedulers, {} had a safer node ({} more could not be judged).\n\
             They added {:.2} of overload risk; Plimsoll's choices would have added {:.2}.",
            shadow.safer_node, shadow.skipped, shadow.actual_risk, shadow.plimsoll_risk,
        ));
    }
    if status.leader {
        lines.extend(describe_moves(&status.moves));
    }
    if !status.ready {
        lines.push("This replica is still listing nodes and pods.".into());
    } else if !status.leader {
        lines.push("This replica is on standby.".into());
    }
    lines.join("\n")
}

fn describe_moves(moves: &reports::MovesReport) -> Vec<String> {
    let mut lines = vec![match moves.mode {
        Mode::Off => "Moves are off.".into(),
        _ if moves.pause.everywhere => "Moves are paused.".into(),
        Mode::Shadow => "Moves are in shadow mode: see `kubectl get podmoves -A`.".into(),
        Mode::On => format!("Moves are on, with {} under way.", moves.under_way),
    }];
    lines.extend(
        moves
            .problem
            .iter()
            .map(|it| format!("They are held up: {it}")),
    );
    lines.extend(moves.stuck.iter().map(|it| format!("Node {it}.")));
    let (savings, advice) = (moves.savings, &moves.advice);
    if savings.node_hours > 0.0 {
        lines.push(format!(
            "Emptied nodes: {}. Saved so far, if they are switched off: {:.1} node-hours, {:.1} kWh (modelled).",
            moves.emptied_nodes, savings.node_hours, savings.energy_kwh
        ));
    }
    if advice.nodes_freed > 0 {
        let amounts = |it: Resources| {
            format!(
                "{:.0}m {:.0}Mi",
                (it.cpu * 1e3).ceil(),
                (it.memory / MIB).ceil()
            )
        };
        let row = |it: &Oversized| {
            vec![
                it.workload.clone(),
                it.pods.to_string(),
                amounts(it.request),
                amounts(it.suggested),
            ]
        };
        let rows = table(
            &["WORKLOAD", "PODS", "REQUESTS", "WOULD DO"],
            advice.workloads.iter().map(row),
        );
        lines.push(format!(
            "Nodes that smaller requests would free: {}.\n\n{rows}",
            advice.nodes_freed
        ));
    }
    lines
}

fn row(node: &NodeStatus) -> Vec<String> {
    let cells = |load: Load| {
        let share = |amount: f64| percent(amount / load.allocatable);
        let used = load.used.map_or("unknown".into(), share);
        [
            share(load.requested),
            used,
            share(load.expected_peak),
            format!("{:.2}", load.risk),
        ]
    };
    let notes = [
        (node.risk() >= AT_RISK).then(|| "at risk".to_owned()),
        super::failures::note(&node.failure),
        (node.in_flight > 0).then(|| format!("{} in flight", node.in_flight)),
        (node.failed_starts > 0).then(|| "pods fail to start".to_owned()),
    ];
    let notes = notes.into_iter().flatten().collect::<Vec<_>>().join(", ");
    let forecast = node.forecast.map_or(["-", "-"].map(String::from), |it| {
        [it.class.name().into(), percent(it.overload_probability())]
    });
    let name = [node.name.clone(), node.pods.to_string()];
    [
        &name[..],
        &cells(node.load.cpu),
        &cells(node.load.memory),
        &forecast,
        &[notes],
    ]
    .concat()
}
