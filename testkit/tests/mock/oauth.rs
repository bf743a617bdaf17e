use serde_json::{Value, json};
use surecall_testkit::{MockOAuth, MockServer, MockTool};

use crate::http::post;

async fn exchange(oauth: &MockOAuth, form: &[(&str, &str)]) -> Value {
    reqwest::Client::new().post(oauth.token_url()).form(form).send().await.unwrap().json().await.unwrap()
}

#[tokio::test]
async fn reusing_a_refresh_token_revokes_its_successor() {
    let oauth = MockOAuth::start().await;
    let refresh =
        async |token| exchange(&oauth, &[("grant_type", "refresh_token"), ("refresh_token", token)]).await;
    let first = oauth.issue("");
    let second = refresh(&first.refresh).await;
    assert_eq!(refresh(&first.refresh).await["error"], "invalid_grant");
    assert_eq!(refresh(second["refresh_token"].as_str().unwrap()).await["error"], "invalid_grant");
    assert_eq!((oauth.refreshes(), oauth.reuses()), (3, 1));
}

#[tokio::test]
async fn a_protected_server_wants_a_live_token_with_the_scope() {
    let oauth = MockOAuth::start().await;
    let url =
        MockServer::new().with_tool(MockTool::write("pay").scope("pay")).protected_by(&oauth).listen().await;
    let token = oauth.issue("read").access;
    let status = async |method| {
        post(&url, method, json!({"name": "pay"})).bearer_auth(&token).send().await.unwrap().status()
    };
    assert_eq!(status("initialize").await, 200);
    assert_eq!(status("tools/call").await, 403);
    oauth.expire_access_tokens();
    assert_eq!(status("initialize").await, 401);
}

#[tokio::test]
async fn a_code_needs_its_verifier() {
    // The example of RFC 7636, appendix B.
    let (right, challenge) =
        ("dBjftJeZ4CVP-mB92K27uhbUJU1p1r_wW1gFWFOEjXk", "E9Melhoa2OwvFrEMTJguCHaoeK1t8URWbuGJSstw-cM");
    let oauth = MockOAuth::start().await;
    let back = format!("{}/back", oauth.issuer());
    for (verifier, field) in [("wrong", "error"), (right, "access_token")] {
        let query = format!("redirect_uri={back}&code_challenge={challenge}&code_challenge_method=S256");
        let landed = reqwest::get(format!("{}/authorize?{query}", oauth.issuer())).await.unwrap();
        let (_, code) = landed.url().query_pairs().find(|(name, _)| name == "code").unwrap();
        let form = [
            ("grant_type", "authorization_code"),
            ("code", &code),
            ("code_verifier", verifier),
            ("redirect_uri", &back),
        ];
        assert!(exchange(&oauth, &form).await[field].is_string(), "{verifier}");
    }
}
