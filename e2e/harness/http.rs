//! Blocking HTTP calls to, and small servers on, loopback.

use std::net::Ipv4Addr;
use std::sync::LazyLock;

use axum_server::accept::NoDelayAcceptor;
use axum_server::tls_rustls::RustlsConfig;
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

/// The same over HTTPS. Returns the port and the certificate.
pub fn serve_tls(routes: axum::Router) -> (u16, String) {
    let listener = std::net::TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
    listener.set_nonblocking(true).unwrap();
    let port = listener.local_addr().unwrap().port();
    let identity = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    let (cert, key) = (identity.cert.pem(), identity.signing_key.serialize_pem());
    RUNTIME.spawn(async move {
        let tls = RustlsConfig::from_pem(cert.into(), key.into()).await?;
        let server = axum_server::from_tcp_rustls(listener, tls)?;
        let server = server.map(|tls| tls.acceptor(NoDelayAcceptor::new()));
        server.serve(routes.into_make_service()).await
    });
    (port, identity.cert.pem())
}
