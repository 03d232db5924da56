//! The interview: from answers in plain words to a job that has been measured and is ready to sign.

mod compose;
mod conversation;
mod draft;
mod questions;
mod template;
mod unfinished;
mod vet;

use std::collections::BTreeSet;
use std::path::Path;

use greenlit_core::job::{Job, Stage};
use greenlit_core::money::{Spend, Usd};
use greenlit_core::record::{Judgement, StageRecord};
use greenlit_git::Repo;

pub use self::conversation::{Answers, Fault, News, Person, Question, Refusal, Topic};
use self::template::Template;
pub use self::unfinished::Unfinished;
use crate::propose::detect::Recipe;
use crate::propose::{Wishes, recipes};
use crate::{Controls, Engine, Error, Result};

const COMPOSE: &str = "compose";
/// Where no model is at hand, the job still has to name a worker.
const USUAL_PROVIDER: &str = "claude-code";

/// What is settled before the first question.
pub struct Terms {
    pub answers: Answers,
    /// Who works, and `setup`, where the person has chosen those.
    pub wishes: Wishes,
    /// For all the composer's turns together.
    pub budget: Usd,
    /// Commands that the person did not give are shown, and then run without a question.
    pub runs_any_command: bool,
}

pub struct Written {
    /// Commented TOML.
    pub text: String,
    pub job: Job,
    pub at_seed: Judgement,
    /// What the composer cost.
    pub spend: Spend,
    pub template: Option<&'static str>,
    pub notes: Vec<String>,
}

struct Interview<'a> {
    engine: &'a Engine,
    repo: &'a Repo,
    person: &'a dyn Person,
    controls: Controls<'a>,
    terms: &'a Terms,
    answers: Answers,
    /// Answers that led to a refusal. Each is offered again with its question.
    earlier: Answers,
    /// Those that took their default with nobody there to see it.
    assumed: Vec<Topic>,
    /// Commands that the person has seen and allowed.
    allowed: BTreeSet<String>,
    /// All that a run would start from, from the root.
    files: Vec<String>,
    workdir: String,
    recipes: Vec<Recipe>,
    /// Of a draft that was refused for what it measured.
    measured: Option<Judgement>,
    spend: Spend,
}

impl Engine {
    /// Nothing is written to the repository: the caller saves the text.
    pub async fn interview(
        &self,
        dir: &Path,
        terms: &Terms,
        person: &dyn Person,
        controls: Controls<'_>,
    ) -> Result<Written> {
        self.as_owner()?;
        let repo = &self.repo(dir).await?;
        let (workdir, recipes) = recipes(self, repo, dir).await?;
        let mut interview = Interview {
            engine: self,
            repo,
            person,
            controls,
            terms,
            answers: terms.answers.clone(),
            earlier: Answers::default(),
            assumed: Vec::new(),
            allowed: BTreeSet::new(),
            measured: None,
            files: repo
                .contents()
                .await?
                .files
                .iter()
                .map(|path| path.to_string_lossy().into())
                .collect(),
            workdir: workdir.to_string_lossy().into(),
            recipes,
            spend: Spend::NOTHING,
        };
        loop {
            match interview.once().await {
                Err(Error::Interview(refusal))
                    if person.is_present() && !refusal.topics.is_empty() =>
                {
                    person.hear(News::Refused(&refusal));
                    interview.reopen(&refusal.topics);
                }
                end => return end,
            }
        }
    }
}

impl Interview<'_> {
    async fn once(&mut self) -> Result<Written> {
        self.ask_all().await?;
        let (draft, at_seed) = match self.template() {
            Some(template) => {
                let draft = template.fill(self).await?;
                let at_seed = self.vet(&draft).await?;
                (draft, at_seed)
            }
            None => self.compose().await?,
        };
        let (text, job) = self.job_of(&draft, Some(&at_seed))?;
        let mut notes = draft.notes;
        if self.composer().is_none() {
            notes.push(format!(
                "No worker was found on this machine. The job names {}; install that, or change `provider`.",
                job.provider
            ));
        }
        if let Some(Err(why)) = job
            .as_judge()
            .map(|judge| self.engine.worker(&judge).map(drop))
        {
            notes.push(format!(
                "The job cannot be signed until its judge can start: {why}."
            ));
        }
        let is_mute = |(stage, record): &(&Stage, &StageRecord)| {
            let is_of_tests = matches!(
                self.template(),
                Some(Template::Suite | Template::Bug | Template::Dependencies)
            ) && stage.name == "suite";
            is_of_tests
                && record.exit != Some(0)
                && record.tests.is_none_or(|tests| tests.passed == 0)
        };
        notes.extend(job.close.iter().zip(&at_seed.stages).find(is_mute).map(|(stage, _)| {
            format!("`{}` fails with no test that is known to pass. Read its output above: if the command or its folder is wrong, no worker can mend that.", stage.cmd)
        }));
        notes.extend(job.cadence.as_ref().map(|cadence| {
            format!("To have it run {cadence}, register it with `greenlit job add`.")
        }));
        Ok(Written {
            text,
            job,
            at_seed,
            spend: self.spend,
            template: self.template().map(Template::word),
            notes,
        })
    }

    fn reopen(&mut self, topics: &[Topic]) {
        for topic in topics {
            self.earlier.0.extend(self.answers.0.remove_entry(topic));
        }
        // Another template has another check.
        if topics.contains(&Topic::Template) && !topics.contains(&Topic::Check) {
            self.answers.0.remove(&Topic::Check);
        }
    }

    /// `None` where a composer drafts the job.
    fn template(&self) -> Option<Template> {
        Template::ALL
            .into_iter()
            .find(|template| template.word() == self.answers.of(Topic::Template))
    }

    /// The provider, where its worker can start here.
    fn composer(&self) -> Option<&str> {
        self.terms.wishes.provider(self.engine).filter(|_| {
            self.survey_job()
                .is_ok_and(|job| self.engine.worker(&job).is_ok())
        })
    }

    fn provider(&self) -> &str {
        self.terms
            .wishes
            .provider(self.engine)
            .unwrap_or(USUAL_PROVIDER)
    }

    fn is_judged(&self) -> bool {
        self.answers.of(Topic::DecidedBy) == "judgement"
    }

    /// A provider and a model: the worker's own, where that is a model.
    fn usual_judge(&self) -> (&str, String) {
        let own = Some(self.provider()).filter(|provider| *provider != "command");
        let provider = own
            .or(crate::propose::detected_provider(self.engine))
            .unwrap_or(USUAL_PROVIDER);
        let usual =
            greenlit_core::models::usual(["claude-code", "anthropic-api"].contains(&provider));
        (
            provider,
            own.and(self.terms.wishes.model.clone())
                .unwrap_or(usual.into()),
        )
    }
}
