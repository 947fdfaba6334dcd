//! The kubelet's side of a port-forward over WebSocket.

use std::net::Ipv4Addr;
use std::process::Stdio;

use anyhow::Context;
use axum_server::tls_rustls::RustlsConfig;
use futures::{SinkExt, StreamExt};
use tokio::io::AsyncWriteExt;
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::TlsAcceptor;
use tokio_tungstenite::tungstenite::Message;
use tokio_tungstenite::tungstenite::handshake::server::{Request, Response};
use tokio_util::io::ReaderStream;

use super::docker::docker;
use super::kubelet::pause_container;
use crate::harness::http::RUNTIME;

const DATA: u8 = 0;
const ERRORS: u8 = 1;

/// Serves the pods of that Docker network, and returns its port on loopback.
pub fn serve(network: &str) -> u16 {
    let network = network.to_owned();
    RUNTIME.block_on(async {
        let identity = rcgen::generate_simple_self_signed([]).unwrap();
        let (certificate, key) = (identity.cert.pem(), identity.signing_key.serialize_pem());
        let tls = RustlsConfig::from_pem(certificate.into(), key.into()).await;
        let tls = TlsAcceptor::from(tls.unwrap().get_inner());
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.unwrap();
        let port = listener.local_addr().unwrap().port();
        tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                tokio::spawn(forward(tls.clone(), stream, network.clone()));
            }
        });
        port
    })
}

async fn forward(tls: TlsAcceptor, stream: TcpStream, network: String) -> anyhow::Result<()> {
    let mut target = String::new();
    let accept = |request: &Request, mut response: Response| {
        target = request.uri().to_string();
        let protocol = "v4.channel.k8s.io".parse().unwrap();
        (response.headers_mut()).insert("sec-websocket-protocol", protocol);
        Ok(response)
    };
    let socket = tokio_tungstenite::accept_hdr_async(tls.accept(stream).await?, accept).await?;
    let (mut to_client, mut from_client) = socket.split();

    // /portForward/NAMESPACE/POD?port=PORT
    let (path, port) = target.split_once("?port=").context("no port")?;
    let container = pause_container(&network, path.rsplit('/').next().context("no pod")?);
    let netcat = ["exec", "-i", &container, "busybox", "nc", "127.0.0.1", port];
    let mut netcat = tokio::process::Command::from(docker(netcat))
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .kill_on_drop(true)
        .spawn()?;
    let mut to_pod = netcat.stdin.take().unwrap();
    let mut from_pod = ReaderStream::new(netcat.stdout.take().unwrap());

    let frame = |channel: u8, bytes: &[u8]| Message::binary([&[channel], bytes].concat());
    for channel in [DATA, ERRORS] {
        let greeting = frame(channel, &port.parse::<u16>()?.to_le_bytes());
        to_client.send(greeting).await?;
    }
    loop {
        tokio::select! {
            message = from_client.next() => match message.context("closed")?? {
                Message::Binary(bytes) => to_pod.write_all(&bytes[1..]).await?,
                Message::Close(_) => return Ok(()),
                _ => {}
            },
            bytes = from_pod.next() => match bytes {
                Some(bytes) => to_client.send(frame(DATA, &bytes?)).await?,
                None => return Ok(to_client.close().await?),
            },
        }
    }
}
