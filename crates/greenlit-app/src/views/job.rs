//! Signed jobs: their terms, their schedule, how they are doing and what they have learned.

use std::collections::BTreeSet;
use std::path::PathBuf;

use greenlit_core::best_of::MOST_CANDIDATES;
use greenlit_core::ids::{Digest, JobName};
use greenlit_core::job::Job;
use greenlit_core::outcome::Outcome;
use greenlit_error::{Error, Result};
use greenlit_git::Repo;
use greenlit_runs::playbook::PageReport;
use greenlit_runs::stats::{By, Figures};
use greenlit_runs::{best_of, places, playbook, stats};
use greenlit_store::routines::Routine;
use greenlit_store::{Profile, Summary, records, repositories, routines};
use greenlit_trust::grants::Grant;
use greenlit_trust::{JobFile, grants, statement};
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::json;

use super::action::Consequence::{Grants, Spends};
use super::action::{Action, Destination, Field, FieldKind, Rank, may_spend};
use super::badge::{Badge, Tone};
use super::place::{Place, version};
use super::terms::Terms;
use crate::troubles::{self, Troubles};

/// How far back a list looks for each job's last run.
const RECENT_RUNS: usize = 500;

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
pub struct JobRow {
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
    /// Of that.
    badge: Badge,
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
    let last_outcome = runs
        .iter()
        .filter(|run| run.job == job.name)
        .find_map(|run| run.outcome);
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
        last_outcome,
        badge: last_outcome.map_or(Badge::new("", "not run", Tone::Idle), Badge::of_outcome),
    }
}

/// Of every checkout.
pub async fn all(profile: &Profile) -> Result<Vec<JobRow>> {
    let routines = routines::all(&profile.home)?;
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
    Ok(all)
}

/// A job that is signed for a repository.
pub struct Signed {
    pub repo: Repo,
    pub grant: Grant,
    path: Option<PathBuf>,
    /// As it is now, which need not be as it was signed.
    pub file: Result<JobFile>,
    routines: Vec<Routine>,
    pub version: String,
}

impl Signed {
    pub fn named(profile: &Profile, repo: Repo, name: &JobName) -> Result<Option<Self>> {
        let Some(grant) = grants::named(&profile.home, &repo, name)? else {
            return Ok(None);
        };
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
        Ok(Some(Self {
            repo,
            grant,
            path,
            file,
            routines,
            version,
        }))
    }

    pub fn routine(&self) -> Option<&Routine> {
        routine(&self.routines, &self.repo, &self.grant.job.name)
    }
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(rename = "Job")]
pub struct JobView {
    #[serde(flatten)]
    row: JobRow,
    version: String,
    file: Option<String>,
    /// The job as its file has it now, or else as it was signed.
    spec: serde_json::Value,
    terms: Terms,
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
    actions: Vec<Action>,
    schedule_actions: Vec<Action>,
}

pub async fn of(profile: &Profile, signed: Signed) -> Result<JobView> {
    let routine = signed.routine().cloned();
    let Signed {
        repo,
        grant,
        path,
        file,
        routines,
        version,
    } = signed;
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
            Some(troubles::in_words(&error)),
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
    let trouble = troubles_of(profile, &repo, &grant.job.name).at(&version);
    Ok(JobView {
        actions: actions(profile, &file.job, problem.is_none(), can_sign),
        schedule_actions: schedule_actions(&grant.job, routine.as_ref()),
        row: row(&repo, &grant, &routines, &runs),
        version,
        file: path.map(|path| path.to_string_lossy().into()),
        spec: file.job.document().clone(),
        terms: Terms::of(profile, &repo, &file).await?,
        can_sign: can_sign && problem.is_some(),
        problem,
        trouble,
        figures: stats::of(&runs, By::Month).pop().map(|stats| stats.all),
        playbook: pages
            .iter()
            .map(greenlit_runs::playbook::Page::report)
            .collect(),
        lessons_waiting,
    })
}

pub fn troubles_of(profile: &Profile, repo: &Repo, job: &JobName) -> Troubles {
    Troubles::of(&profile.home, format!("job {} {job}", repo.id()))
}

/// For a signature, which tries a job's judge first.
pub(crate) fn about_signing(job: &Job) -> String {
    let trial = |_| {
        format!(
            " Its judge is first tried on the rubric's examples, for up to {}.",
            job.budget
        )
    };
    format!(
        "You sign what is shown.{}",
        job.judge.iter().map(trial).collect::<String>()
    )
}

fn actions(profile: &Profile, job: &Job, is_signed: bool, can_sign: bool) -> Vec<Action> {
    if !is_signed {
        let sign = Action::new("sign", "Sign it again").that(Grants, about_signing(job));
        return can_sign
            .then(|| sign.ranked(Rank::Main))
            .into_iter()
            .collect();
    }
    let counts = (1..=MOST_CANDIDATES).map(|count| (count, count));
    let candidates = Field::new("bestOf", "Candidates", FieldKind::Number)
        .among(counts)
        .hinting("They work side by side and share that budget. The first green stops the others.");
    let run = Action::new("run", "Run now")
        .that(Spends, format!("A run starts. {}", may_spend(job)))
        .asking(best_of::check(profile, job).is_ok().then_some(candidates))
        .leading_to(Destination::Run);
    let workflows = [
        ("", "None"),
        ("github", "GitHub Actions"),
        ("gitea", "Gitea Actions"),
        ("gitlab", "GitLab CI"),
    ];
    let export = Action::new("export", "Export")
        .about("A bundle has the signed job, its hidden files and its playbook, for another machine or for CI.")
        .asking([
            Field::new("folder", "A new folder on this machine", FieldKind::Text)
                .holding(format!("../{}-bundle", job.name))
                .hinting("From the checkout's root.")
                .needed(),
            Field::new("workflow", "A workflow file for", FieldKind::Text).among(workflows),
        ]);
    vec![run.ranked(Rank::Main), export]
}

fn schedule_actions(job: &Job, routine: Option<&Routine>) -> Vec<Action> {
    let set = |label, state| Action::new("schedule", label).with("state", state);
    let when = match (&job.issue_label, &job.cadence) {
        (Some(label), _) => format!("for each issue that is labelled `{label}`"),
        (None, Some(cadence)) => cadence.to_string(),
        (None, None) => {
            return routine
                .map(|_| set("Take it off", "off"))
                .into_iter()
                .collect();
        }
    };
    let about = format!(
        "It runs unattended, {when}, while this panel does, and may spend {} each time. Each green opens or updates a pull request.",
        job.budget
    );
    let off = set("Take it off", "off");
    match routine {
        None => vec![set("Put it on the schedule", "on").that(Spends, about)],
        Some(routine) if routine.course.paused.is_some() => {
            vec![set("Resume", "on").that(Spends, about), off]
        }
        Some(_) => vec![set("Pause", "paused"), off],
    }
}
