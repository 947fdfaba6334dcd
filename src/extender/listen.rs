//! Listening sockets.

use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, ToSocketAddrs};
use std::str::FromStr;

use anyhow::Context;
use axum::Router;
use axum::serve::ListenerExt;
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

/// `HOST:PORT`, or `:PORT` for every interface. The first of its addresses that binds is used.
#[derive(Clone, Debug)]
pub struct Address(Vec<SocketAddr>);

impl FromStr for Address {
    type Err = io::Error;

    fn from_str(text: &str) -> io::Result<Self> {
        Ok(Self(match text.strip_prefix(':').map(str::parse::<u16>) {
            // IPv6 covers both families, where the kernel has it.
            Some(Ok(port)) => vec![
                (Ipv6Addr::UNSPECIFIED, port).into(),
                (Ipv4Addr::UNSPECIFIED, port).into(),
            ],
            _ => text.to_socket_addrs()?.collect(),
        }))
    }
}

impl Address {
    pub async fn bind(&self, flag: &str) -> anyhow::Result<TcpListener> {
        let listener = TcpListener::bind(&self.0[..]).await;
        let listener =
            listener.with_context(|| format!("{flag}: cannot listen on {:?}", self.0))?;
        tracing::info!(flag, address = %listener.local_addr()?, "listening");
        Ok(listener)
    }
}

/// Serves until `stop`, and then finishes the calls under way.
pub async fn serve(
    listener: TcpListener,
    routes: Router,
    stop: CancellationToken,
) -> anyhow::Result<()> {
    // The scheduler waits for each answer before it goes on, so none may sit in a buffer.
    let listener = listener.tap_io(|stream| drop(stream.set_nodelay(true)));
    let server = axum::serve(listener, routes).with_graceful_shutdown(stop.cancelled_owned());
    Ok(server.await?)
}
