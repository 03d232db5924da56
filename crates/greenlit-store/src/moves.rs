//! Changing the paths that are stored for a repository that has moved. Each step can be done again
//! after a crash.

use std::fs;
use std::path::{Component, Path, PathBuf};

use greenlit_error::{Error, Result};
use greenlit_fs::{At, files};
use greenlit_git::Repo;
use serde_json::{Value, json};

use crate::index::Index;
use crate::profile::Profile;
use crate::register::{Entry, Register};
use crate::{config, database, index, records};

/// The tables of `tasks.db`, each with a place in its rows that holds a path.
const STORED_PATHS: [(&str, &str); 8] = [
    ("checkouts", "$"),
    ("tasks", "$.jobFile"),
    ("projects", "$.repo"),
    ("projects", "$.signed.file"),
    ("projects", "$.signed.jobFile"),
    ("proposals", "$.jobFile"),
    ("schedule", "$.root"),
    ("schedule", "$.file"),
];

struct Move<'a> {
    from: &'a Path,
    to: &'a Path,
}

impl Move<'_> {
    /// A file outside the repository has moved with it if it has gone, and is at the same place
    /// beside the new root.
    fn apply(&self, path: &Path) -> PathBuf {
        let path = without_dots(path);
        if path.starts_with(self.to) && self.to.starts_with(self.from) {
            return path;
        } else if let Ok(inside) = path.strip_prefix(self.from) {
            return without_dots(&self.to.join(inside));
        } else if path.exists() {
            return path;
        }
        let mut above = self.from.ancestors().zip(self.to.ancestors());
        let beside = above.find_map(|(from, to)| Some(to.join(path.strip_prefix(from).ok()?)));
        beside.filter(|beside| beside.exists()).unwrap_or(path)
    }

    /// `places` are JSON pointers.
    fn apply_in(&self, file: &Path, places: &[&str]) -> Result<()> {
        let read = fs::read(file)
            .ok()
            .and_then(|bytes| serde_json::from_slice::<Value>(&bytes).ok());
        let Some(mut document) = read else {
            return Ok(());
        };
        for place in places {
            if let Some(Value::String(path)) = document.pointer_mut(place) {
                *path = self.apply(Path::new(path)).to_string_lossy().into();
            }
        }
        Ok(files::write_whole(
            file,
            &serde_json::to_vec_pretty(&document).at(file)?,
        )?)
    }
}

/// The disk cannot be asked, because the folder before a `..` may have gone.
pub(crate) fn without_dots(path: &Path) -> PathBuf {
    let mut plain = PathBuf::new();
    for part in path.components() {
        match part {
            Component::ParentDir => _ = plain.pop(),
            part => plain.push(part),
        }
    }
    plain
}

/// Does nothing for a repository that is not moving.
pub async fn finish(profile: &Profile, repo: &Repo, entry: &Entry) -> Result<()> {
    let Some(from) = &entry.moving_from else {
        return Ok(());
    };
    let home = &profile.home;
    let moved = Move {
        from,
        to: &entry.root,
    };
    let old_git_dir = home.folders().join(Repo::folder_name(from));
    // Also where it has become a repository since: the work of its earlier runs is only there.
    if old_git_dir.exists() && *from != entry.root {
        Repo::of_folder(
            &entry.root,
            &config::git_variables(profile)?,
            &home.folders(),
        )
        .await?
        .take_over_from(&old_git_dir)?;
    }
    repo.repair_worktrees(from).await?;
    for grant in fs::read_dir(home.grants().join(repo.id()))
        .into_iter()
        .flatten()
        .flatten()
    {
        moved.apply_in(&grant.path(), &["/file", "/repo"])?;
    }
    moved.apply_in(&home.team_folder(repo).join("team.json"), &["/ladder/job"])?;
    move_in_store(profile, repo, &moved)?;
    move_runs(profile, entry, &moved)?;
    home.stir();
    Register::change(home, |register| {
        for entry in register
            .entries
            .iter_mut()
            .filter(|entry| entry.id == repo.id())
        {
            entry.worktrees = entry
                .worktrees
                .iter()
                .map(|worktree| moved.apply(worktree))
                .collect();
            entry.moving_from = None;
            entry.replaced = None;
        }
    })
}

fn move_in_store(profile: &Profile, repo: &Repo, moved: &Move<'_>) -> Result<()> {
    let Some(store) = database::shared(&profile.home)? else {
        return Ok(());
    };
    let id = &repo.id();
    store.together(|| {
        for (table, place) in STORED_PATHS {
            let paths = format!(
                "(SELECT DISTINCT body -> '{place}' AS body FROM {table}
                WHERE repo = ?1 AND json_type({table}.body, '{place}') = 'text')"
            );
            let update = format!(
                "UPDATE {table} SET body = json_set(body, '{place}', json(?3)) WHERE repo = ?1 AND body ->> '{place}' = ?2"
            );
            for old in store.bodies::<String>(&paths, [id])? {
                let new = json!(moved.apply(Path::new(&old)).to_string_lossy()).to_string();
                store.execute(&update, [id, &old, &new])?;
            }
        }
        Ok(())
    })
}

fn move_runs(profile: &Profile, entry: &Entry, moved: &Move<'_>) -> Result<()> {
    let index = Index::open(&profile.home)?;
    for root in entry
        .worktrees
        .iter()
        .map(PathBuf::as_path)
        .chain([moved.from])
    {
        // A journal that cannot be read does not say where its run was.
        for run in index
            .runs_at(root)?
            .iter()
            .filter_map(|id| records::show(&profile.home, id).ok())
        {
            let request = &run.state.request;
            if entry
                .replaced
                .is_none_or(|replaced| run.state.started < replaced)
            {
                index::relocate(&profile.home, run.id(), |location| {
                    location.repo = Some(moved.apply(&request.repo));
                    location.job_file = request.job_file.as_deref().map(|file| moved.apply(file));
                })?;
            }
        }
    }
    Ok(())
}

/// Before a repository takes an earlier one's id, what was signed for it at its new place is handed
/// to that id.
pub(crate) fn give_up_id(profile: &Profile, repo: &Repo, new_id: &str) -> Result<()> {
    if let Some(store) = database::shared(&profile.home)? {
        let open =
            "(SELECT '0' AS body FROM tasks WHERE repo = ?1 AND body ->> '$.status' NOT IN ('completed', 'cancelled')
            UNION SELECT '0' FROM schedule WHERE repo = ?1 AND NOT body ->> '$.isRemoved')";
        if !store.bodies::<u8>(open, [repo.id()])?.is_empty() {
            return Err(Error::refused(
                "this repository has open tasks or scheduled jobs of its own already",
                "complete or cancel the tasks, remove the jobs, and try again",
            ));
        }
    }
    let theirs = profile.home.made(profile.home.grants().join(new_id))?;
    for grant in fs::read_dir(profile.home.grants().join(repo.id()))
        .into_iter()
        .flatten()
        .flatten()
    {
        fs::rename(grant.path(), theirs.join(grant.file_name())).at(grant.path())?;
    }
    Ok(())
}
