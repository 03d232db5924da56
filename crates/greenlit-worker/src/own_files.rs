//! Reading the settings that a user keeps for an agent. A file that is not there is empty. One that cannot be read
//! stops the run, since going without could send the code to another server than the user chose.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use greenlit_core::{dotenv, text};
use greenlit_sandbox::Variables;
use serde_json::Value;
use yaml_rust2::{Yaml, YamlLoader};

use crate::Unavailable;

type Read<T> = Result<T, Unavailable>;

/// The folder that a variable names, or else the usual one in the user's home.
pub(crate) fn folder(variables: &Variables, moved_by: &str, usual: &str) -> PathBuf {
    let in_home = || {
        variables
            .home()
            .unwrap_or(Path::new("/nonexistent"))
            .join(usual)
    };
    variables.get(moved_by).map_or_else(in_home, PathBuf::from)
}

fn unreadable(path: &Path, why: impl ToString) -> Unavailable {
    let why = text::one_line(&why.to_string(), 200);
    Unavailable::new(
        format!("{} cannot be read: {why}", path.display()),
        "correct that file",
    )
}

pub(crate) fn text(path: &Path) -> Read<String> {
    match std::fs::read(path) {
        Ok(bytes) => Ok(encoding_rs::UTF_8.decode(&bytes).0.into_owned()),
        // `.env` is also a usual name for a virtualenv.
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::IsADirectory) => {
            Ok(String::new())
        }
        Err(error) => Err(unreadable(path, error)),
    }
}

/// Comments and a last comma are allowed.
pub(crate) fn json(path: &Path) -> Read<Value> {
    jsonc_parser::parse_to_serde_value(&text(path)?, &Default::default())
        .map_err(|error| unreadable(path, error))
}

/// An error quotes no line, which could hold a key.
pub(crate) fn toml(path: &Path) -> Read<Value> {
    toml::from_str(&text(path)?).map_err(|error| unreadable(path, error.message()))
}

/// The keys at its top that hold one word or number, or a list of those, which is given as lines.
pub(crate) fn yaml(path: &Path) -> Read<Variables> {
    let documents =
        YamlLoader::load_from_str(&text(path)?).map_err(|error| unreadable(path, error))?;
    let entries = documents
        .first()
        .and_then(Yaml::as_hash)
        .into_iter()
        .flatten();
    let word = |value: &Yaml| match value {
        Yaml::String(word) | Yaml::Real(word) => Some(word.clone()),
        Yaml::Integer(number) => Some(number.to_string()),
        _ => None,
    };
    let words = |value: &Yaml| match value {
        Yaml::Array(list) => Some(list.iter().filter_map(word).collect::<Vec<_>>().join("\n")),
        one => word(one),
    };
    Ok(entries
        .filter_map(|(key, value)| word(key).zip(words(value)))
        .collect())
}

pub(crate) fn env(path: &Path) -> Read<Variables> {
    Ok(dotenv::parse(text(path)?.as_bytes()).into_iter().collect())
}

/// A later one counts over an earlier one, unless it is empty.
pub(crate) fn layered(layers: &[&Variables]) -> Variables {
    let all = layers
        .iter()
        .flat_map(|layer| layer.iter())
        .filter(|(_, value)| !value.is_empty());
    all.map(|(name, value)| (name.clone(), value.clone()))
        .collect()
}

/// Only these keys of a table.
pub(crate) fn only(table: &Value, keys: &[&str]) -> Value {
    Value::Object(
        keys.iter()
            .filter_map(|key| Some(((*key).to_owned(), table.get(key)?.clone())))
            .collect(),
    )
}

/// The hooks of these events, or the MCP servers of these names. `key` is the job's, and `file` where they were sought.
pub(crate) fn named(table: &Value, names: &[String], key: &str, file: &Path) -> Read<Value> {
    let one = |name: &String| match table.get(name) {
        Some(found) => Ok((name.clone(), found.clone())),
        None => Err(Unavailable::new(
            format!("`{key}` names `{name}`, which is not in {}", file.display()),
            "add it there, or take it out of the job",
        )),
    };
    names
        .iter()
        .map(one)
        .collect::<Read<_>>()
        .map(Value::Object)
}

/// Without those that `greenlit hook install` added: a run has its own gate.
pub(crate) fn without_the_gate(mut hooks: Value) -> Value {
    for groups in hooks
        .as_object_mut()
        .into_iter()
        .flat_map(|events| events.values_mut())
    {
        for group in groups.as_array_mut().into_iter().flatten() {
            if let Some(handlers) = group.get_mut("hooks").and_then(Value::as_array_mut) {
                handlers.retain(|handler| {
                    !handler["command"]
                        .as_str()
                        .is_some_and(|line| line.contains(crate::HOOK_MARK))
                });
            }
        }
    }
    hooks
}
