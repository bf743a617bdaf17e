//! How a process on one machine knows that a process on another is alive.
//!
//! Each keeps a row fresh, and only the database's clock judges its age. A lease that runs out makes
//! its owner's operations uncertain. It never frees them to be sent again.

use std::{
    sync::{
        Arc,
        mpsc::{self, Receiver, RecvTimeoutError, Sender},
    },
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use surecall_health_core::operation::Owner;

use super::{CLOCK, PROMPT, Session, Settings};
use crate::error::Result;

/// How long a process may be silent before it is taken for dead.
const TERM: Duration = Duration::from_secs(6);
const RENEWAL: Duration = Duration::from_secs(1);

/// This process's lease. Dropping it gives the lease up.
pub(super) struct Lease {
    holder: Arc<Holder>,
    /// The thread that renews it, which ends when the sender is dropped.
    heartbeat: Mutex<Option<(Sender<()>, JoinHandle<()>)>>,
}

struct Holder {
    owner: Owner,
    settings: Arc<Settings>,
    /// No later than the last renewal that is known to be committed.
    renewed: Mutex<Option<Instant>>,
}

impl Lease {
    pub(super) fn new(owner: &Owner, settings: &Arc<Settings>) -> Self {
        let holder = Holder { owner: owner.clone(), settings: settings.clone(), renewed: Mutex::new(None) };
        Self { holder: Arc::new(holder), heartbeat: Mutex::new(None) }
    }

    /// Makes sure that the lease is current when the transaction on `session` commits, and stays so.
    pub(super) fn hold(&self, session: &mut Session) -> Result<()> {
        if self.holder.renewed.lock().is_none_or(|renewed| renewed.elapsed() > 2 * RENEWAL) {
            self.holder.renew(session)?;
        }
        let mut heartbeat = self.heartbeat.lock();
        if heartbeat.is_none() {
            let expired = format!("DELETE FROM leases WHERE renewed_at < {CLOCK} - 3600000000");
            session.script(&expired, PROMPT)?;
            let (holder, (stop, stopped)) = (self.holder.clone(), mpsc::channel());
            let thread = thread::Builder::new().name("surecall-lease".into());
            *heartbeat = Some((stop, thread.spawn(move || holder.beat(&stopped))?));
        }
        Ok(())
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.heartbeat.get_mut().take() {
            drop(stop);
            let _ = thread.join();
        }
    }
}

impl Holder {
    /// Renews on a connection of its own, so that neither a busy journal nor its lock can starve it.
    fn beat(&self, stopped: &Receiver<()>) {
        let mut session = None;
        let mut with_session = |work: fn(&Self, &mut Session) -> Result<()>| {
            let mut open = session.take().map_or_else(|| Session::open(&self.settings), Ok)?;
            work(self, &mut open).map(|()| session = Some(open))
        };
        loop {
            let asked = Instant::now();
            match with_session(Self::renew) {
                Ok(()) => *self.renewed.lock() = Some(asked),
                Err(error) => tracing::debug!(%error, "the lease was not renewed"),
            }
            if stopped.recv_timeout(RENEWAL) != Err(RecvTimeoutError::Timeout) {
                break;
            }
        }
        // If this fails, the lease runs out.
        let _ = with_session(Self::give_up);
    }

    fn renew(&self, session: &mut Session) -> Result<()> {
        let sql = format!(
            "INSERT INTO leases VALUES (?1, {CLOCK})
             ON CONFLICT (owner) DO UPDATE SET renewed_at = excluded.renewed_at"
        );
        session.run(&sql, &[&self.owner.0], &mut |_| Ok(()), PROMPT).map(drop)
    }

    fn give_up(&self, session: &mut Session) -> Result<()> {
        session
            .run("DELETE FROM leases WHERE owner = ?1", &[&self.owner.0], &mut |_| Ok(()), PROMPT)
            .map(drop)
    }
}

/// Nobody can renew while the server is down, so after a restart every lease gets a full term.
pub(super) fn is_current(session: &mut Session, owner: &Owner) -> Result<bool> {
    let sql = format!(
        "SELECT 1 FROM leases WHERE owner = ?1 AND {CLOCK} - ?2 <
             GREATEST(renewed_at, CAST(EXTRACT(EPOCH FROM pg_postmaster_start_time()) * 1000000 AS BIGINT))"
    );
    Ok(session.run(&sql, &[&owner.0, &(TERM.as_micros() as u64)], &mut |_| Ok(()), PROMPT)? > 0)
}
