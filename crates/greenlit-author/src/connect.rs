//! Who works on the jobs that are written in the panel, and which workers this machine can start.

use std::path::Path;
use std::pin::pin;
use std::time::Duration;

use greenlit_core::job::{Job, Provider};
use greenlit_core::outcome::Outcome;
use greenlit_error::{Error, Result};
use greenlit_fs::{At, files};
use greenlit_runs::launch::{self, NewRun};
use greenlit_runs::workers::Model;
use greenlit_runs::{Controls, workers};
use greenlit_store::config::LONGEST_SECRET;
use greenlit_store::{Home, Owner, Profile, json_file, repositories};
use greenlit_trust::grants::Approval;
use greenlit_worker::Unavailable;
use serde_json::json;

use crate::propose::{Reach, Wishes};

/// The most that a trial may cost.
pub const TRIAL_BUDGET: f64 = 1.0;
const TRIAL_LASTS: Duration = Duration::from_mins(2);
const TRIAL: &str = "This only tests that you can be reached. Read nothing, change nothing, and answer with the word: ready";
/// Given in place of a key, for a server that needs none.
const NO_KEY: &str = "none";

/// The smallest job that names this worker, so that it is looked for exactly as a run would.
fn job_for(wishes: &Wishes, provider: &str) -> Result<Job> {
    let close = json!([{ "name": "none", "kind": "diff", "changed": true }]);
    let mut job = json!({ "schema": "job-v1", "job": "trial", "goal": "Answer, to show that the worker can be reached.", "budgetUsd": TRIAL_BUDGET, "close": close });
    for (key, value) in wishes
        .worker(provider)
        .into_iter()
        .chain(wishes.reach.keys())
    {
        job[key] = json!(value);
    }
    Job::parse(job.to_string().as_bytes()).map_err(|invalid| {
        let problems: Vec<&str> = invalid
            .problems
            .iter()
            .map(|problem| &*problem.message)
            .collect();
        Error::refused(problems.join("; "), "correct that")
    })
}

/// Nothing is stored unless its worker can start.
pub fn connect(owner: Owner<'_>, model: Model) -> Result<()> {
    let profile = owner.profile();
    store_model(&profile.home, &checked(profile, model)?)
}

/// Nothing is stored unless its worker answers a question, in the sandbox that a run in `dir` would
/// give it. With no `dir`, it is asked in a new folder.
pub async fn try_and_connect(
    owner: Owner<'_>,
    model: Model,
    dir: Option<&Path>,
    controls: Controls<'_>,
) -> Result<()> {
    let profile = owner.profile();
    let model = checked(profile, model)?;
    let wishes = wishes(profile, &model)?;
    let none = || Error::refused("no worker was found on this machine", "choose one");
    let job = &job_for(&wishes, wishes.provider(profile).ok_or_else(none)?)?;
    let worker = greenlit_worker::for_job(job, &workers::with_key_of(profile, &model, job))?;
    let empty = tempfile::Builder::new()
        .prefix("greenlit-trial-")
        .tempdir()
        .at("a temporary folder")?;
    files::write_whole(&empty.path().join("README.md"), TRIAL.as_bytes())?;
    let new = NewRun {
        repo: &repositories::open(profile, dir.unwrap_or(empty.path())).await?,
        job,
        file: None,
        approvals: &[Approval::vouched(job.hash().clone(), "a trial".into())],
        worker: Some(worker),
    };
    let halt = &controls.halt.child_token();
    let mut asked = pin!(launch::ask_worker(
        profile,
        new,
        TRIAL.into(),
        Controls { halt, ..controls }
    ));
    let state = match tokio::time::timeout(TRIAL_LASTS, &mut asked).await {
        Ok(ended) => ended?,
        Err(_) => {
            halt.cancel();
            asked.await?
        }
    };
    let why = match state.ended {
        Some((Outcome::Answered, _)) => {
            let has_answered = true;
            return store_model(
                &profile.home,
                &Model {
                    has_answered,
                    ..model
                },
            );
        }
        Some((Outcome::Halted, _)) | None => "It gave no answer within two minutes.".into(),
        Some((_, reason)) => reason,
    };
    let remedy = match job.provider {
        Provider::Command => {
            "its sandbox hides your home and your variables, so name the folders that it reads and the variables that it needs"
        }
        provider if provider.is_api() => "check the key, the model and the server",
        _ => "see that it works by itself, with that model",
    };
    Err(Error::refused(
        format!("the trial failed, so nothing was changed. {why}"),
        remedy,
    ))
}

/// As it would be stored. A key that is left out stays, and goes to no other server.
fn checked(profile: &Profile, mut model: Model) -> Result<Model> {
    model.has_answered = false;
    for text in [
        &mut model.provider,
        &mut model.model,
        &mut model.base_url,
        &mut model.command,
        &mut model.api_key,
    ] {
        *text = text
            .as_deref()
            .map(str::trim)
            .filter(|text| !text.is_empty())
            .map(str::to_owned);
    }
    if model.api_key.as_ref().is_some_and(|key| {
        key.len() > LONGEST_SECRET || !key.bytes().all(|byte| byte.is_ascii_graphic())
    }) {
        return Err(Error::refused(
            "a key is one word of at most 16 KiB",
            "paste only the key",
        ));
    }
    let Some(provider) = &model.provider else {
        return Ok(Model::default());
    };
    let job = job_for(&wishes(profile, &model)?, provider)?;
    let old = workers::stored_model(&profile.home).unwrap_or_default();
    if model.api_key.is_some() && !job.provider.is_api() {
        return Err(Error::refused(
            format!("{provider} has a login of its own"),
            "leave the key out",
        ));
    }
    model.api_key = match model.api_key.take() {
        // An empty one hides the environment's too.
        Some(key) if key.eq_ignore_ascii_case(NO_KEY) => Some(String::new()),
        Some(key) => Some(key),
        None if old.is_for(&job) => old.api_key,
        None if old.api_key.is_some() && old.provider == model.provider => {
            return Err(Error::refused(
                "what is stored about the key is for another server",
                format!("give the key for this one, or `{NO_KEY}` if it needs none"),
            ));
        }
        None => None,
    };
    workers::priced(&job)?;
    greenlit_worker::for_job(&job, &workers::with_key_of(profile, &model, &job)).map_err(
        |lack| match job.provider.is_api() {
            true => Error::refused(
                lack.problem,
                "give a key here, or name a server of your own",
            ),
            false => lack.into(),
        },
    )?;
    Ok(model)
}

fn store_model(home: &Home, model: &Model) -> Result<()> {
    json_file::store(&home.model(), model).map(|()| home.stir())
}

/// The providers that are worth a line: the presets only where they are installed.
pub fn offered(profile: &Profile) -> Vec<Provider> {
    let is_missing_preset = |provider: &Provider| {
        let is_preset = matches!(provider, Provider::Agent(cli) if !cli.has_adapter);
        is_preset
            && greenlit_worker::agents::of(*provider)
                .is_some_and(|cli| profile.variables.which(cli.program).is_none())
    };
    Provider::models()
        .filter(|provider| !is_missing_preset(provider))
        .collect()
}

/// Why a provider's worker cannot start with what the environment has, if it cannot.
pub fn lack_of(profile: &Profile, provider: &str) -> Result<Option<Unavailable>> {
    Ok(greenlit_worker::for_job(&job_for(&Wishes::default(), provider)?, &profile.variables).err())
}

/// The provider that a new job would have, if its worker can start.
pub fn ready_provider(profile: &Profile) -> Result<Option<String>> {
    let wishes = wishes(profile, &workers::stored_model(&profile.home)?)?;
    let is_ready = |provider: &&str| {
        job_for(&wishes, provider).is_ok_and(|job| workers::for_job(profile, &job).is_ok())
    };
    Ok(wishes.provider(profile).filter(is_ready).map(str::to_owned))
}

/// With what `config set` keeps, for whatever the model leaves open.
pub fn wishes(profile: &Profile, model: &Model) -> Result<Wishes> {
    let Model {
        provider,
        model,
        base_url,
        price,
        command,
        read,
        env,
        ..
    } = model.clone();
    let command = crate::wishes::words_of(&command.unwrap_or_default())?;
    Wishes {
        reach: Reach {
            read,
            env,
            ..Reach::default()
        },
        provider,
        model,
        base_url,
        price,
        command,
        ..Wishes::default()
    }
    .with_defaults(profile)
}
