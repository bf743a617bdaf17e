//! What you know about a tool that its server does not say.

use std::{fmt, sync::Arc, time::Duration};

use surecall_health_core::{EffectClass, Pointer, ResultRule};
use surecall_tower_layers::{RetryPolicy, Settling};
use surecall_verifiers::Verifier;

/// The settings of one tool. What is left unsaid comes from the [`Builder`](crate::Builder).
///
/// ```
/// # use {std::time::Duration, surecall::Tool};
/// let create_ticket = Tool::write()
///     .timeout(Duration::from_secs(10))
///     .idempotency_key("/arguments/request_id")
///     .show(["/title"]);
/// ```
#[derive(Clone, Default)]
#[must_use]
pub struct Tool {
    pub(crate) class: Option<EffectClass>,
    pub(crate) disabled: bool,
    pub(crate) timeout: Option<Duration>,
    pub(crate) max_time: Option<Duration>,
    pub(crate) retry: Option<RetryPolicy>,
    pub(crate) repeat_window: Option<Duration>,
    pub(crate) idempotency_key: Option<Pointer>,
    pub(crate) identity: Vec<Pointer>,
    pub(crate) show: Vec<Pointer>,
    pub(crate) rules: Vec<ResultRule>,
    pub(crate) ignores_output_schema: bool,
    pub(crate) verifier: Option<Arc<dyn Verifier>>,
    pub(crate) settling: Settling,
    /// The first setting that could not be read. It is reported when the stack is built.
    pub(crate) misread: Option<String>,
}

impl Tool {
    /// A tool whose effect class comes from its annotations, and is `write` if it has none.
    pub fn new() -> Self {
        Self::default()
    }

    /// A tool that changes nothing.
    pub fn read() -> Self {
        Self::new().effect(EffectClass::Read)
    }

    /// A tool that does no more when it runs twice than when it runs once.
    pub fn idempotent() -> Self {
        Self::new().effect(EffectClass::Idempotent)
    }

    /// A tool whose effect would happen twice if it ran twice.
    pub fn write() -> Self {
        Self::new().effect(EffectClass::Write)
    }

    /// Sets the effect class, whatever the annotations say.
    pub fn effect(self, class: EffectClass) -> Self {
        Self { class: Some(class), ..self }
    }

    /// A tool that is not enabled is never called, whatever was approved.
    pub fn enabled(self, enabled: bool) -> Self {
        Self { disabled: !enabled, ..self }
    }

    /// How long one attempt may be silent. Progress restarts the wait. The default is 5 minutes.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout: Some(timeout), ..self }
    }

    /// How long one attempt may live, and a late answer is listened for. The default is an hour.
    pub fn max_time(self, max_time: Duration) -> Self {
        Self { max_time: Some(max_time), ..self }
    }

    /// How often, and for how long, a call is tried where that is safe.
    pub fn retry(self, retry: RetryPolicy) -> Self {
        Self { retry: Some(retry), ..self }
    }

    /// How long a success that nobody heard, or a failure with an effect, holds its repeats. The default
    /// is an hour.
    pub fn repeat_window(self, window: Duration) -> Self {
        Self { repeat_window: Some(window), ..self }
    }

    /// Your word that the server runs a write once for each value at this pointer into the params, such
    /// as `/arguments/request_id`. The key is filled in if the caller leaves it out.
    pub fn idempotency_key(mut self, pointer: &str) -> Self {
        self.idempotency_key = self.pointers([pointer]).pop();
        self
    }

    /// Pointers to the arguments that make two writes the same, so that a reworded repeat is held too.
    pub fn identity(mut self, pointers: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        self.identity = self.pointers(pointers);
        self
    }

    /// Pointers to the arguments that the journal keeps, so that a person can recognise the write.
    pub fn show(mut self, pointers: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        self.show = self.pointers(pointers);
        self
    }

    /// Adds a rule for a tool that reports trouble inside a successful result.
    pub fn result_rule(mut self, rule: ResultRule) -> Self {
        self.rules.push(rule);
        self
    }

    /// Whether results are held to the tool's `outputSchema`. Turn it off for a schema that is broken.
    pub fn check_output(self, check: bool) -> Self {
        Self { ignores_output_schema: !check, ..self }
    }

    /// Checks the destination after each call, and when a reply is lost.
    pub fn verify(self, verifier: impl Verifier) -> Self {
        Self { verifier: Some(Arc::new(verifier)), ..self }
    }

    /// How long the destination may lag behind a write. For most verifiers the default is 2 s.
    pub fn settle(mut self, settle: Duration) -> Self {
        self.settling.settle = Some(settle);
        self
    }

    /// Your word that nothing commits later than `settle`. A lost write that is absent then is sent again.
    pub fn absent_is_final(mut self, is_final: bool) -> Self {
        self.settling.absent_is_final = is_final;
        self
    }

    /// How long one look of the verifier may take. The default is 30 s.
    pub fn verify_timeout(mut self, timeout: Duration) -> Self {
        self.settling.timeout = timeout;
        self
    }

    fn pointers(&mut self, texts: impl IntoIterator<Item = impl AsRef<str>>) -> Vec<Pointer> {
        let pointers: Result<_, _> = texts.into_iter().map(|text| text.as_ref().parse::<Pointer>()).collect();
        pointers.unwrap_or_else(|error| {
            self.misread.get_or_insert(error.to_string());
            Vec::new()
        })
    }

    /// These settings, with the server's `defaults` for what they leave unsaid.
    pub(crate) fn or(&self, defaults: &Self) -> Self {
        Self {
            timeout: self.timeout.or(defaults.timeout),
            max_time: self.max_time.or(defaults.max_time),
            retry: self.retry.or(defaults.retry),
            repeat_window: self.repeat_window.or(defaults.repeat_window),
            rules: self.rules.iter().chain(&defaults.rules).cloned().collect(),
            ..self.clone()
        }
    }

    /// The first setting that cannot work.
    pub(crate) fn problem(&self) -> Option<String> {
        let inside_params =
            |key: &Pointer| ["/arguments/", "/_meta/"].iter().any(|it| key.as_str().starts_with(it));
        let mut into_arguments = self.identity.iter().chain(&self.show);
        if let Some(misread) = &self.misread {
            Some(misread.clone())
        } else if let Some(key) = self.idempotency_key.as_ref().filter(|key| !inside_params(key)) {
            Some(format!(
                "`idempotency_key` points into the params: write \"/arguments{key}\", or start it with /_meta"
            ))
        } else if let Some(pointer) = into_arguments.find(|it| it.as_str().starts_with("/arguments/")) {
            let fixed = &pointer.as_str()["/arguments".len()..];
            Some(format!(
                "`identity` and `show` point into the arguments: write \"{fixed}\", not \"{pointer}\""
            ))
        } else if [self.timeout, self.max_time, Some(self.settling.timeout)].contains(&Some(Duration::ZERO)) {
            Some(
                "a `timeout` or `max_time` of zero would fail every call: give a duration such as \"30s\""
                    .into(),
            )
        } else if self.retry.is_some_and(|retry| retry.attempts == 0) {
            Some("`retry.attempts` counts the first attempt too: use 1 for no retries".into())
        } else {
            None
        }
    }
}

impl fmt::Debug for Tool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut tool = f.debug_struct("Tool");
        tool.field("class", &self.class)
            .field("disabled", &self.disabled)
            .field("verified", &self.verifier.is_some());
        tool.finish_non_exhaustive()
    }
}
