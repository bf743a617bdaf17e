//! How the audit is stored. Nothing here updates or deletes an entry.

use surecall_approvals::audit::{Broken, Entry, Event, Head};
use surecall_health_core::{Timestamp, operation::Operation, text::one_line};

use super::{ApprovalError, Approvals};
use crate::{
    error::Result,
    sql::{Row, Tx},
};

/// Which entries of the audit to read.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AuditQuery {
    /// Only those of this request.
    pub request: Option<String>,
    /// Only those before the entry with this id, to page back.
    pub before: Option<u64>,
    /// The most to return.
    pub limit: u32,
}

impl Default for AuditQuery {
    fn default() -> Self {
        Self { request: None, before: None, limit: 100 }
    }
}

impl Approvals {
    /// Entries of the audit, newest first.
    pub async fn audit(&self, query: AuditQuery) -> Result<Vec<Entry>> {
        self.catch_up().await?;
        let before = query.before.and_then(|id| i64::try_from(id).ok()).unwrap_or(i64::MAX);
        let page = move |tx: &mut Tx<'_>| match query.request.as_deref().map(one_line) {
            Some(request) => {
                let sql = "
                    SELECT id, hash, body FROM approval_audit WHERE id < ?1 AND request = ?3
                    ORDER BY id DESC LIMIT ?2";
                tx.all(sql, &[&before, &query.limit, &request], entry)
            }
            None => {
                let sql = "SELECT id, hash, body FROM approval_audit WHERE id < ?1 ORDER BY id DESC LIMIT ?2";
                tx.all(sql, &[&before, &query.limit], entry)
            }
        };
        self.0.query(page).await
    }

    /// Checks the whole chain, and returns its end. It must pass through `kept`, an end from earlier.
    pub async fn verify_audit(&self, kept: Option<Head>) -> Result<Head, ApprovalError> {
        let walk = move |tx: &mut Tx<'_>| {
            let mut walked = Ok(Head::EMPTY);
            let mut unseen = kept.filter(|kept| *kept != Head::EMPTY);
            tx.each("SELECT id, hash, body FROM approval_audit ORDER BY id", &[], |row| {
                walked = walked.and_then(|mut head| {
                    head.follow(&entry(row).map_err(|_| Broken(head.entries + 1))?)?;
                    unseen.take_if(|kept| *kept == head);
                    Ok(head)
                });
                Ok(())
            })?;
            Ok(walked.and_then(|head| unseen.map_or(Ok(head), |kept| Err(Broken(kept.entries)))))
        };
        Ok(self.0.query(walk).await??)
    }
}

fn entry(row: Row<'_>) -> Result<Entry> {
    Ok(Entry { id: row.get(0)?, hash: row.get(1)?, event: row.json(2)? })
}

pub(super) fn append(tx: &mut Tx<'_>, events: Vec<Event>) -> Result<()> {
    if events.is_empty() {
        return Ok(());
    }
    let last = "SELECT id, hash FROM approval_audit ORDER BY id DESC LIMIT 1";
    let head = tx.one(last, &[], |row| Ok(Head { entries: row.get(0)?, hash: row.get(1)? }))?;
    let mut head = head.unwrap_or(Head::EMPTY);
    for event in events {
        let Entry { id, hash, event } = head.append(event);
        let sql = "
            INSERT INTO approval_audit (id, hash, made_at, request, operation, body)
            VALUES (?1, ?2, ?3, ?4, ?5, ?6)";
        let body = serde_json::to_string(&event)?;
        tx.execute(sql, &[&id, &hash, &event.at, &event.request, &event.operation, &body])?;
    }
    Ok(())
}

/// An operation that runs under an approval has a new verdict. It may be told twice.
pub(crate) fn settled(tx: &mut Tx<'_>, operation: &Operation, now: Timestamp) -> Result<()> {
    let sql = "SELECT body FROM approval_audit WHERE operation = ?1 ORDER BY id DESC LIMIT 1";
    let last: Option<Event> = tx.one(sql, &[&operation.id()], |row| row.json(0))?;
    let news = last.zip(operation.verdict.as_ref()).and_then(|(last, verdict)| last.settled(verdict, now));
    append(tx, news.into_iter().collect())
}
