//! Corporate proxies and private certificate roots. The environment sets both, so the client is a child.

use std::{
    env,
    net::SocketAddr,
    sync::{
        Arc, Mutex,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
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

/// Puts TLS in front of `url`. Returns its address, and its certificate as PEM.
async fn with_tls(url: &str, protocol: &str) -> (SocketAddr, String) {
    let plain: SocketAddr = url.replace("http://", "").replace("/mcp", "").parse().unwrap();
    let issued = rcgen::generate_simple_self_signed(["desk.invalid".into(), "127.0.0.1".into()]).unwrap();
    let key = PrivateKeyDer::try_from(issued.signing_key.serialize_der()).unwrap();
    let config = ServerConfig::builder_with_provider(aws_lc_rs::default_provider().into());
    let config = config.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
    let mut config = config.with_single_cert(vec![issued.cert.der().clone()], key).unwrap();
    config.alpn_protocols = vec![protocol.into()];
    let tls = TlsAcceptor::from(Arc::new(config));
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
        let token = Token::bearer("s3cret").filter(|_| url.starts_with("https"));
        let attempt = Http::new(&url).unwrap().send(echo().with_token(token)).await;
        let cause = if let Evidence::Fault(fault) = &attempt.evidence { &*fault.cause } else { "" };
        return println!("{} {cause}", attempt.delivery);
    }
    let (desk, seen, dir) = (MockServer::help_desk(), Arc::default(), tempfile::tempdir().unwrap());
    let (server, root) = with_tls(&desk.listen().await, "http/1.1").await;
    let proxy = tunnel(server, Arc::clone(&seen)).await;
    let stranger = rcgen::generate_simple_self_signed([]).unwrap().cert.pem();
    let call = async |url: &str, root: &str| {
        let roots = dir.path().join("roots.pem");
        std::fs::write(&roots, root).unwrap();
        let mut client = Command::new(env::current_exe().unwrap());
        client.args(["--exact", TEST, "--nocapture"]).env_clear().env(URL, url);
        client.env("SSL_CERT_FILE", roots);
        client.envs(["HTTPS_PROXY", "HTTP_PROXY"].map(|name| (name, format!("http://me:pass@{proxy}"))));
        String::from_utf8(client.output().await.unwrap().stdout).unwrap()
    };

    assert!(call(&format!("https://{server}/mcp"), &root).await.contains("answered"));
    assert_eq!(*seen.lock().unwrap(), "", "loopback goes round the proxy");
    assert!(call("https://desk.invalid/mcp", &root).await.contains("answered"));
    let untrusted = call("https://desk.invalid/mcp", &stranger).await;
    assert!(untrusted.contains("not_sent") && untrusted.contains("certificate"), "{untrusted}");

    let tunnelled = std::mem::take(&mut *seen.lock().unwrap());
    assert!(
        tunnelled.starts_with("CONNECT desk.invalid:443") && !tunnelled.contains("s3cret"),
        "{tunnelled}"
    );
    assert!(desk.log().iter().all(|request| request.header("proxy-authorization").is_none()));
    assert_eq!(desk.calls("echo"), 2);

    call("http://desk.invalid/mcp", &root).await;
    let forwarded = seen.lock().unwrap().clone();
    assert!(forwarded.starts_with("POST http://desk.invalid/mcp HTTP/1.1"), "{forwarded}");
    assert!([tunnelled, forwarded].iter().all(|head| head.contains("Basic bWU6cGFzcw==")));

    let mut plain = greeting_at("/").await;
    answering(post(&mut plain, "/", "tools/call"), serde_json::json!({})).create_async().await;
    let (only_h2, root) = with_tls(&plain.url(), "h2").await;
    let connections = Arc::new(AtomicUsize::new(0));
    let counted = Arc::clone(&connections);
    let relay = serve(move |mut socket| {
        counted.fetch_add(1, SeqCst);
        async move { copy_bidirectional(&mut socket, &mut TcpStream::connect(only_h2).await?).await }
    });
    assert!(call(&format!("https://{}/", relay.await), &root).await.contains("answered"));
    assert_eq!(connections.load(SeqCst), 1, "the handshake and the call share one");
}
