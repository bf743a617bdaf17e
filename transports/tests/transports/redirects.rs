//! Which redirects are followed, and what goes with them.

use serde_json::json;
use surecall_health_core::{Code, Delivery, Token};
use surecall_transports::Http;

use crate::support::*;

#[tokio::test]
async fn same_origin_307_and_308_are_followed_once_and_remembered() {
    for status in [307, 308] {
        let mut server = greeting_at("/mcp/").await;
        let old = server.mock("POST", "/mcp").with_status(status).with_header("location", "/mcp/");
        let old = old.expect(1).create_async().await;
        let call = post(&mut server, "/mcp/", "tools/call").match_header("authorization", "Bearer t");
        let call = answering(call, json!({})).expect(1).create_async().await;
        let transport = Http::new(&format!("{}/mcp", server.url())).unwrap();
        transport.send(create().with_token(Token::bearer("t"))).await.result();
        old.assert_async().await;
        call.assert_async().await;
    }
}

#[tokio::test]
async fn target_that_has_gone_is_forgotten() {
    let mut server = mockito::Server::new_async().await;
    let redirect = server.mock("POST", "/").with_status(307).with_header("location", "/spare");
    let redirect = redirect.create_async().await;
    let hello = json!({"supportedVersions": [MODERN]});
    answering(post(&mut server, "/spare", "server/discover"), hello).create_async().await;
    post(&mut server, "/spare", "tools/call").with_status(404).create_async().await;
    let transport = Http::new(&server.url()).unwrap();
    assert_eq!(transport.send(modern(echo())).await.status().status, 404);

    redirect.remove_async().await;
    answering(post(&mut server, "/", "tools/call"), json!({})).create_async().await;
    transport.send(modern(echo())).await.result();
}

#[tokio::test]
async fn no_other_redirect_is_followed() {
    let mut elsewhere = mockito::Server::new_async().await;
    let never = elsewhere.mock("POST", "/").expect(0).create_async().await;
    for (status, target, delivery) in [
        (307, elsewhere.url(), Delivery::Refused),
        (308, elsewhere.url(), Delivery::Refused),
        (301, "/".into(), Delivery::Refused),
        (302, "/".into(), Delivery::Unknown),
        (303, "/".into(), Delivery::Unknown),
    ] {
        let mut server = greeting_at("/").await;
        let call = post(&mut server, "/", "tools/call").with_status(status).with_header("location", &target);
        let call = call.expect(1).create_async().await;
        let attempt = Http::new(&server.url()).unwrap().send(create().with_token(Token::bearer("t"))).await;
        assert_eq!((usize::from(attempt.status().status), attempt.delivery), (status, delivery));
        call.assert_async().await;
    }
    never.assert_async().await;
}

#[tokio::test]
async fn redirect_loop_ends() {
    let mut server = mockito::Server::new_async().await;
    server.mock("POST", "/").with_status(307).with_header("location", "/").create_async().await;
    let attempt = Http::new(&server.url()).unwrap().send(create()).await;
    assert_eq!((attempt.delivery, attempt.status().status), (Delivery::NotSent, 307));
}

#[tokio::test]
async fn redirect_to_a_sign_in_page_is_reported_and_not_remembered() {
    for (status, delivery) in [(200, Delivery::Unknown), (404, Delivery::Refused)] {
        let mut server = greeting_at("/").await;
        let call = post(&mut server, "/", "tools/call").with_status(307).with_header("location", "/login");
        let call = call.expect(2).create_async().await;
        server
            .mock("POST", "/login")
            .with_status(status)
            .with_body("<html>Sign in</html>")
            .create_async()
            .await;
        let transport = Http::new(&server.url()).unwrap();
        for _ in 0..2 {
            assert_eq!(transport.send(create()).await.ending(), (delivery, Code::Redirected));
        }
        call.assert_async().await;
    }
}

#[tokio::test]
async fn redirect_is_not_followed_sooner_than_it_asks() {
    let mut server = mockito::Server::new_async().await;
    let old = server.mock("POST", "/").with_status(307).with_header("location", "/new");
    let old = old.with_header("retry-after", "3600").create_async().await;
    let new = server.mock("POST", "/new").expect(0).create_async().await;
    let transport = Http::new(&server.url()).unwrap();
    let watch = async {
        while !old.matched_async().await {
            tokio::time::sleep(std::time::Duration::from_millis(10)).await;
        }
        tokio::time::sleep(std::time::Duration::from_millis(200)).await;
    };
    tokio::select! {
        _ = transport.send(modern(echo())) => panic!("the call did not wait"),
        () = watch => new.assert_async().await,
    }
}
