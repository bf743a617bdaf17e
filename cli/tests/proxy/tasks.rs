//! Calls that the server runs as tasks.

use serde_json::{Value, json};
use surecall_testkit::{Client, MockServer, Script};

use crate::site::{MODERN, Site, create_ticket, modern};

const VERIFY: &str = "[servers.desk.tools.create_ticket.verify]\ntool = 'find_ticket'\nsettle = '10ms'\n\
                      arguments = { title = '{/arguments/title}' }\nexpect = { '/structuredContent/found' = true }";

/// The answer that starts a task, which does the work or only says so.
fn starting(created: Value, commits: bool) -> Script {
    if commits { Script::result(created).after_commit() } else { Script::result(created) }
}

#[tokio::test]
async fn an_older_task_gets_its_verdict_with_its_result() {
    for (commits, status) in [(true, "verified"), (false, "failed")] {
        let site = Site::new(VERIFY).await;
        let created = json!({"task": {"taskId": "t", "status": "working", "pollInterval": 20}});
        site.desk.once("create_ticket", starting(created.clone(), commits));
        site.desk.always("tasks/get", Script::result(json!({"taskId": "t", "status": "completed"})));
        site.desk.always("tasks/result", Script::result(json!({"content": []})));
        let (client, mut params) = (site.connect().await, create_ticket());
        params["task"] = json!({});
        assert_eq!(*client.request("tools/call", params).await.result(), created);
        let answer = client.request("tasks/result", json!({"taskId": "t"})).await;
        assert_eq!(answer.result()["_meta"]["io.modelcontextprotocol/related-task"]["taskId"], "t");
        assert_eq!(
            (&answer.verdict()["status"], answer.is_error()),
            (&json!(status), !commits),
            "{}",
            answer.line
        );
    }
}

#[tokio::test]
async fn a_modern_task_holds_repeats_and_gets_its_verdict_with_its_result() {
    for (commits, status) in [(true, "verified"), (false, "failed")] {
        let site = Site::of(MockServer::help_desk().with_revision(MODERN), VERIFY).await;
        let working = json!({"resultType": "task", "taskId": "t", "status": "working", "pollIntervalMs": 20});
        site.desk.once("create_ticket", starting(working, commits));
        let done = json!({"taskId": "t", "status": "completed", "result": {"content": []}});
        site.desk.always("tasks/get", Script::result(done).after_release());
        let client = Client::spawn(&mut site.proxy());
        for _ in 0..2 {
            let created = client.request("tools/call", modern(create_ticket())).await;
            assert_eq!(created.result()["taskId"], "t", "{}", created.line);
        }
        let asked = client.begin("tasks/get", modern(json!({"taskId": "t"}))).await;
        site.desk.until(|desk| desk.calls("tasks/get") == 2).await;
        site.desk.release();
        let state = client.finish(asked).await;
        assert_eq!(state.result()["result"]["_meta"]["surecall/verdict"]["status"], status, "{}", state.line);
        assert_eq!(site.desk.calls("create_ticket"), 1);
    }
}
