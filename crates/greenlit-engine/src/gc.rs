//! Giving disk back. Journals are never removed: they are the record.

use std::collections::BTreeSet;
use std::fs;

use greenlit_core::door::Status;
use greenlit_core::event::Decision;
use greenlit_gate::RESULTS_LAST;
use greenlit_git::{Repo, files};
use serde::Serialize;

use crate::{Engine, Result, Run, journal};

const LOGS_KEPT: usize = 200;
const INDEXES_KEPT: usize = 16;
const RESULT_BYTES: u64 = 1 << 30;
const LOG_BYTES: u64 = 2 << 30;

#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Collected {
    pub workspaces: usize,
    pub branches: usize,
    pub bytes: u64,
}

impl Engine {
    /// Removes every idle workspace, and the branches and logs of runs that nobody can go on with.
    pub async fn gc(&self) -> Result<Collected> {
        self.as_owner()?;
        let slots = self.home.slots().clear()?;
        let mut collected =
            Collected { workspaces: slots.slots, branches: 0, bytes: slots.bytes + self.clear_copies()? };
        for cache in [self.home.results(), self.home.symbols()] {
            collected.bytes += files::size(&cache);
            files::remove(&cache)?;
        }
        let mut in_use = BTreeSet::new();
        for summary in self.runs(None, u32::MAX)?.into_iter().flatten() {
            let Some(run) = self.show(&summary.run).ok().filter(|run| self.is_over(run)) else {
                in_use.insert(Repo::folder_name(&summary.repo));
                continue;
            };
            let logs = self.home.logs(run.id());
            collected.bytes += files::size(&logs);
            files::remove(&logs)?;
            if let (Some(candidate), Ok(repo)) = (&run.state.candidate, self.repo(&summary.repo).await) {
                // git refuses if the user has the branch checked out, and then it is theirs.
                let deleted = repo.delete_branch(&run.state.request.branch(), &candidate.commit).await;
                collected.branches += usize::from(deleted.unwrap_or(false));
            }
        }
        for folder in newest_first(&self.home.folders())
            .iter()
            .filter(|folder| !in_use.contains(&*folder.file_name().to_string_lossy()))
        {
            collected.bytes += files::size(&folder.path());
            files::remove(&folder.path())?;
        }
        Ok(collected)
    }

    /// A run that was rerun holds the next one's seed, so it lasts as long as that one does.
    fn is_over(&self, run: &Run) -> bool {
        match &run.state.decision {
            Some((Decision::Rerun { run: next, .. }, _)) => self.show(next).is_ok_and(|next| self.is_over(&next)),
            _ => matches!(run.status, Status::Accepted | Status::Rejected | Status::Expired | Status::Delivered),
        }
    }

    /// Done after every run. What cannot be removed now is tried again next time, and `gc` reports it.
    pub(crate) fn keep_disk_bounded(&self) {
        _ = self.home.slots().trim();
        newest_first(&self.home.symbols()).iter().skip(INDEXES_KEPT).for_each(|index| _ = files::remove(&index.path()));
        let mut bytes = 0;
        for (file, meta) in
            newest_first(&self.home.results()).iter().filter_map(|file| Some((file, file.metadata().ok()?)))
        {
            bytes += meta.len();
            if bytes > RESULT_BYTES || meta.modified().is_ok_and(|at| at.elapsed().unwrap_or_default() > RESULTS_LAST) {
                _ = files::remove(&file.path());
            }
        }
        let (dirs, mut bytes) = (newest_first(&self.home.all_logs()), 0);
        for (newer, dir) in dirs.iter().enumerate() {
            bytes += files::size(&dir.path());
            let run = dir.file_name().to_str().and_then(|name| name.parse().ok());
            let in_use = || run.is_some_and(|run| journal::is_owned(&self.home.journal(&run)));
            if (newer >= LOGS_KEPT || (newer > 0 && bytes > LOG_BYTES)) && !in_use() {
                _ = files::remove(&dir.path());
            }
        }
    }
}

fn newest_first(dir: &std::path::Path) -> Vec<fs::DirEntry> {
    let mut entries: Vec<fs::DirEntry> = fs::read_dir(dir).into_iter().flatten().flatten().collect();
    entries.sort_by_cached_key(|entry| std::cmp::Reverse(entry.metadata().and_then(|meta| meta.modified()).ok()));
    entries
}
