//! Giving disk back. Journals are never removed: they are the record.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use greenlit_core::Logged;
use greenlit_core::door::{Delivery, Status, Verb};
use greenlit_core::event::Decision;
use greenlit_core::ids::RunId;
use greenlit_core::outcome::Outcome;
use greenlit_error::Result;
use greenlit_fs::files;
use greenlit_git::Repo;
use greenlit_store::{Home, Owner, Run, journal, records, repositories};
use serde::Serialize;

use crate::disk::{newest_first, own_in, run_of};
use crate::run_branch;

#[derive(Clone, Copy, Debug, Default, Serialize)]
pub struct Collected {
    pub workspaces: usize,
    pub branches: usize,
    pub bytes: u64,
}

/// Removes every idle workspace, and the branches and logs of runs that nobody can go on with.
pub async fn collect(owner: Owner<'_>) -> Result<Collected> {
    let profile = owner.profile();
    let slots = profile.home.slots();
    let slots = greenlit_fs::blocking(move || slots.clear()).await?;
    let mut collected = Collected {
        workspaces: slots.slots,
        branches: 0,
        bytes: slots.bytes + clear_copies(&profile.home)?,
    };
    for cached in [profile.home.results(), profile.home.symbols()]
        .iter()
        .flat_map(|cache| own_in(cache))
    {
        collected.bytes += discard(&cached.path()).await?;
    }
    let mut in_use = BTreeSet::new();
    let mut are_all_known = true;
    // The index is not asked, because it passes over a journal that cannot be read.
    for id in newest_first(&profile.home.runs()).iter().filter_map(run_of) {
        let run = match records::show(&profile.home, &id) {
            Ok(run) => run,
            Err(_) if has_left_nothing(&profile.home, &id) => continue,
            Err(_) => {
                are_all_known = false;
                continue;
            }
        };
        if !is_over(&profile.home, &run) {
            in_use.insert(Repo::folder_name(&run.state.request.repo));
            continue;
        }
        collected.bytes += discard(&profile.home.logs(&id)).await?;
        if run.state.candidate.is_some()
            && let Ok(repo) = repositories::of_run(profile, &run.state.request).await
        {
            // One that git has locked stays for the next time.
            collected.branches += run_branch::delete(&repo, &run.state)
                .await
                .or_log("deleting a run's branch")
                .unwrap_or(0);
        }
    }
    // Any of them may have the only copy of the work of a run that is not known.
    for folder in own_in(&profile.home.folders())
        .iter()
        .filter(|_| are_all_known)
    {
        if !in_use.contains(&*folder.file_name().to_string_lossy()) {
            collected.bytes += discard(&folder.path()).await?;
        }
    }
    Ok(collected)
}

/// Whether its process died before the first entry. No turn has then had a log.
fn has_left_nothing(home: &Home, id: &RunId) -> bool {
    let journal = home.journal(id);
    let has_entry = fs::read(&journal).is_ok_and(|bytes| bytes.contains(&b'\n'));
    !has_entry
        && !journal::is_owned(&journal)
        && !home.logs(id).exists()
        && !home.receipt(id).exists()
}

/// Whether nothing can follow that needs the run's work. That is also the seed of its reruns.
pub fn is_over(home: &Home, run: &Run) -> bool {
    let is_decided = match run.status {
        Status::Accepted | Status::Rejected | Status::Expired => true,
        Status::Rerun => !run.verbs().contains(&Verb::Accept),
        Status::Outdone => match &run.state.decision {
            Some((Decision::Outdone { by }, _))
                if !matches!(
                    run.state.outcome(),
                    Some(Outcome::Green | Outcome::NeedsReview)
                ) =>
            {
                records::show(home, by).is_ok_and(|best| is_over(home, &best))
            }
            _ => false,
        },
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
            .all(|next| records::show(home, next).is_ok_and(|next| is_over(home, &next)))
}

/// Gives the bytes that it freed.
async fn discard(path: &Path) -> Result<u64> {
    let path = path.to_owned();
    greenlit_fs::blocking(move || remove(&path)).await
}

fn remove(path: &Path) -> Result<u64> {
    let file = path.symlink_metadata().ok().filter(|meta| !meta.is_dir());
    let bytes = file.map_or_else(|| files::size(path), |meta| meta.len());
    Ok(files::remove(path).map(|()| bytes)?)
}

/// Removes this machine's copies of repositories, unless it has a guest. Gives their size.
pub(crate) fn clear_copies(home: &Home) -> Result<u64> {
    let rooms = home.fleet().join("guests");
    let copies = home.fleet().join("copies");
    if !copies.exists() {
        return Ok(0);
    }
    let _turn = files::lock_blocking(&rooms.with_extension("lock"))?;
    let mut all = std::fs::read_dir(&rooms).into_iter().flatten().flatten();
    if all.any(|room| files::is_locked(&room.path().join("lock"))) {
        return Ok(0);
    }
    let bytes = files::size(&copies);
    Ok(files::remove(&copies).map(|()| bytes)?)
}
