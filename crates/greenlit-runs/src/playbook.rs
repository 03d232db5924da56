//! Playbooks at work: dealing to a run, and learning from one.

use std::path::Path;

use greenlit_core::ids::{JobName, ObjectId, RunId};
use greenlit_core::job::{Job, Learning};
use greenlit_core::money::Usd;
use greenlit_core::outcome::Outcome;
use greenlit_core::playbook::{
    Arm, Deal, Entry, Evidence, Kind, Lesson, Mark, Observation, Standing,
};
use greenlit_core::record::Request;
use greenlit_core::state::RunState;
use greenlit_error::{Error, Result};
use greenlit_git::{Listing, Repo};
use greenlit_store::playbooks::{mark_as_rejected, observe};
use greenlit_store::{Home, Owner, database, playbooks, records};
use greenlit_trust::grants::Grant;
use greenlit_trust::{Green, receipt};
use schemars::JsonSchema;
use serde::Serialize;

/// What a person made of a run.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Heard {
    Accepted,
    Rejected,
}

/// An entry as it stands now.
pub struct Page {
    pub entry: Entry,
    pub evidence: Evidence,
    /// The cited files that have changed.
    pub outdated_by: Vec<String>,
}

/// An entry as `--json` and the API give it.
#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(rename = "PlaybookEntry")]
pub struct PageReport {
    id: String,
    kind: Kind,
    text: String,
    cites: Vec<String>,
    taught_by: Vec<RunId>,
    minted: String,
    from: Option<String>,
    mark: Option<Mark>,
    outdated_by: Vec<String>,
    standing: Standing,
    by_cost: bool,
    with: ArmReport,
    without: ArmReport,
    /// For what it adds to the green rate, in points.
    interval: [i32; 2],
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(rename = "Arm")]
struct ArmReport {
    runs: u32,
    greens: u32,
    usd_per_green: Option<f64>,
}

impl Page {
    pub fn report(&self) -> PageReport {
        let Entry {
            id,
            tip,
            taught_by,
            minted,
            from,
            mark,
        } = self.entry.clone();
        let evidence = &self.evidence;
        let arm = |arm: Arm| ArmReport {
            runs: arm.runs,
            greens: arm.greens,
            usd_per_green: arm.mean_cost().map(Usd::dollars),
        };
        PageReport {
            id,
            kind: tip.kind,
            text: tip.text,
            cites: tip.cites.into_keys().collect(),
            taught_by,
            minted: minted.to_string(),
            from,
            mark,
            outdated_by: self.outdated_by.clone(),
            standing: evidence.standing,
            by_cost: evidence.is_by_cost,
            with: arm(evidence.with),
            without: arm(evidence.without),
            interval: evidence.interval(),
        }
    }
}

fn versions(files: &Listing) -> impl Fn(&str) -> Option<ObjectId> {
    |path| files.get(Path::new(path)).map(|file| file.id.clone())
}

/// A run with a goal of its own gets only what is true of the repository, and is no test of it.
pub(crate) async fn deal(home: &Home, repo: &Repo, request: &Request) -> Result<Deal> {
    let job = &request.job;
    if job.learning == Learning::Off || request.question().is_some() || !home.has_tasks() {
        return Ok(Deal::default());
    }
    let borrowed = job
        .playbook_from
        .as_ref()
        .map(|other| playbooks::live_entries(&database::of_repo(home, repo)?, other))
        .transpose()?
        .unwrap_or_default();
    if borrowed.is_empty()
        && playbooks::read(&database::of_repo(home, repo)?, &job.name)?
            .0
            .entries
            .is_empty()
    {
        return Ok(Deal::default());
    }
    let files = repo.listing(&request.seed).await?;
    let is_plain = request.task.is_none() && request.feedback.is_empty();
    let kinds: &[Kind] = match (is_plain, request.planned) {
        (true, true) => &[Kind::Survey, Kind::Plan, Kind::Places, Kind::Rule],
        (true, false) => &[Kind::Plan, Kind::Places, Kind::Rule],
        (false, _) => &[Kind::Rule],
    };
    playbooks::change(
        &database::of_repo(home, repo)?,
        &job.name,
        |playbook, ledger| {
            job.playbook_from
                .iter()
                .for_each(|other| playbook.borrow(borrowed.clone(), other.as_str(), ledger));
            Ok(playbook.deal(
                kinds,
                is_plain && job.learning == Learning::Test,
                ledger,
                &versions(&files),
            ))
        },
    )
}

/// For a run that has just ended.
pub(crate) async fn learn_from(
    home: &Home,
    repo: &Repo,
    state: &RunState,
    green: Option<&Green>,
) -> Result<()> {
    let request = &state.request;
    if let Some(observation) = Observation::of(state) {
        observe(&database::of_repo(home, repo)?, request, &observation)?;
    }
    teach(home, repo, state, green, request.job.judge.is_none()).await
}

/// Without `is_believed`, the lesson waits for a person, or for two more like it.
async fn teach(
    home: &Home,
    repo: &Repo,
    state: &RunState,
    green: Option<&Green>,
    is_believed: bool,
) -> Result<()> {
    let request = &state.request;
    let job = &state.request.job;
    let is_silent = state.outcome().is_none_or(Outcome::can_resume) || state.attempts.is_empty();
    if job.learning == Learning::Off
        || request.task.is_some()
        || is_silent
        || (is_believed && green.is_none())
    {
        return Ok(());
    }
    let seed = repo.listing(&request.seed).await?;
    let passed = repo.listing(state.checkpoint()).await?;
    let lesson = green.and_then(|_| Lesson::of(state, &versions(&seed), &versions(&passed)));
    if is_believed && lesson.as_ref().is_none_or(|lesson| lesson.tips.is_empty()) {
        return Ok(());
    }
    playbooks::change(
        &database::of_repo(home, repo)?,
        &job.name,
        |playbook, ledger| {
            let ready = match lesson {
                Some(lesson) if is_believed => vec![lesson],
                Some(lesson) => playbook.await_acceptance(lesson),
                None => {
                    playbook.waiting.clear();
                    Vec::new()
                }
            };
            ready
                .into_iter()
                .for_each(|lesson| playbook.learn(lesson, ledger, &versions(&seed)));
            Ok(())
        },
    )
}

/// A green that a person has turned down teaches nothing, to any job, and is no green in the ledger.
pub async fn hear(home: &Home, repo: &Repo, run: &RunId, heard: Heard) -> Result<()> {
    let state = records::show(home, run)?.state;
    if heard == Heard::Accepted {
        let green = state
            .request
            .job
            .judge
            .as_ref()
            .and_then(|_| receipt::green_of_run(home, &state));
        return teach(home, repo, &state, green.as_ref(), true).await;
    } else if state.outcome() != Some(Outcome::Green) || !home.has_tasks() {
        return Ok(());
    }
    let store = database::of_repo(home, repo)?;
    mark_as_rejected(&store, run)?;
    playbooks::jobs_with_playbooks(&store)?
        .iter()
        .try_for_each(|job| {
            playbooks::change(&store, job, |playbook, _| {
                playbook.waiting.retain(|_| *job != state.request.job.name);
                playbook.withdraw(run);
                Ok(())
            })
        })
}

/// Each entry against the files of `seed`, and how many softgreens wait to be accepted.
pub async fn pages(
    home: &Home,
    repo: &Repo,
    job: &JobName,
    seed: &ObjectId,
) -> Result<(Vec<Page>, usize)> {
    let files = repo.listing(seed).await?;
    let (playbook, ledger) = playbooks::read(&database::of_repo(home, repo)?, job)?;
    let page = |entry: Entry| Page {
        evidence: ledger.evidence(&entry.id),
        outdated_by: entry
            .outdated_by(&versions(&files))
            .into_iter()
            .map(str::to_owned)
            .collect(),
        entry,
    };
    Ok((
        playbook.entries.into_iter().map(page).collect(),
        playbook.waiting.len(),
    ))
}

/// `None` leaves the entry to its evidence again.
pub fn mark_entry(
    owner: Owner<'_>,
    repo: &Repo,
    job: &JobName,
    id: &str,
    mark: Option<Mark>,
) -> Result<()> {
    let profile = owner.profile();
    playbooks::change(
        &database::of_repo(&profile.home, repo)?,
        job,
        |playbook, _| {
            let mut found = playbook
                .entries
                .iter_mut()
                .filter(|entry| entry.id.starts_with(&id.to_lowercase()));
            match (found.next(), found.next()) {
                (Some(entry), None) if !id.is_empty() => entry.mark = mark,
                _ => {
                    return Err(Error::refused(
                        format!("`{id}` is not the id of one entry"),
                        format!("`greenlit playbook {job}` lists them"),
                    ));
                }
            }
            Ok(())
        },
    )
}

/// For a job that has learned nothing yet: another with a like close, and how many entries that has.
pub fn playbook_on_offer(home: &Home, repo: &Repo, job: &Job) -> Result<Option<(JobName, usize)>> {
    if job.learning == Learning::Off || job.playbook_from.is_some() || !home.has_tasks() {
        return Ok(None);
    }
    let store = database::of_repo(home, repo)?;
    let mut offers = Vec::new();
    for other in playbooks::jobs_with_playbooks(&store)? {
        let grant = std::fs::read(home.grant(repo, &other))
            .ok()
            .and_then(|bytes| serde_json::from_slice::<Grant>(&bytes).ok());
        match playbooks::live_entries(&store, &other)?.len() {
            0 => {}
            _ if other == job.name => return Ok(None),
            count => offers.extend(
                grant
                    .filter(|grant| grant.job.has_a_close_like(job))
                    .map(|_| (other, count)),
            ),
        }
    }
    Ok(offers.into_iter().max_by_key(|(_, count)| *count))
}
