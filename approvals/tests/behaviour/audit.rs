use surecall_approvals::{
    Reviewer,
    audit::{Broken, Entry, Event, Head, Kind},
};
use surecall_health_core::{Effect, Verdict};

use super::*;

/// "kind: people", for each event.
fn told(events: &[Event]) -> Vec<String> {
    let people = |event: &Event| event.people.iter().map(|vote| &*vote.by).collect::<Vec<_>>().join(" ");
    events.iter().map(|event| format!("{}: {}", event.kind, people(event))).collect()
}

/// The events of a call that its user confirms, and that runs when two reviewers have agreed.
fn story() -> Vec<Event> {
    let mut request = request(&[asks_user(), Rule::all().quorum(count(2)).bar_user()]);
    for name in ["uma", "al", "bea"] {
        act(&mut request, Action::Approve, name, 1).unwrap();
    }
    claim(&mut request, 2);
    let events = request.take_events();
    assert_eq!(request.take_events(), []);
    events
}

#[test]
fn an_execution_names_everyone_who_allowed_it() {
    assert_eq!(
        told(&story()),
        ["requested: ", "confirmed: uma", "approved: al", "approved: bea", "executed: uma al bea"]
    );
}

#[test]
fn a_verdict_is_recorded_once_beside_its_execution() {
    let (executed, verdict) = (story().pop().unwrap(), Verdict::reported(Effect::Applied));
    let settled = executed.clone().settled(&verdict, minute(3)).unwrap();
    assert_eq!(
        (settled.kind, settled.at, settled.outcome.unwrap().effect),
        (Kind::Settled, minute(3), Effect::Applied)
    );
    assert_eq!((&settled.people, settled.operation.as_deref()), (&executed.people, Some("op")));
    assert_eq!(settled.settled(&verdict, minute(4)), None);
}

#[test]
fn accepting_a_tool_records_who_did_and_how_they_were_known() {
    let event = Event::accepted("desk", "refund", &Reviewer::new("al").via("console"), minute(1));
    assert_eq!(event.people[0].via.as_deref(), Some("console"));
    assert_eq!(told(&[event]), ["accepted: al"]);
}

#[test]
fn the_chain_shows_where_it_was_changed() {
    let mut head = Head::EMPTY;
    let chain: Vec<_> = story().into_iter().map(|event| head.append(event)).collect();
    type Edit = fn(&mut Vec<Entry>);
    let rows: [(Edit, _); 5] = [
        (|_| {}, Ok(head)),
        (|it| it[2].event.people[0].by = "eve".into(), Err(Broken(3))),
        (|it| drop(it.remove(1)), Err(Broken(2))),
        (|it| it.swap(0, 1), Err(Broken(1))),
        (|it| it[4].id = 9, Err(Broken(5))),
    ];
    for (edit, expected) in rows {
        let (mut chain, mut read) = (chain.clone(), Head::EMPTY);
        edit(&mut chain);
        assert_eq!(chain.iter().try_for_each(|entry| read.follow(entry)).map(|()| read), expected);
    }
}
