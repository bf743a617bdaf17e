//! Calls that the server runs as tasks. The client polls as it likes, and the verdict comes with the result.

use std::{collections::HashMap, sync::Arc, time::Duration};

use parking_lot::Mutex;
use surecall::{
    Call, Code, Json, Object, Reply,
    health::{Answer, Late, Receipt, RpcError, meta},
    layers::{TaskHint, task_id},
};
use tokio::time::sleep;

use super::{
    dialect,
    exchange::{Exchange, Told},
    relay::Relay,
    upstream::Link,
};

/// How long the verdict of a task is kept after its end.
const KEPT: Duration = Duration::from_secs(60 * 60);

/// The tasks that a session's calls became, by id.
#[derive(Default)]
pub(super) struct Tasks(Mutex<HashMap<String, Task>>);

#[derive(Clone)]
struct Task {
    tool: Arc<str>,
    link: Arc<Link>,
    end: Late<Reply>,
    hint: TaskHint,
}

/// Readies a `tools/call` whose client would take a task for an answer.
pub(super) fn prepare(call: Call) -> Call {
    let params = call.params();
    let takes_task =
        params.get("task").is_some() || params.get("_meta").is_some_and(|it| it.raw().contains("tasks"));
    if takes_task { call.with_extension(TaskHint::default()) } else { call }
}

impl Exchange {
    /// Keeps the task that `reply` tells of, and sees it to its end whether or not the client asks.
    pub(super) fn follow_task(&self, reply: &Reply) {
        let Some((id, end)) = reply.result().and_then(task_id).zip(reply.late.clone()) else { return };
        let task = Task {
            tool: self.call.tool_name().unwrap_or_default().into(),
            link: self.link.clone(),
            end: end.clone(),
            hint: self.call.extension().cloned().unwrap_or_default(),
        };
        self.session().tasks.0.lock().insert(id.clone(), task);
        let (session, link) = (Arc::downgrade(self.session()), self.link.clone());
        tokio::spawn(async move {
            drop((end.await, link));
            sleep(KEPT).await;
            session.upgrade().and_then(|session| session.tasks.0.lock().remove(&id));
        });
    }

    /// Serves `tasks/get`, `tasks/result` and the rest.
    pub(super) async fn ask_about_task(&self) -> Told {
        let Some(task) = self.session().tasks.find(self.call.params()) else {
            return (self.ask_about_other_tasks().await, None);
        };
        let answer = self.forward(&task.link).await;
        let judged = async {
            match (self.method(), answer) {
                ("tasks/result", _) => {
                    let (mut answer, receipt) = task.judged().await;
                    // A result that was recovered or replaced does not say whose it is.
                    if let (Ok(result), Some(id)) = (&mut answer, self.call.params().get("taskId")) {
                        let task = Object::new().with("taskId", id.clone());
                        result.update("_meta", |meta| meta.set("io.modelcontextprotocol/related-task", task));
                    }
                    (answer, receipt)
                }
                ("tasks/get", Ok(state)) if has_result(&state) => {
                    let (state, receipt) = task.with_verdict(state).await;
                    (Ok(state), receipt)
                }
                (_, answer) => (answer, None),
            }
        };
        tokio::select! {
            told = judged => told,
            () = self.call.signals().cancelled() => (Ok(Object::new()), None),
        }
    }

    /// The server sees one client in all agents, so an agent is shown only the tasks of its own session.
    async fn ask_about_other_tasks(&self) -> Answer {
        let session = self.session();
        if session.access.agent.is_none() {
            return self.forward(&self.link).await;
        }
        if self.method() != "tasks/list" {
            return Err(dialect::refusal(
                RpcError::INVALID_PARAMS,
                Code::InvalidParams,
                "there is no such task",
            ));
        }
        let page = self.forward(&self.link).await?;
        let mut tasks = page.get("tasks").and_then(Json::as_array).unwrap_or_default();
        tasks.retain(|task| task.as_object().is_some_and(|task| session.tasks.has(&task)));
        Ok(page.with("tasks", Json::from_iter(tasks)))
    }
}

impl Tasks {
    pub(super) fn is_empty(&self) -> bool {
        self.0.lock().is_empty()
    }

    /// Whether `state` is that of one of these tasks.
    pub(super) fn has(&self, state: &Object) -> bool {
        self.find(state).is_some()
    }

    /// Whether a notification holds a task's result. If so, it is sent on once the verdict is there.
    pub(super) fn hold_back(&self, state: &Object, relay: &Relay) -> bool {
        let Some(task) = self.find(state).filter(|_| has_result(state)) else { return false };
        let (state, relay) = (state.clone(), relay.fork());
        tokio::spawn(async move { relay.tell("notifications/tasks", task.with_verdict(state).await.0) });
        true
    }

    fn find(&self, params: &Object) -> Option<Task> {
        self.0.lock().get(&*params.text("taskId")?).cloned()
    }
}

impl Task {
    /// The call's final answer.
    async fn judged(&self) -> Told {
        self.hint.look_now();
        self.link.server.answer(&self.tool, self.end.clone().await)
    }

    /// The state of a modern task, with the judged answer in place of the server's.
    async fn with_verdict(&self, mut state: Object) -> (Object, Option<Receipt>) {
        let (answer, receipt) = self.judged().await;
        let (status, key, value, holder) = match answer {
            Ok(result) => ("completed", "result", result, "_meta"),
            Err(error) => ("failed", "error", error.0, "data"),
        };
        let verdict = value.get(holder).and_then(|it| it.get(meta::VERDICT)).unwrap_or(Json::NULL);
        state.update("_meta", |meta| meta.set(meta::VERDICT, verdict));
        state.remove("result");
        state.remove("error");
        (state.with("status", status).with(key, value), receipt)
    }
}

fn has_result(state: &Object) -> bool {
    ["result", "error"].iter().any(|key| state.get(key).is_some_and(Json::is_object))
}
