//! Each kind of verifier from the config file, through the whole stack, against a tool that lies once.

#![cfg(unix)]

use std::{fs, path::Path};

use serde_json::json;
use surecall::{Effect, Status, Surecall, Verdict, config::Config};
use surecall_testkit::{MockServer, MockTool, Script};

const OLD: &str = r#"{"rev": "v1"}"#;
const NEW: &str = r#"{"rev": "v2"}"#;

/// A server whose `publish` replaces the file `live` in `folder`, guarded by the `verify` table.
async fn guarded(folder: &Path, verify: &str) -> (MockServer, Surecall) {
    let live = folder.join("live");
    fs::write(&live, OLD).unwrap();
    let (written, read) = (live.clone(), live.clone());
    let server = MockServer::new()
        .with_tool(MockTool::write("publish").returning(move |_| {
            fs::write(&written, NEW).unwrap();
            json!({"rev": "v2"})
        }))
        .with_tool(
            MockTool::read("current")
                .returning(move |_| fs::read_to_string(&read).unwrap().parse::<surecall::Json>().unwrap()),
        );

    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let verify = verify.replace("WEB", &format!("http://{}", listener.local_addr().unwrap()));
    let site = axum::Router::new().fallback(async move || fs::read(&live).unwrap());
    tokio::spawn(axum::serve(listener, site).into_future());

    let url = server.listen().await;
    let text = format!(
        "state = 'state'\n[servers.s]\nurl = '{url}'\n[servers.s.tools.publish.verify]\nsettle = '0s'\n{verify}"
    );
    let guarded = Config::parse(&text, folder).unwrap().builder(None).unwrap().connect().await.unwrap();
    (server, guarded)
}

async fn publish(guarded: &Surecall) -> Verdict {
    guarded.call("publish", json!({"rev": "v2", "text": NEW})).await.verdict().clone()
}

const FILE: &str = "file = 'live', content = '{/arguments/text}'";
const GREP: &str = "command = ['grep', '-q', '{/arguments/rev}', 'live']";

#[tokio::test]
async fn a_false_success_fails_and_a_lost_reply_is_verified() {
    for (verify, method) in [
        ("tool = 'current'\nexpect = { '/content/0/text/rev' = '{/arguments/rev}' }".into(), "read_back"),
        ("file = 'live'\nincludes = '{/arguments/rev}'".into(), "file"),
        ("http = 'WEB/x'\nexpect = { '/rev' = '{/arguments/rev}' }".into(), "http"),
        ("deployment = 'WEB'\nrevision = { '/rev' = '{/arguments/rev}' }".into(), "deployment"),
        (GREP.into(), "command"),
        (format!("all = [{{ {FILE} }}, {{ {GREP} }}]"), "file+command"),
        (format!("any = [{{ file = 'none' }}, {{ {GREP} }}]"), "command"),
    ] {
        let folder = tempfile::tempdir().unwrap();
        let (server, guarded) = guarded(folder.path(), &verify).await;

        server.once("publish", Script::result(json!({"content": []})));
        assert_eq!(publish(&guarded).await.status, Status::Failed, "{verify}");
        server.once("publish", Script::reset().after_commit());
        let seen = publish(&guarded).await.verification.map(|seen| seen.method);
        assert_eq!((seen.as_deref(), server.effects("publish")), (Some(method), 1), "{verify}");
    }
}

#[tokio::test]
async fn a_record_from_just_before_the_call_does_not_verify_it() {
    let (server, folder) = (MockServer::help_desk(), tempfile::tempdir().unwrap());
    let text = format!(
        "state = 'state'\n[servers.s]\nurl = '{}'\n[servers.s.tools.create_ticket.verify]\ntool = 'find_ticket'\n\
         fresh = '/structuredContent/created_at'\nallowance = '1h'\nsettle = '0s'",
        server.listen().await
    );
    let desk = Config::parse(&text, folder.path()).unwrap().builder(None).unwrap().connect().await.unwrap();
    for (script, status) in [
        (Script::answer(), Status::Verified),
        (Script::pretend(), Status::Unverified),
        (Script::reset(), Status::Uncertain),
    ] {
        server.once("create_ticket", script);
        assert_eq!(desk.call("create_ticket", json!({"title": "Jam"})).await.verdict().status, status);
    }
    assert_eq!((server.calls("create_ticket"), server.effects("create_ticket")), (3, 1));
}

#[tokio::test]
async fn weaker_evidence_gives_a_weaker_verdict() {
    for (verify, status, effect) in [
        ("judge = ['echo', '[0.7]']\ncriteria = ['good']\nbar = 0.6", Status::Verified, Effect::Applied),
        ("judge = ['echo', '[0.7]']\ncriteria = ['good']", Status::Uncertain, Effect::Unknown),
        ("human = true", Status::Uncertain, Effect::Unknown),
        ("result = true\nexpect = { '/structuredContent/rev' = 'v2' }", Status::Unverified, Effect::Applied),
        ("result = true\nexpect = { '/structuredContent/rev' = 'v3' }", Status::Failed, Effect::Unknown),
        ("http = 'WEB'\nexpect = { '/rev' = 'v1' }\ngone = true", Status::Verified, Effect::Applied),
        (&format!("all = [{{ {GREP} }}, {{ file = 'none' }}]"), Status::Failed, Effect::Partial),
    ] {
        let folder = tempfile::tempdir().unwrap();
        let verdict = publish(&guarded(folder.path(), verify).await.1).await;
        assert_eq!((verdict.status, verdict.effect), (status, effect), "{verify}");
    }
}
