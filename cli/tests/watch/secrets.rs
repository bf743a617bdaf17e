//! Plants a mark in tokens, headers, URLs, arguments, results and paths, and looks for it everywhere that
//! is not the caller's own answer.

use std::{path::Path, time::Duration};

use serde_json::json;
use surecall::{Call, Ledger, RetryPolicy, Surecall, Tool, config::Config, watch::Receiver};
use surecall_testkit::{MockOAuth, MockServer, Script};

use crate::{KEEP_NOTICES, Site, telemetry::Collector};

const MARK: &str = "PLANTED";

/// Every way that a server's or a gateway's own words can come back.
fn mishaps() -> Vec<Script> {
    let challenge = |error| format!(r#"Bearer error="{error}", error_description="{MARK}", realm="{MARK}""#);
    let said = json!([{"type": "text", "text": MARK}]);
    vec![
        Script::result(json!({"content": said, "structuredContent": {"id": MARK, "count": MARK, MARK: 1}})),
        Script::result(json!({"content": said, "resultType": MARK})),
        Script::result(json!({"content": said, "_meta": {"approval_status": "pending", "why": MARK}})),
        Script::tool_error(MARK),
        Script::rpc_error(-32602, MARK),
        Script::rpc_error(-32000, MARK),
        Script::http(200).header("content-type", "application/json").body(format!("{{\"{MARK}\": {MARK}")),
        Script::http(200).header("content-type", &format!("text/{MARK}")).body(MARK),
        Script::http(307).header("location", &format!("/{MARK}?next={MARK}")),
        Script::http(403).header("www-authenticate", &challenge("insufficient_scope")).body(MARK),
        Script::http(401).header("www-authenticate", &challenge("invalid_token")).body(MARK),
        Script::http(502).header("set-cookie", MARK).body(format!("<html>{MARK}</html>")),
        Script::reset().after_commit().after_notifying("notifications/message", json!({"data": MARK})),
    ]
}

/// What has been shown or kept, each with where it was found.
#[derive(Default)]
struct Haul(Vec<(String, String)>);

impl Haul {
    fn add(&mut self, place: impl std::fmt::Debug, bytes: impl AsRef<[u8]>) {
        self.0.push((format!("{place:?}"), String::from_utf8_lossy(bytes.as_ref()).into()));
    }

    fn add_files(&mut self, folder: &Path) {
        for path in std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
            if path.is_dir() {
                self.add_files(&path)
            } else {
                self.add(path.file_name(), std::fs::read(&path).unwrap())
            }
        }
    }

    fn assert_lacks(&self, secret: &str) {
        let lines =
            self.0.iter().flat_map(|(place, text)| text.split(['\n', '\0']).map(move |line| (place, line)));
        let leaks: Vec<_> =
            lines.filter(|(_, line)| line.to_lowercase().contains(&secret.to_lowercase())).collect();
        assert!(leaks.is_empty(), "{leaks:#?}");
    }

    fn assert_has(&self, expected: &str) {
        assert!(self.0.iter().any(|(_, text)| text.contains(expected)), "nothing shows `{expected}`");
    }
}

#[tokio::test]
async fn no_log_event_notice_span_or_metric_holds_a_secret() {
    let (oauth, collector) = (MockOAuth::start().await, Collector::start().await);
    let desk = MockServer::help_desk().protected_by(&oauth);
    let (url, tokens) = (desk.listen().await, oauth.issue("tickets"));
    let mut site = Site::new(&format!(
        "{KEEP_NOTICES}
        [[notify]]
        command = ['sh', '-c', 'env -u PWD > environment.txt']
        [servers.desk]
        url = '{url}?key={MARK}'
        headers = {{ x-api-key = '{MARK}' }}
        retry.attempts = 1
        oauth = {{ token_url = '{}', client_id = 'bot', access_token_env = 'ACCESS', refresh_token_env = 'REFRESH' }}
        tools.create_ticket.verify = {{ tool = 'find_ticket', arguments.title = '{{/arguments/title}}', expect = {{ '/structuredContent/found' = true }}, settle = '1ms' }}
        tools.refund.verify = {{ file = '{{/arguments/title}}', settle = '1ms' }}
        [servers.gone]
        command = ['/no/{MARK}-place/server', '--key={MARK}']
        env.KEY = '{MARK}'",
        oauth.token_url(),
    ));
    site.variables = vec![
        ("RUST_LOG", "trace".into()),
        ("OTEL_EXPORTER_OTLP_ENDPOINT", collector.url.clone()),
        ("ACCESS", tokens.access),
        ("REFRESH", tokens.refresh),
    ];
    let mut shown = Haul::default();
    let mut call = async |server, tool, number: usize| {
        let arguments =
            json!({"title": format!("{MARK}-{number}"), MARK: format!("/home/{MARK}")}).to_string();
        let output = site
            .run(&["call", tool, &arguments, "--server", server, "--user", MARK, "--operation", &arguments])
            .await;
        assert_ne!(output.status.code(), Some(2), "{}", String::from_utf8_lossy(&output.stderr));
        shown.add((tool, number), output.stderr);
    };
    oauth.expire_access_tokens();
    call("gone", "echo", 0).await;
    call("desk", "refund", 1).await;
    desk.once("count_tickets", mishaps().remove(0));
    call("desk", "count_tickets", 2).await;
    for (script, number) in mishaps().into_iter().zip(10..) {
        desk.always("create_ticket", script);
        call("desk", "create_ticket", number).await;
    }
    oauth.revoke();
    call("desk", "echo", 3).await;

    let incidents = site.json(&["incidents", "list", "--all"]).await;
    let shows =
        incidents.as_array().unwrap().iter().map(|it| vec!["incidents", "show", it["id"].as_str().unwrap()]);
    let lists = [
        vec!["incidents", "list", "--all"],
        vec!["operations", "list"],
        vec!["report"],
        vec!["events", "export"],
    ];
    for command in shows.chain(lists) {
        let output = site.run(&[&command[..], &["--json"]].concat()).await;
        shown.add(command, [output.stdout, output.stderr].concat());
    }
    shown.add("a receiver's environment", site.read("environment.txt"));
    shown.add("notices", site.read("notices.jsonl"));
    for signal in ["traces", "metrics"] {
        shown.add(signal, collector.bodies(signal).concat());
    }
    for expected in
        ["health event", "spawn_failed", "incident.opened", "tools/call create_ticket", "surecall.calls"]
    {
        shown.assert_has(expected);
    }
    assert!(oauth.refreshes() > 0 && desk.calls("create_ticket") >= mishaps().len());
    for secret in oauth.issued().into_iter().flat_map(|tokens| [tokens.access, tokens.refresh]) {
        shown.assert_lacks(&secret);
    }
    // The state holds the tokens, in files that only their owner can read, and nothing else of all this.
    shown.add_files(&site.folder.path().join("state"));
    shown.assert_lacks(MARK);
}

#[tokio::test]
async fn no_error_text_or_debug_output_holds_a_secret() {
    let (desk, state) = (MockServer::help_desk(), tempfile::Builder::new().prefix(MARK).tempdir().unwrap());
    let (url, mut shown) = (format!("{}?key={MARK}", desk.listen().await), Haul::default());
    let receiver = Receiver::signed_webhook(&format!("https://hooks.example/{MARK}"), MARK).unwrap();
    let config = Config::parse(
        &format!("state = 'postgres://bot:{MARK}@db.example'\nservers.desk.url = '{url}'"),
        state.path(),
    );
    let builder = Surecall::http(&url, Ledger::open(&state).unwrap()).timeout(Duration::from_secs(60));
    let builder = builder.tool("create_ticket", Tool::write().idempotency_key("/arguments/request_id"));
    shown.add("settings", format!("{receiver:?} {config:?} {builder:?}"));
    let server = builder.retry(RetryPolicy { attempts: 1, ..Default::default() }).build().unwrap();
    shown.add("handle", format!("{server:?} {:?}", server.ledger()));

    for (script, number) in mishaps().into_iter().zip(0..) {
        desk.always("create_ticket", script);
        let mut call =
            Call::tool("create_ticket", json!({"title": format!("{MARK}-{number}"), "request_id": MARK}));
        call.caller_mut().user = Some(MARK.into());
        let outcome = server.run(call.clone()).await;
        shown.add(number, format!("{call:?} {:?} {outcome:?} {}", call.caller(), json!(outcome.verdict())));
        if let Err(setback) = outcome.into_result() {
            let chain =
                std::iter::successors(Some(&setback as &dyn std::error::Error), |error| error.source());
            chain.for_each(|error| shown.add(number, format!("{error} {error:?}")));
        }
    }
    shown.add("operations", format!("{:?}", server.ledger().operations_in_doubt().await));

    desk.stop().await;
    for unreachable in [
        Surecall::http(&url, Ledger::memory()),
        Surecall::stdio([format!("/no/{MARK}-place/server")], Ledger::memory()),
    ] {
        let error = unreachable.connect().await.unwrap_err();
        shown.add("connect", format!("{error} {error:?}"));
    }
    std::fs::write(state.path().join("file"), "").unwrap();
    let error = Ledger::open(state.path().join("file")).unwrap_err();
    shown.add("ledger", format!("{error} {error:?}"));
    shown.assert_has("Uncertain");
    shown.assert_lacks(MARK);
}
