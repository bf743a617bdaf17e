//! Approval requests, decisions and grants.

use surecall_health_core::{
    Timestamp,
    operation::{Admission, Mode, Operation},
};

use crate::{error::Result, sql::Tx};

/// This area's part of the first format.
pub(crate) const SCHEMA: &str = "";

/// The tables that a copy of the state takes along.
pub(crate) const TABLES: &[&str] = &[];

/// The grant that a gated call needs.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Claim {}

/// Decides whether `operation`, which the journal would run, has its grant.
pub(crate) fn claim(
    _tx: &mut Tx<'_>,
    _claim: &Claim,
    operation: Box<Operation>,
    mode: Mode,
    _now: Timestamp,
) -> Result<Admission> {
    Ok(Admission::Run(operation, mode))
}

/// An operation that runs under an approval has a new verdict. It may be told twice.
pub(crate) fn settled(_tx: &mut Tx<'_>, _operation: &Operation, _now: Timestamp) -> Result<()> {
    Ok(())
}

/// Deletes about `batch` rows at most, of those that ended `before`. Returns how many went, and is
/// called again until that is 0.
pub(crate) fn prune(_tx: &mut Tx<'_>, _before: Timestamp, _batch: u64) -> Result<u64> {
    Ok(0)
}
