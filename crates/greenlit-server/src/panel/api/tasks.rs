//! Tasks and their verbs, as the owner. There is a route for each row of the one table.

use std::time::Duration;

use greenlit_core::cost::Cost;
use greenlit_core::ids::{RunId, TaskId};
use greenlit_core::record::StageRecord;
use greenlit_core::task::{NEW_TASK, Param, Pull, Status, TABLE, Verb};
use greenlit_tasks::{Envelope, Presence, TaskService, View};
use schemars::{JsonSchema, Schema};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::{Nothing, Page, Paging, Place, version};
use crate::panel::call::Call;
use crate::panel::problem::{Problem, Result, status_of};
use crate::panel::route::Route;

const CI_PATIENCE: Duration = Duration::from_mins(30);

type Args = Map<String, Value>;

pub fn routes() -> Vec<Route> {
    let taking = |params: &'static [Param], mut route: Route| {
        route.input = Box::new(move |_| Schema::from(crate::arguments(params.iter())));
        route
    };
    let mut routes = vec![
        Route::get(
            "/tasks",
            "The open tasks of every checkout that are part of no project",
            open,
        ),
        Route::get(
            "/repos/{repo}/tasks",
            "A checkout's tasks, oldest first, each followed by its subtasks",
            list,
        ),
        taking(
            NEW_TASK,
            Route::post(
                "/repos/{repo}/tasks",
                "Make a task",
                async |call: &Call, args: Args| {
                    answer(&call.task_service().await?.new_task(None, args).await)
                },
            ),
        ),
        Route::get(
            "/repos/{repo}/tasks/{task}",
            "A task as it is stored",
            async |call: &Call, _: Nothing| {
                Ok(stored(call, &named(call, &call.task_service().await?)?))
            },
        ),
        Route::change(
            "/repos/{repo}/tasks/{task}/run",
            "Take a task as far as it goes without a person",
            run,
        ),
    ];
    routes.extend(TABLE.iter().map(|row| {
        let act = async move |call: &Call, args: Args| {
            let service = call.task_service().await?;
            answer(
                &service
                    .call(row.name, seen(call, &service)?.as_str(), args)
                    .await,
            )
        };
        taking(
            row.params,
            Route::change(
                &format!("/repos/{{repo}}/tasks/{{task}}/{}", row.name),
                row.does,
                act,
            ),
        )
    }));
    routes
}

/// A verb that the owner may use now.
#[derive(Serialize, Deserialize, JsonSchema)]
struct Form {
    verb: String,
    does: String,
    /// A JSON Schema.
    arguments: Args,
}

/// The envelope of `greenlit task --json`, with a version.
#[derive(Serialize, Deserialize, JsonSchema)]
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
    #[serde(flatten)]
    more: Args,
}

fn version_of(view: &View) -> String {
    let task = &view.task;
    version(&json!([
        task.status(),
        task.history.len(),
        task.pushed,
        task.judged.as_ref().map(|judged| &judged.key),
        task.feedback,
        task.notes
    ]))
}

fn described(view: &View, mut json: Value, troubles: impl Iterator<Item = String>) -> TaskView {
    let form = |verb: &Verb| Form {
        verb: verb.to_string(),
        does: verb.row().does.into(),
        arguments: crate::arguments(verb.row().params.iter()),
    };
    json["version"] = version_of(view).into();
    json["forms"] = json!(view.verbs.iter().map(form).collect::<Vec<_>>());
    json["troubles"] = view
        .task
        .block
        .iter()
        .map(|block| block.reason.clone())
        .chain(troubles)
        .collect();
    serde_json::from_value(json).expect("an envelope has these fields")
}

fn stored(call: &Call, view: &View) -> TaskView {
    described(view, view.to_json(), call.trouble().into_iter())
}

pub fn answer(envelope: &Envelope) -> Result<TaskView> {
    match (&envelope.error, &envelope.view) {
        (Some(error), _) => Err(Problem {
            status: status_of(error),
            body: envelope.to_json(),
        }),
        (None, None) => Err(Problem::missing("task")),
        (None, Some(view)) => Ok(described(
            view,
            envelope.to_json(),
            envelope.waiting.iter().map(|(_, error)| error.to_string()),
        )),
    }
}

fn named(call: &Call, service: &TaskService<'_>) -> Result<View> {
    service
        .stored(&call.param("task")?)?
        .ok_or_else(|| Problem::missing("task"))
}

fn seen(call: &Call, service: &TaskService<'_>) -> Result<TaskId> {
    let view = named(call, service)?;
    call.expect(&version_of(&view)).map(|()| view.task.id)
}

#[derive(Serialize, JsonSchema)]
struct TaskRow {
    place: Place,
    task: TaskId,
    title: String,
    status: Status,
    pr: Option<Pull>,
}

async fn open(call: &Call, paging: Paging) -> Result<Page<TaskRow>> {
    let mut all = Vec::new();
    for (root, service) in call.task_services().await? {
        let tasks = service
            .list(false)?
            .into_iter()
            .map(|view| view.task)
            .filter(|task| task.part.is_none());
        all.extend(tasks.map(|task| TaskRow {
            place: Place::of(&root),
            pr: task.pull.clone(),
            status: task.status(),
            task: task.id,
            title: task.title,
        }));
    }
    paging.of(all)
}

async fn list(call: &Call, paging: Paging) -> Result<Page<TaskView>> {
    let Page { items, next } = paging.of(call.task_service().await?.list(true)?)?;
    Ok(Page {
        items: items.iter().map(|view| stored(call, view)).collect(),
        next,
    })
}

/// It answers at once. What stops it later is in the task's `troubles`.
async fn run(call: &Call, _: Nothing) -> Result<TaskView> {
    let _permit = call.lasting()?;
    let presence = Presence::new(call.profile()).await?;
    let service = call.task_service().await?.with_presence(&presence);
    let id = seen(call, &service)?;
    call.answer_now(stored(call, &named(call, &service)?));
    let mut envelope = service.run(id.as_str(), None, CI_PATIENCE).await;
    envelope.error = envelope
        .error
        .take()
        .or(envelope.waiting.pop().map(|(_, error)| error));
    answer(&envelope)
}
