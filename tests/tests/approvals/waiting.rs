//! Held calls, checkpoints, the client's own user and upstream gateways.

use std::sync::{
    Arc, Mutex,
    atomic::{AtomicUsize, Ordering::SeqCst},
};

use surecall::{
    Call, Object,
    gate::{Ask, AskUser, Checkpoint, Panel},
    health::{Message, Signals},
};
use tokio::time::{Instant, sleep};

use super::*;

const WAIT: Duration = Duration::from_secs(45);

#[tokio::test(start_paused = true)]
async fn a_held_call_reports_progress_and_ends_the_moment_it_is_decided() {
    for (action, ended, sent) in [(Action::Approve, None, 1), (Action::Deny, Some(Code::ApprovalDenied), 0)] {
        let desk = Desk::new();
        let agent = desk.agent(refunds().wait(WAIT));
        let heard = Arc::new(Mutex::new(Vec::<f64>::new()));
        let progress = heard.clone();
        let peer = move |message| {
            let Message::Notification { params, .. } = message else { panic!("only progress is sent") };
            progress.lock().unwrap().push(params.get("progress").unwrap().decode().unwrap());
        };
        let call = Call::tool("refund", refund()).with_meta("progressToken", 7);
        let began = Instant::now();
        let review = async {
            sleep(Duration::from_secs(12)).await;
            desk.decide(&desk.asked().await, action).await;
        };
        let (outcome, ()) = tokio::join!(agent.run(call.with_signals(Signals::to(Arc::new(peer)))), review);
        assert_eq!((outcome.verdict().code, desk.sent(), began.elapsed().as_secs()), (ended, sent, 12));
        let heard = heard.lock().unwrap();
        assert!(heard.len() == 3 && heard.is_sorted_by(|a, b| a < b), "{heard:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_held_call_that_is_cancelled_leaves_its_grant_unused() {
    let desk = Desk::new();
    let (agent, call) = (desk.agent(refunds().wait(WAIT)), Call::tool("refund", refund()));
    let review = async {
        let id = desk.asked().await;
        call.signals().cancel();
        desk.decide(&id, Action::Approve).await;
    };
    let (outcome, ()) = tokio::join!(agent.run(call.clone()), review);
    assert!(desk.request(&waits(&outcome)).await.is_unused());
    assert_eq!(desk.sent(), 0);
}

/// Two identical calls, out of step, so that one has ended before the other looks again.
async fn twins(agent: &Surecall) -> [Outcome; 2] {
    let later = async {
        sleep(Duration::from_millis(70)).await;
        agent.call("refund", refund()).await
    };
    tokio::join!(agent.call("refund", refund()), later).into()
}

#[tokio::test(start_paused = true)]
async fn identical_calls_that_are_held_together_run_once_and_ask_once() {
    for validity in ["once", "15m"] {
        let desk = Desk::new();
        let agent = desk.agent(valid(refunds(), validity).wait(WAIT));
        let review = async {
            sleep(Duration::from_secs(1)).await;
            desk.decide(&desk.asked().await, Action::Approve).await;
        };
        let (outcomes, ()) = tokio::join!(twins(&agent), review);
        assert_eq!((desk.sent(), desk.pending().await.len()), (1, 0), "{validity}");
        assert!(outcomes.iter().all(|it| it.verdict().is_success()), "{validity}: {outcomes:?}");
        assert_eq!(outcomes.iter().filter(|it| it.verdict().repeat.is_some()).count(), 1, "{validity}");
    }
}

#[tokio::test(start_paused = true)]
async fn identical_calls_that_poll_a_gateway_together_run_once() {
    let desk = Desk::new();
    let pending = Script::result(json!({"content": [], "_meta": {"approval_status": "pending"}}));
    desk.server.times(4, "refund", pending);
    let agent = desk.builder([]).wait(WAIT).build().unwrap();
    let outcomes = twins(&agent).await;
    assert!(outcomes.iter().all(|it| it.verdict().is_success()), "{outcomes:?}");
    assert_eq!(desk.server.effects("refund"), 1);

    assert_eq!((code(&agent).await, desk.server.effects("refund")), (None, 2), "a later call is no accident");
}

#[tokio::test]
async fn a_checkpoint_resumes_in_another_process_and_runs_once() {
    let (server, state) = (MockServer::help_desk(), tempfile::tempdir().unwrap());
    let start = || Desk { server: server.clone(), ledger: Ledger::open(&state).unwrap() };
    let rule = || valid(refunds(), "15m");
    let arguments: surecall::Json = r#"{"order": 18446744073709551617}"#.parse().unwrap();
    let saved = {
        let agent = start().agent(rule());
        let pending = agent.run(Call::tool("refund", arguments.clone())).await;
        serde_json::to_value(agent.checkpoint(&pending).unwrap()).unwrap()
    };

    let (desk, checkpoint) = (start(), serde_json::from_value::<Checkpoint>(saved).unwrap());
    let agent = desk.agent(rule());
    assert_eq!(waits(&agent.resume(&checkpoint).await), checkpoint.approval());
    desk.decide(checkpoint.approval(), Action::Approve).await;
    let elsewhere = desk.builder([]).name("other").build().unwrap();
    assert_eq!(elsewhere.resume(&checkpoint).await.verdict().code, Some(Code::InvalidRequest));
    for _ in 0..2 {
        assert!(agent.resume(&checkpoint).await.verdict().is_success());
    }
    assert_eq!(server.written("refund"), [arguments]);
}

/// A user who gives `answer` after `seconds`, and the count of the times that they were asked.
fn user(answer: Option<bool>, seconds: u64) -> (AskUser, Arc<AtomicUsize>) {
    let asked = Arc::new(AtomicUsize::new(0));
    let count = asked.clone();
    let ask = AskUser::new(move |_| {
        count.fetch_add(1, SeqCst);
        async move {
            sleep(Duration::from_secs(seconds)).await;
            answer
        }
    });
    (ask, asked)
}

#[tokio::test(start_paused = true)]
async fn only_the_users_yes_runs_a_call_that_asks_them() {
    let cases = [
        (Some(true), None, 1),
        (Some(false), Some(Code::ApprovalDenied), 0),
        (None, Some(Code::ApprovalPending), 0),
    ];
    for (answer, ended, sent) in cases {
        let desk = Desk::new();
        let agent = desk.builder([refunds().ask(Ask::User)]).ask_user(user(answer, 3).0).build().unwrap();
        assert_eq!((code(&agent).await, desk.sent()), (ended, sent), "{answer:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_slow_user_is_asked_once_and_their_answer_is_kept() {
    let (desk, (slow, asked)) = (Desk::new(), user(Some(true), 100));
    let agent = desk.builder([refunds().ask(Ask::User)]).ask_user(slow).build().unwrap();
    assert_eq!(ask(&agent, refund()).await, ask(&agent, refund()).await);
    sleep(Duration::from_secs(100)).await;
    assert_eq!((code(&agent).await, asked.load(SeqCst)), (None, 1));
}

#[tokio::test(start_paused = true)]
async fn the_user_confirms_before_reviewers_decide_and_neither_is_asked_twice() {
    let (desk, (user, asked)) = (Desk::new(), user(Some(true), 1));
    let rules = [refunds().ask(Ask::User), Rule::destructive().reviewers(Panel::of(["alice"]))];
    let agent = desk.builder(rules).ask_user(user).build().unwrap();
    let id = ask(&agent, refund()).await;
    assert_eq!((ask(&agent, refund()).await, desk.sent()), (id.clone(), 0));
    desk.decide(&id, Action::Approve).await;
    assert_eq!((code(&agent).await, asked.load(SeqCst)), (None, 1));
}

#[tokio::test]
async fn a_client_that_cannot_ask_its_user_leaves_them_the_terminal() {
    let desk = Desk::new();
    let agent = desk.agent(refunds().ask(Ask::User));
    desk.approved(&agent).await;
    assert_eq!(code(&agent).await, None);
}

#[test]
fn only_an_explicit_yes_in_an_elicitation_is_one() {
    let cases = [
        (r#"{"action": "accept", "content": {"approve": true}}"#, Some(true)),
        (r#"{"action": "accept", "content": {"approve": false}}"#, Some(false)),
        (r#"{"action": "accept", "content": {}}"#, None),
        (r#"{"action": "decline"}"#, Some(false)),
        (r#"{"action": "cancel", "content": {"approve": true}}"#, None),
    ];
    for (result, answer) in cases {
        assert_eq!(AskUser::elicited(&Object::parse(result).unwrap()), answer, "{result}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_gateways_pending_result_is_waiting_and_is_polled_with_backoff() {
    let pending = || Script::result(json!({"content": [], "_meta": {"approval_status": "pending"}}));
    let desk = Desk::new();
    desk.server.always("refund", pending());
    assert_eq!(
        (code(&desk.builder([]).build().unwrap()).await, desk.sent()),
        (Some(Code::ApprovalPending), 1)
    );
    assert_eq!(code(&desk.builder([]).wait(WAIT).build().unwrap()).await, Some(Code::ApprovalPending));
    assert!((8..=17).contains(&desk.sent()), "{} polls", desk.sent());

    let desk = Desk::new();
    let agent = desk.builder([refunds()]).wait(WAIT).build().unwrap();
    desk.server.times(3, "refund", pending());
    let review = async { desk.decide(&desk.asked().await, Action::Approve).await };
    let (outcome, ()) = tokio::join!(agent.call("refund", refund()), review);
    assert_eq!((outcome.verdict().code, outcome.verdict().attempts), (None, 4));
    assert_eq!(
        (desk.server.effects("refund"), desk.pending().await.len()),
        (1, 0),
        "one grant covers the polls"
    );
}

#[tokio::test(start_paused = true)]
async fn a_tool_that_is_disabled_while_a_gateway_holds_its_call_is_polled_no_more() {
    let desk = Desk::new();
    desk.server
        .once("refund", Script::result(json!({"content": [], "_meta": {"approval_status": "pending"}})));
    let agent = desk.builder([]).wait(WAIT).build().unwrap();
    let disable = async {
        desk.server.until(|server| server.calls("refund") == 1).await;
        agent.reconfigure(desk.builder([]).tool("refund", surecall::Tool::new().enabled(false))).unwrap();
    };
    assert_eq!((tokio::join!(code(&agent), disable).0, desk.sent()), (Some(Code::ToolDisabled), 1));
}

#[tokio::test]
async fn reviewers_are_notified_once_a_request_and_once_an_escalation() {
    let mut hook = mockito::Server::new_async().await;
    let bodies = Arc::new(Mutex::new(Vec::new()));
    let received = bodies.clone();
    let keep = move |request: &mockito::Request| {
        received.lock().unwrap().push(request.utf8_lossy_body().unwrap().into_owned());
        Vec::new()
    };
    let _mock = hook.mock("POST", "/").with_body_from_request(keep).create_async().await;

    let desk = Desk::new();
    let rule =
        refunds().reviewers(Panel::of(["alice"])).escalate(Panel::of(["bob"])).notify([pointer("/amount")]);
    let builder = desk.builder([rule]).notify(surecall::watch::Receiver::webhook(&hook.url()).unwrap());
    let agent = builder.console_url("https://console.example/".parse().unwrap()).build().unwrap();
    let about = |kind: &str| -> Vec<String> {
        bodies.lock().unwrap().iter().filter(|body| body.contains(kind)).cloned().collect()
    };
    let id = ask(&agent, refund()).await;
    ask(&agent, refund()).await;
    agent.close().await;
    let [notice] = &about("approval.requested")[..] else { panic!("not one notice") };
    assert!(notice.contains(&format!("https://console.example/approvals/{id}")), "{notice}");
    assert!(notice.contains("/amount: 20") && !notice.contains("9007199254740992"), "{notice}");

    tokio::time::pause();
    tokio::time::advance(Duration::from_secs(25 * 3600)).await;
    tokio::time::resume();
    while about("approval.escalated").is_empty() {
        sleep(Duration::from_millis(10)).await;
    }
    assert!(about("approval.escalated")[0].contains("alice, bob"));
    assert_eq!(about("approval.requested").len(), 1);
}
