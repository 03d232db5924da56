//! The catalogue of stage kinds, and the keys that each one takes.

use regex::Regex;
use serde_json::Value;

use super::reader::{Field, Table};
use super::rubric::{self, Rubric};
use super::stage::{document_path, inner_path, regex};
use super::validate::{glob, globs};
use crate::scope::Globs;

#[rustfmt::skip]
pub(super) const KEYS: &[&str] = &[
    "name", "kind", "needs", "offer", "cmd", "expect", "timeoutMs", "network", "gapKeep", "judged", "report", "require",
    "holdout", "cases", "pattern", "atMost", "atLeast", "changed", "only", "forbid", "path", "jsonSchema", "cache", "failedFirst",
    "touches", "unchanged", "sources", "strict", "criteria", "examples",
];
const OF_ALL: &[&str] = &["name", "kind", "needs", "offer"];
const OF_COMMANDS: &[&str] = &[
    "cmd",
    "expect",
    "timeoutMs",
    "network",
    "gapKeep",
    "cache",
    "failedFirst",
];

/// A kind's name, whether it runs a command, and its own keys.
pub(super) const CATALOGUE: [(&str, bool, &[&str]); 7] = [
    (
        "command",
        true,
        &["judged", "report", "require", "holdout", "cases"],
    ),
    ("new-tests", true, &["judged", "report"]),
    ("count", true, &["judged", "pattern", "atMost", "atLeast"]),
    (
        "diff",
        false,
        &["changed", "only", "forbid", "touches", "unchanged"],
    ),
    ("file", false, &["path", "pattern", "jsonSchema"]),
    ("facts", false, &["path", "sources", "strict"]),
    ("rubric", false, &["path", "criteria", "examples"]),
];

#[derive(Clone, Debug)]
pub enum Kind {
    Command,
    /// A command that tolerates the tests that failed at the baseline.
    NoRegressions,
    /// A command that is given each `NAME.in` of this folder, and must print `NAME.out`.
    Cases(String),
    NewTests,
    Count(Count),
    Diff(Box<DiffRules>),
    File(FileRules),
    Facts(Facts),
    Rubric(Rubric),
}

/// Looks for names, dates and numbers that the baseline's copy of a document lacks.
#[derive(Clone, Debug)]
pub struct Facts {
    pub path: String,
    /// More files of the baseline that a fact may come from.
    pub sources: Vec<String>,
    /// A new fact is red, and not only shown.
    pub strict: bool,
}

/// With a group, the pattern's last match holds the number. Without one, the number is how many
/// lines match.
#[derive(Clone, Debug)]
pub struct Count {
    pub pattern: Regex,
    pub at_most: Option<Bound>,
    pub at_least: Option<Bound>,
}

#[derive(Clone, Copy, Debug)]
pub enum Bound {
    Number(f64),
    Seed,
}

#[derive(Clone, Debug)]
pub struct DiffRules {
    pub changed: bool,
    pub only: Option<Globs>,
    /// Something here must change.
    pub touches: Option<Globs>,
    pub unchanged: Option<Globs>,
    pub forbid: Vec<Regex>,
}

#[derive(Clone, Debug)]
pub struct FileRules {
    pub path: String,
    pub pattern: Option<Regex>,
    pub schema: Option<Schema>,
}

#[derive(Clone, Debug)]
pub enum Schema {
    Inline(Value),
    /// Read from the baseline, so that the worker cannot loosen it.
    File(String),
}

impl Count {
    pub(super) fn requirement(&self) -> String {
        let bound = |(words, bound): (&str, Option<Bound>)| match bound? {
            Bound::Number(limit) => Some(format!("{words} {limit}")),
            Bound::Seed => Some(format!("{words} what it is at the seed")),
        };
        let bounds: Vec<String> = [("at most", self.at_most), ("at least", self.at_least)]
            .into_iter()
            .filter_map(bound)
            .collect();
        let what = if self.pattern.captures_len() == 1 {
            "how many lines of its output match"
        } else {
            "the number in its output that is captured by"
        };
        format!(
            "counts {what} `{}`, which must be {}",
            self.pattern,
            bounds.join(" and ")
        )
    }
}

impl DiffRules {
    pub(super) fn requirement(&self) -> String {
        let mut terms: Vec<String> = self
            .changed
            .then(|| "something changes".into())
            .into_iter()
            .collect();
        terms.extend(
            self.only
                .iter()
                .map(|only| format!("only `{}` changes", only.written().join("`, `"))),
        );
        let listed = |globs: &Globs| globs.written().join("` or `");
        terms.extend(
            self.touches
                .iter()
                .map(|globs| format!("something in `{}` changes", listed(globs))),
        );
        terms.extend(
            self.unchanged
                .iter()
                .map(|globs| format!("nothing in `{}` changes", listed(globs))),
        );
        terms.extend(
            self.forbid
                .iter()
                .map(|pattern| format!("no added line matches `{pattern}`")),
        );
        format!("requires that {}", terms.join(", and that "))
    }
}

impl Facts {
    pub(super) fn requirement(&self) -> String {
        let sources: String = self
            .sources
            .iter()
            .map(|source| format!(" or in `{source}`"))
            .collect();
        let does = if self.strict {
            "refuses"
        } else {
            "shows the owner"
        };
        format!(
            "{does} every name, date and number in `{}` that is not in the original{sources}",
            self.path
        )
    }
}

impl FileRules {
    pub(super) fn requirement(&self) -> String {
        let pattern = self.pattern.as_ref().map_or(String::new(), |pattern| {
            format!(", and matches `{pattern}`")
        });
        let schema = match &self.schema {
            Some(Schema::Inline(schema)) => {
                format!(", and is valid against the JSON Schema {schema}")
            }
            Some(Schema::File(path)) => {
                format!(", and is valid against the JSON Schema that is now in `{path}`")
            }
            None => String::new(),
        };
        format!(
            "requires that `{}`, from the repository's root, exists{pattern}{schema}",
            self.path
        )
    }
}

fn row(table: &Table<'_>) -> Option<(&'static str, bool, &'static [&'static str])> {
    let named = table.get("kind").map_or("command".into(), Field::json);
    CATALOGUE.into_iter().find(|(name, ..)| named == *name)
}

pub(super) fn runs_nothing(table: &Table<'_>) -> bool {
    row(table).is_none_or(|(_, runs, _)| !runs)
}

pub(super) fn read(stage: Field<'_>, table: &Table<'_>) -> Option<Kind> {
    table
        .get("kind")
        .map(|kind| kind.word(&CATALOGUE.map(|(name, ..)| name)));
    let (name, runs, own) = row(table)?;
    let allowed = [OF_ALL, own, if runs { OF_COMMANDS } else { &[] }].concat();
    for field in KEYS
        .iter()
        .filter(|key| !allowed.contains(key))
        .filter_map(|key| table.get(key))
    {
        field.refuse::<()>(format!("a stage of kind `{name}` does not take this key"));
    }
    match name {
        "new-tests" => Some(Kind::NewTests),
        "count" => count(stage, table).map(Kind::Count),
        "diff" => diff(stage, table).map(|rules| Kind::Diff(rules.into())),
        "file" => file(table).map(Kind::File),
        "facts" => facts(table).map(Kind::Facts),
        "rubric" => rubric::read(table).map(Kind::Rubric),
        _ => command(table),
    }
}

fn command(table: &Table<'_>) -> Option<Kind> {
    if let Some(cases) = table.get("cases") {
        for field in ["holdout", "require", "report", "judged"]
            .iter()
            .filter_map(|key| table.get(key))
        {
            field.refuse::<()>(
                "a stage with `cases` is judged by its output alone; use another stage for this",
            );
        }
        return cases.text().map(Kind::Cases);
    }
    let kinds = [("all", false), ("no-regressions", true)];
    let tolerant = table
        .get("require")
        .map_or(Some(false), |require| require.one_of(&kinds))?;
    Some(if tolerant {
        Kind::NoRegressions
    } else {
        Kind::Command
    })
}

fn count(stage: Field<'_>, table: &Table<'_>) -> Option<Count> {
    let pattern = table
        .required("pattern")
        .and_then(|pattern| pattern.parsed(regex));
    let bound = |field: Field<'_>| match field.json() {
        Value::Number(_) => field.number().map(Bound::Number),
        value if value == "seed" => Some(Bound::Seed),
        _ => field.refuse("expected a number, or \"seed\" for no worse than at the seed"),
    };
    let [at_most, at_least] = ["atMost", "atLeast"].map(|key| table.get(key).map(bound));
    match (at_most, at_least) {
        (None, None) => stage.refuse("a `count` stage needs `atMost` or `atLeast`"),
        (Some(Some(Bound::Number(most))), Some(Some(Bound::Number(least)))) if most < least => {
            stage.refuse("`atMost` is below `atLeast`, so no count can pass")
        }
        _ => Some(Count {
            pattern: pattern?,
            at_most: at_most.flatten(),
            at_least: at_least.flatten(),
        }),
    }
}

fn diff(stage: Field<'_>, table: &Table<'_>) -> Option<DiffRules> {
    let changed = table.get("changed").and_then(Field::flag).unwrap_or(false);
    let keys = ["only", "touches", "unchanged"];
    let [only, touches, unchanged] = keys.map(|key| {
        table
            .get(key)
            .and_then(|field| globs(table, key, field.filled_list(glob)?))
    });
    let forbid = table.list("forbid", |pattern| pattern.parsed(regex));
    if !changed
        && keys.iter().all(|key| table.get(key).is_none())
        && table
            .get("forbid")
            .is_none_or(|forbid| forbid.json() == Value::Array(vec![]))
    {
        return stage.refuse(
            "a `diff` stage needs `changed = true`, `only`, `touches`, `unchanged` or `forbid`",
        );
    }
    Some(DiffRules {
        changed,
        only,
        touches,
        unchanged,
        forbid,
    })
}

fn facts(table: &Table<'_>) -> Option<Facts> {
    let path = table
        .required("path")
        .and_then(|path| path.parsed(document_path));
    let sources = table.list("sources", |path| path.parsed(inner_path));
    let strict = table.get("strict").and_then(Field::flag).unwrap_or(false);
    Some(Facts {
        path: path?,
        sources,
        strict,
    })
}

fn file(table: &Table<'_>) -> Option<FileRules> {
    let path = table
        .required("path")
        .and_then(|path| path.parsed(inner_path));
    let pattern = table
        .get("pattern")
        .and_then(|pattern| pattern.parsed(regex));
    let schema = table
        .get("jsonSchema")
        .and_then(|field| match field.json() {
            Value::String(_) => field.parsed(inner_path).map(Schema::File),
            schema => match schema_errors(&schema, &Value::Null) {
                Ok(_) => Some(Schema::Inline(schema)),
                Err(why) => field.refuse(format!("not a JSON Schema: {why}")),
            },
        });
    Some(FileRules {
        path: path?,
        pattern,
        schema,
    })
}

/// What is wrong with `value`, if anything. The error is what is wrong with the schema, which may
/// refer to no other.
pub fn schema_errors(schema: &Value, value: &Value) -> Result<Option<String>, String> {
    let mut compiler = boon::Compiler::new();
    let mut schemas = boon::Schemas::new();
    let name = "urn:greenlit:schema";
    compiler.use_loader(Box::new(boon::SchemeUrlLoader::new()));
    let why = |error| crate::text::one_line(&format!("{error:#}"), 400);
    compiler.add_resource(name, schema.clone()).map_err(why)?;
    let compiled = compiler.compile(name, &mut schemas).map_err(why)?;
    Ok(schemas
        .validate(value, compiled)
        .err()
        .map(|error| format!("{error}")))
}
