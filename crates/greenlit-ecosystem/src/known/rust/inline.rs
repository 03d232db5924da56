//! Parting a change to a Rust file into its test items and the rest.

use std::path::{Path, PathBuf};

use async_trait::async_trait;
use greenlit_fs::blocking;
use greenlit_git::{Edit, Result};

use super::outline::{self, Outline};
use crate::entry::{Change, InlineTests, Sorted, as_in};

/// Test functions, `#[cfg(test)]` items, and the examples in doc comments.
pub struct TestItems;

#[async_trait]
impl InlineTests for TestItems {
    fn extensions(&self) -> &'static [&'static str] {
        &["rs"]
    }

    async fn sort(&self, change: &Change<'_>) -> Result<Sorted> {
        if is_test_module(change).await? {
            let transplant = Some((change.path.to_owned(), as_in(change.now, change.path)));
            Ok(Sorted {
                restore: Some(as_in(change.then, change.path)),
                transplant,
                forbidden: None,
            })
        } else if change.is_blind && cuts_tests_off(change).await? {
            Ok(change.forbidden("removes a module that holds tests, or changes when it is built"))
        } else {
            sort_items(change).await
        }
    }
}

/// Whether the baseline declares this file as `#[cfg(test)] mod name;`.
async fn is_test_module(change: &Change<'_>) -> Result<bool> {
    let path = change.path;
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
    let texts = change
        .workspace
        .read(change.then, &parents.each_ref().map(PathBuf::as_path))
        .await?;
    let name = name.to_owned();
    let declares = move |text: Vec<u8>| {
        Outline::of(&String::from_utf8_lossy(&text))
            .test_modules
            .iter()
            .any(|found| name == **found)
    };
    Ok(blocking(move || texts.into_iter().flatten().any(declares)).await)
}

/// Where the baseline did not build, no census knows its tests, so none would miss a module that is
/// switched off.
async fn cuts_tests_off(change: &Change<'_>) -> Result<bool> {
    let path = change.path;
    let Some(old) = change.text(change.then, path).await? else {
        return Ok(false);
    };
    let Some(new) = change.text(change.now, path).await? else {
        return Ok(false);
    };
    let before = old.clone();
    let changed: Vec<String> = blocking(move || {
        let now = Outline::of(&new).modules;
        let then = Outline::of(&before).modules.into_iter();
        then.filter(|(name, conditions)| now.get(name) != Some(conditions))
            .map(|(name, _)| name)
            .collect()
    })
    .await;
    if changed.is_empty() {
        return Ok(false);
    }
    let with_tests = change
        .workspace
        .files_holding(change.baseline, "test]")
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
    Ok(changed
        .iter()
        .any(|name| with_tests.iter().any(|file| is_in(file, name))))
}

async fn sort_items(change: &Change<'_>) -> Result<Sorted> {
    let Change {
        path, then, now, ..
    } = *change;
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
    let old = change.text(then, old_path).await?;
    let doctest = format!("{} - ", path.display());
    let ran_example_of = |item: &str| {
        let mut cases = change.censuses.iter().flat_map(|census| &census.cases);
        cases.any(|case| case.id.contains(&doctest) && case.id.ends_with(item))
    };
    let Some(new) = change.text(now, path).await? else {
        let had_items =
            blocking(move || old.is_some_and(|old| !Outline::of(&old).tests.is_empty())).await;
        let had_tests = (ran_example_of("") || had_items) && !now.contains_key(&twin);
        return Ok(if had_tests {
            change.forbidden("held tests, and is gone")
        } else {
            Sorted::default()
        });
    };
    let candidate = new.clone();
    let (guarded, transplanted) = blocking(move || swap_tests(old.as_deref(), &candidate)).await;
    let had_file = then.contains_key(old_path);
    let transplant = transplanted.map(|text| {
        (
            Path::to_owned(if had_file { old_path } else { path }),
            content(text),
        )
    });
    if guarded.lost_tests
        || guarded
            .lost_examples
            .iter()
            .any(|item| ran_example_of(item))
    {
        return Ok(Sorted {
            transplant,
            ..change.forbidden("has lost an item that held tests")
        });
    }
    Ok(Sorted {
        restore: (guarded.text != new).then(|| content(guarded.text)),
        transplant,
        forbidden: None,
    })
}

/// The new code with the old tests, and the old code with the new tests if those are others.
fn swap_tests(old: Option<&str>, new: &str) -> (outline::Spliced, Option<String>) {
    let ours = Outline::of(new);
    let theirs = Outline::of(old.unwrap_or_default());
    let transplanted = match old {
        Some(old) => Some(outline::splice_outlines(&theirs, &ours).text).filter(|text| text != old),
        // The tests of a new module cannot be parted from it. Without its code they do not build,
        // which is a failure.
        None => ours.has_tests().then(|| outline::splice("", new).text),
    };
    (outline::splice_outlines(&ours, &theirs), transplanted)
}

fn content(text: String) -> Edit {
    Edit::Content(text.into_bytes())
}
