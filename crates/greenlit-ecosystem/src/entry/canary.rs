//! Writing tests that must fail into a real test file.

use std::collections::BTreeSet;
use std::path::Path;

/// Gives the file's text with canaries in it: one for each kind of assertion that the file uses,
/// each a false use of it, and each with a name from [`TestFile::canary`]. `None` if the file has
/// no place for them.
pub type Plant = fn(&mut TestFile<'_>) -> Option<String>;

#[derive(Clone)]
pub struct Canary {
    /// The random part of its name.
    pub name: String,
    pub assertion: String,
}

/// A test file that is to get canaries.
pub struct TestFile<'a> {
    pub path: &'a Path,
    pub text: &'a str,
    /// The names of its tests that passed.
    pub passed: &'a BTreeSet<String>,
    /// Gives lower-case letters that nobody could guess, and the same for the same word.
    pub random: &'a dyn Fn(&str) -> String,
    /// Those that have been named so far.
    pub canaries: Vec<Canary>,
}

impl TestFile<'_> {
    /// Notes a canary for this assertion, and gives the letters that its test's name must contain.
    pub fn canary(&mut self, assertion: &str) -> String {
        let name = (self.random)(assertion);
        let assertion = format!("`{}`", assertion.trim_end_matches(['(', ' ']));
        self.canaries.push(Canary {
            name: name.clone(),
            assertion,
        });
        name
    }

    /// Whether it calls the name by itself, and not as the end of a longer one.
    pub fn calls(&self, name: &str) -> bool {
        let is_inside_a_name = |at: usize| {
            self.text[..at].ends_with(|c: char| c.is_alphanumeric() || c == '_' || c == '.')
        };
        self.text
            .match_indices(&format!("{name}("))
            .any(|(at, _)| !is_inside_a_name(at))
    }

    /// Its text with `source` put in at a byte offset, after a blank line.
    pub fn with(&self, source: &str, at: usize) -> String {
        format!("{}\n\n{source}{}", &self.text[..at], &self.text[at..])
    }

    /// Each assertion of a table with the arguments that make it fail. A row has several names,
    /// with blanks between.
    pub fn rows(
        table: &'static [(&'static str, &'static str)],
    ) -> impl Iterator<Item = (&'static str, &'static str)> {
        table
            .iter()
            .flat_map(|(names, arguments)| names.split(' ').map(move |name| (name, *arguments)))
    }
}
