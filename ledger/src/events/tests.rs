use std::sync::{Arc, mpsc};

use surecall_health_core::{
    ApprovalRef, Code, Effect, EffectClass, Verdict,
    event::{Origin, Report, Sink, Stage},
    incident::{Closure, Seen, State as Standing},
};

use super::*;
use crate::{sql::Access, testing::State};

const MINUTE: Duration = Duration::from_secs(60);

fn event(run: &str, code: Option<Code>, ago: Duration) -> Event {
    let origin = Origin::new("bot", "desk", "lookup", EffectClass::Read).in_run(run);
    let verdict = code.map_or(Verdict::reported(Effect::None), |code| Verdict::not_sent(code, "it failed"));
    let at = Timestamp::from_microsecond((Timestamp::now() - ago).as_microsecond()).unwrap();
    Event::new(Arc::new(origin), Stage::Ended, &verdict, at)
}

async fn store(ledger: &Ledger, events: &[Event]) {
    let recorder = ledger.recorder();
    events.iter().for_each(|event| recorder.record(event));
    ledger.flush().await;
}

async fn stored(ledger: &Ledger, filter: Filter) -> Vec<Event> {
    let (mut pages, mut all) = (ledger.events(filter), Vec::new());
    while let Some(page) = pages.next_page().await.unwrap() {
        all.extend(page);
    }
    all
}

/// An event every seven minutes for five days, of three runs.
fn history() -> Vec<Event> {
    let made = |n: u32| Event {
        call_us: n.into(),
        operation: n.is_multiple_of(5).then(|| n.to_string().into()),
        ..event(
            ["a", "b%", "c"][n as usize % 3],
            n.is_multiple_of(50).then_some(Code::ToolError),
            MINUTE * 7 * n,
        )
    };
    (0..1000).rev().map(made).collect()
}

async fn prune_all(ledger: &Ledger, before: Timestamp, max_events: u64) {
    while ledger.transact(Access::Write, move |tx| prune(tx, before, max_events, 10)).await.unwrap() > 0 {}
}

/// The kinds of the notices that are due for the receiver, which takes them all.
async fn deliver(ledger: &Ledger) -> Vec<String> {
    let mut kinds = Vec::new();
    ledger.post_news(vec!["hook".into()]).await.unwrap();
    while let Some(delivery) = ledger.take_delivery("hook").await.unwrap() {
        kinds.push(delivery.notice.kind.clone());
        ledger.delivered(delivery).await.unwrap();
    }
    kinds
}

#[tokio::test]
async fn rollups_and_exports_agree_with_the_events() {
    let events = history();
    for state in State::all() {
        let ledger = state.open();
        for chunk in events.chunks(3) {
            store(&ledger, chunk).await;
        }
        let since = |index: usize| Filter::default().since(events[index].at);
        for filter in
            [Filter::default(), since(100), since(900), since(999), since(10).run("b%"), since(0).run("%")]
        {
            let picked: Vec<_> = events.iter().filter(|it| filter.matches(it)).cloned().collect();
            let mut expected = Report::default();
            picked.iter().for_each(|event| expected.add(event));
            assert_eq!(ledger.report(filter.clone()).await.unwrap(), expected, "{filter:?}");
            assert!(stored(&ledger, filter.clone()).await == picked, "{filter:?}");
        }
        let hours = ledger.trend(Step::Hour, events[0].at).await.unwrap();
        assert_eq!(hours.iter().map(|(_, tally)| tally.calls()).sum::<u64>(), 1000);
    }
}

#[tokio::test]
async fn events_go_by_age_and_by_number() {
    let events = history();
    for state in State::all() {
        let ledger = state.open();
        for chunk in events.chunks(100) {
            store(&ledger, chunk).await;
        }
        prune_all(&ledger, events[250].at, u64::MAX).await;
        assert!(stored(&ledger, Filter::default()).await == events[250..]);
        assert_eq!(ledger.report(Filter::default()).await.unwrap().total().calls(), 750);
        assert_eq!(ledger.cleared_incidents(99).await.unwrap().len(), 15, "of 19");

        prune_all(&ledger, events[0].at, 200).await;
        assert!(stored(&ledger, Filter::default()).await == events[800..]);
    }
}

#[tokio::test]
async fn processes_share_one_incident_and_tell_of_it_once() {
    for state in State::shared() {
        let ledgers = [state.open(), state.open(), state.open()];
        let mut told = Vec::new();
        for (ledger, code) in ledgers.iter().zip([Code::Unreachable, Code::Unreachable, Code::CircuitOpen]) {
            store(ledger, &[event("a", Some(code), Duration::ZERO)]).await;
            told.extend(deliver(ledger).await);
        }
        let [incident] = &ledgers[0].incidents().await.unwrap()[..] else { panic!("not one incident") };
        assert_eq!((incident.calls, incident.state), (3, Standing::Open));
        let attempts = ledgers[0].attempts_of(incident, 2).await.unwrap();
        let codes = Vec::from_iter(attempts.iter().filter_map(|it| it.outcome.code));
        assert_eq!(codes, [Code::CircuitOpen, Code::Unreachable]);

        let closure = Closure { by: "ada".into(), reason: None };
        let closed = ledgers[1].close_incident(&incident.id, closure).await.unwrap().unwrap();
        assert_eq!(closed.verification, Seen::Human);
        assert_eq!(ledgers[2].incidents().await.unwrap(), []);
        for ledger in &ledgers {
            told.extend(deliver(ledger).await);
        }
        assert_eq!(told, ["incident.opened", "incident.cleared"]);
    }
}

#[tokio::test]
async fn a_wait_sticks_with_no_further_event_and_ends_with_its_decision() {
    for state in State::all() {
        let ledger = state.open();
        let mut verdict = Verdict::not_sent(Code::ApprovalPending, "a reviewer has been asked");
        for (id, minutes, standing, news) in
            [("new", 1, Standing::Waiting, vec![]), ("old", 16, Standing::Stuck, vec!["incident.stuck"])]
        {
            verdict.approval = Some(ApprovalRef { id: id.into() });
            let made = event("a", None, MINUTE * minutes);
            store(&ledger, &[Event::new(made.origin, Stage::Ended, &verdict, made.at)]).await;
            assert_eq!(ledger.incidents().await.unwrap()[0].state, standing);
            assert_eq!(deliver(&ledger).await, news);
        }
        ledger.transact(Access::Write, |tx| wait_ended(tx, "old").and(wait_ended(tx, "new"))).await.unwrap();
        assert_eq!(deliver(&ledger).await, ["incident.cleared"]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_refused_notice_comes_back_before_the_next_of_its_subject() {
    let ledger = Ledger::memory();
    for (kind, subject) in [("first", "a"), ("first", "a"), ("second", "a"), ("other", "b")] {
        ledger.post_notice(Notice::new(kind, subject, "", ().into()), vec!["hook".into()]).await.unwrap();
    }
    ledger.undelivered(ledger.take_delivery("hook").await.unwrap().unwrap()).await.unwrap();
    assert_eq!(deliver(&ledger).await, ["other"]);

    tokio::time::advance(MINUTE * 10).await;
    let abandoned = ledger.take_delivery("hook").await.unwrap();
    assert!(abandoned.is_some() && deliver(&ledger).await.is_empty(), "it is leased");
    tokio::time::advance(MINUTE).await;
    assert_eq!(deliver(&ledger).await, ["first", "second"]);
}

#[tokio::test]
async fn a_stalled_store_blocks_no_call_and_its_losses_are_counted() {
    let folder = tempfile::tempdir().unwrap();
    let ledger = Ledger::open(&folder).unwrap();
    let (release, stalled) = mpsc::channel::<()>();
    drop(ledger.transact(Access::Read, move |_| Ok(stalled.recv())));

    let (recorder, event) = (ledger.recorder(), event("a", None, Duration::ZERO));
    (0..buffer::CAPACITY + 7).for_each(|_| recorder.record(&event));
    drop(release);
    assert_eq!(ledger.events_dropped(None).await.unwrap(), 7);
    assert_eq!(ledger.events_dropped_here(), 7);
    assert_eq!(ledger.report(Filter::default()).await.unwrap().total().calls(), buffer::CAPACITY as u64);
}

#[tokio::test]
async fn events_outlast_an_outage_and_need_no_flush() {
    let folder = tempfile::tempdir().unwrap();
    let place = folder.path().join("state");
    std::fs::write(&place, "a file, where a folder should be").unwrap();
    let ledger = Ledger::lazy(place.to_str().unwrap());
    let recorder = ledger.recorder();
    recorder.record(&event("a", Some(Code::Unreachable), Duration::ZERO));
    assert!(ledger.incidents().await.is_err());

    std::fs::remove_file(&place).unwrap();
    let neighbour = Ledger::open(&place).unwrap();
    while neighbour.incidents().await.unwrap().is_empty() {
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
    assert_eq!(stored(&neighbour, Filter::default()).await.len(), 1);
}
