//! The HTTP front: its protocol, its limits and its upkeep.

use std::time::Duration;

use reqwest::Method;
use serde_json::json;
use surecall_testkit::{MockServer, Script};

use crate::{
    site::{MODERN, Site, create_ticket, modern},
    web::{Proxy, answer, hear, send, status, verdict},
};

#[tokio::test]
async fn a_session_carries_calls_and_news_until_it_is_ended() {
    let site = Site::new("").await;
    let proxy = Proxy::start(&site).await;
    let id = proxy.session("").await;
    let call = || proxy.legacy("tools/call", create_ticket()).header("mcp-session-id", &id);
    let endpoint = |method| proxy.request(method, "/mcp").header("mcp-session-id", &id);
    for _ in 0..10 {
        assert_eq!(verdict(call()).await["status"], "unverified");
    }
    assert_eq!(site.desk.effects("create_ticket"), 10);

    let mut stream = send(endpoint(Method::GET)).await;
    site.desk.until(|desk| desk.listeners() == 1).await;
    site.desk.tools_changed();
    hear(&mut stream, "notifications/tools/list_changed").await;

    assert_eq!((status(endpoint(Method::DELETE)).await, status(call()).await), (200, 404));
    site.desk.until(|desk| desk.open_sessions() == 0).await;
}

#[tokio::test]
async fn an_idle_session_ends() {
    let site = Site::new("[listen]\nsession_idle = '1ms'").await;
    let proxy = Proxy::start(&site).await;
    let id = proxy.session("").await;
    site.desk.until(|desk| desk.open_sessions() == 0).await;
    assert_eq!(status(proxy.legacy("ping", json!({})).header("mcp-session-id", id)).await, 404);
}

#[tokio::test]
async fn each_server_has_its_own_path() {
    let wiki = MockServer::help_desk();
    let site = Site::new(&format!("[servers.wiki]\nurl = '{}'", wiki.listen().await)).await;
    let proxy = Proxy::start(&site).await;
    let hello = json!({"id": 1, "method": "initialize"});
    for (path, expected) in [("/mcp", 404), ("/other/mcp", 404), ("/wiki/mcp/", 200)] {
        assert_eq!(status(proxy.request(Method::POST, path).json(&hello)).await, expected, "{path}");
    }
    assert_eq!((site.desk.sessions(), wiki.sessions()), (0, 1));
}

#[tokio::test]
async fn bad_requests_are_refused_before_the_server_hears_of_them() {
    let site = Site::new("[listen]\nmax_body = '4 KiB'\norigins = ['https://app.example']").await;
    let proxy = Proxy::start(&site).await;
    let posing =
        || proxy.legacy("tools/call", modern(create_ticket())).header("mcp-protocol-version", MODERN);
    let hidden = "=?base64?dG9vbHMvY2FsbA==?=";
    let unknown = |method| {
        proxy
            .request(method, "/mcp")
            .header("mcp-session-id", "a")
            .header("mcp-protocol-version", "1999-01-01")
    };
    let rows = [
        ("a foreign host", proxy.echo().header("host", "rebound.example"), 403),
        ("a foreign origin", proxy.echo().header("origin", "https://other.example"), 403),
        ("a form", proxy.request(Method::POST, "/mcp").header("content-type", "text/plain").body("{}"), 415),
        (
            "no JSON",
            proxy.request(Method::POST, "/mcp").header("content-type", "application/json").body("{"),
            400,
        ),
        ("no session", proxy.legacy("tools/call", create_ticket()), 400),
        ("a large body", proxy.modern("tools/call", json!({"name": "echo", "a": "x".repeat(5000)})), 413),
        ("another name", posing().header("mcp-method", "tools/call").header("mcp-name", "echo"), 400),
        (
            "another version",
            proxy.legacy("ping", json!({})).header("mcp-protocol-version", "1999-01-01"),
            400,
        ),
        ("a hidden method", posing().header("mcp-method", hidden).header("mcp-name", "create_ticket"), 400),
        ("a stream in another version", unknown(Method::GET), 400),
        ("an end in another version", unknown(Method::DELETE), 400),
        ("a stream with no session", proxy.request(Method::GET, "/mcp"), 405),
    ];
    for (row, request, expected) in rows {
        assert_eq!(status(request).await, expected, "{row}");
    }
    assert_eq!(site.desk.log().len(), 0);
    assert_eq!(status(proxy.echo().header("origin", "https://app.example")).await, 200);
}

#[tokio::test]
async fn without_authentication_it_listens_on_loopback_only() {
    // The address is one that is kept for documentation, and that no machine has.
    let ended = Site::new("").await.proxy().args(["--listen", "192.0.2.1:0"]).output().await.unwrap();
    assert_eq!(ended.status.code(), Some(2));
    assert!(String::from_utf8_lossy(&ended.stderr).contains("--new-token"));
}

#[tokio::test]
async fn past_a_limit_the_refusal_is_at_once_and_says_to_retry() {
    for limit in ["max_calls", "max_connections", "max_sessions"] {
        let site = Site::new(&format!("[listen]\n{limit} = 1")).await;
        site.desk.once("echo", Script::answer().after_release());
        let proxy = Proxy::start(&site).await;
        let open = proxy.legacy("tools/call", json!({"name": "echo"}));
        let open = match limit {
            "max_sessions" => open.header("mcp-session-id", proxy.session("").await),
            _ => proxy.echo(),
        };
        let open = tokio::spawn(status(open));
        site.desk.until(|desk| desk.calls("echo") == 1).await;
        let refused = send(proxy.legacy("initialize", json!({}))).await;
        assert_eq!(
            (refused.status().as_u16(), refused.headers().contains_key("retry-after")),
            (503, true),
            "{limit}"
        );
        site.desk.release();
        assert_eq!(open.await.unwrap(), 200, "{limit}");
    }
}

#[tokio::test]
async fn a_modern_client_that_hangs_up_cancels_and_its_repeat_is_held() {
    let site = Site::new("").await;
    let script = Script::answer().after_commit().after_progress(1, Duration::ZERO).after_release();
    site.desk.once("create_ticket", script);
    let (proxy, mut params) = (Proxy::start(&site).await, create_ticket());
    params["_meta"] = json!({"progressToken": 1});
    let mut stream = send(proxy.modern("tools/call", params)).await;
    hear(&mut stream, "notifications/progress").await;
    drop(stream);
    site.desk.until(|desk| desk.calls("notifications/cancelled") == 1).await;
    site.desk.release();
    answer(proxy.modern("tools/call", create_ticket())).await;
    assert_eq!(site.desk.effects("create_ticket"), 1);
}

#[tokio::test]
async fn health_readiness_and_metrics_tell_the_truth() {
    let site = Site::new("").await;
    site.desk.once("echo", Script::tool_error("no"));
    let proxy = Proxy::start(&site).await;
    for _ in 0..3 {
        send(proxy.echo()).await;
    }
    let page = send(proxy.request(Method::GET, "/metrics")).await.text().await.unwrap();
    for line in [
        r#"surecall_calls_total{server="desk",status="failed",layer="execution",code="tool_error"} 1"#,
        r#"surecall_call_duration_seconds_count{server="desk"} 3"#,
    ] {
        assert!(page.contains(line), "{line} is not in {page}");
    }
    assert_eq!(status(proxy.request(Method::GET, "/readyz")).await, 200);

    let broken = Site::new("").await;
    std::fs::write(broken.folder.path().join("state"), "not a folder").unwrap();
    let proxy = Proxy::start(&broken).await;
    for (path, expected) in [("/healthz", 200), ("/readyz", 503)] {
        assert_eq!(status(proxy.request(Method::GET, path)).await, expected, "{path}");
    }
}

#[cfg(unix)]
#[tokio::test]
async fn sigterm_refuses_new_calls_and_finishes_open_ones() {
    let site = Site::new("").await;
    site.desk.once("create_ticket", Script::answer().after_release());
    let mut proxy = Proxy::start(&site).await;
    let open = tokio::spawn(verdict(proxy.modern("tools/call", create_ticket())));
    site.desk.until(|desk| desk.calls("create_ticket") == 1).await;
    let kill = format!("kill -TERM {}", proxy.child.id().unwrap());
    tokio::process::Command::new("sh").args(["-c", &kill]).status().await.unwrap();
    while proxy.request(Method::GET, "/healthz").send().await.is_ok() {}
    site.desk.release();
    assert_eq!(open.await.unwrap()["status"], "unverified");
    assert!(proxy.child.wait().await.unwrap().success());
}

#[tokio::test]
async fn an_older_client_resumes_a_broken_stream() {
    let site = Site::new("").await;
    site.desk.once("create_ticket", Script::answer().after_progress(2, Duration::ZERO).after_release());
    let (proxy, mut params) = (Proxy::start(&site).await, create_ticket());
    params["_meta"] = json!({"progressToken": 1});
    let id = proxy.session("").await;
    let call = proxy.legacy("tools/call", params).header("mcp-protocol-version", "2025-11-25");
    hear(&mut send(call.header("mcp-session-id", &id)).await, "id: 1-2").await;

    let resume = |event| {
        proxy.request(Method::GET, "/mcp").header("mcp-session-id", &id).header("last-event-id", event)
    };
    let rest = send(resume("1-1")).await;
    site.desk.release();
    let rest = rest.text().await.unwrap();
    assert!(rest.matches("notifications/progress").count() == 1 && rest.contains("unverified"), "{rest}");
    assert_eq!((status(resume("2-0")).await, site.desk.calls("create_ticket")), (410, 1));
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_thousand_open_calls_fit_in_100_mb() {
    rlimit::increase_nofile_limit(8192).unwrap();
    let site = Site::new("").await;
    site.desk.always("create_ticket", Script::answer().after_release());
    let (proxy, mut calls) = (Proxy::start(&site).await, Vec::new());
    for n in 1..=1000 {
        let params = json!({"name": "create_ticket", "arguments": {"title": format!("Ticket {n}")}});
        calls.push(tokio::spawn(verdict(proxy.modern("tools/call", params))));
        if n % 100 == 0 {
            site.desk.until(|desk| desk.calls("create_ticket") == n).await;
        }
    }
    // The code of a debug build is several times that of a release, so the heap is held to a lower limit.
    let megabytes = crate::usage::Usage::of(proxy.child.id().unwrap()).kilobytes * 1024 / 1_000_000;
    println!("resident memory, without code: {megabytes} MB");
    assert!(megabytes < 85);

    site.desk.release();
    for call in calls {
        assert_eq!(call.await.unwrap()["status"], "unverified");
    }
}
