//! A REST endpoint as a guarded tool. A gateway fails once: with a key the write is retried under the same
//! key, and without one it is left in doubt.

use std::error::Error;

use serde_json::json;
use surecall::{
    Ledger, Outcome, Surecall, Tool,
    endpoint::{LocalTool, Rest},
};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn Error>> {
    let mut api = mockito::Server::new_async().await;
    let mut refunds =
        || api.mock("POST", "/orders/7/refunds").match_header("idempotency-key", mockito::Matcher::Any);
    refunds().with_status(502).expect(1).create_async().await;
    let refunded = refunds().with_status(201).with_body(r#"{"refund": 41}"#).create_async().await;
    let mailed = api.mock("POST", "/mail").with_status(502).expect(1).create_async().await;

    let refund = Rest::new("POST", &format!("{}/orders/{{/arguments/order}}/refunds", api.url()))?
        .body(json!({"cents": "{/arguments/cents}"}))?;
    let mail = Rest::new("POST", &format!("{}/mail", api.url()))?.body("{/arguments}")?;
    let shop =
        Surecall::local([LocalTool::new("refund", refund), LocalTool::new("mail", mail)], Ledger::memory())
            .tool("refund", Tool::write().idempotency_key("/_meta/key"))
            .connect()
            .await?;

    let done = shop.call("refund", json!({"order": 7, "cents": 500})).await.into_result()?;
    println!("refund: {} after {} attempts", done.text(), done.verdict().attempts);
    refunded.assert_async().await;

    for _ in 0..2 {
        let outcome = shop.call("mail", json!({"to": "ada@example.com"})).await;
        println!("mail: {}", outcome.for_model());
        assert!(matches!(outcome, Outcome::Uncertain(_)));
    }
    mailed.assert_async().await;
    Ok(())
}
