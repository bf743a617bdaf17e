use std::{sync::Arc, time::Duration};

use surecall_health_core::{
    Attempt, Body, Challenge, Code, Condition, EffectClass, Fault, HttpStatus, Judge, LayerState, Meaning,
    ResultRule, RpcError, Step, Verdict,
};

use super::{cause, json, object, pointer};

fn fault(code: Code) -> Fault {
    Fault::new(code, "it broke")
}

fn http(status: u16, change: impl FnOnce(&mut HttpStatus)) -> Attempt {
    let mut http = HttpStatus::new(status);
    change(&mut http);
    Attempt::http(http)
}

fn status(status: u16) -> Attempt {
    http(status, |_| {})
}

fn error(code: i64) -> Attempt {
    Attempt::answered(Err(RpcError::new(code, "no")))
}

fn result(result: &str) -> Attempt {
    Attempt::answered(Ok(object(result)))
}

fn started(mut attempt: Attempt) -> Attempt {
    attempt.started = true;
    attempt
}

/// "status effect step", which is how the tables below write what they expect.
fn summary(verdict: &Verdict, class: EffectClass) -> String {
    let step = match Step::after(verdict, class) {
        Step::Retry { after } => format!("retry+{}s", after.as_secs()),
        Step::Stop(authority) => authority.to_string(),
        other => format!("{other:?}").to_lowercase(),
    };
    format!("{} {} {step}", verdict.status, verdict.effect)
}

#[test]
#[rustfmt::skip]
fn each_kind_of_evidence_gives_its_verdict_and_step() {
    let plain = &Judge::default();
    let mut schema = Judge::default();
    schema.output = Some(Arc::new(|content| content.get("celsius").map(drop).ok_or("no celsius".into())));
    let schema = &schema;
    let mut ruled = Judge::default();
    let rule = |at: &str, condition, means| ResultRule::new(pointer(at), condition, means);
    ruled.rules = vec![
        rule("/content/0/text/ok", Condition::Equals(json("false")), Meaning::Failure),
        rule("/structuredContent/items/*/error", Condition::Present, Meaning::Partial),
        rule("/content/*/text", Condition::Matches("(?i)token expired".parse().unwrap()), Meaning::ExpiredToken),
        rule("/held", Condition::Present, Meaning::Pending),
    ];
    let ruled = &ruled;
    let text = |text: &str| result(&format!(r#"{{"content": [{{"type": "text", "text": {text:?}}}]}}"#));
    let scope = r#"Bearer error="insufficient_scope", scope="a""#;
    let lacks_scope = |http: &mut HttpStatus| http.challenge = Some(Challenge::parse(scope));
    let wait = |http: &mut HttpStatus| http.retry_after = Some(Duration::from_secs(7));
    const SAME: &str = "";

    // The evidence; its layer and code; then what follows for a read, an idempotent call and a write.
    let rows = [
        (plain, text("ok"), "- -", "unverified none done", "unverified applied done", SAME),
        (plain, Attempt::not_sent(fault(Code::Unreachable)), "transport unreachable", "failed none retry+0s", SAME, SAME),
        (plain, Attempt::not_sent(fault(Code::SpawnFailed)), "transport spawn_failed", "failed none retry+0s", SAME, SAME),
        (plain, status(500).before_sending(), "transport server_error", "failed none retry+0s", SAME, SAME),
        (plain, http(429, wait), "transport rate_limited", "failed none retry+7s", SAME, SAME),
        (plain, status(408), "transport unavailable", "failed none retry+0s", SAME, SAME),
        (plain, http(503, wait), "transport unavailable", "failed none retry+7s", SAME, SAME),
        (plain, status(503), "transport server_error", "failed none retry+0s", "uncertain unknown retry+0s", "uncertain unknown reconcile"),
        (plain, http(524, wait), "transport server_error", "failed none retry+7s", "uncertain unknown retry+7s", "uncertain unknown reconcile"),
        (plain, Attempt::lost(fault(Code::ConnectionLost)), "transport connection_lost", "failed none retry+0s", "uncertain unknown retry+0s", "uncertain unknown reconcile"),
        (plain, Attempt::refused(fault(Code::SessionExpired)), "protocol session_expired", "failed none newsession", SAME, SAME),
        (plain, started(Attempt::refused(fault(Code::SessionExpired))), "protocol session_expired", "failed none newsession", "uncertain unknown newsession", "uncertain unknown reconcile"),
        (plain, error(-32700), "protocol invalid_request", "failed none operator", SAME, SAME),
        (plain, error(-32600), "protocol invalid_request", "failed none operator", SAME, SAME),
        (plain, error(-32601), "protocol method_not_found", "failed none tool_owner", SAME, SAME),
        (plain, error(-32602), "protocol invalid_params", "failed none tool_owner", SAME, SAME),
        (schema, error(-32602), "protocol invalid_params", "failed none tool_owner", "failed unknown tool_owner", SAME),
        (plain, status(422), "protocol invalid_request", "failed none operator", SAME, SAME),
        (plain, http(404, |it| it.error = Some(RpcError::new(-32601, ""))), "protocol method_not_found", "failed none tool_owner", SAME, SAME),
        (plain, Attempt::lost(fault(Code::NoAnswer)), "protocol no_answer", "failed none operator", "uncertain unknown reconcile", SAME),
        (plain, result(r#"{"resultType": "later"}"#), "protocol no_answer", "failed none operator", "uncertain unknown reconcile", SAME),
        (plain, status(401), "authorization invalid_token", "failed none refresh", SAME, SAME),
        (ruled, text("Token expired"), "authorization invalid_token", "failed none refresh", SAME, SAME),
        (plain, http(403, lacks_scope), "authorization insufficient_scope", "failed none scope_administrator", SAME, SAME),
        (plain, http(401, lacks_scope), "authorization insufficient_scope", "failed none scope_administrator", SAME, SAME),
        (plain, result(&format!(r#"{{"isError": true, "_meta": {{"mcp/www_authenticate": [{scope:?}]}}}}"#)), "authorization insufficient_scope", "failed none scope_administrator", SAME, SAME),
        (plain, status(403), "authorization forbidden", "failed none operator", SAME, SAME),
        (plain, status(307), "authorization redirected", "failed none credential_owner", SAME, SAME),
        (plain, status(303), "authorization redirected", "failed none credential_owner", "uncertain unknown reconcile", SAME),
        (plain, Attempt::lost(fault(Code::Timeout)), "execution timeout", "failed none tool_owner", "uncertain unknown reconcile", SAME),
        (schema, result(r#"{"isError": true}"#), "execution tool_error", "failed none tool_owner", "failed unknown tool_owner", SAME),
        (plain, result(r#"{"isError": "true"}"#), "execution tool_error", "failed none tool_owner", "failed unknown tool_owner", SAME),
        (plain, error(-32603), "execution tool_error", "failed none tool_owner", "failed unknown tool_owner", SAME),
        (ruled, text(r#"{"ok": false}"#), "execution tool_error", "failed none tool_owner", "failed unknown tool_owner", SAME),
        (ruled, text(r#"{"ok": true}"#), "- -", "unverified none done", "unverified applied done", SAME),
        (ruled, result(r#"{"structuredContent": {"items": [{"error": null}, {"error": "x"}]}}"#), "execution partial", "failed none tool_owner", "failed partial tool_owner", SAME),
        (schema, result(r#"{"structuredContent": {}}"#), "execution invalid_output", "failed none tool_owner", "uncertain unknown reconcile", SAME),
        (schema, text("21"), "execution invalid_output", "failed none tool_owner", "uncertain unknown reconcile", SAME),
        (schema, result(r#"{"_meta": {"approval_status": "pending"}}"#), "- approval_pending", "waiting none wait", SAME, SAME),
        (schema, result(r#"{"resultType": "input_required"}"#), "- input_required", "waiting none wait", SAME, SAME),
        (schema, result(r#"{"task": {"taskId": "t"}}"#), "- task_running", "waiting none wait", "waiting unknown wait", SAME),
        (plain, result(r#"{"resultType": "task"}"#), "- task_running", "waiting none wait", "waiting unknown wait", SAME),
        (plain, result(r#"{"task": {"taskId": "t"}, "content": []}"#), "- -", "unverified none done", "unverified applied done", SAME),
        (plain, result(r#"{"resultType": "complete", "task": {}, "isError": false}"#), "- -", "unverified none done", "unverified applied done", SAME),
        (schema, result(r#"{"structuredContent": {"celsius": 21}}"#), "- -", "unverified none done", "unverified applied done", SAME),
        (plain, error(-32042), "- input_required", "waiting none wait", SAME, SAME),
        (ruled, started(result(r#"{"held": true}"#)), "- approval_pending", "waiting none wait", SAME, SAME),
        (plain, result(r#"{"_meta": {"approval_status": "Rejected"}}"#), "- approval_denied", "failed none reviewer", SAME, SAME),
        (plain, error(-32020), "protocol invalid_request", "failed none operator", SAME, SAME),
        (plain, error(-32021), "protocol invalid_request", "failed none operator", SAME, SAME),
        (plain, error(-32022), "protocol invalid_request", "failed none operator", SAME, SAME),
        (plain, http(400, |it| it.error = Some(RpcError::new(-32000, ""))), "protocol invalid_request", "failed none operator", SAME, SAME),
        (plain, started(status(401)), "authorization invalid_token", "failed none refresh", "uncertain unknown refresh", "uncertain unknown reconcile"),
        (plain, result(r#"{"isError": true, "_meta": {"WWW-Authenticate": "Bearer"}}"#), "authorization invalid_token", "failed none refresh", SAME, SAME),
        (plain, result(r#"{"_meta": {"www_authenticate": "Bearer error=invalid_token"}}"#), "authorization invalid_token", "failed none refresh", SAME, SAME),
        (plain, result(r#"{"_meta": {"www_authenticate": "Bearer realm=desk"}}"#), "- -", "unverified none done", "unverified applied done", SAME),
        (plain, Attempt::answered(Err(RpcError(object(r#"{"data": {"_meta": {"www_authenticate": "Bearer"}}}"#)))), "authorization invalid_token", "failed none refresh", SAME, SAME),
    ];
    for (row, (judge, attempt, expected_cause, read, idempotent, write)) in rows.into_iter().enumerate() {
        let mut expected = read;
        for (&class, differs) in EffectClass::ALL.iter().zip([read, idempotent, write]) {
            expected = if differs == SAME { expected } else { differs };
            let verdict = judge.judge(attempt.clone(), class).verdict;
            assert_eq!((&*cause(&verdict), &*summary(&verdict, class)), (expected_cause, expected), "row {row}, {class}");
            for (layer, state) in verdict.layers.iter() {
                assert_eq!(state == LayerState::Failed, Some(layer) == verdict.layer, "row {row}, {layer}");
                let later = verdict.layer.is_some_and(|failed| layer > failed);
                assert!(!later || state == LayerState::Unobserved, "row {row}, {layer}");
            }
            assert_eq!(verdict.required_scope.is_some(), verdict.code == Some(Code::InsufficientScope), "row {row}");
        }
    }
}

#[test]
#[rustfmt::skip]
fn a_reply_says_how_far_the_attempt_got_and_keeps_what_the_server_said() {
    let page = |http: &mut HttpStatus| http.text = Some("Bad gateway".into());
    let rpc = |http: &mut HttpStatus| http.error = Some(RpcError::new(-32601, "no"));

    // The evidence; its delivery, how many layers passed, its HTTP status and JSON-RPC code, and the body.
    let rows = [
        (Attempt::accepted(), "answered", 4, None, None, "{}"),
        (result(r#"{"isError":true}"#), "answered", 3, None, None, r#"{"isError":true}"#),
        (result(r#"{"resultType":"input_required"}"#), "answered", 3, None, None, r#"{"resultType":"input_required"}"#),
        (error(-32603), "answered", 3, None, Some(-32603), "no"),
        (error(-32601), "refused", 1, None, Some(-32601), "no"),
        (http(404, rpc), "refused", 1, Some(404), Some(-32601), "no"),
        (http(502, page), "unknown", 0, Some(502), None, "Bad gateway"),
        (status(401), "refused", 1, Some(401), None, ""),
        (started(status(429)), "unknown", 0, Some(429), None, ""),
        (status(401).before_sending(), "not_sent", 1, Some(401), None, ""),
        (Attempt::lost(fault(Code::Timeout).saying("busy")), "unknown", 1, None, None, "busy"),
        (Attempt::not_sent(fault(Code::Timeout)), "not_sent", 0, None, None, ""),
    ];
    for (row, (attempt, delivery, passed, http_status, rpc_code, said)) in rows.into_iter().enumerate() {
        let reply = Judge::default().judge(attempt, EffectClass::Write);
        let it = &reply.verdict;
        let layers = it.layers.iter().filter(|(_, state)| *state == LayerState::Passed).count();
        let body = match &reply.body {
            Body::Error(error) => error.message().into(),
            Body::Fault(fault) => fault.said.clone().unwrap_or_default(),
            _ => reply.result().map(|it| it.to_json().to_string()).unwrap_or_default(),
        };
        let seen = (it.delivery.as_str(), layers, it.http_status, it.rpc_code, &*body);
        assert_eq!(seen, (delivery, passed, http_status, rpc_code, said), "row {row}");
    }
}

#[test]
fn a_value_is_present_unless_it_is_empty_however_that_is_spelt() {
    let rule = ResultRule::new(pointer("/errors"), Condition::Present, Meaning::Failure);
    let matches = |value| rule.matches(&object(&format!(r#"{{"errors": {value}}}"#)));
    for empty in ["null", "false", "0", "0.0", r#""""#, "[ ]", "{ }"] {
        assert!(!matches(empty), "{empty}");
    }
    for present in ["true", "0.5", r#""0""#, "[0]", r#"{"row": 1, "row": 2}"#] {
        assert!(matches(present), "{present}");
    }
}

#[test]
fn verdict_is_written_as_the_contract_has_it_and_read_back() {
    let timeout = Attempt::lost(Fault::new(Code::Timeout, "no answer came"));
    let verdict = Judge::default().judge(timeout, EffectClass::Write).verdict;
    let written = json(&serde_json::to_string(&verdict).unwrap());
    let expected = r#"{
        "status": "uncertain", "layer": "execution", "code": "timeout", "effect": "unknown",
        "layers": {"transport": "passed", "protocol": "unobserved", "authorization": "unobserved",
                   "execution": "failed", "outcome": "unobserved"},
        "delivery": "unknown", "attempts": 1, "cause": "no answer came", "next": "check_destination"
    }"#;
    assert!(written.same_value(&json(expected)), "{written}");
    assert_eq!(written.decode::<Verdict>().unwrap(), verdict);
}
