//! A piece of work on the state, and what becomes of it when its group commits or fails.

use tokio::sync::oneshot;

use crate::{
    error::{LedgerError, Result},
    sql::{Access, Tx},
};

pub(crate) trait Job: Send {
    fn access(&self) -> Access;

    /// Whether a caller waits for it.
    fn is_awaited(&self) -> bool {
        false
    }

    fn run(&mut self, tx: &mut Tx<'_>) -> Result<()>;

    /// Says whether the work is committed. Returns what is owed to the state if it is not.
    fn finish(self: Box<Self>, outcome: Result<()>) -> Option<Box<dyn Job>>;
}

/// Work that runs once, for a caller who may be waiting.
struct Request<T, W, R> {
    access: Access,
    work: Option<W>,
    value: Option<T>,
    repair: R,
    reply: oneshot::Sender<Result<T>>,
}

/// A job, and the future of its committed result.
///
/// If the job fails, `repair` gets whatever `work` had returned, and may leave a job to put it right.
pub(crate) fn request<T, W, R>(
    access: Access,
    work: W,
    repair: R,
) -> (Box<dyn Job>, impl Future<Output = Result<T>> + Send + 'static)
where
    T: Send + 'static,
    W: FnOnce(&mut Tx<'_>) -> Result<T> + Send + 'static,
    R: FnOnce(Option<T>) -> Option<Box<dyn Job>> + Send + 'static,
{
    let (reply, result) = oneshot::channel();
    let job = Request { access, work: Some(work), value: None, repair, reply };
    (Box::new(job), async { result.await.unwrap_or(Err(LedgerError::Stopped)) })
}

impl<T, W, R> Job for Request<T, W, R>
where
    T: Send,
    W: FnOnce(&mut Tx<'_>) -> Result<T> + Send,
    R: FnOnce(Option<T>) -> Option<Box<dyn Job>> + Send,
{
    fn access(&self) -> Access {
        self.access
    }

    fn is_awaited(&self) -> bool {
        true
    }

    fn run(&mut self, tx: &mut Tx<'_>) -> Result<()> {
        self.value = self.work.take().map(|work| work(tx)).transpose()?;
        Ok(())
    }

    fn finish(self: Box<Self>, outcome: Result<()>) -> Option<Box<dyn Job>> {
        let (result, owed) = match outcome {
            Ok(()) => (self.value.ok_or(LedgerError::Stopped), None),
            Err(error) => (Err(error), (self.repair)(self.value)),
        };
        // The work stands whether or not its caller is still there.
        let _ = self.reply.send(result);
        owed
    }
}

/// Work that nobody waits for, and that is tried again until an outage ends.
struct Debt<W>(W);

/// A job that outlasts an outage. It must be safe to run twice: a commit can be made and not confirmed.
pub(crate) fn debt(work: impl Fn(&mut Tx<'_>) -> Result<()> + Send + 'static) -> Box<dyn Job> {
    Box::new(Debt(work))
}

impl<W: Fn(&mut Tx<'_>) -> Result<()> + Send + 'static> Job for Debt<W> {
    fn access(&self) -> Access {
        Access::Write
    }

    fn run(&mut self, tx: &mut Tx<'_>) -> Result<()> {
        (self.0)(tx)
    }

    fn finish(self: Box<Self>, outcome: Result<()>) -> Option<Box<dyn Job>> {
        match outcome {
            Ok(()) => None,
            Err(error) if error.is_outage() => Some(self),
            Err(error) => {
                tracing::warn!(%error, "a change to the state was given up");
                None
            }
        }
    }
}
