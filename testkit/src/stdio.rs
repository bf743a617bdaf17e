//! The mock server on stdio.

use http::HeaderMap;
use surecall_health_core::{Json, Message};
use tokio::{
    io::{AsyncBufReadExt, AsyncRead, AsyncWrite, AsyncWriteExt, BufReader},
    sync::mpsc,
};

use crate::{MockServer, Script, http::bind_loopback, play::Part, script::Ending};

/// The line by which the bridge says that its stdin has closed: bash cannot half-close a socket.
const END_OF_INPUT: &str = "\u{4}";

/// Joins stdin and stdout to the loopback port `$1`, and exits when the other end closes.
const BRIDGE: &str =
    r"exec 3<>/dev/tcp/127.0.0.1/$1; { cat; printf '\n\004\n'; } <&0 >&3 2>/dev/null & exec cat <&3";

impl MockServer {
    /// A program and its arguments that run this server as a child process on stdio.
    ///
    /// The child is only a bridge, in `bash`, to the server in this process. So scripts work on it, and the
    /// counters outlive it. Each start of the command is one more connection.
    pub async fn command(&self) -> Vec<String> {
        let listener = bind_loopback().await;
        let port = listener.local_addr().expect("a bound socket has an address").port();
        let server = self.clone();
        tokio::spawn(async move {
            while let Ok((socket, _)) = listener.accept().await {
                let _ = socket.set_nodelay(true);
                let (server, (input, output)) = (server.clone(), socket.into_split());
                tokio::spawn(async move { server.serve_lines(input, output).await });
            }
        });
        ["bash", "-c", BRIDGE, "surecall-mock", &port.to_string()].map(String::from).into()
    }

    /// Serves this process's stdin and stdout until the client leaves, or a script resets.
    pub async fn serve_stdio(&self) {
        self.serve_lines(tokio::io::stdin(), tokio::io::stdout()).await;
    }

    /// Serves one client over any pair of byte streams, a message a line.
    async fn serve_lines(&self, input: impl AsyncRead + Unpin, mut output: impl AsyncWrite + Unpin) {
        let (out, mut parts) = mpsc::unbounded_channel();
        self.subscribe(out.clone());
        let read = async {
            let mut lines = BufReader::new(input).lines();
            while let Ok(Some(line)) = lines.next_line().await {
                match line.trim() {
                    "" => {}
                    END_OF_INPUT => break,
                    _ => self.take_line(line, &out),
                }
            }
            // Lets the answers that are ready go out first.
            tokio::task::yield_now().await;
            let _ = out.send(Part::Reset);
            std::future::pending().await
        };
        let write = async {
            loop {
                let bytes = match parts.recv().await {
                    Some(Part::Message(message)) => (message.to_line() + "\n").into(),
                    Some(Part::Raw(bytes)) => bytes,
                    Some(Part::Http(_) | Part::Reset) | None => break,
                };
                if output.write_all(&bytes).await.and(output.flush().await).is_err() {
                    break;
                }
            }
        };
        tokio::select! { () = read => {}, () = write => {} }
    }

    fn take_line(&self, line: String, out: &crate::play::Outlet) {
        match Message::parse(line) {
            Ok(message) => self.receive(message, HeaderMap::new(), out.clone(), |request| {
                let refusal = self.wrong_revision(request);
                if refusal.is_none() && request.method == "initialize" {
                    self.state.change(|state| state.sessions_opened += 1);
                }
                refusal.map(|error| Script::ending(Ending::Canned(Err(error))))
            }),
            Err(invalid) => {
                let (answer, id) = (Err(invalid.to_error()), invalid.id.unwrap_or(Json::NULL));
                let _ = out.send(Part::Message(Message::Response { id, answer }));
            }
        }
    }
}
