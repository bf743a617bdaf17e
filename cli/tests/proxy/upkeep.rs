//! Starting, reloading and ending.

use std::{fs::File, process::Stdio, time::Duration};

use serde_json::json;
use surecall_testkit::{Client, MockOAuth, MockServer, Script};
use tokio::io::AsyncWriteExt;

use crate::site::{Site, create_ticket, modern, ticket};

#[tokio::test]
async fn it_starts_without_its_server_and_says_when_the_tools_are_there() {
    let site = Site::new("").await;
    site.desk.always("initialize", Script::http(502));
    let client = site.connect().await;
    assert_eq!(*client.request("tools/list", json!({})).await.result(), json!({"tools": []}));
    assert_eq!(client.call("create_ticket", ticket()).await.verdict()["effect"], "none");

    site.desk.heal();
    client.expect("notifications/tools/list_changed").await;
    assert!(client.request("tools/list", json!({})).await.line.contains("create_ticket"));
    assert_eq!(*client.request("prompts/list", json!({})).await.result(), json!({"prompts": []}));
}

#[tokio::test]
async fn a_modern_client_hears_of_the_recovery_on_its_subscription() {
    let site = Site::new("").await;
    ["initialize", "server/discover"].iter().for_each(|method| site.desk.always(method, Script::http(502)));
    let client = Client::spawn(&mut site.proxy());
    assert!(!client.request("server/discover", modern(json!({}))).await.is_error());
    client.begin("subscriptions/listen", modern(json!({"notifications": {"toolsListChanged": true}}))).await;
    client.expect("notifications/subscriptions/acknowledged").await;
    site.desk.heal();
    client.expect("notifications/tools/list_changed").await;
    assert!(client.request("tools/list", modern(json!({}))).await.line.contains("create_ticket"));
}

#[tokio::test]
async fn a_server_that_wants_a_sign_in_is_explained_and_not_passed_on() {
    let oauth = MockOAuth::start().await;
    let site = Site::of(MockServer::help_desk().protected_by(&oauth), "").await;
    let client = Client::spawn(&mut site.proxy());
    let greeting = client.initialize("2025-06-18", json!({})).await;
    assert_eq!(greeting.result()["protocolVersion"], "2025-06-18");
    assert!(
        greeting.result()["instructions"].as_str().unwrap().contains("surecall login"),
        "{}",
        greeting.line
    );
    assert_eq!(client.call("echo", json!({})).await.verdict()["layer"], "authorization");
}

#[tokio::test]
async fn a_changed_config_holds_for_the_next_call_and_a_broken_one_changes_nothing() {
    let site = Site::new("").await;
    let client = site.connect().await;
    let rows = [
        ("tools.echo.enabled = false", true),
        ("tools.echo.enabled =  true", false),
        ("tools.echo.enabled = false", true),
        ("tools.echo.enabeld =  true", true),
        ("tools.echo.enabled = ", true),
        ("", false),
    ];
    for (settings, is_refused) in rows {
        site.configure(settings);
        assert_eq!(client.call("echo", json!({})).await.is_error(), is_refused, "{settings}");
    }
    assert_eq!(site.desk.sessions(), 1);
}

#[tokio::test]
async fn a_new_address_takes_new_calls_while_the_old_one_finishes_its_own() {
    let (site, other) = (Site::new("").await, MockServer::help_desk());
    site.desk.once("create_ticket", Script::answer().after_release());
    let client = site.connect().await;
    let open = client.begin_call("create_ticket", ticket()).await;
    site.desk.until(|desk| desk.calls("create_ticket") == 1).await;

    site.write(&format!("servers.desk.url = '{}'", other.listen().await));
    assert!(!client.call("echo", json!({})).await.is_error());
    assert!(other.requests("initialize")[0].params.to_json().raw().contains("surecall-testkit"));
    client.expect("notifications/tools/list_changed").await;
    site.desk.release();
    assert!(!client.finish(open).await.is_error());
    site.desk.until(|desk| desk.open_sessions() == 0).await;
}

#[tokio::test]
async fn input_from_a_file_is_answered_into_a_file_before_the_exit() {
    let site = Site::new("").await;
    site.desk.once("refund", Script::hang().after_commit());
    let (input, output) = (site.folder.path().join("in"), site.folder.path().join("out"));
    let call = |id, params| json!({"id": id, "method": "tools/call", "params": params});
    let lines = format!("\u{feff}{}\r\n{}", call(1, create_ticket()), call(2, json!({"name": "refund"})));
    std::fs::write(&input, lines).unwrap();
    let mut proxy = site.proxy();
    proxy.stdin(File::open(input).unwrap()).stdout(File::create(&output).unwrap());
    assert!(proxy.status().await.unwrap().success());
    let answers = std::fs::read_to_string(output).unwrap();
    for id in [r#""id":1,"#, r#""id":2,"#] {
        assert_eq!(answers.matches(id).count(), 1, "{answers}");
    }
}

#[tokio::test]
async fn a_client_that_never_reads_is_held_back() {
    let site = Site::new("").await;
    let mut proxy = site.proxy().stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let (mut input, line) =
        (proxy.stdin.take().unwrap(), format!("{{\"id\":\"{}\"}}\n", "x".repeat(1 << 20)));
    let mut taken = 0;
    while taken < 64
        && tokio::time::timeout(Duration::from_secs(2), input.write_all(line.as_bytes())).await.is_ok()
    {
        taken += 1;
    }
    assert!(taken < 32, "it took {taken} MiB");
    assert!(proxy.try_wait().unwrap().is_none());
}

#[tokio::test]
async fn an_answer_to_a_client_that_has_left_does_not_count_as_heard() {
    let site = Site::new("").await;
    let mut proxy = site.proxy().stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    // With no line end, the call is taken only at the end of input.
    let call = json!({"id": 1, "method": "tools/call", "params": create_ticket()}).to_string();
    proxy.stdin.take().unwrap().write_all(call.as_bytes()).await.unwrap();
    proxy.wait_with_output().await.unwrap();
    site.connect().await.call("create_ticket", ticket()).await;
    assert_eq!(site.desk.effects("create_ticket"), 1);
}

#[cfg(unix)]
#[tokio::test]
async fn a_killed_proxy_leaves_no_process_behind() {
    use tokio::io::AsyncReadExt;

    // The launcher's own child ignores both its input and SIGTERM, and holds the socket while it lives.
    let port = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let script = "(trap '' TERM; exec 3<>/dev/tcp/127.0.0.1/$0; sleep 90) & wait";
    let command = json!(["bash", "-c", script, port.local_addr().unwrap().port().to_string()]);
    let site = Site::new("").await;
    site.write(&format!("servers.desk.command = {command}"));
    let client = Client::spawn(&mut site.proxy());
    client.begin("initialize", json!({})).await;
    let (mut held, _) = port.accept().await.unwrap();
    // An answer shows that the proxy is past starting the child.
    client.send("{").await;
    client.take(|_| true).await;
    client.kill().await;
    assert!(tokio::time::timeout(Duration::from_secs(60), held.read_u8()).await.unwrap().is_err());
}

#[cfg(unix)]
#[tokio::test]
async fn a_child_inherits_no_variable_that_a_verifier_sends() {
    let site = Site::new("").await;
    site.write(
        "[servers.desk.tools.show]\ncommand = ['env']\n[servers.desk.tools.send]\ncommand = ['true']\n\
         verify = { http = 'https://desk.example/sent', headers = { X-Key = '${LOOKUP_KEY}' } }",
    );
    let client = Client::connect(site.proxy().env("LOOKUP_KEY", "a").env("HARMLESS", "b")).await;
    let variables = client.call("show", json!({})).await.text();
    assert_eq!((variables.contains("HARMLESS="), variables.contains("LOOKUP_KEY=")), (true, false));
}
