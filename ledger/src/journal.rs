//! The journal of writes: the rules of [`surecall_health_core::operation`], each in one transaction.

mod log;
mod recent;
mod record;
mod stored;
mod summary;
mod table;
#[cfg(test)]
pub(crate) mod tests;

use std::{sync::Arc, time::Instant};

use surecall_health_core::{
    Baseline, Code, Timestamp, Verdict,
    operation::{Admission, Intent, Mode, Operation, Owner, Resolution},
};

#[cfg(any(test, feature = "postgres"))]
pub(crate) use self::log::empty as empty_log;
use self::stored::{Past, Stored};
pub(crate) use self::{
    log::{Log, SCHEMA as LOG, write as write_log},
    stored::{find, newest, prune},
    table::{IDS_BY_BYTES, SCHEMA, STANDING},
};
use crate::{
    Ledger, approvals,
    error::Result,
    events, job,
    sql::{Access, Tx},
};

impl Ledger {
    /// Decides what a write may do, given the last one like it.
    ///
    /// Checking for a repeat, consuming the grant that `claim` asks for and recording the intent are one
    /// transaction, which is on disk when this returns. After [`Admission::Run`] the caller must
    /// [`settle`](Self::settle) the operation. After an error it must send nothing.
    pub async fn begin(&self, mut intent: Intent, claim: Option<approvals::Claim>) -> Result<Admission> {
        let queued = self.store().clock().now();
        let admit = move |tx: &mut Tx<'_>| {
            intent.waited += tx.began().since(queued);
            let now = tx.now();
            let past = Past::before(tx, &intent)?;
            let admission = match (intent.admit(past.operation(tx)?, tx.me(), now), claim) {
                (Admission::Run(operation, mode), Some(claim)) => {
                    approvals::claim(tx, &claim, operation, mode, now)?
                }
                (admission, _) => admission,
            };
            if let Admission::Run(operation, _) = &admission {
                tx.announce()?;
                past.follow_with(tx, operation)?;
            }
            Ok(admission)
        };
        // A commit that was not confirmed may have been made, and nobody is going to run that operation.
        let (job, admission) = job::request(Access::Synced, admit, |unconfirmed| match unconfirmed? {
            Admission::Run(operation, mode) => Some(job::debt(move |tx| abandon(tx, &operation, mode))),
            Admission::Join(_) | Admission::Hold(_) => None,
        });
        self.submit(job);
        admission.await
    }

    /// The operation with this id. One whose process has died is uncertain.
    pub async fn operation(&self, id: &str) -> Result<Option<Operation>> {
        let id = id.to_owned();
        self.transact(Access::Read, move |tx| find(tx, &id)).await
    }

    /// The operations that may or may not have happened, oldest first.
    pub async fn operations_in_doubt(&self) -> Result<Vec<Operation>> {
        let mut operations = self.query(stored::open).await?;
        operations.retain(Operation::is_in_doubt);
        Ok(operations)
    }

    /// Notes what the destination held before the write.
    pub async fn note_baseline(&self, id: &str, baseline: Baseline) -> Result<()> {
        let id = id.to_owned();
        let note = move |tx: &mut Tx<'_>| {
            let mut stored = Stored::get(tx, &id)?;
            stored.operation.baseline = baseline;
            stored.save(tx).map(drop)
        };
        self.transact(Access::Write, note).await
    }

    /// Ends this process's run of an operation. With `still_open`, it goes on listening for a late answer.
    ///
    /// If the store is out of order, this fails and the verdict is recorded once it is back.
    pub async fn settle(&self, id: &str, verdict: Verdict, still_open: bool) -> Result<Operation> {
        let end_run = move |operation: &mut Operation, me: &Owner, now| {
            if operation.runner.as_ref() == Some(me) {
                operation.settle(verdict.clone(), still_open, now);
            } else {
                // This process was taken for dead. Its word is a late one, and ends nobody else's work.
                let listener = operation.listener.take();
                operation.settle_late(verdict.clone(), now);
                operation.listener = listener;
            }
        };
        self.conclude(id, end_run).await
    }

    /// Records how the attempt that was left open has ended. It outlasts an outage, like `settle`.
    pub async fn settle_late(&self, id: &str, verdict: Verdict) -> Result<Operation> {
        self.conclude(id, move |operation: &mut Operation, _: &Owner, now| {
            operation.settle_late(verdict.clone(), now)
        })
        .await
    }

    /// Notes that a caller was told of an operation's success, so that the next one like it is new.
    pub fn heard(&self, id: &str) {
        let id = id.to_owned();
        self.submit(job::debt(move |tx| stored::mark_heard(tx, &id, true)));
    }

    /// Takes [`heard`](Self::heard) back.
    pub fn unheard(&self, id: &str) {
        let id = id.to_owned();
        self.submit(job::debt(move |tx| stored::mark_heard(tx, &id, false)));
    }

    /// Takes a person's word on whether an operation happened.
    pub async fn resolve(&self, id: &str, resolution: Resolution) -> Result<Operation> {
        let id = id.to_owned();
        let resolve = move |tx: &mut Tx<'_>| {
            let mut stored = Stored::get(tx, &id)?;
            stored.operation.resolve(resolution, tx.now())?;
            events::resolved(tx, &stored.operation, tx.now())?;
            save_verdict(tx, stored)
        };
        self.transact(Access::Synced, resolve).await
    }

    /// Applies a `rule` that gives an operation its verdict, now or after an outage.
    async fn conclude<R>(&self, id: &str, rule: R) -> Result<Operation>
    where
        R: Fn(&mut Operation, &Owner, Timestamp) + Send + Sync + 'static,
    {
        let (id, clock) = (id.to_owned(), self.store().clock());
        let apply = Arc::new(move |tx: &mut Tx<'_>, told: Option<Instant>| {
            let mut stored = Stored::get(tx, &id)?;
            rule(&mut stored.operation, tx.me(), told.map_or(tx.now(), |told| tx.began().time_of(told)));
            save_verdict(tx, stored)
        });
        let again = apply.clone();
        // The caller goes on, so the verdict dates from now. Any later, and a deliberate repeat would
        // seem to overlap the operation.
        let repair = move |_| {
            let told = clock.now();
            Some(job::debt(move |tx| again(tx, Some(told)).map(drop)))
        };
        let (job, operation) = job::request(Access::Write, move |tx| apply(tx, None), repair);
        self.submit(job);
        operation.await
    }
}

fn save_verdict(tx: &mut Tx<'_>, stored: Stored) -> Result<Operation> {
    if stored.operation.approval.is_some() {
        approvals::settled(tx, &stored.operation, tx.now())?;
    }
    stored.save(tx)
}

/// Lets go of an operation that was admitted, if that was committed, though its caller was refused.
fn abandon(tx: &mut Tx<'_>, admitted: &Operation, mode: Mode) -> Result<()> {
    let stored = Stored::find(tx, admitted.id())?;
    let Some(mut stored) = stored.filter(|it| it.operation.runner == admitted.runner) else { return Ok(()) };
    if mode == Mode::New {
        let unsent = Verdict::not_sent(Code::LedgerUnavailable, "the state did not confirm its record");
        stored.operation.settle(unsent, false, tx.now());
        save_verdict(tx, stored).map(drop)
    } else {
        stored.operation.runner = None;
        stored.save(tx).map(drop)
    }
}
