//! Verifiers that look at a file, a URL, a deployment, a command's answer or whatever a function does.
//!
//! Each tool first only claims success, and then really does its work.

use std::{error::Error, fs, time::Duration};

use serde_json::json;
use surecall::{
    Ledger, Status, Surecall, Tool,
    health::CommandTemplate,
    verifiers::{All, Any, Command, Deployment, Expect, File, Http, Probe, Program, Verifier, from_fn},
};
use surecall_testkit::{MockServer, MockTool, Script};

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let site = tempfile::tempdir()?;
    let root = site.path().to_owned();
    let web = serve(root.clone()).await?;

    let file = File::new(&root, "{/arguments/name}")?.content("{/arguments/text}")?;
    let record =
        Http::get(format!("{web}/{{/arguments/name}}"))?.expect(Expect::new().equals("/state", "ok")?);
    let deployment = Deployment::new(record.clone(), "/revision", "{/arguments/revision}")?;
    let grep = CommandTemplate::new(["grep", "-qF", "--", "{/arguments/revision}", "{/arguments/name}"])?;
    let command = Command::new(Program::from(grep).in_folder(&root));
    let function = from_fn(move |_: Probe| {
        let path = root.join("health");
        async { tokio::fs::read_to_string(path).await.map(|text| text.contains("v2")) }
    });

    show(site.path(), file.clone()).await?;
    show(site.path(), record.clone()).await?;
    show(site.path(), deployment).await?;
    show(site.path(), command.clone()).await?;
    show(site.path(), function).await?;
    show(site.path(), All::of(file.clone()).and(record)).await?;
    show(site.path(), Any::of(command).or(file)).await
}

/// Guards a tool that publishes a file with `verifier`.
async fn show(root: &std::path::Path, verifier: impl Verifier) -> Result<(), Box<dyn Error>> {
    let (path, text) = (root.join("health"), r#"{"state": "ok", "revision": "v2"}"#);
    fs::write(&path, r#"{"revision": "v1"}"#)?;
    let publish =
        MockTool::write("publish").returning(move |_| json!({"ok": fs::write(&path, text).is_ok()}));
    let server = MockServer::new().with_tool(publish);
    let site = Surecall::service(server.clone(), Ledger::memory())
        .tool("publish", Tool::write().verify(verifier).settle(Duration::from_millis(100)))
        .connect()
        .await?;
    let arguments = json!({"name": "health", "text": text, "revision": "v2"});

    server.once("publish", Script::result(json!({"content": []})));
    let claimed = site.call("publish", &arguments).await;
    assert_eq!(claimed.verdict().status, Status::Failed);

    let done = site.call("publish", &arguments).await;
    assert_eq!(done.verdict().status, Status::Verified);
    let evidence = done.verdict().verification.as_ref().ok_or("no evidence")?;
    println!(
        "{:10}  false success caught, then verified with {} confidence",
        evidence.method, evidence.confidence
    );
    Ok(())
}

/// Serves the published file as a web site would, and gives its URL.
async fn serve(root: std::path::PathBuf) -> std::io::Result<String> {
    let health = async move || {
        tokio::fs::read(root.join("health")).await.map_err(|_| axum::http::StatusCode::NOT_FOUND)
    };
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
    let url = format!("http://{}", listener.local_addr()?);
    tokio::spawn(
        axum::serve(listener, axum::Router::new().route("/health", axum::routing::get(health))).into_future(),
    );
    Ok(url)
}
