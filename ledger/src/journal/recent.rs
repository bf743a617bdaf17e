//! The operations that have changed since the log was last folded, as its changes leave them.

use std::iter;

use foldhash::HashMap;
use serde::{Deserialize, Serialize};

use super::record::{Record, Standing};

/// An entry of the log. Like [`Record`], it is part of the state's format.
#[derive(Serialize, Deserialize)]
pub(super) enum Change {
    Saved(Record),
    /// Only ever of an operation that was saved earlier in the log.
    Marked {
        seq: i64,
        standing: Standing,
        heard: bool,
    },
}

/// The maps give places in `records`.
#[derive(Default)]
pub(super) struct Recent {
    /// In the order in which they entered the log, each with the place of the last one of its identity before it.
    records: Vec<(Record, Option<usize>)>,
    by_seq: HashMap<i64, usize>,
    by_id: HashMap<String, usize>,
    last_by_identity: HashMap<[u8; 32], usize>,
    last_seq: i64,
}

impl Recent {
    pub(super) fn apply(&mut self, change: Change) {
        match change {
            Change::Saved(record) => match self.by_seq.get(&record.head.seq) {
                Some(&place) => self.records[place].0 = record,
                None => self.add(record),
            },
            Change::Marked { seq, standing, heard } => {
                if let Some(&place) = self.by_seq.get(&seq) {
                    let head = &mut self.records[place].0.head;
                    (head.standing, head.heard) = (standing, heard);
                }
            }
        }
    }

    fn add(&mut self, record: Record) {
        let place = self.records.len();
        self.last_seq = self.last_seq.max(record.head.seq);
        self.by_seq.insert(record.head.seq, place);
        self.by_id.insert(record.id.clone(), place);
        let before = self.last_by_identity.insert(record.head.identity, place);
        self.records.push((record, before));
    }

    pub(super) fn has(&self, seq: i64) -> bool {
        self.by_seq.contains_key(&seq)
    }

    /// The highest number here, or 0.
    pub(super) fn last_seq(&self) -> i64 {
        self.last_seq
    }

    pub(super) fn find(&self, id: &str) -> Option<&Record> {
        self.by_id.get(id).map(|&place| &self.records[place].0)
    }

    pub(super) fn alike(&self, identity: &[u8; 32]) -> impl Iterator<Item = &Record> {
        let last = self.last_by_identity.get(identity).copied();
        iter::successors(last, |&place| self.records[place].1).map(|place| &self.records[place].0)
    }

    pub(super) fn all(&self) -> impl Iterator<Item = &Record> {
        self.records.iter().map(|(record, _)| record)
    }
}
