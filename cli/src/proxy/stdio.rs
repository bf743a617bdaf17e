//! The front on standard input and output: one client, one line a message.

mod pipes;

use std::{collections::VecDeque, io::IoSlice, sync::Arc, time::Duration};

use bytes::{Buf, buf::Chain};
use surecall::{
    Json,
    endpoint::wire::{Line, Lines},
    health::Receipt,
};
use tokio::{
    io::AsyncWriteExt,
    sync::Notify,
    time::{Instant, sleep, timeout},
};
use tokio_util::sync::CancellationToken;

use self::pipes::{Input, Output};
use super::{
    access::Access,
    dialect,
    home::Home,
    outlet::{Drain, Outlet, Parcel, Parts, Receipts, outlet},
    session::{Load, Session},
    settings::{GLANCE, Settings},
};
use crate::exit::Failure;

const CALLS_IN_FLIGHT: usize = 2048;
/// How long input waits for a call to end when that many are open. It cannot wait for good, because
/// the next line may be the cancellation or the answer that they need.
const CROWDED_WAIT: Duration = Duration::from_secs(1);
/// How long the calls in flight get when the client leaves.
const GRACE: Duration = Duration::from_secs(2);
/// How long the calls that were cut off get to say so.
const LAST_WORDS: Duration = Duration::from_millis(200);
const LINES_A_WRITE: usize = 128;
/// A write takes no more lines once it has this much, since what it holds no longer counts as unread.
const BYTES_A_WRITE: usize = 1 << 20;

struct Front {
    settings: Settings,
    session: Arc<Session>,
    load: Load,
    outlet: Outlet,
    /// Fires after each write.
    written: Notify,
    /// Fires when the client has gone, or the process is told to end.
    ending: CancellationToken,
}

pub(super) async fn serve(settings: Settings) -> Result<(), Failure> {
    let termination = super::termination()?;
    let _restore = pipes::Restore;
    let (input, output) = (pipes::input(), pipes::output());
    let ((outlet, drain), load) = (outlet(), Load::new(CALLS_IN_FLIGHT));
    let upstream =
        settings.current().only().cloned().ok_or_else(|| Failure::usage("pick a server with --server"))?;
    let session = Session::new(&upstream, Access::default(), Home::at(outlet.clone()), load.clone());
    drop(upstream);
    let (written, ending) = Default::default();
    let front = Arc::new(Front { settings, session, load, outlet, written, ending });

    // Tasks take turns with the calls, so that many answers gather for one write.
    tokio::spawn(front.clone().write(drain, output));
    let reading = tokio::spawn(front.clone().read(input));
    tokio::select! {
        () = termination => {}
        () = front.ending.cancelled() => {}
        () = front.watch_config() => {}
    }
    front.ending.cancel();
    reading.abort();

    front.session.wind_down();
    _ = timeout(GRACE, front.answered()).await;
    front.settings.close().await;
    front.load.cut_off.cancel();
    _ = timeout(LAST_WORDS, front.answered()).await;
    Ok(())
}

impl Front {
    async fn read(self: Arc<Self>, input: Input) {
        let _ending = self.ending.drop_guard_ref();
        let (mut lines, mut is_refused) = (Lines::new(input), false);
        while lines.fill().await {
            // Whatever was sent after the config changed was read after it too, so one look serves all.
            self.reload();
            let limit = self.session.link().server.max_message_size();
            while let Some(line) = lines.next(limit) {
                self.room().await;
                let refuse = |id| self.outlet.send(Parcel::answer(id, Err(dialect::too_large(limit))));
                match line {
                    Line::Whole(line) => {
                        pipes::INPUT.widen_for(line.len());
                        self.session.take(dialect::parse(line), &self.outlet);
                    }
                    // The line may never end, so it is refused as soon as its id is known.
                    Line::Overflow(start) => is_refused = start.id.map(refuse).is_some(),
                    Line::TooLong(_) if std::mem::take(&mut is_refused) => {}
                    Line::TooLong(ends) => refuse(ends.id.unwrap_or(Json::NULL)),
                }
            }
        }
    }

    fn reload(&self) {
        if let Some(upstream) = self.settings.current().only() {
            self.session.follow(upstream);
        }
    }

    async fn watch_config(&self) {
        loop {
            sleep(GLANCE).await;
            if !self.load.work.is_empty() {
                self.reload();
            }
        }
    }

    /// Holds back a client that does not read, or that has too many calls open.
    async fn room(&self) {
        while self.outlet.is_full() {
            self.written.notified().await;
        }
        if self.load.places.available_permits() == 0 {
            _ = timeout(CROWDED_WAIT, self.load.places.acquire()).await;
        }
    }

    async fn write(self: Arc<Self>, mut drain: Drain, mut output: Output) {
        let _ending = self.ending.drop_guard_ref();
        let mut batch = VecDeque::new();
        while let Some(first) = drain.next().await {
            let parcels = std::iter::once(first).chain(std::iter::from_fn(|| drain.try_next()));
            let mut bytes = 0;
            for Parcel { line, mut receipts, .. } in parcels.take(LINES_A_WRITE) {
                let end: &[u8] = if line.has_remaining() { b"\n" } else { b"" };
                // A client that is leaving may still empty the pipe, but no model will see what was in it.
                if line.has_remaining() && self.ending.is_cancelled() {
                    receipts = Receipts::default();
                }
                pipes::OUTPUT.widen_for(line.remaining());
                bytes += line.remaining();
                batch.push_back((line.chain(end), receipts));
                if bytes >= BYTES_A_WRITE {
                    break;
                }
            }
            if write_all(&mut batch, &mut output).await.is_err() {
                return;
            }
            self.written.notify_waiters();
        }
    }

    /// Waits until every request has its answer, and the client has them all.
    async fn answered(&self) {
        self.load.finished().await;
        // An empty line whose receipt is signed when all before it are written.
        let flushed = CancellationToken::new();
        let receipt = Receipt::new({
            let flushed = flushed.clone();
            move || flushed.cancel()
        });
        self.outlet.send(Parcel::unanswered().with_receipt(Some(receipt), Instant::now()));
        if !self.outlet.is_closed() {
            flushed.cancelled().await;
        }
    }
}

/// Signs each line's receipts in the same turn as its last byte is written. The runtime has one thread,
/// so no request that the client sends in return can be taken first.
async fn write_all(
    batch: &mut VecDeque<(Chain<Parts, &[u8]>, Receipts)>,
    output: &mut Output,
) -> std::io::Result<()> {
    let mut written = 0;
    loop {
        while let Some((line, receipts)) = batch.pop_front_if(|(line, _)| line.remaining() <= written) {
            written -= line.remaining();
            receipts.sign();
        }
        let Some((first, _)) = batch.front_mut() else { return Ok(()) };
        first.advance(written);
        // Three parts and a line end each.
        let mut slices = vec![IoSlice::new(b""); 4 * batch.len()];
        let used = batch.iter().fold(0, |used, (line, _)| used + line.chunks_vectored(&mut slices[used..]));
        written = output.write_vectored(&slices[..used]).await?;
        if written == 0 {
            return Err(std::io::ErrorKind::WriteZero.into());
        }
    }
}
