//! Incidents as the state keeps them. Writers take turns, so all processes fold into the same ones.

use std::{
    collections::{BTreeSet, HashMap},
    time::Duration,
};

use surecall_health_core::{
    Timestamp,
    event::Event,
    incident::{Board, Closure, Incident, News, State},
};

use super::{Batch, log};
use crate::{
    Ledger,
    error::Result,
    sql::{Access, Param, Tx},
};

/// Nobody needs to hear of an incident that cleared longer ago than this, as when a receiver is first set up.
const STALE: Duration = Duration::from_secs(24 * 60 * 60);
/// The `live_until` of an incident that is not cleared.
const UNCLEARED: i64 = i64::MAX;

impl Ledger {
    /// The incidents that are not cleared: the most pressing state first, then the latest evidence.
    pub async fn incidents(&self) -> Result<Vec<Incident>> {
        let mut incidents = self.query_events(uncleared).await?;
        incidents.sort_by_key(|it| (it.state, std::cmp::Reverse(it.evidence_time)));
        Ok(incidents)
    }

    /// The `limit` incidents that cleared last, the latest first.
    pub async fn cleared_incidents(&self, limit: usize) -> Result<Vec<Incident>> {
        let sql = "SELECT body FROM incidents WHERE live_until < ?1 ORDER BY live_until DESC LIMIT ?2";
        self.query_events(move |tx| select(tx, sql, &[&UNCLEARED, &limit])).await
    }

    /// The incident with this `id`.
    pub async fn incident(&self, id: &str) -> Result<Option<Incident>> {
        let id = id.to_owned();
        self.query_events(move |tx| find(tx, &id)).await
    }

    /// The last `limit` attempts that met `incident`, the latest first.
    pub async fn attempts_of(&self, incident: &Incident, limit: usize) -> Result<Vec<Event>> {
        let it = incident.clone();
        self.query_events(move |tx| {
            log::newest_of(tx, &it.id, it.opened_at, limit, |event| it.includes(event))
        })
        .await
    }

    /// Takes a person's word that an incident is over, and returns it. One that has cleared stays as it is.
    pub async fn close_incident(&self, id: &str, closure: Closure) -> Result<Option<Incident>> {
        self.write_events();
        let id = id.to_owned();
        let close = self.transact(Access::Write, move |tx| {
            let Some(mut incident) = find(tx, &id)? else { return Ok(None) };
            if incident.state != State::Cleared {
                incident.close(closure, tx.now());
                save(tx, &incident)?;
            }
            Ok(Some(incident))
        });
        close.await
    }
}

/// Folds `batch` into the incidents, and returns the ids of those that its events count towards.
pub(super) fn fold(tx: &mut Tx<'_>, batch: &Batch, patience: Duration) -> Result<BTreeSet<String>> {
    let live =
        "SELECT body FROM incidents WHERE live_until > ?1 AND server = ?2 ORDER BY opened_at, live_until";
    let mut stored = Vec::new();
    for server in batch.origins().map(|origin| &*origin.server).collect::<BTreeSet<_>>() {
        stored.extend(select(tx, live, &[&batch.span().0, &server])?);
    }
    let (mut board, mut counted) = (Board::new(patience, stored.clone()), BTreeSet::new());
    for event in batch.events() {
        if let Some(incident) = board.apply(&event).filter(|it| !counted.contains(&it.id)) {
            counted.insert(incident.id.clone());
        }
    }
    let stored: HashMap<_, _> = stored.iter().map(|it| (&it.id, it)).collect();
    for incident in board.into_incidents().filter(|it| stored.get(&it.id) != Some(&it)) {
        save(tx, &incident)?;
    }
    Ok(counted)
}

/// The request with this id was decided or has lapsed, so no call waits for it any more.
pub(crate) fn wait_ended(tx: &mut Tx<'_>, approval: &str) -> Result<()> {
    for mut incident in uncleared(tx)?.into_iter().filter(|it| it.deadlines.contains_key(approval)) {
        incident.end_wait(approval, tx.now());
        save(tx, &incident)?;
    }
    Ok(())
}

/// Whether [`take_news`] has anything to do.
pub(super) fn has_news(tx: &mut Tx<'_>) -> Result<bool> {
    Ok(tx.one("SELECT 1 FROM incidents WHERE due_at < ?1 LIMIT 1", &[&tx.now()], |_| Ok(()))?.is_some())
}

/// What people have not been told yet. It counts as told once the transaction commits.
pub(super) fn take_news(tx: &mut Tx<'_>) -> Result<Vec<(News, Incident)>> {
    let (now, mut all) = (tx.now(), Vec::new());
    for mut incident in
        select(tx, "SELECT body FROM incidents WHERE due_at < ?1 ORDER BY due_at LIMIT 100", &[&now])?
    {
        let stale = incident.live_until().is_some_and(|end| now.duration_since(end).unsigned_abs() > STALE);
        while let Some(news) = incident.take_news(now) {
            all.extend((!stale).then(|| (news, incident.clone())));
        }
        save(tx, &incident)?;
    }
    Ok(all)
}

fn uncleared(tx: &mut Tx<'_>) -> Result<Vec<Incident>> {
    select(tx, "SELECT body FROM incidents WHERE live_until = ?1", &[&UNCLEARED])
}

fn find(tx: &mut Tx<'_>, id: &str) -> Result<Option<Incident>> {
    Ok(select(tx, "SELECT body FROM incidents WHERE id = ?1", &[&id])?.pop())
}

/// Incidents as they stand now, though no process may have been there to see a deadline pass.
fn select(tx: &mut Tx<'_>, sql: &str, params: &[&dyn Param]) -> Result<Vec<Incident>> {
    let now = tx.now();
    let mut incidents: Vec<Incident> = tx.all(sql, params, |row| row.json(0))?;
    incidents.iter_mut().for_each(|incident| incident.age(now));
    Ok(incidents)
}

/// News is left for a process that has someone to tell, which this one may not.
fn save(tx: &mut Tx<'_>, it: &Incident) -> Result<()> {
    let put = "INSERT INTO incidents (id, server, opened_at, touched_at, live_until, due_at, body)
               VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7)
               ON CONFLICT (id) DO UPDATE SET opened_at = ?3, touched_at = ?4, live_until = ?5, due_at = ?6, body = ?7";
    let has_news = it.clone().take_news(tx.now()).is_some();
    let due_at = if has_news { Some(it.opened_at.min(tx.now())) } else { it.due() };
    let live_until = it.live_until().map_or(UNCLEARED, Timestamp::as_microsecond);
    let (touched_at, body) = (it.changed_at.max(it.evidence_time), serde_json::to_string(it)?);
    tx.execute(put, &[&it.id, &&*it.cause.server, &it.opened_at, &touched_at, &live_until, &due_at, &body])
        .map(drop)
}
