//! The worker that a job names, and the key that it is given.

use greenlit_core::job::{Job, Provider};
use greenlit_core::models;
use greenlit_error::{Error, Result};
use greenlit_sandbox::Variables;
use greenlit_store::{Home, Profile, json_file};
use greenlit_worker::{Lineup, Worker};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", default, deny_unknown_fields)]
pub struct Model {
    /// As in a job. With none, the first that this machine has.
    pub provider: Option<String>,
    pub model: Option<String>,
    pub base_url: Option<String>,
    /// Dollars per million tokens of input, and of output.
    pub price: Option<(f64, f64)>,
    /// Of the provider `command`, as it would be typed in a shell.
    pub command: Option<String>,
    /// Absolute paths that its sandbox may read, such as the folder of its script.
    pub read: Vec<String>,
    /// The names of variables that it gets from greenlit's environment.
    pub env: Vec<String>,
    /// It has answered a trial. Only greenlit sets this.
    pub has_answered: bool,
    /// Only a job with this provider and this `baseUrl` uses it. It is never given back. With `none`,
    /// that server gets no key, not even the environment's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub api_key: Option<String>,
}

impl Model {
    pub fn is_for(&self, job: &Job) -> bool {
        job.provider.is_api()
            && self.provider == Some(job.provider.to_string())
            && self.base_url == job.base_url
    }
}

pub fn stored_model(home: &Home) -> Result<Model> {
    json_file::load(home.model())
}

/// Those in which a job's worker looks for its key.
pub(crate) fn variables_for(profile: &Profile, job: &Job) -> Result<Variables> {
    Ok(if job.provider.is_api() {
        with_key_of(profile, &stored_model(&profile.home)?, job)
    } else {
        profile.variables.clone()
    })
}

pub fn with_key_of(profile: &Profile, model: &Model, job: &Job) -> Variables {
    let own = if job.provider == Provider::AnthropicApi {
        "ANTHROPIC_API_KEY"
    } else {
        "OPENAI_API_KEY"
    };
    let key = model.api_key.iter().filter(|_| model.is_for(job));
    let stored =
        key.flat_map(|key| [own, "OPENROUTER_API_KEY"].map(|name| (name.to_owned(), key.clone())));
    profile
        .variables
        .iter()
        .map(|(name, value)| (name.clone(), value.clone()))
        .chain(stored)
        .collect()
}

/// All the workers that a job lists, if each can start here.
pub fn lineup(profile: &Profile, job: &Job) -> Result<Box<dyn Worker>> {
    let first = for_job(profile, &job.with_worker(0))?;
    let others = job
        .with_each_worker()
        .skip(1)
        .map(|job| for_job(profile, &job));
    Ok(Box::new(Lineup {
        first,
        fallbacks: others.collect::<Result<_>>()?,
    }))
}

/// The one that is at work, if it can start here.
pub fn for_job(profile: &Profile, job: &Job) -> Result<Box<dyn Worker>> {
    has_a_price(job)?;
    Ok(greenlit_worker::for_job(
        job,
        &variables_for(profile, job)?,
    )?)
}

/// As far as this machine can tell. A fleet's machines have their own agents and keys.
pub fn check_worker(profile: &Profile, job: &Job) -> Result<()> {
    if profile.is_with_the_fleet() {
        priced(job)
    } else {
        lineup(profile, job).map(drop)
    }
}

pub fn priced(job: &Job) -> Result<()> {
    job.with_each_worker().try_for_each(|job| has_a_price(&job))
}

fn has_a_price(job: &Job) -> Result<()> {
    match models::Model::of(job) {
        models::Model {
            name, price: None, ..
        } if job.provider.is_api() => Err(Error::Unpriced(name)),
        _ => Ok(()),
    }
}
