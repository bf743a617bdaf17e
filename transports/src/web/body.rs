//! Bodies: knowing whether ours has left, and reading theirs within a limit.

use std::{
    io,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll},
};

use bytes::Bytes;
use http_body::{Body, Frame, SizeHint};
use http_body_util::BodyExt;
use parking_lot::Mutex;
use surecall_health_core::{Code, Fault, Signals};

use super::{Response, broken};
use crate::error::too_large;

/// Holds a request's body until a connection asks for it.
///
/// A server cannot run a request without its body. So whoever takes the body first, the connection or the
/// caller who gives up, decides for certain whether the request was sent.
pub(super) struct Gate(Option<Arc<Held>>);

/// The connection's side of a [`Gate`].
pub(super) struct Outbound {
    held: Option<Arc<Held>>,
    length: usize,
}

struct Held {
    body: Mutex<Option<Bytes>>,
    signals: Signals,
}

impl Gate {
    pub(super) fn new(body: Option<Bytes>, signals: &Signals) -> (Self, Outbound) {
        let length = body.as_ref().map_or(0, Bytes::len);
        signals.set_unsent(length > 0);
        let held = (length > 0).then(|| Arc::new(Held { body: Mutex::new(body), signals: signals.clone() }));
        (Self(held.clone()), Outbound { held, length })
    }

    /// Makes sure that the body will not leave from now on. Returns whether it never did.
    pub(super) fn shut(&self) -> bool {
        self.0.as_ref().is_some_and(|held| held.body.lock().take().is_some())
    }
}

impl Drop for Gate {
    fn drop(&mut self) {
        self.shut();
    }
}

impl Body for Outbound {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(mut self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<Option<io::Result<Frame<Bytes>>>> {
        let Some(held) = self.held.take() else { return Poll::Ready(None) };
        // The signal changes under the lock, so it is final once the gate is shut.
        let mut locked = held.body.lock();
        let body = locked.take().inspect(|_| held.signals.set_unsent(false));
        Poll::Ready(Some(body.map(Frame::data).ok_or_else(|| io::ErrorKind::Interrupted.into())))
    }

    fn is_end_stream(&self) -> bool {
        self.held.is_none()
    }

    fn size_hint(&self) -> SizeHint {
        SizeHint::with_exact(if self.is_end_stream() { 0 } else { self.length as u64 })
    }
}

/// The next piece of a body, or `None` at its end.
pub(super) async fn next_chunk(body: &mut hyper::body::Incoming) -> Result<Option<Bytes>, Fault> {
    Ok(body.frame().await.transpose().map_err(broken)?.and_then(|frame| frame.into_data().ok()))
}

/// We ask for no compression and undo none, so that a small reply cannot become a large one.
pub(crate) fn uncompressed(response: &Response) -> Result<(), Fault> {
    let is_compression = |coding: &str| {
        ["gzip", "x-gzip", "deflate", "compress", "br", "zstd"]
            .iter()
            .any(|it| coding.eq_ignore_ascii_case(it))
    };
    // Some servers put a character set here.
    match response.headers().get(http::header::CONTENT_ENCODING).and_then(|codings| codings.to_str().ok()) {
        Some(codings)
            if codings.split(',').map(str::trim).any(is_compression) && !response.body().is_end_stream() =>
        {
            let cause = "the reply is compressed; the server must honour `Accept-Encoding: identity`";
            Err(Fault::new(Code::NoAnswer, cause))
        }
        _ => Ok(()),
    }
}

/// The whole body. One that comes in a single piece is not copied.
pub(crate) async fn read_body(incoming: &mut hyper::body::Incoming, limit: usize) -> Result<Bytes, Fault> {
    let announced = incoming.size_hint().lower().try_into().unwrap_or(usize::MAX);
    if announced > limit {
        return Err(too_large(limit));
    }
    let mut body = Vec::new();
    while let Some(chunk) = next_chunk(incoming).await? {
        if body.is_empty() && announced > 0 && chunk.len() == announced {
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
