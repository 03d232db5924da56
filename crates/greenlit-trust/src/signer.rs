//! Signing a file, with greenlit's own key or with one of the user's.

use std::fs;
use std::path::Path;
use std::process::Stdio;

use greenlit_error::{Error, Result};
use greenlit_fs::{At, files};
use greenlit_sandbox::Variables;
use greenlit_store::Owner;
use tokio::io::AsyncWriteExt;

use crate::statement::{NAMESPACE, Statement, signature_file};
use crate::{key, statement};

/// `ssh-keygen` knows how to reach an agent, a hardware key or a passphrase prompt.
pub(crate) async fn sign_with_ssh_keygen(
    key: &Path,
    statement: &Statement,
    variables: &Variables,
) -> Result<String> {
    let program = variables.which("ssh-keygen");
    let program = program
        .ok_or_else(|| Error::refused("`ssh-keygen` is not on PATH", "install OpenSSH's client"))?;
    let mut command = tokio::process::Command::new(&program);
    command
        .args(["-q", "-Y", "sign", "-n", NAMESPACE, "-f"])
        .arg(key)
        .env_clear()
        .envs(variables.iter());
    let mut child = command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .at(&program)?;
    if let Some(mut input) = child.stdin.take() {
        // If it has already given up on the key, its own message is the useful one.
        _ = input.write_all(statement.as_str().as_bytes()).await;
    }
    let output = child.wait_with_output().await.at(&program)?;
    match output.status.success() {
        true => Ok(String::from_utf8_lossy(&output.stdout).into_owned()),
        false => Err(Error::refused(
            format!(
                "ssh-keygen could not sign: {}",
                String::from_utf8_lossy(&output.stderr).trim()
            ),
            "name a private key, or a public key whose private half is in your SSH agent",
        )),
    }
}

/// Writes the signature file, and gives the fingerprint of the key.
pub async fn sign_beside(
    owner: Owner<'_>,
    file: &Path,
    statement: &Statement,
    key: Option<&Path>,
) -> Result<String> {
    let profile = owner.profile();
    let signature = match key {
        Some(key) => sign_with_ssh_keygen(key, statement, &profile.variables).await?,
        None => key::sign_with_own(
            &profile.home.signing_key(),
            NAMESPACE,
            statement.as_str().as_bytes(),
        )?,
    };
    let text = format!("{}{}\n", statement.as_str(), signature.trim_end());
    let unusable = |why| {
        Error::refused(
            format!("that key cannot be used: {why}"),
            "use an ed25519 key",
        )
    };
    let (_, signer) = statement::verify(text.as_bytes()).map_err(unusable)?;
    if key::fingerprint(&profile.home.machine_key()).as_ref() == Some(&signer) {
        return Err(Error::refused(
            "that key signs receipts, and cannot sign a job",
            "use another key, or none",
        ));
    }
    let beside = signature_file(file);
    // A repository could have put a link there.
    files::write_whole(&beside, text.as_bytes())?;
    fs::set_permissions(&beside, std::os::unix::fs::PermissionsExt::from_mode(0o644))
        .at(&beside)?;
    Ok(signer)
}
