//! Signatures, by one of greenlit's own keys or by one of the user's.

use std::io::{ErrorKind, Write};
use std::path::Path;

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD;
use greenlit_error::{Error, Result};
use greenlit_fs::At;
use ssh_key::private::Ed25519Keypair;
use ssh_key::{HashAlg, LineEnding, PrivateKey, PublicKey, Signature, SigningKey, SshSig};

/// The DER that goes before an Ed25519 key's 32 bytes in a `SubjectPublicKeyInfo`, by RFC 8410.
const ED25519_KEY_INFO: [u8; 12] = *b"\x30\x2a\x30\x05\x06\x03\x2b\x65\x70\x03\x21\x00";

/// The fingerprint of the key that made a signature, if it is good.
pub fn verify(
    armoured: &[u8],
    namespace: &str,
    message: &[u8],
) -> std::result::Result<String, String> {
    let signature = SshSig::from_pem(armoured).map_err(|error| error.to_string())?;
    let key = PublicKey::from(signature.public_key().clone());
    key.verify(namespace, message, &signature)
        .map_err(|_| "the signature does not match what it is said to sign")?;
    Ok(key.fingerprint(HashAlg::Sha256).to_string())
}

/// `None` if the key has not been made yet.
pub fn fingerprint(file: &Path) -> Option<String> {
    Some(
        PrivateKey::from_openssh(std::fs::read(file).ok()?)
            .ok()?
            .fingerprint(HashAlg::Sha256)
            .to_string(),
    )
}

/// The key is made on first use.
pub(crate) fn fingerprint_of_own(file: &Path) -> Result<String> {
    generate(file)?;
    fingerprint(file).ok_or_else(|| Error::Damaged {
        file: file.to_owned(),
        why: "it holds no key".into(),
    })
}

/// The key is made on first use.
pub(crate) fn sign_with_own(file: &Path, namespace: &str, message: &[u8]) -> Result<String> {
    own(file)?
        .sign(namespace, HashAlg::Sha512, message)
        .and_then(|signature| signature.to_pem(LineEnding::LF))
        .map_err(|error| damaged(file, error))
}

/// A plain Ed25519 signature. It has no namespace, so the message must say what it is, and must not
/// start as an SSH signature's does.
pub(crate) fn sign_plainly(file: &Path, message: &[u8]) -> Result<Vec<u8>> {
    fn by(key: &impl SigningKey, message: &[u8]) -> ssh_key::Result<Signature> {
        Ok(key.try_sign(message)?)
    }
    let signature = by(&own(file)?, message).map_err(|error| damaged(file, error))?;
    Ok(signature.as_bytes().to_vec())
}

/// What others need in order to check the signatures of one of greenlit's own keys.
pub struct PublicHalf {
    /// As cosign and OpenSSL read it.
    pub pem: String,
    pub fingerprint: String,
}

/// The key is made on first use.
pub fn public_half(file: &Path) -> Result<PublicHalf> {
    let key = own(file)?;
    let point = key.public_key().key_data().ed25519();
    let point = point.ok_or_else(|| damaged(file, "it holds no Ed25519 key"))?;
    let encoded = STANDARD.encode([&ED25519_KEY_INFO[..], &point.0].concat());
    Ok(PublicHalf {
        pem: format!("-----BEGIN PUBLIC KEY-----\n{encoded}\n-----END PUBLIC KEY-----\n"),
        fingerprint: key.fingerprint(HashAlg::Sha256).to_string(),
    })
}

fn own(file: &Path) -> Result<PrivateKey> {
    generate(file)?;
    PrivateKey::from_openssh(std::fs::read(file).at(file)?).map_err(|error| damaged(file, error))
}

fn damaged(file: &Path, why: impl ToString) -> Error {
    Error::Damaged {
        file: file.to_owned(),
        why: why.to_string(),
    }
}

fn generate(file: &Path) -> Result<()> {
    if file.exists() {
        return Ok(());
    }
    let mut seed = [0; 32];
    getrandom::fill(&mut seed)
        .map_err(std::io::Error::other)
        .at(file)?;
    let key = PrivateKey::from(Ed25519Keypair::from_seed(&seed));
    let pem = key
        .to_openssh(LineEnding::LF)
        .map_err(std::io::Error::other)
        .at(file)?;
    let dir = file.parent().unwrap_or(file);
    let mut new = std::fs::create_dir_all(dir)
        .and_then(|()| tempfile::NamedTempFile::new_in(dir))
        .at(dir)?;
    new.write_all(pem.as_bytes())
        .and_then(|()| new.as_file().sync_all())
        .at(file)?;
    match new.persist_noclobber(file) {
        Err(lost) if lost.error.kind() != ErrorKind::AlreadyExists => Ok(Err(lost.error).at(file)?),
        _ => Ok(()),
    }
}
