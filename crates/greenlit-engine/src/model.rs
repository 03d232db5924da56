//! Who works on the jobs that are written in the panel, and which workers this machine can start.

use greenlit_core::job::{Job, Provider};
use greenlit_sandbox::Variables;
use greenlit_worker::Unavailable;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::config::{self, LONGEST_SECRET};
use crate::propose::Wishes;
use crate::{Engine, Error, Result};

pub const PROVIDERS: [&str; 4] = ["claude-code", "codex", "anthropic-api", "openai-api"];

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
    /// Only a job with this provider and this `baseUrl` uses it. It is never given back.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub api_key: Option<String>,
}

impl Model {
    pub fn wishes(&self) -> Result<Wishes> {
        let unclosed = || {
            Error::refused(
                "the command has a quote that is not closed",
                "write it as you would in a shell",
            )
        };
        let Self {
            provider,
            model,
            base_url,
            price,
            command,
            ..
        } = self.clone();
        let command = shlex::split(&command.unwrap_or_default()).ok_or_else(unclosed)?;
        Ok(Wishes {
            provider,
            model,
            base_url,
            price,
            command,
            ..Wishes::default()
        })
    }

    fn is_for(&self, job: &Job) -> bool {
        let [ours, theirs] = [self.base_url.as_deref(), job.document()["baseUrl"].as_str()];
        job.provider.is_api() && self.provider == Some(job.provider.to_string()) && ours == theirs
    }
}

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

impl Engine {
    pub fn model(&self) -> Result<Model> {
        config::load(self.home.model())
    }

    /// Nothing is stored unless its worker can start. A key that is left out stays, while it is for the same server.
    pub fn connect(&self, mut model: Model) -> Result<()> {
        self.as_owner()?;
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
            return self.store_model(&Model::default());
        };
        let (job, old) = (
            job_for(&model.wishes()?, provider)?,
            self.model().unwrap_or_default(),
        );
        if model.api_key.is_some() && !job.provider.is_api() {
            return Err(Error::refused(
                format!("{provider} has a login of its own"),
                "leave the key out",
            ));
        }
        model.api_key = model
            .api_key
            .or(old.api_key.clone().filter(|_| old.is_for(&job)));
        crate::owner::priced(&job)?;
        greenlit_worker::for_job(&job, &self.with_key_of(&model, &job)).map_err(
            |lack| match job.provider.is_api() {
                true => Error::refused(
                    lack.problem,
                    "give a key here, or name a server of your own",
                ),
                false => lack.into(),
            },
        )?;
        self.store_model(&model)
    }

    fn store_model(&self, model: &Model) -> Result<()> {
        config::store(&self.home.model(), model).map(|()| self.home.stir())
    }

    /// Why a provider's worker cannot start with what the environment has, if it cannot.
    pub fn lack_of(&self, provider: &str) -> Result<Option<Unavailable>> {
        Ok(
            greenlit_worker::for_job(&job_for(&Wishes::default(), provider)?, &self.variables)
                .err(),
        )
    }

    /// The provider that a new job would have, if its worker can start.
    pub fn ready_provider(&self) -> Result<Option<String>> {
        let wishes = self.model()?.wishes()?;
        let is_ready =
            |provider: &&str| job_for(&wishes, provider).is_ok_and(|job| self.worker(&job).is_ok());
        Ok(wishes.provider(self).filter(is_ready).map(str::to_owned))
    }

    /// Those in which a job's worker looks for its key.
    pub(crate) fn variables_for(&self, job: &Job) -> Result<Variables> {
        Ok(if job.provider.is_api() {
            self.with_key_of(&self.model()?, job)
        } else {
            self.variables.clone()
        })
    }

    fn with_key_of(&self, model: &Model, job: &Job) -> Variables {
        let own = if job.provider == Provider::AnthropicApi {
            "ANTHROPIC_API_KEY"
        } else {
            "OPENAI_API_KEY"
        };
        let key = model.api_key.iter().filter(|_| model.is_for(job));
        let stored = key
            .flat_map(|key| [own, "OPENROUTER_API_KEY"].map(|name| (name.to_owned(), key.clone())));
        self.variables
            .iter()
            .map(|(name, value)| (name.clone(), value.clone()))
            .chain(stored)
            .collect()
    }
}
