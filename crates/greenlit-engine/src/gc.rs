//! Giving disk back. Journals are never removed: they are the record.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use greenlit_core::door::{Delivery, Status, Verb};
use greenlit_core::ids::RunId;
use greenlit_gate::RESULTS_LAST;
use greenlit_git::{Repo, files};
use serde::Serialize;

use crate::{Engine, Result, Run, journal, repositories, run_branch};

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
        let mut collected = Collected {
            workspaces: slots.slots,
            branches: 0,
            bytes: slots.bytes + self.clear_copies()?,
        };
        for cached in [self.home.results(), self.home.symbols()]
            .iter()
            .flat_map(|cache| own_in(cache))
        {
            collected.bytes += discard(&cached.path())?;
        }
        let mut in_use = BTreeSet::new();
        let mut are_all_known = true;
        // The index is not asked, because it passes over a journal that cannot be read.
        for id in newest_first(&self.home.runs()).iter().filter_map(run_of) {
            let run = match self.show(&id) {
                Ok(run) => run,
                Err(_) if self.has_left_nothing(&id) => continue,
                Err(_) => {
                    are_all_known = false;
                    continue;
                }
            };
            if !self.is_over(&run) {
                in_use.insert(Repo::folder_name(&run.state.request.repo));
                continue;
            }
            collected.bytes += discard(&self.home.logs(&id))?;
            if run.state.candidate.is_some()
                && let Ok(repo) = repositories::of_run(self, &run.state.request).await
            {
                // One that git has locked stays for the next time.
                collected.branches += run_branch::delete(&repo, &run.state).await.unwrap_or(0);
            }
        }
        // Any of them may have the only copy of the work of a run that is not known.
        for folder in own_in(&self.home.folders())
            .iter()
            .filter(|_| are_all_known)
        {
            if !in_use.contains(&*folder.file_name().to_string_lossy()) {
                collected.bytes += discard(&folder.path())?;
            }
        }
        Ok(collected)
    }

    /// Whether its process died before the first entry. No turn has then had a log.
    fn has_left_nothing(&self, id: &RunId) -> bool {
        let journal = self.home.journal(id);
        let has_entry = fs::read(&journal).is_ok_and(|bytes| bytes.contains(&b'\n'));
        !has_entry
            && !journal::is_owned(&journal)
            && !self.home.logs(id).exists()
            && !self.home.receipt(id).exists()
    }

    /// Whether nothing can follow that needs the run's work. That is also the seed of its reruns.
    pub(crate) fn is_over(&self, run: &Run) -> bool {
        let is_decided = match run.status {
            Status::Accepted | Status::Rejected | Status::Expired => true,
            Status::Rerun => !run.verbs().contains(&Verb::Accept),
            Status::Delivered => run
                .delivery
                .is_none_or(|delivery| delivery == Delivery::Completed),
            Status::Running | Status::Interrupted | Status::Waiting | Status::Paused => false,
        };
        is_decided
            && run
                .state
                .reruns
                .iter()
                .all(|next| self.show(next).is_ok_and(|next| self.is_over(&next)))
    }

    /// Done after every run. What cannot be removed now is tried again next time, and `gc` reports it.
    pub(crate) fn keep_disk_bounded(&self) {
        _ = self.home.slots().trim();
        own_in(&self.home.symbols())
            .iter()
            .skip(INDEXES_KEPT)
            .for_each(|index| _ = files::remove(&index.path()));
        let mut bytes = 0;
        for (file, meta) in own_in(&self.home.results())
            .iter()
            .filter_map(|file| Some((file, file.metadata().ok()?)))
        {
            bytes += meta.len();
            if bytes > RESULT_BYTES
                || meta
                    .modified()
                    .is_ok_and(|at| at.elapsed().unwrap_or_default() > RESULTS_LAST)
            {
                _ = files::remove(&file.path());
            }
        }
        let mut bytes = 0;
        for (newer, run) in newest_first(&self.home.all_logs())
            .iter()
            .filter_map(run_of)
            .enumerate()
        {
            let logs = self.home.logs(&run);
            bytes += files::size(&logs);
            if (newer >= LOGS_KEPT || (newer > 0 && bytes > LOG_BYTES))
                && !journal::is_owned(&self.home.journal(&run))
            {
                _ = files::remove(&logs);
            }
        }
    }
}

/// Gives the bytes that it freed.
fn discard(path: &Path) -> Result<u64> {
    let file = path.symlink_metadata().ok().filter(|meta| !meta.is_dir());
    let bytes = file.map_or_else(|| files::size(path), |meta| meta.len());
    Ok(files::remove(path).map(|()| bytes)?)
}

fn run_of(entry: &fs::DirEntry) -> Option<RunId> {
    entry.file_name().to_str()?.parse().ok()
}

/// What greenlit has put into a folder, newest first.
fn own_in(dir: &Path) -> Vec<fs::DirEntry> {
    newest_first(dir)
        .into_iter()
        .filter(|entry| files::is_named_by_id(&entry.path()))
        .collect()
}

fn newest_first(dir: &Path) -> Vec<fs::DirEntry> {
    let mut entries: Vec<fs::DirEntry> =
        fs::read_dir(dir).into_iter().flatten().flatten().collect();
    entries.sort_by_cached_key(|entry| {
        std::cmp::Reverse(entry.metadata().and_then(|meta| meta.modified()).ok())
    });
    entries
}
