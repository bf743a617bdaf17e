use std::error::Error;

use rig_core::tool::{DynamicTool, ToolErrorKind};
use serde_json::json;
use surecall::{Ledger, Setback, Status, Tool};
use surecall_testkit::{MockServer, Script};

use crate::guard;

async fn rig_tool(desk: &MockServer, name: &str) -> Option<DynamicTool> {
    let server = guard(desk, &Ledger::memory()).tool("refund", Tool::write().enabled(false)).build().unwrap();
    server.rig_tools().await.unwrap().into_iter().find(|tool| tool.name().as_str() == name)
}

#[tokio::test(start_paused = true)]
async fn only_a_failure_that_changed_nothing_is_retryable() {
    let pending = Script::result(json!({"content": [], "_meta": {"approval_status": "pending"}}));
    for (name, script, status, kind, retryable) in [
        ("lost reply", Script::reset().after_commit(), Status::Uncertain, ToolErrorKind::Other, false),
        ("timeout", Script::hang().after_commit(), Status::Uncertain, ToolErrorKind::Other, false),
        ("held by a gateway", pending, Status::Waiting, ToolErrorKind::Other, false),
        ("tool error", Script::tool_error("private words"), Status::Failed, ToolErrorKind::Provider, false),
        ("forbidden", Script::http(403), Status::Failed, ToolErrorKind::PermissionDenied, false),
        ("rate limit", Script::http(429), Status::Failed, ToolErrorKind::RateLimited, true),
    ] {
        let desk = MockServer::help_desk();
        desk.once("create_ticket", script);
        let tool = rig_tool(&desk, "create_ticket").await.unwrap();
        let error = tool.execute(json!({"title": "Jam"})).await.unwrap_err();

        let setback: &Setback = error.source().and_then(|it| it.downcast_ref()).unwrap();
        assert_eq!(
            (setback.verdict().status, error.kind(), error.retryable()),
            (status, kind, Some(retryable)),
            "{name}"
        );
        let told = error.model_output().render();
        assert!(
            told.contains(&setback.verdict().advice()) && told.contains(&setback.said()),
            "{name}: {told}"
        );
        assert!(!error.message().contains("private words"), "{name}");
    }
}

#[tokio::test]
async fn a_tool_keeps_its_schema_its_words_and_its_images() {
    let desk = MockServer::help_desk();
    let image = json!({"type": "image", "mimeType": "image/png", "data": "AAAA"});
    desk.once("echo", Script::result(json!({"content": [{"type": "text", "text": "a chart"}, image]})));
    let echo = rig_tool(&desk, "echo").await.unwrap();
    assert_eq!(echo.definition().parameters["type"], "object");

    let content = echo.execute(json!({})).await.unwrap().into_content();
    assert!(content[0].as_text().unwrap().starts_with("a chart"));
    assert!(matches!(content[1..], [rig_core::message::ToolResultContent::Image(_)]));
    assert!(rig_tool(&desk, "refund").await.is_none(), "a disabled tool is not offered");
}
