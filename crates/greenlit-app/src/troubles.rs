//! Why something that a person started did not go through, where no journal or table says so. It is
//! shown for as long as its subject stays as it then was.

use std::path::PathBuf;

use greenlit_core::Logged;
use greenlit_core::ids::Digest;
use greenlit_error::Error;
use greenlit_fs::files;
use greenlit_store::{Home, json_file};
use serde::{Deserialize, Serialize};

#[derive(Default, Serialize, Deserialize)]
struct Trouble {
    version: String,
    words: String,
}

pub struct Troubles(PathBuf);

/// An error with its remedy.
pub fn in_words(error: &Error) -> String {
    match error.remedy() {
        Some(remedy) => format!("{};\n{remedy}", error.to_string().trim_end_matches('.')),
        None => error.to_string(),
    }
}

impl Troubles {
    /// `subject` is the id of a run or a task, or else names a project and its repository.
    pub fn of(home: &Home, subject: impl ToString) -> Self {
        let name = Digest::of(subject.to_string());
        Self(home.troubles().join(format!("{}.json", name.short())))
    }

    pub fn keep(&self, version: String, error: &Error) {
        let words = in_words(error);
        json_file::store(&self.0, Trouble { version, words }).or_log("keeping a trouble");
    }

    pub fn forget(&self) {
        files::remove(&self.0).or_log("forgetting a trouble");
    }

    pub fn at(&self, version: &str) -> Option<String> {
        let trouble: Trouble = json_file::load(self.0.clone()).or_log("reading a trouble")?;
        (trouble.version == version).then_some(trouble.words)
    }
}
