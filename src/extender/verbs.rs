//! Filter and prioritize. Both answer from memory, and neither ever refuses every node.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use axum::Router;
use axum::body::{Body, Bytes, HttpBody};
use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use axum::routing::post;
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::timeout;

use super::Failure;
use crate::api::extender::{
    Args, FilterResult, HostPriority, Name, NamedObject, NodeList, Offered,
};
use crate::api::reports::Source;
use crate::cluster::{Live, convert};
use crate::engine::model::Pod;
use crate::engine::place::{Decision, Outcome};

/// Room for 5,000 whole nodes.
const MOST_BYTES: usize = 64 << 20;
/// A body that may be larger than this waits for one of a few turns, which bounds the memory.
const SMALL_BYTES: u64 = 1 << 20;
static LARGE_TURNS: Semaphore = Semaphore::const_new(4);
/// For the turn and the body together. The scheduler has given up long before.
const PATIENCE: Duration = Duration::from_secs(10);
/// Twice what the API server stores for one object.
const MOST_POD_BYTES: usize = 3 << 20;
/// Constant, as the scheduler counts equal reasons, and free of `%`, which it would format.
const TOO_RISKY: &str = "node(s) had a higher risk of overload";
/// For a node that is too new to be known: between safe and unsafe.
const UNKNOWN_SCORE: u8 = 6;

pub(super) fn routes(live: &Arc<Live>) -> Router {
    let route = |verb, answer| post(move |State(live), body| handle(live, verb, answer, body));
    Router::new()
        .route("/filter", route("filter", filter as Answer))
        .route("/prioritize", route("prioritize", prioritize))
        .with_state(live.clone())
}

type Answer = fn(&Live, &[u8]) -> anyhow::Result<Vec<u8>>;

async fn handle(
    live: Arc<Live>,
    verb: &str,
    answer: Answer,
    body: Body,
) -> impl IntoResponse + use<> {
    let metrics = &live.metrics;
    let _timer = metrics
        .request_seconds
        .with_label_values(&[verb])
        .start_timer();
    let result = read(body).await.and_then(|(body, _turn)| {
        answer(&live, &body).map_err(|error| Failure(StatusCode::BAD_REQUEST, format!("{error:#}")))
    });
    let outcome = if result.is_ok() { "ok" } else { "refused" };
    metrics.requests.with_label_values(&[verb, outcome]).inc();
    result.map(|json| ([(header::CONTENT_TYPE, "application/json")], json))
}

async fn read(body: Body) -> Result<(Bytes, Option<SemaphorePermit<'static>>), Failure> {
    let too_large = || {
        Failure(
            StatusCode::PAYLOAD_TOO_LARGE,
            "the body is over 64 MiB, or cut off".into(),
        )
    };
    if body.size_hint().lower() > MOST_BYTES as u64 {
        return Err(too_large());
    }
    let arrival = async {
        let turn = match body.size_hint().upper() {
            Some(..=SMALL_BYTES) => None,
            _ => LARGE_TURNS.acquire().await.ok(),
        };
        let bytes = axum::body::to_bytes(body, MOST_BYTES).await;
        Ok((bytes.map_err(|_| too_large())?, turn))
    };
    let too_slow = |_| {
        Failure(
            StatusCode::REQUEST_TIMEOUT,
            "the body took over 10 s".into(),
        )
    };
    timeout(PATIENCE, arrival).await.map_err(too_slow)?
}

/// The JSON answer to a filter call, in the form that it was asked in.
pub fn filter(live: &Live, body: &[u8]) -> anyhow::Result<Vec<u8>> {
    let call = Call::parse(body)?;
    let placed = call.place(live);
    let mut result = FilterResult::default();
    let (outcome, passed): (_, Vec<usize>) = match &placed {
        None => ("passed_through", (0..call.names.len()).collect()),
        Some(Placed { decision, known }) => {
            let too_risky = decision
                .too_risky()
                .map(|at| (call.name(known[at]), TOO_RISKY));
            result.failed_and_unresolvable_nodes = too_risky.collect();
            let outcome = match decision.outcome {
                Outcome::Safe => "safe",
                Outcome::LeastRisky => "least_risky",
                Outcome::Nominated => "nominated",
            };
            (outcome, decision.passed().map(|at| known[at]).collect())
        }
    };
    live.metrics.placements.with_label_values(&[outcome]).inc();
    match &call.whole_nodes {
        Some(nodes) => {
            let items = Some(Offered(passed.iter().map(|&at| nodes[at]).collect()));
            result.nodes = Some(NodeList { items });
        }
        None => result.node_names = Some(passed.iter().map(|&at| call.name(at)).collect()),
    }
    Ok(serde_json::to_vec(&result)?)
}

/// The JSON answer to a prioritize call: a score for each offered node.
pub fn prioritize(live: &Live, body: &[u8]) -> anyhow::Result<Vec<u8>> {
    let call = Call::parse(body)?;
    let unknown = |at| HostPriority {
        host: call.name(at),
        score: UNKNOWN_SCORE,
    };
    let mut priorities: Vec<_> = (0..call.names.len()).map(unknown).collect();
    if let Some(Placed { decision, known }) = call.place(live) {
        decision
            .scores()
            .for_each(|(at, score)| priorities[known[at]].score = score);
    }
    Ok(serde_json::to_vec(&priorities)?)
}

struct Call<'a> {
    pod: Pod,
    names: Vec<Name<'a>>,
    whole_nodes: Option<Vec<&'a serde_json::value::RawValue>>,
}

struct Placed {
    decision: Decision,
    /// For each node that the engine was offered, its place in the call.
    known: Vec<usize>,
}

impl<'a> Call<'a> {
    fn parse(body: &'a [u8]) -> anyhow::Result<Self> {
        let args: Args = serde_json::from_slice(body).context("not an extender request")?;
        let (names, whole_nodes) = match (args.node_names, args.nodes) {
            (Some(names), _) => (names.0, None),
            (None, Some(list)) => {
                let items = list.items.map_or(Vec::new(), |it| it.0);
                let named = items
                    .iter()
                    .map(|it| serde_json::from_str::<NamedObject>(it.get()));
                let names = named.map(|node| Ok(node.context("Nodes.items")?.metadata.name));
                (names.collect::<anyhow::Result<_>>()?, Some(items))
            }
            (None, None) => bail!("the request has neither NodeNames nor Nodes"),
        };
        ensure!(
            args.pod.get().len() <= MOST_POD_BYTES,
            "the pod is over 3 MiB"
        );
        let pod = serde_json::from_str(args.pod.get()).context("Pod")?;
        Ok(Self {
            pod: convert::pod(&pod).context("Pod")?,
            names,
            whole_nodes,
        })
    }

    fn name(&self, at: usize) -> &str {
        &self.names[at].0
    }

    /// `None` where the scheduler is better left to itself: before the first lists, and when
    /// a node that is too new to be known is nominated, or may be the only safe one.
    fn place(&self, live: &Live) -> Option<Placed> {
        if !live.is_ready() {
            return None;
        }
        let (pod, now) = (&self.pod, live.clock.now());
        let mut engine = live.engine.lock();
        let ids = (0..self.names.len()).filter_map(|at| Some((at, engine.node_id(self.name(at))?)));
        let (known, offered): (Vec<_>, Vec<_>) = ids.unzip();
        let (decision, explanation) = engine.place_and_explain(pod, &offered, now)?;
        let is_in_doubt = match decision.outcome {
            Outcome::Safe => pod.nominated_node.is_some(),
            Outcome::LeastRisky => true,
            Outcome::Nominated => false,
        };
        if is_in_doubt && known.len() < self.names.len() {
            engine.release(&pod.uid, now);
            return None;
        }
        drop(engine);

        let (namespace, chosen) = (&pod.workload.namespace, &explanation.nodes[0]);
        let (node, risk) = (&chosen.name, chosen.risk);
        match decision.outcome {
            Outcome::LeastRisky => {
                tracing::info!(
                    namespace,
                    pod = pod.name,
                    node,
                    risk,
                    "no safe node; chose the least risky"
                );
            }
            _ => tracing::debug!(namespace, pod = pod.name, node, risk, "placed"),
        }
        live.decisions
            .lock()
            .record(pod, Source::Placement, explanation);
        Some(Placed { decision, known })
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;
    use serde_json::{Value, json};

    use super::*;
    use crate::api::extender::MOST_NODES;
    use crate::cluster::Clock;
    use crate::engine::history::Sample;
    use crate::engine::model::{GIB, Node, Resources};
    use crate::engine::{Engine, Settings};

    fn hot_and_cool() -> Live {
        let clock = Clock { scale: 1.0 };
        let (mut engine, now) = (Engine::new(Settings::default()), clock.now());
        for (name, used) in [("hot", 7.8), ("cool", 1.0)] {
            let id = engine.set_node(Node::new(name, Resources::new(8.0, 32.0 * GIB)), now);
            engine.observe_node(id, Sample::new(now, Resources::new(used, GIB)), now);
        }
        engine.refresh(now);
        Live::new(engine, clock).unwrap()
    }

    fn ask(live: &Live, answer: Answer, names: &[&str]) -> Value {
        let call = json!({"Pod": {"metadata": {"name": "p"}}, "Nodes": null, "NodeNames": names});
        serde_json::from_slice(&answer(live, call.to_string().as_bytes()).unwrap()).unwrap()
    }

    #[test]
    fn every_node_passes_until_the_first_lists_have_come() {
        let live = hot_and_cool();
        assert_eq!(
            ask(&live, filter, &["hot", "cool"])["NodeNames"],
            json!(["hot", "cool"])
        );
        let answer = ask(&live.listed(), filter, &["hot", "cool"]);
        assert_eq!(answer["NodeNames"], json!(["cool"]));
        assert_eq!(
            answer["FailedAndUnresolvableNodes"],
            json!({"hot": TOO_RISKY})
        );
    }

    #[test]
    fn an_unknown_node_is_passed_when_no_known_one_is_safe() {
        let live = hot_and_cool().listed();
        let passed = |names| ask(&live, filter, names)["NodeNames"].take();
        assert_eq!(passed(&["new", "hot", "cool"]), json!(["cool"]));
        assert_eq!(passed(&["new", "hot"]), json!(["new", "hot"]));
        assert_eq!(passed(&["hot"]), json!(["hot"]));
        assert_eq!(passed(&[]), json!([]));
        assert_eq!(
            ask(&live, prioritize, &["new", "hot", "cool"]),
            json!([{"Host": "new", "Score": 6}, {"Host": "hot", "Score": 0}, {"Host": "cool", "Score": 10}])
        );
    }

    #[test]
    fn whole_nodes_come_back_as_they_were_sent() {
        let node = |name| json!({"metadata": {"name": name}, "futureField": [1]});
        let call = json!({"Pod": {}, "Nodes": {"items": [node("hot"), node("cool")]}});
        let answer = filter(&hot_and_cool().listed(), call.to_string().as_bytes()).unwrap();
        let answer: Value = serde_json::from_slice(&answer).unwrap();
        assert_eq!(answer["Nodes"], json!({"items": [node("cool")]}));
    }

    #[test]
    fn a_request_too_large_for_any_node_still_gets_one() {
        let pod = json!({"spec": {"containers": [{"resources": {"requests": {"cpu": "1e300", "memory": "8Ei"}}}]}});
        let call = json!({"Pod": pod, "NodeNames": ["hot", "cool"]}).to_string();
        let answer: Value =
            serde_json::from_slice(&filter(&hot_and_cool().listed(), call.as_bytes()).unwrap())
                .unwrap();
        assert_eq!(answer["NodeNames"].as_array().unwrap().len(), 1);
    }

    #[tokio::test]
    async fn a_large_body_waits_for_a_turn_and_a_small_one_does_not() {
        let read = |bytes: u64| read(vec![b' '; bytes as usize].into()).now_or_never();
        let mut held: Vec<_> = (0..4).map(|_| read(SMALL_BYTES + 1)).collect();
        assert!(held.iter().all(|it| matches!(it, Some(Ok(_)))));
        assert!(read(SMALL_BYTES + 1).is_none());
        assert!(matches!(read(SMALL_BYTES), Some(Ok(_))));
        held.pop();
        assert!(matches!(read(SMALL_BYTES + 1), Some(Ok(_))));
    }

    #[test]
    fn a_malformed_request_is_refused_with_its_cause() {
        let many = json!({"Pod": {}, "NodeNames": vec!["a"; MOST_NODES + 1]}).to_string();
        for (body, cause) in [
            ("", "EOF"),
            (r#"{"NodeNames":["a"]}"#, "missing field `Pod`"),
            (
                r#"{"Pod":null,"NodeNames":["a"]}"#,
                "Pod: invalid type: null",
            ),
            (r#"{"Pod":{}}"#, "neither NodeNames nor Nodes"),
            (
                r#"{"Pod":{},"Nodes":{"items":[{}]}}"#,
                "Nodes.items: missing field `metadata`",
            ),
            (
                r#"{"Pod":{"spec":{"overhead":{"cpu":"1K"}}},"NodeNames":[]}"#,
                "cpu: \"1K\" is not",
            ),
            (&many, "more than 50000 nodes"),
        ] {
            let error = format!(
                "{:#}",
                filter(&hot_and_cool(), body.as_bytes()).unwrap_err()
            );
            assert!(error.contains(cause), "{error}");
        }
    }
}
