use std::time::{Duration, SystemTime};

use http::{HeaderMap, HeaderValue};
use surecall_health_core::{Challenge, retry_after};

fn headers(pairs: &[(&'static str, &[u8])]) -> HeaderMap {
    pairs
        .iter()
        .map(|(name, value)| (name.parse().unwrap(), HeaderValue::from_bytes(value).unwrap()))
        .collect()
}

#[test]
fn challenges_are_read_however_they_are_spelt() {
    let rows = [
        r#"Bearer error="insufficient_scope", scope="a:b c""#,
        r#"Bearer vendor.scope="x", error="insufficient_scope", scope="a:b c""#,
        r#"Bearer error = insufficient_scope ,SCOPE = 'a:b c'"#,
        r#"Basic realm="x", Bearer error_description="see scope=\"no\"" error="insufficient_scope" scope="a:b c""#,
    ];
    for row in rows {
        let challenge = Challenge::parse(row);
        assert_eq!(
            (challenge.is_insufficient_scope(), challenge.get("scope")),
            (true, Some("a:b c")),
            "{row}"
        );
    }
    assert_eq!(Challenge::parse(r#"Bearer m="a", m="b""#).all("m").collect::<Vec<_>>(), ["a", "b"]);
}

#[test]
fn a_challenge_can_be_added_to_and_its_escapes_are_read() {
    let mut challenge = Challenge::parse(r#"Bearer error="invalid_token", realm="a \"b\" \\c""#);
    assert_eq!((challenge.get("realm"), challenge.is_insufficient_scope()), (Some(r#"a "b" \c"#), false));
    challenge.extend([("error".to_owned(), "insufficient_scope".to_owned())]);
    assert!(challenge.is_insufficient_scope());
}

#[test]
fn every_challenge_header_is_read_even_beside_a_stray_byte() {
    let both = [("www-authenticate", &b"Basic realm=caf\xe9"[..]), ("www-authenticate", b"scope=a")];
    assert_eq!(Challenge::from_headers(&headers(&both)).get("scope"), Some("a"));
}

#[test]
fn retry_after_is_read_in_both_forms_and_by_the_servers_clock() {
    for (value, date, seconds) in [
        (" 7 ", "", Some(7.0)),
        ("0.5", "", Some(0.5)),
        ("99999999999999999999999", "", Some(31_536_000.0)),
        ("Thu, 01 Jan 1970 00:02:00 GMT", "", Some(60.0)),
        ("Thu, 01 Jan 1970 00:02:00 GMT", "Thu, 01 Jan 1970 00:01:50 GMT", Some(10.0)),
        ("Thu, 01 Jan 1970 00:00:00 GMT", "", Some(0.0)),
        ("-1", "", None),
        ("soon", "", None),
    ] {
        let headers = headers(&[("retry-after", value.as_bytes()), ("date", date.as_bytes())]);
        let wait = retry_after(&headers, SystemTime::UNIX_EPOCH + Duration::from_secs(60));
        assert_eq!(wait.map(|it| it.as_secs_f64()), seconds, "{value}");
    }
}
