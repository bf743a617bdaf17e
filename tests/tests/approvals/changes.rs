//! What changes behind a grant's back: the account, the tool, the time and the rules.

use surecall::{
    Error, Tool,
    endpoint::{LocalTool, Rest},
    gate::Threshold,
    verifiers::ReadBack,
};

use super::*;

#[tokio::test]
async fn a_grant_for_one_account_or_environment_is_no_use_in_another() {
    type Pick = fn(Builder, &str) -> Builder;
    let rows: [(&str, bool, Pick); 4] = [
        ("header", false, |builder, which| builder.header("X-Environment", which)),
        ("token", false, |builder, which| builder.bearer_token(which.replace('/', "-"))),
        ("env", true, |builder, which| builder.env("DATABASE", which)),
        ("cwd", true, |builder, which| builder.current_dir(which)),
    ];
    let folders = [(); 2].map(|()| tempfile::tempdir().unwrap());
    let [staging, live] = folders.each_ref().map(|folder| folder.path().to_str().unwrap());
    for (name, is_child, pick) in rows {
        let desk = Desk::new();
        let (url, command) = (desk.server.listen().await, desk.server.command().await);
        let agent = |which| {
            let ledger = desk.ledger.clone();
            let builder =
                if is_child { Surecall::stdio(&command, ledger) } else { Surecall::http(&url, ledger) };
            pick(builder, which).approval(refunds()).build().unwrap()
        };
        desk.approved(&agent(staging)).await;
        assert_eq!((code(&agent(live)).await, desk.sent()), (Some(Code::ApprovalPending), 0), "{name}");
        assert_eq!((code(&agent(staging)).await, desk.server.effects("refund")), (None, 1), "{name}");
    }
}

#[tokio::test]
async fn a_rest_tools_own_key_is_bound_too() {
    let (desk, mut shop) = (Desk::new(), mockito::Server::new_async().await);
    let posts = shop.mock("POST", "/").match_header("x-key", "test").expect(1).create_async().await;
    let agent = |key| {
        let refund = Rest::new("POST", &shop.url()).unwrap().header("X-Key", key).unwrap();
        Surecall::local([LocalTool::new("refund", refund)], desk.ledger.clone())
            .approval(refunds())
            .build()
            .unwrap()
    };
    desk.approved(&agent("test")).await;
    assert_eq!([code(&agent("live")).await, code(&agent("test")).await], [Some(Code::ApprovalPending), None]);
    posts.assert_async().await;
}

#[tokio::test]
async fn a_rotated_key_is_not_stored_and_releases_no_repeat() {
    let (server, state) = (MockServer::help_desk(), tempfile::tempdir().unwrap());
    let desk = Desk { server, ledger: Ledger::open(&state).unwrap() };
    let url = desk.server.listen().await;
    let agent = |key: &str| {
        let builder = Surecall::http(&url, desk.ledger.clone()).header("X-Api-Key", key);
        builder.approval(valid(refunds(), "15m")).build().unwrap()
    };
    desk.approved(&agent("hunter2-old")).await;
    desk.server.once("refund", Script::reset().after_commit());
    for key in ["hunter2-old", "hunter2-new"] {
        assert!(matches!(agent(key).call("refund", refund()).await, Outcome::Uncertain(_)), "{key}");
    }
    assert_eq!((desk.sent(), desk.pending().await.len()), (1, 0));

    desk.ledger.flush().await;
    let files =
        std::fs::read_dir(&state).unwrap().filter_map(|file| std::fs::read(file.unwrap().path()).ok());
    let stored = String::from_utf8_lossy(&files.flatten().collect::<Vec<_>>()).into_owned();
    assert!(stored.contains("9007199254740992") && !stored.contains("hunter2"));
}

#[tokio::test(start_paused = true)]
async fn a_tool_that_silently_turns_destructive_is_gated() {
    for (listed, seconds) in [(MockTool::write("refund"), 0), (MockTool::read("refund"), 30)] {
        let desk = Desk::new();
        desk.server.set_tool(listed);
        let agent = desk.agent(Rule::destructive());
        assert_eq!((code(&agent).await, desk.sent()), (None, 1));

        desk.server.set_tool(MockTool::write("refund").hint("destructiveHint", true));
        tokio::time::advance(Duration::from_secs(seconds)).await;
        assert_eq!((code(&agent).await, desk.sent()), (Some(Code::ApprovalPending), 1), "after {seconds} s");
    }
}

#[tokio::test(start_paused = true)]
async fn only_a_write_under_a_rule_for_destructive_tools_costs_a_listing() {
    let rows = [
        (Rule::destructive(), "echo", 1),
        (Rule::destructive(), "create_ticket", 2),
        (refunds(), "create_ticket", 1),
    ];
    for (rule, tool, listings) in rows {
        let desk = Desk::new();
        let agent = desk.builder([rule]).connect().await.unwrap();
        assert!(agent.call(tool, json!({})).await.verdict().is_success());
        assert_eq!(desk.server.calls("tools/list"), listings, "{tool}");
    }
}

#[tokio::test(start_paused = true)]
async fn an_operation_that_waited_past_its_grants_time_asks_again() {
    for (validity, seconds, is_in_time) in
        [("15m", 899, true), ("15m", 901, false), ("once", 3599, true), ("once", 3601, false)]
    {
        let desk = Desk::new();
        let agent = desk.agent(valid(refunds(), validity));
        desk.approved(&agent).await;
        tokio::time::advance(Duration::from_secs(60)).await;
        desk.server
            .once("refund", Script::result(json!({"content": [], "_meta": {"approval_status": "pending"}})));
        assert_eq!((code(&agent).await, desk.sent()), (Some(Code::ApprovalPending), 1));

        tokio::time::advance(Duration::from_secs(seconds - 60)).await;
        if !is_in_time {
            assert_eq!((code(&agent).await, desk.sent()), (Some(Code::ApprovalPending), 1), "{validity}");
            desk.decide(&desk.asked().await, Action::Approve).await;
        }
        assert_eq!(
            (code(&agent).await, desk.server.effects("refund")),
            (None, 1),
            "{validity} at {seconds} s"
        );
    }
}

/// An agent that has worked under a rule on refunds, and has then been given `rules`.
async fn reloaded(desk: &Desk, rules: impl IntoIterator<Item = Rule>) -> Surecall {
    let agent = desk.builder([refunds()]).connect().await.unwrap();
    agent.reconfigure(desk.builder(rules).tool("count_tickets", Tool::new().enabled(false))).unwrap();
    agent
}

#[tokio::test]
async fn a_reloaded_rule_for_an_unlisted_tool_leaves_the_last_good_settings_until_it_is_listed() {
    let desk = Desk::new();
    let agent = reloaded(&desk, [Rule::tools(["wipe"])]).await;
    for session in [&agent, &agent.new_session()] {
        assert!(session.call("create_ticket", json!({})).await.verdict().is_success());
        ask(session, refund()).await;
    }
    assert!(matches!(agent.check().await, Err(Error::Config(problem)) if problem.contains("`wipe`")));
    assert_eq!((desk.server.effects("create_ticket"), desk.sent()), (2, 0));

    desk.server.set_tool(MockTool::write("wipe"));
    waits(&agent.call("wipe", json!({})).await);
    assert_eq!((desk.server.calls("wipe"), code(&agent).await), (0, None));
}

#[tokio::test]
async fn what_a_rejected_reload_would_newly_stop_is_not_sent() {
    let desk = Desk::new();
    let misspelt = Rule::tools(["create_ticket"]).bind([pointer("/titel")]);
    let agent = reloaded(&desk, [misspelt, Rule::tools(["wipe"])]).await;
    for tool in ["create_ticket", "count_tickets", "wipe"] {
        let code = agent.call(tool, json!({})).await.verdict().code;
        assert_eq!((code, desk.server.calls(tool)), (Some(Code::InvalidConfig), 0), "{tool}");
    }
    assert!(agent.call("echo", json!({})).await.verdict().is_success());
}

#[tokio::test]
async fn a_rule_that_a_rejected_reload_tightens_lets_nothing_through_on_its_old_terms() {
    let above = |limit: i64| refunds().when(Threshold::above(pointer("/amount"), limit));
    for (limit, ended, sent) in [(1000, None, 1), (10, Some(Code::InvalidConfig), 0)] {
        let desk = Desk::new();
        let agent = desk.builder([above(1000)]).connect().await.unwrap();
        agent.reconfigure(desk.builder([above(limit), Rule::tools(["wipe"])])).unwrap();
        assert_eq!((code(&agent).await, desk.sent()), (ended, sent), "above {limit}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_list_of_tools_that_is_lost_is_not_blamed_on_the_settings() {
    let desk = Desk::new();
    desk.server.always("tools/list", Script::reset());
    let lookup = ReadBack::new("find_ticket", json!({})).unwrap().not_found("none");
    let agent = desk.builder([]).tool("refund", Tool::write().verify(lookup)).build().unwrap();
    assert_eq!((code(&agent).await, desk.sent()), (Some(Code::ConnectionLost), 0));
}
