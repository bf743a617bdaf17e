//! Tokens through the whole stack, counted at a mock server and its authorization server.

use std::{convert::Infallible, sync::Arc, time::Duration};

use futures_util::future::join_all;
use serde_json::json;
use surecall::{
    Builder, Call, Code, Effect, EffectClass, Json, Ledger, Status, Surecall, Verdict,
    auth::{Credentials, OAuth, SignIn},
    config::Config,
    health::{Condition, Meaning, Reply, ResultRule, RetryOwner, Signals},
    layers::{ClassifyLayer, RefreshLayer},
};
use surecall_testkit::{MockOAuth, MockServer, MockTool, Script};
use tower::{ServiceBuilder, ServiceExt};

struct World {
    oauth: MockOAuth,
    desk: MockServer,
    url: String,
    settings: OAuth,
}

impl World {
    async fn new() -> Self {
        let oauth = MockOAuth::start().await;
        let desk =
            MockServer::help_desk().with_tool(MockTool::write("purge").scope("admin")).protected_by(&oauth);
        let tokens = oauth.issue("tickets");
        let settings = OAuth::new()
            .token_url(oauth.token_url().parse().unwrap())
            .client_id("agent")
            .access_token(tokens.access)
            .refresh_token(tokens.refresh);
        Self { url: desk.listen().await.to_string(), oauth, desk, settings }
    }

    fn builder(&self) -> Builder {
        Surecall::http(&self.url, Ledger::memory()).oauth(self.settings.clone())
    }

    async fn connect(&self) -> Surecall {
        self.builder().connect().await.unwrap()
    }
}

async fn call(server: &Surecall, tool: &str) -> Verdict {
    server.call(tool, json!({"title": "Printer jams"})).await.verdict().clone()
}

async fn sign_in(server: &Surecall, request: SignIn) {
    let pending = server.sign_in(request).await.unwrap();
    let browser = reqwest::Client::builder().no_proxy().build().unwrap();
    let (_, redirect) = tokio::join!(browser.get(pending.url().clone()).send(), pending.redirected());
    pending.finish(&redirect).await.unwrap();
}

#[tokio::test]
async fn parallel_writes_share_one_refresh_and_each_runs_once() {
    let world = World::new().await;
    let server = world.connect().await;
    world.oauth.expire_access_tokens();

    let outcomes = join_all((0..32).map(|n| server.call("create_ticket", json!({"title": n})))).await;

    assert!(outcomes.iter().all(|outcome| outcome.verdict().is_success()));
    assert_eq!((world.oauth.refreshes(), world.desk.effects("create_ticket")), (1, 32));
}

#[tokio::test]
async fn the_stream_and_the_first_call_share_one_refresh() {
    let world = World::new().await;
    let server = world.connect().await;
    world.oauth.expire_access_tokens();
    let listening = server.clone();
    tokio::spawn(
        async move { listening.send(Call::listen().with_signals(Signals::to(Arc::new(drop)))).await },
    );

    assert!(call(&server, "echo").await.is_success());

    world.desk.until(|desk| desk.listeners() == 1).await;
    assert_eq!(world.oauth.refreshes(), 1);
}

#[tokio::test]
async fn a_server_that_rejects_every_token_gets_one_refresh_from_calls_and_streams_together() {
    let world = World::new().await;
    let server = world.connect().await;
    world.oauth.set_rejecting(true);

    for _ in 0..10 {
        assert_eq!(server.send(Call::listen()).await.verdict.code, Some(Code::InvalidToken));
        assert_eq!(call(&server, "create_ticket").await.code, Some(Code::InvalidToken));
    }

    assert_eq!(world.oauth.refreshes(), 1);
}

#[tokio::test]
async fn a_stream_that_rejects_every_token_neither_loops_nor_stops_the_refreshes_of_calls() {
    use surecall::health::{Attempt, HttpStatus, Kind};
    let World { oauth, desk, url, settings } = World::new().await;
    let credentials = Credentials::oauth(url.parse().unwrap(), settings, Arc::new(Ledger::memory()));
    let transport = tower::service_fn(move |call: Call| {
        let desk = desk.clone();
        async move {
            match call.kind() {
                Kind::Listen => Ok(Attempt::http(HttpStatus::new(401))),
                _ => desk.oneshot(call).await,
            }
        }
    });
    let server = Surecall::service(transport, Ledger::memory()).credentials(credentials.unwrap());
    let server = server.build().unwrap();

    for _ in 0..5 {
        let verdict = server.send(Call::listen()).await.verdict;
        assert_eq!((verdict.code, oauth.refreshes()), (Some(Code::InvalidToken), 1));
    }
    oauth.expire_access_tokens();

    assert_eq!((call(&server, "echo").await.status, oauth.refreshes()), (Status::Unverified, 2));
}

#[tokio::test]
async fn one_tool_that_rejects_every_token_neither_loops_nor_stops_the_others() {
    let world = World::new().await;
    let server = world.connect().await;
    // As from a gateway that passes on its upstream's 401.
    world.desk.always("find_ticket", Script::http(401));

    for attempts in [2, 1, 1] {
        let verdict = call(&server, "find_ticket").await;
        assert_eq!(
            (verdict.status, verdict.code, verdict.attempts),
            (Status::Failed, Some(Code::InvalidToken), attempts)
        );
        assert!(call(&server, "echo").await.is_success());
    }

    assert_eq!((world.oauth.refreshes(), world.oauth.authorizations().len()), (1, 0));
}

#[tokio::test]
async fn an_expired_token_is_recognised_however_it_is_reported() {
    let text = |text| json!({"content": [{"type": "text", "text": text}], "isError": true});
    let in_meta = json!({"content": [], "isError": true, "_meta": {"mcp/www_authenticate": "Bearer error=invalid_token"}});
    for (case, script) in [
        ("a bare 401", Script::http(401)),
        ("a challenge in the result", Script::result(in_meta)),
        ("a tool error that a rule matches", Script::result(text("token has expired"))),
    ] {
        let world = World::new().await;
        let expired = Condition::Matches("token has expired".parse().unwrap());
        let rule = ResultRule::new("/content/0/text".parse().unwrap(), expired, Meaning::ExpiredToken);
        let server = world.builder().result_rule(rule).connect().await.unwrap();
        world.desk.once("create_ticket", script);

        let outcome = server.call("create_ticket", json!({"title": "Printer jams"})).await;

        assert!(outcome.verdict().is_success(), "{case}");
        assert_eq!(outcome.reply().earlier[0].retry_owner, RetryOwner::Refresh, "{case}");
        assert_eq!((world.oauth.refreshes(), world.desk.effects("create_ticket")), (1, 1), "{case}");
    }
}

#[tokio::test]
async fn a_missing_scope_is_named_with_its_command_and_never_refreshed() {
    let header = |status, value| Script::http(status).header("www-authenticate", value);
    let challenge = r#"Bearer error="insufficient_scope", scope="a b""#;
    for (case, script) in [
        ("a 403", header(403, challenge)),
        ("a 401", header(401, challenge)),
        ("a sloppy header", header(403, "Bearer error = 'insufficient_scope' scope = 'a b'")),
        ("a result", Script::result(json!({"content": [], "_meta": {"mcp/www_authenticate": [challenge]}}))),
    ] {
        let world = World::new().await;
        let server = world.connect().await;
        world.desk.always("create_ticket", script);

        let verdict = call(&server, "create_ticket").await;

        assert_eq!((verdict.code, verdict.effect), (Some(Code::InsufficientScope), Effect::None), "{case}");
        let command = format!("`surecall login --url {} --scope 'a b'`", world.url);
        assert!(verdict.cause.unwrap().ends_with(&command), "{case}");
        assert_eq!((world.oauth.refreshes(), world.desk.calls("create_ticket")), (0, 1), "{case}");
    }
}

#[tokio::test]
async fn other_refusals_leave_the_credentials_alone() {
    let elsewhere = MockServer::help_desk();
    let redirect = Script::http(307).header("location", &elsewhere.listen().await.to_string());
    for (script, code, calls) in [
        (Script::http(403).body("<html>blocked</html>"), Code::Forbidden, 1),
        (redirect, Code::Redirected, 1),
        (Script::http(500), Code::ServerError, 3),
    ] {
        let world = World::new().await;
        let server = world.connect().await;
        world.desk.always("echo", script);

        assert_eq!(call(&server, "echo").await.code, Some(code));
        assert_eq!((world.oauth.refreshes(), world.desk.calls("echo")), (0, calls), "{code}");
    }
    assert!(elsewhere.log().is_empty());
}

#[tokio::test]
async fn an_outage_of_the_token_endpoint_changes_nothing() {
    let world = World::new().await;
    let server = world.connect().await;
    world.oauth.expire_access_tokens();
    world.oauth.set_outage(Some(502));

    let verdict = call(&server, "create_ticket").await;

    assert_eq!((verdict.code, verdict.effect), (Some(Code::RefreshUnavailable), Effect::None));
    assert_eq!((verdict.attempts, verdict.retry_after()), (1, Some(Duration::from_secs(2))));
}

#[tokio::test]
async fn closing_saves_the_refresh_of_a_cancelled_call() {
    let (world, state) = (World::new().await, tempfile::tempdir().unwrap());
    let process =
        || Surecall::http(&world.url, Ledger::open(state.path()).unwrap()).oauth(world.settings.clone());
    let server = process().connect().await.unwrap();
    world.oauth.expire_access_tokens();
    world.oauth.set_delay(Duration::from_millis(300));
    let echo = Call::tool("echo", Json::EMPTY_OBJECT);
    let cancel = async {
        world.oauth.until(|oauth| oauth.refreshes() == 1).await;
        echo.signals().cancel();
    };
    let _ = tokio::join!(server.send(echo.clone()), cancel);

    server.close().await;

    assert!(call(&process().build().unwrap(), "echo").await.is_success());
    assert_eq!((world.oauth.refreshes(), world.oauth.reuses()), (1, 0));
}

#[tokio::test]
async fn calls_wait_during_a_sign_in_and_more_scope_serves_the_very_next_one() {
    let (world, ledger) = (World::new().await, Ledger::memory());
    let [agent, person] = [(); 2].map(|()| Surecall::http(&world.url, ledger.clone()).build().unwrap());
    assert_eq!(call(&agent, "echo").await.code, Some(Code::InvalidToken));

    let pending = person.sign_in(SignIn::new()).await.unwrap();
    let verdict = call(&agent, "create_ticket").await;
    assert_eq!(
        (verdict.status, verdict.code, verdict.layer),
        (Status::Waiting, Some(Code::SignInPending), None)
    );
    drop(pending);

    sign_in(&person, SignIn::new()).await;
    let scope = call(&agent, "purge").await.required_scope.unwrap();
    sign_in(&person, SignIn::new().scope(scope)).await;
    assert!(call(&agent, "purge").await.is_success());
    assert_eq!((world.desk.effects("purge"), world.desk.effects("create_ticket")), (1, 0));
}

#[tokio::test]
async fn a_fixed_token_is_sent_and_never_refreshed() {
    let world = World::new().await;
    let server = world.builder().bearer_token(world.oauth.issue("").access).connect().await.unwrap();
    world.oauth.expire_access_tokens();

    assert!(call(&server, "echo").await.cause.unwrap().contains("bearer token"));
    assert_eq!((world.oauth.refreshes(), world.desk.calls("echo")), (0, 1));
}

#[tokio::test]
async fn the_layer_works_alone_over_a_concurrency_limit() {
    let world = World::new().await;
    let credentials =
        Credentials::oauth(world.url.parse().unwrap(), world.settings, Arc::new(Ledger::memory()));
    let service = ServiceBuilder::new()
        .layer(RefreshLayer::new(credentials.unwrap()))
        .concurrency_limit(1)
        .layer(ClassifyLayer::default())
        .service(world.desk.clone());

    for refreshes in [1, 2] {
        world.oauth.expire_access_tokens();
        let replies =
            join_all((0..4).map(|_| service.clone().oneshot(Call::tool("echo", Json::EMPTY_OBJECT)))).await;
        assert!(replies.into_iter().all(|reply| reply.unwrap().verdict.is_success()));
        assert_eq!(world.oauth.refreshes(), refreshes);
    }
}

#[tokio::test]
async fn a_401_after_a_call_began_never_resends_a_write_or_erases_the_doubt() {
    use surecall::health::{Attempt, HttpStatus, Judge};
    for (class, attempts) in [(EffectClass::Write, 1), (EffectClass::Idempotent, 2)] {
        let world = World::new().await;
        let first = format!("Bearer {}", world.oauth.issued()[0].access);
        let credentials =
            Credentials::oauth(world.url.parse().unwrap(), world.settings, Arc::new(Ledger::memory()));
        let service = ServiceBuilder::new().layer(RefreshLayer::new(credentials.unwrap())).service_fn(
            move |call: Call| {
                let mut attempt = Attempt::http(HttpStatus::new(401));
                attempt.started = *call.token().unwrap().header() == first;
                std::future::ready(Ok::<Reply, Infallible>(Judge::default().judge(attempt, call.class())))
            },
        );

        let Ok(reply) = service.oneshot(Call::tool("refund", Json::EMPTY_OBJECT).with_class(class)).await;

        assert_eq!((reply.verdict.status, reply.verdict.attempts), (Status::Uncertain, attempts), "{class}");
    }
}

#[test]
fn bad_settings_name_their_cause() {
    let https = r#"url = "https://desk.example/mcp""#;
    for (address, settings, complaint) in [
        (https, r#"oauth.access_token_env = "SURECALL_NEVER_SET""#, "SURECALL_NEVER_SET, which is not set"),
        (https, r#"bearer_token_env = "SURECALL_NEVER_SET""#, "SURECALL_NEVER_SET, which is not set"),
        (https, r#"oauth.token_ur = "https://auth.example""#, "`token_url`"),
        (https, r#"oauth.token_url = "auth.example""#, "`token_url` is not a URL"),
        (https, r#"oauth.token_url = "http://auth.example""#, "neither HTTPS nor loopback"),
        (https, r#"oauth.flow = "client_credentials""#, "a client secret or a private key"),
        (https, r#"oauth.private_key_file = "missing.pem""#, "missing.pem"),
        (https, r#"oauth.private_key_env = "PATH""#, "not an unencrypted RSA"),
        (https, "oauth.scope = 7", "expected scopes"),
        (https, "oauth = {}\nbearer_token_env = \"PATH\"", "not both"),
        (r#"url = "http://desk.example/mcp""#, r#"bearer_token_env = "PATH""#, "neither HTTPS nor loopback"),
        (r#"command = ["server"]"#, "oauth = {}", "can be sent a token"),
    ] {
        let folder = tempfile::tempdir().unwrap();
        let text = format!("state = \"state\"\n[servers.desk]\n{address}\n{settings}");
        let error = Config::parse(&text, folder.path()).and_then(|it| it.builder(None)?.build()).unwrap_err();
        assert!(
            matches!(&error, surecall::Error::Config(text) if text.contains(complaint)),
            "{settings}: {error}"
        );
    }
}
