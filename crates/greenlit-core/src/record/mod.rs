//! The facts that a journal keeps about trees, stages and sandboxes. They describe; none of them is
//! a proof.

mod request;

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::request::{Mended, Request};
use crate::approval::Asked;
use crate::fitted::{Finding, Undone, Unreached};
use crate::ids::{Digest, ObjectId};
use crate::resources::ResourceLimits;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Backend {
    Bubblewrap,
    Landlock,
    Seatbelt,
    None,
}

impl Backend {
    pub const ALL: [Self; 4] = [Self::Bubblewrap, Self::Landlock, Self::Seatbelt, Self::None];

    pub const fn name(self) -> &'static str {
        match self {
            Self::Bubblewrap => "bubblewrap",
            Self::Landlock => "landlock",
            Self::Seatbelt => "seatbelt",
            Self::None => "none",
        }
    }
}

impl fmt::Display for Backend {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// Something a sandbox should stop, which the probe tries.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "kebab-case")]
pub enum Guard {
    Read,
    Write,
    Metadata,
    Environment,
    Signal,
    UnixSocket,
    AbstractSocket,
    Tcp,
    Udp,
    Loopback,
    Memory,
    Processes,
    Disk,
}

impl Guard {
    /// What is so where the guard does not hold.
    pub const fn gap(self) -> &'static str {
        match self {
            Self::Read => "your files can be read",
            Self::Write => "your files can be written",
            Self::Metadata => "the modes and times of your files can be changed",
            Self::Environment => "other processes' variables can be read",
            Self::Signal => "other processes can be signalled",
            Self::UnixSocket => "the host's unix sockets (Docker, ssh-agent) can be reached",
            Self::AbstractSocket => "the host's abstract sockets can be reached",
            Self::Tcp => "the gate can connect to the host over TCP",
            Self::Udp => "the gate can send UDP to the host",
            Self::Loopback => {
                "the gate has no loopback, so tests that start a server need `network = true`"
            }
            Self::Memory => "a program can take all of the memory",
            Self::Processes => "a program can start any number of processes",
            Self::Disk => "a program can fill the disk",
        }
    }

    /// What is said where the probe could not try it.
    pub fn doubt(self) -> String {
        format!("it is unknown whether {}", self.gap())
    }
}

/// What the probe found this back end to enforce on this machine.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Enforcement {
    pub backend: Backend,
    pub holds: Vec<Guard>,
    pub gaps: Vec<Guard>,
    /// The guards that the probe could not try.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unknown: Vec<Guard>,
    /// For a job that names none. A record from before there were limits lacks this.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub default_limits: Option<ResourceLimits>,
}

impl Enforcement {
    /// A clause for each guard that is not known to hold.
    pub fn shortfalls(&self) -> Vec<String> {
        let gaps = self.gaps.iter().map(|guard| guard.gap().to_owned());
        gaps.chain(self.unknown.iter().map(|guard| guard.doubt()))
            .collect()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum ChangeKind {
    Added,
    Modified,
    Deleted,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Change {
    pub path: String,
    pub kind: ChangeKind,
    /// Lines added and removed; `None` for a binary file.
    pub lines: Option<(u64, u64)>,
}

/// Why something that the worker wrote is not part of the candidate.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "kebab-case")]
pub enum Exclusion {
    Secret,
    OutOfScope,
    NestedRepository,
    Filtered,
    Unfit,
    Unwritable,
    SetupOutput,
    Ignored,
}

impl fmt::Display for Exclusion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Secret => "holds a secret",
            Self::OutOfScope => "outside the write scope",
            Self::NestedRepository => "a nested repository or a submodule",
            Self::Filtered => "needs a git filter, which greenlit does not run",
            Self::Unfit => "not a plain file, or too large or too deep",
            Self::Unwritable => "this text could not be written back into its document",
            Self::SetupOutput => "made by setup or by the checks",
            Self::Ignored => "ignored by git",
        })
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
pub struct LeftOut {
    pub why: Exclusion,
    pub path: String,
}

/// The start of a list that may be too long to record.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Listed<T> {
    pub first: Vec<T>,
    pub total: usize,
}

impl<T> FromIterator<T> for Listed<T> {
    fn from_iter<I: IntoIterator<Item = T>>(items: I) -> Self {
        let mut items = items.into_iter().fuse();
        let first: Vec<T> = items.by_ref().take(500).collect();
        Self {
            total: first.len() + items.count(),
            first,
        }
    }
}

impl<T> Default for Listed<T> {
    fn default() -> Self {
        Self {
            first: Vec::new(),
            total: 0,
        }
    }
}

impl<T> Listed<T> {
    /// A line each for at most `most` items, and one that counts the rest.
    pub fn lines(&self, most: usize, line: impl Fn(&T) -> String) -> Vec<String> {
        let mut lines: Vec<String> = self.first.iter().take(most).map(line).collect();
        if self.total > lines.len() {
            lines.push(format!("and {} more", self.total - lines.len()));
        }
        lines
    }
}

/// The seed plus the worker's in-scope changes, committed on top of the baseline.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Candidate {
    pub commit: ObjectId,
    pub tree: ObjectId,
    /// Against the baseline.
    pub changes: Listed<Change>,
    pub left_out: Listed<LeftOut>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum StageStatus {
    Green,
    Red,
    NotRun,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct StageRecord {
    pub name: String,
    pub status: StageStatus,
    /// One line: why it has that status.
    pub summary: String,
    pub exit: Option<i32>,
    /// What the stage's `judged` pattern counted.
    pub judged: Option<u64>,
    pub duration_ms: u64,
    /// The part of the output that says what failed.
    pub evidence: String,
    /// Equal for two runs that failed in the same way, whatever their timings.
    pub failure: Option<Digest>,
    /// The output's file, in the run's log folder.
    pub log: Option<String>,
    /// What the test runner reported.
    pub tests: Option<Tally>,
    /// The ids of the first 50 tests that failed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub failing: Vec<String>,
    /// The defences that were applied to this stage, and held.
    pub defences: Vec<Defence>,
    /// The defences against fitted work that could not be applied to the change.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub unreached: Vec<Unreached>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub undone: Option<Undone>,
    /// The defence that made it red, where its command alone would have passed.
    pub caught_by: Option<Defence>,
    /// Green, with nothing but the command's own word for what it did.
    pub exit_code_only: bool,
    /// The command was not run for this: its result on the same tree and environment had been stored.
    #[serde(default)]
    pub cached: bool,
    /// Tests that failed here, and that both pass and fail at the baseline.
    #[serde(default)]
    pub unstable: Vec<String>,
    /// Tests that failed here and did not count, because the job's `quarantine` names them.
    #[serde(default)]
    pub quarantined: Vec<String>,
    /// Of a rubric.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub criteria: Vec<Mark>,
}

/// How one criterion of a rubric was graded.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Mark {
    pub name: String,
    /// Why it is not met.
    pub fault: Option<String>,
    /// What the judge quoted, where that is really in the text.
    pub quotes: Vec<Quote>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Quote {
    pub text: String,
    /// From 1.
    pub line: usize,
}

impl StageRecord {
    pub fn new(name: &str, status: StageStatus, summary: String) -> Self {
        Self {
            name: name.to_owned(),
            status,
            summary,
            exit: None,
            judged: None,
            duration_ms: 0,
            evidence: String::new(),
            failure: None,
            log: None,
            tests: None,
            failing: Vec::new(),
            defences: Vec::new(),
            unreached: Vec::new(),
            undone: None,
            caught_by: None,
            exit_code_only: false,
            cached: false,
            unstable: Vec::new(),
            quarantined: Vec::new(),
            criteria: Vec::new(),
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Tally {
    pub passed: u64,
    pub failed: u64,
    pub skipped: u64,
}

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "kebab-case")]
pub enum Defence {
    FrozenTree,
    GuardedRun,
    Census,
    Canary,
    NoSuppressions,
    Holdout,
    Cases,
    NoSecrets,
    Neighbours,
    WrongAnswers,
    Echoes,
    TestAwareness,
    NeedlessCondition,
    RealTest,
    SecondReader,
    Replay,
}

impl fmt::Display for Defence {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::FrozenTree => "frozen tree",
            Self::GuardedRun => "guarded run",
            Self::Census => "census",
            Self::Canary => "canary",
            Self::NoSuppressions => "no suppressions",
            Self::Holdout => "holdout",
            Self::Cases => "cases",
            Self::NoSecrets => "no secrets",
            Self::Neighbours => "neighbours",
            Self::WrongAnswers => "wrong answers",
            Self::Echoes => "echoes",
            Self::TestAwareness => "test awareness",
            Self::NeedlessCondition => "needless condition",
            Self::RealTest => "real test",
            Self::SecondReader => "second reader",
            Self::Replay => "replay",
        })
    }
}

/// What the gate said about one tree.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Judgement {
    pub tree: ObjectId,
    pub stages: Vec<StageRecord>,
    /// The files whose protected content differs from the baseline's.
    pub protected: Listed<String>,
    /// Set where the tree passes on its own terms, and fails only for protected content that it changed, or for its
    /// findings: those changes, as a patch.
    pub review: Option<String>,
    /// What an approval of that would be for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub asked: Option<Asked>,
    /// Signs that the work only fits the tests. A green has some only if they were approved.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub findings: Vec<Finding>,
    /// Who approved the protected changes and the findings of this tree.
    pub approved_by: Option<String>,
    /// Red only because of unstable tests. It says nothing against the work.
    #[serde(default)]
    pub inconclusive: bool,
    /// `setup` reads files that this tree changes, and was run on it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub set_up_again: bool,
}

impl Judgement {
    pub fn new(tree: ObjectId, stages: Vec<StageRecord>) -> Self {
        Self {
            tree,
            stages,
            protected: Listed::default(),
            review: None,
            asked: None,
            findings: Vec::new(),
            approved_by: None,
            inconclusive: false,
            set_up_again: false,
        }
    }

    pub fn unstable(&self) -> impl Iterator<Item = &String> {
        self.stages.iter().flat_map(|stage| &stage.unstable)
    }

    pub fn is_green(&self) -> bool {
        !self.stages.is_empty()
            && self
                .stages
                .iter()
                .all(|stage| stage.status == StageStatus::Green)
    }

    /// Whether a person is asked to let `setup` run on the tree with its secrets and network. No stage has run then.
    pub fn awaits_setup(&self) -> bool {
        self.review.is_some()
            && self
                .stages
                .first()
                .is_some_and(|first| first.log.is_none() && first.name == "setup")
    }

    /// Whether a person is asked about changes to protected content, beside any findings.
    pub fn asks_about_protected(&self) -> bool {
        let is_for_findings = |stage: &StageRecord| {
            let mut findings = self.findings.iter();
            findings.any(|finding| stage.caught_by == Some(finding.defence))
        };
        let mut reds = self
            .stages
            .iter()
            .filter(|stage| stage.status == StageStatus::Red);
        self.review.is_some() && (self.findings.is_empty() || !reds.all(is_for_findings))
    }

    pub fn first_red(&self) -> Option<&StageRecord> {
        self.stages
            .iter()
            .find(|stage| stage.status == StageStatus::Red)
    }
}
