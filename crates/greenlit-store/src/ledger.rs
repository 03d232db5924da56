//! The one ledger of money: what runs and judges have taken from the caps, and from the budgets of
//! tasks and projects.

use greenlit_core::ids::{RunId, TaskId};
use greenlit_core::money::{Spend, Usd};
use greenlit_core::task::Task;
use greenlit_error::Result;
use jiff::Timestamp;
use rusqlite::params;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::database::Store;

pub fn enter_spending(
    store: &Store,
    at: Timestamp,
    charge: &Charge,
    if_there: IfThere,
) -> Result<()> {
    let if_there = match if_there {
        IfThere::Keep => "NOTHING",
        IfThere::Replace => "UPDATE SET body = ?3",
        IfThere::ReplaceWithTime => "UPDATE SET at = ?2, body = ?3",
    };
    let sql = format!("INSERT INTO spending VALUES (?1, ?2, ?3) ON CONFLICT (run) DO {if_there}");
    store
        .execute(
            &sql,
            params![
                charge.run.as_str(),
                at.as_second(),
                json!(charge).to_string()
            ],
        )
        .map(drop)
}

/// What becomes of a charge that is in the ledger already.
#[derive(Clone, Copy)]
pub enum IfThere {
    Keep,
    Replace,
    ReplaceWithTime,
}

/// What a run has taken from the budgets of its task and of those above it.
#[derive(Serialize, Deserialize)]
pub struct Charge {
    pub run: RunId,
    /// From the root down to the run's own task.
    pub tasks: Vec<TaskId>,
    #[serde(rename = "reservedMicroUsd")]
    pub reserved: Usd,
    /// `None` until the run is settled.
    pub spend: Option<Spend>,
    /// The repository and the project whose budget it comes from too.
    #[serde(default)]
    pub project: Option<String>,
}

impl Charge {
    pub fn total(charges: &[Self]) -> Spend {
        charges.iter().fold(Spend::NOTHING, |sum, charge| {
            sum + charge.spend.unwrap_or(Spend::UNKNOWN)
        })
    }

    pub fn left(budget: Usd, charges: &[Self]) -> Usd {
        charges
            .iter()
            .fold(budget, |left, charge| left.saturating_sub(charge.counted()))
    }

    /// A cost that is unknown, and that the run has set nothing aside for, counts as all that it
    /// could have been.
    pub fn counted(&self) -> Usd {
        match self.spend {
            Some(spend) if spend.is_bounded() => spend.charged(),
            spend => self
                .reserved
                .max(spend.map_or(Usd::ZERO, |spend| spend.charged())),
        }
    }
}

/// Of the task and its subtasks.
pub fn charges(store: &Store, task: &Task) -> Result<Vec<Charge>> {
    let all: Vec<Charge> = store.bodies(
        "charges WHERE root = ?1 ORDER BY rowid",
        [task.root().as_str()],
    )?;
    Ok(all
        .into_iter()
        .filter(|charge| charge.tasks.contains(&task.id))
        .collect())
}

pub fn charges_of_project(store: &Store, project: &str) -> Result<Vec<Charge>> {
    store.bodies(
        "charges WHERE body ->> '$.project' = ?1 ORDER BY rowid",
        [format!("{}/{project}", store.repo)],
    )
}

pub fn spend(store: &Store, task: &Task) -> Result<Spend> {
    Ok(Charge::total(&charges(store, task)?))
}

pub fn charge(
    store: &Store,
    task: &Task,
    run: &RunId,
    reserved: Usd,
    spend: Option<Spend>,
) -> Result<()> {
    let tasks = task.above.iter().chain([&task.id]).cloned().collect();
    let project = task
        .part
        .as_ref()
        .map(|part| format!("{}/{}", store.repo, part.project));
    let body = json!(Charge {
        run: run.clone(),
        tasks,
        reserved,
        spend,
        project
    })
    .to_string();
    let sql = "INSERT INTO charges VALUES (?1, ?2, ?3) ON CONFLICT (run) DO UPDATE SET body = ?3";
    store
        .execute(sql, [run.as_str(), task.root().as_str(), &body])
        .map(drop)
}
