//! The places where a CLI keeps its login: a JSON document in a file, or in the macOS Keychain.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde_json::Value;

const SECURITY: &str = "/usr/bin/security";
/// `security -i` cuts a longer command short, which would store half a login.
const LONGEST_COMMAND: usize = 4000;

#[derive(Clone, Debug)]
pub(crate) enum Store {
    File(PathBuf),
    Keychain { service: String, account: String },
}

impl Store {
    pub(crate) fn file(&self) -> Option<PathBuf> {
        if let Self::File(path) = self {
            Some(path.clone())
        } else {
            None
        }
    }

    /// `None` where there is no login to be had, whatever the reason: the remedy is to log in.
    pub(super) fn read(&self) -> Option<Value> {
        match self {
            Self::File(path) => serde_json::from_slice(&fs::read(path).ok()?).ok(),
            Self::Keychain { .. } if !cfg!(target_os = "macos") => None,
            Self::Keychain { service, account } => {
                let mut find = Command::new(SECURITY);
                find.args(["find-generic-password", "-w", "-s", service, "-a", account])
                    .stdin(Stdio::null());
                keychain_document(
                    &find
                        .output()
                        .ok()
                        .filter(|output| output.status.success())?
                        .stdout,
                )
            }
        }
    }

    pub(super) fn write(&self, document: &Value) -> io::Result<()> {
        match self {
            Self::File(path) => replace(path, document),
            Self::Keychain { service, account } => {
                // On stdin, because any user can read a process's arguments.
                let command = keychain_update(service, account, document)?;
                let mut security = Command::new(SECURITY);
                security
                    .arg("-i")
                    .stdin(Stdio::piped())
                    .stdout(Stdio::null())
                    .stderr(Stdio::null());
                let mut child = security.spawn()?;
                let sent = child
                    .stdin
                    .take()
                    .map_or(Ok(()), |mut stdin| stdin.write_all(command.as_bytes()));
                child.wait()?;
                sent?;
                let stored = self.read().as_ref() == Some(document);
                if stored {
                    Ok(())
                } else {
                    Err(io::Error::other("the Keychain did not take it"))
                }
            }
        }
    }
}

/// Atomic, and private to the user. A link here is the user's own, as a dotfiles folder makes, and
/// is kept.
fn replace(path: &Path, document: &Value) -> io::Result<()> {
    let path = path.canonicalize()?;
    let mut file = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(&path))?;
    file.write_all(format!("{document:#}").as_bytes())?;
    file.as_file().sync_all()?;
    file.persist(&path)?;
    Ok(())
}

/// `security` prints a value in hex when it holds anything but printable ASCII.
fn keychain_document(output: &[u8]) -> Option<Value> {
    let output = output.trim_ascii();
    serde_json::from_slice(&hex::decode(output).unwrap_or_else(|_| output.to_vec())).ok()
}

fn keychain_update(service: &str, account: &str, document: &Value) -> io::Result<String> {
    if [service, account]
        .iter()
        .any(|name| name.contains(['"', '\\', '\n']))
    {
        return Err(io::Error::other("its Keychain name cannot be quoted"));
    }
    let value = hex::encode(document.to_string());
    let command = format!("add-generic-password -U -s \"{service}\" -a \"{account}\" -X {value}\n");
    if command.len() > LONGEST_COMMAND {
        return Err(io::Error::other(
            "it is too long for /usr/bin/security to take on stdin",
        ));
    }
    Ok(command)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_keychain_value_is_read_as_text_or_as_hex() {
        assert_eq!(keychain_document(b"{\"a\":1}\n"), Some(json!({"a": 1})));
        assert_eq!(
            keychain_document(b"7b2261223a317d\n"),
            Some(json!({"a": 1}))
        );
    }

    #[test]
    fn a_keychain_update_that_could_be_misread_is_refused() {
        let update = keychain_update("A B", "me", &json!({"a": 1})).unwrap();
        assert_eq!(
            update,
            "add-generic-password -U -s \"A B\" -a \"me\" -X 7b2261223a317d\n"
        );
        assert!(keychain_update("A", "m\"e", &json!({})).is_err());
        assert!(keychain_update("A", "me", &json!({"a": "x".repeat(3000)})).is_err());
    }
}
