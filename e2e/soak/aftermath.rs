//! What is left once the load has stopped.

use std::collections::BTreeMap;
use std::fs;
use std::time::Instant;

use plimsoll::cluster::snapshot::{self, Snapshot};
use serde_json::Value;

use super::load::{RETIRED, WORKFLOWS, are_rolled_out};
use super::rig::{Replica, Rig, VETERAN};
use super::{Findings, now};
use crate::harness::api::{Api, name_of};
use crate::harness::{wait_for, wait_until};

const MOVES: &str = "/apis/plimsoll.dev/v1alpha1/podmoves";

pub fn has_moved_for_every_reason(api: &Api) -> bool {
    let moves = api.list(MOVES);
    let has_succeeded = |reason: &&str| {
        (moves.iter())
            .any(|it| it["spec"]["reason"] == *reason && it["status"]["phase"] == "Succeeded")
    };
    ["CpuOverload", "Consolidation"].iter().all(has_succeeded)
        && moves.iter().any(|it| {
            it["status"]["message"]
                .to_string()
                .contains("disruption budget")
        })
}

pub fn judge(rig: &mut Rig, memory: &[f64], findings: &mut Findings) {
    work(&rig.cluster.api, findings);
    silence(rig, findings);
    views(rig);
    rig.assert_running();
    state(rig, findings);
    logs(rig, findings);
    flatness(memory, findings);
}

fn phase(object: &Value) -> &str {
    object["status"]["phase"].as_str().unwrap_or_default()
}

fn work(api: &Api, findings: &mut Findings) {
    let workflows = wait_for("every Workflow to end", || {
        let has_ended = |it: &Value| ["Succeeded", "Failed"].contains(&phase(it));
        Some(api.list(WORKFLOWS)).filter(|all| all.iter().all(has_ended))
    });
    let failed = workflows.iter().filter(|it| phase(it) != "Succeeded");
    findings.judge(
        "Every Workflow succeeds",
        format!("the last {} and all before", workflows.len()),
        failed.map(|it| format!("{}: {}", name_of(it), it["status"]["message"])),
    );
    wait_until("every app to have all its pods", || are_rolled_out(api));
    wait_until("every move to end", || {
        let is_open = |it: &Value| ["Planned", "Evicting", "Evicted"].contains(&phase(it));
        !api.list(MOVES).iter().any(is_open)
    });
    let mut outcomes = BTreeMap::<_, usize>::new();
    for record in api.list(MOVES).iter().filter(|it| !phase(it).is_empty()) {
        let reason = record["spec"]["reason"].as_str().unwrap();
        *outcomes
            .entry(format!("{reason} {}", phase(record)))
            .or_default() += 1;
    }
    println!("No pod is stranded and no move left open: kept (the last day's moves: {outcomes:?})");
}

/// Moves may go on for a while, as the last nodes are emptied.
fn silence(rig: &mut Rig, findings: &mut Findings) {
    let (start, quiet) = (Instant::now(), rig.plan.quiet());
    let breach = loop {
        let last = rig
            .audit
            .read()
            .iter()
            .rfind(|it| it.is_write_by_plimsoll());
        let last = last.unwrap();
        if now() - last.at >= quiet.as_secs_f64() {
            break None;
        } else if start.elapsed() > 12 * quiet {
            break Some(last.to_string());
        }
        std::thread::sleep(quiet / 20);
    };
    let evidence = format!(
        "{quiet:?} with none but the Lease's, after {:.0?}",
        start.elapsed().saturating_sub(quiet)
    );
    findings.judge("No writes when nothing changes", evidence, breach);
}

/// A missed event, or room that is held for nothing, would stay in these counts.
fn views(rig: &Rig) {
    wait_until(
        "both replicas to count each node's pods as the API server does",
        || {
            let mut counts = BTreeMap::<_, u64>::new();
            let pods = rig.cluster.api.list("/api/v1/pods");
            for pod in pods.iter().filter(|it| phase(it) == "Running") {
                *counts.entry(pod["spec"]["nodeName"].as_str()).or_default() += 1;
            }
            rig.replicas.iter().all(|replica| {
                let status = replica.plimsoll.get("/status").json();
                let nodes = status["nodes"].as_array().unwrap();
                let agrees =
                    |it: &Value| it["pods"] == *counts.get(&it["name"].as_str()).unwrap_or(&0);
                nodes.len() == rig.plan.nodes && nodes.iter().all(agrees)
            })
        },
    );
    let veteran = &rig.replicas[VETERAN].plimsoll;
    wait_until("forecasts", || {
        veteran.metric("forecast_nodes", &[]) == rig.plan.nodes as f64
    });
    println!(
        "Both replicas see the cluster as it is: kept (the veteran placed {} pods and trained {} times)",
        veteran.metric("placements_total", &[]),
        veteran.metric("forecast_trainings_total", &["ok"]),
    );
}

impl Replica {
    #[track_caller]
    pub fn stored_history(&self) -> Snapshot {
        let file = self.options.state_dir.as_ref().unwrap().join("history.bin");
        snapshot::decode(&fs::read(file).unwrap()).unwrap()
    }
}

fn state(rig: &mut Rig, findings: &mut Findings) {
    let hours = rig.started.elapsed().as_secs_f64() * rig.plan.time_scale() / 3600.0;
    let (mut spans, mut breaches) = (Vec::new(), Vec::new());
    for (number, replica) in rig.replicas.iter_mut().enumerate() {
        let exit = replica.plimsoll.process.terminate();
        let history = replica.stored_history();
        let span = history.calendar.bucket() as f64 / 12.0;
        let knows_retired = history
            .workloads
            .iter()
            .any(|it| it.workload.owner.ends_with(RETIRED));
        let checks = [
            (exit.success(), "did not stop cleanly"),
            (knows_retired, "has forgotten a workload"),
            ((span / hours - 1.0).abs() < 0.2, "has lost count of time"),
        ];
        let failed = checks.into_iter().filter(|it| !it.0);
        breaches.extend(failed.map(|it| format!("replica {number} {}", it.1)));
        spans.push(span);
    }
    let evidence = format!("{spans:.1?} hours of history, of {hours:.1}");
    findings.judge("No lost state", evidence, breaches);
}

fn logs(rig: &Rig, findings: &mut Findings) {
    let current = rig.replicas.iter().map(|it| it.plimsoll.process.log());
    let logs: Vec<_> = current.chain(rig.old_logs.clone()).collect();
    let is_error =
        |line: &&str| line.contains(r#""level":"ERROR""#) && !line.contains("cannot save");
    let lines = logs.iter().flat_map(|it| it.lines());
    let bad = lines.filter(|it| it.contains("panicked") || is_error(it));
    let evidence = format!("{} processes", logs.len());
    findings.judge(
        "No panic, and no error but the full disk's",
        evidence,
        bad.map(String::from),
    );
}

/// The first third is for warming up. Training and checkpoints come and go, so medians count.
fn flatness(memory: &[f64], findings: &mut Findings) {
    let median = |part: &[f64]| {
        let mut sorted = part.to_vec();
        sorted.sort_by(f64::total_cmp);
        sorted[sorted.len() / 2]
    };
    let sixths: Vec<_> = memory
        .chunks(memory.len().div_ceil(6))
        .map(median)
        .collect();
    let (warm, last) = (sixths[2], sixths[sixths.len() - 1]);
    // The latest decisions, kept for `explain`, fill up to 20 MiB.
    let has_grown = last > 1.1 * warm + 20.0;
    findings.judge(
        "Flat memory",
        format!("{sixths:.0?} MiB resident, by sixths of the run"),
        has_grown.then(|| format!("from {warm:.0} to {last:.0} MiB")),
    );
}
