//! HTTP responses: one JSON body where that will do, and else a stream of events.

use std::{convert::Infallible, sync::Arc, time::Duration};

use bytes::Bytes;
use futures_util::{StreamExt, stream};
use http::{HeaderValue, StatusCode, header};
use http_body_util::{BodyExt, Either, Full, StreamBody, combinators::UnsyncBoxBody};
use hyper::body::Frame;
use surecall::{Code, Json, health::RpcError};
use tokio::time::timeout;

use super::connection::Unflushed;
use crate::proxy::{
    dialect::{self, Era},
    outlet::{Drain, Parcel, Role},
    session::Session,
};

/// Gateways cut a connection that is silent for long, and a write shows whether the client is still there.
const KEEP_ALIVE: Duration = Duration::from_secs(15);

pub(super) type Response = http::Response<Either<Full<Bytes>, UnsyncBoxBody<Bytes, Infallible>>>;

/// A request that goes no further.
pub(super) struct Refusal {
    pub(super) status: StatusCode,
    id: Json,
    error: RpcError,
}

impl Refusal {
    pub(super) fn new(status: StatusCode, cause: &str) -> Self {
        let code = match status {
            StatusCode::UNAUTHORIZED => Code::InvalidToken,
            StatusCode::FORBIDDEN => Code::Forbidden,
            StatusCode::SERVICE_UNAVAILABLE => Code::Unavailable,
            _ => Code::InvalidRequest,
        };
        Self::with(status, dialect::refusal(RpcError::INVALID_REQUEST, code, cause))
    }

    pub(super) fn busy(cause: &str) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, cause)
    }

    pub(super) fn with(status: StatusCode, error: RpcError) -> Self {
        Self { status, id: Json::NULL, error }
    }

    pub(super) fn of(self, id: &Json) -> Self {
        Self { id: id.clone(), ..self }
    }
}

impl From<Refusal> for Response {
    fn from(Refusal { status, id, error }: Refusal) -> Self {
        let mut response = json(status, Parcel::answer(id, Err(error)).line);
        let (name, value) = match status {
            StatusCode::UNAUTHORIZED => (header::WWW_AUTHENTICATE, r#"Bearer realm="surecall""#),
            StatusCode::METHOD_NOT_ALLOWED => (header::ALLOW, "POST"),
            // With this header, a client knows that nothing ran.
            StatusCode::SERVICE_UNAVAILABLE => (header::RETRY_AFTER, "1"),
            _ => return response,
        };
        response.headers_mut().insert(name, HeaderValue::from_static(value));
        response
    }
}

pub(super) fn empty(status: StatusCode) -> Response {
    let mut response = Response::new(Either::Left(Full::default()));
    *response.status_mut() = status;
    response
}

pub(super) fn typed(content_type: &'static str, body: impl Into<Bytes>) -> Response {
    let mut response = Response::new(Either::Left(Full::new(body.into())));
    response.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static(content_type));
    response
}

pub(super) fn text(body: &'static str) -> Response {
    typed("text/plain; charset=utf-8", body)
}

pub(super) fn json(status: StatusCode, body: String) -> Response {
    let mut response = typed("application/json", body);
    *response.status_mut() = status;
    response
}

/// What the client is yet to hear on one HTTP response.
pub(super) struct Pending {
    pub(super) drain: Drain,
    pub(super) unflushed: Unflushed,
    /// In the modern era, a client cancels by hanging up.
    pub(super) cancels: Option<Arc<Session>>,
}

impl Pending {
    /// Waits for the first line. If that is the answer already, it needs no stream.
    pub(super) async fn respond(mut self, era: Era, takes_events: bool) -> Response {
        loop {
            match self.next().await {
                Some(Some(Parcel { line, role: Role::Answer(code), .. })) if !line.is_empty() => {
                    return json(status(era, code), line);
                }
                Some(first) if takes_events => return self.stream(first),
                None if takes_events => return self.stream(None),
                Some(Some(Parcel { role: Role::Aside, .. })) | None => {}
                Some(_) => return empty(StatusCode::ACCEPTED),
            }
        }
    }

    pub(super) fn stream(self, first: Option<Parcel>) -> Response {
        let rest = stream::unfold(self, |mut pending| async {
            let event = match pending.next().await {
                Some(parcel) => event(Some(parcel?)),
                None => event(None),
            };
            Some((event, pending))
        });
        let events = stream::iter([event(first)]).chain(rest).map(|event| Ok(Frame::data(event)));
        let mut response =
            typed("text/event-stream", "").map(|_| Either::Right(StreamBody::new(events).boxed_unsync()));
        response.headers_mut().insert(header::CACHE_CONTROL, HeaderValue::from_static("no-cache"));
        response.headers_mut().insert("x-accel-buffering", HeaderValue::from_static("no"));
        response
    }

    /// `None` after a silence, and `Some(None)` at the end.
    async fn next(&mut self) -> Option<Option<Parcel>> {
        let mut parcel = timeout(KEEP_ALIVE, self.drain.next()).await.ok()?;
        if let Some(Parcel { role: Role::Answer(_), receipts, .. }) = &mut parcel {
            self.unflushed.add(std::mem::take(receipts));
            self.cancels = None;
            self.drain.close();
        }
        Some(parcel)
    }
}

impl Drop for Pending {
    fn drop(&mut self) {
        self.drain.close();
        if let Some(session) = &self.cancels {
            session.cancel(|request| request.relay.is_abandoned());
        }
    }
}

/// With no line, a comment.
fn event(parcel: Option<Parcel>) -> Bytes {
    match parcel.filter(|parcel| !parcel.line.is_empty()) {
        Some(parcel) => ["event: message\ndata: ", &parcel.line, "\n\n"].concat().into(),
        None => Bytes::from_static(b":\n\n"),
    }
}

fn status(era: Era, error: Option<i64>) -> StatusCode {
    match (era, error) {
        (Era::Modern, Some(RpcError::METHOD_NOT_FOUND)) => StatusCode::NOT_FOUND,
        (Era::Modern, Some(RpcError::UNSUPPORTED_VERSION..=RpcError::HEADER_MISMATCH)) => {
            StatusCode::BAD_REQUEST
        }
        _ => StatusCode::OK,
    }
}
