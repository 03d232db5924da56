//! The answers of an interview that has not led to a signed job yet, kept so that a restart loses
//! none.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use greenlit_core::ids::Digest;
use greenlit_core::interview::Topic;
use greenlit_core::secrets;
use greenlit_error::Result;
use greenlit_fs::files;
use greenlit_store::{Home, json_file};

use crate::interview::conversation::Answers;

#[derive(Clone, PartialEq, Eq)]
pub struct Unfinished(PathBuf);

impl Unfinished {
    /// There is one for each folder.
    pub fn of(home: &Home, folder: &Path) -> Self {
        let name = Digest::of(folder.as_os_str().as_encoded_bytes());
        Self(
            home.root()
                .join("interviews")
                .join(format!("{}.json", name.short())),
        )
    }

    /// `None` where there are none.
    pub fn answers(&self) -> Result<Option<Answers>> {
        let answers: BTreeMap<Topic, String> = json_file::load(self.0.clone())?;
        Ok((!answers.is_empty()).then_some(Answers(answers)))
    }

    pub fn keep(&self, answers: &BTreeMap<Topic, String>) -> Result<()> {
        let mut answers = answers.clone();
        answers.retain(|_, answer| secrets::key_shaped(answer.as_bytes()).next().is_none());
        json_file::store(&self.0, answers)
    }

    pub fn forget(&self) -> Result<()> {
        Ok(files::remove(&self.0)?)
    }
}
