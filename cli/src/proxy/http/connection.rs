//! Takes connections, and signs an answer's receipts once its bytes have left.

use std::{
    convert::Infallible,
    io::{self, IoSlice},
    pin::{Pin, pin},
    sync::Arc,
    task::{Context, Poll, ready},
    time::Duration,
};

use hyper::{server::conn::http1, service::service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use parking_lot::Mutex;
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, ReadBuf},
    net::{TcpListener, TcpStream},
    time::{Sleep, sleep, timeout},
};
use tokio_util::task::TaskTracker;

use super::Front;
use crate::proxy::outlet::Receipts;

/// Longer than clients and load balancers keep an idle connection, so that they are the ones to close it.
/// A request that crosses our close would be a write in doubt.
const IDLE: Duration = Duration::from_secs(620);
const ACCEPT_PAUSE: Duration = Duration::from_millis(50);
const HEAD_SIZE: usize = 64 << 10;
/// So many connections past the limit are told so. Any more are just closed.
const REFUSALS: usize = 512;
/// How long a client gets to read a refusal before its connection is closed.
const REFUSAL_TIME: Duration = Duration::from_secs(2);
const FULL: &[u8] =
    b"HTTP/1.1 503 Service Unavailable\r\nretry-after: 1\r\nconnection: close\r\ncontent-length: 0\r\n\r\n";

/// The receipts of the answers that a connection has taken and not yet written.
#[derive(Clone, Default)]
pub(super) struct Unflushed(Arc<Mutex<Receipts>>);

impl Unflushed {
    pub(super) fn add(&self, receipts: Receipts) {
        self.0.lock().append(receipts);
    }
}

impl Front {
    pub(super) async fn accept(self: &Arc<Self>, listener: TcpListener) {
        let refusals = TaskTracker::new();
        loop {
            match listener.accept().await {
                Ok((stream, _)) if self.connections.len() >= self.policy().listen().max_connections() => {
                    self.metrics.count_refusal(503);
                    if refusals.len() < REFUSALS {
                        refusals.spawn(timeout(REFUSAL_TIME, refuse(stream)));
                    }
                }
                Ok((stream, _)) => _ = self.connections.spawn(self.clone().converse(stream)),
                Err(error) => {
                    tracing::warn!(%error, "a connection could not be taken");
                    sleep(ACCEPT_PAUSE).await;
                }
            }
        }
    }

    async fn converse(self: Arc<Self>, mut stream: TcpStream) {
        _ = stream.set_nodelay(true);
        self.serve(&mut stream).await;
        // Closing on a client that is still sending would reset the connection, and its refusal with it.
        _ = self.draining.run_until_cancelled(Box::pin(timeout(REFUSAL_TIME, linger(&mut stream)))).await;
    }

    async fn serve(self: &Arc<Self>, stream: &mut TcpStream) {
        let (unflushed, patience) = (Unflushed::default(), self.policy.lock().listen().client_timeout());
        let wire = TokioIo::new(Wire { stream, unflushed: unflushed.clone(), patience, stall: None });
        let service = service_fn(|request| {
            let (front, unflushed) = (self.clone(), unflushed.clone());
            async move {
                Ok::<_, Infallible>(front.route(request, unflushed).await.unwrap_or_else(|refusal| {
                    front.metrics.count_refusal(refusal.status.as_u16());
                    refusal.into()
                }))
            }
        });
        let mut settings = http1::Builder::new();
        settings.timer(TokioTimer::new()).header_read_timeout(IDLE).max_header_size(HEAD_SIZE);
        let mut connection = pin!(settings.serve_connection(wire, service));
        if self.draining.run_until_cancelled(connection.as_mut()).await.is_none() {
            connection.as_mut().graceful_shutdown();
            _ = connection.await;
        }
    }
}

/// A client that gets a reply before it has asked, or a reset, cannot know that nothing ran.
async fn refuse(mut stream: TcpStream) -> io::Result<u64> {
    stream.read_u8().await?;
    stream.write_all(FULL).await?;
    linger(&mut stream).await
}

async fn linger(stream: &mut TcpStream) -> io::Result<u64> {
    stream.shutdown().await?;
    tokio::io::copy(stream, &mut tokio::io::sink()).await
}

/// hyper flushes once it has written all that it holds. The runtime has one thread, so the receipts are
/// signed before any request that the client sends in return is taken.
struct Wire<'a> {
    stream: &'a mut TcpStream,
    unflushed: Unflushed,
    patience: Duration,
    /// Runs while the client takes nothing.
    stall: Option<Pin<Box<Sleep>>>,
}

impl Wire<'_> {
    /// A client that has stopped reading would keep its answer in memory, and its connection, for ever.
    fn unless_stalled(
        &mut self,
        cx: &mut Context<'_>,
        write: Poll<io::Result<usize>>,
    ) -> Poll<io::Result<usize>> {
        if write.is_ready() {
            self.stall = None;
            return write;
        }
        let stall = self.stall.get_or_insert_with(|| Box::pin(sleep(self.patience)));
        stall.as_mut().poll(cx).map(|()| Err(io::ErrorKind::TimedOut.into()))
    }
}

impl AsyncRead for Wire<'_> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_read(cx, buffer)
    }
}

impl AsyncWrite for Wire<'_> {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        let write = Pin::new(&mut self.stream).poll_write(cx, bytes);
        self.unless_stalled(cx, write)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let write = Pin::new(&mut self.stream).poll_write_vectored(cx, slices);
        self.unless_stalled(cx, write)
    }

    fn is_write_vectored(&self) -> bool {
        self.stream.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        ready!(Pin::new(&mut self.stream).poll_flush(cx))?;
        let written = std::mem::take(&mut *self.unflushed.0.lock());
        written.sign();
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(cx)
    }
}
