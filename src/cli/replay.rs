//! The arguments that `simulate` and `compare` share.

use std::ops::Range;
use std::path::PathBuf;

use anyhow::ensure;
use clap::Args;

use super::incidents::IncidentArgs;
use crate::api::quantity;
use crate::engine::duration;
use crate::engine::model::{PerResource, Resources, Seconds};
use crate::sim::compare::Contest;
use crate::sim::fleet::Fleet;
use crate::sim::incidents::Incident;
use crate::sim::moves::Moving;
use crate::sim::policy::Choice;
use crate::sim::sizing;
use crate::sim::trace::{Options, Recording, Trace, builtin};
use crate::sim::world::Timing;

#[derive(Args)]
pub struct Replay {
    /// A CSV trace, plain or gzipped, or a PlanetLab, Bitbrains or Google 2011 folder [default: a built-in trace]
    #[arg(long, value_name = "PATH")]
    trace: Option<PathBuf>,

    /// plimsoll, or a re-implemented peer: least-allocated, most-allocated, trimaran-packing, trimaran-risk, koordinator, crane; or a VM consolidator: threshold, mad, iqr, regression, atea, granular
    #[arg(long, value_name = "NAME", default_value = "plimsoll")]
    policy: String,

    /// Change settings of the policy
    #[arg(long, value_name = "NAME=VALUE,...", value_delimiter = ',')]
    set: Vec<String>,

    /// Move pods off hot nodes; a peer gets descheduler or LowNodeLoad beside it
    #[arg(long)]
    rebalance: bool,

    /// Also empty idle nodes
    #[arg(long)]
    consolidate: bool,

    /// How long an evicted pod serves nothing
    #[arg(long, value_name = "DURATION", default_value = "1m", value_parser = duration::seconds)]
    eviction_cost: Seconds,

    /// Decides derived restarts and ties between nodes
    #[arg(long, value_name = "N", default_value_t = Options::default().seed)]
    seed: u64,

    /// Replay only this much of the trace; the fleet is still sized for all of it
    #[arg(long, value_name = "DURATION", value_parser = positive_duration)]
    until: Option<Seconds>,

    /// The age of the newest usage sample that a policy sees
    #[arg(long, value_name = "DURATION", default_value = "1m", value_parser = positive_duration)]
    metric_delay: Seconds,

    /// How long a placed pod goes unmeasured
    #[arg(long, value_name = "DURATION", default_value = "30s", value_parser = duration::seconds)]
    startup: Seconds,

    #[command(flatten)]
    fleet: FleetArgs,

    #[command(flatten)]
    derive: DeriveArgs,

    #[command(flatten)]
    incidents: IncidentArgs,
}

#[derive(Args)]
#[command(next_help_heading = "Fleet")]
struct FleetArgs {
    /// demo, planetlab-800, ivpfs-30, or a YAML or JSON file
    #[arg(long, value_name = "NAME|FILE", conflicts_with_all = ["nodes", "load", "node_cpu", "node_memory"])]
    fleet: Option<String>,

    /// This many equal nodes
    #[arg(long, value_name = "N", conflicts_with = "load")]
    nodes: Option<usize>,

    /// Enough equal nodes for the p99 of total demand to fill this share [default: 0.75, or less if requests need more nodes]
    #[arg(long, value_name = "SHARE", value_parser = load)]
    load: Option<f64>,

    /// Each equal node's CPU [default: to suit the trace]
    #[arg(long, value_name = "QUANTITY", value_parser = quantity::size)]
    node_cpu: Option<f64>,

    /// Each equal node's memory [default: to suit the trace]
    #[arg(long, value_name = "QUANTITY", value_parser = quantity::size)]
    node_memory: Option<f64>,
}

#[derive(Args)]
#[command(next_help_heading = "What the trace leaves out")]
struct DeriveArgs {
    /// The step of a CSV trace [default: the spacing of its first rows]
    #[arg(long, value_name = "DURATION", value_parser = positive_duration, requires = "trace")]
    step: Option<Seconds>,

    /// Folders and the built-in trace: a pod's mean life, or 0s for no restarts [default: 1d]
    #[arg(long, value_name = "DURATION", value_parser = duration::seconds)]
    pod_lifetime: Option<Seconds>,

    /// Folders: the share of its provisioned CPU that a pod requests [default: 0.2, or 0.1 for PlanetLab]
    #[arg(long, value_name = "SHARE", value_parser = share)]
    cpu_request_share: Option<f64>,

    /// Folders: the share of its provisioned memory that a pod requests [default: 0.1]
    #[arg(long, value_name = "SHARE", value_parser = share)]
    memory_request_share: Option<f64>,

    /// Folders: the largest CPU request [default: 2]
    #[arg(long, value_name = "QUANTITY", value_parser = quantity::size)]
    max_cpu_request: Option<f64>,

    /// Folders: the largest memory request [default: 4Gi]
    #[arg(long, value_name = "QUANTITY", value_parser = quantity::size)]
    max_memory_request: Option<f64>,
}

/// The arguments, with their files read.
pub struct Inputs {
    pub policy: Choice,
    draws: Vec<(u64, Trace)>,
    pub fleet: Fleet,
    timing: Timing,
    pub incidents: Vec<Incident>,
    /// How many steps to replay.
    pub steps: usize,
}

impl Inputs {
    pub fn trace(&self) -> &Trace {
        &self.draws[0].1
    }

    /// Against the peers as they ship.
    pub fn contest(&self, counted: Range<usize>) -> Contest<'_> {
        Contest {
            draws: &self.draws,
            fleet: &self.fleet,
            timing: self.timing,
            incidents: &self.incidents,
            tuned: 0..0,
            counted,
            budget: 1,
        }
    }

    /// How many steps begin within `time` of the start.
    pub fn steps_in(&self, time: Seconds) -> usize {
        (time / self.trace().step).ceil() as usize
    }
}

impl Replay {
    /// Draws the trace with `seeds` seeds in a row.
    pub fn load(&self, seeds: u64) -> anyhow::Result<Inputs> {
        let moving = match (self.consolidate, self.rebalance) {
            (true, _) => Moving::Consolidate,
            (false, true) => Moving::Rebalance,
            (false, false) => Moving::Never,
        };
        let policy = Choice::parse_for(&self.policy, moving, &self.set)?;
        let read = |path: &PathBuf| Recording::read(path, self.derive.step);
        let recording = self.trace.as_ref().map(read).transpose()?;
        self.derive
            .check_use(self.trace.as_ref().map(|path| path.is_dir()))?;
        for note in recording.iter().flat_map(|recording| &recording.notes) {
            eprintln!("note: {note}");
        }
        let draw = |offset| {
            let options = self.derive.options(self.seed.wrapping_add(offset));
            let trace = match &recording {
                Some(recording) => recording.trace(&options),
                None => {
                    builtin::generate_with(Options::default().seed, Default::default(), &options)
                }
            };
            (options.seed, trace)
        };
        let draws: Vec<_> = (0..seeds).map(draw).collect();
        let (trace, fleet) = (&draws[0].1, self.fleet.build(&draws[0].1)?);
        let span = trace.steps as f64 * trace.step;
        let mut inputs = Inputs {
            policy,
            incidents: self.incidents.draw(fleet.nodes.len(), span, self.seed)?,
            fleet,
            timing: Timing {
                metric_delay: self.metric_delay,
                startup: self.startup,
                restart: self.eviction_cost,
            },
            steps: draws[0].1.steps,
            draws,
        };
        if let Some(until) = self.until {
            inputs.steps = inputs.steps.min(inputs.steps_in(until));
        }
        Ok(inputs)
    }
}

impl FleetArgs {
    fn build(&self, trace: &Trace) -> anyhow::Result<Fleet> {
        if let Some(fleet) = &self.fleet {
            let fleet = Fleet::load(fleet)?;
            ensure!(
                fleet.capacity().cpu > 0.0,
                "taints keep pods off every node of the fleet"
            );
            return Ok(fleet);
        }
        let node = given_or(self.node_cpu, self.node_memory, trace.node_size);
        let count = match (self.nodes, self.load) {
            (Some(count), _) => count,
            (None, Some(load)) => sizing::nodes_for_load(trace, node, load),
            (None, None) => sizing::default_nodes(trace, node),
        };
        Fleet::equal(count, node)
    }
}

impl DeriveArgs {
    /// Refuses options that the trace would ignore. `is_folder` is `None` for the built-in trace.
    fn check_use(&self, is_folder: Option<bool>) -> anyhow::Result<()> {
        let requests = [
            self.cpu_request_share,
            self.memory_request_share,
            self.max_cpu_request,
            self.max_memory_request,
        ];
        ensure!(
            is_folder == Some(true) || requests.iter().all(Option::is_none),
            "the request options apply to folders; this trace gives its own requests"
        );
        ensure!(
            is_folder != Some(false) || self.pod_lifetime.is_none(),
            "--pod-lifetime does not apply to a CSV trace, which gives its pods' lives"
        );
        Ok(())
    }

    fn options(&self, seed: u64) -> Options {
        let default = Options::default();
        Options {
            seed,
            pod_lifetime: self.pod_lifetime.unwrap_or(default.pod_lifetime),
            request_share: PerResource::new(self.cpu_request_share, self.memory_request_share),
            max_request: given_or(
                self.max_cpu_request,
                self.max_memory_request,
                default.max_request,
            ),
            step: self.step,
        }
    }
}

fn given_or(cpu: Option<f64>, memory: Option<f64>, default: Resources) -> Resources {
    Resources::new(cpu.unwrap_or(default.cpu), memory.unwrap_or(default.memory))
}

pub fn positive_duration(text: &str) -> anyhow::Result<Seconds> {
    let seconds = duration::seconds(text)?;
    ensure!(seconds > 0.0, "must be above zero");
    Ok(seconds)
}

pub fn share(text: &str) -> anyhow::Result<f64> {
    let share = text.parse()?;
    ensure!((0.0..=1.0).contains(&share), "must be from 0 to 1");
    Ok(share)
}

fn load(text: &str) -> anyhow::Result<f64> {
    let load: f64 = text.parse()?;
    ensure!(
        load > 0.0 && load <= 2.0,
        "must be a share such as 0.75, above 0 and at most 2"
    );
    Ok(load)
}
