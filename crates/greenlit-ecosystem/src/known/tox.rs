//! tox, nox, Hatch, Poetry and PDM, which run a test runner in an environment of their making.

use std::path::{Path, PathBuf};

use super::python::{self, quoted};
use crate::entry::{Ecosystem, Hook, Output, Surroundings, Tool};
use crate::stated::commands;

/// The folders in which tox and nox keep their environments.
pub const FOLDERS: [&str; 2] = [".tox", ".nox"];

pub static ECOSYSTEM: Ecosystem = Ecosystem {
    tools: &[Tool::tests(
        "tox|nox|(?:hatch|pdm) test",
        python::TEST_CONFIG,
    )],
    hook: Hook {
        shims: &[("nox", include_str!("../../kit/shim-nox.sh"))],
        prepare,
        ..Hook::NONE
    },
    programs: &[
        ("tox", "run `pipx install tox`"),
        ("nox", "run `pipx install nox`"),
        ("hatch", "run `pipx install hatch`"),
        ("poetry", "run `pipx install poetry`"),
        ("pdm", "run `pipx install pdm`"),
    ],
    output: Output {
        no_runner: &["Command not found: .*", "nox > Sessions not found: .*"],
        ..Output::NONE
    },
    ..Ecosystem::EMPTY
};

/// tox would build and install the project again, and that takes the network. `setup` has installed
/// this very tree, as it runs again for a change to any file that it read.
fn prepare(stage: &mut Surroundings<'_>) {
    let made: Vec<PathBuf> = stage.workspace.paths_in(&stage.workdir.join(".tox"));
    let is_environment = |dir: &Path| stage.workspace.metadata(&dir.join("pyvenv.cfg")).is_some();
    if made.iter().any(|dir| is_environment(dir)) {
        stage.policy.set("TOX_SKIP_PKG_INSTALL", "true");
    }
}

/// What makes the environment in which a check would run, for a check that starts one of these tools.
pub fn setup_for(check: &str) -> Option<String> {
    let setup = |words: &Vec<String>| {
        let own = words.split(|word| word == "--").next()?;
        let plain: Vec<&str> = own.iter().map(String::as_str).collect();
        match plain[..] {
            ["tox", ..] => Some(format!("{} --notest", quoted(own))),
            ["nox", ..] => Some(format!("{} --install-only", quoted(own))),
            ["poetry", "run", ..] => Some("poetry install".into()),
            ["pdm", ..] => Some("pdm install --frozen-lockfile".into()),
            ["hatch", "run", script, ..] => {
                let (environment, _) = script.split_once(':').unwrap_or(("default", ""));
                Some(format!(
                    "hatch env create {}",
                    quoted([&environment.to_owned()])
                ))
            }
            // The last option is pytest's, which then has no more to do.
            ["hatch", "test", ..] => {
                let chooses = |word: &str| matches!(word, "-py" | "--python" | "-i" | "--include");
                let is_kept = |at: &usize| {
                    *at < 2
                        || matches!(plain[*at], "-a" | "--all")
                        || chooses(plain[*at])
                        || chooses(plain[at - 1])
                };
                let kept = (0..own.len()).filter(is_kept).map(|at| &own[at]);
                Some(format!("{} --version", quoted(kept)))
            }
            _ => None,
        }
    };
    let setups: Vec<String> = commands(check).iter().filter_map(setup).collect();
    (!setups.is_empty()).then(|| setups.join(" && "))
}
