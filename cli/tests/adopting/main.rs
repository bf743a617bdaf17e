//! `init`, `doctor` and `schema`, in a home folder of their own.

#![cfg(unix)]

mod doctor;
mod init;
mod verifiers;

use std::{fs, path::PathBuf};

use serde_json::Value;
use tempfile::TempDir;
use tokio::process::Command;

/// A home folder, with a project in it.
struct Home(TempDir);

struct Ran {
    code: i32,
    out: String,
    err: String,
}

impl Home {
    fn new() -> Self {
        let home = Self(tempfile::tempdir().unwrap());
        fs::create_dir(home.path("")).unwrap();
        home
    }

    fn path(&self, in_project: &str) -> PathBuf {
        self.0.path().canonicalize().unwrap().join("project").join(in_project)
    }

    fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content).unwrap();
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    /// `program` in the project, with no variable that could lead it to the real user's files.
    fn command(&self, program: &str) -> Command {
        let mut command = Command::new(program);
        command.current_dir(self.path("")).env_clear().env("HOME", self.0.path());
        command.env("PATH", std::env::var_os("PATH").unwrap());
        command
    }

    async fn run(&self, arguments: &[&str]) -> Ran {
        let output = self.command(env!("CARGO_BIN_EXE_surecall")).args(arguments).output().await.unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Ran { code: output.status.code().unwrap(), out: text(output.stdout), err: text(output.stderr) }
    }
}

impl Ran {
    #[track_caller]
    fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, code, "{}{}", self.out, self.err);
        self
    }

    #[track_caller]
    fn says(self, text: &str) -> Self {
        assert!(
            self.out.contains(text) || self.err.contains(text),
            "no {text:?} in:\n{}{}",
            self.out,
            self.err
        );
        self
    }

    fn json(&self) -> Value {
        serde_json::from_str(&self.out).unwrap()
    }
}

#[tokio::test]
async fn the_schema_knows_the_keys_and_refuses_others() {
    let schema = Home::new().run(&["schema"]).await.exits(0).json();
    let verify = &schema["$defs"]["Verify"];
    assert!(verify["properties"]["absent_is_final"]["description"].is_string());
    assert_eq!(
        (&schema["additionalProperties"], &verify["additionalProperties"]),
        (&false.into(), &false.into())
    );
}
