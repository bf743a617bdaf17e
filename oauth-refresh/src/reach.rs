//! Which addresses a server's metadata may send us to.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use serde::{Deserialize, Serialize};
use url::Url;

use crate::Error;

/// How far inside an address lies. A server may point outwards, and never further in than it is itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Reach {
    Public,
    Private,
    Loopback,
    /// Also link-local addresses, where clouds hand out a machine's own credentials. For what the user
    /// configured.
    Anywhere,
}

impl Reach {
    pub(crate) fn of(address: IpAddr) -> Self {
        match address.to_canonical() {
            IpAddr::V4(address) => Self::of_v4(address),
            IpAddr::V6(address) => Self::of_v6(address),
        }
    }

    fn of_v4(address: Ipv4Addr) -> Self {
        match address.octets() {
            [127, ..] => Self::Loopback,
            [0 | 224.., ..] | [169, 254, ..] | [192, 0, 0, _] | [100, 100, 100, 200] | [168, 63, 129, 16] => {
                Self::Anywhere
            }
            [100, 64..=127, ..] | [198, 18 | 19, ..] => Self::Private,
            _ if address.is_private() => Self::Private,
            _ => Self::Public,
        }
    }

    fn of_v6(address: Ipv6Addr) -> Self {
        let embedded = |high: u16, low: u16| Self::of_v4((u32::from(high) << 16 | u32::from(low)).into());
        match address.segments() {
            _ if address.is_loopback() => Self::Loopback,
            // NAT64 and 6to4 lead to the IPv4 address inside them.
            [0x64, 0xff9b, 0, 0, 0, 0, high, low] | [0x2002, high, low, ..] => embedded(high, low),
            [0xfd00, 0xec2, ..] => Self::Anywhere,
            [0xfc00..=0xfdff, ..] => Self::Private,
            [0x2000..=0x3fff, ..] => Self::Public,
            _ => Self::Anywhere,
        }
    }
}

pub(crate) fn is_loopback(url: &Url) -> bool {
    url.host().is_some_and(surecall_health_core::is_loopback)
}

/// Secrets travel over HTTPS, or stay on this machine.
pub(crate) fn require_secure(url: &Url) -> Result<(), Error> {
    if url.scheme() == "https" || (url.scheme() == "http" && is_loopback(url)) {
        return Ok(());
    }
    let (scheme, host) = (url.scheme(), url.host_str().unwrap_or_default());
    Err(Error::untrusted(format!(
        "{scheme}://{host} is neither HTTPS nor loopback, so it gets no credentials"
    )))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn addresses_are_placed_however_they_are_spelt() {
        let table: [(Reach, &[&str]); 4] = [
            (
                Reach::Public,
                &["203.0.113.7", "172.32.0.1", "100.128.0.1", "2001:db8::1", "64:ff9b::cb00:7107"],
            ),
            (
                Reach::Private,
                &["10.0.0.1", "172.16.0.1", "192.168.1.1", "100.64.0.1", "fd12::1", "::ffff:10.0.0.1"],
            ),
            (Reach::Loopback, &["127.0.0.1", "127.9.9.9", "::1", "::ffff:127.0.0.1", "2002:7f00:1::"]),
            (
                Reach::Anywhere,
                &["0.0.0.0", "169.254.1.1", "255.255.255.255", "::", "fe80::1", "64:ff9b::a9fe:101"],
            ),
        ];
        for (reach, addresses) in table {
            for address in addresses {
                assert_eq!(Reach::of(address.parse().unwrap()), reach, "{address}");
            }
        }
    }

    #[test]
    fn only_https_and_loopback_are_secure() {
        for (url, secure) in [
            ("https://auth.example/token", true),
            ("http://localhost:8080/", true),
            ("http://[::1]/", true),
            ("http://2130706433/", true),
            ("http://auth.example/token", false),
            ("http://localhost.auth.example/", false),
            ("http://127.0.0.1@auth.example/", false),
            ("file://localhost/etc/passwd", false),
            ("javascript:alert(1)", false),
        ] {
            assert_eq!(require_secure(&url.parse().unwrap()).is_ok(), secure, "{url}");
        }
    }
}
