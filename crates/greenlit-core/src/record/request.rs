//! What a run is asked to do.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::Backend;
use crate::approval::Approved;
use crate::best_of::BestOf;
use crate::calls::Call;
use crate::ids::{Digest, ObjectId, RunId};
use crate::job::Job;
use crate::playbook::Deal;
use crate::task::TaskBrief;

/// Everything that defines a run, so that it can be continued by another process.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Request {
    pub run: RunId,
    pub job: Job,
    pub job_file: Option<PathBuf>,
    pub signer: String,
    /// The hash of each hidden stage's files, by the stage's place in the close, from 1.
    pub hidden: Vec<(usize, Digest)>,
    /// The root of the user's checkout.
    pub repo: PathBuf,
    pub seed: ObjectId,
    pub baseline: ObjectId,
    /// What people asked for at earlier doors, oldest first.
    pub feedback: Vec<String>,
    pub rerun_of: Option<RunId>,
    /// What people have allowed of this work, oldest first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub approved: Vec<Approved>,
    /// The commit message that the work has so far.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub draft: Option<String>,
    /// The files in which the seed has the markers of a conflict.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub conflicts: Vec<PathBuf>,
    /// The seed is a person's edit, which is judged with no worker.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_by_hand: bool,
    /// That edit is only the work of the run before, on top of a branch that has moved.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_rebased: bool,
    /// Where the baseline is a snapshot of uncommitted work: the commit that it was on top of.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub uncommitted_on: Option<ObjectId>,
    /// There was no commit, so the baseline is a snapshot of the files.
    #[serde(default)]
    pub snapshot: bool,
    /// The first attempt follows a plan that the worker writes.
    #[serde(default)]
    pub planned: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub task: Option<TaskBrief>,
    /// For a run of no task that changes nothing, and ends with the worker's answer to this.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub inquiry: Option<String>,
    /// The calls of MCP tools that the runs before a rerun made.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub calls: Vec<Call>,
    /// What it is given of the job's playbook.
    #[serde(default, skip_serializing_if = "Deal::is_empty")]
    pub deal: Deal,
    /// The scheduler started it, and delivers it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub scheduled: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub mended: Option<Mended>,
    /// It is one of several candidates.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub best_of: Option<BestOf>,
    /// It began on a fleet, whose machines choose their own sandboxes. `backend` is then only the usual one here.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub fleet: bool,
    pub backend: Backend,
}

/// What a worker once made of what `prepare` had changed. The same change again needs no worker.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Mended {
    pub seed: ObjectId,
    /// A tree.
    pub prepared: ObjectId,
    pub green: ObjectId,
}

impl Request {
    /// For one commit against its baseline, with no file, signer, hidden stage, feedback, plan or task.
    pub fn new(
        run: RunId,
        job: Job,
        repo: &Path,
        (seed, baseline): (ObjectId, ObjectId),
        backend: Backend,
    ) -> Self {
        Self {
            run,
            job,
            job_file: None,
            signer: String::new(),
            hidden: Vec::new(),
            repo: repo.to_owned(),
            seed,
            baseline,
            feedback: Vec::new(),
            rerun_of: None,
            approved: Vec::new(),
            draft: None,
            conflicts: Vec::new(),
            is_by_hand: false,
            is_rebased: false,
            uncommitted_on: None,
            snapshot: false,
            planned: false,
            task: None,
            inquiry: None,
            calls: Vec::new(),
            deal: Deal::default(),
            scheduled: false,
            mended: None,
            best_of: None,
            fleet: false,
            backend,
        }
    }

    /// With its job held to the task's limits, or to a candidate's share.
    #[must_use]
    pub fn narrowed(mut self) -> Self {
        self.task
            .iter()
            .for_each(|terms| terms.limits.apply(&mut self.job));
        if let Some(best_of) = &self.best_of {
            self.job.budget = self.job.budget.min(best_of.share);
        }
        self
    }

    /// The sandbox that it had on this machine, if it had one.
    pub fn own_backend(&self) -> Option<Backend> {
        (!self.fleet).then_some(self.backend)
    }

    /// All that the worker is asked for.
    pub fn whole_goal(&self) -> String {
        let task = self.task.iter().map(|task| &task.goal);
        let all = [&self.job.goal]
            .into_iter()
            .chain(task)
            .chain(&self.feedback);
        all.map(|goal| goal.trim()).collect::<Vec<_>>().join("\n\n")
    }

    pub fn question(&self) -> Option<&str> {
        self.inquiry
            .as_deref()
            .or_else(|| self.task.as_ref()?.question.as_deref())
    }

    pub fn item(&self) -> Option<&crate::ids::JobName> {
        self.task.as_ref()?.item.as_ref()
    }

    pub fn branch(&self) -> String {
        format!("greenlit/{}/{}", self.job.name, self.run)
    }
}
