//! The HTTP client that is used unless the settings supply one.

use std::time::Duration;

use http::{Request, Response};
use url::Url;

use super::{Want, addresses::Addresses, host};
use crate::{Error, reach::is_loopback};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const LARGEST_BODY: usize = 1 << 20;

/// Sends `request` once, to the addresses that were vetted, and reads the reply in bounded memory.
pub(super) async fn send(
    addresses: &Addresses,
    url: &Url,
    request: Request<Vec<u8>>,
    want: Want,
) -> Result<Response<Vec<u8>>, Error> {
    let failed = |problem: String, error: reqwest::Error| Error::caused(problem, error.without_url());
    let client = client(addresses, url)
        .map_err(|error| failed("TLS cannot be set up; check the root certificates".into(), error))?;
    let host = host(url);
    let sent = async { client.execute(request.try_into()?).await };
    let mut response = sent.await.map_err(|error| failed(format!("{host} cannot be reached"), error))?;

    let mut whole = Response::new(Vec::new());
    *whole.status_mut() = response.status();
    *whole.headers_mut() = response.headers().clone();
    let broken = |error| failed(format!("the reply from {host} broke off"), error);
    while want == Want::Body
        && let Some(chunk) = response.chunk().await.map_err(broken)?
    {
        if whole.body().len() + chunk.len() > LARGEST_BODY {
            return Err(Error::unavailable(format!("the reply from {host} is over 1 MiB")));
        }
        whole.body_mut().extend_from_slice(&chunk);
    }
    Ok(whole)
}

/// A refresh token that is sent twice can end the whole grant. So reqwest neither retries nor redirects, and
/// each request has a client of its own, with no pooled connection that could have gone stale.
fn client(addresses: &Addresses, url: &Url) -> reqwest::Result<reqwest::Client> {
    let mut builder = reqwest::Client::builder()
        .redirect(reqwest::redirect::Policy::none())
        .retry(reqwest::retry::never())
        .connect_timeout(CONNECT_TIMEOUT)
        .dns_resolver(addresses.clone());
    if is_loopback(url) {
        // A proxy has another loopback, and would see the secrets in the clear.
        builder = builder.no_proxy();
    }
    if url.scheme() == "http" {
        builder = builder.tls_certs_only([]);
    }
    builder.build()
}
