//! The signature file: a versioned list of named hashes, followed by an SSH signature over that
//! list.

use std::path::{Path, PathBuf};

use greenlit_core::ids::Digest;
use greenlit_core::project::Plan;
use greenlit_fs::files;

use crate::job_file::JobFile;
use crate::key;

pub(crate) const NAMESPACE: &str = "greenlit-job";
const HEADER: &str = "greenlit-signature-v1\n";
const ARMOUR: &str = "-----BEGIN SSH SIGNATURE-----";

#[derive(PartialEq, Eq)]
pub struct Statement(String);

impl Statement {
    pub fn of(file: &JobFile) -> Self {
        Self::of_hashes(file.job.hash(), &file.hidden.hashes())
    }

    pub(crate) fn of_hashes(spec: &Digest, hidden: &[(usize, Digest)]) -> Self {
        let hidden: String = hidden
            .iter()
            .map(|(stage, hash)| format!("hidden-{stage} {hash}\n"))
            .collect();
        Self(format!("{HEADER}spec {spec}\n{hidden}"))
    }

    /// Of a bundle's list of files.
    pub fn of_bundle(manifest: &[u8]) -> Self {
        Self(format!("{HEADER}bundle {}\n", Digest::of(manifest)))
    }

    pub fn with_plan(self, plan: &Plan) -> Self {
        Self(format!("{}plan {}\n", self.0, plan.hash()))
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
    let (statement, armoured) =
        text.split_at(text.find(ARMOUR).ok_or("it holds no SSH signature")?);
    Ok((
        Statement(statement.to_owned()),
        key::verify(armoured.as_bytes(), NAMESPACE, statement.as_bytes())?,
    ))
}

/// Stands for all that a signature of the job would cover.
pub fn fingerprint(file: &JobFile) -> Digest {
    Digest::of(Statement::of(file).as_str())
}

pub fn signature_file(job_file: &Path) -> PathBuf {
    job_file.with_added_extension("sig")
}

/// What the signature beside a file vouches for, and its key. `what` is the kind of file, for the
/// error.
pub fn signed_beside(file: &Path, what: &str) -> std::result::Result<(Statement, String), String> {
    let bytes = files::read_at_most(&signature_file(file), 64 << 10)
        .map_err(|_| format!("the {what} is not signed"))?;
    verify(&bytes).map_err(|why| format!("the {what}'s signature is not valid: {why}"))
}
