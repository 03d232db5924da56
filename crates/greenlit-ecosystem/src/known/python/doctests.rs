//! The examples in Python's docstrings, which may be added to and not changed.

use async_trait::async_trait;
use greenlit_git::Result;

use crate::census::Census;
use crate::entry::{Change, InlineTests, Sorted};

pub struct Doctests;

#[async_trait]
impl InlineTests for Doctests {
    fn extensions(&self) -> &'static [&'static str] {
        &["py"]
    }

    /// The two runners that can run a doctest report it without a file.
    fn may_run(&self, commands: &str, census: &Census) -> bool {
        let mut without_file = census.cases.iter().filter(|case| case.place.is_none());
        commands.contains("doctest")
            || without_file.any(|case| matches!(case.runner.as_str(), "Pytest" | "Unittest"))
    }

    async fn sort(&self, change: &Change<'_>) -> Result<Sorted> {
        let [old, new] = change.both_texts().await?;
        Ok(if keeps_doctests(&old, &new) {
            Sorted::default()
        } else {
            change.forbidden("changes or removes a doctest")
        })
    }
}

/// Each doctest, from its first prompt to the blank line or the quotes that end it.
fn doctests(text: &str) -> Vec<String> {
    let mut examples: Vec<String> = Vec::new();
    let mut is_open = false;
    for line in text.lines().map(str::trim) {
        let (line, closes) = ["\"\"\"", "'''"]
            .iter()
            .find_map(|quotes| line.strip_suffix(quotes))
            .map_or((line, false), |rest| (rest, true));
        if line.contains(">>> ") && (!is_open || line.starts_with(">>> ")) {
            examples.push(String::new());
            is_open = true;
        }
        is_open &= !line.is_empty();
        examples
            .last_mut()
            .filter(|_| is_open)
            .into_iter()
            .for_each(|example| *example += &format!("{line}\n"));
        is_open &= !closes;
    }
    examples
}

/// Whether every example of the old text is in the new one, in the same order.
fn keeps_doctests(old: &str, new: &str) -> bool {
    let mut now = doctests(new).into_iter();
    doctests(old)
        .iter()
        .all(|example| now.any(|found| found == *example))
}

#[cfg(test)]
#[test]
fn fuzz_sources() {
    let sample =
        "def half(n):\n    \"\"\"\n    >>> half(2)\n    1\n    \"\"\"\n    return n // 2\n";
    greenlit_mangle::text(&[sample], |other| {
        _ = (keeps_doctests(sample, other), keeps_doctests(other, sample));
        // A file that has not changed has lost nothing.
        assert!(keeps_doctests(other, other));
    });
}
