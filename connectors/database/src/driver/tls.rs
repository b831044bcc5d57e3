//! TLS as the clients of databases have it, where encrypting and checking the server are separate choices.

use std::fmt::Display;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use longshore_model::{Error, Result};
use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{self, CryptoProvider, WebPkiSupportedAlgorithms};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, RootCertStore, SignatureScheme, SupportedProtocolVersion,
};

pub struct TlsOptions {
    /// With `None`, any certificate is taken.
    pub roots: Option<Vec<CertificateDer<'static>>>,
    /// The file of a certificate revocation list.
    pub revoked: Option<PathBuf>,
    pub checks_name: bool,
    /// The files of the client's certificate and of its key.
    pub identity: Option<[PathBuf; 2]>,
}

impl TlsOptions {
    pub fn client_config(self, versions: &[&'static SupportedProtocolVersion]) -> Result<ClientConfig> {
        let provider = Arc::new(crypto::aws_lc_rs::default_provider());
        let verifier = Verifier {
            trust: self.roots.map(|roots| Trust::new(roots, self.revoked, &provider)).transpose()?,
            checks_name: self.checks_name,
            algorithms: provider.signature_verification_algorithms,
        };
        let builder = ClientConfig::builder_with_provider(provider)
            .with_protocol_versions(versions)
            .map_err(|_| Error::new("the connection settings allow neither TLS 1.2 nor 1.3"))?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(verifier));
        let Some([certificate, key]) = self.identity else { return Ok(builder.with_no_client_auth()) };
        (builder.with_client_auth_cert(read_all(&certificate, "client certificate")?, read_key(&key)?))
            .map_err(|why| unusable("client certificate", &certificate, why))
    }
}

pub fn read_roots(path: &Path) -> Result<Vec<CertificateDer<'static>>> {
    read_all(path, "root certificate")
}

fn read_all<T: PemObject>(path: &Path, what: &str) -> Result<Vec<T>> {
    match T::pem_file_iter(path).and_then(Iterator::collect::<Result<Vec<_>, _>>) {
        Ok(items) if items.is_empty() => Err(unusable(what, path, "the file has none in PEM format")),
        read => read.map_err(|why| unusable(what, path, why)),
    }
}

fn read_key(path: &Path) -> Result<PrivateKeyDer<'static>> {
    const WHAT: &str = "client certificate's key";
    let file = path.metadata().map_err(|why| unusable(WHAT, path, why))?;
    // Root may share a key with a group.
    if file.mode() & if file.uid() == 0 { 0o037 } else { 0o077 } != 0 {
        return Err(unusable(WHAT, path, "others have access to it").help("run chmod 600 on it"));
    }
    // The parser's own message can quote the file.
    PrivateKeyDer::from_pem_file(path).map_err(|_| unusable(WHAT, path, "no unencrypted PEM key can be read from it"))
}

fn unusable(what: &str, path: &Path, why: impl Display) -> Error {
    Error::new(format!("cannot use the {what} {}: {why}", path.display()))
}

#[derive(Debug)]
struct Trust {
    roots: Vec<CertificateDer<'static>>,
    verifier: Arc<WebPkiServerVerifier>,
}

impl Trust {
    fn new(
        roots: Vec<CertificateDer<'static>>,
        revoked: Option<PathBuf>,
        provider: &Arc<CryptoProvider>,
    ) -> Result<Self> {
        let mut store = RootCertStore::empty();
        store.add_parsable_certificates(roots.iter().cloned());
        let revoked = revoked.map(|path| read_all(&path, "certificate revocation list")).transpose()?;
        let verifier = WebPkiServerVerifier::builder_with_provider(Arc::new(store), provider.clone())
            .with_crls(revoked.unwrap_or_default())
            .build()
            .map_err(|why| Error::new(format!("cannot use the root certificates: {why}")))?;
        Ok(Self { roots, verifier })
    }
}

/// The chain is checked whenever there is a root certificate, and the name only on request.
#[derive(Debug)]
struct Verifier {
    trust: Option<Trust>,
    checks_name: bool,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        certificate: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        use CertificateError::{NotValidForName, NotValidForNameContext, Other};
        use rustls::Error::InvalidCertificate;

        let Some(trust) = &self.trust else { return Ok(ServerCertVerified::assertion()) };
        let verdict = match trust.verifier.verify_server_cert(certificate, intermediates, name, ocsp, now) {
            // A self-signed certificate is often marked as a CA, which webpki objects to once it has checked the dates.
            Err(InvalidCertificate(Other(_))) if trust.roots.contains(certificate) => {
                rustls::client::verify_server_name(&certificate.try_into()?, name)
            }
            verdict => verdict.map(drop),
        };
        match verdict {
            // The name is checked last.
            Err(InvalidCertificate(NotValidForName | NotValidForNameContext { .. })) if !self.checks_name => Ok(()),
            verdict => verdict,
        }
        .map(|()| ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        crypto::verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        crypto::verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
