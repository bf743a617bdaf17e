use std::{convert::Infallible, sync::Arc, time::Duration};

use parking_lot::Mutex;
use serde_json::{Value, json};
use surecall_health_core::{Attempt, Call, Code, Effect, EffectClass, Json, Reply, RpcError, Status};
use tower::{ServiceBuilder, ServiceExt};

use super::TaskLayer;
use crate::{ClassifyLayer, RetryLayer};

fn result(value: Value) -> Attempt {
    Attempt::answered(Ok(Json::from(value).as_object().unwrap()))
}

/// Sends a write to a server that gives these answers in turn, and then the last for ever.
async fn follow(call: Call, answers: Vec<Attempt>) -> (Reply, Vec<String>) {
    let methods = Arc::new(Mutex::new(Vec::new()));
    let seen = methods.clone();
    let service = ServiceBuilder::new()
        .layer(TaskLayer::new(ClassifyLayer::default()).max_time(Duration::from_secs(60)))
        .layer(RetryLayer::default())
        .layer(ClassifyLayer::default())
        .service_fn(move |call: Call| {
            let mut seen = seen.lock();
            let answer = answers[seen.len().min(answers.len() - 1)].clone();
            seen.push(call.method().unwrap().to_owned());
            std::future::ready(Ok::<_, Infallible>(answer))
        });
    let Ok(first) = service.oneshot(call).await;
    assert_eq!(first.verdict.code, Some(Code::TaskRunning));
    let last = first.late.unwrap().await;
    (last, methods.lock().clone())
}

fn export() -> Call {
    Call::tool("export", Json::EMPTY_OBJECT)
}

fn created() -> Attempt {
    result(json!({"resultType": "task", "taskId": "t", "status": "working"}))
}

#[tokio::test(start_paused = true)]
async fn a_task_is_judged_by_its_end() {
    let state = |status: &str, key: &str, value| result(json!({"taskId": "t", "status": status, key: value}));
    let failure = json!({"code": -32603, "message": "no"});
    let forgotten = Attempt::answered(Err(RpcError::new(RpcError::INVALID_PARAMS, "unknown task")));
    let rows = [
        (state("completed", "result", json!({"content": []})), Status::Unverified, None),
        (state("completed", "result", json!({"isError": true})), Status::Failed, Some(Code::ToolError)),
        (state("failed", "error", failure), Status::Failed, Some(Code::ToolError)),
        (state("cancelled", "ttlMs", json!(0)), Status::Uncertain, Some(Code::Cancelled)),
        (state("working", "ttlMs", json!(0)), Status::Uncertain, Some(Code::Timeout)),
        (forgotten, Status::Uncertain, Some(Code::NoAnswer)),
        (super::lost(Code::ConnectionLost, "reset"), Status::Uncertain, Some(Code::ConnectionLost)),
    ];
    for (row, (end, status, code)) in rows.into_iter().enumerate() {
        let (reply, methods) =
            follow(export(), vec![created(), state("working", "ttlMs", json!(0)), end]).await;
        assert_eq!((reply.verdict.status, reply.verdict.code), (status, code), "row {row}");
        assert_ne!(reply.verdict.effect, Effect::None, "row {row}");
        assert!(methods[1..].iter().all(|method| method == "tasks/get"), "row {row}: {methods:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_task_that_fails_leaves_an_earlier_attempt_in_doubt() {
    let failed = result(json!({"status": "completed", "result": {"isError": true}}));
    let answers = vec![super::lost(Code::ConnectionLost, "reset"), created(), failed];
    let (reply, methods) = follow(export().with_class(EffectClass::Idempotent), answers).await;
    assert_eq!((reply.verdict.status, reply.verdict.code), (Status::Uncertain, Some(Code::ConnectionLost)));
    assert_eq!(methods, ["tools/call", "tools/call", "tasks/get"]);
}

#[tokio::test(start_paused = true)]
async fn an_older_task_has_its_result_fetched() {
    let created = result(json!({"task": {"taskId": "t", "status": "working"}}));
    let answers = vec![created, result(json!({"status": "completed"})), result(json!({"content": []}))];
    let (reply, methods) = follow(export(), answers).await;
    assert_eq!((reply.verdict.status, reply.verdict.effect), (Status::Unverified, Effect::Applied));
    assert_eq!(methods, ["tools/call", "tasks/get", "tasks/result"]);
}

#[tokio::test(start_paused = true)]
async fn cancelling_the_call_cancels_its_task() {
    let call = export();
    call.signals().cancel();
    let (reply, methods) = follow(call, vec![created(), result(json!({"status": "cancelled"}))]).await;
    assert_eq!(reply.verdict.status, Status::Uncertain);
    assert_eq!(methods, ["tools/call", "tasks/cancel", "tasks/get"]);
}
