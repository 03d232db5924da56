//! A task as its owner sees it.

mod actions;

use greenlit_core::cost::Cost;
use greenlit_core::door;
use greenlit_core::ids::{ObjectId, RunId, TaskId};
use greenlit_core::money::Usd;
use greenlit_core::project::ItemState;
use greenlit_core::record::StageRecord;
use greenlit_core::task::{Pull, Status, Task, Verb};
use greenlit_error::Result;
use greenlit_store::records;
use greenlit_tasks::{Envelope, TaskService, View};
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::{Map, Value, json};

pub(crate) use self::actions::about_ci;
use super::action::{Action, arguments};
use super::badge::Badge;
use super::place::{Place, version};
use super::run::decision;
use crate::troubles::{self, Troubles};

#[derive(Serialize, JsonSchema)]
pub struct TaskRow {
    place: Place,
    task: TaskId,
    title: String,
    status: Status,
    badge: Badge,
    pr: Option<Pull>,
}

pub fn row(place: Place, task: Task) -> TaskRow {
    TaskRow {
        place,
        badge: Badge::of_task(&task),
        pr: task.pull.clone(),
        status: task.status(),
        task: task.id,
        title: task.title,
    }
}

/// A verb that the owner may use now.
#[derive(Serialize, JsonSchema)]
struct Form {
    verb: String,
    does: String,
    /// A JSON Schema.
    arguments: Map<String, Value>,
}

/// A subtask, or an item of a project that has none.
#[derive(Serialize, JsonSchema)]
#[schemars(rename = "TaskPart")]
struct Part {
    task: Option<TaskId>,
    title: String,
    badge: Badge,
    /// Why it is not merged, where something is wrong.
    why: String,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(rename = "TaskStanding")]
struct Shown {
    badge: Badge,
    /// Where it stands, in a sentence.
    lead: String,
    /// The verb that this answers was carried out, and the work was then found wanting.
    is_set_back: bool,
    /// The run of it, or of a subtask, that is under way.
    running: Option<RunId>,
    /// It differs whenever the diff may.
    work: String,
    budget_usd: Option<f64>,
    notes: Vec<String>,
    subtasks: Vec<Part>,
    /// Of a project's root: the items that it does not have.
    lacks: Vec<Part>,
    about_findings: Option<String>,
    findings: Vec<greenlit_core::fitted::Finding>,
    approved_by: Vec<String>,
    actions: Vec<Action>,
    /// They are below the repository's route.
    repository_actions: Vec<Action>,
}

/// The envelope of `greenlit task --json`, with a version.
#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Task")]
pub struct TaskView {
    task: TaskId,
    version: String,
    status: Status,
    title: String,
    goal: String,
    criteria: Vec<String>,
    parent: Option<TaskId>,
    project: Option<String>,
    branch: String,
    base: String,
    pr: Option<Pull>,
    cost: Cost,
    runs: Vec<RunId>,
    stages: Vec<StageRecord>,
    /// Changes to protected files that wait for your yes, as a patch.
    review: Option<String>,
    feedback: Vec<String>,
    next: Vec<String>,
    forms: Vec<Form>,
    /// Why it is blocked, or goes no further.
    troubles: Vec<String>,
    shown: Shown,
    /// The rest of the envelope. Where it names a field above, the two are the same.
    #[serde(flatten)]
    more: Map<String, Value>,
}

pub fn version_of(task: &Task) -> String {
    version(&json!([
        task.status(),
        task.history.len(),
        task.pushed,
        task.judged.as_ref().map(|judged| &judged.key),
        task.feedback,
        task.notes
    ]))
}

/// The runs that are under way, of a task and all that are part of it.
pub fn running(service: &TaskService<'_>, task: &Task) -> Result<Vec<RunId>> {
    let home = &service.inputs.profile.home;
    let tasks = greenlit_tasks::down_from(&service.inputs.store, task)?;
    let started = tasks
        .iter()
        .filter_map(|task| Some(task.started.as_ref()?.run.clone()));
    let is_running =
        |id: &RunId| records::show(home, id).is_ok_and(|run| run.status == door::Status::Running);
    Ok(started.filter(is_running).collect())
}

fn lead(view: &View, is_busy: bool) -> String {
    let task = &view.task;
    let merged = |commit: &ObjectId| {
        format!(
            "It is merged into `{}`, as `{}`.",
            task.base,
            commit.short()
        )
    };
    match task.status() {
        Status::Completed => task.landed.as_ref().map_or(
            "It is completed, with no change of its own.".into(),
            |landed| merged(&landed.commit),
        ),
        _ if let Some(block) = &task.block => block.reason.clone(),
        status if is_busy && !status.is_over() => "It is being worked on.".into(),
        status if status.takes_work() && view.money_left == Some(Usd::ZERO) => {
            "Its budget is spent.".into()
        }
        Status::NeedsRevision if let Some(why) = task.feedback.last() => {
            format!(
                "It was sent back, and is not merged. {}",
                greenlit_core::text::one_line(why, 400)
            )
        }
        _ if !view.unreviewed.is_empty() => {
            let files: Vec<&str> = view.unreviewed.iter().map(String::as_str).collect();
            format!(
                "It is not green until you have reviewed its changes to {}.",
                files.join(", ")
            )
        }
        status if status.takes_work() && task.started.is_some() => {
            "Its run has stopped, and can go on.".into()
        }
        Status::AwaitingOwner => format!("Do you want this change in `{}`?", task.base),
        status => format!("It is {}.", status.in_words()),
    }
}

fn subtask(task: &Task) -> Part {
    let cancelled = task
        .notes
        .last()
        .filter(|_| task.status() == Status::Cancelled);
    let why = task
        .block
        .as_ref()
        .map(|block| &block.reason)
        .or(cancelled.map(|note| &note.text));
    Part {
        task: Some(task.id.clone()),
        title: task.title.clone(),
        badge: Badge::of_task(task),
        why: why.cloned().unwrap_or_default(),
    }
}

fn lacks(service: &TaskService<'_>, task: &Task) -> Result<Vec<Part>> {
    let Some(project) = task.project_of_root() else {
        return Ok(Vec::new());
    };
    let progress = service.inputs.store.progress(&project)?;
    let missing = progress.items().filter(|one| {
        !one.state.has_landed() && (one.state != ItemState::Skipped || !one.item.is_ticked)
    });
    Ok(missing
        .map(|one| Part {
            task: one.task.as_ref().map(|task| task.id.clone()),
            title: one.item.text.clone(),
            badge: Badge::of_item(one),
            why: one.why.clone(),
        })
        .collect())
}

/// As it is stored. `is_driven` says whether this process is taking it further.
pub fn stored(service: &TaskService<'_>, view: &View, is_driven: bool) -> Result<TaskView> {
    let task = &view.task;
    let version = version_of(task);
    let judgement = task.judged.as_ref().map(|judged| &judged.judgement);
    let running = running(service, task)?.into_iter().next();
    let is_busy = is_driven || running.is_some();
    let form = |verb: &Verb| Form {
        verb: verb.to_string(),
        does: verb.row().does.into(),
        arguments: arguments(verb.row().params.iter()),
    };
    let trouble = Troubles::of(&service.inputs.profile.home, &task.id).at(&version);
    let reasons = task.block.iter().map(|block| block.reason.clone());
    let shown = Shown {
        badge: Badge::of_task(task),
        lead: lead(view, is_busy),
        is_set_back: false,
        running,
        work: super::place::version(&json!([
            task.status(),
            task.pushed,
            task.landed,
            task.judged.as_ref().map(|it| &it.commit)
        ])),
        budget_usd: task.budget.map(Usd::dollars),
        notes: task
            .notes
            .iter()
            .map(|note| format!("{}: {}", note.by, note.text))
            .collect(),
        subtasks: view.subtasks.iter().map(subtask).collect(),
        lacks: lacks(service, task)?,
        about_findings: judgement.and_then(decision::about_findings),
        findings: judgement
            .iter()
            .flat_map(|it| it.findings.clone())
            .collect(),
        approved_by: judgement
            .iter()
            .filter_map(|it| it.approved_by.clone())
            .collect(),
        actions: actions::of(service, view, is_busy),
        repository_actions: actions::about_ci(&service.inputs.team, task)
            .into_iter()
            .collect(),
    };
    Ok(TaskView {
        task: task.id.clone(),
        version,
        status: task.status(),
        title: task.title.clone(),
        goal: task.goal.clone(),
        criteria: task.criteria.clone(),
        parent: task.parent().cloned(),
        project: task.part.as_ref().map(|part| part.project.clone()),
        branch: task.branch.clone(),
        base: task.base.clone(),
        pr: task.pull.clone(),
        cost: view.spend.into(),
        runs: view.runs.clone(),
        stages: judgement.iter().flat_map(|it| it.stages.clone()).collect(),
        review: judgement.and_then(|it| it.review.clone()),
        feedback: task.feedback.clone(),
        next: view.next.clone(),
        forms: view.verbs.iter().map(form).collect(),
        troubles: reasons.chain(trouble).collect(),
        shown,
        more: fields_of(view.to_json()),
    })
}

fn fields_of(json: Value) -> Map<String, Value> {
    match json {
        Value::Object(fields) => fields,
        _ => Map::new(),
    }
}

/// With what a verb has found.
pub fn answered(
    service: &TaskService<'_>,
    view: &View,
    envelope: &Envelope,
    is_driven: bool,
) -> Result<TaskView> {
    let mut shown = stored(service, view, is_driven)?;
    shown.more = fields_of(envelope.to_json());
    shown.shown.is_set_back = envelope.is_red;
    shown.troubles.extend(
        envelope
            .waiting
            .iter()
            .map(|(_, error)| troubles::in_words(error)),
    );
    Ok(shown)
}
