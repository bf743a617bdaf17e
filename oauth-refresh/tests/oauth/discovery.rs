//! Metadata, honest and hostile, from a mock on loopback.

use mockito::{Matcher, ServerGuard};
use serde_json::json;
use surecall_oauth_refresh::SignedOut;
use surecall_testkit::MockOAuth;

use super::*;

const RESOURCE: &str = "/.well-known/oauth-protected-resource";

/// A server that answers 401, and 404 for every document that it was not given.
async fn server(
    challenge: &str,
    documents: impl FnOnce(&str) -> Vec<(&'static str, Value)>,
) -> (ServerGuard, String) {
    let mut server = mockito::Server::new_async().await;
    let origin = server.url();
    server.mock("POST", "/mcp").with_status(401).with_header("www-authenticate", challenge).create();
    let documents = documents(&origin);
    for (path, document) in &documents {
        server.mock("GET", *path).with_body(document.to_string()).create();
    }
    let is_missing =
        move |request: &mockito::Request| documents.iter().all(|(path, _)| *path != request.path());
    server.mock("GET", Matcher::Any).match_request(is_missing).with_status(404).create();
    (server, format!("{origin}/mcp"))
}

fn protected(resource: &str, issuer: &str) -> Value {
    json!({"resource": resource, "authorization_servers": [issuer], "scopes_supported": ["listed"]})
}

/// Metadata of the issuer `{origin}/tenant`, whose endpoints are those of `oauth`.
fn tenant(origin: &str, oauth: &MockOAuth, changes: Value) -> Vec<(&'static str, Value)> {
    let issuer = format!("{origin}/tenant");
    let mut metadata = json!({
        "issuer": issuer,
        "authorization_endpoint": format!("{}/authorize", oauth.issuer()),
        "token_endpoint": oauth.token_url(),
        "registration_endpoint": format!("{}/register", oauth.issuer()),
        "code_challenge_methods_supported": ["S256"],
    });
    metadata.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
    vec![(RESOURCE, protected(origin, &issuer)), ("/tenant/.well-known/openid-configuration", metadata)]
}

#[tokio::test]
async fn a_refresh_repeats_the_resource_and_scope_of_the_sign_in() {
    let oauth = MockOAuth::start().await;
    let (server, url) = server("Bearer", |origin| vec![(RESOURCE, protected(origin, oauth.issuer()))]).await;
    let store = Store::new();
    sign_in(&store.process(&url, &OAuth::new()), SignIn::new()).await.unwrap();

    meet_401(&store.process(&url, &OAuth::new())).await.unwrap();

    let [asked, refreshed] = [&oauth.authorizations()[0], &oauth.token_requests()[1]];
    for form in [asked, &oauth.token_requests()[0], refreshed] {
        assert_eq!(form["resource"], server.url());
    }
    assert_eq!([&asked["scope"], &refreshed["scope"]], ["listed", "listed"]);
}

#[tokio::test]
async fn a_sloppy_challenge_with_a_dead_first_url_still_leads_to_a_sign_in() {
    let oauth = MockOAuth::start().await;
    let challenge = "Bearer resource_metadata = '/dead' resource_metadata=\"/alive\", scope = 'named'";
    let (_server, url) =
        server(challenge, |origin| vec![("/alive", protected(origin, oauth.issuer()))]).await;

    let signed_in = sign_in(&Store::new().process(&url, &OAuth::new()), SignIn::new()).await.unwrap();

    assert_eq!(signed_in.scope.as_deref(), Some("named"));
}

#[tokio::test]
async fn a_challenge_counts_even_with_bytes_that_are_not_ascii() {
    let paths = Arc::new(Mutex::new(Vec::new()));
    let asked = paths.clone();
    let settings = OAuth::new().http_client(move |request| {
        asked.lock().push(request.uri().path().to_owned());
        let challenge = &b"Bearer realm=\"M\xfcller\", resource_metadata=\"/named\""[..];
        let refusal = http::Response::builder().status(401).header("www-authenticate", challenge);
        std::future::ready(Ok(refusal.body(Vec::new()).unwrap()))
    });

    Store::new().process(SERVER, &settings).sign_in(SignIn::new()).await.unwrap_err();

    assert_eq!(paths.lock()[..2], ["/mcp", "/named"]);
}

#[tokio::test]
async fn an_empty_scope_in_the_challenge_counts_as_none() {
    let oauth = MockOAuth::start().await;
    let documents = |origin: &str| vec![(RESOURCE, protected(origin, oauth.issuer()))];
    let (_server, url) = server(r#"Bearer scope="""#, documents).await;

    sign_in(&Store::new().process(&url, &OAuth::new()), SignIn::new()).await.unwrap();

    assert_eq!(oauth.authorizations()[0]["scope"], "listed");
}

#[tokio::test]
async fn a_path_that_ends_in_a_slash_finds_its_metadata_with_or_without_it() {
    for path in ["/.well-known/oauth-protected-resource/mcp/", "/.well-known/oauth-protected-resource/mcp"] {
        let oauth = MockOAuth::start().await;
        let (_server, url) = server("Bearer", |origin| vec![(path, protected(origin, oauth.issuer()))]).await;

        sign_in(&Store::new().process(&format!("{url}/"), &OAuth::new()), SignIn::new()).await.unwrap();

        assert_eq!(oauth.registrations().len(), 1, "{path}");
    }
}

#[tokio::test]
async fn metadata_behind_a_rate_limit_is_not_taken_for_none() {
    let mut server = mockito::Server::new_async().await;
    server.mock("GET", Matcher::Any).with_status(429).create();
    let guessed = server.mock("POST", "/register").expect(0).create();

    let outcome = Store::new().process(&server.url(), &OAuth::new()).sign_in(SignIn::new()).await;

    assert!(matches!(outcome, Err(Error::Unavailable { .. })));
    guessed.assert();
}

#[tokio::test]
async fn a_server_with_no_metadata_gets_no_code_of_another_issuer() {
    let (mut server, url) = server("Bearer", |_| Vec::new()).await;
    let settings = OAuth::new().client_id("agent");
    for (issuer, requests) in [("https://honest.example".to_owned(), 0), (server.url(), 1)] {
        let token =
            server.mock("POST", "/token").with_body(r#"{"access_token":"a"}"#).expect(requests).create();
        let pending = Store::new().process(&url, &settings).sign_in(SignIn::new()).await.unwrap();
        let mut redirect = pending.url().clone();
        redirect.query_pairs_mut().extend_pairs([("code", "code"), ("iss", &issuer)]);

        assert_eq!(pending.finish(&redirect).await.is_ok(), requests == 1, "{issuer}");

        token.assert();
        token.remove();
    }
}

#[tokio::test]
async fn hostile_metadata_ends_the_sign_in_before_anything_is_sent() {
    for (changes, complaint) in [
        (json!({"issuer": "https://honest.example"}), "names another issuer"),
        (json!({"code_challenge_methods_supported": ["plain"]}), "PKCE"),
        (json!({"code_challenge_methods_supported": null}), "PKCE"),
        (json!({"authorization_endpoint": "javascript:alert(1)"}), "neither HTTPS nor loopback"),
        (json!({"token_endpoint": "ftp://localhost/token"}), "neither HTTPS nor loopback"),
        (json!({"token_endpoint": 7}), "is not valid"),
        (json!({"registration_endpoint": null}), "give its `client_id`"),
    ] {
        let oauth = MockOAuth::start().await;
        let (_server, url) = server("Bearer", |origin| tenant(origin, &oauth, changes)).await;

        let error = Store::new().process(&url, &OAuth::new()).sign_in(SignIn::new()).await.unwrap_err();

        assert!(error.to_string().contains(complaint), "{error}");
        assert!(oauth.registrations().is_empty());
    }
}

#[tokio::test]
async fn no_token_is_sought_for_another_resource() {
    for resource in [
        "https://bank.example/mcp",
        "{origin}/mc",
        "{origin}/mcp/admin",
        "{origin}/mcp?tenant=b",
        "{origin}/mcp#a",
    ] {
        let oauth = MockOAuth::start().await;
        let documents =
            |origin: &str| vec![(RESOURCE, protected(&resource.replace("{origin}", origin), oauth.issuer()))];
        let (_server, url) = server("Bearer", documents).await;

        let error = Store::new().process(&url, &OAuth::new()).sign_in(SignIn::new()).await.unwrap_err();

        assert!(error.to_string().contains("another resource"), "{error}");
    }
}

#[tokio::test]
async fn a_configured_client_is_not_shown_to_another_issuer() {
    let (ours, theirs) = (MockOAuth::start().await, MockOAuth::start().await);
    let (mut server, url) =
        server("Bearer", |origin| vec![(RESOURCE, protected(origin, ours.issuer()))]).await;
    let (store, client) = (Store::new(), OAuth::new().client_id("agent"));
    sign_in(&store.process(&url, &client), SignIn::new()).await.unwrap();
    server.mock("GET", RESOURCE).with_body(protected(&server.url(), theirs.issuer()).to_string()).create();

    let by_url = client.clone().token_url(ours.token_url().parse().unwrap());
    for settings in [client.clone(), client.clone().issuer(ours.issuer()), by_url] {
        assert!(matches!(
            store.process(&url, &settings).sign_in(SignIn::new()).await,
            Err(Error::Untrusted(_))
        ));
    }
    meet_401(&store.process(&url, &client)).await.unwrap();

    assert_eq!((ours.refreshes(), theirs.token_requests().len()), (1, 0));
}

#[tokio::test]
async fn a_metadata_document_is_the_client_id_where_it_is_supported() {
    let oauth = MockOAuth::start().await;
    let changes =
        json!({"client_id_metadata_document_supported": true, "scopes_supported": ["offline_access"]});
    let (_server, url) = server("Bearer", |origin| tenant(origin, &oauth, changes)).await;
    let settings = OAuth::new().client_metadata_url("https://app.example/client.json".parse().unwrap());

    let pending = Store::new().process(&url, &settings).sign_in(SignIn::new()).await.unwrap();

    let query: std::collections::HashMap<_, _> = pending.url().query_pairs().into_owned().collect();
    assert_eq!(
        [&query["client_id"], &query["scope"]],
        ["https://app.example/client.json", "listed offline_access"]
    );
    assert!(oauth.registrations().is_empty());
}

#[tokio::test]
async fn a_refresh_token_is_revoked_only_at_an_endpoint_that_the_server_could_not_choose() {
    for (names_issuer, expected, requests) in
        [(true, SignedOut::Revoked, 1), (false, SignedOut::Forgotten, 0)]
    {
        let oauth = MockOAuth::start().await;
        let documents =
            |origin: &str| tenant(origin, &oauth, json!({"revocation_endpoint": format!("{origin}/revoke")}));
        let (mut server, url) = server("Bearer", documents).await;
        let mut settings = OAuth::new().token_url(oauth.token_url().parse().unwrap());
        if names_issuer {
            settings = settings.issuer(format!("{}/tenant", server.url()));
        }
        let credentials = Store::new().process(&url, &settings);
        let pending = credentials.sign_in(SignIn::new()).await.unwrap();
        let mut redirect = super::sign_in::redirect_of(pending.url()).await;
        let query = redirect.query().unwrap().split("&iss=").next().unwrap().to_owned();
        redirect.set_query(Some(&query));
        pending.finish(&redirect).await.unwrap();
        let token = Matcher::UrlEncoded("token".into(), oauth.issued()[0].refresh.clone());
        let revoked = server.mock("POST", "/revoke").match_body(token).expect(requests).create();

        assert_eq!(credentials.sign_out().await.unwrap(), expected);
        revoked.assert();
    }
}

#[tokio::test]
async fn the_servers_headers_go_to_no_other_origin() {
    let mut issuer = mockito::Server::new_async().await;
    let bare =
        issuer.mock("GET", Matcher::Any).match_header("x-gateway-key", Matcher::Missing).expect(2).create();
    let mut server = mockito::Server::new_async().await;
    let document = protected(&server.url(), &issuer.url()).to_string();
    server.mock("GET", RESOURCE).match_header("x-gateway-key", "hush").with_body(document).create();
    let headers = [("x-gateway-key".parse().unwrap(), "hush".parse().unwrap())].into_iter().collect();

    let credentials = Store::new().process(&server.url(), &OAuth::new().server_headers(headers));
    credentials.sign_in(SignIn::new()).await.unwrap_err();

    bare.assert();
}
