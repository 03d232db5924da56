//! The inbox, what has been spent, and the folders that jobs can be about.

use std::path::{Path, PathBuf};

use greenlit_app::views::action::Action;
use greenlit_app::views::inbox::{Waiting, row};
use greenlit_app::views::place::Place;
use greenlit_app::views::run::{self, RunRow};
use greenlit_app::views::spending::{self, Spent};
use greenlit_runs::{digests, places};
use greenlit_store::{caps, records};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Nothing, Page, Paging, dollars};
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
        Route::post(
            "/caps",
            "Set what this machine may spend in a day and in a month",
            cap,
        ),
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
struct Overview {
    running: Vec<RunRow>,
    /// By the runs that began today.
    today: Spent,
    month: Spent,
    /// They are below `/api`.
    actions: Vec<Action>,
}

async fn overview(call: &Call, _: Nothing) -> Result<Overview> {
    let home = &call.profile().home;
    let [today, month] = spending::spent(home)?;
    Ok(Overview {
        running: records::running(home)?.into_iter().map(run::row).collect(),
        actions: vec![spending::setting_caps(&today, &month)],
        today,
        month,
    })
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Capping {
    /// With none, there is no such cap.
    daily_usd: Option<f64>,
    monthly_usd: Option<f64>,
}

async fn cap(call: &Call, given: Capping) -> Result<Overview> {
    let daily = given.daily_usd.map(dollars).transpose()?;
    let monthly = given.monthly_usd.map(dollars).transpose()?;
    caps::budget(call.profile().as_owner()?, |caps| {
        caps.daily_micro_usd = daily;
        caps.monthly_micro_usd = monthly;
    })?;
    overview(call, Nothing {}).await
}

async fn inbox(call: &Call, paging: Paging) -> Result<Page<Waiting>> {
    let profile = call.profile();
    let all = greenlit_projects::inbox::inbox(profile.as_owner()?, &call.app.dir, call.controls())
        .await?;
    let Page { items, next } = paging.of(all)?;
    Ok(Page {
        items: items
            .into_iter()
            .map(|one| row(&profile.home, one))
            .collect(),
        next,
    })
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

async fn repos(call: &Call, paging: Paging) -> Result<Page<Place>> {
    paging.of(places::all(&call.profile().home)?
        .iter()
        .map(|root| Place::of(root)))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Folder {
    /// On this machine. It may start with `~/`.
    pub path: String,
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

pub fn existing(call: &Call, typed: &str) -> Result<PathBuf> {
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
