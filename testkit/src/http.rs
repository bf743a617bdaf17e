//! The mock server on a loopback port.

mod endpoint;
mod screen;

use std::net::{Ipv4Addr, SocketAddr};

use hyper::{server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use tokio::{
    net::{TcpListener, TcpSocket},
    sync::oneshot,
    task::{JoinHandle, JoinSet},
};

use crate::MockServer;

const ANY_PORT: SocketAddr = SocketAddr::new(std::net::IpAddr::V4(Ipv4Addr::LOCALHOST), 0);

#[derive(Default)]
pub(crate) enum Port {
    #[default]
    Unbound,
    Listening {
        address: SocketAddr,
        stop: oneshot::Sender<()>,
        task: JoinHandle<()>,
    },
    /// Bound without listening: connections are refused, and no other test can take the port.
    Stopped(TcpSocket),
}

impl Port {
    pub(crate) fn is_stopped(&self) -> bool {
        matches!(self, Self::Stopped(_))
    }
}

impl MockServer {
    /// Serves Streamable HTTP on loopback, and returns the endpoint's URL, which never changes.
    ///
    /// The server runs on the current runtime until that ends, or until [`stop`](Self::stop).
    pub async fn listen(&self) -> String {
        let mut port = self.port.lock().await;
        if let Port::Listening { address, .. } = *port {
            return endpoint_url(address);
        }
        let socket = match std::mem::take(&mut *port) {
            Port::Stopped(socket) => socket,
            _ => reserve(ANY_PORT),
        };
        let listener = socket.listen(1024).expect("a bound socket can listen");
        let address = listener.local_addr().expect("a bound socket has an address");
        let (stop, stopped) = oneshot::channel();
        *port = Port::Listening { address, stop, task: tokio::spawn(self.clone().accept(listener, stopped)) };
        endpoint_url(address)
    }

    /// Drops every connection, and refuses new ones until the next [`listen`](Self::listen).
    ///
    /// Sessions and records are kept. For a restart, [expire the sessions](Self::expire_sessions) too.
    pub async fn stop(&self) {
        let mut port = self.port.lock().await;
        *port = Port::Stopped(match std::mem::take(&mut *port) {
            Port::Unbound => reserve(ANY_PORT),
            Port::Stopped(socket) => socket,
            Port::Listening { address, stop, task } => {
                drop(stop);
                task.await.expect("the accept loop does not panic");
                reserve(address)
            }
        });
    }

    async fn accept(self, listener: TcpListener, mut stopped: oneshot::Receiver<()>) {
        let mut connections = JoinSet::new();
        loop {
            tokio::select! {
                _ = &mut stopped => break,
                Some(_) = connections.join_next() => {}
                Ok((socket, _)) = listener.accept() => {
                    let _ = socket.set_nodelay(true);
                    let server = self.clone();
                    let service = service_fn(move |request| server.clone().respond(request));
                    connections.spawn(http1::Builder::new().serve_connection(TokioIo::new(socket), service));
                }
            }
        }
        connections.shutdown().await;
        // A child that another thread is spawning holds a copy of the socket until it execs.
        let address = listener.local_addr().expect("a bound socket has an address");
        drop(listener);
        while tokio::net::TcpStream::connect(address).await.is_ok() {}
    }
}

fn endpoint_url(address: SocketAddr) -> String {
    format!("http://{address}/mcp")
}

fn reserve(address: SocketAddr) -> TcpSocket {
    let socket = TcpSocket::new_v4().and_then(|socket| {
        socket.set_reuseaddr(true)?;
        socket.bind(address)?;
        Ok(socket)
    });
    socket.expect("a loopback port is free")
}

pub(crate) async fn bind_loopback() -> TcpListener {
    TcpListener::bind(ANY_PORT).await.expect("a loopback port is free")
}
