//! Sorting a candidate's changes into the work and the protected content.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use greenlit_ecosystem::entry::{Change, Manifest, as_in};
use greenlit_ecosystem::{manifest, source_lists};
use greenlit_fs::blocking;
use greenlit_git::{Edit, Listing, Result, Workspace};

use super::unread::Unread;
use crate::{Baseline, Tree};

#[derive(Default)]
pub struct Guard {
    /// What makes the candidate's protected content the baseline's again.
    pub restore: Vec<(PathBuf, Edit)>,
    /// What brings the candidate's tests, and what they need, onto the baseline's code.
    pub transplant: Vec<(PathBuf, Edit)>,
    /// For each stage, the restored paths that it protects.
    pub by_stage: Vec<BTreeSet<PathBuf>>,
    /// Changes that only a person can allow, whatever the guarded run would say.
    pub forbidden: Vec<String>,
    /// Whether a manifest or a lock file has changed, so that much may have to be built anew.
    pub changes_dependencies: bool,
}

impl Guard {
    /// The baseline says what is protected, and `reference` what that should hold.
    pub async fn of(
        workspace: &Workspace,
        baseline: &Baseline,
        reference: &Tree,
        candidate: &Tree,
    ) -> Result<Self> {
        let then = &reference.files;
        let now = &candidate.files;
        let mut guard = Self {
            by_stage: vec![BTreeSet::new(); baseline.stages.len()],
            ..Self::default()
        };
        let censuses: Vec<_> = baseline
            .stages
            .iter()
            .map(|stage| &stage.ran.census)
            .collect();
        let unread = Unread::of(baseline);
        for path in candidate.changed_from(reference) {
            let stages = |covers: &dyn Fn(&super::Protection) -> bool| -> Vec<usize> {
                (0..baseline.stages.len())
                    .filter(|index| covers(&baseline.stages[*index].protection))
                    .collect()
            };
            let whole = stages(&|stage| stage.covers(path, &baseline.tree.files));
            let inline = stages(&|stage| stage.inline_tests_in(path).is_some());
            let manifest = manifest::of(path).filter(|_| {
                !baseline
                    .stages
                    .iter()
                    .any(|stage| stage.protection.protect.matches(path))
            });
            let doubt = unread
                .doubt(workspace, (reference, candidate), path)
                .await?;
            let sets_later_checks = path.ends_with("greenlit.toml") && !whole.is_empty();
            guard.forbidden.extend(
                sets_later_checks
                    .then(|| format!("{} gives later runs their checks", path.display())),
            );
            guard.forbidden.extend(doubt.clone());
            let (restore, stages) = if now
                .get(path)
                .is_some_and(greenlit_git::TreeEntry::is_submodule)
            {
                // It is a git dependency, and no diff shows what it brings.
                let all = stages(&|stage| !stage.unprotect.matches(path));
                guard.forbidden.extend(
                    (!all.is_empty())
                        .then(|| format!("{} is a new or moved submodule", path.display())),
                );
                ((!all.is_empty()).then(|| as_in(then, path)), all)
            } else if let Some(manifest) = manifest {
                (
                    guard
                        .manifest(workspace, (then, now), path, manifest, !whole.is_empty())
                        .await?,
                    whole,
                )
            } else if !whole.is_empty() {
                guard.transplant.push((path.to_owned(), as_in(now, path)));
                (
                    restored(workspace, baseline, (reference, candidate), path).await?,
                    whole,
                )
            } else if doubt.is_some() {
                (Some(as_in(then, path)), unread.guarding(path))
            } else if let Some(tests) = baseline
                .stages
                .iter()
                .find_map(|stage| stage.protection.inline_tests_in(path))
            {
                let is_blind = inline.iter().any(|index| censuses[*index].cases.is_empty());
                let change = Change {
                    path,
                    workspace,
                    baseline: &reference.commit,
                    then,
                    now,
                    censuses: &censuses,
                    is_blind,
                };
                let sorted = tests.sort(&change).await?;
                guard.transplant.extend(sorted.transplant);
                guard.forbidden.extend(sorted.forbidden);
                (sorted.restore, inline)
            } else {
                continue;
            };
            if let Some(restore) = restore {
                guard.restore.push((path.to_owned(), restore));
                for index in stages {
                    guard.by_stage[index].insert(path.to_owned());
                }
            }
        }
        Ok(guard)
    }

    async fn manifest(
        &mut self,
        workspace: &Workspace,
        (then, now): (&Listing, &Listing),
        path: &Path,
        &Manifest {
            format, is_package, ..
        }: &Manifest,
        is_protected: bool,
    ) -> Result<Option<Edit>> {
        let old = workspace.read_one(then, path).await?;
        let new = workspace.read_one(now, path).await?;
        self.transplant.push((path.to_owned(), as_in(now, path)));
        // A new manifest is a new package, which changes how names resolve. A new list of
        // dependencies does not.
        let merged = match (&old, &new) {
            (old, Some(new)) if is_protected && (old.is_some() || !is_package) => {
                let old = old.clone().unwrap_or_default();
                let new = new.clone();
                Some(blocking(move || manifest::merge(format, &old, &new)).await)
            }
            _ => None,
        };
        self.changes_dependencies = true;
        let Some(merged) = merged else {
            return Ok(is_protected.then(|| as_in(then, path)));
        };
        self.forbidden.extend(
            merged
                .forbidden
                .iter()
                .map(|what| format!("{} has {what}", path.display())),
        );
        Ok(match merged.content {
            content if Some(&content) == new.as_ref() => None,
            content if content == old.unwrap_or_default() => Some(as_in(then, path)),
            content => Some(Edit::Content(content)),
        })
    }
}

/// What makes a protected file the baseline's again. A build file keeps the candidate's new sources.
async fn restored(
    workspace: &Workspace,
    baseline: &Baseline,
    (reference, candidate): (&Tree, &Tree),
    path: &Path,
) -> Result<Option<Edit>> {
    let then = &reference.files;
    let protections = || baseline.stages.iter().map(|stage| &stage.protection);
    if source_lists::is_one(path)
        && !protections().any(|stage| stage.protect.matches(path))
        && let Some(old) = workspace.read_one(then, path).await?
        && let Some(new) = workspace.read_one(&candidate.files, path).await?
    {
        let mut added = Vec::from_iter(candidate.changed_from(reference));
        added.retain(|file| {
            !then.contains_key(file) && !protections().any(|stage| stage.covers(file, then))
        });
        let merged = source_lists::merge(path, &old, &new, &added);
        if merged != old {
            return Ok((merged != new).then_some(Edit::Content(merged)));
        }
    }
    Ok(Some(as_in(then, path)))
}
