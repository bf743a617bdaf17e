//! Verifying with a local command.

use std::{fmt, io, path::PathBuf, process::Stdio};

use futures_util::future::{BoxFuture, join};
use surecall_health_core::{CommandTemplate, Finding, Json, Object, Pointer};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::{
    Anchor, Expect, MAX_EVIDENCE, Probe, Verifier,
    expect::as_answer,
    verifier::{Doubt, finding},
};

const METHOD: &str = "command";

/// A command to run, with no shell. It is killed if its look is given up.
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

    /// Keeps these environment variables from it. It inherits all others.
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
        command.args(self.words.render(scope)?).kill_on_drop(true);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
        if let Some(folder) = &self.folder {
            command.current_dir(folder);
        }
        for name in &self.withheld {
            command.env_remove(name);
        }
        let mut child = command.spawn().map_err(not_run)?;
        let (mut stdin, stdout) = child.stdin.take().zip(child.stdout.take()).expect("both are piped");

        let mut output = Vec::new();
        let mut stdout = stdout.take(MAX_EVIDENCE as u64 + 1);
        // A command need not read its input, so a failure to write it does not count.
        let (_, read) =
            join(async move { stdin.write_all(input).await }, stdout.read_to_end(&mut output)).await;
        if read.map_err(not_run)? > MAX_EVIDENCE {
            return Err(Doubt(format!("its command printed over {} MiB", MAX_EVIDENCE >> 20)));
        }
        let code = child.wait().await.map_err(not_run)?.code();
        Ok((code.ok_or(Doubt::new("its command was ended by a signal"))?, as_answer(&output)))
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
