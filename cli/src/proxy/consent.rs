//! Asks the client's own user about a call, for the approval rules that say so.

use std::sync::Arc;

use parking_lot::Mutex;
use surecall::{
    Call, Code, Json, Object, Reply,
    gate::{AskUser, Request},
};

use super::{
    dialect::{self, CLIENT_CAPABILITIES, Era},
    questions::Question,
    relay::Relay,
    session::Session,
};

const ELICIT: &str = "elicitation/create";
/// The key of the question in `inputRequests`, and the start of its `requestState`.
const APPROVAL: &str = "surecall/approval";

/// The request that the gate wanted to ask a modern client about.
#[derive(Clone, Default)]
struct Unasked(Arc<Mutex<Option<Request>>>);

/// Gives the gate a way to the user, if the client can show a form.
pub(super) fn prepare(mut call: Call, era: Era, session: &Session, relay: &Arc<Relay>) -> Call {
    let elicitation = match era {
        Era::Legacy => session.greeting.capability("elicitation"),
        Era::Modern => call.meta(CLIENT_CAPABILITIES).and_then(|all| all.get("elicitation")),
    };
    let modes = elicitation.as_ref().and_then(Json::as_object);
    if !modes.is_some_and(|modes| modes.get("form").is_some() || modes.get("url").is_none()) {
        return call;
    }
    if era == Era::Legacy {
        let relay = relay.clone();
        return call.with_extension(AskUser::new(move |request| {
            let (question, answer) = Question::new(ELICIT, AskUser::elicitation(&request));
            relay.ask(question);
            async { AskUser::elicited(&answer.await.ok()?) }
        }));
    }

    // The state names what was on the screen, so any proxy on the same ledger can take the answer.
    let (answered, unasked) = (take_answer(call.params_mut()), Unasked::default());
    call.with_extension(unasked.clone()).with_extension(AskUser::new(move |request| {
        std::future::ready(match &answered {
            Some((state, response)) if *state == state_of(&request) => AskUser::elicited(response),
            _ => {
                *unasked.0.lock() = Some(request);
                None
            }
        })
    }))
}

/// Turns a modern client's wait into the question that it waits for.
pub(super) fn ask_if_needed(reply: Reply, call: &Call) -> Reply {
    let unasked = call.extension::<Unasked>().and_then(|unasked| unasked.0.lock().take());
    match unasked.filter(|_| reply.verdict.code == Some(Code::ApprovalPending)) {
        None => reply,
        Some(request) => {
            let question =
                Object::new().with("method", ELICIT).with("params", AskUser::elicitation(&request));
            dialect::input_required(Object::new().with(APPROVAL, question), &state_of(&request))
        }
    }
}

fn state_of(request: &Request) -> String {
    format!("{APPROVAL}/{}", request.fingerprint())
}

/// Takes out the answer to the proxy's question, of which the server knows nothing.
fn take_answer(params: &mut Object) -> Option<(String, Object)> {
    let state = params.text("requestState").filter(|state| state.starts_with(APPROVAL))?.into_owned();
    params.remove("requestState");
    Some((state, params.remove("inputResponses")?.get(APPROVAL)?.as_object()?))
}
