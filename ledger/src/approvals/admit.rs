//! The gate's part of the journal's transaction.

use std::time::Duration;

use surecall_approvals::{Awaited, Claim, Proposal, Request, Standing};
use surecall_health_core::{
    Code, Effect, EffectClass, Status, Timestamp, Verdict,
    operation::{Admission, Mode, Operation},
};

use super::table;
use crate::{error::Result, journal, new_id, sql::Tx};

/// Decides whether `operation`, which the journal would run, has its grant.
pub(crate) fn claim(
    tx: &mut Tx<'_>,
    claim: &Claim,
    mut operation: Box<Operation>,
    mode: Mode,
    now: Timestamp,
) -> Result<Admission> {
    if let Some(verdict) = shared_end(tx, claim, &operation)? {
        return Ok(Admission::Hold(verdict));
    }
    let covered = match (claim, &operation.approval) {
        (Claim::Propose { proposal, .. }, Some(id)) => {
            // A later request has taken over, even if the clock has been set back since.
            let is_replaced =
                mode == Mode::Continue && table::newest(tx, proposal.subject)?.is_some_and(|it| it.id != *id);
            // A resend only finishes what was sent in time. What waited may not have started at all.
            let is_in_time = |first: &Request| mode != Mode::Continue || is_within_grant(first, now);
            table::find(tx, id)?
                .is_some_and(|first| first.still_covers(proposal) && is_in_time(&first) && !is_replaced)
        }
        _ => false,
    };
    match mode {
        Mode::LookOnly | Mode::LookAgain => return Ok(Admission::Run(operation, mode)),
        Mode::Continue | Mode::Reconcile if covered => return Ok(Admission::Run(operation, mode)),
        // Nobody is asked to approve what may be a duplicate.
        Mode::Reconcile => return Ok(Admission::Run(operation, Mode::LookOnly)),
        Mode::New | Mode::Continue => {}
    }
    let grant = match claim {
        Claim::Propose { proposal, awaited } => {
            take_grant(tx, proposal, awaited.as_ref(), operation.id(), now)?
        }
        Claim::Ungated(_) => return Ok(Admission::Run(operation, mode)),
        Claim::Blocked(verdict) => Taken::Held(Verdict::clone(verdict).into()),
    };
    Ok(match grant {
        Taken::Grant(id) => {
            operation.approval = Some(id);
            Admission::Run(operation, mode)
        }
        Taken::Held(mut verdict) => {
            // Holding a call back does not end the doubt about its earlier attempts.
            verdict.effect = operation.verdict.map_or(Effect::None, |earlier| earlier.effect);
            Admission::Hold(*verdict)
        }
    })
}

fn is_within_grant(request: &Request, now: Timestamp) -> bool {
    request.grant.is_some_and(|grant| {
        now.duration_since(grant.at).try_into().unwrap_or(Duration::ZERO) < grant.validity.life
    })
}

/// What a held write is told in place of becoming the new operation `next`, if an identical one that was
/// held with it has run meanwhile. A read needs a result of its own.
fn shared_end(tx: &mut Tx<'_>, claim: &Claim, next: &Operation) -> Result<Option<Verdict>> {
    let twin = match claim.awaited().filter(|_| next.intent.class != EffectClass::Read) {
        Some(Awaited::Request(id)) => {
            journal::newest(tx, next.intent.identity)?.filter(|last| last.approval.as_ref() == Some(id))
        }
        Some(Awaited::Operation(id)) => journal::find(tx, id)?,
        None => None,
    };
    let twin = twin.filter(|twin| twin.id() != next.id() && twin.intent.arguments == next.intent.arguments);
    // The twin's cancellation is not this call's.
    let is_end = |verdict: &Verdict| {
        verdict.status != Status::Waiting
            && (verdict.code, verdict.effect) != (Some(Code::Cancelled), Effect::None)
    };
    Ok(twin.and_then(|twin| Some(twin.told_to_repeat(twin.verdict.clone().filter(is_end)?, true))))
}

enum Taken {
    Grant(String),
    Held(Box<Verdict>),
}

fn take_grant(
    tx: &mut Tx<'_>,
    proposal: &Proposal,
    awaited: Option<&Awaited>,
    operation: &str,
    now: Timestamp,
) -> Result<Taken> {
    let mut last = table::newest(tx, proposal.subject)?;
    if let Some(request) = &mut last {
        let standing = request.claim(proposal, operation, now);
        table::save(tx, request)?;
        let was_awaited =
            request.denial.is_some() && matches!(awaited, Some(Awaited::Request(id)) if *id == request.id);
        match standing {
            Standing::Granted => return Ok(Taken::Grant(request.id.clone())),
            Standing::Closed if !was_awaited => {}
            _ => return Ok(Taken::Held(request.verdict().into())),
        }
    }

    table::advance_due(tx)?;
    if let Some(refusal) = proposal.refusal(table::count_pending(tx, &proposal.asked.agent)?) {
        return Ok(Taken::Held(refusal.into()));
    }
    // A call that is sent back to review is compared with its own earlier request.
    let sent_back = last.filter(|last| last.state == surecall_approvals::State::Superseded);
    let last = if sent_back.is_some() { sent_back } else { table::newest_for_tool(tx, &proposal.asked)? };
    let mut request = Request::new(new_id(), proposal.clone(), last.as_ref(), now);
    table::save(tx, &mut request)?;
    Ok(Taken::Held(request.verdict().into()))
}
