//! The mock help desk as a program: on stdio, or with `--http` on a loopback port.

use std::process::ExitCode;

use surecall_testkit::MockServer;

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    let desk = MockServer::help_desk();
    match std::env::args_os().nth(1) {
        None => desk.serve_stdio().await,
        Some(flag) if flag == "--http" => {
            println!("{}", desk.listen().await);
            std::future::pending().await
        }
        Some(_) => {
            eprintln!("usage: surecall-mock [--http]");
            return ExitCode::from(2);
        }
    }
    ExitCode::SUCCESS
}
