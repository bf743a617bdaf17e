//! How requests are stored. Saving one also appends what happened to it to the audit.

use surecall_approvals::{Asked, Request, State};
use surecall_health_core::{Digest, Timestamp};

use super::{Filter, chain};
use crate::{error::Result, events, sql::Tx};

pub(super) fn find(tx: &mut Tx<'_>, id: &str) -> Result<Option<Request>> {
    tx.one("SELECT body FROM approvals WHERE id = ?1", &[&id], |row| row.json(0))
}

/// A new request is made only when this one is closed, so no older one can be live.
pub(super) fn newest(tx: &mut Tx<'_>, subject: Digest) -> Result<Option<Request>> {
    let sql = "SELECT body FROM approvals WHERE subject = ?1 ORDER BY seq DESC LIMIT 1";
    tx.one(sql, &[&subject], |row| row.json(0))
}

pub(super) fn newest_for_tool(tx: &mut Tx<'_>, asked: &Asked) -> Result<Option<Request>> {
    let sql = "SELECT body FROM approvals WHERE server = ?1 AND tool = ?2 ORDER BY seq DESC LIMIT 1";
    tx.one(sql, &[&asked.server, &asked.tool], |row| row.json(0))
}

pub(super) fn count_pending(tx: &mut Tx<'_>, agent: &str) -> Result<u64> {
    let sql = "SELECT COUNT(*) FROM approvals WHERE state = 'pending' AND agent = ?1";
    Ok(tx.one(sql, &[&agent], |row| row.get(0))?.unwrap_or(0))
}

pub(super) fn list(tx: &mut Tx<'_>, filter: Filter, limit: usize) -> Result<Vec<Request>> {
    let sql = match filter {
        Filter::Pending => "SELECT body FROM approvals WHERE state = 'pending' ORDER BY seq LIMIT ?1",
        Filter::Granted => "SELECT body FROM approvals WHERE state = 'approved' ORDER BY seq LIMIT ?1",
        Filter::AwaitingReview => "SELECT body FROM approvals WHERE awaits_review = 1 ORDER BY seq LIMIT ?1",
        Filter::All => "SELECT body FROM approvals ORDER BY seq DESC LIMIT ?1",
    };
    tx.all(sql, &[&limit], |row| row.json(0))
}

pub(super) fn to_notify(tx: &mut Tx<'_>, server: &str) -> Result<Vec<Request>> {
    let sql = "SELECT body FROM approvals WHERE needs_notice = 1 AND server = ?1 ORDER BY seq LIMIT 100";
    tx.all(sql, &[&server], |row| row.json(0))
}

/// The ids of some requests whose time has come.
pub(super) fn due(tx: &mut Tx<'_>) -> Result<Vec<String>> {
    let now = tx.now();
    tx.all("SELECT id FROM approvals WHERE due_at <= ?1 ORDER BY due_at LIMIT 100", &[&now], |row| row.get(0))
}

pub(super) fn advance_due(tx: &mut Tx<'_>) -> Result<()> {
    for id in due(tx)? {
        if let Some(mut request) = find(tx, &id)? {
            request.advance(tx.now());
            save(tx, &mut request)?;
        }
    }
    Ok(())
}

pub(super) fn save(tx: &mut Tx<'_>, request: &mut Request) -> Result<()> {
    let events = request.take_events();
    let moved = events.iter().any(|event| event.operation.is_none());
    if request.state != State::Pending && moved {
        events::wait_ended(tx, &request.id)?;
    }
    chain::append(tx, events)?;
    let Request { id, state, made_at, due_at, proposal, .. } = &*request;
    let Asked { agent, server, tool, .. } = &proposal.asked;
    let (needs_notice, awaits_review) = (request.needs_notice(), request.awaits_review());
    let is_live = matches!(state, State::Pending | State::Approved) || awaits_review;
    let idle_from = (!is_live).then(|| tx.now());
    let sql = "
        INSERT INTO approvals (
            id, subject, agent, server, tool, made_at, state, due_at, idle_from, needs_notice, awaits_review, body
        ) VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12)
        ON CONFLICT (id) DO UPDATE
        SET state = ?7, due_at = ?8, idle_from = ?9, needs_notice = ?10, awaits_review = ?11, body = ?12";
    let (subject, state, body) = (&proposal.subject, &state.as_str(), &serde_json::to_string(request)?);
    tx.execute(
        sql,
        &[
            id,
            subject,
            agent,
            server,
            tool,
            made_at,
            state,
            due_at,
            &idle_from,
            &needs_notice,
            &awaits_review,
            body,
        ],
    )
    .map(drop)
}

/// Deletes up to `batch` requests that ended `before`, and their arguments with them. The audit stays.
pub(crate) fn prune(tx: &mut Tx<'_>, before: Timestamp, batch: u64) -> Result<u64> {
    advance_due(tx)?;
    let sql = "DELETE FROM approvals WHERE seq IN (SELECT seq FROM approvals WHERE idle_from < ?1 LIMIT ?2)";
    tx.execute(sql, &[&before, &batch])
}
