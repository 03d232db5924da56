//! `task`, `accept --pr` and `ladder`: the commands that answer with envelopes.

use std::time::Duration;

use greenlit_core::ids::RunId;
use greenlit_core::money::Usd;
use greenlit_core::task::{Code, Verb};
use greenlit_core::text::visible_name;
use greenlit_error::{Error, Result};
use greenlit_tasks::{Envelope, Presence, TaskService, View};
use serde_json::json;

use super::Context;
use super::task_args::{LadderCommand, TaskCommand, VerbCall};
use super::view::task as view;

const MERGE_PATIENCE: Duration = Duration::from_mins(30);

/// Shows runs and changes of state as they happen.
pub async fn with_tasks<T>(
    context: &Context,
    work: impl AsyncFnOnce(TaskService<'_>) -> Result<T>,
) -> Result<T> {
    let out = context.out;
    let tell = |task: &_, change: &_| out.say(&view::change(task, change));
    context
        .live(async |controls| {
            let service =
                greenlit_tasks::TaskService::open(&context.profile, &context.dir, controls)
                    .await?
                    .with_listener(&tell);
            work(service).await
        })
        .await
}

/// For a command that runs nothing. `with_tasks` would keep Ctrl-C from ending it at a question.
pub async fn quiet_tasks(context: &Context) -> Result<TaskService<'_>> {
    greenlit_tasks::TaskService::open(&context.profile, &context.dir, context.quiet()).await
}

/// For a command whose claims last only as long as it does.
async fn present(
    context: &Context,
    work: impl AsyncFnOnce(&TaskService<'_>) -> Envelope,
) -> Result<Envelope> {
    let presence = Presence::new(&context.profile).await?;
    with_tasks(context, async |service| {
        Ok(work(&service.with_presence(&presence)).await)
    })
    .await
}

/// So that a slow CI is not silence.
async fn pulse(context: &Context, service: &TaskService<'_>) -> std::convert::Infallible {
    loop {
        tokio::time::sleep(Duration::from_mins(1)).await;
        for id in service.holdups.with_code(Code::CiPending) {
            context.out.say(&format!("Task {id} still waits for CI."));
        }
    }
}

fn answer(context: &Context, envelope: Result<Envelope>, is_whole: bool) -> Result<u8> {
    let envelope = envelope.unwrap_or_else(Envelope::failed);
    let text = view::describe(&envelope, is_whole);
    if envelope.error.is_some() {
        context.out.say(&text);
        context.out.json(&envelope.to_json());
    } else {
        context.out.result(&text, &envelope.to_json());
    }
    Ok(envelope.exit_code())
}

pub async fn task(context: &Context, command: TaskCommand) -> Result<u8> {
    match command {
        TaskCommand::Verb(VerbCall { verb, task, args }) => {
            let envelope = with_tasks(context, async |service| {
                Ok(match verb {
                    Some(verb) => {
                        let answer = service
                            .call(verb.row().name, &task.unwrap_or_default(), args)
                            .await;
                        let tell = |why: &Error| {
                            context.out.say(&visible_name(&format!("The merge is ordered, and waits: {why}. Ctrl-C leaves it to `serve` or `task run`.")))
                        };
                        match verb {
                            Verb::Approve => service.see_merged(answer, MERGE_PATIENCE, tell).await,
                            _ => answer,
                        }
                    }
                    None => service.new_task(task.as_deref(), args).await,
                })
            });
            answer(
                context,
                envelope.await,
                matches!(verb, Some(Verb::Status | Verb::Claim)),
            )
        }
        TaskCommand::Run { name, budget, wait } => {
            let budget = budget.and_then(Usd::from_dollars);
            let patience = Duration::from_mins(wait.into());
            answer(
                context,
                present(context, async |service| {
                    tokio::select! {
                        answer = service.run(&name, budget, patience) => answer,
                        never = pulse(context, service) => match never {},
                    }
                })
                .await,
                true,
            )
        }
        TaskCommand::List { all } => {
            let tasks = with_tasks(context, async |service| service.list(all)).await?;
            context.out.result(
                &view::list(&tasks),
                &tasks.iter().map(View::summary).collect::<Vec<_>>(),
            );
            Ok(0)
        }
        TaskCommand::Refusals { limit } => {
            let refusals = with_tasks(context, async |service| {
                service.agents.refusals(context.profile.as_owner()?, limit)
            })
            .await?;
            context.out.result(&view::refusals(&refusals), &refusals);
            Ok(0)
        }
    }
}

pub async fn accept_as_task(context: &Context, id: &RunId, message: Option<&str>) -> Result<u8> {
    answer(
        context,
        present(context, async |service| service.adopt(id, message).await).await,
        false,
    )
}

pub async fn ladder(context: &Context, command: Option<LadderCommand>) -> Result<u8> {
    let (ladder, steps) = with_tasks(context, async |mut service| {
        let steps = match command {
            None => None,
            Some(LadderCommand::Set { rungs, job }) => service
                .settings
                .set_ladder(context.profile.as_owner()?, rungs, &job)
                .await
                .map(|()| None)?,
            Some(LadderCommand::Unset) => service
                .settings
                .unset_ladder(context.profile.as_owner()?)
                .await
                .map(|()| None)?,
            Some(LadderCommand::Sync) => Some(service.ladder.sync().await?),
            Some(LadderCommand::Promote { rung }) => {
                Some(service.ladder.promote(rung.as_deref()).await?)
            }
        };
        service.reload()?;
        Ok((service.inputs.team.ladder.clone(), steps))
    })
    .await?;
    let rungs = ladder.as_ref().map_or(&[][..], |ladder| &ladder.rungs);
    let text = match steps.as_deref() {
        None if rungs.is_empty() => {
            "There is no ladder. Set one: greenlit ladder set main staging prod --job JOB".into()
        }
        None => visible_name(&format!(
            "{} (work goes into {})",
            rungs.join(" < "),
            rungs[0]
        )),
        Some([]) => "There is nothing to carry.".into(),
        Some(steps) => steps
            .iter()
            .map(|step| view::describe(step, false))
            .collect::<Vec<_>>()
            .join("\n"),
    };
    let steps = steps.unwrap_or_default();
    let job = ladder.as_ref().map(|ladder| ladder.job.to_string_lossy());
    context.out.result(
        &text,
        &json!({ "rungs": rungs, "job": job, "steps": steps.iter().map(Envelope::to_json).collect::<Vec<_>>() }),
    );
    Ok(steps.last().map_or(0, Envelope::exit_code))
}
