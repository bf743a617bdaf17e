//! Who is let in on HTTP, and what keeps agents apart.

use aws_lc_rs::{
    digest::{SHA256, digest},
    rand::SystemRandom,
    signature::{ECDSA_P256_SHA256_FIXED_SIGNING, EcdsaKeyPair},
};
use jsonwebtoken::{Algorithm, EncodingKey, Header, jwk::Jwk};
use reqwest::Method;
use serde_json::{Value, json};
use surecall_testkit::{MockServer, Script};

use crate::{
    site::{MODERN, Site, create_ticket},
    web::{Proxy, answer, send, status, verdict},
};

/// The table of an agent whose token is its name.
fn agent(name: &str, settings: &str) -> String {
    let hash = hex::encode(digest(&SHA256, name.as_bytes()));
    format!("[listen.agents.{name}]\ntoken_sha256 = ['{hash}']\n{settings}\n")
}

fn ann_and_bob() -> String {
    agent("ann", "") + &agent("bob", "")
}

#[tokio::test]
async fn a_new_token_lets_its_agent_in_and_never_goes_upstream() {
    let site = Site::new("").await;
    let printed = site.proxy().args(["--new-token", "support bot"]).output().await.unwrap().stdout;
    let printed = String::from_utf8(printed).unwrap();
    let token = printed.lines().find(|line| line.starts_with("sc_")).unwrap();
    site.configure(&printed[printed.find("[listen").unwrap()..]);
    let proxy = Proxy::start(&site).await;
    assert_eq!((status(proxy.echo()).await, status(proxy.echo().bearer_auth("sc_0")).await), (401, 401));
    assert_eq!(site.desk.log().len(), 0);
    assert_eq!(status(proxy.echo().bearer_auth(token)).await, 200);
    assert!(site.desk.log().iter().all(|request| request.header("authorization").is_none()));
}

#[tokio::test]
async fn an_agent_has_no_way_into_anothers_session_or_operation() {
    let site = Site::new(&ann_and_bob()).await;
    site.desk.once("create_ticket", Script::reset().after_commit());
    let proxy = Proxy::start(&site).await;
    let id = proxy.session("ann").await;
    for request in [
        proxy.legacy("ping", json!({})),
        proxy.request(Method::GET, "/mcp"),
        proxy.request(Method::DELETE, "/mcp"),
    ] {
        assert_eq!(status(request.header("mcp-session-id", &id).bearer_auth("bob")).await, 404);
    }
    for (agent, expected) in [("ann", "uncertain"), ("bob", "unverified"), ("ann", "uncertain")] {
        assert_eq!(
            verdict(proxy.modern("tools/call", create_ticket()).bearer_auth(agent)).await["status"],
            expected
        );
    }
    assert_eq!(site.desk.effects("create_ticket"), 2);
}

#[tokio::test]
async fn an_agent_has_no_way_into_anothers_task() {
    let site = Site::of(MockServer::help_desk().with_revision(MODERN), &ann_and_bob()).await;
    site.desk.once("echo", Script::result(json!({"resultType": "task", "taskId": "t", "status": "working"})));
    site.desk.always("tasks/get", Script::result(json!({"taskId": "t", "status": "working"})));
    let proxy = Proxy::start(&site).await;
    send(proxy.echo().bearer_auth("ann")).await;
    let look = |agent| answer(proxy.modern("tasks/get", json!({"taskId": "t"})).bearer_auth(agent));
    assert_eq!(look("ann").await["result"]["status"], "working");
    assert_eq!(look("bob").await["error"]["code"], -32602);

    let news = json!({"taskId": "t", "status": "working", "statusMessage": "for ann"});
    site.desk.always(
        "subscriptions/listen",
        Script::result(json!({})).after_notifying("notifications/tasks", news),
    );
    for (agent, hears) in [("ann", true), ("bob", false)] {
        let listen = proxy.modern("subscriptions/listen", json!({"notifications": {"taskIds": ["t"]}}));
        let stream = send(listen.bearer_auth(agent)).await.text().await.unwrap();
        assert_eq!(stream.contains("for ann"), hears, "{agent}: {stream}");
    }
}

#[tokio::test]
async fn an_agent_cannot_answer_anothers_parked_call() {
    let site = Site::new(&ann_and_bob()).await;
    site.desk.once("echo", Script::answer().after_asking("elicitation/create", json!({"message": "Why?"})));
    let proxy = Proxy::start(&site).await;
    let state = answer(proxy.echo().bearer_auth("ann")).await["result"]["requestState"].take();
    let params =
        json!({"name": "echo", "requestState": state, "inputResponses": {"1": {"action": "accept"}}});
    for (agent, expected, answers) in [("bob", "failed", 0), ("ann", "unverified", 1)] {
        assert_eq!(
            verdict(proxy.modern("tools/call", params.clone()).bearer_auth(agent)).await["status"],
            expected
        );
        assert_eq!(site.desk.answers().len(), answers);
    }
}

#[tokio::test]
async fn access_limits_lists_and_calls_and_follows_the_config() {
    let site = Site::new(&(agent("ann", "tools.desk = ['echo']") + &agent("bob", "tools = {}"))).await;
    let proxy = Proxy::start(&site).await;
    let create = || proxy.modern("tools/call", create_ticket()).bearer_auth("ann");
    let listed = answer(proxy.modern("tools/list", json!({})).bearer_auth("ann")).await;
    assert_eq!(listed["result"]["tools"].as_array().unwrap().len(), 1);
    assert_eq!(verdict(create()).await["code"], "tool_disabled");
    let metrics = send(proxy.request(Method::GET, "/metrics")).await.text().await.unwrap();
    assert!(metrics.contains(r#"code="tool_disabled"} 1"#), "{metrics}");
    let closed = proxy.echo().bearer_auth("bob").send().await.unwrap();
    assert_eq!((closed.status().as_u16(), site.desk.calls("create_ticket")), (403, 0));
    assert!(closed.headers().contains_key("www-authenticate"));

    site.configure(&agent("ann", "tools.desk = 'all'"));
    assert_eq!(verdict(create()).await["status"], "unverified");
    site.configure(&agent("bob", ""));
    assert_eq!(status(create()).await, 401);
    site.desk.until(|desk| desk.open_sessions() == 0).await;
    site.configure("");
    assert_eq!(status(proxy.echo()).await, 401, "a reload must not turn authentication off");
}

#[tokio::test]
async fn a_jwt_needs_the_issuers_signature_the_audience_and_time_left() {
    let new_key = || {
        let pair = EcdsaKeyPair::generate_pkcs8(&ECDSA_P256_SHA256_FIXED_SIGNING, &SystemRandom::new());
        EncodingKey::from_ec_der(pair.unwrap().as_ref())
    };
    let (key, stranger, mut issuer) = (new_key(), new_key(), mockito::Server::new_async().await);
    let url = issuer.url();
    let metadata = json!({"jwks_uri": format!("{url}/keys")}).to_string();
    issuer.mock("GET", "/.well-known/openid-configuration").with_body(metadata).create_async().await;
    let keys = json!({"keys": [Jwk::from_encoding_key(&key, Algorithm::ES256).unwrap()]}).to_string();
    issuer.mock("GET", "/keys").with_body(keys).create_async().await;
    let site =
        Site::new(&format!("[listen.jwt]\nissuer = '{url}'\naudience = 'mcp'\n{}", agent("ann", ""))).await;
    let proxy = Proxy::start(&site).await;

    let now = jsonwebtoken::get_current_timestamp();
    let rows = [
        (&key, "sub", json!("carl"), 200),
        (&stranger, "sub", json!("carl"), 401),
        (&key, "sub", json!("ann"), 401),
        (&key, "sub", Value::Null, 401),
        (&key, "aud", json!("other"), 401),
        (&key, "aud", Value::Null, 401),
        (&key, "iss", json!("https://other.example"), 401),
        (&key, "exp", json!(now - 600), 401),
        (&key, "exp", Value::Null, 401),
        (&key, "nbf", json!(now + 600), 401),
    ];
    for (key, claim, value, expected) in rows {
        let mut claims = json!({"iss": url, "aud": "mcp", "sub": "carl", "exp": now + 600});
        claims[claim] = value;
        claims.as_object_mut().unwrap().retain(|_, value| !value.is_null());
        let token = jsonwebtoken::encode(&Header::new(Algorithm::ES256), &claims, key).unwrap();
        assert_eq!(status(proxy.echo().bearer_auth(token)).await, expected, "{claims}");
    }
    assert_eq!(site.desk.calls("echo"), 1);
}

#[tokio::test]
async fn a_refusal_says_what_is_wrong_and_where_to_get_a_token() {
    let issuer = mockito::Server::new_async().await;
    let jwt =
        format!("[listen.jwt]\nissuer = '{}'\naudience = 'https://mcp.example/desk/mcp'\n", issuer.url());
    let site = Site::new(&(jwt + &agent("ann", ""))).await;
    let (proxy, path) = (Proxy::start(&site).await, "/.well-known/oauth-protected-resource");
    let rows = [
        (proxy.echo(), 401, ""),
        (proxy.echo().basic_auth("ann", Some("ann")), 401, ""),
        (proxy.echo().bearer_auth("bob"), 401, r#", error="invalid_token""#),
        (proxy.echo().bearer_auth("ann").bearer_auth("bob"), 400, r#", error="invalid_request""#),
    ];
    for (request, expected, error) in rows {
        let refusal = send(request).await;
        let challenge = format!(
            r#"Bearer realm="surecall"{error}, resource_metadata="https://mcp.example{path}/desk/mcp""#
        );
        assert_eq!(refusal.headers()["www-authenticate"], challenge);
        assert_eq!(refusal.status(), expected);
    }
    let metadata = answer(proxy.request(Method::GET, &format!("{path}/desk/mcp"))).await;
    assert_eq!(metadata["resource"], "https://mcp.example/desk/mcp");
    assert_eq!(status(proxy.request(Method::GET, &format!("{path}/wiki/mcp"))).await, 404);
    assert_eq!(site.desk.log().len(), 0);
}
