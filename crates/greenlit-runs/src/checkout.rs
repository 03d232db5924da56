//! The checkout that gets an accepted change.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use greenlit_core::ids::ObjectId;
use greenlit_core::record::Request;
use greenlit_core::state::RunState;
use greenlit_core::text::quoted;
use greenlit_error::{Error, Result};
use greenlit_git::{Error as Git, Repo};
use greenlit_store::{Profile, repositories};
use greenlit_trust::Green;
use greenlit_trust::job_file::{apart, hidden_of};

use crate::run_branch;

const SAVE_FIRST: &str = "commit or stash your changes, and accept again";

fn unsaved(path: &Path) -> Error {
    Error::refused(
        format!("you have unsaved changes to {}", path.display()),
        SAVE_FIRST,
    )
}

/// The worktree at `dir` if it is one of the run's repository, or else the run's own. It has the
/// green's commit.
pub(crate) async fn for_accepting(
    profile: &Profile,
    state: &RunState,
    dir: Option<&Path>,
) -> Result<Repo> {
    let request = &state.request;
    let own = match (repositories::of_run(profile, request).await, dir) {
        // Its checkout has gone without a trace, and any repository that has its commit will do.
        (Err(gone), Some(dir)) if !request.repo.exists() => {
            match repository_at(profile, dir).await? {
                Some(here) if here.resolve(state.checkpoint().as_str()).await?.is_some() => here,
                _ => return Err(gone),
            }
        }
        (own, _) => own?,
    };
    if own.root().starts_with(profile.home.clones()) {
        return Err(Error::refused(
            "this run is of a clone that greenlit keeps, which has no files to bring it into",
            format!(
                "`greenlit accept {} --pr`, in {}, gives it a pull request of its own",
                request.run,
                quoted(own.root())
            ),
        ));
    }
    run_branch::check_is_kept(&own, state, state.checkpoint()).await?;
    if own.is_plain_folder() {
        // `git init` may have made it a repository since.
        let Some(now) = repository_at(profile, own.root())
            .await?
            .filter(|now| now.root() == own.root())
        else {
            return Ok(own);
        };
        now.work().copy_from(&own, state.checkpoint()).await?;
        return Ok(now);
    }
    let Some(dir) = dir.filter(|dir| *dir != own.root()) else {
        return Ok(own);
    };
    match repository_at(profile, dir).await? {
        Some(here) if here.id() == own.id() => Ok(here),
        Some(here) if here.resolve(request.baseline.as_str()).await?.is_some() => {
            Err(Error::refused(
                format!(
                    "run {} is of {}, and this is a copy or a clone of that",
                    request.run,
                    own.root().display()
                ),
                format!("accept it there, or fetch `{}` from there", state.branch),
            ))
        }
        _ => Ok(own),
    }
}

async fn repository_at(profile: &Profile, dir: &Path) -> Result<Option<Repo>> {
    match repositories::discover(profile, dir).await {
        Err(Error::Git(Git::NotARepository { .. })) => Ok(None),
        found => found.map(Some),
    }
}

/// Where a checkout stands.
#[derive(PartialEq, Eq)]
pub struct Target {
    /// `None` where there is no commit yet, and `head` is a snapshot of the files.
    pub branch: Option<String>,
    pub head: ObjectId,
}

impl Target {
    pub async fn of(profile: &Profile, repo: &Repo, request: &Request) -> Result<Self> {
        repo.check_at_rest().await?;
        // Hidden files that have gone do not stand in the way, unless the close has to be run
        // again.
        let start = repo
            .seed(&apart(
                repo,
                &request.job,
                &hidden_of(request).unwrap_or_default(),
            ))
            .await?;
        if start.snapshot.is_some() {
            return Ok(Self {
                branch: None,
                head: start.commit,
            });
        }
        let what = match repo.current_branch().await? {
            Some(branch) if run_branch::is_of_a_run(&profile.home, &branch) => {
                format!("`{branch}` is a run's own branch")
            }
            Some(branch) => {
                return Ok(Self {
                    branch: Some(branch),
                    head: start.commit,
                });
            }
            None => "no branch is checked out".into(),
        };
        Err(Error::refused(
            what,
            "switch to the branch that should get the change",
        ))
    }

    /// git would refuse too, but only after the close had been run again.
    pub(crate) async fn check_nothing_unsaved(
        &self,
        repo: &Repo,
        request: &Request,
        commit: &ObjectId,
    ) -> Result<()> {
        if self.branch.is_none() {
            return Ok(());
        }
        let (taken, _) = self.taken_along(repo, request).await?;
        let mut changed: BTreeSet<_> = repo
            .changed_paths(&self.head, commit)
            .await?
            .into_iter()
            .collect();
        taken.iter().for_each(|path| _ = changed.remove(path));
        match repo
            .unsaved()
            .await?
            .iter()
            .find(|unsaved| changed.contains(*unsaved))
        {
            Some(path) => Err(unsaved(path)),
            None => Ok(()),
        }
    }

    /// The uncommitted files that a run started from and that are still there as they were, and the branch's head
    /// with those. Its commit has them, so they can go into the index.
    async fn taken_along(
        &self,
        repo: &Repo,
        request: &Request,
    ) -> Result<(Vec<PathBuf>, ObjectId)> {
        let start = run_branch::start_of_change(repo, request, &self.head).await?;
        if start == request.baseline {
            return Ok((Vec::new(), self.head.clone()));
        }
        let paths = repo.changed_paths(&start, &request.baseline).await?;
        let now = repo.uncommitted().snapshot(&self.head, &paths).await?;
        let still = repo.changed_paths(&self.head, &now).await?;
        let edited: BTreeSet<PathBuf> = repo
            .changed_paths(&request.baseline, &now)
            .await?
            .into_iter()
            .collect();
        if let Some(path) = repo
            .uncommitted()
            .half_staged()
            .await?
            .iter()
            .find(|path| still.contains(path))
        {
            let what = format!(
                "what you have staged of {} is not in the file, and would be lost",
                path.display()
            );
            return Err(Error::refused(
                what,
                "commit that, or let it go with `git add`, and accept again",
            ));
        }
        match still.iter().find(|path| edited.contains(*path)) {
            Some(path) => Err(unsaved(path)),
            None => Ok((still, now)),
        }
    }

    /// With no branch, the files that change are first copied into `originals`.
    pub(crate) async fn move_to(
        &self,
        repo: &Repo,
        request: &Request,
        (green, commit): (&Green, &ObjectId),
        originals: &Path,
    ) -> Result<()> {
        if *commit == self.head {
            return Ok(());
        }
        green.check_is_for(repo, commit).await?;
        let Some(branch) = &self.branch else {
            return Ok(repo
                .own_files()
                .write_back(&self.head, commit, originals)
                .await?);
        };
        let (taken, staged) = self.taken_along(repo, request).await?;
        if !taken.is_empty() {
            repo.uncommitted().stage(&taken).await?;
        }
        match repo
            .move_staged(branch, (&self.head, &staged), commit)
            .await
        {
            Err(error @ Git::Git { .. }) => Err(Error::refused(error.to_string(), SAVE_FIRST)),
            moved => Ok(moved?),
        }
    }
}
