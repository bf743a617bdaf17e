//! Events as they are buffered and stored: many to a row, with what they share written once.

use std::{collections::HashMap, hash::Hash, sync::Arc};

use serde::{Deserialize, Serialize};
use surecall_health_core::{
    Timestamp,
    event::{Event, Origin, Outcome},
};

/// Some events, in the order that they were recorded. A small read takes about 30 bytes.
#[derive(Debug, Default, Serialize, Deserialize)]
pub(super) struct Batch {
    /// The time of the first event, in microseconds.
    base: i64,
    origins: Distinct<Arc<Origin>>,
    outcomes: Distinct<Outcome>,
    rows: Vec<Row>,
    ids: Vec<Ids>,
}

/// Microseconds after the base, origin, outcome, and the microseconds of the attempt and of the call.
#[derive(Debug, Serialize, Deserialize)]
struct Row(i64, u32, u32, u64, u64);

/// For a row that has any of them: its index, operation, approval and evidence time.
#[derive(Debug, Serialize, Deserialize)]
struct Ids(u32, Option<Arc<str>>, Option<Arc<str>>, Option<Timestamp>);

impl Batch {
    pub(super) fn len(&self) -> usize {
        self.rows.len()
    }

    /// Adds an event. Unless it is the first of its kind here, this allocates nothing of its own.
    pub(super) fn push(&mut self, event: &Event) {
        let at = event.at.as_microsecond();
        if self.rows.is_empty() {
            self.base = at;
        }
        if event.operation.is_some() || event.approval.is_some() || event.evidence_time.is_some() {
            let row = self.rows.len() as u32;
            self.ids.push(Ids(row, event.operation.clone(), event.approval.clone(), event.evidence_time));
        }
        let (origin, outcome) =
            (self.origins.index_of(&event.origin), self.outcomes.index_of(&event.outcome));
        self.rows.push(Row(at - self.base, origin, outcome, event.attempt_us, event.call_us));
    }

    /// The times of its earliest and latest event, in microseconds.
    pub(super) fn span(&self) -> (i64, i64) {
        let times = || self.rows.iter().map(|row| self.base + row.0);
        (times().min().unwrap_or(self.base), times().max().unwrap_or(self.base))
    }

    pub(super) fn origins(&self) -> impl Iterator<Item = &Origin> {
        self.origins.values.iter().map(|origin| &**origin)
    }

    pub(super) fn events(&self) -> impl Iterator<Item = Event> {
        let mut ids = self.ids.iter().peekable();
        self.rows.iter().zip(0..).filter_map(move |(&Row(at, origin, outcome, attempt_us, call_us), row)| {
            let ids = ids.next_if(|ids| ids.0 == row);
            Some(Event {
                at: Timestamp::from_microsecond(self.base.checked_add(at)?).ok()?,
                origin: self.origins.values.get(origin as usize)?.clone(),
                outcome: self.outcomes.values.get(outcome as usize)?.clone(),
                attempt_us,
                call_us,
                operation: ids.and_then(|ids| ids.1.clone()),
                approval: ids.and_then(|ids| ids.2.clone()),
                evidence_time: ids.and_then(|ids| ids.3),
            })
        })
    }
}

/// A list that holds each value once.
#[derive(Debug, Serialize, Deserialize)]
#[serde(transparent)]
struct Distinct<T> {
    values: Vec<T>,
    /// Filled on the first miss, as a batch that is only read has no use for it.
    #[serde(skip, default = "HashMap::new")]
    indexes: HashMap<T, u32>,
    #[serde(skip)]
    last: u32,
}

impl<T> Default for Distinct<T> {
    fn default() -> Self {
        Self { values: Vec::new(), indexes: HashMap::new(), last: 0 }
    }
}

impl<T: Clone + Eq + Hash> Distinct<T> {
    fn index_of(&mut self, value: &T) -> u32 {
        if self.values.get(self.last as usize) != Some(value) {
            if self.indexes.is_empty() {
                self.indexes.extend(self.values.iter().cloned().zip(0..));
            }
            self.last = self.indexes.get(value).copied().unwrap_or_else(|| {
                let index = self.values.len() as u32;
                self.values.push(value.clone());
                self.indexes.insert(value.clone(), index);
                index
            });
        }
        self.last
    }
}
