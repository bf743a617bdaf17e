use surecall_health_core::{Challenge, Frame, Json, Message};

#[test]
fn message_is_written_back_on_one_line_with_its_values_untouched() {
    let pretty =
        "{\"result\": {\n \"n\": [18446744073709551617,\r\n \"\\ud83d\"]}, \"error\": null, \"id\": \"07\"}";
    let line = Message::parse(pretty).unwrap().to_line();
    assert_eq!(line, r#"{"jsonrpc":"2.0","id":"07","result":{"n":[18446744073709551617,   "\ud83d"]}}"#);
}

#[test]
fn message_that_two_readers_could_disagree_on_is_refused_under_its_id() {
    let rows = [
        r#"{"id":1,"method":"ping","method":"tools/call"}"#,
        r#"{"id":1,"method":"ping","\u006dethod":"tools/call"}"#,
        r#"{"id":1,"method":"tools/call","params":{"name":"lookup","name":"refund"}}"#,
        r#"{"id":1,"method":"tools/call","params":{"name":"lookup","Name":"refund"}}"#,
        r#"{"id":1,"method":"tools/call","params":["refund"]}"#,
        r#"{"id":1,"method":7}"#,
    ];
    for row in rows {
        let invalid = Message::parse(row).expect_err(row);
        assert_eq!((invalid.to_error().code(), invalid.id), (Some(-32600), Some(Json::from(1))), "{row}");
    }
}

#[test]
fn text_that_is_no_answer_is_not_taken_for_one() {
    for row in [
        "",
        "listening",
        r#"{"level":"info"}"#,
        r#"{"id":1}"#,
        r#"{"id":1,"result":null}"#,
        r#"{"id":1,"result":{}} x"#,
    ] {
        assert!(Message::parse(row).is_err(), "{row}");
    }
}

#[test]
fn error_beats_a_result_beside_it() {
    let message = Message::parse(r#"{"id":1,"result":{},"error":"no"}"#);
    assert!(matches!(message, Ok(Message::Response { answer: Err(error), .. }) if error.message() == "no"));
}

#[test]
fn each_item_of_a_batch_stands_alone() {
    let valid: Vec<_> = Frame::parse(r#" [{"method":"a"}, 3, {"id":1,"method":"b"}]"#)
        .messages()
        .map(|it| it.is_ok())
        .collect();
    assert_eq!(valid, [true, false, true]);
}

#[test]
fn challenges_are_read_however_they_are_spelt() {
    let rows = [
        r#"Bearer error="insufficient_scope", scope="a:b c""#,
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
