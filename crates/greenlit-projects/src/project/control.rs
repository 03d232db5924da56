//! Carrying out what a person decides about a project. Each decision is one write, which a running
//! project notices.

use std::path::Path;
use std::time::Duration;

use greenlit_core::ids::JobName;
use greenlit_core::project::{Stop, StopCause};
use greenlit_core::task::Verb;
use greenlit_error::{Error, Result};
use greenlit_fs::files;
use greenlit_runs::message::message;
use greenlit_store::Owner;
use greenlit_tasks::{Args, TaskService};
use jiff::Timestamp;

use super::digest::Digests;
use super::directive::{Directive, Said, check_version};
use super::item_tasks::ItemTasks;
use super::news;
use super::news::Tell;
use super::report::Report;
use super::reports::Reports;

const HALT_PATIENCE: Duration = Duration::from_mins(2);

fn halt_by(person: &str, words: &str, id: &JobName) -> Stop {
    Stop {
        by: Some(person.to_owned()),
        what: StopCause::Other(format!("{person} halted it. {words}").trim_end().into()),
        remedy: String::new(),
        command: format!("greenlit project resume {id}"),
        evidence: Vec::new(),
    }
}

/// `words` may be empty where no reason is needed. With `version`, it is refused if the project has
/// changed since the person looked.
pub async fn direct(
    tasks: &TaskService<'_>,
    owner: Owner<'_>,
    name: Option<&Path>,
    directive: Directive,
    words: &str,
    version: Option<u64>,
    tell: Tell<'_>,
) -> Result<Report> {
    let store = &tasks.inputs.store;
    let reports = Reports::of(tasks);
    let id = &reports.find(name)?.id().clone();
    let person = tasks.agents.person(owner);
    let words = match directive.needs_reason() || !words.trim().is_empty() {
        true => message(
            words,
            &format!("`{}` needs a reason, which is kept", directive.verb()),
        )?,
        false => String::new(),
    };
    let is_a_halt = matches!(directive, Directive::Halt);
    let digest = if is_a_halt {
        Digests::of(tasks).stop(id, halt_by(&person.name, &words, id), version)?
    } else {
        None
    };
    let to_unblock = store.change_project(id, |project, progress| {
        check_version(project, version.filter(|_| !is_a_halt))?;
        let said = Said {
            by: &person.name,
            words: &words,
            at: Timestamp::now(),
        };
        directive.apply(said, project, progress, &store.tasks_of(id)?)
    })?;
    for task in to_unblock {
        let mut locked = tasks.locks.lock(&task).await?;
        tasks
            .verbs
            .act(&mut locked, Verb::Unblock, &person, &Args::saying(&words))
            .await?;
    }
    let lock = reports.lock_of(id);
    if matches!(directive, Directive::Halt | Directive::Abandon) {
        let late = |_| {
            Error::refused(
                format!("project {id} has not stopped yet"),
                "the decision stands; look again soon",
            )
        };
        tokio::time::timeout(HALT_PATIENCE, files::lock(&lock))
            .await
            .map_err(late)??;
        tasks.runs.recall_all(&store.tasks_of(id)?).await?;
    }
    if !files::is_locked(&lock) {
        ItemTasks::of(tasks).cancel_stale(owner, id).await?;
    }
    if digest.is_some() {
        news::send(owner.profile(), &[], tell).await?;
    }
    reports.report(id)
}
