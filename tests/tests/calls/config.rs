//! The config file, as people write and save it.

use surecall::{Error, config::Config};
use surecall_testkit::Script;

use super::*;

const SERVER: &str = "state = \"state\"\n[servers.desk]\nurl = \"http://127.0.0.1:9/mcp\"\n";

#[tokio::test]
async fn each_mistake_is_named_with_its_fix() {
    let rows = [
        ("timout = \"5s\"", &["line 4", "`timout`", "did you mean `timeout`"][..]),
        ("retry = { atempts = 2 }", &["line 4", "did you mean `attempts`"]),
        ("timeout = \"5 fortnights\"", &["line 4", "not a duration"]),
        ("timeout = 5", &["line 4", "\"30s\""]),
        ("timeout = \"5M\"", &["line 4", "not a duration"]),
        ("timeout = \"0s\"", &["zero"]),
        ("timeout = “5s”", &["line 4", "curly quotes"]),
        ("retry = { attempts = 0 }", &["use 1"]),
        ("max_message_size = \"lots\"", &["line 4", "64 MiB"]),
        ("bearer_token_env = \"SURECALL_TEST_UNSET\"", &["SURECALL_TEST_UNSET", "not set"]),
        ("tools.refund.effect = \"wirte\"", &["line 4", "did you mean `write`"]),
        ("tools.refund.identity = [\"order\"]", &["line 4", "\"/order\""]),
        ("tools.refund.identity = [\"/arguments/order\"]", &["refund", "\"/order\""]),
        ("tools.refund.idempotency_key = \"/request_id\"", &["refund", "\"/arguments/request_id\""]),
        ("results = [{ at = \"/a\", matches = \"(\", means = \"failure\" }]", &["bad pattern"]),
    ];
    for (line, words) in rows {
        let folder = tempfile::tempdir().unwrap();
        let built =
            Config::parse(&format!("{SERVER}{line}"), folder.path()).and_then(|it| it.builder(None)?.build());
        let Err(Error::Config(message)) = built else { panic!("{line} was taken") };
        assert!(words.iter().all(|word| message.contains(word)), "{line}: {message}");
    }
}

#[test]
fn server_is_picked_by_name_or_by_being_the_only_one() {
    let two = Config::parse(&format!("{SERVER}[servers.shop]\ncommand = [\"shop\"]"), ".").unwrap();
    assert!(two.pick(None).unwrap_err().to_string().contains("desk, shop"));
    assert!(two.pick(Some("dsek")).unwrap_err().to_string().contains("did you mean `desk`"));
    assert_eq!(Config::parse(SERVER, ".").unwrap().pick(None).unwrap(), "desk");
}

#[test]
fn file_reads_the_same_however_windows_saved_it() {
    let crlf = format!("\u{feff}{}", SERVER.replace('\n', "\r\n"));
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("surecall.toml");
    for bytes in [crlf.clone().into_bytes(), crlf.encode_utf16().flat_map(u16::to_le_bytes).collect()] {
        std::fs::write(&path, bytes).unwrap();
        assert_eq!(
            Config::load(&path).unwrap().state().unwrap(),
            folder.path().join("state").to_str().unwrap()
        );
    }
    std::fs::write(&path, b"agent = \"Ren\xe9e\"").unwrap();
    assert!(Config::load(&path).unwrap_err().to_string().contains("save it as UTF-8"));
}

#[tokio::test]
async fn settings_reach_the_stack_even_when_the_server_is_given_by_its_url() {
    let server = MockServer::help_desk();
    let (url, folder) = (server.listen().await, tempfile::tempdir().unwrap());
    let text = format!(
        r#"
        state = "state"
        [servers.desk]
        url = "{url}"
        retry = {{ attempts = 2 }}
        tools.refund.enabled = false
        [servers.desk.tools.create_ticket]
        idempotency_key = "/arguments/request_id"
        retry = {{ deadline = "1m" }}
        verify = {{ tool = "find_ticket", arguments = {{ title = "{{/arguments/title}}" }}, expect = {{ "/structuredContent/found" = true }} }}
        "#
    );
    let desk =
        Config::parse(&text, folder.path()).unwrap().builder_for_url(&url).unwrap().connect().await.unwrap();
    server.always(CREATE, Script::reset().after_commit());
    assert_eq!(told(&desk.run(create()).await), "verified - applied");
    assert_eq!((server.calls(CREATE), server.effects(CREATE)), (2, 1));
    assert_eq!(told(&desk.call("refund", json!({})).await), "failed tool_disabled none");
}
