//! The journal of writes: the rules of [`surecall_health_core::operation`], each in one transaction.

mod table;
#[cfg(test)]
pub(crate) mod tests;

use std::time::Instant;

use surecall_health_core::{
    Baseline, Code, Timestamp, Verdict,
    operation::{Admission, Intent, Mode, Operation, Owner, Resolution},
};

pub(crate) use self::table::{SCHEMA, STANDING, find, newest, prune};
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
            let last = last_like(tx, &intent)?;
            let last_id = last.as_ref().map(|last| last.id().to_owned());
            let admission = match (intent.admit(last, tx.me(), now), claim) {
                (Admission::Run(operation, mode), Some(claim)) => {
                    approvals::claim(tx, &claim, operation, mode, now)?
                }
                (admission, _) => admission,
            };
            if let Admission::Run(operation, _) = &admission {
                tx.announce()?;
                match last_id {
                    Some(id) if id == operation.id() => table::update(tx, operation)?,
                    Some(id) => table::supersede(tx, &id).and_then(|()| table::insert(tx, operation))?,
                    None => table::insert(tx, operation)?,
                }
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
        self.transact(Access::Read, move |tx| table::find(tx, &id)).await
    }

    /// The operations that may or may not have happened, oldest first.
    pub async fn operations_in_doubt(&self) -> Result<Vec<Operation>> {
        let mut operations = self.query(table::open).await?;
        operations.retain(Operation::is_in_doubt);
        Ok(operations)
    }

    /// Notes what the destination held before the write.
    pub async fn note_baseline(&self, id: &str, baseline: Baseline) -> Result<()> {
        let id = id.to_owned();
        let note = move |tx: &mut Tx<'_>| {
            let mut operation = table::get(tx, &id)?;
            operation.baseline = baseline;
            table::update(tx, &operation)
        };
        self.transact(Access::Write, note).await
    }

    /// Ends this process's run of an operation. With `still_open`, it goes on listening for a late answer.
    ///
    /// If the store is out of order, this fails and the verdict is recorded once it is back.
    pub async fn settle(&self, id: &str, verdict: Verdict, still_open: bool) -> Result<Operation> {
        self.conclude(id, end_run(verdict, still_open)).await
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
        self.submit(job::debt(move |tx| table::mark_heard(tx, &id)));
    }

    /// Takes [`heard`](Self::heard) back.
    pub fn unheard(&self, id: &str) {
        let id = id.to_owned();
        self.submit(job::debt(move |tx| table::mark_unheard(tx, &id)));
    }

    /// Takes a person's word on whether an operation happened.
    pub async fn resolve(&self, id: &str, resolution: Resolution) -> Result<Operation> {
        let id = id.to_owned();
        let resolve = move |tx: &mut Tx<'_>| {
            let mut operation = table::get(tx, &id)?;
            operation.resolve(resolution, tx.now())?;
            events::resolved(tx, &operation, tx.now())?;
            save_verdict(tx, &operation)?;
            Ok(operation)
        };
        self.transact(Access::Synced, resolve).await
    }

    /// Applies a `rule` that gives an operation its verdict, now or after an outage.
    async fn conclude(&self, id: &str, rule: impl Rule) -> Result<Operation> {
        let (id, clock) = (id.to_owned(), self.store().clock());
        let apply = move |tx: &mut Tx<'_>, told: Option<Instant>| {
            let mut operation = table::get(tx, &id)?;
            rule(&mut operation, tx.me(), told.map_or(tx.now(), |told| tx.began().time_of(told)));
            save_verdict(tx, &operation)?;
            Ok(operation)
        };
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

/// What this process does to an operation, at a given time.
trait Rule: Fn(&mut Operation, &Owner, Timestamp) + Clone + Send + 'static {}

impl<R: Fn(&mut Operation, &Owner, Timestamp) + Clone + Send + 'static> Rule for R {}

fn end_run(verdict: Verdict, still_open: bool) -> impl Rule {
    move |operation: &mut Operation, me: &Owner, now| {
        if operation.runner.as_ref() == Some(me) {
            operation.settle(verdict.clone(), still_open, now);
        } else {
            // This process was taken for dead. Its word is a late one, and ends nobody else's work.
            let listener = operation.listener.take();
            operation.settle_late(verdict.clone(), now);
            operation.listener = listener;
        }
    }
}

/// The operation that decides what `intent` may do. A success that was heard matters only to a caller
/// who asked before it came.
fn last_like(tx: &mut Tx<'_>, intent: &Intent) -> Result<Option<Operation>> {
    match table::newest(tx, intent.identity)? {
        None if !intent.waited.is_zero() => table::heard_in(tx, intent.identity, intent.waited),
        last => Ok(last),
    }
}

fn save_verdict(tx: &mut Tx<'_>, operation: &Operation) -> Result<()> {
    if operation.approval.is_some() {
        approvals::settled(tx, operation, tx.now())?;
    }
    table::update(tx, operation)
}

/// Lets go of an operation that was admitted, if that was committed, though its caller was refused.
fn abandon(tx: &mut Tx<'_>, admitted: &Operation, mode: Mode) -> Result<()> {
    let stored = table::find(tx, admitted.id())?;
    let Some(mut operation) = stored.filter(|stored| stored.runner == admitted.runner) else { return Ok(()) };
    if mode == Mode::New {
        let unsent = Verdict::not_sent(Code::LedgerUnavailable, "the state did not confirm its record");
        operation.settle(unsent, false, tx.now());
        save_verdict(tx, &operation)
    } else {
        operation.runner = None;
        table::update(tx, &operation)
    }
}
