//! Signed jobs.

use greenlit_app::jobs::{self, Exported};
use greenlit_app::views::job::{self, JobRow, JobView, Signed};
use greenlit_author::pipeline::Pipeline;
use greenlit_core::best_of::MOST_CANDIDATES;
use greenlit_core::playbook::Mark;
use greenlit_runs::best_of::{self, Contest};
use greenlit_runs::{launch, playbook, signing};
use greenlit_store::repositories;
use schemars::JsonSchema;
use serde::Deserialize;

use super::door::{Begun, attend};
use super::{Nothing, Page, Paging};
use crate::panel::call::Call;
use crate::panel::problem::{Problem, Result};
use crate::panel::route::Route;

pub fn routes() -> Vec<Route> {
    vec![
        Route::get("/jobs", "The signed jobs of every checkout", list),
        Route::get(
            "/repos/{repo}/jobs/{job}",
            "A job: its terms, schedule, figures and playbook",
            show,
        ),
        Route::change(
            "/repos/{repo}/jobs/{job}/sign",
            "Sign a job as its file is now. `If-Match` cannot be `*`",
            sign,
        ),
        Route::change("/repos/{repo}/jobs/{job}/run", "Start a run", run),
        Route::change(
            "/repos/{repo}/jobs/{job}/schedule",
            "Put a job on the schedule, pause it, resume it or take it off",
            schedule,
        ),
        Route::change(
            "/repos/{repo}/jobs/{job}/playbook",
            "Pin or drop an entry, or leave it to its evidence",
            mark,
        ),
        Route::change(
            "/repos/{repo}/jobs/{job}/export",
            "Write a job's bundle into a new folder of this machine",
            export,
        ),
    ]
}

async fn list(call: &Call, paging: Paging) -> Result<Page<JobRow>> {
    paging.of(job::all(call.profile()).await?)
}

/// The path's job.
async fn named(call: &Call) -> Result<Signed> {
    Signed::named(call.profile(), call.repo().await?, &call.param("job")?)?
        .ok_or_else(|| Problem::missing("job"))
}

async fn seen(call: &Call) -> Result<Signed> {
    let signed = named(call).await?;
    call.expect(&signed.version).map(|()| signed)
}

async fn show(call: &Call, _: Nothing) -> Result<JobView> {
    Ok(job::of(call.profile(), named(call).await?).await?)
}

async fn sign(call: &Call, _: Nothing) -> Result<JobView> {
    let Signed {
        repo,
        file,
        version,
        ..
    } = named(call).await?;
    call.expect_exactly(&version)?;
    let file = file?;
    file.check_hidden(&repo).await?;
    file.check_guards(&repo).await?;
    signing::calibrate(
        call.profile().as_owner()?,
        &repo,
        &file.job,
        call.controls(),
    )
    .await?;
    signing::sign(call.profile().as_owner()?, &repo, &file, None).await?;
    show(call, Nothing {}).await
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Starting {
    /// How many candidates share the budget. By default one.
    #[schemars(range(min = 1, max = 8))]
    best_of: Option<u8>,
}

async fn run(call: &Call, Starting { best_of }: Starting) -> Result<Begun> {
    let candidates = best_of.unwrap_or(1);
    if !(1..=MOST_CANDIDATES).contains(&candidates) {
        return Err(Problem::bad(format!(
            "`bestOf` must be from 1 to {MOST_CANDIDATES}"
        )));
    }
    let Signed {
        repo,
        file,
        version,
        ..
    } = seen(call).await?;
    let file = file?;
    let owner = call.profile().as_owner()?;
    let troubles = job::troubles_of(call.profile(), &repo, &file.job.name);
    let contest = Contest {
        candidates,
        waits_for_all: false,
    };
    troubles.forget();
    attend(call, async |controls| {
        let run = match candidates {
            1 => launch::run_file(call.profile(), repo.root(), &file.path, controls).await,
            _ => Box::pin(best_of::run(owner, &repo, &file, contest, controls)).await,
        };
        if let (Err(error), true) = (&run, call.has_answered()) {
            troubles.keep(version, error);
        }
        run
    })
    .await
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
enum Wanted {
    On,
    Paused,
    Off,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Scheduling {
    state: Wanted,
}

async fn schedule(call: &Call, Scheduling { state }: Scheduling) -> Result<JobView> {
    let profile = call.profile();
    let signed = seen(call).await?;
    let routine = signed.routine().cloned();
    let Signed { repo, file, .. } = signed;
    match (state, routine) {
        (Wanted::On, None) => {
            let repo = repositories::discover(profile, repo.root())
                .await?
                .outside_worktrees();
            greenlit_projects::schedule::add_routine(profile.as_owner()?, &repo, None, &file?)
                .await?;
        }
        (Wanted::On, Some(mut routine)) => {
            greenlit_projects::schedule::pause_routine(profile.as_owner()?, &mut routine, None)?
        }
        (Wanted::Paused, Some(mut routine)) => greenlit_projects::schedule::pause_routine(
            profile.as_owner()?,
            &mut routine,
            Some(greenlit_app::jobs::PAUSED_BY_HAND),
        )?,
        (Wanted::Off, Some(routine)) => {
            greenlit_projects::schedule::remove_routine(profile.as_owner()?, &routine)?
        }
        (_, None) => {
            return Err(Problem::refused(
                "the job is not on the schedule",
                "put it on first",
            ));
        }
    }
    show(call, Nothing {}).await
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Marking {
    entry: String,
    mark: Option<Mark>,
}

async fn mark(call: &Call, Marking { entry, mark }: Marking) -> Result<JobView> {
    let Signed { repo, grant, .. } = seen(call).await?;
    playbook::mark_entry(
        call.profile().as_owner()?,
        &repo,
        &grant.job.name,
        &entry,
        mark,
    )?;
    show(call, Nothing {}).await
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Workflow {
    Github,
    Gitea,
    Gitlab,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Exporting {
    /// From the checkout's root.
    folder: String,
    /// A CI to write a workflow file for.
    workflow: Option<Workflow>,
}

async fn export(call: &Call, Exporting { folder, workflow }: Exporting) -> Result<Exported> {
    let Signed { repo, file, .. } = seen(call).await?;
    let pipeline = workflow.map(|workflow| match workflow {
        Workflow::Github => Pipeline::GitHub,
        Workflow::Gitea => Pipeline::Gitea,
        Workflow::Gitlab => Pipeline::GitLab,
    });
    let dir = call.path(&folder, repo.root())?;
    jobs::export(
        call.profile().as_owner()?,
        &repo,
        &file?,
        &dir,
        None,
        pipeline,
    )
    .await
    .map_err(Problem::about_path)
}
