//! Records a health event for each attempt, and a span for each call.

mod span;
#[cfg(test)]
mod tests;

use std::{
    fmt,
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
};

use pin_project_lite::pin_project;
use surecall_health_core::{
    Call, Code, Delivery, EffectClass, Late, Reply, Timestamp,
    event::{Event, Origin, Sink, label},
};
use tokio::time::Instant;
use tower::{Layer, Service};
use tracing::Span;

pub use self::span::error_type;
use crate::Abandoned;

/// Ties the span of a call, which has not been entered yet, to the trace context in its `_meta`.
pub type Propagate = fn(&Span, Call) -> Call;

/// Gives a [`Sink`] one event for each attempt, and runs each call in a `tracing` span.
///
/// It is the outermost layer, so that it also sees the calls that were held or refused. A late answer,
/// and a write whose caller went away, are recorded when they end.
///
/// ```
/// use std::sync::{Arc, mpsc};
/// use surecall_health_core::event::{Event, Origin};
/// use surecall_health_core::{Call, Code, EffectClass, Json, Reply};
/// use surecall_tower_layers::RecordLayer;
/// use tower::{BoxError, ServiceBuilder, ServiceExt};
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), BoxError> {
/// let (sender, events) = mpsc::channel();
/// let sink = Arc::new(move |event: &Event| drop(sender.send(event.clone())));
/// let service = ServiceBuilder::new()
///     .layer(RecordLayer::new(Origin::new("bot", "desk", "refund", EffectClass::Write), sink))
///     .service_fn(async |_: Call| Ok::<_, BoxError>(Reply::not_sent(Code::Unreachable, "refused")));
/// let reply = service.oneshot(Call::tool("refund", Json::EMPTY_OBJECT)).await?;
/// assert_eq!(events.try_recv()?.outcome.code, reply.verdict.code);
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct RecordLayer(Arc<Settings>);

#[derive(Clone)]
struct Settings {
    origin: Arc<Origin>,
    sink: Arc<dyn Sink>,
    propagate: Option<Propagate>,
}

impl RecordLayer {
    /// The layer for one tool. A call's own agent and run take the place of those in `origin`.
    pub fn new(origin: Origin, sink: Arc<dyn Sink>) -> Self {
        Self(Arc::new(Settings { origin: origin.into(), sink, propagate: None }))
    }

    /// Lets `propagate` see each call whose span is enabled.
    #[must_use]
    pub fn propagating(mut self, propagate: Propagate) -> Self {
        Arc::make_mut(&mut self.0).propagate = Some(propagate);
        self
    }
}

impl<S> Layer<S> for RecordLayer {
    type Service = Record<S>;

    fn layer(&self, inner: S) -> Record<S> {
        Record { inner, layer: self.clone() }
    }
}

/// The service of a [`RecordLayer`].
#[derive(Clone, Debug)]
pub struct Record<S> {
    inner: S,
    layer: RecordLayer,
}

impl<S: Service<Call, Response = Reply>> Service<Call> for Record<S> {
    type Response = Reply;
    type Error = S::Error;
    type Future = RecordFuture<S::Future>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.inner.poll_ready(cx)
    }

    fn call(&mut self, mut call: Call) -> Self::Future {
        let witness = Witness::new(&self.layer.0, &call);
        let span = span::open(witness.origin());
        if let Some(propagate) = self.layer.0.propagate.filter(|_| !span.is_disabled()) {
            call = propagate(&span, call);
        }
        if witness.outlives_caller() {
            let (witness, span) = (witness.clone(), span.clone());
            let record = move |mut reply| witness.record(&mut reply, &span);
            call = call.with_extension(Abandoned(Arc::new(record)));
        }
        RecordFuture { reply: span.in_scope(|| self.inner.call(call)), witness: Some(witness), span }
    }
}

pin_project! {
    /// The reply of a [`Record`].
    pub struct RecordFuture<F> {
        #[pin]
        reply: F,
        witness: Option<Witness>,
        span: Span,
    }

    impl<F> PinnedDrop for RecordFuture<F> {
        fn drop(this: Pin<&mut Self>) {
            let this = this.project();
            if let Some(witness) = this.witness.as_ref().filter(|it| !it.outlives_caller()) {
                let mut reply = Reply::not_sent(Code::Cancelled, "the caller went away");
                (reply.verdict.attempts, reply.verdict.delivery) = (1, Delivery::Unknown);
                witness.record(&mut reply, this.span);
            }
        }
    }
}

impl<F: Future<Output = Result<Reply, E>>, E> Future for RecordFuture<F> {
    type Output = F::Output;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<F::Output> {
        let this = self.project();
        let _entered = this.span.enter();
        let mut result = ready!(this.reply.poll(cx));
        if let (Some(witness), Ok(reply)) = (this.witness.take(), &mut result) {
            witness.record(reply, this.span);
        }
        Poll::Ready(result)
    }
}

/// What is needed to record one call.
#[derive(Clone)]
struct Witness {
    settings: Arc<Settings>,
    /// Set where the call differs from the layer's origin.
    origin: Option<Arc<Origin>>,
    began: Instant,
}

impl Witness {
    fn new(settings: &Arc<Settings>, call: &Call) -> Self {
        let (usual, caller) = (&*settings.origin, call.caller());
        let agent = caller.agent.as_ref().filter(|&agent| *agent != usual.agent);
        let run = caller.run.as_ref().filter(|&run| Some(run) != usual.run.as_ref());
        let origin = (agent.is_some() || run.is_some()).then(|| {
            let mut origin = usual.clone();
            origin.agent = agent.map_or(origin.agent, shared_label);
            origin.run = run.map(shared_label).or(origin.run);
            Arc::new(origin)
        });
        Self { settings: settings.clone(), origin, began: Instant::now() }
    }

    fn origin(&self) -> &Arc<Origin> {
        self.origin.as_ref().unwrap_or(&self.settings.origin)
    }

    /// The journal runs a write in a task of its own.
    fn outlives_caller(&self) -> bool {
        self.origin().class != EffectClass::Read
    }

    fn record(&self, reply: &mut Reply, span: &Span) {
        let (sink, took) = (&self.settings.sink, self.began.elapsed());
        Event::of_call(self.origin(), reply, Timestamp::now(), took, |event| {
            span::note(span, event);
            sink.record(event);
        });

        // The late answer to a repeat is its first call's to record.
        let Some(late) = reply.late.clone().filter(|_| reply.verdict.repeat.is_none()) else { return };
        let (witness, told) = (self.clone(), reply.verdict.clone());
        let late = Late::new(async move {
            let (reply, origin) = (late.await, witness.origin().clone());
            let event =
                Event::of_late(origin, &told, &reply.verdict, Timestamp::now(), witness.began.elapsed());
            witness.settings.sink.record(&event);
            reply
        });
        // An abandoned write is also dropped when its runtime shuts down.
        if let Some(runtime) = tokio::runtime::Handle::try_current().ok().filter(|_| self.outlives_caller()) {
            runtime.spawn(late.clone());
        }
        reply.late = Some(late);
    }
}

/// [`label`], without a copy of a name that is plain already.
fn shared_label(name: &Arc<str>) -> Arc<str> {
    let is_plain = name.len() <= 128 && name.bytes().all(|byte| byte.is_ascii_graphic());
    if is_plain { name.clone() } else { label(name) }
}

impl fmt::Debug for RecordLayer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("RecordLayer").field(&self.0.origin).finish()
    }
}
