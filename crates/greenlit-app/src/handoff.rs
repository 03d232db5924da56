//! What an agent in a person's own chat may do: draft a job for them to sign, start one that they have signed, and
//! read how a run went. It signs nothing, and decides about nothing.

use std::path::{Path, PathBuf};
use std::time::Duration;

use greenlit_author::propose::{self, Wishes};
use greenlit_core::door::Status;
use greenlit_core::job::Intent;
use greenlit_core::record::Backend;
use greenlit_core::text::quoted;
use greenlit_error::{Error, Result};
use greenlit_store::{Profile, Run, Summary, lookup, records, repositories};
use greenlit_trust::JobFile;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::{detached, grant_summary};

/// Clients give up on a call after a minute.
const LONGEST_WAIT: u64 = 50;
const LONGEST_GOAL: usize = 32 << 10;

/// Draft a job for an unattended run. It gives a command that the person runs in their own terminal, to sign and start it
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Propose {
    /// All that the worker needs to know. It sees nothing of this chat
    goal: String,
    /// fix, change, refactor, upgrade or docs
    intent: String,
    /// Shell lines that must pass. By default, the repository's own tests
    #[serde(default)]
    checks: Vec<String>,
    /// The most to spend, in US dollars
    budget_usd: Option<f64>,
    /// Start from the files as they are, and not from the last commit
    #[serde(default)]
    uncommitted: bool,
}

/// Start an unattended run of a job file that the person has signed
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Start {
    /// The job's file
    job: PathBuf,
}

/// Read how a run stands, and the gate's evidence. Only the outcome `green` is a pass
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Report {
    /// Its id. By default, the newest run of this repository
    run: Option<String>,
    /// Wait this long for it to end, up to 50
    #[serde(default)]
    wait_seconds: u64,
}

/// Nothing of the repository's is run: that waits for the person's yes.
pub async fn propose(profile: &Profile, dir: &Path, asked: Propose) -> Result<Value> {
    let Some(intent) = Intent::named(&asked.intent.trim().to_lowercase()) else {
        let names = Intent::NAMES.map(|(name, _)| name).join(", ");
        return Err(Error::refused(
            "that is not a kind of work",
            format!("`intent` is one of {names}"),
        ));
    };
    let goal = asked.goal.trim();
    if !goal.contains(char::is_whitespace)
        || goal.len() > LONGEST_GOAL
        || goal.starts_with(['/', '.'])
    {
        return Err(Error::refused(
            "a goal is a sentence, or more, of at most 32 KiB",
            "say in words what is to be done",
        ));
    }
    let mut words = vec!["greenlit run --detach".into(), format!("--intent {intent}")];
    words.extend(asked.uncommitted.then(|| "--dirty".into()));
    words.extend(
        asked
            .checks
            .iter()
            .map(|check| format!("--check={}", quoted(check))),
    );
    words.extend(
        asked
            .budget_usd
            .map(|dollars| format!("--budget {dollars}")),
    );
    let command = format!(
        "cd {} && {} -- {}",
        quoted(dir),
        words.join(" "),
        quoted(goal)
    );

    let repo = repositories::open(profile, dir).await?;
    let repo = if asked.uncommitted {
        repo.with_uncommitted()
    } else {
        repo
    };
    let wishes = Wishes {
        goal: goal.into(),
        intent: Some(intent),
        checks: asked.checks,
        budget: asked.budget_usd,
        ..Wishes::default()
    };
    let file = propose::propose(profile, &repo, dir, &wishes.with_defaults(profile)?).await?;
    let rows = grant_summary::rows(&file, repo.root(), &profile.variables);
    let terms: Vec<String> = rows
        .into_iter()
        .map(|(label, value)| format!("{label}: {value}"))
        .collect();
    Ok(json!({
        "job": file.job.name,
        "terms": terms,
        "command": command,
        "next": "Nothing has started. Show the person this command, for a terminal of their own. Do not run it yourself.",
    }))
}

/// One run of a job at a time, and none until the person has decided about the last, so that a loop cannot spend.
pub async fn start(
    profile: &Profile,
    dir: &Path,
    asked: Start,
    backend: Option<Backend>,
) -> Result<Value> {
    let repo = repositories::open(profile, dir).await?;
    let file = JobFile::load(&dir.join(asked.job))?;
    let mut runs = records::list(&profile.home, Some(&repo), u32::MAX)?
        .into_iter()
        .flatten();
    let is_open = |run: &Summary| match run.status {
        Status::Interrupted | Status::Waiting | Status::Paused => run.attempts > 0,
        status => status == Status::Running,
    };
    if let Some(open) = runs.find(|run| run.job == file.job.name && is_open(run)) {
        let what = format!("run {} of this job is {}", open.run, open.status);
        return Err(Error::refused(
            what,
            "read it with `result`; the person decides about it before another starts",
        ));
    }
    Ok(describe(
        &detached::start(profile, &repo, &file, None, backend).await?,
    ))
}

pub async fn report(profile: &Profile, dir: &Path, asked: Report) -> Result<Value> {
    let name = asked.run.as_deref().unwrap_or("last");
    let until =
        tokio::time::Instant::now() + Duration::from_secs(asked.wait_seconds.min(LONGEST_WAIT));
    loop {
        let run = records::show(&profile.home, &lookup::find(profile, name, dir).await?)?;
        if run.status != Status::Running || tokio::time::Instant::now() >= until {
            return Ok(describe(&run));
        }
        tokio::time::sleep(Duration::from_millis(250)).await;
    }
}

fn describe(run: &Run) -> Value {
    let judgement = run.state.judgement();
    let id = run.id();
    let for_the_person: Vec<String> = run
        .verbs()
        .iter()
        .map(|verb| format!("greenlit {verb} {id}"))
        .collect();
    let more = json!({
        "goal": run.state.request.job.goal,
        "stages": judgement.map(|judgement| &judgement.stages),
        "findings": judgement.map(|judgement| &judgement.findings),
        "changes": run.work().map(|work| &work.changes.first),
        "notes": run.state.notes,
        "diff": format!("greenlit diff {id}"),
        "forThePerson": for_the_person,
    });
    greenlit_core::json::joined(json!(run.summary()), more)
}
