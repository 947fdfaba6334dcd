//! `simulate` and `compare`, as a user runs them.

use std::fs;
use std::path::Path;
use std::process::{Command, Output};

use plimsoll::sim::policy;
use plimsoll::sim::trace::builtin::{Size, generate_with};
use plimsoll::sim::trace::{Options, Trace};
use serde_json::Value;
use tempfile::TempDir;

const FLEET: &str = "--nodes 4 --node-cpu 6 --node-memory 16Gi";

fn run(folder: &Path, threads: &str, arguments: &str) -> Output {
    let mut command = Command::new(env!("CARGO_BIN_EXE_plimsoll"));
    command
        .current_dir(folder)
        .env("RAYON_NUM_THREADS", threads);
    command.args(arguments.split_whitespace()).output().unwrap()
}

fn json(folder: &Path, arguments: &str) -> Value {
    let output = run(folder, "2", &format!("{arguments} -o json"));
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    serde_json::from_slice(&output.stdout).unwrap()
}

fn trace(pod_lifetime: f64) -> Trace {
    let options = Options {
        pod_lifetime,
        ..Options::default()
    };
    generate_with(
        5,
        Size {
            workloads: 16,
            days: 1,
        },
        &options,
    )
}

/// Writes the first `steps` steps of one trace as `name`, and another as a folder `name-vms`.
/// From step `surge` on, pods use three times the CPU.
fn write_traces(folder: &Path, name: &str, steps: usize, surge: usize) {
    let mut text = "time,pod,workload,cpu,memory,cpu_request,memory_request\n".to_owned();
    for pod in trace(10_800.0).pods {
        for (step, used) in (pod.start..steps).zip(&*pod.demand) {
            let cpu = if step < surge {
                used.cpu
            } else {
                3.0 * used.cpu
            };
            let amounts =
                [cpu, used.memory, pod.requests.cpu, pod.requests.memory].map(|a| a.to_string());
            text += &format!(
                "{},{},{},{}\n",
                step * 300,
                pod.name,
                pod.workload,
                amounts.join(",")
            );
        }
    }
    fs::write(folder.join(name), text).unwrap();

    let machines = folder.join(format!("{name}-vms"));
    fs::create_dir(&machines).unwrap();
    for (number, pod) in trace(0.0).pods.iter().enumerate() {
        let mut text = "Timestamp [ms];CPU capacity provisioned [MHZ];CPU usage [MHZ];Memory capacity provisioned [KB];Memory usage [KB]\n".to_owned();
        for (step, used) in (0..steps).zip(&*pod.demand) {
            // The VMs grow, so a request that looked ahead would differ.
            text += &format!(
                "{};{};{};4e6;{}\n",
                step * 300,
                2600 + 10 * step,
                used.cpu * 2600.0,
                used.memory / 1024.0
            );
        }
        fs::write(machines.join(format!("{number}.csv")), text).unwrap();
    }
}

fn folder_with_traces() -> TempDir {
    let folder = TempDir::new().unwrap();
    write_traces(folder.path(), "whole", 288, usize::MAX);
    folder
}

#[test]
fn cutting_a_trace_short_leaves_earlier_events_unchanged() {
    let folder = folder_with_traces();
    let folder = folder.path();
    write_traces(folder, "cut", 120, usize::MAX);
    for kind in policy::all() {
        for form in ["", "-vms --pod-lifetime 3h"] {
            let events = |trace: &str, until: &str| {
                let policy = kind.name;
                json(
                    folder,
                    &format!(
                        "simulate --trace {trace}{form} {until} {FLEET} --policy {policy} --events events"
                    ),
                );
                fs::read_to_string(folder.join("events")).unwrap()
            };
            let before_the_cut = |events: &str| {
                let is_early =
                    |line: &&str| line.split(',').next().unwrap().parse::<u32>().unwrap() < 36_000;
                events
                    .lines()
                    .skip(1)
                    .filter(is_early)
                    .map(str::to_owned)
                    .collect::<Vec<_>>()
            };
            let (whole, cut) = (events("whole", ""), events("cut", ""));
            assert!(whole.starts_with("time,event,pod,node\n0,place,"));
            assert!(before_the_cut(&cut).len() > 100);
            assert_eq!(
                before_the_cut(&whole),
                before_the_cut(&cut),
                "{} {form}",
                kind.name
            );
            assert_eq!(events("whole", "--until 10h"), cut);
        }
    }
}

#[test]
fn compare_reports_what_simulate_reproduces_on_any_core_count() {
    let folder = folder_with_traces();
    let folder = folder.path();
    let arguments = format!("compare --trace whole {FLEET} --policy crane --budget 12 --seeds 2");
    let comparison = json(folder, &arguments);
    let alone = run(folder, "1", &format!("{arguments} -o json"));
    assert_eq!(
        serde_json::from_slice::<Value>(&alone.stdout).unwrap(),
        comparison
    );

    let peers = comparison["peers"].as_array().unwrap();
    assert_eq!(peers.len(), policy::PEERS.len());
    for peer in peers {
        let settings = peer["settings"].as_object().unwrap().iter();
        let settings: Vec<_> = settings
            .map(|(name, value)| format!("{name}={}", value.as_str().unwrap()))
            .collect();
        let (name, settings) = (peer["name"].as_str().unwrap(), settings.join(","));
        let again = json(
            folder,
            &format!(
                "simulate --trace whole {FLEET} --policy {name} --set {settings} --seed 2 --warm-up 12h"
            ),
        );
        assert_eq!(
            again["overload_minutes"], peer["overload_minutes_by_seed"][1],
            "{name}"
        );
    }
    let minutes = |entry: &Value| entry["overload_minutes"].as_f64().unwrap();
    let ratio = comparison["overload_ratio"].as_f64().unwrap();
    assert!((ratio - minutes(&peers[0]) / minutes(&comparison["policy"])).abs() < 1e-9);
    assert_eq!(comparison["best_peer"], peers[0]["name"]);
}

#[test]
fn a_peer_cannot_win_by_leaving_pods_pending() {
    let folder = TempDir::new().unwrap();
    write_traces(folder.path(), "hot", 288, 0);
    let comparison = json(
        folder.path(),
        &format!("compare --trace hot {FLEET} --policy crane --budget 1"),
    );
    let peers = comparison["peers"].as_array().unwrap();
    let total = |peer: &Value, key: &str| peer[key].as_f64().unwrap();
    let calmest = peers
        .iter()
        .min_by_key(|peer| total(peer, "overload_minutes") as u64)
        .unwrap();
    assert!(total(calmest, "pending_pod_minutes") > 10.0 * total(&peers[0], "pending_pod_minutes"));
    assert_ne!(comparison["best_peer"], calmest["name"]);
}

#[test]
fn runs_with_no_file_and_prints_the_documented_keys() {
    let summary = json(
        Path::new("."),
        "simulate --policy least-allocated --fleet demo",
    );
    for key in [
        "overload_minutes",
        "unserved_core_hours",
        "node_hours",
        "energy_kwh",
    ] {
        assert!(summary[key].as_f64().unwrap() > 0.0, "{key}");
    }
    for key in ["pending_pod_minutes", "evictions"] {
        assert_eq!(summary[key], 0.0, "{key}");
    }
}

#[test]
fn the_report_stands_alone_and_shows_the_figures_of_the_json() {
    let folder = folder_with_traces();
    let arguments =
        "compare --trace whole --load 0.9 --policy crane --budget 2 --report r.html --plot p.svg";
    let comparison = json(folder.path(), arguments);
    let [page, plot] =
        ["r.html", "p.svg"].map(|name| fs::read_to_string(folder.path().join(name)).unwrap());
    let minutes = comparison["policy"]["overload_minutes"].as_f64().unwrap();
    assert!(page.contains(&format!("<td>crane</td><td>{minutes:.0}</td>")));
    assert!(page.contains(&plot) && plot.contains(&format!("<title>crane: {minutes:.0}</title>")));
    assert_eq!(plot.matches("<polyline").count(), policy::PEERS.len() + 1);
    assert_eq!(page.matches("aria-label=\"Node load under").count(), 2);
    for absent in ["src=", "href=", "<script", "NaN"] {
        assert!(!page.contains(absent), "{absent}");
    }
}

#[test]
fn each_point_of_the_plot_is_what_simulate_gives_at_that_size() {
    let folder = folder_with_traces();
    let simulate = |nodes: usize, rest: &str| {
        json(
            folder.path(),
            &format!("simulate --trace whole --node-cpu 6 --nodes {nodes} {rest}"),
        )
    };
    simulate(4, "--plot p.svg");
    let plot = fs::read_to_string(folder.path().join("p.svg")).unwrap();
    let points = plot.split("<title>plimsoll: ").skip(1);
    let plotted: Vec<f64> = points
        .map(|rest| rest.split('<').next().unwrap().parse().unwrap())
        .collect();
    let direct = (2..=6).map(|nodes| simulate(nodes, "")["overload_minutes"].as_f64().unwrap());
    assert_eq!(plotted, direct.collect::<Vec<_>>());
}

#[test]
fn mistakes_are_explained() {
    let folder = folder_with_traces();
    for (arguments, expected) in [
        ("simulate --policy best", "no policy is named \"best\""),
        (
            "simulate --policy crane --set heat=1",
            "crane has no setting \"heat\"",
        ),
        (
            "simulate --policy crane --set mean-limit=65",
            "mean-limit cannot be \"65\"",
        ),
        (
            "simulate --policy crane --trace absent",
            "cannot read absent",
        ),
        (
            "simulate --policy crane --fleet dmeo",
            "neither a named fleet",
        ),
        ("simulate --policy crane --nodes 0", "1 to 100000 nodes"),
        ("simulate --policy crane --load 75", "a share such as 0.75"),
        (
            "simulate --policy crane --warm-up 1y",
            "leaves none of the trace",
        ),
        (
            "simulate --policy crane --trace whole --pod-lifetime 1h",
            "does not apply",
        ),
        (
            "simulate --policy crane --events no/such/file",
            "cannot write no/such/file",
        ),
        (
            "compare --policy crane --until 5m",
            "none is left to tune on",
        ),
    ] {
        let output = run(folder.path(), "2", arguments);
        let message = String::from_utf8_lossy(&output.stderr);
        assert!(
            !output.status.success() && output.stdout.is_empty(),
            "{arguments}"
        );
        assert!(message.contains(expected), "{arguments}: {message}");
    }
}
