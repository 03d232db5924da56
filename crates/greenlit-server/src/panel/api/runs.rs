//! Runs as their journals have them.

use greenlit_app::views::run::{self, RunRow, RunView};
use greenlit_core::event::Entry;
use greenlit_core::ids::RunId;
use greenlit_runs::review;
use greenlit_store::journal::Reader;
use greenlit_store::{Run, Summary, records};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{Nothing, Page, Paging};
use crate::panel::call::Call;
use crate::panel::lock;
use crate::panel::problem::{Problem, Result};
use crate::panel::route::Route;

const LOG_SHOWN: u64 = 256 << 10;

pub fn routes() -> Vec<Route> {
    vec![
        Route::get("/runs", "Runs, newest first", list),
        Route::get("/runs/{run}", "A run as it stands", show),
        Route::get(
            "/runs/{run}/entries",
            "A run's journal. The cursor is the `seq` to start after",
            entries,
        ),
        Route::get("/runs/{run}/logs", "A run's logs, oldest first", logs),
        Route::get("/runs/{run}/logs/{log}", "The last 256 KiB of a log", log),
    ]
}

#[derive(Deserialize, JsonSchema)]
struct Filter {
    repo: Option<String>,
    job: Option<String>,
    cursor: Option<String>,
    #[schemars(range(min = 1, max = 1000))]
    limit: Option<u16>,
}

async fn list(
    call: &Call,
    Filter {
        repo,
        job,
        cursor,
        limit,
    }: Filter,
) -> Result<Page<RunRow>> {
    let paging = Paging { cursor, limit };
    let root = repo.map(|id| call.root_named(&id)).transpose()?;
    let limit = paging.limit()?;
    let keep = |run: &Summary| job.as_ref().is_none_or(|job| run.job.as_str() == job);
    let mut runs = records::list_after(
        &call.profile().home,
        root.as_deref(),
        paging.cursor()?.as_ref(),
        limit + 1,
        keep,
    )?;
    let next = runs
        .split_off(limit.min(runs.len()))
        .first()
        .and(runs.last())
        .map(|last| last.run.to_string());
    Ok(Page {
        items: run::rows(call.profile(), runs),
        next,
    })
}

fn reader(call: &Call) -> Result<Reader> {
    Reader::open(&call.profile().home.journal(&call.param("run")?))
        .map_err(|_| Problem::missing("run"))
}

/// The path's `{run}`, if there is such a run.
fn id_of(call: &Call) -> Result<RunId> {
    let id = call.param("run")?;
    match call
        .profile()
        .home
        .journal(&id)
        .metadata()
        .is_ok_and(|meta| meta.len() > 0)
    {
        true => Ok(id),
        false => Err(Problem::missing("run")),
    }
}

pub fn named(call: &Call) -> Result<Run> {
    Ok(records::show(&call.profile().home, &id_of(call)?)?)
}

/// A line of the journal. Its `type` says which other fields it has.
#[derive(Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "Entry")]
struct Line {
    seq: u64,
    at: String,
    #[serde(rename = "type")]
    kind: String,
    #[serde(flatten)]
    fields: serde_json::Map<String, Value>,
}

async fn entries(call: &Call, paging: Paging) -> Result<Page<Line>> {
    let limit = paging.limit()?;
    let mut entries = reader(call)?.entries_after(paging.cursor()?.unwrap_or(0), limit + 1)?;
    let next = entries
        .split_off(limit.min(entries.len()))
        .first()
        .map(|next| next.seq.saturating_sub(1).to_string());
    let line =
        |entry: &Entry| serde_json::from_value(json!(entry)).expect("an entry has these fields");
    Ok(Page {
        items: entries.iter().map(line).collect(),
        next,
    })
}

#[derive(Serialize, JsonSchema)]
struct Log {
    name: String,
    bytes: u64,
}

async fn logs(call: &Call, paging: Paging) -> Result<Page<Log>> {
    reader(call)?;
    paging.of(review::logs(&call.profile().home, &call.param("run")?)
        .into_iter()
        .map(|(name, bytes)| Log { name, bytes }))
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct LogEnd {
    text: String,
    bytes_before: u64,
}

async fn log(call: &Call, _: Nothing) -> Result<LogEnd> {
    let end = review::end_of_log(
        &call.profile().home,
        &call.param("run")?,
        &call.param::<String>("log")?,
        LOG_SHOWN,
    )?;
    end.map(|(text, bytes_before)| LogEnd { text, bytes_before })
        .ok_or_else(|| Problem::missing("log"))
}

pub async fn show(call: &Call, _: Nothing) -> Result<RunView> {
    view(call, &id_of(call)?).await
}

pub async fn view(call: &Call, id: &RunId) -> Result<RunView> {
    let under_way = lock(&call.app.deciding).get(id).cloned();
    Ok(run::of(call.profile(), id, under_way).await?)
}
