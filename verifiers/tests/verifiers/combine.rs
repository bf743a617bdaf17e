use std::{sync::Arc, time::Duration};

use serde_json::json;
use surecall_health_core::{Baseline, Confidence, Finding, Timestamp, Verification};
use surecall_verifiers::{All, Any, Human, Unless, Verifier, from_fn};

use crate::{Outcome, answered, assert_starts, look, lost};

fn finds(what: &str) -> Arc<dyn Verifier> {
    let seen = |confidence| Verification::new(what, confidence, Timestamp::now());
    let finding = match what {
        "present" => Finding::Present(seen(Confidence::High)),
        "judged" => Finding::Present(seen(Confidence::Medium)),
        "plausible" => Finding::Plausible(seen(Confidence::Low)),
        "partial" => Finding::Partial("some".into()),
        "absent" => Finding::Absent,
        _ => Finding::CannotTell("down".into()),
    };
    Arc::new(from_fn(move |_| std::future::ready(Ok::<_, ()>(finding.clone()))))
}

#[tokio::test]
async fn all_and_any_combine_what_their_members_find() {
    let probe = lost(json!({}));
    for (first, second, all, any) in [
        ("present", "judged", "present by present+judged (medium)", "present by present (high)"),
        ("plausible", "present", "present by present (high)", "present"),
        ("plausible", "plausible", "plausible", "plausible"),
        ("absent", "present", "partial: 1 of 2", "present"),
        ("absent", "plausible", "absent", "absent"),
        ("absent", "absent", "absent", "absent"),
        ("absent", "partial", "partial", "partial"),
        ("absent", "unsure", "cannot tell", "cannot tell"),
        ("unsure", "present", "cannot tell", "present"),
    ] {
        assert_starts(
            &look(&All::of(finds(first)).and(finds(second)), &probe).await,
            all,
            ("all", first, second),
        );
        assert_starts(
            &look(&Any::of(finds(first)).or(finds(second)), &probe).await,
            any,
            ("any", first, second),
        );
    }
}

#[tokio::test]
async fn a_member_that_was_met_before_the_write_is_not_credited_to_it() {
    let probe = lost(json!({}));
    let rows: [(Arc<dyn Verifier>, _); 5] = [
        (Arc::new(All::of(finds("absent")).and(Human)), Baseline::Clear),
        (Arc::new(All::of(finds("absent")).and(finds("present"))), Baseline::PartlyThere),
        (Arc::new(All::of(finds("present")).and(Human)), Baseline::AlreadyThere),
        (Arc::new(Any::of(finds("absent")).or(Human)), Baseline::Clear),
        (Arc::new(Any::of(finds("absent")).or(finds("present"))), Baseline::AlreadyThere),
    ];
    for (row, (verifier, baseline)) in rows.into_iter().enumerate() {
        assert_eq!(verifier.baseline(&probe, None).await, baseline, "row {row}");
    }
}

#[test]
fn a_member_that_needs_no_time_does_not_take_it_from_the_others() {
    assert_eq!(Any::of(finds("absent")).or(Human).settle(), None);
    assert_eq!(All::of(Human).and(Human).settle(), Some(Duration::ZERO));
}

#[tokio::test]
async fn a_function_that_fails_cannot_tell_and_is_not_quoted() {
    for (answer, expected) in [
        (Ok(true), "present by function (high)"),
        (Ok(false), "absent"),
        (Err("no row for ann@example.com"), "cannot tell: its function returned an error"),
    ] {
        assert_eq!(look(&from_fn(move |_| std::future::ready(answer)), &lost(json!({}))).await, expected);
    }
}

#[tokio::test]
async fn a_dry_run_is_not_held_to_the_outcome() -> Outcome {
    let verifier = Unless::new("/arguments/dry", finds("absent"))?;
    for (dry, start) in [(true, "plausible by skipped"), (false, "absent")] {
        assert_starts(&look(&verifier, &answered(json!({"dry": dry}), json!({}))).await, start, dry);
    }
    Ok(())
}
