//! The MCP endpoint of one server.

use std::time::Duration;

use bytes::Bytes;
use http::{HeaderMap, HeaderName, HeaderValue, Method, Request, StatusCode, header};
use http_body_util::{BodyExt, LengthLimitError, Limited};
use hyper::body::{Body, Incoming};
use surecall::{
    Json,
    health::{Frame, Message},
};
use tokio::time::timeout;

use super::{
    Front,
    connection::Unflushed,
    events::{HangUp, Pending},
    headers,
    identity::{Policy, Visitor},
    response::{self, Refusal, Response},
};
use crate::proxy::{
    dialect::{self, Era, INITIALIZE},
    outlet::outlet,
    session::busy,
};

const SESSION_ID: HeaderName = HeaderName::from_static("mcp-session-id");
const LAST_EVENT_ID: HeaderName = HeaderName::from_static("last-event-id");

impl Front {
    pub(super) async fn endpoint(
        &self,
        policy: &Policy,
        server: &str,
        request: Request<Incoming>,
        unflushed: Unflushed,
    ) -> Result<Response, Refusal> {
        let (head, body) = request.into_parts();
        let identity = policy.identify(&head.headers).await?;
        let visitor = policy.admit(identity, server)?;
        let session_id = headers::text(&head.headers, &SESSION_ID);
        match (head.method, session_id) {
            (Method::POST, _) => {
                let limit = policy.listen().max_body().min(visitor.upstream.server.max_message_size());
                let body = read(&head.headers, body, limit, policy.listen().client_timeout()).await?;
                let frame = dialect::parse(body);
                // The config may have changed while the body came.
                let policy = self.policy.lock().clone();
                let visitor = policy.admit(visitor.identity, server)?;
                let (pending, era, new_id) = self.post(&visitor, &head.headers, frame, unflushed)?;

                let mut response = match pending {
                    Some(pending) => pending.respond(era, &head.headers).await,
                    None => response::empty(StatusCode::ACCEPTED),
                };
                response.headers_mut().extend(new_id.map(|id| (SESSION_ID, id)));
                Ok(response)
            }
            (Method::GET, Some(id)) => {
                headers::check_version(&head.headers)?;
                let (session, streams) = self.sessions.find(id, &visitor)?;
                match headers::text(&head.headers, &LAST_EVENT_ID) {
                    None => Ok(Pending::new(session.home.attend(), unflushed, HangUp::Nothing).open(None)),
                    Some(event) => streams.resume(event, unflushed).ok_or_else(|| {
                        Refusal::new(StatusCode::GONE, "the rest of that stream is no longer kept")
                    }),
                }
            }
            (Method::DELETE, Some(id)) => {
                headers::check_version(&head.headers)?;
                self.sessions.end(id, &visitor).map(|()| response::empty(StatusCode::OK))
            }
            (_, session) => {
                Err(Refusal::new(StatusCode::METHOD_NOT_ALLOWED, "MCP messages are sent with POST")
                    .header(header::ALLOW, if session.is_some() { "GET, POST, DELETE" } else { "POST" }))
            }
        }
    }

    /// Hands `frame` to its session. Returns what will be heard of it, and the id of a session that it opened.
    fn post(
        &self,
        visitor: &Visitor<'_>,
        headers: &HeaderMap,
        frame: Frame,
        unflushed: Unflushed,
    ) -> Result<(Option<Pending>, Era, Option<HeaderValue>), Refusal> {
        let era = headers::check(headers, &frame)?;
        let request = match &frame {
            Frame::Single(Ok(Message::Request { id, method, .. })) => Some((id, method.as_str())),
            _ => None,
        };
        let id = request.map_or(&Json::NULL, |(id, _)| id).clone();
        if request.is_some() && self.load.places.available_permits() == 0 {
            return Err(Refusal::with(StatusCode::SERVICE_UNAVAILABLE, busy()).of(&id));
        }
        let ((session, streams), new_id) = match (era, request, headers::text(headers, &SESSION_ID)) {
            // All the clients of an agent share a session, so an id would not say whose request is meant.
            (Era::Modern, None, _) if headers::is_cancellation(&frame) => return Ok((None, era, None)),
            (Era::Modern, ..) => (self.sessions.shared(visitor, &self.load), None),
            (Era::Legacy, Some((_, INITIALIZE)), _) => {
                let (session_id, found) = self.sessions.open(visitor, &self.load).map_err(|it| it.of(&id))?;
                (found, HeaderValue::try_from(session_id).ok())
            }
            (Era::Legacy, _, Some(session_id)) => (self.sessions.find(session_id, visitor)?, None),
            (Era::Legacy, _, None) => {
                let cause = "the request has no Mcp-Session-Id; send `initialize` first";
                return Err(Refusal::new(StatusCode::BAD_REQUEST, cause).of(&id));
            }
        };
        if let (Era::Modern, Frame::Single(Ok(Message::Request { method, params, .. }))) = (era, &frame) {
            headers::check_mirrored(headers, session.mirror.arguments(method, params))
                .map_err(|it| it.of(&id))?;
        }
        let (outlet, drain) = outlet();
        let is_answered = session.take(frame, &outlet);
        let hang_up = match era {
            Era::Modern => HangUp::Cancels(session),
            Era::Legacy if headers::can_resume(headers) => HangUp::Pauses(streams),
            Era::Legacy => HangUp::Nothing,
        };
        Ok((is_answered.then(|| Pending::new(drain, unflushed, hang_up)), era, new_id))
    }
}

async fn read(
    headers: &HeaderMap,
    body: Incoming,
    limit: usize,
    patience: Duration,
) -> Result<Bytes, Refusal> {
    // A web page can send any other type without asking first.
    let content_type = headers::text(headers, &header::CONTENT_TYPE).and_then(|it| it.split(';').next());
    if !content_type.is_some_and(|it| it.trim().eq_ignore_ascii_case("application/json")) {
        return Err(Refusal::new(
            StatusCode::UNSUPPORTED_MEDIA_TYPE,
            "the Content-Type must be application/json",
        ));
    }
    // A small body must not become a large one.
    if headers
        .get(header::CONTENT_ENCODING)
        .is_some_and(|it| !it.as_bytes().eq_ignore_ascii_case(b"identity"))
    {
        let refusal = Refusal::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, "the body must not be compressed");
        return Err(refusal.header(header::ACCEPT_ENCODING, "identity"));
    }
    let too_large = || Refusal::with(StatusCode::PAYLOAD_TOO_LARGE, dialect::too_large(limit));
    if body.size_hint().lower() > limit as u64 {
        return Err(too_large());
    }
    match timeout(patience, Limited::new(body, limit).collect()).await {
        Ok(Ok(body)) => Ok(body.to_bytes()),
        Ok(Err(error)) if error.is::<LengthLimitError>() => Err(too_large()),
        _ => Err(Refusal::new(StatusCode::REQUEST_TIMEOUT, "the body did not arrive whole")),
    }
}
