//! A Claude subscription's login, which stays where Claude Code keeps it.
//!
//! Anthropic's terms let no other product store or relay these tokens. So Claude Code reads its own file, and renews it
//! itself, outside the sandbox. greenlit reads the tokens only to keep them out of records.

use std::io;
use std::path::{Path, PathBuf};

use greenlit_core::record::Backend;
use greenlit_sandbox::Policy;
use jiff::{SignedDuration, Timestamp};
use serde_json::Value;
use tempfile::TempDir;

use super::Store;

pub(crate) const FILE: &str = ".credentials.json";
const KEY: &str = "claudeAiOauth";
const VARIABLE: &str = "CLAUDE_SECURESTORAGE_CONFIG_DIR";
/// Claude Code renews a token no sooner than this before it ends.
const RENEWED_WITHIN: SignedDuration = SignedDuration::from_mins(5);

pub(crate) struct InPlace {
    file: PathBuf,
    document: Value,
}

impl InPlace {
    pub(crate) fn find(file: &Path) -> Option<Self> {
        let found = Self {
            file: file.to_owned(),
            document: Store::File(file.to_owned()).read()?,
        };
        (!found.secrets().is_empty()).then_some(found)
    }

    pub(crate) fn secrets(&self) -> Vec<String> {
        let tokens = ["accessToken", "refreshToken"]
            .iter()
            .filter_map(|token| self.document[KEY][token].as_str());
        tokens
            .filter(|token| !token.is_empty())
            .map(str::to_owned)
            .collect()
    }

    /// Whether the file has the login of an MCP server or a plugin too, which the agent would be able to read.
    pub(crate) fn has_other_secrets(&self) -> bool {
        fn has_one(key: &str, value: &Value) -> bool {
            let is_named_so = ["token", "secret", "key"]
                .iter()
                .any(|word| key.to_lowercase().contains(word));
            match value {
                Value::Object(table) => table
                    .iter()
                    .any(|(inner, value)| has_one(if is_named_so { key } else { inner }, value)),
                Value::String(text) => is_named_so && !text.is_empty(),
                _ => false,
            }
        }
        self.document
            .as_object()
            .into_iter()
            .flatten()
            .any(|(key, value)| key != KEY && has_one(key, value))
    }

    fn ends_within(&self, time: SignedDuration) -> bool {
        let end = self.document[KEY]["expiresAt"]
            .as_i64()
            .and_then(|ms| Timestamp::from_millisecond(ms).ok());
        end.is_some_and(|end| end.duration_since(Timestamp::now()) <= time)
    }

    pub(crate) fn is_due(&self) -> bool {
        self.ends_within(RENEWED_WITHIN)
    }

    pub(crate) fn has_ended(&self) -> bool {
        self.ends_within(SignedDuration::ZERO)
    }

    /// Whether the token that a turn began with has ended or been replaced since.
    pub(crate) fn has_lapsed(&self) -> bool {
        self.has_ended()
            || Self::find(&self.file).is_some_and(|now| now.secrets() != self.secrets())
    }

    /// Lets the agent read the file, through a link that lasts as long as the folder that this gives. In a folder that
    /// it cannot write to, Claude Code tries no renewal, whose new tokens would be lost.
    pub(crate) fn open_to(
        &self,
        policy: &mut Policy,
        backend: Backend,
    ) -> io::Result<Option<TempDir>> {
        if backend == Backend::None {
            policy.set(VARIABLE, self.file.parent().unwrap_or(&self.file));
            return Ok(None);
        }
        let real = self.file.canonicalize()?;
        let folder = tempfile::tempdir()?;
        std::os::unix::fs::symlink(&real, folder.path().join(FILE))?;
        policy.hide.retain(|hidden| *hidden != self.file);
        policy.read.extend([real, folder.path().to_owned()]);
        policy.set(VARIABLE, folder.path());
        Ok(Some(folder))
    }
}
