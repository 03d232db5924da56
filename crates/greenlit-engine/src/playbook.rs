//! Playbooks and their ledgers in the store: dealing to a run, and learning from one.

use std::path::Path;

use greenlit_core::ids::{JobName, ObjectId, RunId};
use greenlit_core::job::{Job, Learning};
use greenlit_core::money::Usd;
use greenlit_core::outcome::Outcome;
use greenlit_core::playbook::{
    Arm, Deal, Entry, Evidence, Kind, Ledger, Lesson, Mark, Observation, Playbook, Standing,
};
use greenlit_core::record::Request;
use greenlit_core::state::RunState;
use greenlit_git::{Listing, Repo};
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::json;

use crate::signing::Grant;
use crate::task::store::Store;
use crate::{Engine, Error, Result};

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
        let (
            Entry {
                id,
                tip,
                taught_by,
                minted,
                from,
                mark,
            },
            evidence,
        ) = (self.entry.clone(), &self.evidence);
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

impl Store {
    pub(crate) fn playbook(&self, job: &JobName) -> Result<(Playbook, Ledger)> {
        let (key, mut ledger) = ([&*self.repo, job.as_str()], Ledger::default());
        let runs: Vec<Observation> =
            self.bodies("ledger WHERE repo = ?1 AND job = ?2 ORDER BY rowid", key)?;
        runs.iter().for_each(|run| ledger.add(run));
        Ok((
            self.bodies("playbooks WHERE repo = ?1 AND job = ?2", key)?
                .pop()
                .unwrap_or_default(),
            ledger,
        ))
    }

    pub(crate) fn change_playbook<T>(
        &self,
        job: &JobName,
        change: impl FnOnce(&mut Playbook, &Ledger) -> Result<T>,
    ) -> Result<T> {
        self.together(|| {
            let (mut playbook, ledger) = self.playbook(job)?;
            if playbook.salt.is_empty() {
                playbook.salt = greenlit_core::ids::Digest::of(crate::random::<16>()?).to_string();
            }
            let value = change(&mut playbook, &ledger)?;
            let sql = "INSERT INTO playbooks VALUES (?1, ?2, ?3) ON CONFLICT (repo, job) DO UPDATE SET body = ?3";
            self.execute(sql, [&self.repo, job.as_str(), &json!(playbook).to_string()]).map(|_| value)
        })
    }

    fn jobs_with_playbooks(&self) -> Result<Vec<JobName>> {
        self.bodies(
            "(SELECT json_quote(job) AS body FROM playbooks WHERE repo = ?1 ORDER BY job)",
            [&self.repo],
        )
    }

    pub(crate) fn live_entries(&self, job: &JobName) -> Result<Vec<Entry>> {
        let (playbook, ledger) = self.playbook(job)?;
        Ok(playbook
            .entries
            .into_iter()
            .filter(|entry| !entry.is_dead(&ledger))
            .collect())
    }
}

impl Engine {
    pub(crate) fn store(&self, repo: &Repo) -> Result<Store> {
        Store::open(self.home.tasks(), repo.id())
    }

    /// A run with a goal of its own gets only what is true of the repository, and is no test of it.
    pub(crate) async fn deal(&self, repo: &Repo, request: &Request) -> Result<Deal> {
        let job = &request.job;
        if job.learning == Learning::Off || request.question().is_some() || !self.home.has_tasks() {
            return Ok(Deal::default());
        }
        let borrowed = job
            .playbook_from
            .as_ref()
            .map(|other| self.store(repo)?.live_entries(other))
            .transpose()?
            .unwrap_or_default();
        if borrowed.is_empty() && self.store(repo)?.playbook(&job.name)?.0.entries.is_empty() {
            return Ok(Deal::default());
        }
        let (files, is_plain) = (
            repo.listing(&request.seed).await?,
            request.task.is_none() && request.feedback.is_empty(),
        );
        let kinds: &[Kind] = match (is_plain, request.planned) {
            (true, true) => &[Kind::Survey, Kind::Plan, Kind::Places, Kind::Rule],
            (true, false) => &[Kind::Plan, Kind::Places, Kind::Rule],
            (false, _) => &[Kind::Rule],
        };
        self.store(repo)?
            .change_playbook(&job.name, |playbook, ledger| {
                job.playbook_from
                    .iter()
                    .for_each(|other| playbook.borrow(borrowed.clone(), other.as_str(), ledger));
                Ok(playbook.deal(
                    kinds,
                    is_plain && job.learning == Learning::Test,
                    ledger,
                    &versions(&files),
                ))
            })
    }

    /// For a run that has just ended.
    pub(crate) async fn learn_from(&self, repo: &Repo, state: &RunState) -> Result<()> {
        let request = &state.request;
        if let Some(observation) = Observation::of(state) {
            let sql = "INSERT INTO ledger VALUES (?1, ?2, ?3, ?4) ON CONFLICT (run) DO UPDATE SET body = ?4";
            self.store(repo)?.execute(
                sql,
                [
                    request.run.as_str(),
                    &repo.id(),
                    request.job.name.as_str(),
                    &json!(observation).to_string(),
                ],
            )?;
        }
        self.teach(repo, state, request.job.judge.is_none()).await
    }

    /// Without `is_believed`, the lesson waits for a person, or for two more like it.
    async fn teach(&self, repo: &Repo, state: &RunState, is_believed: bool) -> Result<()> {
        let (request, job) = (&state.request, &state.request.job);
        let is_silent =
            state.outcome().is_none_or(Outcome::can_resume) || state.attempts.is_empty();
        if job.learning == Learning::Off
            || request.task.is_some()
            || is_silent
            || (is_believed && state.green_commit().is_none())
        {
            return Ok(());
        }
        let (seed, green) = (
            repo.listing(&request.seed).await?,
            repo.listing(state.checkpoint()).await?,
        );
        let lesson = Lesson::of(state, &versions(&seed), &versions(&green));
        if is_believed && lesson.as_ref().is_none_or(|lesson| lesson.tips.is_empty()) {
            return Ok(());
        }
        self.store(repo)?
            .change_playbook(&job.name, |playbook, ledger| {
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
            })
    }

    /// A green that a person has turned down teaches nothing, to any job, and is no green in the ledger.
    pub(crate) async fn hear(&self, repo: &Repo, run: &RunId, heard: Heard) -> Result<()> {
        let state = self.show(run)?.state;
        if heard == Heard::Accepted {
            return if state.request.job.judge.is_some() {
                self.teach(repo, &state, true).await
            } else {
                Ok(())
            };
        } else if state.outcome() != Some(Outcome::Green) || !self.home.has_tasks() {
            return Ok(());
        }
        let store = self.store(repo)?;
        store.execute(
            "UPDATE ledger SET body = json_set(body, '$.isGreen', json('false')) WHERE run = ?1",
            [run.as_str()],
        )?;
        store.jobs_with_playbooks()?.iter().try_for_each(|job| {
            store.change_playbook(job, |playbook, _| {
                playbook.waiting.retain(|_| *job != state.request.job.name);
                playbook.withdraw(run);
                Ok(())
            })
        })
    }

    /// Each entry against the files of `seed`, and how many softgreens wait to be accepted.
    pub async fn playbook(
        &self,
        repo: &Repo,
        job: &JobName,
        seed: &ObjectId,
    ) -> Result<(Vec<Page>, usize)> {
        let (files, (playbook, ledger)) =
            (repo.listing(seed).await?, self.store(repo)?.playbook(job)?);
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
        &self,
        repo: &Repo,
        job: &JobName,
        id: &str,
        mark: Option<Mark>,
    ) -> Result<()> {
        self.as_owner()?;
        self.store(repo)?.change_playbook(job, |playbook, _| {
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
        })
    }

    /// For a job that has learned nothing yet: another with a like close, and how many entries that has.
    pub fn playbook_on_offer(&self, repo: &Repo, job: &Job) -> Result<Option<(JobName, usize)>> {
        if job.learning == Learning::Off || job.playbook_from.is_some() || !self.home.has_tasks() {
            return Ok(None);
        }
        let (store, mut offers) = (self.store(repo)?, Vec::new());
        for other in store.jobs_with_playbooks()? {
            let grant = std::fs::read(self.home.grant(repo, &other))
                .ok()
                .and_then(|bytes| serde_json::from_slice::<Grant>(&bytes).ok());
            match store.live_entries(&other)?.len() {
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
}
