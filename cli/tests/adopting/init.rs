use std::{fs, os::unix::fs::PermissionsExt};

use serde_json::{Value, json};
use surecall_testkit::{Client, MockServer, MockTool, Script};

use crate::Home;

const CLIENT: &str = "../.cursor/mcp.json";
const SECRET: &str = "hunter2";

/// A server that starts only if it gets the secret both as an argument and as a variable.
async fn needing_secrets(desk: &MockServer) -> Value {
    let check = r#"test "$1" = "$MAGIC" -a -n "$1" && shift && exec "$@""#;
    let arguments =
        ["-c", check, "--token", SECRET].map(String::from).into_iter().chain(desk.command().await);
    json!({"command": "sh", "args": arguments.collect::<Vec<_>>(), "env": {"MAGIC": SECRET}})
}

/// Starts `entry` as a client would, and makes one write through it.
async fn create_ticket_through(home: &Home, entry: &Value) {
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    let mut command = home.command(entry["command"].as_str().unwrap());
    command.args(entry["args"].as_array().unwrap().iter().map(text));
    command.envs(entry["env"].as_object().into_iter().flatten().map(|(name, value)| (name, text(value))));
    let client = Client::connect(&mut command).await;
    let reply = client.call("create_ticket", json!({"title": "Jam"})).await;
    assert_eq!(reply.json["result"]["_meta"]["surecall/verdict"]["status"], "unverified", "{}", reply.line);
    client.close().await;
}

fn parsed(text: &str) -> Value {
    jsonc_parser::parse_to_serde_value(text, &Default::default()).unwrap()
}

#[tokio::test]
async fn without_write_it_makes_the_config_and_only_shows_the_change() {
    let (home, desk) = (Home::new(), MockServer::help_desk());
    let client = json!({"mcpServers": {"desk": {"url": desk.listen().await}}}).to_string();
    home.write(CLIENT, &client);

    home.run(&["init"]).await.exits(0).says("+ args: [\"proxy\",\"--config\"").says("add --write");
    assert_eq!(home.read(CLIENT), client);
    let config = home.read("surecall.toml");
    assert!(
        config.starts_with("#:schema ./surecall.schema.json") && home.path("surecall.schema.json").exists()
    );
    assert!(config.contains("[servers.desk.tools.find_ticket]\neffect = \"read\""), "{config}");

    // The suggested rule works once it is uncommented.
    let (before, rule) = config.split_once("# [[approvals]]").unwrap();
    home.write("surecall.toml", format!("{before}[[approvals]]{}", rule.replacen("# ", "", 3)));
    home.run(&["call", "refund", "{}"]).await.exits(4);
}

#[tokio::test]
async fn secrets_stay_in_the_client_and_still_reach_the_server() {
    let (home, local, remote) = (Home::new(), MockServer::help_desk(), MockServer::help_desk());
    let url = format!("{}?key={SECRET}", remote.listen().await);
    let servers = json!({
        "local": needing_secrets(&local).await,
        "remote": {"type": "http", "url": url, "headers": {"X-Magic": SECRET}},
    });
    home.write(CLIENT, json!({"mcpServers": servers}).to_string());

    let ran = home.run(&["init", "--write"]).await.exits(0);
    for text in [&ran.out, &ran.err, &home.read("surecall.toml")] {
        assert!(!text.contains(SECRET), "{text}");
    }
    for entry in parsed(&home.read(CLIENT))["mcpServers"].as_object().unwrap().values() {
        create_ticket_through(&home, entry).await;
    }
    assert_eq!((local.effects("create_ticket"), remote.effects("create_ticket")), (1, 1));
    assert_eq!(remote.requests("create_ticket")[0].header("x-magic"), Some(SECRET));
    home.run(&["doctor"]).await.exits(0);
    home.run(&["doctor", "--own-env"]).await.exits(2).says("SURECALL_REMOTE_URL");
}

#[tokio::test]
async fn each_clients_file_is_changed_once_and_restored_to_the_byte() {
    let desk = MockServer::help_desk();
    let url = desk.listen().await;
    let entry = format!("{{ \"desk\": {{ \"type\": \"http\", /* kept */ \"url\" : \"{url}\", }}, }}");
    let settings = if cfg!(target_os = "macos") { "../Library/Application Support" } else { "../.config" };
    for (name, text) in [
        (
            format!("{settings}/Claude/claude_desktop_config.json"),
            format!("\u{feff}{{\r\n\t\"mcpServers\": {entry}\r\n}}"),
        ),
        (
            format!("{settings}/Code/User/settings.json"),
            format!("{{\"n\": 1.50, \"mcp\": {{\"servers\": {entry}}}}}"),
        ),
        (
            format!("{settings}/Code/User/mcp.json"),
            format!("// mine\n{{\n  \"inputs\": [],\n  \"servers\": {entry},\n}}\n"),
        ),
        ("../.claude.json".into(), format!("{{\"projects\": {{\"HERE\": {{\"mcpServers\": {entry}}}}}}}")),
        (
            "../.codex/config.toml".into(),
            format!("model = 'x'\r\n\r\n[mcp_servers.desk] # kept\r\nurl='{url}'\r\n"),
        ),
    ] {
        let home = Home::new();
        let text = text.replace("HERE", home.path("").to_str().unwrap());
        home.write(&name, &text);
        fs::set_permissions(home.path(&name), fs::Permissions::from_mode(0o640)).unwrap();

        let backup = home.run(&["init", "--write", "--json"]).await.exits(0).json()[0]["backup"].clone();
        let backup = backup.as_str().unwrap();
        let mode = |path| fs::metadata(path).unwrap().permissions().mode() & 0o777;
        assert_eq!(fs::read_to_string(backup).unwrap(), text, "{name}");
        assert_eq!((mode(backup.into()), mode(home.path(&name))), (0o600, 0o640), "{name}");
        let (guarded, config) = (home.read(&name), home.read("surecall.toml"));
        assert!(guarded.contains("\"proxy\"") && !guarded.contains(&url), "{guarded}");
        assert!(guarded.starts_with(&text[..text.find("desk").unwrap()]), "{guarded}");

        home.run(&["init", "--write"]).await.exits(0).says("guarded already");
        assert_eq!((home.read(&name), home.read("surecall.toml")), (guarded, config), "{name}");
        for _ in 0..2 {
            home.run(&["init", "--undo"]).await.exits(0);
            assert_eq!(home.read(&name), text, "{name}");
        }
    }
}

#[tokio::test]
async fn undo_keeps_what_has_changed_since() {
    let (home, desk) = (Home::new(), MockServer::help_desk());
    let mut expected = json!({"mcpServers": {"desk": needing_secrets(&desk).await}});
    home.write("elsewhere.json", expected.to_string());
    home.run(&["init", "elsewhere.json", "--write"]).await.exits(0);

    let mut guarded = parsed(&home.read("elsewhere.json"));
    for file in [&mut guarded, &mut expected] {
        file["theme"] = json!("dark");
        file["mcpServers"]["desk"]["env"]["MAGIC"] = json!("rotated");
        file["mcpServers"]["new"] = json!({"command": "other"});
    }
    home.write("elsewhere.json", guarded.to_string());
    home.run(&["init", "--undo"]).await.exits(0).says("restored");
    assert_eq!(parsed(&home.read("elsewhere.json")), expected);
}

#[tokio::test]
async fn codex_is_told_to_pass_on_the_variables_that_it_used_itself() {
    let (home, desk) = (Home::new(), MockServer::help_desk());
    let entry =
        format!("[mcp_servers.desk]\nurl = '{}'\nbearer_token_env_var = 'DESK'\n", desk.listen().await);
    home.write("config.toml", entry);

    let mut init = home.command(env!("CARGO_BIN_EXE_surecall"));
    assert!(
        init.args(["init", "config.toml", "--write"])
            .env("DESK", SECRET)
            .output()
            .await
            .unwrap()
            .status
            .success()
    );
    assert!(home.read("config.toml").contains("env_vars = [\"DESK\"]"));
    assert_eq!(desk.requests("tools/list")[0].header("authorization"), Some("Bearer hunter2"));
}

#[tokio::test]
async fn a_server_that_would_not_work_behind_the_proxy_is_left_as_it_is() {
    let (home, locked) = (Home::new(), MockServer::help_desk());
    locked.always("tools/list", Script::http(401));
    let client = json!({"mcpServers": {
        "gone": {"command": "./no-such-server"},
        "locked": {"url": locked.listen().await},
        "off": {"command": "x", "disabled": true},
        "old": {"type": "sse", "url": locked.listen().await},
    }});
    home.write(CLIENT, client.to_string());

    let ran = home.run(&["init", "--write"]).await.exits(1);
    let ran = ran.says("`surecall login locked --config surecall.toml`");
    ran.says("Install the program").says("it is disabled").says("/mcp address");
    assert_eq!(home.read(CLIENT), client.to_string());
    assert!(!home.read("surecall.toml").contains("servers.gone"));

    locked.heal();
    home.run(&["init", "--write", "--server", "locked"]).await.exits(0).says("guarded");
    assert!(home.read("surecall.toml").contains("[servers.locked.tools.refund]"));
}

#[tokio::test]
async fn an_existing_config_is_only_added_to_and_keeps_its_names() {
    let (home, desk) = (Home::new(), MockServer::help_desk());
    let mine = "# mine\n[servers.desk]\ncommand = ['another-desk']";
    home.write("surecall.toml", mine);
    home.write(CLIENT, json!({"mcpServers": {"desk": {"url": desk.listen().await}}}).to_string());

    home.run(&["init"]).await.exits(0).says("\"desk-2\"");
    let config = home.read("surecall.toml");
    assert!(config.starts_with(mine) && config.contains("[servers.desk-2]"), "{config}");
    home.run(&["init", "--write"]).await.exits(0).says("\"desk-2\"");
    assert_eq!(home.read("surecall.toml"), config);
}

#[tokio::test]
async fn odd_names_stay_names() {
    let name = "a\"]\n[servers.b]\u{1b}";
    let (home, desk) = (Home::new(), MockServer::new().with_tool(MockTool::write(name)));
    home.write(CLIENT, json!({"mcpServers": {"my desk.é": {"url": desk.listen().await}}}).to_string());

    assert!(!home.run(&["init", "--write"]).await.exits(0).out.contains('\u{1b}'));
    let checkups = home.run(&["doctor", "--json"]).await.exits(0).json();
    assert_eq!((&checkups[0]["id"], &checkups[0]["tools"][0]["name"]), (&json!("my desk.é"), &json!(name)));
}

#[tokio::test]
async fn a_file_that_cannot_be_used_gets_its_cause_and_nothing_is_written() {
    let deep = "[".repeat(100_000);
    for (name, text, said) in [
        ("a.json", "{\n\"mcpServers\": {\"a\": {} \"b\": {}}}", "line 2"),
        ("a.json", "{“mcpServers”: {}}", "curly quotes"),
        ("a.json", "```json\n{}\n```", "Markdown fence"),
        ("a.toml", "model\u{a0}= 'x'", "invisible space"),
        ("a.json", "", "has no MCP servers"),
        ("a.json", "[]", "has no MCP servers"),
        ("a.json", &deep, "cannot read"),
        ("a.toml", "[mcp_servers.a]\ntoken = hunter2", "line 2"),
    ] {
        let home = Home::new();
        home.write(name, text);
        let ran = home.run(&["init", name, "--write"]).await.exits(2).says(said);
        assert!(!ran.err.contains(SECRET) && !home.path("surecall.toml").exists());
    }
    Home::new().run(&["init"]).await.exits(2).says("found no MCP client");
    Home::new().run(&["init", "none.json"]).await.exits(2).says("cannot read none.json");
}

#[tokio::test]
async fn undo_keeps_a_secret_that_was_renewed_since() {
    let (home, desk) = (Home::new(), MockServer::help_desk());
    let remote = json!({"url": desk.listen().await, "headers": {"X-Magic": SECRET}});
    let before = json!({"mcpServers": {"local": needing_secrets(&desk).await, "remote": remote}}).to_string();
    home.write(CLIENT, &before);
    home.run(&["init", "--write"]).await.exits(0);

    home.write(CLIENT, home.read(CLIENT).replace(SECRET, "renewed"));
    home.run(&["init", "--undo"]).await.exits(0);
    assert_eq!(parsed(&home.read(CLIENT)), parsed(&before.replace(SECRET, "renewed")));
}

#[tokio::test]
async fn undo_names_a_proxy_that_it_leaves() {
    let home = Home::new();
    let entry = json!({"command": "surecall", "args": ["proxy", "--", "desk"]});
    home.write(CLIENT, json!({"mcpServers": {"desk": entry}}).to_string());
    home.run(&["init", "--undo"]).await.exits(0).says("take the proxy out by hand");
}

#[tokio::test]
async fn a_header_is_not_lost_to_a_server_that_the_config_has_without_it() {
    let (home, desk) = (Home::new(), MockServer::help_desk());
    let url = desk.listen().await;
    home.write("surecall.toml", format!("[servers.desk]\nurl = '{url}'\n"));
    let entry = json!({"url": url, "headers": {"X-Tenant": "staging"}});
    home.write(CLIENT, json!({"mcpServers": {"desk": entry}}).to_string());

    home.run(&["init", "--write"]).await.exits(0);
    create_ticket_through(&home, &parsed(&home.read(CLIENT))["mcpServers"]["desk"]).await;
    assert_eq!(desk.requests("create_ticket")[0].header("x-tenant"), Some("staging"));
}

#[tokio::test]
async fn a_command_keeps_a_variable_that_another_server_signs_in_with() {
    let (home, desk) = (Home::new(), MockServer::help_desk());
    let other = format!("[servers.other]\nurl = '{}'\nbearer_token_env = 'MAGIC'\n", desk.listen().await);
    home.write("surecall.toml", other);
    home.write(CLIENT, json!({"mcpServers": {"desk": needing_secrets(&desk).await}}).to_string());

    home.run(&["init", "--write"]).await.exits(0);
    create_ticket_through(&home, &parsed(&home.read(CLIENT))["mcpServers"]["desk"]).await;
}

#[tokio::test]
async fn a_projects_server_is_tried_only_once_its_file_is_named() {
    for file in [".mcp.json", ".cursor/mcp.json", ".vscode/mcp.json"] {
        let (home, desk) = (Home::new(), MockServer::help_desk());
        home.write(file, json!({"mcpServers": {"desk": {"url": desk.listen().await}}}).to_string());

        home.run(&["init", "--write"]).await.exits(0).says("if you trust it, name it");
        assert!(desk.log().is_empty(), "{file}");

        home.run(&["init", file, "--write"]).await.exits(0);
        home.run(&["init"]).await.exits(0).says("guarded already");
        home.run(&["init", "--undo"]).await.exits(0).says("restored");
    }
}

#[tokio::test]
async fn a_proxy_is_known_under_any_name() {
    let (home, desk) = (Home::new(), MockServer::help_desk());
    home.write(CLIENT, json!({"mcpServers": {"desk": {"url": desk.listen().await}}}).to_string());
    home.run(&["init", "--write"]).await.exits(0);

    home.write(CLIENT, home.read(CLIENT).replace(env!("CARGO_BIN_EXE_surecall"), "/opt/guard"));

    home.run(&["init"]).await.exits(0).says("guarded already");
    home.run(&["init", "--undo"]).await.exits(0).says("restored");
}
