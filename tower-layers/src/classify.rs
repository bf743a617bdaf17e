//! Turns what a transport saw into a verdict.

mod metered;
mod schema;
#[cfg(test)]
mod tests;
mod worker;

use std::{
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
};

use futures_util::FutureExt;
use surecall_health_core::{Attempt, Body, Call, EffectClass, Json, Judge, Late, Reply, ResultRule};
use tokio::time::Instant;
use tower::{BoxError, Layer, Service};

use self::schema::{Checked, Schema};
use crate::send::broke;

/// Judges each attempt by the call's effect class, the tool's `outputSchema` and any result rules.
///
/// ```
/// let schema = serde_json::json!({"type": "object", "required": ["celsius"]}).into();
/// let layer = surecall_tower_layers::ClassifyLayer::default().output_schema(&schema);
/// ```
#[derive(Clone, Debug, Default)]
pub struct ClassifyLayer(Arc<Settings>);

#[derive(Clone, Debug, Default)]
struct Settings {
    /// Passes any `structuredContent`, because that check may have to wait for another thread.
    judge: Judge,
    schema: Option<Arc<Schema>>,
}

impl ClassifyLayer {
    /// Checks each success against `schema`, in the dialect that it declares, or else the newest that fits.
    ///
    /// Nothing is ever fetched. A result that cannot be checked, because the schema is unusable or the
    /// check takes too long, is no success. A check that is not quick runs on a thread of its own.
    #[must_use]
    pub fn output_schema(mut self, schema: &Json) -> Self {
        let settings = Arc::make_mut(&mut self.0);
        settings.judge.output = Some(Arc::new(|_| Ok(())));
        settings.schema = Some(Schema::new(schema).into());
        self
    }

    /// Adds rules on what a result really says.
    #[must_use]
    pub fn rules(mut self, rules: impl IntoIterator<Item = ResultRule>) -> Self {
        Arc::make_mut(&mut self.0).judge.rules.extend(rules);
        self
    }

    /// Judges `attempt`, which began at `started`, and its late answer when that comes.
    pub(crate) async fn judged(self, attempt: Attempt, class: EffectClass, started: Instant) -> Reply {
        let mut reply = self.unchecked(attempt, class, started);
        match self.check(&mut reply, class) {
            Some(checked) => checked.await,
            None => reply,
        }
    }

    fn unchecked(&self, mut attempt: Attempt, class: EffectClass, started: Instant) -> Reply {
        let late = attempt.late.take();
        let mut reply = self.0.judge.judge(attempt, class);
        reply.elapsed = started.elapsed();
        reply.late = late.map(|late| {
            let this = self.clone();
            Late::new(late.then(move |late| this.judged(late, class, started)))
        });
        reply
    }

    /// Checks a success against the schema. If that is not quick, returns the reply that takes its place.
    fn check(&self, reply: &mut Reply, class: EffectClass) -> Option<Late<Reply>> {
        let (schema, content) = self.to_check(reply)?;
        if let Some(checked) = schema.check_here(content) {
            self.apply(checked, reply, class);
            return None;
        }
        let (this, checked, mut reply) =
            (self.clone(), schema.clone().check_apart(content.clone()), reply.clone());
        Some(Late::new(async move {
            this.apply(checked.await, &mut reply, class);
            reply
        }))
    }

    fn to_check<'a>(&'a self, reply: &'a Reply) -> Option<(&'a Arc<Schema>, &'a Json)> {
        let schema = self.0.schema.as_ref().filter(|_| reply.verdict.is_success())?;
        Some((schema, reply.result()?.get("structuredContent")?))
    }

    fn apply(&self, checked: Checked, reply: &mut Reply, class: EffectClass) {
        if let (Err(reason), Body::Result(result)) = (checked, &reply.body) {
            let mut judge = self.0.judge.clone();
            judge.output = Some(Arc::new(move |_| Err(reason.clone())));
            reply.verdict = judge.judge(Attempt::answered(Ok(result.clone())), class).verdict;
        }
    }
}

impl<S> Layer<S> for ClassifyLayer {
    type Service = Classify<S>;

    fn layer(&self, inner: S) -> Classify<S> {
        Classify { inner, judge: self.clone() }
    }
}

/// The service of [`ClassifyLayer`].
#[derive(Clone, Debug)]
pub struct Classify<S> {
    inner: S,
    judge: ClassifyLayer,
}

impl<S: Service<Call, Response = Attempt, Error: Into<BoxError>>> Service<Call> for Classify<S> {
    type Response = Reply;
    type Error = S::Error;
    type Future = Classified<S::Future>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.inner.poll_ready(cx)
    }

    fn call(&mut self, call: Call) -> Self::Future {
        let (judge, class, started) = (self.judge.clone(), call.class(), Instant::now());
        Classified { attempt: self.inner.call(call), judge, class, started, checked: None }
    }
}

pin_project_lite::pin_project! {
    /// The future of [`Classify`].
    #[derive(Debug)]
    pub struct Classified<F> {
        #[pin]
        attempt: F,
        judge: ClassifyLayer,
        class: EffectClass,
        started: Instant,
        checked: Option<Late<Reply>>,
    }
}

impl<F: Future<Output = Result<Attempt, E>>, E: Into<BoxError>> Future for Classified<F> {
    type Output = Result<Reply, E>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let mut this = self.project();
        loop {
            if let Some(checked) = this.checked {
                return checked.poll_unpin(cx).map(Ok);
            }
            let attempt = ready!(this.attempt.as_mut().poll(cx)).unwrap_or_else(|error| broke(error.into()));
            let mut reply = this.judge.unchecked(attempt, *this.class, *this.started);
            *this.checked = this.judge.check(&mut reply, *this.class);
            if this.checked.is_none() {
                return Poll::Ready(Ok(reply));
            }
        }
    }
}
