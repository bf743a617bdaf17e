//! The life of one child: its start, the task that serves its pipes, and its end.

use std::{pin::pin, sync::Arc, time::Duration};

use futures_util::{FutureExt, future::FusedFuture};
use parking_lot::Mutex;
use surecall_health_core::{Code, Fault};
use tokio::time::{Instant, timeout};

use super::{
    Launcher,
    lines::Lines,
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

/// Spaces out the starts of a child that keeps dying young.
#[derive(Default)]
pub(super) struct Restarts(Mutex<Option<(Instant, Duration)>>);

impl Restarts {
    pub(super) async fn back_off(&self) {
        let last = *self.0.lock();
        if let Some((died, wait)) = last {
            tokio::time::sleep_until(died + wait).await;
        }
    }

    fn note_death(&self, age: Duration) {
        let mut last = self.0.lock();
        let wait = match *last {
            Some((_, wait)) if age < STABLE => (wait * 2).clamp(FIRST_BACKOFF, LONGEST_BACKOFF),
            _ => Duration::ZERO,
        };
        *last = Some((Instant::now(), wait));
    }
}

pub(super) fn start(launcher: &Launcher, scope: &Arc<Scope>) -> Result<StdioLink, Fault> {
    let (group, pipes) = launcher.program.spawn(&launcher.args)?;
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
    let mut stdout = pin!(channel.read(Lines::new(pipes.stdout, limit), limit).fuse());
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
        Some(status) => format!("the server `{name}` ended ({status})"),
        None => format!("the server `{name}` closed its input or output"),
    };
    // The callers hear first: ending the group may take a while.
    channel.fail(&channel.chatter.explain(Fault::new(Code::ConnectionLost, cause)));
    group.end().await;
}

async fn finish(future: impl FusedFuture<Output = ()>) {
    if !future.is_terminated() {
        future.await;
    }
}
