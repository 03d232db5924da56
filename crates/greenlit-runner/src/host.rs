//! What the machine lends to a run.

use std::collections::BTreeSet;
use std::path::PathBuf;

use greenlit_core::record::Judgement;
use greenlit_gate::Hidden;
use greenlit_git::{Repo, Slots};
use greenlit_sandbox::{Policy, Sandbox, Variables};

use crate::judge::JudgeModel;
use crate::surroundings::Surroundings;

/// What the machine lends to a run.
pub struct Host<'a> {
    pub repo: &'a Repo,
    pub sandbox: &'a Sandbox,
    pub hidden: &'a Hidden,
    pub variables: &'a Variables,
    /// The system and the user's toolchains, and nothing of the job's.
    pub toolchains: Policy,
    /// The folders of the checkout that the user's Python imports from.
    pub editable: BTreeSet<PathBuf>,
    /// What a throwaway home gets: each file's path from it, and its text.
    pub home_files: Vec<(&'static str, String)>,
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
    pub judge: Option<JudgeModel<'a>>,
    /// For each of the job's workers, its own model as the second reader of its attempts.
    pub readers: Vec<Option<JudgeModel<'a>>>,
    /// A receipt's quotes, which then stand in for the judge.
    pub recorded: Option<&'a Judgement>,
    /// Where people's answers to calls arrive, and where MCP servers may keep things.
    pub consents: PathBuf,
    pub servers_data: PathBuf,
}
