//! `job`, `budget` and `service`: work that goes on without being asked for.

use std::path::Path;

use greenlit_app::service;
use greenlit_app::service::Manager;
use greenlit_core::money::Usd;
use greenlit_core::text;
use greenlit_core::text::{quoted, visible_name};
use greenlit_error::{Error, Result};
use greenlit_fs::At;
use greenlit_git::Repo;
use greenlit_projects::schedule::Forged;
use greenlit_store::routines::Routine;
use greenlit_store::{caps, repositories, routines};
use greenlit_trust::{JobFile, grants};
use jiff::Timestamp;
use serde_json::{Value, json};

use super::routine_args::{
    self as args, AddArgs, BudgetCommand, JobCommand, JobName, ServiceCommand,
};
use super::view::{list, local};
use super::{Context, config, jobs};

fn to_json(routine: &Routine) -> Value {
    let course = &routine.course;
    json!({
        "job": routine.name(), "file": routine.file.to_string_lossy(), "repo": routine.place(), "folder": routine.root.to_string_lossy(),
        "cadence": routine.job.document()["cadence"], "next": routine.next(), "run": course.run, "skippedSince": course.skipped,
        "failures": course.failures, "paused": course.paused, "last": course.last, "task": course.proposal.as_ref().map(|proposal| &proposal.task),
    })
}

fn addresses_in(file: &Path) -> Result<Vec<String>> {
    let text = encoding_rs::UTF_8
        .decode(&std::fs::read(file).at(file)?)
        .0
        .into_owned();
    let lines: Vec<String> = text
        .lines()
        .map(str::trim)
        .filter(|line| !line.is_empty() && !line.starts_with('#'))
        .map(str::to_owned)
        .collect();
    match lines.iter().find(|line| line.contains(char::is_whitespace)) {
        None if !lines.is_empty() => Ok(lines),
        odd => Err(Error::refused(
            format!(
                "{}: {}",
                file.display(),
                odd.map_or("it has no address".into(), |line| format!(
                    "`{line}` is not an address"
                ))
            ),
            "give one on each line; # starts a comment",
        )),
    }
}

/// A job's name, where the word is that or the path of its file.
pub fn job_named(word: &str) -> Result<greenlit_core::ids::JobName> {
    match Path::new(word).is_file() {
        true => Ok(JobFile::load(word.as_ref())?.job.name),
        false => word.parse().map_err(|_| {
            Error::refused(
                format!("`{word}` is neither a job's name nor its file"),
                "name one",
            )
        }),
    }
}

pub async fn job(context: &Context, command: Option<JobCommand>) -> Result<u8> {
    let named = |JobName { job, repo }: &JobName| {
        greenlit_projects::schedule::routines_named(
            &context.profile,
            &job_named(job)?,
            repo.as_deref(),
        )
    };
    let pause = |name: &JobName, why| {
        named(name)?.iter_mut().try_for_each(|routine| {
            greenlit_projects::schedule::pause_routine(context.profile.as_owner()?, routine, why)
        })
    };
    match command {
        None | Some(JobCommand::List) => {}
        Some(JobCommand::Add(add)) => add_job(context, add).await?,
        Some(JobCommand::Remove(name)) => named(&name)?.iter().try_for_each(|routine| {
            greenlit_projects::schedule::remove_routine(context.profile.as_owner()?, routine)
        })?,
        Some(JobCommand::Pause(name)) => pause(&name, Some(greenlit_app::jobs::PAUSED_BY_HAND))?,
        Some(JobCommand::Resume(name)) => pause(&name, None)?,
    }
    let routines = routines::all(&context.profile.home)?;
    let row = |routine: &Routine| {
        let next = match (routine.next(), &routine.course) {
            (None, _) => "paused".into(),
            (_, course) if course.run.is_some() => "under way".into(),
            (_, course) if course.skipped.is_some() => "when the caps allow".into(),
            _ if routine.job.issue_label.is_some() => "at the next issue".into(),
            (Some(next), _) if next <= Timestamp::now() => "now".into(),
            (Some(next), _) => local(next),
        };
        let cadence = routine.job.cadence.as_ref().map_or_else(
            || {
                format!(
                    "label {}",
                    routine.job.issue_label.as_deref().unwrap_or_default()
                )
            },
            ToString::to_string,
        );
        let last = text::one_line(routine.course.last.as_deref().unwrap_or("-"), 100);
        vec![
            routine.name().to_string(),
            visible_name(&routine.place()),
            visible_name(&cadence),
            next,
            last,
        ]
    };
    let text = match routines.is_empty() {
        true => "No job is registered. Add one: greenlit job add JOB".into(),
        false => list::columns(
            &["JOB", "REPOSITORY", "CADENCE", "NEXT (LOCAL TIME)", "LAST"],
            routines.iter().map(row),
        ),
    };
    context
        .out
        .result(&text, &routines.iter().map(to_json).collect::<Vec<_>>());
    Ok(0)
}

/// Nothing is registered unless every repository can be.
async fn add_job(
    context: &Context,
    AddArgs {
        job,
        mut repo,
        repos,
        kind,
        api,
        token_env,
        login,
        signing,
    }: AddArgs,
) -> Result<()> {
    let profile = &context.profile;
    let file = JobFile::load(&job)?;
    greenlit_projects::schedule::check_schedulable(&file)?;
    repo.extend(
        repos
            .as_deref()
            .map(addresses_in)
            .transpose()?
            .unwrap_or_default(),
    );
    let mut forged = Forged {
        kind,
        api,
        token_env,
        token: None,
    };
    forged.check(&repo, login)?;
    forged.token = login
        .then(|| config::read_secret("Token").at("stdin"))
        .transpose()?;
    let mut places: Vec<(Repo, Option<String>)> = Vec::new();
    for address in &repo {
        let (clone, url) = greenlit_projects::schedule::clone_of(
            profile.as_owner()?,
            address,
            &forged,
            context.quiet(),
        )
        .await?;
        places.push((clone, Some(url)));
    }
    let here = repositories::discover(profile, &context.dir).await;
    let known: Vec<Routine> = routines::all(&profile.home)?
        .into_iter()
        .filter(|old| {
            job.canonicalize().is_ok_and(|path| path == old.file) && *old.name() == file.job.name
        })
        .collect();
    // After an edit, this command is how the job is signed again, from wherever the user happens to
    // be.
    let is_edited = known.iter().any(|old| old.job.hash() != file.job.hash());
    if repo.is_empty()
        && (known.is_empty()
            || here
                .as_ref()
                .is_ok_and(|here| !is_edited || grants::verify(&profile.home, here, &file).is_ok()))
    {
        places.push((here?.outside_worktrees(), None));
    }
    // A new signature replaces the one that the others count on.
    for old in known.into_iter().filter(|old| old.root.exists()) {
        let old = (repositories::open(profile, &old.root).await?, old.url);
        places.extend(
            (places.iter().all(|(new, _)| new.id() != old.0.id())
                && (repo.is_empty() || grants::verify(&profile.home, &old.0, &file).is_err()))
            .then_some(old),
        );
    }
    let unsigned: Vec<_> = places
        .iter()
        .filter(|(repo, _)| grants::verify(&profile.home, repo, &file).is_err())
        .collect();
    if let [(first, _), others @ ..] = &unsigned[..] {
        let names: String = unsigned
            .iter()
            .map(|(repo, url)| {
                format!(
                    "  {}\n",
                    visible_name(url.as_deref().unwrap_or(&repo.root().to_string_lossy()))
                )
            })
            .collect();
        context.out.say(&format!(
            "It is to run unattended, and open pull requests, in:\n{names} "
        ));
        jobs::ask_and_sign(context, first, &file, &signing).await?;
        others
            .iter()
            .try_for_each(|(repo, _)| grants::extend(profile.as_owner()?, repo, &file).map(drop))?;
        // The key may be another than the one that the rest count on.
        for old in routines::all(&profile.home)?.iter().filter(|old| {
            job.canonicalize().is_ok_and(|path| path == old.file) && old.root.exists()
        }) {
            grants::extend(
                profile.as_owner()?,
                &repositories::open(profile, &old.root).await?,
                &file,
            )?;
        }
    }
    for (repo, url) in places {
        greenlit_projects::schedule::add_routine(profile.as_owner()?, &repo, url, &file).await?;
    }
    for period in caps::budget(profile.as_owner()?, |_| {})?
        .iter()
        .filter(|period| period.cap.is_some_and(|cap| cap < file.job.budget))
    {
        context.out.say(&format!(
            "Its budget is above the {} cap, so it will never start.",
            period.name
        ));
    }
    context
        .out
        .say("It runs while `greenlit serve` does (see `greenlit service install`), or with each `greenlit tick`.\n ");
    Ok(())
}

pub fn budget(context: &Context, command: Option<BudgetCommand>) -> Result<u8> {
    let periods = caps::budget(context.profile.as_owner()?, |caps| {
        if let Some(BudgetCommand::Set { daily, monthly }) = command {
            caps.daily_micro_usd = daily.map_or(caps.daily_micro_usd, |cap| cap.0);
            caps.monthly_micro_usd = monthly.map_or(caps.monthly_micro_usd, |cap| cap.0);
        }
    })?;
    let rows = periods.iter().map(|period| {
        vec![
            period.name.into(),
            period.cap.map_or("none".into(), |cap| cap.to_string()),
            period.used.to_string(),
        ]
    });
    let json = periods.iter().map(|period| {
        (
            period.name.to_owned(),
            json!({ "capUsd": period.cap.map(Usd::dollars), "usedUsd": period.used.dollars() }),
        )
    });
    let table = list::columns(&["", "CAP", "SPENT OR SET ASIDE"], rows);
    let text = format!(
        "{}\nA run counts as its whole budget while it goes on, and where its cost is unknown.",
        table.trim_end()
    );
    context.out.result(&text, &json.collect::<Value>());
    Ok(0)
}

pub fn service(
    context: &Context,
    ServiceCommand::Install { manager }: ServiceCommand,
) -> Result<u8> {
    let is_launchd = manager.map_or(cfg!(target_os = "macos"), |manager| {
        matches!(manager, args::Manager::Launchd)
    });
    let service = service::install(
        context.profile.as_owner()?,
        if is_launchd {
            Manager::Launchd
        } else {
            Manager::Systemd
        },
    )?;
    let file = quoted(&service.file);
    let variables = quoted(&service.variables);
    let commands = text::indent(&service.commands.join("\n"), "  ");
    let text = format!(
        "Wrote {file}\nPut API keys, and the variables that your jobs name, in {variables}\nThen start it:\n{commands}"
    );
    context.out.result(&text, &json!({ "file": service.file.to_string_lossy(), "variables": service.variables.to_string_lossy(), "commands": service.commands }));
    Ok(0)
}
