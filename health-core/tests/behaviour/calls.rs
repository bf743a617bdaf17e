//! What goes down the stack and what comes up.

use std::{
    error::Error,
    pin::pin,
    sync::{Arc, Mutex, mpsc},
    task::{Context, Poll, Wake, Waker},
};

use futures_util::FutureExt;
use surecall_health_core::{
    Call, Code, EffectClass, Fault, Json, Kind, Late, Message, Object, Receipt, RetryOwner, Signals, Status,
    Token, Verdict, is_loopback, meta,
};

use super::{json, object, story::*};

fn notification(method: &str) -> Message {
    Message::Notification { method: method.into(), params: Object::new() }
}

#[test]
fn whatever_might_change_something_starts_as_a_write() {
    use EffectClass::{Read, Write};
    let named = || object(r#"{"name": "refund"}"#);
    for (call, method, tool, class) in [
        (Call::tool("refund", Json::NULL), Some("tools/call"), Some("refund"), Write),
        (Call::notification("tools/call", named()), Some("tools/call"), Some("refund"), Write),
        (Call::request("prompts/get", named()), Some("prompts/get"), None, Write),
        (Call::response(Json::from(1), Ok(named())), None, None, Write),
        (Call::listen(), None, None, Read),
        (Call::close(), None, None, Read),
    ] {
        assert_eq!((call.method(), call.tool_name().as_deref(), call.class()), (method, tool, class));
        assert_eq!(call.arguments(), Json::EMPTY_OBJECT, "{call:?}");
    }
    assert!(matches!(Call::close().kind(), Kind::Close));
}

#[test]
fn a_change_to_a_call_reaches_none_of_its_clones() {
    let first = Call::tool("refund", json(r#"{"id": 1}"#)).with_meta("kept", 1);
    let signals = Signals::default();
    let mut second = (first.clone().named("op-1").with_class(EffectClass::Idempotent))
        .with_token(Token::bearer("secret"))
        .with_signals(signals.clone())
        .with_extension(7_u8);
    second.caller_mut().user = Some("uma".into());
    signals.cancel();

    assert_eq!((second.meta("kept"), second.meta(meta::OPERATION)), (Some(1.into()), Some("op-1".into())));
    assert_eq!((second.arguments().raw(), second.class()), (r#"{"id": 1}"#, EffectClass::Idempotent));
    assert_eq!(second.token().unwrap().header(), "Bearer secret");
    assert_eq!((second.extension(), second.caller().user.as_deref()), (Some(&7_u8), Some("uma")));
    assert!(second.signals().is_cancelled() && !first.signals().is_cancelled());
    assert_eq!((first.meta(meta::OPERATION), first.token(), first.extension::<u8>()), (None, None, None));
    assert_eq!((&first.caller().user, Token::bearer("line\nbreak")), (&None, None));
}

#[test]
fn an_extension_replaces_only_the_one_of_its_type() {
    let call = Call::close().with_extension(1_u8).with_extension("other").with_extension(2_u8);
    assert_eq!((call.extension(), call.extension()), (Some(&2_u8), Some(&"other")));
}

#[test]
fn the_servers_messages_reach_the_peer_and_only_some_are_signs_of_life() {
    let (sender, received) = mpsc::channel();
    let signals = Signals::to(Arc::new(move |message| sender.send(message).unwrap()));
    let question = Message::Request { id: Json::from(1), method: "roots/list".into(), params: Object::new() };
    for (message, signs) in [
        (notification("notifications/message"), 0),
        (notification("notifications/progress"), 1),
        (question, 2),
    ] {
        assert_eq!((signals.hear(message.clone()), signals.progress()), (None, signs));
        assert_eq!(received.try_recv().as_ref(), Ok(&message));
        assert_eq!(Signals::default().hear(message.clone()), Some(message), "with no peer it is handed back");
    }
}

#[test]
fn a_waiter_is_woken_by_progress_or_cancellation() {
    struct Bell(mpsc::Sender<()>);
    impl Wake for Bell {
        fn wake(self: Arc<Self>) {
            self.0.send(()).unwrap();
        }
    }
    let (bell, rung) = mpsc::channel();
    let waker = Waker::from(Arc::new(Bell(bell)));
    let cx = &mut Context::from_waker(&waker);
    let signals = Signals::default();
    let (mut progressed, mut cancelled) = (pin!(signals.changed(0)), pin!(signals.cancelled()));
    assert_eq!([progressed.poll_unpin(cx), cancelled.poll_unpin(cx)], [Poll::Pending; 2]);

    signals.hear(notification("notifications/progress"));
    assert_eq!(rung.try_iter().count(), 2);
    assert_eq!([progressed.poll_unpin(cx), cancelled.poll_unpin(cx)], [Poll::Ready(()), Poll::Pending]);

    signals.cancel();
    assert_eq!((rung.try_iter().count(), cancelled.poll_unpin(cx)), (1, Poll::Ready(())));
    assert_eq!(signals.changed(1).now_or_never(), Some(()));
}

#[test]
fn a_request_counts_as_sent_unless_its_transport_vouches_otherwise() {
    let signals = Signals::default();
    assert!(!signals.is_unsent());
    for unsent in [true, false] {
        signals.set_unsent(unsent);
        assert_eq!(signals.is_unsent(), unsent);
    }
}

#[test]
fn a_reply_keeps_every_earlier_attempt_in_order() {
    let retried = |first, second| then(http("read", first), RetryOwner::Retry, http("read", second));
    let (_, reply) =
        then(retried(500, 401), RetryOwner::Refresh, then(retried(502, 503), RetryOwner::Retry, ok("read")));
    let earlier: Vec<_> =
        reply.earlier.iter().map(|it| (it.verdict.http_status.unwrap(), it.retry_owner.as_str())).collect();
    assert_eq!(earlier, [(500, "retry"), (401, "refresh"), (502, "retry"), (503, "retry")]);
    assert_eq!(reply.verdict.attempts, 5);
}

#[test]
fn an_earlier_doubt_reaches_the_late_answer_too() {
    let (_, mut reply) = http("write", 429);
    reply.late = Some(Late::new(async { tool_error("write").1 }));
    let reply = reply.after_doubt(&Verdict::interrupted());
    let late = reply.late.clone().unwrap().now_or_never().unwrap();
    assert_eq!([reply.verdict.status, late.verdict.status], [Status::Uncertain; 2]);
}

#[test]
fn a_receipt_says_whether_the_caller_heard() {
    let told = Arc::new(Mutex::new(Vec::new()));
    let (first, second) = (told.clone(), told.clone());
    let plain = Receipt::new(move || first.lock().unwrap().push("plain".to_owned()));
    let retractable = Receipt::retractable(move |heard| second.lock().unwrap().push(heard.to_string()));
    for receipt in [plain, retractable] {
        receipt.clone().heard();
        receipt.retract();
    }
    assert_eq!(*told.lock().unwrap(), ["plain", "true", "false"]);
}

#[test]
fn a_fault_keeps_the_error_underneath() {
    let fault = Fault::new(Code::Unreachable, "cannot connect").because("refused");
    assert_eq!([fault.to_string(), fault.source().unwrap().to_string()], ["cannot connect", "refused"]);
}

#[test]
fn a_host_is_this_machine_only_by_its_own_text() {
    for (host, expected) in [
        ("localhost", true),
        ("127.8.0.1", true),
        ("[::1]", true),
        ("[::ffff:127.0.0.1]", true),
        ("localhost.example", false),
        ("192.0.2.1", false),
        ("[2001:db8::1]", false),
    ] {
        assert_eq!(is_loopback(url::Host::parse(host).unwrap()), expected, "{host}");
    }
}
