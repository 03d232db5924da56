//! What `composer.json` says: how the project is tested, its scripts, and which lines are the worker's.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::LazyLock;

use regex::Regex;
use serde_json::Value;

use crate::entry::{Call, Checker, Folder, Line, Recipe, Scripts};
use crate::{pattern, stated};

const CONFIGS: &[&str] = &["phpunit.xml", "phpunit.dist.xml", "phpunit.xml.dist"];
/// The options that say which tests are the suite. Each takes a value.
const CHOICES: &[&str] = &[
    "-c",
    "--configuration",
    "--bootstrap",
    "--testsuite",
    "--exclude-group",
];

static DEPENDENCY: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r#"^"(?:[a-z0-9_.-]+/[a-z0-9_.-]+|php|ext-\w+|version)"\s*:\s*"[\^~<>=*v\d][\w .,*|^~<>=@-]*",?$"#,
    )
});
static RUNS_AT_INSTALL: LazyLock<Regex> = LazyLock::new(|| {
    pattern(
        r#""(?:repositories|url|allow-plugins|(?:pre|post)-(?:install|update|autoload|package)[\w-]*)"\s*:"#,
    )
});

pub fn is_owned(line: &str) -> bool {
    DEPENDENCY.is_match(line) && !line.contains("phpunit")
}

pub fn is_forbidden(line: &str) -> bool {
    RUNS_AT_INSTALL.is_match(line)
}

pub fn recipe(folder: &Folder<'_>) -> Option<Recipe> {
    let manifest: Value =
        serde_json::from_str(folder.text("composer.json").unwrap_or_default()).unwrap_or_default();
    let requires = |package: &str| {
        ["require-dev", "require"]
            .iter()
            .any(|list| manifest[list].get(package).is_some())
    };
    let has_config = CONFIGS.iter().any(|name| folder.has(name));
    if !has_config && !requires("phpunit/phpunit") {
        return None;
    }
    let installed = |program: &str| {
        let vendor = manifest["config"]["vendor-dir"]
            .as_str()
            .unwrap_or("vendor");
        let bin = manifest["config"]["bin-dir"]
            .as_str()
            .map_or(format!("{vendor}/bin"), str::to_owned);
        quoted(&format!("{}/{program}", bin.trim_end_matches('/')))
    };
    let is_stated = |program: &str| {
        let mut commands = folder.stated().iter();
        commands.any(|command| command.arguments_of(program).is_some())
            || manifest["scripts"].to_string().contains(program)
    };

    let script = script(&manifest, "test");
    let is_plain = script.contains("phpunit")
        && !script.contains("coverage")
        && stated::commands(&script).len() == 1;
    let check = if is_plain {
        // Composer would end a script after five minutes.
        "composer run-script --timeout=0 test".into()
    } else {
        let program = if requires("pestphp/pest") {
            installed("pest")
        } else if folder.has("phpunit.phar") {
            "php phpunit.phar".into()
        } else if requires("symfony/phpunit-bridge") && !requires("phpunit/phpunit") {
            installed("simple-phpunit")
        } else if manifest["require-dev"].is_object() || requires("phpunit/phpunit") {
            installed("phpunit")
        } else {
            "phpunit".into()
        };
        program + &arguments(folder, has_config)
    };

    let says = |names: &[&str], word: &str| {
        names
            .iter()
            .filter_map(|name| folder.text(name))
            .any(|text| text.contains(word))
    };
    let phpstan = requires("phpstan/phpstan")
        && says(
            &["phpstan.neon", "phpstan.neon.dist", "phpstan.dist.neon"],
            " paths:",
        );
    let phpcs = requires("squizlabs/php_codesniffer")
        && says(
            &[
                "phpcs.xml",
                "phpcs.xml.dist",
                ".phpcs.xml",
                ".phpcs.xml.dist",
            ],
            "<file>",
        );
    let checkers = [
        (
            phpstan,
            "phpstan",
            "analyse --no-progress --error-format=raw --memory-limit=-1",
            r"^.+\.php.*:\d+:",
        ),
        (
            phpcs,
            "phpcs",
            "-q --report=emacs",
            r"^.+:\d+:\d+: (?:error|warning) - ",
        ),
    ];
    let checkers = checkers
        .into_iter()
        .filter(|(is_ready, name, ..)| *is_ready && is_stated(name))
        .map(|(_, name, options, finding)| Checker {
            name,
            cmd: format!("{} {options}", installed(name)),
            finding,
        });
    let setup = folder
        .has("composer.json")
        .then_some("composer install --no-interaction --no-progress");
    Some(Recipe {
        script: if is_plain { script } else { String::new() },
        only_for: &["composer", "php", "vendor/", "make", "bin/"],
        checkers: checkers.collect(),
        ..Recipe::new("php", setup, &check)
    })
}

/// Each with a blank before it.
fn arguments(folder: &Folder<'_>, has_config: bool) -> String {
    let mut commands = folder.stated().iter();
    let stated = commands.find_map(|command| command.arguments_of("phpunit"));
    let words: Vec<&str> = stated
        .into_iter()
        .flatten()
        .flat_map(|word| word.splitn(2, '='))
        .collect();
    let is_choice = |pair: &&[&str]| CHOICES.contains(&pair[0]) && !pair[1].contains('$');
    let chosen = words.windows(2).filter(is_choice);
    let chosen: String = chosen
        .map(|pair| format!(" {} {}", pair[0], quoted(pair[1])))
        .collect();
    if has_config || words.iter().any(|word| CHOICES[..2].contains(word)) {
        return chosen;
    }
    let is_there = |dir: &&str| folder.paths().any(|path| path.starts_with(dir));
    match ["tests", "test", "Tests"].into_iter().find(is_there) {
        Some(dir)
            if folder.has(&format!("{dir}/phpunit.xml.dist"))
                || folder.has(&format!("{dir}/phpunit.xml")) =>
        {
            format!("{chosen} -c {dir}")
        }
        dir => format!("{chosen} {}", dir.unwrap_or("tests")),
    }
}

fn quoted(word: &str) -> String {
    shlex::try_quote(word).unwrap_or_default().into_owned()
}

/// A script's lines. One that starts with `@` runs PHP, or another script.
fn script(manifest: &Value, name: &str) -> String {
    let script = &manifest["scripts"][name];
    let lines = script
        .as_array()
        .map_or(std::slice::from_ref(script), Vec::as_slice);
    let as_shell = |line: &str| match line.strip_prefix('@') {
        Some(rest) if rest.starts_with("php ") || rest.starts_with("composer ") => {
            format!("{rest}\n")
        }
        Some(rest) => format!("composer {rest}\n"),
        None => format!("{line}\n"),
    };
    lines
        .iter()
        .filter_map(Value::as_str)
        .map(as_shell)
        .collect()
}

pub fn scripts(texts: BTreeMap<PathBuf, String>) -> Box<dyn Scripts> {
    let parse =
        |(path, text): (PathBuf, String)| (path, serde_json::from_str(&text).unwrap_or_default());
    Box::new(Manifests(texts.into_iter().map(parse).collect()))
}

struct Manifests(BTreeMap<PathBuf, Value>);

impl Scripts for Manifests {
    fn behind(&self, call: &Call<'_>) -> Vec<Line> {
        let Some(manifest) = self.0.get(&call.dir.join("composer.json")) else {
            return Vec::new();
        };
        let events = [
            "pre-install-cmd",
            "post-install-cmd",
            "post-update-cmd",
            "post-autoload-dump",
        ];
        let events = events.iter().filter(|_| call.words.contains(&"install"));
        let line = |name: &&str| Line {
            text: script(manifest, name),
            dir: call.dir.to_owned(),
            beside: call.dir.to_owned(),
        };
        call.words.iter().chain(events).map(line).collect()
    }
}
