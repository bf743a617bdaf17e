//! Models repeat calls.

use surecall::{Json, health::meta};
use surecall_testkit::Script;
use tokio::time::{sleep, timeout};

use super::*;

fn slow(seconds: u32) -> Script {
    Script::answer().after_commit().after(seconds * SECOND)
}

#[tokio::test(start_paused = true)]
async fn repeat_of_a_timed_out_write_is_held_whatever_its_key_order() {
    let (server, desk) = desk_with(Tool::write());
    server.once(CREATE, Script::hang().after_commit());
    let first = desk.run(create()).await;
    assert!(first.for_model().contains("may still be under way"), "{}", first.for_model());

    sleep(48 * 3600 * SECOND).await;
    let second =
        desk.run(Call::tool(CREATE, Json::parse(r#"{ "floor":3, "title":"Printer jams" }"#).unwrap())).await;
    assert_eq!(told(&second), "uncertain timeout unknown");
    assert_eq!((&second.verdict().operation, server.calls(CREATE)), (&first.verdict().operation, 1));
}

#[tokio::test(start_paused = true)]
async fn call_dispatched_twice_runs_once_and_both_get_its_result() {
    let (server, desk) = desk_with(Tool::write());
    server.once(CREATE, slow(1));
    let (first, second) = tokio::join!(desk.run(create()), desk.run(create()));
    assert!(second.for_model().contains("was not sent again"), "{}", second.for_model());
    assert_eq!(first.into_result().unwrap().text(), second.into_result().unwrap().text());
    assert_eq!(server.calls(CREATE), 1);
}

#[tokio::test(start_paused = true)]
async fn repeat_that_waits_for_the_tool_list_still_joins_the_write_that_was_in_flight() {
    let (server, desk) = desk_with(Tool::write());
    server.once(CREATE, slow(2));
    let repeat = async {
        sleep(SECOND).await;
        server.once("tools/list", Script::answer().after(5 * SECOND));
        desk.tools_changed();
        desk.run(create()).await
    };
    let (first, second) = tokio::join!(desk.run(create()), repeat);
    assert_eq!([told(&first), told(&second)], ["unverified - applied"; 2]);
    assert_eq!(server.calls(CREATE), 1);
}

#[tokio::test(start_paused = true)]
async fn late_answer_is_given_to_one_repeat_and_the_next_is_deliberate() {
    let (server, desk) = desk_with(Tool::write());
    server.once(CREATE, slow(30));
    assert_eq!(told(&desk.run(create()).await), "uncertain timeout unknown");
    sleep(30 * SECOND).await;
    assert!(desk.run(create()).await.into_result().unwrap().structured().is_some());
    assert_eq!(server.effects(CREATE), 1);
    assert_eq!(told(&desk.run(create()).await), "unverified - applied");
    assert_eq!(server.effects(CREATE), 2);
}

#[tokio::test(start_paused = true)]
async fn late_error_is_told_before_the_write_may_be_sent_again() {
    let (server, desk) = desk_with(Tool::write());
    server.once(CREATE, Script::tool_error("mailer is down").after_commit().after(30 * SECOND));
    assert_eq!(told(&desk.run(create()).await), "uncertain timeout unknown");
    sleep(30 * SECOND).await;
    let second = desk.run(create()).await;
    assert_eq!((told(&second).as_str(), server.calls(CREATE)), ("failed tool_error unknown", 1));
    assert!(second.for_model().contains("mailer is down"), "{}", second.for_model());
    assert_eq!((told(&desk.run(create()).await).as_str(), server.calls(CREATE)), ("unverified - applied", 2));
}

#[tokio::test(start_paused = true)]
async fn reworded_repeat_of_a_failure_runs_only_if_the_first_is_absent() {
    let late_commit = Script::tool_error("no").committing_in(30 * SECOND);
    for (first, expected, calls) in
        [(late_commit, "failed repeat_held none", 1), (Script::pretend(), "verified - applied", 2)]
    {
        let (server, desk) = desk_with(verified().identity(["/title"]));
        server.once(CREATE, first);
        assert!(matches!(desk.run(create()).await, Outcome::Failed(_)));
        sleep(60 * SECOND).await;
        let reworded = desk.call(CREATE, json!({"title": "Printer jams", "floor": 4})).await;
        assert_eq!((told(&reworded).as_str(), server.calls(CREATE)), (expected, calls));
    }
}

#[tokio::test(start_paused = true)]
async fn dropped_write_finishes_and_its_success_waits_for_the_repeat() {
    let (server, desk) = desk_with(Tool::write());
    server.once(CREATE, slow(5));
    timeout(SECOND, desk.run(create())).await.unwrap_err();
    desk.drain().await;
    assert!(desk.run(create()).await.into_result().unwrap().verdict().repeat.is_some());
    assert_eq!(server.effects(CREATE), 1);
}

#[tokio::test(start_paused = true)]
async fn cancelled_write_is_remembered() {
    let (server, desk) = desk_with(Tool::write());
    server.once(CREATE, Script::hang().after_commit());
    let call = create();
    let cancel = async {
        server.until(|server| server.effects(CREATE) == 1).await;
        call.signals().cancel();
    };
    assert_eq!(told(&tokio::join!(desk.run(call.clone()), cancel).0), "uncertain cancelled unknown");
    assert_eq!(told(&desk.run(create()).await), "uncertain cancelled unknown");
    assert_eq!((server.calls(CREATE), server.calls("notifications/cancelled")), (1, 1));
}

#[tokio::test(start_paused = true)]
async fn reworded_repeat_is_held_and_never_told_that_it_succeeded() {
    let (server, desk) = desk_with(Tool::write().identity(["/title"]));
    let reworded = || desk.call(CREATE, json!({"title": "Printer jams", "floor": 4}));
    server.once(CREATE, slow(1));
    let (first, second) = tokio::join!(desk.run(create()), reworded());
    assert_eq!([told(&first), told(&second)], ["unverified - applied", "failed repeat_held none"]);

    server.once(CREATE, Script::reset().after_commit());
    assert_eq!(told(&desk.run(create()).await), "uncertain connection_lost unknown");
    assert_eq!(told(&reworded().await), "uncertain connection_lost unknown");
    assert_eq!(server.calls(CREATE), 2);
}

#[tokio::test(start_paused = true)]
async fn name_alone_decides() {
    let (server, desk) = desk_with(Tool::write());
    for name in ["order-17", "order-17", "order-18", "order-17"] {
        assert!(desk.run(create().named(name)).await.into_result().unwrap().result().is_some());
    }
    let other = Call::tool(CREATE, json!({"title": "Other"})).named("order-17");
    assert_eq!(told(&desk.run(other).await), "failed operation_conflict none");
    assert_eq!(server.calls(CREATE), 2);
}

#[tokio::test(start_paused = true)]
async fn doubt_belongs_to_one_agent_user_and_server() {
    let (server, ledger) = (MockServer::help_desk(), Ledger::memory());
    let stack = |agent, name| {
        Surecall::service(server.clone(), ledger.clone()).agent(agent).name(name).build().unwrap()
    };
    server.once(CREATE, Script::reset().after_commit());
    for _ in 0..2 {
        assert!(matches!(stack("a", "desk").run(create()).await, Outcome::Uncertain(_)));
    }
    stack("b", "desk").run(create()).await.into_result().unwrap();
    stack("a", "other").run(create()).await.into_result().unwrap();
    stack("a", "desk").run(create().with_meta(meta::USER, "ada")).await.into_result().unwrap();
    assert_eq!(server.calls(CREATE), 4);
}

#[tokio::test(start_paused = true)]
async fn repeat_from_another_stack_joins_through_the_ledger() {
    let (server, ledger) = (MockServer::help_desk(), Ledger::memory());
    let [one, other] = [(); 2].map(|()| Surecall::service(server.clone(), ledger.clone()).build().unwrap());
    server.once(CREATE, slow(3));
    let (first, second) = tokio::join!(one.run(create()), other.run(create()));
    assert_eq!([told(&first), told(&second)], ["unverified - applied"; 2]);
    assert_eq!(server.calls(CREATE), 1);
}

#[tokio::test(start_paused = true)]
async fn server_that_is_down_does_not_erase_an_earlier_doubt() {
    let (server, desk) = desk_with(keyed());
    server.times(3, CREATE, Script::reset().after_commit());
    assert!(matches!(desk.run(create()).await, Outcome::Uncertain(_)));
    server.stop().await;
    assert_eq!(told(&desk.new_session().run(create()).await), "uncertain connection_lost unknown");
}

#[tokio::test(start_paused = true)]
async fn arguments_with_a_duplicate_key_are_refused() {
    let (server, desk) = desk_with(Tool::write());
    let call = Call::tool(CREATE, Json::parse(r#"{"title": "a", "title": "b"}"#).unwrap());
    assert_eq!(
        (told(&desk.run(call).await).as_str(), server.calls(CREATE)),
        ("failed invalid_request none", 0)
    );
}

#[tokio::test(start_paused = true)]
async fn repeat_of_a_write_in_doubt_is_held_however_it_spells_a_number() {
    let (server, desk) = desk_with(Tool::write());
    server.once(CREATE, Script::hang().after_commit());
    let on_floor =
        |floor| Call::tool(CREATE, Json::parse(format!(r#"{{"title":"x","floor":{floor}}}"#)).unwrap());
    let first = desk.run(on_floor("20")).await;
    for spelling in ["20.0", "2e1"] {
        let repeat = desk.run(on_floor(spelling)).await;
        assert_eq!(told(&repeat), "uncertain timeout unknown", "{spelling}");
        assert_eq!(repeat.verdict().operation, first.verdict().operation, "{spelling}");
    }
    assert_eq!(server.calls(CREATE), 1);
}

#[tokio::test]
async fn in_a_crowd_of_writes_each_deliberate_repeat_runs_and_every_verdict_is_stored() {
    let (server, state) = (MockServer::help_desk(), tempfile::tempdir().unwrap());
    let desk = Surecall::service(server.clone(), Ledger::open(&state).unwrap()).build().unwrap();
    let writer = async |floor| {
        let mut operations = Vec::new();
        for _ in 0..10 {
            let outcome = desk.run(Call::tool(CREATE, json!({"title": "x", "floor": floor}))).await;
            operations.extend(outcome.verdict().operation.clone());
        }
        operations
    };
    let operations = futures_util::future::join_all((0..32).map(writer)).await.concat();
    assert_eq!((operations.len(), server.calls(CREATE)), (320, 320));

    let other = Ledger::open(&state).unwrap();
    for id in operations.iter().rev() {
        assert!(other.operation(id).await.unwrap().unwrap().verdict.unwrap().is_success());
    }
}
