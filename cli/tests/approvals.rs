//! `surecall approvals`, through the real binary.

use std::process::Stdio;

use serde_json::{Value, json};
use surecall_testkit::MockServer;
use tempfile::TempDir;
use tokio::{io::AsyncWriteExt, process::Command};

struct Office {
    server: MockServer,
    folder: TempDir,
}

impl Office {
    /// A help desk whose refunds are under a rule with these further `terms`.
    async fn new(terms: &str) -> Self {
        let (server, folder) = (MockServer::help_desk(), tempfile::tempdir().unwrap());
        let url = server.listen().await;
        let config =
            format!("state = 'state'\nservers.desk.url = '{url}'\n[[approvals]]\nserver = 'desk'\n{terms}");
        std::fs::write(folder.path().join("surecall.toml"), config).unwrap();
        Self { server, folder }
    }

    /// The exit code, and all that was printed.
    async fn type_into(&self, line: &str, input: &str) -> (i32, String) {
        let mut command = Command::new(env!("CARGO_BIN_EXE_surecall"));
        command.args(line.split(' ')).current_dir(&self.folder);
        command.env_remove("SURECALL_CONFIG").env("SURECALL_REVIEWER", "alice");
        let mut child =
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        child.stdin.take().unwrap().write_all(input.as_bytes()).await.unwrap();
        let output = child.wait_with_output().await.unwrap();
        (output.status.code().unwrap(), String::from_utf8([output.stdout, output.stderr].concat()).unwrap())
    }

    async fn expect(&self, line: &str, code: i32, words: &str) -> String {
        let (exit, printed) = self.type_into(line, "").await;
        assert!(exit == code && printed.contains(words), "`{line}` exited {exit}:\n{printed}");
        printed
    }

    async fn json(&self, line: &str) -> Value {
        serde_json::from_str(&self.expect(&format!("approvals {line} --json"), 0, "").await).unwrap()
    }

    async fn ask(&self, arguments: &str) -> String {
        let verdict = self.expect(&format!("call refund {arguments} --json"), 4, "approval_pending").await;
        serde_json::from_str::<Value>(&verdict).unwrap()["approval"]["id"].as_str().unwrap().into()
    }
}

#[tokio::test]
async fn a_request_is_listed_shown_approved_run_and_audited() {
    let office = Office::new("tools = ['refund']\nshow.amount = '/amount'").await;
    let arguments = r#"{"amount":9007199254740993,"order":"\u202e\u001b[2J"}"#;
    office.expect("approvals list", 0, "Nothing waits").await;
    let id = office.ask(arguments).await;
    assert_eq!(office.json("list").await[0]["id"], id);
    for line in ["approvals list".into(), format!("approvals show {id}")] {
        let printed = office.expect(&line, 0, "9007199254740993").await;
        assert!(printed.contains(r"\u{202e}") && !printed.contains(['\u{202e}', '\u{1b}']), "{printed}");
    }

    office.expect(&format!("approvals approve {id} --reason checked"), 0, "may now run it once").await;
    office.expect(&format!("approvals approve {id}"), 1, "the agent's next call runs").await;
    office.expect("approvals list", 0, "Approved and unused: 1").await;
    office.expect(&format!("call refund {arguments}"), 0, "").await;
    office.expect(&format!("approvals rollback {id} --reason chargeback"), 0, "").await;
    assert_eq!(office.server.effects("refund"), 1);

    let audit = office.json(&format!("audit {id}")).await;
    let kinds: Vec<_> = audit.as_array().unwrap().iter().map(|entry| &entry["event"]["kind"]).collect();
    assert_eq!(json!(kinds), json!(["requested", "approved", "executed", "settled", "rolled_back"]));
    let stats = office.json("stats").await;
    assert_eq!([&stats["approved"], &stats["rollbacks"], &stats["executions"]], [1; 3]);
    office.expect("approvals stats", 0, "desk: refund").await;

    let printed = office.expect("approvals audit", 0, "alice: checked").await;
    let check = format!("approvals audit --head {}", printed.trim().rsplit(' ').next().unwrap());
    office.expect(&check, 0, "The chain is whole").await;
    let mut files =
        std::fs::read_dir(office.folder.path().join("state")).unwrap().map(|file| file.unwrap().path());
    let file = files.find(|file| file.extension().is_some_and(|it| it == "db" || it == "sqlite")).unwrap();
    rusqlite::Connection::open(file).unwrap().execute("DELETE FROM approval_audit WHERE id = 5", []).unwrap();
    office.expect(&check, 1, "broken at entry 5").await;
}

#[tokio::test]
async fn a_bad_decision_gets_a_clear_error_and_changes_nothing() {
    let office =
        Office::new("tools = ['refund']\ngroups = ['finance']\n[reviewers]\nfinance = ['alice']").await;
    let (denied, id) = (office.ask(r#"{"order":1}"#).await, office.ask("{}").await);
    office.expect(&format!("approvals deny {denied} --reason no"), 0, "is denied").await;
    let before = (office.json("list --all").await, office.json("audit").await);
    let cases = [
        ("approve nope".into(), "no request has the id `nope`"),
        ("show nope".into(), "no request has the id"),
        ("audit nope".into(), "no request has the id"),
        ("accept refnud".into(), "nothing to accept"),
        (format!("approve {denied}"), "it is denied, no longer pending"),
        (format!("approve {id} --as eve"), "eve is not qualified to do that; it takes group finance"),
        (format!("approve {id} --fingerprint {}", "0".repeat(64)), "not the request that was shown"),
        (format!("revoke {id}"), "no grant to revoke"),
        (format!("break-glass {id} --reason now"), "does not allow break-glass"),
    ];
    for (line, words) in cases {
        office.expect(&format!("approvals {line}"), 1, words).await;
    }
    office.expect("approvals show nope", 1, "--config").await;
    office.expect("approvals review --as eve", 0, "Pending for people other than eve: 1").await;
    assert_eq!((office.json("list --all").await, office.json("audit").await), before);
}

#[tokio::test]
async fn an_expired_request_cannot_be_approved() {
    let office = Office::new("tools = ['refund']\ndeadline = '1ms'").await;
    let id = office.ask("{}").await;
    while office.json("list").await != json!([]) {}
    office.expect(&format!("approvals approve {id}"), 1, "it is expired").await;
}

#[tokio::test]
async fn break_glass_stays_open_until_someone_else_closes_it() {
    let office = Office::new("tools = 'all'\nreviewers = ['alice']\nbreak_glass.people = ['sam']").await;
    let id = office.ask("{}").await;
    office.expect(&format!("approvals break-glass {id} --as sam"), 2, "--reason").await;
    office
        .expect(&format!("approvals break-glass {id} --as sam --reason outage"), 0, "once, within 10m")
        .await;
    office.expect("call refund", 0, "").await;
    office
        .expect(&format!("approvals close-review {id} --as sam --reason fine"), 1, "ask someone else")
        .await;
    office.expect("approvals list", 0, "Open break-glass reviews: 1").await;
    office.expect(&format!("approvals close-review {id} --reason justified"), 0, "").await;
    assert_eq!(office.json("list --break-glass").await, json!([]));
}

#[tokio::test]
async fn review_goes_through_the_queue_and_only_a_typed_answer_decides() {
    let office = Office::new("tools = 'destructive'").await;
    for order in 1..=4 {
        office.ask(&format!(r#"{{"order":{order}}}"#)).await;
    }
    let (code, printed) =
        office.type_into("approvals review", "\nyes?\na\n\nd\r\nwrong customer\r\ns\n").await;
    assert!(code == 0 && printed.contains("/order: 1 → 2"), "{printed}");
    let all = office.json("list --all").await;
    let states: Vec<_> = all.as_array().unwrap().iter().rev().map(|request| &request["state"]).collect();
    assert_eq!(json!(states), json!(["approved", "denied", "pending", "pending"]));
    office.expect(r#"call refund {"order":2}"#, 1, "wrong customer").await;
}

#[tokio::test]
async fn a_misspelt_tool_is_a_config_error_and_nothing_is_sent() {
    let office = Office::new("tools = ['refunds']").await;
    office.expect("call refund", 2, "did you mean `refund`?").await;
    assert_eq!(office.server.calls("refund"), 0);
}

#[tokio::test]
async fn the_report_counts_a_denial_apart_from_failures() {
    let office = Office::new("tools = ['refund']").await;
    office.expect(&format!("approvals deny {} --reason no", office.ask("{}").await), 0, "is denied").await;
    office.expect("call refund", 1, "approval_denied").await;

    let report: Value = serde_json::from_str(&office.expect("report --json", 0, "").await).unwrap();

    assert_eq!(
        ["denied", "failed", "calls"].map(|count| report["total"][count].as_u64()),
        [1, 0, 0].map(Some)
    );
    office.expect("report", 0, "DENIED").await;
}
