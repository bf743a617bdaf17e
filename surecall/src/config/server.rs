//! `[servers.NAME]` and its tools.

use std::collections::BTreeMap;

use serde::Deserialize;
use surecall_health_core::{Condition, EffectClass, Meaning, ResultRule};

use super::{
    Config, auth, endpoint,
    values::{At, Size, Span, Value},
    verify,
};
use crate::{Builder, Error, RetryPolicy};

/// The keys of a server that can change while its session stays open.
pub(super) const POLICY_KEYS: [&str; 8] =
    ["timeout", "max_time", "retry", "repeat_window", "wait", "trust_annotations", "results", "tools"];

/// One server.
#[derive(Default, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub(super) struct Server {
    /// The URL of an MCP server on Streamable HTTP. `${NAME}` is an environment variable.
    pub(super) url: Option<String>,
    /// The program that is an MCP server on stdio, and its arguments. `${NAME}` is an environment variable.
    pub(super) command: Option<Vec<String>>,
    /// Variables for that program. `${NAME}` is an environment variable.
    #[serde(default)]
    pub(super) env: BTreeMap<String, String>,
    /// The folder that the program runs in. The default is this file's. `${NAME}` is an environment variable.
    pub(super) cwd: Option<String>,
    /// Headers to send with each request. `${NAME}` is an environment variable.
    #[serde(default)]
    pub(super) headers: BTreeMap<String, String>,
    /// Headers whose values are secret, each with the name of the variable that holds it.
    #[serde(default)]
    pub(super) headers_env: BTreeMap<String, String>,
    /// The variable that holds a bearer token which is never refreshed.
    pub(super) bearer_token_env: Option<String>,
    /// OAuth. Without it, what `surecall login` stored is used.
    pub(super) oauth: Option<auth::OAuth>,
    /// The largest message, in either direction. The default is "64 MiB".
    pub(super) max_message_size: Option<Size>,
    /// How long one attempt may be silent. Progress restarts the wait. The default is "5m".
    pub(super) timeout: Option<Span>,
    /// How long one attempt may live. The default is "1h".
    pub(super) max_time: Option<Span>,
    /// How often, and for how long, a call is tried where that is safe.
    #[serde(default)]
    pub(super) retry: Retry,
    /// How long a success that nobody heard, or a failure with an effect, holds its repeats. The default is "1h".
    pub(super) repeat_window: Option<Span>,
    /// How long a call that waits for approval, here or at a gateway, is held. By default it is not.
    pub(super) wait: Option<Span>,
    /// Whether the tools' own hints are believed. The default is true.
    pub(super) trust_annotations: Option<bool>,
    /// Rules for trouble that any tool reports inside a successful result.
    #[serde(default)]
    pub(super) results: Vec<Rule>,
    /// The tools, by name.
    #[serde(default)]
    pub(super) tools: BTreeMap<String, Tool>,
}

/// One tool.
#[derive(Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub(super) struct Tool {
    /// What running it twice would do. The default comes from its hints, else it is "write".
    #[cfg_attr(feature = "schema", schemars(with = "Option<String>", extend("enum" = EffectClass::ALL)))]
    pub(super) effect: Option<EffectClass>,
    /// A tool that is not enabled is never called.
    enabled: Option<bool>,
    /// As for the server.
    timeout: Option<Span>,
    /// As for the server.
    max_time: Option<Span>,
    /// As for the server.
    retry: Option<Retry>,
    /// As for the server.
    repeat_window: Option<Span>,
    /// Where in the params the server takes a key that makes a resend safe, such as "/arguments/request_id".
    pub(super) idempotency_key: Option<At>,
    /// The arguments that make two writes the same. The default is all of them.
    #[serde(default)]
    identity: Vec<At>,
    /// The arguments that the journal keeps, so that a person can recognise the write.
    #[serde(default)]
    show: Vec<At>,
    /// Rules for trouble that it reports inside a successful result.
    #[serde(default)]
    results: Vec<Rule>,
    /// Whether results are held to its `outputSchema`. The default is true.
    check_output: Option<bool>,
    /// How its outcome is checked.
    verify: Option<verify::Verify>,
    /// Makes this a REST endpoint, on a server that has neither `url` nor `command`.
    pub(super) http: Option<endpoint::HttpTool>,
    /// Makes this a local command, on a server that has neither `url` nor `command`.
    pub(super) command: Option<endpoint::CommandTool>,
    /// What the model is told of a REST endpoint or a local command.
    pub(super) description: Option<String>,
    /// The JSON Schema of the arguments of a REST endpoint or a local command.
    pub(super) input_schema: Option<Value>,
}

/// How often, and for how long, a call is tried.
#[derive(Clone, Copy, Default, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields, expecting = "a table such as { attempts = 3 }")]
pub(super) struct Retry {
    /// Attempts in all. The default is 3.
    attempts: Option<u32>,
    /// No attempt starts later than this after the first. The default is "45s".
    deadline: Option<Span>,
}

/// Gives a result another meaning when a value in it is as described, or with no test is there and not empty.
#[derive(Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields)]
pub(super) struct Rule {
    /// Points into the result. It may go on into JSON inside text, and `*` is every item of an array.
    at: At,
    /// The value is this.
    equals: Option<Value>,
    /// This regular expression is found in the value.
    matches: Option<String>,
    /// What the result then says.
    #[cfg_attr(feature = "schema", schemars(with = "String", extend("enum" = Meaning::ALL)))]
    means: Meaning,
}

impl Server {
    pub(super) fn builder(&self, config: &Config) -> Result<Builder, Error> {
        let mut builder = auth::apply(config, self, endpoint::builder(config, self)?)?;
        let retry = self.retry.or(RetryPolicy::default());
        builder = builder.retry(retry).trust_annotations(self.trust_annotations.unwrap_or(true));
        builder = set(builder, self.max_message_size.map(|size| size.0), Builder::max_message_size);
        builder = set(builder, self.timeout.map(|span| span.0), Builder::timeout);
        builder = set(builder, self.max_time.map(|span| span.0), Builder::max_time);
        builder = set(builder, self.repeat_window.map(|span| span.0), Builder::repeat_window);
        builder = set(builder, self.wait.map(|span| span.0), Builder::wait);
        for rule in &self.results {
            builder = builder.result_rule(rule.build()?);
        }
        for (name, tool) in &self.tools {
            let tool = tool
                .build(config, retry)
                .map_err(|error| Error::config(format!("tool `{name}`: {error}")))?;
            builder = builder.tool(name, tool);
        }
        Ok(builder)
    }
}

impl Tool {
    fn build(&self, config: &Config, retry: RetryPolicy) -> Result<crate::Tool, Error> {
        use crate::Tool;
        let mut tool =
            Tool::new().enabled(self.enabled.unwrap_or(true)).identity(&self.identity).show(&self.show);
        tool = set(tool, self.effect, Tool::effect);
        tool = set(tool, self.check_output, Tool::check_output);
        tool = set(tool, self.timeout.map(|span| span.0), Tool::timeout);
        tool = set(tool, self.max_time.map(|span| span.0), Tool::max_time);
        tool = set(tool, self.retry.map(|own| own.or(retry)), Tool::retry);
        tool = set(tool, self.repeat_window.map(|span| span.0), Tool::repeat_window);
        tool = set(tool, self.idempotency_key.as_ref().map(At::as_ref), Tool::idempotency_key);
        for rule in &self.results {
            tool = tool.result_rule(rule.build()?);
        }
        match &self.verify {
            Some(verify) => verify.apply(config, tool),
            None => Ok(tool),
        }
    }
}

impl Retry {
    fn or(self, other: RetryPolicy) -> RetryPolicy {
        let deadline = self.deadline.map_or(other.deadline, |span| span.0);
        RetryPolicy { attempts: self.attempts.unwrap_or(other.attempts), deadline }
    }
}

impl Rule {
    fn build(&self) -> Result<ResultRule, Error> {
        let problem = |what: String| Error::config(format!("the result rule at \"{}\" {what}", self.at.0));
        let condition = match (&self.equals, &self.matches) {
            (None, None) => Condition::Present,
            (Some(value), None) => Condition::Equals(value.into()),
            (None, Some(pattern)) => Condition::Matches(
                pattern.parse().map_err(|error| problem(format!("has a bad pattern: {error}")))?,
            ),
            (Some(_), Some(_)) => {
                return Err(problem("has both `equals` and `matches`; make it two rules".into()));
            }
        };
        Ok(ResultRule::new(self.at.0.clone(), condition, self.means))
    }
}

/// Applies a setter if the file has a value for it.
pub(super) fn set<B, T>(builder: B, value: Option<T>, setter: impl FnOnce(B, T) -> B) -> B {
    match value {
        Some(value) => setter(builder, value),
        None => builder,
    }
}
