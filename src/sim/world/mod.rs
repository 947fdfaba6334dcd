//! The simulated cluster. Each step delivers metrics, ends pods, places and moves pods, then applies load.

mod cluster;
mod evict;
mod fail;
mod outcome;

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;

pub use cluster::{Binding, Cluster, NodeId, PodId, PodSample, PodSpec, UsageRound};
pub use evict::{Destination, Eviction};
pub use outcome::{FULL, Outcome, Sla};

use super::fleet::Fleet;
use super::incidents::Incident;
use super::policy::{Choice, Policy, Setup};
use super::trace::Trace;
use crate::engine::model::{Resources, Seconds};

const NEGLIGIBLE_REQUESTS: Resources = Resources::new(0.001, 1.0);

#[derive(Clone, Copy, Debug)]
pub struct Timing {
    /// How old the newest sample is when a policy decides. Above zero.
    pub metric_delay: Seconds,
    /// How long a placed pod goes unmeasured.
    pub startup: Seconds,
    /// How long an evicted pod serves nothing.
    pub restart: Seconds,
}

impl Default for Timing {
    fn default() -> Self {
        Self {
            metric_delay: 60.0,
            startup: 30.0,
            restart: 60.0,
        }
    }
}

/// Everything that is the same for each policy.
#[derive(Clone)]
pub struct Scenario<'a> {
    pub trace: &'a Trace,
    pub fleet: &'a Fleet,
    pub timing: Timing,
    pub incidents: &'a [Incident],
    pub seed: u64,
    /// The run starts at step 0 and stops at the end of this range. Only the range is counted.
    pub counted: Range<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum EventKind {
    Place,
    Evict,
    /// Its node has failed.
    Lose,
    End,
}

impl EventKind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Place => "place",
            Self::Evict => "evict",
            Self::Lose => "lose",
            Self::End => "end",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Event {
    pub time: Seconds,
    pub kind: EventKind,
    pub pod: PodId,
    pub node: NodeId,
}

/// Sees what happens in a run, counted or not.
pub trait Observer {
    fn event(&mut self, _event: Event) {}

    /// A node's demand as a share of its capacity, for each node that holds a pod.
    fn load(&mut self, _step: usize, _node: NodeId, _share: Resources) {}
}

impl Observer for () {}

impl Observer for Vec<Event> {
    fn event(&mut self, event: Event) {
        self.push(event);
    }
}

impl Scenario<'_> {
    pub fn run(&self, choice: &Choice, observer: &mut impl Observer) -> Outcome {
        let setup = Setup {
            fleet: self.fleet,
            step: self.trace.step,
            seed: self.seed,
        };
        self.run_policy(&mut *choice.build(&setup), observer)
    }

    pub fn run_policy(&self, policy: &mut dyn Policy, observer: &mut impl Observer) -> Outcome {
        let mut world = World::new(self, policy, observer);
        for step in 0..self.counted.end {
            world.cluster.now = step as f64 * self.trace.step;
            world.fail_nodes(step);
            let spent = world.deliver_metrics(step);
            world.end_pods(step);
            world.place_pods(step);
            world.move_pods(step);
            world.apply_load(step, spent);
        }
        world.cluster.now = self.counted.end as f64 * self.trace.step;
        world.end_pods(usize::MAX);
        world.outcome
    }
}

struct World<'a, O> {
    scenario: &'a Scenario<'a>,
    policy: &'a mut dyn Policy,
    observer: &'a mut O,
    cluster: Cluster<'a>,
    /// Longest waiting first.
    pending: Vec<PodId>,
    /// Placed pods, by the step in which they end.
    ending: BTreeMap<usize, Vec<(PodId, NodeId)>>,
    /// A step's samples reach the policy this many steps later.
    lag: usize,
    undelivered: VecDeque<UsageRound>,
    /// Where the scheduler's next search for feasible nodes begins.
    next_node: NodeId,
    outcome: Outcome,
}

impl<'a, O: Observer> World<'a, O> {
    fn new(scenario: &'a Scenario, policy: &'a mut dyn Policy, observer: &'a mut O) -> Self {
        Self {
            scenario,
            policy,
            observer,
            cluster: Cluster::new(scenario.fleet),
            pending: Vec::new(),
            ending: BTreeMap::new(),
            lag: ((scenario.timing.metric_delay / scenario.trace.step).ceil() as usize).max(1),
            undelivered: VecDeque::new(),
            next_node: 0,
            outcome: Outcome::default(),
        }
    }

    /// When the samples that reach the policy in `step` were taken.
    fn sample_time(&self, step: usize) -> Seconds {
        step as f64 * self.scenario.trace.step - self.scenario.timing.metric_delay
    }

    /// Returns the round, whose memory the next one reuses.
    fn deliver_metrics(&mut self, step: usize) -> UsageRound {
        let due = self.undelivered.pop_front_if(|_| step >= self.lag);
        // Before the trace began, the nodes stood idle.
        let round = due.unwrap_or_else(|| UsageRound {
            time: self.sample_time(step),
            nodes: vec![Resources::ZERO; self.cluster.nodes.len()],
            pods: Vec::new(),
        });
        self.policy.observe(&self.cluster, &round);
        round
    }

    fn end_pods(&mut self, step: usize) {
        let pods = &self.scenario.trace.pods;
        self.pending.retain(|&pod| pods[pod].end() > step);
        let mut ended = Vec::new();
        while let Some(due) = self.ending.first_entry().filter(|due| *due.key() <= step) {
            ended.extend(due.remove());
        }
        ended.sort_unstable();
        for (pod, node) in ended {
            self.cluster.unbind(pod, node);
            self.policy
                .removed(&self.cluster, self.cluster.pod(pod), node);
            self.log(EventKind::End, pod, node);
        }
    }

    fn place_pods(&mut self, step: usize) {
        let Scenario { trace, fleet, .. } = self.scenario;
        let unborn = &trace.pods[self.cluster.pods_seen()..];
        for pod in unborn.iter().take_while(|pod| pod.start == step) {
            let requests = match fleet.negligible_requests {
                true => NEGLIGIBLE_REQUESTS,
                false => pod.requests,
            };
            self.pending.push(self.cluster.create(pod, requests));
        }
        for pod in std::mem::take(&mut self.pending) {
            let offered = self.feasible_sample(pod);
            self.place(pod, &offered);
        }
    }

    fn place(&mut self, pod: PodId, offered: &[NodeId]) {
        if offered.is_empty() {
            return self.pending.push(pod);
        }
        let node = self
            .policy
            .choose(&self.cluster, self.cluster.pod(pod), offered);
        assert!(
            offered.contains(&node),
            "the policy chose a node that was not offered"
        );
        self.cluster.bind(pod, node);
        self.ending
            .entry(self.scenario.trace.pods[pod].end())
            .or_default()
            .push((pod, node));
        self.policy
            .placed(&self.cluster, self.cluster.pod(pod), node);
        self.log(EventKind::Place, pod, node);
    }

    /// As kube-scheduler does: go on from where the last search stopped, until enough nodes fit.
    fn feasible_sample(&mut self, pod: PodId) -> Vec<NodeId> {
        let pod = self.cluster.pod(pod);
        let count = self.cluster.nodes.len();
        let enough = nodes_to_find(count);
        let mut feasible = Vec::with_capacity(enough);
        for node in (self.next_node..count).chain(0..self.next_node) {
            if feasible.len() == enough {
                self.next_node = node;
                break;
            }
            if self.cluster.fits(pod, node) && self.policy.admits(&self.cluster, pod, node) {
                feasible.push(node);
            }
        }
        feasible
    }

    fn apply_load(&mut self, step: usize, mut round: UsageRound) {
        let Scenario {
            trace,
            timing,
            counted,
            ..
        } = self.scenario;
        let demand_of = |pod: PodId| trace.pods[pod].demand[step - trace.pods[pod].start];
        let counts = counted.contains(&step);
        round.time = self.sample_time(step + self.lag);
        round.nodes.fill(Resources::ZERO);
        round.pods.clear();
        for (id, node) in self.cluster.nodes.iter().enumerate() {
            let bindings = self.cluster.bindings(id);
            if bindings.is_empty() {
                continue;
            }
            let demand: Resources = bindings.iter().map(|b| demand_of(b.pod)).sum();
            let share = Resources::from_fn(|r| demand[r] / node.capacity[r]);
            let served = share.map(|share| share.max(1.0).recip());
            for binding in bindings
                .iter()
                .filter(|b| b.time + timing.startup <= round.time)
            {
                let demand = demand_of(binding.pod);
                let usage = Resources::from_fn(|r| demand[r] * served[r]);
                round.nodes[id] += usage;
                round.pods.push(PodSample {
                    pod: binding.pod,
                    node: id,
                    usage,
                });
            }
            self.observer.load(step, id, share);
            if counts {
                self.outcome.count_node(node, share, trace.step);
            }
        }
        for &pod in self.pending.iter().filter(|_| counts) {
            self.outcome.count_pending(demand_of(pod), trace.step);
        }
        self.undelivered.push_back(round);
    }

    fn log(&mut self, kind: EventKind, pod: PodId, node: NodeId) {
        self.observer.event(Event {
            time: self.cluster.now,
            kind,
            pod,
            node,
        });
    }
}

/// kube-scheduler's default `percentageOfNodesToScore`.
fn nodes_to_find(nodes: usize) -> usize {
    let percent = 50usize.saturating_sub(nodes / 125).max(5);
    (nodes * percent / 100).max(100).min(nodes)
}
