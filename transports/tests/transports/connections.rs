//! When a connection is used again, and when it is closed.

use std::{sync::Arc, time::Duration};

use futures_util::future::join_all;
use parking_lot::Mutex;
use surecall_testkit::MockServer;
use surecall_transports::Http;
use tokio::{
    io::copy_bidirectional,
    net::{TcpListener, TcpStream},
    task::JoinHandle,
};

use crate::support::*;

/// A task for each connection that was made, which ends with it.
type Connections = Arc<Mutex<Vec<JoinHandle<()>>>>;

async fn relayed(desk: &MockServer) -> (Http, Connections) {
    let address = desk.listen().await.replace("http://", "").replace("/mcp", "");
    let (relay, connections) = (TcpListener::bind("127.0.0.1:0").await.unwrap(), Connections::default());
    let transport = Http::new(&format!("http://{}/mcp?a=b#c", relay.local_addr().unwrap())).unwrap();
    let made = Arc::clone(&connections);
    tokio::spawn(async move {
        while let Ok((mut client, _)) = relay.accept().await {
            let mut server = TcpStream::connect(&address).await.unwrap();
            made.lock()
                .push(tokio::spawn(async move { _ = copy_bidirectional(&mut client, &mut server).await }));
        }
    });
    (transport, connections)
}

#[tokio::test]
async fn connections_are_reused_while_busy_and_closed_once_idle() {
    for desk in [MockServer::help_desk(), MockServer::help_desk().with_event_streams()] {
        let (transport, connections) = relayed(&desk).await;
        for _ in 0..20 {
            transport.send(echo()).await.result();
        }
        let busy = std::mem::take(&mut *connections.lock());
        assert!(busy.len() < 10, "{} connections", busy.len());
        in_time(join_all(busy)).await;
        transport.send(create()).await.result();
        assert_eq!(connections.lock().len(), 1);
    }
}

#[tokio::test]
async fn a_write_passes_over_the_connections_that_the_server_has_closed() {
    let desk = MockServer::help_desk();
    let (transport, connections) = relayed(&desk).await;
    join_all([(); 4].map(|()| transport.send(echo()))).await;
    connections.lock().iter().for_each(JoinHandle::abort);
    tokio::time::sleep(Duration::from_millis(200)).await;
    transport.send(create()).await.result();
    assert_eq!(desk.effects("create_ticket"), 1);
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn calls_share_a_connection_while_no_other_can_be_made() {
    let desk = MockServer::help_desk();
    let address = desk.listen().await.replace("http://", "").replace("/mcp", "");
    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let relay = socket.listen(0).unwrap();
    let relay_address = relay.local_addr().unwrap();
    let transport = Http::new(&format!("http://{relay_address}/mcp")).unwrap();
    tokio::spawn(async move {
        let (mut client, _) = relay.accept().await.unwrap();
        // With this in its queue, the system leaves further connections unanswered.
        let _queued = TcpStream::connect(relay_address).await.unwrap();
        copy_bidirectional(&mut client, &mut TcpStream::connect(&address).await.unwrap()).await
    });
    for attempt in in_time(join_all([(); 5].map(|()| transport.send(create())))).await {
        attempt.result();
    }
    assert_eq!(desk.effects("create_ticket"), 5);
}
