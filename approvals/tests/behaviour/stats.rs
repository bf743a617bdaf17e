use surecall_approvals::stats::{Stats, Tally};
use surecall_health_core::{Code, Verdict};

use super::*;

#[test]
fn statistics_count_what_became_of_each_request() {
    let rule = Rule::all().break_glass(BreakGlass::by(["sam"]));
    let lasting = || after(rule.clone().valid("5m".parse().unwrap()), &[(Action::Approve, "al")]);
    let (mut pending, mut undone) =
        (after(rule.clone(), &[]), after(rule.clone(), &[(Action::BreakGlass, "sam")]));
    let (mut ran, mut ran_too) = (lasting(), lasting());
    let expired = after(hourly(rule.clone()), &[]);
    let denied = after(rule.clone(), &[(Action::Deny, "al")]);
    let unused = after(rule.clone().valid("1day".parse().unwrap()), &[(Action::Approve, "al")]);
    assert_eq!([1, 2].map(|now| claim(&mut pending, now)), [Standing::Pending; 2]);
    for (request, operation) in [(&mut undone, "failed"), (&mut ran, "in doubt"), (&mut ran_too, "open")] {
        request.claim(&request.proposal.clone(), operation, minute(2));
    }
    act(&mut undone, Action::RecordRollback, "al", 3).unwrap();

    let mut tally = Tally::default();
    for mut request in [pending, undone, ran, ran_too, lasting(), lasting(), expired, denied, unused] {
        request.advance(minute(500));
        tally.request(&request);
        for event in request.take_events() {
            tally.event(event.clone());
            let verdict = match event.operation.as_deref() {
                Some("failed") => Verdict::not_sent(Code::Unreachable, "down"),
                Some("in doubt") => Verdict::interrupted(),
                _ => continue,
            };
            tally.event(event.settled(&verdict, minute(4)).unwrap());
        }
    }
    let stats = tally.finish(0, 0);
    let it = stats.total;
    assert_eq!(
        [it.requests, it.pending, it.approved, it.denied, it.expired, it.abandoned],
        [9, 1, 6, 1, 1, 2]
    );
    assert_eq!([it.repeats, it.break_glass, it.rollbacks], [2, 1, 1]);
    assert_eq!([stats.executions, stats.failed_after_approval, stats.uncertain_after_approval], [3, 1, 1]);
    assert_eq!(stats.by_rule["desk: all tools"], it);
}

/// Requests that were decided after one minute, two minutes and so on. Every fourth was denied.
fn decided(requests: u64, seed: u64) -> Stats {
    let (mut tally, pending) = (Tally::default(), request(&[Rule::all()]));
    for waited in (1..=requests).rev() {
        let mut request = pending.clone();
        request.id = waited.to_string();
        act(&mut request, if waited % 4 == 0 { Action::Deny } else { Action::Approve }, "al", waited)
            .unwrap();
        tally.request(&request);
    }
    tally.finish(3, seed)
}

#[test]
fn statistics_say_how_long_reviewers_take_and_how_often_they_say_no() {
    for (requests, minutes, denial_rate) in
        [(0, None, None), (1, Some([1; 3]), Some(0.0)), (20, Some([10, 18, 20]), Some(0.25))]
    {
        let stats = decided(requests, 0);
        assert_eq!(
            stats.latency.map(|it| [it.median_ms, it.p90_ms, it.max_ms].map(|ms| ms / 60_000)),
            minutes
        );
        assert_eq!(stats.denial_rate, denial_rate);
        assert!(stats.decided.is_sorted_by_key(|it| it.at));
    }
}

#[test]
fn the_seed_picks_the_sample() {
    let sample = decided(20, 1).sample;
    assert_eq!((sample.len(), &sample), (3, &decided(20, 1).sample));
    assert_ne!(sample, decided(20, 2).sample);
}
