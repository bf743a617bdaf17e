//! What goes wrong at the servers.

use std::{
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
    time::Duration,
};

use surecall_testkit::{MockOAuth, MockServer, MockTool, Script};

const PAST_THE_TIMEOUT: Duration = Duration::from_millis(1300);
const A_WHILE: Duration = Duration::from_millis(100);

/// A help desk at which one call in five goes wrong. On stdio, a reset or an HTTP status is the child's death.
pub(super) fn server() -> MockServer {
    let desk = MockServer::help_desk().with_tool(MockTool::lookup("find_refund", "refund"));
    for (tool, first) in [("echo", 0), ("create_ticket", 20), ("refund", 40)] {
        let calls = AtomicUsize::new(first);
        let script = Script::with(move |request| match calls.fetch_add(1, Relaxed) % 50 {
            _ if request.arguments().get("slow").is_some() => {
                Script::answer().after_commit().after(4 * A_WHILE)
            }
            0 => Script::reset(),
            5 => Script::answer().after(PAST_THE_TIMEOUT),
            10 => Script::http(429),
            15 => Script::tool_error("no"),
            20 => Script::reset().after_commit(),
            25 => Script::hang().after_commit(),
            30 => Script::http(502).after_commit(),
            35 => Script::answer().after_progress(3, A_WHILE),
            40 => Script::close().after_commit(),
            // Only the tool with a verifier can be caught at this.
            45 if tool == "refund" => Script::pretend(),
            45 => Script::hang(),
            _ => Script::answer(),
        });
        desk.always(tool, script);
    }
    desk
}

/// What befalls the HTTP server as a whole, by the time of this visit.
pub(super) fn disturb(visit: usize, desk: &MockServer, oauth: &MockOAuth) {
    match visit % 20 {
        5 => oauth.expire_access_tokens(),
        10 => desk.tools_changed(),
        15 => desk.expire_sessions(),
        _ => {}
    }
}
