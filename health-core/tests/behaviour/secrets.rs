//! What a log may hold.

use std::fmt::Debug;

use surecall_health_core::{
    Attempt, Call, Caller, Challenge, Code, CommandTemplate, DigestKey, Fault, HttpStatus, Json, Judge, Late,
    Object, Receipt, RpcError, Signals, Token, UrlTemplate,
    text::{one_line, visible},
};

#[test]
fn debug_says_what_a_thing_is_and_holds_no_secret() {
    const SECRET: &str = "hunter2";
    let holding = || Object::new().with(SECRET, SECRET);
    let caller = Caller { agent: Some("bot".into()), user: Some(SECRET.into()), run: None };
    let mut http = HttpStatus::new(502);
    http.text = Some(SECRET.into());
    let rows: [(&dyn Debug, &str); 16] = [
        (&Json::from(SECRET), "9 bytes"),
        (&holding(), "1 members"),
        (&Call::tool("refund", holding()).with_token(Token::bearer(SECRET)), "refund"),
        (&caller, "bot"),
        (&Token::bearer(SECRET), "Token"),
        (&Challenge::parse("Bearer realm=hunter2"), "Challenge"),
        (&Attempt::http(http), "502"),
        (&Fault::new(Code::Timeout, "too slow").saying(SECRET).because(SECRET), "too slow"),
        (&RpcError::new(-7, SECRET), "-7"),
        (&DigestKey::new([7; 32]), "DigestKey(..)"),
        (&"https://desk.example/hunter2?hunter2".parse::<UrlTemplate>(), "desk.example"),
        (&CommandTemplate::new([SECRET]), "CommandTemplate"),
        (&Late::new(async { SECRET }), "Late"),
        (&Receipt::new(|| {}), "Receipt"),
        (&Signals::default(), "cancelled: false"),
        (&Judge::default(), "output: false"),
    ];
    for (thing, says) in rows {
        let shown = format!("{thing:?}");
        assert!(shown.contains(says) && !shown.contains(SECRET), "{shown}");
    }
}

#[test]
fn what_a_person_reads_is_what_is_there() {
    for (text, shown) in [
        ("é 🙂\n\tplain", "é 🙂\n\tplain"),
        ("a\u{1b}[2K\r", r"a\u{1b}[2K\u{d}"),
        ("pay\u{202e}01\u{200b}\u{e0041}", r"pay\u{202e}01\u{200b}\u{e0041}"),
    ] {
        assert_eq!(visible(text), shown);
    }
    assert_eq!(one_line(" Bad\r\n\tgate\u{0}way "), r"Bad gate\u{0}way");
    assert_eq!(one_line(&"é".repeat(200)), "é".repeat(200));
    assert_eq!(one_line(&"é".repeat(201)), "é".repeat(200) + "…");
}
