//! What a worker is given for one turn, and what it gives back.

use std::path::PathBuf;
use std::time::Duration;

use async_trait::async_trait;
use greenlit_core::event::TurnEnd;
use greenlit_core::money::{Spend, Usd};
use greenlit_core::scope::Globs;
use greenlit_core::text;
use greenlit_core::verbs::{Verb, Verbs};
use greenlit_net::Route;
use greenlit_sandbox::{End, Flow, Launch, Sandbox, Stream};
use serde_json::Value;
use tokio::sync::mpsc::UnboundedReceiver;
use tokio_util::sync::CancellationToken;

/// A line that starts with this ends the run as `blocked`, with the rest of the line as the reason.
pub const GIVE_UP: &str = "GREENLIT_BLOCKED:";

/// Of a survey's findings or a plan.
pub const LONGEST_ANSWER: usize = 64 << 10;

/// What a turn may do, and where the built-in agent keeps things.
#[derive(Clone)]
pub struct Brief {
    pub root: PathBuf,
    pub scope: Globs,
    /// What the user and the baseline tell this worker, as its [`Layout`](crate::Layout) finds it.
    pub instructions: String,
    pub verbs: Verbs,
    /// The most model calls.
    pub rounds: u32,
    /// Whether a plan has chosen that number, so that it holds for an agent CLI too.
    pub is_planned: bool,
    /// Its words are its result, and not its edits.
    pub wants_answer: bool,
    /// What is new, for a worker that can go on with its last conversation. The prompt holds that
    /// too.
    pub sequel: Option<String>,
    /// No turn of this run has cost anything yet.
    pub is_first: bool,
    /// A program that dies is then a failure of the provider, which a project counts and tries
    /// again.
    pub counts_crashes: bool,
    pub route: Route,
    pub churn: Vec<(PathBuf, usize, String)>,
    pub index: PathBuf,
    pub notes: PathBuf,
    pub stash: PathBuf,
    /// It has no tool, and is told nothing but its prompt.
    pub is_judge: bool,
    pub handover: Handover,
}

/// What becomes of the files and the output that a turn of the built-in agent has read.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Handover {
    None,
    /// They are kept for a later turn.
    Gives,
    /// It starts with those that were kept.
    Takes,
}

impl Brief {
    pub fn of_a_judge(empty_folder: PathBuf, route: Route) -> Self {
        Self {
            root: empty_folder.clone(),
            scope: Globs::default(),
            instructions: String::new(),
            verbs: Verbs::new(),
            rounds: 1,
            is_planned: true,
            wants_answer: true,
            sequel: None,
            is_first: true,
            counts_crashes: true,
            route,
            churn: Vec::new(),
            index: empty_folder.clone(),
            notes: empty_folder.clone(),
            stash: empty_folder,
            is_judge: true,
            handover: Handover::None,
        }
    }
}

/// A tool of an MCP server, as the model is told of it.
#[derive(Clone)]
pub struct Offer {
    pub name: String,
    pub description: String,
    pub schema: Value,
}

/// The tools beyond the verbs. Whoever lends them makes and records each call.
#[async_trait]
pub trait Toolbox: Send + Sync {
    fn offers(&self) -> Vec<Offer>;
    async fn call(
        &self,
        name: &str,
        arguments: &Value,
        cancel: &CancellationToken,
    ) -> Result<String, String>;
}

pub struct Turn<'a> {
    pub prompt: String,
    /// Counted from 1.
    pub attempt: u32,
    pub brief: &'a Brief,
    /// The most that this turn may spend.
    pub budget: Usd,
    /// The throwaway home. It lasts for the run, so an earlier turn may have left anything in it.
    pub home: PathBuf,
    /// A scratch folder (the sandbox's `TMPDIR`), empty at the start of each turn and emptied after
    /// it.
    pub scratch: PathBuf,
    /// A launch with everything but `argv`: the workspace as `cwd`, the policy, the limits, the
    /// log, the secrets, and the prompt as input.
    pub launch: Launch,
    pub sandbox: &'a Sandbox,
    pub cancel: &'a CancellationToken,
    pub toolbox: Option<&'a dyn Toolbox>,
    /// Text is redacted, clipped and thinned out on its way to the journal.
    pub progress: &'a (dyn Fn(Progress) + Send + Sync),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Progress {
    Text(String),
    /// The turn's running total.
    Spent(Spend),
    /// It is about to wait this long for a provider that throttles.
    Throttled(Duration),
    /// It called a verb that the job does not grant.
    Wanted(Verb),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TurnReport {
    pub end: TurnEnd,
    pub spend: Spend,
    /// The worker's last words.
    pub said: String,
}

impl Turn<'_> {
    /// Runs a program in the sandbox. The error is the turn's end, where the program did not get to
    /// decide it.
    pub async fn exec(
        &self,
        launch: &Launch,
        on_line: &mut (dyn FnMut(Stream, &[u8]) -> Flow + Send),
    ) -> Result<End, TurnEnd> {
        self.exec_fed(launch, None, on_line).await
    }

    /// With a `feed`, the program's input stays open.
    pub(crate) async fn exec_fed(
        &self,
        launch: &Launch,
        feed: Option<UnboundedReceiver<Vec<u8>>>,
        on_line: &mut (dyn FnMut(Stream, &[u8]) -> Flow + Send),
    ) -> Result<End, TurnEnd> {
        match self
            .sandbox
            .run_fed(launch, feed, self.cancel, on_line)
            .await
            .map(|finished| finished.end)
        {
            Ok(End::TimedOut) => Err(TurnEnd::OutOfTime),
            Ok(End::Silent) => Err(TurnEnd::Silent),
            Ok(End::Exceeded(excess)) => Err(TurnEnd::Exceeded { excess }),
            Ok(End::Cancelled) => Err(TurnEnd::Cancelled),
            Ok(end) => Ok(end),
            Err(error) => Err(TurnEnd::Failed {
                reason: error.to_string(),
            }),
        }
    }
}

/// The end of a turn whose words give up. Models like to wrap such a line in Markdown, which is
/// allowed for.
pub fn gave_up(words: &str) -> Option<TurnEnd> {
    let marks: &[char] = &['*', '`', ' '];
    let reason = words
        .lines()
        .rev()
        .find_map(|line| line.trim_start_matches(marks).strip_prefix(GIVE_UP))?;
    let reason = text::one_line(reason.trim_matches(marks), 1000);
    Some(TurnEnd::GaveUp {
        reason: if reason.is_empty() {
            "it gave no reason".into()
        } else {
            reason
        },
    })
}
