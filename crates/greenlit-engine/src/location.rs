//! Where a run's things are, once that is not what its journal says. The journal is never rewritten.

use std::path::{Path, PathBuf};

use greenlit_core::ids::RunId;
use greenlit_core::state::RunState;
use greenlit_git::files;
use serde::{Deserialize, Serialize};

use crate::index::Index;
use crate::{Home, Result, config};

#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(crate) struct Location {
    pub repo: Option<PathBuf>,
    pub job_file: Option<PathBuf>,
    pub branch: Option<String>,
}

impl Location {
    fn file(journal: &Path) -> PathBuf {
        journal.with_file_name("location.json")
    }

    /// Of the run that has this journal.
    pub fn read(journal: &Path) -> Result<Self> {
        config::load(Self::file(journal))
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

    /// It needs no hold on the run, which may be another process's.
    pub fn change(home: &Home, id: &RunId, change: impl FnOnce(&mut Self)) -> Result<()> {
        let journal = home.journal(id);
        let _turn = files::lock_blocking(&Self::file(&journal).with_extension("lock"))?;
        let mut location = Self::read(&journal)?;
        change(&mut location);
        config::store(&Self::file(&journal), &location)?;
        Index::open(home)?.relocate(id, location.repo.as_deref())
    }
}
