//! How `status` and `explain` reach the leading replica.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, anyhow};
use axum::body::Bytes;
use clap::Args;
use reqwest::Url;
use serde::de::DeserializeOwned;

use crate::api::reports::Status;
use crate::cluster;
use crate::cluster::replica::{self, Replica};

const SELECTOR: &str = "app.kubernetes.io/name=plimsoll";
const TIMEOUT: Duration = Duration::from_secs(15);

#[derive(Args)]
pub struct Target {
    /// Where `plimsoll serve` listens [default: find its pod in the cluster and port-forward]
    #[arg(long, env = "PLIMSOLL_URL")]
    url: Option<Url>,
    /// The cluster [default: as kubectl finds it]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
}

pub enum Server {
    Direct(Url),
    Forwarded(Box<Replica>),
}

impl Target {
    /// The server, and the namespace that kubectl would use.
    pub async fn find(&self) -> anyhow::Result<(Server, String)> {
        if let Some(url) = &self.url {
            return Ok((Server::Direct(url.clone()), "default".into()));
        }
        let client = cluster::connect(self.kubeconfig.as_deref()).await?;
        let replicas = tokio::time::timeout(TIMEOUT, Replica::find(&client, None, SELECTOR)).await;
        let replicas = replicas.context("the API server does not answer")?;
        let mut best = Err(anyhow!(
            "no running pod has the label {SELECTOR}; give --url"
        ));
        for replica in replicas.context("cannot look for Plimsoll's pods")? {
            let server = Server::Forwarded(replica.into());
            match server.get::<Status>("status", &[]).await {
                Ok(status) if status.leader => {
                    best = Ok(server);
                    break;
                }
                // Between leaders, a standby knows the same nodes.
                Ok(_) => best = Ok(server),
                Err(error) => best = best.or(Err(error)),
            }
        }
        Ok((best?, client.default_namespace().to_owned()))
    }
}

impl Server {
    pub async fn get<T: DeserializeOwned>(
        &self,
        page: &str,
        query: &[(&str, &str)],
    ) -> anyhow::Result<T> {
        let body = tokio::time::timeout(TIMEOUT, self.fetch(page, query)).await;
        let body = body.context("Plimsoll does not answer")??;
        serde_json::from_slice(&body).context("the answer is not from this version of Plimsoll")
    }

    async fn fetch(&self, page: &str, query: &[(&str, &str)]) -> anyhow::Result<Bytes> {
        let mut url = match self {
            Self::Direct(url) => url.clone(),
            Self::Forwarded(_) => "http://localhost".parse()?,
        };
        let not_http = |()| anyhow!("--url must start with http:// or https://");
        url.path_segments_mut()
            .map_err(not_http)?
            .pop_if_empty()
            .push(page);
        url.query_pairs_mut().extend_pairs(query);
        match self {
            Self::Direct(_) => {
                let response = reqwest::get(url).await?;
                replica::successful(response.status(), response.bytes().await?)
            }
            Self::Forwarded(replica) => {
                replica
                    .get(&format!(
                        "{}?{}",
                        url.path(),
                        url.query().unwrap_or_default()
                    ))
                    .await
            }
        }
    }
}
