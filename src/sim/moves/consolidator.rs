//! Dynamic VM consolidation after Beloglazov and Buyya: detect, select, place by PABFD.
//!
//! It goes by CPU alone, and migrates straight to the host that it chose. Unlike CloudSim, it keeps
//! idle VMs, prices a host by the load planned for it and waking one at its full draw, and moves
//! no VM twice in a step.

use std::sync::Arc;

use foldhash::HashMap;
use rand::RngExt;
use rand_pcg::Pcg64Mcg;

use super::Moving;
use super::detector::{Detector, Verdict};
use crate::engine::moves::correlation_with_rest;
use crate::sim::policy::{Choice, Kind, Knob, Policy, Setup};
use crate::sim::stream;
use crate::sim::world::{Cluster, Destination, Eviction, NodeId, PodId, PodSpec, UsageRound};

const SAMPLES: usize = 30;
/// A VM that has never been measured counts as its request, or this share of a host.
const UNMEASURED_SHARE: f64 = 0.1;

macro_rules! consolidator {
    ($name:literal, $detector:expr, $safety:expr) => {
        &Kind {
            name: $name,
            knobs: &[
                Knob::new("safety", $safety),
                Knob::new("selection", &["mmt", "mc", "rs"]),
            ],
            build: |setup, choice| build(setup, choice, $detector(choice.number("safety"))),
        }
    };
}

pub const KINDS: [&Kind; 6] = [
    consolidator!("threshold", Detector::Threshold, &["0.8", "0.5", "1"]),
    consolidator!("mad", Detector::Mad, &["2.5", "0.5", "6"]),
    consolidator!("iqr", Detector::Iqr, &["1.5", "0.5", "4"]),
    consolidator!("regression", Detector::Regression, &["1.2", "1", "2"]),
    consolidator!("atea", Detector::Atea, &["2.5", "0.5", "6"]),
    consolidator!("granular", Detector::granular, &["0.8", "0.5", "1"]),
];

fn build(setup: &Setup, choice: &Choice, detector: Detector) -> Box<dyn Policy> {
    Box::new(Consolidator {
        detector,
        choice: choice.clone(),
        random: stream(setup.seed, "selection"),
        rounds: 0,
        vms: Vec::new(),
        by_workload: HashMap::default(),
        hosts: vec![Host::default(); setup.fleet.nodes.len()],
        bound_for: HashMap::default(),
    })
}

/// CPU in cores, oldest first.
type History = [f64; SAMPLES];

#[derive(Clone, Copy, Default)]
struct Vm {
    history: History,
    is_measured: bool,
    memory: f64,
}

/// As planned so far.
#[derive(Clone, Default)]
struct Host {
    vms: Vec<PodId>,
    history: History,
}

struct Consolidator {
    detector: Detector,
    choice: Choice,
    random: Pcg64Mcg,
    rounds: usize,
    vms: Vec<Vm>,
    /// The last VM of each workload to end, whose history the next takes over.
    by_workload: HashMap<Arc<str>, PodId>,
    hosts: Vec<Host>,
    bound_for: HashMap<PodId, NodeId>,
}

impl Consolidator {
    fn demand(&self, vm: PodId) -> f64 {
        self.vms[vm].history[SAMPLES - 1]
    }

    fn load(&self, cluster: &Cluster, host: NodeId) -> f64 {
        self.hosts[host].history[SAMPLES - 1] / cluster.nodes[host].capacity.cpu
    }

    fn add_up(&mut self, host: NodeId) {
        let host = &mut self.hosts[host];
        let sum = |at| host.vms.iter().map(|&vm| self.vms[vm].history[at]).sum();
        host.history = std::array::from_fn(sum);
    }

    fn shift(&mut self, vm: PodId, from: Option<NodeId>, to: Option<NodeId>) {
        from.inspect(|&host| self.hosts[host].vms.retain(|&other| other != vm));
        to.inspect(|&host| self.hosts[host].vms.push(vm));
        from.into_iter()
            .chain(to)
            .for_each(|host| self.add_up(host));
    }

    /// The host's utilisation so far, with the VMs that it holds now and perhaps one more.
    fn history(&self, cluster: &Cluster, host: NodeId, with: Option<PodId>) -> Vec<f64> {
        let extra = with.map_or([0.0; SAMPLES], |vm| self.vms[vm].history);
        let (own, cores) = (&self.hosts[host].history, cluster.nodes[host].capacity.cpu);
        let seen = SAMPLES - self.rounds.clamp(1, SAMPLES)..SAMPLES;
        seen.map(|at| (own[at] + extra[at]) / cores).collect()
    }

    fn judge(&self, cluster: &Cluster, host: NodeId) -> Verdict {
        self.detector.judge(&self.history(cluster, host, None))
    }

    /// The host whose draw the VM raises least, of those that it leaves lightly loaded.
    fn pabfd(
        &self,
        cluster: &Cluster,
        vm: PodId,
        hosts: impl Iterator<Item = NodeId>,
    ) -> Option<NodeId> {
        let mut best = (f64::INFINITY, None);
        for host in hosts {
            let (node, is_off) = (&cluster.nodes[host], self.hosts[host].vms.is_empty());
            let before = self.load(cluster, host);
            let after = before + self.demand(vm) / node.capacity.cpu;
            let rise = node.power.watts(after)
                - if is_off {
                    0.0
                } else {
                    node.power.watts(before)
                };
            if rise < best.0
                && after <= 1.0
                && cluster.fits(cluster.pod(vm), host)
                && (is_off
                    || self
                        .detector
                        .accepts(&self.history(cluster, host, Some(vm))))
            {
                best = (rise, Some(host));
            }
        }
        best.1
    }

    fn select(&mut self, host: NodeId) -> Option<PodId> {
        let Host { vms, history } = &self.hosts[host];
        let mut rank = |vm: &Vm| match self.choice.word("selection") {
            "mmt" => vm.memory,
            "mc" => {
                let pairs = vm.history.into_iter().zip(*history);
                -correlation_with_rest(pairs.skip(SAMPLES.saturating_sub(self.rounds)))
            }
            _ => self.random.random(),
        };
        let ranked = vms.iter().map(|&vm| (rank(&self.vms[vm]), vm));
        ranked.min_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, vm)| vm)
    }

    /// Returns the moves, as VM, source and destination.
    fn relieve(&mut self, cluster: &Cluster, is_closed: &mut [bool]) -> Vec<[usize; 3]> {
        let mut leaving = Vec::new();
        for (host, is_closed) in is_closed.iter_mut().enumerate() {
            while self.hosts[host].vms.len() > 1
                && self.judge(cluster, host).is_overloaded
                && let Some(vm) = self.select(host)
            {
                *is_closed = true;
                self.shift(vm, Some(host), None);
                leaving.push((vm, host));
            }
        }
        leaving.sort_by(|a, b| self.demand(b.0).total_cmp(&self.demand(a.0)));
        let place = |(vm, from)| {
            let to = self.pabfd(
                cluster,
                vm,
                (0..is_closed.len()).filter(|&it| !is_closed[it]),
            );
            self.shift(vm, None, to.or(Some(from)));
            Some([vm, from, to?])
        };
        leaving.into_iter().filter_map(place).collect()
    }

    fn empty_hosts(
        &mut self,
        cluster: &Cluster,
        is_closed: &mut [bool],
        moves: &mut Vec<[usize; 3]>,
    ) {
        let mut active: Vec<_> = (0..self.hosts.len()).collect();
        active.retain(|&host| !is_closed[host] && !self.hosts[host].vms.is_empty());
        let mut sources = active.clone();
        sources.sort_by(|&a, &b| self.load(cluster, a).total_cmp(&self.load(cluster, b)));
        for from in sources {
            let has_received = moves.iter().any(|&[.., to]| to == from);
            if has_received || !self.judge(cluster, from).is_underloaded {
                continue;
            }
            is_closed[from] = true;
            let (mut vms, planned) = (self.hosts[from].vms.clone(), moves.len());
            vms.sort_by(|&a, &b| self.demand(b).total_cmp(&self.demand(a)));
            for vm in vms {
                let open = active.iter().copied().filter(|&host| !is_closed[host]);
                let Some(to) = self.pabfd(cluster, vm, open) else {
                    for [vm, from, to] in moves.split_off(planned) {
                        self.shift(vm, Some(to), Some(from));
                    }
                    break;
                };
                self.shift(vm, Some(from), Some(to));
                moves.push([vm, from, to]);
            }
        }
    }
}

impl Policy for Consolidator {
    fn observe(&mut self, cluster: &Cluster, round: &UsageRound) {
        self.rounds += usize::from(!round.pods.is_empty());
        for sample in &round.pods {
            let vm = &mut self.vms[sample.pod];
            if !std::mem::replace(&mut vm.is_measured, true) {
                vm.history.fill(sample.usage.cpu);
            }
            vm.history.rotate_left(1);
            (vm.history[SAMPLES - 1], vm.memory) = (sample.usage.cpu, sample.usage.memory);
        }
        for host in 0..self.hosts.len() {
            self.hosts[host].vms = cluster.bindings(host).iter().map(|it| it.pod).collect();
            self.add_up(host);
        }
        self.bound_for.clear();
        if self.rounds > 0 && self.rounds.is_multiple_of(SAMPLES) {
            let active = (0..self.hosts.len()).filter(|&host| !self.hosts[host].vms.is_empty());
            let histories: Vec<_> = active
                .map(|host| self.history(cluster, host, None))
                .collect();
            self.detector.learn(&histories, &mut self.random);
        }
    }

    fn removed(&mut self, _cluster: &Cluster, pod: &PodSpec, node: NodeId) {
        if !self.bound_for.contains_key(&pod.id) {
            self.shift(pod.id, Some(node), None);
            self.by_workload.insert(pod.workload.clone(), pod.id);
        }
    }

    fn choose(&mut self, cluster: &Cluster, pod: &PodSpec, offered: &[NodeId]) -> NodeId {
        if let Some(&host) = self.bound_for.get(&pod.id) {
            return host;
        }
        let least = UNMEASURED_SHARE * cluster.nodes[offered[0]].capacity.cpu;
        let unknown = Vm {
            history: [pod.requests.cpu.max(least); SAMPLES],
            ..Vm::default()
        };
        let before = self.by_workload.get(&pod.workload).map(|&it| self.vms[it]);
        self.vms.resize(cluster.pods_seen(), unknown);
        self.vms[pod.id] = before.unwrap_or(unknown);
        let by_load =
            |a: &&NodeId, b: &&NodeId| self.load(cluster, **a).total_cmp(&self.load(cluster, **b));
        let host = (self.pabfd(cluster, pod.id, offered.iter().copied()))
            .unwrap_or_else(|| *offered.iter().min_by(by_load).expect("a node is offered"));
        self.shift(pod.id, None, Some(host));
        host
    }

    fn evictions(&mut self, cluster: &Cluster, wave: usize) -> Vec<Eviction> {
        if wave > 0 || self.rounds == 0 || self.choice.moving == Moving::Never {
            return Vec::new();
        }
        let mut is_closed = vec![false; self.hosts.len()];
        let mut moves = self.relieve(cluster, &mut is_closed);
        if self.choice.moving == Moving::Consolidate {
            self.empty_hosts(cluster, &mut is_closed, &mut moves);
        }
        let evict = |[pod, from, to]: [usize; 3]| {
            self.bound_for.insert(pod, to);
            let to = Destination::Node(to);
            Eviction { pod, from, to }
        };
        moves.into_iter().map(evict).collect()
    }
}
