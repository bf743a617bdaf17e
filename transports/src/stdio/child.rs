//! The life of one child: its start, the task that serves its pipes, and its end.

use std::{
    pin::pin,
    sync::{Arc, atomic::Ordering::SeqCst},
    time::Duration,
};

use futures_util::{FutureExt, future::FusedFuture};
use parking_lot::Mutex;
use surecall_health_core::{Code, Fault};
use tokio::time::{Instant, timeout};

use super::{
    Launcher,
    link::{Channel, StdioLink},
};
use crate::{
    mcp::Scope,
    process::{Chatter, GRACE, Group, LAST_OUTPUT, Pipes},
};

/// A child that lived so long was not failing to start.
const STABLE: Duration = Duration::from_secs(10);
const FIRST_BACKOFF: Duration = Duration::from_millis(100);
const LONGEST_BACKOFF: Duration = Duration::from_secs(5);
/// The longest that a call waits to restart a child that never answered.
const HOPEFUL_WAIT: Duration = Duration::from_millis(500);

/// Spaces out the starts of a child that keeps dying young.
#[derive(Default)]
pub(super) struct Restarts(Mutex<Option<Death>>);

#[derive(Clone)]
struct Death {
    at: Instant,
    backoff: Duration,
    /// Set if the child never answered.
    failed_start: Option<Fault>,
}

impl Restarts {
    /// Waits until the next start is due. If that is far off and likely to fail, gives the last failure.
    pub(super) async fn back_off(&self) -> Result<(), Fault> {
        let Some(Death { at, backoff, failed_start }) = self.0.lock().clone() else { return Ok(()) };
        let left = backoff.saturating_sub(at.elapsed());
        if let Some(fault) = failed_start.filter(|_| left > HOPEFUL_WAIT) {
            return Err(fault);
        }
        tokio::time::sleep(left).await;
        Ok(())
    }

    fn note_death(&self, age: Duration) {
        let mut last = self.0.lock();
        let backoff = match &*last {
            Some(last) if age < STABLE => (last.backoff * 2).clamp(FIRST_BACKOFF, LONGEST_BACKOFF),
            _ => Duration::ZERO,
        };
        *last = Some(Death { at: Instant::now(), backoff, failed_start: None });
    }

    fn note_failed_start(&self, fault: &Fault) {
        if let Some(last) = &mut *self.0.lock() {
            last.failed_start = Some(fault.clone());
        }
    }
}

pub(super) fn start(launcher: &Launcher, scope: &Arc<Scope>) -> Result<StdioLink, Fault> {
    let (mut group, pipes) = launcher.program.spawn(&launcher.args)?;
    group.end_with_this_process();
    let mut chatter = Chatter::default();
    if launcher.echoes_stderr {
        let echo;
        (chatter, echo) = Chatter::echoing();
        tokio::spawn(echo);
    }
    let channel = Arc::new(Channel::new(Arc::clone(scope), chatter));
    let supervisor = supervise(launcher.clone(), Arc::clone(&channel), group, pipes);
    let orphaned = Orphaned(Arc::clone(&channel));
    scope.spawn(async move {
        supervisor.await;
        drop(orphaned);
    });
    Ok(StdioLink(channel))
}

/// Ends the link if its runtime goes away, so that a call on another runtime starts a new child.
struct Orphaned(Arc<Channel>);

impl Drop for Orphaned {
    fn drop(&mut self) {
        self.0.ended.cancel();
    }
}

async fn supervise(launcher: Launcher, channel: Arc<Channel>, mut group: Group, pipes: Pipes) {
    let (born, limit) = (Instant::now(), launcher.max_message_size);
    let mut stdout = pin!(channel.read(pipes.stdout, limit).fuse());
    let mut stderr = pin!(channel.chatter.drain(pipes.stderr).fuse());
    let mut stdin = Box::pin(channel.write(pipes.stdin).fuse());
    let was_asked = loop {
        tokio::select! {
            biased;
            () = &mut stdin => break channel.ended.is_cancelled(),
            () = &mut stdout => break false,
            () = &mut stderr => {}
            _ = group.exited() => break false,
            () = channel.ended.cancelled() => break true,
        }
    };
    if !was_asked {
        launcher.restarts.note_death(born.elapsed());
    }
    // The writer now sends what is queued and closes stdin, which is how a server is asked to exit.
    channel.ended.cancel();
    let mut status = None;
    let last_output = async {
        tokio::join!(finish(&mut stdin), finish(&mut stdout), finish(&mut stderr), async {
            status = group.exited().await;
        })
    };
    _ = timeout(if was_asked { GRACE } else { LAST_OUTPUT }, last_output).await;
    drop(stdin);

    let name = launcher.program.label();
    let cause = match status {
        _ if was_asked => format!("the server `{name}` was shut down"),
        _ if channel.ran_on.load(SeqCst) => format!("the server `{name}` was ended for a line with no end"),
        Some(status) => format!("the server `{name}` ended ({status})"),
        None => format!("the server `{name}` closed its input or output"),
    };
    let death = channel.chatter.explain(Fault::new(Code::ConnectionLost, cause));
    if !was_asked && !channel.has_answered() {
        launcher.restarts.note_failed_start(&death);
    }
    // The callers hear first: ending the group may take a while.
    channel.fail(&death);
    group.end().await;
}

async fn finish(future: impl FusedFuture<Output = ()>) {
    if !future.is_terminated() {
        future.await;
    }
}
