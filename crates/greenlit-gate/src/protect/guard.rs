//! Sorting a candidate's changes into the work and the protected content.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use greenlit_git::{Edit, Listing, Result, Workspace};

use super::inline;
use super::manifest::{self, Format};
use super::rust::{self, Outline};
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

fn as_in(files: &Listing, path: &Path) -> Edit {
    files.get(path).cloned().map_or(Edit::Remove, Edit::Entry)
}

async fn text_of(workspace: &Workspace, files: &Listing, path: &Path) -> Result<Option<String>> {
    Ok(workspace
        .read_one(files, path)
        .await?
        .map(|bytes| String::from_utf8_lossy(&bytes).into_owned()))
}

impl Guard {
    pub async fn of(workspace: &Workspace, baseline: &Baseline, candidate: &Tree) -> Result<Self> {
        let (then, now) = (&baseline.tree.files, &candidate.files);
        let mut guard = Self {
            by_stage: vec![BTreeSet::new(); baseline.stages.len()],
            ..Self::default()
        };
        for path in candidate.changed_from(&baseline.tree) {
            let stages = |covers: &dyn Fn(&super::Protection) -> bool| -> Vec<usize> {
                (0..baseline.stages.len())
                    .filter(|index| covers(&baseline.stages[*index].protection))
                    .collect()
            };
            let (whole, inline) = (
                stages(&|stage| stage.covers(path, then)),
                stages(&|stage| stage.covers_inline_tests(path)),
            );
            let format = manifest::format_of(path).filter(|_| {
                !baseline
                    .stages
                    .iter()
                    .any(|stage| stage.protection.protect.matches(path))
            });
            let is_rust = path.extension().is_some_and(|extension| extension == "rs");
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
            } else if let Some(format) = format {
                (
                    guard
                        .manifest(workspace, (then, now), path, format, !whole.is_empty())
                        .await?,
                    whole,
                )
            } else if !whole.is_empty()
                || (is_rust && !inline.is_empty() && is_test_module(workspace, then, path).await?)
            {
                guard.transplant.push((path.to_owned(), as_in(now, path)));
                (
                    Some(as_in(then, path)),
                    if whole.is_empty() { inline } else { whole },
                )
            } else if is_rust && !inline.is_empty() {
                let is_blind = inline
                    .iter()
                    .any(|index| baseline.stages[*index].ran.census.cases.is_empty());
                let cut_off =
                    is_blind && guard.cuts_tests_off(workspace, baseline, now, path).await?;
                (
                    if cut_off {
                        Some(as_in(then, path))
                    } else {
                        guard.inline_tests(workspace, baseline, now, path).await?
                    },
                    inline,
                )
            } else if !inline.is_empty() {
                (
                    guard
                        .other_inline_tests(workspace, (then, now), path)
                        .await?,
                    inline,
                )
            } else {
                continue;
            };
            if let Some(restore) = restore {
                guard.restore.push((path.to_owned(), restore));
                stages
                    .into_iter()
                    .for_each(|index| _ = guard.by_stage[index].insert(path.to_owned()));
            }
        }
        Ok(guard)
    }

    async fn manifest(
        &mut self,
        workspace: &Workspace,
        (then, now): (&Listing, &Listing),
        path: &Path,
        format: Format,
        is_protected: bool,
    ) -> Result<Option<Edit>> {
        let (old, new) = (
            workspace.read_one(then, path).await?,
            workspace.read_one(now, path).await?,
        );
        self.transplant.push((path.to_owned(), as_in(now, path)));
        // A new manifest is a new package, which changes how names resolve. A new list of dependencies does not.
        let is_list = matches!(format, Format::Lock | Format::Requirements);
        let merged = match (&old, &new) {
            (old, Some(new)) if is_protected && (old.is_some() || is_list) => Some(
                manifest::merge(format, old.as_deref().unwrap_or_default(), new),
            ),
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

    /// Where the baseline did not build, no census knows its tests, so none would miss a module that is switched off.
    async fn cuts_tests_off(
        &mut self,
        workspace: &Workspace,
        baseline: &Baseline,
        now: &Listing,
        path: &Path,
    ) -> Result<bool> {
        let (old, new) = (
            text_of(workspace, &baseline.tree.files, path).await?,
            text_of(workspace, now, path).await?,
        );
        let (Some(old), Some(new)) = (old, new) else {
            return Ok(false);
        };
        let (then, now) = (Outline::of(&old), Outline::of(&new));
        let changed: Vec<&String> = then
            .modules
            .iter()
            .filter(|(name, conditions)| now.modules.get(*name) != Some(conditions))
            .map(|(name, _)| name)
            .collect();
        if changed.is_empty() {
            return Ok(false);
        }
        let with_tests = workspace
            .files_holding(&baseline.tree.commit, "test]")
            .await?;
        let is_in = |file: &PathBuf, name: &str| {
            let rest = file
                .strip_prefix(path.parent().unwrap_or(path))
                .map(|rest| rest.with_extension(""));
            rest.is_ok_and(|rest| {
                name.is_empty()
                    || rest.iter().any(|part| part == name)
                    || (file == path && old.contains(&format!("mod {name} {{")))
            })
        };
        let cut = changed
            .iter()
            .any(|name| with_tests.iter().any(|file| is_in(file, name)));
        self.forbidden.extend(cut.then(|| {
            format!(
                "{} removes a module that holds tests, or changes when it is built",
                path.display()
            )
        }));
        Ok(cut)
    }

    async fn other_inline_tests(
        &mut self,
        workspace: &Workspace,
        (then, now): (&Listing, &Listing),
        path: &Path,
    ) -> Result<Option<Edit>> {
        let old = text_of(workspace, then, path).await?.unwrap_or_default();
        let new = text_of(workspace, now, path).await?.unwrap_or_default();
        if path.extension().is_some_and(|extension| extension == "py") {
            let is_kept = inline::keeps_doctests(&old, &new);
            self.forbidden.extend(
                (!is_kept).then(|| format!("{} changes or removes a doctest", path.display())),
            );
            return Ok((!is_kept).then(|| as_in(then, path)));
        }
        let (guarded, transplanted) = (
            inline::splice_vitest(&new, &old),
            inline::splice_vitest(&old, &new),
        );
        self.transplant.extend(
            (transplanted != old)
                .then(|| (path.to_owned(), Edit::Content(transplanted.into_bytes()))),
        );
        Ok((guarded != new).then(|| Edit::Content(guarded.into_bytes())))
    }

    async fn inline_tests(
        &mut self,
        workspace: &Workspace,
        baseline: &Baseline,
        now: &Listing,
        path: &Path,
    ) -> Result<Option<Edit>> {
        let then = &baseline.tree.files;
        // `a.rs` and `a/mod.rs` are the same module.
        let twin = if path.ends_with("mod.rs") {
            path.parent().unwrap_or(path).with_extension("rs")
        } else {
            path.with_extension("").join("mod.rs")
        };

        let old_path = if then.contains_key(path) || now.contains_key(&twin) {
            path
        } else {
            &twin
        };
        let old = text_of(workspace, then, old_path).await?;
        let doctest = format!("{} - ", path.display());
        let cases = || {
            baseline
                .stages
                .iter()
                .flat_map(|stage| &stage.ran.census.cases)
        };
        let ran_example_of =
            |item: &str| cases().any(|case| case.id.contains(&doctest) && case.id.ends_with(item));
        let Some(new) = text_of(workspace, now, path).await? else {
            let had_tests = (ran_example_of("")
                || old.is_some_and(|old| !Outline::of(&old).tests.is_empty()))
                && !now.contains_key(&twin);
            self.forbidden
                .extend(had_tests.then(|| format!("{} held tests, and is gone", path.display())));
            return Ok(had_tests.then(|| as_in(then, path)));
        };
        let (ours, theirs) = (
            Outline::of(&new),
            Outline::of(old.as_deref().unwrap_or_default()),
        );
        let guarded = rust::splice_outlines(&ours, &theirs);
        let is_lost = guarded.lost_tests
            || guarded
                .lost_examples
                .iter()
                .any(|item| ran_example_of(item));
        self.forbidden.extend(
            is_lost.then(|| format!("{} has lost an item that held tests", path.display())),
        );
        let transplanted = old
            .as_ref()
            .map(|_| rust::splice_outlines(&theirs, &ours).text)
            .filter(|text| Some(text) != old.as_ref());
        if let Some(text) = transplanted {
            self.transplant
                .push((old_path.to_owned(), Edit::Content(text.into_bytes())));
        } else if old.is_none() && ours.has_tests() {
            // The tests of a new module cannot be parted from it. Without its code they do not build, which is a failure.
            self.transplant.push((
                path.to_owned(),
                Edit::Content(rust::splice("", &new).text.into_bytes()),
            ));
        }
        Ok(match is_lost {
            true => Some(as_in(then, path)),
            false => (guarded.text != new).then(|| Edit::Content(guarded.text.into_bytes())),
        })
    }
}

/// Whether the baseline declares this file as `#[cfg(test)] mod name;`.
async fn is_test_module(workspace: &Workspace, then: &Listing, path: &Path) -> Result<bool> {
    let module = if path.ends_with("mod.rs") {
        path.parent().unwrap_or(path).to_owned()
    } else {
        path.with_extension("")
    };
    let (Some(dir), Some(name)) = (module.parent(), module.file_name()) else {
        return Ok(false);
    };
    let parents = [
        dir.join("lib.rs"),
        dir.join("main.rs"),
        dir.join("mod.rs"),
        dir.with_extension("rs"),
    ];
    let texts = workspace
        .read(then, &parents.each_ref().map(PathBuf::as_path))
        .await?;
    let declares = |text: &Vec<u8>| {
        Outline::of(&String::from_utf8_lossy(text))
            .test_modules
            .iter()
            .any(|found| name == &**found)
    };
    Ok(texts.iter().flatten().any(declares))
}
