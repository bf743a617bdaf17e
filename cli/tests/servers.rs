//! Each kind of server, from a config file through the real binary.
#![cfg(unix)]

use std::{fs, process::Output};

use serde_json::json;
use surecall_testkit::{Client, MockServer};
use tempfile::TempDir;
use tokio::process::Command;

/// A folder with a config file in it.
struct Project(TempDir);

impl Project {
    fn new(config: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("surecall.toml"), format!("state = \"state\"\n{config}")).unwrap();
        Self(folder)
    }

    fn surecall(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_surecall"));
        command.args(arguments).arg("--config").arg(self.0.path().join("surecall.toml"));
        command.env("DESK_KEY", "k{/1}").env("SHOP_KEY", "k2").env("PLAIN", "plain").kill_on_drop(true);
        command
    }

    async fn run(&self, arguments: &[&str]) -> (Option<i32>, String) {
        let Output { status, stdout, stderr } = self.surecall(arguments).output().await.unwrap();
        (status.code(), String::from_utf8([stdout, stderr].concat()).unwrap())
    }
}

#[tokio::test]
async fn headers_come_from_the_file_and_the_environment() {
    let desk = MockServer::help_desk();
    let project = Project::new(&format!(
        r#"[servers.desk]
        url = "{}"
        headers = {{ Authorization = "Key ${{DESK_KEY}}" }}
        headers_env = {{ X-Shop = "SHOP_KEY" }}"#,
        desk.listen().await
    ));
    assert_eq!(project.run(&["call", "echo"]).await.0, Some(0));
    let sent = &desk.requests("echo")[0];
    assert_eq!((sent.header("authorization"), sent.header("x-shop")), (Some("Key k{/1}"), Some("k2")));
}

#[tokio::test]
async fn children_start_in_the_files_folder_without_any_servers_secrets() {
    let project = Project::new(
        r#"
        [servers.desk]
        url = "https://desk.invalid/mcp?key=${DESK_KEY}"
        headers_env = { X-Shop = "SHOP_KEY" }

        [servers.child]
        command = ["sh", "show"]
        env = { GIVEN = "${PLAIN}!" }

        [servers.local]
        env = { GIVEN = "overridden" }
        tools.show.command = { run = ["sh", "show"], env = { GIVEN = "${PLAIN}!" } }
        "#,
    );
    fs::write(project.0.path().join("show"), r#"echo "[$DESK_KEY][$SHOP_KEY][$PLAIN][$GIVEN]" >&2"#).unwrap();
    for server in ["child", "local"] {
        let (_, said) = project.run(&["call", "show", "--server", server]).await;
        assert!(said.contains("[][][plain][plain!]"), "{server}: {said}");
    }
}

#[tokio::test]
async fn proxy_serves_rest_endpoints_and_commands_as_tools() {
    let mut api = mockito::Server::new_async().await;
    let refund =
        api.mock("POST", "/orders/7/refunds").match_body(r#"{"cents":500}"#).match_header("x-shop", "k2");
    let refund = refund.match_header("idempotency-key", mockito::Matcher::Any).with_body(r#"{"id":41}"#);
    let refund = refund.create_async().await;
    let project = Project::new(&format!(
        r#"
        [servers.shop]
        headers_env = {{ X-Shop = "SHOP_KEY" }}

        [servers.shop.tools.refund]
        description = "Pays money back."
        http = {{ method = "POST", url = "{}/orders/{{/arguments/order}}/refunds", body = {{ cents = "{{/arguments/cents}}" }} }}
        input_schema = {{ properties = {{ cents = {{ type = "integer", maximum = 1000 }} }} }}
        idempotency_key = "/_meta/key"

        [servers.shop.tools.say]
        command = ["printf", "%s %s", "${{DESK_KEY}}", "{{/arguments/text}}"]
        effect = "read"
        "#,
        api.url()
    ));
    let client = Client::connect(&mut project.surecall(&["proxy"])).await;
    let listed = client.request("tools/list", json!({})).await;
    assert_eq!(listed.result()["tools"][0]["description"], "Pays money back.");
    assert_eq!(listed.result()["tools"][1]["annotations"]["readOnlyHint"], true);

    assert_eq!(client.call("say", json!({"text": "$(id)"})).await.text(), "k{/1} $(id)");
    let too_much = client.call("refund", json!({"order": 7, "cents": 5000})).await;
    assert_eq!([&too_much.verdict()["code"], &too_much.verdict()["effect"]], ["invalid_params", "none"]);
    let paid = client.call("refund", json!({"order": 7, "cents": 500})).await;
    assert_eq!(
        (&paid.result()["structuredContent"], &paid.verdict()["status"]),
        (&json!({"id": 41}), &json!("unverified"))
    );
    refund.assert_async().await;
    assert!(client.close().await.success());
}

#[tokio::test]
async fn server_that_is_set_up_wrongly_is_a_config_error_that_names_the_cause() {
    for (server, cause) in [
        ("", "give it a `url`, a `command`, or tools"),
        ("url = 'https://a.invalid'\ncommand = ['a']", "not both"),
        ("url = 'a.invalid/mcp'", "the URL is not valid"),
        ("url = 'https://a.invalid/${NOT_SET}'", "the variable NOT_SET, which is not set"),
        ("url = 'http://a.invalid'\nheaders = { X-Key = 'k' }", "only over https://"),
        ("url = 'https://a.invalid'\nenv = { A = 'b' }", "`env` is for a server with a `command`"),
        ("url = 'https://a.invalid'\ntools.t.description = 'd'", "describes its own tools"),
        ("url = 'https://a.invalid'\ntools.t.command = ['a']", "needs a server of its own"),
        ("command = []", "command is empty"),
        ("command = ['a']\nheaders = { X-Key = 'k' }", "`headers` are for a server with a `url`"),
        ("tools.t.effect = 'read'", "tool `t`: give it `http` or `command`"),
        ("tools.t.command = 'git status'", "a program and its arguments"),
        ("tools.t.command = { run = ['a'], stdn = 'b' }", "`stdin`"),
        ("tools.t.command = ['sh', '-c', 'echo {/arguments/a}']", "would run as code"),
        ("tools.t.http = { method = 'FETCH', url = 'https://a.invalid' }", "not an HTTP method"),
        ("tools.t.http = { method = 'GET', url = 'https://{/arguments/host}/' }", "a fixed host"),
    ] {
        let (code, said) = Project::new(&format!("[servers.s]\n{server}")).run(&["call", "t"]).await;
        assert!(code == Some(2) && said.contains(cause), "{server}: {code:?} {said}");
    }
}

#[tokio::test]
async fn proxy_passes_on_what_its_child_writes_for_people() {
    let desk = MockServer::help_desk();
    let mut words =
        ["bash", "-c", r#"echo banner; echo warning >&2; exec "$@""#, "-"].map(String::from).to_vec();
    words.extend(desk.command().await);
    let project = Project::new(&format!("servers.desk.command = {}", json!(words)));
    let log = project.0.path().join("stderr");
    let client = Client::connect(project.surecall(&["proxy"]).stderr(fs::File::create(&log).unwrap())).await;
    assert!(!client.call("echo", json!({})).await.is_error());
    assert!(client.close().await.success());
    let log = fs::read_to_string(log).unwrap();
    assert!(log.contains("banner\n") && log.contains("warning\n"), "{log}");
}
