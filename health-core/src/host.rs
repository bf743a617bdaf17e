//! Which hosts a secret may reach in the clear.

use url::Host;

/// Whether `host` is this machine, by its text alone: a name that only resolves to it does not count.
///
/// ```
/// assert!(surecall_health_core::is_loopback(url::Host::parse("[::1]")?));
/// assert!(!surecall_health_core::is_loopback(url::Host::parse("localhost.example")?));
/// # Ok::<(), url::ParseError>(())
/// ```
pub fn is_loopback(host: Host<impl AsRef<str>>) -> bool {
    match host {
        Host::Domain(name) => name.as_ref() == "localhost",
        Host::Ipv4(address) => address.is_loopback(),
        Host::Ipv6(address) => address.to_canonical().is_loopback(),
    }
}
