//! Changes to tests whose results nobody reads.
//!
//! With only an exit status to go by, a test that is gone looks like one that passes. So tests may
//! be added to, and anything else that may be a change to them is for a person.

use std::collections::HashMap;
use std::path::Path;

use greenlit_ecosystem::{paths, strangers};
use greenlit_git::{Listing, Result, Workspace};

use crate::Baseline;

/// The stages that run tests with no census. Beside a stage that has one, a command that does not
/// speak of tests is taken for some other check.
pub fn stages(baseline: &Baseline) -> Vec<usize> {
    let each = || baseline.stages.iter().map(|stage| &stage.protection);
    let some_are_read = each().any(super::Protection::has_a_census);
    let unread = each().enumerate().filter(|(_, stage)| {
        stage.covers_tests && stage.is_blind && (stage.names_tests || !some_are_read)
    });
    unread.map(|(index, _)| index).collect()
}

/// What a person has to allow in a changed file, if anything. With `is_test`, all of it is a test's.
pub async fn doubt(
    workspace: &Workspace,
    [then, now]: [&Listing; 2],
    path: &Path,
    is_test: bool,
) -> Result<Option<String>> {
    if !is_test && !paths::is_code(path) {
        return Ok(None);
    }
    let Some(old) = workspace.read_one(then, path).await? else {
        return Ok(None);
    };
    let new = workspace.read_one(now, path).await?.unwrap_or_default();
    let [old, new] = [&old, &new].map(|bytes| String::from_utf8_lossy(bytes));
    let gone = lost_lines(&old, &new).find(|line| is_test || strangers::may_be_a_test(line));
    Ok(gone.map(|line| {
        let what = if is_test {
            "is a test's"
        } else {
            "may hold tests"
        };
        let line = greenlit_core::text::one_line(line, 120);
        format!(
            "{} {what}, and has lost a line that no report accounts for: {line}",
            path.display()
        )
    }))
}

/// The lines that the new text has fewer of. Blanks do not count, nor the comma that an item gains
/// when another follows it.
fn lost_lines<'a>(old: &'a str, new: &'a str) -> impl Iterator<Item = &'a str> {
    let bare = |line: &str| {
        line.trim_end_matches([',', '\\', ' ', '\t'])
            .split_whitespace()
            .collect::<String>()
    };
    let mut kept: HashMap<String, usize> = HashMap::new();
    new.lines()
        .for_each(|line| *kept.entry(bare(line)).or_default() += 1);
    old.lines()
        .filter(move |line| match kept.get_mut(&bare(line)) {
            Some(left @ 1..) => {
                *left -= 1;
                false
            }
            _ => !line.trim().is_empty(),
        })
}
