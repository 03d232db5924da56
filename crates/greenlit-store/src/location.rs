//! Where a run's things are, once that is not what its journal says. The journal is never
//! rewritten.

use std::path::{Path, PathBuf};

use greenlit_core::state::RunState;
use greenlit_error::Result;
use serde::{Deserialize, Serialize};

use crate::json_file;

#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Location {
    pub repo: Option<PathBuf>,
    pub job_file: Option<PathBuf>,
    pub branch: Option<String>,
}

impl Location {
    pub(crate) fn file(journal: &Path) -> PathBuf {
        journal.with_file_name("location.json")
    }

    /// Of the run that has this journal.
    pub fn read(journal: &Path) -> Result<Self> {
        json_file::load(Self::file(journal))
    }

    pub fn apply(self, state: &mut RunState) {
        let request = &mut state.request;
        request.job_file = self.job_file.or(request.job_file.take());
        if let Some(repo) = self.repo {
            request.repo = repo;
        }
        if let Some(branch) = self.branch {
            state.branch = branch;
        }
    }
}
