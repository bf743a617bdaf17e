//! Turns what a transport saw into a verdict.

use std::{
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
};

use jsonschema::json::JsonText;
use surecall_health_core::{
    Attempt, Call, EffectClass, Json, Judge, Late, OutputCheck, Reply, ResultRule, text,
};
use tokio::time::Instant;
use tower::{BoxError, Layer, Service};

use crate::send::broke;

/// Judges each attempt by the call's effect class, the tool's `outputSchema` and any result rules.
///
/// ```
/// let schema = serde_json::json!({"type": "object", "required": ["celsius"]}).into();
/// let layer = surecall_tower_layers::ClassifyLayer::default().output_schema(&schema);
/// ```
#[derive(Clone, Debug, Default)]
pub struct ClassifyLayer(Arc<Judge>);

impl ClassifyLayer {
    /// Checks each success against `schema`, in the dialect that it declares.
    ///
    /// A schema that cannot be compiled, as when it refers to another document, checks nothing: the
    /// tool must stay usable, and nothing is ever fetched.
    #[must_use]
    pub fn output_schema(mut self, schema: &Json) -> Self {
        Arc::make_mut(&mut self.0).output = Some(compile(schema).unwrap_or_else(|| {
            tracing::warn!(
                "a tool's outputSchema cannot be compiled, so its results are not checked against it"
            );
            Arc::new(|_| Ok(()))
        }));
        self
    }

    /// Adds rules on what a result really says.
    #[must_use]
    pub fn rules(mut self, rules: impl IntoIterator<Item = ResultRule>) -> Self {
        Arc::make_mut(&mut self.0).rules.extend(rules);
        self
    }

    /// Judges `attempt`, which began at `started`, and its late answer when that comes.
    pub(crate) fn judge(&self, mut attempt: Attempt, class: EffectClass, started: Instant) -> Reply {
        let late = attempt.late.take();
        let mut reply = self.0.judge(attempt, class);
        reply.elapsed = started.elapsed();
        reply.late = late.map(|late| {
            let this = self.clone();
            Late::new(async move { this.judge(late.await, class, started) })
        });
        reply
    }
}

fn compile(schema: &Json) -> Option<OutputCheck> {
    // Formats are annotations: a server whose timestamps lack a zone has still done its work.
    let options = jsonschema::options_for::<JsonText>().offline().should_validate_formats(false);
    let validator = options.build(&schema.decode().ok()?).ok()?;
    Some(Arc::new(move |content| {
        let content = content.without_lone_surrogates();
        // The text is well-formed, so only a number beyond a float fails here, and it cannot be checked.
        let Ok(document) = JsonText::parse(content.as_bytes()) else { return Ok(()) };
        let broken = |error: jsonschema::ValidationError<'_>| {
            format!("it does not meet {}", text::one_line(error.schema_path().as_str()))
        };
        validator.validate(document.root()).map_err(broken)
    }))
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
        Classified { attempt: self.inner.call(call), judge, class, started }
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
    }
}

impl<F: Future<Output = Result<Attempt, E>>, E: Into<BoxError>> Future for Classified<F> {
    type Output = Result<Reply, E>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let this = self.project();
        let attempt = ready!(this.attempt.poll(cx)).unwrap_or_else(|error| broke(error.into()));
        Poll::Ready(Ok(this.judge.judge(attempt, *this.class, *this.started)))
    }
}
