//! What a path is, by its name alone.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use globset::{GlobBuilder, GlobSet, GlobSetBuilder};
use greenlit_git::Listing;

use crate::entry::Ecosystem;
use crate::known::ALL;

static TESTS: LazyLock<GlobSet> =
    LazyLock::new(|| anywhere(ALL.iter().flat_map(|entry| entry.test_files)));

/// Matches these globs in any folder, and all that is in a folder that one of them names.
pub fn anywhere<'a>(globs: impl IntoIterator<Item = &'a &'a str>) -> GlobSet {
    set_of(
        globs
            .into_iter()
            .flat_map(|glob| [format!("**/{glob}"), format!("**/{glob}/**")]),
    )
}

pub(crate) fn set_of(globs: impl Iterator<Item = String>) -> GlobSet {
    let mut set = GlobSetBuilder::new();
    for glob in globs {
        set.add(
            GlobBuilder::new(&glob)
                .literal_separator(true)
                .empty_alternates(true)
                .build()
                .expect("a valid glob"),
        );
    }
    set.build().expect("valid globs")
}

pub fn has_extension(path: &Path, extensions: &[&str]) -> bool {
    path.extension()
        .is_some_and(|found| extensions.iter().any(|extension| found == *extension))
}

pub fn language_of(path: &Path) -> Option<&'static Ecosystem> {
    ALL.iter()
        .copied()
        .find(|entry| has_extension(path, entry.extensions))
}

pub fn is_code(path: &Path) -> bool {
    language_of(path).is_some()
}

/// Whether it is a text for people.
pub fn is_prose(path: &Path) -> bool {
    let extension = path.extension().map(std::ffi::OsStr::to_ascii_lowercase);
    let stem = path.file_stem().unwrap_or_default().to_ascii_lowercase();
    let is_usual = [
        "readme",
        "changelog",
        "changes",
        "history",
        "news",
        "authors",
    ]
    .iter()
    .any(|name| stem == *name);
    match extension.as_ref().and_then(|extension| extension.to_str()) {
        Some("md" | "markdown" | "rst" | "adoc") => true,
        None | Some("txt") => is_usual,
        Some(_) => false,
    }
}

/// A test, its data, or a folder of either.
pub fn is_test(path: &Path) -> bool {
    TESTS.is_match(path)
}

/// A test's source or a folder of them.
pub fn is_test_code(path: &Path) -> bool {
    is_test(path) && (is_code(path) || path.extension().is_none_or(|extension| extension == "bats"))
}

/// A cache that a tool keeps beside the sources, and that nothing depends on.
pub fn is_litter(path: &Path) -> bool {
    ALL.iter()
        .flat_map(|entry| entry.litter)
        .any(|name| path.ends_with(name))
}

/// The folder in which a source's bytecode is kept. Python trusts that for as long as the source
/// has the same size and was written in the same second.
pub fn bytecode_of(source: &Path) -> Option<PathBuf> {
    (source.extension()? == "py").then(|| source.with_file_name("__pycache__"))
}

/// A file that an installer runs, and that can do anything.
pub fn is_build_hook(path: &Path) -> bool {
    ALL.iter()
        .flat_map(|entry| entry.packages.build_hooks)
        .any(|name| path.ends_with(name))
}

/// Whether a file has the name of a tool's configuration, and is an ordinary module where it stands
/// in `baseline`.
pub fn is_ordinary_module(path: &Path, baseline: &Listing) -> bool {
    ALL.iter()
        .any(|entry| (entry.is_ordinary_module)(path, baseline))
}

/// The paths that a word of a command may mean as a test. One of them being there is enough.
pub fn spellings_of_test(before: &str, word: &str) -> Vec<String> {
    if word.contains(['/', '.']) && is_test_code(word.as_ref()) {
        return vec![word.to_owned()];
    }
    let runners = ALL.iter().filter_map(|entry| entry.runner.as_ref());
    runners
        .flat_map(|runner| (runner.spellings)(before, word))
        .collect()
}
