//! Keeping caches and logs within their bounds.

use std::fs;
use std::path::Path;

use greenlit_core::Logged;
use greenlit_core::ids::RunId;
use greenlit_fs::files;
use greenlit_gate::RESULTS_LAST;
use greenlit_store::{Home, journal};

const LOGS_KEPT: usize = 200;

const INDEXES_KEPT: usize = 16;

const RESULT_BYTES: u64 = 1 << 30;

const LOG_BYTES: u64 = 2 << 30;

/// Done after every run. What cannot be removed now is tried again next time, and `gc` reports it.
pub async fn keep_disk_bounded(home: &Home) {
    let home = home.clone();
    greenlit_fs::blocking(move || trim(&home)).await;
}

fn trim(home: &Home) {
    home.slots().trim().or_log("removing idle workspaces");
    for index in own_in(&home.symbols()).iter().skip(INDEXES_KEPT) {
        files::remove(&index.path()).or_log("removing an old index");
    }
    let mut bytes = 0;
    for (file, meta) in own_in(&home.results())
        .iter()
        .filter_map(|file| Some((file, file.metadata().ok()?)))
    {
        bytes += meta.len();
        if bytes > RESULT_BYTES
            || meta
                .modified()
                .is_ok_and(|at| at.elapsed().unwrap_or_default() > RESULTS_LAST)
        {
            files::remove(&file.path()).or_log("removing an old result");
        }
    }
    let mut bytes = 0;
    for (newer, run) in newest_first(&home.all_logs())
        .iter()
        .filter_map(run_of)
        .enumerate()
    {
        let logs = home.logs(&run);
        bytes += files::size(&logs);
        if (newer >= LOGS_KEPT || (newer > 0 && bytes > LOG_BYTES))
            && !journal::is_owned(&home.journal(&run))
        {
            files::remove(&logs).or_log("removing old logs");
        }
    }
}

pub(crate) fn run_of(entry: &fs::DirEntry) -> Option<RunId> {
    entry.file_name().to_str()?.parse().ok()
}

/// What greenlit has put into a folder, newest first.
pub(crate) fn own_in(dir: &Path) -> Vec<fs::DirEntry> {
    newest_first(dir)
        .into_iter()
        .filter(|entry| files::is_named_by_id(&entry.path()))
        .collect()
}

pub(crate) fn newest_first(dir: &Path) -> Vec<fs::DirEntry> {
    let mut entries: Vec<fs::DirEntry> =
        fs::read_dir(dir).into_iter().flatten().flatten().collect();
    entries.sort_by_cached_key(|entry| {
        std::cmp::Reverse(entry.metadata().and_then(|meta| meta.modified()).ok())
    });
    entries
}
