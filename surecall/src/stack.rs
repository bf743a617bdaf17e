//! The stack, in one place.

use std::{
    convert::Infallible,
    sync::{Arc, Weak},
    time::Duration,
};

use surecall_health_core::{Call, Code, Delivery, Effect, EffectClass, Json, Reply};
use surecall_tower_layers::{
    AccessLayer, ApproveLayer, Arrived, ClassifyLayer, JournalLayer, RetryLayer, TaskLayer, TimeoutLayer,
    VerifyLayer, Writes,
};
use surecall_verifiers::Lookup;
use tokio::time::Instant;
use tower::{
    ServiceBuilder, ServiceExt, service_fn,
    util::{BoxCloneSyncService, MapRequestLayer},
};

use crate::{
    Definition, Tool,
    builder::Policy,
    routes::Routes,
    session::{Server, Session},
};

pub(crate) type Stack = BoxCloneSyncService<Call, Reply, Infallible>;

/// The stack of one tool, with the class that its calls are sent as.
#[derive(Clone)]
pub(crate) struct Route {
    pub(crate) stack: Stack,
    pub(crate) class: EffectClass,
}

/// What the upper half of the stack needs. Only an agent's own tool calls go through that half.
struct Guard<'a> {
    name: &'a str,
    class: EffectClass,
    gate: Option<ApproveLayer>,
    lookup: Option<Lookup>,
}

/// The whole stack, outermost layer first.
fn assemble(
    session: &Session,
    tool: &Tool,
    definition: Option<&Definition>,
    guard: Option<Guard<'_>>,
) -> Stack {
    let server = &session.server;
    let classify = classify(tool, definition);

    // The upper half keeps the promises.
    let upper = guard.map(|Guard { name, class, gate, lookup }| {
        ServiceBuilder::new()
            // Sees every call, those that the layers below refuse too.
            .layer(server.watch.record(server, name, class))
            // Above the gate, because no grant beats a tool that is disabled.
            .layer(access(tool))
            // Works out which grant the call needs, and does any waiting. An ungated tool has no such layer.
            .option_layer(gate.is_some().then(|| MapRequestLayer::new(stamp_arrival)))
            .option_layer(gate)
            // Holds repeats, consumes the grant and records the intent, in one transaction. All that
            // follows is one operation, and outlives its caller.
            .layer(journal(server, tool, tool.verifier.is_some()))
            // Above retry, so that the destination is looked at once all safe attempts are spent.
            .map_request(move |call: Call| lookup.clone().into_iter().fold(call, Call::with_extension))
            .option_layer(verify(tool))
            // Above retry, so that it counts calls and not attempts.
            .layer(server.watch.breaker(name))
    });

    // The lower half gets one request answered.
    let lower = ServiceBuilder::new()
        // Above retry, so that each poll of a task is retried and has a token like any request.
        .layer(TaskLayer::new(classify.clone()).max_time(tool.max_time.unwrap_or(TimeoutLayer::MAX_TIME)))
        // Resends only what the verdict says is safe to resend.
        .layer(RetryLayer::new(tool.retry.unwrap_or_default(), server.budget.clone()))
        // Beneath retry, so that each attempt gets the newest token.
        .layer(server.auth.layer())
        // Turns evidence into a verdict. Every layer above decides on that alone.
        .layer(classify)
        // Next to the transport, so that it times one attempt and knows whether it left.
        .layer(timeout(tool))
        .service(session.transport.clone());

    match upper {
        Some(upper) => Stack::new(upper.service(lower)),
        None => Stack::new(lower),
    }
}

/// The stack for an agent's calls of one tool.
pub(crate) fn tool(session: &Arc<Session>, routes: &Routes, name: &str) -> Route {
    if let Some(refusal) = routes.refusal(name) {
        return unsent(session, &routes.policy, name, refusal.into());
    }
    let (tool, definition) = (routes.policy.tool(name), routes.catalog.get(name));
    let class = routes.policy.class(name, definition);
    let gate = routes.gate.as_ref().ok().and_then(|gate| gate.layer(session, name, class));
    let lookup = tool.verifier.is_some().then(|| Lookup::new(lookups(session)));
    Route { stack: assemble(session, &tool, definition, Some(Guard { name, class, gate, lookup })), class }
}

/// The stack for one tool as a lookup.
pub(crate) fn lookup(session: &Session, routes: &Routes, name: &str) -> Stack {
    assemble(session, &routes.policy.tool(name), routes.catalog.get(name), None)
}

/// The stack for all that is not a tool call.
pub(crate) fn requests(session: &Session, settings: &Tool) -> Stack {
    assemble(session, &Tool { rules: Vec::new(), ..settings.clone() }, None, None)
}

/// The stack for a call that cannot be sent, for the reason in `failure`. It is recorded like any other,
/// and the journal is still asked, because this failure must not erase an earlier doubt.
pub(crate) fn unsent(session: &Session, policy: &Policy, name: &str, mut failure: Reply) -> Route {
    let (server, tool) = (&session.server, policy.tool(name));
    let class = last_known_class(session, policy, name);
    (failure.verdict.delivery, failure.verdict.effect) = (Delivery::NotSent, Effect::None);
    let first_cause = failure.clone();
    let stack = ServiceBuilder::new()
        .layer(server.watch.record(server, name, class))
        .layer(access(&tool))
        // With the ledger down too, the first cause is the one to tell.
        .map_response(move |reply: Reply| match reply.verdict.code {
            Some(Code::LedgerUnavailable) => first_cause.clone(),
            _ => reply,
        })
        .layer(journal(server, &tool, false))
        .service_fn(move |_| std::future::ready(Ok(failure.clone())));
    Route { stack: Stack::new(stack), class }
}

/// The stack for a call that its caller's own rules refuse. It is only recorded.
pub(crate) fn refused(session: &Session, name: &str, refusal: Reply) -> Stack {
    let server = &session.server;
    let record = server.watch.record(server, name, last_known_class(session, &server.policy.load(), name));
    Stack::new(
        ServiceBuilder::new().layer(record).service_fn(move |_| std::future::ready(Ok(refusal.clone()))),
    )
}

fn last_known_class(session: &Session, policy: &Policy, name: &str) -> EffectClass {
    policy.class(name, session.router.catalog().as_ref().and_then(|catalog| catalog.get(name)))
}

/// Sends the reads that verifiers and the gate make. They are no calls of the agent, so they are not recorded.
pub(crate) fn lookups(session: &Arc<Session>) -> Stack {
    // Weak, because the session owns the stacks that hold this.
    let session: Weak<Session> = Arc::downgrade(session);
    Stack::new(service_fn(move |call: Call| {
        let session = session.upgrade();
        async move {
            let Some(session) = session else {
                return Ok(Reply::not_sent(Code::Unavailable, "the session is closed"));
            };
            let name = call.tool_name().unwrap_or_default();
            let Some(routes) = session.router.last() else {
                return Ok(Reply::not_sent(Code::Unavailable, "the server's tools are not listed"));
            };
            if let Some(problem) = routes.unfit_for_lookup(&name) {
                return Ok(Reply::not_sent(Code::InvalidConfig, problem));
            }
            routes.lookup(&session, &name).oneshot(call.with_class(EffectClass::Read)).await
        }
    }))
}

/// The gate holds calls up, so the journal must be told when each was made.
fn stamp_arrival(call: Call) -> Call {
    let arrived = call.extension().copied().unwrap_or_else(|| Arrived(Instant::now()));
    call.with_extension(arrived)
}

fn access(tool: &Tool) -> AccessLayer {
    let enabled = !tool.disabled;
    AccessLayer::new(move |_| enabled)
}

fn journal(server: &Server, tool: &Tool, verifiable: bool) -> JournalLayer {
    let mut writes = Writes::new(&*server.agent, &*server.name);
    writes.address = server.address.clone();
    writes.idempotency_key = tool.idempotency_key.clone();
    writes.identity = tool.identity.clone();
    writes.show = tool.show.clone();
    writes.verifiable = verifiable;
    writes.repeat_window = tool.repeat_window.unwrap_or(writes.repeat_window);
    // The first call also needs time to verify, and its death on another machine takes a lease to show.
    writes.patience = tool.timeout.unwrap_or(writes.patience).saturating_add(Duration::from_secs(10));
    server.journal.layer(writes)
}

fn verify(tool: &Tool) -> Option<VerifyLayer> {
    Some(VerifyLayer::new(tool.verifier.clone()?, tool.settling).keyed_by(tool.idempotency_key.clone()))
}

fn classify(tool: &Tool, definition: Option<&Definition>) -> ClassifyLayer {
    let layer = ClassifyLayer::default().rules(tool.rules.clone());
    // An empty schema passes any output, and still says that the server may refuse its own result.
    let checked = |schema| if tool.ignores_output_schema { Json::EMPTY_OBJECT } else { schema };
    definition
        .and_then(Definition::output_schema)
        .map(checked)
        .iter()
        .fold(layer, ClassifyLayer::output_schema)
}

fn timeout(tool: &Tool) -> TimeoutLayer {
    let layer = tool.timeout.map_or_else(TimeoutLayer::default, TimeoutLayer::new);
    tool.max_time.into_iter().fold(layer, TimeoutLayer::max_time)
}
