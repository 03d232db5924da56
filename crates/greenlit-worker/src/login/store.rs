//! The places where a CLI keeps its login: a JSON document in a file, or in the macOS Keychain.

use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde_json::{Value, json};

#[derive(Clone, Debug)]
pub(crate) enum Store {
    File(PathBuf),
    Keychain {
        service: String,
        account: String,
    },
    /// An item that holds only a key, which the CLI's file would have in `field`.
    KeychainKey {
        service: String,
        account: String,
        field: &'static str,
    },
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
            Self::Keychain { service, account } => {
                keychain_document(&keychain_item(service, account)?)
            }
            Self::KeychainKey {
                service,
                account,
                field,
            } => document_with(field, &keychain_item(service, account)?),
        }
    }

    pub(super) fn write(&self, document: &Value) -> io::Result<()> {
        match self {
            Self::File(path) => replace(path, document),
            Self::Keychain { service, account } => {
                set_keychain_item(service, account, document.to_string().as_bytes())
            }
            Self::KeychainKey { .. } => Err(io::Error::other("a key is not renewed")),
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

/// Through the program, which Claude Code's items trust, so that nobody is asked.
fn keychain_item(service: &str, account: &str) -> Option<Vec<u8>> {
    if !cfg!(target_os = "macos") {
        return None;
    }
    let mut find = Command::new("/usr/bin/security");
    find.args(["find-generic-password", "-w", "-s", service, "-a", account])
        .stdin(Stdio::null());
    let output = find.output().ok()?;
    output.status.success().then_some(output.stdout)
}

/// Through the library. The program takes only about 2 KB on stdin, and any user could read its
/// arguments.
#[cfg(target_os = "macos")]
fn set_keychain_item(service: &str, account: &str, value: &[u8]) -> io::Result<()> {
    security_framework::passwords::set_generic_password(service, account, value)
        .map_err(io::Error::other)
}

#[cfg(not(target_os = "macos"))]
fn set_keychain_item(_: &str, _: &str, _: &[u8]) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}

/// `security` prints a value in hex when it holds anything but printable ASCII.
fn keychain_document(output: &[u8]) -> Option<Value> {
    let output = output.trim_ascii();
    serde_json::from_slice(&hex::decode(output).unwrap_or_else(|_| output.to_vec())).ok()
}

fn document_with(field: &str, output: &[u8]) -> Option<Value> {
    Some(json!({ field: str::from_utf8(output.trim_ascii()).ok()? }))
}

#[cfg(test)]
mod tests {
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
    fn a_bare_key_is_read_as_the_file_would_have_it() {
        assert_eq!(
            document_with("primaryApiKey", b"a-key\n"),
            Some(json!({"primaryApiKey": "a-key"}))
        );
    }
}
