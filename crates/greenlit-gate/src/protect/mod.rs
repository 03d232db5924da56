//! What belongs to a stage's checks and not to the work, and the tree in which all of that is the baseline's again.

#[cfg(test)]
mod fuzz;
mod guard;
mod inline;
mod manifest;
mod packages;
mod reach;
pub mod rust;
mod tools;

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use globset::{GlobBuilder, GlobSet, GlobSetBuilder};
use greenlit_core::job::{Job, Kind, Stage};
use greenlit_core::scope::Globs;
use greenlit_git::{Listing, Result, Workspace};

pub use self::guard::Guard;
use self::tools::Role;
pub use self::tools::{Markers, UNPARSED};
use crate::census::{Census, Imports, Runner, Status};

static TESTS: LazyLock<GlobSet> = LazyLock::new(|| anywhere(tools::TESTS.iter()));

fn anywhere<'a>(globs: impl Iterator<Item = &'a &'a str>) -> GlobSet {
    let mut set = GlobSetBuilder::new();
    for form in globs.flat_map(|glob| [format!("**/{glob}"), format!("**/{glob}/**")]) {
        set.add(
            GlobBuilder::new(&form)
                .literal_separator(true)
                .build()
                .expect("a valid glob"),
        );
    }
    set.build().expect("valid globs")
}

/// A test's source or a folder of them, by its name alone.
pub fn is_test_code(path: &Path) -> bool {
    TESTS.is_match(path)
        && (is_code(path)
            || path
                .extension()
                .is_none_or(|extension| extension == "sh" || extension == "bats"))
}

pub fn is_lock_file(path: &Path) -> bool {
    manifest::format_of(path) == Some(manifest::Format::Lock)
}

pub fn is_manifest(path: &Path) -> bool {
    manifest::format_of(path).is_some()
}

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
    /// Whether test files count. They do not for a stage that only lints, since fixing them may be the job.
    pub covers_tests: bool,
    /// Whether a change can set off a rebuild that takes much longer than the stage did at the seed.
    pub compiles: bool,
    has_doctests: bool,
    reads_stubs: bool,
    config: GlobSet,
    pub scripts: BTreeSet<PathBuf>,
    /// Files that the runner found tests in, and folders whose code is all tests.
    test_paths: BTreeSet<PathBuf>,
    /// The folders in which some test ran. In any other, the tests may be waiting for their code to be written.
    ran_in: BTreeSet<PathBuf>,
    /// The modules that a new Python file could take the place of, and the folders in which it would.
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
        // A service can be the program under test. Only the shell scripts that start it belong to the checks.
        services
            .scripts
            .retain(|path| path.extension().is_none_or(|extension| extension == "sh"));
        let used = tools::in_use(&own.commands, &census.runners);
        let installers = tools::in_use(&setup.commands, &BTreeSet::new())
            .into_iter()
            .filter(|tool| tool.role == Role::Other);
        let has = |role| used.iter().any(|tool| tool.role == role);
        let ignore_files = tools::IGNORE_FILES.iter().filter(|_| has(Role::Checks));
        let is_cases = matches!(stage.kind, Kind::Cases(_));
        let mentions_tests = own
            .commands
            .split(|c: char| !c.is_alphanumeric() && c != '/')
            .any(|word| word == "test");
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
        let mut imports = census.imports.clone();
        if own.commands.contains("python") || !imports.names.is_empty() {
            imports
                .names
                .extend(tools::PYTHON_TOOLS.iter().map(|name| (*name).to_owned()));
            imports.roots.insert(workdir.to_owned());
        }
        // Vitest and Rust can keep tests inside a source file, which must not make the whole file a test.
        let reported = census
            .cases
            .iter()
            .filter(|case| case.runner != Runner::Vitest)
            .filter_map(|case| case.file());
        let mut test_paths: BTreeSet<PathBuf> = reported
            .filter(|file| file.extension().is_none_or(|extension| extension != "rs"))
            .map(Path::to_owned)
            .collect();
        let ran = census
            .cases
            .iter()
            .filter(|case| case.status != Status::Broken);
        test_paths.extend(folders_of_tests(files, &test_paths, workdir));
        Ok(Self {
            covers_tests,
            has_doctests: own.commands.contains("doctest")
                || census.cases.iter().any(|case| {
                    matches!(case.runner, Runner::Pytest | Runner::Unittest) && case.place.is_none()
                }),
            reads_stubs: used.iter().any(|tool| tool.config.contains(&"mypy.ini")),
            compiles: used.iter().any(|tool| {
                ["Cargo.toml", "go.mod", "Makefile"]
                    .iter()
                    .any(|name| tool.config.contains(name))
            }),
            config: anywhere(
                used.iter()
                    .copied()
                    .chain(installers)
                    .flat_map(|tool| tool.config)
                    .chain(tools::ALWAYS)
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
            imports,
            markers: used
                .iter()
                .filter_map(|tool| tool.markers.as_ref())
                .collect(),
            protect: job.protect.clone(),
            unprotect: job.unprotect.clone(),
        })
    }

    /// Whether all of this path is protected, or would be if it were added.
    pub fn covers(&self, path: &Path, baseline: &Listing) -> bool {
        let is_awaited = is_code(path)
            && !baseline.contains_key(path)
            && !TESTS.is_match(path)
            && path.parent().is_some_and(|dir| !self.ran_in.contains(dir));
        let by_default = || {
            self.is_config(path, baseline)
                || self.scripts.contains(path)
                || (self.is_test(path) && !is_awaited)
                || self.shadows(path, baseline)
        };
        !self.unprotect.matches(path) && (self.protect.matches(path) || by_default())
    }

    /// Whether a tool of this stage would take orders from the file.
    pub fn is_config(&self, path: &Path, baseline: &Listing) -> bool {
        let is_beside = |name: &str| baseline.contains_key(path.with_file_name(name));
        // These names mean something only at the top of a package. Elsewhere they are ordinary modules.
        let is_module = (path.ends_with("build.rs") && !is_beside("Cargo.toml"))
            || (path.ends_with("setup.py") && is_beside("__init__.py"));
        let is_new_stub = self.reads_stubs
            && path.extension().is_some_and(|extension| extension == "pyi")
            && !baseline.contains_key(path)
            && baseline.contains_key(path.with_extension("py"));
        !self.unprotect.matches(path) && ((self.config.is_match(path) && !is_module) || is_new_stub)
    }

    /// Whether this path holds tests or their data, and nothing that steers a tool.
    pub fn is_only_tests(&self, path: &Path, baseline: &Listing) -> bool {
        let is_script = self.scripts.contains(path) && !self.is_test(path);
        (self.is_test(path) || self.covers_inline_tests(path))
            && !self.is_config(path, baseline)
            && !is_script
            && !self.protect.matches(path)
    }

    fn is_test(&self, path: &Path) -> bool {
        self.covers_tests
            && (TESTS.is_match(path)
                || path
                    .ancestors()
                    .any(|above| self.test_paths.contains(above)))
    }

    fn covers_inline_tests(&self, path: &Path) -> bool {
        let can_hold_tests = match path.extension().and_then(|extension| extension.to_str()) {
            Some("py") => self.has_doctests,
            Some(extension) => extension == "rs" || tools::SCRIPT.contains(&extension),
            None => false,
        };
        self.covers_tests && can_hold_tests && !self.unprotect.matches(path)
    }

    /// Whether a new file would be imported in place of a module from outside the repository, or of a protected file.
    fn shadows(&self, path: &Path, baseline: &Listing) -> bool {
        let exists = |path: &Path| baseline.under(path).next().is_some();
        let in_root = |root: &PathBuf| {
            let Some(top) = path
                .strip_prefix(root)
                .ok()
                .and_then(|rest| rest.iter().next()?.to_str())
            else {
                return false;
            };
            let name = top.split('.').next().unwrap_or_default();
            let is_module = path.extension().is_some_and(|extension| {
                ["py", "pyc", "so"].iter().any(|known| extension == *known)
            });
            let forms = |root: &PathBuf| [root.join(name), root.join(format!("{name}.py"))];
            let is_the_projects = self
                .imports
                .roots
                .iter()
                .flat_map(forms)
                .any(|form| exists(&form) && !self.is_test(&form));
            is_module && self.imports.names.contains(name) && !is_the_projects
        };
        !baseline.contains_key(path) && self.imports.roots.iter().any(in_root)
    }
}

fn is_code(path: &Path) -> bool {
    path.extension()
        .is_some_and(|found| tools::CODE.iter().any(|code| found == *code))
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
        let is_test = TESTS.is_match(path) || reported.contains(path);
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
