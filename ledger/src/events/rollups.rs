//! Reports by minute, hour and day, kept up as events are written.

use std::{collections::BTreeMap, time::Duration};

use surecall_health_core::{
    Timestamp,
    event::{Report, Tally},
};

use super::{Batch, Filter, log};
use crate::{Ledger, error::Result, sql::Tx};

/// How long the rollups by minute are kept, in microseconds. The others last as long as events do.
const MINUTES_KEPT: i64 = 2 * Step::Day.micros();

/// The width of one point of a [trend](Ledger::trend). Days are those of UTC.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    /// A minute. These are kept for two days.
    Minute,
    /// An hour.
    Hour,
    /// A day.
    Day,
}

impl Step {
    const ALL: [Self; 3] = [Self::Minute, Self::Hour, Self::Day];

    /// How long it is.
    pub const fn duration(self) -> Duration {
        Duration::from_secs(match self {
            Self::Minute => 60,
            Self::Hour => 60 * 60,
            Self::Day => 24 * 60 * 60,
        })
    }

    const fn micros(self) -> i64 {
        self.duration().as_micros() as i64
    }

    fn floor(self, time: i64) -> i64 {
        time - time.rem_euclid(self.micros())
    }

    fn ceil(self, time: i64) -> i64 {
        self.floor(time + self.micros() - 1)
    }
}

impl Ledger {
    /// The rates of each tool, over the events that `filter` picks.
    pub async fn report(&self, filter: Filter) -> Result<Report> {
        self.query_events(move |tx| {
            let (filter, mut report) = (filter.kept(tx)?, Report::default());
            if filter.run.is_some() {
                log::scan(tx, &filter, Timestamp::MAX, |event| report.add(event))?;
                return Ok(report);
            }
            // Single events lead up to the first whole step, and each step up to the first of the next size.
            let since = filter.since.map_or(0, Timestamp::as_microsecond);
            let has_minutes = since > tx.now().as_microsecond() - MINUTES_KEPT;
            let steps = &Step::ALL[usize::from(!has_minutes)..];
            let first_whole = Timestamp::from_microsecond(steps[0].ceil(since)).unwrap_or(Timestamp::MAX);
            log::scan(tx, &filter, first_whole, |event| report.add(event))?;
            let select =
                "SELECT tools FROM event_rollups WHERE span = ?1 AND start_at >= ?2 AND start_at < ?3";
            for (index, step) in steps.iter().enumerate() {
                let until = steps.get(index + 1).map_or(i64::MAX, |wider| wider.ceil(since));
                tx.each(select, &[&step.micros(), &since, &until], |row| {
                    row.json(0).map(|it| report.merge(&it))
                })?;
            }
            Ok(report)
        })
        .await
    }

    /// All tools together for each `step` that has events, from the one that holds `since`, by its start.
    pub async fn trend(&self, step: Step, since: Timestamp) -> Result<Vec<(Timestamp, Tally)>> {
        let select =
            "SELECT start_at, total FROM event_rollups WHERE span = ?1 AND start_at >= ?2 ORDER BY start_at";
        let from = step.floor(since.as_microsecond());
        self.query_events(move |tx| {
            tx.all(select, &[&step.micros(), &from], |row| Ok((row.get(0)?, row.json(1)?)))
        })
        .await
    }

    /// How many events all processes have dropped, from the hour that holds `since`.
    pub async fn events_dropped(&self, since: Option<Timestamp>) -> Result<u64> {
        let select = "SELECT CAST(COALESCE(SUM(dropped), 0) AS BIGINT) FROM event_rollups WHERE span = ?1 AND start_at >= ?2";
        let from = Step::Hour.floor(since.map_or(0, Timestamp::as_microsecond));
        let sum =
            self.query_events(move |tx| tx.one(select, &[&Step::Hour.micros(), &from], |row| row.get(0)));
        Ok(sum.await?.unwrap_or(0))
    }
}

pub(super) fn add(tx: &mut Tx<'_>, batch: &Batch) -> Result<()> {
    let mut minutes = BTreeMap::<i64, Report>::new();
    for event in batch.events() {
        minutes.entry(Step::Minute.floor(event.at.as_microsecond())).or_default().add(&event);
    }
    for step in Step::ALL {
        let mut added = BTreeMap::<i64, Report>::new();
        for (&minute, report) in &minutes {
            added.entry(step.floor(minute)).or_default().merge(report);
        }
        added.into_iter().try_for_each(|(start, report)| grow(tx, step, start, report, 0))?;
    }
    Ok(())
}

pub(super) fn add_dropped(tx: &mut Tx<'_>, dropped: u64) -> Result<()> {
    let hour = Step::Hour.floor(tx.now().as_microsecond());
    if dropped == 0 { Ok(()) } else { grow(tx, Step::Hour, hour, Report::default(), dropped) }
}

fn grow(tx: &mut Tx<'_>, step: Step, start: i64, mut report: Report, dropped: u64) -> Result<()> {
    let select = "SELECT tools FROM event_rollups WHERE span = ?1 AND start_at = ?2";
    tx.each(select, &[&step.micros(), &start], |row| row.json(0).map(|stored| report.merge(&stored)))?;
    let put = "INSERT INTO event_rollups (span, start_at, dropped, total, tools) VALUES (?1, ?2, ?3, ?4, ?5)
               ON CONFLICT (span, start_at) DO UPDATE SET dropped = event_rollups.dropped + ?3, total = ?4, tools = ?5";
    let (total, tools) = (serde_json::to_string(&report.total())?, serde_json::to_string(&report)?);
    tx.execute(put, &[&step.micros(), &start, &dropped, &total, &tools]).map(drop)
}

pub(super) fn prune(tx: &mut Tx<'_>, before: Timestamp, limit: u64) -> Result<u64> {
    let delete = "DELETE FROM event_rollups WHERE span = ?1 AND start_at IN
                  (SELECT start_at FROM event_rollups WHERE span = ?1 AND start_at < ?2 LIMIT ?3)";
    let (before, minutes_from) = (before.as_microsecond(), tx.now().as_microsecond() - MINUTES_KEPT);
    let prune_step = |step: Step| {
        let before = if step == Step::Minute { before.max(minutes_from) } else { before };
        tx.execute(delete, &[&step.micros(), &step.floor(before), &limit])
    };
    Step::ALL.into_iter().map(prune_step).sum()
}
