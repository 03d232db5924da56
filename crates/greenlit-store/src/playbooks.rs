//! The rows of playbooks, and of the runs that are evidence for them.

use greenlit_core::ids::{JobName, RunId};
use greenlit_core::playbook::{Entry, Ledger, Observation, Playbook};
use greenlit_core::record::Request;
use greenlit_error::Result;
use serde_json::json;

use crate::database::Store;

pub fn read(store: &Store, job: &JobName) -> Result<(Playbook, Ledger)> {
    let key = [&*store.repo, job.as_str()];
    let mut ledger = Ledger::default();
    let runs: Vec<Observation> =
        store.bodies("ledger WHERE repo = ?1 AND job = ?2 ORDER BY rowid", key)?;
    runs.iter().for_each(|run| ledger.add(run));
    Ok((
        store
            .bodies("playbooks WHERE repo = ?1 AND job = ?2", key)?
            .pop()
            .unwrap_or_default(),
        ledger,
    ))
}

pub fn change<T>(
    store: &Store,
    job: &JobName,
    change: impl FnOnce(&mut Playbook, &Ledger) -> Result<T>,
) -> Result<T> {
    store.together(|| {
        let (mut playbook, ledger) = read(store, job)?;
        if playbook.salt.is_empty() {
            playbook.salt = greenlit_core::ids::Digest::of(greenlit_fs::random::<16>()?).to_string();
        }
        let value = change(&mut playbook, &ledger)?;
        let sql = "INSERT INTO playbooks VALUES (?1, ?2, ?3) ON CONFLICT (repo, job) DO UPDATE SET body = ?3";
        store.execute(sql, [&store.repo, job.as_str(), &json!(playbook).to_string()]).map(|_| value)
    })
}

pub fn jobs_with_playbooks(store: &Store) -> Result<Vec<JobName>> {
    store.bodies(
        "(SELECT json_quote(job) AS body FROM playbooks WHERE repo = ?1 ORDER BY job)",
        [&store.repo],
    )
}

pub fn live_entries(store: &Store, job: &JobName) -> Result<Vec<Entry>> {
    let (playbook, ledger) = read(store, job)?;
    Ok(playbook
        .entries
        .into_iter()
        .filter(|entry| !entry.is_dead(&ledger))
        .collect())
}

/// Enters how a run went, as evidence for and against the entries that it was dealt.
pub fn observe(store: &Store, request: &Request, observation: &Observation) -> Result<()> {
    let sql =
        "INSERT INTO ledger VALUES (?1, ?2, ?3, ?4) ON CONFLICT (run) DO UPDATE SET body = ?4";
    let body = json!(observation).to_string();
    store
        .execute(
            sql,
            [
                request.run.as_str(),
                &store.repo,
                request.job.name.as_str(),
                &body,
            ],
        )
        .map(drop)
}

pub fn mark_as_rejected(store: &Store, run: &RunId) -> Result<()> {
    let sql = "UPDATE ledger SET body = json_set(body, '$.isGreen', json('false')) WHERE run = ?1";
    store.execute(sql, [run.as_str()]).map(drop)
}
