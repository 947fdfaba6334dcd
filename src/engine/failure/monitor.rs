//! Follows every node's signals, labels its failures, and judges it each round.

use std::collections::BTreeMap;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use super::company::Company;
use super::evaluate::{LEAST_TO_PROVE, Trial};
use super::features::{Moment, STEPS_A_HORIZON};
use super::health::{Risk, Tally};
use super::log::Log;
use super::model::Model;
use super::outage::{self, Ending, Outage};
use super::rule::{FAULTS, FLAPS, Rule, Sign};
use super::track_record::TrackRecord;
use crate::engine::model::{Resource, Seconds};
use crate::engine::moves::Turns;
use crate::engine::state::NodeState;

/// In the order of `Watch::read`.
pub const BUILT_IN: [&str; 9] = [
    FAULTS,
    "pressure",
    "cpu",
    "memory",
    FLAPS,
    "condition_changes",
    "warning_events",
    "restarts",
    "oom_kills",
];

const HORIZONS_KEPT: f64 = 52.0;
const MOST_ROWS: usize = 400_000;
/// A row is kept each step, and when the warning signs change, at most so many times a step.
const MOST_ROWS_A_STEP: f64 = 24.0;

const NODES_A_TURN: usize = 16;

/// The configured signals' present values, by node.
pub type Readings = HashMap<String, BTreeMap<String, f32>>;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Monitor {
    log: Log,
    watches: BTreeMap<String, Watch>,
    record: TrackRecord,
    judged_at: Seconds,
    /// When too many nodes were last failing, unless a cool-down has passed since.
    storm_seen_at: Option<Seconds>,
    /// It is here only while it beats the rule.
    own_model: Option<Model>,
    trial: Option<Trial>,
    reviewed_at: Seconds,
    #[serde(skip)]
    given_model: Option<Model>,
    /// As the last round found it, and as this one does.
    #[serde(skip)]
    company: Company,
    #[serde(skip)]
    next_company: Company,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
struct Watch {
    outage: Outage,
    down_since: Option<Seconds>,
    conditions: Option<(usize, bool)>,
    /// Of the last five built-in signals.
    totals: [f32; 5],
    /// In the last row that was kept.
    signs: usize,
    /// When its errors began to rise, if that was within a horizon.
    warned_at: Option<Seconds>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Summary {
    pub has_model: bool,
    /// In the cluster's own history.
    pub failures: usize,
    /// Of the last model that was trained on it.
    pub trial: Option<Trial>,
}

impl Monitor {
    /// Uses the model until the cluster's own history has given a better one than the rule.
    pub fn give_model(&mut self, model: Model, configured: &[String]) -> anyhow::Result<()> {
        model.find_signals(&[&BUILT_IN.map(String::from), configured].concat())?;
        self.given_model = Some(model);
        Ok(())
    }

    pub fn log(&self) -> &Log {
        &self.log
    }

    /// For choosing among copies: its rows, with older ones counting less.
    pub fn worth(&self, horizon: Seconds, now: Seconds) -> f64 {
        let times = self.log.machines.values().flat_map(|it| &it.times);
        times
            .map(|time| (1.0 - (now - time).abs() / (HORIZONS_KEPT * horizon)).max(0.0))
            .sum()
    }

    pub fn summary(&self) -> Summary {
        Summary {
            has_model: self.own_model.is_some() || self.given_model.is_some(),
            failures: self.log.failures(),
            trial: self.trial,
        }
    }

    /// Judges every node. Says whether the log has grown.
    pub fn round(&mut self, engine: &mut impl Turns, readings: &Readings, now: Seconds) -> bool {
        let settings = engine.settings.failures.clone();
        let cool_down = engine.settings.moves.cool_down;
        let built_in = BUILT_IN.map(|name| self.log.signal(name));
        let is_widespread = self.is_outage_widespread(engine.nodes.listed().map(|it| it.1), now);
        self.age_warnings(settings.horizon, now);
        let (mut has_grown, mut index) = (false, 0);
        while index < engine.nodes.index_bound() {
            if let Some(id) = engine.nodes.at(index) {
                let state = &mut engine.nodes[id];
                has_grown |= self.follow_outage(state, is_widespread, settings.horizon, now);
                if !state.node.is_down {
                    let name = state.node.name.clone();
                    let watch = self.watches.entry(name.clone()).or_default();
                    let mut row: Vec<_> =
                        built_in.into_iter().zip(watch.read(state, now)).collect();
                    let configured = readings.get(&name).into_iter().flatten();
                    row.extend(configured.map(|(signal, value)| (self.log.signal(signal), *value)));
                    let (risk, has_fault, is_kept) = self.judge(name, row, settings.horizon, now);
                    (state.health).judge(risk, has_fault, [settings.evacuate_at, cool_down], now);
                    has_grown |= is_kept;
                }
            }
            index += 1;
            if index % NODES_A_TURN == 0 {
                engine.pause();
            }
        }
        self.watches
            .retain(|name, _| engine.node_id(name).is_some());
        self.company = std::mem::take(&mut self.next_company);
        engine.review_storm(&mut self.storm_seen_at, now);
        has_grown
    }

    fn age_warnings(&mut self, horizon: Seconds, now: Seconds) {
        let passed = (now - std::mem::replace(&mut self.judged_at, now)) / horizon;
        let mut open = 0;
        for watch in self.watches.values_mut() {
            open += usize::from(watch.warned_at.is_some());
            watch.warned_at.take_if(|at| (now - *at).abs() >= horizon);
        }
        self.record
            .wait(passed.clamp(0.0, 1.0 / STEPS_A_HORIZON), open);
    }

    fn is_outage_widespread<'a>(
        &mut self,
        states: impl Iterator<Item = &'a NodeState>,
        now: Seconds,
    ) -> bool {
        let (mut newly_down, mut nodes) = (0, 0);
        for node in states.map(|it| &it.node) {
            let since = || self.watches.get(&node.name).and_then(|it| it.down_since);
            let is_new = node.is_down && since().is_none_or(|since| now - since <= outage::NEWLY);
            newly_down += usize::from(is_new);
            nodes += usize::from(!node.is_down || is_new);
        }
        outage::is_widespread(newly_down, nodes)
    }

    /// Says whether a failure has been logged.
    fn follow_outage(
        &mut self,
        state: &NodeState,
        is_widespread: bool,
        horizon: Seconds,
        now: Seconds,
    ) -> bool {
        let node = &state.node;
        let watch = self.watches.entry(node.name.clone()).or_default();
        watch.down_since = node.is_down.then(|| watch.down_since.unwrap_or(now));
        // An operator who cordons a node that is down already has not planned that.
        let is_drained = node.cordoned && !matches!(watch.outage, Outage::Down { .. });
        let is_excused = is_drained || node.may_be_stopped || is_widespread;
        match watch.outage.follow(node.is_down, is_excused, now) {
            Some(Ending::Flap) => watch.totals[0] += 1.0,
            Some(Ending::Failure { at }) => {
                if let Some(since) = watch.warned_at.take() {
                    self.record.note_failure((now - since) / horizon);
                }
                let machine = self.log.machines.get_mut(&node.name);
                return machine.map(|it| it.failures.push(at)).is_some();
            }
            None => {}
        }
        false
    }

    /// The node's risk, whether it has a fault, and whether the row was kept.
    fn judge(
        &mut self,
        name: String,
        row: Vec<(usize, f32)>,
        horizon: Seconds,
        now: Seconds,
    ) -> (Risk, bool, bool) {
        let watch = self.watches.entry(name.clone()).or_default();
        let machine = self.log.machines.entry(name).or_default();
        // After the clock is set back, a row or two from the future go. Many would be history lost.
        let ahead = machine.times.len() - machine.times.partition_point(|&it| it < now);
        if ahead <= 2 {
            (0..ahead).for_each(|_| machine.pop());
        }
        let now = machine.times.last().map_or(now, |&it| now.max(it));
        let age = machine.times.last().map_or(f64::INFINITY, |it| now - it);
        machine.push(now, row);
        let moment = |horizon| Moment::new(machine, machine.times.len() - 1, horizon);
        let mut signs: Vec<_> = Rule::on(&self.log.signals)
            .signs(&moment(horizon))
            .collect();
        let has = |signs: &[(Sign, &str)], sign| signs.iter().any(|it| it.0 == sign);
        if has(&signs, Sign::Errors) {
            watch.warned_at.get_or_insert(now);
        }
        let steps = age * STEPS_A_HORIZON / horizon;
        let is_kept =
            steps >= 1.0 || (signs.len() != watch.signs && steps * MOST_ROWS_A_STEP >= 1.0);
        if is_kept {
            watch.signs = signs.len();
        }

        let mut risk = Risk::default();
        if let Some(model) = self.own_model.as_ref().or(self.given_model.as_ref()) {
            let moment = moment(model.horizon_seconds);
            self.next_company.add(&moment, self.log.signals.len());

            let is_seen = |signals: &Vec<usize>| {
                model.can_judge(&moment, signals) && !self.company.is_empty()
            };
            if let Some(signals) = model.find_signals(&self.log.signals).ok().filter(is_seen) {
                let features = moment.features(&signals, &self.company);
                (risk.probability, risk.signals) =
                    (Some(model.probability(&features)), model.causes(&features));
                signs.retain(|&(sign, name)| {
                    sign == Sign::Fault || !model.signals.iter().any(|it| it == name)
                });
            }
        }
        if has(&signs, Sign::Errors) {
            let record = self.record.probability();
            risk.probability = Some(risk.probability.map_or(record, |it| it.max(record)));
        }
        risk.signals
            .retain(|name| signs.iter().all(|it| it.1 != name));
        risk.signals
            .splice(..0, signs.iter().map(|it| it.1.to_owned()));
        if !is_kept {
            machine.pop();
        }
        (risk, has(&signs, Sign::Fault), is_kept)
    }

    /// Once a step, drops the oldest rows and says whether there are enough failures to train on.
    pub fn review(&mut self, horizon: Seconds, now: Seconds) -> bool {
        if (now - self.reviewed_at).abs() < horizon / STEPS_A_HORIZON {
            return false;
        }
        self.reviewed_at = now;
        // Counted from the newest row but one, so that a clock set far ahead forgets nothing at once.
        let times = self
            .log
            .machines
            .values()
            .filter_map(|it| it.times.iter().nth_back(1));
        let (latest, mut span) = (
            times.fold(f64::MIN, |a, &b| a.max(b)),
            HORIZONS_KEPT * horizon,
        );
        self.log.forget_before(latest - span);
        while self.log.rows() > MOST_ROWS && span > horizon {
            span *= 0.8;
            self.log.forget_before(latest - span);
        }
        self.log.failures() >= 2 * LEAST_TO_PROVE
    }

    /// Takes the outcome of training on [`Self::log`].
    pub fn adopt(&mut self, (model, trial): (Model, Trial)) {
        (self.own_model, self.trial) = (trial.is_won().then_some(model), Some(trial));
    }
}

impl Watch {
    /// The built-in signals.
    fn read(&mut self, state: &mut NodeState, now: Seconds) -> impl Iterator<Item = f32> + use<> {
        let Tally {
            warnings,
            restarts,
            oom_kills,
        } = std::mem::take(&mut state.health.tally);
        let traits = &state.node.traits;
        let conditions = (traits.faults, traits.ailing);
        let has_changed = self
            .conditions
            .replace(conditions)
            .is_some_and(|it| it != conditions);
        let counts = [has_changed.into(), warnings, restarts, oom_kills];
        (self.totals[1..].iter_mut().zip(counts)).for_each(|(total, it)| *total += it as f32);
        let [cpu, memory] = Resource::ALL.map(|it| {
            let used = state.gauge.fresh(it, now).unwrap_or(f64::NAN);
            (used / state.node.capacity[it]) as f32
        });
        let present = [traits.faults as f32, traits.ailing.into(), cpu, memory];
        present.into_iter().chain(self.totals)
    }
}
