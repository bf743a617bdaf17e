use serde_json::value::RawValue;
use surecall_health_core::{Json, JsonError, MAX_DEPTH, Object};

use super::{json, object};

#[test]
fn accepts_exactly_what_serde_json_accepts() {
    let sample = br#" {"a": [-0.50e+12, 10, true, false, null, {}, []], "b\n\u00e9": "c\\"} "#;
    for at in 0..sample.len() {
        for edit in [
            &b"\""[..],
            b"\\",
            b"{",
            b"}",
            b"[",
            b"]",
            b",",
            b":",
            b"0",
            b"-",
            b".",
            b"e",
            b"g",
            b"\x01",
            b"\xff",
            b"",
        ] {
            let bytes = [&sample[..at], edit, &sample[at + 1..]].concat();
            let theirs =
                str::from_utf8(&bytes).ok().and_then(|text| serde_json::from_str::<&RawValue>(text).ok());
            let ours = Json::parse(bytes.clone()).ok();
            assert_eq!(ours.as_ref().map(Json::raw), theirs.map(RawValue::get), "{}", bytes.escape_ascii());
        }
    }
}

#[test]
fn a_character_that_needs_an_escape_is_found_wherever_it_stands() {
    for filler in ["a", " ", "é"] {
        for before in 0..150 {
            let [before, after] = [before, 80].map(|count| filler.repeat(count));
            for special in ["", "\"", "\\", "\0", "\u{1f}", "\"\""] {
                let text = format!("{before}{special}{after}");
                let written = Json::from(text.as_str());
                assert_eq!(written.raw(), serde_json::to_string(&text).unwrap());
                assert_eq!(json(written.raw()), written);
            }
        }
    }
}

#[test]
fn strings_are_decoded() {
    for (written, text) in [
        (r#""""#, ""),
        (r#""plain""#, "plain"),
        (r#""\b\f\n\r\t\"\\\/""#, "\u{8}\u{c}\n\r\t\"\\/"),
        (r#""a\nbc\td""#, "a\nbc\td"),
        (r#""\u00e9\u0041 \ud83d\uDE42!""#, "éA 🙂!"),
        (r#""\ude42\ud83d\n""#, "\u{fffd}\u{fffd}\n"),
    ] {
        assert_eq!(json(written).as_text().unwrap(), text);
    }
}

#[test]
fn a_value_is_of_one_type_and_is_read_only_as_that() {
    for (text, expected) in [
        ("null", "null"),
        ("true", "Some(true)"),
        ("false", "Some(false)"),
        ("-7", "number Some(-7)"),
        ("7.5", "number"),
        (r#""7""#, "string"),
        ("[1, [2]]", "2 items"),
        ("{}", "object"),
    ] {
        let it = json(text);
        let read = [
            (it.is_null(), "null".into()),
            (it.is_number(), "number".into()),
            (it.is_string(), "string".into()),
            (it.is_object(), "object".into()),
            (it.as_bool().is_some(), format!("{:?}", it.as_bool())),
            (it.as_i64().is_some(), format!("{:?}", it.as_i64())),
            (it.as_array().is_some(), format!("{} items", it.as_array().unwrap_or_default().len())),
        ];
        let read: Vec<String> = read.into_iter().filter(|(is_so, _)| *is_so).map(|(_, word)| word).collect();
        assert_eq!(read.join(" "), expected);
        assert_eq!(
            (it.as_text().is_some(), it.as_object().is_some()),
            (it.is_string(), it.is_object()),
            "{text}"
        );
    }
}

#[test]
fn a_value_keeps_its_text_through_serde_and_into_an_array() {
    let text = r#"{"n": 18446744073709551617}"#;
    let read: Json = serde_json::from_str(text).unwrap();
    assert_eq!(read.to_string(), text);
    assert_eq!(Json::encode(&[&read]).unwrap().raw(), format!("[{text}]"));
    assert_eq!(read.into_bytes(), text);
    for (count, array) in [(0, "[]"), (1, "[0]"), (3, "[0,1,2]")] {
        assert_eq!((0..count).map(Json::from).collect::<Json>().raw(), array);
    }
}

#[test]
fn a_member_is_found_however_its_key_is_spelt() {
    let members = object(r#"{"a": 1, "\u0062": 2, "a": 3, "\\": 4, "\n": 5, "cc": 6, "d\t\t": 7}"#);
    for (key, value) in [
        ("a", Some(3)),
        ("b", Some(2)),
        ("\\", Some(4)),
        ("\n", Some(5)),
        ("d\t\t", Some(7)),
        (r"\n", None),
        ("c", None),
        ("ccc", None),
        ("z", None),
    ] {
        assert_eq!(members.get(key).and_then(Json::as_i64), value, "{key}");
    }
}

#[test]
fn changing_one_member_leaves_the_others_as_they_were() {
    let mut members = object(r#"{"a": 1, "keep": [ 1.0 ], "a": 2, "in": {"x": "y"}, "gone": 0}"#);
    members.set("a", 3);
    members.set("q\"", "r");
    members.update("in", |inner| inner.set("z", 4));
    assert_eq!((members.remove("gone"), members.remove("gone")), (Some(Json::from(0)), None));
    assert_eq!(members.to_json().raw(), r#"{"keep":[ 1.0 ],"a":3,"q\"":"r","in":{"x":"y","z":4}}"#);
    assert_eq!(members.iter().map(|(key, _)| key).collect::<Vec<_>>(), ["keep", "a", "q\"", "in"]);
    assert_eq!(members.text("q\"").unwrap(), "r");
    assert_eq!((members.is_empty(), Object::new().is_empty()), (false, true));
    assert!(Object::parse("[]").is_err() && Object::parse("{} {}").is_err());
}

#[test]
fn the_size_of_an_object_is_that_of_its_text_to_within_a_byte() {
    for text in ["{}", r#"{"a":1}"#, r#"{"title":"printer","tags":[1,2,3],"b":null}"#] {
        assert!((text.len()..=text.len() + 1).contains(&object(text).size()), "{text}");
    }
}

#[test]
fn nesting_is_refused_one_level_past_the_limit() {
    let nested = |depth| "[".repeat(depth) + &"]".repeat(depth);
    assert!(Json::parse(nested(MAX_DEPTH)).is_ok());
    assert_eq!(Json::parse(nested(MAX_DEPTH + 1)), Err(JsonError::TooDeep));
    assert!(Json::parse(format!("[{}[]]", "[],".repeat(MAX_DEPTH))).is_ok(), "width is not depth");
    assert_eq!(Json::parse("[".repeat(1 << 20)), Err(JsonError::TooDeep));
}

#[test]
fn a_syntax_error_says_what_was_expected_and_where() {
    for (text, expected) in [
        ("{\n  title: 1}", "a key in double quotes at line 2, column 3"),
        ("[1,\n\n 2 3]", "`,` or `]` at line 3, column 4"),
        ("[tru]", "a value at line 1, column 2"),
        ("1.", "a digit at line 1, column 3"),
        ("1 2", "the end at line 1, column 3"),
        (r#""C:\users""#, "a valid escape (a backslash is written twice) at line 1, column 4"),
        ("\"a\nb\"", r"a closing quote (a line break is written \n) at line 1, column 3"),
    ] {
        assert_eq!(text.parse::<Json>().unwrap_err().to_string(), format!("expected {expected}"));
    }
}

#[test]
fn half_a_surrogate_pair_passes_through_and_reads_as_a_replacement() {
    let cut = json(r#""\u0063ut \ud83d""#);
    assert_eq!(cut.raw(), r#""\u0063ut \ud83d""#);
    assert_eq!(cut.without_lone_surrogates(), r#""\u0063ut \ufffd""#);
    assert_eq!(cut.as_text().unwrap(), "cut \u{fffd}");
    assert_eq!(cut.decode::<String>().unwrap(), "cut \u{fffd}");
    for whole in [r#""plain""#, r#""\ud83d\ude42""#, r#""\\ud83d""#] {
        let whole = json(whole);
        assert!(std::ptr::eq(&*whole.without_lone_surrogates(), whole.raw()), "{whole} was copied");
    }
}

#[test]
fn control_characters_a_word_apart_in_a_long_string_are_refused() {
    let text = format!("\"{}\t1234567\t{}\"", "x".repeat(70), "x".repeat(200));
    assert!(Json::parse(text).is_err());
}
