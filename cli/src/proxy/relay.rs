//! Carries what a server says by itself to the client that should hear it.

use std::sync::{Arc, Weak};

use parking_lot::Mutex;
use surecall::{
    Json, Object,
    health::{Message, Peer},
};
use tokio::sync::Notify;

use super::{
    dialect::{
        ACKNOWLEDGED, CANCELLED, CLIENT_CAPABILITIES, Era, LISTEN, PING, PROGRESS, SUBSCRIPTION, TOOLS_CALL,
        TOOLS_CHANGED,
    },
    outlet::Outlet,
    questions::{Asker, Question},
    session::Session,
    upstream::Link,
};

/// The most questions that one call of a modern client may have waiting.
const QUESTIONS: usize = 64;

/// The peer of one request, or of a session's listener. The journal may keep it for a long time, so
/// it keeps nothing else alive.
pub(super) struct Relay {
    session: Weak<Session>,
    link: Weak<Link>,
    era: Era,
    state: Mutex<State>,
    /// Fires when a question waits for a modern client.
    pub(super) questioned: Notify,
}

#[derive(Default)]
struct State {
    /// `None` for the listener, and while a call is parked.
    outlet: Option<Outlet>,
    /// The `_meta` of a modern request that can be answered with `input_required`.
    meta: Option<Json>,
    /// The client's id for a subscription, and whether it was told that it is open.
    subscription: Option<(Json, bool)>,
    questions: Vec<Question>,
    /// A write goes on after its request has ended, and MCP forbids progress on it then.
    has_ended: bool,
}

impl Relay {
    pub(super) fn for_request(
        session: &Arc<Session>,
        link: &Arc<Link>,
        outlet: Outlet,
        era: Era,
        id: &Json,
        method: &str,
        params: &Object,
    ) -> Arc<Self> {
        let takes_input =
            era == Era::Modern && matches!(method, TOOLS_CALL | "prompts/get" | "resources/read");
        let meta = takes_input.then(|| params.get("_meta").cloned()).flatten();
        let subscription = (method == LISTEN).then(|| (id.clone(), false));
        Self::new(session, link, era, State { outlet: Some(outlet), meta, subscription, ..State::default() })
    }

    pub(super) fn for_listener(session: &Arc<Session>, link: &Arc<Link>, era: Era) -> Arc<Self> {
        Self::new(session, link, era, State::default())
    }

    fn new(session: &Arc<Session>, link: &Arc<Link>, era: Era, state: State) -> Arc<Self> {
        let (session, link) = (Arc::downgrade(session), Arc::downgrade(link));
        Arc::new(Self { session, link, era, state: Mutex::new(state), questioned: Notify::new() })
    }

    /// Parks the call: until it is resumed, there is nobody to tell of its progress.
    pub(super) fn detach(&self) {
        self.state.lock().outlet = None;
    }

    pub(super) fn end_progress(&self) {
        self.state.lock().has_ended = true;
    }

    /// Lets the client of `request` hear all that follows.
    pub(super) fn resume(&self, request: &Self) {
        let (mut state, request) = (self.state.lock(), request.state.lock());
        (state.outlet, state.meta) = (request.outlet.clone(), request.meta.clone());
        state.has_ended = false;
    }

    pub(super) fn take_questions(&self) -> Vec<Question> {
        std::mem::take(&mut self.state.lock().questions)
    }

    /// Whether a modern client could be asked `method` in the answer to this request.
    pub(super) fn can_ask(&self, method: &str) -> bool {
        let capability = match method {
            "elicitation/create" => "elicitation",
            "sampling/createMessage" => "sampling",
            "roots/list" => "roots",
            _ => return false,
        };
        let state = self.state.lock();
        state.questions.len() < QUESTIONS
            && state.meta.as_ref().and_then(|meta| meta.get(CLIENT_CAPABILITIES)?.get(capability)).is_some()
    }

    /// Puts a question to the client, in the way of its era.
    pub(super) fn ask(&self, question: Question) {
        let Some(session) = self.session.upgrade() else { return question.refuse() };
        match self.era {
            // A client with no stream open would not hear a ping, and the server would take it for dead.
            Era::Legacy if question.method == PING && !session.home.is_attended() => question.refuse(),
            Era::Legacy => match self.outlet().or_else(|| session.outlet_for_questions()) {
                Some(outlet) => session.questions.put(question, &outlet),
                None => question.refuse(),
            },
            Era::Modern if self.can_ask(&question.method) => {
                self.state.lock().questions.push(question);
                self.questioned.notify_one();
            }
            Era::Modern if self.is_listener() => match session.newest(|it| it.can_ask(&question.method)) {
                Some(request) => request.ask(question),
                None => question.refuse(),
            },
            Era::Modern => question.refuse(),
        }
    }

    /// Sends the client a notification.
    pub(super) fn tell(&self, method: &str, mut params: Object) {
        let mut state = self.state.lock();
        if state.has_ended && method == PROGRESS {
            return;
        }
        if let Some((id, acknowledged)) = &mut state.subscription {
            if method == ACKNOWLEDGED && std::mem::replace(acknowledged, true) {
                return;
            }
            params.update("_meta", |meta| meta.set(SUBSCRIPTION, id.clone()));
        } else if let Some(meta) = state.meta.as_ref().filter(|_| method == PROGRESS) {
            // A call that was parked goes on under the token of the request that resumed it.
            let Some(token) = meta.get("progressToken") else { return };
            params.set("progressToken", token);
        }
        drop(state);
        let home = || self.session.upgrade().filter(|_| self.era == Era::Legacy)?.home.outlet();
        if let Some(outlet) = self.outlet().or_else(home) {
            outlet.tell(None, method, &params);
        }
    }

    pub(super) fn acknowledge(&self, granted: Object) {
        self.tell(ACKNOWLEDGED, Object::new().with("notifications", granted));
    }

    /// The way to the client that sent the request, while it is open.
    pub(super) fn outlet(&self) -> Option<Outlet> {
        self.state.lock().outlet.clone().filter(|outlet| !outlet.is_closed())
    }

    /// Whether the client has hung up on the request.
    pub(super) fn is_abandoned(&self) -> bool {
        self.state.lock().outlet.as_ref().is_some_and(Outlet::is_closed)
    }

    fn is_listener(&self) -> bool {
        let state = self.state.lock();
        state.outlet.is_none() && state.meta.is_none()
    }

    fn hear(&self, session: &Session, method: &str, mut params: Object) {
        match method {
            TOOLS_CHANGED => session.link().server.tools_changed(),
            CANCELLED => match params.get("requestId").and_then(|id| session.questions.withdraw(id)) {
                Some(id) => params.set("requestId", id),
                None => return,
            },
            // A subscription can name any task, and the server sees one client in all agents.
            "notifications/tasks" if session.access.agent.is_some() && !session.tasks.has(&params) => return,
            // The final result must not reach the client before its verdict.
            "notifications/tasks" if session.tasks.hold_back(&params, self) => return,
            _ => {}
        }
        self.tell(method, params);
    }

    /// A relay that speaks to the same client, for a message that has to wait.
    pub(super) fn fork(&self) -> Self {
        let state = self.state.lock();
        let state = State {
            outlet: state.outlet.clone(),
            subscription: state.subscription.clone(),
            ..State::default()
        };
        let (session, link) = (self.session.clone(), self.link.clone());
        Self { session, link, era: self.era, state: Mutex::new(state), questioned: Notify::new() }
    }
}

impl Peer for Relay {
    fn receive(&self, message: Message) {
        match message {
            Message::Request { id, method, params } => {
                // A copy, because the id is a slice that would keep the whole request in memory.
                let id = id.raw().parse().unwrap_or(id);
                self.ask(Question { method, params, asker: Asker::Server(self.link.clone(), id) });
            }
            Message::Notification { method, params } => {
                if let Some(session) = self.session.upgrade() {
                    self.hear(&session, &method, params);
                }
            }
            Message::Response { .. } => {}
        }
    }
}
