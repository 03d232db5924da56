//! The door: the evidence that is not in the journal, and the decisions.

use greenlit_app::door::{self, Choice, Quarantined};
use greenlit_app::troubles::Troubles;
use greenlit_app::views::run::{RunView, version_now};
use greenlit_app::views::task::TaskView;
use greenlit_core::event::{Entry, Event};
use greenlit_core::ids::RunId;
use greenlit_core::state::RunState;
use greenlit_core::words;
use greenlit_error::Error;
use greenlit_runs::{Controls, calls, digests, signing};
use greenlit_store::{Run, records, repositories};
use greenlit_tasks::{Presence, TaskService};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Nothing, Words, runs, tasks};
use crate::panel::call::Call;
use crate::panel::lock;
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
        Route::change(
            "/runs/{run}/accept",
            "Bring a green run onto the branch that is checked out",
            async |call: &Call, wording: Wording| {
                let message = wording.own(call).await?;
                let message = message.as_deref();
                decide(call, Choice::Accept { dir: None, message }).await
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
    call.expect(&version_now(call.profile(), &run).await)
        .map(|()| run.id().clone())
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Wording {
    /// For the commit, in place of the worker's.
    message: Option<String>,
}

impl Wording {
    async fn own(self, call: &Call) -> Result<Option<String>> {
        Ok(door::own_message(call.profile(), &runs::named(call)?, self.message).await?)
    }
}

/// For as long as it lasts, every page shows that a decision is being carried out.
struct Deciding<'a>(&'a Call, &'a RunId);

impl Deciding<'_> {
    fn is(&self, doing: String) {
        lock(&self.0.app.deciding).insert(self.1.clone(), doing);
        self.0.app.changed();
    }
}

impl Drop for Deciding<'_> {
    fn drop(&mut self) {
        lock(&self.0.app.deciding).remove(self.1);
    }
}

/// Keeps what went wrong for a later look, unless the journal says it.
async fn keep(call: &Call, id: &RunId, error: &Error) {
    let profile = call.profile();
    if let Ok(run) = records::show(&profile.home, id)
        && (run.state.unlanded.is_none() || call.has_answered())
    {
        Troubles::of(&profile.home, id).keep(version_now(profile, &run).await, error);
    }
}

/// Gives the run that then stands at the door, which is a new one where the work had to be judged anew.
async fn decide(call: &Call, choice: Choice<'_>) -> Result<RunView> {
    let id = &seen(call).await?;
    Troubles::of(&call.profile().home, id).forget();
    let deciding = Deciding(call, id);
    let app = &*call.app;
    match choice {
        Choice::Accept { .. } => deciding.is("accepting".into()),
        Choice::Approve => deciding.is("judging it again".into()),
        _ => {}
    }
    let observer = |entry: &Entry, state: &RunState| {
        words::doing(&entry.event, state)
            .into_iter()
            .for_each(|doing| deciding.is(doing))
    };
    let controls = Controls {
        observer: &observer,
        ..app.controls()
    };
    let decided = door::decide(app.profile.as_owner()?, id, choice, controls).await;
    drop(deciding);
    if let Err(error @ (Error::Red { .. } | Error::Stopped { .. })) = &decided {
        keep(call, id, error).await;
    }
    runs::view(call, decided?.id()).await
}

/// For a choice that has a worker go on.
async fn go_on(call: &Call, id: &RunId, choice: Choice<'_>) -> Result<Begun> {
    let owner = call.profile().as_owner()?;
    attend(call, async |controls| {
        let run = door::decide(owner, id, choice, controls).await;
        if let (Err(error), true) = (&run, call.has_answered()) {
            keep(call, id, error).await;
        }
        run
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

async fn open_pr(call: &Call, wording: Wording) -> Result<TaskView> {
    let id = &seen(call).await?;
    let message = wording.own(call).await?;
    let profile = call.profile();
    let repo =
        repositories::of_run(profile, &records::show(&profile.home, id)?.state.request).await?;
    let presence = Presence::new(profile).await?;
    let mut service = TaskService::open(profile, repo.root(), call.controls()).await?;
    service.settings.find_forge(profile.as_owner()?).await?;
    service.reload()?;
    let service = service.with_presence(&presence);
    let deciding = Deciding(call, id);
    deciding.is("opening its pull request".into());
    tasks::answer(call, &service, &service.adopt(id, message.as_deref()).await)
}

async fn quarantine(call: &Call, _: Nothing) -> Result<Begun> {
    let run = runs::named(call)?;
    let profile = call.profile();
    call.expect_exactly(&version_now(call.profile(), &run).await)?;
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
