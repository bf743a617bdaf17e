//! MCP over the standard streams of a child process.

mod child;
mod link;

use std::{ffi::OsString, fmt, path::PathBuf, sync::Arc, time::Duration};

use surecall_health_core::Fault;

use self::{child::Restarts, link::StdioLink};
use crate::{
    DEFAULT_MAX_MESSAGE_SIZE, always_ready,
    mcp::{Client, Connect, Scope},
    process::Program,
};

/// An MCP server that runs as a child process, of any revision from 2024-11-05 to 2026-07-28.
///
/// The first call starts the child, and the first call after its death starts another. Clones share the
/// child. [`Call::close`](surecall_health_core::Call::close) ends its whole process group, and so does dropping the last clone.
///
/// The child inherits the environment, but for the variables that start with `SURECALL_`.
///
/// ```
/// # use surecall_transports::Stdio;
/// let files = Stdio::new("npx", ["-y", "@modelcontextprotocol/server-filesystem", "."])
///     .env("NODE_ENV", "production")
///     .without_env(["DESK_REFRESH"]);
/// assert_eq!(format!("{files:?}"), r#"Stdio("npx")"#);
/// ```
#[derive(Clone)]
pub struct Stdio(Arc<Client<Launcher>>);

#[derive(Clone)]
struct Launcher {
    program: Program,
    args: Vec<OsString>,
    max_message_size: usize,
    echoes_stderr: bool,
    restarts: Arc<Restarts>,
}

impl Stdio {
    /// The server that `program` runs. Nothing is started yet, and no shell is involved.
    pub fn new(program: impl Into<OsString>, args: impl IntoIterator<Item = impl Into<OsString>>) -> Self {
        Self(Client::new(Launcher {
            program: Program::new(program),
            args: args.into_iter().map(Into::into).collect(),
            max_message_size: DEFAULT_MAX_MESSAGE_SIZE,
            echoes_stderr: false,
            restarts: Arc::default(),
        }))
    }

    /// Sets a variable for the child, even one that it would not inherit.
    #[must_use]
    pub fn env(self, name: impl Into<OsString>, value: impl Into<OsString>) -> Self {
        self.changed(|launcher| launcher.program.env.push((name.into(), value.into())))
    }

    /// Keeps the child from inheriting these variables, such as those that hold other servers' secrets.
    #[must_use]
    pub fn without_env(self, names: impl IntoIterator<Item = impl Into<OsString>>) -> Self {
        self.changed(|launcher| launcher.program.withheld.extend(names.into_iter().map(Into::into)))
    }

    /// Starts the child in this folder.
    #[must_use]
    pub fn current_dir(self, dir: impl Into<PathBuf>) -> Self {
        self.changed(|launcher| launcher.program.dir = Some(dir.into()))
    }

    /// Refuses a message from the server of more than `bytes`. The default is 64 MiB.
    #[must_use]
    pub fn max_message_size(self, bytes: usize) -> Self {
        self.changed(|launcher| launcher.max_message_size = bytes)
    }

    /// Copies the child's stderr, and what it prints that is not JSON-RPC, to this process's stderr.
    /// Otherwise only the end of it is kept, for the caller whose call the child's death cuts short.
    #[must_use]
    pub fn forward_stderr(self) -> Self {
        self.changed(|launcher| launcher.echoes_stderr = true)
    }

    /// The same server with a child of its own.
    #[must_use]
    pub fn fresh(&self) -> Self {
        self.changed(|_| {})
    }

    fn changed(&self, change: impl FnOnce(&mut Launcher)) -> Self {
        let mut launcher = Launcher { restarts: Arc::default(), ..self.0.connector().clone() };
        change(&mut launcher);
        Self(Client::new(launcher))
    }
}

always_ready!(Stdio, |this, call| this.0.call(call));

impl Connect for Launcher {
    type Link = StdioLink;

    /// A launcher such as `npx` may have to download the server first.
    const HANDSHAKE_LIMIT: Duration = Duration::from_secs(5 * 60);

    async fn connect(&self, scope: &Arc<Scope>) -> Result<StdioLink, Fault> {
        self.restarts.back_off().await?;
        child::start(self, scope)
    }
}

/// Leaves out the arguments and the environment, which may hold keys.
impl fmt::Debug for Stdio {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Stdio").field(&self.0.connector().program.label()).finish()
    }
}
