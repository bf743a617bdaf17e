//! Where a server is, and how it is reached.

use std::{convert::Infallible, sync::Arc};

use surecall_health_core::{Attempt, Call};
use surecall_ledger::Ledger;
use surecall_transports::{Http, Stdio};
use tower::util::BoxCloneSyncService;

use crate::{Builder, Error, Surecall};

/// One session's way to the server.
pub(crate) type Transport = BoxCloneSyncService<Call, Attempt, Infallible>;

/// Makes a transport for each new session.
pub(crate) struct Connector(Arc<dyn Fn() -> Transport + Send + Sync>);

impl Connector {
    pub(crate) fn connect(&self) -> Transport {
        (self.0)()
    }
}

/// A server's address, before it is checked.
pub(crate) enum Endpoint {
    Http(String),
    Stdio(Vec<String>),
    Service(Transport),
}

impl Surecall {
    /// An MCP server on Streamable HTTP.
    pub fn http(url: impl Into<String>, ledger: Ledger) -> Builder {
        Builder::new(Endpoint::Http(url.into()), ledger)
    }

    /// An MCP server that is started as a child process: a program and its arguments, never a shell.
    pub fn stdio(command: impl IntoIterator<Item = impl Into<String>>, ledger: Ledger) -> Builder {
        Builder::new(Endpoint::Stdio(command.into_iter().map(Into::into).collect()), ledger)
    }

    /// An MCP server behind a transport of your own.
    pub fn service<S>(transport: S, ledger: Ledger) -> Builder
    where
        S: tower::Service<Call, Response = Attempt, Error = Infallible, Future: Send + 'static>,
        S: Clone + Send + Sync + 'static,
    {
        Builder::new(Endpoint::Service(Transport::new(transport)), ledger)
    }
}

impl Endpoint {
    /// The URL of an MCP server on HTTP.
    pub(crate) fn url(&self) -> Option<&str> {
        match self {
            Self::Http(url) => Some(url),
            _ => None,
        }
    }

    /// What tells this server from any other. Repeats and grants are bound to it.
    pub(crate) fn address(&self) -> String {
        match self {
            Self::Http(url) => url.clone(),
            Self::Stdio(command) => command.join("\0"),
            Self::Service(_) => String::new(),
        }
    }

    /// A name that holds no secret and no path.
    pub(crate) fn default_name(&self) -> String {
        let host = self.url().and_then(|url| Some(url::Url::parse(url).ok()?.host_str()?.to_owned()));
        host.unwrap_or_else(|| "server".into())
    }

    pub(crate) fn build(self, max_message_size: usize) -> Result<Connector, Error> {
        Ok(Connector(match self {
            Self::Http(url) => {
                let http = Http::new(&url).map_err(Error::config)?.max_message_size(max_message_size);
                Arc::new(move || Transport::new(http.fresh()))
            }
            Self::Stdio(command) => {
                let Some((program, arguments)) = command.split_first() else {
                    return Err(Error::config(
                        "the server's command is empty: give a program and its arguments",
                    ));
                };
                let stdio = Stdio::new(program, arguments).max_message_size(max_message_size);
                Arc::new(move || Transport::new(stdio.fresh()))
            }
            Self::Service(transport) => Arc::new(move || transport.clone()),
        }))
    }
}
