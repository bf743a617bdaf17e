//! Verifiers for work that has no destination to look at: a rubric, a person, and a check on the result.

use std::{convert::Infallible, error::Error};

use serde_json::json;
use surecall::{
    Ledger, Status, Surecall, Tool,
    health::{Confidence, operation::Resolution},
    verifiers::{Expect, Human, ResultCheck, Rubric, Submission},
};
use surecall_testkit::{MockServer, MockTool};

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let server = MockServer::help_desk()
        .with_tool(MockTool::write("reply").returning(Clone::clone))
        .with_tool(MockTool::write("set_state").returning(|_| json!({"state": "open"})));

    // A real judge would ask a model.
    let polite = Rubric::new(["It greets the customer"], async |it: Submission| {
        Ok::<_, Infallible>(vec![if it.result.to_json().raw().contains("Dear") { 0.9 } else { 0.2 }])
    });
    let echoes_state =
        ResultCheck::new(Expect::new().equals("/structuredContent/state", "{/arguments/state}")?);
    let desk = Surecall::service(server.clone(), Ledger::memory())
        .tool("reply", Tool::write().verify(polite))
        .tool("set_state", Tool::write().verify(echoes_state))
        .tool("refund", Tool::write().verify(Human))
        .connect()
        .await?;

    for (tool, arguments, status, confidence) in [
        ("reply", json!({"text": "Dear Ann, it is fixed."}), Status::Verified, Some(Confidence::Medium)),
        ("reply", json!({"text": "Fixed."}), Status::Uncertain, None),
        ("set_state", json!({"state": "open"}), Status::Unverified, Some(Confidence::Low)),
        ("set_state", json!({"state": "closed"}), Status::Failed, None),
    ] {
        let verdict = desk.call(tool, arguments).await.verdict().clone();
        println!("{tool}: {verdict}");
        assert_eq!((verdict.status, verdict.verification.map(|it| it.confidence)), (status, confidence));
    }

    // The refund runs, and its repeat is held until a person has looked.
    let refund = async || desk.call("refund", json!({"order": 7, "amount": 20})).await.verdict().clone();
    let (first, repeat) = (refund().await, refund().await);
    println!("refund: {first}");
    assert_eq!((first.status, repeat.status), (Status::Uncertain, Status::Uncertain));

    let review = Resolution { applied: true, by: "ann".into(), reason: None };
    desk.ledger().resolve(&first.operation.ok_or("no operation")?, review).await?;
    assert_eq!(refund().await.status, Status::Verified);
    assert_eq!(server.effects("refund"), 1);
    Ok(())
}
