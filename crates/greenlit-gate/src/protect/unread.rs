//! Changes to tests whose results nobody reads.
//!
//! With only an exit status to go by, a test that is gone looks like one that passes. So tests may
//! be added to, and anything else that may be a change to them is for a person.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;

use greenlit_ecosystem::{paths, strangers};
use greenlit_git::{Result, Workspace};

use super::Protection;
use crate::{Baseline, Tree};

/// The stages that run tests with no census.
pub struct Unread<'a> {
    baseline: &'a Baseline,
    stages: Vec<(usize, &'a Protection)>,
}

impl<'a> Unread<'a> {
    /// Beside a stage that has a census, a command that does not speak of tests is taken for some
    /// other check.
    pub fn of(baseline: &'a Baseline) -> Self {
        let some_are_read = baseline.has_a_census();
        let each = baseline.stages.iter().map(|stage| &stage.protection);
        let stages = each.enumerate().filter(|(_, stage)| {
            stage.covers_tests && stage.is_blind && (stage.names_tests || !some_are_read)
        });
        Self {
            baseline,
            stages: stages.collect(),
        }
    }

    /// Those of them for which the job has not set this path free.
    pub fn guarding(&self, path: &Path) -> Vec<usize> {
        let guarding = self
            .stages
            .iter()
            .filter(|(_, stage)| !stage.unprotect.matches(path));
        guarding.map(|(index, _)| *index).collect()
    }

    /// What a person has to allow in a changed file, if anything.
    pub async fn doubt(
        &self,
        workspace: &Workspace,
        (reference, candidate): (&Tree, &Tree),
        path: &Path,
    ) -> Result<Option<String>> {
        let then = &self.baseline.tree.files;
        let is_test = self.stages.iter().any(|(_, stage)| {
            stage.covers(path, then) && (stage.is_test(path) || stage.scripts.contains(path))
        });
        // A language that keeps tests in its sources has its own way to tell them from the code.
        let may_hold_tests =
            paths::language_of(path).is_some_and(|language| !language.reports_source_files);
        if self.guarding(path).is_empty() || !(is_test || may_hold_tests) {
            return Ok(None);
        }
        let old = workspace
            .read_one(&reference.files, path)
            .await?
            .unwrap_or_default();
        let new = workspace
            .read_one(&candidate.files, path)
            .await?
            .unwrap_or_default();
        let [old, new] =
            [&old, &new].map(|bytes| without_comments(path, &String::from_utf8_lossy(bytes)));
        let gone =
            unmatched(&old, &new).find(|(_, line)| is_test || strangers::may_be_a_test(line));
        let gone = gone.map(|(_, line)| ("has lost", line));
        Ok(gone
            .or_else(|| disabled(&old, &new).map(|line| ("may no longer run", line)))
            .map(|(how, line)| {
                let what = if is_test {
                    "belongs to the tests"
                } else {
                    "may hold tests"
                };
                let line = greenlit_core::text::one_line(line, 120);
                format!(
                    "{} {what}, whose results are not read, and {how} this line: {line}",
                    path.display()
                )
            }))
    }
}

/// A source less the comments that have lines to themselves. In data, any line counts.
pub fn without_comments(path: &Path, text: &str) -> String {
    let is_code = paths::is_code(path);
    let mut is_in_a_block = false;
    let is_kept = |line: &&str| {
        let line = line.trim();
        let was_in_a_block = is_in_a_block || line.starts_with("/*");
        is_in_a_block = was_in_a_block && !line.contains("*/");
        let is_a_comment = match was_in_a_block {
            true => line
                .split_once("*/")
                .is_none_or(|(_, rest)| rest.is_empty()),
            false => {
                line.starts_with("// ")
                    || (line.starts_with("# ")
                        && !paths::has_extension(path, &["c", "h", "cc", "cpp"]))
            }
        };
        !(is_code && is_a_comment)
    };
    text.lines()
        .filter(is_kept)
        .flat_map(|line| [line, "\n"])
        .collect()
}

/// A test of the old text that now stands just after a new line which could switch it off.
fn disabled<'a>(old: &'a str, new: &'a str) -> Option<&'a str> {
    const NEAR: usize = 3;
    let lines: Vec<&str> = new.lines().collect();
    let added: BTreeMap<usize, &str> = unmatched(new, old).collect();
    let switches = added
        .iter()
        .filter(|(_, line)| strangers::may_disable(line));
    let mut after = switches.flat_map(|(at, _)| lines.iter().enumerate().skip(at + 1).take(NEAR));
    after
        .find(|(at, line)| !added.contains_key(at) && strangers::may_be_a_test(line))
        .map(|(_, line)| *line)
}

/// The lines of `old`, with their places, that `new` has fewer of. Blanks do not count, nor the comma
/// that an item gains when another follows it.
fn unmatched<'a>(old: &'a str, new: &'a str) -> impl Iterator<Item = (usize, &'a str)> {
    let bare = |line: &str| {
        line.trim_end_matches([',', '\\', ' ', '\t'])
            .split_whitespace()
            .collect::<String>()
    };
    let mut kept: HashMap<String, usize> = HashMap::new();
    new.lines()
        .for_each(|line| *kept.entry(bare(line)).or_default() += 1);
    old.lines()
        .enumerate()
        .filter(move |(_, line)| match kept.get_mut(&bare(line)) {
            Some(left @ 1..) => {
                *left -= 1;
                false
            }
            _ => !line.trim().is_empty(),
        })
}
