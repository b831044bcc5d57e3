//! What each `sslmode` encrypts and whom it trusts.

use std::path::Path;

use longshore_database::driver::tls::{TlsOptions, read_roots};
use longshore_model::{Error, Result};
use rustls::version::{TLS12, TLS13};
use tokio_postgres_rustls::MakeRustlsConnect;

use crate::settings::Values;

#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum SslMode {
    Disable,
    Allow,
    Prefer,
    Require,
    VerifyCa,
    VerifyFull,
}

const MODES: [(&str, SslMode); 6] = [
    ("disable", SslMode::Disable),
    ("allow", SslMode::Allow),
    ("prefer", SslMode::Prefer),
    ("require", SslMode::Require),
    ("verify-ca", SslMode::VerifyCa),
    ("verify-full", SslMode::VerifyFull),
];

#[derive(Clone)]
pub struct Tls {
    pub mode: SslMode,
    /// Whether the handshake starts without asking the server first.
    pub is_direct: bool,
    pub connector: MakeRustlsConnect,
}

impl Tls {
    /// `None` where TLS is switched off.
    pub fn new(values: &Values, home: &Path) -> Result<Option<Self>> {
        let trusts_system = values.get("sslrootcert") == Some("system");
        let default = if trusts_system { SslMode::VerifyFull } else { SslMode::Prefer };
        let mode = values.choice("sslmode", &MODES)?.unwrap_or(default);
        let is_direct = values.choice("sslnegotiation", &[("postgres", false), ("direct", true)])? == Some(true);
        if trusts_system && mode != SslMode::VerifyFull {
            return Err(Error::new("the system's root certificates vouch for any server, so its name must be checked")
                .help("use sslmode=verify-full with sslrootcert=system"));
        }
        if is_direct && mode < SslMode::Require {
            return Err(Error::new("sslnegotiation=direct needs sslmode=require or stronger"));
        }
        if mode == SslMode::Disable {
            return Ok(None);
        }

        let file = |keyword: &str, default: &str| {
            values.path(keyword).or_else(|| Some(home.join(".postgresql").join(default)).filter(|path| path.exists()))
        };
        let roots = match file("sslrootcert", "root.crt") {
            Some(_) if trusts_system => Some(rustls_native_certs::load_native_certs().certs),
            Some(path) => Some(read_roots(&path)?),
            None if mode >= SslMode::VerifyCa => {
                return Err(Error::new("there is no root certificate to check the server's against")
                    .help("set sslrootcert to its file or to system, or put it in ~/.postgresql/root.crt"));
            }
            None => None,
        };
        let key = || values.path("sslkey").unwrap_or_else(|| home.join(".postgresql/postgresql.key"));
        let options = TlsOptions {
            roots,
            revoked: file("sslcrl", "root.crl"),
            checks_name: mode == SslMode::VerifyFull,
            identity: file("sslcert", "postgresql.crt").map(|certificate| [certificate, key()]),
        };

        let names = [("TLSv1", 0), ("TLSv1.1", 1), ("TLSv1.2", 2), ("TLSv1.3", 3)];
        let allowed = values.choice("ssl_min_protocol_version", &names)?.unwrap_or(2)
            ..=values.choice("ssl_max_protocol_version", &names)?.unwrap_or(3);
        let versions = [(2, &TLS12), (3, &TLS13)].into_iter().filter(|(minor, _)| allowed.contains(minor));
        let mut config = options.client_config(&versions.map(|(_, version)| version).collect::<Vec<_>>())?;
        config.enable_sni = values.number("sslsni")? != Some(0);
        config.alpn_protocols = vec![b"postgresql".to_vec()];
        Ok(Some(Self { mode, is_direct, connector: MakeRustlsConnect::new(config) }))
    }
}
