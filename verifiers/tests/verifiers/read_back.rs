use std::{
    convert::Infallible,
    sync::{Arc, Mutex},
};

use serde_json::{Value, json};
use surecall_health_core::{
    Body, Call, Code, Effect, EffectClass, Json, Pointer, Reply, Token, Verdict, meta,
};
use surecall_verifiers::{Anchor, Expect, Lookup, ReadBack, Verifier};

use crate::{Outcome, answered, look, lost};

/// A service that always gives `verdict` and `result`, and the calls that it has had.
fn lookup(verdict: Verdict, result: Value) -> (Lookup, Arc<Mutex<Vec<Call>>>) {
    let mut reply = Reply::from(verdict);
    reply.body = Body::Result(Json::from(result).as_object().unwrap());
    let calls = Arc::<Mutex<Vec<Call>>>::default();
    let log = calls.clone();
    let service = tower::service_fn(move |call| {
        log.lock().unwrap().push(call);
        std::future::ready(Ok::<_, Infallible>(reply.clone()))
    });
    (Lookup::new(service), calls)
}

fn found() -> (Lookup, Arc<Mutex<Vec<Call>>>) {
    lookup(Verdict::reported(Effect::None), json!({"found": true}))
}

fn by(placeholder: &str) -> ReadBack {
    let expect = Expect::new().equals("/found", true).unwrap();
    ReadBack::new("find", json!({"by": placeholder})).unwrap().expect(expect)
}

#[tokio::test]
async fn the_lookup_is_a_read_for_the_same_caller() {
    let (service, calls) = found();
    let mut probe = lost(json!({"id": 7}));
    probe.call = probe.call.named("op-1").with_meta(meta::USER, "ann").with_extension(service);
    probe.call.caller_mut().user = Some("ann".into());

    assert_eq!(look(&by("{/arguments/id}"), &probe).await, "present by read_back (high)");
    let [sent] = &calls.lock().unwrap()[..] else { panic!("expected one lookup") };
    assert_eq!((sent.class(), sent.arguments().raw()), (EffectClass::Read, r#"{"by":7}"#));
    assert_eq!(sent.caller().user.as_deref(), Some("ann"));
    assert_eq!((sent.meta(meta::USER), sent.meta(meta::OPERATION)), (Some("ann".into()), None));
}

#[tokio::test]
async fn another_server_does_not_get_the_token_of_the_write() {
    let (service, calls) = found();
    let mut probe = lost(json!({"id": 7}));
    probe.call = probe.call.with_token(Token::bearer("secret"));
    let verifier = by("{/arguments/id}").through(service);

    assert_eq!(look(&verifier, &probe).await, "present by read_back (high)");
    assert_eq!(calls.lock().unwrap()[0].token(), None);
    assert!(verifier.tools().is_empty());
}

#[tokio::test]
async fn a_failed_lookup_cannot_tell_unless_it_says_not_found() {
    for (said, expected) in
        [("No such ticket: 7", "absent"), ("index offline", "cannot tell: find failed with tool_error")]
    {
        let result = json!({"found": true, "isError": true, "content": [{"type": "text", "text": said}]});
        let (service, _) = lookup(Verdict::not_sent(Code::ToolError, "the tool failed"), result);
        let verifier = by("{/arguments/id}").not_found("No such ticket").through(service);
        assert_eq!(look(&verifier, &lost(json!({"id": 7}))).await, expected);
    }
}

#[tokio::test]
async fn nothing_is_looked_up_without_the_value_that_it_goes_by() {
    let (service, calls) = found();
    for (placeholder, probe, why) in [
        ("{/arguments/id}", lost(json!({})), "there is no value at /arguments/id"),
        ("{/result/id}", lost(json!({})), "it goes by the tool's result, and there is none"),
        ("{/result/id?}", answered(json!({}), json!({})), "there is no value at /result/id"),
    ] {
        assert_eq!(
            look(&by(placeholder).through(service.clone()), &probe).await,
            format!("cannot tell: {why}")
        );
    }
    assert!(calls.lock().unwrap().is_empty());
}

#[tokio::test]
async fn an_answer_alone_is_no_evidence() -> Outcome {
    let verifier = ReadBack::new("find", json!({}))?.through(found().0);
    assert_eq!(
        look(&verifier, &lost(json!({}))).await,
        "cannot tell: it was not told what to expect from find"
    );
    Ok(())
}

#[test]
fn time_result_or_key_tie_a_lookup_to_its_call() -> Outcome {
    let key: Pointer = "/arguments/request_id".parse()?;
    for (verifier, anchor) in [
        (by("{/arguments/title}"), Anchor::None),
        (by("{/arguments/title}").expect(Expect::new().fresh("/at")?), Anchor::Time),
        (by("{/result/id}"), Anchor::Call),
        (by("{/arguments/request_id}"), Anchor::Call),
        (by("{/arguments/request_id}").expect(Expect::new().gone()), Anchor::None),
        (by("{/result/id}").expect(Expect::new().gone()), Anchor::None),
    ] {
        assert_eq!(verifier.anchor(Some(&key)), anchor, "{verifier:?}");
    }
    Ok(())
}

#[tokio::test]
async fn a_success_that_says_not_found_is_no_evidence() -> Outcome {
    for (said, expected) in [
        ("Ticket 7: Jam", "present by read_back (high)"),
        ("No such ticket: 7", "cannot tell: find gave the text of `not_found`, but not as an error"),
    ] {
        let result = json!({"content": [{"type": "text", "text": said}]});
        let (service, _) = lookup(Verdict::reported(Effect::None), result);
        let verifier = ReadBack::new("find", json!({}))?.not_found("No such ticket").through(service);
        assert_eq!(look(&verifier, &lost(json!({}))).await, expected);
    }
    Ok(())
}
