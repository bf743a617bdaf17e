//! The open connections to one origin.
//!
//! hyper-util's client keeps them for any number of origins, which takes a tenth of a small call's instructions.

use std::{
    pin::pin,
    sync::{Arc, Weak},
    time::Duration,
};

use http::{HeaderValue, Request, header};
use hyper::client::conn::{TrySendError, http1, http2};
use hyper_util::{
    client::legacy::connect::Connection,
    rt::{TokioExecutor, TokioTimer},
};
use parking_lot::Mutex;
use tokio::{
    sync::{Notify, Semaphore, oneshot},
    time::{Instant, sleep},
};
use tokio_util::task::AbortOnDropHandle;
use tower::BoxError;

use super::{Address, Response, body::Outbound, connect::Route};

/// Shorter than the keep-alive of common servers: a write on a connection that is closing ends in doubt.
const IDLE_TIME: Duration = Duration::from_millis(1500);
/// So many connections are still made after their callers have gone. They pile up if the server takes no more.
const SPARE_DIALS: usize = 16;

pub(super) struct Pool {
    pub(super) route: Route,
    host: Option<HeaderValue>,
    idle: Mutex<Idle>,
    /// Fires when a connection is added to `idle`.
    freed: Notify,
    spare_dials: Semaphore,
}

pub(super) enum Failure {
    /// No connection was made.
    Connecting(BoxError),
    /// The request's [gate](super::body::Gate) knows whether it left.
    Sending(hyper::Error),
}

#[derive(Default)]
struct Idle {
    /// Each with when it was last used, the oldest first. One that speaks HTTP/2 stays here while in use.
    senders: Vec<(Sender, Instant)>,
    /// Closes those that nobody comes for.
    sweeper: Option<AbortOnDropHandle<()>>,
}

enum Sender {
    Http1(http1::SendRequest<Outbound>),
    Http2(http2::SendRequest<Outbound>),
}

impl Pool {
    pub(super) fn new(origin: &Address, is_loopback: bool) -> Result<Arc<Self>, rustls::Error> {
        let host = origin.uri.authority().and_then(|host| HeaderValue::from_str(host.as_str()).ok());
        let route = Route::new(&origin.uri, is_loopback)?;
        let (idle, freed, spare_dials) = (Mutex::default(), Notify::new(), Semaphore::new(SPARE_DIALS));
        Ok(Arc::new(Self { route, host, idle, freed, spare_dials }))
    }

    /// Sends `request` once. It moves to another connection only if none of it was written.
    pub(super) async fn send(
        self: &Arc<Self>,
        mut request: Request<Outbound>,
        to: &Address,
    ) -> Result<Response, Failure> {
        loop {
            let (sender, is_new) = match self.take() {
                Some(sender) => (sender, false),
                None => Box::pin(self.new_or_freed()).await.map_err(Failure::Connecting)?,
            };
            let mut refused = match self.send_on(sender, request, to).await {
                Ok(response) => return Ok(response),
                Err(refused) => refused,
            };
            match refused.take_message() {
                Some(unwritten) if !is_new => request = unwritten,
                _ => return Err(Failure::Sending(refused.into_error())),
            }
        }
    }

    async fn send_on(
        self: &Arc<Self>,
        sender: Sender,
        mut request: Request<Outbound>,
        to: &Address,
    ) -> Result<Response, TrySendError<Request<Outbound>>> {
        let mut sender = match sender {
            Sender::Http1(sender) => sender,
            Sender::Http2(mut sender) => {
                *request.uri_mut() = to.uri.clone();
                return sender.try_send_request(request).await;
            }
        };
        *request.uri_mut() = if self.route.is_forwarded { &to.uri } else { &to.path }.clone();
        if let Some(host) = &self.host {
            request.headers_mut().entry(header::HOST).or_insert_with(|| host.clone());
        }
        let response = sender.try_send_request(request).await?;
        if sender.is_ready() {
            self.keep(Sender::Http1(sender));
        } else {
            // The body is still coming.
            let pool = Arc::downgrade(self);
            tokio::spawn(async move {
                if let (Ok(()), Some(pool)) = (sender.ready().await, pool.upgrade()) {
                    pool.keep(Sender::Http1(sender));
                }
            });
        }
        Ok(response)
    }

    /// Whichever connection is there first, and whether it is new.
    async fn new_or_freed(self: &Arc<Self>) -> Result<(Sender, bool), BoxError> {
        let (caller, mut made) = oneshot::channel();
        tokio::spawn(Arc::clone(self).dial(caller));
        loop {
            let freed = self.freed.notified();
            if let Some(sender) = self.take() {
                return Ok((sender, false));
            }
            tokio::select! {
                biased;
                made = &mut made => return Ok((made??, true)),
                () = freed => {}
            }
        }
    }

    /// Makes a connection for `caller`, or for the next one if that has gone.
    async fn dial(self: Arc<Self>, mut caller: oneshot::Sender<Result<Sender, BoxError>>) {
        let mut connecting = pin!(self.connect());
        let made = tokio::select! {
            made = &mut connecting => made,
            () = caller.closed() => {
                let Ok(_spare) = self.spare_dials.try_acquire() else { return };
                connecting.await
            }
        };
        if let Err(Ok(unwanted @ Sender::Http1(_))) = caller.send(made) {
            self.keep(unwanted);
        }
    }

    async fn connect(self: &Arc<Self>) -> Result<Sender, BoxError> {
        let stream = self.route.connect().await?;
        if !stream.connected().is_negotiated_h2() {
            let (mut sender, connection) = http1::handshake(stream).await?;
            tokio::spawn(connection);
            sender.ready().await?;
            return Ok(Sender::Http1(sender));
        }
        // One serves all, and a server may allow a client only a few.
        if let Some(sender) = self.take() {
            return Ok(sender);
        }
        let mut settings = http2::Builder::new(TokioExecutor::new());
        let (sender, connection) = settings.timer(TokioTimer::new()).handshake(stream).await?;
        tokio::spawn(connection);
        self.keep(Sender::Http2(sender.clone()));
        Ok(Sender::Http2(sender))
    }

    /// The connection that was used last, as it is the least likely to be closing.
    fn take(&self) -> Option<Sender> {
        let (senders, now) = (&mut self.idle.lock().senders, Instant::now());
        loop {
            match senders.pop()? {
                (_, used) if now - used >= IDLE_TIME => senders.clear(),
                (Sender::Http1(sender), _) if sender.is_ready() => return Some(Sender::Http1(sender)),
                (Sender::Http2(sender), _) if sender.is_ready() => {
                    senders.push((Sender::Http2(sender.clone()), now));
                    return Some(Sender::Http2(sender));
                }
                _closed => {}
            }
        }
    }

    fn keep(self: &Arc<Self>, sender: Sender) {
        let mut idle = self.idle.lock();
        idle.senders.push((sender, Instant::now()));
        // It also ends with the runtime that it was started on.
        if idle.sweeper.as_ref().is_none_or(AbortOnDropHandle::is_finished) {
            idle.sweeper = Some(AbortOnDropHandle::new(tokio::spawn(sweep(Arc::downgrade(self)))));
        }
        drop(idle);
        self.freed.notify_waiters();
    }
}

async fn sweep(pool: Weak<Pool>) {
    loop {
        sleep(IDLE_TIME).await;
        let Some(pool) = pool.upgrade() else { return };
        let mut idle = pool.idle.lock();
        idle.senders.retain(|(_, used)| used.elapsed() < IDLE_TIME);
        if idle.senders.is_empty() {
            idle.sweeper = None;
            return;
        }
    }
}
