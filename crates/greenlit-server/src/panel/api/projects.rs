//! Projects, their plans, and the items that workers have proposed.

use greenlit_app::plans::{self, PlanToSign};
use greenlit_app::views::project::{self, ProjectRow, ProjectView, Proposal, proposal, row};
use greenlit_core::ids::JobName;
use greenlit_projects::project::{
    Directive, News, PlanFile, Proposals, Report, Reports, RunOptions,
};
use greenlit_tasks::{Presence, TaskService};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Nothing, Page, Paging, Words};
use crate::panel::call::Call;
use crate::panel::problem::{Problem, Result};
use crate::panel::route::Route;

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
            "/repos/{repo}/plan",
            "What a signature on a plan would grant",
            read_plan,
        ),
        Route::change(
            "/repos/{repo}/plan/sign",
            "Sign a plan. `If-Match` cannot be `*`",
            sign_plan,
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

fn view(call: &Call, service: &TaskService<'_>, report: &Report) -> Result<ProjectView> {
    Ok(project::of(&call.root()?, service, report)?)
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Plan {
    /// Its Markdown file, from the checkout's root.
    file: String,
}

impl Plan {
    fn load(&self, call: &Call) -> Result<PlanFile> {
        PlanFile::load(&call.path(&self.file, &call.root()?)?).map_err(Problem::about_path)
    }
}

async fn read_plan(call: &Call, plan: Plan) -> Result<PlanToSign> {
    let service = call.task_service().await?;
    Ok(plans::to_sign(&service, &plan.load(call)?).await?)
}

async fn sign_plan(call: &Call, plan: Plan) -> Result<ProjectView> {
    let service = call.task_service().await?;
    let file = plan.load(call)?;
    call.expect_exactly(&plans::to_sign(&service, &file).await?.version)?;
    view(
        call,
        &service,
        &plans::sign(call.profile().as_owner()?, &service, &file).await?,
    )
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
    let may_free_it = !matches!(order, Directive::Halt | Directive::Abandon);
    // A running project's version moves by itself, and stopping it is right whatever that is.
    let version = may_free_it.then_some(version);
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
    let troubles = project::troubles_of(&service, id);
    troubles.forget();
    let report = greenlit_projects::project::run(
        &service,
        call.profile().as_owner()?,
        Some(id.as_str().as_ref()),
        options,
        &tell,
    )
    .await;
    let held = report
        .iter()
        .flat_map(|report| &report.waiting)
        .map(|(_, error)| error);
    if let Some(error) = held
        .chain(report.as_ref().err().filter(|_| call.has_answered()))
        .next()
    {
        troubles.keep(
            service
                .inputs
                .store
                .project(id.as_str())?
                .version
                .to_string(),
            error,
        );
    }
    view(call, &service, &report?)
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
