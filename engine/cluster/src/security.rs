//! Who may use a worker: TLS, the token and the version.

use std::path::{Path, PathBuf};

use longshore_model::secret::Secret;
use longshore_model::{Error, Result};
use subtle::ConstantTimeEq;
use tonic::Status;
use tonic::codegen::http::{HeaderMap, HeaderValue};
use tonic::metadata::MetadataMap;
use tonic::transport::{Certificate, ClientTlsConfig, Identity, ServerTlsConfig};

use crate::Address;

const TOKEN: &str = "authorization";
const VERSION: &str = "longshore-version";
const SHORTEST_TOKEN: usize = 16;

/// As the user gives them. The files are PEM.
#[derive(Default)]
pub struct Credentials {
    pub token: Option<Secret>,
    pub certificate: Option<PathBuf>,
    pub key: Option<PathBuf>,
    pub authority: Option<PathBuf>,
}

#[derive(Clone)]
pub struct Security {
    version: HeaderValue,
    token: Option<HeaderValue>,
    identity: Option<Identity>,
    authority: Option<Certificate>,
}

impl Security {
    pub fn new(version: &'static str, Credentials { token, certificate, key, authority }: Credentials) -> Result<Self> {
        let read = |path: &Path| {
            std::fs::read(path).map_err(|error| Error::new(format!("cannot read {}: {error}", path.display())))
        };
        let identity = match (certificate, key) {
            (Some(certificate), Some(key)) => Some(Identity::from_pem(read(&certificate)?, read(&key)?)),
            (None, None) => None,
            _ => return Err(Error::new("a certificate and its key go together").help("give --tls-cert and --tls-key")),
        };
        // The library passes over whatever is no certificate, and would then blame the other side's.
        let read_authority = |path: &Path| match read(path)? {
            pem if String::from_utf8_lossy(&pem).contains("-----BEGIN CERTIFICATE-----") => Ok(pem),
            _ => Err(Error::new(format!("{} has no certificate", path.display()))
                .help("give --tls-ca the authority's certificate, as PEM")),
        };
        Ok(Self {
            version: HeaderValue::from_str(version).map_err(Error::internal)?,
            token: token.as_ref().map(bearer).transpose()?,
            identity,
            authority: authority.as_deref().map(read_authority).transpose()?.map(Certificate::from_pem),
        })
    }

    pub(crate) fn has_token(&self) -> bool {
        self.token.is_some()
    }

    /// What every request carries.
    pub(crate) fn stamp(&self, headers: &mut HeaderMap) {
        headers.insert(VERSION, self.version.clone());
        headers.extend(self.token.clone().map(|token| (tonic::codegen::http::header::AUTHORIZATION, token)));
    }

    /// A stranger is not told the version.
    pub(crate) fn admit(&self, headers: &MetadataMap) -> Result<(), Status> {
        let given = |name| headers.get(name).map_or(&[][..], |value| value.as_bytes());
        if self.token.as_ref().is_some_and(|token| !bool::from(token.as_bytes().ct_eq(given(TOKEN)))) {
            return Err(Status::unauthenticated(
                "the token is missing or wrong; give it the worker's in LONGSHORE_CLUSTER_TOKEN",
            ));
        }
        if given(VERSION) != self.version.as_bytes() {
            let [own, other] = [self.version.as_bytes(), given(VERSION)].map(String::from_utf8_lossy);
            return Err(Status::failed_precondition(format!(
                "it is version {own}, and this is {other}; install one version on all machines"
            )));
        }
        Ok(())
    }

    /// Nothing leaves the machine in the clear.
    pub(crate) fn towards(&self, address: &Address) -> Option<ClientTlsConfig> {
        if address.is_loopback() && self.identity.is_none() && self.authority.is_none() {
            return None;
        }
        let tls = ClientTlsConfig::new().domain_name(&address.certified_as);
        let tls = self.identity.clone().into_iter().fold(tls, ClientTlsConfig::identity);
        Some(match &self.authority {
            Some(authority) => tls.ca_certificate(authority.clone()),
            None => tls.with_native_roots(),
        })
    }

    pub(crate) fn serving(&self, is_loopback: bool, is_mutual: bool) -> Result<Option<ServerTlsConfig>> {
        let tls = self.identity.clone().map(|identity| ServerTlsConfig::new().identity(identity));
        match (tls, &self.authority) {
            (Some(tls), Some(authority)) if is_mutual => Ok(Some(tls.client_ca_root(authority.clone()))),
            _ if is_mutual => Err(Error::new("mutual TLS needs a certificate, its key, and the authority that signs those of callers")
                .help("give --tls-cert, --tls-key and --tls-ca")),
            (None, Some(_)) => Err(Error::new("--tls-ca is given, but the worker has no certificate").help("give --tls-cert and --tls-key")),
            (tls, _) if is_loopback || (tls.is_some() && self.token.is_some()) => Ok(tls),
            _ => Err(Error::new("a worker that other machines can reach needs TLS and a token, or mutual TLS")
                .help("give --tls-cert and --tls-key, and either set LONGSHORE_CLUSTER_TOKEN or add --tls-ca and --mutual-tls")),
        }
    }
}

fn bearer(token: &Secret) -> Result<HeaderValue> {
    let token = token.expose().trim();
    let value = HeaderValue::from_str(&format!("Bearer {token}")).ok();
    let mut value = value.filter(|_| token.len() >= SHORTEST_TOKEN && token.is_ascii()).ok_or_else(|| {
        Error::new(format!("the cluster's token must be one line of at least {SHORTEST_TOKEN} ASCII characters"))
            .help("make one with: openssl rand -hex 24")
    })?;
    value.set_sensitive(true);
    Ok(value)
}
