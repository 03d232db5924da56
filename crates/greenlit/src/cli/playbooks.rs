//! `playbook` and `stats`: what a job has learned, and how it is doing.

use std::time::Duration;

use console::style;
use greenlit_core::ids::JobName;
use greenlit_core::money::{Spend, Usd};
use greenlit_core::playbook::{Arm, Mark, Standing};
use greenlit_core::text;
use greenlit_core::text::{indent, visible, visible_name};
use greenlit_error::{Error, Result};
use greenlit_git::Repo;
use greenlit_runs::playbook::Page;
use greenlit_runs::stats::Figures;
use greenlit_runs::{playbook, stats};
use greenlit_store::{records, repositories};
use serde_json::json;

use super::routine_args::{By, PlaybookArgs, StatsArgs};
use super::view::{list, local};
use super::{Context, routines};

fn word(value: impl serde::Serialize) -> String {
    json!(value).as_str().unwrap_or_default().to_owned()
}

fn describe(
    Page {
        entry,
        evidence,
        outdated_by,
    }: &Page,
) -> String {
    let standing = format!(
        "{}{}",
        word(evidence.standing),
        if evidence.is_by_cost { " by cost" } else { "" }
    );
    let standing = match evidence.standing {
        Standing::Supported => style(standing).green(),
        Standing::Retired => style(standing).red(),
        Standing::Unproven => style(standing).yellow(),
    };
    let mark = entry
        .mark
        .map_or(String::new(), |mark| format!(", {}", word(mark)));
    let mut text = format!(
        "{} {}: {standing}{mark}\n{}",
        style(&entry.id).bold(),
        word(entry.tip.kind),
        indent(&visible(&entry.tip.text), "  | ")
    );
    let from = entry.from.as_ref().map_or(String::new(), |from| {
        format!(", and taken from {}", visible_name(from))
    });
    text += &format!(
        "  Taught by run {} on {}{from}.\n",
        entry.taught_by.first().map_or("", |run| run.as_str()),
        local(entry.minted)
    );
    if evidence.with.runs + evidence.without.runs > 0 {
        let arm = |arm: Arm| {
            format!(
                "{} of {} green{}",
                arm.greens,
                arm.runs,
                arm.mean_cost()
                    .map_or(String::new(), |cost| format!(" at {cost}"))
            )
        };
        let [least, most] = evidence.interval();
        text += &format!(
            "  With it {}; without it {}. It adds {least:+} to {most:+} points.\n",
            arm(evidence.with),
            arm(evidence.without)
        );
    }
    text.extend((!outdated_by.is_empty()).then(|| {
        format!(
            "  Stale, because this has changed: {}\n",
            visible_name(&text::clip(&outdated_by.join(", "), 200))
        )
    }));
    text + " \n"
}

fn row(name: String, figures: &Figures) -> Vec<String> {
    let or_dash = |text: Option<String>| text.unwrap_or("-".into());
    let counts = [
        figures.runs,
        figures.green,
        figures.rejected,
        figures.red,
        figures.already_green,
        figures.uncounted,
    ]
    .map(|count| count.to_string());
    let rest = [
        or_dash(
            figures
                .green_rate
                .map(|rate| format!("{:.0}%", rate * 100.0)),
        ),
        Spend::from(figures.cost).to_string(),
        or_dash(
            figures
                .usd_per_green
                .and_then(Usd::from_dollars)
                .map(|cost| cost.to_string()),
        ),
        or_dash(
            figures
                .median_ms
                .map(|ms| text::duration(Duration::from_millis(ms))),
        ),
    ];
    [name].into_iter().chain(counts).chain(rest).collect()
}

/// The one here, or a registered one by its address.
pub async fn repo_of(context: &Context, job: &JobName, place: Option<&str>) -> Result<Repo> {
    match &place
        .map(|place| {
            greenlit_projects::schedule::routines_named(&context.profile, job, Some(place))
        })
        .transpose()?
        .as_deref()
    {
        None => repositories::open(&context.profile, &context.dir)
            .await
            .map_err(|error| {
                Error::refused(
                    error.to_string(),
                    "run this in the job's repository, or name a registered one with --repo",
                )
            }),
        Some([routine]) => repositories::open(&context.profile, &routine.root).await,
        Some(_) => Err(Error::refused(
            "more than one repository ends so",
            "give its whole address",
        )),
    }
}

pub async fn playbook(
    context: &Context,
    PlaybookArgs {
        name,
        pin,
        drop,
        release,
    }: PlaybookArgs,
) -> Result<u8> {
    let job = &routines::job_named(&name.job)?;
    let repo = &repo_of(context, job, name.repo.as_deref()).await?;
    for (ids, mark) in [
        (pin, Some(Mark::Pinned)),
        (drop, Some(Mark::Dropped)),
        (release, None),
    ] {
        ids.iter().try_for_each(|id| {
            playbook::mark_entry(context.profile.as_owner()?, repo, job, id, mark)
        })?;
    }
    let (pages, waiting) = playbook::pages(
        &context.profile.home,
        repo,
        job,
        &greenlit_projects::schedule::likely_seed(&context.profile, repo).await?,
    )
    .await?;
    let mut text: String = pages.iter().map(describe).collect();
    if pages.is_empty() {
        text += &format!("`{job}` has learned nothing here. Only a green run teaches.\n");
    } else if pages
        .iter()
        .all(|page| page.evidence.with.runs + page.evidence.without.runs == 0)
    {
        text += "To find out which of these help, sign the job with `playbook = \"test\"`.\n";
    }
    text.extend((waiting > 0).then(|| {
        format!(
            "{} will teach once accepted, or after three in a row.\n",
            text::count(waiting, "softgreen")
        )
    }));
    context.out.result(
        &text,
        &json!({ "job": job, "entries": pages.iter().map(Page::report).collect::<Vec<_>>(), "waiting": waiting }),
    );
    Ok(0)
}

pub async fn stats(context: &Context, StatsArgs { job, all, by }: StatsArgs) -> Result<u8> {
    let job = job.map(|job| routines::job_named(&job)).transpose()?;
    let repo = repositories::open(&context.profile, &context.dir)
        .await
        .ok()
        .filter(|_| !all);
    let mut runs: Vec<_> = records::list(&context.profile.home, repo.as_ref(), u32::MAX)?
        .into_iter()
        .flatten()
        .collect();
    runs.retain(|run| job.as_ref().is_none_or(|job| run.job == *job));
    let stats = stats::of(
        &runs,
        match by {
            By::Day => greenlit_runs::stats::By::Day,
            By::Week => greenlit_runs::stats::By::Week,
            By::Month => greenlit_runs::stats::By::Month,
        },
    );
    let rows = stats.iter().flat_map(|stats| {
        let periods = stats
            .periods
            .iter()
            .filter(|_| job.is_some())
            .map(|(start, figures)| row(format!("  {start}"), figures));
        [row(stats.job.to_string(), &stats.all)]
            .into_iter()
            .chain(periods)
    });
    let titles = [
        "JOB",
        "RUNS",
        "GREEN",
        "REJECTED",
        "RED",
        "ALREADY",
        "OTHER",
        "RATE",
        "COST",
        "PER GREEN",
        "MEDIAN TIME",
    ];
    // A run's time is not told apart by worker, so that column is left out.
    let workers = stats::by_worker(&runs);
    let by_worker = (!workers.is_empty()).then(|| {
        let rows = workers.iter().map(|(worker, figures)| {
            row(visible_name(worker), figures)[..titles.len() - 1].to_vec()
        });
        format!(
            "\n{}",
            list::columns(&[&["WORKER"], &titles[1..titles.len() - 1]].concat(), rows)
        )
    });
    context.out.result(
        &if stats.is_empty() {
            "No runs yet. --all counts those of every repository.".into()
        } else {
            list::columns(&titles, rows) + &by_worker.unwrap_or_default()
        },
        &stats,
    );
    Ok(0)
}
