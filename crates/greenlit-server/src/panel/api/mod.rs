//! The table of routes, and the shapes that many of them share.

pub mod changes;
mod door;
mod home;
mod interviews;
mod jobs;
mod model;
mod projects;
mod repository;
mod runs;
mod tasks;

use greenlit_core::money::Usd;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::problem::{Problem, Result};
use super::route::Route;

const USUAL_PAGE: u16 = 50;
const LONGEST_PAGE: u16 = 1000;

pub fn table() -> Vec<Route> {
    let parts = [
        home::routes,
        model::routes,
        repository::routes,
        interviews::routes,
        jobs::routes,
        runs::routes,
        changes::routes,
        door::routes,
        projects::routes,
        tasks::routes,
    ];
    parts.into_iter().flat_map(|routes| routes()).collect()
}

fn dollars(amount: f64) -> Result<Usd> {
    let usd = Usd::from_dollars(amount).filter(|usd| !usd.is_zero());
    usd.ok_or_else(|| Problem::bad("an amount is a number of dollars above zero, such as 2.50"))
}

#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Nothing {}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Words {
    /// A reason or feedback, of up to 64 KiB.
    #[serde(default)]
    message: String,
}

#[derive(Deserialize, JsonSchema)]
pub struct Paging {
    /// The `next` of the page before.
    cursor: Option<String>,
    /// By default 50.
    #[schemars(range(min = 1, max = 1000))]
    limit: Option<u16>,
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "{T}Page")]
pub struct Page<T> {
    items: Vec<T>,
    /// Null on the last page.
    next: Option<String>,
}

impl Paging {
    fn limit(&self) -> Result<usize> {
        let limit = Some(self.limit.unwrap_or(USUAL_PAGE))
            .filter(|limit| (1..=LONGEST_PAGE).contains(limit));
        limit
            .map(usize::from)
            .ok_or_else(|| Problem::bad(format!("`limit` must be from 1 to {LONGEST_PAGE}")))
    }

    fn cursor<T: std::str::FromStr>(&self) -> Result<Option<T>> {
        self.cursor
            .as_deref()
            .map(str::parse)
            .transpose()
            .map_err(|_| Problem::bad("`cursor` must be the `next` of a page"))
    }

    /// For a list whose cursor is a count.
    fn of<T>(&self, all: impl IntoIterator<Item = T>) -> Result<Page<T>> {
        let skipped = self.cursor()?.unwrap_or(0);
        let limit = self.limit()?;
        let mut rest = all.into_iter().skip(skipped).fuse();
        let items = rest.by_ref().take(limit).collect();
        Ok(Page {
            items,
            next: rest.next().map(|_| (skipped + limit).to_string()),
        })
    }
}
