//! What a grant covers, and what beats it.

use surecall::{
    Call, Status, Tool,
    gate::{Panel, StateRead, Threshold},
    verifiers::{Expect, ReadBack},
};

use super::*;

#[tokio::test]
async fn a_material_argument_changed_after_approval_needs_a_new_one() {
    let desk = Desk::new();
    let agent = desk.agent(refunds().bind([pointer("/order"), pointer("/amount")]));
    let approved = desk.approved(&agent).await;
    let changes = [("amount", json!(2000)), ("order", json!(9007199254740993_u64)), ("Amount", json!(2000))];
    for (key, value) in changes {
        let mut arguments = refund();
        arguments[key] = value;
        assert_ne!(ask(&agent, arguments).await, approved, "{key}");
    }
    assert_eq!(desk.sent(), 0);

    let mut reworded = refund();
    reworded["note"] = json!("arrived late");
    assert_eq!(agent.call("refund", reworded).await.verdict().approval.clone().unwrap().id, approved);
    assert_eq!(desk.server.effects("refund"), 1);
}

#[tokio::test]
async fn another_requesters_grant_is_no_use() {
    let desk = Desk::new();
    let rule = || valid(refunds(), "15m");
    let agent = desk.agent(rule());
    desk.approved(&agent).await;

    ask(&desk.builder([rule()]).agent("other").build().unwrap(), refund()).await;
    waits(&agent.run(Call::tool("refund", refund()).with_meta("surecall/user", "uma")).await);
    let elsewhere = Surecall::http(desk.server.listen().await, desk.ledger.clone()).name("desk").agent("bot");
    ask(&elsewhere.approval(rule()).build().unwrap(), refund()).await;
    assert_eq!(desk.sent(), 0);
    assert_eq!(code(&agent).await, None);
}

#[tokio::test]
async fn of_overlapping_rules_the_most_specific_owns_and_the_strictest_validity_applies() {
    let desk = Desk::new();
    let rules = [
        Rule::all().reviewers(Panel::of(["bob"])),
        valid(refunds(), "30m").reviewers(Panel::of(["alice"])),
        valid(Rule::destructive(), "10m"),
    ];
    let agent = desk.builder(rules).build().unwrap();
    let proposal = desk.request(&desk.approved(&agent).await).await.proposal;
    assert_eq!((&*proposal.rule.name, &*proposal.validity.to_string()), ("refund", "once, within 10m"));
    assert_eq!([code(&agent).await, code(&agent).await], [None, Some(Code::ApprovalPending)]);
    assert_eq!(desk.sent(), 1);
}

#[tokio::test]
async fn a_denial_is_told_once_and_the_next_call_asks_anew() {
    let desk = Desk::new();
    let agent = desk.agent(refunds());
    let first = ask(&agent, refund()).await;
    desk.decide(&first, Action::Deny).await;

    let told = agent.call("refund", refund()).await;
    assert_eq!((told.verdict().status, told.verdict().code), (Status::Failed, Some(Code::ApprovalDenied)));
    assert!(told.for_model().contains("wrong customer"));
    assert_ne!(ask(&agent, refund()).await, first);
    assert_eq!(desk.sent(), 0);
}

#[tokio::test(start_paused = true)]
async fn access_revoked_while_pending_beats_the_approval() {
    let desk = Desk::new();
    let rule = || refunds().wait(Duration::from_secs(45));
    let agent = desk.agent(rule());
    let review = async {
        let id = desk.asked().await;
        agent.reconfigure(desk.builder([rule()]).tool("refund", Tool::new().enabled(false))).unwrap();
        desk.decide(&id, Action::Approve).await;
    };
    let (held, ()) = tokio::join!(code(&agent), review);
    assert_eq!([held, code(&agent).await], [Some(Code::ToolDisabled); 2]);
    assert_eq!(desk.sent(), 0);
}

#[tokio::test(start_paused = true)]
async fn a_timeout_after_commit_is_reconciled_without_a_duplicate() {
    let desk = Desk::new();
    desk.server.set_tool(MockTool::lookup("find_refund", "refund"));
    let found = Expect::new().equals("/structuredContent/found", true).unwrap();
    let lookup = ReadBack::new("find_refund", json!({"order": "{/arguments/order}"})).unwrap().expect(found);
    let tool = Tool::write().timeout(Duration::from_secs(5)).verify(lookup);
    let agent = desk.builder([refunds()]).tool("refund", tool).build().unwrap();
    desk.approved(&agent).await;

    desk.server.set_lag(Duration::from_secs(60));
    desk.server.once("refund", Script::hang().after_commit());
    assert_eq!(agent.call("refund", refund()).await.verdict().status, Status::Uncertain);
    tokio::time::sleep(Duration::from_secs(60)).await;
    assert_eq!(agent.call("refund", refund()).await.verdict().status, Status::Verified);

    assert_eq!((desk.sent(), desk.pending().await.len()), (1, 0));
    let newest = desk.ledger.approvals().audit(Default::default()).await.unwrap().remove(0);
    assert_eq!(newest.event.outcome.map(|outcome| outcome.status), Some(Status::Verified));
}

#[tokio::test(start_paused = true)]
async fn a_grant_ends_with_its_count_its_time_or_its_revocation() {
    let cases = [("once", 0, 1), ("3", 0, 3), ("once", 3601, 0), ("15m", 899, 5), ("15m", 901, 0)];
    for (validity, seconds, runs) in cases {
        let desk = Desk::new();
        let agent = desk.agent(valid(refunds(), validity));
        desk.approved(&agent).await;
        tokio::time::advance(Duration::from_secs(seconds)).await;
        for _ in 0..5 {
            code(&agent).await;
        }
        assert_eq!(desk.sent(), runs, "{validity} after {seconds} s");
    }

    let desk = Desk::new();
    let agent = desk.agent(valid(refunds(), "15m"));
    desk.decide(&desk.approved(&agent).await, Action::Revoke).await;
    assert_eq!((code(&agent).await, desk.sent()), (Some(Code::ApprovalPending), 0));
}

#[tokio::test]
async fn a_call_below_the_threshold_runs_with_no_request_and_no_listing() {
    let desk = Desk::new();
    let rule = refunds().when(Threshold::above(pointer("/amount"), 100));
    let agent = desk.builder([rule]).connect().await.unwrap();
    assert_eq!((code(&agent).await, desk.server.calls("tools/list")), (None, 1));
    for arguments in [json!({"amount": 101}), json!({"amount": "5"}), json!({})] {
        ask(&agent, arguments).await;
    }
    assert_eq!(desk.sent(), 1);
}

#[tokio::test]
async fn a_gated_read_needs_its_grant_too() {
    let desk = Desk::new();
    let agent = desk.agent(Rule::all());
    desk.decide(&waits(&agent.call("echo", json!({})).await), Action::Approve).await;
    assert!(agent.call("echo", json!({})).await.verdict().is_success());
    waits(&agent.call("echo", json!({})).await);
    assert_eq!(desk.server.calls("echo"), 1);
}

fn bound_to_tickets(tool: &str) -> Rule {
    refunds().state(StateRead::new(tool, json!({}), pointer("/structuredContent/count")).unwrap())
}

#[tokio::test]
async fn a_changed_target_sends_the_call_back_to_review() {
    let desk = Desk::new();
    let agent = desk.agent(bound_to_tickets("count_tickets"));
    let first = desk.approved(&agent).await;
    desk.server.seed("create_ticket", json!({}), Duration::ZERO);

    let second = desk.request(&ask(&agent, refund()).await).await;
    assert_eq!(desk.request(&first).await.state, State::Superseded);
    assert_eq!(second.changes.unwrap().state[0].to_string(), "0 → 1");
    desk.decide(&second.id, Action::Approve).await;

    desk.server.once("count_tickets", Script::tool_error("down"));
    assert_eq!((code(&agent).await, desk.sent()), (Some(Code::GateUnavailable), 0));
    assert_eq!((code(&agent).await, desk.sent()), (None, 1));
}

#[tokio::test]
async fn a_state_read_or_verifier_must_be_an_ungated_read() {
    let desk = Desk::new();
    let verified = Tool::write().verify(
        ReadBack::new("find_ticket", json!({}))
            .unwrap()
            .expect(Expect::new().equals("/structuredContent/found", true).unwrap()),
    );
    let builders = [
        desk.builder([bound_to_tickets("create_ticket")]),
        desk.builder([bound_to_tickets("count_tickets"), Rule::tools(["count_tickets"])]),
        desk.builder([Rule::all()]).tool("refund", verified),
    ];
    for builder in builders {
        assert_eq!(code(&builder.build().unwrap()).await, Some(Code::InvalidConfig));
    }
    assert_eq!(desk.server.calls("tools/list"), desk.server.log().len());
}

#[tokio::test]
async fn a_gate_that_cannot_look_does_not_erase_an_earlier_doubt() {
    let desk = Desk::new();
    let agent = desk.builder([refunds()]).tool("refund", Tool::idempotent()).build().unwrap();
    desk.approved(&agent).await;
    desk.server.always("refund", Script::reset().after_commit());
    assert!(matches!(agent.call("refund", refund()).await, Outcome::Uncertain(_)));

    let sent = desk.sent();
    desk.server.always("tools/list", Script::rpc_error(-32603, "broken"));
    assert!(matches!(agent.call("refund", refund()).await, Outcome::Uncertain(_)));
    assert_eq!(desk.sent(), sent);
}

#[tokio::test]
async fn a_key_that_is_there_twice_is_refused() {
    let desk = Desk::new();
    let agent = desk.agent(refunds().when(Threshold::above(pointer("/amount"), 100)));
    let arguments: surecall::Json = r#"{"amount": 5000, "amount": 5}"#.parse().unwrap();
    assert_eq!(agent.run(Call::tool("refund", arguments)).await.verdict().code, Some(Code::InvalidRequest));
    assert_eq!((desk.sent(), desk.pending().await.len()), (0, 0));
}

#[tokio::test]
async fn a_destructive_tool_stays_gated_until_a_person_accepts_the_change() {
    let desk = Desk::new();
    desk.builder([Rule::destructive()]).connect().await.unwrap();
    desk.change_refund(|tool| tool.hint("destructiveHint", false));
    let agent = desk.agent(Rule::destructive());
    ask(&agent, refund()).await;

    let changes = desk.ledger.approvals().accept("desk", "refund", Reviewer::new("alice")).await.unwrap();
    assert_eq!(changes[0].to_string(), "/annotations/destructiveHint: true → false");
    assert_eq!((code(&agent).await, desk.sent()), (None, 1));
}
