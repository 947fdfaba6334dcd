//! Runs Workflows on EdgeSuppliers.
//!
//! Workflows compete for room, so one loop decides for all. Each round reads the Jobs, plans
//! what is left, and starts what is due. All that must survive a crash is in the cluster.

mod cache;
mod dispatch;
mod job;
mod meter;
mod progress;
mod ranges;
mod remainder;
mod review;
mod round;
mod run;
mod sites;
mod steering;
#[cfg(test)]
mod tests;
mod writes;

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Context;
use futures::stream::{self, BoxStream};
use futures::{FutureExt, StreamExt};
use kube::runtime::watcher;
use kube::{Client, ResourceExt};
use tokio::sync::mpsc;
use tokio::{task, time};

use crate::api::config::Workflows;
use crate::api::workflow::{Phase, WORKFLOW_LABEL};
use crate::cluster::{Clock, Live, events};
use crate::engine::batch::{Planner, Solver};
use crate::engine::model::Seconds;
use cache::{Cache, Change};
use round::{Memory, Round};

/// The longest and shortest pause between rounds.
const TICK: Duration = Duration::from_millis(500);
const GATHER: Duration = Duration::from_millis(25);
/// The writes of a round that are not done by then are left to the next.
const WRITING: Duration = Duration::from_secs(30);
/// About ten milliseconds. Each round starts from the last plan, so the search adds up.
const EFFORT: usize = 150_000;

/// Spans on the engine's clock.
pub struct Waits {
    /// A second of the wall clock.
    second: Seconds,
    interval: Seconds,
    /// Before a shard on a node that is down is run elsewhere.
    node_down: Seconds,
    /// Before a pod without a node is planned anew.
    to_bind: Seconds,
    /// Before a pod that has a node and does not start counts as failed.
    to_start: Seconds,
    /// In which half of what was learned about a supplier is forgotten.
    memory: Seconds,
}

impl Waits {
    fn new(clock: Clock, usage_interval: Duration) -> Self {
        // However often usage is read, a scheduler or a kubelet needs some seconds.
        let wait = |intervals: u32, least| {
            clock.span((usage_interval * intervals).max(Duration::from_secs(least)))
        };
        Self {
            second: clock.scale,
            interval: wait(1, 1),
            node_down: wait(1, 2),
            to_bind: wait(4, 10),
            to_start: wait(60, 60),
            memory: wait(60, 10),
        }
    }
}

struct Controller {
    client: Client,
    live: Arc<Live>,
    cache: Cache,
    memory: Memory,
    waits: Waits,
    notices: mpsc::Sender<writes::Notice>,
}

/// `scheduler` is the one that asks Plimsoll where pods go.
pub async fn run(
    client: Client,
    live: Arc<Live>,
    config: Workflows,
    scheduler: String,
    usage_interval: Duration,
) -> anyhow::Result<()> {
    let mut planner = task::spawn_blocking(move || Planner::new(config.solver, 0)).await??;
    (planner.effort, planner.milp_seconds, planner.gives_way) = (EFFORT, 0.5, true);
    let (notices, queue) = mpsc::channel(2000);
    tokio::spawn(writes::publish(client.clone(), queue));
    let mut changes = changes(&client);
    let waits = Waits::new(live.clock, usage_interval);
    let mut controller = Controller {
        client,
        live: live.clone(),
        cache: Cache::default(),
        memory: Memory {
            steering: (config.solver == Solver::DynaQPlus).then(Default::default),
            ..Memory::default()
        },
        waits,
        notices,
    };
    let mut last_round = Instant::now();
    loop {
        let first = time::timeout(TICK, changes.next()).await.ok();
        let has_news = first.is_some();
        if let Some(change) = first {
            controller.cache.apply(
                change.context("the watch of Workflows has ended")?,
                live.clock,
            );
        }
        time::sleep(GATHER).await;
        while let Some(Some(change)) = changes.next().now_or_never() {
            controller.cache.apply(change, live.clock);
        }
        let has_work = controller.tidy();
        let is_due = has_news || has_work || last_round.elapsed() >= usage_interval;
        if !(is_due && controller.cache.is_whole() && live.is_current() && live.is_leader()) {
            continue;
        }
        last_round = Instant::now();
        let Controller {
            cache,
            memory,
            waits,
            ..
        } = &mut controller;
        let round = Round {
            cache,
            live: &live,
            planner: &planner,
            scheduler: &scheduler,
            waits,
            now: live.clock.now(),
        };
        let writes = task::block_in_place(|| round.decide(memory));
        let thought = last_round.elapsed();
        live.metrics.round_seconds.set(thought.as_secs_f64());
        if time::timeout(WRITING, controller.carry_out(writes))
            .await
            .is_err()
        {
            tracing::warn!("the API server is slow to take Jobs and statuses; planning again");
        }
        // However much there is to plan, it takes at most half of one core.
        time::sleep((2 * thought).saturating_sub(last_round.elapsed())).await;
    }
}

/// Each watch is read by a task of its own, so that a round finds all that has come meanwhile.
fn changes(client: &Client) -> BoxStream<'static, Change> {
    let (all, labelled) = (watcher::Config::default, || {
        watcher::Config::default().labels(WORKFLOW_LABEL)
    });
    let (sender, mut receiver) = mpsc::channel(10_000);
    for mut changes in [
        events(client.clone(), all(), None)
            .map(|it| Change::Workflow(Box::new(it)))
            .boxed(),
        events(client.clone(), all(), None)
            .map(|it| Change::Supplier(Box::new(it)))
            .boxed(),
        events(client.clone(), labelled(), None)
            .map(|it| Change::Job(Box::new(it)))
            .boxed(),
        events(client.clone(), labelled(), None)
            .map(|it| Change::Pod(Box::new(it)))
            .boxed(),
    ] {
        let sender = sender.clone();
        tokio::spawn(async move {
            while let Some(change) = changes.next().await
                && sender.send(change).await.is_ok()
            {}
        });
    }
    stream::poll_fn(move |context| receiver.poll_recv(context)).boxed()
}

impl Controller {
    /// Sets the gauges and forgets what has been charged. Returns whether any Workflow is under way.
    fn tidy(&mut self) -> bool {
        let (cache, metrics) = (&mut self.cache, &self.live.metrics);
        let bills = || {
            (cache.suppliers.values())
                .filter_map(|it| Some((it.object.name_any(), it.object.status.as_ref()?.bill)))
        };
        metrics
            .supplier_cost
            .set(bills().fold(0.0, |sum, it| sum + it.1.cost));
        let metered: foldhash::HashMap<_, _> = bills()
            .map(|(name, bill)| (name, bill.metered_until))
            .collect();
        // Kept a while in any case, until the Workflow's own status has counted it.
        let recently = self.live.clock.now() - self.waits.memory;
        cache.departed.retain(|run| {
            let until = metered.get(&run.terms.supplier);
            run.ending.is_some_and(|(_, at)| at > recently)
                || run
                    .span(f64::INFINITY)
                    .zip(until)
                    .is_some_and(|(span, until)| span.1 > *until)
        });

        let statuses = || cache.workflows.values().map(|it| it.object.status.as_ref());
        let phases = || statuses().map(|it| it.map_or(Phase::Pending, |it| it.phase));
        for phase in Phase::ALL {
            let count = phases().filter(|&it| it == phase).count();
            metrics
                .workflows
                .with_label_values(&[format!("{phase:?}")])
                .set(count as f64);
        }
        metrics
            .workflow_earnings
            .set(statuses().flatten().fold(0.0, |sum, it| sum + it.earned));
        phases().any(|it| matches!(it, Phase::Pending | Phase::Admitted | Phase::Running))
    }
}
