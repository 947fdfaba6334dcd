//! Reaches a running `serve` through the API server, whose RBAC then guards the way.

use std::time::Duration;

use anyhow::{Context, bail};
use axum::body::{Body, Bytes};
use futures::StreamExt;
use futures::stream::FuturesUnordered;
use hyper_util::rt::TokioIo;
use kube::api::ListParams;
use kube::{Api, Client, ResourceExt};

use super::snapshot::MOST_BYTES;
use crate::api::config::Replicas;
use crate::api::objects::Pod;

/// The default port of `serve --listen`.
pub const PORT: u16 = 8888;
/// A replica is not ready while it copies history, so it does not wait long for that.
const COPY_TIMEOUT: Duration = Duration::from_secs(30);

type Decode<T> = fn(&[u8]) -> anyhow::Result<T>;

pub struct Replica {
    pods: Api<k8s_openapi::api::core::v1::Pod>,
    pub name: String,
}

impl Replica {
    /// The running pods with these labels, in one namespace or in all.
    pub async fn find(
        client: &Client,
        namespace: Option<&str>,
        selector: &str,
    ) -> anyhow::Result<Vec<Self>> {
        let pods: Api<Pod> = match namespace {
            Some(namespace) => Api::namespaced(client.clone(), namespace),
            None => Api::all(client.clone()),
        };
        let running = ListParams::default()
            .labels(selector)
            .fields("status.phase=Running");
        let replica = |pod: Pod| Self {
            pods: Api::namespaced(client.clone(), &pod.namespace().unwrap_or_default()),
            name: pod.name_any(),
        };
        Ok(pods
            .list(&running)
            .await?
            .into_iter()
            .map(replica)
            .collect())
    }

    async fn fetch<T>(&self, path: &str, decode: Decode<T>) -> anyhow::Result<T> {
        let copy = self.get(path).await.and_then(|bytes| decode(&bytes));
        copy.with_context(|| format!("replica {}", self.name))
    }

    /// The body of a successful GET.
    pub async fn get(&self, path_and_query: &str) -> anyhow::Result<Bytes> {
        let forwarder = self.pods.portforward(&self.name, &[PORT]).await;
        let mut forwarder = forwarder.with_context(|| format!("port-forward to {}", self.name))?;
        let stream = forwarder.take_stream(PORT).context("no forwarded stream")?;
        let (mut sender, connection) =
            hyper::client::conn::http1::handshake(TokioIo::new(stream)).await?;
        tokio::spawn(connection);
        let request = hyper::Request::get(path_and_query).header("host", "localhost");
        let response = sender.send_request(request.body(Body::empty())?).await?;
        let status = response.status();
        let body = axum::body::to_bytes(Body::new(response.into_body()), MOST_BYTES).await?;
        successful(status, body)
    }
}

/// The body, or an error in the server's own words.
pub fn successful(status: hyper::StatusCode, body: Bytes) -> anyhow::Result<Bytes> {
    if !status.is_success() {
        bail!("{} ({status})", String::from_utf8_lossy(&body).trim());
    }
    Ok(body)
}

/// What the other replicas have at `path`. All are asked at once, so one that hangs hides no other.
pub async fn copy<T>(
    client: &Client,
    replicas: Option<&Replicas>,
    own_pod: &str,
    path: &str,
    decode: Decode<T>,
) -> Vec<T> {
    let mut copies = Vec::new();
    let Some(replicas) = replicas else {
        return copies;
    };
    let copy = async {
        let found = Replica::find(client, Some(&replicas.namespace), &replicas.selector).await?;
        let peers = found.iter().filter(|peer| peer.name != own_pod);
        let mut answers: FuturesUnordered<_> = peers.map(|it| it.fetch(path, decode)).collect();
        while let Some(answer) = answers.next().await {
            match answer {
                Ok(copy) => copies.push(copy),
                Err(error) => tracing::info!(error = format!("{error:#}"), "no history there"),
            }
        }
        anyhow::Ok(())
    };
    if let Err(error) = async { tokio::time::timeout(COPY_TIMEOUT, copy).await? }.await {
        tracing::warn!(error = format!("{error:#}"), "cannot copy history");
    }
    copies
}
