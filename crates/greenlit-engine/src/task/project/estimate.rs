//! What a plan would do if it were signed, and what that may take. Nothing is run or stored.

use std::collections::BTreeMap;
use std::time::Duration;

use greenlit_core::ids::JobName;
use greenlit_core::outcome::Outcome;
use greenlit_core::project::{Plan, RoundStanding, Signed, Standing};
use greenlit_core::task::Task;
use greenlit_core::text;
use serde::Serialize;
use serde_json::Value;

use super::plan_file::stages;
use super::{PlanFile, Report};
use crate::Result;
use crate::task::Desk;

const RUNS_LOOKED_AT: u32 = 500;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Estimate {
    /// That are still to do.
    pub items: usize,
    /// The earlier runs of this job, whose medians the estimates come from. With none, there are only the bounds.
    pub from_runs: usize,
    pub usd: Option<f64>,
    pub seconds: Option<u64>,
    /// `None` where the worker's cost cannot be read.
    pub at_most_usd: Option<f64>,
    /// If no item is sent back.
    pub at_most_seconds: u64,
    /// Between the rounds, beside the work.
    pub waiting_seconds: u64,
}

pub struct Outlook {
    pub report: Report,
    pub estimate: Estimate,
    /// Each item's checks, as stages.
    pub stages: BTreeMap<JobName, Vec<Value>>,
    pub warnings: Vec<String>,
    pub earlier: Option<Signed>,
}

/// How many items' time a round takes: its longest chain, or its share of each worker.
fn waves(round: &RoundStanding, parallel: usize) -> usize {
    let mut left: Vec<_> = round
        .items
        .iter()
        .filter(|one| one.state.is_unfinished())
        .map(|one| &one.item)
        .collect();
    let mut waves = 0;
    while !left.is_empty() {
        let is_free = |item: &&&greenlit_core::project::Item| {
            left.iter().all(|other| !item.after.contains(&other.id))
        };
        let going: Vec<&JobName> = left
            .iter()
            .filter(is_free)
            .take(parallel)
            .map(|item| &item.id)
            .collect();
        left.retain(|item| !going.contains(&&item.id));
        waves += 1;
    }
    waves
}

fn median<T: Copy + PartialOrd>(mut values: Vec<T>) -> Option<T> {
    values.sort_by(|a, b| a.partial_cmp(b).unwrap_or(std::cmp::Ordering::Equal));
    values.get(values.len() / 2).copied()
}

impl Desk<'_> {
    pub async fn outlook(&self, file: &PlanFile) -> Result<Outlook> {
        file.job.check_hidden(&self.repo).await?;
        let (plan, job) = (&file.plan, &file.job.job);
        let standing = Standing::of(self.with_plan(file)?, self.store.tasks_of(&plan.id)?);
        let no_commit =
            || crate::Error::refused("a project needs a repository with a commit", "commit first");
        let main_line = self.repo.main_line().await?.ok_or_else(no_commit)?;
        let files = self
            .repo
            .files(&self.repo.tip(&main_line).await?.ok_or_else(no_commit)?)
            .await?;

        let mut runs: Vec<_> = self
            .engine
            .runs(Some(&self.repo), RUNS_LOOKED_AT)?
            .into_iter()
            .flatten()
            .collect();
        runs.retain(|run| {
            run.job == job.name
                && run.attempts > 0
                && run
                    .outcome
                    .is_some_and(|end| end != Outcome::Answered && !end.can_resume())
        });
        let items = standing
            .items()
            .filter(|one| one.state.is_unfinished())
            .count();
        let waves: Vec<u64> = standing
            .rounds
            .iter()
            .map(|round| waves(round, plan.parallel) as u64)
            .filter(|waves| *waves > 0)
            .collect();
        let (in_a_row, budget) = (waves.iter().sum::<u64>(), standing.project.budget());
        let estimate = Estimate {
            items,
            from_runs: runs.len(),
            usd: median(runs.iter().filter_map(|run| run.cost.usd).collect())
                .map(|usd| usd * items as f64),
            seconds: median(runs.iter().map(|run| run.elapsed_ms).collect())
                .map(|ms| (ms * in_a_row).div_ceil(1000)),
            at_most_usd: budget
                .filter(|_| job.is_metered())
                .map(|budget| budget.dollars()),
            at_most_seconds: job.max_wall.as_secs() * in_a_row,
            waiting_seconds: plan.auto_advance.unwrap_or(Duration::ZERO).as_secs()
                * (waves.len() as u64).saturating_sub(1),
        };
        let shares = budget.map_or(f64::MAX, |budget| budget.dollars() / job.budget.dollars());
        let warnings = [
            (!job.is_metered() && shares.ceil() < items as f64).then(|| {
                format!(
                    "Each run counts as the job's whole {}, so `budgetUsd` lasts for {}.",
                    job.budget,
                    text::count(shares.ceil() as usize, "run")
                )
            }),
            (shares.ceil() < plan.parallel.min(items) as f64).then(|| {
                format!(
                    "Each run reserves the job's {}, so fewer than {} will run at once.",
                    job.budget, plan.parallel
                )
            }),
            estimate
                .usd
                .zip(estimate.at_most_usd)
                .filter(|(usd, most)| usd > most)
                .map(|_| "The estimate is above the budget.".to_owned()),
        ];
        let earlier = self
            .store
            .find_project(plan.id.as_str())?
            .map(|project| project.signed);
        let is_in = |plan: &Plan, id: &JobName| plan.items().any(|item| item.id == *id);
        let (tasks, old) = (
            self.store.tasks_of(&plan.id)?,
            earlier.as_ref().map(|earlier| &earlier.plan),
        );
        let has_new = |old: &&Plan| plan.items().any(|item| !is_in(old, &item.id));
        let merged = tasks
            .iter()
            .filter(|task| task.landed.is_some())
            .filter_map(Task::item);
        let gone = merged
            .filter(|id| old.filter(has_new).is_some_and(|old| is_in(old, id)) && !is_in(plan, id));
        let renamed = gone.map(|id| format!("`{id}` has merged, and is no longer in the plan. If it was only reworded, start its line with `{id}:`, or it is done again."));
        let warnings = warnings.into_iter().flatten().chain(renamed).collect();
        Ok(Outlook {
            stages: plan
                .items()
                .map(|item| (item.id.clone(), stages(item, &files)))
                .collect(),
            earlier,
            warnings,
            report: self.report_on(standing)?,
            estimate,
        })
    }
}
