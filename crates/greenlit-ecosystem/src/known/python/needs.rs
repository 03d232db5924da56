//! What a project's tests need installed.

use std::sync::LazyLock;

use regex::Regex;
use toml::Value;

use super::REQUIREMENT;
use super::environments::Environment;
use super::project::{Project, ini, strings};
use crate::pattern;

/// Of these, the first that a project has is for its tests.
const TEST_GROUPS: [&str; 4] = ["test", "tests", "testing", "dev"];
#[rustfmt::skip]
const TEST_FILES: &[&str] = &[
    "requirements-test.txt", "requirements-tests.txt", "requirements_test.txt", "test-requirements.txt", "test_requirements.txt",
    "requirements/test.txt", "requirements/tests.txt", "requirements/testing.txt", "tests/requirements.txt", "test/requirements.txt",
];
#[rustfmt::skip]
const DEVELOPMENT_FILES: &[&str] = &[
    "requirements-dev.txt", "requirements_dev.txt", "dev-requirements.txt", "dev_requirements.txt", "requirements/dev.txt",
];
/// How an option of pytest's starts, and the plugin that it is from.
#[rustfmt::skip]
const PLUGINS: &[(&str, &str)] = &[
    ("--cov", "pytest-cov"), ("-n", "pytest-xdist"), ("--numprocesses", "pytest-xdist"), ("--timeout", "pytest-timeout"),
    ("--benchmark", "pytest-benchmark"), ("--asyncio", "pytest-asyncio"), ("--reruns", "pytest-rerunfailures"),
];

/// Packages for publishing, documents and environments, which workflows and `dev` groups have too.
static FOR_OTHER_WORK: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r"^(?:pipx?|pipenv|wheel|build|twine|flit|uv|hatch|pdm|poetry|pre-commit|(?:python-)?coveralls|codecov|furo|ipython|(?:tox|nox|jupyter|mkdocs|sphinx)(?:-.*|lab|contrib-.*|trings.*)?)$",
    )
});
static TESTS_REQUIRE: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"\btests?_require\w*\s*=\s*\[([^\]]*)\]"));
static STRING: LazyLock<Regex> = LazyLock::new(|| pattern(r#""([^"]*)"|'([^']*)'"#));

#[derive(Default)]
pub struct Needs {
    pub extras: Vec<String>,
    /// Those of `[dependency-groups]`.
    pub groups: Vec<String>,
    pub files: Vec<String>,
    pub requirements: Vec<String>,
}

fn add(list: &mut Vec<String>, item: &str) {
    if !list.iter().any(|known| known == item) {
        list.push(item.to_owned());
    }
}

fn package_of(requirement: &str) -> String {
    let is_in_name = |c: char| c.is_alphanumeric() || "._-".contains(c);
    let name = requirement.split(|c| !is_in_name(c)).next();
    name.unwrap_or_default().to_lowercase().replace('_', "-")
}

impl Needs {
    pub fn of(project: &Project<'_>, environments: &[Environment]) -> Self {
        let mut needs = Self::default();
        let for_tests = environments.iter().filter(|one| one.is_for_tests);
        for command in for_tests.flat_map(|one| &one.commands) {
            let mut words = command.words.iter().map(String::as_str);
            if words.any(|word| matches!(word, "pip" | "pip3")) && words.next() == Some("install") {
                needs.add_arguments(words, project);
            }
        }
        needs.add_by_name(project);
        for requirement in TESTS_REQUIRE.captures_iter(project.text("setup.py")) {
            for found in STRING.captures_iter(&requirement[1]) {
                needs.require(found.extract::<1>().1[0]);
            }
        }
        let options = project.pytest_setting("addopts").unwrap_or_default();
        for (start, plugin) in PLUGINS {
            if options
                .split_whitespace()
                .any(|word| word.starts_with(start))
            {
                needs.require(plugin);
            }
        }
        needs
    }

    /// The first word on a package stands, since the others may be for other versions of Python.
    pub fn require(&mut self, requirement: &str) {
        let package = package_of(requirement);
        let is_known = |known: &String| package_of(known) == package;
        let is_a_file = [".whl", ".gz", ".txt"]
            .iter()
            .any(|end| package.ends_with(end));
        if REQUIREMENT.is_match(requirement)
            && !(is_a_file || requirement.contains('$') || FOR_OTHER_WORK.is_match(&package))
            && !self.requirements.iter().any(is_known)
        {
            self.requirements.push(requirement.to_owned());
        }
    }

    /// Those of a `pip install`.
    fn add_arguments<'a>(
        &mut self,
        mut words: impl Iterator<Item = &'a str>,
        project: &Project<'_>,
    ) {
        while let Some(word) = words.next() {
            let mut value_of = |option: &str| match word.strip_prefix(option)? {
                "" => words.next(),
                rest => Some(rest.trim_start_matches('=')),
            };
            if let Some(file) = value_of("--requirement").or_else(|| value_of("-r")) {
                let file = file.trim_start_matches("./");
                if project.folder.has(file) {
                    add(&mut self.files, file);
                }
            } else if let Some(group) = value_of("--group") {
                let groups = project.get("dependency-groups");
                if groups.is_some_and(|groups| groups.get(group).is_some()) {
                    add(&mut self.groups, group);
                }
            } else if let Some((_, extras)) = word.split_once(".[") {
                let extras = extras.trim_end_matches(']').split(',').map(str::trim);
                (extras.filter(|extra| REQUIREMENT.is_match(extra)))
                    .for_each(|extra| add(&mut self.extras, extra));
            } else if word.starts_with('-') {
                let takes_value = word.ends_with("-binary")
                    || word.ends_with("-strategy")
                    || matches!(
                        word,
                        "-c" | "-f" | "-t" | "--python" | "--find-links" | "--target"
                    );
                takes_value.then(|| words.next());
            } else if !word.starts_with(|c: char| c.is_ascii_digit()) {
                self.require(word);
            }
        }
    }

    /// The extra, the group and the files that are named as those for tests usually are.
    fn add_by_name(&mut self, project: &Project<'_>) {
        let setup_cfg = ini(project.text("setup.cfg"));
        let in_setup_py = project.text("setup.py");
        let is_in = |table: &str, name: &str| project.get(&format!("{table}.{name}")).is_some();
        let is_extra = |name: &&&str| {
            is_in("project.optional-dependencies", name)
                || is_in("tool.poetry.extras", name)
                || (setup_cfg.get("options.extras_require"))
                    .is_some_and(|all| all.contains_key(**name))
                || (in_setup_py.contains("extras_require")
                    && ['"', '\'']
                        .iter()
                        .any(|quote| in_setup_py.contains(&format!("{quote}{name}{quote}:"))))
        };
        let is_stated =
            !(self.extras.is_empty() && self.groups.is_empty() && self.files.is_empty());
        let names = &TEST_GROUPS[..TEST_GROUPS.len() - usize::from(is_stated)];
        if let Some(extra) = names.iter().find(is_extra) {
            add(&mut self.extras, extra);
        }
        if let Some(group) = names.iter().find(|name| is_in("dependency-groups", name)) {
            add(&mut self.groups, group);
        }
        let has = |file: &&&str| project.folder.has(file);
        if self.files.is_empty() {
            let for_tests = TEST_FILES.iter().chain(DEVELOPMENT_FILES).find(has);
            let files = ["requirements.txt"].iter().filter(has).chain(for_tests);
            files.for_each(|file| add(&mut self.files, file));
        }
    }

    /// What Poetry and PDM keep in tables of their own, which pip does not read.
    pub fn add_managers_groups(&mut self, project: &Project<'_>) {
        let in_group = |name: &str| {
            let mut found = poetry(project.get(&format!("tool.poetry.group.{name}.dependencies")));
            if name == "dev" {
                found.extend(poetry(project.get("tool.poetry.dev-dependencies")));
            }
            let pdm = project.get(&format!("tool.pdm.dev-dependencies.{name}"));
            found.extend(pdm.into_iter().flat_map(strings).map(str::to_owned));
            found
        };
        let groups = TEST_GROUPS.iter().map(|name| in_group(name));
        let found = groups.into_iter().find(|group| !group.is_empty());
        found.iter().flatten().for_each(|one| self.require(one));
    }

    /// For a project that cannot be installed itself.
    pub fn add_dependencies(&mut self, project: &Project<'_>) {
        let extras = self.extras.iter();
        let keys = extras.map(|extra| format!("project.optional-dependencies.{extra}"));
        let lists = keys.chain(["project.dependencies".into()]);
        let mut found = poetry(project.get("tool.poetry.dependencies"));
        found.extend(
            lists
                .filter_map(|key| project.get(&key))
                .flat_map(strings)
                .map(str::to_owned),
        );
        found.iter().for_each(|one| self.require(one));
    }
}

/// A table of Poetry's, as pip would have it.
fn poetry(table: Option<&Value>) -> Vec<String> {
    let requirement = |(name, spec): (&String, &Value)| {
        let text = |key| spec.get(key).and_then(Value::as_str);
        let is_for_old_pythons = text("python").is_some_and(|python| python.starts_with('<'));
        if name == "python" || is_for_old_pythons || (spec.is_table() && text("version").is_none())
        {
            return None;
        }
        let extras = spec
            .get("extras")
            .map(|extras| format!("[{}]", strings(extras).join(",")));
        let versions = versions(spec.as_str().or(text("version")).unwrap_or("*"));
        let markers = text("markers").map(|markers| format!("; {markers}"));
        let parts = [Some(name.clone()), extras, Some(versions), markers];
        Some(parts.into_iter().flatten().collect())
    };
    let entries = table.and_then(Value::as_table).into_iter().flatten();
    entries.filter_map(requirement).collect()
}

fn versions(constraint: &str) -> String {
    let constraint = constraint.replace(' ', "");
    let least = constraint.trim_start_matches(['^', '~']);
    let parts: Vec<&str> = least.split('.').collect();
    let fixed = match constraint.chars().next() {
        _ if constraint.contains('|') => return String::new(),
        Some('^') => parts
            .iter()
            .position(|part| *part != "0")
            .map_or(parts.len(), |at| at + 1),
        Some('~') if !least.starts_with('=') => parts.len().min(2),
        Some('0'..='9') => return format!("=={constraint}"),
        Some('*') | None => return String::new(),
        Some(_) => return constraint,
    };
    format!(">={least},=={}.*", parts[..fixed].join("."))
}
