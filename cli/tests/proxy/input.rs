//! Input in the middle of a call, in each pairing of eras.

use serde_json::{Value, json};
use surecall_testkit::{Client, MockServer, Received, Script};

use crate::site::{MODERN, Site, create_ticket, modern, ticket};

const ELICIT: &str = "elicitation/create";
const ASK_THE_USER: &str = "[[approvals]]\nserver = 'desk'\ntools = ['create_ticket']\nask = 'user'";

fn accept() -> Value {
    json!({"action": "accept", "content": {"approve": true}})
}

/// A modern server that wants input before it creates a ticket.
async fn modern_site(settings: &str) -> Site {
    let site = Site::of(MockServer::help_desk().with_revision(MODERN), settings).await;
    let questions = json!({"why": {"method": ELICIT, "params": {"message": "Why?"}}});
    let wanted = json!({"resultType": "input_required", "inputRequests": questions, "requestState": "s1"});
    let script = Script::with(move |request| {
        let answer = request.params.get("inputResponses").and_then(|all| all.get("why"));
        match (answer, request.params.text("requestState").as_deref()) {
            (Some(_), Some("s1")) => Script::answer(),
            _ => Script::result(wanted.clone()),
        }
    });
    site.desk.always("create_ticket", script);
    site
}

async fn legacy_site() -> Site {
    let site = Site::new("").await;
    site.desk.always("create_ticket", Script::answer().after_asking(ELICIT, json!({"message": "Why?"})));
    site
}

/// The call again, with `response` to each question that `asked` holds.
fn retry(asked: &Received, response: &Value) -> Value {
    assert_eq!(asked.result()["resultType"], "input_required", "{}", asked.line);
    let mut params = modern(create_ticket());
    params["requestState"] = asked.result()["requestState"].clone();
    for key in asked.result()["inputRequests"].as_object().unwrap().keys() {
        params["inputResponses"][key] = response.clone();
    }
    params
}

#[tokio::test]
async fn an_older_client_is_asked_by_request_whatever_the_server() {
    for site in [legacy_site().await, modern_site("").await] {
        let client = site.connect_with_forms().await;
        let call = client.begin_call("create_ticket", ticket()).await;
        let question = client.expect(ELICIT).await;
        assert_eq!(question.json["params"]["message"], "Why?");
        client.reply(&question, accept()).await;
        assert_eq!(client.finish(call).await.verdict()["status"], "unverified");
        assert_eq!(site.desk.effects("create_ticket"), 1);
    }
}

#[tokio::test]
async fn a_modern_client_is_asked_by_result_whatever_the_server() {
    for (site, calls) in [(legacy_site().await, 1), (modern_site("").await, 2)] {
        let client = Client::spawn(&mut site.proxy());
        let asked = client.request("tools/call", modern(create_ticket())).await;
        let answer = client.request("tools/call", retry(&asked, &accept())).await;
        assert_eq!(answer.verdict()["status"], "unverified", "{}", answer.line);
        assert_eq!(answer.result()["resultType"], "complete");
        assert_eq!((site.desk.calls("create_ticket"), site.desk.effects("create_ticket")), (calls, 1));
    }
}

#[tokio::test]
async fn a_parked_call_goes_on_only_as_itself() {
    let site = legacy_site().await;
    let client = Client::spawn(&mut site.proxy());
    let asked = client.request("tools/call", modern(create_ticket())).await;
    let mut other = retry(&asked, &accept());
    other["arguments"]["title"] = "Another".into();
    assert!(client.request("tools/call", other).await.is_error());

    let repeated = client.request("tools/call", modern(create_ticket())).await;
    assert!(!client.request("tools/call", retry(&repeated, &accept())).await.is_error());
    assert!(client.request("tools/call", retry(&asked, &accept())).await.is_error());
    assert_eq!((site.desk.calls("create_ticket"), site.desk.answers().len()), (1, 1));
}

#[tokio::test]
async fn input_that_the_client_refuses_is_no_success() {
    let site = modern_site("").await;
    let client = site.connect().await;
    let call = client.begin_call("create_ticket", ticket()).await;
    let id = client.expect(ELICIT).await.json["id"].clone();
    client.send(&json!({"id": id, "error": {"code": -32601, "message": "no"}}).to_string()).await;
    let answer = client.finish(call).await;
    assert!(answer.is_error() && answer.verdict()["code"] == "input_required", "{}", answer.line);
    assert_eq!(site.desk.effects("create_ticket"), 0);
}

#[tokio::test]
async fn one_approval_by_an_older_clients_user_covers_every_round() {
    let site = modern_site(ASK_THE_USER).await;
    let client = site.connect_with_forms().await;
    let call = client.begin_call("create_ticket", ticket()).await;
    for (words, calls) in [("Allow this call?", 0), ("Why?", 1)] {
        let question = client.expect(ELICIT).await;
        assert!(question.line.contains(words), "{}", question.line);
        assert_eq!(site.desk.calls("create_ticket"), calls);
        client.reply(&question, accept()).await;
    }
    assert!(client.finish(call).await.verdict()["approval"]["id"].is_string());
    assert_eq!(site.desk.effects("create_ticket"), 1);
}

#[tokio::test]
async fn a_modern_clients_user_approves_only_what_was_shown() {
    let site = Site::new(ASK_THE_USER).await;
    let client = Client::spawn(&mut site.proxy());
    let asked = client.request("tools/call", modern(create_ticket())).await;
    let mut other = retry(&asked, &accept());
    other["arguments"]["title"] = "Another".into();
    assert_eq!(client.request("tools/call", other).await.result()["resultType"], "input_required");
    assert_eq!(site.desk.calls("create_ticket"), 0);

    let answer = client.request("tools/call", retry(&asked, &accept())).await;
    assert_eq!(answer.verdict()["status"], "unverified", "{}", answer.line);
    assert_eq!(site.desk.requests("create_ticket")[0].params.get("requestState"), None);
}
