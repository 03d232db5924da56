//! Writing a job from a goal, for someone who has no job file yet. It is shown and signed like any
//! other.

use std::path::{Path, PathBuf};

use greenlit_core::job::{Intent, Job};
use greenlit_ecosystem::detect;
use greenlit_ecosystem::entry::Recipe;
use greenlit_error::{Error, Result};
use greenlit_fs::{At, files};
use greenlit_git::{Contents, Repo};
use greenlit_runs::places;
use greenlit_store::Profile;
use greenlit_trust::JobFile;

use crate::close::{self, checkers};
use crate::naming;
use crate::usual::Usual;
pub(crate) use crate::wishes::table;
pub use crate::wishes::{Proof, Reach, Wishes, detected_provider, words_of};

pub(crate) const DEFAULT_BUDGET: f64 = 5.0;

/// The check that would be proposed for the folder, if there is one.
pub async fn detected_checks(profile: &Profile, repo: &Repo, dir: &Path) -> Result<Vec<String>> {
    Ok(recipes(profile, repo, dir)
        .await?
        .1
        .into_iter()
        .map(|recipe| recipe.check)
        .collect())
}

/// The nearest folder, from `dir` up to the root, that looks like a project.
pub(crate) async fn recipes(
    profile: &Profile,
    repo: &Repo,
    dir: &Path,
) -> Result<(PathBuf, Vec<Recipe>)> {
    recipes_in(profile, repo, &repo.contents().await?, dir).await
}

async fn recipes_in(
    profile: &Profile,
    repo: &Repo,
    contents: &Contents<'_>,
    dir: &Path,
) -> Result<(PathBuf, Vec<Recipe>)> {
    let dir = dir.canonicalize().at(dir)?;
    for workdir in dir
        .strip_prefix(repo.root())
        .unwrap_or(Path::new(""))
        .ancestors()
    {
        let recipes = detect::recipes(contents, workdir, &profile.variables).await?;
        if !recipes.is_empty() {
            return Ok((workdir.to_owned(), recipes));
        }
    }
    Ok((PathBuf::new(), Vec::new()))
}

/// The text of a job that has only a close, and what that needs.
pub async fn propose_close(
    profile: &Profile,
    repo: &Repo,
    contents: &Contents<'_>,
    dir: &Path,
) -> Result<String> {
    let (workdir, recipes) = recipes_in(profile, repo, contents, dir).await?;
    if recipes.is_empty() {
        return Err(Error::refused(
            no_suite(),
            "write greenlit.toml first: a [[close]] table with a `name` and a `cmd` is enough",
        ));
    }
    let setups: Vec<&str> = recipes
        .iter()
        .filter_map(|recipe| recipe.setup.as_deref())
        .collect();
    let stage = |recipe: &Recipe| {
        table([
            ("name", recipe.name.into()),
            ("cmd", recipe.check.as_str().into()),
        ])
    };
    let document = table([
        ("schema", "job-v1".into()),
        ("workdir", workdir.to_string_lossy().as_ref().into()),
        ("setup", setups.join(" && ").into()),
        (
            "close",
            recipes
                .iter()
                .map(stage)
                .chain(checkers(&recipes, &Wishes::default()))
                .collect::<Vec<_>>()
                .into(),
        ),
    ]);
    Ok(document.to_string())
}

/// Saves the proposed job in the state folder, so that the checkout stays as it is.
pub async fn propose(
    profile: &Profile,
    repo: &Repo,
    dir: &Path,
    wishes: &Wishes,
) -> Result<JobFile> {
    let usual = Usual::find(repo, dir)?;
    let (workdir, mut recipes) = match &usual {
        Some(usual) => (usual.job.workdir.clone().into(), Vec::new()),
        None => recipes(profile, repo, dir).await?,
    };
    if !wishes.checks.is_empty() {
        let serving = recipes
            .into_iter()
            .filter_map(|recipe| recipe.for_checks(&wishes.checks));
        recipes = serving.collect();
    }
    let mut close = close::checks(&recipes, usual.as_ref(), wishes);
    if close.is_empty() && wishes.intent != Some(Intent::Docs) {
        return Err(Error::refused(
            no_suite(),
            "say how the work is checked, with --check \"COMMAND\"",
        ));
    }
    if let Some(intent) = wishes.intent.filter(|intent| !intent.wants_a_test()) {
        let files = repo.contents().await?.files;
        let files: Vec<String> = files
            .iter()
            .map(|path| path.to_string_lossy().into())
            .collect();
        close.extend(close::of_intent(intent, &files));
    }
    let no_agent = || {
        Error::refused(
            "no agent that greenlit knows is on PATH, and no API key is set",
            NO_AGENT,
        )
    };
    let provider = wishes.provider(profile).ok_or_else(no_agent)?;
    let setups: Vec<&str> = recipes
        .iter()
        .filter_map(|recipe| recipe.setup.as_deref())
        .chain(usual.iter().filter_map(|usual| usual.job.setup.as_deref()))
        .collect();
    let free_name = || naming::free(&profile.home, repo, &wishes.goal, &wishes.goal);
    let mut document = table([
        ("schema", "job-v1".into()),
        (
            "job",
            wishes
                .name
                .as_ref()
                .map_or_else(free_name, ToString::to_string)
                .into(),
        ),
        ("goal", wishes.goal.as_str().into()),
        (
            "intent",
            wishes
                .intent
                .map_or(String::new(), |intent| intent.to_string())
                .into(),
        ),
    ]);
    document.extend(wishes.worker(provider));
    let fallbacks = wishes
        .fallbacks
        .iter()
        .map(|one| crate::wishes::fallback(one));
    document.extend(table([
        ("fallback", fallbacks.collect::<Result<Vec<_>>>()?.into()),
        ("workdir", workdir.to_string_lossy().as_ref().into()),
        (
            "setup",
            wishes
                .setup
                .clone()
                .unwrap_or_else(|| setups.join(" && "))
                .into(),
        ),
        ("carry", wishes.carry.clone().into()),
        ("budgetUsd", wishes.budget.unwrap_or(DEFAULT_BUDGET).into()),
        ("tolerate", wishes.tolerated.clone().into()),
    ]));
    document.extend(wishes.reach.keys());
    usual.iter().for_each(|usual| usual.add_to(&mut document));
    document.insert("close".into(), close.into());
    let text = document.to_string();
    let job = Job::parse(text.as_bytes());
    let job = job.map_err(|invalid| Error::InvalidJob {
        file: "the proposed job".into(),
        invalid,
    })?;
    let file = places::usual_file(&profile.home, repo, &job);
    files::write_whole(&file, text.as_bytes())?;
    JobFile::load(&file)
}

fn no_suite() -> String {
    format!(
        "no test suite was found in what is committed here ({})",
        detect::kinds()
    )
}

pub(crate) const NO_AGENT: &str = "install one (`npm install -g @anthropic-ai/claude-code` or `@openai/codex`), \
    set ANTHROPIC_API_KEY or OPENAI_API_KEY, name a model server with --base-url, \
    or name any other agent with --command \"PROGRAM ARGS\"";
