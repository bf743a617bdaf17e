//! Corporate proxies and private certificate roots. The environment sets both, so the client is a child.

use std::{
    env,
    net::SocketAddr,
    sync::{Arc, Mutex},
};

use surecall_health_core::{Evidence, Token};
use surecall_testkit::MockServer;
use surecall_transports::Http;
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader, copy_bidirectional},
    net::{TcpListener, TcpStream},
    process::Command,
};
use tokio_rustls::{
    TlsAcceptor,
    rustls::{ServerConfig, crypto::aws_lc_rs, pki_types::PrivateKeyDer},
};

use crate::support::*;

const TEST: &str = "networks::proxies_and_roots_come_from_the_environment";
const URL: &str = "SURECALL_TEST_URL";

async fn serve<F>(connection: impl Fn(TcpStream) -> F + Send + 'static) -> SocketAddr
where
    F: Future<Output = std::io::Result<(u64, u64)>> + Send + 'static,
{
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    tokio::spawn(async move {
        while let Ok((socket, _)) = listener.accept().await {
            tokio::spawn(connection(socket));
        }
    });
    address
}

/// Puts TLS in front of `desk`. Returns its address, and its certificate as PEM.
async fn with_tls(desk: &MockServer) -> (SocketAddr, String) {
    let plain: SocketAddr = desk.listen().await.replace("http://", "").replace("/mcp", "").parse().unwrap();
    let issued = rcgen::generate_simple_self_signed(["desk.invalid".into(), "127.0.0.1".into()]).unwrap();
    let key = PrivateKeyDer::try_from(issued.signing_key.serialize_der()).unwrap();
    let config = ServerConfig::builder_with_provider(aws_lc_rs::default_provider().into());
    let config = config.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
    let tls =
        TlsAcceptor::from(Arc::new(config.with_single_cert(vec![issued.cert.der().clone()], key).unwrap()));
    let address = serve(move |socket| {
        let accepting = tls.accept(socket);
        async move { copy_bidirectional(&mut accepting.await?, &mut TcpStream::connect(plain).await?).await }
    });
    (address.await, issued.cert.pem())
}

/// A proxy that tunnels every CONNECT to `target`, and notes what it could read.
async fn tunnel(target: SocketAddr, seen: Arc<Mutex<String>>) -> SocketAddr {
    serve(move |socket| {
        let seen = Arc::clone(&seen);
        async move {
            let (mut client, mut head) = (BufReader::new(socket), String::new());
            while client.read_line(&mut head).await? > "\r\n".len() {}
            seen.lock().unwrap().push_str(&head);
            client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await?;
            copy_bidirectional(&mut client, &mut TcpStream::connect(target).await?).await
        }
    })
    .await
}

#[tokio::test]
async fn proxies_and_roots_come_from_the_environment() {
    if let Ok(url) = env::var(URL) {
        let attempt = Http::new(&url).unwrap().send(echo().with_token(Token::bearer("s3cret"))).await;
        let cause = if let Evidence::Fault(fault) = &attempt.evidence { &*fault.cause } else { "" };
        return println!("{} {cause}", attempt.delivery);
    }
    let (desk, seen, dir) = (MockServer::help_desk(), Arc::default(), tempfile::tempdir().unwrap());
    let (server, root) = with_tls(&desk).await;
    let proxy = tunnel(server, Arc::clone(&seen)).await;
    let stranger = rcgen::generate_simple_self_signed([]).unwrap().cert.pem();
    let call = async |url: &str, root: &str| {
        let roots = dir.path().join("roots.pem");
        std::fs::write(&roots, root).unwrap();
        let mut client = Command::new(env::current_exe().unwrap());
        client.args(["--exact", TEST, "--nocapture"]).env_clear().env(URL, url);
        client.env("SSL_CERT_FILE", roots).env("HTTPS_PROXY", format!("http://{proxy}"));
        String::from_utf8(client.output().await.unwrap().stdout).unwrap()
    };

    assert!(call(&format!("https://{server}/mcp"), &root).await.contains("answered"));
    assert_eq!(*seen.lock().unwrap(), "", "loopback goes round the proxy");
    assert!(call("https://desk.invalid/mcp", &root).await.contains("answered"));
    let untrusted = call("https://desk.invalid/mcp", &stranger).await;
    assert!(untrusted.contains("not_sent") && untrusted.contains("certificate"), "{untrusted}");

    let seen = seen.lock().unwrap();
    assert!(seen.starts_with("CONNECT desk.invalid:443") && !seen.contains("s3cret"), "{seen}");
    assert_eq!(desk.calls("echo"), 2);
}
