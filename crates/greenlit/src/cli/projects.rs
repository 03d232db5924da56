//! `project`: plans, their rounds, and proposals.

use std::path::Path;

use greenlit_author::propose;
use greenlit_core::text::{quoted, visible};
use greenlit_error::{Error, Result};
use greenlit_projects::project::{
    Directive, Drafts, News, PlanFile, Plans, Proposals, Report, Reports, RunOptions,
};
use greenlit_runs::workers;
use greenlit_store::repositories;
use greenlit_tasks::TaskService;
use greenlit_trust::{JobFile, grants};
use serde_json::json;

use super::args::Signing;
use super::job_args::Overrides;
use super::project_args::{Drafting, Going, Named, ProjectCommand, ProposalCommand, Words};
use super::view::live::Live;
use super::view::project;
use super::{Context, jobs, refused, tasks, view};

const GOAL: &str = "Do the one item of the project that you are given.";

pub async fn project(context: &Context, command: ProjectCommand) -> Result<u8> {
    match command {
        ProjectCommand::Check { plan } => check_plan(context, &plan).await,
        ProjectCommand::Sign { plan, signing } => sign_plan(context, &plan, &signing).await,
        ProjectCommand::Run(going) => run_project(context, going, false).await,
        ProjectCommand::Resume(going) => run_project(context, going, true).await,
        ProjectCommand::Status(Named { name }) => {
            let report = tasks::with_tasks(context, async |service| {
                greenlit_projects::project::status(&service, name.as_deref()).await
            })
            .await?;
            context
                .out
                .result(&project::describe(&report), &report.to_json());
            Ok(report.error.map_or(0, |error| error.class().1))
        }
        ProjectCommand::Next(Named { name }) => {
            let Report { next, error, .. } = tasks::with_tasks(context, async |service| {
                greenlit_projects::project::status(&service, name.as_deref()).await
            })
            .await?;
            error.map_or(Ok(()), Err)?;
            context.out.result(&project::next(&next), &next);
            Ok(0)
        }
        ProjectCommand::List => {
            let reports =
                tasks::with_tasks(context, async |service| Reports::of(&service).all()).await?;
            context.out.result(
                &project::list(&reports),
                &reports.iter().map(Report::to_json).collect::<Vec<_>>(),
            );
            Ok(0)
        }
        ProjectCommand::Halt(it) => order(context, it.project, Directive::Halt, it.words).await,
        ProjectCommand::Ack(it) => order(context, it.project, Directive::Ack, it.words).await,
        ProjectCommand::AcceptPartial(it) => {
            order(context, it.project, Directive::AcceptPartial, it.words).await
        }
        ProjectCommand::Abandon(it) => {
            order(context, it.project, Directive::Abandon, it.words).await
        }
        ProjectCommand::Skip {
            project,
            item,
            words,
        } => order(context, project, Directive::Skip(item), words).await,
        ProjectCommand::Retry {
            project,
            item,
            words,
        } => order(context, project, Directive::Retry(item), words).await,
        ProjectCommand::Plan {
            goal,
            signing,
            drafting,
        } => draft(context, Source::Goal(&goal, &signing), drafting).await,
        ProjectCommand::Import { label, drafting } => {
            draft(context, Source::Label(&label), drafting).await
        }
        ProjectCommand::Propose { job } => {
            let new = tasks::with_tasks(context, async |service| {
                Proposals::of(&service)
                    .ask(context.profile.as_owner()?, &job)
                    .await
            })
            .await?;
            context.out.result(
                &project::proposals(&new, "The worker has nothing new to propose."),
                &new,
            );
            Ok(0)
        }
        ProjectCommand::Proposals { command, all } => proposals(context, command, all).await,
    }
}

fn tell(context: &Context, news: News<'_>) {
    match news {
        News::Undelivered(delivery) => super::channels::undelivered(context, delivery),
        news => context.out.say(&project::news(&news)),
    }
}

async fn check_plan(context: &Context, path: &Path) -> Result<u8> {
    match async {
        Plans::of(&tasks::quiet_tasks(context).await?)
            .outlook(&PlanFile::load(path)?)
            .await
    }
    .await
    {
        Ok(outlook) => {
            let mut json = outlook.report.to_json();
            json.as_object_mut().map(|json| json.shift_remove("next"));
            view::extend(
                &mut json,
                json!({ "valid": true, "estimate": outlook.estimate, "stages": outlook.stages, "warnings": outlook.warnings }),
            );
            context.out.result(&project::outlook(&outlook), &json);
            Ok(0)
        }
        Err(error) => Ok(jobs::invalid(context.out, &error)),
    }
}

async fn sign_plan(context: &Context, path: &Path, signing: &Signing) -> Result<u8> {
    let file = PlanFile::load(path)?;
    let service = tasks::quiet_tasks(context).await?;
    let outlook = Plans::of(&service).outlook(&file).await?;
    context.out.say(&view::grant::describe(
        &file.job,
        service.inputs.repo.root(),
        None,
        &context.profile.variables,
    ));
    context.out.say(&project::outlook(&outlook));
    if let Some(earlier) = &outlook.earlier {
        let drift = greenlit_projects::project::drift(
            &service,
            &Reports::of(&service).report(&file.plan.id)?.progress,
        )
        .await
        .ok()
        .flatten();
        context
            .out
            .say(&project::changes(earlier, &file, drift.as_ref()));
    }
    jobs::confirm(context, signing).await?;
    jobs::calibrate(
        context,
        &repositories::open(&context.profile, &context.dir).await?,
        &file.job.job,
    )
    .await?;
    let report = Plans::of(&service)
        .sign(context.profile.as_owner()?, &file, signing.key.as_deref())
        .await?;
    let mut json = report.to_json();
    json["signer"] = json!(report.progress.project.signed.signer);
    context.out.result(
        &format!(
            "Signed with {}.\n{}",
            report.progress.project.signed.signer,
            project::next(&report.next)
        ),
        &json,
    );
    Ok(0)
}

async fn run_project(
    context: &Context,
    Going { project, now, stay }: Going,
    resumes: bool,
) -> Result<u8> {
    let presence = greenlit_tasks::Presence::new(&context.profile).await?;
    let options = RunOptions {
        resumes,
        now,
        stay,
        hurries: false,
    };
    let on_change = |task: &_, change: &_| context.out.say(&project::change(task, change));
    let (report, drift) = context
        .live_as(&Live::of_many(context.out), async |controls| {
            let service =
                greenlit_tasks::TaskService::open(&context.profile, &context.dir, controls)
                    .await?
                    .with_presence(&presence)
                    .with_listener(&on_change);
            let report = greenlit_projects::project::run(
                &service,
                context.profile.as_owner()?,
                project.name.as_deref(),
                options,
                &|news| tell(context, news),
            )
            .await?;
            let is_held = report
                .progress
                .project
                .stop
                .as_ref()
                .is_some_and(|stop| !stop.evidence.is_empty());
            let drift = if is_held {
                greenlit_projects::project::drift(&service, &report.progress)
                    .await
                    .ok()
                    .flatten()
            } else {
                None
            };
            Ok((report, drift))
        })
        .await?;
    drift
        .iter()
        .for_each(|drift| context.out.say(&project::drift(drift)));
    context.out.result(
        &format!("\n{}", project::describe(&report)),
        &report.to_json(),
    );
    Ok(report.exit_code())
}

async fn order(
    context: &Context,
    Named { name }: Named,
    order: Directive,
    Words {
        message,
        if_version,
    }: Words,
) -> Result<u8> {
    let words = message.unwrap_or_default();
    let report = tasks::with_tasks(context, async |service| {
        greenlit_projects::project::direct(
            &service,
            context.profile.as_owner()?,
            name.as_deref(),
            order,
            &words,
            if_version,
            &|news| tell(context, news),
        )
        .await
    })
    .await?;
    context
        .out
        .result(&project::describe(&report), &report.to_json());
    Ok(0)
}

/// The job that is named, or else one that is proposed.
pub async fn job_like(
    context: &Context,
    file: Option<&Path>,
    overrides: Overrides,
    goal: &str,
) -> Result<JobFile> {
    match file {
        Some(_) if overrides != Overrides::default() => {
            refused("options cannot change a job file", "edit the file")
        }
        Some(file) => JobFile::load(&context.dir.join(file)),
        None => {
            propose::propose(
                &context.profile,
                &repositories::open(&context.profile, &context.dir).await?,
                &context.dir,
                &super::goal::wishes(&context.profile, goal.into(), overrides)?,
            )
            .await
        }
    }
}

/// From the issues that have a label, or else from a goal, for which the job must be signed.
async fn draft(
    context: &Context,
    source: Source<'_>,
    Drafting {
        out,
        job,
        overrides,
    }: Drafting,
) -> Result<u8> {
    Drafts::of(&tasks::quiet_tasks(context).await?)
        .free_for_plan(context.profile.as_owner()?, &out)?;
    let job = job_like(context, job.as_deref(), overrides, GOAL).await?;
    let repo = repositories::open(&context.profile, &context.dir).await?;
    if let (Source::Goal(_, signing), Err(Error::Unapproved { .. })) =
        (source, grants::verify(&context.profile.home, &repo, &job))
    {
        workers::check_worker(&context.profile, &job.job)?;
        jobs::ask_and_sign(context, &repo, &job, signing).await?;
    }
    let write = async |service: TaskService<'_>| match source {
        Source::Goal(goal, _) => {
            Plans::of(&service)
                .outlook(
                    &Drafts::of(&service)
                        .draft_plan(context.profile.as_owner()?, goal, &job, &out)
                        .await?,
                )
                .await
        }
        Source::Label(label) => {
            Plans::of(&service)
                .outlook(
                    &Drafts::of(&service)
                        .import_issues(context.profile.as_owner()?, label, &job, &out)
                        .await?,
                )
                .await
        }
    };
    let outlook = tasks::with_tasks(context, write).await?;
    let text = format!(
        "{}\nRead and edit {1}, and then: greenlit project sign {1}",
        project::outlook(&outlook),
        quoted(&out)
    );
    context.out.result(&text, &outlook.report.to_json());
    Ok(0)
}

async fn proposals(context: &Context, command: Option<ProposalCommand>, all: bool) -> Result<u8> {
    let service = tasks::quiet_tasks(context).await?;
    let (decided, text) = match command {
        None => {
            let mut proposals = Proposals::of(&service).all()?;
            proposals.retain(|proposal| all || proposal.is_pending());
            context.out.result(
                &project::proposals(
                    &proposals,
                    "No proposal waits. Ask for some: greenlit project propose JOB",
                ),
                &proposals,
            );
            return Ok(0);
        }
        Some(ProposalCommand::Accept { id, into, message }) => {
            let text = format!(
                "It is in {0}. Sign that: greenlit project sign {0}",
                quoted(&into)
            );
            (
                Proposals::of(&service).decide(
                    context.profile.as_owner()?,
                    &id,
                    Some(&into),
                    &message.unwrap_or_default(),
                )?,
                text,
            )
        }
        Some(ProposalCommand::Reject { id, message }) => (
            Proposals::of(&service).decide(context.profile.as_owner()?, &id, None, &message)?,
            "It is rejected, and the next cycle's worker is told why.".into(),
        ),
    };
    context.out.result(&visible(&text), &decided);
    Ok(0)
}

#[derive(Clone, Copy)]
enum Source<'a> {
    Goal(&'a str, &'a Signing),
    Label(&'a str),
}
