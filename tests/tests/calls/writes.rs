//! What is sent again, and what is not.

use surecall::{Code, RetryPolicy};
use surecall_testkit::Script;
use tokio::time::Instant;

use super::*;

async fn over_http(server: &MockServer) -> Surecall {
    Surecall::http(server.listen().await, Ledger::memory()).connect().await.unwrap()
}

#[tokio::test]
async fn write_whose_reply_is_lost_is_sent_once_and_uncertain() {
    let page = "<html><body><h1>A timeout occurred</h1>\n<p>Error 524</p></body></html>";
    let rows = [
        (Script::reset(), "connection_lost"),
        (Script::close().after_raw(": working\n\n"), "connection_lost"),
        (Script::http(500), "server_error"),
        (Script::http(503), "server_error"),
        (Script::http(504), "server_error"),
        (Script::http(524).header("content-type", "text/html").body(page), "server_error"),
        (Script::http(200), "no_answer"),
    ];
    for (row, (script, code)) in rows.into_iter().enumerate() {
        let server = MockServer::help_desk();
        let desk = over_http(&server).await;
        server.once(CREATE, script.after_commit());
        let outcome = desk.run(create()).await;
        assert_eq!(told(&outcome), format!("uncertain {code} unknown"), "row {row}");
        assert!(!outcome.for_model().contains('<'), "row {row}: {}", outcome.for_model());
        assert_eq!((server.calls(CREATE), server.calls("initialize")), (1, 1), "row {row}");
        assert_eq!(told(&desk.call("echo", json!({})).await), "unverified - none", "row {row}");
    }
}

#[tokio::test]
async fn write_that_was_never_sent_is_retried_until_the_server_is_back() {
    let server = MockServer::help_desk();
    let patient = RetryPolicy { attempts: 20, ..RetryPolicy::default() };
    let desk =
        Surecall::http(server.listen().await, Ledger::memory()).retry(patient).connect().await.unwrap();
    server.stop().await;
    tokio::time::sleep(SECOND / 5).await;
    let restart = async {
        tokio::time::sleep(SECOND / 5).await;
        server.listen().await
    };
    let (outcome, _) = tokio::join!(desk.run(create()), restart);
    assert_eq!((told(&outcome).as_str(), server.effects(CREATE)), ("unverified - applied", 1));
}

#[tokio::test]
async fn expired_session_is_renewed_and_the_write_resent_for_free() {
    let server = MockServer::help_desk();
    let once = RetryPolicy { attempts: 1, ..RetryPolicy::default() };
    let desk = Surecall::http(server.listen().await, Ledger::memory()).retry(once).connect().await.unwrap();
    server.expire_sessions();
    assert_eq!(told(&desk.run(create()).await), "unverified - applied");
    assert_eq!((server.calls(CREATE), server.effects(CREATE)), (2, 1));
}

#[tokio::test(start_paused = true)]
async fn refusal_after_a_sign_that_the_write_started_is_not_trusted() {
    for status in [404, 429, 401] {
        let (server, desk) = desk_with(Tool::write());
        server.once(CREATE, Script::http(status).after_commit().after_progress(1, SECOND));
        let outcome = desk.run(create().with_meta("progressToken", "p")).await;
        assert!(matches!(outcome, Outcome::Uncertain(_)), "{status}: {}", told(&outcome));
        assert_eq!(server.calls(CREATE), 1, "{status}");
    }
}

#[tokio::test(start_paused = true)]
async fn read_is_retried_and_retries_are_bounded() {
    let (server, desk) = desk_with(Tool::write());
    server.times(2, "echo", Script::reset());
    assert_eq!(desk.call("echo", json!({})).await.into_result().unwrap().verdict().attempts, 3);
    server.always("echo", Script::http(502));
    assert_eq!(told(&desk.call("echo", json!({})).await), "failed server_error none");
    assert_eq!(server.calls("echo"), 6);
}

#[tokio::test(start_paused = true)]
async fn refused_write_is_retried_no_sooner_than_asked() {
    let (server, desk) = desk_with(Tool::write());
    server.once(CREATE, Script::http(429).header("retry-after", "7"));
    let start = Instant::now();
    assert_eq!(told(&desk.run(create()).await), "unverified - applied");
    assert!(start.elapsed() >= 7 * SECOND);
    assert_eq!((server.calls(CREATE), server.effects(CREATE)), (2, 1));
}

#[tokio::test(start_paused = true)]
async fn retry_after_past_the_deadline_ends_the_call_and_is_stated() {
    let (server, desk) = desk_with(Tool::write());
    server.always(CREATE, Script::http(503).header("retry-after", "86400"));
    let outcome = desk.run(create()).await;
    assert_eq!((told(&outcome).as_str(), server.calls(CREATE)), ("failed unavailable none", 1));
    assert!(outcome.for_model().contains("86400 s"), "{}", outcome.for_model());
}

#[tokio::test(start_paused = true)]
async fn request_that_hangs_has_a_deadline() {
    let (server, desk) = desk_with(Tool::write());
    server.once("echo", Script::hang());
    assert_eq!(told(&desk.call("echo", json!({})).await), "failed timeout none");
    server.once("resources/list", Script::hang());
    let reply = desk.send(Call::request("resources/list", surecall::Object::new())).await;
    assert_eq!(reply.verdict.code, Some(Code::Timeout));
}

#[tokio::test]
async fn tool_and_argument_errors_come_back_unchanged_with_no_retry_or_reconnect() {
    let server = MockServer::help_desk();
    let desk = over_http(&server).await;
    let rows = [
        (Script::rpc_error(-32602, "floor is required"), "failed invalid_params none"),
        (Script::rpc_error(-32603, "floor is required"), "failed tool_error unknown"),
        (Script::tool_error("floor is required").after_commit(), "failed tool_error unknown"),
    ];
    for (script, expected) in rows {
        server.once(CREATE, script);
        let outcome = desk.run(create()).await;
        assert_eq!(told(&outcome), expected);
        assert_eq!(outcome.into_result().unwrap_err().said(), "floor is required");
    }
    assert_eq!((server.calls(CREATE), server.calls("initialize")), (3, 1));
}

#[tokio::test(start_paused = true)]
async fn business_errors_never_stop_other_calls() {
    let (server, desk) = desk_with(Tool::write());
    server.times(50, CREATE, Script::tool_error("no"));
    for _ in 0..50 {
        assert_eq!(told(&desk.run(create()).await), "failed tool_error unknown");
    }
    assert_eq!(told(&desk.run(create()).await), "unverified - applied");
}

#[tokio::test(start_paused = true)]
async fn keyed_write_keeps_its_key_through_retries_and_repeats() {
    let (server, desk) = desk_with(keyed());
    server.times(3, CREATE, Script::reset().after_commit());
    assert_eq!(told(&desk.run(create()).await), "uncertain connection_lost unknown");
    server.once(CREATE, Script::tool_error("mailer is down"));
    assert_eq!(told(&desk.run(create()).await), "uncertain connection_lost unknown");
    assert_eq!(told(&desk.run(create()).await), "unverified - applied");
    assert_eq!((server.calls(CREATE), server.effects(CREATE)), (5, 1));

    assert_eq!(told(&desk.run(create()).await), "unverified - applied");
    assert_eq!(server.effects(CREATE), 2, "a deliberate repeat has a key of its own");
}

#[tokio::test(start_paused = true)]
async fn keyed_write_that_commits_and_then_errs_is_repeated_under_its_key() {
    let (server, desk) = desk_with(keyed());
    server.once(CREATE, Script::tool_error("mailer is down").after_commit());
    assert_eq!(told(&desk.run(create()).await), "failed tool_error unknown");
    server.once(CREATE, Script::http(403));
    assert_eq!(told(&desk.run(create()).await), "failed forbidden none");
    assert_eq!(told(&desk.run(create()).await), "unverified - applied");
    assert_eq!(server.effects(CREATE), 1);
}

#[tokio::test(start_paused = true)]
async fn later_failure_does_not_erase_an_earlier_doubt() {
    for later in [Script::http(404), Script::tool_error("no such row"), Script::http(403)] {
        let (server, desk) = desk_with(Tool::idempotent());
        server.once(CREATE, Script::reset().after_commit());
        server.once(CREATE, later);
        assert_eq!(told(&desk.run(create()).await), "uncertain connection_lost unknown");
    }
}

#[tokio::test(start_paused = true)]
async fn cancellation_stops_the_retries() {
    let (server, desk) = desk_with(Tool::write());
    server.once(CREATE, Script::http(429).header("retry-after", "20"));
    let call = create();
    let cancel = async {
        tokio::time::sleep(SECOND).await;
        call.signals().cancel();
    };
    let (outcome, ()) = tokio::join!(desk.run(call.clone()), cancel);
    tokio::time::sleep(60 * SECOND).await;
    assert_eq!((told(&outcome).as_str(), server.calls(CREATE)), ("failed rate_limited none", 1));
}

#[tokio::test]
async fn write_that_cannot_be_recorded_is_not_sent_and_reads_go_on() {
    let (server, not_a_folder) = (MockServer::help_desk(), tempfile::NamedTempFile::new().unwrap());
    let desk = Surecall::service(server.clone(), Ledger::lazy(not_a_folder.path().to_str().unwrap()))
        .build()
        .unwrap();
    assert_eq!(told(&desk.run(create()).await), "failed ledger_unavailable none");
    assert_eq!(told(&desk.call("echo", json!({})).await), "unverified - none");
    assert_eq!(server.calls(CREATE), 0);
}
