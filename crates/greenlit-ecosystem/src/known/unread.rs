//! Test runners whose reports greenlit does not read. It knows only how they are started, and which
//! files steer them.

use std::sync::LazyLock;

use regex::bytes::Regex;

use crate::entry::{Detection, Ecosystem, Folder, Recipe, Tool};
use crate::stated::Stated;
use crate::{paths, tools};

/// A file that marks a project, its setup, and its check.
#[rustfmt::skip]
const USUAL: &[(&str, Option<&str>, &str)] = &[
    ("mix.exs", Some("mix local.hex --force && mix deps.get"), "mix test"),
    ("Package.swift", Some("swift package resolve"), "swift test"),
    ("build.zig", None, "zig build test"),
    ("dune-project", None, "dune test"),
    ("pubspec.yaml", Some("dart pub get"), "dart test"),
    ("deno.json", Some("deno install"), "deno test"),
    (".busted", None, "busted"),
    ("Makefile.PL", None, "prove -lr t"),
    ("meson.build", None, "meson setup \"$TMPDIR/build\" && meson test -C \"$TMPDIR/build\""),
];
const SCRIPTS: &[&str] = &[
    "script/test",
    "scripts/test",
    "scripts/test.sh",
    "bin/test",
    "run-tests.sh",
    "run_tests.sh",
    "test.sh",
];

pub static ECOSYSTEM: Ecosystem = Ecosystem {
    extensions: &[
        "swift", "lua", "ex", "exs", "zig", "ml", "dart", "pl", "pm", "t", "hs", "scala", "clj",
        "erl", "jl", "nim",
    ],
    test_files: &[
        "*_spec.lua",
        "test_*.lua",
        "*Tests.swift",
        "*Spec.{hs,scala}",
        "*Test.scala",
        "*_SUITE.erl",
        "t/*.t",
        "t/lib",
        "Tests",
    ],
    tools: &[
        runner(
            "mix test",
            &["mix.exs", "mix.lock", "config/test.exs", "test_helper.exs"],
        ),
        runner("swift test", &["Package*.swift", "Package.resolved"]),
        runner("zig (?:build )?test", &["build.zig", "build.zig.zon"]),
        runner(
            "dune (?:run)?test",
            &["dune", "dune-project", "dune-workspace"],
        ),
        runner(
            "(?:cabal|stack) test",
            &["*.cabal", "cabal.project*", "stack.yaml", "package.yaml"],
        ),
        runner(r"sbt(?: \S+)* test", &["*.sbt", "project/*.scala"]),
        runner("lein test", &["project.clj", "profiles.clj"]),
        runner("rebar3 (?:eunit|ct)", &["rebar.config"]),
        runner(
            "meson test",
            &["meson.build", "meson.options", "meson_options.txt"],
        ),
        runner(
            "bazel(?:isk)? test",
            &["BUILD", "*.bazel", "*.bzl", "WORKSPACE", ".bazel*"],
        ),
        Tool::tests("(?:dart|flutter) test", &["pubspec.*", "dart_test.yaml"]),
        Tool::tests("deno test", &["deno.json", "deno.jsonc", "deno.lock"]),
        Tool::tests("busted", &[".busted"]),
        Tool::tests("prove", &[".proverc"]),
        Tool::tests("bats", &["setup_suite.bash", "test_helper.bash"]),
    ],
    detection: Some(Detection {
        title: "a test command in CI or in a script",
        reads: &[],
        recipe,
        is_last_resort: true,
    }),
    ..Ecosystem::EMPTY
};

static RUNNERS: LazyLock<Vec<Regex>> = LazyLock::new(|| {
    let named = |tool: &Tool| Regex::new(&tool.as_a_word()).expect("a valid pattern");
    ECOSYSTEM.tools.iter().map(named).collect()
});

const fn runner(named: &'static str, config: &'static [&'static str]) -> Tool {
    Tool {
        compiles: true,
        ..Tool::tests(named, config)
    }
}

fn recipe(folder: &Folder<'_>) -> Option<Recipe> {
    let usual = USUAL.iter().find(|(mark, ..)| folder.has(mark));
    let own = folder
        .stated()
        .iter()
        .find_map(|command| as_a_check(command, folder));
    let script = SCRIPTS
        .iter()
        .find(|script| folder.has(script) && folder.is_root());
    let script = script.map(|script| {
        if script.ends_with(".sh") {
            format!("bash {script}")
        } else {
            format!("./{script}")
        }
    });
    let check = own
        .or(usual.map(|(.., check)| (*check).to_owned()))
        .or(script)?;
    Some(Recipe::new(
        "tests",
        usual.and_then(|(_, setup, _)| *setup),
        &check,
    ))
}

/// The command as a shell line, if it runs tests and needs nothing that only CI knows.
fn as_a_check(command: &Stated, folder: &Folder<'_>) -> Option<String> {
    let words: Vec<&str> = command.words.iter().map(String::as_str).collect();
    let line = shlex::try_join(words.iter().copied()).ok()?;
    let is_plain = |word: &&str| {
        !word.contains(['$', '*', '<', '>', '=']) || word.starts_with("--") && !word.contains('$')
    };
    let started = words
        .iter()
        .find(|word| !tools::is_interpreter(word))?
        .trim_start_matches("./");
    let is_a_test_script = folder.has(started) && paths::is_test(started.as_ref());
    let is_a_runner = RUNNERS.iter().any(|named| {
        named
            .find(line.as_bytes())
            .is_some_and(|found| found.start() == 0)
    });
    let is_a_task = matches!(words[..], ["just" | "task", "test" | "check"]);
    (words.iter().all(is_plain) && (is_a_test_script || is_a_runner || is_a_task)).then_some(line)
}
