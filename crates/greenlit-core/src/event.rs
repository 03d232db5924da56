//! The journal's vocabulary. A run's state is nothing but a fold over these.

use jiff::Timestamp;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::best_of::Standing;
use crate::calls::Call;
use crate::ids::{Digest, MachineName, ObjectId, RunId, TaskId};
use crate::job::Job;
use crate::lineup::Cause;
use crate::money::Spend;
use crate::outcome::Outcome;
use crate::plan::{Draft, Executed, Finding, PlanStep};
use crate::record::{Candidate, Defence, Enforcement, Judgement, Request};
use crate::resources::Excess;
use crate::verbs::Verb;

pub const JOURNAL_VERSION: u32 = 1;

/// One line of a journal.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Entry {
    pub v: u32,
    pub seq: u64,
    pub at: Timestamp,
    /// The time that counts against `maxWallMs`, summed over every process that has owned the run.
    pub elapsed_ms: u64,
    #[serde(flatten)]
    pub event: Event,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(
    tag = "type",
    rename_all = "kebab-case",
    rename_all_fields = "camelCase"
)]
pub enum Event {
    Started {
        request: Box<Request>,
    },
    Resumed,
    /// From here until it ends, the run is the fleet's.
    HandedOver,
    /// A machine of the fleet goes on from the start of the last step. `attempt` is Temporal's count, not the worker's.
    Claimed {
        machine: MachineName,
        attempt: u32,
    },
    Sandboxed {
        enforcement: Enforcement,
    },
    /// Something the person should know at the door.
    Note {
        text: String,
    },
    /// Records the time, so that a crash cannot give much of it back.
    Tick,
    Step {
        step: Step,
    },
    SeedJudged {
        judgement: Judgement,
    },
    TurnStarted {
        attempt: u32,
        #[serde(default)]
        task: Task,
    },
    Progress {
        text: String,
    },
    /// The running total of the current turn.
    Spent {
        spend: Spend,
    },
    TurnEnded {
        end: TurnEnd,
        spend: Spend,
        said: String,
    },
    /// The commit message that the worker has written.
    Described {
        draft: String,
    },
    /// In its last turn, the worker has said why the work needs what only a person can allow.
    Explained {
        reason: String,
    },
    /// What the job's `prepare` changed, and the gate's word on that. `None` where it changed nothing.
    Prepared {
        judged: Option<(Candidate, Judgement)>,
    },
    /// A rule that the worker wrote down for later runs.
    Noted {
        rule: String,
    },
    /// A turn of the judge is over.
    Consulted {
        spend: Spend,
    },
    /// A call of an MCP tool, each time that it gets further.
    Call {
        call: Call,
    },
    /// `parked` is set where the wait does not count against the run's time.
    Waiting {
        until: Timestamp,
        reason: String,
        #[serde(default)]
        parked: bool,
    },
    /// Within its turn, the worker is about to wait this long for a provider that throttles.
    Throttled {
        wait_ms: u64,
    },
    /// The worker at this place in the job's list takes over.
    Relieved {
        by: usize,
        cause: Cause,
    },
    /// It and the other candidates, best first.
    Compared {
        standings: Vec<Standing>,
    },
    Frozen {
        candidate: Candidate,
    },
    Surveyed {
        findings: String,
    },
    Drafted {
        draft: Draft,
    },
    StepStarted {
        step: PlanStep,
        marks: Vec<Digest>,
    },
    /// The exits of the current step were looked at.
    Checked {
        unmet: Vec<Finding>,
    },
    StepEnded {
        step: Executed,
    },
    /// The worker called a verb that the job does not grant.
    Wanted {
        verb: Verb,
    },
    /// `again` is set where this tree had been judged before, and the gate was not run.
    Judged {
        judgement: Judgement,
        again: bool,
    },
    /// A person approved the last candidate's protected changes, and the gate judged it again on those terms.
    Approved {
        judgement: Judgement,
    },
    /// A person signed the job again with the run's unstable tests in its `quarantine`. The last attempt awaits the gate.
    Quarantined {
        job: Box<Job>,
        signer: String,
    },
    Ended {
        outcome: Outcome,
        reason: String,
    },
    /// It was to be accepted, and does not fit the branch as that is now.
    Unlanded {
        refusal: Unlanded,
    },
    Decided {
        decision: Decision,
    },
}

/// Why a green did not land.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Unlanded {
    /// `None` in a folder that has no commit.
    pub branch: Option<String>,
    pub onto: ObjectId,
    pub conflicts: Vec<String>,
    /// The gate's word on the two together, where they merge.
    pub judgement: Option<Judgement>,
}

impl Event {
    /// What a crash must not lose: the start of spending, its end, an effect or a decision. A line of progress may go.
    pub fn must_last(&self) -> bool {
        match self {
            Self::Spent { spend } => spend.charged() > spend.at_least,
            Self::Call { call } => call.effects,
            Self::TurnStarted { .. }
            | Self::Claimed { .. }
            | Self::Ended { .. }
            | Self::Decided { .. } => true,
            _ => false,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "name", rename_all = "kebab-case")]
pub enum Step {
    Workspace,
    Setup,
    /// On a tree that changes what it reads.
    SetupAgain,
    Services,
    Seed,
    /// Where there is no worker: the commit that is to be judged.
    Subject,
    Freeze,
    Stage {
        stage: String,
    },
    Defence {
        stage: String,
        defence: Defence,
    },
    Prepare,
    /// The MCP servers start.
    Servers,
    /// The judge is tried on a rubric's examples.
    Calibration,
    /// The judge reads the work.
    Rubric {
        stage: String,
    },
    /// Only the tests that failed last time.
    FailedFirst {
        stage: String,
    },
    /// Tests that failed unexpectedly are run again at the baseline.
    Stability {
        stage: String,
    },
}

/// What a worker's turn is for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Task {
    /// The whole job, or what is still wrong with it.
    #[default]
    Work,
    Survey,
    Plan,
    Step,
    /// A question: about a task's pull request, or about what a plan should hold.
    Review,
}

/// Why a worker's turn is over. None of these says anything about the quality of the work.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "how", rename_all = "kebab-case")]
#[non_exhaustive]
pub enum TurnEnd {
    Finished,
    GaveUp {
        reason: String,
    },
    OutOfMoney,
    OutOfTime,
    Silent,
    /// It took more of the machine than it may.
    Exceeded {
        excess: Excess,
    },
    /// It goes round in circles.
    Stalled {
        reason: String,
    },
    /// The provider refuses for now. The run waits, and the attempt is not used up.
    Throttled {
        reason: String,
        until: Option<Timestamp>,
    },
    /// The provider or its program could not do its part.
    Failed {
        reason: String,
    },
    Cancelled,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "verb", rename_all = "kebab-case")]
pub enum Decision {
    /// `again` is the gate's word on `commit`, where that is not the run's own commit.
    Accept {
        commit: ObjectId,
        branch: String,
        again: Option<Box<Judgement>>,
        /// Where the branch was before.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        onto: Option<ObjectId>,
        /// Where there was no branch and the files were written back: the folder that has them as they were.
        #[serde(default)]
        originals: Option<std::path::PathBuf>,
    },
    Reject {
        reason: String,
    },
    Rerun {
        feedback: String,
        run: RunId,
    },
    /// Another candidate was ranked first, or was accepted.
    Outdone {
        by: RunId,
    },
    /// The task has taken whatever the run made.
    Deliver {
        task: TaskId,
    },
    /// The command that asked the worker a question has its answer.
    Answered,
    Pause,
    Unpause,
}
