//! The door: the evidence that is not in the journal, and the decisions.

use greenlit_app::door::{self, Choice, Quarantined};
use greenlit_app::run_view;
use greenlit_app::run_view::RunView;
use greenlit_core::event::{Entry, Event};
use greenlit_core::ids::RunId;
use greenlit_core::state::RunState;
use greenlit_runs::{Controls, calls, digests, signing};
use greenlit_store::{Run, records, repositories};
use greenlit_tasks::Presence;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::tasks::TaskView;
use super::{Nothing, Words, runs, tasks};
use crate::panel::call::Call;
use crate::panel::problem::Result;
use crate::panel::route::Route;

pub fn routes() -> Vec<Route> {
    let verb = |path, does, choice| {
        Route::change(path, does, async move |call: &Call, _: Nothing| {
            decide(call, choice).await
        })
    };
    vec![
        Route::get(
            "/runs/{run}/door",
            "A run's receipt, its documents, and its rubrics' quotes in context",
            async |call: &Call, _: Nothing| {
                Ok(door::evidence(call.profile(), &runs::named(call)?).await)
            },
        ),
        verb(
            "/runs/{run}/accept",
            "Bring a green run onto the branch that is checked out",
            Choice::Accept {
                dir: None,
                message: None,
            },
        ),
        Route::change(
            "/runs/{run}/open-pr",
            "Make a green run a task with an open pull request",
            open_pr,
        ),
        verb(
            "/runs/{run}/approve",
            "Allow a run's protected changes and findings",
            Choice::Approve,
        ),
        Route::change(
            "/runs/{run}/quarantine",
            "Sign the job again with the run's unstable tests set aside",
            quarantine,
        ),
        Route::change(
            "/runs/{run}/resume",
            "Go on from where it stopped",
            async |call: &Call, _: Nothing| go_on(call, &seen(call).await?, Choice::Resume).await,
        ),
        Route::change(
            "/runs/{run}/rerun",
            "Start a new run from this one's work, with feedback",
            async |call: &Call, words: Words| {
                go_on(
                    call,
                    &seen(call).await?,
                    Choice::Rerun {
                        feedback: &words.message,
                    },
                )
                .await
            },
        ),
        verb("/runs/{run}/pause", "Decide later", Choice::Pause),
        Route::change(
            "/runs/{run}/reject",
            "Discard a run, with a reason",
            async |call: &Call, words: Words| {
                decide(
                    call,
                    Choice::Reject {
                        reason: &words.message,
                    },
                )
                .await
            },
        ),
        verb(
            "/runs/{run}/halt",
            "Stop a run, whichever process has it",
            Choice::Halt,
        ),
        Route::change(
            "/runs/{run}/consent",
            "Allow or deny the call that a run waits with",
            consent,
        ),
    ]
}

/// The path's run, provided that it is as the caller saw it.
async fn seen(call: &Call) -> Result<RunId> {
    let run = runs::named(call)?;
    call.expect(&run_view::version_now(call.profile(), &run).await)
        .map(|()| run.id().clone())
}

async fn decide(call: &Call, choice: Choice<'_>) -> Result<RunView> {
    door::decide(
        call.profile().as_owner()?,
        &seen(call).await?,
        choice,
        call.controls(),
    )
    .await?;
    runs::show(call, Nothing {}).await
}

/// For a choice that has a worker go on.
async fn go_on(call: &Call, id: &RunId, choice: Choice<'_>) -> Result<Begun> {
    let owner = call.profile().as_owner()?;
    attend(call, async |controls| {
        door::decide(owner, id, choice, controls).await
    })
    .await
}

#[derive(Serialize, JsonSchema)]
pub struct Begun {
    run: RunId,
}

/// Answers once the run has begun, and stays with it to its end.
pub async fn attend(
    call: &Call,
    run: impl AsyncFnOnce(Controls<'_>) -> greenlit_error::Result<Run>,
) -> Result<Begun> {
    let _permit = call.lasting()?;
    let observer = |entry: &Entry, state: &RunState| {
        if matches!(entry.event, Event::Started { .. } | Event::Resumed) {
            call.answer_now(Begun {
                run: state.request.run.clone(),
            });
        }
    };
    let run = run(Controls {
        observer: &observer,
        ..call.controls()
    })
    .await?;
    call.app.changed();
    call.app
        .halt
        .run_until_cancelled(digests::deliver(call.profile()))
        .await
        .transpose()?;
    Ok(Begun {
        run: run.id().clone(),
    })
}

async fn open_pr(call: &Call, _: Nothing) -> Result<TaskView> {
    let id = seen(call).await?;
    let profile = call.profile();
    let repo =
        repositories::of_run(profile, &records::show(&profile.home, &id)?.state.request).await?;
    let presence = Presence::new(profile).await?;
    tasks::answer(
        &greenlit_tasks::TaskService::open(profile, repo.root(), call.controls())
            .await?
            .with_presence(&presence)
            .adopt(&id, None)
            .await,
    )
}

async fn quarantine(call: &Call, _: Nothing) -> Result<Begun> {
    let run = runs::named(call)?;
    let profile = call.profile();
    call.expect_exactly(&run_view::version_now(call.profile(), &run).await)?;
    let owner = profile.as_owner()?;
    match door::quarantine(owner, run.id(), async |repo, file| {
        signing::sign(owner, repo, file, None).await
    })
    .await?
    {
        Quarantined::CanGoOn => go_on(call, run.id(), Choice::Resume).await,
        Quarantined::Ended(run) => Ok(Begun {
            run: run.id().clone(),
        }),
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Consent {
    /// Its number.
    call: u32,
    allow: bool,
    /// Why not.
    #[serde(default)]
    message: String,
}

async fn consent(call: &Call, given: Consent) -> Result<RunView> {
    let denial = (!given.allow).then_some(&*given.message);
    calls::answer(
        call.profile().as_owner()?,
        &seen(call).await?,
        given.call as usize,
        denial,
    )?;
    runs::show(call, Nothing {}).await
}
