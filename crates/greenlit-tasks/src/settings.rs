//! What the owner sets for a repository's tasks. A change holds for each `TaskService` that is
//! opened or reloaded later.

use std::fs::File;
use std::path::Path;
use std::sync::Arc;

use greenlit_core::task::Task;
use greenlit_error::{Error, Result};
use greenlit_forge::{Kind, Site};
use greenlit_fs::{At, files};
use greenlit_git::Repo;
use greenlit_store::{Owner, Store, json_file};
use greenlit_trust::{JobFile, admission};

use crate::folder::TeamFolder;
use crate::forge_link::ForgeLink;
use crate::team::{Hosting, Ladder, Team};

const USUAL_VARIABLES: [(&str, &str); 2] = [
    ("github.com", "GITHUB_TOKEN"),
    ("gitlab.com", "GITLAB_TOKEN"),
];
const MOST_RUNGS: usize = 10;

pub struct TeamSettings<'a> {
    pub(crate) repo: Repo,
    pub(crate) store: Arc<Store>,
    pub(crate) folder: TeamFolder,
    pub(crate) forge: Arc<ForgeLink<'a>>,
}

fn is_a_variables_name(name: &str) -> bool {
    name.len() <= 64
        && name
            .chars()
            .all(|c| c.is_ascii_uppercase() || c.is_ascii_digit() || c == '_')
}

/// A pending task may have a branch on the forge already, with its subtasks' work on it.
fn under_way(tasks: &[Task]) -> Option<&Task> {
    let has_pushed = |task: &Task| {
        tasks.iter().any(|other| {
            other.pushed.is_some() && (other.id == task.id || other.above.contains(&task.id))
        })
    };
    tasks
        .iter()
        .find(|task| !task.status().is_over() && has_pushed(task))
}

impl TeamSettings<'_> {
    /// The settings as they are stored, and the lock under which they are changed.
    async fn edit(&self, _: Owner<'_>) -> Result<(Team, File)> {
        let turn = files::lock(&self.folder.lock("team")).await?;
        Ok((json_file::load(self.folder.team())?, turn))
    }

    /// `None` brings the default back.
    pub async fn set(&self, owner: Owner<'_>, key: &str, value: Option<&str>) -> Result<()> {
        let (mut team, _turn) = self.edit(owner).await?;
        team.set(key, value)?;
        if !self
            .repo
            .is_branch_name(&team.fill("branch", &[("root", "0"), ("task", "0"), ("slug", "a")]))
            .await?
        {
            let remedy = "leave out spaces and the marks ~^:?*[\\";
            return Err(Error::refused(
                "git does not take that as a branch's name",
                remedy,
            ));
        }
        json_file::store(&self.folder.team(), &team)
    }

    /// `address` is `local`, a repository's address, or one of this checkout's remotes.
    pub async fn set_forge(
        &self,
        owner: Owner<'_>,
        address: &str,
        kind: Option<Kind>,
        api: Option<&str>,
        token_env: Option<String>,
    ) -> Result<()> {
        let (mut team, _turn) = self.edit(owner).await?;
        let url = self.repo.remotes().remote_url(address).await?;
        if url.is_none() && address == "origin" {
            return Err(Error::refused(
                "there is no remote `origin`",
                "give the repository's address on the forge",
            ));
        }
        let site = (!address.eq_ignore_ascii_case("local"))
            .then(|| Site::new(kind, url.as_deref().unwrap_or(address), api));
        let site = site.transpose().map_err(|error| {
            Error::refused(error.to_string(), "see `greenlit forge set --help`")
        })?;
        if token_env
            .as_deref()
            .is_some_and(|name| !is_a_variables_name(name))
        {
            return Err(Error::refused(
                "--token-env takes a variable's name in capitals, and not the token",
                "give the token to `greenlit forge login`",
            ));
        }
        if team.forge.as_ref().map(|hosting| &hosting.site) != site.as_ref()
            && let Some(task) = under_way(&self.store.all()?)
        {
            let what = format!("task {} is under way on the present forge", task.id);
            return Err(Error::refused(what, "complete or cancel it first"));
        }
        team.is_local = site.is_none();
        team.forge = site.map(|site| {
            let usual = USUAL_VARIABLES.iter().find(|(host, _)| {
                api.is_none() && site.url.scheme() == "https" && site.url.host_str() == Some(host)
            });
            Hosting {
                token_env: token_env.or(usual.map(|(_, name)| (*name).to_owned())),
                site,
            }
        });
        json_file::store(&self.folder.team(), &team)
    }

    /// Undoes a `set_forge`.
    pub async fn put_forge_back(&self, owner: Owner<'_>, before: &Team) -> Result<()> {
        let (mut team, _turn) = self.edit(owner).await?;
        team.forge.clone_from(&before.forge);
        team.is_local = before.is_local;
        json_file::store(&self.folder.team(), &team)
    }

    /// For a repository's first pull request: takes the forge that `origin` is on, unless the owner has chosen one. Says
    /// whether it did.
    pub async fn find_forge(&self, owner: Owner<'_>) -> Result<bool> {
        let team = &self.forge.team;
        let is_on_a_server = |url: &String| {
            !url.starts_with("file:")
                && url
                    .split('/')
                    .next()
                    .is_some_and(|start| start.contains(':'))
        };
        if team.forge.is_some() || team.is_local || !self.store.all()?.is_empty() {
            return Ok(false);
        }
        let Some(url) = self
            .repo
            .remotes()
            .remote_url("origin")
            .await?
            .filter(is_on_a_server)
        else {
            return Ok(false);
        };
        if let Err(error) = Site::new(None, &url, None) {
            let remedy = "name its forge, as in `greenlit forge set --kind gitea`, and `greenlit forge login`; or keep pull requests on this machine: greenlit forge set local";
            return Err(Error::refused(
                format!("a pull request needs the forge that `origin` is on, and {error}"),
                remedy,
            ));
        }
        self.set_forge(owner, "origin", None, None, None)
            .await
            .map(|()| true)
    }

    pub async fn set_ladder(&self, owner: Owner<'_>, rungs: Vec<String>, job: &Path) -> Result<()> {
        let (mut team, _turn) = self.edit(owner).await?;
        if !(2..=MOST_RUNGS).contains(&rungs.len())
            || rungs
                .iter()
                .enumerate()
                .any(|(at, rung)| rungs[..at].contains(rung))
        {
            let what = format!("a ladder is 2 to {MOST_RUNGS} different branches");
            return Err(Error::refused(
                what,
                "name the head rung first: main staging prod",
            ));
        }
        let is_astray = |task: &Task| {
            !task.status().is_over()
                && task.carried.is_none()
                && rungs[1..].contains(&task.main_line)
        };
        if let Some(task) = self.store.all()?.into_iter().find(is_astray) {
            let what = format!(
                "task {} goes into `{}`, which would not be the head rung",
                task.id, task.main_line
            );
            return Err(Error::refused(what, "complete or cancel it first"));
        }
        for rung in &rungs {
            self.forge.tip(rung).await?;
        }
        let profile = owner.profile();
        admission::admit(&profile.home, &self.repo, &JobFile::load(job)?).await?;
        self.store.remember_checkout(self.repo.root())?;
        team.ladder = Some(Ladder {
            rungs,
            job: std::path::absolute(job).at(job)?,
        });
        json_file::store(&self.folder.team(), &team)
    }

    pub async fn unset_ladder(&self, owner: Owner<'_>) -> Result<()> {
        let (mut team, _turn) = self.edit(owner).await?;
        team.ladder = None;
        json_file::store(&self.folder.team(), &team)
    }

    fn site(&self, _: Owner<'_>) -> Result<&Site> {
        let local = || {
            Error::refused(
                "the forge is `local`, which needs no token",
                "name another with `greenlit forge set`",
            )
        };
        Ok(&self.forge.team.forge.as_ref().ok_or_else(local)?.site)
    }

    /// Stores a token that the forge accepts. Gives where the key to it is kept.
    pub async fn log_in(
        &self,
        owner: Owner<'_>,
        token: impl FnOnce() -> Result<String>,
    ) -> Result<String> {
        let site = self.site(owner)?;
        let token = token()?;
        self.forge.hosted(site, token.trim())?.access().await?;
        Ok(self
            .forge
            .vault()
            .store(site, token.trim())
            .await?
            .to_string())
    }

    /// Says whether a token was stored.
    pub fn log_out(&self, owner: Owner<'_>) -> Result<bool> {
        Ok(self.forge.vault().forget(self.site(owner)?)?)
    }
}
