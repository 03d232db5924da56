//! Figures in the text format of Prometheus. All are gauges: they are counted from the runs that
//! are stored.

use std::collections::BTreeMap;
use std::sync::Arc;

use axum::extract::State;
use axum::http::header;
use axum::response::IntoResponse;
use greenlit_core::door::Status;
use greenlit_store::{Summary, caps, records};
use serde_json::json;

use super::App;
use super::problem::Result;

pub const PATH: &str = "/metrics";

/// A label is a job's name or one of greenlit's words, so none needs escaping.
fn gauge(name: &str, help: &str, samples: impl IntoIterator<Item = (String, f64)>) -> String {
    let mut sums = BTreeMap::<String, f64>::new();
    samples
        .into_iter()
        .for_each(|(labels, value)| *sums.entry(labels).or_default() += value);
    let line = |(labels, value): (String, f64)| match labels.is_empty() {
        true => format!("greenlit_{name} {value}\n"),
        false => format!("greenlit_{name}{{{labels}}} {value}\n"),
    };
    format!(
        "# HELP greenlit_{name} {help}\n# TYPE greenlit_{name} gauge\n{}",
        sums.into_iter().map(line).collect::<String>()
    )
}

async fn figures(app: &App) -> Result<String> {
    let profile = &app.profile;
    let controls = app.controls();
    let runs = records::list_after(&profile.home, None, None, usize::MAX, |_| true)?;
    let inbox = greenlit_projects::inbox::inbox(profile.as_owner()?, &app.dir, controls).await?;
    let by_job = |value: fn(&Summary) -> f64| {
        runs.iter()
            .map(move |run| (format!("job=\"{}\"", run.job), value(run)))
    };
    let ended = runs.iter().filter_map(|run| {
        Some((
            format!("job=\"{}\",outcome=\"{}\"", run.job, run.outcome?),
            1.0,
        ))
    });
    let running = runs
        .iter()
        .filter(|run| run.status == Status::Running)
        .count();
    let periods: Vec<_> = ["day", "month"]
        .map(|name| format!("period=\"{name}\""))
        .into_iter()
        .zip(caps::spent(&profile.home)?)
        .collect();
    let caps = periods
        .iter()
        .filter_map(|(label, (_, cap))| Some((label.clone(), cap.as_ref()?.dollars())));
    Ok([
        gauge("runs", "Runs that have ended.", ended),
        gauge(
            "runs_running",
            "Runs that are running.",
            [(String::new(), running as f64)],
        ),
        gauge(
            "runs_of_unknown_cost",
            "Runs whose cost is not wholly known.",
            by_job(|run| run.cost.usd.is_none().into()),
        ),
        gauge(
            "cost_at_least_usd",
            "The known part of what the runs cost.",
            by_job(|run| run.cost.at_least_usd),
        ),
        gauge(
            "run_time_seconds",
            "The time that the runs took.",
            by_job(|run| run.elapsed_ms as f64 / 1000.0),
        ),
        gauge(
            "spent_at_least_usd",
            "The known cost of the runs that began in this period.",
            periods
                .iter()
                .map(|(label, (spend, _))| (label.clone(), spend.at_least.dollars())),
        ),
        gauge(
            "cap_usd",
            "What all runs together may spend in the period.",
            caps,
        ),
        gauge(
            "waiting",
            "What waits for a person.",
            inbox
                .iter()
                .map(|waiting| (format!("kind={}", json!(waiting.kind)), 1.0)),
        ),
    ]
    .concat())
}

pub async fn answer(State(app): State<Arc<App>>) -> Result<impl IntoResponse> {
    let text =
        tokio::task::block_in_place(|| tokio::runtime::Handle::current().block_on(figures(&app)))?;
    Ok((
        [(
            header::CONTENT_TYPE,
            "text/plain; version=0.0.4; charset=utf-8",
        )],
        text,
    ))
}
