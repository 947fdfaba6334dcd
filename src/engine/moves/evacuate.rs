//! Takes every pod that may move off the nodes that are about to fail.

use std::sync::Arc;

use foldhash::HashMap;
use rand::SeedableRng;
use rand_pcg::Pcg64Mcg;

use super::book::Resting;
use super::{Reason, Stuck, Turns};
use crate::engine::Engine;
use crate::engine::model::{PerResource, PowerModel, Resources, Seconds, Stay};
use crate::engine::rehouse::{Burden, Guest, Host, Rehousing};
use crate::engine::state::{NodeId, NodeState, PodState};

/// These bound the time of a round. A pod that none of the hosts suits is tried on all nodes.
const MOST_HOSTS: usize = 500;
const MOST_GUESTS: usize = 1000;
const MOST_TRIES: usize = 2 * MOST_GUESTS;
/// How long a node is left alone once its pods have been planned for.
const REST: Seconds = 60.0;

/// Returns, for each of the nodes on which some pod must stay, one such pod.
pub fn evacuate(engine: &mut impl Turns, nodes: &[String], now: Seconds) -> Vec<Stuck> {
    let (mut evacuees, mut stuck) = (Vec::new(), Vec::new());
    for node in nodes {
        engine.pause();
        engine.list_evacuees(node, &mut evacuees, &mut stuck, now);
    }
    // The plan is for those that the caps let go now. Any of the others may take the turn of one that cannot.
    let mut quota = engine.quota();
    let mut first = quota.clone();
    let first = evacuees
        .iter()
        .filter(|it| first.take(&it.owner))
        .map(|it| it.uid.clone());
    let destinations = plan(engine, first.take(MOST_GUESTS).collect(), now);
    let mut tries = 0;
    for Evacuee { uid, owner } in &evacuees {
        if tries == MOST_TRIES || !quota.has_one_for(owner) {
            continue;
        }
        tries += 1;
        engine.pause();
        match engine.evacuate_pod(uid, destinations.get(uid).map(String::as_str), now) {
            Ok(()) => _ = quota.take(owner),
            Err(cause) => stuck.extend(
                engine
                    .pods
                    .find(uid)
                    .map(|id| engine.stuck(&engine.pods[id], cause)),
            ),
        }
    }
    stuck.retain(|it| !matches!(it.cause, Stay::Moving | Stay::UnknownVolumes));
    stuck.sort_by(|a, b| a.node.cmp(&b.node));
    stuck.dedup_by(|a, b| a.node == b.node);
    stuck
}

/// Destinations, by UID.
fn plan(engine: &mut impl Turns, pods: Vec<Arc<str>>, now: Seconds) -> HashMap<Arc<str>, String> {
    if pods.is_empty() {
        return HashMap::default();
    }
    let (names, hosts) = engine.hosts(now);
    let mut problem = Rehousing {
        hosts,
        guests: Vec::new(),
    };
    for uid in &pods {
        engine.pause();
        problem
            .guests
            .push(engine.guest(uid, &names, now).unwrap_or_default());
    }
    let planner = engine.settings.failures.planner;
    let plan = engine.aside(|| problem.plan(planner, &mut Pcg64Mcg::seed_from_u64(now.to_bits())));
    let route = |(uid, host): (_, Option<usize>)| Some((uid, names[host?].clone()));
    pods.into_iter().zip(plan.hosts).filter_map(route).collect()
}

struct Evacuee {
    uid: Arc<str>,
    owner: Resting,
}

/// How many more moves may be opened, in all and for each workload.
#[derive(Clone)]
struct Quota {
    left: usize,
    per_workload: usize,
    taken: HashMap<Resting, usize>,
}

impl Quota {
    fn has_one_for(&self, owner: &Resting) -> bool {
        self.left > 0
            && self
                .taken
                .get(owner)
                .is_none_or(|&it| it < self.per_workload)
    }

    fn take(&mut self, owner: &Resting) -> bool {
        let has_one = self.has_one_for(owner);
        if has_one {
            self.left -= 1;
            *self.taken.entry(owner.clone()).or_default() += 1;
        }
        has_one
    }
}

impl Engine {
    /// Whether the node's alarm has lasted, and may be acted on.
    pub(super) fn is_to_be_evacuated(&self, state: &NodeState) -> bool {
        state.health.alarms >= self.settings.moves.hot_for.get() && !self.is_evacuation_halted()
    }

    fn quota(&self) -> Quota {
        let mut taken = HashMap::default();
        for entry in self.open_moves() {
            *taken.entry(Resting::workload(&entry.workload)).or_default() += 1;
        }
        Quota {
            left: self.moves_left(0.0),
            per_workload: self.settings.moves.per_workload.get(),
            taken,
        }
    }

    fn list_evacuees(
        &mut self,
        node: &str,
        evacuees: &mut Vec<Evacuee>,
        stuck: &mut Vec<Stuck>,
        now: Seconds,
    ) {
        let Some(id) = self.node_id(node) else { return };
        self.nodes[id].standing.evacuation_rests_until = now + REST;
        let tenants = self.pods_on(&self.nodes[id]).filter(|it| it.is_tenant());
        for pod in tenants.filter(|it| self.is_staying(it)) {
            let verdict = match self.moves_left(0.0) {
                0 => Err(Stay::Capped),
                _ => self.may_plan(pod, Reason::Evacuation, now),
            };
            match verdict {
                Ok(()) => evacuees.push(Evacuee {
                    uid: pod.uid.clone(),
                    owner: Resting::workload(self.workloads.name(pod.workload)),
                }),
                Err(cause) => stuck.push(self.stuck(pod, cause)),
            }
        }
    }

    /// The coolest nodes that take moves, in order of efficiency.
    fn hosts(&self, now: Seconds) -> (Vec<String>, Vec<Host>) {
        let states = self
            .nodes
            .listed()
            .filter(|(_, it)| self.takes_moves(it, now));
        let mut hosts: Vec<_> = states.map(|(id, state)| (id, self.host(state))).collect();
        let fullness = |(_, host): &(NodeId, Host)| {
            let share = Resources::from_fn(|it| host.burden.usual[it] / host.limit[it]);
            (!host.is_on, share.cpu.max(share.memory).to_bits())
        };
        hosts.sort_by_key(fullness);
        hosts.truncate(MOST_HOSTS);
        hosts.sort_by(|a, b| a.1.watts_per_core().total_cmp(&b.1.watts_per_core()));
        let named = |(id, host): (NodeId, Host)| (self.nodes[id].node.name.clone(), host);
        hosts.into_iter().map(named).unzip()
    }

    fn host(&self, state: &NodeState) -> Host {
        let (node, outlook) = (&state.node, &state.outlook);
        Host {
            burden: Burden {
                request: state.requested(),
                usual: Resources::from_fn(|it| outlook[it].now),
                peak: Resources::from_fn(|it| outlook[it].peak()),
            },
            allocatable: node.allocatable,
            limit: self.limit(state),
            free_slots: node.max_pods.saturating_sub(state.pods.len()),
            power: (node.traits.power).unwrap_or(PowerModel::typical(node.capacity.cpu)),
            is_on: state.standing.is_in_use() || !self.settings.moves.consolidate,
        }
    }

    /// Of the legal hosts, it may have those that best meet its soft wishes.
    fn guest(&self, uid: &str, hosts: &[String], now: Seconds) -> Option<Guest> {
        let pod: &PodState = &self.pods[self.pods.find(uid)?];
        let fence = self.fence(pod).ok()?;
        let legal = hosts.iter().enumerate().filter_map(|(at, name)| {
            let state = &self.nodes[self.node_id(name)?];
            (fence.admits(state) && fence.has_room_on(state))
                .then(|| (self.dislike(pod, state), at))
        });
        let legal: Vec<_> = legal.collect();
        let least = legal.iter().map(|it| it.0).min()?;
        let expected = PerResource::from_fn(|it| self.expect(pod, it, true, now));
        Some(Guest {
            burden: Burden {
                request: pod.request,
                usual: Resources::from_fn(|it| expected[it].now.max(expected[it].mean())),
                peak: Resources::from_fn(|it| expected[it].peak()),
            },
            hosts: legal
                .iter()
                .filter(|it| it.0 == least)
                .map(|it| it.1)
                .collect(),
        })
    }

    /// The plan knows nothing of the rules between its own pods, nor of when pods peak. Where
    /// those speak against its choice, the pod goes to the safest legal node.
    fn evacuate_pod(&mut self, uid: &str, planned: Option<&str>, now: Seconds) -> Result<(), Stay> {
        self.renew_weights();
        let pod = &self.pods[self.pods.find(uid).ok_or(Stay::Leaving)?];
        self.may_plan(pod, Reason::Evacuation, now)?;
        let planned = planned.and_then(|name| self.named_target(pod, name, now).ok());
        let target = match planned.filter(|it| it.added <= self.settings.moves.risk_per_node) {
            Some(target) => Ok(target),
            None => self.safest_target(pod, &self.share_of(pod, now), now),
        };
        let certainty = self.nodes[pod.node].health.certainty;
        let target = target.and_then(|it| {
            (it.added <= certainty)
                .then_some(it)
                .ok_or(Stay::NoSaferNode)
        });
        let entry = target.map(|target| self.draft(pod, Reason::Evacuation, 0.0, target, now));
        let entry = self.noting_volumes(uid, entry)?;
        self.open_move(entry, now);
        self.announce(uid, now);
        Ok(())
    }
}
