use std::time::Duration;

use serde_json::json;
use surecall::{
    Call, Code, Ledger, RetryPolicy, Surecall,
    health::{
        incident::{Seen, State},
        operation::Resolution,
    },
    watch::Filter,
};
use surecall_testkit::{MockServer, Script};

use crate::{ONCE, guard};

#[tokio::test(start_paused = true)]
async fn a_failing_tool_is_spared_and_is_one_incident() {
    let (desk, ledger) = (MockServer::help_desk(), Ledger::memory());
    let server = guard(&desk, &ledger).build().unwrap();
    desk.always("echo", Script::http(500));
    for _ in 0..30 {
        // Neither a new session nor a new listing forgets the failures.
        assert!(!server.new_session().call("echo", json!({})).await.verdict().is_success());
    }
    assert_eq!(desk.calls("echo"), 8);
    let incidents = ledger.incidents().await.unwrap();
    assert_eq!(
        Vec::from_iter(incidents.iter().map(|it| (it.cause.code, it.calls))),
        [(Code::ServerError, 30)]
    );
    assert!(server.call("count_tickets", json!({})).await.verdict().is_success());

    desk.heal();
    tokio::time::sleep(Duration::from_secs(2)).await;
    assert!(server.call("echo", json!({})).await.verdict().is_success());
    assert_eq!(ledger.incidents().await.unwrap(), []);
}

#[tokio::test]
async fn a_server_that_never_came_up_is_spared_too() {
    let desk = MockServer::help_desk();
    let url = desk.listen().await;
    desk.always("initialize", Script::http(502));
    desk.always("server/discover", Script::http(502));
    let server = Surecall::http(&url, Ledger::memory()).retry(ONCE).build().unwrap();
    let mut paused = 0;
    for _ in 0..30 {
        paused += usize::from(server.call("echo", json!({})).await.verdict().code == Some(Code::CircuitOpen));
    }
    assert!(paused > 0 && desk.calls("echo") == 0);
    assert_eq!(server.ledger().incidents().await.unwrap()[0].calls, 30);
}

#[tokio::test(start_paused = true)]
async fn many_attempts_wait_out_a_restart_without_tripping_the_breaker() {
    let (desk, ledger) = (MockServer::help_desk(), Ledger::memory());
    let patient = RetryPolicy { attempts: 10, deadline: Duration::from_secs(600) };
    desk.times(9, "echo", Script::http(502));
    assert!(
        guard(&desk, &ledger)
            .retry(patient)
            .build()
            .unwrap()
            .call("echo", json!({}))
            .await
            .verdict()
            .is_success()
    );
    let cleared = ledger.cleared_incidents(9).await.unwrap();
    assert_eq!((cleared[0].calls, cleared[0].retries), (1, 9));
}

#[tokio::test]
async fn a_persons_word_on_the_write_clears_its_incident() {
    let (desk, ledger) = (MockServer::help_desk(), Ledger::memory());
    desk.once("create_ticket", Script::reset().after_commit());
    let lost = guard(&desk, &ledger).build().unwrap().call("create_ticket", json!({"title": "Jam"})).await;

    let word = Resolution { applied: true, by: "ada".into(), reason: None };
    ledger.resolve(lost.verdict().operation.as_ref().unwrap(), word).await.unwrap();
    let cleared = ledger.cleared_incidents(9).await.unwrap();
    assert_eq!((cleared[0].state, cleared[0].verification), (State::Cleared, Seen::Human));
    assert_eq!(ledger.report(Filter::default()).await.unwrap().total().settled_later, 1);
}

#[tokio::test]
async fn a_call_can_name_its_own_run() {
    let (desk, ledger) = (MockServer::help_desk(), Ledger::memory());
    let server = guard(&desk, &ledger).run_id("usual").build().unwrap();
    let echo = Call::tool("echo", json!({}));
    for call in [echo.clone(), echo.clone(), echo.with_meta("surecall/run", "own")] {
        assert!(server.run(call).await.verdict().is_success());
    }
    for (run, calls) in [("usual", 2), ("own", 1), ("other", 0)] {
        assert_eq!(ledger.report(Filter::default().run(run)).await.unwrap().total().calls(), calls, "{run}");
    }
}
