use std::{convert::Infallible, sync::atomic::AtomicUsize};

use futures_util::future::join_all;
use surecall_health_core::{Attempt, EffectClass, Fault, HttpStatus, Json, Judge, Object};
use tokio::time::{advance, sleep};
use tower::{ServiceExt, service_fn};

use super::*;

/// One tool of a server, which counts the calls that reach it.
struct Tool {
    layer: BreakerLayer,
    reached: AtomicUsize,
}

impl Tool {
    fn of(server: &Breaker) -> Self {
        Self { layer: BreakerLayer::new(server.clone()), reached: AtomicUsize::new(0) }
    }

    async fn call(&self, attempt: &Attempt) -> Verdict {
        let server = service_fn(|_: Call| async {
            self.reached.fetch_add(1, Relaxed);
            sleep(Duration::from_millis(1)).await;
            Ok::<_, Infallible>(Judge::default().judge(attempt.clone(), EffectClass::Write))
        });
        let Ok(reply) = self.layer.layer(server).oneshot(Call::tool("any", Json::EMPTY_OBJECT)).await;
        reply.verdict
    }

    /// How many of 20 calls, one after the other, reach the server.
    async fn hammer(&self, attempt: &Attempt) -> usize {
        for _ in 0..20 {
            self.call(attempt).await;
        }
        self.reached.swap(0, Relaxed)
    }
}

fn unreachable() -> Attempt {
    Attempt::not_sent(Fault::new(Code::Unreachable, "refused"))
}

#[tokio::test(start_paused = true)]
async fn only_a_failing_transport_pauses_calls() {
    let http = |status| Attempt::http(HttpStatus::new(status));
    for (name, attempt, reach_it, reach_another) in [
        ("unreachable", unreachable(), 8, 0),
        ("5xx at the handshake", http(502).before_sending(), 8, 0),
        ("5xx", http(500), 8, 20),
        ("reset", Attempt::lost(Fault::new(Code::ConnectionLost, "reset")), 8, 20),
        ("rate limit", http(429), 20, 20),
        ("rejected token", http(401), 20, 20),
        ("timeout", Attempt::lost(Fault::new(Code::Timeout, "slow")), 20, 20),
        ("tool error", Attempt::answered(Ok(Object::new().with("isError", Json::TRUE))), 20, 20),
    ] {
        let server = Breaker::default();
        assert_eq!(Tool::of(&server).hammer(&attempt).await, reach_it, "{name}");
        assert_eq!(Tool::of(&server).hammer(&Attempt::accepted()).await, reach_another, "{name}");
    }
}

#[tokio::test(start_paused = true)]
async fn probes_grow_rarer_until_one_is_answered() {
    let tool = Tool::of(&Breaker::default());
    tool.hammer(&unreachable()).await;
    for seconds in [1, 2, 4, 8, 15, 15] {
        let paused = tool.call(&unreachable()).await;
        assert_eq!((paused.code, paused.delivery), (Some(Code::CircuitOpen), Delivery::NotSent));
        assert_eq!(paused.retry_after().unwrap().as_secs(), seconds);
        advance(Duration::from_secs(seconds)).await;
        assert_eq!(tool.hammer(&unreachable()).await, 1);
    }
    advance(LONGEST_PAUSE).await;
    assert_eq!(tool.hammer(&Attempt::accepted()).await, 20);
}

#[tokio::test(start_paused = true)]
async fn one_outage_under_many_calls_is_one_failure() {
    let (tool, down) = (Tool::of(&Breaker::default()), unreachable());
    join_all((0..50).map(|_| tool.call(&down))).await;
    assert!(tool.call(&Attempt::accepted()).await.is_success());
}
