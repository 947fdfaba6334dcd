//! What `status`, `explain` and a starting replica ask for.

use std::sync::Arc;

use axum::body::Body;
use axum::extract::{Query, State};
use axum::http::StatusCode;
use axum::routing::get;
use axum::{Json, Router};
use futures::{StreamExt, stream};
use kube::{Api, Client, ResourceExt};
use serde::Deserialize;
use tokio::sync::mpsc;
use tokio::task::spawn_blocking;

use super::{Failure, require_ready};
use crate::api::objects;
use crate::api::reports::{PodReport, Source, Status};
use crate::cluster::{Live, convert, failures, snapshot};

pub fn routes(live: &Arc<Live>, client: Client) -> Router {
    Router::new()
        .route("/status", get(status))
        .route("/history", get(history))
        .route("/failures", get(failure_history))
        .route(
            "/explain",
            get(|State(live), Query(pod)| explain(live, client, pod)),
        )
        .with_state(live.clone())
}

async fn status(State(live): State<Arc<Live>>) -> Result<Json<Status>, Failure> {
    spawn_blocking(move || Json(live.status()))
        .await
        .map_err(Failure::internal)
}

/// An answer that breaks off lacks its checksum.
async fn history(State(live): State<Arc<Live>>) -> Result<Body, Failure> {
    require_ready(&live)?;
    let (sender, mut parts) = mpsc::channel(2);
    let send = move |part: &[u8]| Ok(sender.blocking_send(part.to_vec())?);
    spawn_blocking(move || snapshot::write(&live, send));
    let parts = stream::poll_fn(move |context| parts.poll_recv(context));
    Ok(Body::from_stream(parts.map(anyhow::Ok)))
}

async fn failure_history(State(live): State<Arc<Live>>) -> Result<Vec<u8>, Failure> {
    require_ready(&live)?;
    let encoded = spawn_blocking(move || failures::encode(&live.failures.lock())).await;
    (encoded.map_err(Failure::internal)?).map_err(Failure::internal)
}

#[derive(Deserialize)]
struct PodName {
    namespace: String,
    pod: String,
}

async fn explain(
    live: Arc<Live>,
    client: Client,
    name: PodName,
) -> Result<Json<PodReport>, Failure> {
    require_ready(&live)?;
    let PodName { namespace, pod } = &name;
    let failure = |status, what: &str| {
        Failure(
            status,
            format!("pod {pod:?} in namespace {namespace:?} {what}"),
        )
    };
    if !is_object_name(namespace) || !is_object_name(pod) {
        return Err(failure(StatusCode::BAD_REQUEST, "is not a valid name"));
    }
    let (uid, node) = (live.engine.lock().binding(namespace, pod))
        .map(|(uid, node)| (uid.to_owned(), node.to_owned()))
        .unzip();
    let recorded = live.decisions.lock().latest(namespace, pod).cloned();
    let report = match recorded {
        Some(report) if uid.as_ref() == Some(&report.uid) => report,
        recorded => {
            let pods = Api::<objects::Pod>::namespaced(client, namespace);
            match (pods.get_opt(pod).await, recorded) {
                // A record may be of an earlier pod with this name.
                (Ok(Some(object)), Some(report)) if object.uid().as_ref() == Some(&report.uid) => {
                    report
                }
                (Ok(Some(object)), _) => preview(&live, &object)?.ok_or_else(|| {
                    let why = "fits no node by its requests, selectors and tolerations";
                    failure(StatusCode::CONFLICT, why)
                })?,
                (_, Some(report)) => report,
                (Ok(None), None) => return Err(failure(StatusCode::NOT_FOUND, "does not exist")),
                (Err(error), None) => return Err(Failure::internal(error)),
            }
        }
    };
    Ok(Json(PodReport { node, ..report }))
}

fn preview(live: &Live, object: &objects::Pod) -> Result<Option<PodReport>, Failure> {
    let mut pod = convert::pod(object).map_err(Failure::internal)?;
    pod.setup_time = convert::setup_time(object, live.clock).unwrap_or(0.0);
    let explanation = live.engine.lock().preview(&pod, live.clock.now());
    Ok(explanation.map(|it| PodReport::new(&pod, Source::Preview, it)))
}

/// Only such a name goes into a path on the API server.
fn is_object_name(name: &str) -> bool {
    let is_plain = |it: char| it.is_ascii_alphanumeric();
    name.len() <= 253
        && name.starts_with(is_plain)
        && name
            .chars()
            .all(|it| is_plain(it) || it == '-' || it == '.')
}
