//! The present, read each usage interval.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, ensure};
use foldhash::HashMap;
use k8s_openapi::jiff::Timestamp;
use tokio::sync::oneshot;

use super::backfill;
use super::client::{Prometheus, Series};
use super::names::Addresses;
use crate::cluster::usage::{self, Reading};
use crate::cluster::{Live, clock};
use crate::engine::history::Sample;
use crate::engine::model::{PerResource, Resource, Seconds};

/// Making room for the past is cheap while history is empty, so polling waits this long for it.
const HEAD_START: Duration = Duration::from_secs(10);

/// Fills the past once, and polls for ever.
pub async fn follow(
    prometheus: Prometheus,
    live: Arc<Live>,
    interval: Duration,
) -> anyhow::Result<()> {
    live.await_ready().await;
    let (has_room, room) = oneshot::channel();
    let polls = async {
        let _ = tokio::time::timeout(HEAD_START, room).await;
        let round = || async {
            let (answers, live) = (Answers::ask(&prometheus, interval).await, live.clone());
            let label = prometheus.settings.node_label.clone();
            tokio::task::spawn_blocking(move || {
                usage::finish_round(&live, answers.feed(&live, &label))
            })
            .await
        };
        usage::keep_polling(&live, interval, round).await
    };
    tokio::try_join!(polls, backfill::run(&prometheus, &live, has_room)).map(drop)
}

type Answer = anyhow::Result<Vec<Series>>;

struct Answers {
    time: Timestamp,
    pods: [Answer; 2],
    nodes: [Answer; 2],
    io: [Answer; 2],
    addresses: Answer,
}

impl Prometheus {
    /// An instant query that must be answered in time for the next rounds. Errors name its `key`.
    pub(super) async fn in_time(
        &self,
        key: &str,
        query: &str,
        time: Timestamp,
        interval: Duration,
    ) -> Answer {
        let answer = self.at(query, time.as_duration().as_secs_f64());
        let answer = tokio::time::timeout(usage::patience(interval), answer).await;
        let answer = answer
            .context("Prometheus did not answer in time")
            .flatten();
        answer.with_context(|| key.to_owned())
    }
}

impl Answers {
    async fn ask<'a>(prometheus: &'a Prometheus, interval: Duration) -> Self {
        let (queries, time) = (&prometheus.settings.queries, clock::time());
        let ask = |(key, query): (_, &'a String)| prometheus.in_time(key, query, time, interval);
        let [a, b, c, d, e, f, g] = [
            ("podCpu", &queries.pod_cpu),
            ("podMemory", &queries.pod_memory),
            ("nodeCpu", &queries.node_cpu),
            ("nodeMemory", &queries.node_memory),
            ("nodeNetwork", &queries.node_network),
            ("nodeDisk", &queries.node_disk),
            ("nodeAddresses", &queries.node_addresses),
        ]
        .map(ask);
        let (pod_cpu, pod_memory, cpu, memory, network, disk, addresses) =
            tokio::join!(a, b, c, d, e, f, g);
        Self {
            time,
            pods: [pod_cpu, pod_memory],
            nodes: [cpu, memory],
            io: [network, disk],
            addresses,
        }
    }

    /// What was answered is used, whatever else failed.
    fn feed(self, live: &Live, label: &str) -> anyhow::Result<()> {
        let stamp = live.clock.at(self.time);
        let addresses = Addresses::new(self.addresses.as_deref().unwrap_or_default());
        let node = |series| (None, addresses.node(Series::label(series, label)));
        let pods = readings(&self.pods, stamp, |it| {
            (Some(it.label("namespace")), it.label("pod"))
        });
        usage::observe(live, &pods);
        let known_nodes = usage::observe(live, &readings(&self.nodes, stamp, node));
        let io = readings(&self.io, stamp, node);
        live.in_turns(|engine, index| {
            let Some(Reading { name, sample, .. }) = io.get(index) else {
                return false;
            };
            if let Some(id) = engine.node_id(name) {
                let rates = Resource::ALL.map(|it| sample.usage[it].filter(|it| !it.is_nan()));
                engine.observe_io(id, rates);
            }
            true
        });
        let has_pods = !pods.is_empty();
        let answers = [self.pods, self.nodes, self.io].into_iter().flatten();
        answers
            .chain([self.addresses])
            .try_for_each(|it| it.map(drop))?;
        ensure!(
            has_pods,
            "podCpu and podMemory find no series; does this Prometheus scrape cAdvisor?"
        );
        ensure!(
            known_nodes > 0,
            "nodeCpu and nodeMemory find no series whose label {label:?} is a node's name or address; see prometheus.nodeLabel"
        );
        Ok(())
    }
}

/// Pairs the answers to two queries by what they describe.
fn readings<'a>(
    answers: &'a [Answer; 2],
    stamp: Seconds,
    subject: impl Fn(&'a Series) -> (Option<&'a str>, &'a str),
) -> Vec<Reading<'a>> {
    let mut values = HashMap::<_, PerResource<Option<f64>>>::default();
    for (place, answer) in Resource::ALL.into_iter().zip(answers) {
        for series in answer.iter().flatten() {
            let value = &mut values.entry(subject(series)).or_default()[place];
            // A pod that has come back on another node has two series for a while.
            *value = series
                .points()
                .map(|it| it.1)
                .chain(*value)
                .reduce(f64::max);
        }
    }
    let reading = |((namespace, name), usage)| Reading {
        namespace,
        name,
        sample: Sample { stamp, usage },
    };
    values.into_iter().map(reading).collect()
}
