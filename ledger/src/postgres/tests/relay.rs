//! A stretch of network between a ledger and the test server, which a test can break.

use std::{io, sync::Arc};

use parking_lot::Mutex;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream},
    task::JoinSet,
};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Link {
    Up,
    Down,
    /// Cuts a connection in place of confirming that its insert is committed.
    LosingCommits,
}

pub(super) struct Relay {
    url: String,
    state: Arc<Mutex<(Link, JoinSet<io::Result<()>>)>>,
}

impl Relay {
    pub(super) async fn start(url: &str) -> Self {
        let server = url.split(['@', '/']).nth(3).expect("a URL with a user, a host and a port").to_owned();
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = url.replace(&server, &listener.local_addr().unwrap().to_string());
        let state = Arc::new(Mutex::new((Link::Up, JoinSet::new())));
        let shared = state.clone();
        tokio::spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                let (link, connections) = &mut *shared.lock();
                if *link != Link::Down {
                    connections.spawn(carry(client, server.clone(), *link));
                }
            }
        });
        Self { url, state }
    }

    pub(super) fn url(&self) -> String {
        self.url.clone()
    }

    /// Changes the link, and cuts every connection that is open.
    pub(super) fn set(&self, link: Link) {
        *self.state.lock() = (link, JoinSet::new());
    }
}

async fn carry(mut client: TcpStream, server: String, link: Link) -> io::Result<()> {
    let mut server = TcpStream::connect(server).await?;
    client.set_nodelay(true).and(server.set_nodelay(true))?;
    let ((mut requests, mut to_client), (mut replies, mut to_server)) = (client.split(), server.split());
    let back = async {
        let (mut chunk, mut has_written) = (Vec::new(), false);
        while replies.read_buf(&mut chunk).await? > 0 {
            let text = String::from_utf8_lossy(&chunk);
            has_written |= text.contains("INSERT");
            if link == Link::LosingCommits && has_written && text.contains("COMMIT") {
                break;
            }
            to_client.write_all(&chunk).await?;
            chunk.clear();
        }
        Ok(())
    };
    tokio::select! {
        result = tokio::io::copy(&mut requests, &mut to_server) => result.map(drop),
        result = back => result,
    }
}
