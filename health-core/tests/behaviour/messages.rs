use surecall_health_core::{Frame, Json, JsonError, MAX_BATCH, Message, RpcError};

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
        r#"{"id":1,"method":"tools/call","params":{"name":"refund","Arguments":{"amount":9}}}"#,
        r#"{"id":1,"method":"tools/call","params":{"name":"refund","argumentſ":{"amount":9}}}"#,
        r#"{"id":1,"method":"tools/call","params":{"task":{},"tas\u212a":{}}}"#,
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
        r#"{"error":"a line of a log"}"#,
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
fn a_batch_past_the_limit_is_refused_whole() {
    let frame = |count| Frame::parse(format!("[{}]", vec!["0"; count].join(",")));
    assert_eq!(frame(MAX_BATCH).messages().count(), MAX_BATCH);
    for count in [MAX_BATCH + 1, MAX_BATCH + 2] {
        assert!(matches!(frame(count), Frame::Single(Err(it)) if it.to_string().contains("at most 1024")));
    }
}

#[test]
fn every_kind_of_message_is_read_and_written_back() {
    for (read, written) in [
        (r#"{"id":7,"method":"ping","params":null}"#, r#""id":7,"method":"ping","params":{}"#),
        (r#"{"method":"a\"b","extra":[1],"extra":2}"#, r#""method":"a\"b","params":{}"#),
        (
            r#"{"id":"x","method":"tools/call","params":{"name":"a","task":{}}}"#,
            r#""id":"x","method":"tools/call","params":{"name":"a","task":{}}"#,
        ),
        (
            r#"{"id":7,"method":"other","params":{"Arguments":1}}"#,
            r#""id":7,"method":"other","params":{"Arguments":1}"#,
        ),
        (
            r#"{"id":7,"method":"tools/call","params":{"arguments":{}}}"#,
            r#""id":7,"method":"tools/call","params":{"arguments":{}}"#,
        ),
        (r#"{"error":{"code":-1,"extra":1}}"#, r#""id":null,"error":{"code":-1,"extra":1}"#),
        (r#"{"id":7,"error":"no"}"#, r#""id":7,"error":{"code":-32603,"message":"no"}"#),
    ] {
        assert_eq!(Message::parse(read).expect(read).to_line(), format!(r#"{{"jsonrpc":"2.0",{written}}}"#));
    }
}

#[test]
fn a_broken_message_keeps_what_is_needed_to_answer_it() {
    // The text; the error that answers it, its id, and whether it was meant as a request.
    for (text, code, id, has_method) in [
        (&br#"{"id":1,"method":"a","params":{"#[..], RpcError::PARSE_ERROR, Some(1), true),
        (br#"{"id":1,"result":{"#, RpcError::PARSE_ERROR, Some(1), false),
        (b"\xff", RpcError::PARSE_ERROR, None, false),
        (b"[] x", RpcError::PARSE_ERROR, None, false),
        (b"[1,", RpcError::PARSE_ERROR, None, false),
        (br#"{"id":[1],"method":"a"}"#, RpcError::INVALID_REQUEST, None, true),
        (br#"{"id":1,"method":"a","params":{"k":1,"K":2}}"#, RpcError::INVALID_REQUEST, Some(1), true),
    ] {
        let Frame::Single(Err(invalid)) = Frame::parse(text) else {
            panic!("{} was read", text.escape_ascii())
        };
        let seen =
            (invalid.to_error().code(), invalid.id.as_ref().and_then(Json::as_i64), invalid.has_method);
        assert_eq!(seen, (Some(code), id, has_method), "{}", text.escape_ascii());
    }
    let twice = Message::parse(r#"{"id":1,"id":2,"result":{}}"#).unwrap_err();
    assert_eq!(twice.json, Some(JsonError::DuplicateKey("id".into())));
}

#[test]
fn a_line_in_parts_is_the_same_line_and_shares_a_large_value() {
    let text = |length: usize| format!("\"{}\"", "x".repeat(length - 2));
    for (value, is_shared) in
        [(text(262_144), false), (text(262_145), true), (format!("[{},\n1]", text(300_000)), false)]
    {
        for envelope in [r#""id":1,"result""#, r#""id":1,"error""#, r#""id":1,"method":"m","params""#] {
            let message =
                Message::parse(format!(r#"{{{envelope}:{{"a":"\u0000","b":{value},"c":2}}}}"#)).unwrap();
            let (line, parts) = (message.to_line(), message.into_parts());
            assert_eq!(parts.concat(), line.as_bytes());
            assert_eq!(parts[1], if is_shared { &*value } else { "" });
        }
    }
}
