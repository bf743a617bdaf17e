//! Why the state could not be read or written.

use std::{error::Error, io, sync::Arc};

use surecall_health_core::operation::ResolveError;

/// The error underneath a [`LedgerError`]. It is shared, because one failed commit fails many jobs.
pub type Cause = Arc<dyn Error + Send + Sync>;

pub(crate) type Result<T, E = LedgerError> = std::result::Result<T, E>;

/// Why the state could not be read or written, and what to do about it.
///
/// The text holds no path, URL or password, so it may go into a verdict or a log.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum LedgerError {
    /// There is no room for the state.
    #[error("the disk that holds the state is full; free some space")]
    Full(#[source] Cause),
    /// The state may not be changed.
    #[error(
        "the state is read-only or belongs to another user; make it writable, or point `state` elsewhere"
    )]
    ReadOnly(#[source] Cause),
    /// Another process would not let go of the state.
    #[error("another process has kept the state locked for several seconds; try again, or end that process")]
    Locked,
    /// The database is damaged.
    #[error(
        "the state is corrupt; restore it from a backup, or move it aside to start with no record of \
         earlier writes"
    )]
    Corrupt(#[source] Cause),
    /// The state's folder or files cannot be used.
    #[error("the state cannot be used ({0}); check that `state` is a writable folder on a local disk")]
    Unusable(#[source] Cause),
    /// The database server does not answer, or does not let surecall in.
    #[error("the state's database cannot be reached ({0}); check that it is up, and the URL in `state`")]
    Unreachable(#[source] Cause),
    /// The state was written by a later release, and has been left as it was.
    #[error(
        "the state is from a newer release (format {found}, and this one reads up to {known}); upgrade \
         surecall"
    )]
    Newer {
        /// The format of the state.
        found: usize,
        /// The last format that this release knows.
        known: usize,
    },
    /// Another state has taken the place of the one that this process opened.
    #[error("the state was replaced while this process was using it; restart the process")]
    Replaced,
    /// A setting is missing or wrong.
    #[error("{0}")]
    Setting(&'static str),
    /// A stored record does not have the expected form.
    #[error("a record in the state cannot be read; restore the state from a backup")]
    BadRecord(#[source] Cause),
    /// The database would not run a statement.
    #[error("the state's database refused a statement ({0})")]
    Statement(#[source] Cause),
    /// No operation has this id.
    #[error("no operation has this id; `surecall operations list` shows those in doubt")]
    UnknownOperation,
    /// A person's word on an operation was not taken.
    #[error("the operation cannot be resolved: {0}")]
    Unresolvable(#[from] ResolveError),
    /// The thread that works on the state has ended.
    #[error("the ledger's worker has stopped; restart the process")]
    Stopped,
}

impl LedgerError {
    /// Whether the store as a whole is out of order, as opposed to one request being at fault.
    pub fn is_outage(&self) -> bool {
        !matches!(
            self,
            Self::BadRecord(_) | Self::Statement(_) | Self::UnknownOperation | Self::Unresolvable(_)
        )
    }

    pub(crate) fn bad_record(why: impl Into<Box<dyn Error + Send + Sync>>) -> Self {
        Self::BadRecord(why.into().into())
    }
}

impl From<io::Error> for LedgerError {
    fn from(error: io::Error) -> Self {
        use io::ErrorKind::{PermissionDenied, QuotaExceeded, ReadOnlyFilesystem, StorageFull};
        match error.kind() {
            StorageFull | QuotaExceeded => Self::Full(Arc::new(error)),
            PermissionDenied | ReadOnlyFilesystem => Self::ReadOnly(Arc::new(error)),
            _ => Self::Unusable(Arc::new(error)),
        }
    }
}

impl From<serde_json::Error> for LedgerError {
    /// Keeps the position only, since the message can quote the record.
    fn from(error: serde_json::Error) -> Self {
        Self::bad_record(format!("{:?} error in JSON at column {}", error.classify(), error.column()))
    }
}
