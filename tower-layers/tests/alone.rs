//! Each layer by itself, over any service, and among tower's own layers.

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
    task::{Context, Poll},
    time::Duration,
};

use futures_util::future::{Ready, join_all, ready};
use serde_json::json;
use surecall_health_core::{
    Attempt, Call, Code, Delivery, Effect, EffectClass, Fault, Json, Judge, Reply, Status, Verdict,
};
use surecall_ledger::Ledger;
use surecall_testkit::{MockServer, Script};
use surecall_tower_layers::{
    Budget, ClassifyLayer, Journal, RetryLayer, RetryPolicy, Settling, TimeoutLayer, VerifyLayer, Writes,
};
use surecall_verifiers::from_fn;
use tower::{BoxError, Layer, Service, ServiceBuilder, ServiceExt, service_fn};

const SECOND: Duration = Duration::from_secs(1);

fn ticket(title: &str) -> Call {
    Call::tool("create_ticket", json!({"title": title}))
}

fn lost(class: EffectClass) -> Reply {
    Judge::default().judge(Attempt::lost(Fault::new(Code::ConnectionLost, "reset")), class)
}

/// Loses every reply, and is ready only so many times. It panics if it is called when it is not ready.
#[derive(Default)]
struct Strict {
    ready: bool,
    readiness: Arc<AtomicUsize>,
    calls: Arc<AtomicUsize>,
}

impl Strict {
    fn ready_times(times: usize) -> Self {
        Self { readiness: Arc::new(times.into()), ..Self::default() }
    }
}

impl Clone for Strict {
    fn clone(&self) -> Self {
        Self { ready: false, readiness: self.readiness.clone(), calls: self.calls.clone() }
    }
}

impl Service<Call> for Strict {
    type Response = Reply;
    type Error = BoxError;
    type Future = Ready<Result<Reply, BoxError>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<Result<(), BoxError>> {
        self.ready =
            self.ready || self.readiness.fetch_update(SeqCst, SeqCst, |left| left.checked_sub(1)).is_ok();
        Poll::Ready(if self.ready { Ok(()) } else { Err("closed".into()) })
    }

    fn call(&mut self, call: Call) -> Self::Future {
        assert!(std::mem::take(&mut self.ready), "called without being ready");
        self.calls.fetch_add(1, SeqCst);
        ready(Ok(lost(call.class())))
    }
}

#[tokio::test(start_paused = true)]
async fn retry_readies_the_service_for_each_attempt_and_keeps_its_doubt_when_that_fails() {
    let inner = Strict::ready_times(2);
    let call = ticket("a").with_class(EffectClass::Idempotent);
    let verdict = RetryLayer::default().layer(inner.clone()).oneshot(call).await.unwrap().verdict;
    assert_eq!((verdict.status, verdict.code), (Status::Uncertain, Some(Code::ConnectionLost)));
    assert_eq!(inner.calls.load(SeqCst), 2);
}

#[tokio::test(start_paused = true)]
async fn retries_of_many_calls_stay_within_the_servers_budget() {
    let inner = Strict::ready_times(usize::MAX);
    let service = RetryLayer::new(RetryPolicy::default(), Budget::default()).layer(inner.clone());
    join_all((0..1000).map(|_| service.clone().oneshot(ticket("a").with_class(EffectClass::Read)))).await;
    let retries = inner.calls.load(SeqCst) - 1000;
    assert!((100..=300).contains(&retries), "{retries} retries");
}

#[tokio::test(start_paused = true)]
async fn journal_alone_holds_the_repeat_of_a_lost_write() {
    let inner = Strict::ready_times(usize::MAX);
    let service = Journal::new(Ledger::memory()).layer(Writes::new("agent", "desk")).layer(inner.clone());
    let first = service.clone().oneshot(ticket("a")).await.unwrap().verdict;
    let second = service.oneshot(ticket("a")).await.unwrap().verdict;
    assert_eq!((second.status, second.operation), (Status::Uncertain, first.operation));
    assert_eq!(inner.calls.load(SeqCst), 1);
}

#[tokio::test(start_paused = true)]
async fn verify_alone_looks_before_and_after_and_reconciles() {
    let inner = Strict::ready_times(usize::MAX);
    let calls = inner.calls.clone();
    let verifier = from_fn(move |_| ready(Ok::<_, ()>(calls.load(SeqCst) > 0)));
    let service = VerifyLayer::new(Arc::new(verifier), Settling::default()).layer(inner);
    assert_eq!(service.clone().oneshot(ticket("a")).await.unwrap().verdict.status, Status::Verified);
    // The record was there before this one, so it proves nothing.
    assert_eq!(service.oneshot(ticket("a")).await.unwrap().verdict.status, Status::Uncertain);
}

#[tokio::test(start_paused = true)]
async fn a_resend_whose_success_does_not_stand_leaves_the_first_attempt_in_doubt() {
    // With one attempt the resend is a repeat's, and with two it is a retry.
    for (attempts, calls) in [(1, 2), (2, 1)] {
        let desk = MockServer::help_desk();
        desk.once("create_ticket", Script::reset());
        let mut writes = Writes::new("agent", "desk");
        writes.verifiable = true;
        let service = ServiceBuilder::new()
            .layer(Journal::new(Ledger::memory()).layer(writes))
            .layer(VerifyLayer::new(Arc::new(from_fn(|_| ready(Ok::<_, ()>(false)))), Settling::default()))
            .layer(RetryLayer::new(RetryPolicy { attempts, ..RetryPolicy::default() }, Budget::default()))
            .layer(ClassifyLayer::default())
            .service(desk.clone());
        for _ in 0..calls {
            let reply =
                service.clone().oneshot(ticket("a").with_class(EffectClass::Idempotent)).await.unwrap();
            assert_eq!(reply.verdict.status, Status::Uncertain, "{attempts} attempts");
        }
        assert_eq!(desk.calls("create_ticket"), 2);
    }
}

#[tokio::test(start_paused = true)]
async fn timeout_alone_leaves_a_write_listening() {
    let desk = MockServer::help_desk();
    desk.once("create_ticket", Script::answer().after_commit().after(5 * SECOND));
    let attempt = TimeoutLayer::new(SECOND).layer(desk).oneshot(ticket("a")).await.unwrap();
    assert_eq!(attempt.delivery, Delivery::Unknown);
    assert_eq!(attempt.late.unwrap().await.delivery, Delivery::Answered);
}

#[tokio::test(start_paused = true)]
async fn timeout_while_the_transport_holds_the_request_back_is_not_sent() {
    let connecting = service_fn(|call: Call| {
        call.signals().set_unsent(true);
        std::future::pending::<Result<Attempt, BoxError>>()
    });
    let attempt = TimeoutLayer::new(SECOND).layer(connecting).oneshot(ticket("a")).await.unwrap();
    assert_eq!((attempt.delivery, attempt.late.is_none()), (Delivery::NotSent, true));
}

#[tokio::test(start_paused = true)]
async fn progress_restarts_the_timeout_until_max_time() {
    for (max_time, delivery) in [(60, Delivery::Answered), (5, Delivery::Unknown)] {
        let desk = MockServer::help_desk();
        desk.once("create_ticket", Script::answer().after_progress(10, SECOND));
        let service = TimeoutLayer::new(2 * SECOND).max_time(max_time * SECOND).layer(desk);
        let attempt = service.oneshot(ticket("a").with_meta("progressToken", "p")).await.unwrap();
        assert_eq!(attempt.delivery, delivery, "max_time {max_time}");
    }
}

#[tokio::test]
async fn classify_alone_takes_a_foreign_error_as_perhaps_delivered() {
    let broken = service_fn(|_| ready(Err::<Attempt, BoxError>("broken pipe".into())));
    let verdict = ClassifyLayer::default().layer(broken).oneshot(ticket("a")).await.unwrap().verdict;
    assert_eq!((verdict.status, verdict.effect), (Status::Uncertain, Effect::Unknown));
}

#[tokio::test]
async fn output_is_checked_by_its_dialect() {
    let draft7 = json!({"$schema": "http://json-schema.org/draft-07/schema#", "items": [{"type": "string"}]});
    let rows = [
        (draft7.clone(), r#"["cut \ud83d"]"#, true),
        (draft7, "[1]", false),
        (json!({"prefixItems": [{"type": "string"}]}), "[1]", false),
        (json!({"type": "integer"}), "18446744073709551617", true),
    ];
    for (schema, content, passes) in rows {
        let desk = MockServer::help_desk();
        desk.once(
            "echo",
            Script::result(Json::parse(format!(r#"{{"structuredContent":{content}}}"#)).unwrap()),
        );
        let service = ClassifyLayer::default().output_schema(&schema.clone().into()).layer(desk);
        let reply = service.oneshot(Call::tool("echo", Json::EMPTY_OBJECT)).await.unwrap();
        assert_eq!(reply.verdict.is_success(), passes, "{schema} on {content}");
    }
}

#[tokio::test(start_paused = true)]
async fn layers_mix_with_concurrency_limit_and_buffer() {
    let desk = MockServer::help_desk();
    desk.times(4, "create_ticket", Script::http(429));
    desk.always("create_ticket", Script::answer().after_commit().after_release());
    let service = ServiceBuilder::new()
        .buffer(16)
        .layer(Journal::new(Ledger::memory()).layer(Writes::new("agent", "desk")))
        .layer(RetryLayer::new(RetryPolicy { attempts: 5, ..RetryPolicy::default() }, Budget::default()))
        .buffer(1)
        .concurrency_limit(2)
        .layer(ClassifyLayer::default())
        .layer(TimeoutLayer::default())
        .service(desk.clone());
    let calls = tokio::spawn(join_all((0..8).map(move |n| service.clone().oneshot(ticket(&n.to_string())))));

    tokio::time::sleep(10 * SECOND).await;
    assert_eq!(desk.effects("create_ticket"), 2);
    desk.heal();
    desk.release();
    let verdicts: Vec<Verdict> =
        calls.await.unwrap().into_iter().map(|reply| reply.unwrap().verdict).collect();
    assert!(verdicts.iter().all(Verdict::is_success), "{verdicts:?}");
    assert_eq!((desk.calls("create_ticket"), desk.effects("create_ticket")), (12, 8));
}
