//! A loopback port that leads to another, and can be cut or led elsewhere.

use std::net::Ipv4Addr;

use tokio::io::copy_bidirectional;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;

use super::http::RUNTIME;

pub struct Relay {
    pub port: u16,
    target: watch::Sender<Option<u16>>,
}

impl Relay {
    pub fn to(port: Option<u16>) -> Self {
        let listener = RUNTIME.block_on(TcpListener::bind((Ipv4Addr::LOCALHOST, 0)));
        let (listener, (target, changes)) = (listener.unwrap(), watch::channel(port));
        let port = listener.local_addr().unwrap().port();
        RUNTIME.spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                tokio::spawn(pass_on(stream, changes.clone()));
            }
        });
        Self { port, target }
    }

    /// A change ends the connections that are open. With `None`, new ones end at once.
    pub fn lead_to(&self, port: Option<u16>) {
        (self.target).send_if_modified(|target| std::mem::replace(target, port) != port);
    }
}

async fn pass_on(mut near: TcpStream, mut target: watch::Receiver<Option<u16>>) -> Option<()> {
    let port = (*target.borrow_and_update())?;
    let mut far = TcpStream::connect((Ipv4Addr::LOCALHOST, port)).await.ok()?;
    near.set_nodelay(true).and(far.set_nodelay(true)).ok()?;
    tokio::select! {
        _ = copy_bidirectional(&mut near, &mut far) => None,
        _ = target.changed() => None,
    }
}
