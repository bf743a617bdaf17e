use std::time::Duration;

use strum::IntoEnumIterator;

use crate::{
    SECOND, explore,
    plan::{Check, Class, Cut, Gate, Job, Plan, Tokens, Tool},
    run::run,
    tally::{Fate, Interruption},
    world::Story,
};

#[test]
fn promises_hold_in_2000_seeds_in_which_everything_happens() {
    let tally = explore(0..2000, None).unwrap_or_else(|failure| panic!("{failure}"));
    let unseen: Vec<_> = tally.rows().filter(|(_, count)| *count == 0).collect();
    assert!(unseen.is_empty(), "{unseen:?}");
}

#[test]
fn a_seed_replays_the_same_story_whatever_ran_before() {
    let story = |seed| run(Plan::of(seed), Story::Kept).story;
    let first: Vec<_> = (0..60).map(story).collect();
    for (seed, first) in (0..60).zip(first).collect::<Vec<_>>().into_iter().rev() {
        assert_eq!(story(seed), first, "seed {seed}");
    }
}

/// One job that meets an expired token, and then `opening`, and no trouble but `cut`.
fn quiet(tool: Tool, opening: Fate, cut: Option<Cut>) -> Plan {
    let (life, first_life) = (60 * SECOND, Duration::ZERO);
    Plan {
        seed: 0,
        machines: 1,
        tools: vec![tool],
        jobs: vec![Job { tool: 0, is_named: false, has_old_record: false, models: vec![0] }],
        tokens: Some(Tokens { life, first_life, announces_life: true, rotates: true, retires: true }),
        weights: [0.0; _],
        unrest: 0.0,
        fates: (Vec::new(), 0.0),
        opening: Some(opening),
        cut,
    }
}

#[test]
fn a_call_can_be_cancelled_dropped_or_crashed_at_each_of_its_awaits() {
    for (class, check, gate, opening) in [
        (Class::Read, Check::NoVerifier, Gate::Open, Fate::ReplyLost),
        (Class::Write, Check::NoVerifier, Gate::Holds, Fate::Works),
        (Class::Keyed, Check::NoVerifier, Gate::Open, Fate::ReplyLost),
        (Class::Write, Check::LooksBefore, Gate::Open, Fate::RequestLost),
        (Class::Write, Check::Fresh, Gate::Open, Fate::RunsAsTask),
    ] {
        let tool =
            Tool { class, check, absent_is_final: check != Check::NoVerifier, gate, has_identity: false };
        let steps = run(quiet(tool, opening, None), Story::Dropped).steps;
        assert!(steps >= 10, "{tool:?} has only {steps} awaits");
        // The second moment falls in the timer, if any, that follows the await.
        for after in [Duration::ZERO, Duration::from_millis(20)] {
            for cut in
                (1..=steps).flat_map(|step| Interruption::iter().map(move |how| Cut { how, step, after }))
            {
                let log = run(quiet(tool, opening, Some(cut)), Story::Kept);
                assert!(log.broken.is_none(), "{}", log.story);
                assert!(!after.is_zero() || log.story.contains("Interrupted("), "{}", log.story);
            }
        }
    }
}
