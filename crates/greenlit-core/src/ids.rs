//! Names and hashes. Each is checked once, so that it is safe in a path, a ref or an argument list.

use std::fmt;
use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use sha2::{Digest as _, Sha256};

#[derive(Debug, thiserror::Error)]
#[error("{text:?} is not {expected}")]
pub struct BadId {
    text: String,
    expected: &'static str,
}

macro_rules! checked_string {
    ($(#[$doc:meta])* $name:ident, $expected:literal, $valid:expr) => {
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
        #[schemars(inline)]
        #[serde(try_from = "String")]
        pub struct $name(String);

        impl $name {
            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl TryFrom<String> for $name {
            type Error = BadId;
            fn try_from(text: String) -> Result<Self, BadId> {
                let valid: fn(&str) -> bool = $valid;
                if valid(&text) { Ok(Self(text)) } else { Err(BadId { text, expected: $expected }) }
            }
        }

        impl FromStr for $name {
            type Err = BadId;
            fn from_str(text: &str) -> Result<Self, BadId> {
                text.to_owned().try_into()
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(&self.0)
            }
        }
    };
}

fn is_hex(text: &str) -> bool {
    text.bytes()
        .all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
}

checked_string!(
    /// A SHA-256 in lowercase hex.
    Digest, "a SHA-256", |text| text.len() == 64 && is_hex(text)
);
checked_string!(
    /// A git object, in a SHA-1 or a SHA-256 repository.
    ObjectId, "a git object id", |text| matches!(text.len(), 40 | 64) && is_hex(text)
);
checked_string!(TaskId, "a task id", |text| text.len() == 8 && is_hex(text));

checked_string!(RunId, "a run id", |text| text.len() == 10 && is_hex(text));
checked_string!(
    /// A job's name, which is also part of a branch name and of a file name.
    JobName,
    "a name of up to 64 letters, digits, `-` and `_`, starting with a letter or digit",
    |text| text.len() <= 64
        && text.starts_with(|c: char| c.is_ascii_alphanumeric())
        && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte))
);

checked_string!(
    /// Of a fleet's machines and of the jobs that need them. It is also part of a task queue's name.
    Label,
    "a label of up to 32 small letters, digits, `.`, `-` and `_`, starting with a letter or digit",
    |text| is_name(text, 32) && !text.contains(|c: char| c.is_ascii_uppercase())
);
checked_string!(
    /// What the owner of a fleet calls one of its machines.
    MachineName,
    "a name of up to 64 letters, digits, `.`, `-` and `_`, starting with a letter or digit",
    |text| is_name(text, 64)
);

/// With those of any length, a task queue's name stays within Temporal's 1,000 bytes.
pub const MOST_LABELS: usize = 16;

pub type Labels = std::collections::BTreeSet<Label>;

fn is_name(text: &str, longest: usize) -> bool {
    text.len() <= longest
        && text.starts_with(|c: char| c.is_ascii_alphanumeric())
        && text
            .bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || b".-_".contains(&byte))
}

impl Label {
    /// As a person types it, in any letter case.
    pub fn typed(text: &str) -> Result<Self, BadId> {
        text.trim().to_ascii_lowercase().try_into()
    }
}

impl Digest {
    pub fn of(bytes: impl AsRef<[u8]>) -> Self {
        Self(hex::encode(Sha256::digest(bytes)))
    }

    pub fn of_stream(mut stream: impl std::io::Read) -> std::io::Result<Self> {
        let mut hash = Sha256::new();
        let mut buffer = vec![0; 64 << 10];
        while let count @ 1.. = stream.read(&mut buffer)? {
            hash.update(&buffer[..count]);
        }
        Ok(Self(hex::encode(hash.finalize())))
    }

    pub fn short(&self) -> &str {
        &self.0[..12]
    }
}

impl ObjectId {
    pub fn short(&self) -> &str {
        &self.0[..10]
    }
}

impl TaskId {
    pub fn from_random(bytes: [u8; 4]) -> Self {
        Self(hex::encode(bytes))
    }
}

impl RunId {
    pub fn from_random(bytes: [u8; 5]) -> Self {
        Self(hex::encode(bytes))
    }
}
