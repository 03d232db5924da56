//! Tasks and their verbs, as the owner. There is a route for each row of the one table.

use std::time::Duration;

use greenlit_app::tasks;
use greenlit_app::troubles::Troubles;
use greenlit_app::views::action::arguments;
use greenlit_app::views::place::Place;
use greenlit_app::views::task::{self, TaskRow, TaskView, version_of};
use greenlit_core::ids::ObjectId;
use greenlit_core::task::{NEW_TASK, Param, Row, Shape, TABLE, Task, Verb};
use greenlit_tasks::{Envelope, Presence, TaskService, View};
use schemars::{JsonSchema, Schema};
use serde::Deserialize;
use serde_json::{Map, Value};

use super::{Nothing, Page, Paging, dollars};
use crate::panel::call::Call;
use crate::panel::lock;
use crate::panel::problem::{Problem, Result, status_of};
use crate::panel::route::Route;

const CI_PATIENCE: Duration = Duration::from_mins(30);

const READ: Param = Param {
    name: "read",
    shape: Shape::Text,
    is_required: false,
    is_the_owners: false,
    about: "The commit whose diff you have read. The verb is refused if the branch is at another",
};

type Args = Map<String, Value>;

pub fn routes() -> Vec<Route> {
    let taking = |params: &'static [Param], more: Option<&'static Param>, mut route: Route| {
        route.input = Box::new(move |_| Schema::from(arguments(params.iter().chain(more))));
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
            None,
            Route::post(
                "/repos/{repo}/tasks",
                "Make a task",
                async |call: &Call, args: Args| {
                    let service = call.task_service().await?;
                    answer(call, &service, &service.new_task(None, args).await)
                },
            ),
        ),
        Route::get(
            "/repos/{repo}/tasks/{task}",
            "A task as it is stored",
            async |call: &Call, _: Nothing| show(call, &call.task_service().await?),
        ),
        Route::change(
            "/repos/{repo}/tasks/{task}/run",
            "Take a task as far as it goes without a person",
            run,
        ),
        Route::change(
            "/repos/{repo}/tasks/{task}/halt",
            "Stop the work on a task and its subtasks, whichever process has their runs",
            halt,
        ),
    ];
    routes.extend(TABLE.iter().map(|row| {
        let act = async move |call: &Call, args: Args| act(call, row, args).await;
        let path = format!("/repos/{{repo}}/tasks/{{task}}/{}", row.name);
        let mut route = Route::change(&path, row.does, act);
        // The page asks for this by itself. A verb that meets it waits at the task's own lock.
        route.is_exclusive = row.verb != Verb::Status;
        taking(row.params, Some(&READ), route)
    }));
    routes
}

fn is_driven(call: &Call, task: &Task) -> bool {
    lock(&call.app.driving).contains_key(&task.id)
}

fn stored(call: &Call, service: &TaskService<'_>, view: &View) -> Result<TaskView> {
    Ok(task::stored(service, view, is_driven(call, &view.task))?)
}

fn show(call: &Call, service: &TaskService<'_>) -> Result<TaskView> {
    stored(call, service, &named(call, service)?)
}

pub fn answer(call: &Call, service: &TaskService<'_>, envelope: &Envelope) -> Result<TaskView> {
    match (&envelope.error, &envelope.view) {
        (Some(error), _) => Err(Problem {
            status: status_of(error),
            body: envelope.to_json(),
        }),
        (None, None) => Err(Problem::missing("task")),
        (None, Some(view)) => Ok(task::answered(
            service,
            view,
            envelope,
            is_driven(call, &view.task),
        )?),
    }
}

fn named(call: &Call, service: &TaskService<'_>) -> Result<View> {
    service
        .stored(&call.param("task")?)?
        .ok_or_else(|| Problem::missing("task"))
}

fn seen(call: &Call, service: &TaskService<'_>) -> Result<Task> {
    let task = named(call, service)?.task;
    call.expect(&version_of(&task)).map(|()| task)
}

async fn act(call: &Call, row: &Row, mut args: Args) -> Result<TaskView> {
    let service = call.task_service().await?;
    let id = seen(call, &service)?.id;
    if let Some(read) = args.remove(READ.name) {
        let read: ObjectId = serde_json::from_value(read).map_err(Problem::bad)?;
        tasks::check_was_read(&service, &id, &read).await?;
    }
    answer(
        call,
        &service,
        &service.call(row.name, id.as_str(), args).await,
    )
}

async fn open(call: &Call, paging: Paging) -> Result<Page<TaskRow>> {
    let mut all = Vec::new();
    for (root, service) in call.task_services().await? {
        let tasks = service.list(false)?.into_iter().map(|view| view.task);
        all.extend(
            tasks
                .filter(|task| task.part.is_none())
                .map(|task| task::row(Place::of(&root), task)),
        );
    }
    paging.of(all)
}

async fn list(call: &Call, paging: Paging) -> Result<Page<TaskView>> {
    let service = call.task_service().await?;
    let Page { items, next } = paging.of(service.list(true)?)?;
    Ok(Page {
        items: items
            .iter()
            .map(|view| stored(call, &service, view))
            .collect::<Result<_>>()?,
        next,
    })
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Funding {
    /// A new budget for all runs of the task and its subtasks, in US dollars.
    budget: Option<f64>,
}

/// It answers at once. What stops it later is in the task's `troubles`.
async fn run(call: &Call, Funding { budget }: Funding) -> Result<TaskView> {
    let _permit = call.lasting()?;
    let budget = budget.map(dollars).transpose()?;
    let service = call.task_service().await?;
    let task = seen(call, &service)?;
    let id = &task.id;
    greenlit_tasks::check_project(&service.inputs.store, &task)?;
    if is_driven(call, &task) {
        return Err(Problem::refused(
            "it is being worked on already",
            "wait for that, or halt it",
        ));
    }
    let halt = call.app.halt.child_token();
    let presence = Presence::new(call.profile()).await?;
    let driver = service.beside(&halt)?.with_presence(&presence);
    let troubles = Troubles::of(&call.profile().home, id);
    troubles.forget();
    lock(&call.app.driving).insert(id.clone(), halt.clone());
    if let Ok(view) = show(call, &service) {
        call.answer_now(view);
    }
    let mut ended = driver.run(id.as_str(), budget, CI_PATIENCE).await;
    drop(driver);
    drop(presence);
    // This finds that the claim has lapsed, as the next command would.
    let now = service.call("status", id.as_str(), Args::new()).await;
    let error = ended.error.or(ended.waiting.pop().map(|(_, error)| error));
    if let Some((error, view)) = error.as_ref().zip(now.view.as_ref()) {
        troubles.keep(version_of(&view.task), error);
    }
    lock(&call.app.driving).remove(id);
    answer(call, &service, &now)
}

async fn halt(call: &Call, _: Nothing) -> Result<TaskView> {
    let service = call.task_service().await?;
    let task = seen(call, &service)?;
    lock(&call.app.driving)
        .get(&task.id)
        .inspect(|halt| halt.cancel());
    tasks::halt_runs(call.profile().as_owner()?, &service, &task).await?;
    show(call, &service)
}
