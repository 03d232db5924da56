//! An interview from its first question to its job, with a new round after each refusal that
//! answers can mend.

use std::collections::BTreeSet;
use std::path::Path;

use greenlit_core::interview::Topic;
use greenlit_core::job::{Job, Stage};
use greenlit_core::money::Spend;
use greenlit_core::record::{Judgement, StageRecord};
use greenlit_error::{Error, Result};
use greenlit_runs::{Controls, workers};
use greenlit_store::{Owner, repositories};

use crate::interview::conversation::{Answers, News, Person};
use crate::interview::state::{Interview, Preset};
use crate::interview::template::Template;
use crate::propose::recipes;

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

/// Nothing is written to the repository: the caller saves the text.
pub async fn conduct(
    owner: Owner<'_>,
    dir: &Path,
    preset: &Preset,
    person: &dyn Person,
    controls: Controls<'_>,
) -> Result<Written> {
    let profile = owner.profile();
    let repo = &repositories::open(profile, dir).await?;
    let (workdir, recipes) = recipes(profile, repo, dir).await?;
    let mut interview = Interview {
        profile,
        repo,
        person,
        controls,
        preset,
        answers: preset.answers.clone(),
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
        match once(&mut interview).await {
            Err(Error::Interview(refusal)) if person.is_present() && !refusal.topics.is_empty() => {
                person.hear(News::Refused(&refusal));
                reopen(&mut interview, &refusal.topics);
            }
            end => return end,
        }
    }
}

async fn once(interview: &mut Interview<'_>) -> Result<Written> {
    interview.ask_all().await?;
    let (draft, at_seed) = match interview.template() {
        Some(template) => {
            let draft = template.fill(interview).await?;
            let at_seed = interview.vet(&draft).await?;
            (draft, at_seed)
        }
        None => interview.compose().await?,
    };
    let (text, job) = interview.job_of(&draft, Some(&at_seed))?;
    let mut notes = draft.notes;
    if interview.composer().is_none() {
        notes.push(format!(
            "No worker was found on this machine. The job names {}; install that, or change `provider`.",
            job.provider
        ));
    }
    if let Some(Err(why)) = job
        .as_judge()
        .map(|judge| workers::for_job(interview.profile, &judge).map(drop))
    {
        notes.push(format!(
            "The job cannot be signed until its judge can start: {why}."
        ));
    }
    let is_mute = |(stage, record): &(&Stage, &StageRecord)| {
        let is_of_tests = matches!(
            interview.template(),
            Some(Template::Suite | Template::Bug | Template::Dependencies)
        ) && stage.name == "suite";
        is_of_tests && record.exit != Some(0) && record.tests.is_none_or(|tests| tests.passed == 0)
    };
    notes.extend(job.close.iter().zip(&at_seed.stages).find(is_mute).map(|(stage, _)| {
        format!("`{}` fails with no test that is known to pass. Read its output above: if the command or its folder is wrong, no worker can mend that.", stage.cmd)
    }));
    notes.extend(
        job.cadence.as_ref().map(|cadence| {
            format!("To have it run {cadence}, register it with `greenlit job add`.")
        }),
    );
    Ok(Written {
        text,
        job,
        at_seed,
        spend: interview.spend,
        template: interview.template().map(Template::word),
        notes,
    })
}

fn reopen(interview: &mut Interview<'_>, topics: &[Topic]) {
    for topic in topics {
        interview
            .earlier
            .0
            .extend(interview.answers.0.remove_entry(topic));
    }
    // Another template has another check.
    if topics.contains(&Topic::Template) && !topics.contains(&Topic::Check) {
        interview.answers.0.remove(&Topic::Check);
    }
}
