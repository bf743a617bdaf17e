//! Light clients for a proxy's two fronts. They share the cores with it, so they parse nothing.

use std::{collections::HashMap, sync::Arc};

use bytes::Bytes;
use futures_util::future::BoxFuture;
use http::{HeaderMap, HeaderValue, Method, Request, Response, Uri, header};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper_util::{
    client::legacy::{Client, connect::HttpConnector},
    rt::TokioExecutor,
};
use memchr::memmem;
use parking_lot::Mutex;
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    process::{Child, ChildStdin, ChildStdout},
    sync::{mpsc, oneshot},
};

use super::{Caller, REVISION, Wire, handshake, sequence_in, wrong_reply};
use crate::Result;

pub(super) struct Http {
    client: Client<HttpConnector, Full<Bytes>>,
    uri: Uri,
    headers: HeaderMap,
    wire: Wire,
}

impl Http {
    pub(super) async fn connect(uri: Uri, wire: Wire) -> Result<Self> {
        let mut connector = HttpConnector::new();
        connector.set_nodelay(true);
        let headers = HeaderMap::from_iter([
            (header::CONTENT_TYPE, HeaderValue::from_static("application/json")),
            (header::ACCEPT, HeaderValue::from_static("application/json, text/event-stream")),
        ]);
        let mut front =
            Self { client: Client::builder(TokioExecutor::new()).build(connector), uri, headers, wire };

        let [initialize, initialized] = handshake();
        let (head, body) = front.post(initialize).await?.into_parts();
        body.collect().await?;
        if let Some(session) = head.headers.get("mcp-session-id") {
            front.headers.insert("mcp-session-id", session.clone());
        }
        front.headers.insert("mcp-protocol-version", HeaderValue::from_static(REVISION));
        front.post(initialized).await?;
        Ok(front)
    }

    async fn post(&self, body: String) -> Result<Response<Incoming>> {
        let mut request = Request::builder().method(Method::POST).uri(self.uri.clone()).body(body.into())?;
        *request.headers_mut() = self.headers.clone();
        Ok(self.client.request(request).await?)
    }
}

impl Caller for Http {
    fn call(&self, sequence: u64) -> BoxFuture<'_, Result<()>> {
        Box::pin(async move {
            let reply = self.post(self.wire.request(sequence)).await?.collect().await?.to_bytes();
            self.wire.check(&reply, sequence)
        })
    }
}

pub(super) struct Stdio {
    requests: mpsc::UnboundedSender<String>,
    shared: Arc<Shared>,
}

struct Shared {
    wire: Wire,
    waiting: Mutex<HashMap<u64, oneshot::Sender<()>>>,
}

impl Stdio {
    pub(super) async fn connect(proxy: &mut Child, wire: Wire) -> Result<Self> {
        let (stdin, stdout) = proxy.stdin.take().zip(proxy.stdout.take()).ok_or("the proxy has no pipes")?;
        let mut stdout = BufReader::with_capacity(1 << 16, stdout);
        let (requests, queue) = mpsc::unbounded_channel();
        tokio::spawn(write(queue, stdin));

        let [initialize, initialized] = handshake();
        requests.send(initialize)?;
        stdout.read_line(&mut String::new()).await?;
        requests.send(initialized)?;

        let shared = Arc::new(Shared { wire, waiting: Mutex::default() });
        let reader = shared.clone();
        tokio::spawn(async move {
            if let Err(error) = reader.read(stdout).await {
                eprintln!("{error}");
            }
            reader.waiting.lock().clear();
        });
        Ok(Self { requests, shared })
    }
}

async fn write(mut queue: mpsc::UnboundedReceiver<String>, mut stdin: ChildStdin) -> Result<()> {
    let mut batch = Vec::new();
    while queue.recv_many(&mut batch, usize::MAX).await > 0 {
        stdin.write_all((batch.join("\n") + "\n").as_bytes()).await?;
        batch.clear();
    }
    Ok(())
}

impl Shared {
    async fn read(&self, mut stdout: BufReader<ChildStdout>) -> Result<()> {
        let mut line = Vec::new();
        while stdout.read_until(b'\n', &mut line).await? > 0 {
            match sequence_in(&line).and_then(|sequence| self.waiting.lock().remove_entry(&sequence)) {
                Some((sequence, caller)) => {
                    self.wire.check(&line, sequence)?;
                    caller.send(()).ok();
                }
                None if memmem::find(&line, br#""method":"notifications/"#).is_some() => {}
                None => return Err(wrong_reply(&line)),
            }
            line.clear();
        }
        Ok(())
    }
}

impl Caller for Stdio {
    fn call(&self, sequence: u64) -> BoxFuture<'_, Result<()>> {
        Box::pin(async move {
            let (checked, reply) = oneshot::channel();
            self.shared.waiting.lock().insert(sequence, checked);
            self.requests.send(self.shared.wire.request(sequence))?;
            reply.await.map_err(|_| "the proxy gave no right answer".into())
        })
    }
}
