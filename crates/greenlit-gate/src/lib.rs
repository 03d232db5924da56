//! The gate: runs a job's close on a tree, in a sandbox, and gives the verdict. Nothing else can
//! say green.

mod allowed;
mod alone;
mod baseline;
mod cache;
mod canary;
mod evidence;
mod excuses;
mod fitted;
mod grade;
mod guarded;
mod hidden;
mod impact;
mod judge;
mod kinds;
mod kit;
mod lacks;
mod layer;
mod protect;
mod review;
pub mod rubric;
mod seed;
mod services;
mod setup;
mod stability;
mod stage;
mod subject;
mod suppressions;
mod survey;
mod test_sources;
#[cfg(test)]
mod tests;
mod weakened;

use std::collections::BTreeSet;
use std::path::Path;

use greenlit_core::event::Step;
use greenlit_core::ids::{Digest, ObjectId};
use greenlit_core::job::Job;
use greenlit_core::record::{Defence, Judgement, StageRecord, StageStatus};
use greenlit_core::text;
use greenlit_git::{Listing, Workspace};
use greenlit_sandbox::{Launch, Sandbox};
use tokio_util::sync::CancellationToken;

pub use self::allowed::Leave;
pub use self::baseline::Baseline;
pub use self::cache::{Cache, RESULTS_LAST};
pub use self::evidence::{Evidence, gist};
pub use self::fitted::Reader;
pub use self::hidden::{Folder, Hidden, HiddenFile};
pub use self::kinds::texts::Reading;
pub use self::kinds::unwritten::names_unwritten_test;
pub use self::lacks::{Outside, reaches_no_host};
pub use self::layer::Layer;
pub use self::seed::Unusable;
pub use self::services::Services;
pub use self::setup::{Installer, Rights, is_same_to_setup};
pub use self::subject::Subject;
pub use self::survey::{AtSeed, Test};

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the gate was stopped")]
    Cancelled,
    /// At the baseline, a stage did not have what it needs.
    #[error("{0}")]
    Unserved(String),
    /// The judge gave no reply, which says nothing about the work.
    #[error("{1}")]
    Unjudged(greenlit_core::outcome::Outcome, String),
    #[error(transparent)]
    Workspace(#[from] greenlit_git::Error),
    #[error(transparent)]
    Sandbox(#[from] greenlit_sandbox::Error),
}

pub type Result<T> = std::result::Result<T, Error>;

pub struct Gate<'a> {
    pub job: &'a Job,
    /// All that the worker was asked for.
    pub goal: String,
    /// Without one, only a reading that is stored counts.
    pub reader: Option<&'a dyn Reader>,
    pub hidden: &'a Hidden,
    pub sandbox: &'a Sandbox,
    /// How a stage starts: the folder, the policy and the secrets. The gate adds the command,
    /// network and limits.
    pub launch: Launch,
    /// The same, for a stage that has the network.
    pub online: Launch,
    pub logs: &'a Path,
    pub cancel: &'a CancellationToken,
    pub on_step: &'a (dyn Fn(Step) + Send + Sync),
    pub installer: &'a dyn Installer,
    pub cache: Option<Cache>,
    pub layer: Layer,
    pub reading: Reading<'a>,
}

/// A run is a task that may move between threads, so these must stay `Send`.
#[cfg(test)]
#[expect(dead_code, reason = "it only has to compile")]
fn futures_are_send(
    gate: &Gate<'_>,
    workspace: &mut Workspace,
    baseline: &mut Baseline,
    subject: &Subject,
) {
    fn is_send(_: impl Send) {}
    is_send(gate.measure(workspace, true));
    is_send(gate.measure_hidden(workspace, baseline));
    is_send(gate.judge(workspace, baseline, subject, ""));
    is_send(gate.check(workspace, baseline, subject, &[], ""));
    is_send(gate.start_services(workspace, ""));
    is_send(Subject::of(
        gate.job,
        workspace,
        baseline,
        &subject.tree.commit,
        Leave::default(),
    ));
}

/// The gate's word on one tree. Only judging that tree makes one.
pub struct Verdict(Judgement);

impl Verdict {
    /// For a candidate that these files were kept out of, because each had gained a secret.
    pub fn leaking(job: &Job, tree: &ObjectId, paths: &[&str]) -> Self {
        let summary =
            "the value of a secret was written into a file; read it from the environment instead";
        let evidence = ("SECRET IN", paths);
        Self::before_any_stage(
            job,
            tree,
            ("secrets", summary),
            evidence,
            Some(Defence::NoSecrets),
        )
    }

    /// For a candidate in which these files still have the markers of a conflict.
    pub fn conflicted(job: &Job, tree: &ObjectId, paths: &[&str]) -> Self {
        let summary = "files still have the markers of a conflict";
        Self::before_any_stage(
            job,
            tree,
            ("conflicts", summary),
            ("MARKERS IN", paths),
            None,
        )
    }

    fn before_any_stage(
        job: &Job,
        tree: &ObjectId,
        (name, summary): (&str, &str),
        (label, paths): (&str, &[&str]),
        caught_by: Option<Defence>,
    ) -> Self {
        let lines = paths.iter().take(60);
        let red = StageRecord {
            evidence: lines
                .map(|path| format!("{label} {}\n", text::visible_name(path)))
                .collect(),
            failure: Some(Digest::of(paths.join("\n"))),
            caught_by,
            ..StageRecord::new(name, StageStatus::Red, summary.into())
        };
        let rest = job.close.iter().map(|stage| baseline::not_run(stage, name));
        Self(Judgement::new(
            tree.clone(),
            [red].into_iter().chain(rest).collect(),
        ))
    }

    pub fn is_green(&self) -> bool {
        self.0.is_green()
    }

    pub fn record(&self) -> &Judgement {
        &self.0
    }

    pub fn into_record(self) -> Judgement {
        self.0
    }
}

/// A commit, and what is in it.
#[derive(Clone)]
struct Tree {
    commit: ObjectId,
    id: ObjectId,
    files: Listing,
}

impl Tree {
    async fn of(workspace: &Workspace, commit: &ObjectId) -> Result<Self> {
        Ok(Self {
            commit: commit.clone(),
            id: workspace.tree_of(commit).await?,
            files: workspace.list(commit).await?,
        })
    }

    fn changed_from<'a>(&'a self, other: &'a Self) -> BTreeSet<&'a Path> {
        self.files.changed_from(&other.files).into_iter().collect()
    }
}

/// How many times as long as at the seed a command may take, where the job sets no limit.
const TIMES_THE_SEED: u32 = 10;

/// For the patterns that are written in this crate.
fn pattern(pattern: &str) -> regex::Regex {
    regex::Regex::new(pattern).expect("a valid pattern")
}

fn is_on(defence: Defence) -> bool {
    is_switched_on(&defence.to_string())
}

/// Whether a judge has to grade a rubric's examples before it is believed.
pub fn tries_judges() -> bool {
    is_switched_on("calibration")
}

/// Always true, except in the debug build that greenlit's own tests make.
fn is_switched_on(what: &str) -> bool {
    let is_switched_off = || std::env::var("GREENLIT_TEST_WITHOUT").is_ok_and(|name| name == what);
    !(cfg!(all(feature = "switches", debug_assertions)) && is_switched_off())
}

impl From<greenlit_fs::Error> for Error {
    fn from(error: greenlit_fs::Error) -> Self {
        greenlit_git::Error::from(error).into()
    }
}
