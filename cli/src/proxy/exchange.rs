//! One request, from the client's line to its answer.

use std::sync::Arc;

use surecall::{
    Call, Code, Json, Object, Reply, Verdict,
    health::{Answer, Receipt, RpcError, Signals},
    layers::DeferReceipt,
};
use tokio::time::Instant;

use super::{
    consent,
    dialect::{self, DISCOVER, Era, INITIALIZE, LISTEN},
    outlet::{Outlet, Parcel},
    outputs,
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
        let mut call = Call::request(method, params).with_signals(Signals::to(relay.clone()));
        call.caller_mut().agent = seat.session.access.agent.clone();
        if call.is_tool_call() {
            call = tasks::prepare(call.with_extension(DeferReceipt));
            call = consent::prepare(call, era, &seat.session, &relay);
        }
        seat.occupy(id.clone(), call.clone(), relay.clone());
        Self { seat, link, relay, id, era, call, asked: Instant::now() }
    }

    pub(super) fn session(&self) -> &Arc<Session> {
        &self.seat.session
    }

    pub(super) fn method(&self) -> &str {
        self.call.method().unwrap_or_default()
    }

    pub(super) async fn run(mut self, outlet: &Outlet) -> Parcel {
        let session = self.session().clone();
        let served = session.load.cut_off.run_until_cancelled(self.serve()).await;
        let (mut answer, receipt) = served.unwrap_or_else(|| self.conclude(Verdict::interrupted().into()));
        if self.call.signals().is_cancelled() {
            return Parcel::unanswered();
        }
        let (Ok(payload) | Err(RpcError(payload))) = &answer;
        if let Err(dropped) = outlet.room_for(payload, self.link.server.max_message_size()) {
            // The receipt stays unsigned, so a repeat of a write gets its success and is not sent.
            return Parcel::answer(self.id, Err(dropped));
        }
        if let Ok(result) = &mut answer {
            if self.call.is_tool_call() {
                self.era.complete(result);
            }
            if self.era == Era::Legacy
                && let Some(narrowed) = outputs::narrowed(self.method(), result)
                && Box::pin(self.link.is_only_modern()).await
            {
                *result = narrowed;
            }
        }
        if let Some(receipt) = &receipt {
            session.crossing.answered(&self.id, receipt);
        }
        Parcel::answer(self.id, answer).with_receipt(receipt, self.asked)
    }

    async fn serve(&mut self) -> Told {
        // The rare paths are boxed, so that an open call holds no room for them.
        let reply = match (self.method(), self.era) {
            (INITIALIZE | DISCOVER, _) => return (Box::pin(self.greet()).await, None),
            (LISTEN, _) => return (Box::pin(self.subscribe()).await, None),
            (method, _) if method.starts_with("tasks/") => return Box::pin(self.ask_about_task()).await,
            _ if let Some(refusal) = self.session().access.refusal(&self.call) => {
                Box::pin(self.link.server.refuse(self.call.clone(), *refusal)).await
            }
            (_, Era::Legacy) => self.send_asking_the_client().await,
            (_, Era::Modern) => consent::ask_if_needed(Box::pin(self.send_or_park()).await, &self.call),
        };
        self.conclude(reply)
    }

    fn conclude(&self, reply: Reply) -> Told {
        if reply.verdict.code != Some(Code::TaskRunning) {
            self.relay.end_progress();
        }
        if !self.call.is_tool_call() {
            let answer = self.session().greeting.pass(&self.call, self.era, reply);
            if self.method() != "tools/list" {
                return (answer, None);
            }
            let page = answer.map(|page| self.session().access.filter(page));
            return (page.inspect(|page| _ = self.session().mirror.learn(page)), None);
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
