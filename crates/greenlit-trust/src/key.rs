//! SSH signatures, by one of greenlit's own keys or by one of the user's.

use std::io::{ErrorKind, Write};
use std::path::Path;

use greenlit_error::{Error, Result};
use greenlit_fs::At;
use ssh_key::private::Ed25519Keypair;
use ssh_key::{HashAlg, LineEnding, PrivateKey, PublicKey, SshSig};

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
    generate(file)?;
    let pem = std::fs::read(file).at(file)?;
    let sign = |key: PrivateKey| key.sign(namespace, HashAlg::Sha512, message);
    let signed = PrivateKey::from_openssh(pem)
        .and_then(sign)
        .and_then(|signature| signature.to_pem(LineEnding::LF));
    signed.map_err(|error| Error::Damaged {
        file: file.to_owned(),
        why: error.to_string(),
    })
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
