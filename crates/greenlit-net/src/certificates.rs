//! Whom the gateway trusts, and the authority that it makes up to stand in for a registry.

use std::path::Path;
use std::sync::Arc;

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, ExtendedKeyUsagePurpose, IsCa,
    KeyPair, KeyUsagePurpose,
};
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::crypto::aws_lc_rs::default_provider;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use tokio_rustls::rustls::{ClientConfig, RootCertStore, ServerConfig};

use crate::{Error, failed};

pub type Certificates = Vec<CertificateDer<'static>>;

/// The certificates in a PEM file, which must have at least one.
pub fn read_bundle(file: &Path) -> Result<Certificates, Error> {
    let unusable = |why: String| Error::Bundle {
        file: file.to_owned(),
        why,
    };
    let bytes = std::fs::read(file).map_err(|error| unusable(error.to_string()))?;
    let found: Result<Certificates, _> =
        CertificateDer::pem_slice_iter(encoding_rs::UTF_8.decode(&bytes).0.as_bytes()).collect();
    match found.map_err(|error| unusable(error.to_string()))? {
        found if found.is_empty() => Err(unusable(
            "it holds no certificate in PEM form; `openssl x509 -inform der` converts a binary one"
                .into(),
        )),
        found => Ok(found),
    }
}

/// The system's, and those of the bundle.
pub fn trusted(bundle: Option<&Path>) -> Result<Certificates, Error> {
    Ok([
        rustls_native_certs::load_native_certs().certs,
        bundle.map(read_bundle).transpose()?.unwrap_or_default(),
    ]
    .concat())
}

/// The same, in PEM form.
pub fn with_the_systems(bundle: &Path) -> Result<String, Error> {
    Ok(to_pem(&trusted(Some(bundle))?))
}

pub fn to_pem(certificates: &Certificates) -> String {
    let block = |certificate: &CertificateDer<'_>| {
        let lines: Vec<String> = certificate
            .chunks(48)
            .map(|chunk| STANDARD.encode(chunk))
            .collect();
        format!(
            "-----BEGIN CERTIFICATE-----\n{}\n-----END CERTIFICATE-----\n",
            lines.join("\n")
        )
    };
    certificates.iter().map(block).collect()
}

pub fn client(trusted: &Certificates) -> Result<ClientConfig, Error> {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(trusted.iter().cloned());
    let builder = ClientConfig::builder_with_provider(default_provider().into());
    Ok(builder
        .with_safe_default_protocol_versions()
        .map_err(failed)?
        .with_root_certificates(roots)
        .with_no_client_auth())
}

/// A new authority, and a server that it vouches for under these names. Its key is forgotten on
/// return.
pub fn stand_in(hosts: Vec<String>) -> Result<(CertificateDer<'static>, TlsAcceptor), Error> {
    let mut authority = CertificateParams::default();
    authority
        .distinguished_name
        .push(DnType::CommonName, "greenlit gateway authority");
    authority.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    authority.key_usages = vec![KeyUsagePurpose::KeyCertSign];
    let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate().map_err(failed)?)
        .map_err(failed)?;

    let mut server = CertificateParams::new(hosts).map_err(failed)?;
    let key = KeyPair::generate().map_err(failed)?;
    server
        .distinguished_name
        .push(DnType::CommonName, "greenlit gateway");
    server.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
    // Python refuses a certificate without it, from 3.13 on.
    server.use_authority_key_identifier_extension = true;
    let chain = vec![
        server
            .signed_by(&key, &authority)
            .map_err(failed)?
            .der()
            .clone(),
    ];

    let builder = ServerConfig::builder_with_provider(default_provider().into());
    let builder = builder
        .with_safe_default_protocol_versions()
        .map_err(failed)?
        .with_no_client_auth();
    let config = builder
        .with_single_cert(chain, PrivateKeyDer::Pkcs8(key.serialize_der().into()))
        .map_err(failed)?;
    Ok((authority.der().clone(), Arc::new(config).into()))
}
