use surecall_health_core::Code;
use surecall_oauth_refresh::SignedOut;
use surecall_testkit::{MockOAuth, MockServer};
use url::Url;

use super::*;

async fn desk() -> (MockOAuth, String, Arc<Store>) {
    let oauth = MockOAuth::start().await;
    let url = MockServer::help_desk().protected_by(&oauth).listen().await.to_string();
    (oauth, url, Store::new())
}

/// Where a browser on another machine would end up.
pub(super) async fn redirect_of(link: &Url) -> Url {
    let browser = browser().redirect(reqwest::redirect::Policy::none()).build().unwrap();
    browser.get(link.clone()).send().await.unwrap().headers()["location"].to_str().unwrap().parse().unwrap()
}

#[tokio::test]
async fn a_running_process_waits_during_a_sign_in_and_then_has_its_token() {
    let (oauth, url, store) = desk().await;
    let (running, login) = (store.process(&url, &OAuth::new()), store.process(&url, &OAuth::new()));
    assert_eq!(meet_401(&running).await.unwrap_err().code, Code::InvalidToken);

    let pending = login.sign_in(SignIn::new()).await.unwrap();
    assert_eq!(meet_401(&running).await.unwrap_err().code, Code::SignInPending);
    assert_eq!(running.lacking(Some("more")).await.code, Code::SignInPending);
    assert!(matches!(running.sign_in(SignIn::new()).await, Err(Error::SignInUnderWay)));

    let pasted = redirect_of(pending.url()).await;
    assert!(pending.finish(&pasted).await.unwrap().renews);
    assert_eq!(secret(&running.lease().await.unwrap()), Some(&*oauth.issued()[0].access));
}

#[tokio::test]
async fn an_abandoned_sign_in_keeps_nobody_waiting() {
    let (_oauth, url, store) = desk().await;
    let credentials = store.process(&url, &OAuth::new());
    drop(credentials.sign_in(SignIn::new()).await.unwrap());
    assert_eq!(meet_401(&credentials).await.unwrap_err().code, Code::InvalidToken);
}

#[tokio::test]
async fn more_scope_is_the_union_of_the_old_and_the_new() {
    let (oauth, url, store) = desk().await;
    sign_in(&store.process(&url, &OAuth::new()), SignIn::new().scope("read list")).await.unwrap();

    let signed_in =
        sign_in(&store.process(&url, &OAuth::new()), SignIn::new().scope("write read")).await.unwrap();

    assert_eq!(oauth.authorizations()[1]["scope"], "read list write");
    assert_eq!(signed_in.scope.as_deref(), Some("read list write"));
}

#[tokio::test]
async fn a_client_is_preregistered_or_else_registers_itself() {
    let document: Url = "https://app.example/client.json".parse().unwrap();
    for (settings, registrations) in [
        (OAuth::new().client_id("agent"), 0),
        (OAuth::new(), 1),
        (OAuth::new().client_metadata_url(document), 1),
    ] {
        let (oauth, url, store) = desk().await;
        sign_in(&store.process(&url, &settings), SignIn::new()).await.unwrap();
        assert_eq!(oauth.registrations().len(), registrations);
        assert!(oauth.registrations().iter().all(|client| client["application_type"] == "native"));
    }
}

#[tokio::test]
async fn a_client_that_registered_itself_does_not_use_the_key_of_the_configured_one() {
    let (oauth, url, store) = desk().await;
    let document = "https://app.example/client.json".parse().unwrap();
    let settings = OAuth::new().client_metadata_url(document).private_key(replies::private_key().1);

    sign_in(&store.process(&url, &settings), SignIn::new()).await.unwrap();

    assert!(!oauth.token_requests()[0].contains_key("client_assertion"));
}

#[tokio::test]
async fn the_redirect_is_sent_to_the_letter() {
    let (oauth, url, store) = desk().await;
    let credentials = store.process(&url, &OAuth::new().redirect_url("https://app.example"));

    let pending = credentials.sign_in(SignIn::new()).await.unwrap();
    let redirect = redirect_of(pending.url()).await;
    pending.finish(&redirect).await.unwrap();

    assert_eq!(oauth.registrations()[0]["redirect_uris"][0], "https://app.example");
    for form in [&oauth.authorizations()[0], &oauth.token_requests()[0]] {
        assert_eq!(form["redirect_uri"], "https://app.example");
    }
}

#[tokio::test]
async fn a_redirect_that_names_a_second_issuer_gives_up_no_code() {
    let (oauth, url, store) = desk().await;
    let pending = store.process(&url, &OAuth::new()).sign_in(SignIn::new()).await.unwrap();
    let mut redirect = redirect_of(pending.url()).await;
    redirect.query_pairs_mut().append_pair("iss", "https://other.example");

    assert!(matches!(pending.finish(&redirect).await, Err(Error::Untrusted(_))));
    assert!(oauth.token_requests().is_empty());
}

#[tokio::test]
async fn a_stray_visit_does_not_end_the_sign_in() {
    let (_oauth, url, store) = desk().await;
    let pending = store.process(&url, &OAuth::new()).sign_in(SignIn::new()).await.unwrap();
    let genuine = redirect_of(pending.url()).await;
    let visits = async {
        let browser = browser().build().unwrap();
        for stray in ["/favicon.ico", "/callback?code=planted&state=guess", "/callback?error=access_denied"] {
            assert_eq!(browser.get(genuine.join(stray).unwrap()).send().await.unwrap().status(), 404);
        }
        browser.get(genuine.clone()).send().await.unwrap();
    };

    let ((), redirect) = tokio::join!(visits, pending.redirected());

    assert_eq!(redirect, genuine);
}

#[tokio::test]
async fn a_redirect_that_fails_a_check_gives_up_no_code() {
    for (name, value, complaint) in [
        ("state", Some("other"), "another sign-in"),
        ("iss", Some("https://impostor.example"), "does not name the issuer"),
        ("iss", None, "does not name the issuer"),
        ("error", Some("access_denied"), "`access_denied`"),
        ("code", None, "holds no code"),
    ] {
        let (oauth, url, store) = desk().await;
        let pending = store.process(&url, &OAuth::new()).sign_in(SignIn::new()).await.unwrap();
        let genuine = redirect_of(pending.url()).await;
        let mut changed = genuine.clone();
        let kept = genuine.query_pairs().filter(|(key, _)| key != name);
        changed.query_pairs_mut().clear().extend_pairs(kept).extend_pairs(value.map(|value| (name, value)));

        let error = pending.finish(&changed).await.unwrap_err().to_string();

        assert!(error.contains(complaint), "{error}");
        assert!(oauth.token_requests().is_empty());
    }
}

#[tokio::test]
async fn a_sign_out_leaves_nothing_to_refresh() {
    let (oauth, url, store) = desk().await;
    let credentials = store.process(&url, &OAuth::new());
    sign_in(&credentials, SignIn::new()).await.unwrap();

    assert_eq!(credentials.sign_out().await.unwrap(), SignedOut::Forgotten);

    assert_eq!(meet_401(&credentials).await.unwrap_err().code, Code::InvalidToken);
    assert_eq!((credentials.sign_out().await.unwrap(), oauth.refreshes()), (SignedOut::Already, 0));
}
