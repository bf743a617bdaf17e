use std::{num::NonZeroU32, sync::Arc, time::Duration};

use futures_util::future::join_all;
use surecall_approvals::{
    Action, Asked, Awaited, Danger, Reviewer, Rule, Rules, State as Phase,
    audit::{Broken, Kind},
};
use surecall_health_core::{
    Code, Json, Status, Verdict,
    operation::{Admission, Mode},
};

use super::*;
use crate::{
    journal::tests::{intent, success},
    testing::State,
};

fn claim_under(rule: Rule, order: i64) -> Claim {
    let asked = Asked::new("bot", "desk", "refund", serde_json::json!({ "order": order }).into());
    let rules = Rules::new([rule], Default::default()).unwrap();
    let ruling = rules.for_tool("refund", Danger::Destructive).ruling(&asked.arguments).unwrap();
    Claim::Propose { proposal: ruling.propose(asked).unwrap().into(), awaited: None }
}

fn refund(order: i64) -> Claim {
    claim_under(Rule::all(), order)
}

fn alice(action: Action) -> Decision {
    Decision::new(action, Reviewer::new("alice")).because("checked")
}

async fn held(ledger: &Ledger, claim: Claim) -> Verdict {
    match ledger.begin(intent("a"), Some(claim)).await.unwrap() {
        Admission::Hold(verdict) => verdict,
        other => panic!("it was not held: {other:?}"),
    }
}

async fn ask(ledger: &Ledger, claim: Claim) -> String {
    let verdict = held(ledger, claim).await;
    assert_eq!(verdict.code, Some(Code::ApprovalPending));
    verdict.approval.unwrap().id
}

async fn run(ledger: &Ledger, claim: Claim) -> (String, Mode) {
    match ledger.begin(intent("a"), Some(claim)).await.unwrap() {
        Admission::Run(operation, mode) => (operation.id().into(), mode),
        other => panic!("it does not run: {other:?}"),
    }
}

/// The ids of a request that was approved, and of the operation that then began.
async fn approve_and_run(ledger: &Ledger) -> (String, String) {
    let id = ask(ledger, refund(1)).await;
    ledger.approvals().decide(&id, alice(Action::Approve)).await.unwrap();
    (id, run(ledger, refund(1)).await.0)
}

#[tokio::test]
async fn of_racing_processes_one_decides_and_one_claims() {
    for state in State::all() {
        let ledgers: Vec<_> = (0..4).map(|_| state.open()).collect();
        let id = &ask(&ledgers[0], refund(1)).await;
        let decide = async |ledger: &Ledger| ledger.approvals().decide(id, alice(Action::Approve)).await;
        assert_eq!(join_all(ledgers.iter().map(decide)).await.iter().flatten().count(), 1);

        let begins = (0..16).map(|n| ledgers[n % 4].begin(intent(&n.to_string()), Some(refund(1))));
        let admissions = join_all(begins).await;
        assert_eq!(admissions.iter().filter(|it| matches!(it, Ok(Admission::Run(..)))).count(), 1);
        assert_eq!(ledgers[0].approvals().list(Filter::Pending, 9).await.unwrap().len(), 1);
    }
}

#[tokio::test]
async fn an_operation_in_doubt_is_resent_only_while_its_first_grant_holds() {
    let blocked = Claim::Blocked(Arc::new(Verdict::not_sent(Code::GateUnavailable, "no tool list")));
    for state in State::all() {
        let ledger = state.open();
        let (id, operation) = approve_and_run(&ledger).await;
        let repeat = async |claim| {
            ledger.settle(&operation, Verdict::interrupted(), false).await.unwrap();
            run(&ledger, claim).await.1
        };
        assert_eq!(repeat(refund(1)).await, Mode::Reconcile);
        assert_eq!(repeat(claim_under(Rule::all().named("new"), 1)).await, Mode::LookOnly);
        assert_eq!(repeat(blocked.clone()).await, Mode::LookOnly);
        ledger.approvals().decide(&id, alice(Action::Revoke)).await.unwrap();
        assert_eq!(repeat(refund(1)).await, Mode::LookOnly);
        assert_eq!(ledger.approvals().list(Filter::All, 9).await.unwrap().len(), 1, "nobody is asked again");
    }
}

#[tokio::test]
async fn a_waiting_operation_needs_a_new_grant_once_its_first_is_revoked() {
    for state in State::all() {
        let ledger = state.open();
        let (id, operation) = approve_and_run(&ledger).await;
        let waiting = Verdict::not_sent(Code::InputRequired, "the server asks");
        ledger.settle(&operation, waiting.clone(), false).await.unwrap();
        assert_eq!(run(&ledger, refund(1)).await, (operation.clone(), Mode::Continue));

        ledger.settle(&operation, waiting, false).await.unwrap();
        ledger.approvals().decide(&id, alice(Action::Revoke)).await.unwrap();
        assert_ne!(ask(&ledger, refund(1)).await, id);
    }
}

#[tokio::test]
async fn every_call_that_was_held_for_a_request_is_told_its_denial() {
    for state in State::all() {
        let ledger = state.open();
        let id = ask(&ledger, refund(1)).await;
        ledger.approvals().decide(&id, alice(Action::Deny)).await.unwrap();
        let Claim::Propose { proposal, .. } = refund(1) else { unreachable!() };
        let waiter = Claim::Propose { proposal, awaited: Some(Awaited::Request(id.clone())) };
        for _ in 0..2 {
            assert_eq!(held(&ledger, waiter.clone()).await.code, Some(Code::ApprovalDenied));
        }
        assert_ne!(ask(&ledger, refund(1)).await, id);
    }
}

#[tokio::test(start_paused = true)]
async fn pending_requests_are_capped_until_some_expire() {
    let ledger = Ledger::memory();
    let capped = |order| claim_under(Rule::all().max_pending(NonZeroU32::new(2).unwrap()), order);
    let first = ask(&ledger, capped(1)).await;
    ask(&ledger, capped(2)).await;
    assert_eq!(held(&ledger, capped(3)).await.code, Some(Code::TooManyPending));
    assert_eq!(ask(&ledger, capped(1)).await, first);

    tokio::time::advance(Duration::from_secs(25 * 3600)).await;
    ask(&ledger, capped(3)).await;
    assert_eq!(ledger.approvals().get(&first).await.unwrap().state, Phase::Expired);
}

#[tokio::test]
async fn a_request_is_announced_once_however_often_it_is_asked() {
    for state in State::all() {
        let (one, other) = (state.open(), state.open().approvals());
        ask(&one, refund(1)).await;
        assert_eq!(other.unannounced("another").await.unwrap(), []);
        other.announced(&other.unannounced("desk").await.unwrap()[0]).await.unwrap();
        ask(&one, refund(1)).await;
        assert_eq!(other.unannounced("desk").await.unwrap(), []);
    }
}

#[tokio::test]
async fn one_entry_links_proposal_reviewer_rules_operation_and_verdict() {
    for state in State::all() {
        let ledger = state.open();
        let approvals = ledger.approvals();
        let (id, operation) = approve_and_run(&ledger).await;
        for _ in 0..2 {
            ledger.settle(&operation, success(), false).await.unwrap();
        }
        let entries =
            approvals.audit(AuditQuery { request: Some(id.clone()), ..Default::default() }).await.unwrap();
        let kinds: Vec<_> = entries.iter().map(|entry| entry.event.kind).collect();
        assert_eq!(kinds, [Kind::Settled, Kind::Executed, Kind::Approved, Kind::Requested]);

        let (event, request) = (&entries[0].event, approvals.get(&id).await.unwrap());
        assert_eq!(event.proposal, Some(request.fingerprint()));
        assert_eq!(event.people, request.approvals);
        assert_eq!([event.rule.as_ref(), event.allowed_by.as_ref()], [Some(&request.proposal.rule); 2]);
        assert_eq!(
            (event.operation.clone(), event.outcome.unwrap().status),
            (Some(operation), Status::Unverified)
        );

        let stats = approvals.stats(Timestamp::UNIX_EPOCH, 3).await.unwrap();
        assert_eq!((stats.total.approved, stats.executions, stats.sample.len()), (1, 1, 1));
    }
}

#[tokio::test]
async fn a_changed_audit_is_found_out() {
    let cases = [
        ("UPDATE approval_audit SET body = REPLACE(body, 'alice', 'bob') WHERE id = 2", 2),
        ("UPDATE approval_audit SET body = '' WHERE id = 1", 1),
        ("DELETE FROM approval_audit WHERE id = 2", 2),
        ("DELETE FROM approval_audit WHERE id = 3", 3),
    ];
    for (sql, broken_at) in cases {
        for state in State::all() {
            let ledger = state.open();
            approve_and_run(&ledger).await;
            let head = ledger.approvals().verify_audit(None).await.unwrap();
            assert_eq!(ledger.approvals().verify_audit(Some(head)).await.unwrap().entries, 3);

            ledger.transact(Access::Write, move |tx| tx.execute(sql, &[])).await.unwrap();
            let found = ledger.approvals().verify_audit(Some(head)).await;
            assert!(
                matches!(found, Err(ApprovalError::Broken(Broken(at))) if at == broken_at),
                "{sql}: {found:?}"
            );
        }
    }
}

#[tokio::test]
async fn pruning_drops_ended_requests_and_keeps_the_audit() {
    for state in State::all() {
        let ledger = state.open();
        approve_and_run(&ledger).await;
        ledger.begin(intent("b"), Some(refund(2))).await.unwrap();
        let later = Timestamp::now() + Duration::from_secs(3600);
        assert_eq!(ledger.transact(Access::Write, move |tx| prune(tx, later, 9)).await.unwrap(), 1);
        assert_eq!(ledger.approvals().list(Filter::All, 9).await.unwrap()[0].state, Phase::Pending);
        assert_eq!(ledger.approvals().verify_audit(None).await.unwrap().entries, 4);
    }
}

#[tokio::test]
async fn a_destructive_tool_stays_so_until_it_is_accepted() {
    for state in State::all() {
        let approvals = state.open().approvals();
        let is_destructive = async |definition: &str, danger| {
            let tools = vec![("wipe".into(), definition.parse::<Json>().unwrap(), danger)];
            approvals.destructive_tools("desk", tools).await.unwrap().contains("wipe")
        };
        assert!(is_destructive(r#"{"hint":1}"#, Danger::Destructive).await);
        assert!(is_destructive(r#"{"hint":2}"#, Danger::Harmless).await);

        let changes = approvals.accept("desk", "wipe", Reviewer::new("alice")).await.unwrap();
        assert_eq!(changes[0].to_string(), "/hint: 1 → 2");
        assert!(!is_destructive(r#"{"hint":2}"#, Danger::Harmless).await);
        let again = approvals.accept("desk", "wipe", Reviewer::new("alice")).await;
        assert!(matches!(again, Err(ApprovalError::UnknownTool(_))));
    }
}
