//! The versions that a user has chosen outside the repository, as files for a throwaway home.
//!
//! A version manager's settings can hold secrets too, so only the choices are taken from them.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use toml::{Table, Value};

use crate::policy::Variables;

const ASDF: &str = ".tool-versions";
const MISE: &str = ".config/mise/config.toml";
const MISE_IN_A_FOLDER: [&str; 4] = [MISE, ".config/mise.toml", ".mise.toml", "mise.toml"];

/// Each file's path from the home, and its text. A choice in a folder above `checkout` overrules the
/// global one, as it does for the managers.
pub fn files(variables: &Variables, checkout: &Path) -> Vec<(&'static str, String)> {
    let mut folders: Vec<&Path> = checkout
        .ancestors()
        .skip(1)
        .chain(variables.home())
        .collect();
    folders.reverse();
    let asdf = asdf(folders.iter().map(|dir| dir.join(ASDF)));
    let in_folders = folders
        .iter()
        .flat_map(|dir| MISE_IN_A_FOLDER.map(|name| dir.join(name)));
    let mise = mise(global_mise(variables).into_iter().chain(in_folders));
    let all = [(ASDF, asdf), (MISE, mise)].into_iter();
    all.filter(|(_, text)| !text.is_empty()).collect()
}

/// Whether a variable chooses a tool's version.
pub fn is_choice(name: &str) -> bool {
    let is_a_managers = name.starts_with("ASDF_") || name.starts_with("MISE_");
    (is_a_managers && name.ends_with("_VERSION"))
        || matches!(name, "RUSTUP_TOOLCHAIN" | "PYENV_VERSION" | "RBENV_VERSION")
}

fn global_mise(variables: &Variables) -> Option<PathBuf> {
    let within = |name, rest| variables.get(name).map(|dir| Path::new(dir).join(rest));
    let named = variables.get("MISE_GLOBAL_CONFIG_FILE").map(PathBuf::from);
    named
        .or(within("MISE_CONFIG_DIR", "config.toml"))
        .or(within("XDG_CONFIG_HOME", "mise/config.toml"))
}

fn asdf(files: impl Iterator<Item = PathBuf>) -> String {
    let mut chosen = BTreeMap::new();
    for text in files.filter_map(|file| fs::read_to_string(file).ok()) {
        for line in text.lines() {
            let words: Vec<&str> = line
                .split('#')
                .next()
                .unwrap_or_default()
                .split_whitespace()
                .collect();
            chosen.extend(
                words
                    .first()
                    .map(|tool| ((*tool).to_owned(), words.join(" ") + "\n")),
            );
        }
    }
    chosen.into_values().collect()
}

/// A tool's other options are for installing it, and can hold a token.
fn versions(choice: &Value) -> Option<Value> {
    match choice {
        Value::String(_) => Some(choice.clone()),
        Value::Array(all) => Some(Value::Array(all.iter().filter_map(versions).collect())),
        other => versions(other.get("version")?),
    }
}

fn mise(files: impl Iterator<Item = PathBuf>) -> String {
    let mut chosen = Table::new();
    for settings in files.filter_map(|file| fs::read_to_string(file).ok()?.parse::<Table>().ok()) {
        for (tool, choice) in settings
            .get("tools")
            .and_then(|tools| tools.as_table())
            .into_iter()
            .flatten()
        {
            chosen.extend(versions(choice).map(|versions| (tool.clone(), versions)));
        }
    }
    if chosen.is_empty() {
        return String::new();
    }
    Table::from_iter([("tools".into(), chosen.into())]).to_string()
}
