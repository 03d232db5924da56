//! The table that each language and each test runner fills in, and its parts.

mod canary;
mod detection;
mod hook;
mod inline;
mod packages;
mod runner;
mod syntax;
mod tool;

use std::path::{Path, PathBuf};

use greenlit_git::Listing;

pub use self::canary::{Canary, Plant, TestFile};
pub use self::detection::{Checker, Detection, Folder, Recipe};
pub use self::hook::{Hook, Surroundings};
pub use self::inline::{Change, InlineTests, Sorted, as_in};
pub use self::packages::{Call, Format, Launcher, Line, Manifest, Packages, Scripts, resolve};
pub use self::runner::{Located, Sample, TestRunner};
pub use self::syntax::{Instrument, Meaning, Probes, Sign, Site, Splice, Syntax};
pub use self::tool::{Markers, Role, Tool};

/// What is known of one language, one test runner, or both.
///
/// An entry names the fields that it needs and ends with `..Ecosystem::EMPTY`. A test runner needs
/// the first eight, less what the entry of its language already has.
pub struct Ecosystem {
    /// What the manual calls the language or the runner.
    pub title: &'static str,
    /// The extensions of its source files, without the dot.
    pub extensions: &'static [&'static str],
    /// Globs for its test files, in any folder. A folder's name covers all that is in it.
    pub test_files: &'static [&'static str],
    /// Its programs. A runner has at least one [`Tool::tests`].
    pub tools: &'static [Tool],
    /// How a stage's command is made to leave a report.
    pub hook: Hook,
    /// How that report is read.
    pub runner: Option<TestRunner>,
    /// Writes tests that must fail into a test file. A runner that has none takes those of the
    /// file's language.
    pub canaries: Option<Plant>,
    /// What its programs print. A runner has at least one pattern in [`Output::failure`].
    pub output: Output,

    /// For a runner, the entry of its language, where that is another. Its report shows that those
    /// tools are in use too. For a language, the one whose runners it shares.
    pub language: Option<&'static Ecosystem>,
    /// How a project of this kind is recognised, set up and tested, for someone who has no job file
    /// yet.
    pub detection: Option<Detection>,
    /// The programs that its recipes need on `PATH`, each with the end of the sentence "To get it, …".
    pub programs: &'static [(&'static str, &'static str)],
    pub packages: Packages,
    pub home: Option<crate::home::Home>,
    /// For a program that runs shell lines which the project's files hold, as `make` does.
    pub launcher: Option<Launcher>,
    /// Globs, in any folder, for its build files, to whose lists the worker may add a new source.
    pub source_lists: &'static [&'static str],
    /// Patterns for the programs that run the next word as a script.
    pub interpreters: &'static [&'static str],
    /// Caches that its tools keep beside the sources, and that nothing depends on.
    pub litter: &'static [&'static str],
    /// How tests that share a file with the code are told from it.
    pub inline_tests: Option<&'static dyn InlineTests>,
    /// Whether a file that a report names may hold code too, and so is not protected as a whole.
    pub reports_source_files: bool,
    /// Whether a file has the name of a tool's configuration, and is an ordinary module where it
    /// stands.
    pub is_ordinary_module: fn(&Path, &Listing) -> bool,
    /// For a language in which the code under test can skip a test without being handed anything by
    /// it.
    pub skips: Option<Skips>,
    /// How its code is read and probed, for the defences against work that only fits the tests.
    pub syntax: Option<&'static Syntax>,
}

impl Ecosystem {
    pub const EMPTY: Self = Self {
        title: "",
        extensions: &[],
        test_files: &[],
        tools: &[],
        hook: Hook::NONE,
        runner: None,
        canaries: None,
        output: Output::NONE,
        language: None,
        detection: None,
        programs: &[],
        packages: Packages::NONE,
        home: None,
        launcher: None,
        source_lists: &[],
        interpreters: &[],
        litter: &[],
        inline_tests: None,
        reports_source_files: false,
        is_ordinary_module: |_, _| false,
        skips: None,
        syntax: None,
    };
}

/// Patterns for single lines of a stage's output.
pub struct Output {
    /// Announces a failing test. Such a line is kept for the worker, however long the output is.
    pub failure: &'static [&'static str],
    /// The whole line that says that no test was found.
    pub no_tests: &'static [&'static str],
    /// The whole line in which a launcher says that what it was asked for is not there. It exits
    /// like a red suite.
    pub no_runner: &'static [&'static str],
    /// The whole line that says that a dependency would have to be downloaded.
    pub no_dependencies: &'static [&'static str],
    /// Says that a module, library or header could not be found. Its one group is that name.
    pub no_module: &'static [&'static str],
    /// Says that old output was printed from a cache, and nothing was run.
    pub replayed: &'static [&'static str],
    /// Says that a checker gave up on a file, about which it then reports nothing else. Letter case
    /// is ignored.
    pub unparsed: &'static [&'static str],
    /// Part of a path that is a dependency's, and not the project's.
    pub foreign_path: &'static [&'static str],
}

impl Output {
    pub const NONE: Self = Self {
        failure: &[],
        no_tests: &[],
        no_runner: &[],
        no_dependencies: &[],
        no_module: &[],
        replayed: &[],
        unparsed: &[],
        foreign_path: &[],
    };
}

/// How to tell that a skip which names no origin was the tests' own idea.
pub struct Skips {
    /// The files, beside a test file itself, that may ask for its tests to be skipped.
    pub asked_in: fn(&Path) -> Vec<PathBuf>,
    /// Such a file has one of these words if it does.
    pub words: &'static [&'static str],
}
