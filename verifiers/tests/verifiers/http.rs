use std::sync::{Arc, mpsc};

use serde_json::json;
use surecall_health_core::{Message, Signals};
use surecall_verifiers::{Deployment, Expect, Http};

use crate::{Outcome, answered, assert_starts, look, lost};

#[tokio::test]
async fn a_record_is_fetched_by_the_id_in_the_result() -> Outcome {
    let mut server = mockito::Server::new_async().await;
    let verifier = Http::get(format!("{}/tickets/{{/result/id}}", server.url()))?
        .header("x-key".parse()?, "secret".parse()?)
        .expect(Expect::new().equals("/id", "{/result/id}")?.stored("/title", "{/arguments/title}")?);
    assert!(!format!("{verifier:?}").contains("secret"));
    let probe = answered(json!({"title": "Jam"}), json!({"id": "a/7"}));

    for (status, body, start) in [
        (200, "\u{feff}{\"id\": \"a/7\", \"title\": \"Jam\"}", "present by http (high)"),
        (200, r#"{"id": "a/7", "title": ""}"#, "partial"),
        (404, "", "absent"),
        (200, "<h1>Sign in</h1>", "cannot tell: the answer is not JSON"),
        (206, r#"{"id": "a/7"}"#, "cannot tell: its URL answered HTTP 206"),
        (503, "", "cannot tell: its URL answered HTTP 503"),
    ] {
        let mock = server.mock("GET", "/tickets/a%2F7").match_header("x-key", "secret");
        let mock = mock.with_status(status).with_body(body).create_async().await;
        assert_starts(&look(&verifier, &probe).await, start, (status, body));
        mock.assert_async().await;
        server.reset();
    }
    Ok(())
}

#[tokio::test]
async fn with_no_condition_a_web_page_or_a_search_proves_nothing() -> Outcome {
    let mut server = mockito::Server::new_async().await;
    for (path, status, kind, start) in [
        ("/tickets/7", 200, "application/json", "present"),
        ("/tickets/7", 200, "text/html; charset=utf-8", "cannot tell: its URL is a web page or a search"),
        ("/tickets?id=7", 200, "application/json", "cannot tell: its URL is a web page or a search"),
        ("/tickets/7?api=2", 200, "application/json", "present"),
        ("/tickets?id=7", 404, "text/html", "absent"),
    ] {
        server.reset();
        server.mock("GET", path).with_status(status).with_header("content-type", kind).create_async().await;
        let verifier = Http::get(server.url() + &path.replace('7', "{/result/id}"))?;
        assert_eq!(verifier.needs_condition(), path.contains("?id"), "{path}");
        assert_starts(&look(&verifier, &answered(json!({}), json!({"id": 7}))).await, start, (path, kind));
    }
    Ok(())
}

#[tokio::test]
async fn a_miss_on_a_page_that_links_to_the_next_cannot_tell() -> Outcome {
    let mut server = mockito::Server::new_async().await;
    let listed = Expect::new().equals("/rows/*/id", "{/arguments/id}")?;
    for (link, next, id, expect, start) in [
        (r#"</?page=2>; rel="next""#, None, 1, listed.clone(), "present"),
        (r#"</?page=2>; rel="next""#, None, 2, listed.clone(), "cannot tell"),
        (r#"</?page=2>; rel="next""#, None, 2, listed.clone().gone(), "cannot tell"),
        ("", Some("/?page=2"), 2, listed.clone(), "cannot tell"),
        ("", Some("/n/2"), 2, Expect::new().equals("/rows/0/id", 2)?, "absent"),
        (r#"</?page=1>; rel="prev""#, None, 2, listed, "absent"),
    ] {
        server.reset();
        let page = json!({"rows": [{"id": 1}], "next": next}).to_string();
        server.mock("GET", "/").with_header("link", link).with_body(page).create_async().await;
        let verifier = Http::get(server.url())?.expect(expect);
        assert_starts(&look(&verifier, &lost(json!({"id": id}))).await, start, (link, next, id));
    }
    Ok(())
}

#[tokio::test]
async fn a_redirect_is_not_followed() -> Outcome {
    let (mut server, mut other) = (mockito::Server::new_async().await, mockito::Server::new_async().await);
    let elsewhere = other.mock("GET", "/").expect(0).create_async().await;
    server.mock("GET", "/").with_status(302).with_header("location", &other.url()).create_async().await;

    let found = look(&Http::get(server.url())?, &lost(json!({}))).await;
    assert_eq!(found, "cannot tell: its URL answered HTTP 302, and redirects are not followed");
    elsewhere.assert_async().await;
    Ok(())
}

#[tokio::test]
async fn a_body_over_the_limit_cannot_tell() -> Outcome {
    let mut server = mockito::Server::new_async().await;
    server.mock("GET", "/").with_body(vec![b' '; (64 << 20) + 1]).create_async().await;
    assert_eq!(
        look(&Http::get(server.url())?, &lost(json!({}))).await,
        "cannot tell: the answer is over 64 MiB"
    );
    Ok(())
}

#[tokio::test]
async fn a_deployment_reports_progress_until_its_revision_is_healthy() -> Outcome {
    let mut server = mockito::Server::new_async().await;
    let health = Http::get(server.url())?.expect(Expect::new().equals("/ok", true)?);
    let verifier = Deployment::new(health, "/revision", "{/arguments/commit}")?;
    let (sender, heard) = mpsc::channel();
    let signals = Signals::to(Arc::new(move |message: Message| sender.send(message.to_line()).unwrap()));
    let mut probe = answered(json!({"commit": "b2"}), json!({}));
    probe.call = probe.call.with_meta("progressToken", "p1").with_signals(signals);

    for (status, body, start, progress) in [
        (200, r#"{"revision": "a1", "ok": true}"#, "absent", Some("to go live")),
        (502, "Bad gateway", "cannot tell", Some("to answer")),
        (503, r#"{"revision": "b2"}"#, "partial", Some("to become healthy")),
        (200, r#"{"revision": "b2", "ok": false}"#, "partial", Some("to become healthy")),
        (200, r#"{"revision": "b2", "ok": true}"#, "present by deployment (high)", None),
    ] {
        server.reset();
        server.mock("GET", "/").with_status(status).with_body(body).create_async().await;
        assert_starts(&look(&verifier, &probe).await, start, body);
        match (heard.try_recv(), progress) {
            (Ok(line), Some(said)) => assert!(line.contains(said) && line.contains("p1"), "{line}"),
            (line, said) => assert!(line.is_err() && said.is_none(), "{body}: {line:?}"),
        }
    }
    Ok(())
}
