//! One request, from the client's line to its answer.

use std::sync::Arc;

use surecall::{
    Call, Code, Json, Object, Reply,
    health::{Answer, Receipt, Signals},
    layers::DeferReceipt,
};
use tokio::time::Instant;

use super::{
    dialect::{self, DISCOVER, Era, INITIALIZE, LISTEN},
    outlet::{Outlet, Parcel},
    relay::Relay,
    session::{Seat, Session},
    tasks,
    upstream::Link,
};

/// An answer, and the receipt to sign once the client has it.
pub(super) type Told = (Answer, Option<Receipt>);

pub(super) struct Exchange {
    pub(super) seat: Seat,
    pub(super) link: Arc<Link>,
    pub(super) relay: Arc<Relay>,
    pub(super) id: Json,
    pub(super) era: Era,
    pub(super) call: Call,
    asked: Instant,
}

impl Exchange {
    /// Opens the request at once, so that a cancellation on the very next line finds it.
    pub(super) fn new(seat: Seat, id: Json, method: String, params: Object, outlet: &Outlet) -> Self {
        let (era, link) = (Era::of(&method, &params), seat.session.link());
        let relay = Relay::for_request(&seat.session, &link, outlet.clone(), era, &id, &method, &params);
        let signals = Signals::to(relay.clone());
        seat.occupy(id.clone(), signals.clone(), relay.clone());
        let mut call = Call::request(method, params).with_signals(signals);
        if call.is_tool_call() {
            call = tasks::prepare(call.with_extension(DeferReceipt));
        }
        Self { seat, link, relay, id, era, call, asked: Instant::now() }
    }

    pub(super) fn session(&self) -> &Arc<Session> {
        &self.seat.session
    }

    pub(super) fn method(&self) -> &str {
        self.call.method().unwrap_or_default()
    }

    pub(super) async fn run(mut self) -> Parcel {
        // The rare paths are boxed, so that an open call holds no room for them.
        let (mut answer, receipt) = match self.method() {
            INITIALIZE | DISCOVER => (Box::pin(self.greet()).await, None),
            LISTEN => (Box::pin(self.subscribe()).await, None),
            method if method.starts_with("tasks/") => Box::pin(self.ask_about_task()).await,
            _ => {
                let reply = match self.era {
                    Era::Legacy => self.send_asking_the_client().await,
                    Era::Modern => Box::pin(self.send_or_park()).await,
                };
                self.conclude(reply)
            }
        };
        if self.call.signals().is_cancelled() {
            return Parcel::unanswered();
        }
        if let Ok(result) = &mut answer {
            self.era.complete(result);
        }
        Parcel::answer(self.id, answer).with_receipt(receipt, self.asked)
    }

    fn conclude(&self, reply: Reply) -> Told {
        if !self.call.is_tool_call() {
            return (self.session().greeting.pass(&self.call, self.era, reply), None);
        }
        self.session().greeting.note(&reply);
        if reply.verdict.code == Some(Code::TaskRunning) {
            self.follow_task(&reply);
        }
        self.link.server.answer(&self.call.tool_name().unwrap_or_default(), reply)
    }

    /// Sends the request as it is, and gives the server's answer.
    pub(super) async fn forward(&self, link: &Link) -> Answer {
        dialect::passed(link.send(self.call.clone()).await)
    }
}
