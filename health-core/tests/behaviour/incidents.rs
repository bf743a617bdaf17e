use surecall_health_core::{
    Baseline, Code, Confidence, Delivery, Finding, RetryOwner, Verdict,
    event::{Event, Stage},
    incident::{Board, Closure, Incident, News, Seen, State::*},
};

use super::story::*;

fn news(incident: &mut Incident, second: i64) -> Vec<News> {
    std::iter::from_fn(|| incident.take_news(time(second))).collect()
}

#[test]
fn events_fold_into_incidents() {
    use Code::*;
    use RetryOwner::{Refresh, Retry};
    let crashed = || repeated(named(("write", Verdict::interrupted().into()), "op"));
    let doubt = || named(lost("write", ConnectionLost), "op");
    let held = || edited(unsent("write", ApprovalPending), |it| it.delivery = Delivery::Answered);
    #[rustfmt::skip]
    let rows = [
        ("one dead token", ["read", "read2", "read", "write", "write2"].map(|it| http(it, 401)).to_vec(), vec![(InvalidToken, Open, 5)]),
        ("calls count, not attempts", vec![then(then(http("read", 500), Retry, http("read", 500)), Retry, http("read", 500))], vec![(ServerError, Open, 1)]),
        ("a retry is no recovery", vec![then(http("write", 429), Retry, ok("write"))], vec![(RateLimited, Recovering, 1)]),
        ("a refresh is routine", vec![then(http("write", 401), Refresh, ok("write"))], vec![]),
        ("a second 401 counts", vec![http("read", 401), then(http("read", 401), Refresh, http("read", 401))], vec![(InvalidToken, Open, 2)]),
        ("a verified write clears", vec![http("write", 429), verified("write")], vec![(RateLimited, Cleared, 1)]),
        ("the failed read clears", vec![http("read", 500), ok("read")], vec![(ServerError, Cleared, 1)]),
        ("another read does not", vec![http("write", 500), ok("read")], vec![(ServerError, Recovering, 1)]),
        ("a failure reopens", vec![http("write", 429), ok("write"), http("write", 429)], vec![(RateLimited, Open, 2)]),
        ("a later layer fails", vec![http("write", 429), missing("write")], vec![(RateLimited, Recovering, 1), (Missing, Open, 1)]),
        ("a read needs its verifier too", vec![missing("read"), ok("read")], vec![(Missing, Open, 1)]),
        ("each tool has its errors", vec![tool_error("write"), tool_error("write2"), verified("write")], vec![(ToolError, Cleared, 1), (ToolError, Open, 1)]),
        ("other tools prove no scope", vec![unsent("write", InsufficientScope), verified("write2")], vec![(InsufficientScope, Open, 1)]),
        ("the breaker is no second cause", vec![unsent("read", Unreachable), unsent("write", CircuitOpen)], vec![(Unreachable, Open, 2)]),
        ("a repeat is no second failure", vec![doubt(), ok("read"), repeated(doubt())], vec![(ConnectionLost, Recovering, 1)]),
        ("an old success is no news", vec![doubt(), repeated(verified("write"))], vec![(ConnectionLost, Open, 1)]),
        ("a reconciled repeat clears", vec![doubt(), repeated(named(verified("write"), "op"))], vec![(ConnectionLost, Cleared, 1)]),
        ("a crash shows once", vec![crashed(), crashed()], vec![(Interrupted, Open, 1)]),
        ("a cancelled read is no fault", vec![lost("read", Cancelled)], vec![]),
        ("a denial is no fault", vec![unsent("write", ApprovalDenied)], vec![]),
        ("it comes back anew", vec![http("read", 500), ok("read"), http("read", 500)], vec![(ServerError, Cleared, 1), (ServerError, Open, 1)]),
        ("a sign-in ends its wait", vec![unsent("read", SignInPending), ok("write")], vec![(SignInPending, Cleared, 1)]),
        ("a gateway lets it through", vec![unsent("write", ApprovalPending), ok("write")], vec![(ApprovalPending, Cleared, 1)]),
        ("one of two is decided", vec![gated(unsent("write", ApprovalPending), "a"), gated(unsent("write", ApprovalPending), "b"), gated(ok("write"), "a")], vec![(ApprovalPending, Waiting, 2)]),
        ("a denial ends its wait", vec![gated(unsent("write", ApprovalPending), "a"), gated(unsent("write", ApprovalDenied), "a")], vec![(ApprovalPending, Cleared, 1)]),
        ("a cancelled write is one", vec![lost("write", Cancelled)], vec![(Cancelled, Open, 1)]),
        ("a repeated failure is none", vec![repeated(http("write", 429))], vec![]),
        ("another crash counts", vec![crashed(), repeated(named(("write", Verdict::interrupted().into()), "op2"))], vec![(Interrupted, Open, 2)]),
        ("a failed resend counts", vec![doubt(), doubt()], vec![(ConnectionLost, Open, 2)]),
        ("a repeat's success proves no layer", vec![doubt(), repeated(named(ok("write"), "op"))], vec![(ConnectionLost, Open, 1)]),
        ("a read that fails later clears nothing", vec![http("read", 500), tool_error("read")], vec![(ServerError, Recovering, 1), (ToolError, Open, 1)]),
        ("the tool itself proves its scope", vec![unsent("write", InsufficientScope), verified("write")], vec![(InsufficientScope, Cleared, 1)]),
        ("any tool proves a connection", vec![http("write", 429), verified("write2")], vec![(RateLimited, Cleared, 1)]),
        ("the breaker joins the latest outage", vec![http("read", 429), http("read", 500), unsent("read", CircuitOpen)], vec![(RateLimited, Open, 1), (ServerError, Open, 2)]),
        ("but no other layer's", vec![http("read", 401), unsent("read", CircuitOpen)], vec![(InvalidToken, Open, 1), (CircuitOpen, Open, 1)]),
        ("and none that is over", vec![http("read", 500), ok("read"), unsent("read", CircuitOpen)], vec![(ServerError, Cleared, 1), (CircuitOpen, Open, 1)]),
        ("a sign-in waits for all tools", vec![unsent("read", SignInPending), unsent("write", SignInPending), lost("read", Cancelled)], vec![(SignInPending, Waiting, 2)]),
        ("a denial ends no sign-in", vec![unsent("write", SignInPending), gated(unsent("write", ApprovalDenied), "a")], vec![(SignInPending, Waiting, 1)]),
        ("an approval only for its own", vec![unsent("write", ApprovalPending), ok("write2")], vec![(ApprovalPending, Waiting, 1)]),
        ("no answer ends no gateway's wait", vec![unsent("write", ApprovalPending), unsent("write", ApprovalDenied)], vec![(ApprovalPending, Waiting, 1)]),
        ("nor does an old answer", vec![unsent("write", ApprovalPending), repeated(ok("write"))], vec![(ApprovalPending, Waiting, 1)]),
        ("a gateway is asked again", vec![held(), held()], vec![(ApprovalPending, Waiting, 2)]),
        ("a sign-in ends its wait under a grant", vec![gated(unsent("write", SignInPending), "a"), ok("write")], vec![(SignInPending, Cleared, 1)]),
    ];
    for (name, steps, expected) in rows {
        let found: Vec<_> =
            fold(&events(steps)).iter().map(|it| (it.cause.code, it.state, it.calls)).collect();
        assert_eq!(found, expected, "{name}");
    }
}

#[test]
fn a_wait_is_stuck_only_past_its_deadline() {
    for code in [Code::ApprovalPending, Code::SignInPending] {
        let mut incident = incident(&events([unsent("write", code), unsent("write", code)]));
        assert_eq!(incident.due(), Some(time(901)), "asking again does not move the deadline");
        assert_eq!((news(&mut incident, 901), incident.state), (vec![], Waiting));
        assert_eq!((news(&mut incident, 902), incident.state), (vec![News::Stuck], Stuck));
        assert_eq!(news(&mut incident, 2000), []);
        incident.end_wait(code.as_str(), time(2001));
        assert_eq!(news(&mut incident, 2001), [News::Cleared]);
    }
}

#[test]
fn only_a_failure_that_reached_a_caller_is_news() {
    let mut absorbed = fold(&events([then(http("read", 500), RetryOwner::Retry, ok("read"))])).remove(0);
    assert_eq!(news(&mut absorbed, 5), []);
    let mut felt = fold(&events([http("read", 500), http("read", 500), ok("read")])).remove(0);
    assert_eq!(news(&mut felt, 5), [News::Opened, News::Cleared]);
}

#[test]
fn a_flaky_server_is_no_flood() {
    let (mut incidents, mut told) = (Vec::new(), 0);
    for event in events((0..100).flat_map(|_| [http("read", 500), ok("read")])) {
        let mut board = Board::new(Board::PATIENCE, incidents);
        board.apply(&event);
        incidents = board.into_incidents().collect();
        told += incidents.iter_mut().map(|it| news(it, event.at.as_second()).len()).sum::<usize>();
    }
    assert_eq!((incidents.iter().map(|it| it.calls).collect::<Vec<_>>(), told), (vec![1, 1, 98], 5));
    assert_eq!(incidents[2].due(), Some(time(500)));
    assert_eq!(news(&mut incidents[2], 500), [News::Cleared]);
}

#[test]
fn an_event_that_arrives_late_changes_no_state() {
    let mut all = events([ok("read"), http("read", 500)]);
    all.reverse();
    assert_eq!(fold(&all)[0].state, Open);

    let mut all = events([http("read", 500), http("read", 500), ok("read")]);
    all.swap(1, 2);
    assert_eq!(fold(&all).iter().map(|it| (it.state, it.calls)).collect::<Vec<_>>(), [(Cleared, 2)]);
}

#[test]
fn a_person_clears_it_by_settling_every_write() {
    let doubt = |id| named(lost("write", Code::Timeout), id);
    let mut all = events([
        doubt("a"),
        doubt("b"),
        named(verified("write"), "a"),
        named(unsent("write", Code::NotApplied), "b"),
    ]);
    all[2..].iter_mut().for_each(|it| it.outcome.stage = Stage::Resolved);
    assert_eq!(fold(&all[..3])[0].impact(), "2 calls, 1 in doubt");
    assert_eq!(fold(&all[..3])[0].state, Open);
    assert_eq!((fold(&all)[0].state, fold(&all)[0].verification), (Cleared, Seen::Human));
}

#[test]
fn a_persons_word_on_one_write_says_nothing_of_the_other_calls() {
    let doubt = |second, id| at(second, named(http("write", 500), id));
    let word = |id| staged(Stage::Resolved, at(9, named(verified("write"), id)));
    let (read_fails, write_passes) = (|| at(2, http("read", 500)), || at(3, ok("write")));
    for (name, all, state) in [
        ("its only call", vec![doubt(1, "a"), word("a")], Cleared),
        ("a read failed too", vec![doubt(1, "a"), read_fails(), word("a")], Open),
        ("and the layer has passed", vec![doubt(1, "a"), read_fails(), write_passes(), word("a")], Cleared),
        ("a write is left", vec![doubt(1, "a"), doubt(2, "b"), write_passes(), word("a")], Recovering),
        ("not its write", vec![read_fails(), write_passes(), word("a")], Recovering),
    ] {
        assert_eq!(incident(&all).state, state, "{name}");
    }
}

#[test]
fn a_write_is_listed_for_as_long_as_it_is_in_doubt() {
    let listed = |news: Event| {
        incident(&[at(1, named(lost("write", Code::ConnectionLost), "op")), news]).operations.len()
    };
    let of_it = |step| at(2, named(step, "op"));
    assert_eq!(listed(of_it(tool_error("write"))), 0);
    assert_eq!(listed(of_it(http("write", 500))), 1);
    assert_eq!(listed(of_it(unsent("write", Code::InputRequired))), 1);
    assert_eq!(listed(staged(Stage::Retried, of_it(http("write", 429)))), 1);
    assert!(incident(&[of_it(http("write", 429))]).operations.is_empty());
}

#[test]
fn later_news_of_a_call_is_a_cause_only_if_it_adds_something() {
    let blind = with(ok("write"), |it| it.after_look(Finding::CannotTell("offline".into()), Baseline::Clear));
    for (stage, step, counts) in [
        (Stage::Late, tool_error("write"), true),
        (Stage::Late, blind, true),
        (Stage::Late, lost("write", Code::ConnectionLost), false),
        (Stage::Resolved, tool_error("write"), false),
    ] {
        let event = staged(stage, at(1, step));
        assert_eq!(Board::default().apply(&event).is_some(), counts, "{event:?}");
    }
}

#[test]
fn an_incident_counts_calls_retries_and_whom_it_hit() {
    let twice = then(http("read", 500), RetryOwner::Retry, http("read", 502));
    let thrice = then(twice, RetryOwner::Retry, http("read", 500));
    let all = events([
        thrice,
        http("read2", 500),
        unsent("read2", Code::Cancelled),
        unsent("read", Code::CircuitOpen),
    ]);
    let it = incident(&all);
    assert_eq!((it.calls, it.stopped, it.retries, it.agents.len(), it.tools.len()), (3, 3, 2, 1, 2));
    assert_eq!((it.opened_at, it.evidence_time, it.changed_at), (time(1), time(4), time(1)));
    assert_eq!(
        (it.http_status, &it.detail),
        (Some(500), &all[0].outcome.cause),
        "the breaker explains nothing"
    );
    assert_eq!(incident(&all[2..3]).calls, 1, "even if the call's first attempt was not seen");

    let mut elsewhere = all[5].clone();
    std::sync::Arc::make_mut(&mut elsewhere.origin).server = "other".into();
    let others = [at(2, http("read", 429)), at(5, http("read", 500)), elsewhere];
    let included: Vec<_> = all.iter().chain(&others).map(|event| it.includes(event)).collect();
    assert_eq!(included, [true, true, true, true, false, true, false, false, false]);
}

#[test]
fn an_incident_lists_a_hundred_agents_at_most() {
    let by = |agent: i64| {
        let mut event = at(agent, http("read", 500));
        std::sync::Arc::make_mut(&mut event.origin).agent = agent.to_string().into();
        event
    };
    let it = incident(&(0..120).map(by).collect::<Vec<_>>());
    assert_eq!((it.calls, it.agents.len()), (120, 100));
}

#[test]
fn an_incident_says_how_sure_its_evidence_is() {
    let blind = with(ok("write"), |it| it.after_look(Finding::CannotTell("offline".into()), Baseline::Clear));
    for (step, seen, confidence) in [
        (http("write", 429), Seen::Unobserved, Confidence::High),
        (tool_error("write"), Seen::Unobserved, Confidence::Medium),
        (http("write", 500), Seen::Unobserved, Confidence::Low),
        (missing("write"), Seen::Missing, Confidence::Medium),
        (blind, Seen::Inconclusive, Confidence::Low),
    ] {
        let it = incident(&events([step]));
        assert_eq!((it.verification, it.confidence), (seen, confidence), "{it}");
    }
}

#[test]
fn the_time_of_an_event_decides_which_incident_it_belongs_to() {
    let (fails, works) = (|second| at(second, http("read", 500)), |second| at(second, ok("read")));
    let flapping = || vec![fails(1), works(2), fails(3), works(4), fails(5), works(6)];
    // The events; then the state and the relapses of the newest incident, and how many there are.
    for (name, all, expected) in [
        ("a success in the same instant", vec![fails(1), works(1)], (Cleared, 0, 1)),
        ("a failure in the same instant", vec![fails(1), works(2), fails(2)], (Open, 1, 2)),
        ("a failure before the recovery", vec![fails(1), at(3, ok("write")), fails(2)], (Recovering, 0, 1)),
        ("back within five minutes", vec![fails(1), works(2), fails(301)], (Open, 1, 2)),
        ("back after five minutes", vec![fails(1), works(2), fails(302)], (Open, 0, 2)),
        ("flapping", [flapping(), vec![fails(305)]].concat(), (Open, 2, 3)),
        ("calm after flapping", [flapping(), vec![fails(306)]].concat(), (Open, 0, 4)),
    ] {
        let incidents = fold(&all);
        let newest = incidents.last().unwrap();
        assert_eq!((newest.state, newest.relapses, incidents.len()), expected, "{name}");
    }
}

#[test]
fn a_person_can_close_even_a_flapping_incident_or_a_wait() {
    let closure = Closure { by: "ops".into(), reason: None };
    let flapping =
        fold(&events((0..5).map(|turn| if turn % 2 == 0 { http("read", 500) } else { ok("read") })));
    for mut it in [flapping[2].clone(), incident(&events([unsent("write", Code::SignInPending)]))] {
        assert_eq!(news(&mut it, 1000).len(), 1);
        it.close(closure.clone(), time(1001));
        assert_eq!((it.verification, it.live_until()), (Seen::Human, Some(time(1301))));
        assert_eq!((news(&mut it, 1002), it.due()), (vec![News::Cleared], None));
    }
}

#[test]
fn a_stuck_wait_stays_so_until_every_late_request_is_decided() {
    let asks = |second, id| at(second, gated(unsent("write", Code::ApprovalPending), id));
    let mut board = Board::new(Board::PATIENCE, [incident(&[asks(100, "b"), asks(0, "a")])]);
    assert_eq!(
        board.apply(&asks(200, "a")).unwrap().due(),
        Some(time(900)),
        "an event that came late has its deadline"
    );
    let mut it = board.into_incidents().next().unwrap();
    it.age(time(950));
    assert_eq!((it.state, it.changed_at), (Stuck, time(900)));
    assert_eq!(Board::new(Board::PATIENCE, [it.clone()]).apply(&asks(960, "c")).unwrap().state, Stuck);
    for (decided, second, state) in
        [("a", 999, Waiting), ("a", 1000, Waiting), ("a", 1001, Stuck), ("other", 999, Stuck)]
    {
        let mut it = it.clone();
        it.end_wait(decided, time(second));
        assert_eq!(it.state, state, "{decided} at {second}");
    }
}

#[test]
fn a_flapping_incident_that_was_called_over_is_news_again() {
    let turns =
        (1..=6).map(|second| at(second, if second % 2 == 1 { http("read", 500) } else { ok("read") }));
    let mut it = fold(&turns.collect::<Vec<_>>()).remove(2);
    assert_eq!(it.due(), None, "nobody has been told of it yet");
    assert_eq!(news(&mut it, 400), [News::Opened, News::Cleared]);
    let mut it = Board::new(Board::PATIENCE, [it]).apply(&at(7, http("read", 500))).unwrap().clone();
    assert_eq!(news(&mut it, 401), [News::Opened]);
}
