//! The inbox, and what a newcomer sets up: a model and a folder.

use std::path::{Path, PathBuf};

use greenlit_app::run_view;
use greenlit_app::run_view::RunRow;
use greenlit_author::connect;
use greenlit_core::cost::Cost;
use greenlit_core::job;
use greenlit_core::money::{Spend, Usd};
use greenlit_projects::inbox::Kind;
use greenlit_runs::workers::Model;
use greenlit_runs::{digests, places, workers};
use greenlit_store::{caps, records, routines};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{Nothing, Page, Paging, Place, version};
use crate::panel::call::Call;
use crate::panel::problem::{Problem, Result};
use crate::panel::route::Route;

const MOST_FOLDERS: usize = 500;

pub fn routes() -> Vec<Route> {
    vec![
        Route::get(
            "/overview",
            "What is running, and what has been spent",
            overview,
        ),
        Route::get("/inbox", "What waits for you, most urgent first", inbox),
        Route::post(
            "/inbox/retry",
            "Try again to deliver the digests that were given up",
            retry,
        ),
        Route::post(
            "/inbox/{digest}/dismiss",
            "Stop trying to deliver a digest",
            dismiss,
        ),
        Route::get(
            "/model",
            "Who works on new jobs, and which workers can start here",
            model,
        ),
        Route::change("/model", "Choose who works on new jobs", connect),
        Route::get(
            "/repos",
            "The checkouts and folders that greenlit knows",
            repos,
        ),
        Route::post("/repos", "Make a checkout or a folder known", pick),
        Route::get(
            "/folders",
            "The folders in a folder of this machine",
            folders,
        ),
    ]
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Spent {
    cost: Cost,
    cap_usd: Option<f64>,
}

#[derive(Serialize, JsonSchema)]
struct Overview {
    running: Vec<RunRow>,
    /// By the runs that began today.
    today: Spent,
    month: Spent,
}

async fn overview(call: &Call, _: Nothing) -> Result<Overview> {
    let running = records::running(&call.profile().home)?;
    let spent = |(spend, cap): (Spend, Option<Usd>)| Spent {
        cost: spend.into(),
        cap_usd: cap.map(Usd::dollars),
    };
    let [today, month] = caps::spent(&call.profile().home)?.map(spent);
    Ok(Overview {
        running: running.into_iter().map(run_view::row).collect(),
        today,
        month,
    })
}

#[derive(Serialize, JsonSchema)]
struct Waiting {
    kind: Kind,
    id: String,
    place: Option<Place>,
    title: String,
    what: String,
    /// What deals with it in a terminal.
    command: String,
    /// Of a run.
    run: Option<RunRow>,
}

async fn inbox(call: &Call, paging: Paging) -> Result<Page<Waiting>> {
    let profile = call.profile();
    let routines = routines::all(&call.profile().home)?;
    let mut failing = routines
        .iter()
        .filter(|routine| routine.course.failures > 0)
        .map(|routine| routine.root.clone());
    let all = greenlit_projects::inbox::inbox(profile.as_owner()?, &call.app.dir, call.controls())
        .await?
        .into_iter()
        .map(|one| {
            let root = if one.kind == Kind::Job {
                failing.next()
            } else {
                one.repo.map(PathBuf::from)
            };
            Waiting {
                kind: one.kind,
                id: one.id,
                place: root.as_deref().map(Place::of),
                title: one.title,
                what: one.what,
                command: one.command,
                run: None,
            }
        });
    let mut page = paging.of(all)?;
    for one in page
        .items
        .iter_mut()
        .filter(|one| matches!(one.kind, Kind::Run | Kind::Call))
    {
        one.run = one
            .id
            .parse()
            .ok()
            .and_then(|id| records::show(&profile.home, &id).ok())
            .map(|run| run_view::row(run.summary()));
    }
    Ok(page)
}

async fn retry(call: &Call, _: Nothing) -> Result<Nothing> {
    Ok(digests::deliver_again(call.profile().as_owner()?)
        .await
        .map(|_| Nothing {})?)
}

async fn dismiss(call: &Call, _: Nothing) -> Result<Nothing> {
    Ok(
        digests::dismiss(call.profile().as_owner()?, &call.param::<String>("digest")?)
            .map(|()| Nothing {})?,
    )
}

#[derive(Serialize, JsonSchema)]
struct Provider {
    name: &'static str,
    /// Null where it can start with what the environment has. It has not been tried against its server.
    problem: Option<String>,
    remedy: Option<String>,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Workers {
    version: String,
    chosen: Model,
    has_key: bool,
    /// The provider of a new job, if its worker can start.
    ready: Option<String>,
    providers: Vec<Provider>,
}

async fn model(call: &Call, _: Nothing) -> Result<Workers> {
    let profile = call.profile();
    let mut chosen = workers::stored_model(&call.profile().home)?;
    let provider = |name| {
        let (problem, remedy) = connect::lack_of(profile, name)?
            .map(|lack| (lack.problem, lack.remedy))
            .unzip();
        Ok(Provider {
            name,
            problem,
            remedy,
        })
    };
    let has_key = chosen.api_key.take().is_some();
    let providers = connect::offered(profile)
        .into_iter()
        .map(job::Provider::name)
        .map(provider)
        .collect::<Result<_>>()?;
    Ok(Workers {
        version: version(&json!([chosen, has_key])),
        chosen,
        has_key,
        ready: connect::ready_provider(profile)?,
        providers,
    })
}

async fn connect(call: &Call, chosen: Model) -> Result<Workers> {
    call.expect(&model(call, Nothing {}).await?.version)?;
    connect::connect(call.profile().as_owner()?, chosen)?;
    model(call, Nothing {}).await
}

async fn repos(call: &Call, paging: Paging) -> Result<Page<Place>> {
    paging.of(places::all(&call.profile().home)?
        .iter()
        .map(|root| Place::of(root)))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Folder {
    /// On this machine. It may start with `~/`.
    path: String,
}

impl Folder {
    /// The folder, and the root of the checkout that holds it.
    pub async fn pick(&self, call: &Call) -> Result<(PathBuf, PathBuf)> {
        let dir = existing(call, &self.path)?;
        let root = places::pick(call.profile().as_owner()?, &dir)
            .await
            .map_err(Problem::about_path)?;
        Ok((dir, root))
    }
}

fn existing(call: &Call, typed: &str) -> Result<PathBuf> {
    let path = call.path(typed, &call.app.dir)?;
    path.canonicalize()
        .ok()
        .filter(|dir| dir.is_dir())
        .ok_or_else(|| Problem::bad(format!("{} is not a folder", path.display())))
}

async fn pick(call: &Call, folder: Folder) -> Result<Place> {
    Ok(Place::of(&folder.pick(call).await?.1))
}

#[derive(Deserialize, JsonSchema)]
struct Looking {
    /// By default, your home.
    path: Option<String>,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Subfolder {
    name: String,
    path: String,
    is_repository: bool,
}

#[derive(Serialize, JsonSchema)]
struct Folders {
    path: String,
    parent: Option<String>,
    /// The first 500 by name, less the hidden ones.
    folders: Vec<Subfolder>,
}

async fn folders(call: &Call, Looking { path }: Looking) -> Result<Folders> {
    let dir = existing(call, path.as_deref().unwrap_or("~"))?;
    let text = |path: &Path| path.to_string_lossy().into_owned();
    let names = std::fs::read_dir(&dir)
        .map_err(Problem::bad)?
        .flatten()
        .filter_map(|entry| entry.file_name().into_string().ok());
    let mut names: Vec<String> = names
        .filter(|name| !name.starts_with('.') && dir.join(name).is_dir())
        .collect();
    names.sort_by_key(|name| name.to_lowercase());
    let folder = |name: String| Subfolder {
        path: text(&dir.join(&name)),
        is_repository: dir.join(&name).join(".git").exists(),
        name,
    };
    Ok(Folders {
        folders: names.into_iter().take(MOST_FOLDERS).map(folder).collect(),
        parent: dir.parent().map(text),
        path: text(&dir),
    })
}
