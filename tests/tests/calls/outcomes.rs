//! What the destination shows.

use surecall::{
    health::{Condition, Meaning, ResultRule},
    verifiers::from_fn,
};
use surecall_testkit::{MockTool, Script};
use tokio::time::sleep;

use super::*;

#[tokio::test(start_paused = true)]
async fn success_is_verified_with_its_evidence_once_a_lagging_destination_shows_it() {
    let (server, desk) = desk_with(verified().settle(20 * SECOND));
    server.set_lag(15 * SECOND);
    let success = desk.run(create()).await.into_result().unwrap();
    assert!(success.is_verified() && success.result().is_some());
    assert_eq!(success.verdict().verification.as_ref().unwrap().method, "read_back");
}

#[tokio::test(start_paused = true)]
async fn verdict_follows_what_the_destination_shows() {
    let rows = [
        (Script::pretend(), "failed missing unknown", 0),
        (Script::reset().after_commit(), "verified - applied", 1),
        (Script::hang().after_commit(), "verified - applied", 1),
        (Script::reset(), "uncertain connection_lost unknown", 0),
        (Script::tool_error("mailer is down").after_commit(), "failed tool_error applied", 1),
        (Script::tool_error("no"), "failed tool_error unknown", 0),
    ];
    for (script, expected, effects) in rows {
        let (server, desk) = desk_with(verified());
        server.once(CREATE, script);
        assert_eq!(told(&desk.run(create()).await), expected);
        assert_eq!((server.calls(CREATE), server.effects(CREATE)), (1, effects), "{expected}");
    }
}

#[tokio::test(start_paused = true)]
async fn empty_lookup_is_no_proof_and_the_repeat_looks_again() {
    let (server, desk) = desk_with(verified());
    server.once(CREATE, Script::http(504).committing_in(60 * SECOND));
    for _ in 0..2 {
        assert_eq!(told(&desk.run(create()).await), "uncertain server_error unknown");
    }
    sleep(60 * SECOND).await;
    assert_eq!(told(&desk.run(create()).await), "verified - applied");
    assert_eq!(server.calls(CREATE), 1);
}

#[tokio::test(start_paused = true)]
async fn write_proven_absent_is_sent_again_but_never_while_it_is_open() {
    let (server, desk) = desk_with(verified().absent_is_final(true));
    server.once(CREATE, Script::reset());
    assert_eq!(told(&desk.run(create()).await), "verified - applied");
    assert_eq!((server.calls(CREATE), server.effects(CREATE)), (2, 1));

    let (server, desk) = desk_with(verified().absent_is_final(true));
    server.once(CREATE, Script::answer().after(60 * SECOND));
    for _ in 0..2 {
        assert_eq!(told(&desk.run(create()).await), "uncertain timeout unknown");
    }
    sleep(60 * SECOND).await;
    assert_eq!(told(&desk.run(create()).await), "verified - applied");
    assert_eq!(server.calls(CREATE), 1);
}

#[tokio::test(start_paused = true)]
async fn repeat_of_a_failed_write_runs_only_if_the_first_is_absent() {
    let error = || Script::tool_error("no");
    let rows = [
        (error().after_commit(), None, "failed tool_error applied", 1),
        (error().committing_in(30 * SECOND), None, "verified - applied", 1),
        (error(), Some(Script::tool_error("index offline")), "uncertain inconclusive unknown", 1),
        (error(), None, "verified - applied", 2),
    ];
    for (first, lookup, expected, calls) in rows {
        let (server, desk) = desk_with(verified());
        server.once(CREATE, first);
        assert!(matches!(desk.run(create()).await, Outcome::Failed(_)));
        sleep(60 * SECOND).await;
        lookup.into_iter().for_each(|script| server.always("find_ticket", script));
        assert_eq!((told(&desk.run(create()).await).as_str(), server.calls(CREATE)), (expected, calls));
    }
}

#[tokio::test(start_paused = true)]
async fn record_that_was_there_before_verifies_nothing() {
    let fresh = || verified_by(found().fresh("/structuredContent/created_at").unwrap());
    let rows = [
        (verified(), Script::pretend(), "unverified - applied"),
        (verified(), Script::reset(), "uncertain connection_lost unknown"),
        (fresh(), Script::pretend(), "failed missing unknown"),
        (fresh(), Script::answer(), "verified - applied"),
    ];
    for (tool, script, expected) in rows {
        let (server, desk) = desk_with(tool);
        server.seed(CREATE, ticket(), 86_400 * SECOND);
        server.once(CREATE, script);
        assert_eq!(told(&desk.run(create()).await), expected);
    }
}

#[tokio::test(start_paused = true)]
async fn verifier_that_errs_hangs_or_panics_is_never_a_pass() {
    for script in [Script::tool_error("index offline"), Script::hang(), Script::http(500)] {
        let (server, desk) = desk_with(verified());
        server.always("find_ticket", script);
        assert_eq!(told(&desk.run(create()).await), "uncertain inconclusive unknown");
    }
    let panics =
        from_fn(|_| -> std::future::Ready<Result<bool, ()>> { panic!("a verifier's bug") }).anchored();
    let (server, desk) = desk_with(Tool::write().verify(panics));
    for _ in 0..2 {
        assert!(matches!(desk.run(create()).await, Outcome::Uncertain(_)));
    }
    assert_eq!(server.calls(CREATE), 1);
}

#[tokio::test(start_paused = true)]
async fn update_that_left_the_field_as_it_was_is_no_success() {
    let (server, desk) =
        desk_with(verified_by(found().stored("/structuredContent/floor", "{/arguments/floor}").unwrap()));
    server.set_tool(MockTool::read("find_ticket").returning(|_| json!({"found": true, "floor": 2})));
    assert_eq!(told(&desk.run(create()).await), "failed missing unknown");
}

#[tokio::test(start_paused = true)]
async fn truncated_read_back_cannot_tell() {
    let (server, desk) = desk_with(verified_by(found().truncated("/structuredContent/cut").unwrap()));
    server.set_tool(MockTool::read("find_ticket").returning(|_| json!({"found": false, "cut": true})));
    assert_eq!(told(&desk.run(create()).await), "uncertain inconclusive unknown");
}

#[tokio::test(start_paused = true)]
async fn trouble_inside_a_green_result_is_caught_by_a_rule() {
    let rule = |at: &str, condition, means| ResultRule::new(at.parse().unwrap(), condition, means);
    let tool = Tool::write()
        .result_rule(rule(
            "/content/0/text/success",
            Condition::Equals(json!(false).into()),
            Meaning::Failure,
        ))
        .result_rule(rule("/content/0/text/rows/*/error", Condition::Present, Meaning::Partial))
        .result_rule(rule(
            "/content/0/text",
            Condition::Matches("^Error:".parse().unwrap()),
            Meaning::Failure,
        ));
    let rows = [
        (r#"{"success": false}"#, "failed tool_error unknown", 2),
        ("Error: no such queue", "failed tool_error unknown", 2),
        (r#"{"rows": [{"id": 1}, {"error": "too long"}]}"#, "failed partial partial", 1),
        (r#"Filed "Error: printer""#, "unverified - applied", 2),
    ];
    for (text, expected, calls) in rows {
        let (server, desk) = desk_with(tool.clone());
        server.always(CREATE, Script::result(json!({"content": [{"type": "text", "text": text}]})));
        for _ in 0..2 {
            assert_eq!(told(&desk.run(create()).await), expected, "{text}");
        }
        assert_eq!(server.calls(CREATE), calls, "{text}");
    }
}
