//! What a `postgres://` URL says: the driver's settings, the schema, and whom TLS trusts.

use std::{env, io, net::IpAddr, path::PathBuf, str::FromStr, sync::Arc};

use percent_encoding::percent_decode_str;
use rustls::{
    ClientConfig, RootCertStore,
    crypto::aws_lc_rs,
    pki_types::{CertificateDer, pem::PemObject},
};
use tokio_postgres::config::{Config, Host, SslMode};
use tokio_postgres_rustls::MakeRustlsConnect;

use crate::error::{LedgerError, Result};

pub(super) struct Settings {
    pub(super) config: Config,
    /// Safe to write into SQL as it is.
    pub(super) schema: String,
    roots: Option<PathBuf>,
}

impl FromStr for Settings {
    type Err = LedgerError;

    fn from_str(url: &str) -> Result<Self> {
        let (address, query) = url.trim().split_once('?').unwrap_or((url.trim(), ""));
        let (mut schema, mut mode, mut roots, mut others) = ("surecall", None, None, Vec::new());
        for pair in query.split('&').filter(|pair| !pair.is_empty()) {
            match pair.split_once('=') {
                Some(("schema", name)) => schema = name,
                Some(("sslmode", name)) => mode = Some(ssl_mode(name)?),
                Some(("sslrootcert", "system")) => roots = None,
                Some(("sslrootcert", path)) => roots = Some(percent_decode_str(path).decode_utf8_lossy()),
                _ => others.push(pair),
            }
        }
        let is_plain = |byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_');
        if !(1..64).contains(&schema.len()) || !schema.bytes().all(is_plain) {
            return Err(LedgerError::Setting(
                "`schema` in the state's URL takes up to 63 of a-z, 0-9 and `_`",
            ));
        }

        // The driver's message can quote a piece of the password.
        let mut config: Config = format!("{address}?{}", others.join("&")).parse().map_err(|_| {
            LedgerError::Setting(
                "the state's URL is malformed or has an unknown option; write it as \
                 postgres://USER:PASSWORD@HOST:PORT/DATABASE, with the password percent-encoded",
            )
        })?;
        let is_local =
            config.get_hosts().iter().all(is_local) && config.get_hostaddrs().iter().all(IpAddr::is_loopback);
        config.ssl_mode(mode.unwrap_or(if is_local && roots.is_none() {
            SslMode::Disable
        } else {
            SslMode::Require
        }));
        if let (None, Ok(password)) = (config.get_password(), env::var("PGPASSWORD")) {
            config.password(password);
        }
        if config.get_application_name().is_none() {
            config.application_name("surecall");
        }
        Ok(Self { config, schema: schema.to_owned(), roots: roots.map(|path| PathBuf::from(&*path)) })
    }
}

impl Settings {
    /// Checks the server's certificate and name in every mode that uses TLS.
    pub(super) fn tls(&self) -> Result<MakeRustlsConnect> {
        let certificates = match &self.roots {
            _ if self.config.get_ssl_mode() == SslMode::Disable => Vec::new(),
            None => rustls_native_certs::load_native_certs().certs,
            Some(path) => CertificateDer::pem_file_iter(path)
                .and_then(Iterator::collect::<Result<Vec<_>, _>>)
                .ok()
                .filter(|certificates| !certificates.is_empty())
                .ok_or(LedgerError::Setting("`sslrootcert` in the state's URL is not a readable PEM file"))?,
        };
        let mut roots = RootCertStore::empty();
        roots.add_parsable_certificates(certificates);
        let builder = ClientConfig::builder_with_provider(Arc::new(aws_lc_rs::default_provider()));
        let builder = builder.with_safe_default_protocol_versions().map_err(io::Error::other)?;
        Ok(MakeRustlsConnect::new(builder.with_root_certificates(roots).with_no_client_auth()))
    }
}

fn ssl_mode(name: &str) -> Result<SslMode> {
    match name {
        "disable" => Ok(SslMode::Disable),
        "prefer" => Ok(SslMode::Prefer),
        "require" | "verify-ca" | "verify-full" => Ok(SslMode::Require),
        _ => Err(LedgerError::Setting("`sslmode` in the state's URL must be disable, prefer or verify-full")),
    }
}

fn is_local(host: &Host) -> bool {
    match host {
        Host::Tcp(name) => {
            name == "localhost" || name.parse().is_ok_and(|address: IpAddr| address.is_loopback())
        }
        #[cfg(unix)]
        Host::Unix(_) => true,
    }
}
