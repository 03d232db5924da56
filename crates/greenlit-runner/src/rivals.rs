//! Trying each candidate's work with the tests that the others wrote. It ranks them, and is no verdict.

use std::path::PathBuf;

use greenlit_core::ids::ObjectId;
use greenlit_core::job::Kind;
use greenlit_ecosystem::paths::is_test;
use greenlit_git::{Edit, Listing};

use crate::live_run::LiveRun;
use crate::stop::Stop;
use crate::{judging, warm};

/// For each commit, whether it passes with the test files of each other one that adds or changes any.
pub async fn try_on_each_other(
    run: &LiveRun<'_>,
    commits: &[ObjectId],
) -> Result<Vec<Vec<bool>>, Stop> {
    let mut workspace = warm::lease(run).await?;
    let before = workspace.list(&run.request.baseline).await?;
    let mut tests = Vec::new();
    for commit in commits {
        workspace.fetch(commit).await?;
        tests.push(new_tests(&before, &workspace.list(commit).await?));
    }
    let mut results = vec![Vec::new(); commits.len()];
    if tests.iter().any(|files| !files.is_empty()) {
        let baseline =
            judging::usable(judging::measure_baseline(run, &mut workspace, None).await?)?;
        let stages = run
            .request
            .job
            .close
            .iter()
            .enumerate()
            .filter(|(_, stage)| {
                matches!(
                    stage.kind,
                    Kind::Command | Kind::NoRegressions | Kind::NewTests
                ) && !stage.is_hidden()
            });
        let stages: Vec<usize> = stages.map(|(index, _)| index).collect();
        for (own, commit) in commits.iter().enumerate() {
            for (other, files) in tests.iter().enumerate() {
                if other != own && !files.is_empty() {
                    let mixed = workspace.edited(commit, files).await?;
                    let label = format!("candidate-{}-with-tests-{}", own + 1, other + 1);
                    let red =
                        judging::first_red(run, &mut workspace, &baseline, &mixed, &stages, &label);
                    results[own].push(Box::pin(red).await?.is_none());
                }
            }
        }
    }
    workspace.close().await?;
    Ok(results)
}

fn new_tests(before: &Listing, after: &Listing) -> Vec<(PathBuf, Edit)> {
    let changed = after
        .iter()
        .filter(|(path, entry)| is_test(path) && before.get(*path) != Some(entry));
    changed
        .map(|(path, entry)| (path.clone(), Edit::Entry(entry.clone())))
        .collect()
}
