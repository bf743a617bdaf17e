//! The digests of arguments, which decide what a grant covers and what is a repeat.

use std::{
    collections::BTreeSet,
    sync::{Arc, LazyLock, Mutex},
};

use serde_json::json;
use surecall::{
    Call, Code, Json, Ledger, Surecall,
    gate::{Asked, Danger, Rule, Rules},
    health::{Attempt, Digest, Fault},
};

use crate::reference::{Text, Value};

/// Two lines of JSON share a grant just if every server reads them alike.
///
/// The canonical form keeps all that a server reads, so no other text that reads otherwise can share it.
pub fn digests(input: &[u8]) -> Option<()> {
    let texts = texts(input)?;
    for (json, reading) in &texts {
        let canonical = json.canonical().ok();
        assert_eq!(canonical.is_some(), reading.is_some(), "just a duplicate key is refused");
        assert_eq!(canonical.and_then(|it| as_servers_read(Value::written(it.raw()))), *reading);
    }
    let subjects: Vec<_> = texts.iter().map(|(json, reading)| (subject(json), reading)).collect();
    for (subject, reading) in &subjects {
        for (other_subject, other_reading) in &subjects {
            assert_eq!(subject == other_subject, reading == other_reading);
        }
    }
    Some(())
}

/// Through the whole stack, when every reply is lost: a write is held if every server reads it like an earlier
/// one, and is sent as it was written if none does.
pub fn repeats(input: &[u8]) -> Option<()> {
    let texts: Vec<_> = texts(input)?.into_iter().filter(|(json, _)| json.is_object()).collect();
    texts.first()?;

    let arrived = Arc::new(Mutex::new(Vec::new()));
    let log = arrived.clone();
    let server = tower::service_fn(move |call: Call| {
        std::future::ready(Ok(if call.is_tool_call() {
            log.lock().unwrap().push(call.arguments().to_string());
            Attempt::lost(Fault::new(Code::ConnectionLost, "the reply is lost"))
        } else {
            let tools = json!({"tools": [{"name": "refund", "inputSchema": {"type": "object"}}]});
            Attempt::answered(Ok(Json::from(tools).as_object().unwrap()))
        }))
    });
    tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap().block_on(async {
        let desk = Surecall::service(server, Ledger::memory()).agent("bot").build().unwrap();
        let mut earlier = Vec::<&Value>::new();
        for (arguments, reading) in &texts {
            assert!(!desk.send(Call::tool("refund", arguments.clone())).await.verdict.is_success());
            let sent = std::mem::take(&mut *arrived.lock().unwrap());
            match reading.as_ref().filter(|reading| !earlier.contains(reading)) {
                None => assert!(sent.is_empty()),
                Some(new) if earlier.iter().any(|old| loosely(old) == loosely(new)) => {
                    assert!(sent.len() <= 1)
                }
                Some(_) => assert_eq!(sent, [arguments.raw()]),
            }
            earlier.extend(reading);
        }
    });
    Some(())
}

/// The first two lines that are JSON, and the first spelt another way, each with its reading.
fn texts(input: &[u8]) -> Option<Vec<(Json, Option<Value>)>> {
    let lines = input.splitn(2, |&byte| byte == b'\n');
    let mut texts: Vec<_> = lines.filter_map(|line| Json::parse(line.to_vec()).ok()).collect();
    let reordered = Value::written(texts.first()?.raw()).visit(&mut |value| {
        if let Value::Members(members) = value
            && !has_twins(members)
        {
            members.reverse();
        }
    });
    texts.push(reordered.to_string().parse().unwrap());
    Some(texts.into_iter().map(|json| (json.clone(), as_servers_read(Value::written(json.raw())))).collect())
}

/// All that some server could tell of `value`, or `None` if it has a key twice.
///
/// Digits count, since some tell `1` from `1.0`. The order of keys counts only where two differ in case
/// alone, of which some take the last.
fn as_servers_read(value: Value) -> Option<Value> {
    let mut distinct = true;
    let sorted = value.visit(&mut |value| {
        if let Value::Members(members) = value {
            distinct &= members.iter().map(|(key, _)| key).collect::<BTreeSet<_>>().len() == members.len();
            if !has_twins(members) {
                members.sort_by(|a, b| a.0.cmp(&b.0));
            }
        }
    });
    distinct.then_some(sorted)
}

fn has_twins(members: &[(Text, Value)]) -> bool {
    members.iter().map(|(key, _)| key.folded()).collect::<BTreeSet<_>>().len() < members.len()
}

/// The same for values that some server reads alike: whatever the order of keys and the spelling of numbers.
fn loosely(value: &Value) -> Value {
    value.clone().visit(&mut |value| match value {
        Value::Members(members) => members.sort_by(|a, b| a.0.cmp(&b.0)),
        Value::Word(word) => {
            let Ok(size) = word.parse::<f64>() else { return };
            let digits: String = word.split(['e', 'E']).take(1).flat_map(|it| it.split(['-', '.'])).collect();
            *word = format!("{} {}", size + 0.0, digits.trim_matches('0'));
        }
        _ => {}
    })
}

/// What a grant for these arguments is bound to.
fn subject(arguments: &Json) -> Option<Digest> {
    static RULES: LazyLock<Rules> = LazyLock::new(|| Rules::new([Rule::all()], Default::default()).unwrap());
    let ruling = RULES.for_tool("refund", Danger::Destructive).ruling(arguments).unwrap();
    Some(ruling.propose(Asked::new("bot", "desk", "refund", arguments.clone())).ok()?.subject)
}
