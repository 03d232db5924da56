//! How a package is installed and tested, by the manager that it uses.

use serde_json::Value;

use super::steps::{Job, Package, Step};
use crate::entry::{Checker, Folder, Recipe};
use crate::known::python::quoted;
use crate::paths;

pub const READS: &[&str] = &["package.json", "tsconfig.json"];
/// For a package with no `test`.
const OTHER_TEST_SCRIPTS: &[&str] = &["test:unit", "test:ci", "tests", "unit"];
#[rustfmt::skip]
const CHECKING_SCRIPTS: &[&str] = &[
    "lint", "test:lint", "typecheck", "type-check", "check-types", "check:types", "test:types", "lint:types", "types", "tsc",
    "format:check", "check",
];
/// Where nothing pins a version, yarn 1 would go ahead and ignore the newer lock file.
const REFUSE_YARN_1: &str = "case $(yarn --version) in 1.*) echo 'This project needs yarn 2 or later. To get it, run: \
    corepack enable; corepack install --global yarn@stable'; exit 1;; esac &&";

#[derive(Clone, Copy, PartialEq)]
enum Manager {
    Npm,
    Pnpm,
    Yarn,
    /// yarn from version 2 on.
    Berry,
    Bun,
}

impl Manager {
    /// Itself, and whether it has a lock file.
    fn of(folder: &Folder<'_>, package: &Value) -> (Self, bool) {
        // A package of a workspace has its lock file in the workspace's root.
        #[rustfmt::skip]
        let locks = folder.nearest(&[
            "pnpm-lock.yaml", "yarn.lock", "bun.lock", "bun.lockb", "package-lock.json", "npm-shrinkwrap.json",
        ]);
        let named = package["packageManager"].as_str().unwrap_or_default();
        let is_berry = !folder.nearest(&[".yarnrc.yml"]).is_empty()
            || (named.starts_with("yarn@") && !named.starts_with("yarn@1."));
        let owner = |file: &str| match file.split(['-', '.', '@']).next() {
            Some("pnpm") => Self::Pnpm,
            Some("yarn") if is_berry => Self::Berry,
            Some("yarn") => Self::Yarn,
            Some("bun") => Self::Bun,
            _ => Self::Npm,
        };
        let locked: Vec<Self> = locks.iter().map(|lock| owner(lock)).collect();
        // Of several lock files, the one that this machine can use.
        let usable = locked
            .iter()
            .find(|manager| folder.can_run(manager.program()));
        let manager = match usable.or(locked.first()) {
            _ if !named.is_empty() => owner(named),
            Some(manager) => *manager,
            None if folder.has("bunfig.toml") => Self::Bun,
            None => Self::Npm,
        };
        (manager, locked.contains(&manager))
    }

    fn program(self) -> &'static str {
        match self {
            Self::Npm => "npm",
            Self::Pnpm => "pnpm",
            Self::Yarn | Self::Berry => "yarn",
            Self::Bun => "bun",
        }
    }

    fn install(self, is_locked: bool) -> &'static str {
        match (self, is_locked) {
            (Self::Npm, true) => "npm ci",
            (Self::Npm, false) => "npm install --no-package-lock",
            (Self::Pnpm, true) => "pnpm install --frozen-lockfile",
            (Self::Pnpm, false) => "pnpm install --no-lockfile",
            (Self::Yarn, true) => "yarn install --frozen-lockfile",
            (Self::Yarn, false) => "yarn install --no-lockfile",
            (Self::Berry, true) => "yarn install --immutable",
            (Self::Berry, false) => "yarn install --no-immutable",
            (Self::Bun, true) => "bun install --frozen-lockfile",
            (Self::Bun, false) => "bun install --no-save",
        }
    }

    fn test_each(self) -> &'static str {
        match self {
            Self::Npm => "npm test --workspaces --if-present",
            Self::Pnpm => "pnpm -r test",
            Self::Yarn => "yarn workspaces run test",
            Self::Berry => "yarn workspaces foreach --all run test",
            Self::Bun => "bun run --filter '*' test",
        }
    }

    /// `bun test` is Bun's own runner, and not the script.
    fn run(self, script: &str) -> String {
        let verb = if script == "test" && self != Self::Bun {
            ""
        } else {
            " run"
        };
        format!("{}{verb} {}", self.program(), quoted([&script.to_owned()]))
    }

    fn command(self, step: &Step) -> String {
        if let Some(script) = &step.script {
            return self.run(script);
        }
        let words = step.line.split(' ');
        let line = words.filter(|word| step.job == Job::Work || *word != "--fix");
        let line = quoted([&line.collect::<Vec<_>>().join(" ")]);
        match self {
            Self::Npm => format!("npm exec -c {line}"),
            Self::Pnpm => format!("pnpm exec sh -c {line}"),
            Self::Berry => format!("yarn exec {line}"),
            Self::Yarn | Self::Bun => format!("PATH=\"$PWD/node_modules/.bin:$PATH\" sh -c {line}"),
        }
    }
}

pub fn recipe(folder: &Folder<'_>) -> Option<Recipe> {
    let json: Value = serde_json::from_str(folder.text("package.json")?).ok()?;
    let tsconfig = folder.text("tsconfig.json").unwrap_or_default();
    let package = Package {
        json: &json,
        emits_nothing: tsconfig
            .lines()
            .any(|line| line.replace(' ', "").starts_with("\"noEmit\":true")),
    };
    let (manager, mut is_locked) = Manager::of(folder, &json);
    let has_lock_above = is_locked;
    is_locked &= manager != Manager::Npm
        || folder.has("package-lock.json")
        || folder.has("npm-shrinkwrap.json");
    let is_workspace = json.get("workspaces").is_some() || folder.has("pnpm-workspace.yaml");

    let is_real = |name: &&&str| {
        package
            .script(name)
            .is_some_and(|script| !script.contains("no test specified"))
    };
    let name = ["test"].iter().chain(OTHER_TEST_SCRIPTS).find(is_real);
    let steps = name.map(|name| package.steps(name)).unwrap_or_default();
    // Its checkers become stages of their own, so that what they find at the seed stops no test.
    let work = steps.iter().filter(|step| step.job == Job::Work);
    let mut commands: Vec<String> = work.map(|step| manager.command(step)).collect();
    let mut checkers = checkers(&package, &steps, manager);
    if let (Some(name), []) = (name, &commands[..]) {
        commands.push(manager.run(name));
        checkers.clear();
    } else if commands.is_empty() && is_workspace {
        commands.push(manager.test_each().into());
    } else if commands.is_empty() {
        let has_tests = folder.paths().any(paths::is_test_code);
        commands.push((manager == Manager::Bun && has_tests).then(|| "bun test".into())?);
    }
    if is_built_first(folder, &package) {
        commands.insert(0, manager.run("build"));
    }

    let has_dependencies = ["dependencies", "devDependencies"]
        .iter()
        .any(|key| json.get(key).is_some());
    let needs_install =
        is_workspace || has_lock_above || has_dependencies || manager == Manager::Berry;
    let leniency = leniency(folder).filter(|_| manager == Manager::Npm);
    let install = [manager.install(is_locked)].into_iter().chain(leniency);
    let is_pinned = json.get("packageManager").is_some()
        || folder
            .paths()
            .any(|path| path.starts_with(".yarn/releases"));
    let guard = (manager == Manager::Berry && !is_pinned).then_some(REFUSE_YARN_1);
    let setup = needs_install.then(|| {
        guard
            .into_iter()
            .chain(install)
            .collect::<Vec<_>>()
            .join(" ")
    });
    Some(Recipe {
        script: package.script("test").unwrap_or_default().to_owned(),
        checkers,
        ..Recipe::new("node", setup.as_deref(), &commands.join(" && "))
    })
}

/// The option with which the project has npm pass over conflicts between peers.
fn leniency(folder: &Folder<'_>) -> Option<&'static str> {
    let stated = folder.stated().iter();
    let mut arguments = stated
        .filter_map(|command| command.arguments_of("npm"))
        .flatten();
    let option = "--legacy-peer-deps";
    arguments.any(|word| word == option).then_some(option)
}

/// Whether CI builds before it tests, what the package exports is not committed, and `test` does
/// not build it.
fn is_built_first(folder: &Folder<'_>, package: &Package<'_>) -> bool {
    let enforced = || folder.stated().iter().filter(|command| command.is_enforced);
    let place = |script: &str| {
        enforced().position(|command| {
            let is_manager = |word: &String| matches!(&**word, "npm" | "pnpm" | "yarn" | "bun");
            command.words.first().is_some_and(is_manager)
                && command.words.iter().any(|word| word.starts_with(script))
        })
    };
    let entry = package.json["main"]
        .as_str()
        .map(|main| main.trim_start_matches("./"));
    let is_committed = |entry: &str| {
        folder
            .paths()
            .any(|path| path.starts_with(entry) || path.with_extension("") == *entry)
    };
    let builds = |name: &&str| {
        package
            .script(name)
            .is_some_and(|script| script.contains("build"))
    };
    package.script("build").is_some()
        && !["pretest", "test", "prepare"].iter().any(builds)
        && entry.is_some_and(|entry| !is_committed(entry))
        && place("build")
            .zip(place("test"))
            .is_some_and(|(build, test)| build < test)
}

/// Those of the tests' own script, and those that it leaves to the usual other scripts.
fn checkers(package: &Package<'_>, of_tests: &[Step], manager: Manager) -> Vec<Checker> {
    let mut checkers: Vec<Checker> = Vec::new();
    let others = CHECKING_SCRIPTS.iter().map(|name| package.steps(name));
    let others: Vec<Vec<Step>> = others.collect();
    for steps in [of_tests]
        .into_iter()
        .chain(others.iter().map(Vec::as_slice))
    {
        let earlier = checkers.len();
        for step in steps {
            let Job::Check(name, finding) = step.job else {
                continue;
            };
            let cmd = manager.command(step);
            match checkers.iter().position(|known| known.name == name) {
                Some(at) if at >= earlier => checkers[at].cmd += &format!(" && {cmd}"),
                Some(_) => {}
                None => checkers.push(Checker { name, cmd, finding }),
            }
        }
    }
    checkers
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::known::python::tests::proposed;

    const PACKAGE: &str = r#"{"devDependencies": {"xo": "1", "typescript": "5"}, "scripts": {"pretest": "run-s build lint",
        "build": "tsc", "lint": "xo --fix", "test": "c8 ava && tsc --noEmit", "posttest": "npm audit", "check": "npm run check"}}"#;

    #[test]
    fn a_scripts_checkers_are_taken_out_of_it() {
        assert_eq!(
            proposed(recipe, &[("package.json", PACKAGE)]),
            [
                "npm run build && npm exec -c 'c8 ava'",
                "npm exec -c xo",
                "npm exec -c 'tsc --noEmit'"
            ]
        );
    }

    #[test]
    fn any_program_of_a_lint_script_is_a_checker() {
        let package =
            r#"{"scripts": {"test": "tap", "posttest": "npm run lint", "lint": "house-style"}}"#;
        assert_eq!(
            proposed(recipe, &[("package.json", package)]),
            ["npm exec -c tap", "npm run lint"]
        );
    }

    #[test]
    fn fuzz_packages() {
        greenlit_mangle::text(&[PACKAGE], |text| {
            _ = proposed(recipe, &[("package.json", text)])
        });
    }
}
