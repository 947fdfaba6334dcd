//! The connection to the API server.

use std::path::Path;
use std::time::Duration;

use anyhow::Context;
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::{Client, Config};

/// Without a path, uses what kubectl would, or the pod's service account.
pub async fn connect(kubeconfig: Option<&Path>) -> anyhow::Result<Client> {
    let mut config = match kubeconfig {
        Some(path) => {
            let place = || format!("kubeconfig {}", path.display());
            let file = Kubeconfig::read_from(path).with_context(place)?;
            let options = KubeConfigOptions::default();
            let config = Config::from_custom_kubeconfig(file, &options).await;
            config.with_context(place)?
        }
        None => Config::infer()
            .await
            .context("no cluster found: give --kubeconfig")?,
    };
    // The client would retry a 503 for minutes. Each caller knows better when to try again.
    config.default_retry = false;
    // Or a connection that dies in mid-list would hold its watch for ever. A watch lasts 290 s.
    config.read_timeout = Some(Duration::from_secs(300));
    config.reset_reader_on_write = true;
    Ok(config.try_into()?)
}
