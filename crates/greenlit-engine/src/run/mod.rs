//! The run loop. It is given a request, a place to record events and a cancel token, and never the store.

mod assignment;
mod attempt;
mod carried;
mod clock;
mod consulting;
mod documents;
mod environment;
mod judging;
mod planned;
mod prompt;
mod recorder;
mod registries;
mod setup;
mod surroundings;
mod tools;
mod warm;

use std::path::PathBuf;
use std::time::Duration;

use greenlit_core::event::{Event, Task};
use greenlit_core::outcome::Outcome;
use greenlit_core::plan::Move;
use greenlit_core::record::{Judgement, Request};
use greenlit_core::state::{Next, RunState};
use greenlit_core::text;
use greenlit_gate::{Baseline, Hidden};
use greenlit_git::{Repo, Slots, Workspace};
use greenlit_sandbox::{Policy, Sandbox, Variables};
use greenlit_worker::{Toolbox, Worker};
use tokio_util::sync::CancellationToken;

pub use self::recorder::{Recorder, Sink};
pub use self::surroundings::{Surroundings, WayOut, secrets_of};
use crate::judge::Seat;

/// What the machine lends to a run.
pub struct Host<'a> {
    pub repo: &'a Repo,
    pub sandbox: &'a Sandbox,
    pub hidden: &'a Hidden,
    pub variables: &'a Variables,
    /// The system and the user's toolchains, and nothing of the job's.
    pub toolchains: Policy,
    pub surroundings: Surroundings,
    /// Where stage results are stored. `None` to run every stage.
    pub results: Option<PathBuf>,
    pub slots: Slots,
    pub logs: PathBuf,
    /// The built-in agent's index of this repository, and its notes on this job.
    pub index: PathBuf,
    pub notes: PathBuf,
    /// Nothing in a sandbox may read this, whatever the job says.
    pub state_folder: PathBuf,
    pub judge: Option<Seat<'a>>,
    /// A receipt's quotes, which then stand in for the judge.
    pub recorded: Option<&'a Judgement>,
    /// Where people's answers to calls arrive, and where MCP servers may keep things.
    pub consents: PathBuf,
    pub servers_data: PathBuf,
}

pub struct Runner<'a> {
    pub request: &'a Request,
    pub host: &'a Host<'a>,
    pub recorder: &'a Recorder<'a>,
    /// Fires on a halt, and when the time is up.
    pub cancel: CancellationToken,
}

/// Who works, and the MCP tools that they may call.
#[derive(Clone, Copy)]
struct Hands<'a> {
    worker: &'a dyn Worker,
    toolbox: Option<&'a dyn Toolbox>,
}

/// Why the steps ended before the rule in [`RunState::next`] said so.
pub enum Stop {
    Cancelled,
    Red(Outcome, String),
}

impl Stop {
    /// Where it was a question to the gate that stopped.
    pub fn into_ending(self) -> (Outcome, String) {
        match self {
            Self::Red(outcome, reason) => (outcome, reason),
            Self::Cancelled => (Outcome::Halted, "nothing was decided".into()),
        }
    }
}

impl Runner<'_> {
    pub fn name_the_sandbox(&self) {
        self.recorder.record(Event::Sandboxed {
            enforcement: self.host.sandbox.enforcement().clone(),
        });
        self.host
            .sandbox
            .passed_over
            .iter()
            .for_each(|why| self.note(format!("{why}.")));
        self.host
            .surroundings
            .dotenv
            .note
            .iter()
            .for_each(|note| self.note(note.clone()));
    }

    /// Takes the run from wherever its journal left it to an outcome.
    pub async fn run(&self, worker: &dyn Worker) {
        let limit = self.request.job.max_wall;
        let result = tokio::select! {
            result = self.steps(worker) => result,
            never = self.keep_time(limit) => match never {},
        };
        let (outcome, reason) = match result {
            Ok(end) => end,
            Err(Stop::Red(outcome, reason)) => (outcome, reason),
            Err(Stop::Cancelled) if self.recorder.elapsed() >= limit => (
                Outcome::WallHalt,
                format!("The time limit of {} is up.", text::duration(limit)),
            ),
            Err(Stop::Cancelled) => (Outcome::Halted, "The run was halted.".into()),
        };
        self.recorder.record(Event::Ended { outcome, reason });
    }

    async fn steps(&self, worker: &dyn Worker) -> Result<(Outcome, String), Stop> {
        let mut workspace = self.lease().await?;
        let end = async {
            let baseline = self.measure_seed(&mut workspace).await?;
            let is_over = matches!(self.recorder.read(RunState::next), Next::End(..));
            let tools = if is_over {
                None
            } else {
                self.start_tools().await?
            };
            let hands = Hands {
                worker,
                toolbox: tools.as_ref().map(|tools| tools as _),
            };
            let end = self.attempts(&mut workspace, &baseline, hands).await;
            if let Some(tools) = tools {
                tools.stop().await;
            }
            end
        };
        let end = end.await;
        // A slot that could not be tidied is checked file by file before its next use.
        _ = workspace.close().await;
        end
    }

    async fn attempts(
        &self,
        workspace: &mut Workspace,
        baseline: &Baseline,
        hands: Hands<'_>,
    ) -> Result<(Outcome, String), Stop> {
        let mut throttled = 0;
        loop {
            match self.recorder.read(RunState::next) {
                Next::End(outcome, reason) => return Ok((outcome, reason)),
                _ if self.cancel.is_cancelled() => return Err(Stop::Cancelled),
                Next::Prepare => self.prepare(workspace, baseline, hands.worker).await?,
                Next::Judge(candidate) => self.judge(workspace, baseline, &candidate).await?,
                Next::Work => {
                    self.work(workspace, baseline, hands, Task::Work, &mut throttled)
                        .await?
                }
                Next::Plan(Move::Work(task)) => {
                    self.work(workspace, baseline, hands, task, &mut throttled)
                        .await?
                }
                Next::Plan(Move::Begin(step)) => self.begin(workspace, step).await?,
                Next::Plan(Move::Check(candidate)) => {
                    self.check(workspace, baseline, &candidate).await?
                }
                Next::Plan(Move::Finish(step)) => self.finish(workspace, step),
            }
        }
    }

    /// Cancels the run at its limit. Until then it records the time, so that a crash gives little of it back.
    async fn keep_time(&self, limit: Duration) -> std::convert::Infallible {
        let (tick, mut recorded) = (
            (limit / 500).clamp(clock::BEAT, Duration::from_secs(10)),
            self.recorder.elapsed(),
        );
        while let Some(left) = limit
            .checked_sub(self.recorder.elapsed())
            .filter(|left| !left.is_zero())
        {
            tokio::time::sleep(clock::BEAT.min(left)).await;
            let (slept, now) = self
                .recorder
                .clock(|clock| (std::mem::take(&mut clock.slept), clock.elapsed()));
            if !slept.is_zero() {
                let time = text::duration(slept);
                self.note(format!(
                    "The machine was asleep or stopped for {time}, which does not count against the time limit."
                ));
            }
            if now >= recorded + tick {
                recorded = now;
                self.recorder.record(Event::Tick);
            }
        }
        self.cancel.cancel();
        std::future::pending().await
    }

    fn note(&self, text: String) {
        self.recorder.record(Event::Note { text });
    }
}

impl From<greenlit_git::Error> for Stop {
    fn from(error: greenlit_git::Error) -> Self {
        Self::Red(Outcome::SetupRed, format!("The workspace failed: {error}"))
    }
}

impl From<crate::Error> for Stop {
    fn from(error: crate::Error) -> Self {
        Self::Red(Outcome::SetupRed, error.to_string())
    }
}

impl From<greenlit_sandbox::Error> for Stop {
    fn from(error: greenlit_sandbox::Error) -> Self {
        greenlit_git::Error::from(error).into()
    }
}

impl From<greenlit_gate::Error> for Stop {
    fn from(error: greenlit_gate::Error) -> Self {
        match error {
            greenlit_gate::Error::Cancelled => Self::Cancelled,
            greenlit_gate::Error::Unserved(why) => Self::Red(Outcome::SetupRed, why),
            greenlit_gate::Error::Unjudged(outcome, why) => Self::Red(outcome, why),
            greenlit_gate::Error::Workspace(error) => error.into(),
            greenlit_gate::Error::Sandbox(error) => error.into(),
        }
    }
}
