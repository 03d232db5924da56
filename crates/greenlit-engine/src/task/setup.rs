//! What the owner sets for a repository's tasks, and reaching the forge with it.

use std::path::Path;

use greenlit_core::ids::ObjectId;
use greenlit_core::task::{Code, Refusal, Task};
use greenlit_forge::{Access, Forge, Kind, Local, Site, Vault};
use greenlit_git::{At, files};

use super::Desk;
use super::team::{Hosting, Ladder, Team};
use crate::{Error, JobFile, Result, config};

const USUAL_VARIABLES: [(&str, &str); 2] = [
    ("github.com", "GITHUB_TOKEN"),
    ("gitlab.com", "GITLAB_TOKEN"),
];
const MOST_RUNGS: usize = 10;

pub struct Connected {
    pub forge: Box<dyn Forge>,
    pub access: Access,
}

impl Desk<'_> {
    async fn change(
        &mut self,
        change: impl AsyncFnOnce(&Self, &mut Team) -> Result<()>,
    ) -> Result<()> {
        self.engine.as_owner()?;
        let (_turn, file) = (
            files::lock(&self.dir.join("locks/team")).await?,
            self.dir.join("team.json"),
        );
        let mut team = config::load(file.clone())?;
        change(self, &mut team).await?;
        config::store(&file, &team)?;
        (self.team, self.connected) = (team, Default::default());
        Ok(())
    }

    pub async fn set(&mut self, key: &str, value: Option<&str>) -> Result<()> {
        self.change(async |desk, team| {
            team.set(key, value)?;
            match desk
                .repo
                .is_branch_name(
                    &team.fill("branch", &[("root", "0"), ("task", "0"), ("slug", "a")]),
                )
                .await?
            {
                true => Ok(()),
                false => Err(Error::refused(
                    "git does not take that as a branch's name",
                    "leave out spaces and the marks ~^:?*[\\",
                )),
            }
        })
        .await
    }

    /// `address` is `local`, a repository's address, or one of this checkout's remotes.
    pub async fn set_forge(
        &mut self,
        address: &str,
        kind: Option<Kind>,
        api: Option<&str>,
        token_env: Option<String>,
    ) -> Result<()> {
        self.change(async |desk, team| {
            let url = desk.repo.remote_url(address).await?;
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
            let is_name = |name: &str| {
                name.len() <= 64
                    && name
                        .chars()
                        .all(|c| c.is_ascii_uppercase() || c.is_ascii_digit() || c == '_')
            };
            if token_env.as_deref().is_some_and(|name| !is_name(name)) {
                return Err(Error::refused(
                    "--token-env takes a variable's name in capitals, and not the token",
                    "give the token to `greenlit forge login`",
                ));
            }
            // A pending task may have a branch on the forge already, with its subtasks' work on it.
            let tasks = desk.store.all()?;
            let has_pushed = |task: &Task| {
                tasks.iter().any(|other| {
                    other.pushed.is_some()
                        && (other.id == task.id || other.above.contains(&task.id))
                })
            };
            if team.forge.as_ref().map(|hosting| &hosting.site) != site.as_ref()
                && let Some(task) = tasks
                    .iter()
                    .find(|task| !task.status.is_over() && has_pushed(task))
            {
                return Err(Error::refused(
                    format!("task {} is under way on the present forge", task.id),
                    "complete or cancel it first",
                ));
            }
            team.forge = site.map(|site| {
                let usual = USUAL_VARIABLES.iter().find(|(host, _)| {
                    api.is_none()
                        && site.url.scheme() == "https"
                        && site.url.host_str() == Some(host)
                });
                Hosting {
                    token_env: token_env.or(usual.map(|(_, name)| (*name).to_owned())),
                    site,
                }
            });
            Ok(())
        })
        .await
    }

    /// With no job, there is no ladder.
    pub async fn set_ladder(&mut self, rungs: Vec<String>, job: Option<&Path>) -> Result<()> {
        self.change(async |desk, team| {
            let Some(job) = job else {
                team.ladder = None;
                return Ok(());
            };
            if !(2..=MOST_RUNGS).contains(&rungs.len())
                || rungs
                    .iter()
                    .enumerate()
                    .any(|(at, rung)| rungs[..at].contains(rung))
            {
                return Err(Error::refused(
                    format!("a ladder is 2 to {MOST_RUNGS} different branches"),
                    "name the head rung first: main staging prod",
                ));
            }
            let is_astray = |task: &Task| {
                !task.status.is_over()
                    && task.carried.is_none()
                    && rungs[1..].contains(&task.main_line)
            };
            if let Some(task) = desk.store.all()?.into_iter().find(is_astray) {
                return Err(Error::refused(
                    format!(
                        "task {} goes into `{}`, which would not be the head rung",
                        task.id, task.main_line
                    ),
                    "complete or cancel it first",
                ));
            }
            for rung in &rungs {
                desk.tip(rung).await?;
            }
            desk.engine.admit(&desk.repo, &JobFile::load(job)?).await?;
            desk.store.remember_checkout(desk.repo.root())?;
            team.ladder = Some(Ladder {
                rungs,
                job: std::path::absolute(job).at(job)?,
            });
            Ok(())
        })
        .await
    }

    fn vault(&self) -> Vault {
        Vault::new(&self.engine.home.vault(), &self.engine.variables)
    }

    fn site(&self) -> Result<&Site> {
        self.engine.as_owner()?;
        let local = || {
            Error::refused(
                "the forge is `local`, which needs no token",
                "name another with `greenlit forge set`",
            )
        };
        Ok(&self.team.forge.as_ref().ok_or_else(local)?.site)
    }

    /// Stores a token that the forge accepts. Gives where the key to it is kept.
    pub async fn log_in(&self, token: impl FnOnce() -> Result<String>) -> Result<String> {
        let (site, token) = (self.site()?, token()?);
        self.hosted(site, token.trim())?.access().await?;
        Ok(self.vault().store(site, token.trim()).await?.to_string())
    }

    pub fn log_out(&self) -> Result<bool> {
        Ok(self.vault().forget(self.site()?)?)
    }

    fn hosted(&self, site: &Site, token: &str) -> Result<Box<dyn Forge>> {
        Ok(greenlit_forge::connect(
            site,
            token,
            &self.engine.config()?.route(&self.engine.variables)?,
        )?)
    }

    async fn token(&self, Hosting { site, token_env }: &Hosting) -> Result<String> {
        if let Some(token) = token_env
            .as_ref()
            .and_then(|name| self.engine.variables.get(name))
        {
            return Ok(token.trim().to_owned());
        }
        let or_set = token_env
            .as_ref()
            .map_or(String::new(), |name| format!(", or set {name}"));
        let none = Refusal::new(
            Code::ForgeDenied,
            format!("there is no token for {}", site.url),
            format!("run `greenlit forge login`{or_set}"),
        );
        Ok(self
            .vault()
            .token(site)
            .await?
            .ok_or(none.lacking(["token"]))?)
    }

    /// The first use finds out whether the token can do all that tasks need.
    pub async fn connected(&self) -> Result<&Connected> {
        self.connected
            .get_or_try_init(async || {
                let forge: Box<dyn Forge> = match &self.team.forge {
                    Some(hosting) => self.hosted(&hosting.site, &self.token(hosting).await?)?,
                    None => Box::new(Local {
                        repo: self.repo.clone(),
                        file: self.dir.join("pulls.json"),
                        signs: self.team.is_on("sign-commits"),
                    }),
                };
                Ok(Connected {
                    access: forge.access().await?,
                    forge,
                })
            })
            .await
    }

    pub(super) async fn forge(&self) -> Result<&dyn Forge> {
        Ok(&*self.connected().await?.forge)
    }

    /// The head rung of the ladder, or else the forge's default branch.
    pub(super) async fn main_line(&self) -> Result<String> {
        let default = &self.connected().await?.access.default_branch;
        Ok(self
            .team
            .ladder
            .as_ref()
            .and_then(|ladder| ladder.rungs.first())
            .unwrap_or(default)
            .clone())
    }

    pub(super) async fn fetch(&self, branch: &str) -> Result<Option<ObjectId>> {
        Ok(self
            .repo
            .fetch(&self.connected().await?.access.remote, branch)
            .await?)
    }

    pub(super) async fn tip(&self, branch: &str) -> Result<ObjectId> {
        let missing = || {
            Refusal::new(
                Code::NoBranch,
                format!("the forge has no branch `{branch}`"),
                "commit to it, and push it",
            )
            .lacking([branch])
        };
        Ok(self.fetch(branch).await?.ok_or_else(missing)?)
    }
}
