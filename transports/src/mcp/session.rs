//! One agreed session: its requests, their cancellation, and its end.

use std::{borrow::Cow, pin::pin, sync::Arc, time::Duration};

use arc_swap::ArcSwap;
use http::HeaderValue;
use surecall_health_core::{
    Attempt, Call, Code, Evidence, Fault, Json, Message, Object, RpcError, Signals, Token,
};
use tokio_util::sync::CancellationToken;

use super::{
    Ear, Head, Link, Request, Scope,
    era::{self, Era, Hello, Spoken},
};
use crate::error::cancelled;

/// How long a silent call outlasts its session. Its own refusal, which is safe to resend, may be on the way.
const LAST_WORD: Duration = Duration::from_secs(3);

pub(super) struct Session<L: Link> {
    pub(super) link: L,
    pub(super) era: Era,
    pub(super) hello: Arc<Hello>,
    /// The server's answer to `initialize` or `server/discover`.
    pub(super) introduction: Object,
    /// The `_meta` that a modern server needs on a legacy request.
    pub(super) stamp: ArcSwap<Json>,
    /// Fires once new calls must use another session. Those under way may still finish.
    pub(super) retired: CancellationToken,
    /// Held by whoever has the session's one standalone stream open.
    pub(super) stream: tokio::sync::Mutex<()>,
    /// As in the handshake.
    pub(super) first_head: Head,
    scope: Arc<Scope>,
}

impl<L: Link> Session<L> {
    pub(super) fn new(
        link: L,
        scope: Arc<Scope>,
        hello: Arc<Hello>,
        introduction: Object,
        head: Head,
    ) -> Self {
        Self {
            era: head.era,
            stamp: ArcSwap::from_pointee(hello.stamp().into()),
            retired: link.ended().child_token(),
            stream: tokio::sync::Mutex::default(),
            first_head: head,
            link,
            hello,
            introduction,
            scope,
        }
    }

    /// Whether the server might have been modern, had a modern caller been known.
    pub(super) fn is_legacy_by_default(&self) -> bool {
        self.era == Era::Legacy && self.hello.era.is_none()
    }

    pub(super) fn head(&self, token: Option<&Token>) -> Head {
        Head { era: self.era, version: self.first_head.version.clone(), token: token.cloned() }
    }

    /// Sends the caller's request, translated if the server is of the other era.
    pub(super) async fn forward(&self, call: &Call, spoken: &Spoken) -> Attempt {
        let (method, mut head) = (call.method().unwrap_or_default(), self.head(call.token()));
        let mut ear = Ear::new(call.signals().clone());
        let mut params = Cow::Borrowed(call.params());
        match (spoken.era, self.era) {
            (Era::Legacy, Era::Legacy) => {}
            (Era::Legacy, Era::Modern) => params = Cow::Owned(era::stamped(&params, &self.stamp.load())),
            (Era::Modern, Era::Legacy) => {
                ear = ear.across_eras(spoken.meta.get(era::LOG_LEVEL));
                params = Cow::Owned(era::unstamped(&params));
            }
            (Era::Modern, Era::Modern) => match spoken.meta.get(era::VERSION) {
                // The header must match the body, whichever version the caller chose.
                Some(version) => {
                    head.version = version.as_text().and_then(|it| HeaderValue::from_str(&it).ok())
                }
                None => params = Cow::Owned(era::stamped(&params, &self.stamp.load())),
            },
        }
        let _tracked = self.scope.inbox.track_progress(&spoken.meta, &mut params, &mut ear);
        let mut attempt = self.exchange(method, &params, &head, &ear).await;
        if spoken.era != self.era {
            era::translate(&mut attempt, method, spoken.era, &self.introduction);
        }
        attempt
    }

    /// Sends a request of our own, in the server's era.
    pub(super) async fn ask(
        &self,
        method: &str,
        params: Object,
        token: Option<&Token>,
        ear: &Ear,
    ) -> Attempt {
        let params = match self.era {
            Era::Legacy => params,
            Era::Modern => era::stamped(&params, &self.stamp.load()),
        };
        self.exchange(method, &params, &self.head(token), ear).await
    }

    async fn exchange(&self, method: &str, params: &Object, head: &Head, ear: &Ear) -> Attempt {
        let signals = ear.signals();
        if signals.is_cancelled() {
            return Attempt::not_sent(cancelled());
        }
        let (id, progress) = (self.scope.next_id(), signals.progress());
        let closing_cancels = L::STREAM_PER_REQUEST && self.era == Era::Modern;
        // Declared before the request, so that it sees whether the request had left when that was dropped.
        let mut unanswered = Unanswered { link: &self.link, id, head, signals, settled: closing_cancels };
        let outcome = {
            let mut request = pin!(self.link.request(Request { id, method, params, head, ear }));
            let cancellation = async {
                signals.cancelled().await;
                if !(closing_cancels || signals.is_unsent() || method == era::LISTEN) {
                    // The answer may cross the cancellation, and would still tell what happened.
                    unanswered.cancel();
                    std::future::pending::<()>().await;
                }
            };
            tokio::select! {
                biased;
                attempt = &mut request => Ok(if signals.is_cancelled() { cut_short(attempt) } else { attempt }),
                () = cancellation => Err(cancelled()),
                () = self.abandons(signals) => {
                    Err(Fault::new(Code::ConnectionLost, "the session ended before the answer came"))
                }
            }
        };
        unanswered.settled |= outcome.is_ok();
        let mut attempt = outcome.unwrap_or_else(|fault| {
            if signals.is_unsent() { Attempt::not_sent(fault) } else { Attempt::lost(fault) }
        });
        drop(unanswered);
        signals.set_unsent(false);
        attempt.started |= signals.progress() > progress;
        attempt
    }

    /// Waits until the link has ended and the call has gone quiet.
    async fn abandons(&self, signals: &Signals) {
        self.link.ended().cancelled().await;
        let mut seen = None;
        while seen.replace(signals.progress()) != Some(signals.progress()) {
            Box::pin(tokio::time::sleep(LAST_WORD)).await;
        }
    }
}

/// Servers confirm a cancellation with an error, which does not say how far the tool had got.
fn cut_short(attempt: Attempt) -> Attempt {
    let Evidence::Answer(Err(error)) = &attempt.evidence else { return attempt };
    match error.code() {
        Some(RpcError::METHOD_NOT_FOUND | RpcError::INVALID_PARAMS) => attempt,
        _ => Attempt::lost(cancelled()),
    }
}

impl<L: Link> Drop for Session<L> {
    fn drop(&mut self) {
        self.link.hang_up(&self.first_head);
    }
}

/// Tells the server, once, that nobody waits for a request any more.
struct Unanswered<'a, L: Link> {
    link: &'a L,
    id: i64,
    head: &'a Head,
    signals: &'a Signals,
    settled: bool,
}

impl<L: Link> Unanswered<'_, L> {
    fn cancel(&mut self) {
        if !std::mem::replace(&mut self.settled, true) && !self.signals.is_unsent() {
            let params = Object::new().with("requestId", self.id);
            self.link
                .send_detached(&Message::Notification { method: era::CANCELLED.into(), params }, self.head);
        }
    }
}

impl<L: Link> Drop for Unanswered<'_, L> {
    fn drop(&mut self) {
        self.cancel();
    }
}
