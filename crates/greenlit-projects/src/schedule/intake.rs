//! A job that takes labelled issues. Each becomes one task under the job as it was signed, so an issue's words choose
//! nothing but what the worker is asked.

use std::collections::HashMap;
use std::sync::{Mutex, PoisonError};

use greenlit_core::ids::TaskId;
use greenlit_core::task::Task;
use greenlit_core::text;
use greenlit_error::{Error, Result};
use greenlit_forge::Issue;
use greenlit_store::routines::Routine;
use greenlit_store::{Owner, caps};
use greenlit_tasks::{Args, TaskService};
use jiff::Timestamp;

use super::visit::{End, Turnout};
use crate::project::snapshot;

/// The issues whose label does not count, by address, so that the forge is asked about each only when it has changed.
pub type PassedOver = Mutex<HashMap<String, Timestamp>>;

/// The oldest that has had no task, and whose label an authorised account gave it.
async fn next_issue(
    tasks: &TaskService<'_>,
    label: &str,
    known: &[Task],
    passed_over: &PassedOver,
) -> Result<Option<Issue>> {
    let is_taken = |number: u64| {
        known.iter().any(|task| {
            task.issue == Some(number)
                || (task.closes.contains(&number) && !task.status().is_over())
        })
    };
    for issue in tasks
        .forge
        .issues(label)
        .await?
        .into_iter()
        .filter(|issue| !is_taken(issue.number))
    {
        let seen = || passed_over.lock().unwrap_or_else(PoisonError::into_inner);
        let key = format!("{} {label}", issue.url);
        if issue.updated.is_some() && seen().get(&key) == issue.updated.as_ref() {
            continue;
        }
        if let Some(account) = tasks.forge.labeller(issue.number, label).await?
            && tasks.forge.is_authorised(&account).await?
        {
            return Ok(Some(issue));
        }
        seen().extend(issue.updated.map(|at| (key, at)));
    }
    Ok(None)
}

async fn task_for(
    tasks: &TaskService<'_>,
    owner: Owner<'_>,
    routine: &Routine,
    issue: &Issue,
) -> Result<TaskId> {
    let title = text::visible_name(&text::one_line(&issue.title, 150));
    let args = Args {
        title: text::clip(
            &greenlit_core::secrets::Secrets::default().redact(&title),
            190,
        ),
        goal: snapshot(issue),
        job: Some(routine.file.clone()),
        ..Args::default()
    };
    let mut locked = tasks.new_tasks.root(owner, &args, None).await?;
    locked.task.issue = Some(issue.number);
    locked.task.closes = vec![issue.number];
    Ok(tasks.new_tasks.save(locked)?.id)
}

/// Works the issues one by one, until one fails. `None` where there was none.
pub async fn take_issues(
    tasks: &TaskService<'_>,
    owner: Owner<'_>,
    routine: &Routine,
    label: &str,
    passed_over: &PassedOver,
) -> Result<Option<Turnout>> {
    let store = &tasks.inputs.store;
    let mut opened: Vec<String> = Vec::new();
    let mut worked: Vec<TaskId> = Vec::new();
    loop {
        let known = store.all()?;
        let was_cut_short = |task: &&Task| {
            task.issue.is_some()
                && task.job_file == routine.file
                && task.pull.is_none()
                && task.status().takes_work()
                && !worked.contains(&task.id)
        };
        let id = if let Some(task) = known.iter().find(was_cut_short) {
            task.id.clone()
        } else if let Some(issue) = next_issue(tasks, label, &known, passed_over).await? {
            let (file, _) = tasks.jobs.of_file(&routine.file).await?;
            if file.job.issue_label.as_deref() != Some(label) {
                return Err(Error::refused(
                    "the job's `issueLabel` has changed",
                    "add the job again",
                ));
            }
            match caps::has_room_for(&owner.profile().home, file.job.budget) {
                Err(_) if !opened.is_empty() => break,
                room => room?,
            }
            task_for(tasks, owner, routine, &issue).await?
        } else {
            break;
        };
        tasks.attendant.work(&id).await?;
        let task = store.task(&id)?;
        let number = task.issue.unwrap_or_default();
        match (
            task.pull.as_ref().and_then(|pull| pull.url.as_ref()),
            &task.block,
        ) {
            (Some(url), _) => opened.push(format!("issue {number} has the pull request {url}")),
            (None, Some(block)) => {
                opened.push(format!(
                    "issue {number} has none: task {id} is blocked. {}",
                    block.reason
                ));
                return Ok(Some(Turnout::new(End::Failed, opened.join("; "))));
            }
            (None, None) => {}
        }
        worked.push(id);
    }
    Ok((!opened.is_empty()).then(|| Turnout::new(End::Proposed, opened.join("; "))))
}
