//! What must hold of any input, on random ones.

use proptest::prelude::*;
use serde_json::{Value, json, value::RawValue};
use surecall_health_core::{CommandTemplate, Json, Object, UrlTemplate, event::Latency};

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

    #[test]
    fn any_duration_comes_back_within_a_thirty_second(bits in 0..64u32, value: u64) {
        let (mut latency, micros) = (Latency::default(), value >> bits);
        latency.add(micros);
        prop_assert!(latency.percentile(50).unwrap().abs_diff(micros) <= micros / 32);
    }

    #[test]
    fn no_value_changes_the_shape_of_a_url(value in r"[a-z./\\%2eE?#&=@: \t]{0,12}") {
        let template: UrlTemplate = "https://h/t/{/arguments/v}/x?q={/arguments/v}".parse().unwrap();
        let scope = Object::new().with("arguments", json!({"v": value}));
        if let Ok(url) = template.render(&scope) {
            prop_assert!(url.as_str().starts_with("https://h/t/"));
            prop_assert_eq!(url.path_segments().unwrap().count(), 3);
            prop_assert_eq!(url.query_pairs().collect::<Vec<_>>(), [("q".into(), value.into())]);
        }
    }

    #[test]
    fn parsing_never_panics(text in r"(http://h|[{}/?#&=~é]|arguments|\{/arguments\}){0,10}") {
        let _ = (text.parse::<UrlTemplate>(), CommandTemplate::new([&text]));
    }
}
