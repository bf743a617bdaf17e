//! Finds the answer in a 2xx reply, resuming its stream if that breaks.

use std::time::Duration;

use bytes::Bytes;
use hyper::body::Incoming;
use surecall_health_core::{Attempt, Code, Evidence, Fault, Frame, JsonError, Message};
use tokio::time::Instant;

use super::{
    events::{Cursor, Events, Span},
    link::HttpLink,
};
use crate::{
    error::unreadable,
    mcp::{
        Request,
        era::{self, Era},
        own_id,
    },
    web,
};

/// How many resumptions in a row may bring nothing.
const FRUITLESS_RESUMPTIONS: u32 = 5;
const FIRST_BACKOFF: Duration = Duration::from_millis(100);
/// A stream that stayed open so long was cut by a gateway's clock, and is not failing.
const STEADY: Duration = Duration::from_secs(15);

pub(super) struct Reader<'a> {
    link: &'a HttpLink,
    request: &'a Request<'a>,
    /// How many messages the server has sent about the request.
    heard: u64,
}

impl<'a> Reader<'a> {
    pub(super) fn new(link: &'a HttpLink, request: &'a Request<'a>) -> Self {
        Self { link, request, heard: 0 }
    }

    pub(super) async fn read_json(&mut self, mut body: Incoming) -> Attempt {
        match web::read_body(&mut body, self.link.limit()).await {
            Ok(body) => self.take(body.clone()).unwrap_or_else(|| no_answer(&body)),
            Err(fault) => Attempt::lost(fault),
        }
    }

    /// Whether the server has said anything else about the request.
    pub(super) fn has_heard(&self) -> bool {
        self.heard > 0
    }

    pub(super) async fn read_events(&mut self, body: Incoming) -> Attempt {
        let span = if self.request.method == era::LISTEN { Span::Endless } else { Span::UntilAnswered };
        let first = Events::new(body, self.link.limit(), span);
        let (mut stream, mut cursor, mut fruitless) = (Ok(first), Cursor::default(), 0);
        loop {
            let (opened, heard, last_id) = (Instant::now(), self.heard, cursor.id.clone());
            let ending = match stream {
                Ok(events) => match self.drain(events, &mut cursor).await {
                    Ok(attempt) => return attempt,
                    Err(fault) => fault,
                },
                Err(fault) => fault,
            };
            if (self.heard > heard && cursor.id != last_id) || opened.elapsed() > STEADY {
                fruitless = 0;
            }
            let can_resume = self.request.head.era == Era::Legacy && cursor.id.is_some();
            if !can_resume || ending.code != Code::ConnectionLost || fruitless == FRUITLESS_RESUMPTIONS {
                return Attempt::lost(ending);
            }
            tokio::time::sleep(cursor.retry.unwrap_or_default().max(FIRST_BACKOFF * (1 << fruitless))).await;
            fruitless += 1;
            stream = match self.link.get(self.request.head, &cursor, span).await {
                Ok(events) => Ok(events),
                Err(failure) if may_pass(&failure) => Err(ending),
                // Whatever refused this GET, the server had taken the request.
                Err(_) => return Attempt::lost(ending),
            };
        }
    }

    async fn drain(&mut self, mut events: Events, cursor: &mut Cursor) -> Result<Attempt, Fault> {
        while let Some(data) = events.next(cursor).await? {
            if let Some(attempt) = self.take(data) {
                events.release();
                return Ok(attempt);
            }
        }
        Err(Fault::new(Code::ConnectionLost, "the event stream ended before the answer"))
    }

    /// Passes on what is not the answer, and skips what is not JSON-RPC.
    fn take(&mut self, data: Bytes) -> Option<Attempt> {
        let mut attempt = None;
        for message in Frame::parse(data).messages() {
            match message {
                Ok(Message::Response { id, answer }) => {
                    // An error without an id can only be about the request that this reply is to.
                    if own_id(&id) == Some(self.request.id) || (id.is_null() && answer.is_err()) {
                        attempt.get_or_insert_with(|| Attempt::answered(answer));
                    }
                }
                Ok(message) => {
                    self.heard += 1;
                    if let Some(message) = self.request.ear.hear(message) {
                        self.link.deliver(message, self.request.head);
                    }
                }
                Err(invalid) => {
                    let is_ours = invalid.id.as_ref().and_then(own_id) == Some(self.request.id);
                    let is_meant =
                        invalid.json.is_some() && is_ours || invalid.json == Some(JsonError::TooDeep);
                    if is_meant && !invalid.has_method {
                        attempt.get_or_insert_with(|| Attempt::lost(unreadable(&invalid)));
                    }
                }
            }
        }
        attempt
    }
}

fn may_pass(failure: &Attempt) -> bool {
    match &failure.evidence {
        Evidence::Http(http) => matches!(http.status, 408 | 409 | 429 | 500..),
        Evidence::Fault(fault) => matches!(fault.code, Code::Unreachable | Code::ConnectionLost),
        _ => false,
    }
}

fn no_answer(body: &Bytes) -> Attempt {
    let fault = |cause| Fault::new(Code::NoAnswer, cause);
    Attempt::lost(match web::words(body) {
        None => fault("the reply is empty"),
        // It may be the answer to someone else, so it is not quoted.
        Some(_) if Message::parse(body.clone()).is_ok() => fault("the reply holds no answer to this request"),
        Some(words) => {
            fault("the reply is not JSON-RPC; check that the URL is the MCP endpoint").saying(words)
        }
    })
}
