//! `job add`, `remove`, `pause` and `resume`, and the clones that greenlit keeps.

use std::path::Path;

use greenlit_core::door::Verb;
use greenlit_core::ids::{Digest, JobName, ObjectId};
use greenlit_forge::{Kind, Site};
use greenlit_git::{At, Repo, files};
use jiff::Timestamp;

use super::{Course, Routine, cadence_of};
use crate::index::Index;
use crate::task::Desk;
use crate::{Controls, Engine, Error, JobFile, Result, Run};

const MOST_ROUTINES: usize = 2000;
/// Where a clone keeps the head rung, so that the next fetch brings only what is new.
const FETCHED: &str = "greenlit/fetched";

/// How the forges of some addresses are reached.
#[derive(Default)]
pub struct Forged {
    pub kind: Option<Kind>,
    pub api: Option<String>,
    pub token_env: Option<String>,
    /// To be stored for each.
    pub token: Option<String>,
}

impl Forged {
    fn site(&self, address: &str) -> Result<Site> {
        Site::new(self.kind, address, self.api.as_deref()).map_err(|error| {
            Error::refused(
                format!("{address}: {error}"),
                "see `greenlit job add --help`",
            )
        })
    }

    /// Before any token is sent anywhere: one that a person names goes to one host only.
    pub fn check(&self, addresses: &[String], logs_in: bool) -> Result<()> {
        let mut hosts = addresses
            .iter()
            .map(|address| Ok(self.site(address)?.url.origin()))
            .collect::<Result<Vec<_>>>()?;
        hosts.dedup();
        match hosts.len() > 1 && (logs_in || self.token_env.is_some() || self.api.is_some()) {
            true => Err(Error::refused(
                "these repositories are on several hosts, and a token is for one",
                "add them host by host",
            )),
            false => Ok(()),
        }
    }
}

impl Desk<'_> {
    /// The head rung, as the forge has it now.
    pub(super) async fn fresh_seed(&self) -> Result<ObjectId> {
        let seed = self.tip(&self.main_line().await?).await?;
        if self.repo.root().starts_with(self.engine.home.clones()) {
            match self
                .repo
                .move_branch(FETCHED, self.repo.tip(FETCHED).await?.as_ref(), &seed)
                .await
            {
                // Another job of this clone has just fetched it too.
                Err(greenlit_git::Error::Moved(_)) => {}
                moved => moved?,
            }
        }
        Ok(seed)
    }
}

impl Engine {
    /// The clone for an address, made if need be, once the forge has shown that the token will do.
    pub async fn clone_of(
        &self,
        address: &str,
        forged: &Forged,
        controls: Controls<'_>,
    ) -> Result<(Repo, String)> {
        self.as_owner()?;
        let url = forged.site(address)?.url;
        let name = format!(
            "{}-{}",
            crate::propose::slug(url.path(), "repository"),
            Digest::of(url.as_str()).short()
        );
        let dir = self.home.made(self.home.clones().join(name))?;
        Repo::create_empty(&dir, &self.variables).await?;
        let mut desk = self.desk(&dir, controls).await?;
        let known = desk
            .team
            .forge
            .as_ref()
            .and_then(|hosting| hosting.token_env.clone())
            .filter(|_| forged.token.is_none());
        desk.set_forge(
            address,
            forged.kind,
            forged.api.as_deref(),
            forged.token_env.clone().or(known),
        )
        .await?;
        if let Some(token) = &forged.token {
            desk.log_in(|| Ok(token.clone())).await?;
        }
        match desk.connected().await {
            Err(Error::Verb(refusal)) => Err(Error::refused(
                format!("{url}: {}", refusal.message),
                "give a token that can push and open pull requests, with --login or --token-env",
            )),
            connected => connected.map(|_| (desk.repo.clone(), url.into())),
        }
    }

    /// Says why a job cannot be scheduled, before anyone is asked to sign it.
    pub fn check_schedulable(&self, file: &JobFile) -> Result<()> {
        let ((cadence, zone), now) = (cadence_of(&file.job)?, Timestamp::now());
        cadence
            .next(now, now, &zone)
            .ok_or_else(|| Error::refused("that time never comes", "correct `cadence`"))?;
        crate::owner::runnable(&file.job).and_then(|()| crate::owner::for_trees_alone(&file.job))
    }

    /// The job must be signed for the repository. Adding it again keeps its times and its pull request, and lifts a pause
    /// that was not a person's.
    pub async fn add_routine(
        &self,
        repo: &Repo,
        url: Option<String>,
        file: &JobFile,
    ) -> Result<Routine> {
        self.as_owner()?;
        self.check_schedulable(file)?;
        self.admit(repo, file).await?;
        let (store, path) = (self.store(repo)?, file.path.canonicalize().at(&file.path)?);
        let is_full = self.routines()?.len() >= MOST_ROUTINES;
        store.together(|| {
            let old = store.routine(&store.repo, &file.job.name)?;
            if old.is_none() && is_full {
                return Err(Error::refused(
                    format!("{MOST_ROUTINES} jobs are registered already"),
                    "remove some",
                ));
            }
            let is_same_job = old
                .as_ref()
                .is_some_and(|old| old.job.hash() == file.job.hash());
            let (course, old) = (
                old.as_ref()
                    .map(|old| old.course.clone())
                    .unwrap_or_default(),
                old.filter(|old| !old.course.is_removed),
            );
            let paused = old
                .as_ref()
                .filter(|old| old.course.failures == 0)
                .and_then(|old| old.course.paused.clone());
            // A turn that went wrong is made up for at once.
            let (added, served) = old.map_or((Timestamp::now(), None), |old| {
                (old.added, old.served.filter(|_| old.course.failures == 0))
            });
            let last = course.last.clone().filter(|_| served.is_some());
            let mended = course.mended.clone().filter(|_| is_same_job);
            let (job, course) = (
                file.job.clone(),
                Course {
                    paused,
                    last,
                    mended,
                    is_removed: false,
                    failures: 0,
                    retry: None,
                    ..course
                },
            );
            let routine = Routine {
                job,
                file: path,
                repo_id: repo.id(),
                root: repo.root().to_owned(),
                url,
                added,
                served,
                course,
            };
            store.remember_checkout(repo.root())?;
            store.put_routine(&routine).map(|()| routine)
        })
    }

    /// In every repository, or in the one with this address or path.
    pub fn routines_named(&self, job: &JobName, place: Option<&str>) -> Result<Vec<Routine>> {
        let bare = |place: &str| {
            place
                .trim_end_matches('/')
                .trim_end_matches(".git")
                .replace(':', "/")
                .rsplit(['@'])
                .next()
                .unwrap_or_default()
                .to_lowercase()
        };
        let is_there = |routine: &Routine, place: &str| {
            Path::new(place)
                .canonicalize()
                .is_ok_and(|path| path == routine.root)
                || bare(&routine.place()).ends_with(&format!("/{}", bare(place)))
                || bare(&routine.place()) == bare(place)
        };
        let mut found = self.routines()?;
        found.retain(|routine| {
            routine.name() == job && place.is_none_or(|place| is_there(routine, place))
        });
        match found.is_empty() {
            true => Err(Error::refused(
                format!(
                    "no job `{job}` is registered{}",
                    if place.is_some() { " there" } else { "" }
                ),
                "`greenlit job list` lists them",
            )),
            false => Ok(found),
        }
    }

    /// A run that is under way goes on. A clone goes with its last job, unless a task in it is open or a green waits.
    pub fn remove_routine(&self, routine: &Routine) -> Result<()> {
        self.as_owner()?;
        let store = crate::task::store::Store::open(self.home.tasks(), routine.repo_id.clone())?;
        let routine = &mut routine.clone();
        store.change_routine(routine, |routine| routine.course.is_removed = true)?;
        let is_used = self
            .routines()?
            .iter()
            .any(|other| other.root == routine.root)
            || store.all()?.iter().any(|task| !task.status.is_over());
        let is_idle = routine.root.starts_with(self.home.clones())
            && !is_used
            && routine.course.run.is_none();
        if is_idle && !self.may_hold_a_green(&routine.root)? {
            // Its runs have lost their commits, so they can teach no more.
            store.change_routine(routine, |routine| {
                routine
                    .course
                    .proposal
                    .iter_mut()
                    .for_each(|proposal| proposal.runs.clear())
            })?;
            files::remove(&routine.root)?;
        }
        Ok(())
    }

    /// A run whose journal cannot be read may be a green.
    fn may_hold_a_green(&self, clone: &Path) -> Result<bool> {
        let waits = |run: Run| run.verbs().contains(&Verb::Accept);
        Ok(Index::open(&self.home)?
            .runs_at(clone)?
            .iter()
            .any(|id| self.show(id).map_or(true, waits)))
    }

    /// `None` lets it run again.
    pub fn pause_routine(&self, routine: &mut Routine, why: Option<&str>) -> Result<()> {
        self.as_owner()?;
        crate::task::store::Store::open(self.home.tasks(), String::new())?.change_routine(
            routine,
            |routine| {
                (
                    routine.course.paused,
                    routine.course.failures,
                    routine.course.retry,
                ) = (why.map(str::to_owned), 0, None);
            },
        )
    }

    /// The files that its next run would start from, as far as is known without the forge.
    pub async fn likely_seed(&self, repo: &Repo) -> Result<ObjectId> {
        match repo
            .tip(FETCHED)
            .await?
            .filter(|_| repo.root().starts_with(self.home.clones()))
        {
            Some(fetched) => Ok(fetched),
            None => Ok(repo.seed(&[]).await?.commit),
        }
    }
}
