//! Carries out the engine's moves, on the leader alone.
//!
//! Nothing is evicted unless, just before, the pause label and the pod's controller could be read,
//! both watches were up, the latest round of usage came, and the PodMove says `Evicting`.

mod publish;
mod records;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use kube::Client;
use publish::Publisher;
use records::{Records, Written};
use tokio::task::block_in_place;
use tokio::time;

use crate::cluster::{Live, eviction};
use crate::engine::model::Seconds;
use crate::engine::moves::{self, Advice, Answer, Mode, Move, Phase, Reason, Settings};

const ROUNDS_BETWEEN_CLEAN_UPS: u64 = 200;
const ROUNDS_BETWEEN_ADVICE: u64 = 20;
const VOLUME_LOOKUPS_A_ROUND: usize = 32;
/// The outcome of a move is given up on after this many tries to write it.
const MOST_TRIES: u32 = 20;

pub async fn run(client: Client, live: Arc<Live>, usage_interval: Duration) -> anyhow::Result<()> {
    let settings = live.engine.lock().move_settings().clone();
    let tick = (usage_interval / 2).min(Duration::from_millis(500));
    let acts = || settings.rebalance != Mode::Off && live.is_ready() && live.is_leader();
    let until = async |wanted| {
        while acts() != wanted {
            time::sleep(tick).await;
        }
    };
    live.moves.lock().mode = settings.rebalance;
    loop {
        until(true).await;
        let mut term = Term {
            records: Records::new(client.clone(), live.clock),
            publisher: Publisher::new(client.clone(), live.clone()),
            client: client.clone(),
            live: live.clone(),
            settings: settings.clone(),
            unwritten: BTreeMap::new(),
            vetted: BTreeSet::new(),
            polls: [0; 2],
            rounds: 0,
            has_usage: false,
        };
        tokio::select! {
            () = term.lead(tick, usage_interval) => {}
            () = until(false) => {}
        }
        live.engine.lock().drop_moves(live.clock.now());
        term.publisher.round(moves::Round::default()).await;
        live.metrics.moves.open.set(0.0);
    }
}

/// Lifts the taints of emptied nodes, so that a Plimsoll that is removed leaves none.
pub async fn hand_back(client: &Client, live: &Live) {
    let nodes = live.engine.lock().tainted_nodes();
    let lift = |node| eviction::set_emptied_taint(client, node, false);
    if live.is_leader() {
        let results = futures::future::join_all(nodes.iter().map(|node| lift(node))).await;
        for (node, error) in nodes
            .iter()
            .zip(results)
            .filter_map(|(node, it)| Some((node, it.err()?)))
        {
            let (taint, error) = (moves::EMPTIED_TAINT, format!("{error:#}"));
            tracing::error!(
                node,
                taint,
                error,
                "cannot lift the taint; remove it with kubectl taint"
            );
        }
    }
}

/// One spell as the leader.
struct Term {
    client: Client,
    live: Arc<Live>,
    settings: Settings,
    records: Records,
    publisher: Publisher,
    /// The latest state of each move whose record is behind, and the tries to write it.
    unwritten: BTreeMap<String, (Move, u32)>,
    /// The moves of nodes to be emptied that have passed a dry run.
    vetted: BTreeSet<String>,
    /// How many rounds of usage had succeeded and failed at the last look.
    polls: [u64; 2],
    rounds: u64,
    has_usage: bool,
}

impl Term {
    async fn lead(&mut self, tick: Duration, usage_interval: Duration) {
        while let Err(error) = self.catch_up().await {
            self.note_problem(Some(error));
            time::sleep(usage_interval).await;
        }
        self.note_problem(None);
        loop {
            time::sleep(tick).await;
            let is_new_round = self.is_new_round();
            // Or a process that has just started would cancel the moves that it took over as unmeasured.
            if self.polls == [0; 2] || !self.live.is_current() {
                continue;
            }
            block_in_place(|| moves::follow(&mut self.live.engine.lock(), self.now()));
            let planned = if is_new_round {
                self.ask_after_replacements().await.and(self.plan().await)
            } else {
                Ok(())
            };
            let written = self.write_changes().await;
            let result = planned.and(written).and(self.evict_due().await);
            let open = self.live.engine.lock().open_moves().count();
            self.live.metrics.moves.open.set(open as f64);
            self.live.moves.lock().under_way = open;
            if result.is_err() {
                time::sleep(usage_interval.min(Duration::from_secs(5))).await;
            }
            if is_new_round || result.is_err() {
                self.note_problem(result.err());
            }
        }
    }

    fn now(&self) -> Seconds {
        self.live.clock.now()
    }

    fn note_problem(&self, error: Option<anyhow::Error>) {
        let problem = error.map(|error| format!("{error:#}"));
        self.live
            .metrics
            .moves
            .errors
            .inc_by(problem.is_some().into());
        let before = std::mem::replace(&mut self.live.moves.lock().problem, problem.clone());
        if let Some(error) = problem.filter(|it| Some(it) != before.as_ref()) {
            tracing::warn!(error, "moves are held up; placement goes on");
        }
    }

    async fn catch_up(&mut self) -> anyhow::Result<()> {
        let recorded = self.records.load(&self.settings).await;
        for entry in recorded.context("cannot list PodMoves")? {
            self.live.engine.lock().adopt_move(entry, self.now());
        }
        Ok(())
    }

    fn is_new_round(&mut self) -> bool {
        let count = |outcome| {
            self.live
                .metrics
                .usage_polls
                .with_label_values(&[outcome])
                .get()
        };
        let polls = ["ok", "failed"].map(count);
        let before = std::mem::replace(&mut self.polls, polls);
        if polls != before {
            self.has_usage = polls[1] == before[1];
        }
        polls != before
    }

    async fn read_pause(&self) -> anyhow::Result<()> {
        let pause = eviction::read_pause(&self.client).await;
        let pause = pause.context("cannot read the namespaces' pause labels")?;
        self.live.moves.lock().pause.clone_from(&pause);
        self.live.engine.lock().pause_moves(pause);
        Ok(())
    }

    async fn ask_after_replacements(&self) -> anyhow::Result<()> {
        let waiting: Vec<_> = self
            .live
            .engine
            .lock()
            .unreplaced_moves()
            .cloned()
            .collect();
        for entry in waiting {
            let wanted = eviction::replicas_wanted(&self.client, &entry).await;
            let wanted = wanted.context("cannot read a pod's controller")?;
            self.live
                .engine
                .lock()
                .note_replicas_wanted(&entry.uid, wanted, self.now());
        }
        Ok(())
    }

    async fn plan(&mut self) -> anyhow::Result<()> {
        self.read_pause().await?;
        let (client, live) = (&self.client, &self.live);
        let mut round = block_in_place(|| moves::plan(&mut live.engine.lock(), self.now()));
        let unknown_volumes = std::mem::take(&mut round.unknown_volumes);
        let taints = std::mem::take(&mut round.taints);
        self.publisher.round(round).await;

        let mut result = Ok(());
        for (uid, namespace, claims) in unknown_volumes.iter().take(VOLUME_LOOKUPS_A_ROUND) {
            let rules = eviction::volume_rules(client, namespace, claims).await;
            let known = rules.map(|rules| live.engine.lock().set_volumes(uid, rules));
            result = result.and(known.context("cannot read a pod's volumes"));
        }
        for (node, is_wanted) in &taints {
            let set = eviction::set_emptied_taint(client, node, *is_wanted).await;
            result = result.and(set.with_context(|| format!("cannot change the taints of {node}")));
        }
        if self.settings.consolidate && self.rounds.is_multiple_of(ROUNDS_BETWEEN_ADVICE) {
            let advice = block_in_place(|| Advice::new(&mut live.engine.lock()));
            live.moves.lock().advice = advice;
        }
        if self.rounds.is_multiple_of(ROUNDS_BETWEEN_CLEAN_UPS) {
            let before = self.now() - self.settings.longest_cool_down();
            let cleaned = self.records.clean_up(&self.settings, before).await;
            result = result.and(cleaned.context("cannot delete old PodMoves"));
        }
        self.rounds += 1;
        result
    }

    async fn write_changes(&mut self) -> anyhow::Result<()> {
        let changes = self.live.engine.lock().take_move_changes();
        for mut entry in changes {
            if entry.phase == Phase::Shadow
                && let Err(error) =
                    eviction::check_owner(&self.client, &entry, &self.settings).await
            {
                (entry.phase, entry.note) = (Phase::Cancelled, format!("{error:#}"));
            }
            self.publisher.change(&entry).await;
            self.unwritten.insert(entry.uid.clone(), (entry, 0));
        }
        let mut result = Ok(());
        for (uid, (entry, tries)) in std::mem::take(&mut self.unwritten) {
            match self.records.write(&entry).await {
                Ok(Written::Yes) => continue,
                Ok(Written::Deleted) => self.call_off(&uid, "its PodMove was deleted"),
                Err(_) if tries >= MOST_TRIES && !entry.phase.is_open() => {
                    self.records.forget(&entry)
                }
                Err(error) => {
                    self.unwritten.insert(uid, (entry, tries + 1));
                    result = Err(error.context("cannot write a PodMove"));
                }
            }
        }
        result
    }

    /// Ends a move whose eviction has not been sent.
    fn call_off(&self, uid: &str, note: &str) {
        let mut engine = self.live.engine.lock();
        engine.finish_eviction(uid, Answer::Hopeless(note.into()), self.now());
        engine.cancel_move(uid, note, self.now());
    }

    async fn evict_due(&mut self) -> anyhow::Result<()> {
        let due = self.live.engine.lock().due_evictions(self.now());
        if due.is_empty() || !self.has_usage {
            return Ok(());
        }
        self.vet_drains().await;
        for uid in due {
            if !self.unwritten.contains_key(&uid) && self.live.engine.lock().is_its_turn(&uid) {
                self.read_pause().await?;
                self.evict(&uid).await?;
            }
        }
        self.write_changes().await
    }

    /// A node is not half emptied for want of asking: all its evictions get a dry run first.
    async fn vet_drains(&mut self) {
        let mut drains: Vec<_> = self.live.engine.lock().open_moves().cloned().collect();
        drains.retain(|it| it.reason == Reason::Consolidation);
        self.vetted
            .retain(|uid| drains.iter().any(|it| it.uid == *uid));
        let has_begun = |source| {
            drains
                .iter()
                .any(|it| it.source == source && it.phase != Phase::Planned)
        };
        for entry in drains.iter().filter(|it| !has_begun(it.source.clone())) {
            if !self.vetted.insert(entry.uid.clone()) {
                continue;
            }
            match self.ask(entry, true).await {
                Answer::Accepted => {}
                Answer::Refused(note) | Answer::Hopeless(note) => self.call_off(&entry.uid, &note),
                Answer::Lost => self.call_off(&entry.uid, "a dry run got no answer"),
            }
        }
    }

    async fn evict(&mut self, uid: &str) -> anyhow::Result<()> {
        let Some(entry) = self.live.engine.lock().begin_eviction(uid, self.now()) else {
            return Ok(());
        };
        let written = self.records.write(&entry).await;
        let answer = match written {
            Ok(Written::Yes) => self.ask(&entry, false).await,
            Ok(Written::Deleted) => Answer::Hopeless("its PodMove was deleted".into()),
            Err(_) => Answer::Refused("its PodMove could not be written".into()),
        };
        let outcome = match answer {
            Answer::Accepted => "accepted",
            Answer::Refused(_) => "refused",
            Answer::Hopeless(_) | Answer::Lost => "failed",
        };
        self.live
            .metrics
            .moves
            .evictions
            .with_label_values(&[outcome])
            .inc();
        self.live
            .engine
            .lock()
            .finish_eviction(uid, answer, self.now());
        written.map(drop).context("cannot write a PodMove")
    }

    async fn ask(&self, entry: &Move, dry_run: bool) -> Answer {
        if let Err(error) = eviction::check_owner(&self.client, entry, &self.settings).await {
            return match error.is::<eviction::ShortOfReplicas>() {
                true => Answer::Refused(error.to_string()),
                false => Answer::Hopeless(format!("{error:#}")),
            };
        }
        if !self.live.is_leader() {
            return Answer::Refused("the lease was lost".into());
        }
        if !self.live.is_current() {
            return Answer::Refused("the watch of nodes or pods is down".into());
        }
        let namespace = &entry.workload.namespace;
        eviction::evict(&self.client, namespace, &entry.pod, &entry.uid, dry_run).await
    }
}
