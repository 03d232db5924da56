//! How each kind of project is usually set up and tested, judged from its committed files.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use greenlit_git::Contents;
use greenlit_sandbox::Variables;

use crate::Result;

const READ: [&str; 5] = [
    "package.json",
    "pyproject.toml",
    "Makefile",
    "makefile",
    "GNUmakefile",
];
const LOCKS: [&str; 4] = [
    "pnpm-lock.yaml",
    "yarn.lock",
    ".yarnrc.yml",
    "package-lock.json",
];
const TEST_GROUPS: [&str; 4] = ["test", "tests", "testing", "dev"];
#[rustfmt::skip]
const REQUIREMENTS: [&str; 7] = [
    "requirements.txt", "requirements-dev.txt", "requirements-test.txt", "dev-requirements.txt", "test-requirements.txt",
    "requirements/test.txt", "tests/requirements.txt",
];

pub struct Recipe {
    pub name: &'static str,
    pub setup: Option<String>,
    pub check: String,
    /// What the check leads to, where that is a script of the project's.
    pub script: String,
}

impl Recipe {
    fn new(name: &'static str, setup: Option<&str>, check: &str) -> Self {
        Self {
            name,
            setup: setup.map(str::to_owned),
            check: check.to_owned(),
            script: String::new(),
        }
    }

    /// Whether its setup is of use to checks that the user chose. A virtualenv serves only a command that names it.
    pub fn serves(&self, checks: &[String]) -> bool {
        !self.check.starts_with(".venv")
            || checks
                .iter()
                .any(|check| check.contains(".venv") || check.contains("uv "))
    }
}

pub struct Folder {
    files: BTreeSet<PathBuf>,
    texts: BTreeMap<&'static str, String>,
    /// The lock files here and above. A package of a workspace has its own in the workspace's root.
    locks: BTreeSet<&'static str>,
}

impl Folder {
    pub async fn read(contents: &Contents<'_>, dir: &Path) -> Result<Self> {
        let files = contents
            .files
            .iter()
            .filter_map(|path| path.strip_prefix(dir).ok())
            .map(Path::to_owned)
            .collect();
        let locks_in = |dir: &Path| {
            LOCKS
                .into_iter()
                .filter(|name| contents.files.contains(&dir.join(name)))
                .collect::<BTreeSet<_>>()
        };
        let locks = dir
            .ancestors()
            .map(locks_in)
            .find(|locks| !locks.is_empty())
            .unwrap_or_default();
        let mut folder = Self {
            files,
            texts: BTreeMap::new(),
            locks,
        };
        for name in READ {
            if folder.has(name) {
                folder.texts.insert(
                    name,
                    encoding_rs::UTF_8
                        .decode(&contents.read(&dir.join(name)).await?)
                        .0
                        .into_owned(),
                );
            }
        }
        // Test files alone make a project only at the root. Further down they are a project's `tests` folder.
        let marks = ["pyproject.toml", "setup.py", "pytest.ini", "tox.ini"];
        if dir != Path::new("") && !marks.iter().any(|mark| folder.has(mark)) {
            folder
                .files
                .retain(|path| path.extension().is_none_or(|extension| extension != "py"));
        }
        Ok(folder)
    }

    pub fn recipes(&self, variables: &Variables) -> Vec<Recipe> {
        let found: Vec<Recipe> = [self.cargo(), self.node(), self.python(variables), self.go()]
            .into_iter()
            .flatten()
            .collect();
        if found.is_empty() {
            self.make().into_iter().collect()
        } else {
            found
        }
    }

    fn has(&self, path: &str) -> bool {
        self.files.contains(Path::new(path))
    }

    fn cargo(&self) -> Option<Recipe> {
        let setup = if self.has("Cargo.lock") {
            "cargo fetch --locked"
        } else {
            "cargo fetch"
        };
        self.has("Cargo.toml").then(|| {
            Recipe::new(
                "cargo",
                Some(setup),
                "cargo test --workspace --no-fail-fast --offline",
            )
        })
    }

    fn node(&self) -> Option<Recipe> {
        let package: serde_json::Value =
            serde_json::from_str(self.texts.get("package.json")?).ok()?;
        let has_script = package["scripts"]["test"]
            .as_str()
            .is_some_and(|script| !script.contains("no test specified"));
        let is_workspace = package.get("workspaces").is_some() || self.has("pnpm-workspace.yaml");
        let is_locked = |name| self.locks.contains(name);
        let (setup, check, each) = if is_locked("pnpm-lock.yaml") {
            (
                "pnpm install --frozen-lockfile",
                "pnpm test",
                "pnpm -r test",
            )
        } else if is_locked("yarn.lock") && is_locked(".yarnrc.yml") {
            (
                "yarn install --immutable",
                "yarn test",
                "yarn workspaces foreach --all run test",
            )
        } else if is_locked("yarn.lock") {
            (
                "yarn install --frozen-lockfile",
                "yarn test",
                "yarn workspaces run test",
            )
        } else if self.has("package-lock.json") || self.has("npm-shrinkwrap.json") {
            ("npm ci", "npm test", "npm test --workspaces --if-present")
        } else {
            (
                "npm install --no-package-lock",
                "npm test",
                "npm test --workspaces --if-present",
            )
        };
        let check = if has_script {
            check
        } else {
            is_workspace.then_some(each)?
        };
        let needs_install = is_workspace
            || !self.locks.is_empty()
            || ["dependencies", "devDependencies"]
                .iter()
                .any(|key| package.get(key).is_some());
        let script = package["scripts"]["test"]
            .as_str()
            .unwrap_or_default()
            .to_owned();
        Some(Recipe {
            script,
            ..Recipe::new("node", Some(setup).filter(|_| needs_install), check)
        })
    }

    fn python(&self, variables: &Variables) -> Option<Recipe> {
        let is_test = |name: &str| {
            (name.starts_with("test_") && name.ends_with(".py")) || name.ends_with("_test.py")
        };
        self.files
            .iter()
            .filter_map(|path| path.file_name()?.to_str())
            .find(|name| is_test(name))?;
        let in_venv = ".venv/bin/python -m pytest";
        if self.has("uv.lock") {
            return Some(Recipe::new(
                "pytest",
                Some("uv sync --frozen --all-extras && uv pip install pytest"),
                in_venv,
            ));
        }
        let project: toml::Table = self
            .texts
            .get("pyproject.toml")
            .and_then(|text| text.parse().ok())
            .unwrap_or_default();
        let mut install: Vec<String> = Vec::new();
        if self.has("setup.py")
            || project.contains_key("project")
            || project.contains_key("build-system")
        {
            let extras = project
                .get("project")
                .and_then(|project| project.get("optional-dependencies"));
            let extra = TEST_GROUPS
                .iter()
                .find(|name| extras.is_some_and(|extras| extras.get(name).is_some()));
            install.push(extra.map_or("-e .".into(), |extra| format!("-e '.[{extra}]'")));
        }
        install.extend(
            REQUIREMENTS
                .iter()
                .filter(|file| self.has(file))
                .map(|file| format!("-r {file}")),
        );
        let groups = project.get("dependency-groups");
        let group = TEST_GROUPS
            .iter()
            .find(|name| groups.is_some_and(|groups| groups.get(name).is_some()));
        install.extend(group.map(|group| format!("--group {group}")));
        if install.is_empty() && variables.which("pytest").is_some() {
            return Some(Recipe::new("pytest", None, "pytest"));
        }
        // pip reads dependency groups from 25.1 on.
        let upgrade = if group.is_some() {
            " && .venv/bin/pip install --upgrade pip"
        } else {
            ""
        };
        install.push("pytest".into());
        let setup = format!(
            "python3 -m venv .venv{upgrade} && .venv/bin/pip install {}",
            install.join(" ")
        );
        Some(Recipe::new("pytest", Some(&setup), in_venv))
    }

    fn go(&self) -> Option<Recipe> {
        self.has("go.mod")
            .then(|| Recipe::new("go", Some("go mod download"), "go test ./..."))
    }

    fn make(&self) -> Option<Recipe> {
        let makefile = ["GNUmakefile", "makefile", "Makefile"]
            .iter()
            .find_map(|name| self.texts.get(name))?;
        let rules = makefile
            .lines()
            .filter(|line| !line.starts_with(['\t', '#']))
            .filter_map(|line| line.split_once(':'));
        let targets: Vec<&str> = rules
            .filter(|(_, rest)| !rest.starts_with('='))
            .flat_map(|(names, _)| names.split_whitespace())
            .collect();
        let target = ["test", "check"]
            .into_iter()
            .find(|target| targets.contains(target))?;
        Some(Recipe::new("make", None, &format!("make {target}")))
    }
}
