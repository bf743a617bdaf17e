//! `surecall operations`.

use serde_json::{Value, json};
use surecall_testkit::Script;

use crate::site::Site;

const REFUND: [&str; 3] = ["call", "refund", r#"{"order": "A-7\u001b[2J\u202e", "amount": 31337}"#];

/// Leaves one refund in doubt, and returns its id.
async fn doubt(site: &Site, script: Script) -> String {
    site.desk.once("refund", script);
    let output = site.run(&[&REFUND[..], &["--json"]].concat()).await;
    assert_eq!(output.status.code(), Some(3));
    let listed = site.json(&["operations", "list"]).await;
    let [operation] = &listed.as_array().unwrap()[..] else { panic!("{listed}") };
    let id = operation["id"].as_str().unwrap();
    assert!(String::from_utf8_lossy(&output.stdout).contains(id));
    id.to_owned()
}

#[tokio::test]
async fn the_list_shows_the_chosen_fields_as_text_and_no_others() {
    for site in Site::all("").await {
        assert_eq!(site.text(&["operations", "list"]).await, "No write is in doubt.\n");
        let id = doubt(&site, Script::reset()).await;
        for args in [&["operations", "list"][..], &["operations", "show", &id]] {
            let text = site.text(args).await;
            assert!(text.contains(&id) && text.contains("A-7") && text.contains("connection_lost"), "{text}");
            assert!(!text.contains("31337") && !text.contains(['\u{1b}', '\u{202e}']), "{text}");
        }
    }
}

#[tokio::test]
async fn a_persons_word_is_kept_with_who_and_why_and_decides_the_repeat() {
    let rows = [
        ("applied", Script::reset().after_commit(), json!("human"), 1),
        ("not-applied", Script::reset(), Value::Null, 2),
    ];
    for (word, script, method, calls) in rows {
        for site in Site::all("").await {
            let id = doubt(&site, script.clone()).await;
            site.text(&["operations", "resolve", &id, word, "--by", "ana", "--reason", "I looked"]).await;

            let shown = site.json(&["operations", "show", &id]).await;
            let resolution = json!({"applied": word == "applied", "by": "ana", "reason": "I looked"});
            assert_eq!(shown["resolution"], resolution);
            assert_eq!(shown["verdict"]["verification"]["method"], method);
            assert_eq!(site.json(&["operations", "list"]).await, json!([]));

            site.text(&REFUND).await;
            assert_eq!((site.desk.calls("refund"), site.desk.effects("refund")), (calls, 1), "{word}");
        }
    }
}

#[tokio::test]
async fn a_word_that_cannot_be_taken_is_refused_with_the_cause() {
    let site = Site::new("state".into(), "").await;
    let id = doubt(&site, Script::reset()).await;
    site.text(&["operations", "resolve", &id, "applied"]).await;
    for (id, word, code, cause) in [
        (&*id, "not-applied", 1, "not in doubt"),
        ("nope", "applied", 1, "no operation has this id"),
        (&*id, "maybe", 2, "not-applied"),
    ] {
        let output = site.run(&["operations", "resolve", id, word]).await;
        let error = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.code() == Some(code) && error.contains(cause), "{error}");
    }
}
