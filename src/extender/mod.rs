//! The HTTP server: the scheduler's calls, reports for people, metrics and probes.

mod listen;
mod reports;
mod tls;
pub mod verbs;

use std::sync::Arc;

use axum::Router;
use axum::extract::State;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::get;

pub use listen::{Address, serve};
pub use tls::TlsFiles;

use crate::cluster::Live;

/// Everything.
pub fn all_routes(live: &Arc<Live>, client: kube::Client) -> Router {
    scheduler_routes(live).merge(reports::routes(live, client))
}

/// The scheduler's calls, metrics and probes.
pub fn scheduler_routes(live: &Arc<Live>) -> Router {
    monitoring_routes(live).merge(verbs::routes(live))
}

/// Metrics and probes, which name no pod or node.
pub fn monitoring_routes(live: &Arc<Live>) -> Router {
    Router::new()
        .route("/metrics", get(metrics))
        .route("/healthz", get(healthz))
        .route("/readyz", get(readyz))
        .with_state(live.clone())
}

async fn metrics(State(live): State<Arc<Live>>) -> Result<impl IntoResponse, Failure> {
    let text = live.metrics.encode().map_err(Failure::internal)?;
    Ok(([(header::CONTENT_TYPE, prometheus::TEXT_FORMAT)], text))
}

/// Takes the engine, so that a process stuck inside it fails its probe and is restarted.
async fn healthz(State(live): State<Arc<Live>>) -> &'static str {
    drop(live.engine.lock());
    "ok\n"
}

async fn readyz(State(live): State<Arc<Live>>) -> Result<&'static str, Failure> {
    require_ready(&live).map(|()| "ok\n")
}

fn require_ready(live: &Live) -> Result<(), Failure> {
    let waiting = "still waiting for the first lists of nodes and pods";
    match live.is_ready() {
        true => Ok(()),
        false => Err(Failure(StatusCode::SERVICE_UNAVAILABLE, waiting.into())),
    }
}

/// An error as a status and a line of plain text.
struct Failure(StatusCode, String);

impl Failure {
    fn internal(error: impl Into<anyhow::Error>) -> Self {
        Self(
            StatusCode::INTERNAL_SERVER_ERROR,
            format!("{:#}", error.into()),
        )
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        (self.0, self.1 + "\n").into_response()
    }
}
