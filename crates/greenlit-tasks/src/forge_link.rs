//! Reaching the repository's forge. A merge goes through here, and only with the proof that its
//! tree is green.

use std::collections::BTreeMap;
use std::sync::Arc;

use greenlit_core::ids::ObjectId;
use greenlit_core::task::{Code, Refusal};
use greenlit_error::Result;
use greenlit_forge::{Access, Forge, Issue, Local, Merge, MergeRequest, Rules, Site, Vault};
use greenlit_git::{Remote, Repo, flat_name};
use greenlit_store::{Profile, config};
use greenlit_trust::Green;
use tokio::sync::{Mutex, OnceCell};

use crate::folder::TeamFolder;
use crate::team::{Hosting, Team};

pub struct Connection {
    forge: Box<dyn Forge>,
    access: Access,
}

pub struct ForgeLink<'a> {
    pub(crate) profile: &'a Profile,
    pub(crate) repo: Repo,
    pub(crate) team: Arc<Team>,
    pub(crate) folder: TeamFolder,
    pub(crate) connection: Arc<OnceCell<Connection>>,
    /// Of each branch that has been asked about.
    pub(crate) rules: Mutex<BTreeMap<String, Rules>>,
}

pub fn not_verified() -> Refusal {
    Refusal::new(
        Code::NotVerified,
        "the gate has not passed the branch as it is now",
        "`verify` it",
    )
    .lacking(["green"])
}

impl ForgeLink<'_> {
    pub(crate) fn vault(&self) -> Vault {
        Vault::new(&self.profile.home.vault(), &self.profile.variables)
    }

    pub(crate) fn hosted(&self, site: &Site, token: &str) -> Result<Box<dyn Forge>> {
        Ok(greenlit_forge::connect(
            site,
            token,
            &config::read(&self.profile.home)?.route(&self.profile.variables)?,
        )?)
    }

    async fn token(&self, Hosting { site, token_env }: &Hosting) -> Result<String> {
        if let Some(token) = token_env
            .as_ref()
            .and_then(|name| self.profile.variables.get(name))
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

    async fn connect(&self) -> Result<Connection> {
        let forge: Box<dyn Forge> = match &self.team.forge {
            Some(hosting) => self.hosted(&hosting.site, &self.token(hosting).await?)?,
            None => Box::new(Local {
                repo: self.repo.clone(),
                file: self.folder.pulls(),
                signs: self.team.is_on("sign-commits"),
            }),
        };
        Ok(Connection {
            access: forge.access().await?,
            forge,
        })
    }

    async fn connection(&self) -> Result<&Connection> {
        self.connection.get_or_try_init(|| self.connect()).await
    }

    pub(crate) fn is_connected(&self) -> bool {
        self.connection.initialized()
    }

    /// The first use finds out whether the token can do all that tasks need.
    pub async fn access(&self) -> Result<&Access> {
        Ok(&self.connection().await?.access)
    }

    pub(crate) async fn api(&self) -> Result<&dyn Forge> {
        Ok(&*self.connection().await?.forge)
    }

    pub(crate) async fn remote(&self) -> Result<Remote> {
        Ok(self.api().await?.remote().await?)
    }

    pub async fn labeller(&self, number: u64, label: &str) -> Result<Option<String>> {
        Ok(self.api().await?.labeller(number, label).await?)
    }

    pub async fn issue(&self, number: u64) -> Result<Issue> {
        Ok(self.api().await?.issue(number).await?)
    }

    pub async fn issues(&self, label: &str) -> Result<Vec<Issue>> {
        Ok(self.api().await?.issues(label).await?)
    }

    /// The head rung of the ladder, or else the forge's default branch.
    pub async fn main_line(&self) -> Result<String> {
        let default = &self.access().await?.default_branch;
        Ok(self
            .team
            .ladder
            .as_ref()
            .and_then(|ladder| ladder.rungs.first())
            .unwrap_or(default)
            .clone())
    }

    pub async fn fetch(&self, branch: &str) -> Result<Option<ObjectId>> {
        Ok(self
            .repo
            .remotes()
            .fetch(&self.remote().await?, branch)
            .await?)
    }

    /// As `fetch`, for a branch that has to be there.
    pub async fn tip(&self, branch: &str) -> Result<ObjectId> {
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

    /// The name for a new branch: its own, unless another branch keeps git from making that.
    pub async fn possible_name(&self, branch: String, asks_the_forge: bool) -> Result<String> {
        let remote = match asks_the_forge && self.team.forge.is_some() {
            true => Some(self.remote().await?),
            false => None,
        };
        Ok(if self.repo.is_blocked(&branch, remote.as_ref()).await? {
            flat_name(&branch)
        } else {
            branch
        })
    }

    pub(crate) async fn push(
        &self,
        branch: &str,
        from: Option<&ObjectId>,
        to: &ObjectId,
    ) -> Result<()> {
        Ok(self
            .repo
            .remotes()
            .push(&self.remote().await?, branch, from, to)
            .await?)
    }

    /// Makes a branch that the forge does not have.
    pub async fn cut_branch(&self, branch: &str, at: &ObjectId) -> Result<()> {
        self.push(branch, None, at).await
    }

    pub(crate) async fn rules(&self, branch: &str) -> Result<Rules> {
        let mut known = self.rules.lock().await;
        if !known.contains_key(branch) {
            known.insert(branch.to_owned(), self.api().await?.rules(branch).await?);
        }
        Ok(known[branch].clone())
    }

    /// Finds what would keep any work from being merged into a branch, before that work is paid for.
    pub async fn check_rules(&self, branch: &str) -> Result<()> {
        if self.team.forge.is_none() {
            return Ok(());
        }
        if self.rules(branch).await?.methods.is_empty() {
            let message =
                format!("the rules of `{branch}` allow no squash, merge commit or rebase");
            return Err(Refusal::new(
                Code::MergeForbidden,
                message,
                "allow one of those in the repository's settings",
            )
            .into());
        }
        if self.team.has_ci() {
            self.api().await?.ci(&self.tip(branch).await?, &[]).await?;
        }
        Ok(())
    }

    /// Refuses work whose text names files that the token may not push.
    pub async fn check_may_change(&self, brief: &str) -> Result<()> {
        if !self.access().await?.may_change_workflows && brief.contains(".github/workflows") {
            let remedy = "give it the `workflow` scope, or an app write access to Workflows";
            return Err(Refusal::new(
                Code::ForgeDenied,
                "the work names a workflow file, and the token may not push one",
                remedy,
            )
            .lacking(["token"])
            .into());
        }
        Ok(())
    }

    /// Whether an account's comments and labels count.
    pub async fn is_authorised(&self, account: &str) -> Result<bool> {
        let named = self.team.names("authorised");
        Ok(match named.is_empty() {
            true => self.api().await?.can_write(account).await?,
            false => named.iter().any(|name| name.eq_ignore_ascii_case(account)),
        })
    }

    /// `judged` is the head with the base merged in, which is the tree that the merge will leave.
    pub(crate) async fn merge(
        &self,
        green: &Green,
        judged: &ObjectId,
        request: MergeRequest<'_>,
    ) -> Result<Merge> {
        green.check_is_for(&self.repo, judged).await?;
        Ok(self.api().await?.merge(request).await?)
    }

    /// Merges by moving `branch` itself, in one step.
    pub async fn merge_batch(
        &self,
        green: &Green,
        branch: &str,
        from: &ObjectId,
        to: &ObjectId,
    ) -> Result<()> {
        green.check_is_for(&self.repo, to).await?;
        self.push(branch, Some(from), to).await
    }
}
