use std::time::Duration;

use serde_json::{Value, json};
use surecall_health_core::Timestamp;
use surecall_verifiers::{Expect, ResultCheck};

use crate::{Outcome, answered, assert_starts, look, lost};

async fn check(expect: Expect, arguments: Value, rows: &[(Value, &str)]) {
    let verifier = ResultCheck::new(expect);
    for (answer, start) in rows {
        assert_starts(&look(&verifier, &answered(arguments.clone(), answer.clone())).await, start, answer);
    }
}

#[tokio::test]
async fn a_result_that_passes_is_only_plausible() -> Outcome {
    let verifier = ResultCheck::new(Expect::new().equals("/ok", true)?);
    assert_eq!(look(&verifier, &answered(json!({}), json!({"ok": true}))).await, "plausible by result (low)");
    assert_eq!(look(&verifier, &lost(json!({}))).await, "cannot tell: there is no result to check");
    Ok(())
}

#[tokio::test]
async fn an_update_that_left_the_field_unchanged_is_partial() -> Outcome {
    let expect = Expect::new()
        .equals("/found", true)?
        .stored("/state", "{/arguments/state}")?
        .stored("/owner", "{/arguments/owner?}")?;
    let rows = [
        (json!({"found": true, "state": "closed", "owner": "anyone"}), "plausible"),
        (
            json!({"found": true, "state": "open"}),
            "partial: the stored value is not the requested one at /state",
        ),
        (json!({"found": false, "state": "closed"}), "absent"),
        (json!({"found": false}), "absent"),
        (json!({"found": true}), "cannot tell: the destination's answer leaves out /state"),
    ];
    check(expect, json!({"state": "closed"}), &rows).await;
    Ok(())
}

#[tokio::test]
async fn values_are_compared_by_meaning_and_to_the_digit() -> Outcome {
    let rows = [
        (json!({"id": 9_007_199_254_740_993_u64, "sum": 2.0}), "plausible"),
        (json!({"id": 9_007_199_254_740_992_u64, "sum": 2}), "absent"),
    ];
    let expect = Expect::new().equals("/id", "{/arguments/id}")?.equals("/sum", 2)?;
    check(expect, json!({"id": 9_007_199_254_740_993_u64}), &rows).await;
    Ok(())
}

#[tokio::test]
async fn a_truncated_answer_cannot_tell() -> Outcome {
    let text = |text: &str| json!({"content": [{"type": "text", "text": text}]});
    let rows = [
        (text(r#"{"rows": [{"body": "a long story"}]}"#), "plausible"),
        (text(r#"{"rows": [{"body": "a long story"}], "has_more": true}"#), "plausible"),
        (text(r#"{"rows": [{"body": "other"}], "has_more": false}"#), "absent"),
        (text("No rows found"), "absent"),
        (text(r#"{"rows": [{"body": "other"}], "nextCursor": "2"}"#), "cannot tell"),
        (text(r#"{"rows": [{"body": "other"}], "page": {"more": 1}}"#), "cannot tell"),
        (text(r#"{"rows": [{"body": "other"}, {"bo"#), "cannot tell"),
        (text(r#"{"rows": [{"body": "a long… [truncated]"}]}"#), "cannot tell"),
        (text(r#"{"rows": [{"body": "another..."}]}"#), "absent"),
    ];
    let expect = Expect::new()
        .equals("/content/0/text/rows/*/body", "{/arguments/body}")?
        .truncated("/content/0/text/page/more")?;
    check(expect, json!({"body": "a long story"}), &rows).await;
    Ok(())
}

#[tokio::test]
async fn only_a_record_from_the_time_of_the_call_is_fresh() -> Outcome {
    let now = Timestamp::now();
    let (hour, day) = (Duration::from_secs(3600), Duration::from_secs(86_400));
    let at = |time: Value| json!({"found": true, "at": time});
    let rows = [
        (at(now.as_second().into()), "plausible"),
        (at(now.as_millisecond().into()), "plausible"),
        (at(now.as_second().to_string().into()), "plausible"),
        (at(now.to_string().into()), "plausible"),
        (at((now - day).as_second().into()), "absent"),
        (at((now - day).as_millisecond().into()), "absent"),
        (at((now - day).to_string().into()), "absent"),
        (at((now + hour).to_string().into()), "cannot tell: the record's time at /at is in the future"),
        (at("2027-01-02 10:00".into()), "cannot tell: the record's time at /at is neither"),
        (at("NaN".into()), "cannot tell"),
        (at(Value::Null), "cannot tell: the record's time at /at is missing"),
        (json!({"found": false}), "absent"),
    ];
    check(Expect::new().equals("/found", true)?.fresh("/at")?.allowance(hour), json!({}), &rows).await;
    Ok(())
}

#[tokio::test]
async fn conditions_on_a_list_must_hold_for_one_item() -> Outcome {
    let soon = Timestamp::now().as_second() + 300;
    let rows = [
        (json!({"rows": [{"title": "a", "at": 5}, {"title": "a", "at": soon}]}), "plausible"),
        (json!({"rows": [{"title": "a", "at": 5}, {"title": "b", "at": soon}]}), "absent"),
        (json!({"rows": []}), "absent"),
    ];
    check(Expect::new().equals("/rows/*/title", "a")?.fresh("/rows/*/at")?, json!({}), &rows).await;
    Ok(())
}

#[tokio::test]
async fn a_batch_with_items_left_out_is_partial() -> Outcome {
    let expect = Expect::new()
        .each("/arguments/rows")?
        .equals("/rows/*/id", "{/item/id}")?
        .stored("/rows/*/tags/*", "{/item/tags}")?;
    let rows = [
        (json!({"rows": [{"id": 2, "tags": []}, {"id": 1.0, "tags": ["b", "c", "a"]}]}), "plausible"),
        (json!({"rows": [{"id": 2, "tags": ["a", "b"]}, {"id": 1, "tags": ["a"]}]}), "partial: only 1 of 2"),
        (json!({"rows": [{"id": 2}]}), "partial: only 1 of 2"),
        (json!({"rows": [{"id": 3}]}), "absent"),
    ];
    let arguments = json!({"rows": [{"id": 1, "tags": ["a", "b"]}, {"id": 2, "tags": []}]});
    check(expect.clone(), arguments, &rows).await;
    check(expect, json!({"rows": []}), &[(json!({"rows": []}), "plausible by skipped")]).await;
    Ok(())
}

#[tokio::test]
async fn a_delete_is_done_when_no_record_is_left() -> Outcome {
    let rows = [
        (json!({"rows": [{"id": 3}]}), "plausible"),
        (json!({"rows": [{"id": 2}]}), "partial: only 1 of 2"),
        (json!({"rows": [{"id": 1}, {"id": 2}]}), "absent"),
        (json!({"rows": [], "truncated": true}), "cannot tell"),
    ];
    let expect = Expect::new().each("/arguments/ids")?.equals("/rows/*/id", "{/item}")?.gone();
    check(expect, json!({"ids": [1, 2]}), &rows).await;
    Ok(())
}

#[tokio::test]
async fn text_is_searched_whatever_its_spacing_but_never_for_nothing() -> Outcome {
    let expect = Expect::new().contains("/log", "{/arguments/message}")?;
    let rows = [(json!({"log": "1: Fix\r\n  it."}), "plausible"), (json!({"log": "1: Break it"}), "absent")];
    check(expect.clone(), json!({"message": "Fix it"}), &rows).await;
    check(expect, json!({"message": " "}), &[(json!({"log": "x"}), "plausible by skipped")]).await;
    Ok(())
}

#[tokio::test]
async fn a_list_is_gone_only_when_none_of_it_is_left() -> Outcome {
    let rows = [(json!({"tags": ["c"]}), "plausible by result"), (json!({"tags": ["b", "c"]}), "absent")];
    check(Expect::new().equals("/tags/*", "{/arguments/tags}")?.gone(), json!({"tags": ["a", "b"]}), &rows)
        .await;
    Ok(())
}

#[tokio::test]
async fn an_answer_of_another_shape_does_not_show_that_a_record_is_gone() -> Outcome {
    let left_out = "cannot tell: the destination's answer leaves out";
    for (at, answer, start) in [
        ("/rows/*/id", json!({"rows": []}), "plausible"),
        ("/rows/*/id", json!({"rows": null}), "plausible"),
        ("/rows/*/id", json!({"error": "busy"}), left_out),
        ("/text/*/id", json!({"text": "[]"}), "plausible"),
        ("/text/*/id", json!({"text": "Rate limit exceeded"}), left_out),
        ("/ticket/id", json!({"ticket": null}), "plausible"),
        ("/ticket/id", json!({"error": "busy"}), left_out),
    ] {
        check(Expect::new().equals(at, 1)?.gone(), json!({}), &[(answer, start)]).await;
    }
    Ok(())
}

#[tokio::test]
async fn conditions_on_a_list_in_a_list_must_hold_for_one_item() -> Outcome {
    let expect = Expect::new()
        .equals("/tags/*/name", "new")?
        .equals("/pages/*/rows/*/id", 1)?
        .stored("/pages/*/rows/*/state", "closed")?;
    let answer = |rows: Value| json!({"tags": [{"name": "new"}], "pages": [{"rows": []}, {"rows": rows}]});
    let rows = [
        (answer(json!([{"id": 2, "state": "open"}, {"id": 1, "state": "closed"}])), "plausible"),
        (answer(json!([{"id": 1, "state": "open"}, {"id": 2, "state": "closed"}])), "partial"),
        (answer(json!([])), "absent"),
    ];
    check(expect.clone(), json!({}), &rows).await;
    let on_two_lists = expect.equals("/tags/*/colour", "red")?;
    check(on_two_lists, json!({}), &[(answer(json!([])), "cannot tell: its conditions pick an item")]).await;
    Ok(())
}

#[tokio::test]
async fn with_only_stored_values_the_answer_is_the_record() -> Outcome {
    let rows = [
        (json!({"title": "Jam"}), "plausible"),
        (json!({"title": "J"}), "partial"),
        (json!({}), "cannot tell: the destination's answer leaves out /title"),
    ];
    check(Expect::new().stored("/title", "Jam")?, json!({}), &rows).await;
    Ok(())
}
