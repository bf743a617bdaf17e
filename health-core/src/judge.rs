//! From the evidence of one attempt to its verdict.

use std::{fmt, sync::Arc};

use crate::{
    Attempt, Body, Challenge, Code, Delivery, Effect, EffectClass, Evidence, Fault, HttpStatus, Json, Layer,
    Meaning, Object, Reply, ResultRule, RpcError, Verdict,
};

/// Checks `structuredContent` against a tool's `outputSchema`. The error must not quote a value.
pub type OutputCheck = Arc<dyn Fn(&Json) -> Result<(), String> + Send + Sync>;

/// Judges the attempts of one tool.
#[derive(Clone, Default)]
#[non_exhaustive]
pub struct Judge {
    /// Set if the tool has an `outputSchema`.
    pub output: Option<OutputCheck>,
    /// The first that matches a result gives it its meaning.
    pub rules: Vec<ResultRule>,
}

/// Why an attempt is not a success, before the effect class is considered.
struct Stop {
    code: Code,
    cause: String,
    ran: Ran,
}

/// What the evidence says about the tool's side effect.
#[derive(Clone, Copy, PartialEq)]
enum Ran {
    /// The server says that it did not run the tool.
    No,
    /// The server answered, and an error proves nothing.
    Perhaps,
    /// The server answered that it did some of the work.
    Partly,
    /// There is no answer that can be believed.
    Unanswered,
}

fn stop(code: Code, ran: Ran, cause: impl Into<String>) -> Stop {
    Stop { code, cause: cause.into(), ran }
}

impl Judge {
    /// The reply to a call of this `class` that had only this attempt. A late answer is not judged.
    pub fn judge(&self, attempt: Attempt, class: EffectClass) -> Reply {
        let Attempt { delivery, evidence, started, .. } = attempt;
        let effect = if class == EffectClass::Read { Effect::None } else { Effect::Applied };
        let mut reply = Reply::from(Verdict { delivery, ..Verdict::reported(effect) });
        let (stopped, seen) = match evidence {
            Evidence::Answer(Ok(result)) => {
                reply.challenge = challenge_in(result.get("_meta"));
                let stopped = self.result(&result, reply.challenge.as_ref());
                reply.body = Body::Result(result);
                (stopped, Some(Layer::Authorization))
            }
            Evidence::Answer(Err(error)) => {
                reply.challenge =
                    challenge_in(error.0.get("data").and_then(|data| data.get("_meta")).as_ref());
                let stopped = reply.challenge.as_ref().map_or_else(|| self.error(&error), challenged);
                reply.verdict.rpc_code = error.code();
                reply.body = Body::Error(error);
                (Some(stopped), Some(Layer::Authorization))
            }
            Evidence::Http(http) => (Some(self.http(*http, delivery, &mut reply)), Some(Layer::Transport)),
            Evidence::Fault(fault) => {
                let ran = if delivery == Delivery::Refused { Ran::No } else { Ran::Unanswered };
                let stopped = stop(fault.code, ran, &fault.cause);
                reply.body = Body::Fault(fault.into());
                (Some(stopped), (delivery != Delivery::NotSent).then_some(Layer::Transport))
            }
        };
        let Some(stopped) = stopped else { return reply };
        if stopped.code == Code::InsufficientScope {
            reply.verdict.required_scope =
                reply.challenge.as_ref().and_then(|it| it.get("scope")).map(Into::into);
        }
        reply.map_verdict(|verdict| conclude(verdict, stopped, seen, started, class))
    }

    fn result(&self, result: &Object, challenge: Option<&Challenge>) -> Option<Stop> {
        match result.text("resultType").as_deref() {
            Some("input_required") => {
                return Some(stop(Code::InputRequired, Ran::No, "the server asks for input"));
            }
            Some("task") => return Some(task()),
            None | Some("complete") => {}
            Some(_) => {
                return Some(stop(Code::NoAnswer, Ran::Unanswered, "the result is of an unknown type"));
            }
        }
        if result.get("content").is_none() && result.get("task").is_some_and(|it| it.get("taskId").is_some())
        {
            return Some(task());
        }
        let failed =
            result.iter().any(|(key, value)| key == "isError" && !matches!(value.raw(), "false" | "null"));
        if let Some(challenge) = challenge.filter(|it| failed || it.get("error").is_some()) {
            return Some(challenged(challenge));
        }
        if let Some(rule) = self.rules.iter().find(|rule| rule.matches(result)) {
            return Some(ruled(rule));
        }
        let approval = result.get("_meta").and_then(|meta| meta.get("approval_status"));
        match approval.as_ref().and_then(Json::as_text).map(|it| it.to_lowercase()).as_deref() {
            Some("pending") => Some(pending()),
            Some("denied" | "rejected") => {
                Some(stop(Code::ApprovalDenied, Ran::No, "a gateway denied the call"))
            }
            _ if failed => Some(stop(Code::ToolError, Ran::Perhaps, "the tool reported an error")),
            _ => {
                let check = self.output.as_ref()?;
                let missing = || Err("it has no structuredContent".to_owned());
                let broken =
                    result.get("structuredContent").map_or_else(missing, |content| check(content)).err()?;
                let cause = format!("the result does not pass the tool's outputSchema: {broken}");
                Some(stop(Code::InvalidOutput, Ran::Unanswered, cause))
            }
        }
    }

    fn error(&self, error: &RpcError) -> Stop {
        match error.code() {
            Some(RpcError::METHOD_NOT_FOUND) => {
                stop(Code::MethodNotFound, Ran::No, "the server does not know this method or tool")
            }
            Some(RpcError::INVALID_PARAMS) => {
                // Servers also raise this after running, when the result breaks their own schema.
                let ran = if self.output.is_some() { Ran::Perhaps } else { Ran::No };
                stop(Code::InvalidParams, ran, "the server rejected the tool's name or arguments")
            }
            Some(
                RpcError::PARSE_ERROR
                | RpcError::INVALID_REQUEST
                | RpcError::HEADER_MISMATCH
                | RpcError::MISSING_CAPABILITY
                | RpcError::UNSUPPORTED_VERSION,
            ) => stop(Code::InvalidRequest, Ran::No, "the server rejected the request as malformed"),
            Some(RpcError::URL_ELICITATION_REQUIRED) => {
                stop(Code::InputRequired, Ran::No, "the server asks the user to visit a page first")
            }
            _ => stop(Code::ToolError, Ran::Perhaps, "the server answered with an error"),
        }
    }

    fn http(&self, http: HttpStatus, delivery: Delivery, reply: &mut Reply) -> Stop {
        let HttpStatus { status, retry_after, challenge, error, text } = http;
        let ran = if delivery == Delivery::Refused { Ran::No } else { Ran::Unanswered };
        let lacks_scope = challenge.as_ref().is_some_and(Challenge::is_insufficient_scope);
        let protocol = error.as_ref().map(|it| self.error(it)).filter(|it| it.code != Code::ToolError);
        let mut stopped = match status {
            401 | 403 if lacks_scope => lacking_scope(),
            401 => rejected_token(),
            403 => stop(Code::Forbidden, ran, "the server, or a firewall before it, forbids the call"),
            429 => stop(Code::RateLimited, ran, "the server limits the rate of calls"),
            408 | 503 if ran == Ran::No => stop(Code::Unavailable, ran, "the server is not taking calls now"),
            300..=399 => {
                stop(Code::Redirected, ran, "the server points elsewhere, perhaps to a sign-in page")
            }
            400..=499 => {
                protocol.unwrap_or_else(|| stop(Code::InvalidRequest, ran, "the server refused the request"))
            }
            _ => stop(Code::ServerError, ran, "the server, or a gateway before it, failed"),
        };
        stopped.cause = format!("{} (HTTP {status})", stopped.cause);

        reply.verdict.http_status = Some(status);
        reply.verdict.rpc_code = error.as_ref().and_then(RpcError::code);
        reply.verdict.retry_after_ms =
            retry_after.map(|wait| wait.as_millis().try_into().unwrap_or(u64::MAX));
        reply.challenge = challenge;
        reply.body = match (error, text) {
            (Some(error), _) => Body::Error(error),
            (_, Some(text)) => Body::Fault(Fault::new(stopped.code, &stopped.cause).saying(text).into()),
            _ => Body::None,
        };
        stopped
    }
}

/// Weighs what the evidence says against how far the attempt got and what the tool can change.
fn conclude(verdict: Verdict, stop: Stop, seen: Option<Layer>, started: bool, class: EffectClass) -> Verdict {
    let (ran, delivery) = match (stop.ran, verdict.delivery) {
        (_, Delivery::NotSent) => (Ran::No, Delivery::NotSent),
        (Ran::No, delivery) if stop.code.layer().is_none() => (Ran::No, delivery),
        (Ran::No, _) if started => (Ran::Unanswered, Delivery::Unknown),
        (Ran::No, _) => (Ran::No, Delivery::Refused),
        (Ran::Perhaps | Ran::Partly, _) => (stop.ran, Delivery::Answered),
        as_reported => as_reported,
    };
    let verdict = Verdict { delivery, effect: Effect::None, ..verdict }.stopped(stop.code, seen, stop.cause);
    match ran {
        _ if class == EffectClass::Read => verdict,
        Ran::No => verdict,
        Ran::Perhaps => Verdict { effect: Effect::Unknown, ..verdict },
        Ran::Partly => Verdict { effect: Effect::Partial, ..verdict },
        Ran::Unanswered => verdict.doubted(),
    }
}

/// Some servers put their challenge in the body of an HTTP 200, as a string or a list of them.
fn challenge_in(meta: Option<&Json>) -> Option<Challenge> {
    let meta = meta?.as_object()?;
    let named = |key: &str| key.to_ascii_lowercase().replace('-', "_").ends_with("www_authenticate");
    let (_, value) = meta.iter().find(|(key, _)| named(key))?;
    let headers = value.as_array().unwrap_or_else(|| vec![value.clone()]);
    Some(Challenge::parse(&headers.iter().filter_map(Json::as_text).collect::<Vec<_>>().join(",")))
}

fn challenged(challenge: &Challenge) -> Stop {
    if challenge.is_insufficient_scope() { lacking_scope() } else { rejected_token() }
}

fn ruled(rule: &ResultRule) -> Stop {
    match rule.means {
        Meaning::Failure => {
            stop(Code::ToolError, Ran::Perhaps, format!("the result reports a failure at {}", rule.at))
        }
        Meaning::Partial => {
            stop(Code::Partial, Ran::Partly, format!("the result reports work not done at {}", rule.at))
        }
        Meaning::ExpiredToken => rejected_token(),
        Meaning::Pending => pending(),
    }
}

fn lacking_scope() -> Stop {
    stop(Code::InsufficientScope, Ran::No, "the token lacks a scope")
}

fn rejected_token() -> Stop {
    stop(Code::InvalidToken, Ran::No, "the server wants a valid token")
}

fn pending() -> Stop {
    stop(Code::ApprovalPending, Ran::No, "a gateway holds the call for approval")
}

fn task() -> Stop {
    stop(Code::TaskRunning, Ran::Perhaps, "the server runs the call as a task")
}

impl fmt::Debug for Judge {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Judge").field("output", &self.output.is_some()).field("rules", &self.rules).finish()
    }
}
