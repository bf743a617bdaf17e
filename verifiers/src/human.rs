//! Leaving the outcome to a person.

use std::time::Duration;

use futures_util::future::BoxFuture;
use surecall_health_core::{Finding, Pointer};

use crate::{Anchor, Probe, Verifier};

/// Never tells. So the write ends `uncertain`: it is listed, and its repeats are held, until a person
/// resolves the operation.
#[derive(Clone, Copy, Debug, Default)]
pub struct Human;

impl Verifier for Human {
    fn look<'a>(&'a self, _: &'a Probe) -> BoxFuture<'a, Finding> {
        Box::pin(async { Finding::CannotTell("a person has to review the outcome".into()) })
    }

    fn anchor(&self, _: Option<&Pointer>) -> Anchor {
        Anchor::Call
    }

    fn settle(&self) -> Option<Duration> {
        Some(Duration::ZERO)
    }
}
