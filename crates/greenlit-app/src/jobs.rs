//! What is done with a signed job, besides running it.

use std::path::{Path, PathBuf};

use greenlit_author::export;
use greenlit_author::pipeline::Pipeline;
use greenlit_error::Result;
use greenlit_git::Repo;
use greenlit_store::Owner;
use greenlit_trust::JobFile;
use schemars::JsonSchema;
use serde::Serialize;

/// Why a job that a person has paused does not run.
pub const PAUSED_BY_HAND: &str = "You paused it.";

#[derive(Serialize, JsonSchema)]
pub struct Exported {
    pub bundle: String,
    pub signer: String,
    /// How many of its playbook's entries it has.
    pub entries: usize,
    pub workflow: Option<String>,
}

/// Writes a job's bundle into `dir`, signed with `key` or else with greenlit's own.
pub async fn export(
    owner: Owner<'_>,
    repo: &Repo,
    file: &JobFile,
    dir: &Path,
    key: Option<&Path>,
    pipeline: Option<Pipeline>,
) -> Result<Exported> {
    let (bundle, workflow) = export::export(owner, repo, file, dir, key, pipeline).await?;
    let text = |path: PathBuf| path.to_string_lossy().into_owned();
    Ok(Exported {
        bundle: text(dir.into()),
        signer: bundle.signer,
        entries: bundle.entries.len(),
        workflow: workflow.map(text),
    })
}
