use serde_json::json;
use surecall_testkit::{MockServer, Script};

use crate::Home;

async fn with_desk(tools: &str) -> (Home, MockServer) {
    let (home, desk) = (Home::new(), MockServer::help_desk());
    home.write("surecall.toml", format!("[servers.desk]\nurl = '{}'\n{tools}", desk.listen().await));
    (home, desk)
}

#[tokio::test]
async fn it_lists_the_writes_that_nothing_could_settle_and_calls_no_tool() {
    let (home, desk) = with_desk("tools.create_ticket.idempotency_key = '/arguments/request_id'").await;
    home.run(&["doctor"]).await.exits(0).says("neither a verifier nor a key: refund\n");

    let [checkup] = &home.run(&["doctor", "--json"]).await.json().as_array().unwrap().clone()[..] else {
        panic!()
    };
    assert_eq!(checkup["blind_writes"], json!(["refund"]));
    assert_eq!(
        (&checkup["layers"]["authorization"], &checkup["layers"]["execution"]),
        (&json!("passed"), &json!("unobserved"))
    );
    for tool in ["echo", "count_tickets", "find_ticket", "create_ticket", "refund"] {
        assert_eq!(desk.calls(tool), 0, "{tool}");
    }
}

#[tokio::test]
async fn it_names_the_first_layer_that_fails_and_the_fix() {
    for (script, layer, fix) in [
        (Script::http(502), "transport", "try again later"),
        (Script::rpc_error(-32601, "no"), "protocol", "offers no tools"),
        (Script::http(401), "authorization", "surecall login desk"),
        (Script::http(403), "authorization", "for access"),
    ] {
        let (home, desk) = with_desk("").await;
        desk.always("tools/list", script);
        home.run(&["doctor"]).await.exits(1).says(&format!("✗ {layer}")).says(fix);
    }
}

#[tokio::test]
async fn one_broken_server_does_not_hide_the_others() {
    let others =
        "[servers.gone]\ncommand = ['./no-such-server']\n[servers.unset]\nurl = '${NO_SUCH_VARIABLE}'";
    let (home, _desk) = with_desk(others).await;
    home.run(&["doctor"]).await.exits(1).says("3 read").says("Install the program").says("NO_SUCH_VARIABLE");
}

#[tokio::test]
async fn it_holds_the_settings_against_the_live_tools() {
    for (settings, exit, said) in [
        ("tools.create_tiket.effect = 'write'", 2, "did you mean `create_ticket`?"),
        (
            "tools.create_ticket.verify = { tool = 'refund', not_found = 'no' }",
            2,
            "`refund` is not known to be a read",
        ),
        ("tools.refund.effect = 'read'", 0, "`refund` is set to \"read\", but its server says"),
        ("[[approvals]]\nserver = 'desk'\ntools = ['refnd']\nvalid = 'once'", 2, "refnd"),
    ] {
        let (home, _desk) = with_desk(settings).await;
        home.run(&["doctor"]).await.exits(exit).says(said);
    }
}

#[tokio::test]
async fn it_names_a_key_that_the_tool_does_not_take() {
    let (home, desk) = with_desk("tools.create_ticket.idempotency_key = '/arguments/requestId'").await;
    let schema = json!({"type": "object", "properties": {"title": {}, "request_id": {}}});
    desk.set_tool(desk.tool("create_ticket").unwrap().with("inputSchema", schema));
    home.run(&["doctor"])
        .await
        .exits(0)
        .says("names `requestId`, which is not among its arguments; did you mean `request_id`?");
}
