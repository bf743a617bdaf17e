//! `surecall call` and the habits of the command line, through the real binary.

use std::process::Stdio;

use serde_json::{Value, json};
use surecall_testkit::{MockServer, Script};
use tempfile::TempDir;
use tokio::{io::AsyncWriteExt, process::Command};

struct Shell(TempDir);

struct Ran {
    code: i32,
    out: String,
    err: String,
}

impl Shell {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn command(&self, words: &[&str]) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_surecall"));
        command.args(words).current_dir(&self.0).env("SURECALL_STATE", self.0.path().join("state"));
        command.env_remove("SURECALL_CONFIG").stdin(Stdio::null());
        command
    }

    async fn run(&self, words: &[&str]) -> Ran {
        let output = self.command(words).output().await.unwrap();
        let [out, err] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        Ran { code: output.status.code().unwrap(), out, err }
    }
}

#[tokio::test]
async fn exit_code_and_ladder_tell_how_the_call_ended() {
    let pending = json!({"content": [], "_meta": {"approval_status": "pending"}});
    let rows = [
        (Script::answer(), 0, "✓ execution      passed"),
        (Script::tool_error("no \u{1b}[2Jqueue"), 1, r"no \u{1b}[2Jqueue"),
        (Script::reset(), 3, "✗ transport      failed"),
        (Script::result(pending), 4, "waiting (approval_pending)"),
    ];
    for (script, code, words) in rows {
        let server = MockServer::help_desk();
        server.once("refund", script);
        let ran = Shell::new().run(&["call", "refund", "--url", &server.listen().await]).await;
        assert!(ran.code == code && ran.out.contains(words), "exit {}: {}{}", ran.code, ran.out, ran.err);
    }
}

#[tokio::test]
async fn bad_input_names_its_cause() {
    let (shell, stopped) = (Shell::new(), MockServer::help_desk());
    let url = stopped.listen().await;
    stopped.stop().await;
    std::fs::write(shell.0.path().join("typo.toml"), "[servers.desk]\nurll = \"x\"").unwrap();
    let deep = format!("{}1{}", r#"{"a":"#.repeat(200), "}".repeat(200));
    let rows = [
        (&["call", "echo", "--url", &url][..], 1, "refused"),
        (&["call", "echo", "--", "surecall-no-such-program"], 1, "surecall-no-such-program"),
        (&["call", "echo", &deep, "--url", &url], 1, "deeper than 128"),
        (&["call", "echo", "{title: 1}", "--url", &url], 2, "not JSON: expected a key in double quotes"),
        (&["call", "echo", "```json\n{}\n```", "--url", &url], 2, "Markdown fence"),
        (&["call", "echo", "{“a”: 1}", "--url", &url], 2, "curly quotes"),
        (&["call", "echo", " ", "--url", &url], 2, "the arguments are empty"),
        (&["call", "echo", "[1]", "--url", &url], 2, "not a JSON object"),
        (&["call", "echo", "@missing.json", "--url", &url], 2, "cannot read missing.json"),
        (&["call", "echo", "--url", "desk.example/mcp"], 2, "http"),
        (
            &["call", "echo", "--config", "typo.toml"],
            2,
            "typo.toml: line 2: unknown key `urll`; did you mean `url`?",
        ),
        (&["call", "echo"], 2, "--url"),
    ];
    for (words, code, message) in rows {
        let ran = shell.run(words).await;
        let said = ran.out + &ran.err;
        assert!(ran.code == code && said.contains(message), "{words:?}: exit {}: {said}", ran.code);
    }
}

#[tokio::test]
async fn input_over_the_limit_is_refused_before_it_ends() {
    let (shell, desk) = (Shell::new(), MockServer::help_desk());
    let config = format!("[servers.desk]\nurl = '{}'\nmax_message_size = '4 KiB'", desk.listen().await);
    std::fs::write(shell.0.path().join("small.toml"), config).unwrap();
    let mut call = shell.command(&["call", "refund", "-", "--config", "small.toml"]);
    let mut call = call.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let mut open = call.stdin.take().unwrap();
    open.write_all(&[b' '; 9000]).await.unwrap();

    let output = call.wait_with_output().await.unwrap();
    let said = String::from_utf8(output.stdout).unwrap();
    assert!(output.status.code() == Some(1) && said.contains("over the limit of 4096 bytes"), "{said}");
    assert_eq!(desk.calls("refund"), 0);
}

#[tokio::test]
async fn doubt_outlives_the_process_and_a_heard_success_does_not() {
    let (shell, server) = (Shell::new(), MockServer::help_desk());
    let url = server.listen().await;
    let call = async |order: &str| {
        let ran = shell
            .run(&["call", "refund", &format!(r#"{{"order": {order}}}"#), "--json", "--url", &url])
            .await;
        serde_json::from_str::<Value>(&ran.out).unwrap()
    };
    server.once("refund", Script::reset().after_commit());
    let (first, second) = (call("9007199254740993").await, call("9007199254740993").await);
    assert_eq!((&second["status"], &second["operation"]), (&json!("uncertain"), &first["operation"]));
    for _ in 0..2 {
        assert!(call("9007199254740992").await["result"].is_object());
    }
    assert_eq!(server.effects("refund"), 3);
}

#[tokio::test]
async fn success_that_nobody_could_read_is_given_to_the_repeat() {
    let (shell, server) = (Shell::new(), MockServer::help_desk());
    let words = ["call", "refund", "--url", &server.listen().await];
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    assert!(shell.command(&words).stdout(writer).status().await.unwrap().success());
    assert!(shell.run(&words).await.out.contains("this one was not sent"));
    assert_eq!(server.effects("refund"), 1);
}

#[tokio::test]
async fn every_command_shows_an_example_and_completes() {
    let shell = Shell::new();
    let completions = shell.run(&["completions", "bash"]).await.out;
    let mut commands = vec![Vec::new()];
    while let Some(command) = commands.pop() {
        let words: Vec<_> = command.iter().map(String::as_str).chain(["--help"]).collect();
        let help = shell.run(&words).await.out;
        assert!(help.contains("Example"), "{words:?} has no example");
        assert!(command.iter().all(|word| completions.contains(word)), "{words:?} is not completed");
        let listed =
            help.lines().skip_while(|line| *line != "Commands:").skip(1).take_while(|line| !line.is_empty());
        let names = listed.filter_map(|line| line.split_whitespace().next()).filter(|name| *name != "help");
        commands.extend(names.map(|name| [command.clone(), vec![name.to_owned()]].concat()));
    }
}
