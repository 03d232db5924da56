//! Proposals that need no program to be judged.

use std::path::{Path, PathBuf};

use greenlit_sandbox::Variables;

use super::recipe;
use crate::entry::{Folder, Recipe};

const TOX: &str = "[testenv]\ndeps = -r{toxinidir}/a.txt\ncommands = pytest --doctest-modules {envsitepackagesdir}/a.py {posargs:tests}\n\
    [testenv:lint]\ncommands =\n    ruff check --fix --output-format github src\n    mypy --strict src\n    flake8 {[other]files}\n";
const POETRY: &str =
    "[tool.poetry.dev-dependencies]\na = '^0.1'\nb = { version = '~1', extras = ['c'] }\n";
const NOX: &str = "\ndef tests(session):\n    session.install('.[a]')\n    session.run('pytest', '-k', 'not a', 'tests/*.py')\n";

/// The check, and then each checker's command.
pub fn proposed(recipe: fn(&Folder<'_>) -> Option<Recipe>, files: &[(&str, &str)]) -> Vec<String> {
    let paths: Vec<PathBuf> = files.iter().map(|(path, _)| path.into()).collect();
    let texts = files
        .iter()
        .map(|(path, text)| (path.into(), (*text).to_owned()));
    let folder = Folder {
        files: &paths,
        dir: Path::new(""),
        texts: texts.collect(),
        stated: Vec::new(),
        variables: &Variables::default(),
    };
    let commands = |recipe: Recipe| {
        let checkers = recipe.checkers.into_iter().map(|checker| checker.cmd);
        [recipe.check].into_iter().chain(checkers).collect()
    };
    recipe(&folder).map(commands).unwrap_or_default()
}

#[test]
fn a_checker_is_proposed_with_its_own_files_and_changes_none() {
    let hooks = "repos:\n  - repo: a\n    rev: 24.1.0\n    hooks:\n      - id: black\n";
    let files = [
        ("tox.ini", TOX),
        (".pre-commit-config.yaml", hooks),
        ("src/a.py", ""),
        ("tests/test_a.py", ""),
    ];
    let expected = [
        "python -m pytest --doctest-modules src/a.py tests",
        "ruff check --no-fix --extend-exclude .venv src",
        r"black --check --force-exclude '/\.venv/' .",
        "mypy --strict src",
    ];
    assert_eq!(
        proposed(recipe, &files),
        expected.map(|line| format!(". .venv/bin/activate && {line}"))
    );
}

#[test]
fn fuzz_settings() {
    for (path, sample) in [
        ("tox.ini", TOX),
        ("pyproject.toml", POETRY),
        ("noxfile.py", NOX),
    ] {
        greenlit_mangle::text(&[sample], |text| {
            _ = proposed(recipe, &[(path, text), ("tests/test_a.py", "")])
        });
    }
}
