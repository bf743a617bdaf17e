//! REST endpoints, commands and functions as tools.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::SeqCst},
};

use mockito::Matcher;
use serde::Deserialize;
use serde_json::{Value, json};
use surecall_health_core::{Attempt, Call, Code, Delivery, Evidence, Json, Token};
use surecall_transports::{Action, Function, Interrupted, LocalTool, Rest, SetupError, Toolbox};

use crate::support::*;

fn only(action: impl Into<Action>) -> Toolbox {
    Toolbox::from_iter([LocalTool::new("tool", action)])
}

fn keyed(action: impl Into<Action>) -> Result<LocalTool, SetupError> {
    LocalTool::new("tool", action).idempotency_key("/arguments/key".parse().unwrap())
}

async fn run(action: impl Into<Action>, arguments: Value) -> Attempt {
    only(action).send(Call::tool("tool", arguments)).await
}

#[tokio::test]
async fn tools_are_listed_with_their_arguments_and_effects_in_both_eras() {
    let url = "https://desk.invalid/{/arguments/id}?note={/arguments/note?}";
    let rest = |method| LocalTool::new(method, Rest::new(method, url).unwrap());
    let tools = Toolbox::from_iter(["get", "post", "put", "delete"].map(rest));
    let hello = tools.send(request("initialize", json!({"protocolVersion": "2025-03-26"}))).await.result();
    assert_eq!(hello["protocolVersion"], "2025-03-26");
    assert_eq!(
        tools.send(request("server/discover", json!({}))).await.result()["supportedVersions"][0],
        MODERN
    );

    let listed = tools.send(modern(request("tools/list", json!({})))).await.result();
    assert_eq!(listed["resultType"], "complete");
    let expected =
        [("delete", false, true), ("get", true, true), ("post", false, false), ("put", false, true)];
    for (index, (name, reads, idempotent)) in expected.into_iter().enumerate() {
        let input = json!({"type": "object", "properties": {"id": {}, "note": {}}, "required": ["id"]});
        let hints = json!({"readOnlyHint": reads, "idempotentHint": idempotent});
        let tool = &listed["tools"][index];
        assert_eq!(
            [&tool["name"], &tool["inputSchema"], &tool["annotations"]],
            [&json!(name), &input, &hints]
        );
    }
    assert!(matches!(tools.send(echo()).await.evidence, Evidence::Answer(Err(_))));
}

#[test]
fn bad_definitions_are_refused() {
    let tool = || LocalTool::new("tool", Rest::new("GET", "https://desk.invalid/").unwrap());
    assert!(matches!(Rest::new("FETCH", "https://desk.invalid/"), Err(SetupError::Method(_))));
    assert!(matches!(Rest::new("GET", "https://{/arguments/host}/"), Err(SetupError::Template(_))));
    assert!(matches!(tool().input_schema(json!({"type": "array"})), Err(SetupError::Schema(_))));
    assert!(matches!(tool().input_schema(json!({"required": 5})), Err(SetupError::Schema(_))));
}

#[tokio::test]
async fn rest_request_is_filled_from_the_call_and_its_reply_kept_digit_for_digit() {
    let mut server = mockito::Server::new_async().await;
    let posted = server
        .mock("POST", "/queues/a%2Fb/tickets")
        .match_header("idempotency-key", "k1")
        .match_header("authorization", "Bearer t")
        .match_header("content-type", "application/json")
        .match_body(r#"{"order":9007199254740993}"#)
        .with_status(201)
        .with_header("location", "/tickets/7")
        .with_body(r#"{"id":18446744073709551617}"#)
        .create_async()
        .await;
    let rest = Rest::new("POST", &format!("{}/queues/{{/arguments/queue}}/tickets", server.url())).unwrap();
    let rest = rest.body(json!({"order": "{/arguments/order}"})).unwrap();
    let tools = Toolbox::from_iter([keyed(rest).unwrap()]);
    let call = Call::tool("tool", json!({"queue": "a/b", "order": 9007199254740993_u64, "key": "k1"}));
    let attempt = tools.send(call.with_token(Token::bearer("t"))).await;
    assert!(attempt.raw_result().contains(r#""structuredContent":{"id":18446744073709551617}"#));
    assert_eq!(attempt.result()["_meta"]["surecall/http"], json!({"status": 201, "location": "/tickets/7"}));
    posted.assert_async().await;
}

#[tokio::test]
async fn rest_replies_that_are_not_json_are_still_results() {
    for (status, kind, body, pointer, expected) in [
        (204, "text/plain", &b""[..], "/content/0/text", "HTTP 204 No Content"),
        (202, "text/plain", b"queued", "/content/1/text", "The server has accepted"),
        (200, "image/png", b"\x89PNG", "/content/0/data", "iVBORw=="),
        (200, "application/pdf", b"\xff", "/content/0/resource/blob", "/w=="),
    ] {
        let mut server = mockito::Server::new_async().await;
        let reply = server.mock("POST", "/").match_header("content-length", "0").with_status(status);
        reply.with_header("content-type", kind).with_body(body).create_async().await;
        let result = run(Rest::new("POST", &server.url()).unwrap(), json!({})).await.result();
        assert!(result.pointer(pointer).unwrap().as_str().unwrap().starts_with(expected), "{result}");
    }
}

#[tokio::test]
async fn rest_failures_say_how_far_the_request_got() {
    let detail = json!({"error": {"code": 422, "message": "x".repeat(300)}}).to_string();
    for (status, delivery) in [(422, Delivery::Refused), (429, Delivery::Refused), (504, Delivery::Unknown)] {
        let mut server = mockito::Server::new_async().await;
        let posted = server.mock("POST", "/").with_status(status).with_body(&detail).create_async().await;
        let attempt = run(Rest::new("POST", &server.url()).unwrap(), json!({})).await;
        assert_eq!((attempt.delivery, attempt.status().text.as_ref()), (delivery, Some(&detail)));
        posted.assert_async().await;
    }
}

#[tokio::test]
async fn rest_redirect_to_a_sign_in_page_is_no_success() {
    let mut server = mockito::Server::new_async().await;
    server.mock("POST", "/").with_status(307).with_header("location", "/login").create_async().await;
    server.mock("POST", "/login").with_header("content-type", "Text/HTML").create_async().await;
    let attempt = run(Rest::new("POST", &server.url()).unwrap(), json!({})).await;
    assert_eq!(attempt.ending(), (Delivery::Unknown, Code::Redirected));
}

#[tokio::test]
async fn arguments_that_do_not_fit_send_nothing() {
    let mut server = mockito::Server::new_async().await;
    let never = server.mock("DELETE", Matcher::Any).expect(0).create_async().await;
    let rest = Rest::new("DELETE", &format!("{}/tickets/{{/arguments/id}}", server.url())).unwrap();
    let tool = keyed(rest).unwrap();
    let tools =
        Toolbox::from_iter([tool.input_schema(json!({"properties": {"id": {"maximum": 9}}})).unwrap()]);
    for arguments in [json!({}), json!({"id": ".."}), json!({"id": 10}), json!({"id": 1, "key": "a\nb"})] {
        let attempt = tools.send(Call::tool("tool", arguments.clone())).await;
        assert_eq!(attempt.ending(), (Delivery::Refused, Code::InvalidParams), "{arguments}");
    }
    never.assert_async().await;
}

#[tokio::test]
async fn token_is_not_shared_between_hosts() {
    let (mut one, other) = (mockito::Server::new_async().await, mockito::Server::new_async().await);
    let never = one.mock("GET", "/").expect(0).create_async().await;
    let rest = |(name, url): (&str, String)| LocalTool::new(name, Rest::new("GET", &url).unwrap());
    let tools = Toolbox::from_iter([("echo", one.url()), ("other", other.url())].map(rest));
    let attempt = tools.send(echo().with_token(Token::bearer("t"))).await;
    assert_eq!(attempt.ending(), (Delivery::NotSent, Code::InvalidRequest));
    never.assert_async().await;
    assert!(matches!(tools.header("X-Key", "secret"), Err(SetupError::SeveralHosts)));
}

#[test]
fn definition_changes_with_what_the_tool_does() {
    let defined =
        |url, body| LocalTool::new("tool", Rest::new("POST", url).unwrap().body(body).unwrap()).definition();
    let staging = defined("https://staging.invalid/", "a");
    assert_eq!(staging, defined("https://staging.invalid/", "a"));
    assert_ne!(staging, defined("https://live.invalid/", "a"));
    assert_ne!(staging, defined("https://staging.invalid/", "b"));
}

#[tokio::test]
async fn function_reports_each_of_its_endings() {
    #[derive(Deserialize)]
    struct Wish {
        ending: String,
    }
    let runs = Arc::new(AtomicUsize::new(0));
    let counted = Arc::clone(&runs);
    let function = Function::new(move |wish: Wish| {
        counted.fetch_add(1, SeqCst);
        async move {
            match wish.ending.as_str() {
                "object" => Ok(json!({"id": 7})),
                "text" => Ok(json!("done")),
                "error" => Err::<_, tower::BoxError>("out of paper".into()),
                "before" => Err(Interrupted::BeforeSending("no route".into()).into()),
                "after" => Err(Interrupted::AfterSending("reset".into()).into()),
                _ => panic!("as asked"),
            }
        }
    });
    let ends = async |ending: Value| run(function.clone(), json!({"ending": ending})).await;
    assert_eq!(ends(5.into()).await.ending(), (Delivery::Refused, Code::InvalidParams));
    assert_eq!(runs.load(SeqCst), 0);
    assert_eq!(ends("object".into()).await.result()["structuredContent"], json!({"id": 7}));
    assert_eq!(ends("text".into()).await.result(), json!({"content": [{"type": "text", "text": "done"}]}));
    let error = json!({"content": [{"type": "text", "text": "out of paper"}], "isError": true});
    assert_eq!(ends("error".into()).await.result(), error);
    assert_eq!(ends("before".into()).await.ending(), (Delivery::NotSent, Code::Unreachable));
    assert_eq!(ends("after".into()).await.ending(), (Delivery::Unknown, Code::ConnectionLost));
    assert_eq!(ends("panic".into()).await.ending(), (Delivery::Unknown, Code::ToolError));
}

#[cfg(unix)]
mod commands {
    use surecall_transports::Command;
    use tempfile::tempdir;

    use super::*;

    fn shell(script: &str) -> Command {
        Command::new(["sh", "-c", script]).unwrap()
    }

    fn text(attempt: &Attempt) -> String {
        attempt.result()["content"][0]["text"].as_str().unwrap().to_owned()
    }

    #[tokio::test]
    async fn value_is_one_argument_and_never_code() {
        let odd = "a b; $(exit 1) `c` \"d\"";
        let print = Command::new(["printf", "[%s]", "{/arguments/text}"]).unwrap();
        assert_eq!(text(&run(print, json!({"text": odd})).await), format!("[{odd}]"));
    }

    #[test]
    fn key_that_the_command_never_sees_is_refused() {
        let pay = |argument| keyed(Command::new(["pay", argument]).unwrap());
        assert!(matches!(pay("{/arguments/ke}"), Err(SetupError::UnusedKey(_))));
        assert_eq!(
            value(&pay("{/arguments/key}").unwrap().definition())["inputSchema"]["required"],
            json!([])
        );
    }

    #[tokio::test]
    async fn large_input_passes_through_and_json_output_is_structured() {
        let arguments = json!({"text": "x".repeat(1 << 20)});
        let cat = Command::new(["cat"]).unwrap().stdin("{/arguments}").unwrap();
        assert!(run(cat, arguments.clone()).await.result()["structuredContent"] == arguments);
    }

    #[tokio::test]
    async fn exit_code_is_the_tools_error_with_all_that_it_said() {
        let attempt = run(shell("echo half done; echo disk full >&2; exit 3"), json!({})).await;
        assert_eq!(attempt.result()["isError"], true);
        assert_eq!(text(&attempt), "`sh` ended (exit status: 3)\nhalf done\ndisk full");
    }

    #[tokio::test]
    async fn failures_say_whether_the_command_ran() {
        for (command, ending) in [
            (Command::new(["no-such-program"]).unwrap(), (Delivery::NotSent, Code::SpawnFailed)),
            (shell("kill -9 $$"), (Delivery::Unknown, Code::ConnectionLost)),
            (Command::new(["yes"]).unwrap(), (Delivery::Unknown, Code::TooLarge)),
        ] {
            let attempt = only(command).max_message_size(1024).send(Call::tool("tool", json!({}))).await;
            assert_eq!(attempt.ending(), ending);
        }
    }

    #[tokio::test]
    async fn whole_group_ends_when_the_call_is_cancelled_dropped_or_closed() {
        for way in ["cancel", "drop", "close"] {
            let dir = tempdir().unwrap();
            let pid = dir.path().join("pid");
            let tools = only(shell("sleep 600 & echo $! > new; mv new pid; wait").current_dir(dir.path()));
            let call = Call::tool("tool", Json::EMPTY_OBJECT);
            let attempt = tools.begin(call.clone());
            eventually(|| pid.exists()).await;
            match way {
                "cancel" => call.signals().cancel(),
                "drop" => attempt.abort(),
                _ => drop(tools.send(Call::close()).await),
            }
            let ending = attempt.await.ok().map(|attempt| attempt.ending());
            assert_eq!(ending, (way != "drop").then_some((Delivery::Unknown, Code::Cancelled)));
            eventually(|| !is_alive(&pid)).await;
        }
    }

    #[tokio::test]
    async fn what_a_finished_command_started_runs_on_and_does_not_hold_its_result() {
        let dir = tempdir().unwrap();
        let waiter =
            "(for _ in $(seq 6000); do [ -e go ] && break; sleep 0.01; done; touch went) & echo started";
        assert_eq!(text(&run(shell(waiter).current_dir(dir.path()), json!({})).await), "started\n");
        std::fs::write(dir.path().join("go"), "").unwrap();
        eventually(|| dir.path().join("went").exists()).await;
    }
}
