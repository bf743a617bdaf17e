//! Child processes: how one is started, what it may inherit, and how all that it started is ended.

use std::{
    collections::VecDeque,
    env,
    ffi::{OsStr, OsString},
    io,
    path::{Path, PathBuf},
    process::{ExitStatus, Stdio},
    time::Duration,
};

use parking_lot::Mutex;
use process_wrap::tokio::{ChildWrapper, CommandWrap};
use surecall_health_core::{
    Code, Fault,
    text::{one_line, visible},
};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    process::{ChildStderr, ChildStdin, ChildStdout},
};

/// How long a process gets at each step of its end.
pub(crate) const GRACE: Duration = Duration::from_secs(1);
/// How long to wait for the rest of an exit: the last output, and the status. The pipes close at once,
/// unless a grandchild holds them.
pub(crate) const LAST_OUTPUT: Duration = Duration::from_millis(500);
const TAIL: usize = 2048;

/// A program and its surroundings. It is never run through a shell.
#[derive(Clone)]
pub(crate) struct Program {
    name: OsString,
    pub(crate) env: Vec<(OsString, OsString)>,
    pub(crate) withheld: Vec<OsString>,
    pub(crate) dir: Option<PathBuf>,
}

pub(crate) struct Pipes {
    pub(crate) stdin: ChildStdin,
    pub(crate) stdout: ChildStdout,
    pub(crate) stderr: ChildStderr,
}

impl Program {
    pub(crate) fn new(name: impl Into<OsString>) -> Self {
        Self { name: name.into(), env: Vec::new(), withheld: Vec::new(), dir: None }
    }

    /// The name without its folder, which a message may show.
    pub(crate) fn label(&self) -> String {
        one_line(&Path::new(&self.name).file_name().unwrap_or_default().to_string_lossy())
    }

    pub(crate) fn spawn(&self, args: &[impl AsRef<OsStr>]) -> Result<(Group, Pipes), Fault> {
        let mut command = CommandWrap::with_new(self.executable(), |command| {
            let own = env::vars_os().map(|(name, _)| name);
            let own =
                own.filter(|name| name.to_ascii_uppercase().as_encoded_bytes().starts_with(b"SURECALL_"));
            for name in own.chain(self.withheld.iter().cloned()) {
                command.env_remove(name);
            }
            command.args(args).envs(self.env.iter().cloned());
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
            if let Some(dir) = &self.dir {
                command.current_dir(dir);
            }
        });
        #[cfg(unix)]
        command.wrap(process_wrap::tokio::ProcessGroup::leader());
        #[cfg(windows)]
        command.wrap(process_wrap::tokio::JobObject);

        let mut child = command.spawn().map_err(|error| self.not_started(error))?;
        let pipes = Pipes {
            stdin: child.stdin().take().expect("stdin is piped"),
            stdout: child.stdout().take().expect("stdout is piped"),
            stderr: child.stderr().take().expect("stderr is piped"),
        };
        Ok((Group { child, watchdog: None, ended: false }, pipes))
    }

    /// Windows looks only for `.exe` by itself, and `npx` is a `.cmd` there.
    #[cfg(windows)]
    fn executable(&self) -> OsString {
        let set = self.env.iter().rev().find(|(name, _)| name.eq_ignore_ascii_case("PATH"));
        let path = set.map(|(_, path)| path.clone()).or_else(|| env::var_os("PATH"));
        let dir = self.dir.as_deref().unwrap_or(Path::new("."));
        which::which_in(&self.name, path, dir).map_or_else(|_| self.name.clone(), Into::into)
    }

    #[cfg(not(windows))]
    fn executable(&self) -> OsString {
        // Whether a relative path starts at the child's folder or at ours is left open by the standard library.
        let dir = self.dir.as_ref().filter(|_| self.name.as_encoded_bytes().contains(&b'/'));
        let path = dir.and_then(|dir| std::path::absolute(dir.join(&self.name)).ok());
        path.map_or_else(|| self.name.clone(), Into::into)
    }

    fn not_started(&self, error: io::Error) -> Fault {
        let reason = match error.kind() {
            _ if self.dir.as_ref().is_some_and(|dir| !dir.is_dir()) => {
                "its working folder does not exist".into()
            }
            io::ErrorKind::NotFound if self.name.as_encoded_bytes().contains(&b' ') => {
                "command not found; give the program and each argument as separate words".into()
            }
            io::ErrorKind::NotFound => "command not found; check its name and the PATH".into(),
            io::ErrorKind::PermissionDenied => {
                "permission denied; check that it is an executable file".into()
            }
            _ => error.to_string(),
        };
        Fault::new(Code::SpawnFailed, format!("cannot start `{}`: {reason}", self.label())).because(error)
    }
}

/// A child and all that it started. Dropping it kills them.
pub(crate) struct Group {
    child: Box<dyn ChildWrapper>,
    watchdog: Option<tokio::process::Child>,
    ended: bool,
}

impl Group {
    /// Waits for the child itself.
    pub(crate) async fn exited(&mut self) -> Option<ExitStatus> {
        self.child.inner_mut().wait().await.ok()
    }

    /// Has the group ended even if this process is killed. A shell in the group waits for that on a pipe.
    /// The kernel's own signal for it reaches only the child, which is often just a launcher.
    pub(crate) fn end_with_this_process(&mut self) {
        #[cfg(unix)]
        if let Some(group) = self.child.id().and_then(|id| id.try_into().ok()) {
            const SCRIPT: &str = "trap '' HUP TERM; read -r _; sleep 1; kill -TERM 0; sleep 1; kill -KILL 0";
            let mut shell = tokio::process::Command::new("/bin/sh");
            shell.args(["-c", SCRIPT]).env_clear().envs(env::var_os("PATH").map(|path| ("PATH", path)));
            shell.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
            self.watchdog = shell.current_dir("/").process_group(group).spawn().ok();
        }
    }

    /// Leaves running what the child has started.
    pub(crate) fn release(mut self) {
        self.ended = true;
    }

    /// Asks the whole group to end, and kills what has not after [`GRACE`].
    pub(crate) async fn end(mut self) {
        if let Some(watchdog) = &mut self.watchdog {
            _ = watchdog.kill().await;
        }
        #[cfg(unix)]
        if self.child.signal(libc::SIGTERM).is_ok() {
            let emptied = async {
                self.exited().await;
                // SIGCONT does no harm, and fails once the group is empty.
                while self.child.signal(libc::SIGCONT).is_ok() {
                    tokio::time::sleep(Duration::from_millis(10)).await;
                }
            };
            _ = tokio::time::timeout(GRACE, emptied).await;
        }
        _ = self.child.start_kill();
        self.ended = true;
        _ = tokio::time::timeout(GRACE, self.exited()).await;
    }
}

impl Drop for Group {
    fn drop(&mut self) {
        if !self.ended {
            _ = self.child.start_kill();
        }
    }
}

/// What a child writes for people. The end is kept, to explain a failure.
#[derive(Default)]
pub(crate) struct Chatter {
    tail: Mutex<VecDeque<u8>>,
    /// Takes a copy to our own stderr.
    echo: Option<tokio::sync::mpsc::Sender<Vec<u8>>>,
}

impl Chatter {
    /// Also copies it to our own stderr. If nobody reads that, the copy is dropped: the child must not stall.
    pub(crate) fn echoing() -> (Self, impl Future<Output = ()>) {
        let (echo, mut copies) = tokio::sync::mpsc::channel::<Vec<u8>>(256);
        let write = async move {
            let mut stderr = tokio::io::stderr();
            while let Some(copy) = copies.recv().await {
                _ = stderr.write_all(&copy).await;
                _ = stderr.flush().await;
            }
        };
        (Self { echo: Some(echo), ..Self::default() }, write)
    }

    pub(crate) async fn drain(&self, mut stderr: ChildStderr) {
        let mut buffer = vec![0; 16 << 10];
        while let Ok(read @ 1..) = stderr.read(&mut buffer).await {
            self.add(&buffer[..read]);
        }
    }

    pub(crate) fn add(&self, text: &[u8]) {
        if let Some(echo) = &self.echo {
            _ = echo.try_send(text[..text.len().min(16 << 10)].to_vec());
        }
        let mut tail = self.tail.lock();
        tail.extend(&text[text.len().saturating_sub(TAIL)..]);
        let excess = tail.len().saturating_sub(TAIL);
        tail.drain(..excess);
    }

    pub(crate) fn tail(&self) -> Option<String> {
        let text = String::from_utf8_lossy(self.tail.lock().make_contiguous()).replace("\r\n", "\n");
        Some(visible(text.trim()).into_owned()).filter(|text| !text.is_empty())
    }

    /// `fault`, with the child's last words.
    pub(crate) fn explain(&self, fault: Fault) -> Fault {
        match self.tail() {
            Some(tail) => fault.saying(tail),
            None => fault,
        }
    }
}
