//! Signed jobs: their terms, their schedule, how they are doing and what they have learned.

use std::collections::BTreeSet;
use std::path::PathBuf;

use greenlit_app::grant::BeforeSigning;
use greenlit_app::grant_summary;
use greenlit_app::jobs::{self, Exported};
use greenlit_author::pipeline::Pipeline;
use greenlit_core::ids::{Digest, JobName};
use greenlit_core::outcome::Outcome;
use greenlit_core::playbook::Mark;
use greenlit_error::Error;
use greenlit_git::Repo;
use greenlit_runs::playbook::PageReport;
use greenlit_runs::stats::{By, Figures};
use greenlit_runs::{launch, places, playbook, signing, stats};
use greenlit_store::routines::Routine;
use greenlit_store::{Profile, Summary, records, repositories, routines};
use greenlit_trust::grants::Grant;
use greenlit_trust::{JobFile, grants, statement};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::door::{Begun, attend};
use super::{Nothing, Page, Paging, Place, version};
use crate::panel::call::Call;
use crate::panel::problem::{Problem, Result};
use crate::panel::route::Route;

/// How far back a list looks for each job's last run.
const RECENT_RUNS: usize = 500;

pub fn routes() -> Vec<Route> {
    vec![
        Route::get("/jobs", "The signed jobs of every checkout", list),
        Route::get(
            "/repos/{repo}/jobs/{job}",
            "A job: its terms, schedule, figures and playbook",
            show,
        ),
        Route::change(
            "/repos/{repo}/jobs/{job}/sign",
            "Sign a job as its file is now. `If-Match` cannot be `*`",
            sign,
        ),
        Route::change("/repos/{repo}/jobs/{job}/run", "Start a run", run),
        Route::change(
            "/repos/{repo}/jobs/{job}/schedule",
            "Put a job on the schedule, pause it, resume it or take it off",
            schedule,
        ),
        Route::change(
            "/repos/{repo}/jobs/{job}/playbook",
            "Pin or drop an entry, or leave it to its evidence",
            mark,
        ),
        Route::change(
            "/repos/{repo}/jobs/{job}/export",
            "Write a job's bundle into a new folder of this machine",
            export,
        ),
    ]
}

/// What a signature grants.
#[derive(Clone, Serialize, JsonSchema)]
#[schemars(rename = "Terms")]
pub struct GrantView {
    /// Each a label and its text.
    rows: Vec<(&'static str, String)>,
    warnings: Vec<String>,
    /// From the job of this name that is signed now, which a signature would replace.
    differences: Vec<String>,
}

impl GrantView {
    pub async fn of(profile: &Profile, repo: &Repo, file: &JobFile) -> Result<Self> {
        let job = &file.job;
        let BeforeSigning {
            earlier,
            left_behind,
            playbook,
        } = BeforeSigning::of(profile, repo, file).await?;
        let mut warnings = grant_summary::warnings(job);
        warnings.extend(left_behind.map(|paths| {
            format!("The checks will not have your {paths}. `carry` in the job brings it in.")
        }));
        warnings.extend(playbook.map(|(other, _)| {
            format!("The job `{other}` has a like close, and a playbook. `playbookFrom = \"{other}\"` in this job starts with that.")
        }));
        let mut differences = earlier
            .as_ref()
            .map(|earlier| grant_summary::differences(&earlier.job, job))
            .unwrap_or_default();
        let has_new_files =
            differences.is_empty() && earlier.is_some_and(|earlier| !earlier.is_for(file));
        differences.extend(has_new_files.then(|| "Its hidden files.".into()));
        Ok(Self {
            rows: grant_summary::rows(file, repo.root(), &profile.variables),
            warnings,
            differences,
        })
    }
}

#[derive(Serialize, JsonSchema)]
struct Schedule {
    /// It is in the past where a run is due.
    next: Option<String>,
    /// Why it does not run.
    paused: Option<String>,
    /// How its last turn went.
    last: Option<String>,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct JobRow {
    place: Place,
    job: JobName,
    goal: String,
    spec_hash: Digest,
    signer: String,
    signed_at: String,
    cadence: Option<String>,
    /// Null where it is not on the schedule.
    schedule: Option<Schedule>,
    last_outcome: Option<Outcome>,
}

fn routine<'a>(all: &'a [Routine], repo: &Repo, job: &JobName) -> Option<&'a Routine> {
    all.iter()
        .find(|routine| routine.repo_id == repo.id() && routine.name() == job)
}

fn row(repo: &Repo, grant: &Grant, routines: &[Routine], runs: &[Summary]) -> JobRow {
    let job = &grant.job;
    let routine = routine(routines, repo, &grant.job.name);
    let own = Place::of(repo.root());
    let address = routine.and_then(|routine| routine.url.as_ref()?.rsplit('/').next());
    JobRow {
        place: Place {
            name: address.map_or(own.name.clone(), |name| {
                name.trim_end_matches(".git").into()
            }),
            ..own
        },
        job: job.name.clone(),
        goal: job.goal.clone(),
        spec_hash: job.hash().clone(),
        signer: grant.signer.clone(),
        signed_at: grant.signed_at.to_string(),
        cadence: job.cadence.as_ref().map(ToString::to_string),
        schedule: routine.map(|routine| Schedule {
            next: routine.next().map(|next| next.to_string()),
            paused: routine.course.paused.clone(),
            last: routine.course.last.clone(),
        }),
        last_outcome: runs
            .iter()
            .filter(|run| run.job == job.name)
            .find_map(|run| run.outcome),
    }
}

async fn list(call: &Call, paging: Paging) -> Result<Page<JobRow>> {
    let profile = call.profile();
    let routines = routines::all(&call.profile().home)?;
    let mut seen = BTreeSet::new();
    let mut all = Vec::new();
    for root in places::all(&profile.home)? {
        let Some(repo) = repositories::open(profile, &root)
            .await
            .ok()
            .filter(|repo| seen.insert(repo.id()))
        else {
            continue;
        };
        let runs = records::list_after(&profile.home, Some(&root), None, RECENT_RUNS, |_| true)?;
        all.extend(
            places::grants(&profile.home, &repo)
                .iter()
                .map(|grant| row(&repo, grant, &routines, &runs)),
        );
    }
    paging.of(all)
}

/// The path's job.
struct Signed {
    repo: Repo,
    grant: Grant,
    path: Option<PathBuf>,
    /// As it is now, which need not be as it was signed.
    file: greenlit_error::Result<JobFile>,
    routines: Vec<Routine>,
    version: String,
}

impl Signed {
    async fn named(call: &Call) -> Result<Self> {
        let profile = call.profile();
        let repo = call.repo().await?;
        let grant = grants::named(&profile.home, &repo, &call.param("job")?)?
            .ok_or_else(|| Problem::missing("job"))?;
        let path = places::file_of(&profile.home, &repo, &grant)?;
        let routines = routines::all(&profile.home)?;
        let unknown = || {
            Error::refused(
                "it is not known where this job's file is",
                "sign it once more with `greenlit sign`",
            )
        };
        let file = path
            .as_deref()
            .ok_or_else(unknown)
            .and_then(JobFile::load)
            .and_then(|file| match file.job.name == grant.job.name {
                true => Ok(file),
                false => Err(Error::refused(
                    format!("its file now holds the job `{}`", file.job.name),
                    "sign that with `greenlit sign`",
                )),
            });
        let paused =
            routine(&routines, &repo, &grant.job.name).map(|routine| [&routine.course.paused]);
        let version = version(&json!([
            file.as_ref().ok().map(statement::fingerprint),
            grant.signed_at,
            paused
        ]));
        Ok(Self {
            repo,
            grant,
            path,
            file,
            routines,
            version,
        })
    }

    async fn seen(call: &Call) -> Result<Self> {
        let signed = Self::named(call).await?;
        call.expect(&signed.version).map(|()| signed)
    }
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(rename = "Job")]
struct JobView {
    #[serde(flatten)]
    row: JobRow,
    version: String,
    file: Option<String>,
    /// The job as its file has it now, or else as it was signed.
    spec: serde_json::Value,
    terms: GrantView,
    /// Why it cannot run as it is.
    problem: Option<String>,
    /// A signature would put that right.
    can_sign: bool,
    /// What went wrong after a run that was started here had begun.
    trouble: Option<String>,
    /// Of its runs in this checkout.
    figures: Option<Figures>,
    playbook: Vec<PageReport>,
    /// The softgreens that will teach once they are accepted.
    lessons_waiting: usize,
}

async fn show(call: &Call, _: Nothing) -> Result<JobView> {
    let profile = call.profile();
    let Signed {
        repo,
        grant,
        path,
        file,
        routines,
        version,
    } = Signed::named(call).await?;
    let runs = records::list_after(&profile.home, Some(repo.root()), None, usize::MAX, |run| {
        run.job == grant.job.name
    })?;
    let (problem, can_sign, file) = match file {
        Ok(file) => (
            grants::verify(&profile.home, &repo, &file)
                .err()
                .map(|error| error.to_string()),
            true,
            file,
        ),
        Err(error) => (
            Some(Problem::from(error).words()),
            false,
            JobFile {
                path: PathBuf::new(),
                job: grant.job.clone(),
                hidden: Default::default(),
            },
        ),
    };
    // To look at a plain folder's files would be to store a copy of them, so its last run's stand
    // in.
    let seed = match repo.resolve("HEAD").await? {
        Some(_) => Some(greenlit_projects::schedule::likely_seed(profile, &repo).await?),
        None => runs.first().map(|run| run.seed.clone()),
    };
    let (pages, lessons_waiting) = match seed {
        Some(seed) => playbook::pages(&profile.home, &repo, &grant.job.name, &seed).await?,
        None => Default::default(),
    };
    Ok(JobView {
        row: row(&repo, &grant, &routines, &runs),
        version,
        file: path.map(|path| path.to_string_lossy().into()),
        spec: file.job.document().clone(),
        terms: GrantView::of(profile, &repo, &file).await?,
        can_sign: can_sign && problem.is_some(),
        problem,
        trouble: call.trouble(),
        figures: stats::of(&runs, By::Month).pop().map(|stats| stats.all),
        playbook: pages
            .iter()
            .map(greenlit_runs::playbook::Page::report)
            .collect(),
        lessons_waiting,
    })
}

async fn sign(call: &Call, _: Nothing) -> Result<JobView> {
    let Signed {
        repo,
        file,
        version,
        ..
    } = Signed::named(call).await?;
    call.expect_exactly(&version)?;
    let file = file?;
    file.check_hidden(&repo).await?;
    file.check_guards(&repo).await?;
    signing::calibrate(
        call.profile().as_owner()?,
        &repo,
        &file.job,
        call.controls(),
    )
    .await?;
    signing::sign(call.profile().as_owner()?, &repo, &file, None).await?;
    show(call, Nothing {}).await
}

async fn run(call: &Call, _: Nothing) -> Result<Begun> {
    let Signed { repo, file, .. } = Signed::seen(call).await?;
    let path = file?.path;
    attend(call, async |controls| {
        launch::run_file(call.profile(), repo.root(), &path, controls).await
    })
    .await
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
enum Wanted {
    On,
    Paused,
    Off,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Scheduling {
    state: Wanted,
}

async fn schedule(call: &Call, Scheduling { state }: Scheduling) -> Result<JobView> {
    let profile = call.profile();
    let Signed {
        repo,
        grant,
        file,
        routines,
        ..
    } = Signed::seen(call).await?;
    match (state, routine(&routines, &repo, &grant.job.name).cloned()) {
        (Wanted::On, None) => {
            let repo = repositories::discover(profile, repo.root())
                .await?
                .outside_worktrees();
            greenlit_projects::schedule::add_routine(profile.as_owner()?, &repo, None, &file?)
                .await?;
        }
        (Wanted::On, Some(mut routine)) => {
            greenlit_projects::schedule::pause_routine(profile.as_owner()?, &mut routine, None)?
        }
        (Wanted::Paused, Some(mut routine)) => greenlit_projects::schedule::pause_routine(
            profile.as_owner()?,
            &mut routine,
            Some(greenlit_app::jobs::PAUSED_BY_HAND),
        )?,
        (Wanted::Off, Some(routine)) => {
            greenlit_projects::schedule::remove_routine(profile.as_owner()?, &routine)?
        }
        (_, None) => {
            return Err(Problem::refused(
                "the job is not on the schedule",
                "put it on first",
            ));
        }
    }
    show(call, Nothing {}).await
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Marking {
    entry: String,
    mark: Option<Mark>,
}

async fn mark(call: &Call, Marking { entry, mark }: Marking) -> Result<JobView> {
    let Signed { repo, grant, .. } = Signed::seen(call).await?;
    playbook::mark_entry(
        call.profile().as_owner()?,
        &repo,
        &grant.job.name,
        &entry,
        mark,
    )?;
    show(call, Nothing {}).await
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Workflow {
    Github,
    Gitea,
    Gitlab,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Exporting {
    /// From the checkout's root.
    folder: String,
    /// A CI to write a workflow file for.
    workflow: Option<Workflow>,
}

async fn export(call: &Call, Exporting { folder, workflow }: Exporting) -> Result<Exported> {
    let Signed { repo, file, .. } = Signed::seen(call).await?;
    let pipeline = workflow.map(|workflow| match workflow {
        Workflow::Github => Pipeline::GitHub,
        Workflow::Gitea => Pipeline::Gitea,
        Workflow::Gitlab => Pipeline::GitLab,
    });
    let dir = call.path(&folder, repo.root())?;
    jobs::export(
        call.profile().as_owner()?,
        &repo,
        &file?,
        &dir,
        None,
        pipeline,
    )
    .await
    .map_err(Problem::about_path)
}
