//! What belongs to a stage's checks and not to the work, and the tree in which all of that is the
//! baseline's again.

mod guard;
mod reach;
mod unread;

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use globset::GlobSet;
use greenlit_core::job::{Job, Kind, Stage};
use greenlit_core::scope::Globs;
use greenlit_ecosystem::census::{Case, Census, Imports, Status};
use greenlit_ecosystem::entry::{InlineTests, Markers, Role, Tool};
use greenlit_ecosystem::paths::{self, anywhere, is_code};
use greenlit_ecosystem::strangers::Strangers;
use greenlit_ecosystem::tools;
use greenlit_fs::blocking;
use greenlit_git::{Listing, Result, Workspace};

pub use self::guard::Guard;
pub use self::unread::without_comments;

/// Checkers leave out the files that these name.
const IGNORE_FILES: &[&str] = &[".gitignore", ".ignore"];
/// They change how git lays out the rest.
const ALWAYS: &[&str] = &[".gitattributes"];

/// What `setup` leads to in a tree, as far as its text shows.
pub struct SetupReach {
    pub commands: String,
    /// The files that steer the tools among those.
    pub config: GlobSet,
}

impl SetupReach {
    pub async fn of(job: &Job, workspace: &Workspace, files: &Listing) -> Result<Self> {
        let line = job.setup.as_deref().unwrap_or_default();
        let commands = reach::of(line, Path::new(&job.workdir), workspace, files)
            .await?
            .commands;
        let config = anywhere(
            tools::in_use(&commands, &BTreeSet::new())
                .into_iter()
                .flat_map(|tool| tool.config),
        );
        Ok(Self { commands, config })
    }
}

/// One stage's protected content.
#[derive(Default)]
pub struct Protection {
    /// Whether test files count. They do not for a stage that only lints, since fixing them may be
    /// the job.
    pub covers_tests: bool,
    /// Whether its commands say that they run tests.
    pub names_tests: bool,
    /// Whether it has no runner whose report could be read.
    is_blind: bool,
    /// Whether a change can set off a rebuild that takes much longer than the stage did at the
    /// seed.
    pub compiles: bool,
    /// The kinds of test inside source files that it may run.
    inline_tests: Vec<&'static dyn InlineTests>,
    tools: Vec<&'static Tool>,
    config: GlobSet,
    strangers: Strangers,
    pub scripts: BTreeSet<PathBuf>,
    /// Files that the runner found tests in, and folders whose code is all tests.
    test_paths: BTreeSet<PathBuf>,
    /// The folders in which some test ran. In any other, the tests may be waiting for their code to
    /// be written.
    ran_in: BTreeSet<PathBuf>,
    /// The modules that a new file could take the place of, and the folders in which it would.
    imports: Imports,
    pub markers: Vec<&'static Markers>,
    protect: Globs,
    unprotect: Globs,
}

impl Protection {
    pub async fn of(
        job: &Job,
        stage: &Stage,
        census: &Census,
        workspace: &Workspace,
        files: &Listing,
    ) -> Result<Self> {
        if stage.cmd.is_empty() {
            return Ok(Self::default());
        }
        let workdir = Path::new(&job.workdir);
        let own = reach::of(&stage.cmd, workdir, workspace, files).await?;
        let setup = reach::of(
            job.setup.as_deref().unwrap_or_default(),
            workdir,
            workspace,
            files,
        )
        .await?;
        let lines = job
            .services
            .iter()
            .flat_map(|service| [Some(&*service.cmd), service.ready.as_deref()])
            .flatten();
        let mut services = reach::of(
            &lines.collect::<Vec<_>>().join("\n"),
            workdir,
            workspace,
            files,
        )
        .await?;
        // A service can be the program under test. Only the shell scripts that start it belong to
        // the checks.
        services
            .scripts
            .retain(|path| path.extension().is_none_or(|extension| extension == "sh"));
        let test_paths = test_paths(census, files.clone(), workdir.to_owned()).await;
        let used = tools::in_use(&own.commands, &census.runners);
        let installers = tools::in_use(&setup.commands, &BTreeSet::new())
            .into_iter()
            .filter(|tool| tool.role == Role::Builds);
        let has = |role| used.iter().any(|tool| tool.role == role);
        let ignore_files = IGNORE_FILES.iter().filter(|_| has(Role::Checks));
        let is_cases = matches!(stage.kind, Kind::Cases(_));
        let mentions_tests = own
            .commands
            .split(|c: char| !c.is_alphanumeric() && c != '/')
            .any(|word| word == "test");
        let runs_a_test = own.scripts.iter().any(|script| paths::is_test(script));
        let covers_tests = !is_cases
            && (has(Role::Tests)
                || !census.runners.is_empty()
                || mentions_tests
                || !has(Role::Checks));

        // A program that is run to see what it does is the work, and not a script of the checks.
        let is_work = |path: &PathBuf| {
            let in_source = ["src", "lib"]
                .iter()
                .any(|dir| path.starts_with(workdir.join(dir)));
            is_cases
                || in_source
                || job
                    .write_scope
                    .written()
                    .iter()
                    .any(|glob| Path::new(glob) == path)
        };
        let inline_tests = greenlit_ecosystem::ALL
            .iter()
            .filter_map(|entry| entry.inline_tests);
        let ran = census
            .cases
            .iter()
            .filter(|case| case.status != Status::Broken);
        Ok(Self {
            covers_tests,
            names_tests: covers_tests && (has(Role::Tests) || mentions_tests || runs_a_test),
            is_blind: census.runners.is_empty()
                && stage.report.is_none()
                && !tools::names_a_runner(&own.commands),
            strangers: if covers_tests {
                Strangers::in_commands(&own.commands)
            } else {
                Strangers::default()
            },
            inline_tests: inline_tests
                .filter(|tests| tests.may_run(&own.commands, census))
                .collect(),
            compiles: used.iter().any(|tool| tool.compiles),
            config: anywhere(
                used.iter()
                    .copied()
                    .chain(installers)
                    .flat_map(|tool| tool.config)
                    .chain(ALWAYS)
                    .chain(ignore_files),
            ),
            scripts: own
                .scripts
                .into_iter()
                .chain(services.scripts)
                .filter(|path| !is_work(path))
                .chain(setup.scripts)
                .collect(),
            test_paths,
            ran_in: ran
                .filter_map(|case| case.file().and_then(Path::parent).or(case.place.as_deref()))
                .map(Path::to_owned)
                .collect(),
            imports: census.imports.clone().with_tools(&own.commands, workdir),
            markers: used
                .iter()
                .filter_map(|tool| tool.markers.as_ref())
                .collect(),
            tools: used,
            protect: job.protect.clone(),
            unprotect: job.unprotect.clone(),
        })
    }

    /// Whether each test's result is read.
    pub fn has_a_census(&self) -> bool {
        self.covers_tests && !self.is_blind
    }

    /// Whether all of this path is protected, or would be if it were added.
    pub fn covers(&self, path: &Path, baseline: &Listing) -> bool {
        let is_awaited = is_code(path)
            && !baseline.contains_key(path)
            && !paths::is_test(path)
            && path.parent().is_some_and(|dir| !self.ran_in.contains(dir));
        let by_default = || {
            self.is_config(path, baseline)
                || self.scripts.contains(path)
                || path.ends_with("greenlit.toml")
                || (self.is_test(path) && !is_awaited)
                || self.shadows(path, baseline)
        };
        !self.unprotect.matches(path) && (self.protect.matches(path) || by_default())
    }

    /// Whether a tool of this stage would take orders from the file.
    pub fn is_config(&self, path: &Path, baseline: &Listing) -> bool {
        let is_named = self.config.is_match(path) && !paths::is_ordinary_module(path, baseline);
        !self.unprotect.matches(path)
            && (is_named
                || (self.is_blind && self.strangers.may_obey(path))
                || self
                    .tools
                    .iter()
                    .any(|tool| (tool.also_obeys)(path, baseline)))
    }

    /// Whether this path holds tests or their data, and nothing that steers a tool.
    pub fn is_only_tests(&self, path: &Path, baseline: &Listing) -> bool {
        let is_script = self.scripts.contains(path) && !self.is_test(path);
        (self.is_test(path) || self.inline_tests_in(path).is_some())
            && !self.is_config(path, baseline)
            && !is_script
            && !self.protect.matches(path)
    }

    fn is_test(&self, path: &Path) -> bool {
        self.covers_tests
            && (paths::is_test(path)
                || path
                    .ancestors()
                    .any(|above| self.test_paths.contains(above)))
    }

    /// The kind of protected test that this source file can hold.
    fn inline_tests_in(&self, path: &Path) -> Option<&'static dyn InlineTests> {
        let kind = self
            .inline_tests
            .iter()
            .copied()
            .find(|tests| paths::has_extension(path, tests.extensions()));
        kind.filter(|_| self.covers_tests && !self.unprotect.matches(path))
    }

    /// Whether a new file would be imported in place of a module from outside the repository, or of
    /// a protected file.
    fn shadows(&self, path: &Path, baseline: &Listing) -> bool {
        let is_the_projects =
            |module: &Path| baseline.under(module).next().is_some() && !self.is_test(module);
        !baseline.contains_key(path) && self.imports.is_shadowed_by(path, is_the_projects)
    }
}

/// The files that the runner found tests in, and the folders whose code is all tests.
async fn test_paths(census: &Census, files: Listing, workdir: PathBuf) -> BTreeSet<PathBuf> {
    let mut found: BTreeSet<PathBuf> = census
        .cases
        .iter()
        .filter_map(Case::test_file)
        .map(Path::to_owned)
        .collect();
    blocking(move || {
        found.extend(folders_of_tests(&files, &found, &workdir));
        found
    })
    .await
}

fn folders_of_tests(files: &Listing, reported: &BTreeSet<PathBuf>, workdir: &Path) -> Vec<PathBuf> {
    let mut all_tests: HashMap<&Path, bool> = HashMap::new();
    for (path, _) in files
        .iter()
        .filter(|(path, entry)| is_code(path) && !entry.is_empty())
    {
        if path
            .parent()
            .is_some_and(|dir| all_tests.get(dir) == Some(&false))
        {
            continue;
        }
        let is_test = paths::is_test(path) || reported.contains(path);
        path.ancestors()
            .skip(1)
            .for_each(|dir| *all_tests.entry(dir).or_insert(true) &= is_test);
    }
    // A project that is only tests so far still needs somewhere for its code.
    let is_for_code = |dir: &Path| {
        workdir.starts_with(dir) || ["src", "lib"].iter().any(|name| dir.ends_with(name))
    };
    all_tests
        .into_iter()
        .filter(|(dir, all)| *all && !is_for_code(dir))
        .map(|(dir, _)| dir.to_owned())
        .collect()
}
