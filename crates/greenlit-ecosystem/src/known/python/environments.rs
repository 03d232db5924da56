//! What CI, tox, nox, Hatch and PDM would install and run, as plain commands.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use regex::Regex;
use toml::Value;

use super::project::{Project, Section, document, ini, strings};
use crate::pattern;
use crate::stated::{Stated, commands};

/// How many commands before a workflow's tests may be installing what they need.
const STEPS_BEFORE: usize = 8;
const TEST_NAMES: &[&str] = &["test", "tests", "testing", "unit", "pytest"];

/// Folders that hold the project, or a copy of it.
static ROOT: LazyLock<Regex> = LazyLock::new(|| {
    pattern(r"\{(?:toxinidir|tox_root|env_?site_?packages_?dir|root(?::\w+)?)\}(?:/|\{/\})?")
});
/// The user's own arguments, and what stands in for them.
static ARGUMENTS: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"\{(?:pos)?args(?::([^{}]*))?\}|\B\[\]"));
static PYTHON: LazyLock<Regex> = LazyLock::new(|| pattern(r"\{env_?python\}"));
static OTHER_VALUE: LazyLock<Regex> = LazyLock::new(|| pattern(r"\{[^{}]*\}"));
/// The start of a line of tox's that is only for some environments.
static FACTORS: LazyLock<Regex> = LazyLock::new(|| pattern(r"^[\w!{},. -]+:\s"));
static REFERENCE: LazyLock<Regex> = LazyLock::new(|| pattern(r"^\{\[([^\]]+)\](\w+)\}$"));
static SESSION_CALL: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"\bsession\.(install|run\w*)\(([^)]*)"));
/// A string, or the first argument that has a name.
static LITERAL: LazyLock<Regex> = LazyLock::new(|| pattern(r#""([^"]*)"|'([^']*)'|\w+="#));

/// Commands that run together, installers among them.
pub struct Environment {
    pub commands: Vec<Stated>,
    pub is_for_tests: bool,
}

impl Environment {
    fn new(commands: Vec<Vec<String>>, is_for_tests: bool) -> Self {
        let enforced = |words| Stated {
            words,
            is_enforced: true,
        };
        Self {
            commands: commands.into_iter().map(enforced).collect(),
            is_for_tests,
        }
    }
}

/// The most telling first.
pub fn of(project: &Project<'_>) -> Vec<Environment> {
    let mut all = in_workflows(project);
    all.extend(in_tox_ini(project.text("tox.ini")));
    all.extend(in_tox_toml(&document(project.folder.text("tox.toml"))));
    all.extend(project.get("tool.tox").into_iter().flat_map(in_tox_toml));
    all.extend(in_noxfile(project.text("noxfile.py")));
    all.extend(in_hatch(&document(project.folder.text("hatch.toml"))));
    all.extend(project.get("tool.hatch").into_iter().flat_map(in_hatch));
    for (name, script) in entries(project.get("tool.pdm.scripts")) {
        let commands = in_script(script).into_iter().flat_map(expanded);
        all.push(Environment::new(commands.collect(), name == "test"));
    }
    if !all.iter().any(|one| one.is_for_tests) {
        all.extend(in_guide(project));
    }
    all
}

/// A guide's first run of tests, unless that only shows how to pick some.
fn in_guide(project: &Project<'_>) -> Option<Environment> {
    let picks = |word: &String| word.contains("::") || word.contains("test_") || word == "-k";
    let mut stated = project.folder.stated().iter();
    let command = stated.find(|command| {
        super::suite::is_run_by(command, project) && !command.words.iter().any(picks)
    })?;
    Some(Environment::new(vec![command.words.clone()], true))
}

fn entries(table: Option<&Value>) -> impl Iterator<Item = (&String, &Value)> {
    table.and_then(Value::as_table).into_iter().flatten()
}

/// The commands of a line, in which a word has a `$` if only the tool knows it.
fn expanded(line: &str) -> Vec<Vec<String>> {
    let line = ROOT.replace_all(line, "./");
    let line = PYTHON.replace_all(&line, "python");
    let line = ARGUMENTS.replace_all(&line, "$1");
    commands(&OTHER_VALUE.replace_all(&line, "$$_"))
}

/// The `pip install` that comes to the same as a tool's three lists.
fn installing(requirements: &[&str], extras: &[&str], groups: &[&str]) -> Vec<String> {
    let mut words = vec!["pip".to_owned(), "install".to_owned()];
    for requirement in requirements {
        match requirement.starts_with('-') {
            true => words.extend(expanded(requirement).concat()),
            false => words.push((*requirement).to_owned()),
        }
    }
    words.extend(extras.iter().map(|extra| format!(".[{extra}]")));
    words.extend(groups.iter().map(|group| format!("--group={group}")));
    words
}

/// All that is enforced, and then the first run of tests with what leads up to it.
fn in_workflows(project: &Project<'_>) -> Vec<Environment> {
    let stated = project.folder.stated().iter();
    let enforced: Vec<&Stated> = stated.filter(|command| command.is_enforced).collect();
    let words = |commands: &[&Stated]| commands.iter().map(|one| one.words.clone()).collect();
    let runs_tests = |command: &Stated| super::suite::is_run_by(command, project);
    let mut all = vec![Environment::new(words(&enforced), false)];
    if let Some(first) = enforced.iter().position(|command| runs_tests(command)) {
        let mut commands = enforced[first.saturating_sub(STEPS_BEFORE)..first].to_vec();
        commands.extend(enforced.iter().filter(|command| runs_tests(command)));
        all.push(Environment::new(words(&commands), true));
    }
    all
}

fn in_tox_ini(text: &str) -> Vec<Environment> {
    let text = text.replace('\r', "").replace("\\\n", " ");
    let sections: BTreeMap<&str, Section<'_>> = ini(&text);
    let own = |section: &str, key: &str| {
        let lines = sections.get(section).and_then(|section| section.get(key));
        lines.cloned().unwrap_or_default()
    };
    let lines = |section: &str, key: &str| -> Vec<&str> {
        let whole = own(section, key)
            .into_iter()
            .flat_map(|line| match REFERENCE.captures(line) {
                Some(found) => own(&found[1], &found[2]),
                None => vec![line],
            });
        whole.filter(|line| !FACTORS.is_match(line)).collect()
    };
    let environment = |name: &&str| {
        let mut commands = vec![installing(
            &lines(name, "deps"),
            &lines(name, "extras"),
            &lines(name, "dependency_groups"),
        )];
        commands.extend(lines(name, "commands").into_iter().flat_map(expanded));
        let is_named = |own: &str| TEST_NAMES.contains(&own);
        let is_for_tests = name.split_once(':').is_none_or(|(_, own)| is_named(own));
        Environment::new(commands, is_for_tests)
    };
    let names = sections.keys().filter(|name| name.starts_with("testenv"));
    names.map(environment).collect()
}

fn list<'a>(table: &'a Value, key: &str) -> Vec<&'a str> {
    table.get(key).map(strings).unwrap_or_default()
}

fn in_tox_toml(tox: &Value) -> Vec<Environment> {
    let environment = |table: &Value, is_for_tests| {
        let mut commands = vec![installing(
            &list(table, "deps"),
            &list(table, "extras"),
            &list(table, "dependency_groups"),
        )];
        let listed = table.get("commands").and_then(Value::as_array);
        for command in listed.into_iter().flatten().filter_map(Value::as_array) {
            let words = command
                .iter()
                .flat_map(|word| strings(word.get("default").unwrap_or(word)));
            commands.extend(expanded(&shlex::try_join(words).unwrap_or_default()));
        }
        Environment::new(commands, is_for_tests)
    };
    let base = tox.get("env_run_base").map(|base| environment(base, true));
    let named = entries(tox.get("env"))
        .map(|(name, table)| environment(table, TEST_NAMES.contains(&&**name)));
    let legacy = list(tox, "legacy_tox_ini").into_iter().flat_map(in_tox_ini);
    base.into_iter().chain(named).chain(legacy).collect()
}

/// Only the strings of a session's calls are known.
fn in_noxfile(text: &str) -> Vec<Environment> {
    let session = |function: &str| {
        let call = |found: regex::Captures<'_>| {
            let literals = LITERAL.captures_iter(&found[2]).map_while(|literal| {
                let text = literal.get(1).or(literal.get(2))?.as_str();
                Some(OTHER_VALUE.replace_all(text, "$$_").into_owned())
            });
            let mut words = match &found[1] {
                "install" => installing(&[], &[], &[]),
                _ => Vec::new(),
            };
            words.extend(literals);
            words
        };
        let name = function.split('(').next().unwrap_or_default();
        let commands = SESSION_CALL.captures_iter(function).map(call).collect();
        Environment::new(commands, TEST_NAMES.contains(&name))
    };
    text.split("\ndef ").skip(1).map(session).collect()
}

/// A script is a line, a list of them, or a table with either.
fn in_script(script: &Value) -> Vec<&str> {
    let inner = ["cmd", "shell", "composite"]
        .iter()
        .find_map(|key| script.get(key));
    strings(inner.unwrap_or(script))
}

fn in_hatch(hatch: &Value) -> Vec<Environment> {
    let mut all = Vec::new();
    let has_own = |name: &str| name == "hatch-test" || TEST_NAMES.contains(&name);
    let has_hatch_test = entries(hatch.get("envs")).any(|(name, _)| name == "hatch-test");
    for (name, table) in entries(hatch.get("envs")) {
        let mut requirements = list(table, "dependencies");
        requirements.extend(list(table, "extra-dependencies"));
        let mut tests = Vec::new();
        if name == "hatch-test" {
            // Hatch's own list has it, and the project's does not have to.
            requirements.push("pytest-mock");
            let arguments = [list(table, "extra-args"), list(table, "default-args")].concat();
            let words = ["pytest"].into_iter().chain(arguments);
            tests.extend((words.clone().count() > 1).then(|| words.map(str::to_owned).collect()));
        }
        tests.push(installing(
            &requirements,
            &list(table, "features"),
            &list(table, "dependency-groups"),
        ));
        let mut others = Vec::new();
        for (name, script) in entries(table.get("scripts")) {
            let is_tests = name == "run" || TEST_NAMES.contains(&&**name);
            let commands = if is_tests { &mut tests } else { &mut others };
            commands.extend(in_script(script).into_iter().flat_map(expanded));
        }
        // All but `hatch-test` inherit from `default`.
        let is_inherited = name == "default" && !has_hatch_test;
        all.push(Environment::new(tests, has_own(name) || is_inherited));
        all.push(Environment::new(others, false));
    }
    all
}
