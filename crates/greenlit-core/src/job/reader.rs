//! Reading typed values out of a document while collecting every problem, not just the first.

use std::cell::RefCell;
use std::collections::HashSet;
use std::ops::RangeInclusive;

use serde_json::Value;

use super::Problem;
use super::document::{Data, Entry, Node, Span};

#[derive(Default)]
pub struct Problems(RefCell<Vec<Problem>>);

impl Problems {
    pub fn add(&self, problem: Problem) {
        self.0.borrow_mut().push(problem);
    }

    pub fn into_sorted(self) -> Vec<Problem> {
        let mut problems = self.0.into_inner();
        problems.sort_by_key(|problem| problem.span.start);
        problems
    }
}

/// One value. Each reading method reports what is wrong with it and then gives `None`.
#[derive(Clone, Copy)]
pub struct Field<'a> {
    key: &'a str,
    node: &'a Node,
    problems: &'a Problems,
}

impl<'a> Field<'a> {
    pub fn root(node: &'a Node, problems: &'a Problems) -> Self {
        Self {
            key: "job",
            node,
            problems,
        }
    }

    pub fn key(self) -> &'a str {
        self.key
    }

    pub fn span(self) -> Span {
        self.node.span.clone()
    }

    pub fn json(self) -> serde_json::Value {
        self.node.to_json()
    }

    pub fn refuse<T>(self, message: impl AsRef<str>) -> Option<T> {
        self.problems.add(Problem::new(
            self.node.span.clone(),
            format!("`{}`: {}", self.key, message.as_ref()),
        ));
        None
    }

    fn expected<T>(self, what: &str) -> Option<T> {
        let form = match self.key {
            "close" | "service" | "mcp" if what == "a list" => {
                &format!("; in TOML, write [[{}]]", self.key)
            }
            "cadence" => r#"; write { unit = "day", every = 1 }, or { cron = "0 2 * * *" }"#,
            "env" => r#"; give only the names, as in ["API_URL"]"#,
            key if key.ends_with("Ms") => "; it is in milliseconds, so an hour is 3600000",
            key if key.ends_with("Mb") => "; it is in MiB, so 8 GiB is 8192",
            _ => "",
        };
        self.refuse(format!("expected {what}, found {}{form}", self.node.kind()))
    }

    pub fn any_text(self) -> Option<&'a str> {
        match &self.node.data {
            Data::Scalar(Value::String(text)) if text.contains('\0') => {
                self.refuse("holds a NUL character")
            }
            Data::Scalar(Value::String(text)) => Some(text),
            _ => self.expected("text in quotes"),
        }
    }

    pub fn text(self) -> Option<String> {
        self.any_text().and_then(|text| {
            if text.trim().is_empty() {
                self.refuse("is empty")
            } else {
                Some(text.into())
            }
        })
    }

    pub fn parsed<T, E: ToString>(self, parse: impl FnOnce(&str) -> Result<T, E>) -> Option<T> {
        parse(&self.text()?).map_or_else(|error| self.refuse(error.to_string()), Some)
    }

    pub fn one_of<T: Copy>(self, choices: &[(&str, T)]) -> Option<T> {
        let text = self.text()?;
        choices
            .iter()
            .find(|(name, _)| respelled(&text, &[name]).is_some())
            .map(|(_, value)| *value)
            .or_else(|| {
                let names: Vec<&str> = choices.iter().map(|(name, _)| *name).collect();
                let hint = match nearest(&text, &names) {
                    Some(name) => format!("did you mean `{name}`?"),
                    None => format!("expected `{}`", names.join("`, `")),
                };
                self.refuse(format!("`{text}` is not known; {hint}"))
            })
    }

    pub fn word(self, words: &[&'static str]) -> Option<&'static str> {
        self.one_of(&words.iter().map(|word| (*word, *word)).collect::<Vec<_>>())
    }

    pub fn flag(self) -> Option<bool> {
        match self.node.data {
            Data::Scalar(Value::Bool(flag)) => Some(flag),
            _ => self.expected("true or false, without quotes"),
        }
    }

    pub fn number(self) -> Option<f64> {
        match &self.node.data {
            Data::Scalar(Value::Number(number)) => number.as_f64(),
            _ => self.expected("a number, without quotes"),
        }
    }

    pub fn whole(self, range: RangeInclusive<u64>) -> Option<u64> {
        let number = self.number()?;
        if number.fract() == 0.0 && number >= 0.0 && range.contains(&(number as u64)) {
            Some(number as u64)
        } else {
            self.refuse(format!(
                "expected a whole number from {} to {}",
                range.start(),
                range.end()
            ))
        }
    }

    pub fn list<T>(self, read: impl FnMut(Field<'a>) -> Option<T>) -> Option<Vec<T>> {
        let Data::List(items) = &self.node.data else {
            return self.expected("a list");
        };
        let read: Vec<_> = items
            .iter()
            .map(|node| Field { node, ..self })
            .map(read)
            .collect();
        read.into_iter().collect()
    }

    pub fn filled_list<T>(self, read: impl FnMut(Field<'a>) -> Option<T>) -> Option<Vec<T>> {
        self.list(read).and_then(|items| {
            if items.is_empty() {
                self.refuse("the list is empty")
            } else {
                Some(items)
            }
        })
    }

    /// A table whose keys are free.
    pub fn entries(self) -> Option<Table<'a>> {
        let Data::Table(entries) = &self.node.data else {
            return self.expected("a table");
        };
        let mut seen = HashSet::new();
        for entry in entries.iter().filter(|entry| !seen.insert(&entry.key)) {
            self.problems.add(Problem::new(
                entry.key_span.clone(),
                format!("`{}` is given twice", entry.key),
            ));
        }
        let start = self.node.span.start;
        Some(Table {
            entries,
            span: start..(start + 1).min(self.node.span.end),
            known: &[],
            problems: self.problems,
        })
    }

    /// A table that may hold only the `known` keys.
    pub fn table(self, known: &'a [&'a str]) -> Option<Table<'a>> {
        let table = Table {
            known,
            ..self.entries()?
        };
        for entry in table
            .entries
            .iter()
            .filter(|entry| !known.contains(&entry.key.as_str()))
        {
            let help = match nearest(&entry.key, known) {
                Some(key) if key.eq_ignore_ascii_case(&entry.key) => {
                    format!("letter case matters: write `{key}`")
                }
                _ if entry.key == "command"
                    && known.contains(&"cmd")
                    && table.entries.iter().all(|other| other.key != "cmd") =>
                {
                    "did you mean `cmd`?".into()
                }
                _ if ["close", "service", "mcp", "criteria", "examples"].contains(&self.key)
                    && super::validate::JOB_KEYS.contains(&&*entry.key) =>
                {
                    let table = if ["criteria", "examples"].contains(&self.key) {
                        "close"
                    } else {
                        self.key
                    };
                    format!(
                        "this is a key of the job itself; in TOML, move it above the first [[{table}]]"
                    )
                }
                _ if self.key == "judge" && super::validate::JOB_KEYS.contains(&&*entry.key) => {
                    "this is a key of the job itself; in TOML, move it above [judge]".into()
                }
                Some(key) => format!("did you mean `{key}`?"),
                None => format!("the keys here are {}", known.join(", ")),
            };
            self.problems.add(Problem::new(
                entry.key_span.clone(),
                format!("unknown key `{}`; {help}", entry.key),
            ));
        }
        Some(table)
    }
}

pub struct Table<'a> {
    entries: &'a [Entry],
    span: Span,
    known: &'a [&'a str],
    problems: &'a Problems,
}

impl<'a> Table<'a> {
    pub fn fields(&self) -> impl Iterator<Item = Field<'a>> {
        let problems = self.problems;
        self.entries.iter().map(move |entry| Field {
            key: &entry.key,
            node: &entry.value,
            problems,
        })
    }

    pub fn get(&self, key: &str) -> Option<Field<'a>> {
        self.fields().find(|field| field.key == key)
    }

    pub fn required(&self, key: &str) -> Option<Field<'a>> {
        let found = self.get(key);
        let misspelt = || {
            self.entries
                .iter()
                .any(|entry| nearest(&entry.key, self.known) == Some(key))
        };
        if found.is_none() && !misspelt() {
            self.problems.add(Problem::new(
                self.span.clone(),
                format!("`{key}` is missing"),
            ));
        }
        found
    }

    pub fn list<T>(&self, key: &str, read: impl FnMut(Field<'a>) -> Option<T>) -> Vec<T> {
        self.get(key)
            .and_then(|field| field.list(read))
            .unwrap_or_default()
    }
}

fn fold(text: &str) -> String {
    text.chars()
        .take(64)
        .collect::<String>()
        .to_lowercase()
        .replace(['_', '-'], "")
}

/// The known word that this is, but for letter case, dashes and underscores.
pub fn respelled<'k>(word: &str, known: &[&'k str]) -> Option<&'k str> {
    known
        .iter()
        .copied()
        .find(|known| fold(known) == fold(word))
}

pub fn nearest<'k>(word: &str, known: &[&'k str]) -> Option<&'k str> {
    let scored = known
        .iter()
        .map(|key| (strsim::jaro_winkler(&fold(word), &fold(key)), *key));
    scored
        .filter(|(score, _)| *score > 0.8)
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map(|(_, key)| key)
}
