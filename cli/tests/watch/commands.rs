use serde_json::{Value, json};
use surecall_testkit::{MockServer, Script};

use crate::{KEEP_NOTICES, Site};

async fn site(desk: &MockServer) -> Site {
    Site::new(&format!("servers.desk.url = '{}'\n{KEEP_NOTICES}", desk.listen().await))
}

#[tokio::test]
async fn short_lived_calls_share_an_incident_that_a_person_closes() {
    let desk = MockServer::help_desk();
    let site = site(&desk).await;
    assert_eq!(site.text(&["incidents", "list"]).await, "No incidents.\n");
    let challenge = r#"Bearer error="insufficient_scope", scope="tickets:write""#;
    desk.always("create_ticket", Script::http(403).header("www-authenticate", challenge));
    for _ in 0..3 {
        assert_eq!(site.run(&["call", "create_ticket"]).await.status.code(), Some(1));
    }

    let listed = site.json(&["incidents", "list"]).await;
    let [row] = &listed.as_array().unwrap()[..] else { panic!("{listed}") };
    assert_eq!(json!([row["layer"], row["calls"], row["state"]]), json!(["authorization", 3, "open"]));
    let id = row["id"].as_str().unwrap();
    let table = site.text(&["incidents", "list"]).await;
    assert!([id, "bot", "3 calls", "scope_administrator"].iter().all(|cell| table.contains(cell)), "{table}");
    assert!(site.text(&["incidents", "show", id]).await.contains("grant the scope `tickets:write`"));
    assert_eq!(
        site.json(&["incidents", "show", id, "--attempts", "2"]).await["attempts"].as_array().unwrap().len(),
        2
    );

    let closed = site.json(&["incidents", "close", id, "--by", "ada", "--reason", "granted"]).await;
    assert_eq!(closed["closed"], json!({"by": "ada", "reason": "granted"}));
    assert_eq!(site.json(&["incidents", "list"]).await, json!([]));
    assert_eq!(site.json(&["incidents", "list", "--all"]).await[0]["verification"], "human");
    assert_eq!(site.run(&["incidents", "show", "inc-none"]).await.status.code(), Some(1));

    let kind = |line| serde_json::from_str::<Value>(line).unwrap()["type"].take();
    let notices = site.read("notices.jsonl");
    assert_eq!(Vec::from_iter(notices.lines().map(kind)), ["incident.opened", "incident.cleared"]);
}

#[tokio::test]
async fn an_export_gives_the_same_report_however_it_was_saved() {
    let desk = MockServer::help_desk();
    let mut site = site(&desk).await;
    desk.once("echo", Script::rpc_error(-32000, "no"));
    for run in ["one", "one", "two", "two"] {
        site.variables = vec![("SURECALL_RUN", run.into())];
        site.run(&["call", "echo"]).await;
    }
    let report = site.json(&["report"]).await;
    let echo = &report["tools"][0];
    assert_eq!(
        json!([echo["tool"], echo["calls"], echo["envelope_rate"], echo["verified_rate"]]),
        json!(["echo", 4, 0.75, 0.0])
    );
    assert!(site.text(&["report", "--since", "1h"]).await.contains("75.0%"));
    assert_eq!(site.text(&["report", "--since", "2999-01-01"]).await, "No calls.\n");
    let one = site.json(&["report", "--run", "one"]).await;
    assert_eq!(json!([one["total"]["calls"], one["total"]["failures"]["execution"]]), json!([2, 1]));

    let export = site.text(&["events", "export"]).await;
    let windows = format!("\u{feff}{}\r\n", export.replace('\n', " \r\n"));
    let utf16 = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let file = site.folder.path().join("events.jsonl");
    for saved in [export.trim_end().into(), windows.into_bytes(), utf16] {
        std::fs::write::<_, Vec<u8>>(&file, saved).unwrap();
        assert_eq!(site.json(&["report", "--from", "events.jsonl"]).await, report);
    }
    assert_eq!(site.json(&["report", "--from", "events.jsonl", "--run", "one"]).await, one);

    for (tail, problem) in [
        (r#"{"at":"#, "line 5 is cut short"),
        ("{}", "line 5 is JSON, but not"),
        ("a,b", "line 5 is not JSON"),
    ] {
        std::fs::write(&file, format!("{export}{tail}")).unwrap();
        let refused = site.run(&["report", "--from", "events.jsonl"]).await;
        assert!(
            refused.status.code() == Some(2) && String::from_utf8_lossy(&refused.stderr).contains(problem),
            "{refused:?}"
        );
    }
}
