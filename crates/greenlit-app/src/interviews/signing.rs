//! Signing an interview's job. What was shown is what is signed.

use std::io::Write;
use std::path::{Path, PathBuf};

use greenlit_author::interview::plain_goal;
use greenlit_author::propose::{self, Wishes};
use greenlit_author::{connect, naming, refit};
use greenlit_core::event::{Entry, Event};
use greenlit_core::ids::JobName;
use greenlit_core::interview::Topic;
use greenlit_core::job::Job;
use greenlit_core::outcome::Outcome;
use greenlit_core::record::Backend;
use greenlit_core::state::RunState;
use greenlit_error::{Error, Result};
use greenlit_fs::{At, files};
use greenlit_git::Repo;
use greenlit_runs::{Controls, digests, launch, places, signing, workers};
use greenlit_store::{Owner, Profile, repositories};
use greenlit_trust::JobFile;

use super::conduct::Visitor;
use super::record::{MessageKind, Phase, Record};
use super::{Interviews, Turn, gone};
use crate::grant_summary;

fn parse(text: &str) -> Result<Job> {
    Job::parse(text.as_bytes()).map_err(|invalid| Error::InvalidJob {
        file: "the interview's job".into(),
        invalid,
    })
}

impl Record {
    /// As it is shown, with its text.
    pub fn drafted_job(&self) -> Result<Option<(Job, &str)>> {
        let text = self.drafted.as_ref().map(|drafted| &*drafted.text);
        text.map(|text| Ok((parse(text)?, text))).transpose()
    }

    fn ready_job(&self) -> Result<(Job, &str)> {
        let none = || Error::refused("no job waits for a signature", "answer the questions first");
        self.drafted_job()?
            .filter(|_| self.phase == Phase::Ready)
            .ok_or_else(none)
    }
}

/// Another job may have been signed under the drafted name since.
fn name(profile: &Profile, repo: &Repo, job: &Job, typed: Option<&str>) -> Result<JobName> {
    let free = || naming::free(&profile.home, repo, job.name.as_str(), &job.goal);
    let typed = typed
        .filter(|typed| !typed.trim().is_empty())
        .map_or_else(free, Into::into);
    naming::chosen(&profile.home, repo, &typed, &job.goal)
}

/// The answer that an error at signing lays at the person's door.
pub fn topic_of(record: &Record, error: &Error) -> Option<Topic> {
    let is_the_judges = matches!(
        error.outcome(),
        Some(Outcome::PricingRed | Outcome::ProviderRed)
    );
    (is_the_judges && !record.answers.of(Topic::Judge).is_empty()).then_some(Topic::Judge)
}

fn save(path: &Path, text: &str, job: &Job) -> Result<()> {
    let is_there = std::fs::read(path)
        .is_ok_and(|old| Job::parse(&old).is_ok_and(|old| old.hash() == job.hash()));
    if is_there {
        return Ok(());
    }
    std::fs::File::create_new(path)
        .and_then(|mut new| new.write_all(text.as_bytes()))
        .map_err(|error| {
            Error::refused(
                format!("{} cannot be made: {error}", path.display()),
                "name another file",
            )
        })
}

/// With no `file`, the job is kept in the state folder.
pub async fn sign(
    interviews: &Interviews,
    owner: Owner<'_>,
    record: &Record,
    (typed_name, file): (Option<&str>, Option<PathBuf>),
    controls: Controls<'_>,
) -> Result<()> {
    let profile = owner.profile();
    let repo = &repositories::open(profile, &record.root).await?;
    let (shown, text) = record.ready_job()?;
    let name = name(profile, repo, &shown, typed_name)?;
    // The name comes before anything that a person or a model has written.
    let line = |name: &JobName| format!("\njob = \"{name}\"\n");
    let text = text.replacen(&line(&shown.name), &line(&name), 1);
    let job = parse(&text)?;
    signing::calibrate(owner, repo, &job, controls).await?;
    let path = match file {
        Some(path) => save(&path, &text, &job).map(|()| path)?,
        None => {
            let path = places::usual_file(&profile.home, repo, &job);
            files::write_whole(&path, text.as_bytes()).map(|()| path)?
        }
    };
    let hidden = Default::default();
    signing::sign(owner, repo, &JobFile { path, job, hidden }, None).await?;
    let _held = interviews.held();
    let mut record = interviews.load(&record.id)?.ok_or_else(gone)?;
    record.job = Some(name);
    record.phase = Phase::Signed;
    record
        .drafted
        .iter_mut()
        .for_each(|drafted| drafted.text.clone_from(&text));
    interviews.store(&mut record)
}

/// A yes to a plain goal's job, which has yet to be fitted to the seed.
pub struct Agreed {
    turn: Turn,
    dir: PathBuf,
    repo: Repo,
    proposed: (JobFile, Wishes),
}

pub async fn agree(
    interviews: &Interviews,
    owner: Owner<'_>,
    record: &Record,
    typed_name: Option<&str>,
) -> Result<Agreed> {
    let profile = owner.profile();
    let dir = record.dir.clone();
    let repo = repositories::open(profile, &dir).await?;
    let (shown, _) = record.ready_job()?;
    let usual = connect::wishes(profile, &workers::stored_model(&profile.home)?)?;
    let mut wishes = plain_goal::wishes(&record.answers, usual);
    wishes.name = Some(shown.name.clone());
    if propose::propose(profile, &repo, &dir, &wishes)
        .await?
        .job
        .hash()
        != shown.hash()
    {
        return Err(Error::refused(
            "the model or the repository has changed since this job was drafted",
            "draft it again, and read it",
        ));
    }
    wishes.name = Some(name(profile, &repo, &shown, typed_name)?);
    let file = propose::propose(profile, &repo, &dir, &wishes).await?;
    workers::check_worker(profile, &file.job)?;
    Ok(Agreed {
        turn: interviews.take_up(&mut interviews.held(), record.clone())?,
        dir,
        repo,
        proposed: (file, wishes),
    })
}

/// Stays with the run to its end. Once that has begun, only `halt` stops it.
pub async fn sign_and_run(
    interviews: &Interviews,
    owner: Owner<'_>,
    Agreed {
        turn,
        dir,
        repo,
        proposed,
    }: Agreed,
    backend: Option<Backend>,
) {
    let profile = owner.profile();
    let visitor = &Visitor {
        interviews,
        turn: &turn,
    };
    let observer = |entry: &Entry, state: &RunState| match entry.event {
        Event::Started { .. } if state.request.job_file.is_some() => {
            visitor.change(|record| {
                record.job = Some(state.request.job.name.clone());
                record.run = Some(state.request.run.clone());
                record.phase = Phase::Signed;
            });
            interviews.end(&turn);
        }
        _ => visitor.see(entry, state),
    };
    let controls = Controls {
        observer: &observer,
        halt: &turn.halt,
        backend,
    };
    let tell = |why: &str, before: &Job, after: &Job| {
        let changes = grant_summary::differences(before, after).join("\n");
        visitor.change(|record| {
            record.show(MessageKind::News, why, Some(changes), &[]);
            record.was_fitted = true;
        });
    };
    let ran = async {
        let file = refit::fit(profile, (&repo, &dir), proposed, &tell, controls).await?;
        if turn.halt.is_cancelled() {
            return Ok(());
        }
        signing::sign(owner, &repo, &file, None).await?;
        let text = std::fs::read_to_string(&file.path).at(&file.path)?;
        visitor.change(|record| {
            record.draft(&file.job);
            record
                .drafted
                .iter_mut()
                .for_each(|drafted| drafted.text.clone_from(&text));
        });
        let halt = &interviews.halt;
        launch::run_in(profile, &repo, &file, Controls { halt, ..controls }).await?;
        halt.run_until_cancelled(digests::deliver(profile))
            .await
            .transpose()
            .map(drop)
    };
    visitor.leave(ran.await);
}
