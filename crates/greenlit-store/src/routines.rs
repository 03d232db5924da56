//! The schedule: which job is registered for which repository, and how each stands.

use std::path::{Path, PathBuf};

use greenlit_core::ids::{Digest, JobName, ObjectId, RunId, TaskId};
use greenlit_core::job::{Cadence, Job};
use greenlit_core::record::Mended;
use greenlit_error::{Error, Result};
use greenlit_git::Repo;
use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};

use crate::database;
use crate::database::Store;
use crate::home::Home;

/// One job in one repository.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Routine {
    /// As it was when it was last added or run. A run reads the file again, and needs its
    /// signature.
    pub job: Job,
    pub file: PathBuf,
    pub repo_id: String,
    pub root: PathBuf,
    /// Where the repository is a clone that greenlit keeps.
    pub url: Option<String>,
    pub added: Timestamp,
    /// When the newest of its times was taken up. All the times before that are done with, run or
    /// missed.
    pub served: Option<Timestamp>,
    #[serde(flatten)]
    pub course: Course,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Course {
    /// Since when a cap has kept it from starting.
    pub skipped: Option<Timestamp>,
    /// The run that has been started, and is not yet delivered.
    pub run: Option<RunId>,
    /// How often in a row the forge was out of reach, and when to try again.
    pub retry: Option<(u32, Timestamp)>,
    pub failures: u32,
    /// Why it does not run.
    pub paused: Option<String>,
    pub last: Option<String>,
    pub proposal: Option<RoutinePull>,
    pub mended: Option<Mended>,
    /// The changes of the newest pull requests that a person closed.
    pub declined: Vec<Digest>,
    /// It is off the schedule. The row stays, so that adding the job again finds its pull request.
    pub is_removed: bool,
}

/// The job's one pull request.
#[derive(Clone, Serialize, Deserialize)]
pub struct RoutinePull {
    pub task: TaskId,
    /// The newest green that is in it. Whatever else its branch has is a person's.
    pub green: ObjectId,
    pub change: Digest,
    pub runs: Vec<RunId>,
}

pub fn cadence_of(job: &Job) -> Result<(&Cadence, TimeZone)> {
    let none = || {
        Error::refused(
            "the job has no `cadence`",
            "give it one, such as `cadence = { unit = \"day\", every = 1 }`, or an `issueLabel`",
        )
    };
    let cadence = job.cadence.as_ref().ok_or_else(none)?;
    let zone = cadence.zone().map_or(Ok(TimeZone::system()), |name| {
        TimeZone::get(name).map_err(|_| {
            Error::refused(
                format!("`{name}` is not a time zone that this machine knows"),
                "name one as in Europe/Paris",
            )
        })
    })?;
    Ok((cadence, zone))
}

impl Routine {
    pub fn name(&self) -> &JobName {
        &self.job.name
    }

    pub fn place(&self) -> String {
        self.url
            .clone()
            .unwrap_or_else(|| self.root.to_string_lossy().into())
    }

    pub fn key(&self) -> String {
        format!("{}-{}", self.repo_id, self.name())
    }

    pub fn is_due(&self, now: Timestamp) -> bool {
        self.next().is_some_and(|next| next <= now)
    }

    /// It is in the past where a run is due.
    /// A job that takes issues is always due for a look.
    pub fn next(&self) -> Option<Timestamp> {
        if self.course.paused.is_some() || self.course.is_removed {
            return None;
        }
        let due = match (self.served, cadence_of(&self.job).ok()) {
            (_, None) => self.job.issue_label.as_ref().map(|_| self.added)?,
            _ if self.course.run.is_some() => self.added,
            (None, Some((Cadence::Hours(_) | Cadence::Days(_), _))) => self.added,
            (served, Some((cadence, zone))) => {
                cadence.next(self.added, served.unwrap_or(self.added), &zone)?
            }
        };
        Some(due.max(self.course.retry.map_or(due, |(_, at)| at)))
    }
}

impl Store {
    pub fn routine(&self, repo: &str, job: &JobName) -> Result<Option<Routine>> {
        Ok(self
            .bodies(
                "schedule WHERE repo = ?1 AND job = ?2",
                [repo, job.as_str()],
            )?
            .pop())
    }

    pub fn put_routine(&self, routine: &Routine) -> Result<()> {
        let body = serde_json::to_value(routine)
            .map_err(|error| Error::refused(error.to_string(), "use paths that are UTF-8"))?;
        let sql = "INSERT INTO schedule VALUES (?1, ?2, ?3) ON CONFLICT (repo, job) DO UPDATE SET body = ?3";
        self.execute(
            sql,
            [&routine.repo_id, routine.name().as_str(), &body.to_string()],
        )
        .map(drop)
    }

    /// Changes the stored routine and not the caller's copy of it, so that a pause or a removal
    /// meanwhile is not undone.
    pub fn change_routine(
        &self,
        routine: &mut Routine,
        change: impl FnOnce(&mut Routine),
    ) -> Result<()> {
        self.together(|| {
            let stored = self.routine(&routine.repo_id, routine.name())?;
            stored.iter().for_each(|stored| routine.clone_from(stored));
            change(routine);
            stored.map_or(Ok(()), |_| self.put_routine(routine))
        })
    }
}

/// The one that runs this file in this repository.
pub fn of_file(home: &Home, repo: &Repo, job: &JobName, file: &Path) -> Result<Option<Routine>> {
    let Some(store) = database::shared(home)? else {
        return Ok(None);
    };
    Ok(store.routine(&repo.id(), job)?.filter(|routine| {
        !routine.course.is_removed && file.canonicalize().is_ok_and(|file| file == routine.file)
    }))
}

/// Has a routine go by its job as that is signed now. With no cadence and no label, it leaves the
/// schedule.
pub fn follow(home: &Home, mut routine: Routine, job: &Job) -> Result<()> {
    if routine.job.hash() == job.hash() {
        return Ok(());
    }
    Store::open(home.tasks(), String::new())?.change_routine(&mut routine, |routine| {
        routine.course.is_removed |= job.cadence.is_none() && job.issue_label.is_none();
        routine.course.mended = None;
        routine.job = job.clone();
    })
}

/// Every checkout that has had a task, a project, a ladder or a registered job.
pub fn checkouts(home: &Home) -> Result<Vec<PathBuf>> {
    database::shared(home)?.map_or(Ok(Vec::new()), |store| {
        store.bodies("checkouts UNION SELECT body -> '$.repo' FROM projects", [])
    })
}

/// Of every repository, in the order in which they were added.
pub fn all(home: &Home) -> Result<Vec<Routine>> {
    database::shared(home)?.map_or(Ok(Vec::new()), |store| {
        store.bodies(
            "schedule WHERE NOT body ->> '$.isRemoved' ORDER BY rowid",
            [],
        )
    })
}
