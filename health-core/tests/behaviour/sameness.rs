//! When two texts are one call.

use surecall_health_core::{Digest, DigestKey, JsonError};

use super::json;

/// Which servers read two texts alike.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Servers {
    All,
    Some,
    None,
}

#[test]
fn texts_share_a_form_only_as_far_as_servers_read_them_alike() {
    for (a, b, alike) in [
        (r#"{"a":1,"b":[{"d":1,"c":2}]}"#, r#"{ "b": [ {"c":2, "d":1} ], "\u0061": 1 }"#, Servers::All),
        (r#""\ud83d\ude42\/""#, r#""🙂/""#, Servers::All),
        (r#"{"b":1,"A":2}"#, r#"{"A":2,"b":1}"#, Servers::All),
        (r#"{"amount":1,"Amount":1000}"#, r#"{"Amount":1000,"amount":1}"#, Servers::Some),
        (r#"{"k":1,"\u212a":2}"#, r#"{"\u212a":2,"k":1}"#, Servers::Some),
        ("1", "1.0", Servers::Some),
        (r#"{"a":[100, -0.0, -0.25]}"#, r#"{"a":[1.0E2, 0, -25e-2]}"#, Servers::Some),
        ("9007199254740993", "9007199254740992", Servers::None),
        ("1", "-1", Servers::None),
        ("1", "10", Servers::None),
        ("1e99999999999999999999", "2e99999999999999999999", Servers::None),
        ("1", r#""1""#, Servers::None),
        (r#""1""#, r#""1.0""#, Servers::None),
        ("[1,2]", "[2,1]", Servers::None),
        (r#""\ud83d""#, r#""\ud83e""#, Servers::None),
        (r#""\ud83d""#, r#""\ufffd""#, Servers::None),
        (r#""\\ud83d""#, r#""\ud83d""#, Servers::None),
        (r#"{"a":null}"#, "{}", Servers::None),
    ] {
        let (a, b) = (json(a), json(b));
        assert_eq!(a.canonical().unwrap() == b.canonical().unwrap(), alike == Servers::All, "{a} and {b}");
        assert_eq!(a.by_value().unwrap() == b.by_value().unwrap(), alike != Servers::None, "{a} and {b}");
        assert_eq!(a.same_value(&b), alike != Servers::None, "{a} and {b}");
    }
}

/// Stored digests are made from this text, so it must never change.
#[test]
fn the_canonical_form_is_sorted_and_has_no_spacing() {
    for (text, canonical) in [
        (r#"{"b": 1.50, "a!": [ ], "a": { }, "": null}"#, r#"{"":null,"a":{},"a!":[],"b":1.50}"#),
        (r#"{"ab": 1, "aa": 2}"#, r#"{"aa":2,"ab":1}"#),
        (r#"{"ba": 1, "ab": 2}"#, r#"{"ab":2,"ba":1}"#),
        (r#"[ "\n\"\\ \u00e9", [true] ]"#, r#"["\u000a\u0022\u005c é",[true]]"#),
    ] {
        assert_eq!(json(text).canonical().unwrap().raw(), canonical);
    }
}

/// Stored digests are made from this text too.
#[test]
fn a_number_by_value_has_its_ordinary_spelling_unless_that_is_very_long() {
    let power = |zeros| format!("1{}", "0".repeat(zeros));
    for (number, spelt) in [
        ("20", "20"),
        ("2.0e1", "20"),
        ("-3", "-3"),
        ("-0.0", "0"),
        ("-20.50", "-20.5"),
        ("5e-1", "0.5"),
        ("1e-3", "0.001"),
        ("1e39", &power(39)),
        (&power(39), &power(39)),
        (&power(40), "0.1e41"),
        ("-25e-99", "-0.25e-97"),
    ] {
        assert_eq!(json(number).by_value().unwrap().raw(), spelt);
    }
}

#[test]
fn duplicate_key_has_no_canonical_form_however_it_is_spelt() {
    for text in [r#"[{"amount":1,"b":0,"\u0061mount":1000}]"#, r#"{"amount":1,"amount":1000}"#] {
        assert_eq!(json(text).canonical(), Err(JsonError::DuplicateKey("amount".into())), "{text}");
        assert!(json(text).same_value(&json(text)) && !json(text).same_value(&json(r#"{"amount":1000}"#)));
    }
}

#[test]
fn numbers_compare_exactly() {
    let ascending = [
        "-1e3",
        "-999.5",
        "-0.01",
        "0",
        "1e-7",
        "0.05",
        "0.5",
        "9",
        "10",
        "10.5",
        "2e1",
        "9007199254740992",
        "9007199254740993",
    ];
    for (low, a) in ascending.iter().enumerate() {
        for (high, b) in ascending.iter().enumerate() {
            assert_eq!(json(a).compare_number(&json(b)), Some(low.cmp(&high)), "{a} and {b}");
        }
    }
    for other in [r#""1""#, "true", "1e99999999999999999999"] {
        assert_eq!(json("1").compare_number(&json(other)), None, "{other}");
    }
}

#[test]
fn a_digest_depends_on_the_key_and_on_where_the_parts_end() {
    let digest = |key, parts: &[&str]| DigestKey::new([key; 32]).digest(parts);
    let first = digest(1, &["ab", "c"]);
    assert_eq!(first, digest(1, &["ab", "c"]));
    for other in [digest(2, &["ab", "c"]), digest(1, &["a", "bc"]), digest(1, &["ab", "c", ""])] {
        assert_ne!(first, other);
    }
    assert_eq!(first.to_string().parse::<Digest>(), Ok(first));
    assert_eq!(format!("{first:?}"), first.to_string());
}
