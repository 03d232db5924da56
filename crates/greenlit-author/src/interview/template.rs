//! The kinds of job that need no model to be drafted.

use greenlit_core::job::Intent;

use crate::goal;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Template {
    Suite,
    Bug,
    Types,
    Lints,
    Dependencies,
    Coverage,
    Document,
    Refactor,
    Docs,
}

impl Template {
    pub const ALL: [Self; 9] = [
        Self::Suite,
        Self::Bug,
        Self::Types,
        Self::Lints,
        Self::Dependencies,
        Self::Coverage,
        Self::Document,
        Self::Refactor,
        Self::Docs,
    ];

    /// Its word and title, what its close judges, and the starts of the words by which a goal says
    /// that.
    pub fn row(self) -> (&'static str, &'static str, &'static str, &'static str) {
        match self {
            Self::Suite => (
                "suite",
                "fix the suite",
                "the tests pass",
                "test suite pass green fail pytest jest check",
            ),
            Self::Bug => (
                "bug",
                "fix a bug, with a new test",
                "a new test shows the fix",
                "bug fix crash wrong broken",
            ),
            Self::Types => (
                "types",
                "strict types",
                "the type checker passes",
                "type typing mypy tsc pyright annotat",
            ),
            Self::Lints => (
                "lints",
                "clear the lints",
                "the linter passes",
                "lint clippy ruff eslint vet warning",
            ),
            Self::Dependencies => (
                "dependencies",
                "update the dependencies",
                "the dependencies are updated",
                "depend deps upgrade bump update package",
            ),
            Self::Coverage => (
                "coverage",
                "raise the coverage",
                "the coverage reaches its target",
                "cover",
            ),
            Self::Document => (
                "document",
                "improve a document",
                "the document is improved",
                "document resume résumé letter essay readme rewrite",
            ),
            Self::Refactor => (
                "refactor",
                "refactor, with the tests as they are",
                "the code answers as it did",
                "refactor",
            ),
            Self::Docs => (
                "docs",
                "change only docs and comments",
                "only docs and comments change",
                "docstring",
            ),
        }
    }

    pub fn word(self) -> &'static str {
        self.row().0
    }

    pub fn title(self) -> &'static str {
        self.row().1
    }

    pub(crate) fn said_in(self, goal: &str) -> Option<&str> {
        let says = |word: &&str| {
            self.row()
                .3
                .split(' ')
                .any(|start| word.to_lowercase().starts_with(start))
        };
        goal.split(|c: char| !c.is_alphanumeric()).find(says)
    }

    pub fn for_intent(intent: Intent, goal: &str) -> Self {
        match intent {
            Intent::Fix | Intent::Change if goal::is_about_checks(goal) => Self::Suite,
            Intent::Fix | Intent::Change => Self::Bug,
            Intent::Refactor => Self::Refactor,
            Intent::Upgrade => Self::Dependencies,
            Intent::Docs => Self::Docs,
        }
    }

    /// The one that its close is nothing without.
    pub fn intent(self) -> Option<Intent> {
        match self {
            Self::Refactor => Some(Intent::Refactor),
            Self::Docs => Some(Intent::Docs),
            _ => None,
        }
    }

    /// The more particular ones come first.
    pub fn fitting(goal: &str) -> Option<Self> {
        let order = [
            Self::Refactor,
            Self::Document,
            Self::Coverage,
            Self::Lints,
            Self::Types,
            Self::Dependencies,
            Self::Suite,
            Self::Bug,
        ];
        order
            .into_iter()
            .find(|template| template.said_in(goal).is_some())
    }
}
