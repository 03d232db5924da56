//! Interviews, and plain goals. A route that takes one further answers at once, and stays with it.

use greenlit_app::interviews::record::{Phase, Record};
use greenlit_app::interviews::{Turn, conduct, signing};
use greenlit_app::troubles;
use greenlit_app::views::interview::{self, Chat, InterviewRow};
use greenlit_core::interview::Topic;
use schemars::JsonSchema;
use serde::Deserialize;
use tokio::sync::OwnedSemaphorePermit;

use super::home::Folder;
use super::{Nothing, Page, Paging};
use crate::panel::call::Call;
use crate::panel::problem::{Problem, Result};
use crate::panel::route::Route;

pub fn routes() -> Vec<Route> {
    vec![
        Route::get(
            "/interviews",
            "The interviews whose jobs are not signed yet, newest first",
            list,
        ),
        Route::post(
            "/interviews",
            "Begin an interview about a job for a folder",
            begin,
        ),
        Route::get(
            "/interviews/{interview}",
            "An interview so far, and the job as it takes shape",
            async |call: &Call, _: Nothing| view(call, &call.param::<String>("interview")?).await,
        ),
        Route::change(
            "/interviews/{interview}/answer",
            "Answer the question that is open",
            answer,
        ),
        Route::change(
            "/interviews/{interview}/change",
            "Take an answer back, and have its question put again",
            async |call: &Call, Changing { topic }: Changing| again(call, &[topic]).await,
        ),
        Route::change(
            "/interviews/{interview}/again",
            "Draft the job again from its answers, with the model that is connected now",
            async |call: &Call, _: Nothing| again(call, &[]).await,
        ),
        Route::change(
            "/interviews/{interview}/sign",
            "Save the job and sign it; that of a plain goal is then run. `If-Match` cannot be `*`",
            sign,
        ),
        Route::change("/interviews/{interview}/end", "Discard an interview", end),
    ]
}

fn stored(call: &Call, id: &str) -> Result<(Record, Option<String>)> {
    call.app
        .interviews
        .named(id)?
        .ok_or_else(|| Problem::missing("interview"))
}

/// The path's interview, provided that it is as the caller saw it.
fn seen(call: &Call) -> Result<Record> {
    let (record, _) = stored(call, &call.param::<String>("interview")?)?;
    call.expect(&record.changes.to_string()).map(|()| record)
}

async fn view(call: &Call, id: &str) -> Result<Chat> {
    let (record, doing) = stored(call, id)?;
    Ok(interview::of(call.profile(), record, doing).await?)
}

async fn list(call: &Call, paging: Paging) -> Result<Page<InterviewRow>> {
    let open = call
        .app
        .interviews
        .all()
        .into_iter()
        .filter(|one| one.phase != Phase::Signed);
    paging.of(open.map(interview::row))
}

async fn go_on(call: &Call, _permit: OwnedSemaphorePermit, turn: Turn) -> Result<Chat> {
    let id = turn.id.clone();
    let app = &*call.app;
    if let Ok(chat) = view(call, &id).await {
        call.answer_now(chat);
    }
    conduct::conduct(&app.interviews, app.profile.as_owner()?, turn, app.backend).await;
    view(call, &id).await
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Beginning {
    /// Of a folder on this machine. It may start with `~/`.
    path: String,
    /// With one, the job is the one that `greenlit run "a goal"` would propose.
    goal: Option<String>,
}

async fn begin(call: &Call, Beginning { path, goal }: Beginning) -> Result<Chat> {
    let permit = call.lasting()?;
    let (dir, root) = Folder { path }.pick(call).await?;
    go_on(
        call,
        permit,
        call.app.interviews.begin(&dir, &root, goal.as_deref())?,
    )
    .await
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Answer {
    /// Empty for the question's default.
    text: String,
}

async fn answer(call: &Call, Answer { text }: Answer) -> Result<Chat> {
    let id = seen(call)?.id;
    let permit = call.lasting()?;
    match call.app.interviews.answer(&id, &text)? {
        Some(turn) => go_on(call, permit, turn).await,
        None => view(call, &id).await,
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Changing {
    topic: Topic,
}

async fn again(call: &Call, topics: &[Topic]) -> Result<Chat> {
    let id = seen(call)?.id;
    let permit = call.lasting()?;
    go_on(call, permit, call.app.interviews.again(&id, topics, None)?).await
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Saving {
    /// By default the job's own, with a number if another job has that.
    name: Option<String>,
    /// A new .toml file, from the checkout's root. With none, the job is kept in the state folder.
    file: Option<String>,
}

async fn sign(call: &Call, Saving { name, file }: Saving) -> Result<Chat> {
    let app = &*call.app;
    let owner = app.profile.as_owner()?;
    let record = seen(call)?;
    call.expect_exactly(&record.changes.to_string())?;
    let permit = call.lasting()?;
    let file = file.filter(|file| !file.trim().is_empty());
    let file = file
        .map(|file| call.path(&file, &record.root))
        .transpose()?;
    let is_toml = |path: &std::path::PathBuf| {
        path.extension()
            .is_some_and(|it| it.eq_ignore_ascii_case("toml"))
    };
    if record.is_plain_goal && file.is_some() {
        return Err(Problem::bad(
            "the job of a plain goal is kept in the state folder",
        ));
    } else if !file.iter().all(is_toml) {
        return Err(Problem::bad(
            "the job is written as TOML, so its file's name must end with .toml",
        ));
    }
    if record.is_plain_goal {
        let agreed = signing::agree(&app.interviews, owner, &record, name.as_deref()).await?;
        if let Ok(chat) = view(call, &record.id).await {
            call.answer_now(chat);
        }
        signing::sign_and_run(&app.interviews, owner, agreed, app.backend).await;
    } else if let Err(error) = signing::sign(
        &app.interviews,
        owner,
        &record,
        (name.as_deref(), file),
        call.controls(),
    )
    .await
    {
        let Some(topic) = signing::topic_of(&record, &error) else {
            return Err(error.into());
        };
        let turn = app
            .interviews
            .again(&record.id, &[topic], Some(&troubles::in_words(&error)))?;
        call.refuse_now(error.into());
        return go_on(call, permit, turn).await;
    }
    view(call, &record.id).await
}

async fn end(call: &Call, _: Nothing) -> Result<Nothing> {
    call.app.interviews.discard(&seen(call)?.id)?;
    Ok(Nothing {})
}
