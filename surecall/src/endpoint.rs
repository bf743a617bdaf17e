//! Where a server is, and how it is reached: MCP on HTTP or stdio, or tools that are not MCP at all.

use std::{convert::Infallible, ffi::OsString, path::PathBuf, sync::Arc};

use surecall_health_core::{Attempt, Call};
use surecall_ledger::Ledger;
pub use surecall_transports::{
    Action, Command, Function, Http, Interrupted, LocalTool, Rest, SetupError, Stdio, Toolbox, wire,
};
use tower::util::BoxCloneSyncService;

use crate::{Builder, Error, Surecall, builder::Policy};

/// One session's way to the server.
pub(crate) type Transport = BoxCloneSyncService<Call, Attempt, Infallible>;

/// Makes a transport for each new session.
pub(crate) struct Connector(Arc<dyn Fn() -> Transport + Send + Sync>);

impl Connector {
    pub(crate) fn new(connect: impl Fn() -> Transport + Send + Sync + 'static) -> Self {
        Self(Arc::new(connect))
    }

    pub(crate) fn connect(&self) -> Transport {
        (self.0)()
    }
}

/// A server's address and surroundings, before they are checked.
pub(crate) struct Endpoint {
    pub(crate) target: Target,
    pub(crate) headers: Vec<(String, String)>,
    pub(crate) env: Vec<(OsString, OsString)>,
    withheld: Vec<OsString>,
    pub(crate) dir: Option<PathBuf>,
    forwards_stderr: bool,
}

pub(crate) enum Target {
    Http(String),
    Stdio(Vec<String>),
    Local(Toolbox),
    Other(Connector),
}

impl Target {
    pub(crate) fn builder(self, ledger: Ledger) -> Builder {
        let (headers, env, withheld, dir, forwards_stderr) = Default::default();
        Builder::new(Endpoint { target: self, headers, env, withheld, dir, forwards_stderr }, ledger)
    }
}

impl Surecall {
    /// An MCP server on Streamable HTTP.
    pub fn http(url: impl Into<String>, ledger: Ledger) -> Builder {
        Target::Http(url.into()).builder(ledger)
    }

    /// An MCP server that is started as a child process: a program and its arguments, never a shell.
    pub fn stdio(command: impl IntoIterator<Item = impl Into<String>>, ledger: Ledger) -> Builder {
        Target::Stdio(command.into_iter().map(Into::into).collect()).builder(ledger)
    }

    /// REST endpoints, local commands and async functions, guarded as an MCP server's tools are.
    ///
    /// ```
    /// use surecall::{Ledger, Surecall, Tool, endpoint::{LocalTool, Rest}};
    ///
    /// let refund = Rest::new("POST", "https://shop.example/orders/{/arguments/order}/refunds")?
    ///     .body(serde_json::json!({"cents": "{/arguments/cents}"}))?;
    /// let shop = Surecall::local([LocalTool::new("refund", refund)], Ledger::memory())
    ///     // The key is made up for each operation, and goes out as the Idempotency-Key header.
    ///     .tool("refund", Tool::write().idempotency_key("/_meta/key"))
    ///     .build()?;
    /// # Ok::<(), surecall::Error>(())
    /// ```
    pub fn local(tools: impl IntoIterator<Item = LocalTool>, ledger: Ledger) -> Builder {
        Target::Local(Toolbox::from_iter(tools)).builder(ledger)
    }

    /// An MCP server behind a transport of your own.
    pub fn service<S>(transport: S, ledger: Ledger) -> Builder
    where
        S: tower::Service<Call, Response = Attempt, Error = Infallible, Future: Send + 'static>,
        S: Clone + Send + Sync + 'static,
    {
        Target::Other(Connector::new(move || Transport::new(transport.clone()))).builder(ledger)
    }
}

impl Builder {
    /// Sends this header with each HTTP request. It is taken for a secret, so it goes only over HTTPS or to
    /// this machine.
    pub fn header(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.endpoint.headers.push((name.into(), value.into()));
        self
    }

    /// Sets a variable for the child processes. They also inherit all but those that start with `SURECALL_`.
    pub fn env(mut self, name: impl Into<OsString>, value: impl Into<OsString>) -> Self {
        self.endpoint.env.push((name.into(), value.into()));
        self
    }

    /// Keeps the child processes from inheriting these variables.
    pub fn without_env(mut self, names: impl IntoIterator<Item = impl Into<OsString>>) -> Self {
        self.endpoint.withheld.extend(names.into_iter().map(Into::into));
        self
    }

    /// Starts the child processes in this folder.
    pub fn current_dir(mut self, dir: impl Into<PathBuf>) -> Self {
        self.endpoint.dir = Some(dir.into());
        self
    }

    /// Copies the stderr of a stdio server to this process's own, where an MCP client expects to find it.
    pub fn forward_stderr(mut self) -> Self {
        self.endpoint.forwards_stderr = true;
        self
    }
}

impl Endpoint {
    /// The URL that credentials are for: an MCP server's, or the one origin of the REST tools.
    pub(crate) fn url(&self) -> Option<&str> {
        match &self.target {
            Target::Http(url) => Some(url),
            Target::Local(tools) => tools.origin().map(url::Url::as_str),
            _ => None,
        }
    }

    /// The configured headers. [`build`](Self::build) reports those that are not valid.
    pub(crate) fn headers(&self) -> http::HeaderMap {
        let header = |(name, value): &(String, String)| {
            let mut value = http::HeaderValue::from_str(value.trim()).ok()?;
            value.set_sensitive(true);
            Some((name.trim().parse().ok()?, value))
        };
        self.headers.iter().filter_map(header).collect()
    }

    /// What tells this server from any other. Repeats are bound to it.
    pub(crate) fn address(&self) -> String {
        match &self.target {
            Target::Http(url) => url.clone(),
            Target::Stdio(command) => command.join("\0"),
            // A local tool's definition says what it does. Adding a tool must not release the others' repeats.
            Target::Local(_) | Target::Other(_) => String::new(),
        }
    }

    /// A name that holds no secret and no path.
    pub(crate) fn default_name(&self) -> String {
        let host = self.url().and_then(|url| Some(url::Url::parse(url).ok()?.host_str()?.to_owned()));
        host.unwrap_or_else(|| "server".into())
    }

    /// Tells each local tool its effect class and idempotency key, which the stack must agree on.
    pub(crate) fn adopt(&mut self, policy: &Policy) -> Result<(), Error> {
        let Target::Local(tools) = &mut self.target else { return Ok(()) };
        let adopted = tools.tools().iter().cloned().map(|mut tool| {
            let (name, settings) = (tool.name().to_owned(), policy.tool(tool.name()));
            if let Some(class) = settings.class {
                tool = tool.effect(class);
            }
            let keyed = settings.idempotency_key.into_iter().try_fold(tool, LocalTool::idempotency_key);
            keyed.map_err(|error| Error::config(format!("tool `{name}`: {error}")))
        });
        *tools = adopted.collect::<Result<_, _>>()?;
        Ok(())
    }

    pub(crate) fn build(self, max_message_size: usize) -> Result<Connector, Error> {
        let Self { target, headers, env, withheld, dir, forwards_stderr } = self;
        if !headers.is_empty() && matches!(target, Target::Stdio(_) | Target::Other(_)) {
            return Err(Error::config("`headers` are for a server with a `url`; a `command` takes `env`"));
        }
        if !env.is_empty() && matches!(target, Target::Http(_) | Target::Other(_)) {
            return Err(Error::config("`env` is for a server with a `command`; a `url` takes `headers`"));
        }
        Ok(match target {
            Target::Http(url) => {
                let http = Http::new(&url)?.max_message_size(max_message_size);
                let http = headers.iter().try_fold(http, |http, (name, value)| http.header(name, value))?;
                Connector::new(move || Transport::new(http.fresh()))
            }
            Target::Stdio(command) => {
                let empty =
                    || Error::config("the server's command is empty: give a program and its arguments");
                let (program, arguments) = command.split_first().ok_or_else(empty)?;
                let stdio = Stdio::new(program, arguments).max_message_size(max_message_size);
                let stdio = env.into_iter().fold(stdio, |stdio, (name, value)| stdio.env(name, value));
                let stdio = dir.into_iter().fold(stdio.without_env(withheld), Stdio::current_dir);
                let stdio = if forwards_stderr { stdio.forward_stderr() } else { stdio };
                Connector::new(move || Transport::new(stdio.fresh()))
            }
            Target::Local(tools) => {
                let tools =
                    headers.iter().try_fold(tools, |tools, (name, value)| tools.header(name, value))?;
                let tools = env.into_iter().fold(tools, |tools, (name, value)| tools.env(name, value));
                let tools = dir.into_iter().fold(tools.without_env(withheld), Toolbox::current_dir);
                let tools = tools.max_message_size(max_message_size);
                Connector::new(move || Transport::new(tools.fresh()))
            }
            Target::Other(connector) => connector,
        })
    }
}

impl From<SetupError> for Error {
    fn from(error: SetupError) -> Self {
        Self::config(error)
    }
}
