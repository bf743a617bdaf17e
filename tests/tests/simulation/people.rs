//! A reviewer, and an operator who looks at the destination and tells the truth.

use surecall::{
    Ledger,
    gate::{Decision, Filter, Reviewer},
    health::operation::Resolution,
};
use tokio::time::sleep;

use crate::{
    SECOND,
    world::{World, job_of},
};

pub(crate) async fn work(world: &World) {
    let ledger = world.state.open();
    loop {
        sleep(SECOND + world.within(90 * SECOND)).await;
        review(world, &ledger).await;
        resolve(world, &ledger).await;
    }
}

async fn review(world: &World, ledger: &Ledger) {
    let approvals = ledger.approvals();
    for request in approvals.list(Filter::Pending, 100).await.unwrap_or_default() {
        let (job, reviewer) = (job_of(&request.proposal.asked.arguments), Reviewer::new("reviewer"));
        let approves = !world.trouble(0.3);
        world.note(format!("reviewer: job {job} is approved: {approves}"));
        // A decision that the store did not confirm may have been made.
        world.truth(job, |truth| truth.unused_approvals += usize::from(approves));
        let decision =
            if approves { Decision::approve(reviewer) } else { Decision::deny(reviewer).because("not now") };
        _ = approvals.decide(&request.id, decision).await;
    }
}

async fn resolve(world: &World, ledger: &Ledger) {
    let mut doubts = ledger.operations_in_doubt().await.unwrap_or_default();
    let job_of = |shown: &Option<surecall::Json>| shown.as_ref()?.get("/job")?.decode::<usize>().ok();
    doubts.sort_by_key(|operation| job_of(&operation.intent.shown));
    for operation in doubts {
        let job = job_of(&operation.intent.shown).unwrap();
        let Some(applied) = world.truth(job, |it| (it.pending == 0).then_some(!it.effects.is_empty())) else {
            continue;
        };
        world.note(format!("operator: job {job} was applied: {applied}"));
        _ = ledger.resolve(operation.id(), Resolution { applied, by: "operator".into(), reason: None }).await;
    }
}
