//! Verifying with a local command.

use std::{
    fmt, io,
    path::PathBuf,
    process::{ExitStatus, Stdio},
};

use futures_util::future::{BoxFuture, join};
use process_wrap::tokio::{ChildWrapper, CommandWrap};
use surecall_health_core::{CommandTemplate, Finding, Json, Object, Pointer};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::{
    Anchor, Expect, MAX_EVIDENCE, Probe, Verifier,
    expect::as_answer,
    verifier::{Doubt, finding},
};

const METHOD: &str = "command";

/// A command to run, with no shell. If its look is given up, it is killed with all that it started.
#[derive(Clone)]
pub struct Program {
    pub(crate) words: CommandTemplate,
    folder: Option<PathBuf>,
    withheld: Vec<String>,
}

impl Program {
    /// Runs it in `folder`, where a relative program starts too.
    #[must_use]
    pub fn in_folder(self, folder: impl Into<PathBuf>) -> Self {
        Self { folder: Some(folder.into()), ..self }
    }

    /// Keeps these environment variables from it. It inherits all others but `SURECALL_*`.
    #[must_use]
    pub fn without_variables(self, names: impl IntoIterator<Item = String>) -> Self {
        Self { withheld: names.into_iter().collect(), ..self }
    }

    /// Its exit code and output.
    pub(crate) async fn run(&self, scope: &Object, input: &[u8]) -> Result<(i32, Json), Doubt> {
        let mut program = PathBuf::from(self.words.program());
        if let Some(folder) = self.folder.as_ref().filter(|_| program.components().count() > 1) {
            program = std::path::absolute(folder.join(program)).map_err(not_run)?;
        }
        let mut command = tokio::process::Command::new(program);
        command.args(self.words.render(scope)?);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
        if let Some(folder) = &self.folder {
            command.current_dir(folder);
        }
        // `surecall init` keeps servers' secrets in these.
        let own = std::env::vars_os().filter_map(|(name, _)| name.into_string().ok());
        let own = own.filter(|name| name.to_ascii_uppercase().starts_with("SURECALL_"));
        for name in own.chain(self.withheld.iter().cloned()) {
            command.env_remove(name);
        }
        let mut group = Group::spawn(command).map_err(not_run)?;
        let (stdin, stdout) = (group.child.stdin().take(), group.child.stdout().take());
        let (mut stdin, stdout) = stdin.zip(stdout).expect("both are piped");

        let mut output = Vec::new();
        let mut stdout = stdout.take(MAX_EVIDENCE as u64 + 1);
        // A command need not read its input, so a failure to write it does not count.
        let (_, read) =
            join(async move { stdin.write_all(input).await }, stdout.read_to_end(&mut output)).await;
        if read.map_err(not_run)? > MAX_EVIDENCE {
            return Err(Doubt(format!("its command printed over {} MiB", MAX_EVIDENCE >> 20)));
        }
        let code = group.exited().await.map_err(not_run)?.code();
        Ok((code.ok_or(Doubt::new("its command was ended by a signal"))?, as_answer(&output)))
    }
}

/// A command and all that it starts. Dropping it before the command has exited kills them.
struct Group {
    child: Box<dyn ChildWrapper>,
    has_exited: bool,
}

impl Group {
    fn spawn(command: tokio::process::Command) -> io::Result<Self> {
        let mut command = CommandWrap::from(command);
        #[cfg(unix)]
        command.wrap(process_wrap::tokio::ProcessGroup::leader());
        #[cfg(windows)]
        command.wrap(process_wrap::tokio::JobObject);
        Ok(Self { child: command.spawn()?, has_exited: false })
    }

    async fn exited(mut self) -> io::Result<ExitStatus> {
        let status = self.child.inner_mut().wait().await?;
        self.has_exited = true;
        Ok(status)
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        if !self.has_exited {
            _ = self.child.start_kill();
        }
    }
}

fn not_run(error: io::Error) -> Doubt {
    Doubt(format!("its command could not be run: {}", error.kind()))
}

pub(crate) fn exited(code: i32) -> Doubt {
    Doubt(format!("its command exited with code {code}"))
}

impl From<CommandTemplate> for Program {
    fn from(words: CommandTemplate) -> Self {
        Self { words, folder: None, withheld: Vec::new() }
    }
}

/// Shows nothing: a command may hold a secret or a path.
impl fmt::Debug for Program {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Program(..)")
    }
}

/// Runs a command. As with `test` and `grep`, exit code 0 is found, 1 is not found and any other is trouble.
///
/// ```
/// # use surecall_health_core::CommandTemplate;
/// # use surecall_verifiers::Command;
/// let tagged = Command::new(CommandTemplate::new(["git", "show-ref", "--tags", "{/arguments/tag}"])?);
/// # Ok::<(), surecall_health_core::TemplateError>(())
/// ```
#[derive(Clone, Debug)]
pub struct Command {
    program: Program,
    expect: Expect,
}

impl Command {
    /// Runs `program`, which must change nothing.
    pub fn new(program: impl Into<Program>) -> Self {
        Self { program: program.into(), expect: Expect::new() }
    }

    /// What it must print. Output that is not JSON is one string, trimmed, at the pointer `""`.
    #[must_use]
    pub fn expect(self, expect: Expect) -> Self {
        Self { expect, ..self }
    }
}

impl Verifier for Command {
    fn look<'a>(&'a self, probe: &'a Probe) -> BoxFuture<'a, Finding> {
        finding(async {
            let scope = probe.scope_for(self.program.words.pointers().chain(self.expect.pointers()))?;
            match self.program.run(&scope, &[]).await? {
                (0, output) => {
                    self.expect.can_read(&output)?;
                    self.expect.judge(METHOD, output, scope, probe.since)
                }
                (1, _) => Ok(self.expect.not_found(METHOD)),
                (code, _) => Err(exited(code)),
            }
        })
    }

    fn anchor(&self, key: Option<&Pointer>) -> Anchor {
        self.expect.anchor(self.program.words.pointers(), key)
    }
}
