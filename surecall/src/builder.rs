//! Collects the settings for one server, and reports the bad ones when it builds.

use std::{collections::BTreeMap, fmt, time::Duration};

use surecall_health_core::{EffectClass, ResultRule};
use surecall_ledger::Ledger;
use surecall_tower_layers::RetryPolicy;
use surecall_transports::DEFAULT_MAX_MESSAGE_SIZE;

use crate::{
    Definition, Error, Surecall, Tool, auth::Auth, endpoint::Endpoint, gate::Gate, session::Server,
    watch::Watch,
};

/// Sets up a [`Surecall`]. It can say all that the config file can.
///
/// ```
/// use std::time::Duration;
/// use surecall::{Ledger, Surecall, Tool, gate::Rule};
///
/// let desk = Surecall::http("https://desk.example/mcp", Ledger::memory())
///     .agent("support-bot")
///     .timeout(Duration::from_secs(30))
///     .tool("create_ticket", Tool::write().identity(["/title"]))
///     .approval(Rule::tools(["refund"]))
///     .build()?;
/// assert_eq!(desk.name(), "desk.example");
/// # Ok::<(), surecall::Error>(())
/// ```
#[must_use]
pub struct Builder {
    pub(crate) endpoint: Endpoint,
    pub(crate) ledger: Ledger,
    pub(crate) name: Option<String>,
    pub(crate) agent: Option<String>,
    pub(crate) max_message_size: usize,
    pub(crate) auth: Auth,
    pub(crate) watch: Watch,
    pub(crate) policy: Policy,
}

/// The settings that can change while a session stays open.
#[derive(Default)]
pub(crate) struct Policy {
    pub(crate) defaults: Tool,
    pub(crate) tools: BTreeMap<String, Tool>,
    pub(crate) ignore_annotations: bool,
    pub(crate) gate: Gate,
}

impl Builder {
    pub(crate) fn new(endpoint: Endpoint, ledger: Ledger) -> Self {
        let (name, agent, auth, watch, policy) = Default::default();
        Self {
            endpoint,
            ledger,
            name,
            agent,
            max_message_size: DEFAULT_MAX_MESSAGE_SIZE,
            auth,
            watch,
            policy,
        }
    }

    /// The server's name in events, operations and approvals. The default comes from its address.
    pub fn name(self, name: impl Into<String>) -> Self {
        Self { name: Some(name.into()), ..self }
    }

    /// Who is asking. Repeats and grants belong to an agent. The default is the OS user.
    pub fn agent(self, agent: impl Into<String>) -> Self {
        Self { agent: Some(agent.into()), ..self }
    }

    /// The settings of one tool.
    pub fn tool(mut self, name: impl Into<String>, tool: Tool) -> Self {
        self.policy.tools.insert(name.into(), tool);
        self
    }

    /// The default [`Tool::timeout`].
    pub fn timeout(self, timeout: Duration) -> Self {
        self.every_tool(|tool| tool.timeout(timeout))
    }

    /// The default [`Tool::max_time`].
    pub fn max_time(self, max_time: Duration) -> Self {
        self.every_tool(|tool| tool.max_time(max_time))
    }

    /// The default [`Tool::retry`].
    pub fn retry(self, retry: RetryPolicy) -> Self {
        self.every_tool(|tool| tool.retry(retry))
    }

    /// The default [`Tool::repeat_window`].
    pub fn repeat_window(self, window: Duration) -> Self {
        self.every_tool(|tool| tool.repeat_window(window))
    }

    /// A [`Tool::result_rule`] for every tool, after its own.
    pub fn result_rule(self, rule: ResultRule) -> Self {
        self.every_tool(|tool| tool.result_rule(rule))
    }

    /// Whether `readOnlyHint`, `idempotentHint` and `destructiveHint` are believed. By default they are.
    pub fn trust_annotations(mut self, trust: bool) -> Self {
        self.policy.ignore_annotations = !trust;
        self
    }

    /// The largest message, in either direction. The default is 64 MiB.
    pub fn max_message_size(self, bytes: usize) -> Self {
        Self { max_message_size: bytes, ..self }
    }

    /// Builds the stack without contacting the server. The first call does that.
    pub fn build(mut self) -> Result<Surecall, Error> {
        self.policy.check()?;
        self.endpoint.adopt(&self.policy)?;
        Ok(Surecall::on(Server::new(self)?.into()))
    }

    /// Builds the stack, lists the server's tools and checks the settings against them.
    pub async fn connect(self) -> Result<Surecall, Error> {
        let client = self.build()?;
        client.check().await?;
        Ok(client)
    }

    fn every_tool(mut self, change: impl FnOnce(Tool) -> Tool) -> Self {
        self.policy.defaults = change(self.policy.defaults);
        self
    }
}

impl Policy {
    pub(crate) fn check(&self) -> Result<(), Error> {
        let of_tool = |(name, tool): (&String, &Tool)| Some(format!("tool `{name}`: {}", tool.problem()?));
        let problem = self.defaults.problem().or_else(|| self.tools.iter().find_map(of_tool));
        problem.map_or_else(|| self.gate.check(), |problem| Err(Error::Config(problem)))
    }

    /// All the settings of one tool.
    pub(crate) fn tool(&self, name: &str) -> Tool {
        self.tools.get(name).map_or_else(|| self.defaults.clone(), |tool| tool.or(&self.defaults))
    }

    /// The config decides; else the annotations; else it is a write.
    pub(crate) fn class(&self, name: &str, definition: Option<&Definition>) -> EffectClass {
        let tool = self.tools.get(name);
        // Whoever gives a tool an idempotency key holds it to be a write.
        let keyed = tool.filter(|tool| tool.idempotency_key.is_some()).map(|_| EffectClass::Write);
        let hinted = definition.filter(|_| !self.ignore_annotations).map(Definition::hinted_class);
        tool.and_then(|tool| tool.class).or(keyed).or(hinted).unwrap_or(EffectClass::Write)
    }
}

impl fmt::Debug for Builder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Builder")
            .field("name", &self.name)
            .field("tools", &self.policy.tools)
            .finish_non_exhaustive()
    }
}
