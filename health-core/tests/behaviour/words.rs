//! What a model and a person are told to do.

use surecall_health_core::{Code, Effect, Status, Verdict, incident::News};

use super::story::*;

#[test]
#[rustfmt::skip]
fn each_code_says_what_the_caller_does_next_and_who_must_act() {
    use Code::*;
    let rows: [(&[Code], &str, &str); 14] = [
        (&[Unreachable, ConnectionLost, RateLimited, Unavailable, ServerError, CircuitOpen, Interrupted], "retry_later", "operator"),
        (&[SessionExpired, NoAnswer, RefreshUnavailable, NotApplied], "retry_later", "operator"),
        (&[Timeout, Cancelled, Missing, Inconclusive], "retry_later", "tool_owner"),
        (&[InvalidRequest, TooLarge, OperationConflict], "fix_request", "operator"),
        (&[MethodNotFound, InvalidParams, ToolError, Partial], "fix_request", "tool_owner"),
        (&[InvalidToken, Redirected], "sign_in", "credential_owner"),
        (&[InsufficientScope], "grant_scope", "scope_administrator"),
        (&[SpawnFailed, LedgerUnavailable, HandshakeFailed, Forbidden, ToolDisabled, GateUnavailable, InvalidConfig], "ask_person", "operator"),
        (&[InvalidOutput], "ask_person", "tool_owner"),
        (&[ApprovalDenied, TooManyPending], "ask_person", "reviewer"),
        (&[RepeatHeld], "do_not_repeat", "operator"),
        (&[ApprovalPending], "wait", "reviewer"),
        (&[SignInPending], "wait", "credential_owner"),
        (&[InputRequired, TaskRunning], "wait", "tool_owner"),
    ];
    for code in Code::ALL {
        let (_, next, authority) = rows.iter().find(|(codes, ..)| codes.contains(code)).unwrap_or_else(|| panic!("{code} has no row"));
        assert_eq!((Verdict::not_sent(*code, "").next().as_str(), code.authority().as_str()), (*next, *authority), "{code}");
    }
}

#[test]
#[rustfmt::skip]
fn a_verdict_says_what_happened_whether_anything_changed_and_what_to_do() {
    let effect = |step, effect| edited(step, |it| it.effect = effect);
    let after = |step| edited(step, |it| it.retry_after_ms = Some(1500));
    let rows = [
        (verified("write"), ["seen at the destination.", "The work is done.", "Do not send it again."]),
        (ok("read"), ["The tool reported success.", "Nothing was changed.", "Do not send it again."]),
        (repeated(ok("write")), ["repeats one made at 1970-01-01T00:00:00Z", "not sent again", "The work is done."]),
        (http("write", 429), ["The call failed: the server limits the rate of calls (HTTP 429).", "Nothing was", "safe to try again"]),
        (after(http("write", 429)), ["failed", "Nothing was", "in 2 s, and not sooner"]),
        (http("write", 400), ["failed", "Nothing was", "Correct the call"]),
        (http("write", 401), ["failed", "Nothing was", "must sign in"]),
        (http("write", 403), ["failed", "Nothing was", "do not retry or work around it"]),
        (unsent("write", Code::InsufficientScope), ["failed", "Nothing was", "grant the missing scope"]),
        (tool_error("write"), ["failed", "may have been made all the same", "Check whether it was before"]),
        (effect(tool_error("write"), Effect::Applied), ["failed", "was made all the same", "deal only with what is left"]),
        (effect(tool_error("write"), Effect::Partial), ["failed", "Only part", "deal only with what is left"]),
        (http("write", 500), ["It is not known", "may still be under way", "Check the destination before"]),
        (named(http("write", 500), "op-1"), ["not known", "Do not redo it", "operations resolve op-1 applied"]),
        (unsent("write", Code::InputRequired), ["not done yet", "Nothing was", "with the requested input"]),
        (unsent("write", Code::ApprovalPending), ["not done yet", "Do not loop", "in 60 s at the earliest"]),
        (after(unsent("write", Code::ApprovalPending)), ["not done yet", "exactly the same call", "in 2 s"]),
    ];
    for ((_, reply), phrases) in rows {
        let text = reply.verdict.to_string();
        assert!(phrases.iter().all(|phrase| text.contains(phrase)), "{phrases:?} in {text}");
    }
    assert!(Verdict::not_sent(Code::Forbidden, "is it yours?").to_string().contains("yours? Nothing"));
    assert_eq!(format!("[{:<7}]", Status::Failed), "[failed ]");
}

#[test]
fn an_incident_is_announced_with_who_must_do_what() {
    let doubt = |tool, id| named(http(tool, 500), id);
    for (steps, news, expected) in [
        (
            vec![doubt("write", "a"), doubt("write2", "b")],
            News::Opened,
            "opened: desk fails at transport (server_error): 2 calls, 2 tools, 2 in doubt. The operator must check \
             that the server is up, with `surecall doctor`; settle the writes in doubt with `surecall operations`.",
        ),
        (
            vec![unsent("write", Code::SignInPending)],
            News::Stuck,
            "is stuck: desk waits for a person (sign_in_pending): 1 call. The credential owner must sign in again \
             with `surecall login desk`, or replace the token.",
        ),
        (
            vec![tool_error("write")],
            News::Cleared,
            "cleared: desk/write fails at execution (tool_error): 1 call.",
        ),
    ] {
        let it = incident(&events(steps));
        assert_eq!(it.announce(news), format!("Incident {} {expected}", it.id));
    }
}

#[test]
fn the_action_fits_the_cause() {
    use Code::*;
    let scoped =
        edited(unsent("write", InsufficientScope), |it| it.required_scope = Some("tickets:write".into()));
    assert!(incident(&events([scoped])).action().starts_with("grant the scope `tickets:write`"));
    for (code, phrase) in [
        (InsufficientScope, "grant the missing scope"),
        (ApprovalPending, "approve or deny"),
        (RefreshUnavailable, "token endpoint"),
        (Forbidden, "firewall"),
        (ToolDisabled, "enable the tool"),
        (LedgerUnavailable, "state store"),
        (RateLimited, "slow the agents"),
        (SpawnFailed, "server's command"),
        (InvalidParams, "tool list"),
        (Timeout, "`timeout`"),
        (ToolError, "own logs"),
        (Missing, "`settle`"),
        (Inconclusive, "verifier"),
        (Interrupted, "callers leave"),
    ] {
        let action = incident(&events([unsent("write", code)])).action();
        assert!(action.contains(phrase), "{code}: {action}");
    }
}
