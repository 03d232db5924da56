//! Who works on the jobs that are written in the panel, and which workers this machine can start.

use greenlit_core::job::Job;
use greenlit_core::job::Provider;
use greenlit_error::{Error, Result};
use greenlit_runs::workers;
use greenlit_runs::workers::Model;
use greenlit_store::config::LONGEST_SECRET;
use greenlit_store::{Home, Owner, Profile, json_file};
use greenlit_worker::Unavailable;
use serde_json::json;

use crate::propose::Wishes;

/// The smallest job that names this worker, so that it is looked for exactly as a run would.
fn job_for(wishes: &Wishes, provider: &str) -> Result<Job> {
    let close = json!([{ "name": "none", "cmd": "false" }]);
    let mut job = json!({ "schema": "job-v1", "job": "none", "goal": "none", "budgetUsd": 1, "close": close });
    wishes
        .worker(provider)
        .into_iter()
        .for_each(|(key, value)| job[key] = json!(value));
    Job::parse(job.to_string().as_bytes()).map_err(|invalid| {
        let problems: Vec<&str> = invalid
            .problems
            .iter()
            .map(|problem| &*problem.message)
            .collect();
        Error::refused(problems.join("; "), "correct that")
    })
}

/// Nothing is stored unless its worker can start. A key that is left out stays, while it is for the
/// same server.
pub fn connect(owner: Owner<'_>, mut model: Model) -> Result<()> {
    let profile = owner.profile();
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
        return store_model(&profile.home, &Model::default());
    };
    let job = job_for(&wishes(&model)?, provider)?;
    let old = workers::stored_model(&profile.home).unwrap_or_default();
    if model.api_key.is_some() && !job.provider.is_api() {
        return Err(Error::refused(
            format!("{provider} has a login of its own"),
            "leave the key out",
        ));
    }
    model.api_key = model
        .api_key
        .or(old.api_key.clone().filter(|_| old.is_for(&job)));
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
    store_model(&profile.home, &model)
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
    let wishes = wishes(&workers::stored_model(&profile.home)?)?;
    let is_ready = |provider: &&str| {
        job_for(&wishes, provider).is_ok_and(|job| workers::for_job(profile, &job).is_ok())
    };
    Ok(wishes.provider(profile).filter(is_ready).map(str::to_owned))
}

pub fn wishes(model: &Model) -> Result<Wishes> {
    let Model {
        provider,
        model,
        base_url,
        price,
        command,
        ..
    } = model.clone();
    let command = crate::wishes::words_of(&command.unwrap_or_default())?;
    Ok(Wishes {
        provider,
        model,
        base_url,
        price,
        command,
        ..Wishes::default()
    })
}
