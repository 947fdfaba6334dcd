//! Blocking HTTP calls to, and small servers on, loopback.

use std::net::Ipv4Addr;
use std::sync::LazyLock;

use reqwest::{Client, RequestBuilder};
use serde_json::Value;
use tokio::runtime::Runtime;

use super::PATIENCE;

pub static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());

/// It only ever calls our own processes, whose certificates are self-signed.
pub static CLIENT: LazyLock<Client> = LazyLock::new(|| {
    Client::builder()
        .tls_danger_accept_invalid_certs(true)
        .no_proxy()
        .timeout(PATIENCE)
        .build()
        .unwrap()
});

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    pub body: String,
}

impl Reply {
    /// The body of a successful reply.
    #[track_caller]
    pub fn json(&self) -> Value {
        assert!((200..300).contains(&self.status), "{self:?}");
        serde_json::from_str(&self.body).unwrap_or_else(|error| panic!("{error} in {self:?}"))
    }
}

pub fn try_send(request: RequestBuilder) -> reqwest::Result<Reply> {
    RUNTIME.block_on(async {
        let response = request.send().await?;
        Ok(Reply {
            status: response.status().as_u16(),
            body: response.text().await?,
        })
    })
}

#[track_caller]
pub fn send(request: RequestBuilder) -> Reply {
    try_send(request).unwrap()
}

pub fn succeeds(request: RequestBuilder) -> bool {
    try_send(request).is_ok_and(|reply| reply.status == 200)
}

/// Serves `routes` until this process ends, and returns the base URL.
pub fn serve(routes: axum::Router) -> String {
    let listener = RUNTIME
        .block_on(tokio::net::TcpListener::bind((Ipv4Addr::LOCALHOST, 0)))
        .unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    RUNTIME.spawn(axum::serve(listener, routes).into_future());
    url
}
