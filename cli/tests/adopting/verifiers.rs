//! What verifiers take from the environment, which only a process of its own can vary.

use std::{
    io::{BufRead, BufReader, Write},
    net::TcpListener,
};

use crate::Home;

/// Calls a read that has the `verify` table, with one variable set, and expects it to be verified.
async fn assert_verified(verify: &str, variable: &str, value: &str) {
    let home = Home::new();
    let tool = "[servers.s.tools.t]\ncommand = ['true']\neffect = 'read'";
    home.write("surecall.toml", format!("{tool}\n[servers.s.tools.t.verify]\nsettle = '0s'\n{verify}"));
    let mut call = home.command(env!("CARGO_BIN_EXE_surecall"));
    let output = call.args(["call", "t", "{}", "--json"]).env(variable, value).output().await.unwrap();
    let printed = String::from_utf8_lossy(&output.stdout);
    assert!(printed.contains("\"verified\""), "{printed}{}", String::from_utf8_lossy(&output.stderr));
}

/// The URL of a server that answers one request with `status`.
fn answering(status: u16) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        let (mut stream, _) = listener.accept().unwrap();
        BufReader::new(&stream).lines().map(Result::unwrap).find(String::is_empty);
        write!(stream, "HTTP/1.1 {status} X\r\ncontent-length: 0\r\n\r\n").unwrap();
    });
    url
}

#[tokio::test]
async fn a_command_does_not_get_the_secrets_that_init_has_moved() {
    let is_unset = r#"command = ['sh', '-c', 'test -z "$SURECALL_S_ARG_1"']"#;
    assert_verified(is_unset, "SURECALL_S_ARG_1", "hunter2").await;
}

#[tokio::test]
async fn a_look_at_loopback_does_not_go_through_a_proxy() {
    assert_verified(&format!("http = '{}'", answering(200)), "HTTP_PROXY", &answering(502)).await;
}
