//! What an interview knows so far.

use std::collections::BTreeSet;

use greenlit_core::interview::Topic;
use greenlit_core::job::{Intent, Provider};
use greenlit_core::money::{Spend, Usd};
use greenlit_core::record::Judgement;
use greenlit_ecosystem::entry::Recipe;
use greenlit_error::Result;
use greenlit_git::Repo;
use greenlit_runs::{Controls, workers};
use greenlit_store::Profile;

use crate::interview::conversation::{Answers, Person};
use crate::interview::template::Template;
use crate::propose;
use crate::propose::Wishes;

pub(crate) const COMPOSE: &str = "compose";
/// Where no model is at hand, the job still has to name a worker.
const USUAL_PROVIDER: &str = "claude-code";

/// What is settled before the first question.
pub struct Preset {
    pub answers: Answers,
    /// Answers that have been taken back. Each is offered again with its question.
    pub earlier: Answers,
    /// Who works, and `setup`, where the person has chosen those.
    pub wishes: Wishes,
    /// For all the composer's turns together.
    pub budget: Usd,
    /// Commands that the person did not give are shown, and then run without a question.
    pub runs_any_command: bool,
}

pub struct Interview<'a> {
    pub profile: &'a Profile,
    pub repo: &'a Repo,
    pub person: &'a dyn Person,
    pub controls: Controls<'a>,
    pub preset: &'a Preset,
    pub answers: Answers,
    /// Answers that led to a refusal. Each is offered again with its question.
    pub earlier: Answers,
    /// Those that took their default with nobody there to see it.
    pub assumed: Vec<Topic>,
    /// Commands that the person has seen and allowed.
    pub allowed: BTreeSet<String>,
    /// All that a run would start from, from the root.
    pub files: Vec<String>,
    pub workdir: String,
    pub recipes: Vec<Recipe>,
    /// Of a draft that was refused for what it measured.
    pub measured: Option<Judgement>,
    pub spend: Spend,
}

impl Interview<'_> {
    /// The person may have committed something since the last look.
    pub async fn look_at_the_files(&mut self) -> Result<()> {
        let files = self.repo.contents().await?.files;
        self.files = files
            .iter()
            .map(|path| path.to_string_lossy().into())
            .collect();
        Ok(())
    }

    /// `None` where a composer drafts the job.
    pub fn template(&self) -> Option<Template> {
        Template::ALL
            .into_iter()
            .find(|template| template.word() == self.answers.of(Topic::Template))
    }

    pub fn intent(&self) -> Option<Intent> {
        self.template()
            .and_then(Template::intent)
            .or(self.preset.wishes.intent)
    }

    /// The provider, where its worker can start here.
    pub fn composer(&self) -> Option<&str> {
        self.preset.wishes.provider(self.profile).filter(|_| {
            self.survey_job()
                .is_ok_and(|job| workers::for_job(self.profile, &job).is_ok())
        })
    }

    pub fn provider(&self) -> &str {
        self.preset
            .wishes
            .provider(self.profile)
            .unwrap_or(USUAL_PROVIDER)
    }

    pub fn is_judged(&self) -> bool {
        self.answers.of(Topic::DecidedBy) == "judgement"
    }

    /// A provider and a model: the worker's own, where that is a model.
    pub(crate) fn usual_judge(&self) -> (&str, String) {
        let own = Some(self.provider()).filter(|provider| *provider != "command");
        let provider = own
            .or(propose::detected_provider(self.profile))
            .unwrap_or(USUAL_PROVIDER);
        let usual = greenlit_core::models::usual(
            Provider::named(provider).is_some_and(Provider::is_anthropics),
        );
        (
            provider,
            own.and(self.preset.wishes.model.clone())
                .unwrap_or(usual.into()),
        )
    }
}
