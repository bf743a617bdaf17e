//! What passes through, and what each kind of message is answered with.

use serde_json::{Value, json};
use surecall::Json;
use surecall_testkit::{Client, MockServer, MockTool, Script};

use crate::site::{MODERN, Site, create_ticket, modern, ticket};

#[tokio::test]
async fn ids_numbers_and_unknown_fields_pass_untouched() {
    let site = Site::new("").await;
    let result = r#"{"content":[],"vendor":18446744073709551617,"_meta":{"trace":"\ud83d"}}"#;
    site.desk.always("echo", Script::result(result.parse::<Json>().unwrap()));
    let client = site.connect().await;
    for id in [r#""7""#, "9007199254740993", "-0.50"] {
        let params = r#"{"name":"echo","arguments":{"n":9007199254740993},"_meta":{"vendor":1}}"#;
        client
            .send(&format!(r#"{{"jsonrpc":"2.0","id":{id},"method":"tools/call","params":{params}}}"#))
            .await;
        let line = client.take(|_| true).await.line;
        for part in [&format!(r#""id":{id},"#), r#""vendor":18446744073709551617"#, r#""trace":"\ud83d""#] {
            assert!(line.contains(part), "{part} is not in {line}");
        }
    }
    let seen = &site.desk.requests("echo")[0];
    assert_eq!(seen.arguments().raw(), r#"{"n":9007199254740993}"#);
    assert_eq!(seen.params.get("_meta").unwrap().raw(), r#"{"vendor":1}"#);
}

#[tokio::test]
async fn tool_definitions_pass_whole() {
    let tool = MockTool::read("odd").hint("vendorHint", true).with("vendor", json!([1, null]));
    let site = Site::of(MockServer::new().with_tool(tool), "").await;
    let listed = site.connect().await.request("tools/list", json!({})).await;
    let tool = &listed.result()["tools"][0];
    assert_eq!((&tool["annotations"]["vendorHint"], &tool["vendor"]), (&json!(true), &json!([1, null])));
}

#[tokio::test]
async fn unknown_methods_pass_in_both_directions() {
    let site = Site::new("").await;
    site.desk.once("vendor/ask", Script::result(json!({"answer": 42})));
    let client = site.connect().await;
    assert_eq!(*client.request("vendor/ask", json!({})).await.result(), json!({"answer": 42}));
    assert_eq!(client.request("vendor/other", json!({})).await.json["error"]["code"], -32601);
    client.notify("vendor/news", json!({})).await;
    site.desk.until(|desk| desk.calls("vendor/news") == 1 && desk.listeners() == 1).await;
    site.desk.notify("vendor/update", json!({"n": 1}));
    assert_eq!(client.expect("vendor/update").await.json["params"], json!({"n": 1}));
}

#[tokio::test]
async fn a_failed_forward_is_answered_and_not_resent() {
    let site = Site::new("").await;
    site.desk.always("vendor/ask", Script::reset());
    let answer = site.connect().await.request("vendor/ask", json!({})).await;
    assert_eq!(
        (&answer.json["error"]["code"], &answer.verdict()["layer"]),
        (&json!(-32603), &json!("transport"))
    );
    assert_eq!(site.desk.calls("vendor/ask"), 1);
}

#[tokio::test]
async fn broken_messages_are_answered_and_never_sent() {
    let site = Site::new("max_message_size = '64 KiB'").await;
    let client = site.connect().await;
    let call = |arguments: &str| {
        format!(r#""method":"tools/call","params":{{"name":"refund","arguments":{arguments}}}"#)
    };
    let (long, deep) = (call(&format!(r#"{{"a":"{}"}}"#, "x".repeat(1 << 20))), call(&"[".repeat(200)));
    let rows = [
        ("not json".to_owned(), Value::Null, -32700),
        ("[]".to_owned(), Value::Null, -32600),
        (r#"{"id":"a"}"#.to_owned(), json!("a"), -32600),
        (
            r#"{"id":"b","method":"tools/call","params":{"name":"echo","name":"refund"}}"#.into(),
            json!("b"),
            -32600,
        ),
        (format!(r#"{{"id":"c",{long}}}"#), json!("c"), -32600),
        (format!(r#"{{{long},"jsonrpc":"2.0","id":"d"}}"#), json!("d"), -32600),
        (format!(r#"{{{deep},"id":"e"}}"#), json!("e"), -32600),
    ];
    client.send(&format!("\r\n{{{}}}", call("{}"))).await;
    for (line, id, code) in rows {
        client.send(&line).await;
        let answer = client.take(|_| true).await.json;
        assert_eq!((&answer["id"], &answer["error"]["code"]), (&id, &json!(code)), "{line:.80}");
    }
    assert!(!client.call("echo", json!({})).await.is_error());
    assert_eq!((site.desk.calls("refund"), client.unread().len()), (0, 0));
}

#[tokio::test]
async fn a_batch_goes_through_the_gate_and_gets_one_answer() {
    let site = Site::new("[[approvals]]\nserver = 'desk'\ntools = ['refund']").await;
    let client = site.connect().await;
    let call =
        |id, name| json!({"jsonrpc": "2.0", "id": id, "method": "tools/call", "params": {"name": name}});
    client
        .send(&json!([call(11, "refund"), {"method": "vendor/news"}, 5, call(12, "echo")]).to_string())
        .await;
    let answers = client.take(Value::is_array).await.json;
    let status = |at: usize| &answers[at]["result"]["_meta"]["surecall/verdict"]["status"];
    assert_eq!((status(0), status(2)), (&json!("waiting"), &json!("unverified")), "{answers}");
    assert_eq!((answers.as_array().unwrap().len(), site.desk.calls("refund")), (3, 0));
}

#[tokio::test]
async fn a_request_sent_twice_under_one_id_is_answered_twice_and_runs_once() {
    let site = Site::new("").await;
    let client = site.connect().await;
    let line = json!({"jsonrpc": "2.0", "id": "twin", "method": "tools/call", "params": create_ticket()});
    client.send(&format!("{line}\n{line}")).await;
    for _ in 0..2 {
        assert!(!client.take(|answer| answer["id"] == "twin").await.is_error());
    }
    assert_eq!(site.desk.effects("create_ticket"), 1);
}

#[tokio::test]
async fn a_repeat_of_a_write_that_was_heard_runs_again() {
    let site = Site::new("").await;
    let client = site.connect().await;
    for _ in 0..20 {
        client.call("create_ticket", ticket()).await;
    }
    assert_eq!(site.desk.effects("create_ticket"), 20);
}

#[tokio::test]
async fn progress_comes_back_under_the_clients_token() {
    let site = Site::new("").await;
    site.desk.once("echo", Script::answer().after_progress(2, std::time::Duration::ZERO));
    let client = site.connect().await;
    client.request("tools/call", json!({"name": "echo", "_meta": {"progressToken": "p"}})).await;
    let tokens: Vec<_> =
        client.unread().iter().map(|it| it.json["params"]["progressToken"].clone()).collect();
    assert_eq!(tokens, ["p", "p"]);
}

#[tokio::test]
async fn progress_ends_with_the_request_though_the_write_goes_on() {
    let site = Site::new("tools.create_ticket.timeout = '200ms'").await;
    let late = Script::answer().after_release().after_progress(1, std::time::Duration::ZERO);
    site.desk.once("create_ticket", late.after_notifying("vendor/last", json!({})));
    let (client, mut params) = (site.connect().await, create_ticket());
    params["_meta"] = json!({"progressToken": "p"});
    let open = client.begin("tools/call", params).await;
    site.desk.until(|desk| desk.calls("create_ticket") == 1).await;
    assert_eq!(client.finish(open).await.verdict()["code"], "timeout");
    site.desk.release();
    client.expect("vendor/last").await;
    assert_eq!(client.unread().len(), 0);
}

#[tokio::test]
async fn a_revision_that_is_not_known_is_refused_though_the_server_would_not_see_it() {
    let site = Site::new("").await;
    let (client, mut params) = (Client::spawn(&mut site.proxy()), modern(create_ticket()));
    params["_meta"]["io.modelcontextprotocol/protocolVersion"] = "2999-01-01".into();
    let error = client.request("tools/call", params).await.json["error"].take();
    assert_eq!((&error["code"], &error["data"]["supported"]), (&json!(-32022), &json!([MODERN])));
    assert_eq!(site.desk.calls("create_ticket"), 0);
}

#[tokio::test]
async fn an_empty_cursor_is_followed_and_may_be_the_end() {
    let page = |tool: &str, next: Value| {
        let tool = json!({"name": tool, "annotations": {"readOnlyHint": true}});
        Script::result(json!({"tools": [tool], "nextCursor": next}))
    };
    for (row, first, second) in [
        ("a cursor", page("other", json!("")), page("echo", Value::Null)),
        ("starts over", page("echo", json!("")), page("echo", json!(""))),
        ("refused in plain text", page("echo", json!("")), Script::http(400)),
        ("refused", page("echo", json!("")), Script::rpc_error(-32602, "bad cursor")),
    ] {
        let site = Site::new("").await;
        [first, second].into_iter().for_each(|script| site.desk.once("tools/list", script));
        let answer = site.connect().await.call("echo", json!({})).await;
        assert_eq!(
            (&answer.verdict()["effect"], site.desk.calls("tools/list")),
            (&json!("none"), 2),
            "{row}"
        );
    }
}

#[tokio::test]
async fn a_cancellation_reaches_the_server_under_its_id_and_the_write_is_remembered() {
    let site = Site::new("").await;
    site.desk.once("create_ticket", Script::answer().after_commit().after_release());
    let client = site.connect().await;
    client.send(&json!({"id": "mine", "method": "tools/call", "params": create_ticket()}).to_string()).await;
    site.desk.until(|desk| desk.effects("create_ticket") == 1).await;
    client.notify("notifications/cancelled", json!({"requestId": "mine"})).await;
    site.desk.until(|desk| desk.calls("notifications/cancelled") == 1).await;
    let named = site.desk.requests("notifications/cancelled")[0].params.get("requestId").cloned();
    assert_eq!(named, site.desk.requests("create_ticket")[0].id);

    site.desk.release();
    client.call("create_ticket", ticket()).await;
    assert_eq!((site.desk.effects("create_ticket"), client.unread().len()), (1, 0));
}

#[tokio::test]
async fn a_cancellation_that_crosses_the_answer_leaves_the_success_unheard() {
    let site = Site::new("").await;
    let client = site.connect().await;
    let first = client.call("create_ticket", ticket()).await;
    client.notify("notifications/cancelled", json!({"requestId": first.json["id"]})).await;
    for effects in [1, 2] {
        assert!(!client.call("create_ticket", ticket()).await.is_error());
        assert_eq!(site.desk.effects("create_ticket"), effects);
    }
}

#[tokio::test]
async fn a_subscription_speaks_under_the_clients_id() {
    let site = Site::new("").await;
    let client = Client::spawn(&mut site.proxy());
    let params = modern(json!({"notifications": {"toolsListChanged": true}}));
    client.send(&json!({"id": "sub", "method": "subscriptions/listen", "params": params}).to_string()).await;
    site.desk.until(|desk| desk.listeners() == 1).await;
    site.desk.tools_changed();
    for method in ["notifications/subscriptions/acknowledged", "notifications/tools/list_changed"] {
        let note = client.expect(method).await.json;
        assert_eq!(note["params"]["_meta"]["io.modelcontextprotocol/subscriptionId"], "sub");
    }
}

#[tokio::test]
async fn an_older_client_is_spared_output_that_is_not_an_object() {
    let tool = MockTool::read("primes").with("outputSchema", json!({"type": "array"}));
    let site = Site::of(MockServer::new().with_revision(MODERN).with_tool(tool), "").await;
    site.desk.always("primes", Script::result(json!({"content": [], "structuredContent": [2, 3]})));
    let client = site.connect().await;
    assert!(!client.request("tools/list", json!({})).await.line.contains("outputSchema"));
    let answer = client.call("primes", json!({})).await;
    assert_eq!((answer.text().as_str(), answer.result().get("structuredContent")), ("[2,3]", None));
}
