//! Projects, their rounds and their digests, and the items that workers have proposed.

use std::collections::BTreeSet;
use std::path::Path;

use greenlit_core::cost::Cost;
use greenlit_core::ids::{JobName, TaskId};
use greenlit_core::money::Usd;
use greenlit_core::project::{Hold, ItemProgress, ItemState, RoundProgress, RoundStatus};
use greenlit_core::task::{Pull, Status, Task};
use greenlit_notify::Digest;
use greenlit_projects::project::{Directive, News, NextStep, Report, RunOptions};
use greenlit_projects::project::{Proposals, Reports};
use greenlit_tasks::{Presence, TaskService};
use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Nothing, Page, Paging, Place, Words};
use crate::panel::call::Call;
use crate::panel::problem::{Problem, Result};
use crate::panel::route::Route;

const DIGESTS_SHOWN: u32 = 20;

pub fn routes() -> Vec<Route> {
    let path = |verb| format!("/repos/{{repo}}/projects/{{project}}/{verb}");
    vec![
        Route::get("/projects", "The projects of every checkout", list),
        Route::get(
            "/repos/{repo}/projects/{project}",
            "A project as it is stored",
            show,
        ),
        Route::change(&path("run"), "Run a project, and lift a halt", run),
        Route::change(
            &path("check"),
            "Hold a project against git and the forge",
            check,
        ),
        Route::change(
            &path("halt"),
            "Stop a project",
            async |call: &Call, it: Words| order(call, Directive::Halt, &it.message).await,
        ),
        Route::change(
            &path("ack"),
            "Say that you have seen the rounds that have ended",
            async |call: &Call, it: Words| order(call, Directive::Ack, &it.message).await,
        ),
        Route::change(
            &path("accept-partial"),
            "Go on without what is missing, with a reason",
            async |call: &Call, it: Words| order(call, Directive::AcceptPartial, &it.message).await,
        ),
        Route::change(
            &path("skip"),
            "Go on without an item",
            async |call: &Call, it: ItemWords| {
                order(call, Directive::Skip(it.item), &it.message).await
            },
        ),
        Route::change(
            &path("retry"),
            "Have an item done again",
            async |call: &Call, it: ItemWords| {
                order(call, Directive::Retry(Some(it.item)), &it.message).await
            },
        ),
        Route::change(
            &path("abandon"),
            "End a project for good, with a reason",
            async |call: &Call, it: Words| order(call, Directive::Abandon, &it.message).await,
        ),
        Route::get(
            "/repos/{repo}/proposals",
            "The proposed items that wait for you",
            proposals,
        ),
        Route::post(
            "/repos/{repo}/proposals/{proposal}",
            "Accept a proposal into a plan, or reject it. Only the first decision counts",
            decide,
        ),
    ]
}

#[derive(Serialize, JsonSchema)]
struct TaskNode {
    task: TaskId,
    parent: Option<TaskId>,
    title: String,
    status: Status,
    pr: Option<Pull>,
}

fn node(task: &Task) -> TaskNode {
    TaskNode {
        task: task.id.clone(),
        parent: task.parent().cloned(),
        title: task.title.clone(),
        status: task.status(),
        pr: task.pull.clone(),
    }
}

#[derive(Serialize, JsonSchema)]
struct Item {
    id: JobName,
    title: String,
    status: ItemState,
    why: String,
    after: BTreeSet<JobName>,
    guard: &'static str,
    task: Option<TaskNode>,
    /// The run that is under way.
    run: Option<String>,
}

#[derive(Serialize, JsonSchema)]
struct Round {
    number: usize,
    title: String,
    status: RoundStatus,
    items: Vec<Item>,
}

fn round(round: &RoundProgress) -> Round {
    let item = |one: &ItemProgress| Item {
        id: one.item.id.clone(),
        title: one.item.text.clone(),
        status: one.state,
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
        items: round.items.iter().map(item).collect(),
    }
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct ProjectRow {
    place: Place,
    project: JobName,
    title: String,
    version: String,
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

fn row(root: &Path, report: &Report) -> ProjectRow {
    let project = &report.progress.project;
    ProjectRow {
        place: Place::of(root),
        project: project.id().clone(),
        title: project.signed.plan.title.clone(),
        version: project.version.to_string(),
        running: report.is_running,
        halted: project.stop.is_some(),
        abandoned: project.is_abandoned,
        rounds: report.progress.rounds.iter().map(round).collect(),
        cost: report.spend.into(),
        budget_usd: project.budget().map(Usd::dollars),
        next: report.next.what.clone(),
        command: report.next.command.clone(),
        needs_person: report.next.needs_person,
    }
}

async fn list(call: &Call, paging: Paging) -> Result<Page<ProjectRow>> {
    let mut all = Vec::new();
    for (root, service) in call.task_services().await? {
        all.extend(
            Reports::of(&service)
                .all()?
                .iter()
                .map(|report| row(&root, report)),
        );
    }
    paging.of(all)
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
struct ProjectView {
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
}

fn view(call: &Call, service: &TaskService<'_>, report: &Report) -> Result<ProjectView> {
    let progress = &report.progress;
    let project = &report.progress.project;
    let ended = || {
        progress
            .rounds
            .iter()
            .filter(|round| round.status.has_ended())
    };
    let is_held = matches!(
        progress.hold(Timestamp::now()),
        Some(Hold::Partial | Hold::Ack)
    );
    let has_work = progress.current().is_some()
        || report.next.step == NextStep::RunRoot
        || project.stop.is_some();
    let verbs = [
        ("run", !report.is_running && has_work && !is_held),
        (
            "halt",
            project.stop.is_none() && (report.is_running || progress.current().is_some()),
        ),
        ("ack", ended().any(RoundProgress::is_unacked)),
        (
            "accept-partial",
            ended().any(|round| round.unaccepted().next().is_some()),
        ),
    ];
    let told = |digest: Digest| Told {
        subject: digest.subject(),
        what_landed: digest.what_landed,
        evidence: digest.evidence,
        likely_cause: digest.likely_cause,
        next_step: digest.next_step,
    };
    let errors = report
        .waiting
        .iter()
        .map(|(_, error)| error)
        .chain(&report.error)
        .map(ToString::to_string);
    Ok(ProjectView {
        row: row(&call.root()?, report),
        plan: project.signed.file.to_string_lossy().into(),
        branch: progress.branch().into_iter().collect(),
        signer: project.signed.signer.clone(),
        verbs: verbs
            .into_iter()
            .filter(|(_, can)| *can && !project.is_abandoned)
            .map(|(verb, _)| verb)
            .collect(),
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
            .chain(call.trouble())
            .collect(),
    })
}

fn named(call: &Call, service: &TaskService<'_>) -> Result<Report> {
    let id: JobName = call.param("project")?;
    Reports::of(service)
        .all()?
        .into_iter()
        .find(|report| *report.progress.project.id() == id)
        .ok_or_else(|| Problem::missing("project"))
}

/// The path's project and its version, provided that it is as the caller saw it.
fn seen(call: &Call, service: &TaskService<'_>) -> Result<(JobName, u64)> {
    let project = named(call, service)?.progress.project;
    call.expect(&project.version.to_string())
        .map(|()| (project.id().clone(), project.version))
}

async fn show(call: &Call, _: Nothing) -> Result<ProjectView> {
    let service = call.task_service().await?;
    view(call, &service, &named(call, &service)?)
}

async fn check(call: &Call, _: Nothing) -> Result<ProjectView> {
    let service = call.task_service().await?;
    view(
        call,
        &service,
        &greenlit_projects::project::status(
            &service,
            Some(seen(call, &service)?.0.as_str().as_ref()),
        )
        .await?,
    )
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct ItemWords {
    item: String,
    #[serde(default)]
    message: String,
}

async fn order(call: &Call, order: Directive, words: &str) -> Result<ProjectView> {
    let service = call.task_service().await?;
    let (id, version) = seen(call, &service)?;
    // A running project's version moves by itself, and a halt is right whatever it is.
    let version = Some(version).filter(|_| !matches!(order, Directive::Halt));
    let may_free_it = !matches!(order, Directive::Halt | Directive::Abandon);
    let report = greenlit_projects::project::direct(
        &service,
        call.profile().as_owner()?,
        Some(id.as_str().as_ref()),
        order,
        words,
        version,
        &|_| {},
    )
    .await?;
    let decided = view(call, &service, &report)?;
    // The scheduler would go on with it too, some minutes later.
    if may_free_it && Reports::of(&service).to_advance()?.contains(&id) {
        call.answer_now(&decided);
        return go_on(call, &id, RunOptions::default()).await;
    }
    Ok(decided)
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Going {
    /// Start the next round, although it is not due.
    #[serde(default)]
    now: bool,
}

async fn run(call: &Call, Going { now }: Going) -> Result<ProjectView> {
    go_on(
        call,
        &seen(call, &call.task_service().await?)?.0,
        RunOptions {
            resumes: true,
            now,
            ..RunOptions::default()
        },
    )
    .await
}

/// It answers as soon as there is news. The scheduler goes on with rounds that are due much later.
async fn go_on(call: &Call, id: &JobName, options: RunOptions) -> Result<ProjectView> {
    let _permit = call.lasting()?;
    let presence = Presence::new(call.profile()).await?;
    let service = call.task_service().await?.with_presence(&presence);
    let tell = |_: News<'_>| {
        Reports::of(&service)
            .report(id)
            .ok()
            .and_then(|report| view(call, &service, &report).ok())
            .into_iter()
            .for_each(|view| call.answer_now(view))
    };
    let report = greenlit_projects::project::run(
        &service,
        call.profile().as_owner()?,
        Some(id.as_str().as_ref()),
        options,
        &tell,
    )
    .await?;
    view(call, &service, &report)
}

#[derive(Serialize, JsonSchema)]
struct Proposal {
    id: String,
    job: JobName,
    title: String,
    notes: String,
    checks: Vec<String>,
}

fn proposal(proposal: greenlit_store::projects::Proposal) -> Proposal {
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

async fn proposals(call: &Call, paging: Paging) -> Result<Page<Proposal>> {
    paging.of(Proposals::of(&call.task_service().await?)
        .all()?
        .into_iter()
        .filter(greenlit_store::projects::Proposal::is_pending)
        .map(proposal))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Deciding {
    /// The plan's file that it joins, from the checkout's root. With none, it is rejected.
    into: Option<String>,
    #[serde(default)]
    message: String,
}

async fn decide(call: &Call, Deciding { into, message }: Deciding) -> Result<Proposal> {
    let plan = into
        .map(|plan| call.path(&plan, &call.root()?))
        .transpose()?;
    let decided = Proposals::of(&call.task_service().await?).decide(
        call.profile().as_owner()?,
        &call.param::<String>("proposal")?,
        plan.as_deref(),
        &message,
    );
    decided.map(proposal).map_err(Problem::about_path)
}
