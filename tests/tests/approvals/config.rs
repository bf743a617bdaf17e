//! `[[approvals]]` in the config file.

use surecall::{Call, config::Config};

use super::*;

fn parse(url: &str, rest: &str, folder: &std::path::Path) -> Result<Config, surecall::Error> {
    Config::parse(&format!("state = \"state\"\nservers.desk.url = \"{url}\"\n{rest}"), folder)
}

#[tokio::test]
async fn every_key_of_a_rule_reaches_its_request() {
    let rule = r#"
        [reviewers]
        finance = ["fay"]
        leads = []

        [[approvals]]
        name = "large refunds"
        server = "desk"
        tools = ["refund"]
        when = [{ argument = "/amount", above = 10.5 }, { argument = "/order", matches = "^VIP" }]
        valid = 3
        bind = ["/order"]
        state = { tool = "find_ticket", arguments = { id = "{/arguments/order}" }, version = "/structuredContent/count" }
        show = { amount = "/amount", reversibility = { text = "final" } }
        reviewers = ["alice"]
        groups = ["finance"]
        quorum = 2
        bar_user = true
        deadline = "1h"
        escalate = [{ groups = ["leads"] }]
        on_deadline = "pause"
        break_glass = { people = ["sam"], valid = "5m" }
        notify = ["/amount"]
        wait = "1ms"
        max_pending = 1
    "#;
    let (server, folder) = (MockServer::help_desk(), tempfile::tempdir().unwrap());
    let config = parse(&server.listen().await, rule, folder.path()).unwrap();
    let agent = config.builder(None).unwrap().connect().await.unwrap();
    let call = |amount| {
        Call::tool("refund", json!({"order": "A1", "amount": amount})).with_meta("surecall/user", "uma")
    };

    let request = agent.ledger().approvals().get(&waits(&agent.run(call(11)).await)).await.unwrap();
    let sheet = request.to_string();
    for line in [
        "amount           11",
        r#"reversibility    "final""#,
        "current state    0",
        "rule             large refunds",
        "valid            3 times, within 1h",
        "bound to         /amount, /order; any other",
        "reviewers        2 of: alice, group finance",
    ] {
        assert!(sheet.contains(line), "{line} is not in\n{sheet}");
    }
    let route = json!({
        "panel": {"reviewers": ["alice"], "groups": ["finance"]},
        "escalate": [{"reviewers": [], "groups": ["leads"]}],
        "quorum": 2, "bar_user": true, "deadline": {"secs": 3600, "nanos": 0}, "on_deadline": "pause",
        "break_glass": {"people": ["sam"], "life": {"secs": 300, "nanos": 0}},
    });
    assert_eq!(json!(request.proposal.route), route);
    assert_eq!(request.allows(Action::Approve, &config.reviewer("fay")), Ok(()));
    assert_eq!(agent.run(call(12)).await.verdict().code, Some(Code::TooManyPending));
    assert!(agent.run(call(10)).await.verdict().is_success());
}

#[tokio::test]
async fn another_spelling_of_a_servers_address_does_not_go_round_its_rules() {
    let (server, folder) = (MockServer::help_desk(), tempfile::tempdir().unwrap());
    let url = server.listen().await;
    let config = parse(&url, "[[approvals]]\ntools = ['refund']", folder.path()).unwrap();
    ask(&config.builder_for_url(&url).unwrap().build().unwrap(), refund()).await;
    let error = config.builder_for_url(&format!("{url}?")).unwrap_err();
    assert!(error.to_string().contains("--server"), "{error}");
    assert_eq!(server.calls("refund"), 0);
}

#[tokio::test]
async fn a_tool_with_a_broken_output_schema_works_once_its_check_is_off() {
    let broken = MockTool::read("broken").with("outputSchema", json!({"$ref": "#/nowhere"}));
    let (url, folder) = (MockServer::new().with_tool(broken).listen().await, tempfile::tempdir().unwrap());
    for (check, ended) in [(true, Some(Code::InvalidOutput)), (false, None)] {
        let config = parse(&url, &format!("servers.desk.tools.broken.check_output = {check}"), folder.path());
        let agent = config.unwrap().builder(None).unwrap().build().unwrap();
        assert_eq!(agent.call("broken", json!({})).await.verdict().code, ended, "{check}");
    }
}

#[test]
fn text_in_the_wrong_place_is_not_quoted_since_it_may_be_a_secret() {
    for key in ["command", "headers", "env", "oauth"] {
        let error = Config::parse(&format!("servers.desk.{key} = 'hunter2, expected'"), ".").unwrap_err();
        let error = error.to_string();
        assert!(error.starts_with("line 1: invalid type: a string") && !error.contains("hunter2"), "{error}");
    }
}

#[test]
fn a_mistake_in_a_rule_is_an_error_that_names_it() {
    let cases = [
        ("tools = \"all\"\nserver = \"dessk\"", "did you mean `desk`?"),
        ("tools = \"refund\"", "line 4: \"refund\" is not a set of tools"),
        ("tools = []", "names no tool"),
        ("tools = \"all\"\nvalid = \"twice\"", "line 5: \"twice\" is not a validity"),
        ("tools = \"all\"\nvalid = 0", "is not a validity"),
        ("tools = \"all\"\nbind = [\"amount\"]", "as in \"/amount\""),
        ("tools = \"all\"\nquorom = 2", "did you mean `quorum`?"),
        ("tools = \"all\"\nwhen = { argument = \"/a\", abov = 1 }", "did you mean `above`?"),
        ("tools = \"all\"\nwhen = { argument = \"/a\" }", "exactly one of"),
        ("tools = \"all\"\nwhen = { argument = \"/a\", matches = \"(\" }", "`matches`"),
        ("tools = \"all\"\nshow = { amont = \"/a\" }", "did you mean `amount`?"),
        ("tools = \"all\"\nshow = { amount = \"a\" }", "neither a pointer"),
        ("tools = \"all\"\ngroups = [\"finance\"]", "not among the reviewer groups"),
        ("tools = \"all\"\non_deadline = \"approve\"", "unknown value `approve`"),
        (
            "tools = \"all\"\nstate = { tool = \"t\", arguments = { a = \"{/result/a}\" }, version = \"/v\" }",
            "/arguments",
        ),
    ];
    for (rule, expected) in cases {
        let error =
            parse("http://127.0.0.1/mcp", &format!("[[approvals]]\n{rule}"), ".".as_ref()).unwrap_err();
        assert!(error.to_string().contains(expected), "{rule}: {error}");
    }
}
