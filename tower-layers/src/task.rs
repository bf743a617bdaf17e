//! Follows a call that the server runs as a task.

#[cfg(test)]
mod tests;

use std::{
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
    time::Duration,
};

use surecall_health_core::{
    Attempt, Body, Call, Code, EffectClass, Fault, Json, Late, Layer as Health, Object, Reply, RpcError,
};
use tokio::{
    sync::Notify,
    time::{Instant, sleep, timeout_at},
};
use tower::{Layer, Service};

use crate::{
    ClassifyLayer, TimeoutLayer,
    send::{Inner, Spare, earlier_doubt, resend},
    timeout::after,
};

/// The pause between two looks, if the server suggests none, and the bounds on what it suggests.
const PAUSE: Duration = Duration::from_millis(500);
const SHORTEST_PAUSE: Duration = Duration::from_millis(20);
const LONGEST_PAUSE: Duration = Duration::from_secs(60);
/// After so many looks in a row with no answer, the task is out of sight.
const BLIND_LOOKS: u32 = 20;

/// Gives a reply that tells of a task a [`late`](Reply::late) one, which polls the task to its end and
/// judges its result as the call's own. It knows the tasks of MCP 2025-11-25 and of the later extension.
///
/// ```
/// # use surecall_tower_layers::{ClassifyLayer, TaskLayer};
/// let layer = TaskLayer::new(ClassifyLayer::default()).max_time(std::time::Duration::from_secs(600));
/// ```
#[derive(Clone, Debug)]
pub struct TaskLayer {
    judge: ClassifyLayer,
    max_time: Duration,
}

impl TaskLayer {
    /// Judges final results with `judge`, which should be the one that the tool's attempts go through.
    pub fn new(judge: ClassifyLayer) -> Self {
        Self { judge, max_time: TimeoutLayer::MAX_TIME }
    }

    /// Sets how long a task is followed. After that, a write is `uncertain`.
    #[must_use]
    pub fn max_time(self, max_time: Duration) -> Self {
        Self { max_time, ..self }
    }
}

/// A call extension for a caller that polls the task itself, and so may learn first that it has ended.
#[derive(Clone, Debug, Default)]
pub struct TaskHint(Arc<Notify>);

impl TaskHint {
    /// Cuts short the pause before the next look.
    pub fn look_now(&self) {
        self.0.notify_one();
    }
}

/// The id of the task that a call's `result` tells of.
pub fn task_id(result: &Object) -> Option<String> {
    let id = result.get("taskId").cloned().or_else(|| result.get("task")?.get("taskId"))?;
    id.as_text().map(Into::into)
}

impl<S: Clone> Layer<S> for TaskLayer {
    type Service = FollowTask<S>;

    fn layer(&self, inner: S) -> FollowTask<S> {
        FollowTask { spare: Spare::new(self.clone(), &inner), inner }
    }
}

/// The service of [`TaskLayer`].
#[derive(Clone, Debug)]
pub struct FollowTask<S> {
    inner: S,
    spare: Arc<Spare<TaskLayer, S>>,
}

impl<S: Inner> Service<Call> for FollowTask<S> {
    type Response = Reply;
    type Error = S::Error;
    type Future = Following<S>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.inner.poll_ready(cx)
    }

    fn call(&mut self, call: Call) -> Self::Future {
        Following { reply: self.inner.call(call.clone()), follower: Some((self.spare.clone(), call)) }
    }
}

pin_project_lite::pin_project! {
    /// The future of [`FollowTask`].
    #[derive(Debug)]
    pub struct Following<S: Inner> {
        #[pin]
        reply: S::Future,
        follower: Option<(Arc<Spare<TaskLayer, S>>, Call)>,
    }
}

impl<S: Inner> Future for Following<S> {
    type Output = Result<Reply, S::Error>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let this = self.project();
        let mut reply = ready!(this.reply.poll(cx))?;
        // The answer to an attempt that timed out may be a task too.
        if (reply.late.is_some() || reply.verdict.code == Some(Code::TaskRunning))
            && let Some((follower, call)) = this.follower.take()
        {
            let (mut first, doubt) = (reply.clone(), earlier_doubt(&reply));
            reply.late = Some(Late::new(async move {
                if let Some(late) = first.late.take() {
                    first = late.await;
                }
                doubt.iter().fold(follower.finish(first, call).await, Reply::after_doubt)
            }));
        }
        Poll::Ready(Ok(reply))
    }
}

impl<S: Inner> Spare<TaskLayer, S> {
    /// The final reply to `call`, whose `first` may tell of a task.
    async fn finish(self: Arc<Self>, first: Reply, call: Call) -> Reply {
        let Some(created) = first.result().filter(|_| first.verdict.code == Some(Code::TaskRunning)) else {
            return first;
        };
        let (started, TaskLayer { judge, max_time }) = (Instant::now(), self.settings.clone());
        let mut task = Task { inner: self.service(), id: task_id(created).unwrap_or_default(), call };
        let state = created.object("task").unwrap_or_else(|| created.clone());
        let mut attempt = timeout_at(after(started, max_time), task.follow(state))
            .await
            .unwrap_or_else(|_| lost(Code::Timeout, &format!("its task did not end within {max_time:?}")));
        // The server took the call, so no error can mean that it never ran.
        attempt.started = true;
        let mut reply = judge.judged(attempt, task.call.class(), started).await;
        reply.verdict.attempts = first.verdict.attempts;
        reply
    }
}

struct Task<S> {
    inner: S,
    id: String,
    call: Call,
}

impl<S: Inner> Task<S> {
    async fn follow(&mut self, mut state: Object) -> Attempt {
        let hint = self.call.extension::<TaskHint>().cloned().unwrap_or_default();
        let (signals, mut cancelled, mut blind) = (self.call.signals().clone(), false, 0);
        while blind < BLIND_LOOKS {
            if !has_ended(&state) || blind > 0 {
                tokio::select! {
                    biased;
                    () = signals.cancelled(), if !cancelled => {
                        cancelled = true;
                        drop(self.ask("tasks/cancel").await);
                    }
                    () = hint.0.notified() => {}
                    () = sleep(pause(&state)) => {}
                }
            }
            let mut reply = self.ask("tasks/get").await;
            if let Body::Result(current) = reply.body {
                state = current;
                match (state.text("status").as_deref(), state.object("result"), state.object("error")) {
                    (Some("cancelled"), ..) => return lost(Code::Cancelled, "its task was cancelled"),
                    (Some("completed"), Some(result), _) => return Attempt::answered(Ok(result)),
                    (Some("failed"), _, Some(error)) => return Attempt::answered(Err(RpcError(error))),
                    // In revision 2025-11-25 the result has a request of its own.
                    (Some("completed" | "failed"), ..) => reply = self.ask("tasks/result").await,
                    _ => {
                        blind = 0;
                        continue;
                    }
                }
                match reply.body {
                    Body::Result(result) => return Attempt::answered(Ok(result)),
                    Body::Error(error) if reply.verdict.http_status.is_none() => {
                        return Attempt::answered(Err(error));
                    }
                    _ => {}
                }
            } else if matches!(reply.body, Body::Error(_)) && reply.verdict.layer == Some(Health::Protocol) {
                return lost(Code::NoAnswer, "the server no longer knows its task");
            }
            blind += 1;
        }
        lost(Code::ConnectionLost, "the server stopped answering about its task")
    }

    async fn ask(&mut self, method: &'static str) -> Reply {
        let mut params = Object::new().with("taskId", self.id.as_str());
        // A stateless server must hear again who asks, and in which revision.
        let meta = self.call.params().object("_meta").unwrap_or_default();
        for (key, value) in meta.iter().filter(|(key, _)| key.starts_with("io.modelcontextprotocol/")) {
            params.update("_meta", |meta| meta.set(&key, value.clone()));
        }
        resend(&mut self.inner, Call::request(method, params).with_class(EffectClass::Read)).await
    }
}

fn has_ended(state: &Object) -> bool {
    matches!(state.text("status").as_deref(), Some("completed" | "failed" | "cancelled"))
}

fn pause(state: &Object) -> Duration {
    let suggested = state.get("pollIntervalMs").or_else(|| state.get("pollInterval")).and_then(Json::as_i64);
    suggested
        .map_or(PAUSE, |ms| Duration::from_millis(ms.unsigned_abs()))
        .clamp(SHORTEST_PAUSE, LONGEST_PAUSE)
}

fn lost(code: Code, cause: &str) -> Attempt {
    Attempt::lost(Fault::new(code, cause))
}
