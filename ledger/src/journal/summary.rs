//! Enough of the [table](super::table) to tell that it has nothing on a write, as is so for most.
//!
//! Rows are added and changed only by a fold, so a summary holds until the next one.

use foldhash::HashSet;

use crate::{error::Result, sql::Tx};

/// With more rows than this that are not past, each write looks for its own.
const MOST_STANDING: usize = 1024;

pub(super) struct Summary {
    /// The highest number, or 0.
    pub(super) last_seq: i64,
    /// The latest end, in microseconds.
    last_end: Option<i64>,
    /// The highest id. New ones are mostly higher, since they begin with a time that wraps every 397 days.
    last_id: Option<String>,
    /// The identities of the rows that are not past, unless they are too many.
    standing: Option<HashSet<[u8; 32]>>,
}

impl Summary {
    pub(super) fn read(tx: &mut Tx<'_>) -> Result<Self> {
        let sql = "
            SELECT (SELECT MAX(seq) FROM operations), (SELECT MAX(id) FROM operations),
                (SELECT MAX(ended_at) FROM operations WHERE ended_at IS NOT NULL)";
        let lasts = tx.one(sql, &[], |row| Ok((row.get::<Option<i64>>(0)?, row.get(1)?, row.get(2)?)))?;
        let (last_seq, last_id, last_end) = lasts.unwrap_or_default();
        let sql = "
            SELECT identity FROM operations WHERE standing = 1
            UNION ALL SELECT identity FROM operations WHERE standing = 2 LIMIT ?1";
        let standing = tx.all(sql, &[&(MOST_STANDING + 1)], |row| row.get(0))?;
        let standing = (standing.len() <= MOST_STANDING).then(|| standing.into_iter().collect());
        Ok(Self { last_seq: last_seq.unwrap_or(0), last_end, last_id, standing })
    }

    /// Whether [`table::related`](super::table::related) is sure to find nothing.
    pub(super) fn rules_out(&self, identity: &[u8; 32], since: i64, id: Option<&str>) -> bool {
        self.standing.as_ref().is_some_and(|standing| !standing.contains(identity))
            && self.last_end < Some(since)
            && id.is_none_or(|id| self.last_id.as_deref() < Some(id))
    }
}
