//! Verifying with a local command.

use std::{
    fmt, io,
    path::PathBuf,
    pin::pin,
    process::{ExitStatus, Stdio},
};

use futures_util::future::{BoxFuture, Either, join, select};
use process_wrap::tokio::{ChildWrapper, CommandWrap};
use surecall_health_core::{CommandTemplate, Finding, Json, Object, Pointer};
use tokio::io::{AsyncReadExt, AsyncWriteExt, copy, sink};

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

    /// Its output if it succeeds, or `None` if it says no: by exit code 1, with nothing on stderr.
    pub(crate) async fn run(&self, scope: &Object, input: &[u8]) -> Result<Option<Json>, Doubt> {
        let mut group = Group::spawn(self.command(scope)?).map_err(not_run)?;
        let mut stderr = group.child.stderr().take().expect("it is piped");
        let complaints = pin!(async move { copy(&mut stderr, &mut sink()).await });
        // What the command leaves running may keep stderr open, so its end is awaited only where it counts.
        let (ended, complaints) = match select(pin!(group.finish(input)), complaints).await {
            Either::Left((ended, complaints)) => (ended, Either::Left(complaints)),
            Either::Right((size, ending)) => (ending.await, Either::Right(std::future::ready(size))),
        };
        match ended? {
            (0, output) => Ok(Some(output)),
            // Interpreters exit with 1 when a script crashes, too.
            (1, _) => match complaints.await.map_err(not_run)? {
                0 => Ok(None),
                _ => Err(Doubt::new("its command exited with code 1 and wrote to stderr, as a crash does")),
            },
            (code, _) => Err(Doubt(format!("its command exited with code {code}"))),
        }
    }

    fn command(&self, scope: &Object) -> Result<tokio::process::Command, Doubt> {
        let mut program = PathBuf::from(self.words.program());
        if let Some(folder) = self.folder.as_ref().filter(|_| program.components().count() > 1) {
            program = std::path::absolute(folder.join(program)).map_err(not_run)?;
        }
        let mut command = tokio::process::Command::new(program);
        command.args(self.words.render(scope)?);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        if let Some(folder) = &self.folder {
            command.current_dir(folder);
        }
        // `surecall init` keeps servers' secrets in these.
        let own = std::env::vars_os().filter_map(|(name, _)| name.into_string().ok());
        let own = own.filter(|name| name.to_ascii_uppercase().starts_with("SURECALL_"));
        for name in own.chain(self.withheld.iter().cloned()) {
            command.env_remove(name);
        }
        Ok(command)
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

    /// Its exit code and output.
    async fn finish(mut self, input: &[u8]) -> Result<(i32, Json), Doubt> {
        let (stdin, stdout) = (self.child.stdin().take(), self.child.stdout().take());
        let (mut stdin, stdout) = stdin.zip(stdout).expect("both are piped");

        let mut output = Vec::new();
        let mut stdout = stdout.take(MAX_EVIDENCE as u64 + 1);
        // A command need not read its input, so a failure to write it does not count.
        let (_, read) =
            join(async move { stdin.write_all(input).await }, stdout.read_to_end(&mut output)).await;
        if read.map_err(not_run)? > MAX_EVIDENCE {
            return Err(Doubt(format!("its command printed over {} MiB", MAX_EVIDENCE >> 20)));
        }
        let code = self.exited().await.map_err(not_run)?.code();
        Ok((code.ok_or(Doubt::new("its command was ended by a signal"))?, as_answer(&output)))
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

/// Runs a command. As with `test` and `grep`, exit code 0 is found, and 1 with nothing on stderr is not found.
/// Anything else is trouble.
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
                Some(output) => {
                    self.expect.can_read(&output)?;
                    self.expect.judge(METHOD, output, scope, probe.since)
                }
                None => Ok(self.expect.not_found(METHOD)),
            }
        })
    }

    fn anchor(&self, key: Option<&Pointer>) -> Anchor {
        self.expect.anchor(self.program.words.pointers(), key)
    }
}
