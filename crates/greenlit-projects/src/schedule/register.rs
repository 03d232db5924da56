//! `job add`, `remove`, `pause` and `resume`.

use std::path::Path;

use greenlit_core::door::Verb;
use greenlit_core::ids::JobName;
use greenlit_error::{Error, Result};
use greenlit_fs::{At, files};
use greenlit_git::Repo;
use greenlit_store::index::Index;
use greenlit_store::routines::{Course, Routine, cadence_of};
use greenlit_store::{Owner, Profile, Run, Store, database, records, routines};
use greenlit_trust::{JobFile, admission};
use jiff::Timestamp;

const MOST_ROUTINES: usize = 2000;

/// Says why a job cannot be scheduled, before anyone is asked to sign it.
pub fn check_schedulable(file: &JobFile) -> Result<()> {
    if file.job.issue_label.is_none() {
        let (cadence, zone) = cadence_of(&file.job)?;
        let now = Timestamp::now();
        cadence
            .next(now, now, &zone)
            .ok_or_else(|| Error::refused("that time never comes", "correct `cadence`"))?;
    }
    admission::runnable(&file.job).and_then(|()| admission::for_trees_alone(&file.job))
}

/// The job must be signed for the repository. Adding it again keeps its times and its pull request,
/// and lifts a pause that was not a person's.
pub async fn add_routine(
    owner: Owner<'_>,
    repo: &Repo,
    url: Option<String>,
    file: &JobFile,
) -> Result<Routine> {
    let profile = owner.profile();
    check_schedulable(file)?;
    admission::admit(&profile.home, repo, file).await?;
    if file.job.issue_label.is_some()
        && greenlit_tasks::Team::of(&profile.home, repo)?
            .forge
            .is_none()
    {
        return Err(Error::refused(
            "the job takes issues, and the forge `local` has none",
            "name the repository's forge: greenlit forge set",
        ));
    }
    let store = database::of_repo(&profile.home, repo)?;
    let path = file.path.canonicalize().at(&file.path)?;
    let is_full = routines::all(&profile.home)?.len() >= MOST_ROUTINES;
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
        let course = old
            .as_ref()
            .map(|old| old.course.clone())
            .unwrap_or_default();
        let old = old.filter(|old| !old.course.is_removed);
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
        let job = file.job.clone();
        let course = Course {
            paused,
            last,
            mended,
            is_removed: false,
            failures: 0,
            retry: None,
            ..course
        };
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
pub fn routines_named(
    profile: &Profile,
    job: &JobName,
    place: Option<&str>,
) -> Result<Vec<Routine>> {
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
    let mut found = routines::all(&profile.home)?;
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

/// A run that is under way goes on. A clone goes with its last job, unless a task in it is open or
/// a green waits.
pub fn remove_routine(owner: Owner<'_>, routine: &Routine) -> Result<()> {
    let profile = owner.profile();
    let store = Store::open(profile.home.tasks(), routine.repo_id.clone())?;
    let routine = &mut routine.clone();
    store.change_routine(routine, |routine| routine.course.is_removed = true)?;
    let is_used = routines::all(&profile.home)?
        .iter()
        .any(|other| other.root == routine.root)
        || store.all()?.iter().any(|task| !task.status().is_over());
    let is_idle =
        routine.root.starts_with(profile.home.clones()) && !is_used && routine.course.run.is_none();
    if is_idle && !may_hold_a_green(profile, &routine.root)? {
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
fn may_hold_a_green(profile: &Profile, clone: &Path) -> Result<bool> {
    let waits = |run: Run| run.verbs().contains(&Verb::Accept);
    Ok(Index::open(&profile.home)?
        .runs_at(clone)?
        .iter()
        .any(|id| records::show(&profile.home, id).map_or(true, waits)))
}

/// `None` lets it run again.
pub fn pause_routine(owner: Owner<'_>, routine: &mut Routine, why: Option<&str>) -> Result<()> {
    let profile = owner.profile();
    Store::open(profile.home.tasks(), String::new())?.change_routine(routine, |routine| {
        routine.course.paused = why.map(str::to_owned);
        routine.course.failures = 0;
        routine.course.retry = None;
    })
}
