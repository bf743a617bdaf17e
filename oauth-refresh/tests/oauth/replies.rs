//! What real token endpoints send, and what they insist on.

use aws_lc_rs::signature::{ECDSA_P256_SHA256_FIXED_SIGNING, EcdsaKeyPair, KeyPair};
use base64::{Engine, prelude::BASE64_STANDARD};
use jsonwebtoken::{Algorithm, DecodingKey, Validation};
use mockito::{Matcher, Mock, ServerGuard};
use serde_json::json;
use surecall_health_core::Code;
use surecall_oauth_refresh::{ClientAuth, Flow, PrivateKey, Resource};
use surecall_testkit::MockOAuth;

use super::*;

async fn endpoint() -> (ServerGuard, Arc<Store>, OAuth) {
    let server = mockito::Server::new_async().await;
    let settings = first_tokens(&format!("{}/token", server.url()), "old-access", "old-refresh");
    (server, Store::new(), settings)
}

fn answer(server: &mut ServerGuard, status: usize, body: impl ToString) -> Mock {
    server.mock("POST", "/token").with_status(status).with_body(body.to_string())
}

#[tokio::test]
async fn odd_token_replies_are_understood() {
    for (case, reply, refresh, expires) in [
        ("no new refresh token", json!({"access_token": "new"}), "old-refresh", false),
        (
            "an empty one",
            json!({"access_token": "new", "refresh_token": "", "error": null}),
            "old-refresh",
            false,
        ),
        (
            "expiry as text",
            json!({"access_token": "new", "refresh_token": "r", "expires_in": "3600"}),
            "r",
            true,
        ),
        ("expiry with a fraction", json!({"access_token": "new", "expires_in": 3599.5}), "old-refresh", true),
        ("expiry of zero", json!({"access_token": "new", "expires_in": 0}), "old-refresh", true),
        (
            "Slack's type",
            json!({"ok": true, "access_token": "new", "token_type": "user"}),
            "old-refresh",
            false,
        ),
        (
            "Slack's nesting",
            json!({"authed_user": {"access_token": "new", "refresh_token": "r"}}),
            "r",
            false,
        ),
    ] {
        let (mut server, store, settings) = endpoint().await;
        answer(&mut server, 200, reply).with_header("content-type", "text/plain").create();

        assert_eq!(
            secret(&meet_401(&store.process(SERVER, &settings)).await.unwrap()),
            Some("new"),
            "{case}"
        );

        let record = store.record().await;
        assert_eq!(
            (record["refresh"].as_str(), record["expires_at"].is_string()),
            (Some(refresh), expires),
            "{case}"
        );
    }
}

#[tokio::test]
async fn an_expiry_of_zero_does_not_refresh_on_every_call() {
    let (mut server, store, settings) = endpoint().await;
    let token =
        answer(&mut server, 200, json!({"access_token": "new", "expires_in": 0})).expect_at_most(5).create();
    let credentials = store.process(SERVER, &settings);
    meet_401(&credentials).await.unwrap();

    for _ in 0..100 {
        credentials.lease().await.unwrap();
    }
    token.assert();
}

#[tokio::test]
async fn only_a_definite_refusal_asks_for_a_sign_in() {
    use Code::{InvalidToken, RefreshUnavailable};
    for (status, body, code, cause) in [
        (401, r#"{"error":"invalid_grant"}"#, InvalidToken, "invalid_grant"),
        (500, r#"{"error":"invalid_grant"}"#, InvalidToken, "invalid_grant"),
        (200, r#"{"ok":false,"error":"invalid_refresh_token"}"#, InvalidToken, "invalid_refresh_token"),
        (400, r#"{"error":"invalid_target"}"#, InvalidToken, "`resource = false`"),
        (
            400,
            r#"{"error":"invalid_request","error_description":"no 'resource'"}"#,
            InvalidToken,
            "`resource = false`",
        ),
        (400, r#"{"error":"bad old-refresh","error_description":"old-refresh"}"#, InvalidToken, "`error`"),
        (200, r#"{"access_token":"new","token_type":"DPoP"}"#, InvalidToken, "not bearer tokens"),
        (200, r#"{"ok":false,"error":"ratelimited"}"#, RefreshUnavailable, "ratelimited"),
        (400, r#"{"error":"temporarily_unavailable"}"#, RefreshUnavailable, "temporarily_unavailable"),
        (429, r#"{"error":"too_many"}"#, RefreshUnavailable, "HTTP 429"),
        (403, "<html>blocked</html>", RefreshUnavailable, "HTTP 403"),
        (200, r#"{"access_token":"a\nb"}"#, RefreshUnavailable, "no usable access token"),
        (200, &" ".repeat(2 << 20), RefreshUnavailable, "over 1 MiB"),
    ] {
        let (mut server, store, settings) = endpoint().await;
        answer(&mut server, status, body).create();

        let denial = meet_401(&store.process(SERVER, &settings)).await.unwrap_err();

        assert_eq!(denial.code, code, "{denial}");
        assert!(denial.cause.contains(cause) && !denial.cause.contains("old-refresh"), "{denial}");
        assert_eq!(store.record().await["refresh"], "old-refresh");
    }
}

#[tokio::test]
async fn the_endpoint_is_left_alone_as_long_as_it_asks_up_to_a_minute() {
    for (asked, seconds) in [("30", 30), ("Fri, 01 Jan 2027 00:00:45 GMT", 45), ("86400", 60), ("soon", 2)] {
        let (mut server, store, settings) = endpoint().await;
        let token = answer(&mut server, 429, "").with_header("date", "Fri, 01 Jan 2027 00:00:00 GMT");
        let token = token.with_header("retry-after", asked).create();
        let credentials = store.process(SERVER, &settings);

        let denial = meet_401(&credentials).await.unwrap_err();

        assert_eq!(denial.retry_after, Some(Duration::from_secs(seconds)), "{asked}");
        if seconds > 20 {
            skip(Duration::from_secs(10)).await;
            meet_401(&credentials).await.unwrap_err();
        }
        token.assert();
    }
}

#[tokio::test]
async fn corrected_settings_are_tried_at_once_and_can_leave_the_resource_out() {
    let (mut server, store, settings) = endpoint().await;
    let has_resource = |request: &mockito::Request| request.utf8_lossy_body().unwrap().contains("resource=");
    answer(&mut server, 400, json!({"error": "invalid_target"})).match_request(has_resource).create();
    answer(&mut server, 200, json!({"access_token": "new"}))
        .match_request(move |it| !has_resource(it))
        .create();

    meet_401(&store.process(SERVER, &settings)).await.unwrap_err();
    meet_401(&store.process(SERVER, &settings.resource(Resource::Omitted))).await.unwrap();
}

#[tokio::test]
async fn a_configured_resource_is_sent_as_written() {
    let (mut server, store, settings) = endpoint().await;
    let token = answer(&mut server, 200, json!({"access_token": "new"}))
        .match_body(Matcher::UrlEncoded("resource".into(), "desk-app".into()))
        .create();

    meet_401(&store.process(SERVER, &settings.resource(Resource::Named("desk-app".into())))).await.unwrap();

    token.assert();
}

#[tokio::test]
async fn an_endpoint_that_refuses_a_scope_is_asked_without() {
    let (mut server, store, settings) = endpoint().await;
    let refusal = json!({"error": "invalid_request", "error_description": "scope parameter not supported"});
    let with = answer(&mut server, 400, refusal).match_body(Matcher::Regex("scope=api".into())).create();
    let without = answer(&mut server, 200, json!({"access_token": "new"}))
        .match_request(|request| !request.utf8_lossy_body().unwrap().contains("scope="))
        .create();

    meet_401(&store.process(SERVER, &settings.scope("api"))).await.unwrap();

    with.assert();
    without.assert();
}

#[tokio::test]
async fn a_token_request_names_its_user_agent() {
    let (mut server, store, settings) = endpoint().await;
    answer(&mut server, 200, json!({"access_token": "new"}))
        .match_header("user-agent", Matcher::Regex("^surecall/".into()))
        .create();
    meet_401(&store.process(SERVER, &settings)).await.unwrap();
}

#[tokio::test]
async fn a_refresh_token_follows_a_307_within_its_origin_only() {
    let mut elsewhere = mockito::Server::new_async().await;
    let leaked = elsewhere.mock("POST", Matcher::Any).expect(0).create();
    for (status, location, follows) in [
        (307, "/token/", true),
        (308, "/token/", true),
        (302, "/token/", false),
        (307, &elsewhere.url(), false),
    ] {
        let (mut server, store, settings) = endpoint().await;
        answer(&mut server, status, "").with_header("location", location).create();
        server.mock("POST", "/token/").with_body(r#"{"access_token":"new"}"#).create();

        assert_eq!(meet_401(&store.process(SERVER, &settings)).await.is_ok(), follows, "{status} {location}");
    }
    leaked.assert();
}

#[tokio::test]
async fn a_refresh_token_is_sent_once_when_the_endpoint_hangs_up() {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let settings = first_tokens(&format!("http://{}/token", listener.local_addr().unwrap()), "a", "r");
    let (credentials, mut connections) = (Store::new().process(SERVER, &settings), 0);
    let hang_up = async {
        while let Ok((stream, _)) = listener.accept().await {
            connections += 1;
            stream.readable().await.unwrap();
        }
    };

    let denial = tokio::select! {
        denial = meet_401(&credentials) => denial.unwrap_err(),
        () = hang_up => panic!("the endpoint stopped listening"),
    };

    assert_eq!((denial.code, connections), (Code::RefreshUnavailable, 1));
}

fn machine(oauth: &MockOAuth) -> OAuth {
    OAuth::new().flow(Flow::ClientCredentials).token_url(oauth.token_url().parse().unwrap()).client_id("job")
}

#[tokio::test]
async fn client_credentials_are_shared_and_their_secret_is_not_stored() {
    for (auth, field, value) in [
        (ClientAuth::Basic, "authorization", "Basic am9iOmh1c2g="),
        (ClientAuth::Post, "client_secret", "hush"),
    ] {
        let (oauth, store) = (MockOAuth::start().await, Store::new());
        let settings = machine(&oauth).client_secret("hush").client_auth(auth).scope("read");

        for _ in 0..2 {
            let lease = store.process(SERVER, &settings).lease().await.unwrap();
            assert_eq!(secret(&lease), Some(&*oauth.issued()[0].access));
        }

        let [form] = &oauth.token_requests()[..] else { panic!("more than one request") };
        assert_eq!([&form[field], &form["scope"], &form["resource"]], [value, "read", SERVER]);
        assert!(!store.record().await.to_string().contains("hush"));
    }
}

#[tokio::test]
async fn client_credentials_work_without_the_store() {
    let (oauth, store) = (MockOAuth::start().await, Store::new());
    *store.saves_left.lock() = Some(0);
    let credentials = store.process(SERVER, &machine(&oauth).client_secret("hush"));

    for _ in 0..3 {
        assert_eq!(secret(&credentials.lease().await.unwrap()), Some(&*oauth.issued()[0].access));
        skip(Duration::from_secs(1)).await;
    }
}

pub(super) fn private_key() -> (EcdsaKeyPair, PrivateKey) {
    let pair = EcdsaKeyPair::generate(&ECDSA_P256_SHA256_FIXED_SIGNING).unwrap();
    let der = BASE64_STANDARD.encode(pair.to_pkcs8v1().unwrap());
    let pem = format!("\u{feff}-----BEGIN PRIVATE KEY-----\r\n{der}\r\n-----END PRIVATE KEY-----\r\n");
    (pair, PrivateKey::from_pem(&pem).unwrap().id("key-1"))
}

#[tokio::test]
async fn a_private_key_signs_an_assertion_for_the_issuer() {
    let (pair, key) = private_key();
    assert!(key.clone().algorithm("RS256").is_err() && PrivateKey::from_pem("no key").is_err());
    let oauth = MockOAuth::start().await;

    Store::new()
        .process(SERVER, &machine(&oauth).issuer(oauth.issuer()).private_key(key))
        .lease()
        .await
        .unwrap();

    let mut validation = Validation::new(Algorithm::ES256);
    validation.set_audience(&[oauth.issuer()]);
    let public = DecodingKey::from_ec_der(pair.public_key().as_ref());
    let jwt =
        jsonwebtoken::decode::<Value>(&oauth.token_requests()[0]["client_assertion"], &public, &validation);
    let jwt = jwt.unwrap();
    assert_eq!([&jwt.claims["iss"], &jwt.claims["sub"]], ["job", "job"]);
    assert_eq!(jwt.header.kid.as_deref(), Some("key-1"));
}
