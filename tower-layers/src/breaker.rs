//! Fails calls fast while a server's transport keeps failing.

#[cfg(test)]
mod tests;

use std::{
    pin::Pin,
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering::Relaxed},
    },
    task::{Context, Poll, ready},
    time::Duration,
};

use parking_lot::Mutex;
use pin_project_lite::pin_project;
use surecall_health_core::{Call, Code, Delivery, Layer as Failing, LayerState, Reply, Verdict};
use tokio::time::Instant;
use tower::{Layer, Service};

/// How many calls must fail one after the other. Calls that were in flight together count once.
const TRIP: u32 = 8;
const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(15);

/// What the tools of one server know of its transport. Clones share it.
#[derive(Clone, Debug, Default)]
pub struct Breaker(Arc<Circuit>);

/// Answers `circuit_open`, and sends nothing, while the transport keeps failing. Now and then one call
/// goes through as a probe, and any answer to it ends the pause.
///
/// Give each tool its own layer, on the server's [`Breaker`]. A server that cannot be reached pauses all
/// its tools, while 5xx replies and lost connections pause only the tool that gets them. Tool errors,
/// timeouts and rate limits pause nothing. Put it above the retry layer, so that it counts calls.
///
/// ```
/// use std::convert::Infallible;
/// use surecall_health_core::{Call, Code, Reply};
/// use surecall_tower_layers::{Breaker, BreakerLayer};
/// use tower::{Layer, ServiceExt, service_fn};
///
/// # #[tokio::main(flavor = "current_thread")] async fn main() -> Result<(), Infallible> {
/// let down = service_fn(async |_: Call| Ok::<_, Infallible>(Reply::not_sent(Code::Unreachable, "refused")));
/// let lookup = BreakerLayer::new(Breaker::default()).layer(down);
/// let call = || lookup.clone().oneshot(Call::tool("lookup", serde_json::json!({})));
/// for _ in 0..8 {
///     assert_eq!(call().await?.verdict.code, Some(Code::Unreachable));
/// }
/// assert_eq!(call().await?.verdict.code, Some(Code::CircuitOpen));
/// # Ok(()) }
/// ```
#[derive(Clone, Debug)]
pub struct BreakerLayer {
    circuits: Arc<Circuits>,
}

/// The service of a [`BreakerLayer`].
#[derive(Clone, Debug)]
pub struct Break<S> {
    inner: S,
    circuits: Arc<Circuits>,
}

#[derive(Debug)]
struct Circuits {
    server: Breaker,
    tool: Circuit,
}

#[derive(Debug, Default)]
struct Circuit {
    /// Failures in a row. A healthy call only reads this.
    streak: AtomicU32,
    next_probe: Mutex<Option<Instant>>,
}

/// The streaks of the server and the tool when a call began.
type Streaks = [u32; 2];

impl BreakerLayer {
    /// The layer for one tool of the `server`.
    pub fn new(server: Breaker) -> Self {
        Self { circuits: Arc::new(Circuits { server, tool: Circuit::default() }) }
    }
}

impl<S> Layer<S> for BreakerLayer {
    type Service = Break<S>;

    fn layer(&self, inner: S) -> Break<S> {
        Break { inner, circuits: self.circuits.clone() }
    }
}

impl<S: Service<Call, Response = Reply>> Service<Call> for Break<S> {
    type Response = Reply;
    type Error = S::Error;
    type Future = BreakFuture<S::Future>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.inner.poll_ready(cx)
    }

    fn call(&mut self, call: Call) -> Self::Future {
        let state = match self.circuits.admit() {
            Ok(began) => State::Sent { reply: self.inner.call(call), circuits: self.circuits.clone(), began },
            Err(pause) => State::Paused { pause },
        };
        BreakFuture { state }
    }
}

pin_project! {
    /// The reply of a [`Break`].
    pub struct BreakFuture<F> {
        #[pin]
        state: State<F>,
    }
}

pin_project! {
    #[project = Projected]
    enum State<F> {
        Sent { #[pin] reply: F, circuits: Arc<Circuits>, began: Streaks },
        Paused { pause: Duration },
    }
}

impl<F: Future<Output = Result<Reply, E>>, E> Future for BreakFuture<F> {
    type Output = F::Output;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<F::Output> {
        match self.project().state.project() {
            Projected::Sent { reply, circuits, began } => {
                Poll::Ready(ready!(reply.poll(cx)).inspect(|reply| circuits.learn(&reply.verdict, *began)))
            }
            Projected::Paused { pause } => {
                let mut reply =
                    Reply::not_sent(Code::CircuitOpen, "the server keeps failing, so calls are paused");
                reply.verdict.retry_after_ms = Some(pause.as_millis() as u64 + 1);
                Poll::Ready(Ok(reply))
            }
        }
    }
}

impl Circuits {
    /// Lets a call go, or says how long until the next probe.
    fn admit(&self) -> Result<Streaks, Duration> {
        let tool = self.tool.admit()?;
        Ok([self.server.0.admit()?, tool])
    }

    fn learn(&self, verdict: &Verdict, [server, tool]: Streaks) {
        use Code::{ConnectionLost, ServerError, SpawnFailed, Unreachable};
        match verdict.code {
            Some(Unreachable | SpawnFailed | ConnectionLost | ServerError) => {
                if verdict.delivery == Delivery::NotSent {
                    self.server.0.fail(server);
                } else {
                    self.server.0.pass();
                    self.tool.fail(tool);
                }
            }
            _ if verdict.delivery == Delivery::Refused
                || verdict.layers.get(Failing::Transport) == LayerState::Passed =>
            {
                self.server.0.pass();
                self.tool.pass();
            }
            _ => {}
        }
    }
}

impl Circuit {
    fn admit(&self) -> Result<u32, Duration> {
        let streak = self.streak.load(Relaxed);
        if streak >= TRIP {
            let (mut next_probe, now) = (self.next_probe.lock(), Instant::now());
            if let Some(later) = next_probe.filter(|&at| now < at) {
                return Err(later - now);
            }
            // A probe takes its turn by the clock, so one that hangs or is dropped holds nothing up.
            *next_probe = Some(now + pause(streak));
        }
        Ok(streak)
    }

    fn fail(&self, began: u32) {
        let (mut next_probe, streak) = (self.next_probe.lock(), began.saturating_add(1));
        if self.streak.compare_exchange(began, streak, Relaxed, Relaxed).is_ok() && streak >= TRIP {
            *next_probe = Some(Instant::now() + pause(streak));
        }
    }

    fn pass(&self) {
        if self.streak.load(Relaxed) != 0 {
            self.streak.store(0, Relaxed);
        }
    }
}

fn pause(streak: u32) -> Duration {
    FIRST_PAUSE.saturating_mul(2u32.saturating_pow(streak - TRIP)).min(LONGEST_PAUSE)
}
