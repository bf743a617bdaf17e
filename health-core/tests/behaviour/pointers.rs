use surecall_health_core::{Json, Pointer};

use super::{json, object, pointer};

#[test]
fn find_keeps_to_rfc_6901_and_select_also_opens_text_and_lists() {
    let text = r#"{"a/b":[{"ok":1},{"ok":2}],"~1":3,"text":"{\"id\":7}","o":{"*":4}}"#;
    let raw = |values: Vec<Json>| values.iter().map(Json::raw).collect::<Vec<_>>().join(" ");
    for (at, found, selected) in [
        ("", text, text),
        ("/a~1b/1/ok", "2", "2"),
        ("/~01", "3", "3"),
        ("/a~1b/01", "", ""),
        ("/a~1b/2", "", ""),
        ("/none", "", ""),
        ("/text/id", "", "7"),
        ("/a~1b/*/ok", "", "1 2"),
        ("/o/*", "4", "4"),
    ] {
        let at = pointer(at);
        assert_eq!(raw(Vec::from_iter(at.find(&json(text)))), found, "{at}");
        assert_eq!(raw(Vec::from_iter(at.find_in(&object(text)))), found, "{at}");
        assert_eq!(raw(at.select(&object(text))), selected, "{at}");
    }
}

#[test]
fn insert_makes_the_objects_on_its_way_and_overwrites_nothing_else() {
    for (before, after) in [
        ("{}", Some(r#"{"a":{"b":true}}"#)),
        (r#"{"a":null}"#, Some(r#"{"a":{"b":true}}"#)),
        (r#"{"a":{"b":1,"c":2}}"#, Some(r#"{"a":{"c":2,"b":true}}"#)),
        (r#"{"a":[]}"#, None),
    ] {
        let mut root = object(before);
        assert_eq!(pointer("/a/b").insert(&mut root, Json::TRUE), after.is_some(), "{before}");
        assert_eq!(root.to_json().raw(), after.unwrap_or(before));
    }
}

#[test]
fn a_mistyped_pointer_is_refused_with_the_way_to_write_it() {
    for (text, said) in
        [("order.id", r#"as in "/order/id""#), ("/a~b", "write a tilde as ~0"), ("/a~", "tilde")]
    {
        let error = text.parse::<Pointer>().unwrap_err().to_string();
        assert!(error.contains(said), "{error}");
    }
}
