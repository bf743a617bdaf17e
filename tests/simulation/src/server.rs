//! The network, the MCP server behind it, and the destination that its tools change.

use std::{future::pending, sync::Arc, time::Duration};

use jiff::Timestamp;
use serde_json::{Value, json};
use surecall::{
    Call, Code, Json, Object,
    health::{Attempt, Fault, HttpStatus, Message},
};
use tokio::time::sleep;

use crate::{
    SECOND,
    machine::{MAX_TIME, SETTLE, TIMEOUT},
    plan::Plan,
    tally::{Await, Event, Fate, Mishap, Seen},
    truth::{Record, Request},
    world::World,
};

pub(crate) const LOOKUP: &str = "find";
const LATENCY: Duration = Duration::from_millis(400);

pub(crate) struct Server {
    pub(crate) down_until: Duration,
    /// What its clock read when the run began.
    epoch: Timestamp,
    tools: Attempt,
    /// When each task ends and whether in an error, unless it is cancelled.
    tasks: Vec<Option<(Duration, bool)>>,
    opening: Option<Fate>,
}

impl Server {
    pub(crate) fn new(plan: &Plan, epoch: Timestamp) -> Self {
        let mut tools: Vec<_> = (0..plan.tools.len()).map(|tool| json!({"name": tool_name(tool)})).collect();
        tools.push(json!({"name": LOOKUP, "annotations": {"readOnlyHint": true}}));
        let (tools, opening) = (answer(json!({"tools": tools})), plan.opening);
        Self { down_until: Duration::ZERO, epoch, tools, tasks: Vec::new(), opening }
    }

    /// A `fresh` verifier needs a destination whose clock is not behind the state's.
    pub(crate) fn keep_up(&mut self, jump: Duration) {
        self.epoch += jump;
    }
}

pub(crate) fn tool_name(tool: usize) -> String {
    format!("tool{tool}")
}

/// One attempt, from the network to the tool and back. What the server takes on, it does even if this is
/// dropped.
pub(crate) async fn serve(world: &Arc<World>, call: Call) -> Attempt {
    world.step(Await::Request);
    let request = call.tool_name().filter(|tool| tool != LOOKUP).map(|_| read(&call));
    if let Some(request) = &request {
        world.tell(format_args!("call {}.{} is sent", request.job, request.call));
        world.judge(world.truths[request.job].lock().sent(request));
    }
    let is_stuck = world.suffers(Mishap::ConnectHangs, 0.005);
    call.signals().set_unsent(is_stuck);
    if is_stuck {
        return pending().await;
    }
    let is_late = request.is_some() && world.suffers(Mishap::ReplyLate, 0.15);
    let attempt = match (refusal(world, &call), request) {
        (Some(refusal), _) => refusal,
        (None, Some(request)) => run_tool(world, &call, request).await,
        (None, None) if world.suffers(Mishap::QueryHangs, 0.02) => pending().await,
        (None, None) if world.suffers(Mishap::QueryLost, 0.15) => lost(),
        (None, None) => query(world, &call),
    };
    sleep(if is_late { TIMEOUT + world.within(MAX_TIME) } else { world.within(LATENCY) }).await;
    world.step(Await::Reply);
    attempt
}

fn read(call: &Call) -> Request {
    let arguments = call.arguments();
    Request {
        job: number(&arguments, "job"),
        call: call.meta("call").and_then(|number| number.decode().ok()).expect("a model numbers its calls"),
        wording: number(&arguments, "wording"),
        key: arguments.get("key").map(|key| key.to_string()),
    }
}

pub(crate) fn number(object: &Json, key: &str) -> usize {
    object.get(key).and_then(|number| number.decode().ok()).expect("the number is there")
}

fn refusal(world: &World, call: &Call) -> Option<Attempt> {
    let is_down = world.now() < world.server.lock().down_until;
    Some(if is_down || world.suffers(Mishap::ConnectRefused, 0.05) {
        Attempt::not_sent(Fault::new(Code::Unreachable, "refused"))
    } else if world.suffers(Mishap::RateLimited, 0.03) {
        let mut status = HttpStatus::new(429);
        status.retry_after = world.pick(&[None, Some(SECOND), Some(600 * SECOND)]);
        Attempt::http(status)
    } else if !world.issuer.lock().accepts(call.token(), world.now()) {
        world.event(Event::TokenRejected, format_args!(""));
        Attempt::http(HttpStatus::new(401))
    } else if world.suffers(Mishap::SessionExpired, 0.03) {
        Attempt::refused(Fault::new(Code::SessionExpired, "expired"))
    } else {
        return None;
    })
}

fn query(world: &World, call: &Call) -> Attempt {
    match call.method() {
        Some("tools/list") => world.server.lock().tools.clone(),
        Some("tools/call") => look_up(world, number(&call.arguments(), "job")),
        method => {
            let task = call.params().text("taskId").and_then(|id| id.parse::<usize>().ok());
            let end = &mut world.server.lock().tasks[task.expect("all else is about a task")];
            end.take_if(|(end, _)| method == Some("tasks/cancel") && world.now() < *end);
            answer(match end {
                // It commits all the same.
                None => json!({"status": "cancelled"}),
                Some((end, _)) if world.now() <= *end => json!({"status": "working", "pollIntervalMs": 2000}),
                Some((_, errs)) => json!({"status": "completed", "result": {"content": [], "isError": errs}}),
            })
        }
    }
}

fn look_up(world: &World, job: usize) -> Attempt {
    const LONG_AGO: i64 = 1_000_000_000;
    let truth = world.truths[job].lock();
    let shown = truth.records.iter().rfind(|record| record.shown_from <= world.now()).map(|it| it.stamp);
    let old = world.plan.jobs[job].has_old_record.then_some(LONG_AGO);
    match (shown, old) {
        (None, _) if !truth.records.is_empty() => world.event(Event::LookupLags, format_args!("job {job}")),
        (None, Some(_)) => world.event(Event::OldRecordShown, format_args!("job {job}")),
        _ => world.tell(format_args!("job {job} is looked up, and found: {}", shown.is_some())),
    }
    let record = shown.or(old);
    answer(json!({"structuredContent": {"found": record.is_some(), "at": record}}))
}

async fn run_tool(world: &Arc<World>, call: &Call, request: Request) -> Attempt {
    use Fate::*;
    let fate = fate(world, request.job);
    world.note(Seen::Fate(fate), format_args!("call {}.{}", request.job, request.call));
    if !matches!(fate, RequestLost | GatewayHolds) {
        world.judge(world.truths[request.job].lock().ran(&request));
    }
    // `absent_is_final` is the user's word that nothing commits, and shows, later than `settle`.
    let latest =
        if world.plan.tool_of(request.job).absent_is_final { SETTLE / 2 } else { MAX_TIME + TIMEOUT };
    let delay = match fate {
        Slow | Hangs | Chatters | GatewayGivesUp | RunsAsTask => world.within(latest),
        _ => world.within(SETTLE / 2),
    };
    if !matches!(fate, RequestLost | GatewayHolds | Errs | TaskErrs | Pretends) {
        world.truths[request.job].lock().pending += 1;
        world.after(delay, move |world| commit(world, &request));
    }
    if !matches!(fate, GatewayGivesUp | RunsAsTask | TaskErrs | Chatters) {
        sleep(delay + Duration::from_millis(1)).await;
    }
    match fate {
        Works | Slow | Pretends => answer(json!({"content": []})),
        Errs | CommitsAndErrs => answer(json!({"content": [], "isError": true})),
        RequestLost | ReplyLost => lost(),
        GatewayGivesUp => Attempt::http(HttpStatus::new(504)),
        GatewayHolds => answer(json!({"content": [], "_meta": {"approval_status": "pending"}})),
        RunsAsTask | TaskErrs => {
            let tasks = &mut world.server.lock().tasks;
            tasks.push(Some((world.now() + delay, fate == TaskErrs)));
            answer(
                json!({"resultType": "task", "taskId": (tasks.len() - 1).to_string(), "status": "working"}),
            )
        }
        Hangs => pending().await,
        Chatters => loop {
            sleep(TIMEOUT - SECOND).await;
            let method = "notifications/progress".into();
            call.signals().hear(Message::Notification { method, params: Object::new() });
        },
    }
}

fn fate(world: &World, job: usize) -> Fate {
    let (fates, chance) = &world.plan.fates;
    let drawn = (!fates.is_empty() && world.risks(*chance)).then(|| world.pick(fates));
    let fate = world.server.lock().opening.take().or(drawn);
    fate.filter(|fate| world.plan.covers(job, *fate)).unwrap_or(Fate::Works)
}

fn commit(world: &World, request: &Request) {
    let Request { job, call, .. } = *request;
    let mut truth = world.truths[job].lock();
    truth.pending -= 1;
    if truth.knows_key(request) {
        return world.event(Event::KeyRecognised, format_args!("call {job}.{call}"));
    }
    world.event(Event::Effect, format_args!("call {job}.{call}"));
    let stamp = (world.server.lock().epoch + world.now()).as_second();
    world.judge(
        truth.commit(request, Record { call, shown_from: world.now() + world.within(SETTLE / 2), stamp }),
    );
}

fn answer(result: Value) -> Attempt {
    Attempt::answered(Ok(Json::from(result).as_object().expect("a result is an object")))
}

fn lost() -> Attempt {
    Attempt::lost(Fault::new(Code::ConnectionLost, "reset"))
}
