//! Input that a server needs in the middle of a call, when the two sides ask for it in different ways.
//!
//! A modern server answers `input_required` and expects the call again, so for a legacy client the proxy
//! asks and resends. A legacy server sends a request and keeps the call open, so for a modern client the
//! proxy parks the call and answers `input_required` itself. Either way it is one operation.

use std::{collections::HashMap, sync::Arc, time::Duration};

use futures_util::future::try_join_all;
use parking_lot::Mutex;
use surecall::{
    Call, Code, Json, Object, Reply,
    health::{Body, RpcError, meta},
};
use tokio::{task::JoinHandle, time::sleep};
use tokio_util::task::AbortOnDropHandle;

use super::{dialect, exchange::Exchange, questions::Question, relay::Relay, upstream::Link};

/// A server that asks more often than this in one call is taken to be looping.
const ROUNDS: u32 = 64;
/// A round that asks nothing is the server's way to say "later".
const EMPTY_ROUND_PAUSE: Duration = Duration::from_millis(50);
/// How long a parked call waits for its client.
const PARKING_TIME: Duration = Duration::from_secs(60 * 60);
const PARKED_CALLS: usize = 1024;
/// Tells a `requestState` of the proxy from a server's.
const TICKET: &str = "surecall/parked/";

/// The calls that wait for a modern client's input, by ticket.
#[derive(Default)]
pub(super) struct Parking(Mutex<HashMap<String, (Running, AbortOnDropHandle<()>)>>);

/// A call that runs by itself, so that it can outlast the request that began it.
struct Running {
    ticket: Option<String>,
    call: Call,
    link: Arc<Link>,
    relay: Arc<Relay>,
    reply: JoinHandle<Reply>,
    /// Each under its number, which is its key in `inputRequests`.
    unanswered: Vec<(usize, Question)>,
    asked: usize,
}

impl Exchange {
    /// Sends a legacy client's request.
    pub(super) async fn send_asking_the_client(&self) -> Reply {
        self.session().listener.start(self.session());
        let reply = self.link.send(self.call.clone()).await;
        if wants_input(&reply) { Box::pin(self.rounds(reply)).await } else { reply }
    }

    async fn rounds(&self, mut reply: Reply) -> Reply {
        let mut cause = format!("the server still asks for input after {ROUNDS} rounds");
        for round in 1..=ROUNDS {
            let Some(wanted) = reply.result().filter(|_| wants_input(&reply)) else { return reply };
            let requests = wanted.object("inputRequests").unwrap_or_default();
            let responses = tokio::select! {
                responses = self.gather(&requests, round) => responses,
                () = self.call.signals().cancelled() => break,
            };
            let Ok(responses) = responses else {
                cause = "the server asks for input, which the client did not give".into();
                break;
            };
            let mut call = self.call.clone();
            let responses = (!responses.is_empty()).then(|| responses.into());
            for (key, value) in
                [("inputResponses", responses), ("requestState", wanted.get("requestState").cloned())]
            {
                value.into_iter().for_each(|value| call.params_mut().set(key, value));
            }
            reply = self.link.send(call).await;
        }
        // A legacy client would take the server's interim result for an empty success.
        if wants_input(&reply) {
            (reply.body, reply.verdict.cause) = (Body::None, Some(cause));
        }
        reply
    }

    async fn gather(&self, requests: &Object, round: u32) -> Result<Object, RpcError> {
        if requests.is_empty() {
            sleep(EMPTY_ROUND_PAUSE * round).await;
        }
        let answers = requests.iter().map(|(_, request)| {
            let request = request.as_object().unwrap_or_default();
            let (method, mut params) = (request.text("method"), request.object("params").unwrap_or_default());
            if params.text("mode").as_deref() == Some("url") && params.get("elicitationId").is_none() {
                params.set("elicitationId", super::random_id().as_str());
            }
            let (question, answer) = Question::new(&method.unwrap_or_default(), params);
            self.relay.ask(question);
            answer
        });
        let answers = try_join_all(answers.collect::<Vec<_>>()).await?;
        Ok(requests.iter().zip(answers).fold(Object::new(), |all, ((key, _), answer)| all.with(&key, answer)))
    }

    /// Sends a modern client's request, or goes on with the parked call that it answers.
    pub(super) async fn send_or_park(&mut self) -> Reply {
        let state = self.call.params().text("requestState");
        let ticket = state.as_deref().filter(|state| state.starts_with(TICKET));
        let mut running = match self.session().parking.take(ticket, &self.call) {
            Some(running) => self.resume(running),
            None if ticket.is_some() => {
                let cause = "no call waits under this requestState any more; send the call again without it";
                return Reply::not_sent(Code::InvalidParams, cause);
            }
            None if ["elicitation/create", "sampling/createMessage", "roots/list"]
                .iter()
                .any(|it| self.relay.can_ask(it)) =>
            {
                self.start()
            }
            None => return self.link.send(self.call.clone()).await,
        };
        loop {
            for question in running.relay.take_questions() {
                running.asked += 1;
                running.unanswered.push((running.asked, question));
            }
            if !running.unanswered.is_empty() && !running.reply.is_finished() {
                return self.park(running);
            }
            tokio::select! {
                biased;
                reply = &mut running.reply => return reply.unwrap_or_else(|_| surecall::Verdict::interrupted().into()),
                () = running.relay.questioned.notified() => {}
            }
        }
    }

    fn start(&self) -> Running {
        self.session().listener.start_for_questions(self.session());
        let (link, call, relay) = (self.link.clone(), self.call.clone(), self.relay.clone());
        let reply = tokio::spawn({
            let (link, call) = (link.clone(), call.clone());
            async move { link.send(call).await }
        });
        Running { ticket: None, call, link, relay, reply, unanswered: Vec::new(), asked: 0 }
    }

    /// Makes this request the parked call's, and hands on the answers that it brings.
    fn resume(&mut self, mut running: Running) -> Running {
        let responses = self.call.params().object("inputResponses").unwrap_or_default();
        for (number, question) in std::mem::take(&mut running.unanswered) {
            match responses.object(&number.to_string()) {
                Some(response) => question.asker.answer(Ok(response)),
                None => running.unanswered.push((number, question)),
            }
        }
        if self.call.signals().is_cancelled() {
            running.call.signals().cancel();
        }
        running.relay.resume(&self.relay);
        (self.call, self.link, self.relay) =
            (running.call.clone(), running.link.clone(), running.relay.clone());
        self.seat.occupy(self.id.clone(), self.call.clone(), self.relay.clone());
        running
    }

    fn park(&self, mut running: Running) -> Reply {
        let ticket = running.ticket.get_or_insert_with(|| format!("{TICKET}{}", super::random_id())).clone();
        let requests = running.unanswered.iter().fold(Object::new(), |all, (number, question)| {
            let request =
                Object::new().with("method", &*question.method).with("params", question.params.clone());
            all.with(&number.to_string(), request)
        });
        let reply = dialect::input_required(requests, &ticket);

        running.relay.detach();
        let mut parked = self.session().parking.0.lock();
        if self.call.signals().is_cancelled() || parked.len() >= PARKED_CALLS {
            running.give_up();
            return reply;
        }
        let (session, key) = (Arc::downgrade(self.session()), ticket.clone());
        let expiry = tokio::spawn(async move {
            sleep(PARKING_TIME).await;
            let expired = session.upgrade().and_then(|session| session.parking.0.lock().remove(&key));
            expired.into_iter().for_each(|(running, _)| running.give_up());
        });
        parked.insert(ticket, (running, AbortOnDropHandle::new(expiry)));
        reply
    }
}

impl Running {
    fn give_up(self) {
        self.call.signals().cancel();
        self.unanswered.into_iter().for_each(|(_, question)| question.refuse());
    }
}

impl Parking {
    pub(super) fn is_empty(&self) -> bool {
        self.0.lock().is_empty()
    }

    /// The parked call that `call` goes on with. A repeat that has lost its ticket finds its call too:
    /// sent anew, it would join a first that waits for this very client.
    fn take(&self, ticket: Option<&str>, call: &Call) -> Option<Running> {
        let is_meant = |key: &String, (running, _): &mut (Running, _)| {
            ticket.map_or(call.is_tool_call(), |ticket| ticket == key) && is_same(&running.call, call)
        };
        self.0.lock().extract_if(is_meant).next().map(|(_, (running, _))| running)
    }
}

fn is_same(first: &Call, second: &Call) -> bool {
    let identity = |call: &Call| {
        let [name, uri] = ["name", "uri"].map(|key| call.params().get(key).cloned());
        [name, uri, Some(call.arguments()), call.meta(meta::USER), call.meta(meta::OPERATION)]
            .map(|part| part.unwrap_or(Json::NULL))
    };
    first.method() == second.method()
        && identity(first).iter().zip(&identity(second)).all(|(a, b)| a.same_value(b))
}

fn wants_input(reply: &Reply) -> bool {
    reply.result().is_some_and(|result| result.text("resultType").as_deref() == Some("input_required"))
}
