//! JSON-RPC framing.

use std::collections::BTreeSet;

use surecall::{
    Json,
    health::{Frame, InvalidMessage, MAX_BATCH, Message, RpcError},
};

use crate::reference::{Text, Value};

/// A frame is taken just if `serde_json` reads a message in it that no two peers could disagree on. What is
/// sent on is one line, and the same message.
pub fn framing(input: &[u8]) -> Option<()> {
    let (value, json, frame) =
        (Value::read(input), Json::parse(input.to_vec()), Frame::parse(input.to_vec()));
    assert_eq!(json.is_ok(), value.is_some(), "the grammar is that of serde_json");
    let Some(value) = value else {
        assert!(matches!(frame, Frame::Single(Err(InvalidMessage { json: Some(_), .. }))));
        return None;
    };
    assert_reads_as(&json.unwrap(), &value);

    let (is_batch, items) = match value {
        Value::List(items) if items.len() <= MAX_BATCH => (true, items),
        other => (false, vec![other]),
    };
    assert_eq!(matches!(frame, Frame::Batch(_)), is_batch);
    let messages: Vec<_> = frame.messages().collect();
    assert_eq!(messages.len(), items.len());
    for (message, item) in messages.iter().zip(&items) {
        let line = message.as_ref().ok().map(Message::to_line);
        assert!(!line.iter().any(|line| line.contains(['\n', '\r'])));
        assert_eq!(line.as_deref().map(Value::written), plain_form(item));
    }
    messages.iter().any(Result::is_ok).then_some(())
}

/// Each part of `json`, taken by its own accessors, is that part of `value`.
fn assert_reads_as(json: &Json, value: &Value) {
    match value {
        Value::Word(word) => assert_eq!(json.raw(), word),
        Value::Text(text) => {
            assert_eq!(json.as_text().unwrap(), text.lossy());
            assert_eq!(json.decode::<String>().unwrap(), text.lossy());
        }
        Value::List(items) => {
            let ours = json.as_array().unwrap();
            assert_eq!(ours.len(), items.len());
            ours.iter().zip(items).for_each(|(json, item)| assert_reads_as(json, item));
        }
        Value::Members(members) => {
            let ours = json.as_object().unwrap();
            assert_eq!(ours.iter().count(), members.len());
            for ((name, json), (key, member)) in ours.iter().zip(members) {
                assert_eq!(name, key.lossy());
                assert_eq!(ours.get(&name), ours.iter().filter(|it| it.0 == name).last().map(|it| it.1));
                assert_reads_as(json, member);
            }
        }
    }
}

/// The message in `value`, with only the members that JSON-RPC gives it, or `None` if there is none.
fn plain_form(value: &Value) -> Option<Value> {
    if ["id", "method", "params", "result", "error"].iter().any(|key| value.all(key).len() > 1) {
        return None;
    }
    let text = |text: &str| Value::Text(text.into());
    let id = value.all("id").pop().cloned();
    let mut members = vec![("jsonrpc", text("2.0"))];
    if let Some(method) = value.all("method").pop() {
        let params = value.get("params").cloned().unwrap_or(Value::Members(Vec::new()));
        let names: BTreeSet<_> =
            params.members().iter().map(|(key, _)| Text::from(&*key.lossy()).folded()).collect();
        if !params.is_object() || names.len() < params.members().len() || !id.iter().all(is_id) {
            return None;
        }
        let hides_arguments =
            params.all("arguments").is_empty() && names.contains(&Text::from("arguments").folded());
        if *method == text("tools/call") && hides_arguments {
            return None;
        }
        members.extend(id.map(|id| ("id", id)));
        members.extend([("method", text(&method.text()?)), ("params", params)]);
    } else {
        // An error beside a result wins, so that it cannot pass for a success.
        let payload = match value.get("error").cloned() {
            None => ("result", value.get("result").filter(|result| result.is_object())?.clone()),
            Some(error) if error.is_object() => ("error", error),
            Some(words) if id.is_some() => {
                let code = Value::Word(RpcError::INTERNAL_ERROR.to_string());
                ("error", object(vec![("code", code), ("message", words)]))
            }
            Some(_) => return None,
        };
        members.extend([("id", id.unwrap_or(Value::Word("null".into()))), payload]);
    }
    Some(object(members))
}

fn is_id(id: &Value) -> bool {
    matches!(id, Value::Word(word) if word.parse::<f64>().is_ok()) || id.text().is_some()
}

fn object(members: Vec<(&str, Value)>) -> Value {
    Value::Members(members.into_iter().map(|(key, value)| (key.into(), value)).collect())
}
