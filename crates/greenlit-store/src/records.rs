//! Reading runs: one by its id, or lists of them.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

use greenlit_core::door::{Delivery, Status};
use greenlit_core::event::Decision;
use greenlit_core::ids::{RunId, TaskId};
use greenlit_core::outcome::Outcome;
use greenlit_core::task;
use greenlit_error::{Error, Result};
use greenlit_git::Repo;
use jiff::Timestamp;

use crate::home::Home;
use crate::index::{Index, key, look};
use crate::register;
use crate::run::{Run, Summary};
use crate::tasks::statuses_up_from;

const LONGEST_PAGE: usize = 500;

/// With what its task says of it, if it is a green that went to one.
pub fn with_delivery(home: &Home, run: Run) -> Run {
    let (Some(Outcome::Green), Some((Decision::Deliver { task }, _))) =
        (run.state.outcome(), &run.state.decision)
    else {
        return run;
    };
    // A run can be shown while the store cannot be read. Nothing is then deleted, and nothing
    // delivered twice.
    Run {
        delivery: Some(delivery_by(home, task).unwrap_or(Delivery::UnderWay)),
        ..run
    }
}

fn delivery_by(home: &Home, id: &TaskId) -> Result<Delivery> {
    let statuses = if home.has_tasks() {
        statuses_up_from(&home.tasks(), id)?
    } else {
        Vec::new()
    };
    Ok(
        if statuses.is_empty() || statuses.contains(&task::Status::Cancelled) {
            Delivery::Returned
        } else if statuses
            .iter()
            .all(|status| *status == task::Status::Completed)
        {
            Delivery::Completed
        } else {
            Delivery::UnderWay
        },
    )
}

/// The runs of one checkout, or of all, newest first. A checkout that has had none shows those of
/// its repository's other worktrees. A journal that cannot be read does not hide the others.
pub fn list(home: &Home, repo: Option<&Repo>, most: u32) -> Result<Vec<Result<Summary>>> {
    let index = Index::open(home)?;
    let mut rows = match repo {
        Some(repo) => index.rows(
            "WHERE repo = ?1 ORDER BY started DESC LIMIT ?2",
            &[&key(repo.root()), &most],
        )?,
        None => index.rows("ORDER BY started DESC LIMIT ?1", &[&most])?,
    };
    if let Some(repo) = repo.filter(|_| rows.is_empty()) {
        let roots = serde_json::json!(register::checkouts_of(home, repo)?).to_string();
        let filter = "WHERE repo IN (SELECT CAST(value AS BLOB) FROM json_each(?1)) ORDER BY started DESC LIMIT ?2";
        rows = index.rows(filter, &[&roots, &most])?;
    }
    Ok(rows
        .into_iter()
        .filter_map(|row| index.summary(home, row).transpose())
        .collect())
}

/// Up to `most` of those that `keep` likes, newest first, from the one after the run `after`.
pub fn list_after(
    home: &Home,
    root: Option<&Path>,
    after: Option<&RunId>,
    most: usize,
    keep: impl Fn(&Summary) -> bool,
) -> Result<Vec<Summary>> {
    let index = Index::open(home)?;
    let mut after = after.cloned();
    let mut found = Vec::new();
    let filter = format!(
        "WHERE {} AND {} ORDER BY started DESC, id DESC LIMIT ?3",
        if root.is_some() {
            "repo = ?1"
        } else {
            "?1 IS NULL"
        },
        "(started, id) < (coalesce((SELECT started FROM runs WHERE id = ?2), 1 << 62), coalesce(?2, ''))"
    );
    // `keep` may like few of them, so each page is longer than the last.
    let mut page = most.clamp(1, LONGEST_PAGE);
    while found.len() < most {
        let rows = index.rows(
            &filter,
            &[
                &root.map(key),
                &after.as_ref().map(RunId::as_str),
                &(page as u32),
            ],
        )?;
        let Some(last) = rows.last() else { break };
        after = Some(last.id.clone());
        page = LONGEST_PAGE.min(page * 4);
        found.extend(
            rows.into_iter()
                .filter_map(|row| index.summary(home, row).ok()?)
                .filter(&keep),
        );
    }
    found.truncate(most);
    Ok(found)
}

/// In every checkout, newest first.
pub fn running(home: &Home) -> Result<Vec<Summary>> {
    Ok(open_runs(home)?
        .into_iter()
        .filter(|run| run.status == Status::Running)
        .collect())
}

/// All that are running or may need a person, and perhaps some others. Newest first.
pub fn open_runs(home: &Home) -> Result<Vec<Summary>> {
    let index = Index::open(home)?;
    let rows = index.rows("WHERE NOT quiet ORDER BY started DESC", &[])?;
    Ok(rows
        .into_iter()
        .filter_map(|row| index.summary(home, row).ok()?)
        .collect())
}

/// Every checkout that has had a run.
pub fn roots_of_runs(home: &Home) -> Result<Vec<PathBuf>> {
    let index = Index::open(home)?;
    let mut query = index.0.prepare("SELECT DISTINCT repo FROM runs")?;
    let roots = query.query_map([], |row| Ok(OsString::from_vec(row.get(0)?).into()))?;
    Ok(roots.collect::<rusqlite::Result<_>>()?)
}

pub fn show(home: &Home, id: &RunId) -> Result<Run> {
    look(home, id)?
        .map(|(run, _)| with_delivery(home, run))
        .ok_or_else(|| never_started(home, id))
}

pub fn never_started(home: &Home, id: &RunId) -> Error {
    Error::Damaged {
        file: home.journal(id),
        why: "it is empty".into(),
    }
}

pub(crate) fn runs_since(home: &Home, start: Timestamp) -> Result<Vec<Summary>> {
    let mut all = Vec::<Summary>::new();
    loop {
        let runs = list_after(home, None, all.last().map(|last| &last.run), 200, |_| true)?;
        let before = all.len();
        all.extend(runs.into_iter().take_while(|run| run.started >= start));
        if all.len() < before + 200 {
            return Ok(all);
        }
    }
}

pub fn new_id(home: &Home) -> Result<RunId> {
    let id = RunId::from_random(greenlit_fs::random()?);
    if home.journal(&id).exists() {
        new_id(home)
    } else {
        Ok(id)
    }
}

/// The run itself, or else the candidate that outdid it, or that ranks first among those that were halted with it.
pub fn best_candidate(home: &Home, run: &Summary) -> RunId {
    let better = |id: &RunId| match show(home, id).ok()?.state.decision? {
        (greenlit_core::event::Decision::Outdone { by }, _) => Some(by),
        _ => None,
    };
    let first = Some(run.run.clone()).filter(|_| run.status == Status::Outdone);
    let chain =
        std::iter::successors(first, better).take(greenlit_core::best_of::MOST_CANDIDATES.into());
    let ranks_first = || {
        let halted = Some(&run.run)
            .filter(|_| run.outcome == Some(Outcome::Halted) && run.status == Status::Waiting);
        Some(
            show(home, halted?)
                .ok()?
                .state
                .standings
                .first()?
                .run
                .clone(),
        )
    };
    chain
        .last()
        .or_else(ranks_first)
        .unwrap_or_else(|| run.run.clone())
}
