//! Runs that start from a checkout's HEAD.

use std::path::{Path, PathBuf};

use greenlit_core::approval::{Approved, Asked};
use greenlit_core::door::Verb;
use greenlit_core::event::Decision;
use greenlit_core::ids::{ObjectId, RunId};
use greenlit_core::job::Job;
use greenlit_core::outcome::Outcome;
use greenlit_core::record::Request;
use greenlit_core::state::RunState;
use greenlit_core::text;
use greenlit_error::{Error, Result};
use greenlit_fs::At;
use greenlit_gate::Hidden;
use greenlit_git::{Listing, Repo, Seed};
use greenlit_store::{Profile, Run, records, repositories};
use greenlit_trust::admission::runnable;
use greenlit_trust::grants::Approval;
use greenlit_trust::{JobFile, admission, job_file, statement};
use greenlit_worker::Worker;

use crate::controls::Controls;
use crate::start::Start;
use crate::venue::{Hired, Venue};
use crate::{locking, start, venue, workers};

pub struct NewRun<'a> {
    pub repo: &'a Repo,
    pub job: &'a Job,
    /// Where the job came from, which a job with hidden files needs.
    pub file: Option<&'a JobFile>,
    pub approvals: &'a [Approval],
    /// In place of the one that the job names. It works on this machine.
    pub worker: Option<Box<dyn Worker + 'a>>,
}

/// Runs a signed job file with the worker that it names.
pub async fn run_file(
    profile: &Profile,
    dir: &Path,
    file: &Path,
    controls: Controls<'_>,
) -> Result<Run> {
    let file = JobFile::load(file)?;
    run_in(
        profile,
        &repositories::open(profile, dir).await?,
        &file,
        controls,
    )
    .await
}

/// The same, from the seed that this repository gives.
pub async fn run_in(
    profile: &Profile,
    repo: &Repo,
    file: &JobFile,
    controls: Controls<'_>,
) -> Result<Run> {
    if profile.has_token() {
        profile.as_owner()?;
    }
    let approvals = &[admission::admit(&profile.home, repo, file).await?];
    from_head(
        profile,
        NewRun {
            repo,
            job: &file.job,
            file: Some(file),
            approvals,
            worker: None,
        },
        controls,
    )
    .await
}

/// Starts a run from the checkout's HEAD.
pub async fn from_head(profile: &Profile, new: NewRun<'_>, controls: Controls<'_>) -> Result<Run> {
    start_asking(profile, new, None, controls).await
}

/// Has the worker of a signed job answer a question about the checkout's HEAD, and keeps nothing
/// that it writes.
pub async fn inquire(
    profile: &Profile,
    repo: &Repo,
    file: &JobFile,
    inquiry: String,
    controls: Controls<'_>,
) -> Result<(RunId, String)> {
    let approvals = &[admission::admit(&profile.home, repo, file).await?];
    let state = ask_worker(
        profile,
        NewRun {
            repo,
            job: &file.job,
            file: Some(file),
            approvals,
            worker: None,
        },
        inquiry,
        controls,
    )
    .await?;
    Ok((state.request.run.clone(), answer_of(state)?))
}

/// The state of a run that has ended, with an answer or without.
pub async fn ask_worker(
    profile: &Profile,
    new: NewRun<'_>,
    inquiry: String,
    controls: Controls<'_>,
) -> Result<RunState> {
    let id = start_asking(profile, new, Some(inquiry), controls)
        .await?
        .id()
        .clone();
    Ok(locking::take(&profile.home, &id, Verb::Reject)
        .await?
        .decide(Decision::Answered)?
        .state)
}

async fn start_asking(
    profile: &Profile,
    new: NewRun<'_>,
    inquiry: Option<String>,
    controls: Controls<'_>,
) -> Result<Run> {
    let NewRun { repo, file, .. } = new;
    let none = Hidden::default();
    let Seeded {
        venue,
        approval,
        request,
        notes,
    } = seeded(profile, new, inquiry, controls).await?;
    let hidden = file.map_or(&none, |file| &file.hidden);
    let new = Start {
        repo,
        venue: &venue,
        approval,
        request,
        hidden,
        notes,
    };
    start::start(profile, new, async { Ok(()) }, || Ok(()), controls).await
}

/// A run that has its seed and its worker, and has not begun.
pub(crate) struct Seeded<'a> {
    pub venue: Venue<Hired<'a>>,
    pub approval: &'a Approval,
    pub request: Request,
    pub notes: Vec<String>,
}

pub(crate) async fn seeded<'a>(
    profile: &Profile,
    new: NewRun<'a>,
    inquiry: Option<String>,
    controls: Controls<'_>,
) -> Result<Seeded<'a>> {
    let approval = admission::approval_for(new.job, new.approvals)?;
    runnable(new.job)?;
    if new.file.is_none() && new.job.close.iter().any(|stage| stage.is_hidden()) {
        return Err(Error::Hidden(
            "`holdout` and `cases` are found beside a job's file, and this job has none".into(),
        ));
    }
    let none = Hidden::default();
    let job_file = new
        .file
        .map(|file| std::path::absolute(&file.path).at(&file.path))
        .transpose()?;
    let hidden = new.file.map_or(&none, |file| &file.hidden);
    start::check_state_folder(profile, new.repo)?;
    let venue = async {
        Ok::<_, Error>(match (new.worker, new.file) {
            (None, Some(file)) => venue::to_work(profile, file, approval, controls.backend).await?,
            (worker, _) => Venue::Here {
                worker: worker
                    .map_or_else(|| workers::lineup(profile, new.job).map(|own| own as _), Ok)?,
                sandbox: profile.sandbox(controls.backend).await?,
                why: None,
            },
        })
    };
    let seed = async {
        let mut apart = job_file::apart(new.repo, new.job, hidden);
        if new.repo.starts_uncommitted() {
            apart.extend(own_files(job_file.as_deref()));
        }
        let seed = new.repo.seed(&apart).await?;
        let commit = &seed.commit;
        let notes = match (&seed.snapshot, &seed.uncommitted) {
            (Some(left_out), _) => about_snapshot(left_out),
            (_, Some((head, left_out))) => {
                about_uncommitted(&new.repo.changed_paths(head, commit).await?, left_out)
            }
            // The run needs the listing next, and in a large repository each of the two takes a
            // while.
            _ => {
                tokio::join!(
                    about_unsaved(new.repo, commit, job_file.as_deref()),
                    new.repo.listing(commit)
                )
                .0?
            }
        };
        Ok::<_, Error>((seed, notes))
    };
    let (venue, seed) = tokio::join!(venue, seed);
    let venue = venue?;
    let (
        Seed {
            commit: seed,
            snapshot,
            uncommitted,
        },
        notes,
    ) = seed?;
    let uncommitted_on = uncommitted.map(|(head, _)| head);
    let mut approved = Vec::new();
    if let Some(head) = &uncommitted_on {
        approved.push(users_own(new.repo, head, &seed).await?);
    }
    let request = Request {
        uncommitted_on,
        approved,
        job_file,
        snapshot: snapshot.is_some(),
        planned: inquiry.is_none() && venue.wants_a_plan(new.job),
        inquiry,
        ..Request::new(
            records::new_id(&profile.home)?,
            new.job.clone(),
            new.repo.root(),
            (seed.clone(), seed),
            venue.backend(),
        )
    };
    Ok(Seeded {
        venue,
        approval,
        request,
        notes,
    })
}

/// A job's file and its signature.
pub fn own_files(job_file: Option<&Path>) -> Vec<PathBuf> {
    let own = job_file
        .iter()
        .flat_map(|file| [file.to_path_buf(), statement::signature_file(file)]);
    own.filter_map(|file| file.canonicalize().ok()).collect()
}

/// When the work lands, nobody is asked about what the user had changed before it began.
async fn users_own(repo: &Repo, head: &ObjectId, snapshot: &ObjectId) -> Result<Approved> {
    let paths = repo.changed_paths(head, snapshot).await?;
    let ids = |files: Listing| {
        let id = |path: &PathBuf| {
            (
                path.to_string_lossy().into_owned(),
                files.get(path).map(|entry| entry.id.clone()),
            )
        };
        paths.iter().map(id).collect()
    };
    Ok(Approved {
        by: format!("{}, as their own uncommitted work", repo.identity().await),
        content: Asked {
            files: ids(repo.listing(snapshot).await?),
            from: ids(repo.listing(head).await?),
            lost: None,
        },
        losses: Default::default(),
    })
}

fn about_uncommitted(taken: &[PathBuf], left_out: &[PathBuf]) -> Vec<String> {
    let taken = text::some_paths(taken).map(|paths| format!("It starts from your uncommitted changes to {paths}. `accept` commits those with the work."));
    let left_out = text::some_paths(left_out).map(|paths| {
        format!("It goes without {paths}: too large, a repository, or a possible secret.")
    });
    taken.into_iter().chain(left_out).collect()
}

async fn about_unsaved(
    repo: &Repo,
    seed: &ObjectId,
    job_file: Option<&Path>,
) -> Result<Vec<String>> {
    let own = own_files(job_file);
    let unsaved = repo
        .unsaved()
        .await?
        .iter()
        .filter(|path| !own.contains(&repo.root().join(path)))
        .count();
    let head = seed.short();
    let paths = text::count(unsaved, "path");
    let note = format!(
        "The seed is HEAD ({head}). Your uncommitted changes ({paths}) are not part of this run; --dirty starts from them."
    );
    Ok((unsaved > 0).then_some(note).into_iter().collect())
}

fn about_snapshot(left_out: &[PathBuf]) -> Vec<String> {
    let mut notes =
        vec!["There is no commit here, so the seed is a snapshot of the files.".to_owned()];
    notes.extend(
        text::some_paths(left_out)
            .map(|paths| format!("The snapshot lacks {paths}. `carry` brings such a path in.")),
    );
    notes
}

pub fn answer_of(state: RunState) -> Result<String> {
    let id = state.request.run;
    let (outcome, reason) = state.ended.unwrap_or((Outcome::Halted, String::new()));
    state.planning.findings.ok_or(Error::Stopped {
        outcome,
        reason: format!("Run {id} gave no answer. {reason}"),
    })
}
