//! A run's documents as they read before and after, for the door.

use std::collections::BTreeSet;

use greenlit_core::job::Stage;
use greenlit_document::Format;
use greenlit_error::Result;
use greenlit_store::{Profile, Run, repositories};
use schemars::JsonSchema;
use serde::Serialize;

#[derive(Serialize, JsonSchema)]
pub struct Rewritten {
    pub path: String,
    pub before: String,
    pub after: String,
}

/// Of the job's documents, and the files that its stages read as text, those that the run's work has changed.
pub async fn of_run(profile: &Profile, run: &Run) -> Result<Vec<Rewritten>> {
    let request = &run.state.request;
    let mut texts = Vec::new();
    let paths: BTreeSet<&String> = request
        .job
        .close
        .iter()
        .flat_map(Stage::texts)
        .chain(&request.job.documents)
        .collect();
    // The calls are shown in place of their record.
    let is_shown = |path: &String| {
        paths.contains(path)
            && Format::of(path) != Format::Pdf
            && request.job.record.as_ref() != Some(path)
    };
    let Some(work) = run.work().filter(|_| !paths.is_empty()) else {
        return Ok(texts);
    };
    let repo = repositories::of_run(profile, request).await?;
    let changed = repo.changed_paths(&request.baseline, &work.commit).await?;
    for path in paths
        .iter()
        .copied()
        .filter(|path| is_shown(path) && changed.contains(&path.into()))
    {
        let read = async |commit| match repo.read(commit, path).await {
            Ok(bytes) => greenlit_document::text(Format::of(path), &bytes)
                .unwrap_or_else(|why| format!("[{why}]")),
            Err(_) => String::new(),
        };
        texts.push(Rewritten {
            path: path.clone(),
            before: read(&request.baseline).await,
            after: read(&work.commit).await,
        });
    }
    Ok(texts)
}
