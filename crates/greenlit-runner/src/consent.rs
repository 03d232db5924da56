//! A person's answer to a call that has effects. It reaches the run's owner as a file, as a halt
//! does.

use std::path::{Path, PathBuf};

use greenlit_core::calls::Call;
use greenlit_core::ids::Digest;
use serde::{Deserialize, Serialize};

const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
pub struct Consent {
    version: u32,
    /// The reason, which may be empty, where the answer is no.
    pub denial: Option<String>,
}

impl Consent {
    pub fn new(denial: Option<String>) -> Self {
        Self {
            version: VERSION,
            denial,
        }
    }

    /// Its name binds an answer to the very call that the person saw.
    pub fn file(folder: &Path, call: &Call) -> PathBuf {
        folder.join(format!("{}-{}.json", call.number, Digest::of(call.title())))
    }

    pub fn given(folder: &Path, call: &Call) -> Option<Self> {
        let consent: Self =
            serde_json::from_slice(&std::fs::read(Self::file(folder, call)).ok()?).ok()?;
        (consent.version == VERSION).then_some(consent)
    }
}
