//! The signature file: a versioned list of named hashes, followed by an SSH signature over that list.

use greenlit_core::job::Job;
use ssh_key::{HashAlg, PublicKey, SshSig};

pub const NAMESPACE: &str = "greenlit-job";
const HEADER: &str = "greenlit-signature-v1\n";
const ARMOUR: &str = "-----BEGIN SSH SIGNATURE-----";

#[derive(PartialEq, Eq)]
pub struct Statement(String);

impl Statement {
    pub fn of(job: &Job) -> Self {
        Self(format!("{HEADER}spec {}\n", job.hash()))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

/// What the file's signature vouches for, and the fingerprint of the key that made it.
pub fn verify(file: &[u8]) -> Result<(Statement, String), String> {
    // git and editors change line endings and outer blanks, and neither is part of what was signed.
    let text = encoding_rs::UTF_8.decode(file).0;
    let lines = text.lines().map(str::trim).filter(|line| !line.is_empty());
    let text: String = lines.map(|line| format!("{line}\n")).collect();
    if !text.starts_with(HEADER) {
        return Err(format!("it does not start with `{}`", HEADER.trim()));
    }
    let (statement, armoured) = text.split_at(text.find(ARMOUR).ok_or("it holds no SSH signature")?);
    let signature = SshSig::from_pem(armoured).map_err(|error| error.to_string())?;
    let key = PublicKey::from(signature.public_key().clone());
    key.verify(NAMESPACE, statement.as_bytes(), &signature).map_err(|_| "it does not match the hashes above it")?;
    Ok((Statement(statement.to_owned()), key.fingerprint(HashAlg::Sha256).to_string()))
}
