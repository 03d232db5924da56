//! A Python project's files, as far as they say how it is installed and tested.

use std::collections::BTreeMap;
use std::path::Path;

use toml::Value;

use crate::entry::Folder;

#[rustfmt::skip]
pub const READS: &[&str] = &[
    "pyproject.toml", "setup.{py,cfg}", "tox.{ini,toml}", "pytest.ini", "noxfile.py", "hatch.toml", "test{,s}.py",
    ".pre-commit-config.yaml", "{uv,poetry,pdm}.lock", "{,.}mypy.ini",
];

pub struct Project<'a> {
    pub folder: &'a Folder<'a>,
    pyproject: Value,
}

impl<'a> Project<'a> {
    pub fn new(folder: &'a Folder<'a>) -> Self {
        Self {
            folder,
            pyproject: document(folder.text("pyproject.toml")),
        }
    }

    /// What `pyproject.toml` has under a dotted key.
    pub fn get(&self, key: &str) -> Option<&Value> {
        key.split('.')
            .try_fold(&self.pyproject, |table, name| table.get(name))
    }

    /// Empty for a file that is not there.
    pub fn text(&self, path: &str) -> &str {
        self.folder.text(path).unwrap_or_default()
    }

    /// Whether a file or a folder is committed.
    pub fn holds(&self, path: &str) -> bool {
        self.folder.paths().any(|file| file.starts_with(path))
    }

    /// The files that pytest finds by itself.
    pub fn test_files(&self) -> impl Iterator<Item = &Path> {
        self.folder.paths().filter(|path| {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            (name.starts_with("test_") && name.ends_with(".py")) || name.ends_with("_test.py")
        })
    }

    /// One of pytest's settings, from whichever file has it.
    pub fn pytest_setting(&self, name: &str) -> Option<String> {
        let in_toml = ["tool.pytest.ini_options", "tool.pytest"]
            .iter()
            .find_map(|table| self.get(table)?.get(name));
        let sections = [
            ("pytest.ini", "pytest"),
            ("tox.ini", "pytest"),
            ("setup.cfg", "tool:pytest"),
        ];
        let in_ini = || {
            sections.iter().find_map(|(file, section)| {
                Some(ini(self.text(file)).get(section)?.get(name)?.join(" "))
            })
        };
        in_toml
            .map(|value| strings(value).join(" "))
            .or_else(in_ini)
    }
}

/// A TOML file, or an empty table.
pub fn document(text: Option<&str>) -> Value {
    Value::Table(text.and_then(|text| text.parse().ok()).unwrap_or_default())
}

/// A string, or those of a list.
pub fn strings(value: &Value) -> Vec<&str> {
    match value {
        Value::Array(items) => items.iter().filter_map(Value::as_str).collect(),
        _ => value.as_str().into_iter().collect(),
    }
}

/// The lines of each key.
pub type Section<'a> = BTreeMap<&'a str, Vec<&'a str>>;

pub fn ini(text: &str) -> BTreeMap<&str, Section<'_>> {
    let mut sections: BTreeMap<&str, Section<'_>> = BTreeMap::new();
    let mut section = "";
    let mut key = "";
    for line in text.lines() {
        let mut value = line.split(" #").next().unwrap_or_default().trim();
        if value.is_empty() || value.starts_with(['#', ';']) {
            continue;
        }
        if let Some(name) = line.strip_prefix('[') {
            section = name.split(']').next().unwrap_or_default();
            sections.entry(section).or_default();
            continue;
        }
        if !line.starts_with([' ', '\t']) {
            (key, value) = value.split_once(['=', ':']).unwrap_or((value, ""));
        }
        let lines = sections.entry(section).or_default().entry(key.trim());
        let value = Some(value.trim()).filter(|value| !value.is_empty());
        lines.or_default().extend(value);
    }
    sections
}

/// Words as one line of shell.
pub fn quoted<'a>(words: impl IntoIterator<Item = &'a String>) -> String {
    let quote = |word: &'a String| {
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_=./:,".contains(c);
        match !word.is_empty() && word.chars().all(is_plain) {
            true => word.clone(),
            false => format!("'{}'", word.replace('\'', r"'\''")),
        }
    };
    words.into_iter().map(quote).collect::<Vec<_>>().join(" ")
}
