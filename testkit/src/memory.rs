//! The mock server as a transport, with no socket, so that tests can pause the clock.

use std::{
    convert::Infallible,
    task::{Context, Poll},
    time::Duration,
};

use futures_util::future::BoxFuture;
use http::{HeaderMap, header};
use surecall_health_core::{
    Attempt, Call, Challenge, Code, Fault, HttpStatus, Json, Kind, Message, Object, Signals,
};
use tokio::sync::mpsc;

use crate::{
    MockServer,
    play::{Part, Parts},
    script::HttpReply,
};

/// There is no handshake and no session. While the server is [stopped](MockServer::stop), nothing is sent.
impl tower::Service<Call> for MockServer {
    type Response = Attempt;
    type Error = Infallible;
    type Future = BoxFuture<'static, Result<Attempt, Infallible>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, call: Call) -> Self::Future {
        let server = self.clone();
        Box::pin(async move { Ok(server.attempt(call).await) })
    }
}

impl MockServer {
    async fn attempt(&self, call: Call) -> Attempt {
        if self.port.lock().await.is_stopped() {
            return Attempt::not_sent(Fault::new(Code::Unreachable, "the mock server is stopped"));
        }
        let (out, parts) = mpsc::unbounded_channel();
        let (id, params) = (Json::from(i64::from(fastrand::u32(..))), call.params().clone());
        match call.kind().clone() {
            Kind::Request(method) => {
                self.deliver(&call, Message::Request { id: id.clone(), method: method.into(), params }, out);
            }
            Kind::Notification(method) => {
                self.deliver(&call, Message::Notification { method: method.into(), params }, out);
            }
            Kind::Response(id, answer) => self.deliver(&call, Message::Response { id, answer }, out),
            Kind::Listen => self.subscribe(out),
            Kind::Close => return Attempt::accepted(),
        }
        let signals = call.signals();
        let progress = signals.progress();
        let mut attempt = tokio::select! {
            biased;
            attempt = read(parts, signals) => attempt.unwrap_or_else(|| match call.kind() {
                Kind::Request(_) => lost(),
                _ => Attempt::accepted(),
            }),
            () = signals.cancelled() => {
                let (method, params) = ("notifications/cancelled".into(), Object::new().with("requestId", id));
                self.deliver(&call, Message::Notification { method, params }, mpsc::unbounded_channel().0);
                Attempt::lost(Fault::new(Code::Cancelled, "the caller cancelled"))
            }
        };
        attempt.started = signals.progress() > progress;
        attempt
    }

    fn deliver(&self, call: &Call, message: Message, out: crate::play::Outlet) {
        let token = call.token().map(|token| (header::AUTHORIZATION, token.header().clone()));
        self.receive(message, HeaderMap::from_iter(token), out, |request| {
            self.unauthorized(&request.headers, Some(request))
        });
    }
}

/// The attempt, or `None` if the parts end without one.
async fn read(mut parts: Parts, signals: &Signals) -> Option<Attempt> {
    loop {
        match parts.recv().await? {
            Part::Message(Message::Response { answer, .. }) => return Some(Attempt::answered(answer)),
            Part::Message(message) => drop(signals.hear(message)),
            Part::Raw(_) => {}
            Part::Http(reply) => return Some(status(&reply)),
            Part::Reset => return Some(lost()),
        }
    }
}

fn lost() -> Attempt {
    Attempt::lost(Fault::new(Code::ConnectionLost, "the connection ended before the answer"))
}

fn status(reply: &HttpReply) -> Attempt {
    if reply.status.is_success() {
        return Attempt::lost(Fault::new(Code::NoAnswer, "the reply holds no answer"));
    }
    let header = |name| reply.headers.get(name)?.to_str().ok();
    let mut status = HttpStatus::new(reply.status.as_u16());
    status.retry_after = header(header::RETRY_AFTER).and_then(|it| it.parse().ok()).map(Duration::from_secs);
    status.challenge = header(header::WWW_AUTHENTICATE).map(Challenge::parse);
    match Message::parse(reply.body.clone()) {
        Ok(Message::Response { answer: Err(error), .. }) => status.error = Some(error),
        _ if reply.body.is_empty() => {}
        _ => status.text = Some(String::from_utf8_lossy(&reply.body).into()),
    }
    Attempt::http(status)
}
