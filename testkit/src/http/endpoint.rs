//! From an HTTP request to the core, and from the core's parts to an HTTP response.

use std::{io, time::Duration};

use axum::{
    body::Body,
    response::{IntoResponse, Response},
};
use bytes::Bytes;
use futures_util::{StreamExt, stream};
use http::{HeaderMap, Method, StatusCode, header};
use hyper::body::Incoming;
use serde_json::json;
use surecall_health_core::Message;
use tokio::sync::mpsc;

use super::screen::{RESOURCE_METADATA, SESSION, refusal};
use crate::{
    MockServer, Script,
    play::{Part, Parts},
    script::{Ending, HttpReply},
};

/// Long enough for a raw part to travel by itself, so that a test decides where the chunks are cut.
const BETWEEN_PARTS: Duration = Duration::from_millis(2);

impl MockServer {
    /// An error makes hyper drop the connection.
    pub(super) async fn respond(self, request: http::Request<Incoming>) -> io::Result<Response> {
        let (head, body) = request.into_parts();
        let body = axum::body::to_bytes(Body::new(body), usize::MAX).await.map_err(io::Error::other)?;
        Ok(match (head.method, head.uri.path()) {
            (Method::POST, "/mcp") => self.post(head.headers, body).await?,
            (Method::GET | Method::DELETE, "/mcp") if self.is_stateless() => {
                StatusCode::METHOD_NOT_ALLOWED.into_response()
            }
            (method @ (Method::GET | Method::DELETE), "/mcp") => self.on_session(&method, &head.headers),
            (Method::GET, path) if path.starts_with(RESOURCE_METADATA) => self.metadata(&head.headers),
            _ => StatusCode::NOT_FOUND.into_response(),
        })
    }

    async fn post(&self, headers: HeaderMap, body: Bytes) -> io::Result<Response> {
        let message = match Message::parse(body) {
            Ok(message) => message,
            Err(invalid) => return Ok(refused(refusal(400, invalid.id.clone(), invalid.to_error()))),
        };
        let is_request = matches!(message, Message::Request { .. });
        let is_handshake = matches!(&message, Message::Request { method, .. } if method == "initialize");
        let (out, mut parts) = mpsc::unbounded_channel();
        self.receive(message, headers, out, |request| self.screen(request));

        let as_json = !self.state.read(|state| state.event_streams);
        let mut response = match parts.recv().await {
            None if !is_request => return Ok(StatusCode::ACCEPTED.into_response()),
            Some(Part::Http(reply)) => return Ok(reply.into_response()),
            Some(Part::Reset) => return Err(io::ErrorKind::ConnectionReset.into()),
            Some(Part::Message(answer @ Message::Response { .. })) if as_json => {
                ([(header::CONTENT_TYPE, "application/json")], answer.to_line()).into_response()
            }
            first => event_stream(first, parts),
        };
        if is_handshake {
            let session = self.state.change(|state| {
                state.sessions_opened += 1;
                let session = format!("session-{}", state.sessions_opened);
                state.sessions.insert(session.clone());
                session
            });
            response.headers_mut().insert(SESSION, session.parse().expect("the id is ASCII"));
        }
        Ok(response)
    }

    fn on_session(&self, method: &Method, headers: &HeaderMap) -> Response {
        if let Some(refusal) = self.unauthorized(headers, None).or_else(|| self.out_of_session(headers)) {
            return refused(refusal);
        }
        if method == Method::DELETE {
            self.state.change(|state| state.sessions.retain(|session| headers[SESSION] != session));
            return StatusCode::OK.into_response();
        }
        let (out, parts) = mpsc::unbounded_channel();
        self.subscribe(out);
        event_stream(None, parts)
    }

    fn metadata(&self, headers: &HeaderMap) -> Response {
        let host = headers.get(header::HOST).and_then(|host| host.to_str().ok());
        let Some((oauth, host)) = self.state.read(|state| state.oauth.clone()).zip(host) else {
            return StatusCode::NOT_FOUND.into_response();
        };
        let metadata =
            json!({"resource": format!("http://{host}/mcp"), "authorization_servers": [oauth.issuer()]});
        axum::Json(metadata).into_response()
    }
}

fn event_stream(first: Option<Part>, mut rest: Parts) -> Response {
    let parts = stream::iter(first).chain(stream::poll_fn(move |cx| rest.poll_recv(cx)));
    let chunks = parts.then(|part| async {
        if !matches!(part, Part::Message(_)) {
            tokio::time::sleep(BETWEEN_PARTS).await;
        }
        match part {
            Part::Message(message) => Ok(format!("event: message\ndata: {}\n\n", message.to_line()).into()),
            Part::Raw(bytes) => Ok(bytes),
            Part::Http(_) | Part::Reset => Err(io::Error::from(io::ErrorKind::ConnectionReset)),
        }
    });
    ([(header::CONTENT_TYPE, "text/event-stream")], Body::from_stream(chunks)).into_response()
}

fn refused(refusal: Script) -> Response {
    let Ending::Http(reply) = refusal.ending else { unreachable!("every refusal is an HTTP reply") };
    reply.into_response()
}

impl IntoResponse for HttpReply {
    fn into_response(self) -> Response {
        (self.status, self.headers, Body::from(self.body)).into_response()
    }
}
