//! A help desk, and a config that names it.

use serde_json::{Value, json};
use surecall_testkit::{Client, MockServer};
use tempfile::TempDir;
use tokio::process::Command;

pub(crate) const MODERN: &str = "2026-07-28";

pub(crate) struct Site {
    pub(crate) desk: MockServer,
    pub(crate) url: String,
    pub(crate) folder: TempDir,
}

impl Site {
    pub(crate) async fn new(settings: &str) -> Self {
        Self::of(MockServer::help_desk(), settings).await
    }

    pub(crate) async fn of(desk: MockServer, settings: &str) -> Self {
        let site = Self { url: desk.listen().await, desk, folder: tempfile::tempdir().unwrap() };
        site.configure(settings);
        site
    }

    /// Writes the config. The `settings` follow `[servers.desk]`.
    pub(crate) fn configure(&self, settings: &str) {
        self.write(&format!("[servers.desk]\nurl = '{}'\n{settings}", self.url));
    }

    pub(crate) fn write(&self, config: &str) {
        std::fs::write(self.folder.path().join("surecall.toml"), format!("state = 'state'\n{config}"))
            .unwrap();
    }

    pub(crate) fn proxy(&self) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_surecall"));
        command.args(["proxy", "--config", "surecall.toml"]).current_dir(&self.folder).kill_on_drop(true);
        command
    }

    /// What another command prints about this site.
    pub(crate) async fn run(&self, words: impl IntoIterator<Item = &str>) -> String {
        let mut command = Command::new(env!("CARGO_BIN_EXE_surecall"));
        String::from_utf8(command.args(words).current_dir(&self.folder).output().await.unwrap().stdout)
            .unwrap()
    }

    pub(crate) async fn connect(&self) -> Client {
        Client::connect(&mut self.proxy()).await
    }

    /// A legacy client that can show forms.
    pub(crate) async fn connect_with_forms(&self) -> Client {
        let client = Client::spawn(&mut self.proxy());
        client.initialize("2025-11-25", json!({"elicitation": {}})).await;
        client
    }
}

pub(crate) fn ticket() -> Value {
    json!({"title": "Printer jams"})
}

pub(crate) fn create_ticket() -> Value {
    json!({"name": "create_ticket", "arguments": ticket()})
}

/// These params as a modern client that can show forms writes them.
pub(crate) fn modern(mut params: Value) -> Value {
    params["_meta"]["io.modelcontextprotocol/protocolVersion"] = MODERN.into();
    params["_meta"]["io.modelcontextprotocol/clientCapabilities"] = json!({"elicitation": {}});
    params
}
