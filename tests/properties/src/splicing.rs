//! The verdict, spliced into a server's answer.

use std::sync::Arc;

use surecall::{
    Code, EffectClass, Json, Verdict,
    health::{
        Answer, Attempt, Baseline, Confidence, Finding, Judge, Message, Repeat, Timestamp, Verification, meta,
    },
};

use crate::{CLIENT, reference::Value};

/// Whatever a server answers, the client finds our verdict and no other, cannot take a setback for a success,
/// and gets all that the server said.
pub fn splicing(input: &[u8]) -> Option<()> {
    let Ok(Message::Response { answer, .. }) = Message::parse(input.to_vec()) else { return None };
    let judged = |judge: &Judge| judge.judge(Attempt::answered(answer.clone()), EffectClass::Write);
    let mut strict = Judge::default();
    strict.output = Some(Arc::new(|_: &Json| Err("it lacks a field".into())));

    let plain = judged(&Judge::default());
    let mut repeated = plain.clone();
    repeated.verdict.repeat = Some(Repeat { first_at: Timestamp::UNIX_EPOCH });
    let seen = Verification::new("file", Confidence::High, Timestamp::UNIX_EPOCH);
    let looked = [Finding::Present(seen), Finding::Absent, Finding::CannotTell("it is down".into())]
        .map(|finding| plain.clone().map_verdict(|verdict| verdict.after_look(finding, Baseline::Clear)));
    // When a look turns a setback into a success, the verify layer drops the answer.
    let was_success = plain.verdict.is_success();
    let looked = looked.into_iter().filter(|reply| was_success || !reply.verdict.is_success());

    let before = payload(answer.clone());
    for reply in [plain, repeated, judged(&strict)].into_iter().chain(looked) {
        let verdict = reply.verdict.clone();
        let (spliced, _) = CLIENT.answer("tool", reply);
        assert_eq!(spliced.is_ok(), answer.is_ok());
        let after = payload(spliced);
        match verdict.code {
            _ if answer.is_err() => check_error(&before, &after, &verdict),
            Some(Code::InputRequired | Code::TaskRunning) => assert_eq!(after, before),
            _ => check_result(&before, &after, &verdict),
        }
    }
    Some(())
}

/// The result or the error, as a client reads it off the wire.
fn payload(answer: Answer) -> Value {
    let key = if answer.is_ok() { "result" } else { "error" };
    Value::written(&Message::Response { id: 1.into(), answer }.to_line()).get(key).unwrap().clone()
}

fn check_result(before: &Value, after: &Value, verdict: &Verdict) {
    check_holder(before.get("_meta"), &after.all("_meta"), verdict);
    if verdict.is_success() {
        assert!(after.all("isError").iter().all(|flag| flag.is("false") || flag.is("null")));
    } else {
        assert!(matches!(after.all("isError")[..], [flag] if flag.is("true")));
    }
    if verdict.is_success() && verdict.repeat.is_none() {
        return assert_eq!(after.without(&["_meta"]), before.without(&["_meta"]));
    }

    let [Value::List(blocks)] = after.all("content")[..] else { panic!("there is not one list of content") };
    let texts: Vec<_> = blocks.iter().filter_map(|block| block.get("text")?.text()).collect();
    let is_quoted = |value: &Value| {
        texts
            .iter()
            .any(|text| value.text().as_ref() == Some(text) || Value::read(text).as_ref() == Some(value))
    };
    assert!(texts.iter().any(|text| text.contains(&verdict.advice())), "the model is told what to do");
    match before.get("content") {
        Some(Value::List(said)) => {
            assert!(said.is_empty() || blocks.windows(said.len()).any(|run| run == said))
        }
        other => assert!(other.is_none_or(is_quoted), "the tool's words are kept"),
    }
    let mut changed = vec!["_meta", "isError", "content"];
    if verdict.code == Some(Code::InvalidOutput) {
        changed.push("structuredContent");
        assert!(before.get("structuredContent").is_none_or(is_quoted), "a broken result is kept as text");
    }
    assert_eq!(after.without(&changed), before.without(&changed));
}

fn check_error(before: &Value, after: &Value, verdict: &Verdict) {
    assert!(!verdict.is_success());
    match before.get("data") {
        Some(other) if !other.is_object() => {
            let wrapped = Value::Members(vec![("value".into(), other.clone())]);
            check_holder(Some(&wrapped), &after.all("data"), verdict);
        }
        data => check_holder(data, &after.all("data"), verdict),
    }
    let words = |error: &Value| error.get("message").and_then(Value::text).unwrap_or_default();
    assert!(words(after).starts_with(&words(before)));
    assert_eq!(after.without(&["data", "message"]), before.without(&["data", "message"]));
}

/// There is one place for the verdict, with one verdict in it, and all else that was there.
fn check_holder(before: Option<&Value>, after: &[&Value], verdict: &Verdict) {
    let [holder] = after else { panic!("{} members could hold the verdict", after.len()) };
    assert_eq!(holder.all(meta::VERDICT), [&Value::written(&serde_json::to_string(verdict).unwrap())]);
    let others = before.map(|before| before.without(&[meta::VERDICT])).unwrap_or_default();
    assert_eq!(holder.without(&[meta::VERDICT]), others);
}
