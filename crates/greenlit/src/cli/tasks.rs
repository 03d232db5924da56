//! `task`, `accept --pr` and `ladder`: the commands that answer with envelopes.

use std::time::Duration;

use greenlit_core::money::Usd;
use greenlit_core::task::Verb;
use greenlit_core::text::visible_name;
use greenlit_engine::task::{Desk, Envelope, Presence, View};
use greenlit_engine::{Controls, Result};
use serde_json::json;

use super::Context;
use super::args::RunName;
use super::task_args::{LadderCommand, TaskCommand, VerbCall};
use super::view::task as view;

impl Context {
    /// Shows runs and changes of state as they happen.
    pub async fn at_desk<T>(&self, work: impl AsyncFnOnce(Desk<'_>) -> Result<T>) -> Result<T> {
        let tell = |task: &_, change: &_| self.out.say(&view::change(task, change));
        self.live(async |controls| {
            let mut desk = self.engine.desk(&self.dir, controls).await?;
            desk.on_change = &tell;
            work(desk).await
        })
        .await
    }

    pub fn quiet(&self) -> Controls<'_> {
        Controls {
            observer: &|_, _| {},
            halt: &self.no_halt,
            backend: self.backend,
        }
    }

    /// For a command that runs nothing. `at_desk` would keep Ctrl-C from ending it at a question.
    pub async fn quiet_desk(&self) -> Result<Desk<'_>> {
        self.engine.desk(&self.dir, self.quiet()).await
    }

    /// For a command whose claims last only as long as it does.
    async fn present(&self, work: impl AsyncFnOnce(&Desk<'_>) -> Envelope) -> Result<Envelope> {
        let presence = Presence::new(&self.engine).await?;
        self.at_desk(async |desk| Ok(work(&desk.with_presence(&presence)).await))
            .await
    }

    fn answer(&self, envelope: Result<Envelope>, is_whole: bool) -> Result<u8> {
        let envelope = envelope.unwrap_or_else(Envelope::failed);
        let text = view::describe(&envelope, is_whole);
        if envelope.error.is_some() {
            self.out.say(&text);
            self.out.json(&envelope.to_json());
        } else {
            self.out.result(&text, &envelope.to_json());
        }
        Ok(envelope.exit_code())
    }

    pub async fn task(&self, command: TaskCommand) -> Result<u8> {
        match command {
            TaskCommand::Verb(VerbCall { verb, task, args }) => {
                let envelope = self.at_desk(async |desk| {
                    Ok(match verb {
                        Some(verb) => {
                            desk.call(verb.row().name, &task.unwrap_or_default(), args)
                                .await
                        }
                        None => desk.new_task(task.as_deref(), args).await,
                    })
                });
                self.answer(
                    envelope.await,
                    matches!(verb, Some(Verb::Status | Verb::Claim)),
                )
            }
            TaskCommand::Run { name, budget, wait } => {
                let (budget, patience) = (
                    budget.and_then(Usd::from_dollars),
                    Duration::from_mins(wait.into()),
                );
                self.answer(
                    self.present(async |desk| desk.run(&name, budget, patience).await)
                        .await,
                    true,
                )
            }
            TaskCommand::List { all } => {
                let tasks = self.at_desk(async |desk| desk.list(all)).await?;
                self.out.result(
                    &view::list(&tasks),
                    &tasks.iter().map(View::summary).collect::<Vec<_>>(),
                );
                Ok(0)
            }
            TaskCommand::Refusals { limit } => {
                let refusals = self.at_desk(async |desk| desk.refusals(limit)).await?;
                self.out.result(&view::refusals(&refusals), &refusals);
                Ok(0)
            }
        }
    }

    pub async fn accept_as_task(&self, run: &RunName) -> Result<u8> {
        let id = self.engine.find(&run.name, &self.dir).await?;
        self.answer(
            self.present(async |desk| desk.adopt(&id).await).await,
            false,
        )
    }

    pub async fn ladder(&self, command: Option<LadderCommand>) -> Result<u8> {
        let (ladder, steps) = self
            .at_desk(async |mut desk| {
                let steps = match command {
                    None => None,
                    Some(LadderCommand::Set { rungs, job }) => {
                        desk.set_ladder(rungs, Some(&job)).await.map(|()| None)?
                    }
                    Some(LadderCommand::Unset) => {
                        desk.set_ladder(Vec::new(), None).await.map(|()| None)?
                    }
                    Some(LadderCommand::Sync) => Some(desk.cascade().await?),
                    Some(LadderCommand::Promote { rung }) => {
                        Some(desk.promote(rung.as_deref()).await?)
                    }
                };
                Ok((desk.team.ladder, steps))
            })
            .await?;
        let rungs = ladder.as_ref().map_or(&[][..], |ladder| &ladder.rungs);
        let text = match steps.as_deref() {
            None if rungs.is_empty() => {
                "There is no ladder. Set one: greenlit ladder set main staging prod --job JOB"
                    .into()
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
        let (steps, job) = (
            steps.unwrap_or_default(),
            ladder.as_ref().map(|ladder| ladder.job.to_string_lossy()),
        );
        self.out.result(
            &text,
            &json!({ "rungs": rungs, "job": job, "steps": steps.iter().map(Envelope::to_json).collect::<Vec<_>>() }),
        );
        Ok(steps.last().map_or(0, Envelope::exit_code))
    }
}
