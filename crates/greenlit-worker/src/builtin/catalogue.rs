//! The verbs as a model sees them. Their schemas, and the checks of their arguments, both come from
//! this table.

use genai::chat::Tool;
use greenlit_core::text;
use greenlit_core::verbs::Verb;
use serde_json::{Map, Value, json};

/// A name, with `?` if it is optional; a JSON type; and what it means.
type Parameter = (&'static str, &'static str, &'static str);

const PATH: Parameter = ("path", "string", "From the repository's root");
const OFFSET: Parameter = ("offset?", "integer", "The first line, from 1");
const LIMIT: Parameter = ("limit?", "integer", "How many lines");
const SYMBOL: Parameter = ("symbol", "string", "`name` or `Owner.name`");
const UNDER: Parameter = ("path?", "string", "Only this file or folder");
const NAME: Parameter = ("name", "string", "Letters, digits, - and _");

#[rustfmt::skip]
fn row(verb: Verb) -> (&'static str, &'static [Parameter]) {
    match verb {
        Verb::Read => ("Read a file's lines, each after its number and a tab, or list a folder.", &[PATH, OFFSET, LIMIT]),
        Verb::Grep => ("Search the files that git does not ignore.", &[
            ("pattern", "string", "A regular expression, matched to each line. Start with (?i) to ignore case"),
            ("path?", "string", "Only this file, folder or glob"),
        ]),
        Verb::Write => ("Create a file, or replace all of one. Prefer `edit` for a file that exists.", &[
            PATH, ("content?", "string", "The whole text"), ("delete?", "boolean", "Delete the file instead"),
        ]),
        Verb::Edit => ("Replace text in a file. It must occur once, so include enough lines around it.", &[
            PATH, ("old", "string", "The text as it is, without line numbers"), ("new", "string", "What takes its place"),
            ("all?", "boolean", "Replace every exact occurrence"),
        ]),
        Verb::Recall => ("Find symbols by words of their names. Gives ranked pointers, and costs less than reading.", &[
            ("query", "string", "A few words"),
        ]),
        Verb::Get => ("The code of one function, type or other symbol.", &[SYMBOL, UNDER]),
        Verb::Impact => ("Every line that uses a symbol's name. Look before you change its meaning.", &[SYMBOL]),
        Verb::Related => ("The files that a file imports, and those that import it.", &[PATH]),
        Verb::Recent => ("The files that the newest commits changed most often.", &[UNDER]),
        Verb::Compress => ("Only the signatures of a file or folder, with their line numbers.", &[PATH]),
        Verb::Stash => ("Park a large text outside the conversation, for `peek` in this step or a later one.", &[
            NAME, ("text?", "string", "The text"), ("path?", "string", "Or a file to copy as it is now"),
        ]),
        Verb::Peek => ("Look at part of a parked text.", &[
            NAME, OFFSET, LIMIT, ("pattern?", "string", "Only lines that match this regular expression"),
        ]),
        Verb::Remember => ("Keep a short note for later steps and later runs of this job.", &[
            NAME, ("text", "string", "A fact that will save work"),
        ]),
        Verb::Forget => ("Delete a note that is wrong or of no more use.", &[NAME]),
        Verb::Run => ("Run a shell line in the job's folder. Of the network it has at most the package registries. Nothing keeps running after it.", &[
            ("command", "string", "A line for /bin/sh"), ("seconds?", "integer", "Its time limit; 120 by default"),
        ]),
    }
}

pub fn tool(verb: Verb) -> Tool {
    let (description, parameters) = row(verb);
    let property = |(name, kind, meaning): &Parameter| {
        (
            name.replace('?', ""),
            json!({ "type": kind, "description": meaning }),
        )
    };
    let properties: Map<String, Value> = parameters.iter().map(property).collect();
    let required: Vec<&str> = parameters
        .iter()
        .map(|(name, ..)| *name)
        .filter(|name| !name.ends_with('?'))
        .collect();
    let schema = json!({ "type": "object", "properties": properties, "required": required, "additionalProperties": false });
    Tool::new(verb.to_string())
        .with_description(description)
        .with_schema(schema)
}

/// Arguments that fit their verb.
#[derive(Clone)]
pub struct Arguments(Map<String, Value>);

impl Arguments {
    pub fn check(verb: Verb, given: &Value) -> Result<Self, String> {
        let parameters = row(verb).1;
        let usage = |why: String| {
            let names: Vec<String> = parameters
                .iter()
                .map(|(name, kind, _)| format!("{name}: {kind}"))
                .collect();
            format!(
                "{why}, so nothing was done; `{verb}` takes {{{}}}",
                names.join(", ")
            )
        };
        let mut given = match given {
            Value::Object(given) => given.clone(),
            // Some servers send this for a call that has no arguments.
            Value::String(text) if text.is_empty() => Map::new(),
            _ => return Err(usage("the arguments are not a valid JSON object".into())),
        };
        given.retain(|_, value| !value.is_null());
        if let Some(key) = given.keys().find(|key| {
            parameters
                .iter()
                .all(|(name, ..)| name.trim_end_matches('?') != *key)
        }) {
            return Err(usage(format!("`{}` is not known", text::clip(key, 60))));
        }
        for (name, kind, _) in parameters {
            match (given.get(name.trim_end_matches('?')), *kind) {
                (None, _) if name.ends_with('?') => {}
                (None, _) => return Err(usage(format!("`{name}` is missing"))),
                (Some(Value::String(_)), "string") | (Some(Value::Bool(_)), "boolean") => {}
                (Some(number), "integer") if number.is_u64() => {}
                _ => {
                    return Err(usage(format!(
                        "`{}` is of the wrong type",
                        name.trim_end_matches('?')
                    )));
                }
            }
        }
        Ok(Self(given))
    }

    pub fn maybe(&self, name: &str) -> Option<&str> {
        self.0.get(name)?.as_str()
    }

    pub fn text(&self, name: &str) -> &str {
        self.maybe(name).unwrap_or_default()
    }

    pub fn number(&self, name: &str) -> Option<usize> {
        self.0.get(name)?.as_u64()?.try_into().ok()
    }

    pub fn flag(&self, name: &str) -> bool {
        self.0.get(name) == Some(&Value::Bool(true))
    }
}

/// A call in a few words.
pub fn title(name: &str, arguments: &Value) -> String {
    let subject = ["command", "pattern", "query", "symbol", "name", "path"]
        .iter()
        .find_map(|key| arguments[key].as_str());
    format!("{name} {}", subject.unwrap_or_default())
}
