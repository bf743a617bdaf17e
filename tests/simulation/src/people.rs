//! A reviewer, the owner of the credentials, and an operator who looks at the destination and tells the truth.

use std::sync::Arc;

use surecall::{
    Ledger,
    gate::{Action, Decision, Filter, Request, Reviewer},
    health::operation::Resolution,
};
use tokio::time::sleep;

use crate::{
    SECOND,
    machine::Machine,
    plan::Gate,
    server::number,
    tally::{Event, Mishap},
    truth::Grant,
    world::World,
};

pub(crate) async fn work(world: &World, machines: &[Arc<Machine>]) {
    // Its work takes no time, so what a person has just seen still holds when they act on it.
    let ledger = world.state.open();
    loop {
        sleep(SECOND + world.within(12 * SECOND)).await;
        if world.plan.tools.iter().any(|tool| tool.gate != Gate::Open) {
            review(world, &ledger).await;
        }
        resolve(world, &ledger).await;
        sign_in(world, machines);
    }
}

async fn review(world: &World, ledger: &Ledger) {
    let approvals = ledger.approvals();
    let decide = async |request: &Request, action| {
        approvals.decide(&request.id, Decision::new(action, Reviewer::new("reviewer"))).await
    };
    for request in approvals.list(Filter::Pending, 100).await.unwrap_or_default() {
        if world.suffers(Mishap::Denial, 0.15) {
            if decide(&request, Action::Deny).await.is_ok() {
                set_grant(world, &request, Grant::Absent);
            }
            continue;
        }
        // A decision that the store did not confirm may have been made.
        world.event(Event::Approval, format_args!("{}", request.proposal.asked.arguments));
        set_grant(world, &request, Grant::Unused);
        _ = decide(&request, Action::Approve).await;
        if world.suffers(Mishap::GrantRevoked, 0.1)
            && let Ok(revoked) = decide(&request, Action::Revoke).await
            && revoked.grant.is_some_and(|grant| grant.uses == 0)
        {
            set_grant(world, &request, Grant::Absent);
        }
    }
}

fn set_grant(world: &World, request: &Request, grant: Grant) {
    let arguments = &request.proposal.asked.arguments;
    world.truths[number(arguments, "job")].lock().grants[number(arguments, "wording")] = grant;
}

async fn resolve(world: &World, ledger: &Ledger) {
    for operation in ledger.operations_in_doubt().await.unwrap_or_default() {
        let job = number(operation.intent.shown.as_ref().expect("each tool shows its job"), "/job");
        let applied = match &*world.truths[job].lock() {
            truth if truth.pending > 0 => continue,
            truth => !truth.records.is_empty(),
        };
        let event = if applied { Event::ResolvedApplied } else { Event::ResolvedNotApplied };
        let word = Resolution { applied, by: "operator".into(), reason: None };
        match ledger.resolve(operation.id(), word).await {
            Ok(_) => world.event(event, format_args!("job {job}")),
            Err(error) => world.tell(format_args!("job {job} could not be resolved as {event:?}: {error}")),
        }
    }
}

/// Gives the machines new first tokens, which takes a restart.
fn sign_in(world: &World, machines: &[Arc<Machine>]) {
    if world.issuer.lock().is_signed_out {
        world.event(Event::SignIn, format_args!(""));
        world.issuer.lock().sign_in(world.now());
        machines.iter().for_each(|machine| machine.stop(world));
    }
}
