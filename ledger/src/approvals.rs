//! Approval requests, decisions and grants: the transitions of [`surecall_approvals`], each in one
//! transaction with its entries in the audit.

mod admit;
mod chain;
mod table;
#[cfg(test)]
mod tests;
mod tools;

pub use surecall_approvals::Claim;
use surecall_approvals::{
    Decision, Refusal, Request,
    stats::{Stats, Tally},
};
use surecall_health_core::{Timestamp, text::one_line};

pub use self::chain::AuditQuery;
pub(crate) use self::{admit::claim, chain::settled, table::prune};
use crate::{
    Ledger, LedgerError,
    error::Result,
    sql::{Access, Tx},
};

/// A request is its `body`, and an entry of the audit too. The other columns are for finding them.
pub(crate) const SCHEMA: &str = "
CREATE TABLE approvals (
    seq SERIAL_KEY,
    id TEXT NOT NULL UNIQUE,
    subject BYTEA NOT NULL,
    agent TEXT NOT NULL,
    server TEXT NOT NULL,
    tool TEXT NOT NULL,
    state TEXT NOT NULL,
    made_at BIGINT NOT NULL,
    due_at BIGINT,
    idle_from BIGINT,
    needs_notice BIGINT NOT NULL,
    awaits_review BIGINT NOT NULL,
    body TEXT NOT NULL
);
CREATE INDEX approvals_by_subject ON approvals (subject, seq);
CREATE INDEX approvals_by_tool ON approvals (server, tool, seq);
CREATE INDEX approvals_by_state ON approvals (state, agent);
CREATE INDEX approvals_by_time ON approvals (made_at);
CREATE INDEX approvals_due ON approvals (due_at) WHERE due_at IS NOT NULL;
CREATE INDEX approvals_idle ON approvals (idle_from) WHERE idle_from IS NOT NULL;
CREATE INDEX approvals_to_notify ON approvals (seq) WHERE needs_notice = 1;
CREATE INDEX approvals_to_review ON approvals (seq) WHERE awaits_review = 1;

CREATE TABLE approval_audit (
    id BIGINT PRIMARY KEY,
    hash BYTEA NOT NULL,
    made_at BIGINT NOT NULL,
    request TEXT,
    operation TEXT,
    body TEXT NOT NULL
);
CREATE INDEX approval_audit_by_request ON approval_audit (request, id);
CREATE INDEX approval_audit_by_operation ON approval_audit (operation, id) WHERE operation IS NOT NULL;
CREATE INDEX approval_audit_runs ON approval_audit (made_at) WHERE operation IS NOT NULL;

CREATE TABLE destructive_tools (
    server TEXT NOT NULL,
    tool TEXT NOT NULL,
    destructive_as TEXT NOT NULL,
    harmless_as TEXT,
    PRIMARY KEY (server, tool)
);
";

/// The tables that a copy of the state takes along.
#[cfg(any(feature = "postgres", feature = "simulation"))]
pub(crate) const TABLES: &[&str] = &["approvals", "approval_audit", "destructive_tools"];

/// The reviewers' side of a [`Ledger`].
///
/// ```
/// # use surecall_approvals::{Decision, Reviewer};
/// # use surecall_ledger::{Ledger, approvals::Filter};
/// # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
/// let approvals = Ledger::memory().approvals();
/// for request in approvals.list(Filter::Pending, 20).await? {
///     println!("{request}");
///     let decision = Decision::approve(Reviewer::new("alice")).having_seen(request.fingerprint());
///     approvals.decide(&request.id, decision).await?;
/// }
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
pub struct Approvals(Ledger);

/// Which requests to list.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Filter {
    /// Those that wait for people, oldest first.
    Pending,
    /// Those with a live grant, used or not, oldest first.
    Granted,
    /// Those whose break-glass review is open, oldest first.
    AwaitingReview,
    /// Every one, newest first.
    All,
}

/// Why a reviewer's command was not carried out. Nothing has changed.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ApprovalError {
    /// No request has this id.
    #[error("no request has the id `{0}`; `surecall approvals list --all` shows them")]
    UnknownRequest(String),
    /// The tool is not remembered as destructive.
    #[error("`{0}` has not been seen as destructive, so there is nothing to accept")]
    UnknownTool(String),
    /// The request does not allow it.
    #[error("request {id} was left as it is: {refusal}")]
    Refused {
        /// The request's id.
        id: String,
        /// Why.
        refusal: Refusal,
    },
    /// The audit was tampered with.
    #[error(transparent)]
    Broken(#[from] surecall_approvals::audit::Broken),
    /// The state could not be read or written.
    #[error(transparent)]
    Ledger(#[from] LedgerError),
}

impl Ledger {
    /// The requests, decisions and audit in this state.
    pub fn approvals(&self) -> Approvals {
        Approvals(self.clone())
    }
}

impl Approvals {
    /// Up to `limit` requests.
    pub async fn list(&self, filter: Filter, limit: usize) -> Result<Vec<Request>> {
        self.catch_up().await?;
        self.0.query(move |tx| table::list(tx, filter, limit.min(u32::MAX as usize))).await
    }

    /// The request with this id, as it stands now.
    pub async fn get(&self, id: &str) -> Result<Request, ApprovalError> {
        let id = id.to_owned();
        let read = move |tx: &mut Tx<'_>| {
            Ok(find(tx, &id)?.map(|mut request| {
                request.advance(tx.now());
                request.take_events();
                request
            }))
        };
        self.0.transact(Access::Read, read).await?
    }

    /// Takes a person's decision, and returns the request as it then stands.
    pub async fn decide(&self, id: &str, decision: Decision) -> Result<Request, ApprovalError> {
        self.change(id, move |request, now| request.decide(&decision, now)).await
    }

    /// Takes the answer that the client's own user gave. See [`Request::answer`].
    pub async fn answer(&self, id: &str, agrees: bool) -> Result<Request, ApprovalError> {
        self.change(id, move |request, now| request.answer(agrees, now)).await
    }

    /// Some of a server's requests whose newest panel has yet to be told.
    pub async fn unannounced(&self, server: &str) -> Result<Vec<Request>> {
        self.catch_up().await?;
        let server = server.to_owned();
        self.0.transact(Access::Read, move |tx| table::to_notify(tx, &server)).await
    }

    /// Notes that the reviewers of `request` have been told of it.
    pub async fn announced(&self, request: &Request) -> Result<(), ApprovalError> {
        let escalations = request.escalations;
        let note = move |request: &mut Request, _| {
            request.noticed(escalations);
            Ok(())
        };
        self.change(&request.id, note).await.map(drop)
    }

    /// The figures since a time, with up to `sample` decisions picked at random.
    pub async fn stats(&self, since: Timestamp, sample: usize) -> Result<Stats> {
        self.catch_up().await?;
        let add_up = move |tx: &mut Tx<'_>| {
            let mut tally = Tally::default();
            let requests = "SELECT body FROM approvals WHERE made_at >= ?1";
            tx.each(requests, &[&since], |row| row.json(0).map(|request| tally.request(&request)))?;
            let runs =
                "SELECT body FROM approval_audit WHERE operation IS NOT NULL AND made_at >= ?1 ORDER BY id";
            tx.each(runs, &[&since], |row| row.json(0).map(|event| tally.event(event)))?;
            Ok(tally.finish(sample, fastrand::u64(..)))
        };
        self.0.query(add_up).await
    }

    /// Records the deadlines that have passed. Grants do not depend on this: each checks its own.
    async fn catch_up(&self) -> Result<()> {
        while !self.0.transact(Access::Read, table::due).await?.is_empty() {
            self.0.transact(Access::Write, table::advance_due).await?;
        }
        Ok(())
    }

    async fn change(
        &self,
        id: &str,
        transition: impl FnOnce(&mut Request, Timestamp) -> Result<(), Refusal> + Send + 'static,
    ) -> Result<Request, ApprovalError> {
        let id = id.to_owned();
        let apply = move |tx: &mut Tx<'_>| {
            let mut changed =
                find(tx, &id)?.and_then(|mut request| match transition(&mut request, tx.now()) {
                    Ok(()) => Ok(request),
                    Err(refusal) => Err(ApprovalError::Refused { id: request.id, refusal }),
                });
            if let Ok(request) = &mut changed {
                table::save(tx, request)?;
            }
            Ok(changed)
        };
        self.0.transact(Access::Synced, apply).await?
    }
}

/// The request that a person names.
fn find(tx: &mut Tx<'_>, id: &str) -> Result<Result<Request, ApprovalError>> {
    let id = one_line(id);
    Ok(table::find(tx, &id)?.ok_or(ApprovalError::UnknownRequest(id)))
}
