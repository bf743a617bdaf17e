use futures_util::{FutureExt, future::join_all};
use surecall_health_core::Code;
use surecall_oauth_refresh::Resource;
use surecall_testkit::MockOAuth;

use super::*;

async fn signed_in() -> (MockOAuth, Arc<Store>, OAuth) {
    let oauth = MockOAuth::start().await;
    let tokens = oauth.issue("tickets");
    let settings = first_tokens(&oauth.token_url(), &tokens.access, &tokens.refresh);
    (oauth, Store::new(), settings)
}

fn newest(oauth: &MockOAuth) -> String {
    oauth.issued().pop().unwrap().access
}

#[tokio::test]
async fn callers_in_four_processes_share_one_refresh() {
    let (oauth, store, settings) = signed_in().await;
    oauth.set_delay(Duration::from_millis(50));
    let processes: Vec<_> = (0..4).map(|_| store.process(SERVER, &settings)).collect();
    let callers = || processes.iter().cycle().take(64);
    let leases = join_all(callers().map(Credentials::lease)).await;

    let renewed = join_all(callers().zip(&leases).map(|(it, lease)| it.renew(lease.as_ref().unwrap()))).await;

    assert!(renewed.iter().all(|lease| secret(lease.as_ref().unwrap()) == Some(&newest(&oauth))));
    assert_eq!((oauth.refreshes(), oauth.reuses()), (1, 0));
}

#[tokio::test]
async fn a_good_token_needs_nothing_of_the_store() {
    let (_oauth, store, settings) = signed_in().await;
    let credentials = store.process(SERVER, &settings);
    credentials.lease().await.unwrap();
    let loads = store.loads.load(SeqCst);

    assert!((0..1000).all(|_| credentials.ready().is_some()));
    assert_eq!(store.loads.load(SeqCst), loads);
}

#[tokio::test]
async fn a_refresh_outlives_its_caller_and_shutdown_waits_for_it() {
    let (oauth, store, settings) = signed_in().await;
    oauth.set_delay(Duration::from_millis(200));
    let credentials = store.process(SERVER, &settings);
    tokio::select! {
        biased;
        () = oauth.until(|it| it.refreshes() == 1) => {}
        _ = meet_401(&credentials) => panic!("the refresh ended before it began"),
    }

    credentials.settle().await.unwrap();

    assert_eq!(store.record().await["refresh"], oauth.issued()[1].refresh);
}

#[tokio::test]
async fn a_rejected_new_token_pauses_refreshes_in_every_process() {
    let (oauth, store, settings) = signed_in().await;
    let credentials = store.process(SERVER, &settings);
    credentials.give_up(&meet_401(&credentials).await.unwrap()).await;

    for process in [&credentials, &store.process(SERVER, &settings)] {
        let denial = meet_401(process).await.unwrap_err();
        assert_eq!(denial.code, Code::InvalidToken);
        assert!(denial.cause.ends_with("`surecall login --url http://127.0.0.1:1/mcp`"), "{denial}");
    }
    assert_eq!(oauth.refreshes(), 1);

    store.age(&["/pause/until"]).await;
    meet_401(&credentials).await.unwrap();
    assert_eq!(oauth.refreshes(), 2);
}

#[tokio::test]
async fn a_late_rejection_does_not_pause_or_overwrite_a_newer_token() {
    let (oauth, store, settings) = signed_in().await;
    let loser = store.process(SERVER, &settings);
    let overtaken = meet_401(&loser).await.unwrap();
    meet_401(&store.process(SERVER, &settings)).await.unwrap();

    loser.give_up(&overtaken).await;

    let record = store.record().await;
    assert_eq!((&record["access"], &record["pause"]), (&newest(&oauth).into(), &Value::Null));
}

#[tokio::test]
async fn invalid_grant_asks_for_a_sign_in_and_is_not_repeated() {
    let (oauth, store, settings) = signed_in().await;
    let credentials = store.process(SERVER, &settings.login_name("desk").login_config("~/my agent.toml"));
    oauth.revoke();

    for _ in 0..5 {
        let denial = meet_401(&credentials).await.unwrap_err();
        assert_eq!(denial.code, Code::InvalidToken);
        assert!(
            denial
                .cause
                .ends_with("`invalid_grant`; sign in with `surecall login desk --config ~/'my agent.toml'`"),
            "{denial}"
        );
    }
    assert_eq!(oauth.refreshes(), 1);
}

#[tokio::test]
async fn an_outage_keeps_the_credentials_and_is_tried_again_in_seconds() {
    let (oauth, store, settings) = signed_in().await;
    let credentials = store.process(SERVER, &settings);
    oauth.set_outage(Some(503));

    for denial in join_all((0..8).map(|_| meet_401(&credentials))).await.into_iter().map(Result::unwrap_err) {
        assert_eq!(
            (denial.code, denial.retry_after),
            (Code::RefreshUnavailable, Some(Duration::from_secs(2)))
        );
    }
    assert_eq!(oauth.refreshes(), 1);

    oauth.set_outage(None);
    skip(Duration::from_secs(2)).await;
    assert_eq!(secret(&meet_401(&credentials).await.unwrap()), Some(&*newest(&oauth)));
}

#[tokio::test]
async fn a_known_expiry_is_refreshed_ahead() {
    let (oauth, store, settings) = signed_in().await;
    oauth.set_lifetime(Duration::from_secs(3600));
    meet_401(&store.process(SERVER, &settings)).await.unwrap();
    store.age(&["/renew_at"]).await;

    let credentials = store.process(SERVER, &settings);
    credentials.lease().await.unwrap();
    credentials.settle().await.unwrap();

    assert_eq!(oauth.refreshes(), 2);
    assert_eq!(secret(&credentials.ready().unwrap()), Some(&*newest(&oauth)));
}

#[tokio::test]
async fn an_outage_stops_calls_only_once_the_token_has_expired() {
    let (oauth, store, settings) = signed_in().await;
    oauth.set_lifetime(Duration::from_secs(3600));
    meet_401(&store.process(SERVER, &settings)).await.unwrap();
    oauth.set_outage(Some(500));

    store.age(&["/renew_at"]).await;
    let early = store.process(SERVER, &settings);
    assert_eq!(secret(&early.lease().await.unwrap()), Some(&*newest(&oauth)));
    early.settle().await.unwrap();

    store.age(&["/expires_at"]).await;
    assert_eq!(store.process(SERVER, &settings).lease().await.unwrap_err().code, Code::RefreshUnavailable);
}

#[tokio::test]
async fn what_a_refresh_returned_belongs_to_those_settings_alone() {
    let (oauth, store, settings) = signed_in().await;
    let first = oauth.issued()[0].access.clone();
    meet_401(&store.process(SERVER, &settings)).await.unwrap();

    for (case, server, settings, expected) in [
        ("the same", SERVER, settings.clone(), newest(&oauth)),
        ("new first tokens", SERVER, settings.clone().access_token("pasted"), "pasted".into()),
        ("another server", "http://127.0.0.1:1/other", settings.clone(), first.clone()),
        ("another issuer", SERVER, settings.clone().issuer("https://other.example"), first.clone()),
        ("another account", SERVER, settings.clone().account("ada"), first.clone()),
    ] {
        let lease = store.process(server, &settings).lease().await.unwrap();
        assert_eq!(secret(&lease), Some(&*expected), "{case}");
    }
}

#[tokio::test]
async fn a_broken_store_leaves_a_token_in_use_and_its_refresh_token_unspent() {
    for is_unreadable in [true, false] {
        let (oauth, store, settings) = signed_in().await;
        (*store.is_unreadable.lock(), *store.saves_left.lock()) = (is_unreadable, Some(0));
        let credentials = store.process(SERVER, &settings);

        assert_eq!(secret(&credentials.lease().await.unwrap()), Some(&*newest(&oauth)));
        let denial = meet_401(&credentials).await.unwrap_err();
        assert_eq!((denial.code, oauth.refreshes()), (Code::RefreshUnavailable, 0));
        assert!(denial.cause.contains("the disk is"), "{denial}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_store_that_hangs_holds_up_one_call_briefly_and_no_exit() {
    let store = Store::new();
    *store.hangs.lock() = true;
    let credentials = store.process(SERVER, &OAuth::new().access_token("first"));
    let started = tokio::time::Instant::now();

    assert_eq!(secret(&credentials.lease().await.unwrap()), Some("first"));
    assert!(credentials.ready().is_some());
    credentials.settle().await.unwrap();

    assert_eq!(started.elapsed(), Duration::from_secs(2));
}

#[tokio::test(start_paused = true)]
async fn a_refresh_that_hangs_is_reported_before_a_client_gives_up() {
    let store = Store::new();
    *store.hangs.lock() = true;
    let settings = OAuth::new().token_url("http://127.0.0.1:1/token".parse().unwrap()).client_id("agent");
    let credentials = store.process(SERVER, &settings.access_token("first").refresh_token("next"));
    let started = tokio::time::Instant::now();

    assert_eq!(meet_401(&credentials).await.unwrap_err().code, Code::RefreshUnavailable);

    assert!(started.elapsed() < Duration::from_secs(15));
}

#[tokio::test]
async fn an_old_token_from_the_store_is_not_taken_for_a_rejected_new_one() {
    let (oauth, store, settings) = signed_in().await;
    let stale = store.process(SERVER, &settings).lease().await.unwrap();
    meet_401(&store.process(SERVER, &settings)).await.unwrap();
    store.age(&["/issued_at"]).await;
    let late = store.process(SERVER, &settings);

    late.give_up(&late.renew(&stale).await.unwrap()).await;

    meet_401(&late).await.unwrap();
    assert_eq!(oauth.refreshes(), 2);
}

#[tokio::test]
async fn a_rotated_token_that_cannot_be_saved_is_used_and_saved_later() {
    let (oauth, store, settings) = signed_in().await;
    let (credentials, other) = (store.process(SERVER, &settings), store.process(SERVER, &settings));
    let stale = other.lease().await.unwrap();
    *store.saves_left.lock() = Some(1);

    assert_eq!(secret(&meet_401(&credentials).await.unwrap()), Some(&*newest(&oauth)));
    assert!(matches!(credentials.settle().await, Err(Error::Store(_))));

    *store.saves_left.lock() = None;
    assert_eq!(secret(&other.renew(&stale).await.unwrap()), Some(&*newest(&oauth)));
    assert_eq!((oauth.refreshes(), oauth.reuses()), (1, 0));
}

#[tokio::test]
async fn a_sign_out_reaches_other_processes_and_outlasts_the_first_tokens() {
    let (_oauth, store, settings) = signed_in().await;
    let running = store.process(SERVER, &settings);
    meet_401(&running).await.unwrap();

    store.process(SERVER, &settings).sign_out().await.unwrap();

    until_token(&running, None).await;
    assert_eq!(secret(&store.process(SERVER, &settings).lease().await.unwrap()), None);
}

#[test]
fn settings_that_cannot_work_safely_are_refused() {
    let machine = || OAuth::new().flow(surecall_oauth_refresh::Flow::ClientCredentials).client_id("job");
    let document = |url: &str| OAuth::new().client_metadata_url(url.parse().unwrap());
    for (server, settings, complaint) in [
        ("http://desk.example/mcp", OAuth::new().access_token("a"), "neither HTTPS nor loopback"),
        (SERVER, first_tokens("http://auth.example/token", "a", "r"), "neither HTTPS nor loopback"),
        (SERVER, OAuth::new().client_id("agent").refresh_token("r"), "`token_url` or an `issuer`"),
        (SERVER, OAuth::new().access_token("a\nb"), "a header cannot carry"),
        (SERVER, OAuth::new().client_secret("s"), "needs a `client_id`"),
        (SERVER, OAuth::new().issuer("auth.example"), "not a URL"),
        (SERVER, machine().client_secret("s"), "a client secret needs a `token_url` or an `issuer`"),
        (SERVER, OAuth::new().client_id("agent").client_secret("s"), "`token_url` or an `issuer`"),
        (SERVER, document("https://app.example/client.json").client_secret("s"), "needs a `client_id`"),
        (SERVER, document("https://app.example"), "have a path"),
        (SERVER, OAuth::new().issuer("https://auth.example?tenant=a"), "no query"),
        (SERVER, OAuth::new().issuer("https://auth.example/.well-known/openid-configuration"), "no query"),
        (SERVER, OAuth::new().redirect_url("https://app.example/#back"), "no #fragment"),
        (SERVER, OAuth::new().resource(Resource::Named("false".into())), "false without quotes"),
        (SERVER, machine(), "need a client secret or a private key"),
    ] {
        let error =
            Credentials::oauth(server.parse().unwrap(), settings, Store::new()).unwrap_err().to_string();
        assert!(error.contains(complaint), "{error}");
    }
}

/// Settings whose clock follows tokio's, and whose token endpoint is `answer`, told how often it was asked.
fn in_memory<F>(answer: impl Fn(usize) -> F + Send + Sync + 'static) -> (Credentials, Arc<AtomicUsize>)
where
    F: Future<Output = http::Response<Vec<u8>>> + Send + 'static,
{
    let (requests, started) = (Arc::new(AtomicUsize::new(0)), tokio::time::Instant::now());
    let counter = requests.clone();
    let settings = first_tokens("https://auth.example/token", "first", "next")
        .clock(move || jiff::Timestamp::UNIX_EPOCH + started.elapsed())
        .http_client(move |_| answer(counter.fetch_add(1, SeqCst) + 1).map(Ok));
    (Store::new().process(SERVER, &settings), requests)
}

#[tokio::test(start_paused = true)]
async fn a_day_of_calls_refreshes_once_for_each_expiry() {
    let (credentials, requests) = in_memory(async |count| {
        http::Response::new(format!(r#"{{"access_token": "{count}", "expires_in": 3600}}"#).into())
    });
    meet_401(&credentials).await.unwrap();

    for _ in 0..24 * 4 {
        tokio::time::advance(Duration::from_secs(15 * 60)).await;
        credentials.lease().await.unwrap();
    }

    assert_eq!((requests.load(SeqCst), secret(&credentials.ready().unwrap())), (25, Some("25")));
}

#[tokio::test(start_paused = true)]
async fn an_endpoint_that_hangs_is_asked_again_only_once_its_request_has_ended() {
    let (credentials, requests) = in_memory(|_| std::future::pending());
    let started = tokio::time::Instant::now();

    for (second, expected) in [(0, 1), (15, 1), (31, 1), (33, 2)] {
        tokio::time::sleep_until(started + Duration::from_secs(second)).await;
        assert_eq!(meet_401(&credentials).await.unwrap_err().code, Code::RefreshUnavailable);
        assert_eq!(requests.load(SeqCst), expected, "after {second} s");
    }
}
