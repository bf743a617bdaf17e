//! The core behind all three transports: a message comes in, and parts of a reply go out.

use bytes::Bytes;
use http::HeaderMap;
use serde_json::json;
use surecall_health_core::{Answer, Json, Message, Object};
use tokio::{
    sync::mpsc,
    time::{Instant, sleep},
};

use crate::{
    MockServer, Request, Script,
    script::{Ending, HttpReply, Step, object},
    tool::Run,
};

/// One piece of a reply. Each transport renders these in its own way.
pub(crate) enum Part {
    Message(Message),
    Raw(Bytes),
    Http(HttpReply),
    Reset,
}

pub(crate) type Outlet = mpsc::UnboundedSender<Part>;
pub(crate) type Parts = mpsc::UnboundedReceiver<Part>;

impl MockServer {
    /// Records a message and starts on its reply. `screen` may turn it away with a script of its own.
    pub(crate) fn receive(
        &self,
        message: Message,
        headers: HeaderMap,
        out: Outlet,
        screen: impl FnOnce(&Request) -> Option<Script>,
    ) {
        let (id, method, params) = match message {
            Message::Request { id, method, params } => (Some(id), method, params),
            Message::Notification { method, params } => (None, method, params),
            Message::Response { id, answer } => return self.state.change(|it| it.answers.push((id, answer))),
        };
        let request = Request { id, method, params, headers, at: Instant::now() };
        let script = screen(&request).unwrap_or_else(|| self.next_script(&request.name()));
        let releases = self.state.change(|state| {
            state.requests.push(request.clone());
            state.releases
        });
        // Like a real server, this one carries on when its client leaves.
        tokio::spawn(Play { server: self.clone(), request, out, releases, committed: None }.run(script));
    }

    /// Sends `out` the notifications that belong to no request.
    pub(crate) fn subscribe(&self, out: Outlet) {
        self.state.change(|state| state.listeners.push(out));
    }

    fn next_script(&self, name: &str) -> Script {
        self.state.change(|state| {
            let queued = state.queued.get_mut(name).and_then(|queue| queue.pop_front());
            queued.or_else(|| state.standing.get(name).cloned()).unwrap_or_else(Script::answer)
        })
    }
}

/// One script being played for one request.
struct Play {
    server: MockServer,
    request: Request,
    out: Outlet,
    /// How many releases came before the request.
    releases: usize,
    committed: Option<Answer>,
}

impl Play {
    async fn run(mut self, mut script: Script) {
        loop {
            for step in script.steps {
                self.step(step).await;
            }
            return match script.ending {
                Ending::Decide(decide) => {
                    script = decide(&self.request);
                    continue;
                }
                Ending::Answer if self.request.method == "subscriptions/listen" => self.subscribe(),
                Ending::Answer => {
                    self.reply(self.committed.clone().unwrap_or_else(|| self.answer(Run::Commit)))
                }
                Ending::Pretend => self.reply(self.answer(Run::Pretend)),
                Ending::Canned(answer) => self.reply(answer),
                Ending::Http(reply) => self.send(Part::Http(reply)),
                Ending::Reset => self.send(Part::Reset),
                Ending::Close => {}
                Ending::Hang => self.out.closed().await,
            };
        }
    }

    async fn step(&mut self, step: Step) {
        let state = &self.server.state;
        match step {
            Step::Commit => self.committed = Some(self.answer(Run::Commit)),
            Step::CommitLater(delay) => {
                let (server, request) = (self.server.clone(), self.request.clone());
                tokio::spawn(async move {
                    sleep(delay).await;
                    server.answer(&request, Run::Commit)
                });
            }
            Step::Sleep(delay) => sleep(delay).await,
            Step::Hold => state.until(|| state.read(|it| it.releases > self.releases).then_some(())).await,
            Step::Progress(done) => {
                let token =
                    self.request.params.object("_meta").and_then(|it| it.get("progressToken").cloned());
                let params =
                    object(json!({"progress": done})).with("progressToken", token.unwrap_or(self.id()));
                self.notify("notifications/progress", params);
            }
            Step::Notify(method, params) => self.notify(&method, params),
            Step::Ask(method, params) => {
                let id = Json::from(i64::from(fastrand::u32(..)));
                self.send(Part::Message(Message::Request { id: id.clone(), method, params }));
                state
                    .until(|| state.read(|it| it.answers.iter().any(|(to, _)| *to == id)).then_some(()))
                    .await;
            }
            Step::Raw(part) => self.send(Part::Raw(match std::str::from_utf8(&part) {
                Ok(text) => text.replace("{id}", self.id().raw()).into(),
                Err(_) => part,
            })),
        }
    }

    fn subscribe(&self) {
        let wanted = self.request.params.get("notifications").cloned().unwrap_or(Json::EMPTY_OBJECT);
        let meta = Object::new().with("io.modelcontextprotocol/subscriptionId", self.id());
        let params = Object::new().with("_meta", meta).with("notifications", wanted);
        self.notify("notifications/subscriptions/acknowledged", params);
        // On stdio the connection listens already.
        if !self.server.state.read(|state| state.listeners.iter().any(|it| it.same_channel(&self.out))) {
            self.server.subscribe(self.out.clone());
        }
    }

    fn id(&self) -> Json {
        self.request.id.clone().unwrap_or(Json::NULL)
    }

    fn answer(&self, run: Run) -> Answer {
        self.server.answer(&self.request, run)
    }

    fn reply(&self, answer: Answer) {
        if let Some(id) = self.request.id.clone() {
            self.send(Part::Message(Message::Response { id, answer }));
        }
    }

    fn notify(&self, method: &str, params: Object) {
        self.send(Part::Message(Message::Notification { method: method.into(), params }));
    }

    fn send(&self, part: Part) {
        // The client may have left.
        let _ = self.out.send(part);
    }
}
