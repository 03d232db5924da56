//! The part of an entry that makes it a test runner.

use std::io::BufRead;
use std::path::Path;

use greenlit_git::Listing;

use crate::census::Collector;

/// Made with [`TestRunner::new`]. Few runners need to change the fields that it leaves out.
pub struct TestRunner {
    /// One word, such as `Pytest`. Stored results hold it, so it never changes. In lower case, it
    /// starts the name of each report that the hook writes: `reports/pytest-<pid>.<anything>`.
    pub name: &'static str,
    /// Reads one report, and adds each test in it. Code under test may have written anything there,
    /// so this never panics, and calls [`Collector::unfinished`] unless it has seen the report's
    /// end.
    pub read: fn(&mut dyn BufRead, &mut Collector<'_>),
    pub sample: Sample,

    pub located: Located,
    /// The paths that a word of a command may mean, where it names a test in another way than by
    /// its path. It is given the word before, and the word.
    pub spellings: fn(&str, &str) -> Vec<String>,
    /// Whether it keeps what it builds in the home folder, where the gate cannot see that it is
    /// still there.
    pub builds_in_home: bool,
    /// Whether it names the origin of every skip that a test did not ask for itself.
    pub names_foreign_skips: bool,
    /// Whether it reports a whole program as one test, so that a new test brings no new id.
    pub reports_programs: bool,
}

impl TestRunner {
    pub const fn new(
        name: &'static str,
        read: fn(&mut dyn BufRead, &mut Collector<'_>),
        sample: Sample,
    ) -> Self {
        Self {
            name,
            read,
            sample,
            located: Located::ByFile,
            spellings: |_, _| Vec::new(),
            builds_in_home: false,
            names_foreign_skips: false,
            reports_programs: false,
        }
    }
}

/// What a report gives as the place of a test.
#[derive(Clone, Copy)]
pub enum Located {
    ByFile,
    /// Only its package's folder, in which its file has to be looked for.
    ByPackage {
        /// Text that each file with tests has, where their names do not tell.
        holding: Option<&'static str>,
        /// Whether a file can hold tests of a package. It is given the file, the package's folder
        /// and the tree.
        is_in: fn(&Path, &Path, &Listing) -> bool,
        /// What stands before a test's name where it is defined. A `(` follows the name.
        keyword: &'static str,
    },
}

/// A small project with one test that passes and one that fails, which the conformance test holds
/// the entry to.
pub struct Sample {
    /// A shell line that runs its tests.
    pub command: &'static str,
    /// Each file's path and text. The first holds the two tests. The project's root is `/tree`.
    pub files: &'static [(&'static str, &'static str)],
    /// The report that the hook leaves.
    pub report: &'static str,
    /// The name that the source gives the test that passes.
    pub passed: &'static str,
    /// The name that the source gives the test that fails.
    pub failed: &'static str,
    /// The line of the runner's output that announces the failure.
    pub failure_line: &'static str,
}
