//! What holds on every wire.

use std::time::Duration;

use futures_util::future::join_all;
use serde_json::json;
use surecall_health_core::{Call, Code, Delivery, Evidence, Json, Object};
use surecall_testkit::{MockServer, Script};

use crate::support::*;

#[tokio::test]
async fn concurrent_calls_share_one_handshake_and_get_their_own_answers() {
    for revision in ["2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25", MODERN] {
        for (desk, transport) in each_wire(|| MockServer::help_desk().with_revision(revision)).await {
            desk.always("echo", Script::with(|request| Script::result(request.arguments()).after_release()));
            let calls: Vec<_> =
                (0..16).map(|n| transport.begin(Call::tool("echo", json!({"n": n})))).collect();
            desk.until(|desk| desk.calls("echo") == 16).await;
            desk.release();
            for (n, attempt) in join_all(calls).await.into_iter().enumerate() {
                assert_eq!(attempt.unwrap().result()["n"], n, "{revision}");
            }
            assert_eq!(desk.calls("initialize"), 1, "{revision}");
            assert_eq!(desk.calls("notifications/initialized"), usize::from(revision != MODERN));
            assert!(desk.requests("echo").iter().all(|it| it.id.as_ref().unwrap().as_i64().is_some()));
        }
    }
}

#[tokio::test]
async fn big_numbers_and_half_emoji_pass_byte_for_byte() {
    let odd = r#"{"id":18446744073709551617,"price":1.10,"cut":"\ud83d"}"#;
    for (desk, transport) in each_wire(MockServer::help_desk).await {
        desk.once("echo", Script::result(odd.parse::<Json>().unwrap()));
        let attempt = transport.send(Call::tool("echo", odd.parse::<Json>().unwrap())).await;
        assert_eq!(attempt.raw_result(), odd);
        assert_eq!(desk.requests("echo")[0].arguments().raw(), odd);
    }
}

#[tokio::test]
async fn write_whose_reply_is_lost_is_unknown_and_not_sent_again() {
    for (desk, transport) in each_wire(MockServer::help_desk).await {
        desk.once("create_ticket", Script::reset().after_commit());
        assert_eq!(transport.send(create()).await.ending(), (Delivery::Unknown, Code::ConnectionLost));
        transport.send(echo()).await.result();
        assert_eq!((desk.calls("create_ticket"), desk.effects("create_ticket")), (1, 1));
    }
}

#[tokio::test]
async fn errors_of_the_tool_come_back_unchanged_with_no_reconnect() {
    for (desk, transport) in each_wire(MockServer::help_desk).await {
        desk.once("create_ticket", Script::rpc_error(-32602, "Invalid session_id"));
        let Evidence::Answer(Err(error)) = transport.send(create()).await.evidence else { panic!() };
        assert_eq!((error.code(), &*error.message()), (Some(-32602), "Invalid session_id"));
        transport.send(echo()).await.result();
        assert_eq!((desk.calls("create_ticket"), desk.sessions()), (1, 1));
    }
}

#[tokio::test]
async fn refused_handshake_is_not_sent_and_the_next_call_tries_again() {
    for (desk, transport) in each_wire(MockServer::help_desk).await {
        desk.once("initialize", Script::rpc_error(-32603, "The licence has run out"));
        let attempt = transport.send(create()).await;
        assert_eq!(attempt.ending(), (Delivery::NotSent, Code::HandshakeFailed));
        assert_eq!(attempt.fault().said.as_deref(), Some("The licence has run out"));
        assert_eq!(desk.calls("create_ticket"), 0);
        transport.send(create()).await.result();
    }
}

#[tokio::test]
async fn call_is_unsent_during_the_handshake_and_only_then() {
    for (desk, transport) in each_wire(MockServer::help_desk).await {
        desk.once("initialize", Script::answer().after_release());
        desk.once("create_ticket", Script::hang());
        let (first, second) = (create(), create());
        let (cancelled, _waiting) = (transport.begin(first.clone()), transport.begin(second.clone()));
        desk.until(|desk| desk.calls("initialize") == 1).await;
        assert!(first.signals().is_unsent() && second.signals().is_unsent());

        first.signals().cancel();
        assert_eq!(cancelled.await.unwrap().ending(), (Delivery::NotSent, Code::Cancelled));
        desk.release();
        desk.until(|desk| desk.calls("create_ticket") == 1).await;
        assert!(!second.signals().is_unsent());
        assert_eq!(desk.calls("initialize"), 1, "the handshake outlives the call that began it");
    }
}

#[tokio::test]
async fn cancellation_names_the_upstream_id_and_the_answer_is_still_heard() {
    for (desk, transport) in each_wire(MockServer::help_desk).await {
        desk.once("create_ticket", Script::answer().after_release());
        let call = create();
        let attempt = transport.begin(call.clone());
        desk.until(|desk| desk.calls("create_ticket") == 1).await;
        call.signals().cancel();
        desk.until(|desk| desk.calls("notifications/cancelled") == 1).await;
        let told = desk.requests("notifications/cancelled")[0].params.get("requestId").cloned();
        assert_eq!(told, desk.requests("create_ticket")[0].id);
        desk.release();
        attempt.await.unwrap().result();
    }
}

#[tokio::test]
async fn error_that_confirms_a_cancellation_leaves_the_doubt() {
    for (code, delivery) in
        [(0, Delivery::Unknown), (-32800, Delivery::Unknown), (-32602, Delivery::Answered)]
    {
        for (desk, transport) in each_wire(MockServer::help_desk).await {
            desk.once("create_ticket", Script::rpc_error(code, "Request cancelled").after_release());
            let call = create();
            let attempt = transport.begin(call.clone());
            desk.until(|desk| desk.calls("create_ticket") == 1).await;
            call.signals().cancel();
            desk.until(|desk| desk.calls("notifications/cancelled") == 1).await;
            desk.release();
            assert_eq!(attempt.await.unwrap().delivery, delivery, "{code}");
        }
    }
}

#[tokio::test]
async fn dropped_request_is_cancelled_at_the_server() {
    for (desk, transport) in each_wire(MockServer::help_desk).await {
        desk.once("echo", Script::hang());
        let attempt = transport.begin(echo());
        desk.until(|desk| desk.calls("echo") == 1).await;
        attempt.abort();
        desk.until(|desk| desk.calls("notifications/cancelled") == 1).await;
        let told = desk.requests("notifications/cancelled")[0].params.get("requestId").cloned();
        assert_eq!(told, desk.requests("echo")[0].id);
    }
}

#[tokio::test]
async fn callers_with_one_progress_token_each_hear_their_own_progress() {
    for (desk, transport) in each_wire(MockServer::help_desk).await {
        let reports = |times| Script::answer().after_progress(times, Duration::ZERO).after_release();
        desk.once("echo", reports(1));
        desk.once("create_ticket", reports(3));
        let mut calls = [echo(), create()].map(|call| with_peer(call.with_meta("progressToken", 7)));
        let attempts = calls.each_ref().map(|(call, _)| transport.begin(call.clone()));
        for ((_, heard), reports) in calls.iter_mut().zip([1, 3]) {
            for _ in 0..reports {
                assert_eq!(heard.next().await["params"]["progressToken"], 7);
            }
        }
        desk.release();
        assert!(join_all(attempts).await.into_iter().all(|attempt| attempt.unwrap().started));
        assert_eq!(calls.map(|(call, _)| call.signals().progress()), [1, 3]);
    }
}

#[tokio::test]
async fn request_of_the_server_reaches_the_caller_and_its_answer_goes_back() {
    for (desk, transport) in each_wire(MockServer::help_desk).await {
        desk.once("echo", Script::answer().after_asking("elicitation/create", json!({"message": "Sure?"})));
        let (call, mut heard) = with_peer(echo());
        let attempt = transport.begin(call);
        let asked = heard.next().await;
        assert_eq!(asked["params"]["message"], "Sure?");
        let answer = object(json!({"action": "accept"}));
        transport.send(Call::response(asked["id"].clone().into(), Ok(answer.clone()))).await.result();
        attempt.await.unwrap().result();
        assert_eq!(desk.answers(), [Ok(answer)]);
    }
}

#[tokio::test]
async fn requests_that_no_peer_takes_are_answered() {
    for (desk, transport) in each_wire(MockServer::help_desk).await {
        desk.once(
            "echo",
            Script::answer().after_asking("ping", json!({})).after_asking("roots/list", json!({})),
        );
        transport.send(echo()).await.result();
        let answers: Vec<_> = desk.answers().into_iter().map(|it| it.map_err(|error| error.code())).collect();
        assert_eq!(answers, [Ok(Object::new()), Err(Some(-32601))]);
    }
}

#[tokio::test]
async fn listener_hears_what_came_before_it_and_what_comes_after() {
    for (desk, transport) in each_wire(MockServer::help_desk).await {
        desk.once("echo", Script::answer().after_notifying("vendor/early", json!({})));
        transport.send(echo()).await.result();
        let (listen, mut heard) = with_peer(Call::listen());
        let listening = transport.begin(listen);
        assert_eq!(heard.next().await["method"], "vendor/early");
        desk.until(|desk| desk.listeners() == 1).await;
        desk.tools_changed();
        assert_eq!(heard.next().await["method"], "notifications/tools/list_changed");
        transport.send(Call::close()).await.result();
        listening.await.unwrap();
    }
}

#[tokio::test]
async fn notifications_pass_but_for_those_that_the_transport_owns() {
    for (desk, transport) in each_wire(MockServer::help_desk).await {
        for method in ["notifications/initialized", "notifications/cancelled", "vendor/news"] {
            transport.send(Call::notification(method, Object::new())).await.result();
        }
        desk.until(|desk| desk.calls("vendor/news") == 1).await;
        let methods: Vec<_> = desk.log().into_iter().map(|request| request.method).collect();
        assert_eq!(methods, ["initialize", "notifications/initialized", "vendor/news"]);
    }
}

#[tokio::test]
async fn closed_transport_sends_nothing_more() {
    for (desk, transport) in each_wire(MockServer::help_desk).await {
        transport.send(echo()).await.result();
        transport.send(Call::close()).await.result();
        assert_eq!(transport.send(echo()).await.ending(), (Delivery::NotSent, Code::Unavailable));
        assert_eq!((desk.calls("echo"), desk.open_sessions()), (1, 0));
    }
}

#[tokio::test]
async fn oversize_and_overdeep_replies_are_refused_and_the_next_call_works() {
    let [json, events, lines] = [(); 3].map(|()| MockServer::help_desk());
    let events = events.with_event_streams();
    let wires = [
        (&json, AnyTransport::new(over_http(&json).await.max_message_size(4096))),
        (&events, AnyTransport::new(over_http(&events).await.max_message_size(4096))),
        (&lines, AnyTransport::new(over_stdio(&lines).await.max_message_size(4096))),
    ];
    // With the envelope and the result around it, this is one level too many.
    let deep = format!(r#"{{"deep":{}{}}}"#, "[".repeat(127), "]".repeat(127)).parse::<Json>().unwrap();
    let long = |bytes| Json::from(json!({"text": "x".repeat(bytes)}));
    for (desk, transport) in wires {
        for result in [long(5000), long(3 << 20), deep.clone()] {
            desk.once("echo", Script::result(result));
            assert_eq!(transport.send(echo()).await.ending(), (Delivery::Unknown, Code::TooLarge));
            desk.once("echo", Script::result(long(4000)));
            transport.send(echo()).await.result();
        }
        assert_eq!(desk.sessions(), 1);
    }
}
