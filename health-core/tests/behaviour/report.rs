use surecall_health_core::{
    Attempt, Code, Effect, RetryOwner, RpcError,
    event::{Event, Latency, Report, Stage, Tally},
};

use super::story::*;

#[test]
fn the_report_sets_the_envelope_beside_the_outcome() {
    let all = events([
        verified("write"),
        then(http("write", 429), RetryOwner::Retry, ok("write")),
        missing("write"),
        lost("write", Code::ConnectionLost),
        repeated(verified("write")),
        unsent("write", Code::ApprovalPending),
    ]);
    let (mut whole, mut halves) = (Report::default(), [Report::default(), Report::default()]);
    for (index, event) in all.iter().enumerate() {
        let exported = serde_json::to_string(event).unwrap();
        whole.add(&serde_json::from_str(&exported).unwrap());
        halves[index % 2].add(event);
    }
    let [mut merged, other] = halves;
    merged.merge(&other);
    assert_eq!(merged, whole);

    let it = whole.total().summary();
    assert_eq!((it.calls, it.retries, it.repeats, it.waiting), (4, 1, 1, 1));
    assert_eq!([it.envelope_rate, it.verified_rate, it.unverified_share], [0.75, 0.25, 0.25].map(Some));
    assert_eq!(it.failures.values().copied().collect::<Vec<_>>(), [1, 0, 0, 0, 1]);
    assert_eq!(it.p99_ms, Some(0.02));
    assert_eq!(all[3].outcome.effect, Effect::Unknown);
}

#[test]
fn each_event_counts_in_one_place() {
    let rpc_error = judged("write", Attempt::answered(Err(RpcError::new(RpcError::INTERNAL_ERROR, "no"))));
    let doubt = || http("write", 500);
    for (stage, step, counted) in [
        (Stage::Ended, verified("write"), "verified envelope"),
        (Stage::Ended, ok("write"), "unverified envelope"),
        (Stage::Ended, tool_error("write"), "failed envelope"),
        (Stage::Ended, rpc_error, "failed"),
        (Stage::Ended, lost("write", Code::Timeout), "uncertain"),
        (Stage::Ended, unsent("write", Code::ApprovalPending), "waiting"),
        (Stage::Ended, unsent("write", Code::ApprovalDenied), "denied"),
        (Stage::Retried, doubt(), "retries"),
        (Stage::Repeat, ok("write"), "repeats"),
        (Stage::Late, ok("write"), "settled_later"),
        (Stage::Resolved, verified("write"), "settled_later"),
        (Stage::Late, doubt(), ""),
    ] {
        let event = staged(stage, at(1, step));
        let (mut once, mut twice, mut merged) = <(Tally, Tally, Tally)>::default();
        once.add(&event);
        for _ in 0..2 {
            twice.add(&event);
            merged.merge(&once);
        }
        assert_eq!(merged, twice, "{counted}");

        let counts = [
            ("verified", once.verified),
            ("unverified", once.unverified),
            ("failed", once.failed),
            ("uncertain", once.uncertain),
            ("waiting", once.waiting),
            ("denied", once.denied),
            ("retries", once.retries),
            ("repeats", once.repeats),
            ("settled_later", once.settled_later),
            ("envelope", once.envelope),
        ];
        let seen: Vec<_> = counts.iter().filter(|(_, count)| *count > 0).map(|(name, _)| *name).collect();
        assert_eq!(seen.join(" "), counted);
        let is_a_call = stage == Stage::Ended && !matches!(counted, "waiting" | "denied");
        assert_eq!(twice.calls(), 2 * u64::from(is_a_call), "{counted}");
        assert_eq!(
            [twice.verified_rate(), twice.summary().p50_ms].map(|it| it.is_some()),
            [is_a_call; 2],
            "{counted}"
        );
    }
}

#[test]
fn made_up_tools_past_the_limit_share_one_tally() {
    let first = at(1, ok("0"));
    let of_tool = |tool: u32| {
        let mut event: Event = first.clone();
        std::sync::Arc::make_mut(&mut event.origin).tool = tool.to_string().into();
        event
    };
    let (mut report, mut later) = <(Report, Report)>::default();
    (0..2_005).for_each(|tool| report.add(&of_tool(tool)));
    later.add(&first);
    report.merge(&later);
    let shared: Vec<_> =
        report.tools().map(|(server, tool, it)| (server, tool, it.calls())).filter(|it| it.2 > 1).collect();
    assert_eq!(shared, [("desk", "(other)", 5), ("desk", "0", 2)]);
}

#[test]
fn a_duration_comes_back_within_a_thirty_second() {
    let near_a_power = (5..64).flat_map(|bits| [(1 << bits) - 1, 1 << bits, (1 << bits) + (1 << bits) / 3]);
    for micros in (0..100).chain(near_a_power).chain([u64::MAX]) {
        let mut latency = Latency::default();
        latency.add(micros);
        assert!(latency.percentile(50).unwrap().abs_diff(micros) <= micros / 32, "{micros}");
    }
}

#[test]
fn a_slow_tail_shows_only_in_the_high_percentiles() {
    let (mut all, mut slow) = (Latency::default(), Latency::default());
    assert_eq!(all.percentile(50), None);
    (0..196).for_each(|_| all.add(10));
    (0..4).for_each(|_| slow.add(30));
    all.merge(&slow);
    assert_eq!([50, 98, 99].map(|percent| all.percentile(percent)), [Some(10), Some(10), Some(30)]);
}
