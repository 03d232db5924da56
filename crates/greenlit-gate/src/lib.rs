//! The gate: runs a job's close on a tree, in a sandbox, and gives the verdict. Nothing else can say green.

mod evidence;
mod seed;
mod stage;

use std::path::Path;

use greenlit_core::ids::ObjectId;
use greenlit_core::job::{Job, Stage};
use greenlit_core::record::{Judgement, StageRecord, StageStatus};
use greenlit_git::Workspace;
use greenlit_sandbox::{Launch, Sandbox};
use tokio_util::sync::CancellationToken;

pub use self::evidence::Evidence;
pub use self::stage::DEFAULT_TIMEOUT;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the gate was stopped")]
    Cancelled,
    #[error(transparent)]
    Workspace(#[from] greenlit_git::Error),
    #[error(transparent)]
    Sandbox(#[from] greenlit_sandbox::Error),
}

pub struct Gate<'a> {
    pub job: &'a Job,
    pub sandbox: &'a Sandbox,
    /// How a stage starts: the folder, the policy and the secrets. The gate adds the command, network and limits.
    pub launch: Launch,
    pub logs: &'a Path,
    pub cancel: &'a CancellationToken,
    pub on_stage: &'a (dyn Fn(&Stage) + Send + Sync),
}

/// The gate's word on one tree. Only judging that tree makes one.
pub struct Verdict(Judgement);

impl Verdict {
    pub fn is_green(&self) -> bool {
        self.0.is_green()
    }

    pub fn into_record(self) -> Judgement {
        self.0
    }
}

/// What the close says before any work.
pub struct Measured {
    pub verdict: Verdict,
    /// Why the close cannot be used: a stage cannot run, or grades nothing.
    pub fault: Option<String>,
}

impl Gate<'_> {
    /// Judges a commit on a clean copy of the warm layer. The first red stage decides. `label` names its logs.
    pub async fn judge(&self, workspace: &mut Workspace, commit: &ObjectId, label: &str) -> Result<Verdict, Error> {
        workspace.enter_gate(commit).await?;
        let mut stages: Vec<StageRecord> = Vec::new();
        for (index, stage) in self.job.close.iter().enumerate() {
            stages.push(match stages.iter().find(|earlier| earlier.status == StageStatus::Red) {
                Some(red) => stage::not_run(stage, &red.name),
                None => self.run(stage, &format!("{label}-stage-{}.log", index + 1)).await?.record,
            });
        }
        Ok(Verdict(Judgement { tree: workspace.tree_of(commit).await?, stages }))
    }

    /// Runs every stage that can run on the layer that is live, which holds `commit`. A stage behind a red one is
    /// tried too, so that a mistake in it is found before anything is spent.
    pub async fn measure(&self, workspace: &Workspace, commit: &ObjectId, label: &str) -> Result<Measured, Error> {
        let (mut stages, mut fault): (Vec<StageRecord>, _) = (Vec::new(), None);
        for (index, stage) in self.job.close.iter().enumerate() {
            let failed: Vec<&StageRecord> = stages.iter().filter(|ran| ran.status != StageStatus::Green).collect();
            let unmet = failed.iter().find(|failed| fault.is_some() || stage.needs.contains(&failed.name));
            if let Some(unmet) = unmet {
                stages.push(stage::not_run(stage, &unmet.name));
                continue;
            }
            let mut ran = self.run(stage, &format!("{label}-stage-{}.log", index + 1)).await?;
            if let Some(why) = seed::fault(stage, &ran, !failed.is_empty()) {
                fault = Some(format!("The stage `{}` {why}.", stage.name));
                ran.record = StageRecord { status: StageStatus::Red, summary: why, ..ran.record };
            }
            stages.push(ran.record);
        }
        Ok(Measured { verdict: Verdict(Judgement { tree: workspace.tree_of(commit).await?, stages }), fault })
    }
}
