//! A reader's machine: a home folder, a config, an MCP client and a mock help desk.

use std::{
    fs,
    process::{Output, Stdio},
};

use serde_json::{Value, json};
use surecall_testkit::{Client, MockServer, Script};
use tempfile::TempDir;
use tokio::process::Command;

use crate::{Checked, ensure, pages::DESK};

const CONFIG: &str = r#"
[servers.desk]
url = "https://desk.example/mcp"

[servers.desk.tools.create_ticket.verify]
tool = "find_ticket"
arguments = { title = "{/arguments/title}" }
expect = { "/structuredContent/found" = true }
settle = "10ms"

[[approvals]]
server = "desk"
tools = ["refund"]
"#;

pub(crate) struct Site {
    home: TempDir,
    server: MockServer,
    url: String,
}

impl Site {
    pub(crate) async fn new() -> Self {
        let (home, server) = (tempfile::tempdir().unwrap(), MockServer::help_desk());
        let url = server.listen().await;
        fs::write(home.path().join("surecall.toml"), CONFIG.replace(DESK, &url)).unwrap();
        let client = json!({"mcpServers": {"desk": {"type": "http", "url": url}}});
        fs::write(home.path().join(".claude.json"), client.to_string()).unwrap();
        Self { home, server, url }
    }

    /// Runs surecall with the mock in place of any server, and gives what it printed. A proxy gets a call.
    pub(crate) async fn run(&self, arguments: &[String], exit: i32) -> Checked<String> {
        let mut words = Vec::new();
        for word in arguments {
            match &**word {
                "--" => {
                    words.push(word.clone());
                    words.extend(self.server.command().await);
                    break;
                }
                "ID" => words.push(self.id_among(&arguments[0]).await?),
                DESK => words.push(self.url.clone()),
                _ if word.contains("://") => return Err(format!("no mock stands in for {word}").into()),
                _ => words.push(word.clone()),
            }
        }
        if words[0] == "proxy" && !words.iter().any(|word| word == "--new-token") {
            self.parse(&words).await?;
            let answer = Client::connect(&mut self.surecall(&words)).await.call("echo", json!({})).await;
            return ensure(answer.verdict()["status"] == "unverified", &answer.line).map(|()| answer.line);
        }
        let output = self.surecall(&words).output().await?;
        let (code, printed) = (output.status.code().unwrap_or(-1), said(&output));
        ensure(code == exit, format!("it exits with {code}: {printed}"))?;
        Ok(printed)
    }

    /// Has the real parser take the arguments. A config that is not there then stops the command.
    pub(crate) async fn parse(&self, arguments: &[String]) -> Checked {
        let mut words = arguments.to_vec();
        if words.first().is_some_and(|command| command == "state") {
            // It reads no config, and stops at the folder that it is to copy.
            let said = said(&self.surecall(&words).output().await?);
            return ensure(said.contains("no state"), said);
        }
        if let Some(option) = words.iter().position(|word| word == "--config") {
            words.drain(option..=option + 1);
        }
        let said = said(&self.surecall(&words).env("SURECALL_CONFIG", "missing.toml").output().await?);
        ensure(said.contains("cannot read missing.toml"), said)
    }

    pub(crate) async fn help(&self, arguments: &[String]) -> Checked<String> {
        let output = self.surecall(arguments).arg("--help").output().await?;
        ensure(output.status.success(), said(&output))?;
        Ok(said(&output))
    }

    /// The id of something that `surecall WHAT list` shows. If it shows nothing, a call sees to that.
    async fn id_among(&self, what: &str) -> Checked<String> {
        let first = async || -> Checked<Option<String>> {
            let listed = self.surecall(&[what, "list", "--json"]).output().await?;
            Ok(serde_json::from_slice::<Value>(&listed.stdout)?[0]["id"].as_str().map(Into::into))
        };
        if first().await?.is_none() {
            let tool = if what == "approvals" { "refund" } else { "create_ticket" };
            if what != "approvals" {
                self.server.once(tool, Script::reset());
            }
            let arguments = json!({"title": self.server.log().len().to_string()}).to_string();
            self.surecall(&["call", tool, &arguments]).output().await?;
        }
        Ok(first().await?.ok_or("there is nothing for ID to stand for")?)
    }

    fn surecall(&self, arguments: &[impl AsRef<std::ffi::OsStr>]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_surecall"));
        // With no other variable, `init` finds none of the real clients of whoever runs the test.
        command.env_clear().env("HOME", self.home.path()).env("PATH", std::env::var_os("PATH").unwrap());
        command.args(arguments).current_dir(&self.home).stdin(Stdio::null());
        command
    }
}

fn said(output: &Output) -> String {
    String::from_utf8_lossy(&[&output.stdout[..], &output.stderr].concat()).into_owned()
}
