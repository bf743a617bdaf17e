//! The kinds of HTTP response.

use std::convert::Infallible;

use bytes::Bytes;
use futures_util::{Stream, StreamExt};
use http::{HeaderName, HeaderValue, StatusCode, header};
use http_body_util::{BodyExt, Either, Full, StreamBody, combinators::UnsyncBoxBody};
use hyper::body::Frame;
use surecall::{Code, Json, health::RpcError};

use crate::proxy::{
    dialect,
    outlet::{Parcel, Parts, whole},
};

pub(super) type Response = http::Response<Either<Full<Parts>, UnsyncBoxBody<Parts, Infallible>>>;

/// A request that goes no further.
pub(super) struct Refusal {
    pub(super) status: StatusCode,
    id: Json,
    error: RpcError,
    header: Option<Box<(HeaderName, HeaderValue)>>,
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
        Self { status, id: Json::NULL, error, header: None }
    }

    pub(super) fn header(self, name: HeaderName, value: &str) -> Self {
        Self { header: HeaderValue::from_str(value).ok().map(|value| (name, value).into()), ..self }
    }

    pub(super) fn of(self, id: &Json) -> Self {
        Self { id: id.clone(), ..self }
    }
}

impl From<Refusal> for Response {
    fn from(Refusal { status, id, error, header }: Refusal) -> Self {
        let mut response = json(status, Parcel::answer(id, Err(error)).line);
        response.headers_mut().extend(header.map(|header| *header));
        // With its body unread the connection ends, and a client that reused it would lose a call in doubt.
        response.headers_mut().insert(header::CONNECTION, HeaderValue::from_static("close"));
        if status == StatusCode::SERVICE_UNAVAILABLE {
            // With this header, a client knows that nothing ran.
            response.headers_mut().insert(header::RETRY_AFTER, HeaderValue::from_static("1"));
        }
        response
    }
}

pub(super) fn empty(status: StatusCode) -> Response {
    let mut response = Response::new(Either::Left(Full::new(whole(""))));
    *response.status_mut() = status;
    response
}

pub(super) fn typed(content_type: &'static str, body: Parts) -> Response {
    let mut response = Response::new(Either::Left(Full::new(body)));
    response.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static(content_type));
    response
}

pub(super) fn text(body: &'static str) -> Response {
    typed("text/plain; charset=utf-8", whole(body))
}

pub(super) fn json(status: StatusCode, body: Parts) -> Response {
    let mut response = typed("application/json", body);
    *response.status_mut() = status;
    response
}

pub(super) fn events(events: impl Stream<Item = Bytes> + Send + 'static) -> Response {
    let body = StreamBody::new(events.map(|event| Ok(Frame::data(whole(event)))));
    let mut response = typed("text/event-stream", whole("")).map(|_| Either::Right(body.boxed_unsync()));
    response.headers_mut().insert(header::CACHE_CONTROL, HeaderValue::from_static("no-cache"));
    response.headers_mut().insert("x-accel-buffering", HeaderValue::from_static("no"));
    response
}
