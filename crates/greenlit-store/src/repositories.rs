//! Which repository a folder is. A repository keeps its id, and with it all that is stored for it,
//! when it is moved.
//!
//! A copy or a clone at another path is another repository, and inherits no grant.

use std::fs;
use std::path::{Path, PathBuf};

use greenlit_core::record::Request;
use greenlit_core::text::quoted;
use greenlit_error::{Error, Result};
use greenlit_git::Repo;

use crate::config::git_variables;
use crate::profile::Profile;
use crate::register::{Entry, Mark, Register};
use crate::{moves, records};

/// How many folders beside a repository that has gone are looked at.
const MOST_NEIGHBOURS: usize = 5000;

/// The repository that holds a folder, or else the plain folder.
pub async fn open(profile: &Profile, dir: &Path) -> Result<Repo> {
    check_is_there(dir)?;
    identify(
        profile,
        Repo::open(dir, &git_variables(profile)?, &profile.home.folders()).await?,
    )
    .await
}

/// The git repository that holds a folder.
pub async fn discover(profile: &Profile, dir: &Path) -> Result<Repo> {
    check_is_there(dir)?;
    identify(
        profile,
        Repo::discover(dir, &git_variables(profile)?).await?,
    )
    .await
}

/// Where a run's commits are. Its worktree may have been removed since, or its plain folder made a
/// repository.
pub async fn of_run(profile: &Profile, request: &Request) -> Result<Repo> {
    let root = &request.repo;
    if !root.is_dir()
        && let Some(entry) = Register::read(&profile.home)?
            .entries
            .iter()
            .find(|entry| entry.worktrees.contains(root))
    {
        return open(profile, &entry.root).await;
    }
    let folders = profile.home.folders();
    if request.snapshot && root.is_dir() && folders.join(Repo::folder_name(root)).exists() {
        let folder = Repo::of_folder(root, &git_variables(profile)?, &folders).await?;
        if folder.resolve(request.baseline.as_str()).await?.is_some() {
            return identify(profile, folder).await;
        }
    }
    open(profile, root).await
}

fn check_is_there(dir: &Path) -> Result<()> {
    if dir.exists() {
        return Ok(());
    }
    Err(Error::refused(
        format!("{} has been moved or deleted", dir.display()),
        format!(
            "if it was moved, run this where it is now: greenlit moved {}",
            quoted(dir)
        ),
    ))
}

/// Gives a repository the id that it is known by, and has what is stored for it follow if it has
/// moved.
async fn identify(profile: &Profile, repo: Repo) -> Result<Repo> {
    let here = Entry::of(&repo);
    // greenlit's own clones are made again at one path, and the register is JSON.
    if repo.root().starts_with(profile.home.root())
        || here.anchor.to_str().and(repo.root().to_str()).is_none()
    {
        return Ok(repo);
    }
    let register = Register::read(&profile.home)?;
    if let Some(known) = register.settled(&here) {
        return Ok(repo.known_as(known.id.clone()));
    }
    let is_new = register
        .entries
        .iter()
        .all(|entry| entry.anchor != here.anchor && !entry.is_same_folder(&here));
    let earlier = if is_new {
        unregistered_origin(profile, &repo, &register).await?
    } else {
        None
    };
    let entry = Register::change(&profile.home, |register| {
        if let Some(earlier) =
            earlier.filter(|earlier| register.entries.iter().all(|entry| entry.id != earlier.id))
        {
            register.entries.push(Entry {
                mark: here.mark,
                ..earlier
            });
        }
        register.enter(here)
    })?;
    let repo = repo.known_as(entry.id.clone());
    moves::finish(profile, &repo, &entry).await?;
    Ok(repo)
}

/// Where a repository was, if it moved before it had an entry. It then has the branch of a run from
/// a folder that has gone, which was made in this very git directory, and that directory is older
/// than the run, as no copy is.
async fn unregistered_origin(
    profile: &Profile,
    repo: &Repo,
    register: &Register,
) -> Result<Option<Entry>> {
    let Some(mark) = Mark::of(repo.common_dir()) else {
        return Ok(None);
    };
    for branch in repo
        .work()
        .branches_like(&["refs/heads/greenlit/*/*"])
        .await?
    {
        let id = branch
            .name
            .rsplit('/')
            .next()
            .and_then(|name| name.parse().ok());
        let Some(run) = id.and_then(|id| records::show(&profile.home, &id).ok()) else {
            continue;
        };
        let origin = Entry::at_path(&profile.home, &run.state.request.repo);
        if !origin.root.exists()
            && profile.home.grants().join(&origin.id).exists()
            && register.entries.iter().all(|entry| entry.id != origin.id)
            && mark.made < run.state.started
            && run.state.knows(&branch.tip)
            && repo.work().was_set_here(&branch).await?
        {
            return Ok(Some(origin));
        }
    }
    Ok(None)
}

/// Finds the repositories that have moved: to `here` or a folder above it, or by a new name for a
/// folder of their path.
pub async fn follow_moves(profile: &Profile, here: Option<&Path>) -> Result<()> {
    let register = Register::read(&profile.home)?;
    let above: Vec<&Path> = here.into_iter().flat_map(Path::ancestors).collect();
    for entry in register
        .entries
        .iter()
        .filter(|entry| entry.moving_from.is_some() && entry.root.exists())
    {
        open(profile, &entry.root).await?;
    }
    for entry in register.entries.iter().filter(|entry| entry.has_left()) {
        let found = match above.iter().find(|root| entry.is_at(root)) {
            Some(root) => Some(root.to_path_buf()),
            None if entry.was_sought => continue,
            None => renamed(entry),
        };
        match found {
            Some(root) if entry.is_plain_folder() => {
                identify(
                    profile,
                    Repo::of_folder(&root, &git_variables(profile)?, &profile.home.folders())
                        .await?,
                )
                .await?;
            }
            Some(root) => drop(discover(profile, &root).await?),
            None => Register::change(&profile.home, |register| {
                register
                    .entries
                    .iter_mut()
                    .filter(|other| *other == entry)
                    .for_each(|entry| entry.was_sought = true);
            })?,
        }
    }
    match above.iter().find(|root| root.join(".git").is_dir()) {
        Some(root) if register.entries.iter().all(|entry| entry.root != *root) => {
            discover(profile, root).await.map(drop)
        }
        _ => Ok(()),
    }
}

fn renamed(entry: &Entry) -> Option<PathBuf> {
    let gone = entry
        .root
        .ancestors()
        .take_while(|dir| !dir.exists())
        .last()
        .unwrap_or(&entry.root);
    let rest = entry.root.strip_prefix(gone).ok()?;
    let neighbours = fs::read_dir(gone.parent()?)
        .ok()?
        .flatten()
        .take(MOST_NEIGHBOURS);
    let linked = entry.root.canonicalize().ok();
    linked
        .into_iter()
        .chain(neighbours.map(|neighbour| neighbour.path().join(rest)))
        .find(|root| entry.is_at(root))
}

/// Takes a person's word that the repository at `dir` is the one that was at `from`. Gives its
/// root.
pub async fn moved(profile: &Profile, dir: &Path, from: &Path) -> Result<PathBuf> {
    profile.as_owner()?;
    let repo = open(profile, dir).await?;
    let here = Entry::of(&repo);
    let from = moves::without_dots(&dir.join(from));
    let register = Register::read(&profile.home)?;
    // A link to the new place may stand at the old.
    let is_as_typed = register.entries.iter().any(|entry| entry.root == from);
    let from = from
        .canonicalize()
        .ok()
        .filter(|_| !is_as_typed)
        .unwrap_or(from);
    let registered = register
        .entries
        .iter()
        .rfind(|entry| entry.root == from && entry.id != repo.id());
    let origin = registered
        .cloned()
        .unwrap_or_else(|| Entry::at_path(&profile.home, &from));
    let is_known = registered.is_some()
        || (profile.home.grants().join(&origin.id).exists()
            && register.entries.iter().all(|entry| entry.id != origin.id));
    if origin.id == repo.id() {
        return Ok(here.root);
    } else if !is_known {
        let what = format!(
            "greenlit knows no repository that was at {}",
            from.display()
        );
        return Err(Error::refused(
            what,
            "`greenlit runs --all` shows where its runs were",
        ));
    } else if origin.anchor.exists() && !origin.has_left() {
        let what = format!(
            "the repository at {} is still there, so this is a copy",
            from.display()
        );
        return Err(Error::refused(
            what,
            "sign its jobs here; or remove the other one first",
        ));
    }
    moves::give_up_id(profile, &repo, &origin.id)?;
    let entry = Register::change(&profile.home, |register| {
        register
            .entries
            .retain(|entry| entry.id != repo.id() && entry.id != origin.id);
        let entry = origin.moved_to(here);
        register.entries.push(entry.clone());
        entry
    })?;
    moves::finish(profile, &repo.known_as(entry.id.clone()), &entry).await?;
    Ok(entry.root)
}
