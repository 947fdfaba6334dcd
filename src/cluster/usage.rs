//! Rounds of usage, and metrics.k8s.io as their source.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, anyhow, ensure};
use futures::AsyncReadExt;
use k8s_openapi::jiff::Timestamp;
use kube::Client;
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::task::JoinError;
use tokio::time::{self, MissedTickBehavior};

use super::{Clock, Live, metrics};
use crate::api::quantity;
use crate::engine::Refresh;
use crate::engine::history::Sample;
use crate::engine::model::PerResource;

/// Far above a list of 150,000 pods.
const MOST_BYTES: u64 = 512 << 20;

pub async fn poll(client: Client, live: Arc<Live>, interval: Duration) -> anyhow::Result<()> {
    live.await_ready().await;
    let round = || async {
        let (timeout, live) = (patience(interval), live.clone());
        let (nodes, pods) = tokio::join!(
            list(&client, "nodes", timeout),
            list(&client, "pods", timeout)
        );
        tokio::task::spawn_blocking(move || take_round(&live, nodes, pods)).await
    };
    keep_polling(&live, interval, round).await
}

/// How long a source may take to answer.
pub(super) fn patience(interval: Duration) -> Duration {
    (interval * 4).clamp(Duration::from_secs(5), Duration::from_secs(60))
}

/// Runs a round each interval for ever, and logs each change in how they fail.
pub(super) async fn keep_polling<Round: Future<Output = Result<anyhow::Result<()>, JoinError>>>(
    live: &Live,
    interval: Duration,
    round: impl Fn() -> Round,
) -> anyhow::Result<()> {
    let mut ticks = time::interval(interval);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    let mut last_failure = None;
    loop {
        ticks.tick().await;
        let result = round().await?;
        metrics::count(&live.metrics.usage_polls, &result);
        let failure = result.err().map(|error| format!("{error:#}"));
        match &failure {
            _ if failure == last_failure => {}
            Some(error) => {
                tracing::warn!(error, "cannot read usage; placing by history and requests")
            }
            None => tracing::info!("usage is back"),
        }
        last_failure = failure;
    }
}

async fn list(client: &Client, kind: &str, timeout: Duration) -> anyhow::Result<String> {
    let path = format!("/apis/metrics.k8s.io/v1beta1/{kind}");
    let request = hyper::Request::get(&path).body(Vec::new())?;
    let read = async {
        let body = client
            .request_stream(request)
            .await
            .map_err(|error| match error {
                kube::Error::Api(status) => match status.code {
                    404 => anyhow!("not served: is metrics-server installed?"),
                    code => anyhow!("{} ({code})", status.message.trim()),
                },
                error => error.into(),
            })?;
        let mut text = String::new();
        pin!(body.take(MOST_BYTES + 1))
            .read_to_string(&mut text)
            .await?;
        ensure!(
            text.len() as u64 <= MOST_BYTES,
            "the answer is over 512 MiB"
        );
        Ok(text)
    };
    let answer = time::timeout(timeout, read).await;
    let answer = answer.unwrap_or_else(|_| Err(anyhow!("no answer in {timeout:?}")));
    answer.context(path)
}

/// Feeds the engine a NodeMetricsList and a PodMetricsList, then refreshes it.
pub fn take_round(
    live: &Live,
    nodes: anyhow::Result<String>,
    pods: anyhow::Result<String>,
) -> anyhow::Result<()> {
    let take = |list: anyhow::Result<String>| {
        let text = list?;
        let (readings, unreadable) = parse(&text, live.clock).context("unreadable metrics")?;
        observe(live, &readings);
        live.metrics.discarded_samples.inc_by(unreadable as u64);
        anyhow::Ok(())
    };
    finish_round(live, take(pods).and(take(nodes)))
}

/// Returns how many of the readings were of a known pod or node.
pub(super) fn observe(live: &Live, readings: &[Reading]) -> usize {
    let (now, mut known, mut discarded) = (live.clock.now(), 0, 0);
    live.in_turns(|engine, index| {
        let Some(&Reading {
            namespace,
            name,
            sample,
        }) = readings.get(index)
        else {
            return false;
        };
        let absurd = match namespace {
            Some(namespace) => {
                let id = engine.pod_id(namespace, name);
                id.map(|id| engine.observe_pod(id, sample, now))
            }
            None => engine
                .node_id(name)
                .map(|id| engine.observe_node(id, sample, now)),
        };
        known += usize::from(absurd.is_some());
        discarded += absurd.unwrap_or(0);
        true
    });
    live.metrics.discarded_samples.inc_by(discarded as u64);
    known
}

/// A round that has failed still refreshes the engine, so old samples go stale.
pub(super) fn finish_round(live: &Live, result: anyhow::Result<()>) -> anyhow::Result<()> {
    let mut refresh = Refresh::default();
    live.in_turns(|engine, _| engine.refresh_step(&mut refresh, live.clock.now()));
    live.metrics.show(&live.status());
    result
}

pub(super) struct Reading<'a> {
    /// `None` for a node.
    pub namespace: Option<&'a str>,
    pub name: &'a str,
    pub sample: Sample,
}

#[derive(Deserialize)]
struct List<'a> {
    #[serde(borrow)]
    items: Vec<&'a RawValue>,
}

#[derive(Deserialize)]
struct Item<'a> {
    #[serde(borrow)]
    metadata: Metadata<'a>,
    timestamp: &'a str,
    #[serde(borrow)]
    usage: Option<Usage<'a>>,
    #[serde(borrow)]
    containers: Option<Vec<Container<'a>>>,
}

#[derive(Deserialize)]
struct Metadata<'a> {
    name: &'a str,
    namespace: Option<&'a str>,
}

#[derive(Deserialize)]
struct Container<'a> {
    #[serde(borrow, default)]
    usage: Usage<'a>,
}

/// Left raw, so that one bad value spoils nothing else.
type Usage<'a> = PerResource<Option<&'a RawValue>>;

/// The list's readings, and how many of its items could not be read.
fn parse(text: &str, clock: Clock) -> serde_json::Result<(Vec<Reading<'_>>, usize)> {
    let items = serde_json::from_str::<List>(text)?.items;
    let readings: Vec<_> = items
        .iter()
        .filter_map(|item| reading(item, clock))
        .collect();
    let unreadable = items.len() - readings.len();
    Ok((readings, unreadable))
}

fn reading(item: &RawValue, clock: Clock) -> Option<Reading<'_>> {
    let item: Item = serde_json::from_str(item.get()).ok()?;
    let containers = item.containers.iter().flatten().map(|it| &it.usage);
    let parts = containers.chain(&item.usage);
    // One container's missing value leaves the pod's unknown, and its bad one makes the pod's bad.
    let usage = PerResource::from_fn(|resource| {
        let values = parts.clone().map(|usage| usage[resource].map(amount));
        values.reduce(|sum, value| Some(sum? + value?)).flatten()
    });
    let stamp = clock.at(item.timestamp.parse::<Timestamp>().ok()?);
    Some(Reading {
        namespace: item.metadata.namespace.filter(|it| !it.is_empty()),
        name: item.metadata.name,
        sample: Sample { stamp, usage },
    })
}

/// NaN for a value that is unreadable or negative, which the engine then discards.
fn amount(value: &RawValue) -> f64 {
    let amount = quantity::parse(value.get().trim_matches('"')).ok();
    amount.filter(|&amount| amount >= 0.0).unwrap_or(f64::NAN)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn usage_of(containers: &str) -> String {
        let list = format!(
            r#"{{"items":[{{"metadata":{{"name":"p","namespace":"n"}},
            "timestamp":"2026-01-01T00:00:00Z","containers":{containers}}}, {{"metadata":7}}]}}"#
        );
        let (readings, unreadable) = parse(&list, Clock { scale: 1.0 }).unwrap();
        assert_eq!((readings.len(), unreadable), (1, 1));
        let usage = readings[0].sample.usage;
        format!("{:?} {:?}", usage.cpu, usage.memory)
    }

    #[test]
    fn containers_add_up_and_no_gap_reads_as_zero() {
        let app = r#"{"usage":{"cpu":"1000000000n","memory":"1Ki"}}"#;
        for (sidecar, expected) in [
            (r#"{"cpu":"500m","memory":1024}"#, "Some(1.5) Some(2048.0)"),
            (r#"{"memory":"1Ki"}"#, "None Some(2048.0)"),
            (r#"{"cpu":"-500m","memory":"lots"}"#, "Some(NaN) Some(NaN)"),
        ] {
            assert_eq!(
                usage_of(&format!(r#"[{app},{{"usage":{sidecar}}}]"#)),
                expected
            );
        }
        assert_eq!(usage_of("[]"), "None None");
        assert_eq!(usage_of("null"), "None None");
    }
}
