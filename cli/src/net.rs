//! What the hop to the relay and the hop to the app both need to know.

use std::net::IpAddr;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;

/// These names mean this machine (RFC 6761).
pub fn is_localhost(host: &str) -> bool {
    let host = host.trim_end_matches('.');
    host == "localhost" || host.ends_with(".localhost")
}

/// Whether a connection to this name or address cannot leave the machine.
pub fn is_local(host: &str) -> bool {
    let address = host.trim_matches(['[', ']']).parse::<IpAddr>();
    is_localhost(host) || address.is_ok_and(|ip| ip.is_loopback() || ip.is_unspecified())
}

pub fn read_certificates(path: &Path) -> Result<Vec<CertificateDer<'static>>> {
    let text = crate::config::read_text(path)?;
    let found = CertificateDer::pem_slice_iter(text.as_bytes()).collect::<Result<Vec<_>, _>>();
    let found = found.with_context(|| format!("{} is not a PEM file", path.display()))?;
    ensure!(!found.is_empty(), "{} holds no PEM certificate (-----BEGIN CERTIFICATE-----)", path.display());
    Ok(found)
}
