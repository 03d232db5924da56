//! The close of a proposed job: its checks, and what shows that its kind of work was done.

use std::collections::BTreeSet;

use greenlit_core::job::Intent;
use greenlit_core::scope::Globs;
use greenlit_ecosystem::entry::{Checker, Recipe};
use toml::{Table, Value};

use crate::goal;
use crate::usual::Usual;
use crate::wishes::{Proof, Wishes, table};

const MANIFESTS: &str = "Cargo.toml Cargo.lock package.json package-lock.json pnpm-lock.yaml yarn.lock bun.lock pyproject.toml \
    uv.lock poetry.lock pdm.lock Pipfile Pipfile.lock setup.py setup.cfg requirements*.txt requirements/*.txt go.mod go.sum Gemfile \
    Gemfile.lock *.gemspec composer.json composer.lock pom.xml build.gradle build.gradle.kts libs.versions.toml *.csproj \
    Directory.Packages.props packages.lock.json";

/// Globs for those of the files that name dependencies.
pub fn manifests(files: &[String]) -> Vec<String> {
    let is_there = |glob: &String| {
        Globs::new([glob]).is_ok_and(|glob| files.iter().any(|file| glob.matches(file)))
    };
    MANIFESTS
        .split_whitespace()
        .map(|name| format!("**/{name}"))
        .filter(is_there)
        .collect()
}

/// The user's own checks, or else those of `greenlit.toml`, or else the project's suites and then its checkers.
pub fn checks(recipes: &[Recipe], usual: Option<&Usual>, wishes: &Wishes) -> Vec<Table> {
    let check = |name: &str, cmd: &str| table([("name", name.into()), ("cmd", cmd.into())]);
    let is_detected = wishes.checks.is_empty() && usual.is_none();
    let mut close: Vec<Table> = match (&wishes.checks[..], usual, recipes) {
        ([], Some(usual), _) => usual.checks.clone(),
        ([], _, [only]) => vec![check("suite", &only.check)],
        // The new test may belong in any of the project's suites.
        ([], _, [_, ..]) if wishes.proof == Proof::NewTests => {
            let each: Vec<String> = recipes
                .iter()
                .map(|recipe| format!("({})", recipe.check))
                .collect();
            vec![check("suites", &each.join(" && "))]
        }
        ([], _, _) => recipes
            .iter()
            .map(|recipe| check(recipe.name, &recipe.check))
            .collect(),
        ([only], ..) => vec![check("check", only)],
        (several, ..) => (1..)
            .zip(several)
            .map(|(number, cmd)| check(&format!("check-{number}"), cmd))
            .collect(),
    };
    let name = |stage: &Table| stage.get("name").and_then(Value::as_str).map(str::to_owned);
    close.retain(|stage| name(stage).is_none_or(|name| !wishes.without.contains(&name)));
    let suite = close.iter().position(|stage| name(stage) == wishes.suite);
    let suite = suite.or(close
        .iter()
        .position(|stage| !stage.contains_key("pattern")));
    if let Some(suite) = suite
        .map(|at| &mut close[at])
        .filter(|_| wishes.proof == Proof::NewTests)
    {
        let is_replaced = |key: &str| ["kind", "require"].contains(&key);
        let kept = std::mem::take(suite)
            .into_iter()
            .filter(|(key, _)| !is_replaced(key));
        *suite = kept.chain([("kind".into(), "new-tests".into())]).collect();
    }
    for stage in close.iter_mut().filter(|_| wishes.reach.network) {
        stage.insert("network".into(), true.into());
    }
    // They are the project's only where its setup is too.
    if is_detected && wishes.setup.is_none() {
        close.extend(checkers(recipes, wishes));
    }
    close
}

/// The stage that stands in for a test, in work that has none of its own.
pub fn of_intent(intent: Intent, files: &[String]) -> Option<Table> {
    let (name, rule) = match (intent, manifests(files)) {
        (Intent::Fix | Intent::Change, _) => return None,
        (Intent::Upgrade, manifests) if !manifests.is_empty() => {
            ("upgraded", ("touches", manifests.into()))
        }
        _ => ("changed", ("changed", true.into())),
    };
    Some(table([
        ("name", name.into()),
        ("kind", "diff".into()),
        rule,
    ]))
}

/// A stage for each, held to no more findings than the seed has, or to none where that is the goal.
pub fn checkers(recipes: &[Recipe], wishes: &Wishes) -> Vec<Table> {
    let mut taken: BTreeSet<&str> = recipes
        .iter()
        .map(|recipe| recipe.name)
        .chain(wishes.without.iter().map(String::as_str))
        .collect();
    let all = recipes.iter().flat_map(|recipe| &recipe.checkers);
    let stage = |checker: &Checker| {
        let most = match goal::is_about_checker(&wishes.goal, checker.name) {
            true => 0.into(),
            false => "seed".into(),
        };
        table([
            ("name", checker.name.into()),
            ("kind", "count".into()),
            ("cmd", checker.cmd.as_str().into()),
            ("pattern", checker.finding.into()),
            ("atMost", most),
        ])
    };
    all.filter(|checker| taken.insert(checker.name))
        .map(stage)
        .collect()
}
