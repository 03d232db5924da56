//! The clones that greenlit keeps for scheduled jobs, and the commit that a scheduled run starts
//! from.

use greenlit_core::ids::{Digest, ObjectId};
use greenlit_core::text;
use greenlit_error::{Error, Result};
use greenlit_forge::{Kind, Site};
use greenlit_git::Repo;
use greenlit_runs::Controls;
use greenlit_store::{Owner, Profile};
use greenlit_tasks::TaskService;

/// Where a clone keeps the head rung, so that the next fetch brings only what is new.
const FETCHED: &str = "greenlit/fetched";

/// How the forges of some addresses are reached.
#[derive(Default)]
pub struct Forged {
    pub kind: Option<Kind>,
    pub api: Option<String>,
    pub token_env: Option<String>,
    /// To be stored for each.
    pub token: Option<String>,
}

impl Forged {
    fn site(&self, address: &str) -> Result<Site> {
        Site::new(self.kind, address, self.api.as_deref()).map_err(|error| {
            Error::refused(
                format!("{address}: {error}"),
                "see `greenlit job add --help`",
            )
        })
    }

    /// Before any token is sent anywhere: one that a person names goes to one host only.
    pub fn check(&self, addresses: &[String], logs_in: bool) -> Result<()> {
        let mut hosts = addresses
            .iter()
            .map(|address| Ok(self.site(address)?.url.origin()))
            .collect::<Result<Vec<_>>>()?;
        hosts.dedup();
        match hosts.len() > 1 && (logs_in || self.token_env.is_some() || self.api.is_some()) {
            true => Err(Error::refused(
                "these repositories are on several hosts, and a token is for one",
                "add them host by host",
            )),
            false => Ok(()),
        }
    }
}

/// The clone for an address, made if need be, once the forge has shown that the token will do.
pub async fn clone_of(
    owner: Owner<'_>,
    address: &str,
    forged: &Forged,
    controls: Controls<'_>,
) -> Result<(Repo, String)> {
    let profile = owner.profile();
    let url = forged.site(address)?.url;
    let name = format!(
        "{}-{}",
        text::slug(url.path(), "repository"),
        Digest::of(url.as_str()).short()
    );
    let dir = profile.home.made(profile.home.clones().join(name))?;
    Repo::create_empty(&dir, &profile.variables).await?;
    let mut tasks = TaskService::open(profile, &dir, controls).await?;
    let known = tasks
        .inputs
        .team
        .forge
        .as_ref()
        .and_then(|hosting| hosting.token_env.clone())
        .filter(|_| forged.token.is_none());
    tasks
        .settings
        .set_forge(
            owner,
            address,
            forged.kind,
            forged.api.as_deref(),
            forged.token_env.clone().or(known),
        )
        .await?;
    tasks.reload()?;
    if let Some(token) = &forged.token {
        tasks.settings.log_in(owner, || Ok(token.clone())).await?;
    }
    match tasks.forge.access().await {
        Err(Error::Verb(refusal)) => Err(Error::refused(
            format!("{url}: {}", refusal.message),
            "give a token that can push and open pull requests, with --login or --token-env",
        )),
        connected => connected.map(|_| (tasks.inputs.repo.clone(), url.into())),
    }
}

/// The head rung, as the forge has it now.
pub async fn fresh_seed(tasks: &TaskService<'_>) -> Result<ObjectId> {
    let repo = &tasks.inputs.repo;
    let seed = tasks.forge.tip(&tasks.forge.main_line().await?).await?;
    if repo.root().starts_with(tasks.inputs.profile.home.clones()) {
        match repo
            .move_branch(FETCHED, repo.tip(FETCHED).await?.as_ref(), &seed)
            .await
        {
            // Another job of this clone has just fetched it too.
            Err(greenlit_git::Error::Moved(_)) => {}
            moved => moved?,
        }
    }
    Ok(seed)
}

/// The files that its next run would start from, as far as is known without the forge.
pub async fn likely_seed(profile: &Profile, repo: &Repo) -> Result<ObjectId> {
    match repo
        .tip(FETCHED)
        .await?
        .filter(|_| repo.root().starts_with(profile.home.clones()))
    {
        Some(fetched) => Ok(fetched),
        None => Ok(repo.seed(&[]).await?.commit),
    }
}
