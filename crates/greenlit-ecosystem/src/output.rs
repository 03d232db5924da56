//! What a line of a stage's output says, whichever tool printed it. [`Output`] tells what each
//! pattern is for.

use std::sync::LazyLock;

use regex::Regex;

use crate::entry::Output;
use crate::known::ALL;

pub static FAILURE: LazyLock<Regex> = LazyLock::new(|| any_of("", |output| output.failure, ""));
pub static NO_TESTS: LazyLock<Regex> =
    LazyLock::new(|| any_of("(?m)^", |output| output.no_tests, "$"));
pub static NO_RUNNER: LazyLock<Regex> =
    LazyLock::new(|| any_of("(?m)^", |output| output.no_runner, "$"));
pub static NO_DEPENDENCIES: LazyLock<Regex> =
    LazyLock::new(|| any_of("(?m)^", |output| output.no_dependencies, "$"));
pub static NO_MODULE: LazyLock<Regex> =
    LazyLock::new(|| any_of("(?m)", |output| output.no_module, ""));
pub static REPLAYED: LazyLock<Regex> = LazyLock::new(|| any_of("", |output| output.replayed, ""));
pub static UNPARSED: LazyLock<Regex> =
    LazyLock::new(|| any_of("(?i)", |output| output.unparsed, ""));
pub static FOREIGN_PATH: LazyLock<Regex> =
    LazyLock::new(|| any_of("", |output| output.foreign_path, ""));

fn any_of(start: &str, patterns: fn(&Output) -> &'static [&'static str], end: &str) -> Regex {
    let all: Vec<&str> = ALL
        .iter()
        .flat_map(|entry| patterns(&entry.output))
        .copied()
        .collect();
    crate::pattern(&format!("{start}(?:{}){end}", all.join("|")))
}
