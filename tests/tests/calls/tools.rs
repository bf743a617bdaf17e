//! What the stack knows of a server's tools, and when it asks again.

use surecall::{Error, Object, verifiers::ReadBack};
use surecall_testkit::{MockTool, Script};

use super::*;

#[tokio::test(start_paused = true)]
async fn config_decides_the_effect_class_then_the_hints_then_it_is_a_write() {
    let read = || MockTool::read("tool");
    let rows = [
        (read(), Tool::new(), true, 3),
        (read(), Tool::write(), true, 1),
        (read(), Tool::new(), false, 1),
        (MockTool::write("tool").hint("idempotentHint", true), Tool::new(), true, 3),
        (MockTool::write("tool"), Tool::new(), true, 1),
        (MockTool::write("tool"), Tool::read(), false, 3),
    ];
    for (row, (listed, settings, trust, calls)) in rows.into_iter().enumerate() {
        let server = MockServer::help_desk().with_tool(listed).with_page_size(2);
        server.always("tool", Script::reset());
        let desk = in_memory(&server).trust_annotations(trust).tool("tool", settings).build().unwrap();
        assert!(desk.call("tool", json!({})).await.into_result().is_err());
        assert_eq!(server.calls("tool"), calls, "row {row}");
    }
}

#[tokio::test(start_paused = true)]
async fn callers_share_one_listing_and_a_protocol_error_renews_it() {
    let (server, desk) = desk_with(Tool::write());
    server.once("tools/list", Script::answer().after(SECOND));
    futures_util::future::join_all((0..16).map(|_| desk.call("echo", json!({})))).await;
    assert_eq!(server.calls("tools/list"), 1);

    server.once("echo", Script::rpc_error(-32602, "unknown tool"));
    server.set_tool(MockTool::write("echo"));
    assert_eq!(told(&desk.call("echo", json!({})).await), "failed invalid_params none");
    assert_eq!(told(&desk.call("echo", json!({})).await), "unverified - applied");
}

#[tokio::test(start_paused = true)]
async fn server_that_cannot_list_its_tools_still_runs_them_as_writes() {
    let endless = Script::with(|request| {
        let next = request.params.text("cursor").map_or(0, |cursor| cursor.parse::<u32>().unwrap() + 1);
        Script::result(json!({"tools": [], "nextCursor": next.to_string()}))
    });
    for listing in [Script::rpc_error(-32601, "no"), Script::http(500), endless] {
        let (server, desk) = desk_with(Tool::write());
        server.always("tools/list", listing);
        assert_eq!(told(&desk.call("echo", json!({})).await), "unverified - applied");
    }
}

#[tokio::test(start_paused = true)]
async fn disabled_tool_is_not_sent_and_a_change_of_settings_takes_hold_at_once() {
    let (server, desk) = desk_with(Tool::write());
    assert_eq!(told(&desk.run(create()).await), "unverified - applied");
    desk.reconfigure(in_memory(&server).tool(CREATE, Tool::write().enabled(false))).unwrap();
    assert_eq!(
        (told(&desk.run(create()).await).as_str(), server.calls(CREATE)),
        ("failed tool_disabled none", 1)
    );
}

#[tokio::test(start_paused = true)]
async fn verifier_must_look_with_a_listed_read() {
    for (lookup, expected) in
        [("refund", "not known to be a read"), ("find_tickets", "did you mean `find_ticket`")]
    {
        let tool = Tool::write().verify(ReadBack::new(lookup, json!({})).unwrap().expect(found()));
        let (server, desk) = desk_with(tool);
        assert!(
            matches!(desk.check().await, Err(Error::Config(problem)) if problem.contains(expected)),
            "{lookup}"
        );
        assert_eq!(told(&desk.run(create()).await), "failed invalid_config none");
        assert_eq!(server.calls(CREATE) + server.calls(lookup), 0);
    }
}

#[tokio::test(start_paused = true)]
async fn call_that_a_server_could_misread_or_that_is_over_a_limit_is_not_sent() {
    let server = MockServer::help_desk();
    let desk = in_memory(&server).max_message_size(4096).build().unwrap();
    let named = || Object::new().with("name", CREATE);
    let deep = (0..200).fold(json!({}), |inner, _| json!({"a": inner}));
    let rows = [
        (Call::notification("tools/call", named()), "invalid_request"),
        (Call::request("tools/call", named().with("Arguments", ticket())), "invalid_request"),
        (Call::request("tools/call", Object::new()), "invalid_request"),
        (Call::tool(CREATE, json!([1])), "invalid_request"),
        (Call::tool("echo", json!({"text": "x".repeat(5000)})), "too_large"),
        (Call::tool(CREATE, deep.clone()), "too_large"),
    ];
    for (row, (call, code)) in rows.into_iter().enumerate() {
        assert_eq!(told(&desk.run(call).await), format!("failed {code} none"), "row {row}");
    }
    assert_eq!(told(&desk.call("echo", deep).await), "failed too_large none");
    assert_eq!(server.calls(CREATE) + server.calls("echo"), 0);
}

#[test]
fn stack_fits_in_a_shared_struct_and_its_calls_can_be_spawned() {
    fn shared<T: Clone + Send + Sync + 'static>(_: &T) {}
    fn spawnable(_: impl Future + Send) {}
    let (_, desk) = desk_with(Tool::write());
    shared(&desk);
    spawnable(desk.call(CREATE, ticket()));
    assert_eq!(desk.max_message_size(), 64 << 20);
}
