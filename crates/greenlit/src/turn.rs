//! A worker that the caller supplies, and the turn that it is given.

use std::path::Path;
use std::time::Duration;

use async_trait::async_trait;
use greenlit_core::event::TurnEnd;
use greenlit_core::money::{Spend, Usd};
use greenlit_sandbox::{End, Flow, Launch};
use greenlit_worker::Progress;

/// Longer than the supervisor's grace, so that a program started by [`Turn::exec`] is gone first.
const WIND_DOWN: Duration = Duration::from_secs(7);

/// Whoever edits. Your own code runs in your process, with your rights; only [`Turn::exec`] is
/// sandboxed.
#[async_trait]
pub trait Worker: Send + Sync {
    /// One attempt. If it has not returned a few seconds after [`Turn::stopped`], its future is
    /// dropped.
    async fn turn(&self, turn: &Turn<'_>) -> TurnReport;
}

pub struct Turn<'a>(&'a greenlit_worker::Turn<'a>);

impl Turn<'_> {
    /// The goal, the rules that are graded, and what failed last.
    pub fn prompt(&self) -> &str {
        &self.0.prompt
    }

    /// Counted from 1.
    pub fn attempt(&self) -> u32 {
        self.0.attempt
    }

    /// The folder to edit. It is yours only until the turn ends.
    pub fn workspace(&self) -> &Path {
        &self.0.launch.cwd
    }

    /// What is left of the job's budget.
    pub fn budget_usd(&self) -> f64 {
        self.0.budget.dollars()
    }

    pub fn progress(&self, text: impl Into<String>) {
        (self.0.progress)(Progress::Text(text.into()));
    }

    /// Resolves when the run is halted or out of time.
    pub async fn stopped(&self) {
        self.0.cancel.cancelled().await;
    }

    /// Runs a program in the sandbox with the prompt on its stdin, and gives its exit status (128
    /// plus the signal, if one killed it). The error is the report to return: the program could not
    /// start, or had to be stopped.
    pub async fn exec(&self, argv: &[&str]) -> Result<i32, TurnReport> {
        if argv.is_empty() {
            return Err(TurnReport::failed("there is no program to run"));
        }
        let launch = Launch {
            argv: argv.iter().map(|word| (*word).to_owned()).collect(),
            ..self.0.launch.clone()
        };
        let mut on_line = |_, line: &[u8]| {
            self.progress(String::from_utf8_lossy(line));
            Flow::Continue
        };
        match self
            .0
            .exec(&launch, &mut on_line)
            .await
            .map_err(TurnReport::of)?
        {
            End::Exited(status) => Ok(status),
            End::Signalled(signal) => Ok(128 + signal),
            _ => Err(TurnReport::of(TurnEnd::Cancelled)),
        }
    }
}

/// How a turn ended. It is never evidence: the gate judges the files.
#[derive(Clone, Debug)]
pub struct TurnReport(greenlit_worker::TurnReport);

impl TurnReport {
    fn of(end: TurnEnd) -> Self {
        Self(greenlit_worker::TurnReport {
            end,
            spend: Spend::UNKNOWN,
            said: String::new(),
        })
    }

    pub fn finished() -> Self {
        Self::of(TurnEnd::Finished)
    }

    /// Ends the run as `blocked`, unless the files pass.
    pub fn gave_up(reason: impl Into<String>) -> Self {
        Self::of(TurnEnd::GaveUp {
            reason: reason.into(),
        })
    }

    /// Ends the run as `provider-red`, unless the worker left new files to judge.
    pub fn failed(reason: impl Into<String>) -> Self {
        Self::of(TurnEnd::Failed {
            reason: reason.into(),
        })
    }

    /// The worker's last words. In a job with `plan = "auto"`, they are its survey or its plan
    /// where the prompt asks for one.
    #[must_use]
    pub fn with_words(mut self, words: impl Into<String>) -> Self {
        self.0.said = words.into();
        self
    }

    /// What this turn cost. Without it, or with an amount that is negative or not a number, the
    /// cost is unknown.
    #[must_use]
    pub fn with_cost_usd(mut self, dollars: f64) -> Self {
        let known = |at_least| Spend {
            at_least,
            ..Spend::NOTHING
        };
        self.0.spend = Usd::from_dollars(dollars).map_or(Spend::UNKNOWN, known);
        self
    }
}

pub(crate) struct Adapter<'a>(pub &'a dyn Worker);

#[async_trait]
impl greenlit_worker::Worker for Adapter<'_> {
    async fn turn(&self, turn: &greenlit_worker::Turn<'_>) -> greenlit_worker::TurnReport {
        let given = Turn(turn);
        let overdue = async {
            turn.cancel.cancelled().await;
            tokio::time::sleep(WIND_DOWN).await;
        };
        let mut report = tokio::select! {
            report = self.0.turn(&given) => report.0,
            () = overdue => TurnReport::finished().0,
        };
        if turn.cancel.is_cancelled() {
            report.end = TurnEnd::Cancelled;
        }
        report
    }
}
