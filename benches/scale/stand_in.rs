//! As much of an API server as `serve` uses in a cluster where only the nodes' heartbeats change.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::body::{Body, Bytes};
use axum::extract::{Query, State};
use axum::http::{Method, StatusCode, Uri};
use axum::response::{IntoResponse, Response};
use futures::{StreamExt, stream};
use k8s_openapi::jiff::Timestamp;
use serde_json::json;

use crate::common::{Cluster, pod_name};
use crate::objects::Objects;

/// As many objects as a client asks for at once.
const PAGE: usize = 500;
/// How often a kubelet writes its node's status when nothing has changed.
const HEARTBEAT: Duration = Duration::from_secs(300);

struct Served {
    nodes: Vec<String>,
    node_pages: Vec<Bytes>,
    pod_pages: Vec<Bytes>,
    first_pod: String,
    usage: [String; 2],
}

/// Also returns the sizes of the lists of nodes, pods and usage.
pub fn routes(cluster: &mut Cluster, objects: &Objects) -> (Router, [usize; 3]) {
    let node = |index| objects.node(cluster, index);
    let served = Served {
        nodes: (0..cluster.nodes.len()).map(node).collect(),
        node_pages: pages(cluster.nodes.len(), node),
        pod_pages: pages(cluster.hosts.len(), |index| {
            objects.running_pod(cluster, index)
        }),
        first_pod: objects.running_pod(cluster, 0),
        usage: cluster.usage_lists(),
    };
    let size = |pages: &[Bytes]| pages.iter().map(Bytes::len).sum();
    let usage = served.usage.iter().map(|it| stamped(it).len()).sum();
    let sizes = [size(&served.node_pages), size(&served.pod_pages), usage];
    (
        Router::new().fallback(answer).with_state(Arc::new(served)),
        sizes,
    )
}

fn pages(count: usize, object: impl Fn(usize) -> String) -> Vec<Bytes> {
    let page = |first: usize| {
        let end = count.min(first + PAGE);
        let next = (end < count).then(|| (end / PAGE).to_string());
        let metadata = json!({"resourceVersion": "1", "continue": next});
        let items = (first..end).map(&object).collect::<Vec<_>>().join(",");
        format!(r#"{{"metadata":{metadata},"items":[{items}]}}"#).into()
    };
    (0..count.max(1)).step_by(PAGE).map(page).collect()
}

fn stamped(usage: &str) -> String {
    usage.replace("STAMP", &format!("{:.0}", Timestamp::now()))
}

async fn answer(
    State(served): State<Arc<Served>>,
    Query(query): Query<HashMap<String, String>>,
    method: Method,
    uri: Uri,
    body: Bytes,
) -> Response {
    let page = query.get("continue").map_or(0, |it| it.parse().unwrap());
    let (is_watch, is_filtered) = (
        query.contains_key("watch"),
        query.contains_key("labelSelector"),
    );
    match uri.path() {
        _ if method != Method::GET => body.into_response(),
        "/api/v1/nodes" if is_watch => heartbeats(served).into_response(),
        _ if is_watch => {
            Body::from_stream(stream::pending::<anyhow::Result<Bytes>>()).into_response()
        }
        "/api/v1/nodes" => served.node_pages[page].clone().into_response(),
        "/api/v1/pods" if !is_filtered => served.pod_pages[page].clone().into_response(),
        path if path.ends_with(&pod_name(0)) => served.first_pod.clone().into_response(),
        path if path.contains("metrics.k8s.io") => {
            let list = usize::from(path.ends_with("pods"));
            let text = tokio::task::spawn_blocking(move || stamped(&served.usage[list]));
            text.await.unwrap().into_response()
        }
        path if path.ends_with('s') => pages(0, |_| String::new()).remove(0).into_response(),
        _ => {
            let status = json!({"status": "Failure", "reason": "NotFound", "code": 404});
            (StatusCode::NOT_FOUND, status.to_string()).into_response()
        }
    }
}

fn heartbeats(served: Arc<Served>) -> Body {
    let count = served.nodes.len();
    Body::from_stream(stream::iter((0..count).cycle()).then(move |index| {
        let event = format!(
            "{{\"type\":\"MODIFIED\",\"object\":{}}}\n",
            served.nodes[index]
        );
        async move {
            tokio::time::sleep(HEARTBEAT / count as u32).await;
            anyhow::Ok(event)
        }
    }))
}
