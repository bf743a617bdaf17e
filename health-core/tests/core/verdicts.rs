use std::{sync::Arc, time::Duration};

use serde_json::{Value, json};
use surecall_health_core::{
    Attempt, Baseline, Challenge, Code, Condition, Confidence, EffectClass, Fault, Finding, HttpStatus, Json,
    Judge, LayerState, Meaning, ResultRule, RpcError, Step, Timestamp, Verdict, Verification,
};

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

fn result(result: Value) -> Attempt {
    Attempt::answered(Ok(Json::from(result).as_object().unwrap()))
}

fn started(mut attempt: Attempt) -> Attempt {
    attempt.started = true;
    attempt
}

fn present() -> Finding {
    Finding::Present(Verification::new("test", Confidence::High, Timestamp::UNIX_EPOCH))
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

fn cause(verdict: &Verdict) -> String {
    format!("{} {}", verdict.layer.map_or("-", |it| it.as_str()), verdict.code.map_or("-", |it| it.as_str()))
}

#[test]
#[rustfmt::skip]
fn each_kind_of_evidence_gives_its_verdict_and_step() {
    let plain = &Judge::default();
    let mut schema = Judge::default();
    schema.output = Some(Arc::new(|content| content.get("celsius").map(drop).ok_or("no celsius".into())));
    let schema = &schema;
    let mut ruled = Judge::default();
    let rule = |at: &str, condition, means| ResultRule::new(at.parse().unwrap(), condition, means);
    ruled.rules = vec![
        rule("/content/0/text/ok", Condition::Equals("false".parse().unwrap()), Meaning::Failure),
        rule("/structuredContent/items/*/error", Condition::Present, Meaning::Partial),
        rule("/content/*/text", Condition::Matches("(?i)token expired".parse().unwrap()), Meaning::ExpiredToken),
    ];
    let ruled = &ruled;
    let text = |text: &str| result(json!({"content": [{"type": "text", "text": text}]}));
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
        (plain, result(json!({"resultType": "later"})), "protocol no_answer", "failed none operator", "uncertain unknown reconcile", SAME),
        (plain, status(401), "authorization invalid_token", "failed none refresh", SAME, SAME),
        (ruled, text("Token expired"), "authorization invalid_token", "failed none refresh", SAME, SAME),
        (plain, http(403, lacks_scope), "authorization insufficient_scope", "failed none scope_administrator", SAME, SAME),
        (plain, http(401, lacks_scope), "authorization insufficient_scope", "failed none scope_administrator", SAME, SAME),
        (plain, result(json!({"isError": true, "_meta": {"mcp/www_authenticate": [scope]}})), "authorization insufficient_scope", "failed none scope_administrator", SAME, SAME),
        (plain, status(403), "authorization forbidden", "failed none operator", SAME, SAME),
        (plain, status(307), "authorization redirected", "failed none credential_owner", SAME, SAME),
        (plain, status(303), "authorization redirected", "failed none credential_owner", "uncertain unknown reconcile", SAME),
        (plain, Attempt::lost(fault(Code::Timeout)), "execution timeout", "failed none tool_owner", "uncertain unknown reconcile", SAME),
        (schema, result(json!({"isError": true})), "execution tool_error", "failed none tool_owner", "failed unknown tool_owner", SAME),
        (plain, result(json!({"isError": "true"})), "execution tool_error", "failed none tool_owner", "failed unknown tool_owner", SAME),
        (plain, error(-32603), "execution tool_error", "failed none tool_owner", "failed unknown tool_owner", SAME),
        (ruled, text(r#"{"ok": false}"#), "execution tool_error", "failed none tool_owner", "failed unknown tool_owner", SAME),
        (ruled, text(r#"{"ok": true}"#), "- -", "unverified none done", "unverified applied done", SAME),
        (ruled, result(json!({"structuredContent": {"items": [{"error": null}, {"error": "x"}]}})), "execution partial", "failed none tool_owner", "failed partial tool_owner", SAME),
        (schema, result(json!({"structuredContent": {}})), "execution invalid_output", "failed none tool_owner", "uncertain unknown reconcile", SAME),
        (schema, text("21"), "execution invalid_output", "failed none tool_owner", "uncertain unknown reconcile", SAME),
        (schema, result(json!({"_meta": {"approval_status": "pending"}})), "- approval_pending", "waiting none wait", SAME, SAME),
        (schema, result(json!({"resultType": "input_required"})), "- input_required", "waiting none wait", SAME, SAME),
        (schema, result(json!({"task": {"taskId": "t"}})), "- task_running", "waiting none wait", "waiting unknown wait", SAME),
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
fn each_finding_does_to_a_write_only_what_it_proves() {
    use Baseline::{AlreadyThere, Clear, Unknown};
    let write = |attempt| Judge::default().judge(attempt, EffectClass::Write).verdict;
    let (success, lost, failed) = (&write(result(json!({}))), &write(status(504)), &write(error(-32603)));
    let (partial, blind) = (|| Finding::Partial("rows".into()), || Finding::CannotTell("offline".into()));

    let rows = [
        (success, present(), Clear, "- -", "verified applied"),
        (success, present(), AlreadyThere, "- -", "unverified applied"),
        (success, present(), Unknown, "- -", "unverified applied"),
        (success, Finding::Absent, Clear, "outcome missing", "failed unknown"),
        (success, partial(), Clear, "outcome missing", "failed partial"),
        (success, blind(), Clear, "outcome inconclusive", "uncertain unknown"),
        (lost, present(), Clear, "- -", "verified applied"),
        (lost, present(), AlreadyThere, "transport server_error", "uncertain unknown"),
        (lost, Finding::Absent, Clear, "transport server_error", "uncertain unknown"),
        (lost, partial(), Clear, "transport server_error", "uncertain unknown"),
        (failed, present(), Clear, "execution tool_error", "failed applied"),
        (failed, present(), AlreadyThere, "execution tool_error", "failed unknown"),
        (failed, partial(), Clear, "execution tool_error", "failed partial"),
        (failed, Finding::Absent, Clear, "execution tool_error", "failed unknown"),
    ];
    for (row, (before, finding, baseline, expected_cause, expected)) in rows.into_iter().enumerate() {
        let after = before.clone().after_look(finding, baseline);
        let seen = format!("{} {}", after.status, after.effect);
        assert_eq!((&*cause(&after), &*seen), (expected_cause, expected), "row {row}");
    }
}

#[test]
fn verdict_is_written_as_the_contract_has_it_and_read_back() {
    let timeout = Attempt::lost(Fault::new(Code::Timeout, "no answer came"));
    let verdict = Judge::default().judge(timeout, EffectClass::Write).verdict;
    let written = serde_json::to_value(&verdict).unwrap();
    let layers = json!({
        "transport": "passed", "protocol": "unobserved", "authorization": "unobserved",
        "execution": "failed", "outcome": "unobserved",
    });
    let expected = json!({
        "status": "uncertain", "layer": "execution", "code": "timeout", "effect": "unknown", "layers": layers,
        "delivery": "unknown", "attempts": 1, "cause": "no answer came", "next": "check_destination",
    });
    assert_eq!(written, expected);
    assert_eq!(serde_json::from_value::<Verdict>(written).unwrap(), verdict);
}
