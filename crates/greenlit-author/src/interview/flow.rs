//! An interview from its first question to its job, with a new round after each refusal that
//! answers can mend.

use std::collections::BTreeSet;
use std::path::Path;

use greenlit_core::job::{Job, Stage};
use greenlit_core::money::Spend;
use greenlit_core::record::{Judgement, StageRecord};
use greenlit_error::{Error, Result};
use greenlit_git::Repo;
use greenlit_runs::{Controls, workers};
use greenlit_store::{Owner, repositories};

use crate::interview::conversation::{News, Person};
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
    let repo = &repositories::open(owner.profile(), dir).await?;
    let mut interview = begin(owner, (repo, dir), preset, person, controls).await?;
    loop {
        match once(&mut interview).await {
            Err(error) => ask_again(&mut interview, error).await?,
            written => return written,
        }
    }
}

pub(crate) async fn begin<'a>(
    owner: Owner<'a>,
    (repo, dir): (&'a Repo, &Path),
    preset: &'a Preset,
    person: &'a dyn Person,
    controls: Controls<'a>,
) -> Result<Interview<'a>> {
    let profile = owner.profile();
    let (workdir, recipes) = recipes(profile, repo, dir).await?;
    let mut interview = Interview {
        profile,
        repo,
        person,
        controls,
        preset,
        answers: preset.answers.clone(),
        earlier: preset.earlier.clone(),
        assumed: Vec::new(),
        allowed: BTreeSet::new(),
        measured: None,
        files: Vec::new(),
        workdir: workdir.to_string_lossy().into(),
        recipes,
        spend: Spend::NOTHING,
    };
    interview.look_at_the_files().await?;
    Ok(interview)
}

/// Opens the questions whose answers would mend an error. Any other error is given back.
pub(crate) async fn ask_again(interview: &mut Interview<'_>, error: Error) -> Result<()> {
    match error {
        Error::Interview(refusal)
            if interview.person.is_present() && !refusal.topics.is_empty() =>
        {
            interview.person.hear(News::Refused(&refusal));
            interview
                .answers
                .take_back(&refusal.topics, &mut interview.earlier);
            interview.look_at_the_files().await
        }
        other => Err(other),
    }
}

async fn once(interview: &mut Interview<'_>) -> Result<Written> {
    interview.ask_all().await?;
    interview.look_at_the_files().await?;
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
