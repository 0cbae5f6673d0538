//! Which certificates an app may show.

use std::path::Path;
use std::sync::Arc;

use rustls::client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier};
use rustls::crypto::{self, CryptoProvider};
use rustls::pki_types::{CertificateDer, ServerName, UnixTime};
use rustls::{ClientConfig, DigitallySignedStruct, Error, SignatureScheme};
use rustls_platform_verifier::Verifier;
use tokio_rustls::TlsConnector;

#[derive(Debug)]
pub enum Trust {
    /// The system's roots, and these certificates.
    Roots(Vec<CertificateDer<'static>>),
    Anyone,
}

impl Trust {
    pub fn new(insecure: bool, ca_file: Option<&Path>) -> anyhow::Result<Self> {
        let roots = ca_file.map(crate::net::read_certificates).transpose()?.unwrap_or_default();
        Ok(if insecure { Self::Anyone } else { Self::Roots(roots) })
    }

    /// Reads the system's roots, so it is called only once an app turns out to use TLS.
    pub fn connector(&self) -> Result<TlsConnector, Error> {
        let provider = provider();
        let (chain, named) = match self {
            Self::Anyone => (None, Vec::new()),
            Self::Roots(roots) => {
                (Some(Verifier::new_with_extra_roots(roots.clone(), provider.clone())?), roots.clone())
            }
        };
        let mut config = ClientConfig::builder_with_provider(provider.clone())
            .with_safe_default_protocol_versions()?
            .dangerous()
            .with_custom_certificate_verifier(Arc::new(AppVerifier { provider, chain, named }))
            .with_no_client_auth();
        config.alpn_protocols = vec![b"http/1.1".to_vec(), b"h2".to_vec()];
        Ok(Arc::new(config).into())
    }
}

pub fn provider() -> Arc<CryptoProvider> {
    crate::install_tls();
    CryptoProvider::get_default().expect("one was just installed").clone()
}

#[derive(Debug)]
struct AppVerifier {
    provider: Arc<CryptoProvider>,
    /// `None` accepts any certificate.
    chain: Option<Verifier>,
    /// An app may show one of these itself. `openssl req -x509` marks its self-signed certificates as authorities,
    /// and chain checks refuse an authority in the app's place.
    named: Vec<CertificateDer<'static>>,
}

impl ServerCertVerifier for AppVerifier {
    fn verify_server_cert(
        &self,
        shown: &CertificateDer<'_>,
        intermediates: &[CertificateDer<'_>],
        name: &ServerName<'_>,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        match &self.chain {
            Some(chain) if !self.named.contains(shown) => {
                chain.verify_server_cert(shown, intermediates, name, ocsp, now)
            }
            _ => Ok(ServerCertVerified::assertion()),
        }
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.signature(|| {
            crypto::verify_tls12_signature(
                message,
                certificate,
                signed,
                &self.provider.signature_verification_algorithms,
            )
        })
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer<'_>,
        signed: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.signature(|| {
            crypto::verify_tls13_signature(
                message,
                certificate,
                signed,
                &self.provider.signature_verification_algorithms,
            )
        })
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.provider.signature_verification_algorithms.supported_schemes()
    }
}

impl AppVerifier {
    /// A signature proves nothing when any certificate will do, and checking it would refuse X.509 v1 certificates.
    fn signature(
        &self,
        check: impl FnOnce() -> Result<HandshakeSignatureValid, Error>,
    ) -> Result<HandshakeSignatureValid, Error> {
        if self.chain.is_some() { check() } else { Ok(HandshakeSignatureValid::assertion()) }
    }
}
