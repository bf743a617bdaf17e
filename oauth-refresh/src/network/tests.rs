//! Names resolve from a table here, and nothing connects but to a mock on loopback.

use super::*;

fn network(server: &str, names: &[(&str, &[&str])]) -> (Network, Url) {
    let server = server.parse().unwrap();
    let network = Network::new(&server, &OAuth::new());
    for (name, addresses) in names {
        let addresses = addresses.iter().map(|it| it.parse().unwrap()).collect();
        network.addresses.0.lock().insert((*name).to_owned(), addresses);
    }
    (network, server)
}

#[tokio::test]
async fn metadata_may_point_outwards_only() {
    let names: &[(&str, &[&str])] = &[
        ("public.test", &["203.0.113.7"]),
        ("other.test", &["203.0.113.8"]),
        ("private.test", &["10.0.0.1"]),
        ("mixed.test", &["203.0.113.7", "10.0.0.1"]),
        ("proxied.test", &[]),
        ("localhost", &["127.0.0.1"]),
    ];
    for (server, target, allowed) in [
        ("https://public.test", "https://other.test", true),
        ("https://public.test", "https://private.test", false),
        ("https://public.test", "https://mixed.test", false),
        ("https://public.test", "https://10.0.0.1", false),
        ("https://public.test", "https://[::ffff:10.0.0.1]", false),
        ("https://public.test", "http://localhost", false),
        ("https://public.test", "http://other.test", false),
        ("https://mixed.test", "https://private.test", false),
        ("https://proxied.test", "https://private.test", false),
        ("https://private.test", "https://public.test", true),
        ("https://private.test", "https://10.0.0.2", true),
        ("https://private.test", "http://127.0.0.1", false),
        ("http://localhost", "https://private.test", true),
        ("http://localhost", "https://[fe80::1]", false),
    ] {
        let (network, url) = network(server, names);
        let vetted = network.vet(&target.parse().unwrap(), network.reach_of(&url).await).await;
        assert_eq!(vetted.is_ok(), allowed, "{server} to {target}");
    }
}

#[tokio::test]
async fn a_redirect_is_vetted_like_the_first_request() {
    let (mut first, mut inner) = (mockito::Server::new_async().await, mockito::Server::new_async().await);
    let redirect = first.mock("GET", "/").with_status(302).with_header("location", &inner.url()).create();
    let reached = inner.mock("GET", "/").expect(0).create();
    let (network, server) = network(&first.url(), &[]);

    let outcome = network.get(&server, Reach::Public).await;

    assert!(matches!(outcome, Err(Error::Untrusted(_))));
    redirect.assert();
    reached.assert();
}

#[tokio::test]
async fn the_connection_goes_to_the_address_that_was_vetted() {
    let mut mock = mockito::Server::new_async().await;
    let reached = mock.mock("GET", "/").expect(0).create();
    let url = format!("http://localhost:{}", mock.socket_address().port());
    let (network, server) = network(&url, &[("localhost", &[])]);

    assert!(matches!(network.get(&server, Reach::Public).await, Err(Error::Unavailable { .. })));
    reached.assert();
}
