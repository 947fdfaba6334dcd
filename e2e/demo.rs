//! Runs the same Deployments under the stock scheduler and under Plimsoll, side by side.

mod harness;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::ensure;
use clap::Parser;
use plimsoll::cli::output::table;
use plimsoll::emulator::{NodeReport, Report};
use plimsoll::engine::model::Seconds;
use plimsoll::sim::sizing;
use plimsoll::sim::trace::{DAY, Options, Trace};

use harness::cluster::Cluster;
use harness::replay::{ARMS, Outcome, Scenario, nodes_of, total};

const SIMULATED_RUNS: u64 = 5;
const TOLERATED_LAG: Seconds = 900.0;

#[derive(Parser)]
struct Args {
    /// A trace, as for `plimsoll simulate` [default: the built-in one]
    #[arg(long)]
    trace: Option<PathBuf>,
    /// Nodes for each scheduler [default: as `plimsoll simulate` chooses]
    #[arg(long, value_parser = clap::value_parser!(u16).range(1..=2500))]
    nodes: Option<u16>,
    /// Play only this many days
    #[arg(long, value_parser = clap::value_parser!(u16).range(1..))]
    days: Option<u16>,
    /// Emulated seconds in a real one [default: what two cores can keep up with]
    #[arg(long, value_parser = clap::value_parser!(u32).range(1..=100_000))]
    time_scale: Option<u32>,
}

fn main() -> ExitCode {
    match run(Args::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn run(args: Args) -> anyhow::Result<()> {
    let mut scenario = match &args.trace {
        Some(path) => {
            let trace = Trace::read(path, &Options::default())?;
            Scenario::new(trace, harness::cluster::flag("trace", path))
        }
        None => Scenario::built_in(),
    };
    scenario.nodes = args.nodes.map_or(scenario.nodes, usize::from);
    scenario.time_scale = args.time_scale.map_or(scenario.time_scale, f64::from);
    if let Some(days) = args.days {
        scenario.keep_days(days.into());
    }
    let trace = &scenario.trace;
    println!(
        "Two equal pools of {}\nrun the same {} Deployments for {:.1} days, which takes {} s. \
         Plimsoll starts with no history.\n",
        sizing::describe(scenario.nodes, sizing::load(trace, &scenario.fleet())),
        trace.workloads.len(),
        scenario.steps as f64 * trace.step / DAY,
        scenario.wall_time(scenario.steps).as_secs(),
    );

    let cluster = Cluster::start();
    println!(
        "Watch: kubectl --kubeconfig {} top nodes\n",
        cluster.kubeconfig.display()
    );
    println!("Overloaded node-minutes, in which pods wanted more than their node has:");
    println!("DAY   STOCK   PLIMSOLL");
    let (mut day, mut before) = (0, [0.0; 2]);
    let outcome = scenario.play(&cluster, |report| {
        let so_far = overload(report);
        let [stock, plimsoll] = [0, 1].map(|arm| so_far[arm] - before[arm]);
        day += 1;
        println!("{day:<6}{stock:<8.0}{plimsoll:.0}");
        before = so_far;
    });
    drop(cluster);

    println!("\n{}\n", node_table(&outcome.report));
    println!("{}", summary(&scenario, &outcome));
    if outcome.mean_lag > TOLERATED_LAG {
        println!(
            "\nThis machine fell behind: restarts came {:.0} emulated minutes late on average, \
             so these figures are off. Run it slower, with SCALE={:.0}.",
            outcome.mean_lag / 60.0,
            scenario.time_scale / 2.0,
        );
    }
    ensure!(
        outcome.unbound == [0, 0],
        "pods found no node; try more with NODES=N"
    );
    Ok(())
}

fn overload(report: &Report) -> [f64; 2] {
    ARMS.map(|arm| total(report, arm, |node| node.overload_minutes))
}

fn node_table(report: &Report) -> String {
    let hours = report.elapsed_seconds / 3600.0;
    let cells = |node: &NodeReport| {
        let mean = node.demanded_core_hours / hours / node.capacity.cpu;
        let peak = node.peak_demand.cpu / node.capacity.cpu;
        [
            format!(
                "{} {:>3.0}% {:>4.0}%",
                bar(mean, peak),
                100.0 * mean,
                100.0 * peak
            ),
            format!("{:.0}", node.overload_minutes),
        ]
    };
    let [stock, plimsoll] = ARMS.map(|arm| nodes_of(report, arm).map(cells));
    let rows = stock
        .zip(plimsoll)
        .enumerate()
        .map(|(number, (stock, plimsoll))| [&[number.to_string()][..], &stock, &plimsoll].concat());
    let header = [
        "NODE",
        "STOCK: MEAN, PEAK CPU",
        "OVERLOAD",
        "PLIMSOLL: MEAN, PEAK CPU",
        "OVERLOAD",
    ];
    table(&header, rows)
}

/// A tenth of the node a character, with a line at its capacity.
fn bar(mean: f64, peak: f64) -> String {
    let tenth = |number: u8| match (f64::from(number) + 0.5) / 10.0 {
        level if level < mean => '█',
        level if level < peak => '░',
        _ => ' ',
    };
    let within = (0..10).map(tenth);
    within.chain(['|']).chain((10..15).map(tenth)).collect()
}

fn summary(scenario: &Scenario, outcome: &Outcome) -> String {
    let row = |name: &str, [stock, plimsoll]: [String; 2]| vec![name.to_owned(), stock, plimsoll];
    let sum = |decimals: usize, figure: fn(&NodeReport) -> f64| {
        ARMS.map(|arm| format!("{:.decimals$}", total(&outcome.report, arm, figure)))
    };
    let simulated = ARMS.map(|arm| {
        let runs = scenario.simulate(arm, SIMULATED_RUNS);
        format!("{:.0} to {:.0}", runs[0], runs[runs.len() - 1])
    });
    let chosen = format!(
        "{} of {}",
        outcome.placed - outcome.passed_through,
        outcome.placed
    );
    let rows = [
        row("Overloaded node-minutes", sum(0, |n| n.overload_minutes)),
        row(&format!("  in {SIMULATED_RUNS} simulated runs"), simulated),
        row("Core-hours wanted", sum(0, |n| n.demanded_core_hours)),
        row("Core-hours not served", sum(1, |n| n.unserved_core_hours)),
        row(
            "Pods left without a node",
            outcome.unbound.map(|n| n.to_string()),
        ),
        row("Pods placed by Plimsoll", [String::new(), chosen]),
    ];
    table(&["IN ALL", "STOCK", "PLIMSOLL"], rows)
}
