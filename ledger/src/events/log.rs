//! The events themselves, a batch to a row.
//!
//! A row's `seq` is the number of events stored before it. Its `tags` name the runs and incidents that it
//! has events of, so that a query opens only those rows and no event needs an index entry.

use std::{collections::BTreeSet, sync::Arc};

use surecall_health_core::{Timestamp, event::Event};

use super::Batch;
use crate::{Ledger, error::Result, sql::Tx};

/// A slow trickle of events fills up the last row to this many, as long as the row spans under an hour.
const SMALL: usize = 256;
const HOUR: i64 = 3_600_000_000;
/// How many rows are read at a time.
const PAGE: usize = 16;
/// Deleting one of these rows holds up the journal as long as this many ordinary ones do.
const WEIGHT: u64 = 16;

/// Which events a query is about. By default, all that are kept.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Filter {
    /// Only those from this time on.
    pub since: Option<Timestamp>,
    /// Only those of this run.
    pub run: Option<Arc<str>>,
}

impl Filter {
    /// Only the events from `time` on.
    #[must_use]
    pub fn since(self, time: Timestamp) -> Self {
        Self { since: Some(time), ..self }
    }

    /// Only the events of `run`.
    #[must_use]
    pub fn run(self, run: &str) -> Self {
        Self { run: Some(surecall_health_core::event::label(run)), ..self }
    }

    /// Whether `event` is one of them.
    pub fn matches(&self, event: &Event) -> bool {
        self.since.is_none_or(|since| event.at >= since)
            && (self.run.is_none() || self.run == event.origin.run)
    }

    /// The same, less what has aged out and may still share a row with newer events.
    pub(super) fn kept(&self, tx: &mut Tx<'_>) -> Result<Self> {
        let horizon = tx.one("SELECT kept_from FROM event_horizon", &[], |row| row.get(0))?;
        Ok(Self { since: self.since.max(horizon), run: self.run.clone() })
    }

    fn pattern(&self) -> String {
        self.run.as_deref().map_or_else(|| "%".into(), pattern)
    }
}

/// Stored events, a page at a time, in the order that they were stored.
#[derive(Debug)]
pub struct Pages {
    ledger: Ledger,
    filter: Filter,
    /// The number of the first event that has not been read.
    next: i64,
}

impl Ledger {
    /// The events that `filter` picks.
    pub fn events(&self, filter: Filter) -> Pages {
        Pages { ledger: self.clone(), filter, next: 0 }
    }
}

impl Pages {
    /// The next events, or `None` after the last.
    pub async fn next_page(&mut self) -> Result<Option<Vec<Event>>> {
        let select = "SELECT seq, body FROM event_batches WHERE seq >= ?1 AND last_at >= ?2 AND tags LIKE ?3
                      ORDER BY seq LIMIT ?4";
        loop {
            let (filter, next) = (self.filter.clone(), self.next);
            let read = self.ledger.query_events(move |tx| {
                let filter = filter.kept(tx)?;
                let since = filter.since.unwrap_or(Timestamp::MIN);
                let rows: Vec<(i64, Batch)> =
                    tx.all(select, &[&next, &since, &filter.pattern(), &PAGE], |row| {
                        Ok((row.get(0)?, row.json(1)?))
                    })?;
                let events =
                    rows.iter().flat_map(|(_, batch)| batch.events()).filter(|it| filter.matches(it));
                Ok(rows.last().map(|(seq, batch)| (seq + batch.len() as i64, events.collect::<Vec<_>>())))
            });
            let Some((next, events)) = read.await? else { return Ok(None) };
            self.next = next;
            if !events.is_empty() {
                return Ok(Some(events));
            }
        }
    }
}

/// Stores `batch`, whose events count towards `incidents`.
pub(super) fn append(tx: &mut Tx<'_>, batch: &Batch, incidents: BTreeSet<String>) -> Result<()> {
    let runs = batch.origins().filter_map(|origin| origin.run.as_deref());
    let mut tags: BTreeSet<String> = runs.chain(incidents.iter().map(String::as_str)).map(tag).collect();

    let last = "SELECT seq, events, first_at, tags, body FROM event_batches ORDER BY seq DESC LIMIT 1";
    let place = tx.one(last, &[], |row| {
        let (seq, events, first_at): (usize, usize, i64) = (row.get(0)?, row.get(1)?, row.get(2)?);
        if events + batch.len() > SMALL || (batch.span().1 - first_at).abs() > HOUR {
            return Ok((seq + events, None));
        }
        tags.extend(row.get::<&str>(3)?.split_whitespace().map(String::from));
        let mut joined: Batch = row.json(4)?;
        batch.events().for_each(|event| joined.push(&event));
        Ok((seq, Some(joined)))
    })?;
    let (seq, joined) = place.unwrap_or_default();
    let batch = joined.as_ref().unwrap_or(batch);

    let put = "INSERT INTO event_batches (seq, events, first_at, last_at, tags, body) VALUES (?1, ?2, ?3, ?4, ?5, ?6)
               ON CONFLICT (seq) DO UPDATE SET events = ?2, first_at = ?3, last_at = ?4, tags = ?5, body = ?6";
    let ((first_at, last_at), tags) = (batch.span(), Vec::from_iter(tags).join(" "));
    tx.execute(put, &[&seq, &batch.len(), &first_at, &last_at, &tags, &serde_json::to_string(batch)?])
        .map(drop)
}

/// Visits the events that `filter` picks from before `until`, in no order.
pub(super) fn scan(
    tx: &mut Tx<'_>,
    filter: &Filter,
    until: Timestamp,
    mut visit: impl FnMut(&Event),
) -> Result<()> {
    let select = "SELECT body FROM event_batches WHERE last_at >= ?1 AND first_at < ?2 AND tags LIKE ?3";
    tx.each(select, &[&filter.since.unwrap_or(Timestamp::MIN), &until, &filter.pattern()], |row| {
        let batch: Batch = row.json(0)?;
        batch.events().filter(|it| it.at < until && filter.matches(it)).for_each(|it| visit(&it));
        Ok(())
    })
}

/// The newest `limit` events that `pick` takes, from the rows that are tagged with `incident`.
pub(super) fn newest_of(
    tx: &mut Tx<'_>,
    incident: &str,
    since: Timestamp,
    limit: usize,
    pick: impl Fn(&Event) -> bool,
) -> Result<Vec<Event>> {
    let tagged = "SELECT seq FROM event_batches WHERE last_at >= ?1 AND tags LIKE ?2";
    let mut rows: Vec<i64> = tx.all(tagged, &[&since, &pattern(incident)], |row| row.get(0))?;
    rows.sort_unstable();
    let mut found = Vec::new();
    while let Some(seq) = rows.pop().filter(|_| found.len() < limit) {
        let batch =
            tx.one("SELECT body FROM event_batches WHERE seq = ?1", &[&seq], |row| row.json::<Batch>(0))?;
        let picked: Vec<_> = batch.iter().flat_map(Batch::events).filter(&pick).collect();
        found.extend(picked.into_iter().rev());
    }
    found.truncate(limit);
    Ok(found)
}

pub(super) fn prune(tx: &mut Tx<'_>, before: Timestamp, max_events: u64, limit: u64) -> Result<u64> {
    let horizon = "INSERT INTO event_horizon (id, kept_from) VALUES (0, ?1)
                   ON CONFLICT (id) DO UPDATE SET kept_from = ?1 WHERE event_horizon.kept_from < ?1";
    tx.execute(horizon, &[&before])?;

    let last = "SELECT seq + events FROM event_batches ORDER BY seq DESC LIMIT 1";
    let excess = tx.one(last, &[], |row| row.get::<u64>(0))?.unwrap_or(0).saturating_sub(max_events);
    let old =
        "DELETE FROM event_batches WHERE seq IN (SELECT seq FROM event_batches WHERE last_at < ?1 LIMIT ?2)";
    let many = "DELETE FROM event_batches WHERE seq IN
                (SELECT seq FROM event_batches WHERE seq < ?1 AND seq + events <= ?1 ORDER BY seq LIMIT ?2)";
    let limit = limit.div_ceil(WEIGHT);
    Ok(WEIGHT * (tx.execute(old, &[&before, &limit])? + tx.execute(many, &[&excess, &limit])?))
}

/// Hex digits, which mean nothing to `LIKE`. Two names with one tag only cost a needless read.
fn tag(name: &str) -> String {
    blake3::hash(name.as_bytes()).to_hex()[..10].to_owned()
}

fn pattern(name: &str) -> String {
    format!("%{}%", tag(name))
}
