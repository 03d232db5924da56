//! What a plan's work may take, from the job's earlier runs.

use std::time::Duration;

use greenlit_core::ids::JobName;
use greenlit_core::job::Job;
use greenlit_core::outcome::Outcome;
use greenlit_core::project::{Plan, ProjectProgress, RoundProgress};
use greenlit_core::task::Task;
use greenlit_core::text;
use greenlit_store::Summary;
use greenlit_store::caps::Period;
use serde::Serialize;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Estimate {
    /// That are still to do.
    pub items: usize,
    /// The earlier runs of this job, whose medians the estimates come from. With none, there are
    /// only the bounds.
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

/// How many items' time a round takes: its longest chain, or its share of each worker.
fn waves(round: &RoundProgress, parallel: usize) -> usize {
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

impl Estimate {
    /// `runs` are the repository's newest.
    pub(super) fn of(progress: &ProjectProgress, mut runs: Vec<Summary>) -> Self {
        let plan = &progress.project.signed.plan;
        let job = &progress.project.signed.job;
        runs.retain(|run| {
            run.job == job.name
                && run.attempts > 0
                && run
                    .outcome
                    .is_some_and(|end| end != Outcome::Answered && !end.can_resume())
        });
        let items = progress
            .items()
            .filter(|one| one.state.is_unfinished())
            .count();
        let waves: Vec<u64> = progress
            .rounds
            .iter()
            .map(|round| waves(round, plan.parallel) as u64)
            .filter(|waves| *waves > 0)
            .collect();
        let in_a_row = waves.iter().sum::<u64>();
        let budget = progress.project.budget();
        Self {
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
        }
    }

    pub(super) fn warnings(&self, progress: &ProjectProgress) -> Vec<String> {
        let plan = &progress.project.signed.plan;
        let job = &progress.project.signed.job;
        let budget = progress.project.budget();
        let items = self.items;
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
            self.usd
                .zip(self.at_most_usd)
                .filter(|(usd, most)| usd > most)
                .map(|_| "The estimate is above the budget.".to_owned()),
        ];
        warnings.into_iter().flatten().collect()
    }

    /// Where one of the machine's caps leaves no room for the last item's run, which reserves its whole budget.
    pub(super) fn passes_a_cap(&self, job: &Job, period: &Period) -> Option<String> {
        let (left, words) = period.left()?;
        let others = self.items.checked_sub(1)? as f64;
        let budget = job.budget.dollars();
        let each = match self.usd {
            Some(all) => all / self.items as f64,
            None => budget,
        };
        (each * others + budget > left.dollars())
            .then(|| format!("The project may halt before its last item: {words}"))
    }
}

/// A warning for each merged item that `plan` drops while it adds another, which may be the same
/// one reworded.
pub fn reworded(old: &Plan, plan: &Plan, tasks: &[Task]) -> Vec<String> {
    let is_in = |plan: &Plan, id: &JobName| plan.items().any(|item| item.id == *id);
    let has_new = plan.items().any(|item| !is_in(old, &item.id));
    let merged = tasks
        .iter()
        .filter(|task| task.landed.is_some())
        .filter_map(Task::item);
    let gone = merged.filter(|id| has_new && is_in(old, id) && !is_in(plan, id));
    gone.map(|id| format!("`{id}` has merged, and is no longer in the plan. If it was only reworded, start its line with `{id}:`, or it is done again.")).collect()
}
