//! Records each write before it leaves, and holds its repeats.

mod flights;
mod intent;
mod kept;
mod write;

use std::{
    fmt,
    sync::Arc,
    task::{Context, Poll},
};

use futures_util::future::{BoxFuture, Either};
use surecall_health_core::{
    Baseline, Call, Effect, EffectClass, Reply, Verdict,
    operation::{Mode, Operation},
};
use surecall_ledger::{Ledger, approvals::Claim};
use tower::{Layer, Service};
use tracing::Instrument;

pub use self::intent::Writes;
use self::{flights::Flights, kept::Kept, write::Write};
use crate::send::{Inner, send, take_ready};

/// A ledger, with the writes that this process has in flight on it. Clones share both.
///
/// ```
/// # use surecall_tower_layers::{Journal, Writes};
/// let journal = Journal::new(surecall_ledger::Ledger::memory());
/// let layer = journal.layer(Writes::new("support-bot", "desk"));
/// ```
#[derive(Clone, Debug)]
pub struct Journal(Arc<Shared>);

#[derive(Debug)]
struct Shared {
    ledger: Ledger,
    flights: Flights,
    kept: Kept,
}

impl Journal {
    /// A journal that keeps its operations in `ledger`.
    pub fn new(ledger: Ledger) -> Self {
        Self(Arc::new(Shared { ledger, flights: Flights::default(), kept: Kept::default() }))
    }

    /// The layer for one tool, or for several that share their settings.
    pub fn layer(&self, writes: Writes) -> JournalLayer {
        JournalLayer { journal: self.clone(), writes: Arc::new(writes) }
    }

    /// Waits for the writes that are in flight now, with or without their callers.
    pub async fn drain(&self) {
        self.0.flights.drain().await;
    }
}

/// Journals writes, and runs each in a task of its own so that it outlives its caller. Reads pass by.
#[derive(Clone, Debug)]
pub struct JournalLayer {
    journal: Journal,
    writes: Arc<Writes>,
}

impl<S> Layer<S> for JournalLayer {
    type Service = Journaling<S>;

    fn layer(&self, inner: S) -> Journaling<S> {
        Journaling { inner, settings: self.clone() }
    }
}

/// The service of [`JournalLayer`].
#[derive(Clone, Debug)]
pub struct Journaling<S> {
    inner: S,
    settings: JournalLayer,
}

impl<S: Inner> Service<Call> for Journaling<S> {
    type Response = Reply;
    type Error = S::Error;
    type Future = Either<S::Future, BoxFuture<'static, Result<Reply, S::Error>>>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.inner.poll_ready(cx)
    }

    fn call(&mut self, call: Call) -> Self::Future {
        // A gated read is journaled too, because that is where its grant is consumed.
        if call.class() == EffectClass::Read && call.extension::<Claim>().is_none() {
            return Either::Left(self.inner.call(call));
        }
        let deferred = call.extension::<DeferReceipt>().is_some();
        let abandoned = call.extension::<Abandoned>().cloned();
        let write = Write::new(self.settings.clone(), take_ready(&mut self.inner), call);
        Either::Right(Box::pin(async move {
            // Boxed, or it would be copied several times on its way into the task.
            let task = Box::pin(async move { Parcel { reply: Some(write.run().await), abandoned } });
            let parcel = tokio::spawn(task.in_current_span()).await;
            let mut reply = parcel
                .ok()
                .and_then(|mut it| it.reply.take())
                .unwrap_or_else(|| Verdict::interrupted().into());
            if let Some(receipt) = reply.receipt.take_if(|_| !deferred) {
                receipt.heard();
            }
            Ok(reply)
        }))
    }
}

/// A call extension for a caller that passes the reply on, as a proxy does. It then gets a
/// [`Receipt`](surecall_health_core::Receipt) to sign. Without this, a reply that is taken counts as heard.
#[derive(Clone, Copy, Debug)]
pub struct DeferReceipt;

/// A call extension for a call that was held up on its way to the journal: when its caller made it. It
/// joins an identical write that was in flight then, even if that one has ended since.
#[derive(Clone, Copy, Debug)]
pub struct Arrived(pub tokio::time::Instant);

/// A call extension that is given the reply of a write whose caller went away.
#[derive(Clone)]
pub struct Abandoned(pub Arc<dyn Fn(Reply) + Send + Sync>);

impl fmt::Debug for Abandoned {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Abandoned(..)")
    }
}

/// A reply on its way from the write's task to a caller that may be gone.
struct Parcel {
    reply: Option<Reply>,
    abandoned: Option<Abandoned>,
}

impl Drop for Parcel {
    fn drop(&mut self) {
        if let Some((reply, abandoned)) = self.reply.take().zip(self.abandoned.take()) {
            (abandoned.0)(reply);
        }
    }
}

/// The call extension by which the journal hands `verify` the operation.
#[derive(Clone)]
pub(crate) struct Journaled {
    pub(crate) operation: Arc<Operation>,
    pub(crate) mode: Mode,
    ledger: Ledger,
}

impl Journaled {
    /// Sends the call if the operation's past allows it. If not, the reply is its last verdict.
    pub(crate) async fn proceed(&self, inner: &mut impl Inner, call: Call) -> Reply {
        let Some(last) = &self.operation.verdict else { return send(inner, call).await };
        match self.mode {
            Mode::New | Mode::Continue if last.effect == Effect::None => send(inner, call).await,
            Mode::New | Mode::Continue => send(inner, call).await.after_doubt(&Verdict::interrupted()),
            Mode::Reconcile if call.class() != EffectClass::Write => {
                send(inner, call).await.after_doubt(last)
            }
            Mode::Reconcile | Mode::LookOnly | Mode::LookAgain => {
                self.operation.told_to_repeat(last.clone(), true).into()
            }
        }
    }

    /// A baseline that is lost reads as unknown, which verifies nothing, so the write may go on without it.
    pub(crate) async fn note_baseline(&self, baseline: Baseline) {
        if let Err(error) = self.ledger.note_baseline(self.operation.id(), baseline).await {
            tracing::warn!(%error, "what the destination held before a write was not recorded");
        }
    }
}
