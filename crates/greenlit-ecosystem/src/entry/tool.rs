//! A program: how a command names it, the files that steer it, and the markers that silence it.

use std::path::Path;

use greenlit_git::Listing;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Tests,
    Checks,
    /// Builds, installs, or starts other tools.
    Builds,
}

pub struct Tool {
    pub role: Role,
    /// A pattern for the word or words of a command that run it.
    pub named: &'static str,
    /// Globs, in any folder, for the files that steer it. They are protected in a stage that uses
    /// it.
    pub config: &'static [&'static str],
    /// Whether it takes orders from a file that no glob can tell. It is given the file and the
    /// baseline.
    pub also_obeys: fn(&Path, &Listing) -> bool,
    pub markers: Option<Markers>,
    /// Whether a change can set off a rebuild that takes much longer than a stage did at the seed.
    pub compiles: bool,
}

/// What silences a checker in a source file.
pub struct Markers {
    /// Shown to the worker. The pattern must match it.
    pub example: &'static str,
    pub extensions: &'static [&'static str],
    pub pattern: &'static str,
}

impl Tool {
    /// One that runs tests.
    pub const fn tests(named: &'static str, config: &'static [&'static str]) -> Self {
        Self {
            role: Role::Tests,
            named,
            config,
            also_obeys: |_, _| false,
            markers: None,
            compiles: false,
        }
    }

    /// One that builds, installs, or starts other tools.
    pub const fn builds(named: &'static str, config: &'static [&'static str]) -> Self {
        Self {
            role: Role::Builds,
            ..Self::tests(named, config)
        }
    }

    /// A linter, a formatter, a type checker or a measure of coverage.
    pub const fn checks(
        named: &'static str,
        config: &'static [&'static str],
        markers: Markers,
    ) -> Self {
        Self {
            role: Role::Checks,
            markers: Some(markers),
            ..Self::tests(named, config)
        }
    }

    /// A pattern over bytes for commands that run it.
    pub(crate) fn as_a_word(&self) -> String {
        format!(
            r#"(?m-u)(?:^|[\s/"'(;&|=@-])(?:{})(?:$|[\s"');&|]|\.m?js)"#,
            self.named
        )
    }
}
