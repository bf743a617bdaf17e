//! Bodies: knowing whether ours has left, and reading theirs within a limit.

use std::{
    io,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll},
};

use bytes::Bytes;
use http_body::{Frame, SizeHint};
use parking_lot::Mutex;
use reqwest::{Request, Response};
use surecall_health_core::{Fault, Signals};

use super::broken;
use crate::error::too_large;

/// Holds a request's body until a connection asks for it.
///
/// A server cannot run a request without its body. So whoever takes the body first, the connection or the
/// caller who gives up, decides for certain whether the request was sent.
pub(super) struct Gate(Option<Arc<Mutex<Option<Bytes>>>>);

struct GatedBody {
    held: Arc<Mutex<Option<Bytes>>>,
    remaining: usize,
    signals: Signals,
}

impl Gate {
    pub(super) fn install(request: &mut Request, body: Option<Bytes>, signals: &Signals) -> Self {
        let body = body.filter(|body| !body.is_empty());
        signals.set_unsent(body.is_some());
        Self(body.map(|body| {
            let (remaining, held) = (body.len(), Arc::new(Mutex::new(Some(body))));
            let gated = GatedBody { held: Arc::clone(&held), remaining, signals: signals.clone() };
            *request.body_mut() = Some(reqwest::Body::wrap(gated));
            held
        }))
    }

    /// Makes sure that the body will not leave from now on. Returns whether it never did.
    pub(super) fn shut(&self) -> bool {
        self.0.as_ref().is_some_and(|held| held.lock().take().is_some())
    }
}

impl Drop for Gate {
    fn drop(&mut self) {
        self.shut();
    }
}

impl http_body::Body for GatedBody {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(mut self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<Option<io::Result<Frame<Bytes>>>> {
        if std::mem::take(&mut self.remaining) == 0 {
            return Poll::Ready(None);
        }
        // The signal changes under the lock, so it is final once the gate is shut.
        let mut held = self.held.lock();
        let body = held.take().inspect(|_| self.signals.set_unsent(false));
        Poll::Ready(Some(body.map(Frame::data).ok_or_else(|| io::ErrorKind::Interrupted.into())))
    }

    fn is_end_stream(&self) -> bool {
        self.remaining == 0
    }

    fn size_hint(&self) -> SizeHint {
        SizeHint::with_exact(self.remaining as u64)
    }
}

/// The whole body. One that comes in a single piece is not copied.
pub(crate) async fn read_body(response: &mut Response, limit: usize) -> Result<Bytes, Fault> {
    let announced = response.content_length().map_or(0, |length| length.try_into().unwrap_or(usize::MAX));
    if announced > limit {
        return Err(too_large(limit));
    }
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(broken)? {
        if body.is_empty() && chunk.len() == announced {
            return Ok(without_bom(chunk));
        }
        if body.len() + chunk.len() > limit {
            return Err(too_large(limit));
        }
        body.reserve(announced.saturating_sub(body.len()));
        body.extend_from_slice(&chunk);
    }
    Ok(without_bom(body.into()))
}

pub(crate) fn without_bom(text: Bytes) -> Bytes {
    if text.starts_with("\u{feff}".as_bytes()) { text.slice(3..) } else { text }
}
