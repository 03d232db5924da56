//! The door: the evidence that is not in the journal, and the decisions.

use greenlit_core::event::{Entry, Event};
use greenlit_core::ids::{Digest, ObjectId, RunId};
use greenlit_core::state::RunState;
use greenlit_engine::review::Excerpt;
use greenlit_engine::task::Presence;
use greenlit_engine::{Controls, Rewritten, Run, repositories};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::runs::{self, RunView};
use super::tasks::{self, TaskView};
use super::{Nothing, Words};
use crate::panel::call::Call;
use crate::panel::problem::Result;
use crate::panel::route::Route;

pub fn routes() -> Vec<Route> {
    vec![
        Route::get(
            "/runs/{run}/door",
            "A run's receipt, its documents, and its rubrics' quotes in context",
            evidence,
        ),
        Route::change(
            "/runs/{run}/accept",
            "Bring a green run onto the branch that is checked out",
            async |call: &Call, _: Nothing| {
                decided(
                    call,
                    call.engine()
                        .accept(&seen(call).await?, None, call.controls())
                        .await,
                )
                .await
            },
        ),
        Route::change(
            "/runs/{run}/open-pr",
            "Make a green run a task with an open pull request",
            open_pr,
        ),
        Route::change(
            "/runs/{run}/approve",
            "Allow a run's changes to protected files, for this tree only",
            async |call: &Call, _: Nothing| {
                decided(
                    call,
                    call.engine()
                        .approve(&seen(call).await?, call.controls())
                        .await,
                )
                .await
            },
        ),
        Route::change(
            "/runs/{run}/quarantine",
            "Sign the job again with the run's unstable tests set aside",
            quarantine,
        ),
        Route::change(
            "/runs/{run}/resume",
            "Go on from where it stopped",
            async |call: &Call, _: Nothing| {
                let id = seen(call).await?;
                attend(call, async |controls| {
                    call.engine().resume(&id, controls).await
                })
                .await
            },
        ),
        Route::change(
            "/runs/{run}/rerun",
            "Start a new run from this one's work, with feedback",
            async |call: &Call, words: Words| {
                let id = seen(call).await?;
                attend(call, async |controls| {
                    call.engine().rerun(&id, &words.message, controls).await
                })
                .await
            },
        ),
        Route::change(
            "/runs/{run}/pause",
            "Decide later",
            async |call: &Call, _: Nothing| {
                decided(call, call.engine().pause(&seen(call).await?).await).await
            },
        ),
        Route::change(
            "/runs/{run}/reject",
            "Discard a run, with a reason",
            async |call: &Call, words: Words| {
                decided(
                    call,
                    call.engine()
                        .reject(&seen(call).await?, &words.message)
                        .await,
                )
                .await
            },
        ),
        Route::change(
            "/runs/{run}/halt",
            "Stop a run, whichever process has it",
            async |call: &Call, _: Nothing| {
                decided(call, call.engine().halt(&seen(call).await?).await).await
            },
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
    call.expect(&runs::version_now(call, &run).await)
        .map(|()| run.id().clone())
}

async fn decided<T>(call: &Call, result: greenlit_engine::Result<T>) -> Result<RunView> {
    result?;
    runs::show(call, Nothing {}).await
}

#[derive(Serialize, JsonSchema)]
pub struct Begun {
    run: RunId,
}

/// Answers once the run has begun, and stays with it to its end.
pub async fn attend(
    call: &Call,
    run: impl AsyncFnOnce(Controls<'_>) -> greenlit_engine::Result<Run>,
) -> Result<Begun> {
    let _seat = call.lasting()?;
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
        .run_until_cancelled(call.engine().deliver())
        .await
        .transpose()?;
    Ok(Begun {
        run: run.id().clone(),
    })
}

async fn open_pr(call: &Call, _: Nothing) -> Result<TaskView> {
    let (id, engine) = (seen(call).await?, call.engine());
    let repo = repositories::of_run(engine, &engine.show(&id)?.state.request).await?;
    let presence = Presence::new(engine).await?;
    tasks::answer(
        &engine
            .desk(repo.root(), call.controls())
            .await?
            .with_presence(&presence)
            .adopt(&id)
            .await,
    )
}

async fn quarantine(call: &Call, _: Nothing) -> Result<Begun> {
    let (run, engine) = (runs::named(call)?, call.engine());
    call.expect_exactly(&runs::version_now(call, &run).await)?;
    let run = engine
        .quarantine(run.id(), async |repo, file| {
            engine.sign(repo, file, None).await
        })
        .await?;
    match run.state.outcome() {
        None => {
            attend(call, async |controls| {
                engine.resume(run.id(), controls).await
            })
            .await
        }
        Some(_) => Ok(Begun {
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
    decided(
        call,
        call.engine()
            .consent(&seen(call).await?, given.call as usize, denial),
    )
    .await
}

/// Its signature has been checked. `greenlit verify` also runs the close again.
#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Receipt {
    /// The fingerprint of the machine's key.
    key: String,
    issued: String,
    spec_hash: Digest,
    signer: String,
    seed: ObjectId,
    tree: ObjectId,
    /// As it is stored.
    envelope: String,
}

#[derive(Serialize, JsonSchema)]
struct Evidence {
    receipt: Option<Receipt>,
    documents: Vec<Rewritten>,
    excerpts: Vec<Excerpt>,
    /// Why one of those is missing.
    problems: Vec<String>,
}

async fn evidence(call: &Call, _: Nothing) -> Result<Evidence> {
    let (run, engine) = (runs::named(call)?, call.engine());
    let (claim, documents, excerpts) = (
        engine.claim(run.id()),
        engine.texts(&run).await,
        engine.excerpts(&run).await,
    );
    let problems = [
        claim.as_ref().err(),
        documents.as_ref().err(),
        excerpts.as_ref().err(),
    ];
    let problems = problems
        .into_iter()
        .flatten()
        .map(ToString::to_string)
        .collect();
    let receipt = claim.ok().flatten().map(|(claim, key)| Receipt {
        key,
        issued: claim.issued.to_string(),
        spec_hash: claim.spec_hash,
        signer: claim.signer,
        seed: claim.seed,
        tree: claim.judgement.tree,
        envelope: std::fs::read_to_string(engine.home.receipt(run.id())).unwrap_or_default(),
    });
    Ok(Evidence {
        receipt,
        documents: documents.unwrap_or_default(),
        excerpts: excerpts.unwrap_or_default(),
        problems,
    })
}
