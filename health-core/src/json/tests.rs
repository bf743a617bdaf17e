use proptest::prelude::*;
use serde_json::{Value, json};

use super::*;

fn parse(text: &str) -> Json {
    text.parse().unwrap_or_else(|error| panic!("{text}: {error}"))
}

fn any_value() -> impl Strategy<Value = Value> {
    let leaf = prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map(Value::from),
        any::<i64>().prop_map(Value::from),
        any::<i32>().prop_map(|number| Value::from(f64::from(number) / 8.0)),
        "(?s).{0,12}|[a-z\"\\\\]{0,3}[a-z]{50,200}(?s).{0,3}".prop_map(Value::from),
    ];
    leaf.prop_recursive(4, 32, 5, |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..5).prop_map(Value::from),
            prop::collection::btree_map("(?s).{0,4}", inner, 0..5).prop_map(Value::from_iter),
        ]
    })
}

proptest! {
    #[test]
    fn accepts_exactly_what_serde_json_accepts(
        value in any_value(),
        edits in prop::collection::vec((any::<prop::sample::Index>(), prop::sample::select(&b"\"\\{}[],:0-.eu \n\x01\xff"[..])), 0..3),
    ) {
        let mut bytes = serde_json::to_vec_pretty(&value).unwrap();
        for (at, byte) in edits {
            *at.get_mut(&mut bytes) = byte;
        }
        let theirs = str::from_utf8(&bytes).is_ok_and(|text| serde_json::from_str::<&RawValue>(text).is_ok());
        prop_assert_eq!(Json::parse(bytes).is_ok(), theirs);
    }

    #[test]
    fn canonical_form_keeps_the_value_and_loses_the_spacing(value in any_value()) {
        let pretty = parse(&serde_json::to_string_pretty(&value).unwrap()).canonical().unwrap();
        let compact = Json::from(value.clone()).canonical().unwrap();
        prop_assert_eq!(pretty.raw(), compact.raw());
        prop_assert_eq!(pretty.decode::<Value>().unwrap(), value);
    }

    #[test]
    fn strings_decode_as_serde_json_decodes_them(text in "(?s).{0,40}") {
        let escaped: String = text.encode_utf16().map(|unit| format!("\\u{unit:04X}")).collect();
        for json in [Json::from(text.as_str()), parse(&format!("\"{escaped}\""))] {
            prop_assert_eq!(json.as_text().unwrap(), text.as_str());
        }
    }
}

#[test]
fn nesting_is_refused_one_level_past_the_limit() {
    let nested = |depth| "[".repeat(depth) + &"]".repeat(depth);
    assert!(Json::parse(nested(MAX_DEPTH)).is_ok());
    assert_eq!(Json::parse(nested(MAX_DEPTH + 1)), Err(JsonError::TooDeep));
    assert_eq!(Json::parse("[".repeat(1 << 20)), Err(JsonError::TooDeep));
}

#[test]
fn syntax_error_names_the_place() {
    let error = Json::parse("{\n  title: 1}").unwrap_err();
    assert_eq!(error.to_string(), "expected a key in double quotes at line 2, column 3");
}

#[test]
fn texts_share_a_canonical_form_only_if_every_server_reads_them_alike() {
    let rows = [
        (r#"{"a":1,"b":[{"d":1,"c":2}]}"#, r#"{ "b": [ {"c":2, "d":1} ], "\u0061": 1 }"#, true),
        (r#""\ud83d\ude42\/""#, r#""🙂/""#, true),
        ("9007199254740993", "9007199254740992", false),
        ("1", "1.0", false),
        ("1", r#""1""#, false),
        ("[1,2]", "[2,1]", false),
        (r#""\ud83d""#, r#""\ud83e""#, false),
        (r#""\ud83d""#, r#""\ufffd""#, false),
        (r#""\\ud83d""#, r#""\ud83d""#, false),
        (r#"{"a":null}"#, "{}", false),
    ];
    for (a, b, alike) in rows {
        assert_eq!(parse(a).canonical().unwrap() == parse(b).canonical().unwrap(), alike, "{a} and {b}");
    }
}

#[test]
fn duplicate_key_has_no_canonical_form_however_it_is_spelt() {
    let error = parse(r#"[{"amount":1,"b":0,"\u0061mount":1000}]"#).canonical();
    assert_eq!(error, Err(JsonError::DuplicateKey("amount".into())));
}

#[test]
fn numbers_compare_exactly() {
    let ascending =
        ["-1e3", "-999.5", "-0.01", "0", "1e-7", "0.5", "9", "10", "9007199254740992", "9007199254740993"];
    for pair in ascending.windows(2) {
        assert!(parse(pair[0]).compare_number(&parse(pair[1])).unwrap().is_lt(), "{pair:?}");
    }
    assert!(parse(r#"{"a":[100, -0.0]}"#).same_value(&parse(r#"{"a":[1.0E2,0]}"#)));
    assert!(!parse("1").same_value(&parse(r#""1""#)));
}

#[test]
fn half_a_surrogate_pair_passes_through_and_reads_as_a_replacement() {
    let cut = parse(r#""cut \ud83d""#);
    assert_eq!(cut.raw(), r#""cut \ud83d""#);
    assert_eq!(cut.as_text().unwrap(), "cut \u{fffd}");
    assert_eq!(cut.decode::<String>().unwrap(), "cut \u{fffd}");
}

#[test]
fn pointers_find_select_and_insert() {
    let pointer = |text: &str| text.parse::<Pointer>().unwrap();
    let json = Json::from(json!({"a/b": [{"ok": true}, {"ok": false}], "text": r#"{"id": 7}"#}));
    let mut object = json.as_object().unwrap();

    assert_eq!(pointer("/a~1b/0/ok").find(&json), Some(Json::TRUE));
    assert_eq!(pointer("/a~1b/00").find(&json), None);
    assert_eq!(pointer("/text/id").find(&json), None);
    assert_eq!(pointer("/text/id").select(&object), [Json::from(7)]);
    assert_eq!(pointer("/a~1b/*/ok").select(&object), [Json::TRUE, parse("false")]);
    assert!(!pointer("/text/key").insert(&mut object, Json::TRUE));
    assert!(pointer("/_meta/key").insert(&mut object, Json::TRUE));
    assert_eq!(object.get("_meta").unwrap().raw(), r#"{"key":true}"#);
    assert!("title".parse::<Pointer>().unwrap_err().to_string().contains("\"/title\""));
}
