//! A person signs in, the token is refreshed unnoticed, and only the person can grant more scope.

use serde_json::json;
use surecall::{Code, Ledger, Surecall, auth::SignIn};
use surecall_testkit::{MockOAuth, MockServer, MockTool};

type Error = Box<dyn std::error::Error>;

#[tokio::main]
async fn main() -> Result<(), Error> {
    let (authority, state) = (MockOAuth::start().await, tempfile::tempdir()?);
    let server =
        MockServer::help_desk().with_tool(MockTool::write("purge").scope("admin")).protected_by(&authority);
    let desk = Surecall::http(server.listen().await, Ledger::open(&state)?).build()?;

    let outcome = desk.call("echo", json!({})).await;
    println!("{}", outcome.for_model());
    assert_eq!(outcome.verdict().code, Some(Code::InvalidToken));
    sign_in(&desk, SignIn::new()).await?;

    authority.expire_access_tokens();
    assert!(desk.call("echo", json!({})).await.verdict().is_success());
    assert_eq!(authority.refreshes(), 1);

    let outcome = desk.call("purge", json!({})).await;
    println!("{}", outcome.for_model());
    let scope = outcome.verdict().required_scope.as_ref().ok_or("the call should lack a scope")?;
    sign_in(&desk, SignIn::new().scope(scope)).await?;
    assert!(desk.call("purge", json!({})).await.verdict().is_success());
    assert_eq!(server.effects("purge"), 1);

    desk.close().await;
    Ok(())
}

async fn sign_in(desk: &Surecall, request: SignIn) -> Result<(), Error> {
    let pending = desk.sign_in(request).await?;
    // A person would open this in a browser. The mock consents at once.
    tokio::spawn(reqwest::Client::builder().no_proxy().build()?.get(pending.url().clone()).send());
    let redirect = pending.redirected().await;
    pending.finish(&redirect).await?;
    Ok(())
}
