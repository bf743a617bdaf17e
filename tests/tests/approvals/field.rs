//! Faults that users of other gateways have reported.

use futures_util::future::join_all;
use surecall::{Call, Error, Tool, gate::Panel};

use super::*;

#[tokio::test]
async fn a_request_and_its_decision_outlive_a_restart() {
    let (server, state) = (MockServer::help_desk(), tempfile::tempdir().unwrap());
    let start = || Desk { server: server.clone(), ledger: Ledger::open(&state).unwrap() };
    let id = ask(&start().agent(refunds()), refund()).await;
    start().decide(&id, Action::Approve).await;
    assert_eq!((code(&start().agent(refunds())).await, server.effects("refund")), (None, 1));
}

#[tokio::test]
async fn one_approval_releases_exactly_one_of_many_concurrent_calls() {
    let desk = Desk::new();
    let agent = desk.agent(refunds());
    desk.approved(&agent).await;
    let calls = (0..20).map(|n| agent.run(Call::tool("refund", refund()).named(&format!("op-{n}"))));
    assert_eq!(join_all(calls).await.iter().filter(|outcome| outcome.verdict().is_success()).count(), 1);
    assert_eq!((desk.sent(), desk.pending().await.len()), (1, 1));
}

#[tokio::test]
async fn of_two_simultaneous_answers_only_one_counts() {
    let desk = Desk::new();
    let (agent, approvals) = (desk.agent(refunds()), desk.ledger.approvals());
    let id = ask(&agent, refund()).await;
    let answers = ["alice", "bob"].map(|name| approvals.decide(&id, Decision::approve(Reviewer::new(name))));
    assert_eq!(join_all(answers).await.iter().flatten().count(), 1);
    assert_eq!([code(&agent).await, code(&agent).await], [None, Some(Code::ApprovalPending)]);
}

#[tokio::test]
async fn new_arguments_on_resume_do_not_run_under_the_old_approval() {
    let desk = Desk::new();
    let agent = desk.agent(refunds());
    let checkpoint = agent.checkpoint(&agent.call("refund", refund()).await).unwrap();
    desk.decide(checkpoint.approval(), Action::Approve).await;
    let altered =
        serde_json::to_string(&checkpoint).unwrap().replace(":20,", ":2000,").replace(":20}", ":2000}");
    assert_ne!(waits(&agent.resume(&serde_json::from_str(&altered).unwrap()).await), checkpoint.approval());
    assert_eq!(desk.sent(), 0);
}

#[tokio::test]
async fn the_arguments_that_run_are_those_that_the_reviewer_saw() {
    let desk = Desk::new();
    let agent = desk.agent(refunds());
    let seen = desk.request(&desk.approved(&agent).await).await.proposal.asked.arguments;
    assert_eq!(code(&agent).await, None);
    assert_eq!(desk.server.written("refund")[0].canonical().unwrap(), seen);
}

#[tokio::test]
async fn a_misspelt_or_conflicting_rule_refuses_to_start() {
    let cases = [
        (vec![Rule::tools(["refunds"])], "did you mean `refund`?"),
        (vec![refunds().bind([pointer("/ammount")])], "did you mean `amount`?"),
        (vec![refunds(), refunds().reviewers(Panel::of(["bob"]))], "conflicts"),
    ];
    for (rules, expected) in cases {
        let desk = Desk::new();
        let error = desk.builder(rules.clone()).connect().await.unwrap_err();
        assert!(matches!(&error, Error::Config(text) if text.contains(expected)), "{error}");
        if let Ok(unchecked) = desk.builder(rules).build() {
            assert_eq!(code(&unchecked).await, Some(Code::InvalidConfig));
        }
        assert_eq!(desk.sent(), 0);
    }
}

#[tokio::test]
async fn an_untrusted_servers_read_only_hint_does_not_skip_the_gate() {
    let desk = Desk::new();
    desk.change_refund(|tool| tool.hint("readOnlyHint", true).hint("destructiveHint", false));
    let builder = desk.builder([Rule::destructive()]).trust_annotations(false);
    let agent = builder.tool("echo", Tool::read()).build().unwrap();
    ask(&agent, refund()).await;
    assert!(agent.call("echo", json!({})).await.verdict().is_success());
    assert_eq!(desk.sent(), 0);
}

#[tokio::test]
async fn any_silent_change_of_a_definition_is_asked_again_and_shown() {
    for (member, value) in [("outputSchema", json!({"type": "object"})), ("description", json!("Reworded."))]
    {
        let desk = Desk::new();
        let agent = desk.agent(valid(refunds(), "15m"));
        desk.approved(&agent).await;
        desk.change_refund(|tool| tool.with(member, value));

        let again = desk.request(&ask(&agent, refund()).await).await;
        assert_eq!(again.changes.unwrap().definition[0].at, format!("/{member}"));
        assert_eq!(desk.sent(), 0);
        desk.decide(&again.id, Action::Approve).await;
        assert_eq!(code(&agent).await, None, "one approval accepts the change");
    }
}

#[tokio::test(start_paused = true)]
async fn a_wait_returns_in_time_and_a_later_decision_is_kept() {
    let desk = Desk::new();
    let agent = desk.agent(refunds().wait(Duration::from_secs(45)));
    let began = tokio::time::Instant::now();
    let outcome = agent.call("refund", refund()).await;
    assert_eq!(began.elapsed().as_secs(), 45);
    assert!(outcome.for_model().contains("Do not loop"));
    desk.decide(&waits(&outcome), Action::Approve).await;
    assert_eq!((code(&agent).await, desk.sent()), (None, 1));
}

#[tokio::test(start_paused = true)]
async fn an_approval_whose_caller_has_gone_shows_as_unused() {
    let desk = Desk::new();
    let id = desk.approved(&desk.agent(refunds())).await;
    assert_eq!(desk.request(&id).await.status(), "approved, unused");
    tokio::time::advance(Duration::from_secs(3601)).await;
    let stats = desk.ledger.approvals().stats(Default::default(), 0).await.unwrap();
    assert_eq!((stats.total.abandoned, desk.sent()), (1, 0));
}

#[tokio::test]
async fn a_grant_does_not_outlive_a_change_of_the_rules() {
    let first = || valid(refunds(), "15m");
    for rules in [vec![valid(refunds(), "16m")], vec![first(), Rule::all()]] {
        let desk = Desk::new();
        let agent = desk.agent(first());
        let approved = desk.approved(&agent).await;
        agent.reconfigure(desk.builder(rules)).unwrap();
        let sheet = desk.request(&ask(&agent, refund()).await).await.to_string();
        assert!(sheet.contains(&format!("rule changed since request {approved}")), "{sheet}");
        assert_eq!(desk.sent(), 0);
    }
}

#[tokio::test(start_paused = true)]
async fn the_gate_stays_shut_when_the_tools_cannot_be_listed() {
    for fault in [Script::rpc_error(-32601, "no such method"), Script::http(500), Script::hang()] {
        let desk = Desk::new();
        let agent = desk.agent(refunds());
        desk.approved(&agent).await;
        desk.server.always("tools/list", fault);
        for agent in [&agent, &desk.agent(refunds())] {
            let outcome = agent.call("refund", refund()).await;
            assert!(
                matches!(&outcome, Outcome::Failed(it) if it.verdict().effect == Effect::None),
                "{outcome:?}"
            );
        }
        assert_eq!(desk.sent(), 0);
    }
}

#[tokio::test]
async fn the_gate_stays_shut_when_the_state_cannot_be_read() {
    let not_a_folder = tempfile::NamedTempFile::new().unwrap();
    let desk = Desk { ledger: Ledger::lazy(not_a_folder.path().to_str().unwrap()), ..Desk::new() };
    assert!(matches!(desk.builder([refunds()]).connect().await, Err(Error::Config(_))));
    assert_eq!(code(&desk.agent(refunds())).await, Some(Code::GateUnavailable));
    assert_eq!(desk.sent(), 0);
}
