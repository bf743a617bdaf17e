//! The real servers, and the sessions with them. Each is closed when its last user is done with it.

use std::{sync::Arc, time::Duration};

use surecall::{Call, Reply, Surecall};
use tokio::{
    sync::{OnceCell, Semaphore},
    time::timeout,
};
use tokio_util::{
    sync::{CancellationToken, DropGuard},
    task::TaskTracker,
};

/// How long the writes of a closed server get to record how they ended.
const SETTLING: Duration = Duration::from_millis(500);
const DISMISSALS_IN_FLIGHT: usize = 64;

/// Closes every server, used or not, when the process ends.
#[derive(Default)]
pub(super) struct Closer {
    closing: CancellationToken,
    closers: TaskTracker,
}

/// One server, as one version of the config describes it.
pub(super) struct Upstream {
    pub(super) server: Surecall,
    links: Closer,
    _in_use: DropGuard,
}

/// One session with a server, or one child process.
pub(super) struct Link {
    pub(super) upstream: Arc<Upstream>,
    pub(super) server: Surecall,
    /// Fires when streams that would stay open for ever must end.
    pub(super) retired: CancellationToken,
    /// What the client told an earlier link, which this one must hear first.
    recap: Vec<Call>,
    recapped: OnceCell<()>,
    pub(super) only_modern: OnceCell<bool>,
    /// Places for the answers that the proxy gives to the server by itself.
    pub(super) dismissals: Arc<Semaphore>,
    _in_use: DropGuard,
}

impl Closer {
    pub(super) fn adopt(&self, server: Surecall) -> Arc<Upstream> {
        let links = Self { closing: self.closing.child_token(), closers: TaskTracker::new() };
        let (unused, closers, closed) = (links.closing.clone(), links.closers.clone(), server.clone());
        self.closers.spawn(async move {
            unused.cancelled().await;
            closers.close();
            closers.wait().await;
            _ = timeout(SETTLING, closed.drain()).await;
            closed.close().await;
        });
        Arc::new(Upstream { server, _in_use: links.closing.clone().drop_guard(), links })
    }

    pub(super) async fn close(&self) {
        self.closing.cancel();
        self.closers.close();
        self.closers.wait().await;
    }
}

impl Upstream {
    pub(super) fn link(self: &Arc<Self>, recap: Vec<Call>) -> Arc<Link> {
        let (server, closed) = (self.server.new_session(), self.links.closing.child_token());
        let (session, unused) = (server.clone(), closed.clone());
        self.links.closers.spawn(async move {
            unused.cancelled().await;
            Box::pin(session.close_session()).await;
        });
        let (upstream, retired, (recapped, only_modern)) =
            (self.clone(), closed.child_token(), Default::default());
        Arc::new(Link {
            upstream,
            server,
            retired,
            recap,
            recapped,
            only_modern,
            dismissals: Semaphore::new(DISMISSALS_IN_FLIGHT).into(),
            _in_use: closed.drop_guard(),
        })
    }
}

impl Link {
    pub(super) async fn send(&self, call: Call) -> Reply {
        if !self.recap.is_empty() && !self.recapped.initialized() {
            let recap = async || {
                for earlier in &self.recap {
                    drop(self.server.send(earlier.clone()).await);
                }
            };
            Box::pin(self.recapped.get_or_init(recap)).await;
        }
        self.server.send(call).await
    }
}
