//! TLS towards the collector.

use std::path::Path;

use anyhow::{Context, ensure};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ClientConfig, RootCertStore};

#[allow(
    deprecated,
    reason = "ring has no post-quantum key exchange, but unlike aws-lc it builds with a C compiler alone"
)]
pub fn provider() -> std::sync::Arc<rustls::crypto::CryptoProvider> {
    rustls::crypto::ring::default_provider().into()
}

pub fn certificates(path: &Path) -> anyhow::Result<Vec<CertificateDer<'static>>> {
    let read = CertificateDer::pem_file_iter(path).and_then(Iterator::collect::<Result<Vec<_>, _>>);
    let found = read.with_context(|| format!("cannot read certificates from {}", path.display()))?;
    ensure!(
        !found.is_empty(),
        "{} has no certificate; it must be PEM, saved without a byte order mark",
        path.display()
    );
    Ok(found)
}

pub fn private_key(path: &Path) -> anyhow::Result<PrivateKeyDer<'static>> {
    PrivateKeyDer::from_pem_file(path)
        .with_context(|| format!("cannot read an unencrypted PEM key from {}", path.display()))
}

/// The authorities in `file`, or else the system's.
pub fn authorities(file: Option<&Path>) -> anyhow::Result<RootCertStore> {
    let system = || Ok(rustls_native_certs::load_native_certs().certs);
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(file.map_or_else(system, certificates)?);
    ensure!(!roots.is_empty(), "there is no certificate authority to trust; name the collector's with --otlp-ca-file");
    Ok(roots)
}

/// `client_files` are the paths of the certificate to show and of its key.
pub fn client_config(roots: RootCertStore, client_files: Option<(&Path, &Path)>) -> anyhow::Result<ClientConfig> {
    let builder = ClientConfig::builder_with_provider(provider())
        .with_safe_default_protocol_versions()?
        .with_root_certificates(roots);
    match client_files {
        None => Ok(builder.with_no_client_auth()),
        Some((certificate, key)) => Ok(builder.with_client_auth_cert(certificates(certificate)?, private_key(key)?)?),
    }
}
