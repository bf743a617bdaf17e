//! A local command as a tool.

use std::{ffi::OsString, fmt, path::PathBuf, pin::pin, process::ExitStatus};

use futures_util::{FutureExt, future::FusedFuture};
use surecall_health_core::{
    Attempt, Call, Code, CommandTemplate, Fault, Object, Pointer, RenderError, Template,
};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio_util::sync::CancellationToken;

use super::output;
use crate::{
    DEFAULT_MAX_MESSAGE_SIZE, SetupError,
    error::{cancelled, too_large},
    process::{Chatter, Group, LAST_OUTPUT, Pipes, Program},
    web::without_bom,
};

/// A program that runs once for each call, with no shell in between.
///
/// Exit code 0 is a success whose result is the standard output. Any other is the tool's own error. A
/// command that is cancelled, dropped or killed may have done part of its work, so its delivery is unknown.
///
/// ```
/// # use surecall_transports::Command;
/// let commit = Command::new(["git", "commit", "--file", "-"])?.stdin("{/arguments/message}")?.current_dir("repo");
/// # Ok::<(), surecall_transports::SetupError>(())
/// ```
#[derive(Clone)]
pub struct Command {
    pub(super) program: Program,
    words: CommandTemplate,
    stdin: Option<Template>,
    pub(super) max_output: usize,
    /// The templates, as they were written.
    pub(super) recipe: Vec<String>,
}

impl Command {
    /// A program and its arguments, as a [`CommandTemplate`].
    pub fn new(words: impl IntoIterator<Item = impl AsRef<str>>) -> Result<Self, SetupError> {
        let recipe: Vec<String> = words.into_iter().map(|word| word.as_ref().into()).collect();
        let words = CommandTemplate::new(&recipe)?;
        Ok(Self {
            program: Program::new(words.program()),
            words,
            stdin: None,
            max_output: DEFAULT_MAX_MESSAGE_SIZE,
            recipe,
        })
    }

    /// Writes this [`Template`] to the command's standard input, which is otherwise empty.
    pub fn stdin(mut self, template: &str) -> Result<Self, SetupError> {
        self.recipe.extend(["<".into(), template.into()]);
        Ok(Self { stdin: Some(template.parse()?), ..self })
    }

    /// Sets a variable. The command also inherits all but those that start with `SURECALL_`.
    #[must_use]
    pub fn env(mut self, name: impl Into<OsString>, value: impl Into<OsString>) -> Self {
        self.program.env.push((name.into(), value.into()));
        self
    }

    /// Runs the command in this folder.
    #[must_use]
    pub fn current_dir(mut self, dir: impl Into<PathBuf>) -> Self {
        self.program.dir = Some(dir.into());
        self
    }

    pub(super) fn pointers(&self) -> impl Iterator<Item = &Pointer> {
        self.words.pointers().chain(self.stdin.iter().flat_map(Template::pointers))
    }

    /// The arguments and the input.
    pub(super) fn render(&self, params: &Object) -> Result<(Vec<String>, String), RenderError> {
        let input = self.stdin.as_ref().map(|stdin| stdin.render(params));
        Ok((self.words.render(params)?, input.transpose()?.unwrap_or_default()))
    }

    pub(super) async fn run(
        &self,
        params: &Object,
        call: &Call,
        closed: &CancellationToken,
    ) -> Result<Attempt, RenderError> {
        let (args, input) = self.render(params)?;
        let (mut group, pipes) = match self.program.spawn(&args) {
            Ok(started) => started,
            Err(fault) => return Ok(Attempt::not_sent(fault)),
        };
        let (mut output, chatter) = (Vec::new(), Chatter::default());
        let ended = tokio::select! {
            biased;
            ended = self.wait(&mut group, pipes, input, &mut output, &chatter) => ended,
            () = call.signals().cancelled() => Err(cancelled()),
            () = closed.cancelled() => Err(Fault::new(Code::Cancelled, "the command was ended at shutdown")),
        };
        let status = match ended {
            Ok(status) => status,
            Err(fault) => {
                group.end().await;
                return Ok(Attempt::lost(chatter.explain(fault)));
            }
        };
        // What the command has left running may be the very thing that it was asked for.
        group.release();
        let summary = format!("`{}` ended ({status})", self.program.label());
        Ok(match status.code() {
            Some(0) => {
                let output =
                    if output.is_empty() { chatter.tail().unwrap_or(summary).into() } else { output };
                Attempt::answered(Ok(output::success(without_bom(output.into()), Some("text/plain"))))
            }
            Some(_) => {
                let parts =
                    [summary, String::from_utf8_lossy(&output).into(), chatter.tail().unwrap_or_default()];
                let parts: Vec<_> =
                    parts.iter().map(|part| part.trim()).filter(|part| !part.is_empty()).collect();
                output::tool_error(&parts.join("\n"))
            }
            None => Attempt::lost(chatter.explain(Fault::new(Code::ConnectionLost, summary))),
        })
    }

    async fn wait(
        &self,
        group: &mut Group,
        pipes: Pipes,
        input: String,
        output: &mut Vec<u8>,
        chatter: &Chatter,
    ) -> Result<ExitStatus, Fault> {
        let Pipes { mut stdin, mut stdout, stderr } = pipes;
        // A command is free to leave its input unread.
        let feed = async move { _ = stdin.write_all(input.as_bytes()).await };
        let read = async {
            while let Ok(1..) = stdout.read_buf(output).await {
                if output.len() > self.max_output {
                    return Err(too_large(self.max_output));
                }
            }
            Ok(())
        };
        let streams = async { tokio::try_join!(read, feed.map(Ok), chatter.drain(stderr).map(Ok)) };
        let mut streams = pin!(streams.fuse());
        let status = loop {
            tokio::select! {
                biased;
                served = &mut streams => served?,
                status = group.exited() => break status,
            };
        };
        if !streams.is_terminated()
            && let Ok(served) = tokio::time::timeout(LAST_OUTPUT, streams).await
        {
            served?;
        }
        status.ok_or_else(|| Fault::new(Code::ConnectionLost, "the command's exit status cannot be read"))
    }
}

impl fmt::Debug for Command {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Command").field(&self.program.label()).finish()
    }
}
