//! The MCP client that [`Http`](crate::Http) and [`Stdio`](crate::Stdio) share.
//!
//! To its caller it is a server of both eras, whichever the real server speaks.

mod bridge;
pub(crate) mod era;
mod handshake;
mod inbox;
mod link;
mod session;

use std::sync::Arc;

use arc_swap::ArcSwapOption;
use futures_util::{
    FutureExt,
    future::{BoxFuture, Shared, WeakShared},
};
use parking_lot::Mutex;
use surecall_health_core::{Attempt, Call, Code, Evidence, Fault, Kind, Message, Token};

use self::{
    bridge::Wishes,
    era::{Era, Hello, Spoken},
    session::Session,
};
pub(crate) use self::{
    inbox::{Ear, default_answer},
    link::{Connect, Head, Link, Request, Scope, own_id},
};
use crate::{
    Sending,
    error::{cancelled, closed},
};

type Opened<L> = Result<Arc<Session<L>>, Attempt>;
type Opening<L> = BoxFuture<'static, Opened<L>>;

pub(crate) struct Client<C: Connect> {
    connector: C,
    scope: Arc<Scope>,
    session: ArcSwapOption<Session<C::Link>>,
    state: Mutex<State<C::Link>>,
    wishes: Wishes,
}

struct State<L: Link> {
    hello: Arc<Hello>,
    /// The era that the server last turned out to speak.
    found: Option<Era>,
    /// The handshake under way, and its token. It lasts as long as some call waits for it.
    opening: Option<(WeakShared<Opening<L>>, Option<Token>)>,
}

impl<C: Connect> Client<C> {
    pub(crate) fn new(connector: C) -> Arc<Self> {
        Arc::new(Self {
            connector,
            scope: Arc::default(),
            session: ArcSwapOption::empty(),
            state: Mutex::new(State { hello: Arc::default(), found: None, opening: None }),
            wishes: Wishes::default(),
        })
    }

    pub(crate) fn connector(&self) -> &C {
        &self.connector
    }

    pub(crate) fn call(self: &Arc<Self>, call: Call) -> Sending {
        let client = Arc::clone(self);
        match call.kind() {
            Kind::Request(_) => Box::pin(async move { Ok(client.request(&call).await) }),
            Kind::Notification(_) => Box::pin(async move { Ok(client.notify(&call).await) }),
            Kind::Listen => Box::pin(async move { Ok(client.listen(&call).await) }),
            Kind::Close => Box::pin(async move { Ok(client.close(&call).await) }),
            Kind::Response(id, answer) => {
                let response = Message::Response { id: id.clone(), answer: answer.clone() };
                Box::pin(async move { Ok(client.respond(response, &call).await) })
            }
        }
    }

    async fn request(self: &Arc<Self>, call: &Call) -> Attempt {
        let method = call.method().unwrap_or_default();
        let spoken = Spoken::of(method, call.params());
        let mut live = self.live();
        if method == era::INITIALIZE {
            self.greet(Hello::legacy(call.params()));
            live = self.live();
        } else if spoken.era == Era::Modern && live.as_ref().is_none_or(|it| it.is_legacy_by_default()) {
            self.greet(Hello::modern(call.params()));
            live = self.live();
        }
        let session = match live {
            Some(session) => session,
            None => match Box::pin(self.open(call)).await {
                Ok(session) => session,
                Err(failure) => return failure,
            },
        };
        if session.era == Era::Legacy
            && let Some(refusal) = spoken.unsupported_version()
        {
            Attempt::answered(Err(refusal))
        } else if bridge::handles(method, &spoken, session.era) {
            Box::pin(self.bridge(&session, call, &spoken)).await
        } else {
            session.forward(call, &spoken).await
        }
    }

    async fn notify(self: &Arc<Self>, call: &Call) -> Attempt {
        let method = call.method().unwrap_or_default();
        // The handshake sends its own `initialized`. The id in a caller's cancellation is not the one that
        // the server knows, and could name another call: `Signals::cancel` is the way to cancel.
        if matches!(method, era::INITIALIZED | era::CANCELLED) {
            return Attempt::accepted();
        }
        let session = match self.open(call).await {
            Ok(session) => session,
            Err(failure) => return failure,
        };
        if session.era == Era::Modern && method == "notifications/roots/list_changed" {
            return Attempt::accepted();
        }
        let message = Message::Notification { method: method.into(), params: call.params().clone() };
        session.link.send(&message, &session.head(call.token())).await
    }

    async fn respond(&self, response: Message, call: &Call) -> Attempt {
        match self.live() {
            Some(session) => session.link.send(&response, &session.head(call.token())).await,
            None => Attempt::not_sent(Fault::new(Code::ConnectionLost, "the session that asked has ended")),
        }
    }

    async fn close(&self, call: &Call) -> Attempt {
        if let Some(session) = self.session.swap(None) {
            session.link.hang_up(&session.head(call.token()));
        }
        self.scope.close().await;
        Attempt::accepted()
    }

    fn live(&self) -> Option<Arc<Session<C::Link>>> {
        self.session.load_full().filter(|session| !session.retired.is_cancelled())
    }

    /// Takes the caller's introduction. A server hears one only at the start of a session.
    fn greet(&self, hello: Hello) {
        let mut state = self.state.lock();
        // Stateless callers share the transport, so only the first of them speaks for all.
        if *state.hello == hello || (hello.era == Some(Era::Modern) && state.hello.era.is_some()) {
            return;
        }
        state.hello = Arc::new(hello);
        state.found = None;
        if let Some(session) = self.session.swap(None) {
            session.retired.cancel();
        }
    }

    /// The live session, after a handshake if there is none. A failure is the attempt of `call`.
    async fn open(self: &Arc<Self>, call: &Call) -> Opened<C::Link> {
        call.signals().set_unsent(true);
        let opened = tokio::select! {
            biased;
            () = self.scope.closed.cancelled() => {
                Err(Attempt::not_sent(closed()))
            }
            () = call.signals().cancelled() => Err(Attempt::not_sent(cancelled())),
            opened = self.join_handshake(call.token()) => opened,
        };
        call.signals().set_unsent(false);
        let is_greeting = matches!(call.method(), Some(era::INITIALIZE | era::DISCOVER));
        opened.map_err(|failure| match &failure.evidence {
            // As it is, the error would read as the tool's own.
            Evidence::Answer(Err(error)) if !is_greeting => Attempt::not_sent(
                Fault::new(Code::HandshakeFailed, "the server refused the handshake").saying(error.message()),
            ),
            _ => failure.before_sending(),
        })
    }

    async fn join_handshake(self: &Arc<Self>, token: Option<&Token>) -> Opened<C::Link> {
        loop {
            let (opening, with_our_token) = {
                let mut state = self.state.lock();
                if let Some(session) = self.live() {
                    return Ok(session);
                }
                let under_way = state.opening.as_ref();
                under_way
                    .and_then(|(opening, theirs)| Some((opening.upgrade()?, theirs.as_ref() == token)))
                    .unwrap_or_else(|| (self.start_handshake(&mut state, token), true))
            };
            match opening.await {
                Ok(session) if Arc::ptr_eq(&session.hello, &self.state.lock().hello) => return Ok(session),
                Err(failure) if with_our_token => return Err(failure),
                // Another token's 401 says nothing about ours, and an older hello is not our caller's.
                _ => {}
            }
        }
    }

    fn start_handshake(
        self: &Arc<Self>,
        state: &mut State<C::Link>,
        token: Option<&Token>,
    ) -> Shared<Opening<C::Link>> {
        let lead = state.found.or(state.hello.era).unwrap_or(Era::Legacy);
        let (client, hello, own_token) = (Arc::clone(self), Arc::clone(&state.hello), token.cloned());
        let opening = async move {
            let opened = client.handshake(hello, lead, own_token).await.map(Arc::new);
            let mut state = client.state.lock();
            state.opening = None;
            if let Ok(session) = &opened
                && Arc::ptr_eq(&session.hello, &state.hello)
            {
                state.found = Some(session.era);
                client.session.store(Some(Arc::clone(session)));
            }
            opened
        };
        let opening = opening.boxed().shared();
        state.opening = opening.downgrade().map(|weak| (weak, token.cloned()));
        opening
    }
}
