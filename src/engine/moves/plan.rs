//! A round of planning: survey every node, empty the failing, relieve the hottest, then empty the idlest.

use serde::{Deserialize, Serialize};

use super::{Mode, Reason, Savings, Turns, consolidate, evacuate, relieve};
use crate::engine::Engine;
use crate::engine::model::{Resources, Seconds, Stay};
use crate::engine::state::{NodeId, PodState};

/// These bound the time of a round in any cluster. Nodes that miss a turn get the next.
const RELIEVED_A_ROUND: usize = 64;
const DRAINED_A_ROUND: usize = 16;
const LOOKED_AT_A_ROUND: usize = 256;
const NODES_A_TURN: usize = 32;
/// How long a node is left alone after planning has found no way to relieve it.
const RELIEF_REST: Seconds = 120.0;
/// In choosing the node to empty, a full node's load counts as this many evictions.
const PODS_A_FULL_NODE: f64 = 5.0;

#[derive(Debug, Default)]
pub struct Round {
    pub hot_nodes: Vec<String>,
    /// Those whose alarm has lasted long enough for them to be emptied.
    pub failing_nodes: Vec<String>,
    /// Hot or failing nodes that this round found no way to relieve or empty.
    pub stuck: Vec<Stuck>,
    /// Nodes that should have the taint of an emptied node and lack it, or the reverse.
    pub taints: Vec<(String, bool)>,
    pub emptied_nodes: usize,
    /// The UID, namespace and claims of each pod that waits for [`Engine::set_volumes`].
    pub unknown_volumes: Vec<(String, String, Vec<String>)>,
    /// Since the last round.
    pub savings: Savings,
}

/// A hot node's heaviest pod, or one on a failing node, and why it stays.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Stuck {
    pub node: String,
    pub namespace: String,
    pub pod: String,
    pub uid: String,
    pub cause: Stay,
    pub is_failing: bool,
}

impl std::fmt::Display for Stuck {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self {
            node,
            namespace,
            pod,
            cause,
            ..
        } = self;
        if self.is_failing {
            return write!(
                out,
                "{node} is failing, and {namespace}/{pod} stays on it because {cause}"
            );
        }
        write!(
            out,
            "{node} is hot and none of its pods can move; the heaviest, {namespace}/{pod}, stays because {cause}"
        )
    }
}

#[derive(Default)]
struct Survey {
    failing: Vec<String>,
    /// With their risks.
    hot: Vec<(f64, String, Reason)>,
    /// With what it takes to empty each for each watt saved, and their limits.
    idle: Vec<(f64, String, Resources)>,
    emptied: Vec<(String, f64, Resources)>,
    /// Over the nodes in use: the most that is expected within the hour, and the limit.
    expected: Resources,
    limit: Resources,
    unrequested: Resources,
}

/// Call it after each round of usage.
pub fn plan(engine: &mut impl Turns, now: Seconds) -> Round {
    let (mut round, mut survey) = (Round::default(), Survey::default());
    engine.renew_weights();
    engine.moves.book.forget_old(now);
    let mut index = 0;
    while index < engine.nodes.index_bound() {
        if let Some(id) = engine.nodes.at(index) {
            engine.survey(id, &mut survey, &mut round, now);
        }
        index += 1;
        if index % NODES_A_TURN == 0 {
            engine.pause();
        }
    }

    round.stuck = evacuate::evacuate(engine, &survey.failing, now);
    survey.hot.sort_by(|a, b| b.0.total_cmp(&a.0));
    for (_, node, reason) in survey.hot.iter().take(RELIEVED_A_ROUND) {
        engine.pause();
        let Some(stuck) = relieve::relieve(engine, node, *reason, now) else {
            continue;
        };
        if let Some(id) = engine.node_id(node) {
            engine.nodes[id].standing.relief_rests_until = now + RELIEF_REST;
        }
        round.stuck.push(stuck);
    }
    engine.give_back(&mut survey, &mut round);
    if now >= engine.moves.drains_rest_until {
        empty_idle_nodes(engine, &mut survey, now);
    }
    round.emptied_nodes = survey.emptied.len();
    round.savings = engine.read_meter(survey.emptied, now);
    round.unknown_volumes = engine.unknown_volumes();
    round
}

fn empty_idle_nodes(engine: &mut impl Turns, survey: &mut Survey, now: Seconds) {
    survey.idle.sort_by(|a, b| a.0.total_cmp(&b.0));
    let mut drained = 0;
    for (_, node, limit) in survey.idle.iter().take(LOOKED_AT_A_ROUND) {
        engine.pause();
        let Some(id) = engine.node_id(node) else {
            continue;
        };
        let allocatable = engine.nodes[id].node.allocatable;
        // A little short of where `give_back` would want the node again.
        let room = (survey.limit - *limit) * (engine.settings.moves.hot_at - 0.02);
        if !(survey.expected.fits_in(room) && allocatable.fits_in(survey.unrequested)) {
            continue;
        }
        match consolidate::drain(engine, node, now) {
            Ok(()) => {
                (survey.limit, drained) = (survey.limit - *limit, drained + 1);
                survey.unrequested -= allocatable;
                // Its moves hold no room in shadow mode, so a second node could count on the same.
                if drained == DRAINED_A_ROUND || engine.settings.moves.rebalance != Mode::On {
                    return;
                }
            }
            Err((_, Stay::Capped)) => return,
            Err((_, Stay::UnknownVolumes | Stay::Unready | Stay::Young)) => {}
            Err((_, stay)) => {
                let until = now + engine.settings.moves.cool_down;
                if let Some(id) = engine.node_id(node) {
                    engine.nodes[id].standing.drain_rests_until = until;
                }
                // The search for nodes is what takes time.
                if matches!(stay, Stay::NoLegalNode | Stay::NoSaferNode) {
                    return;
                }
            }
        }
    }
}

impl Engine {
    fn survey(&mut self, id: NodeId, survey: &mut Survey, round: &mut Round, now: Seconds) {
        let cause = self.cause_of_heat(&self.nodes[id], now);
        let is_ripe = self.take_temperature(id, cause.is_some());
        let is_set_aside = self.review_set_aside(id, now);
        let (state, settings) = (&self.nodes[id], &self.settings.moves);
        let (standing, name) = (&state.standing, || state.node.name.clone());
        if standing.heat.rounds >= settings.hot_for.get() {
            round.hot_nodes.push(name());
        }
        if self.is_to_be_evacuated(state) && !state.node.is_down && !state.node.cordoned {
            round.failing_nodes.push(name());
            survey
                .failing
                .extend((now >= standing.evacuation_rests_until).then(name));
        }
        if let Some(reason) = cause.filter(|_| is_ripe && now >= standing.relief_rests_until) {
            let risk = state.outlook.cpu.risk + state.outlook.memory.risk;
            survey.hot.push((risk, name(), reason));
        }
        if settings.rebalance == Mode::On
            && settings.consolidate
            && is_set_aside != state.has_emptied_taint()
        {
            round.taints.push((name(), is_set_aside));
        }
        if !(settings.consolidate && self.is_in_pool(state)) {
            return;
        }

        let limit = self.limit(state);
        let idle_watts = state.node.traits.power.map(|power| power.watts(0.0));
        let load = Resources::from_fn(|resource| state.outlook[resource].now);
        if is_set_aside && standing.tenants == 0 {
            survey
                .emptied
                .push((name(), idle_watts.unwrap_or(0.0), limit));
        } else if standing.is_in_use() && self.takes_moves(state, now) {
            survey.expected += load.max(self.coming_peak(state));
            survey.limit += limit;
            survey.unrequested += state.node.allocatable - state.requested();
            let has_settled = now >= standing.in_use_since + settings.cool_down / 2.0;
            if has_settled && now >= standing.drain_rests_until && !state.node.rules.is_kept {
                let share = (load.cpu / limit.cpu).max(load.memory / limit.memory);
                let effort = (standing.tenants as f64 + PODS_A_FULL_NODE * share) * limit.cpu;
                survey.idle.push((
                    effort / idle_watts.unwrap_or(limit.cpu).max(1e-3),
                    name(),
                    limit,
                ));
            }
        }
    }

    /// A node stays set aside while it is empty, or all its pods are on their way out.
    fn review_set_aside(&mut self, id: NodeId, now: Seconds) -> bool {
        let (state, settings) = (&self.nodes[id], &self.settings.moves);
        if state.standing.is_set_aside.is_none() {
            self.moves.savings.note_new_node();
        }
        let open = &self.moves.book.open;
        let goes =
            |pod: &PodState| !pod.is_tenant() || pod.is_leaving() || open.contains_key(&*pod.uid);
        let is_set_aside = (state.standing.is_set_aside)
            .unwrap_or_else(|| state.has_emptied_taint())
            && (settings.consolidate && settings.rebalance == Mode::On)
            && self.pods_on(state).all(goes);
        let is_taken_back = !is_set_aside && state.standing.is_set_aside == Some(true);
        // The cluster is at the edge of needing a node, where emptying one would only churn.
        let rest = 2.0 * settings.cool_down;
        if is_taken_back && self.moves.last_drain.is_some_and(|at| now < at + rest) {
            self.moves.drains_rest_until = now + rest;
        }
        self.nodes[id].standing.is_set_aside = Some(is_set_aside);
        is_set_aside
    }

    /// Returns emptied nodes to the cluster until the coming hour's load would leave it cool.
    fn give_back(&mut self, survey: &mut Survey, round: &mut Round) {
        let hot_at = self.settings.moves.hot_at;
        while !survey.expected.fits_in(survey.limit * hot_at)
            && let Some((node, _, limit)) = survey.emptied.pop()
        {
            survey.limit += limit;
            survey.idle.clear();
            round.taints.retain(|(other, _)| *other != node);
            if let Some(id) = self.node_id(&node) {
                self.nodes[id].standing.is_set_aside = Some(false);
                round.taints.push((node, false));
            }
        }
    }

    fn unknown_volumes(&mut self) -> Vec<(String, String, Vec<String>)> {
        let pods = &self.pods;
        let unknown =
            (self.moves.volumes).extract_if(|uid, it| it.is_none() || pods.find(uid).is_none());
        let wanted = unknown.filter_map(|(uid, _)| {
            let pod = &pods[pods.find(&uid)?];
            let namespace = pod.namespace_and_name().0.to_owned();
            Some((
                uid.to_string(),
                namespace,
                pod.portrait.rules.claims.clone(),
            ))
        });
        wanted.collect()
    }

    pub(super) fn stuck(&self, pod: &PodState, cause: Stay) -> Stuck {
        let (namespace, name) = pod.namespace_and_name();
        Stuck {
            node: self.nodes[pod.node].node.name.clone(),
            namespace: namespace.to_owned(),
            pod: name.to_owned(),
            uid: pod.uid.to_string(),
            cause,
            is_failing: self.nodes[pod.node].health.risk.is_failing,
        }
    }
}
