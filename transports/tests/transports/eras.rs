//! Callers and servers of different revisions.

use serde_json::{Value, json};
use surecall_health_core::{Call, Code, Delivery, Evidence, Object};
use surecall_testkit::{MockServer, MockTool, Script};

use crate::support::*;

const SUBSCRIPTION: &str = "io.modelcontextprotocol/subscriptionId";

fn modern_desk() -> MockServer {
    MockServer::help_desk().with_revision(MODERN)
}

fn hello(name: &str) -> Value {
    json!({"protocolVersion": "2025-06-18", "capabilities": {"roots": {}}, "clientInfo": {"name": name}})
}

/// A server that also has logs and resources.
fn rich(revision: &str) -> MockServer {
    let desk = MockServer::help_desk().with_revision(revision);
    let capabilities =
        json!({"tools": {"listChanged": true}, "resources": {"subscribe": true}, "logging": {}});
    let result =
        json!({"protocolVersion": revision, "supportedVersions": [revision], "capabilities": capabilities});
    desk.always(if revision == MODERN { "server/discover" } else { "initialize" }, Script::result(result));
    desk.always("resources/subscribe", Script::result(json!({})));
    desk.always("logging/setLevel", Script::result(json!({})));
    desk
}

#[tokio::test]
async fn callers_hello_reaches_the_server_once_and_a_new_one_opens_a_new_session() {
    for (desk, transport) in each_wire(MockServer::help_desk).await {
        for name in ["first", "first", "second"] {
            let result = transport.send(request("initialize", hello(name))).await.result();
            assert_eq!(result["serverInfo"]["name"], "surecall-mock");
        }
        let hellos: Vec<_> = desk.requests("initialize").iter().map(|it| value(&it.params)).collect();
        assert_eq!(hellos, [hello("first"), hello("second")]);
    }
}

#[tokio::test]
async fn legacy_caller_sees_a_modern_server_as_legacy() {
    for (desk, transport) in each_wire(modern_desk).await {
        let result = transport.send(request("initialize", hello("old-client"))).await.result();
        let keys: Vec<_> = result.as_object().unwrap().keys().cloned().collect();
        assert_eq!(keys.len(), 3, "{keys:?}");
        assert_eq!(result["protocolVersion"], "2025-06-18");
        assert_eq!(result["serverInfo"]["name"], "surecall-mock");
        assert_eq!(result["capabilities"], json!({"tools": {"listChanged": true}}));

        assert_eq!(transport.send(request("ping", json!({}))).await.result(), json!({}));
        transport.send(request("logging/setLevel", json!({"level": "error"}))).await.result();
        let listed = transport.send(request("tools/list", json!({"_meta": {"vendor/x": 1}}))).await.result();
        assert_eq!(listed.as_object().unwrap().keys().collect::<Vec<_>>(), ["tools"]);
        let meta = json!({
            "vendor/x": 1,
            "io.modelcontextprotocol/protocolVersion": MODERN,
            "io.modelcontextprotocol/clientInfo": {"name": "old-client"},
            "io.modelcontextprotocol/clientCapabilities": {"roots": {}},
            "io.modelcontextprotocol/logLevel": "error",
        });
        assert_eq!(value(&desk.requests("tools/list")[0].params)["_meta"], meta);
        assert_eq!(desk.calls("ping") + desk.calls("logging/setLevel"), 0);
    }
}

#[tokio::test]
async fn modern_caller_sees_a_legacy_server_as_modern() {
    for (desk, transport) in each_wire(MockServer::help_desk).await {
        let found = transport.send(modern(request("server/discover", json!({})))).await.result();
        assert_eq!(found["supportedVersions"][0], MODERN);
        assert_eq!(found["_meta"]["io.modelcontextprotocol/serverInfo"]["name"], "surecall-mock");
        let hello = value(&desk.requests("initialize")[0].params);
        assert_eq!(hello["capabilities"], json!({"elicitation": {}}));
        assert_eq!(hello["clientInfo"]["name"], "new-client");

        let listed = transport.send(modern(request("tools/list", json!({})))).await.result();
        let added = json!([listed["resultType"], listed["ttlMs"], listed["cacheScope"]]);
        assert_eq!(added, json!(["complete", 0, "private"]));
        assert_eq!(desk.requests("tools/list")[0].params, Object::new());
    }
}

#[tokio::test]
async fn modern_messages_pass_untouched_to_a_modern_server() {
    for (desk, transport) in each_wire(modern_desk).await {
        let result = json!({"inputRequests": {}, "resultType": "input_required"});
        desk.once("echo", Script::result(result.clone()));
        let call = modern(echo());
        assert_eq!(transport.send(call.clone()).await.result(), result);
        assert_eq!(desk.requests("echo")[0].params, *call.params());
        assert_eq!(desk.calls("initialize"), 0);
    }
}

#[tokio::test]
async fn missing_resource_has_the_code_of_the_callers_era() {
    let read = || request("resources/read", json!({"uri": "file:///gone"}));
    for (desk, call, theirs, ours) in
        [(modern_desk(), read(), -32602, -32002), (MockServer::help_desk(), modern(read()), -32002, -32602)]
    {
        desk.once("resources/read", Script::rpc_error(theirs, "Resource not found"));
        let Evidence::Answer(Err(error)) = over_http(&desk).await.send(call).await.evidence else { panic!() };
        assert_eq!(error.code(), Some(ours));
    }
}

#[tokio::test]
async fn legacy_server_that_ignores_or_dies_on_discovery_is_still_reached() {
    for habit in [Script::hang(), Script::reset()] {
        let desk = MockServer::help_desk();
        desk.always("server/discover", habit);
        assert_eq!(over_stdio(&desk).await.send(modern(create())).await.result()["resultType"], "complete");
        assert_eq!((desk.calls("server/discover"), desk.effects("create_ticket")), (1, 1));
    }
}

#[tokio::test]
async fn server_error_on_a_write_starts_no_negotiation() {
    let desk = modern_desk();
    desk.once("create_ticket", Script::http(500).after_commit());
    let attempt = over_http(&desk).await.send(modern(create())).await;
    assert_eq!((attempt.delivery, attempt.status().status), (Delivery::Unknown, 500));
    assert_eq!(
        desk.log().iter().map(|it| it.name()).collect::<Vec<_>>(),
        ["server/discover", "create_ticket"]
    );
}

#[tokio::test]
async fn unknown_revision_fails_the_handshake() {
    let desk = MockServer::help_desk().with_revision("2023-01-01");
    assert_eq!(
        over_http(&desk).await.send(echo()).await.ending(),
        (Delivery::NotSent, Code::HandshakeFailed)
    );
}

#[tokio::test]
async fn modern_request_over_http_is_cancelled_by_closing_its_stream() {
    let desk = modern_desk();
    desk.once("create_ticket", Script::hang());
    let (transport, call) = (over_http(&desk).await, create());
    let attempt = transport.begin(call.clone());
    desk.until(|desk| desk.calls("create_ticket") == 1).await;
    call.signals().cancel();
    assert_eq!(attempt.await.unwrap().ending(), (Delivery::Unknown, Code::Cancelled));
    transport.send(Call::close()).await;
    assert_eq!(desk.calls("notifications/cancelled"), 0);
}

#[tokio::test]
async fn legacy_listener_gets_a_modern_servers_subscription() {
    for (desk, transport) in each_wire(|| rich(MODERN)).await {
        let subscription = Script::with(|request| {
            let meta = json!({SUBSCRIPTION: request.id.as_ref().unwrap().as_i64()});
            let filter = value(&request.params)["notifications"].clone();
            Script::hang()
                .after_notifying("notifications/subscriptions/acknowledged", json!({"_meta": meta}))
                .after_notifying("notifications/resources/updated", json!({"_meta": meta, "filter": filter}))
        });
        desk.always("subscriptions/listen", subscription);
        let (listen, mut heard) = with_peer(Call::listen());
        let _listening = transport.begin(listen);
        assert_eq!(heard.next().await["params"], json!({"filter": {"toolsListChanged": true}}));

        transport.send(request("resources/subscribe", json!({"uri": "file:///a"}))).await.result();
        assert_eq!(heard.next().await["params"]["filter"]["resourceSubscriptions"], json!(["file:///a"]));
        assert_eq!(desk.calls("resources/subscribe"), 0);
    }
}

#[tokio::test]
async fn modern_subscription_gets_only_what_it_asked_of_a_legacy_server() {
    for (desk, transport) in each_wire(|| rich("2025-11-25")).await {
        let filter = json!({"promptsListChanged": true, "resourceSubscriptions": ["file:///a"]});
        let (listen, mut heard) =
            with_peer(modern(request("subscriptions/listen", json!({"notifications": filter}))));
        let listening = transport.begin(listen.clone());
        let acknowledged = heard.next().await["params"].clone();
        assert_eq!(acknowledged["notifications"], json!({"resourceSubscriptions": ["file:///a"]}));
        assert_eq!(desk.calls("resources/subscribe"), 1);

        desk.until(|desk| desk.listeners() == 1).await;
        desk.tools_changed();
        for uri in ["file:///ab", "file:///a"] {
            desk.notify("notifications/resources/updated", json!({"uri": uri}));
        }
        assert_eq!(heard.next().await["params"], json!({"uri": "file:///a", "_meta": acknowledged["_meta"]}));
        listen.signals().cancel();
        assert_eq!(listening.await.unwrap().fault().code, Code::Cancelled);
    }
}

#[tokio::test]
async fn modern_caller_gets_only_the_logs_that_it_asked_for() {
    for (desk, transport) in each_wire(|| rich("2025-11-25")).await {
        let log =
            |script: Script, level| script.after_notifying("notifications/message", json!({"level": level}));
        desk.always("echo", log(log(Script::answer(), "debug"), "error"));
        let asking = modern(echo()).with_meta("io.modelcontextprotocol/logLevel", "warning");
        for (call, logs) in [(modern(echo()), 0), (asking, 1)] {
            let (call, heard) = with_peer(call);
            transport.send(call).await.result();
            assert_eq!((heard.0.len(), desk.calls("logging/setLevel")), (logs, logs));
        }
    }
}

#[tokio::test]
async fn new_session_is_told_the_hello_log_level_and_subscriptions_of_the_last() {
    let desk = rich("2025-11-25");
    let transport = over_http(&desk).await;
    transport.send(request("initialize", hello("client"))).await.result();
    transport.send(request("logging/setLevel", json!({"level": "debug"}))).await.result();
    transport.send(request("resources/subscribe", json!({"uri": "file:///a"}))).await.result();
    desk.expire_sessions();
    transport.send(echo()).await.fault();
    transport.send(echo()).await.result();
    for method in ["initialize", "logging/setLevel", "resources/subscribe"] {
        let [first, again] = &desk.requests(method)[..] else { panic!("{method} was not sent twice") };
        assert_eq!(first.params, again.params);
    }
}

#[tokio::test]
async fn annotated_arguments_are_mirrored_into_headers() {
    let on = |kind, header| json!({"type": kind, "x-mcp-header": header});
    let properties = json!({
        "region": on("string", "Region"), "note": on("string", "Note"), "odd": on("string", "Odd"),
        "dry": on("boolean", "Dry"), "none": on("string", "None"), "page": {"properties": {"size": on("integer", "Size")}},
    });
    let desk = modern_desk()
        .with_tool(MockTool::read("größe").with("inputSchema", json!({"properties": properties})));
    let transport = over_http(&desk).await;
    transport.send(request("tools/list", json!({}))).await.result();
    let arguments = json!({"region": "eu", "note": "a\nb", "odd": "=?base64?x?=", "dry": false, "none": null, "page": {"size": 5}});
    transport.send(Call::tool("größe", arguments)).await.result();
    let sent = &desk.requests("größe")[0];
    for (header, expected) in [
        ("mcp-name", Some("=?base64?Z3LDtsOfZQ==?=")),
        ("mcp-param-region", Some("eu")),
        ("mcp-param-note", Some("=?base64?YQpi?=")),
        ("mcp-param-odd", Some("=?base64?PT9iYXNlNjQ/eD89?=")),
        ("mcp-param-dry", Some("false")),
        ("mcp-param-size", Some("5")),
        ("mcp-param-none", None),
    ] {
        assert_eq!(sent.header(header), expected, "{header}");
    }
}

#[tokio::test]
async fn tools_with_invalid_annotations_are_left_out() {
    let on = |kind, header| json!({"type": kind, "x-mcp-header": header});
    let desk = MockServer::new().with_revision(MODERN);
    for (name, properties) in [
        ("empty", json!({"a": on("string", "")})),
        ("spaced", json!({"a": on("string", "My Header")})),
        ("fraction", json!({"a": on("number", "A")})),
        ("twice", json!({"a": on("string", "Key"), "b": on("string", "KEY")})),
        ("in_array", json!({"a": {"type": "array", "items": on("string", "A")}})),
        ("valid", json!({"a": on("string", "A"), "b": {"default": {"x-mcp-header": "only data"}}})),
    ] {
        desk.set_tool(MockTool::read(name).with("inputSchema", json!({"properties": properties})));
    }
    let listed = over_http(&desk).await.send(request("tools/list", json!({}))).await.result();
    let names: Vec<_> = listed["tools"].as_array().unwrap().iter().map(|tool| &tool["name"]).collect();
    assert_eq!(names, ["valid"]);
}
