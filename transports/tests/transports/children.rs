//! Child processes: their noise, their death and their end.

use std::{fs, process::Command};

use serde_json::json;
use surecall_health_core::{Call, Code, Delivery};
use surecall_testkit::{MockServer, Script};
use surecall_transports::Stdio;
use tempfile::tempdir;

use crate::support::*;

/// Runs `prelude` in a shell, which then becomes the server.
async fn launched(desk: &MockServer, prelude: &str) -> Stdio {
    let script = format!("{prelude}\nexec \"$@\"");
    Stdio::new("bash", ["-c".into(), script, "launcher".into()].into_iter().chain(desk.command().await))
}

#[tokio::test]
async fn command_that_cannot_start_is_named_without_its_path() {
    let dir = tempdir().unwrap();
    fs::write(dir.path().join("notes"), "").unwrap();
    for (transport, cause) in [
        (Stdio::new(dir.path().join("nowhere"), [""; 0]), "cannot start `nowhere`: command not found"),
        (
            Stdio::new("cat -u", [""; 0]),
            "cannot start `cat -u`: command not found; give the program and each",
        ),
        (Stdio::new(dir.path().join("notes"), [""; 0]), "cannot start `notes`: permission denied"),
        (
            Stdio::new("cat", [""; 0]).current_dir(dir.path().join("gone")),
            "cannot start `cat`: its working folder",
        ),
    ] {
        let attempt = transport.send(create()).await;
        assert_eq!(attempt.ending(), (Delivery::NotSent, Code::SpawnFailed));
        assert!(attempt.fault().cause.starts_with(cause), "{}", attempt.fault());
    }
}

#[tokio::test]
async fn last_words_of_a_child_go_to_the_caller_and_not_into_the_cause() {
    let script = "yes chatter | head -c 1000000 >&2; echo 'API_KEY is not set' >&2; exit 3";
    let attempt = Stdio::new("sh", ["-c", script]).send(create()).await;
    assert_eq!(attempt.ending(), (Delivery::NotSent, Code::ConnectionLost));
    let (cause, said) = (&attempt.fault().cause, attempt.fault().said.as_ref().unwrap());
    assert_eq!(cause, "the server `sh` ended (exit status: 3)");
    assert!(said.ends_with("API_KEY is not set") && said.len() <= 2048);
}

#[tokio::test]
async fn banners_logs_and_a_flood_on_stderr_do_not_disturb_calls() {
    let desk = MockServer::help_desk();
    let transport = launched(&desk, "echo 'Server 1.0 ready'; head -c 1000000 /dev/zero >&2").await;
    let noise = "\n{\"level\":\"info\",\"id\":{id}}\n[info] sent {\"jsonrpc\":\"2.0\",\"id\":{id}}\n";
    desk.once("echo", Script::result(json!({"ok": true})).after_raw(noise).after_raw(&b"\xff\xfe\n"[..]));
    assert_eq!(transport.send(echo()).await.result(), json!({"ok": true}));
}

#[tokio::test]
async fn answer_is_matched_however_its_line_is_written() {
    let desk = MockServer::help_desk();
    let transport = over_stdio(&desk).await;
    for line in [
        "{\"jsonrpc\":\"2.0\",\"id\":\"{id}\",\"result\":{}}\n",
        "\u{feff}{\"result\":{},\"jsonrpc\":\"2.0\",\"id\":{id}}\r\n",
        "{\"jsonrpc\":\"2.0\",\"id\":{id}.0,\"result\":{}}\n",
        "[{\"jsonrpc\":\"2.0\",\"id\":{id},\"result\":{}}]\n",
    ] {
        desk.once("echo", Script::hang().after_raw(line));
        assert_eq!(transport.send(echo()).await.result(), json!({}), "{line}");
    }
}

#[tokio::test]
async fn unusable_answer_settles_its_own_call_and_no_other() {
    let desk = MockServer::help_desk();
    let transport = over_stdio(&desk).await.max_message_size(1024);
    desk.once("create_ticket", Script::answer().after_release());
    let bystander = transport.begin(create());
    desk.until(|desk| desk.calls("create_ticket") == 1).await;
    let id_last =
        |value: &str| format!("{{\"result\":{{\"a\":{value}}},\"jsonrpc\":\"2.0\",\"id\":{{id}}}}\n");
    for (line, code) in [
        (id_last(&format!("\"{}\"", "x".repeat(1 << 20))), Code::TooLarge),
        (id_last(&format!("{}{}", "[".repeat(200), "]".repeat(200))), Code::TooLarge),
        (id_last("NaN"), Code::NoAnswer),
    ] {
        desk.once("echo", Script::hang().after_raw(line));
        assert_eq!(transport.send(echo()).await.ending(), (Delivery::Unknown, code));
    }
    desk.release();
    bystander.await.unwrap().result();
}

#[tokio::test]
async fn parse_error_without_an_id_settles_the_only_call_as_unknown() {
    let desk = MockServer::help_desk();
    let error = json!({"jsonrpc": "2.0", "id": null, "error": {"code": -32700, "message": "Parse error"}});
    desk.once("echo", Script::hang().after_raw(format!("{error}\n")));
    assert_eq!(over_stdio(&desk).await.send(echo()).await.ending(), (Delivery::Unknown, Code::NoAnswer));
}

#[tokio::test]
async fn death_settles_every_call_even_while_a_grandchild_holds_the_pipes() {
    let (desk, dir) = (MockServer::help_desk(), tempdir().unwrap());
    let transport = launched(&desk, "sleep 600 & echo $! > grandchild").await.current_dir(dir.path());
    desk.once("create_ticket", Script::hang().after_commit());
    let write = transport.begin(create());
    desk.until(|desk| desk.effects("create_ticket") == 1).await;
    desk.once("echo", Script::reset());
    for attempt in [transport.send(echo()).await, write.await.unwrap()] {
        assert_eq!(attempt.ending(), (Delivery::Unknown, Code::ConnectionLost));
    }
    eventually(|| !is_alive(&dir.path().join("grandchild"))).await;
    transport.send(echo()).await.result();
    assert_eq!((desk.sessions(), desk.calls("create_ticket")), (2, 1));
}

#[tokio::test]
async fn child_that_keeps_dying_is_restarted_ever_more_slowly() {
    let desk = MockServer::help_desk();
    desk.always("echo", Script::reset());
    let transport = over_stdio(&desk).await;
    for _ in 0..5 {
        transport.send(echo()).await.fault();
    }
    let (starts, deaths) = (desk.requests("initialize"), desk.requests("echo"));
    for (restart, least) in [(2, 100), (3, 200), (4, 400)] {
        assert!((starts[restart].at - deaths[restart - 1].at).as_millis() >= least, "restart {restart}");
    }
}

#[tokio::test]
async fn calls_do_not_queue_up_behind_the_restarts_of_a_child_that_cannot_start() {
    let dir = tempdir().unwrap();
    let script = "echo >> starts; echo 'API_KEY is not set' >&2; exit 3";
    let transport = Stdio::new("sh", ["-c", script]).current_dir(dir.path());
    for _ in 0..20 {
        let attempt = transport.send(create()).await;
        assert_eq!(attempt.ending(), (Delivery::NotSent, Code::ConnectionLost));
        assert_eq!(attempt.fault().said.as_deref(), Some("API_KEY is not set"));
    }
    assert!(fs::read(dir.path().join("starts")).unwrap().len() < 20);
}

#[tokio::test]
async fn server_of_both_eras_that_is_slow_to_start_is_still_spoken_to_in_the_callers() {
    let desk = MockServer::help_desk();
    let introduction = json!({"supportedVersions": [MODERN], "capabilities": {}, "instructions": "modern"});
    desk.always("server/discover", Script::result(introduction));
    let transport = launched(&desk, "sleep 2.5").await;
    let found = transport.send(modern(request("server/discover", json!({})))).await.result();
    assert_eq!(found["instructions"], "modern");
}

#[tokio::test]
async fn whole_group_ends_on_close_and_on_drop_even_if_it_ignores_the_request() {
    for closes in [true, false] {
        let (desk, dir) = (MockServer::help_desk(), tempdir().unwrap());
        let stubborn = "trap '' TERM; echo $$ > child; sleep 600 & echo $! > grandchild; \"$@\"; wait";
        let transport = launched(&desk, stubborn).await.current_dir(dir.path());
        transport.send(echo()).await.result();
        let pids = ["child", "grandchild"].map(|name| dir.path().join(name));
        assert!(pids.iter().all(|pid| is_alive(pid)));
        let _kept = if closes {
            transport.send(Call::close()).await.result();
            Some(transport)
        } else {
            drop(transport);
            None
        };
        eventually(|| !pids.iter().any(|pid| is_alive(pid))).await;
    }
}

#[tokio::test]
async fn group_ends_with_the_runtime() {
    let (desk, dir) = (MockServer::help_desk(), tempdir().unwrap());
    let transport = launched(&desk, "sleep 600 & echo $! > grandchild").await.current_dir(dir.path());
    let used = transport.clone();
    let run = move || {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        runtime.block_on(async { used.send(echo()).await }).result();
    };
    tokio::task::spawn_blocking(run).await.unwrap();
    eventually(|| !is_alive(&dir.path().join("grandchild"))).await;
    transport.send(echo()).await.result();
}

#[tokio::test]
async fn child_gets_its_own_variables_and_not_the_withheld_ones() {
    // Cargo sets these two for every test.
    let script = r#"echo "$GIVEN/${CARGO_PKG_NAME-withheld}/${CARGO_PKG_VERSION:+inherited}" >&2"#;
    let transport = Stdio::new("sh", ["-c", script]).env("GIVEN", "given").without_env(["CARGO_PKG_NAME"]);
    assert_eq!(transport.send(echo()).await.fault().said.as_deref(), Some("given/withheld/inherited"));
}

#[tokio::test]
async fn child_does_not_inherit_our_own_variables() {
    const NAME: &str = "children::child_does_not_inherit_our_own_variables";
    if std::env::var_os("SURECALL_SECRET").is_none() {
        // A test cannot set a variable of its own process safely, so it runs itself again.
        let mut again = Command::new(std::env::current_exe().unwrap());
        let output = again.args(["--exact", NAME]).env("SURECALL_SECRET", "s3cret").output().unwrap();
        return assert!(String::from_utf8_lossy(&output.stdout).contains("ok. 1 passed"));
    }
    let transport = Stdio::new("sh", ["-c", r#"echo "${SURECALL_SECRET-withheld}" >&2"#]);
    assert_eq!(transport.send(echo()).await.fault().said.as_deref(), Some("withheld"));
}

#[cfg(unix)]
#[tokio::test]
async fn calls_to_a_child_that_does_not_read_stay_unsent() {
    let hello = r#"{"jsonrpc":"2.0","id":1,"result":{"protocolVersion":"2025-11-25"}}"#;
    let transport = Stdio::new("sh", ["-c", r#"read -r _; echo "$0"; exec sleep 90"#, hello]);
    transport.send(request("initialize", json!({}))).await.result();
    let arguments = surecall_health_core::Json::from(json!({"text": "x".repeat(9 << 20)}));
    let calls = [(); 3].map(|()| Call::tool("echo", arguments.clone()));
    let open = calls.clone().map(|call| transport.begin(call));
    // One is being written, and one is queued.
    eventually(|| calls[2].signals().is_unsent()).await;
    calls[2].signals().cancel();
    let [.., held_back] = open;
    assert_eq!(held_back.await.unwrap().ending(), (Delivery::NotSent, Code::Cancelled));
}

#[tokio::test]
async fn subscription_that_the_server_cancels_ends() {
    let desk = MockServer::help_desk().with_revision(MODERN);
    let notice = r#"{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":{id}}}"#;
    desk.once("subscriptions/listen", Script::hang().after_raw(format!("{notice}\n")));
    let listen = modern(request("subscriptions/listen", json!({"notifications": {}})));
    assert_eq!(over_stdio(&desk).await.send(listen).await.ending().1, Code::ConnectionLost);
}
