//! `surecall login` and `logout`, with the real binary.

use std::process::{Output, Stdio};

use serde_json::{Value, json};
use surecall_testkit::{Client, MockOAuth, MockServer};
use tempfile::TempDir;
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines},
    process::{Child, ChildStderr, Command},
};

struct World {
    oauth: MockOAuth,
    url: String,
    folder: TempDir,
}

struct Login {
    child: Child,
    prompts: Lines<BufReader<ChildStderr>>,
    link: String,
}

impl World {
    async fn new() -> Self {
        let oauth = MockOAuth::start().await;
        let url = MockServer::help_desk().protected_by(&oauth).listen().await.to_string();
        Self { oauth, url, folder: tempfile::tempdir().unwrap() }
    }

    fn configure(&self, settings: &str) {
        let text = format!("[servers.desk]\nurl = \"{}\"\n{settings}", self.url);
        std::fs::write(self.folder.path().join("surecall.toml"), text).unwrap();
    }

    fn command(&self, words: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_surecall"));
        command.args(words).current_dir(&self.folder).env("SURECALL_STATE", self.folder.path().join("state"));
        command.kill_on_drop(true);
        command
    }

    async fn login(&self, words: &[&str]) -> Login {
        let mut command = self.command(words);
        command.arg("--no-browser").stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = command.spawn().unwrap();
        let prompts = BufReader::new(child.stderr.take().unwrap()).lines();
        let mut login = Login { child, prompts, link: String::new() };
        login.link = login.prompt("/authorize").await;
        login
    }
}

impl Login {
    async fn prompt(&mut self, wanted: &str) -> String {
        loop {
            let line = self.prompts.next_line().await.unwrap().expect("the command ended first");
            if line.contains(wanted) {
                return line.trim().to_owned();
            }
        }
    }

    async fn paste(&mut self, text: &str) {
        self.child.stdin.as_mut().unwrap().write_all(text.as_bytes()).await.unwrap();
    }

    async fn redirect(&self) -> String {
        let browser = reqwest::Client::builder().no_proxy().redirect(reqwest::redirect::Policy::none());
        let response = browser.build().unwrap().get(&self.link).send().await.unwrap();
        response.headers()["location"].to_str().unwrap().to_owned()
    }

    async fn finish_in_browser(self) -> Output {
        reqwest::Client::builder().no_proxy().build().unwrap().get(&self.link).send().await.unwrap();
        self.child.wait_with_output().await.unwrap()
    }
}

async fn code(client: &mut Client) -> Value {
    client.call("echo", json!({})).await.verdict()["code"].clone()
}

#[tokio::test]
async fn a_proxy_starts_unsigned_names_the_command_and_recovers_without_a_restart() {
    let world = World::new().await;
    let mut client = Client::connect(&mut world.command(&["proxy", "--url", &world.url])).await;
    let refused = client.call("echo", json!({})).await;
    assert!(refused.text().contains(&format!("`surecall login --url {}`", world.url)), "{}", refused.line);

    let login = world.login(&["login", "--url", &world.url]).await;
    assert_eq!(code(&mut client).await, "sign_in_pending");
    assert!(login.finish_in_browser().await.status.success());
    assert_eq!(code(&mut client).await, Value::Null);

    assert!(world.command(&["logout", &world.url]).output().await.unwrap().status.success());
    let signed_out = async {
        while code(&mut client).await != "invalid_token" {
            tokio::time::sleep(std::time::Duration::from_millis(100)).await;
        }
    };
    tokio::time::timeout(std::time::Duration::from_secs(60), signed_out).await.unwrap();
}

#[tokio::test]
async fn a_wrong_paste_can_be_corrected() {
    let world = World::new().await;
    world.configure("");
    let mut login = world.login(&["login", "desk", "--scope", "tickets", "--json"]).await;

    login.paste(&format!("{}\n", login.link)).await;
    login.prompt("not where this sign-in ended").await;
    let redirect = login.redirect().await;
    login.paste(&format!("  '{}'\r\n", redirect.trim_start_matches("http://"))).await;

    let signed_in: Value =
        serde_json::from_slice(&login.child.wait_with_output().await.unwrap().stdout).unwrap();
    assert_eq!(signed_in, json!({"server": "desk", "scope": "tickets", "expires_at": null, "renews": true}));
    assert!(world.command(&["call", "echo"]).output().await.unwrap().status.success());
}

#[tokio::test]
async fn a_login_that_is_killed_keeps_nobody_waiting() {
    let world = World::new().await;
    world.configure("");
    let exit = async || world.command(&["call", "echo"]).output().await.unwrap().status.code();
    let mut login = world.login(&["login"]).await;
    assert_eq!(exit().await, Some(4));

    login.child.kill().await.unwrap();

    assert_eq!(exit().await, Some(1));
}

#[tokio::test]
async fn tokens_and_headers_come_from_the_environment() {
    for (settings, prefix) in
        [("bearer_token_env = 'KEY'", ""), ("headers_env.Authorization = 'KEY'", "Bearer ")]
    {
        let world = World::new().await;
        world.configure(settings);
        let key = format!("{prefix}{}\n", world.oauth.issue("").access);

        let called = world.command(&["call", "echo"]).env("KEY", &key).output().await.unwrap();
        let login = world.command(&["login", "--no-browser"]).env("KEY", &key).output().await.unwrap();
        let unset = world.command(&["call", "echo"]).env_remove("KEY").output().await.unwrap();

        assert_eq!(
            [&called, &login, &unset].map(|it| it.status.code()),
            [Some(0), Some(2), Some(2)],
            "{settings}"
        );
        assert!(String::from_utf8_lossy(&unset.stderr).contains("KEY, which is not set"));
    }
}
