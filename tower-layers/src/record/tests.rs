use std::time::Duration;

use parking_lot::Mutex;
use serde_json::json;
use surecall_health_core::{RetryOwner, Status, event::Stage};
use surecall_ledger::Ledger;
use surecall_testkit::{MockServer, Script};
use tokio::time::{sleep, timeout};
use tower::{ServiceBuilder, ServiceExt};

use super::*;
use crate::{ClassifyLayer, Inner, Journal, RetryLayer, TimeoutLayer, Writes};

type Events = Arc<Mutex<Vec<Event>>>;

fn stack(desk: &MockServer, tool: &str, class: EffectClass) -> (impl Inner, Events) {
    let events = Events::default();
    let kept = events.clone();
    let sink = Arc::new(move |event: &Event| kept.lock().push(event.clone()));
    let service = ServiceBuilder::new()
        .layer(RecordLayer::new(Origin::new("bot", "desk", tool, class).in_run("nightly"), sink))
        .layer(Journal::new(Ledger::memory()).layer(Writes::new("bot", "desk")))
        .layer(RetryLayer::default())
        .layer(ClassifyLayer::default())
        .layer(TimeoutLayer::new(Duration::from_millis(200)))
        .service(desk.clone());
    (service, events)
}

fn ticket() -> Call {
    Call::tool("create_ticket", json!({"title": "Printer"}))
}

fn echo() -> Call {
    Call::tool("echo", json!({})).with_class(EffectClass::Read)
}

async fn stages(events: &Events, count: usize) -> Vec<(Stage, Status)> {
    while events.lock().len() < count {
        sleep(Duration::from_millis(1)).await;
    }
    events.lock().iter().map(|it| (it.outcome.stage, it.outcome.status)).collect()
}

#[tokio::test(start_paused = true)]
async fn each_attempt_is_an_event_of_the_callers_run() {
    let desk = MockServer::help_desk();
    desk.times(2, "echo", Script::http(502));
    let (service, events) = stack(&desk, "echo", EffectClass::Read);
    let mut call = echo();
    call.caller_mut().run = Some("run\n7".into());
    assert!(service.clone().oneshot(call).await.is_ok());
    assert!(service.oneshot(echo()).await.is_ok());

    let events = events.lock();
    let row = |it: &Event| (it.outcome.attempt, it.outcome.http_status, it.outcome.retry_owner);
    let retried = |attempt| (attempt, Some(502), Some(RetryOwner::Retry));
    assert_eq!(
        Vec::from_iter(events.iter().map(row)),
        [retried(1), retried(2), (3, None, None), (1, None, None)]
    );
    assert_eq!(events.len(), desk.calls("echo"));
    assert_eq!([2, 3].map(|it| events[it].origin.run.as_deref()), [Some("run 7"), Some("nightly")]);
}

#[tokio::test]
async fn a_late_answer_is_recorded_though_nobody_waits_for_it() {
    let desk = MockServer::help_desk();
    desk.once("create_ticket", Script::answer().after_commit().after_release());
    let (service, events) = stack(&desk, "create_ticket", EffectClass::Write);
    drop(service.oneshot(ticket()).await);
    desk.release();
    assert_eq!(
        stages(&events, 2).await,
        [(Stage::Ended, Status::Uncertain), (Stage::Late, Status::Unverified)]
    );
    let events = events.lock();
    assert!(events[0].operation.is_some() && events[0].operation == events[1].operation);
}

#[tokio::test]
async fn a_write_is_recorded_after_its_caller_has_gone() {
    let desk = MockServer::help_desk();
    desk.once("create_ticket", Script::tool_error("no").after_commit().after_release());
    let (service, events) = stack(&desk, "create_ticket", EffectClass::Write);
    tokio::select! {
        biased;
        () = desk.until(|desk| desk.effects("create_ticket") == 1) => desk.release(),
        _ = service.oneshot(ticket()) => {}
    }
    assert_eq!(stages(&events, 1).await[0].0, Stage::Ended);
    assert_eq!(events.lock()[0].outcome.effect, surecall_health_core::Effect::Unknown);
}

#[tokio::test(start_paused = true)]
async fn a_dropped_read_is_recorded_as_cancelled() {
    let desk = MockServer::help_desk();
    desk.once("echo", Script::hang());
    let (service, events) = stack(&desk, "echo", EffectClass::Read);
    assert!(timeout(Duration::from_millis(10), service.oneshot(echo())).await.is_err());
    assert_eq!(Vec::from_iter(events.lock().iter().map(|it| it.outcome.code)), [Some(Code::Cancelled)]);
}
