//! A virtualenv with all that a project's tests need, whichever tool the project makes its own with.

use super::needs::Needs;
use super::project::{Project, quoted};
use super::suite::Suite;
use super::{checkers, environments};
use crate::entry::{Folder, Recipe};
use crate::known::tox;

const ACTIVATE: &str = ". .venv/bin/activate";
const MAKE: &str = "python3 -m venv .venv";
const PIP: &str = ".venv/bin/pip install";
#[rustfmt::skip]
const MARKS: &[&str] = &["pyproject.toml", "setup.py", "setup.cfg", "pytest.ini", "tox.ini", "tox.toml", "noxfile.py"];

pub fn recipe(folder: &Folder<'_>) -> Option<Recipe> {
    // Test files alone make a project only at the root. Further down they are a project's `tests`
    // folder.
    if !(folder.is_root() || MARKS.iter().any(|mark| folder.has(mark))) {
        return None;
    }
    let project = Project::new(folder);
    let environments = environments::of(&project);
    let suite = Suite::of(&project, &environments)?;
    let needs = Needs::of(&project, &environments);
    let (mut checkers, mut programs): (Vec<_>, Vec<_>) =
        checkers::of(&project, &environments).into_iter().unzip();
    programs.dedup();

    let is_pytest = matches!(suite, Suite::Pytest(_));
    let name = if is_pytest { "pytest" } else { "unittest" };
    let run = |program: &str| {
        format!("{program} {}", suite.arguments())
            .trim_end()
            .to_owned()
    };
    let mut setup = Setup::of(&project, needs);
    let is_bare = setup.steps == [MAKE] && setup.packages.is_empty() && programs.is_empty();
    let recipe = if is_bare && !is_pytest {
        Recipe::new(name, None, &run("python3"))
    } else if is_bare && folder.can_run("pytest") {
        Recipe::new(name, None, &run("pytest"))
    } else {
        let has_pytest = setup.packages.iter().any(|package| package == "pytest");
        setup
            .packages
            .extend((is_pytest && !has_pytest).then(|| "pytest".into()));
        let packages = std::mem::take(&mut setup.packages);
        // Apart, so that a checker's version is never in conflict with the project's.
        for packages in [packages, programs]
            .iter()
            .filter(|packages| !packages.is_empty())
        {
            setup
                .steps
                .push(format!("{} {}", setup.pip, quoted(packages)));
        }
        for checker in &mut checkers {
            checker.cmd = format!("{ACTIVATE} && {}", checker.cmd);
        }
        let program = if is_pytest {
            "python -m pytest"
        } else {
            "python"
        };
        let check = format!("{ACTIVATE} && {}", run(program));
        Recipe {
            // A virtualenv serves only a command that names it.
            only_for: &[".venv", "uv "],
            checkers,
            ..Recipe::new(name, Some(&setup.steps.join(" && ")), &check)
        }
    };
    Some(Recipe {
        setup_for: tox::setup_for,
        ..recipe
    })
}

struct Setup {
    steps: Vec<String>,
    /// How a package is installed after those.
    pip: &'static str,
    /// Its arguments.
    packages: Vec<String>,
}

fn each(option: &str, values: &[String]) -> Vec<String> {
    let pairs = values
        .iter()
        .map(|value| [option.to_owned(), value.clone()]);
    pairs.flatten().collect()
}

impl Setup {
    fn of(project: &Project<'_>, needs: Needs) -> Self {
        let folder = project.folder;
        let is_locked_by = |tool: &str| folder.has(&format!("{tool}.lock")) && folder.can_run(tool);
        if folder.has("uv.lock") {
            let sync = "uv sync --frozen --all-extras";
            let step = format!("{sync} {}", quoted(&each("--group", &needs.groups)));
            Self::locked(vec![step.trim_end().into()], "uv pip install", needs)
        } else if let Some(tool) = ["poetry", "pdm"]
            .into_iter()
            .find(|tool| is_locked_by(tool))
        {
            let install = if tool == "pdm" {
                "pdm sync".to_owned()
            } else {
                let is_optional = |name: &&str| {
                    let optional = project.get(&format!("tool.poetry.group.{name}.optional"));
                    optional.is_some_and(|optional| optional.as_bool() == Some(true))
                };
                let groups = ["test", "tests", "testing", "dev"]
                    .into_iter()
                    .filter(is_optional);
                let with: String = groups.map(|group| format!(" --with {group}")).collect();
                format!("poetry install --all-extras{with}")
            };
            Self::locked(vec![MAKE.into(), ACTIVATE.into(), install], PIP, needs)
        } else {
            Self::with_pip(project, needs)
        }
    }

    /// The lock file has the last word on versions.
    fn locked(steps: Vec<String>, pip: &'static str, needs: Needs) -> Self {
        let bare = |requirement: String| {
            let has_markers = requirement.contains(';');
            let name = requirement
                .split(['<', '>', '=', '!', '~', '(', ' '])
                .next();
            name.filter(|_| !has_markers).map(str::to_owned)
        };
        Self {
            steps,
            pip,
            packages: needs.requirements.into_iter().filter_map(bare).collect(),
        }
    }

    fn with_pip(project: &Project<'_>, mut needs: Needs) -> Self {
        let mut steps = vec![MAKE.to_owned()];
        // pip reads dependency groups from 25.1 on.
        steps.extend((!needs.groups.is_empty()).then(|| format!("{PIP} --upgrade pip")));
        // Apart, since pip would want hashes for all if a file has them.
        steps.extend(
            needs
                .files
                .iter()
                .map(|file| format!("{PIP} -r {}", quoted([file]))),
        );
        let mut packages = Vec::new();
        if is_installable(project) {
            let extras = Some(needs.extras.join(",")).filter(|extras| !extras.is_empty());
            packages.extend([
                "-e".into(),
                extras.map_or(".".into(), |extras| format!(".[{extras}]")),
            ]);
        } else {
            needs.add_dependencies(project);
        }
        needs.add_managers_groups(project);
        packages.extend(each("--group", &needs.groups));
        packages.extend(needs.requirements);
        Self {
            steps,
            pip: PIP,
            packages,
        }
    }
}

fn is_installable(project: &Project<'_>) -> bool {
    let denials = [
        "tool.poetry.package-mode",
        "tool.pdm.distribution",
        "tool.uv.package",
    ];
    let is_denied = |key: &&str| {
        project
            .get(key)
            .is_some_and(|value| value.as_bool() == Some(false))
    };
    let is_package = project.folder.has("setup.py")
        || project
            .get("project")
            .or(project.get("build-system"))
            .is_some();
    is_package && !denials.iter().any(is_denied)
}
