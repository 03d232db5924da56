//! Green rate, cost and time, by job, by period and by worker.

use std::collections::BTreeMap;

use greenlit_core::cost::Cost;
use greenlit_core::door::Status;
use greenlit_core::ids::JobName;
use greenlit_core::money::Spend;
use greenlit_core::outcome::Outcome;
use greenlit_store::Summary;
use jiff::ToSpan;
use jiff::civil::Date;
use jiff::tz::TimeZone;
use schemars::JsonSchema;
use serde::Serialize;

#[derive(Clone, Copy)]
pub enum By {
    Day,
    Week,
    Month,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Figures {
    pub runs: usize,
    pub green: usize,
    pub red: usize,
    /// Of the greens, those that a person rejected.
    pub rejected: usize,
    pub already_green: usize,
    /// Halted, not over, or stopped by their surroundings.
    pub uncounted: usize,
    /// Of green and red together.
    pub green_rate: Option<f64>,
    pub cost: Cost,
    /// All that was spent, over the number of greens. `None` where some of it is unknown.
    pub usd_per_green: Option<f64>,
    /// Of green and red together.
    pub median_ms: Option<u64>,
}

#[derive(Serialize)]
pub struct Stats {
    pub job: JobName,
    #[serde(flatten)]
    pub all: Figures,
    /// By the day on which each starts.
    pub periods: BTreeMap<Date, Figures>,
    pub workers: BTreeMap<String, Figures>,
}

/// Each worker's part of a run counts as a run: red where it was stuck, and uncounted where its provider failed.
pub fn by_worker<'a>(runs: impl IntoIterator<Item = &'a Summary>) -> BTreeMap<String, Figures> {
    let mut parts: BTreeMap<String, Vec<Summary>> = BTreeMap::new();
    for run in runs
        .into_iter()
        .filter(|run| run.outcome != Some(Outcome::Answered))
    {
        for part in &run.workers {
            let outcome = match (&part.relieved, part.was_stuck) {
                (None, _) => run.outcome,
                (Some(_), true) => Some(Outcome::StepStalled),
                (Some(_), false) => Some(Outcome::ProviderRed),
            };
            parts.entry(part.worker.clone()).or_default().push(Summary {
                outcome,
                cost: part.cost,
                ..run.clone()
            });
        }
    }
    let each = parts
        .into_iter()
        .map(|(worker, parts)| (worker, figures(&Vec::from_iter(&parts))));
    each.collect()
}

fn figures(runs: &[&Summary]) -> Figures {
    let count = |is_it: &dyn Fn(&Summary) -> bool| runs.iter().filter(|run| is_it(run)).count();
    let is_counted = |run: &Summary| {
        run.outcome
            .is_some_and(|outcome| !outcome.can_resume() && outcome != Outcome::AlreadyGreen)
    };
    let green = count(&|run| run.outcome == Some(Outcome::Green));
    let counted = count(&is_counted);
    let already_green = count(&|run| run.outcome == Some(Outcome::AlreadyGreen));
    let spend = runs
        .iter()
        .fold(Spend::NOTHING, |sum, run| sum + run.cost.into());
    let mut times: Vec<u64> = runs
        .iter()
        .filter(|run| is_counted(run))
        .map(|run| run.elapsed_ms)
        .collect();
    times.sort_unstable();
    Figures {
        runs: runs.len(),
        green,
        red: counted - green,
        rejected: count(&|run| {
            run.outcome == Some(Outcome::Green) && run.status == Status::Rejected
        }),
        already_green,
        uncounted: runs.len() - counted - already_green,
        green_rate: (counted > 0).then(|| green as f64 / counted as f64),
        cost: spend.into(),
        usd_per_green: spend
            .cost()
            .filter(|_| green > 0)
            .map(|cost| cost.part(green as u64).dollars()),
        median_ms: times.get(times.len() / 2).copied(),
    }
}

/// Runs that only answered a question are left out.
pub fn of(runs: &[Summary], by: By) -> Vec<Stats> {
    let mut jobs: BTreeMap<&str, BTreeMap<Date, Vec<&Summary>>> = BTreeMap::new();
    for run in runs
        .iter()
        .filter(|run| run.outcome != Some(Outcome::Answered))
    {
        let day = run.started.to_zoned_datetime(TimeZone::system()).date();
        let start = match by {
            By::Day => day,
            By::Week => day.saturating_sub(day.weekday().to_monday_zero_offset().days()),
            By::Month => day.first_of_month(),
        };
        jobs.entry(run.job.as_str())
            .or_default()
            .entry(start)
            .or_default()
            .push(run);
    }
    let stats = |periods: BTreeMap<Date, Vec<&Summary>>| {
        let all: Vec<&Summary> = periods.values().flatten().copied().collect();
        Stats {
            job: all[0].job.clone(),
            all: figures(&all),
            workers: by_worker(all.iter().copied()),
            periods: periods
                .iter()
                .map(|(start, runs)| (*start, figures(runs)))
                .collect(),
        }
    };
    jobs.into_values().map(stats).collect()
}
