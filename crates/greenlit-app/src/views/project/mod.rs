//! Projects, their rounds and their digests, and the items that workers have proposed.

mod actions;

use std::collections::BTreeSet;
use std::path::Path;

use greenlit_core::cost::Cost;
use greenlit_core::ids::{JobName, TaskId};
use greenlit_core::money::Usd;
use greenlit_core::project::{Decided, ItemProgress, ItemState, RoundProgress, RoundStatus};
use greenlit_core::task::{Pull, Status, Task};
use greenlit_error::Result;
use greenlit_notify::Digest;
use greenlit_projects::project::{NextStep, PlanFile, Report, Standing};
use greenlit_tasks::TaskService;
use schemars::JsonSchema;
use serde::Serialize;

use super::action::Action;
use super::badge::Badge;
use super::place::Place;
use super::task::about_ci;
use crate::troubles::Troubles;

const DIGESTS_SHOWN: u32 = 20;

#[derive(Serialize, JsonSchema)]
struct TaskNode {
    task: TaskId,
    parent: Option<TaskId>,
    title: String,
    status: Status,
    badge: Badge,
    pr: Option<Pull>,
}

fn node(task: &Task) -> TaskNode {
    TaskNode {
        task: task.id.clone(),
        parent: task.parent().cloned(),
        title: task.title.clone(),
        status: task.status(),
        badge: Badge::of_task(task),
        pr: task.pull.clone(),
    }
}

#[derive(Serialize, JsonSchema)]
struct Item {
    id: JobName,
    title: String,
    status: ItemState,
    badge: Badge,
    why: String,
    after: BTreeSet<JobName>,
    guard: &'static str,
    task: Option<TaskNode>,
    /// The run that is under way.
    run: Option<String>,
    actions: Vec<Action>,
}

#[derive(Serialize, JsonSchema)]
struct Round {
    number: usize,
    title: String,
    status: RoundStatus,
    badge: Badge,
    items: Vec<Item>,
}

fn round(report: &Report, round: &RoundProgress) -> Round {
    let item = |one: &ItemProgress| Item {
        id: one.item.id.clone(),
        title: one.item.text.clone(),
        status: one.state,
        badge: Badge::of_item(one),
        actions: actions::of_item(report, one),
        why: one.why.clone(),
        after: one.item.after.clone(),
        guard: greenlit_projects::project::guard(&one.item),
        task: one.task.as_ref().map(node),
        run: one
            .task
            .as_ref()
            .and_then(|task| Some(task.started.as_ref()?.run.to_string())),
    };
    Round {
        number: round.number,
        title: round.title.clone(),
        status: round.status,
        badge: Badge::of_round(round, report.is_running),
        items: round.items.iter().map(item).collect(),
    }
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ProjectRow {
    place: Place,
    project: JobName,
    title: String,
    version: String,
    standing: Standing,
    badge: Badge,
    running: bool,
    halted: bool,
    abandoned: bool,
    rounds: Vec<Round>,
    cost: Cost,
    budget_usd: Option<f64>,
    /// The one thing to do now, and its command.
    next: String,
    command: String,
    needs_person: bool,
}

pub fn row(root: &Path, report: &Report) -> ProjectRow {
    let project = &report.progress.project;
    ProjectRow {
        place: Place::of(root),
        project: project.id().clone(),
        title: project.signed.plan.title.clone(),
        version: project.version.to_string(),
        standing: report.standing(),
        badge: Badge::of_project(report.standing()),
        running: report.is_running,
        halted: project.stop.is_some(),
        abandoned: project.is_abandoned,
        rounds: report
            .progress
            .rounds
            .iter()
            .map(|one| round(report, one))
            .collect(),
        cost: report.spend.into(),
        budget_usd: project.budget().map(Usd::dollars),
        next: report.next.what.clone(),
        command: report.next.command.clone(),
        needs_person: report.next.needs_person,
    }
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(rename = "Digest")]
struct Told {
    subject: String,
    what_landed: Vec<String>,
    evidence: Vec<String>,
    likely_cause: String,
    next_step: String,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(rename = "Project")]
pub struct ProjectView {
    #[serde(flatten)]
    row: ProjectRow,
    plan: String,
    branch: String,
    signer: String,
    /// Those of `run`, `halt`, `ack` and `accept-partial` that would do something now.
    verbs: Vec<&'static str>,
    /// Oldest first.
    tasks: Vec<TaskNode>,
    /// The newest 20, newest first.
    digests: Vec<Told>,
    /// What stopped it, or keeps a task from going further.
    troubles: Vec<String>,
    /// The task to look at for what is next.
    next_task: Option<TaskId>,
    /// Why its plan is to be read and signed again, where it is.
    unsigned: Option<String>,
    /// What people have decided, where they gave a reason.
    decisions: Vec<String>,
    actions: Vec<Action>,
    /// They are below the repository's route.
    repository_actions: Vec<Action>,
}

pub fn of(root: &Path, service: &TaskService<'_>, report: &Report) -> Result<ProjectView> {
    let progress = &report.progress;
    let project = &report.progress.project;
    let unsigned = why_unsigned(report);
    let actions = actions::of(report, unsigned.is_none());
    let verbs = ["run", "halt", "ack", "accept-partial"];
    let decided = |it: &Decided| {
        let items: String = it.items.iter().map(|id| format!(" {id}")).collect();
        format!(
            "{}, {}{items}: {}",
            it.by,
            it.verb.replace('-', " "),
            it.reason
        )
    };
    let held = progress
        .root
        .iter()
        .chain(progress.items().flat_map(|one| &one.task));
    let about_ci = held
        .filter_map(|task| about_ci(&service.inputs.team, task))
        .take(1);
    let told = |digest: Digest| Told {
        subject: digest.subject(),
        what_landed: digest.what_landed,
        evidence: digest.evidence,
        likely_cause: digest.likely_cause,
        next_step: digest.next_step,
    };
    let trouble = troubles_of(service, project.id()).at(&project.version.to_string());
    let errors = report
        .waiting
        .iter()
        .map(|(_, error)| error)
        .chain(&report.error)
        .map(ToString::to_string);
    Ok(ProjectView {
        row: row(root, report),
        plan: project.signed.file.to_string_lossy().into(),
        branch: progress.branch().into_iter().collect(),
        signer: project.signed.signer.clone(),
        verbs: verbs
            .into_iter()
            .filter(|verb| actions.iter().any(|action| action.verb == *verb))
            .collect(),
        next_task: report.next.task.clone(),
        unsigned,
        decisions: project
            .decisions
            .iter()
            .filter(|it| !it.reason.is_empty())
            .map(decided)
            .collect(),
        actions,
        repository_actions: about_ci.collect(),
        tasks: service
            .inputs
            .store
            .tasks_of(project.id())?
            .iter()
            .map(node)
            .collect(),
        digests: service
            .inputs
            .store
            .digests_of(project.id(), DIGESTS_SHOWN)?
            .into_iter()
            .map(told)
            .collect(),
        troubles: project
            .stop
            .iter()
            .flat_map(|stop| stop.evidence.clone())
            .chain(errors)
            .chain(trouble.filter(|_| report.waiting.is_empty()))
            .collect(),
    })
}

pub fn troubles_of(service: &TaskService<'_>, id: &JobName) -> Troubles {
    let inputs = &service.inputs;
    Troubles::of(
        &inputs.profile.home,
        format!("project {} {id}", inputs.repo.id()),
    )
}

fn why_unsigned(report: &Report) -> Option<String> {
    let project = &report.progress.project;
    let signed = &project.signed;
    if project.is_abandoned {
        return Some("Signing its plan again starts it afresh.".into());
    } else if project.stop.iter().any(|stop| !stop.evidence.is_empty()) {
        return Some("Files that its plan names have changed.".into());
    }
    let verified = PlanFile::load(&signed.file).and_then(|file| file.verify(signed));
    let error = verified
        .err()
        .filter(|_| report.next.step != NextStep::Nothing)?;
    Some(error.to_string())
}

#[derive(Serialize, JsonSchema)]
pub struct Proposal {
    id: String,
    job: JobName,
    title: String,
    notes: String,
    checks: Vec<String>,
}

pub fn proposal(proposal: greenlit_store::projects::Proposal) -> Proposal {
    let item = &proposal.item;
    let checks = proposal
        .item
        .checks
        .iter()
        .map(|check| check.cmd.clone())
        .collect();
    Proposal {
        title: item.text.clone(),
        notes: item.notes.clone(),
        checks,
        id: proposal.id,
        job: proposal.job,
    }
}
