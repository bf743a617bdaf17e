//! One write, from its admission to the ledger's last word on it.

use std::{panic::AssertUnwindSafe, sync::Arc, time::Duration};

use futures_util::FutureExt;
use surecall_health_core::{
    Attempt, Body, Call, Code, Effect, EffectClass, Fault, Judge, Late, Receipt, Reply, Signals, Status,
    Verdict,
    operation::{Admission, Intent, Mode, Operation},
};
use surecall_ledger::{Ledger, LedgerError, approvals::Claim};
use tokio::time::{Instant, sleep};

use super::{
    Arrived, Journal, JournalLayer, Journaled,
    flights::{Landing, Seat},
};
use crate::send::{Inner, send};

pub(super) struct Write<S> {
    layer: JournalLayer,
    /// Ready for one call.
    inner: S,
    call: Call,
    arrived: Instant,
}

type Ended = (Reply, Option<Arc<Operation>>);

impl<S: Inner> Write<S> {
    pub(super) fn new(layer: JournalLayer, inner: S, call: Call) -> Self {
        let arrived = call.extension::<Arrived>().map_or_else(Instant::now, |it| it.0);
        Self { layer, inner, call, arrived }
    }

    pub(super) async fn run(mut self) -> Reply {
        let journal = self.layer.journal.clone();
        let digests = journal.ledger().digest_key().await.map_err(|error| unrecorded(&error).into());
        let intent = match digests.and_then(|digests| self.layer.writes.intent(&self.call, &digests)) {
            Ok(intent) => intent,
            Err(refused) => return (*refused).into(),
        };
        let mut reply = loop {
            match journal.0.flights.board(intent.identity) {
                Seat::First(flight) => {
                    let (reply, operation) = self.admit(&intent).await;
                    flight.land(|| Landing { arguments: intent.arguments, reply: reply.clone(), operation });
                    break reply;
                }
                Seat::Repeat(first) => {
                    if let Some(reply) = first.landing().await.and_then(|landing| share(landing, &intent)) {
                        break reply;
                    }
                }
            }
        };
        let (named, signals) = (intent.named, self.call.signals().clone());
        reply.receipt = journal.receipt(&reply.verdict, named, signals.clone());
        // Repeats share a late reply, and each signs for it by itself.
        reply.late = reply.late.map(|late| {
            Late::new(late.map(move |mut reply| {
                reply.receipt = journal.receipt(&reply.verdict, named, signals);
                reply
            }))
        });
        reply
    }

    /// Asks the ledger what this write may do, and does it.
    async fn admit(&mut self, intent: &Intent) -> Ended {
        let journal = self.layer.journal.clone();
        loop {
            let claim = self.call.extension::<Claim>().cloned();
            let asked = Intent { waited: self.arrived.elapsed(), ..intent.clone() };
            let verdict = match journal.ledger().begin(asked, claim).await {
                Err(error) => unrecorded(&error),
                Ok(Admission::Hold(verdict)) => verdict,
                Ok(Admission::Join(first)) => match join(&self.layer, *first, intent, &self.call).await {
                    Some(verdict) => verdict,
                    None => continue,
                },
                Ok(Admission::Run(operation, mode)) => {
                    let operation = Arc::from(operation);
                    let reply = self.execute(&operation, mode, intent).await;
                    if mode != Mode::LookAgain
                        || reply.verdict.effect != Effect::None
                        || reply.verdict.code == Some(Code::RepeatHeld)
                    {
                        return (reply, Some(operation));
                    }
                    // The first left no trace, so this one is a new operation, with a grant of its own.
                    if tower::ServiceExt::ready(&mut self.inner).await.is_ok() {
                        continue;
                    }
                    Verdict::not_sent(Code::Unavailable, "the inner service takes no more calls")
                }
            };
            let mut reply = Reply::from(verdict);
            if let Some(id) = reply.verdict.operation.clone().filter(|_| is_kept(&reply.verdict)) {
                journal.0.kept.restore(&id, &mut reply);
            }
            return (reply, None);
        }
    }

    async fn execute(&mut self, operation: &Arc<Operation>, mode: Mode, intent: &Intent) -> Reply {
        let JournalLayer { journal, writes } = &self.layer;
        let journaled = Journaled { operation: operation.clone(), mode, ledger: journal.ledger().clone() };
        let (inner, call) = (&mut self.inner, writes.prepare(self.call.clone(), &operation.intent, intent));
        let attempts = async move {
            match call {
                Ok(call) if writes.verifiable => send(inner, call.with_extension(journaled)).await,
                Ok(call) => journaled.proceed(inner, call).await,
                Err(refused) if mode == Mode::New => (*refused).into(),
                Err(refused) => refused.after_doubt(&Verdict::interrupted()).into(),
            }
        };
        // A verifier that panics must not leave the operation in flight for as long as this process lives.
        let reply = AssertUnwindSafe(attempts).catch_unwind().await;
        let mut reply =
            reply.unwrap_or_else(|_| Verdict::interrupted().into()).map_verdict(|it| operation.label(it));
        if reply.verdict.attempts > 0 {
            reply.verdict.repeat = None;
        }

        let mut word = reply.verdict.clone();
        let reworded = operation.intent.arguments != intent.arguments;
        match &operation.verdict {
            // What other arguments find is no proof that the first call worked.
            Some(last) if reworded && word.effect != Effect::None => {
                reply = operation.told_to_repeat(std::mem::replace(&mut word, last.clone()), false).into();
            }
            Some(last) if mode == Mode::LookOnly && last.status == Status::Failed => {
                journal.0.kept.restore(operation.id(), &mut reply);
            }
            _ => {}
        }

        // It may be sent again before its late answer comes, and then only an effect ends the doubt.
        if operation.intent.class != EffectClass::Write && reply.verdict.status == Status::Uncertain {
            let doubt = reply.verdict.clone();
            reply = reply.after_doubt(&doubt);
        }
        let late = reply.late.take();
        journal.keep(&reply);
        let settled = journal.ledger().settle(operation.id(), word, late.is_some()).await;
        match settled.inspect_err(unsettled).ok().and_then(|settled| settled.verdict) {
            // The late answer to an earlier call came while this one was looking.
            Some(known) if known.is_success() && !reply.verdict.is_success() && !reworded => {
                reply = operation.told_to_repeat(known, true).into();
                journal.0.kept.restore(operation.id(), &mut reply);
            }
            _ => {}
        }
        if let Some(late) = late {
            let listening = tokio::spawn(journal.clone().listen(operation.clone(), late));
            reply.late =
                Some(Late::new(listening.map(|it| it.unwrap_or_else(|_| Verdict::interrupted().into()))));
            if reply.verdict.code == Some(Code::TaskRunning) {
                journal.0.kept.keep(operation.id(), &reply);
            }
        }
        reply
    }
}

/// What a repeat in this process makes of the first one's end. `None` sends it to the ledger itself.
fn share(landing: Landing, intent: &Intent) -> Option<Reply> {
    let Landing { arguments, mut reply, operation } = landing;
    let same = arguments == intent.arguments;
    if !binds(&reply.verdict, same, intent) {
        return None;
    }
    if !same {
        reply.body = Body::None;
    }
    match operation {
        Some(first) => reply.verdict = first.told_to_repeat(reply.verdict, same),
        None if same => {}
        None => return None,
    }
    reply.earlier.clear();
    reply.late.take_if(|_| reply.verdict.code != Some(Code::TaskRunning));
    Some(reply)
}

/// Waits for another process to finish `first`. `None` sends the repeat to the ledger again.
async fn join(layer: &JournalLayer, mut first: Operation, intent: &Intent, call: &Call) -> Option<Verdict> {
    let same = first.intent.arguments == intent.arguments;
    let (started, mut pause) = (Instant::now(), Duration::from_millis(5));
    while first.runner.is_some() {
        if started.elapsed() >= layer.writes.patience || call.signals().is_cancelled() {
            let waited =
                Attempt::lost(Fault::new(Code::Timeout, "another process is still waiting for its answer"));
            return Some(first.told_to_repeat(Judge::default().judge(waited, intent.class).verdict, same));
        }
        sleep(pause).await;
        pause = (pause * 2).min(Duration::from_millis(200));
        if let Ok(current) = layer.journal.ledger().operation(first.id()).await {
            first = current?;
        }
    }
    let verdict = first.verdict.clone().filter(|verdict| binds(verdict, same, intent))?;
    Some(first.told_to_repeat(verdict, same))
}

/// Whether the end of a write that was in flight also answers a repeat that waited for it.
fn binds(first: &Verdict, same: bool, repeat: &Intent) -> bool {
    match first.code {
        // Nobody has looked at the destination yet.
        Some(Code::Interrupted) => false,
        // The repeat was not cancelled.
        Some(Code::Cancelled) if first.effect == Effect::None => false,
        _ => same || (!repeat.named && matches!(first.effect, Effect::Applied | Effect::Partial)),
    }
}

/// Whether a later repeat is told this verdict in place of running.
fn is_kept(verdict: &Verdict) -> bool {
    matches!(verdict.effect, Effect::Applied | Effect::Partial) || verdict.code == Some(Code::TaskRunning)
}

impl Journal {
    fn ledger(&self) -> &Ledger {
        &self.0.ledger
    }

    fn keep(&self, reply: &Reply) {
        if let Some(id) = &reply.verdict.operation
            && is_kept(&reply.verdict)
            && !matches!(reply.body, Body::None)
        {
            self.0.kept.keep(id, reply);
        }
    }

    /// Waits for an open attempt to end, and lets that settle the operation.
    async fn listen(self, operation: Arc<Operation>, late: Late<Reply>) -> Reply {
        let reply = AssertUnwindSafe(late).catch_unwind().await;
        let reply =
            reply.unwrap_or_else(|_| Verdict::interrupted().into()).map_verdict(|it| operation.label(it));
        self.0.kept.keep(operation.id(), &reply);
        let _ = self.ledger().settle_late(operation.id(), reply.verdict.clone()).await.inspect_err(unsettled);
        reply
    }

    fn receipt(&self, verdict: &Verdict, named: bool, signals: Signals) -> Option<Receipt> {
        let (journal, id) = (self.clone(), verdict.operation.clone().filter(|_| verdict.is_success())?);
        Some(Receipt::retractable(move |heard| {
            if !heard {
                signals.cancel();
                journal.ledger().unheard(&id);
            // A name is answered from the journal for good, and a caller that cancelled ignores the answer.
            } else if !named && !signals.is_cancelled() {
                journal.ledger().heard(&id);
                journal.0.kept.forget(&id);
            }
        }))
    }
}

fn unrecorded(error: &LedgerError) -> Verdict {
    Verdict::not_sent(
        Code::LedgerUnavailable,
        format!("a write is not sent unless it is recorded first, and {error}"),
    )
}

/// The ledger keeps trying. Until it succeeds the operation stays in flight, which holds its repeats.
fn unsettled(error: &LedgerError) {
    tracing::warn!(%error, "the end of a write is not recorded yet");
}
